"""Marks the blocks of CuPy's pools, and gives its kernels source lines.

This is never imported. The C library runs it in the program's own Python, after `pumice/blocks.py`,
while that is importing CuPy.
"""

import sys
from typing import Any

blocks: Any = globals()["blocks"]


class _Mark:
    """Lives as long as the block."""

    def __init__(self, address: int, size: int) -> None:
        self._address, self._free = address, blocks.freed
        blocks.allocated(address, size)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            self._free(self._address)


def _patch(cuda: Any) -> None:
    class MemoryPool(cuda.MemoryPool):  # type: ignore[misc]
        def malloc(self, size: int) -> Any:
            pointer = super().malloc(size and size + blocks.redzone())
            if size:
                pointer.mem.pumice_mark = _Mark(pointer.ptr, size)
            return pointer

    compile_module = cuda.compiler._compile_module_with_cache

    def with_lines(source: str, options: tuple[str, ...] = (), **rest: Any) -> Any:
        return compile_module(source, (*options, "-gline-tables-only"), **rest)

    cuda.MemoryPool = MemoryPool
    cuda.compiler._compile_module_with_cache = with_lines


class _Watcher:
    """Hears of each import, until `cupy.cuda` is whole. CuPy makes its first pool after that."""

    def find_spec(self, name: str, *rest: object) -> None:
        cuda: Any = sys.modules.get("cupy.cuda")
        if hasattr(cuda, "using_allocator") and not hasattr(self, "is_done"):
            self.is_done = True
            if cuda.runtime.is_hip:
                _patch(cuda)


if "cupy" in sys.modules and not hasattr(sys.modules["cupy"], "ndarray"):
    sys.meta_path.insert(0, _Watcher())
