"""Triton's AMD builds on Pumice's GPUs, with no ROCm. docs/frameworks.md describes it.

This package is also a back end among Triton's entry points. So every `import triton` imports
`compiler` and `driver`, which therefore import little.
"""

from importlib import import_module
from importlib.util import find_spec

from pumice.errors import Error

__all__ = ["use"]

# Triton comes first, since it looks into `driver` and must not find that half imported.
_triton = find_spec("triton") and import_module("triton")


def use(
    target: str | None = None,
    *,
    index: int = 0,
    backend: str | None = None,
    exact: bool = False,
) -> None:
    """From now on Triton compiles for this GPU, and launches on it. The arguments are Device's."""
    if not _triton:
        raise Error("Triton is not installed; `pip install triton torch` gets it")
    from pumice.triton.driver import Driver

    _triton.runtime.driver.set_active(Driver(target, index=index, backend=backend, exact=exact))
    Driver.is_chosen = True
