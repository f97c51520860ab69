"""Pumice: ROCm without the card. docs/python.md describes what is exported here."""

from importlib import import_module
from typing import TYPE_CHECKING

from pumice.errors import Error

if TYPE_CHECKING:
    from pumice.runtime.api.array import Array
    from pumice.runtime.api.device import Device
    from pumice.runtime.api.kernel import Kernel
    from pumice.runtime.api.module import Module
    from pumice.runtime.api.stream import Event, Stream

__all__ = ["Array", "Device", "Error", "Event", "Kernel", "Module", "Stream", "__version__"]
__version__ = "0.1.0"

# These load on first use, since the command line starts here too and needs none of them.
_HOMES = {
    "Array": "array",
    "Device": "device",
    "Event": "stream",
    "Kernel": "kernel",
    "Module": "module",
    "Stream": "stream",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'pumice' has no attribute {name!r}")
        return getattr(import_module(f"pumice.runtime.api.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
