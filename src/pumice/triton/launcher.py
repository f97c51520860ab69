"""One launch: Triton's arguments become the kernel's, as in Triton's launcher for HIP."""

import ctypes
import math
import operator
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

from pumice.errors import Error
from pumice.inspection.occupancy import occupancy
from pumice.runtime.api.device import Device
from pumice.runtime.api.kernel import Kernel
from pumice.runtime.api.stream import Stream
from pumice.triton import descriptors
from pumice.triton.descriptors import TensorDescriptor
from pumice.triton.tensors import Pointer, lend, pointer_to

Signature = str | tuple["Signature", ...]
Argument = Pointer | TensorDescriptor | bytes
Hook = Callable[[object], None] | None
_REALS = {"fp16": "f2", "bf16": "f4", "fp32": "f4", "f32": "f4", "fp64": "f8"}
_HANDLES_ADDRESSES = re.compile(r"tt\.(int_to_ptr|ptr_to_int)|!tt\.ptr<!tt\.ptr")
_one_at_a_time = threading.RLock()  # as on a stream
launches = 0


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature: tuple[Signature, ...] = tuple(source.signature.values())
        self._metadata = metadata
        self._handles_addresses = _handles_addresses(source, metadata)

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        kernel: Kernel,
        packed_metadata: object,
        launch_metadata: object,
        enter: Hook,
        leave: Hook,
        *arguments: Any,
    ) -> None:
        if enter:
            enter(launch_metadata)
        self._launch(kernel, (x, y, z), arguments)
        if leave:
            leave(launch_metadata)

    def _launch(self, kernel: Kernel, grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
        global launches
        metadata = self._metadata
        grid = grid[0] * metadata.num_ctas, *grid[1:]  # a program is a cluster
        workgroups = math.prod(map(operator.index, grid))
        stream = None
        if metadata.launch_cooperative_grid:
            _check_residence(kernel, workgroups, metadata.shared)
            stream = _cooperative_stream(kernel.device)
        typed = [*self._parameters(arguments), *self._scratch(workgroups)]
        pairs = zip(typed, kernel._parameters, strict=True)
        values = [_encode(*value, kernel, each) for value, each in pairs]
        bases = (each.base if isinstance(each, TensorDescriptor) else each for each in values)
        pointers = [each for each in bases if isinstance(each, Pointer)]
        launch = kernel[grid, metadata.num_warps * kernel.wave_size, metadata.shared, stream]
        with _one_at_a_time, lend(kernel.device, pointers, self._handles_addresses) as addresses:
            launches += 1
            launch(*(_with_address(each, addresses) for each in values), cluster=metadata.num_ctas)
            kernel.device.synchronize()

    def _parameters(self, arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        described = iter(getattr(self._metadata, "tensordesc_meta", None) or ())
        for kind, value in _flatten(self._signature, arguments):
            if kind.startswith("tensordesc"):
                waves = self._metadata.num_warps
                yield from descriptors.parameters(value, next(described, None), waves)
            else:
                yield kind, value

    def _scratch(self, workgroups: int) -> Iterator[tuple[str, object]]:
        """Every kernel's last two parameters."""
        for kind, allocator in ("global", "_allocator"), ("profile", "_profile_allocator"):
            buffer = None
            if size := getattr(self._metadata, f"{kind}_scratch_size", 0) * workgroups:
                alignment = getattr(self._metadata, f"{kind}_scratch_align")
                buffer = getattr(_allocation, allocator).get()(size, alignment, 0)
            yield "*i8", buffer


def _handles_addresses(source: Any, metadata: Any) -> bool:
    """Whether the kernel may treat addresses as data, as one with a table of tensors does."""
    name = source.name[:150]  # as Triton shortens it
    path = get_cache_manager(metadata.hash).get_file(f"{name}.ttgir")
    return not path or bool(_HANDLES_ADDRESSES.search(Path(path).read_text()))


def _check_residence(kernel: Kernel, workgroups: int, lds_size: int) -> None:
    """HIP refuses a cooperative grid that the GPU cannot hold at once."""
    info, agent = kernel._info, kernel._context.gpu.agent
    if fit := occupancy(agent.target, replace(info, lds_size=lds_size), spans_two_units=True):
        most = fit.waves * agent.simds * kernel.wave_size // info.max_workgroup_size
        if workgroups > most:
            raise Error(
                f"a cooperative grid of {workgroups:,} programs of {kernel.name} is too large: "
                f"this GPU holds {most:,} at once"
            )


@cache
def _cooperative_stream(device: Device) -> Stream | None:
    """An NVIDIA GPU may hold fewer workgroups than AMD's, so its back end has to be told."""
    if device.backend != "cuda":
        return None
    stream = device.stream()
    stream._timeline.is_cooperative = True
    return stream


def _flatten(signature: Sequence[Signature], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for kind, value in zip(signature, values, strict=False):  # constants at the end may be left out
        if isinstance(kind, tuple):
            yield from _flatten(kind, value)
        elif kind != "constexpr":
            yield kind, value


def _with_address(value: Argument, addresses: dict[Pointer, int]) -> ctypes.c_void_p | bytes:
    if isinstance(value, TensorDescriptor):
        return value.encode(addresses[value.base])
    return ctypes.c_void_p(addresses[value]) if isinstance(value, Pointer) else value


def _encode(kind: str, value: Any, kernel: Kernel, parameter: Any) -> Argument:
    """Numbers that do not fit wrap round or become infinite, as they do in C."""
    size: int = parameter.argument.size
    if isinstance(value, TensorDescriptor):
        return value
    try:
        if kind.startswith("*"):
            return pointer_to(value, kernel.device.backend == "cuda")
        if kind in _REALS:
            with np.errstate(over="ignore"):
                return np.array(float(value), _REALS[kind]).tobytes()[-size:]  # bf16 is cut short
        return (operator.index(value) % (1 << 8 * size)).to_bytes(size, "little")
    except Error as error:
        raise Error(f"{parameter.label} of {kernel.name} {error}") from None
