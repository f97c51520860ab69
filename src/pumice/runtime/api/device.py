"""A GPU, and the place from which everything else is made."""

import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pumice.binary.files import code_objects_for
from pumice.compiler.build import Program, compile_program
from pumice.driver.config import BACKENDS
from pumice.errors import Error
from pumice.isa.targets import Generation, find_target
from pumice.native.uapi import MemoryFlag
from pumice.runtime.api import nvidia
from pumice.runtime.api.array import Array, Kind
from pumice.runtime.api.module import Module
from pumice.runtime.api.stream import Stream
from pumice.runtime.api.timeline import Timeline, Work
from pumice.runtime.api.timelines import Timelines
from pumice.runtime.hsa import packets
from pumice.runtime.hsa.gpu import Context, context_of
from pumice.runtime.thunk.kfd import open_thunk

_MEMORY = {"device": MemoryFlag.VRAM, "pinned": MemoryFlag.GTT, "managed": MemoryFlag.USERPTR}
Shape = int | Sequence[int]


class Device:
    """The `index`th GPU that is a `target`, or the `index`th of all.

    It is one of Pumice's unless `kfd` names the device node of a real card's driver. Its
    `backend` is "cpu" or "cuda", and the same for all of a process's devices.
    """

    def __init__(
        self,
        target: str | None = None,
        *,
        index: int = 0,
        kfd: str | os.PathLike[str] | None = None,
        backend: str | None = None,
    ) -> None:
        if backend not in (None, *BACKENDS):
            raise Error(f"unknown back end {backend!r}; choose from {', '.join(BACKENDS)}")
        name = None if target is None else find_target(str(target)).full_name
        thunk = open_thunk(None if kfd is None else os.fspath(kfd), backend)
        self._backend = None if thunk.is_card else BACKENDS[nvidia.is_on_card()]
        if backend not in (None, self._backend):
            raise Error(
                f"this process's GPUs cannot have the back end {backend!r}, since "
                + (f"they have {self._backend!r}" if self._backend else "they are real cards")
                + "; `pumice run --backend`, or else the first Device, chooses it for all"
            )
        agents = thunk.agents_for(target)
        if index not in range(len(agents)):
            present = ", ".join(thunk.target_of(agent).full_name for agent in thunk.agents)
            advice = "; `pumice run --gpu` chooses them" * (kfd is None)
            raise Error(
                f"there is no {name or 'GPU'} with index {index}: the GPUs are {present}{advice}"
            )
        self._context = context_of(thunk, agents[index])
        self._target = thunk.target_of(agents[index])
        self._is_card = thunk.is_card
        self._is_closed = False
        self._timelines = Timelines(self._context)
        self._default = self._timelines.create()
        self._timelines.tie(self._default, self)

    def __repr__(self) -> str:
        return f"<pumice.Device {self.target}{', closed' * self._is_closed}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error:
            self._timelines.cancel("the device was closed")
        self.close()

    @property
    def target(self) -> str:
        return self._context.agent.target

    @property
    def backend(self) -> str | None:
        """None for a real AMD card."""
        return self._backend

    @property
    def wave_size(self) -> int:
        return self._context.agent.wave_size

    @property
    def lds_size(self) -> int:
        return self._context.agent.lds_size

    @property
    def total_memory(self) -> int:
        return self._context.agent.vram_size

    @property
    def free_memory(self) -> int:
        context = self._check_open()
        context.pool.trim()
        return context.thunk.available(context.agent)

    def compile(
        self,
        source: str,
        *,
        language: str = "hip",
        options: Iterable[str] = (),
        headers: Mapping[str, str] | None = None,
        names: Iterable[str] = (),
    ) -> Module:
        """Compile HIP C++ or OpenCL C. `names` are the instances of templates that are wanted."""
        self._check_open()
        if not isinstance(source, str):
            raise Error(
                f"the source must be text, not {type(source).__name__}; for a file, pass "
                "its read_text()"
            )
        options = options.split() if isinstance(options, str) else options
        names = [names] if isinstance(names, str) else names
        compiled = compile_program(
            Program(
                source,
                self._target,
                language,
                tuple(map(str, options)),
                headers or {},
                tuple(names),
            )
        )
        return Module(self, code_objects_for(self._target, compiled.code_object), compiled.log)

    def load(self, source: bytes | str | os.PathLike[str]) -> Module:
        """Load a code object, an offload bundle, or a program or library that hipcc built."""
        self._check_open()
        return Module(self, code_objects_for(self._target, source))

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float64, *, kind: Kind = "device") -> Array:
        return self._allocate(shape, dtype, kind, is_zeroed=True)

    def _allocate(self, shape: Shape, dtype: DTypeLike, kind: Kind, is_zeroed: bool) -> Array:
        pool = self._check_open().pool
        if kind not in _MEMORY:
            raise Error(f"unknown kind of memory {kind!r}; choose from {', '.join(_MEMORY)}")
        try:
            element = np.dtype(dtype)
            lengths = [
                operator.index(each) for each in (shape if isinstance(shape, Sequence) else [shape])
            ]
        except TypeError as error:
            raise Error(
                f"cannot make an array of shape {shape!r} and type {dtype!r}: {error}"
            ) from None
        if (
            element.hasobject
            or not element.isnative
            or not element.itemsize
            or min(lengths, default=0) < 0
        ):
            raise Error(f"a GPU cannot hold an array of shape {shape!r} and type {element}")
        buffer = pool.allocate_array(
            math.prod(lengths) * element.itemsize, _MEMORY[kind], is_zeroed
        )
        return Array(self, np.ndarray(lengths, element, np.asarray(buffer).data), kind)

    def empty(self, shape: Shape, dtype: DTypeLike = np.float64, *, kind: Kind = "device") -> Array:
        """An array whose contents are not defined."""
        return self._allocate(shape, dtype, kind, is_zeroed=False)

    def array(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, kind: Kind = "device"
    ) -> Array:
        """A copy of `values`, in C order."""
        try:
            host = np.asarray(values, dtype)
        except (OverflowError, TypeError, ValueError) as error:
            raise Error(f"cannot make an array: {error}") from None
        array = self.zeros(
            host.shape,
            host.dtype if host.dtype.isnative else host.dtype.newbyteorder("="),
            kind=kind,
        )
        nvidia.assign(array._memory, host)
        return array

    def from_dlpack(self, source: Any) -> Array:
        """A managed array that shares the memory of another library's, which must be on the CPU."""
        thunk = self._check_open().thunk
        try:
            host = np.from_dlpack(source)
        except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
            raise Error(
                f"cannot share this {type(source).__name__} through DLPack: {error}"
            ) from None
        if host.size:
            start, end = np.lib.array_utils.byte_bounds(host)
            thunk.share(start, end - start)
        return Array(self, host, "managed")

    @property
    def default_stream(self) -> Stream:
        """Where a launch goes if it names no stream."""
        return Stream(self, self._default)

    def stream(self) -> Stream:
        self._check_open()
        stream = Stream(self, timeline := self._timelines.create())
        self._timelines.tie(timeline, stream)
        return stream

    def synchronize(self) -> None:
        """Wait for all that was launched so far, on every stream, and raise if any of it failed."""
        self._check_open()
        self._timelines.wait()

    def close(self) -> None:
        """Wait for the device's work, then give up its queues. Arrays' memory goes when they do."""
        if not self._is_closed and self._context.thunk.pid == os.getpid():
            try:
                self.synchronize()
            finally:
                self._is_closed = True
                self._timelines.cancel("the device was closed")
                self._context.pool.trim()

    def _check_open(self) -> Context:
        if self._is_closed:
            raise Error("the device is closed")
        if self._context.thunk.pid != os.getpid():
            raise Error("the device belongs to the parent process; open a new one after a fork")
        return self._context

    def _check_array(self, array: Array) -> None:
        if array.device._is_closed or array.device._context.thunk is not self._context.thunk:
            raise Error("is an Array of a device that is closed, or not this process's")
        if array.device is not self:
            raise Error("is an Array of another Device; copy it with Device.array")

    def _code_changed(self) -> None:
        """The GPU caches instructions, and must be told. A stream of its own is never held up."""
        commands = packets.invalidate_caches(self._target.generation >= Generation.GFX10)
        buffer = self._context.pool.allocate(len(commands))
        buffer.view()[:] = commands
        timeline = Timeline(self._context)
        try:
            timeline.submit(
                Work("a cache flush", keeps=buffer),
                lambda _: packets.run_commands(buffer.address, buffer.size),
            )
            timeline.wait()
        finally:
            timeline.cancel("the flush was interrupted")
