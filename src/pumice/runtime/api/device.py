"""A GPU, and the place from which everything else is made."""

import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pumice.binary.files import code_objects_for
from pumice.compiler.build import Program, compile_program
from pumice.driver.config import BACKENDS
from pumice.errors import Error
from pumice.isa.targets import find_target
from pumice.native.uapi import MemoryFlag
from pumice.runtime.api import nvidia
from pumice.runtime.api.array import Array, Kind
from pumice.runtime.api.context import Context, Owner
from pumice.runtime.api.module import Module
from pumice.runtime.api.stream import Stream
from pumice.runtime.hsa.gpu import gpu_of
from pumice.runtime.thunk.kfd import open_thunk

_MEMORY = {"device": MemoryFlag.VRAM, "pinned": MemoryFlag.GTT, "managed": MemoryFlag.USERPTR}
Shape = int | Sequence[int]


class Device:
    """The `index`th GPU that is a `target`, or the `index`th of all.

    It is one of Pumice's unless `kfd` names the device node of a real card's driver. Its
    `backend` is "cpu" or "cuda", and the same for all of a process's devices. With `exact`, its
    matrix instructions give the bits of the cards' published models, as `pumice run --exact` and
    PUMICE_EXACT=1 make every device's do.
    """

    def __init__(
        self,
        target: str | None = None,
        *,
        index: int = 0,
        kfd: str | os.PathLike[str] | None = None,
        backend: str | None = None,
        exact: bool = False,
    ) -> None:
        if backend not in (None, *BACKENDS):
            raise Error(f"unknown back end {backend!r}; choose from {', '.join(BACKENDS)}")
        name = None if target is None else find_target(str(target)).full_name
        thunk = open_thunk(None if kfd is None else os.fspath(kfd), backend)
        self._backend = None if thunk.is_hardware else BACKENDS[nvidia.is_backend()]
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
        self._context = Context(gpu_of(thunk, agents[index]), exact and not thunk.is_hardware)

    def __repr__(self) -> str:
        return f"<pumice.Device {self.target}{', closed' * self._context.is_closed}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error:
            self._context.timelines.cancel("the device was closed")
        self.close()

    @property
    def _owner(self) -> Owner:
        return self, self._context

    @property
    def target(self) -> str:
        return self._context.gpu.agent.target

    @property
    def backend(self) -> str | None:
        """None for a real AMD card."""
        return self._backend

    @property
    def wave_size(self) -> int:
        return self._context.gpu.agent.wave_size

    @property
    def lds_size(self) -> int:
        return self._context.gpu.agent.lds_size

    @property
    def total_memory(self) -> int:
        return self._context.gpu.agent.vram_size

    @property
    def free_memory(self) -> int:
        gpu = self._context.check_open()
        gpu.pool.trim()
        return gpu.thunk.available(gpu.agent)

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
        self._context.check_open()
        if not isinstance(source, str):
            raise Error(
                f"the source must be text, not {type(source).__name__}; for a file, pass "
                "its read_text()"
            )
        options = options.split() if isinstance(options, str) else options
        names = [names] if isinstance(names, str) else names
        target, words = self._context.target, tuple(map(str, options))
        program = Program(source, target, language, words, headers or {}, tuple(names))
        compiled = compile_program(program)
        return Module(self._owner, code_objects_for(target, compiled.code_object), compiled.log)

    def load(self, source: bytes | str | os.PathLike[str]) -> Module:
        """Load a code object, an offload bundle, or a program or library that hipcc built."""
        self._context.check_open()
        return Module(self._owner, code_objects_for(self._context.target, source))

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float64, *, kind: Kind = "device") -> Array:
        return self._allocate(shape, dtype, kind, is_zeroed=True)

    def _allocate(self, shape: Shape, dtype: DTypeLike, kind: Kind, is_zeroed: bool) -> Array:
        pool = self._context.check_open().pool
        if kind not in _MEMORY:
            raise Error(f"unknown kind of memory {kind!r}; choose from {', '.join(_MEMORY)}")
        try:
            element = np.dtype(dtype)
            lengths = list(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        except TypeError as error:
            raise Error(
                f"cannot make an array of shape {shape!r} and type {dtype!r}: {error}"
            ) from None
        is_plain = element.isnative and element.itemsize and not element.hasobject
        if not is_plain or min(lengths, default=0) < 0:
            raise Error(f"a GPU cannot hold an array of shape {shape!r} and type {element}")
        size = math.prod(lengths) * element.itemsize
        buffer = pool.allocate_array(size, _MEMORY[kind], is_zeroed)
        return Array(self._owner, np.ndarray(lengths, element, np.asarray(buffer).data), kind)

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
        native = host.dtype if host.dtype.isnative else host.dtype.newbyteorder("=")
        array = self.zeros(host.shape, native, kind=kind)
        nvidia.assign(array._memory, host)
        return array

    def from_dlpack(self, source: Any) -> Array:
        """A managed array that shares the memory of another library's, which must be on the CPU."""
        thunk = self._context.check_open().thunk
        try:
            host = np.from_dlpack(source)
        except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
            raise Error(
                f"cannot share this {type(source).__name__} through DLPack: {error}"
            ) from None
        if host.size:
            start, end = np.lib.array_utils.byte_bounds(host)
            thunk.share(start, end - start)
        return Array(self._owner, host, "managed")

    @property
    def default_stream(self) -> Stream:
        """Where a launch goes if it names no stream."""
        return Stream(self._owner, self._context.default_timeline)

    def stream(self) -> Stream:
        self._context.check_open()
        stream = Stream(self._owner, timeline := self._context.timelines.create())
        self._context.timelines.tie(timeline, stream)
        return stream

    def synchronize(self) -> None:
        """Wait for all that was launched so far, on every stream, and raise if any of it failed."""
        self._context.synchronize()

    def close(self) -> None:
        """Wait for the device's work, then give up its queues. Arrays' memory goes when they do."""
        self._context.close()
