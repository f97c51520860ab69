"""Tensors' bytes in the GPU's memory for one launch. `native/queues/lending.c` moves them.

Memory is kept for the next launch, since fresh pages cost several times as much as the copying.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_size_t, c_uint64
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pumice.runtime.api.array import Array
from pumice.runtime.api.device import Device
from pumice.runtime.thunk.nodes import native_library

_LEAST_KEPT, _MOST_KEPT = 64 << 10, 128 << 20  # for one, and for all


class Original(NamedTuple):
    address: int
    size: int
    word: int  # no wider than any tensor's elements
    lead: int  # bytes before it in the copy, which keep its alignment


class _Copy(NamedTuple):
    array: Array
    before: NDArray[np.uint8]  # what it held at the launch


_kept: list[_Copy] = []  # the oldest first


@contextmanager
def copied(device: Device, originals: Sequence[Original], is_checking: bool) -> Iterator[list[int]]:
    """Gives their addresses. What the kernel changes goes back."""
    copies = [_allocate(device, each.lead + each.size) for each in originals]
    # The checker and an NVIDIA GPU have to see the host's accesses as copies of arrays.
    is_direct = device.backend == "cpu" and not is_checking
    staged = [] if is_direct else [np.zeros_like(each.before) for each in copies]
    starts = [each.ctypes.data for each in staged] or [each.array.address for each in copies]
    words = [
        word
        for (address, size, width, lead), copy, start in zip(originals, copies, starts, strict=True)
        for word in (address, start + lead, copy.before.ctypes.data + lead, size, width)
    ]
    loans = (c_uint64 * len(words))(*words), c_size_t(len(originals))
    native_library().pumice_move_loans(*loans, False)
    for copy, data in zip(copies, staged, strict=False):
        copy.array[:] = data
    try:
        yield [x.array.address + each.lead for x, each in zip(copies, originals, strict=True)]
    finally:
        for copy, data in zip(copies, staged, strict=False):
            data[:] = copy.array.numpy()
        native_library().pumice_move_loans(*loans, True)
    if is_direct:
        _keep(copies)


def _allocate(device: Device, size: int) -> _Copy:
    for n in reversed(range(len(_kept))) if size >= _LEAST_KEPT else ():
        if _kept[n].array.size == size and _kept[n].array.device is device:
            return _kept.pop(n)
    return _Copy(device.zeros(size, np.uint8), np.empty(size, np.uint8))


def _keep(copies: Sequence[_Copy]) -> None:
    _kept.extend(each for each in copies if each.array.size >= _LEAST_KEPT)
    excess = sum(each.array.size for each in _kept) - _MOST_KEPT
    while excess > 0:
        excess -= _kept.pop(0).array.size
