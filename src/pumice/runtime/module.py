"""Loaded code: kernels and global variables, by the names that they have in the source."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from pumice.binary.code_object import CodeObject
from pumice.binary.names import demangle
from pumice.errors import Error
from pumice.runtime import loader
from pumice.runtime.array import Array
from pumice.runtime.kernel import Kernel

if TYPE_CHECKING:
    from pumice.runtime.device import Device

_MOST_LISTED = 12
CONSTRUCTORS = "amdgcn.device.init"


class Module:
    """`Device.compile` and `Device.load` make one. `module[name]` is a kernel."""

    def __init__(
        self,
        device: "Device",
        code_objects: Sequence[CodeObject],
        symbols: Mapping[str, str] | None = None,
        signatures: Mapping[str, str] | None = None,
        log: str = "",
    ) -> None:
        self.device = device
        self.log = log
        self._symbols = {_squeezed(name): symbol for name, symbol in (symbols or {}).items()}
        self._images = [
            (code, loader.load(device._check_open().pool, code)) for code in code_objects
        ]
        self._kernels: dict[str, Kernel] = {}
        self._found: dict[str, Kernel] = {}
        device._code_changed()
        for code, image in self._images:
            for symbol, info in code.kernels.items():
                signature = (signatures or {}).get(symbol) or demangle(symbol)
                kernel = Kernel(
                    device, image, info, signature, code.metadata.get("amdhsa.printf", ())
                )
                if symbol == CONSTRUCTORS:
                    kernel[1, 1]()
                    device.default_stream.synchronize()
                else:
                    self._kernels.setdefault(symbol, kernel)

    @property
    def code_object(self) -> bytes:
        """The ELF file, which `Device.load` and HIP's `hipModuleLoadData` both take."""
        if len(self._images) != 1:
            raise Error(f"the module has {len(self._images)} code objects, not one")
        return self._images[0][0].data

    def __iter__(self) -> Iterator[str]:
        """The kernels' names."""
        return (kernel.name for kernel in self._kernels.values())

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def _matches(self, name: str) -> list[str]:
        wanted = _squeezed(str(name))
        if (symbol := self._symbols.get(wanted, name)) in self._kernels:
            return [symbol]
        return [
            symbol
            for symbol, kernel in self._kernels.items()
            if wanted in (_squeezed(kernel.name), _squeezed(demangle(symbol).removeprefix("void ")))
        ]

    def __getitem__(self, name: str) -> Kernel:
        self.device._check_open()
        if name not in self._found:
            matches = self._matches(name)
            if len(matches) > 1:
                raise Error(
                    f"{name!r} is overloaded; choose from {_listed(map(demangle, matches))}"
                )
            if not matches:
                advice = "; pass a template's instance to compile in names=[...]" * (
                    "<" in str(name)
                )
                raise Error(
                    f"the module has no kernel {name!r}, but has {_listed(iter(self))}{advice}"
                )
            self._found[name] = self._kernels[matches[0]]
        return self._found[name]

    def variable(self, name: str, dtype: DTypeLike) -> Array:
        """A `__device__` or `__constant__` variable, as an array of one dimension."""
        self.device._check_open()
        found = {
            demangle(symbol): np.asarray(image)[place.address : place.address + place.size]
            for code, image in self._images
            for symbol, place in code.symbols.items()
            if place.is_variable and not symbol.startswith(("__hip_cuid", "__name"))
        }
        if (memory := found.get(demangle(name))) is None:
            raise Error(f"the module has no variable {name!r}, but has {_listed(iter(found))}")
        return Array(self.device, memory, "device").view(dtype)


def _squeezed(name: str) -> str:
    return "".join(name.split())


def _listed(names: Iterator[str]) -> str:
    every = list(names)
    more = f" and {len(every) - _MOST_LISTED} more" * (len(every) > _MOST_LISTED)
    return ", ".join(every[:_MOST_LISTED]) + more or "none"
