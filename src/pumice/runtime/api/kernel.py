"""A kernel, and its launch."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pumice.binary.code_object import CodeObject
from pumice.binary.descriptor import Property
from pumice.binary.names import demangle
from pumice.errors import Error
from pumice.isa.targets import Generation, find_target
from pumice.runtime.api.arguments import Parameter
from pumice.runtime.api.array import Array
from pumice.runtime.api.context import Owner, Resource
from pumice.runtime.api.signature import parameter_types, split_signature
from pumice.runtime.api.stream import Stream
from pumice.runtime.api.timeline import Work
from pumice.runtime.hsa import packets, printf
from pumice.runtime.hsa.memory import Buffer
from pumice.runtime.hsa.queue import KERNARG_SIZE, LDS_APERTURE, SCRATCH_APERTURE, Queue

Size = int | Sequence[int]
_MOST_MEMBERS = 16  # of a cluster
_MOST_WORKITEMS = 1024
_DYNAMIC_STACK = 16 << 10  # for recursion and indirect calls, whose depth no compiler knows


class Kernel(Resource):
    """`kernel[workgroups, workgroup_size](arguments)` launches it, and does not wait."""

    def __init__(self, owner: Owner, symbol: str, code: CodeObject, image: Buffer) -> None:
        super().__init__(owner)
        signature, types = demangle(symbol), code.declarations.kernels.get(symbol)
        self.name = split_signature(signature)[0]
        self._image = image
        self._info = info = code.kernels[symbol]
        self._formats = code.metadata.get("amdhsa.printf", ())  # OpenCL's
        explicit = [each for each in info.arguments if not each.kind.startswith("hidden_")]
        if types is None or len(types) != len(explicit):
            types = tuple(parameter_types(explicit, signature))
        pairs = zip(explicit, types, strict=True)
        self._parameters = [Parameter(n, *pair) for n, pair in enumerate(pairs)]
        hidden = (each for each in info.arguments if each.kind.startswith("hidden_"))
        self._hidden = {each.kind.removeprefix("hidden_"): each for each in hidden}

    def __repr__(self) -> str:
        return f"<pumice.Kernel {self._declaration()}>"

    def _declaration(self) -> str:
        return f"{self.name}({', '.join(each.declaration for each in self._parameters)})"

    @property
    def wave_size(self) -> int:
        return self._info.descriptor.wave_size

    @property
    def lds_size(self) -> int:
        """Its static LDS, in bytes."""
        return self._info.descriptor.lds_size

    @property
    def max_workgroup_size(self) -> int:
        return min(self._info.max_workgroup_size, _MOST_WORKITEMS)

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        """As in HIP's chevrons: workgroups, their size, and perhaps dynamic LDS and a stream."""
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            raise Error("launch as kernel[workgroups, workgroup_size](arguments)")
        options = dict(zip(("lds", "stream"), shape[2:], strict=False))
        return partial(self._launch, *shape[:2], **options)

    def __call__(self, *arguments: Any) -> None:
        raise Error("launch as kernel[workgroups, workgroup_size](arguments)")

    def _launch(
        self,
        workgroups: Size,
        workgroup_size: Size,
        /,
        *arguments: Any,
        lds: int = 0,
        stream: Stream | None = None,
        cluster: Size | None = None,
    ) -> None:
        gpu = self._context.check_open()
        if stream is None:
            timeline = self._context.default_timeline
        elif isinstance(stream, Stream) and stream._context is self._context:
            timeline = stream._timeline
        else:
            raise Error(f"{self.name} needs a Stream of its own device")
        counts = _sizes(workgroups, "workgroups")
        sizes = _sizes(workgroup_size, "the workgroup's size")
        dimensions = max(len(counts), len(sizes))
        counts, sizes = [*counts, 1, 1][:3], [*sizes, 1, 1][:3]
        grid = self._check_shape(counts, sizes)
        members = self._check_cluster(counts, cluster)
        kernarg, lds_size = self._lay_out(arguments, _sizes([lds], "the dynamic LDS")[0])
        if not all(grid):
            return

        own_kernarg = gpu.pool.allocate(len(kernarg)) if len(kernarg) > KERNARG_SIZE else None
        work = Work(f"kernel {self.name}", keeps=(self, arguments, own_kernarg))
        hidden = {"grid_dims": dimensions, "dynamic_lds_size": lds_size - self.lds_size}
        hidden |= {"shared_base": LDS_APERTURE, "private_base": SCRATCH_APERTURE}
        for axis, count, size in zip("xyz", counts, sizes, strict=True):
            hidden[f"block_count_{axis}"], hidden[f"group_size_{axis}"] = count, size
        if "hostcall_buffer" in self._hidden:
            hidden["hostcall_buffer"] = gpu.hostcall_buffer()
        if "printf_buffer" in self._hidden and self._formats:
            hidden["printf_buffer"] = self._printf_buffer(work)

        def packet(queue: Queue) -> bytes:
            hidden["queue_ptr"] = queue.address
            for name, each in self._hidden.items():  # those that are not named here are zero
                data = hidden.get(name, 0).to_bytes(each.size, "little")
                kernarg[each.offset : each.offset + each.size] = data
            if own_kernarg:
                own_kernarg.view()[:] = kernarg
            address = own_kernarg.address if own_kernarg else queue.place_kernarg(bytes(kernarg))
            scratch, descriptor = self._scratch_size(), self._image.address + self._info.address
            return packets.dispatch(
                dimensions, grid, sizes, scratch, lds_size, descriptor, address, members
            )

        timeline.submit(work, packet)

    def _scratch_size(self) -> int:
        descriptor = self._info.descriptor
        is_dynamic = descriptor.properties & Property.DYNAMIC_STACK
        return descriptor.scratch_size + (_DYNAMIC_STACK if is_dynamic else 0)

    def _check_cluster(self, counts: list[int], cluster: Size | None) -> list[int]:
        """A cluster's size, which by default is the one that the kernel was compiled for."""
        required = self._info.cluster_size
        given = (required or ()) if cluster is None else _sizes(cluster, "the cluster's size")
        sizes = [*given, 1, 1, 1][:3]
        if required and tuple(sizes) != required:
            raise Error(f"{self.name} needs a cluster of size {required}, not {tuple(sizes)}")
        if math.prod(sizes) == 1:
            return sizes
        target = find_target(self._context.gpu.agent.target)
        if target.generation < Generation.GFX125:
            raise Error(f"{target.name} has no clusters")
        if not 0 < math.prod(sizes) <= _MOST_MEMBERS:
            raise Error(f"a cluster has 1 to {_MOST_MEMBERS} workgroups, not {math.prod(sizes)}")
        if any(count % size for count, size in zip(counts, sizes, strict=True)):
            raise Error(f"{tuple(counts)} workgroups are not whole clusters of {tuple(sizes)}")
        if max(counts[1] // sizes[1], counts[2] // sizes[2]) >> 16:
            raise Error("a grid has at most 65,535 clusters along y and along z")
        return sizes

    def _check_shape(self, counts: list[int], sizes: list[int]) -> list[int]:
        """The grid, in workitems."""
        if not 0 < math.prod(sizes) <= self.max_workgroup_size:
            raise Error(
                f"a workgroup of {math.prod(sizes)} workitems is too "
                f"{'large' if all(sizes) else 'small'} "
                f"for {self.name}, which takes 1 to {self.max_workgroup_size}"
            )
        if (required := self._info.required_workgroup_size) and tuple(sizes) != required:
            raise Error(f"{self.name} needs a workgroup of size {required}, not {tuple(sizes)}")
        if self._context.gpu.thunk.is_hardware and self._scratch_size():
            raise Error(
                f"{self.name} needs scratch memory, which Pumice does not set up on a real card"
            )
        grid = [count * size for count, size in zip(counts, sizes, strict=True)]
        if max(grid) >> 32:
            raise Error(
                f"a grid of {max(grid):,} workitems along one axis is too large; it must "
                "be below 2**32"
            )
        return grid

    def _lay_out(self, arguments: Sequence[Any], dynamic_lds: int) -> tuple[bytearray, int]:
        """The arguments' bytes, and all the LDS that the launch needs."""
        if len(arguments) != (count := len(self._parameters)):
            raise Error(f"{self._declaration()} takes {count} arguments, not {len(arguments)}")
        # Scalar loads are wide, and may read a little past the end.
        kernarg, lds_size = bytearray(self._info.kernarg_size + 64), self.lds_size + dynamic_lds
        for parameter, value in zip(self._parameters, arguments, strict=True):
            place = parameter.argument
            try:
                if parameter.is_lds:  # OpenCL's `local T *`, which is given as a size in bytes
                    lds_size += -lds_size % place.alignment
                    data = min(lds_size, 0xFFFFFFFF).to_bytes(place.size, "little")
                    lds_size += _sizes([value], "is in LDS, so its size in bytes")[0]
                else:
                    data = parameter.encode(value)
                if isinstance(value, Array):
                    self._check_array(value)
            except Error as error:
                raise Error(f"{parameter.label} of {self.name} {error}") from None
            kernarg[place.offset : place.offset + place.size] = data
        if lds_size > (most := self._context.gpu.agent.lds_size):
            raise Error(
                f"{self.name} needs {lds_size:,} bytes of LDS, and a workgroup has {most:,}"
            )
        return kernarg, lds_size

    def _check_array(self, array: Array) -> None:
        if array._context.is_closed or array._context.gpu.thunk is not self._context.gpu.thunk:
            raise Error("is an Array of a device that is closed, or not this process's")
        if array._context is not self._context:
            raise Error("is an Array of another Device; copy it with Device.array")

    def _printf_buffer(self, work: Work) -> int:
        buffer, header = self._context.gpu.pool.allocate(printf.BUFFER_SIZE), printf.BUFFER_HEADER
        header.pack_into(buffer.view(), 0, 0, buffer.size - header.size)
        work.finish = lambda: printf.drain(buffer.view(), self._formats, self.name)
        return buffer.address


def _sizes(sizes: Any, what: str) -> list[int]:
    try:
        numbers = list(map(operator.index, sizes if isinstance(sizes, list | tuple) else [sizes]))
    except TypeError:
        numbers = []
    if not 1 <= len(numbers) <= 3 or min(numbers) < 0:
        shown = sizes[0] if isinstance(sizes, list) and len(sizes) == 1 else sizes
        raise Error(
            f"{what} must be whole and not negative, in at most three dimensions, unlike {shown!r}"
        )
    return numbers
