"""Letting a kernel reach PyTorch's tensors, which lie among all else on the process's heap.

It gets copies in pages of their own, so that a store that lacks its mask cannot wreck the heap, and
so that the checker knows where each tensor ends. Tensors are used where they lie if a copy would
behave differently, or if they are large enough to have pages of their own already. So are those on
the NVIDIA GPU that runs the kernel.
"""

import ctypes
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from triton.runtime.jit import TensorWrapper

from pumice.errors import Error
from pumice.runtime.api.device import Device
from pumice.runtime.thunk.nodes import native_library
from pumice.triton.copies import Original, copied
from pumice.triton.objects import instances_of

_LARGE = 32 << 20  # from here on, glibc's malloc always maps a block by itself
_ALIGNMENT = 16  # Triton compiles a kernel for whether each address is a multiple of this


@dataclass(eq=False)
class Pointer:
    address: int
    tensor: Any = None  # unless it is a bare address

    @property
    def is_on_card(self) -> bool:
        return self.tensor is not None and self.tensor.is_cuda


@dataclass
class _Span:
    """Bytes, and the arguments that point into them."""

    start: int
    end: int
    pointers: list[Pointer] = field(default_factory=list)

    @property
    def memory(self) -> NDArray[np.uint8]:
        block = (ctypes.c_char * (self.end - self.start)).from_address(self.start)
        return np.frombuffer(memoryview(block), np.uint8)


def pointer_to(value: Any, takes_cuda: bool = False) -> Pointer:
    if value is None or isinstance(value, int):
        return Pointer(value or 0)
    if not hasattr(value, "data_ptr"):
        raise Error(f"is a pointer, but got {type(value).__name__} instead of a tensor")
    tensor = value.base if isinstance(value, TensorWrapper) else value
    if not hasattr(tensor, "untyped_storage"):
        return Pointer(value.data_ptr())
    if not tensor.is_cpu and not (takes_cuda and _is_on_card(tensor)):
        places = "the CPU" + " or on cuda:0" * takes_cuda
        raise Error(f"is a tensor on {tensor.device}, and Pumice takes them on {places}")
    return Pointer(tensor.data_ptr(), tensor) if tensor.numel() else Pointer(0)


def _is_on_card(tensor: Any) -> bool:
    """The back end runs on CUDA's first GPU."""
    return bool(tensor.is_cuda and tensor.device.index == 0)


@contextmanager
def lend(
    device: Device, pointers: Sequence[Pointer], handles_addresses: bool
) -> Iterator[dict[Pointer, int]]:
    """Gives the address that the kernel is to get for each. On leaving, tensors have its stores."""
    addresses = {each: each.address for each in pointers}
    wanted = [each for each in pointers if each.address]
    is_checking = native_library().pumice_is_checking()
    may_reach_any = handles_addresses or any(each.tensor is None for each in wanted)
    spans = map(_view if is_checking else _storage, (p for p in wanted if not p.is_on_card))
    on_card = map(_storage, (each for each in wanted if each.is_on_card))
    to_copy = []
    with ExitStack() as loans:
        if device.backend == "cuda":
            loans.enter_context(_on_card(_all_storages(_is_on_card) if may_reach_any else on_card))
        for span in _merged(_all_storages(attrgetter("is_cpu")) if may_reach_any else spans):
            is_large = span.end - span.start >= _LARGE and not is_checking
            if may_reach_any or is_large or any(each.tensor.is_shared() for each in span.pointers):
                loans.enter_context(_in_place(device, span))
            else:
                to_copy.append(span)
        starts = loans.enter_context(copied(device, [*map(_original, to_copy)], is_checking))
        for span, start in zip(to_copy, starts, strict=True):
            addresses |= {each: each.address + start - span.start for each in span.pointers}
        yield addresses


def _view(pointer: Pointer) -> _Span:
    """From its first element to its last. PyTorch has no negative strides."""
    tensor = pointer.tensor
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return _Span(pointer.address, pointer.address + (last + 1) * tensor.element_size(), [pointer])


def _storage(pointer: Pointer) -> _Span:
    storage = pointer.tensor.untyped_storage()
    return _Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes(), [pointer])


def _all_storages(is_wanted: Callable[[Any], bool]) -> Iterator[_Span]:
    torch = sys.modules.get("torch")
    for tensor in instances_of(torch.Tensor) if torch else ():
        with suppress(RuntimeError):  # it has no memory of its own, as a sparse one
            if is_wanted(tensor) and (span := _storage(Pointer(0, tensor))).start:
                yield span


def _merged(spans: Iterable[_Span]) -> list[_Span]:
    """Those that overlap become one, so that a store through one argument shows in the other."""
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda each: each.start):
        if merged and span.start < merged[-1].end:
            merged[-1].end = max(merged[-1].end, span.end)
            merged[-1].pointers += span.pointers
        else:
            merged.append(span)
    return merged


@contextmanager
def _on_card(spans: Iterable[_Span]) -> Iterator[None]:
    """The kernel starts after all that PyTorch has queued on its current stream."""
    words = [word for span in spans for word in (span.start, span.end - span.start)]
    if words:
        sys.modules["torch"].cuda.current_stream(0).synchronize()
    set_loans = native_library().pumice_lend_cuda_memory
    set_loans((ctypes.c_uint64 * len(words))(*words), ctypes.c_size_t(len(words) // 2))
    try:
        yield
    finally:
        set_loans(None, ctypes.c_size_t(0))


@contextmanager
def _in_place(device: Device, span: _Span) -> Iterator[None]:
    """The checker is told of it as a block, with no line of Python since that is not known."""
    library, start = native_library(), ctypes.c_void_p(span.start)
    device.from_dlpack(span.memory)
    library.pumice_check_allocated(start, ctypes.c_size_t(span.end - span.start), True, b"", 0)
    try:
        yield
    finally:
        library.pumice_check_freed(start, b"", 0)


def _original(span: _Span) -> Original:
    sizes = [each.tensor.element_size() for each in span.pointers]
    is_aligned = any(each.address % _ALIGNMENT == 0 for each in span.pointers)
    lead = span.start % (_ALIGNMENT if is_aligned else max(sizes))
    word = math.gcd(8, span.start, span.end, *sizes)
    return Original(span.start, span.end - span.start, word, lead)
