"""KFD's ioctls for setting up and for memory. `native/client/events.c` answers those for events."""

import errno
import struct
import time
from ctypes import sizeof
from typing import Any

from pumice.driver.code import cuda
from pumice.driver.ioctls import tiling
from pumice.driver.ioctls.queues import tell_xnack
from pumice.driver.ioctls.table import handles
from pumice.driver.state.gpu import Gpu
from pumice.driver.state.memory import ADDRESS_LIMIT, Allocation, Buffer, check_range
from pumice.driver.state.process import Call
from pumice.driver.state.svm import ACCESS_TYPES
from pumice.isa.targets import Feature
from pumice.native import uapi
from pumice.native.abi import Order
from pumice.native.uapi import MemoryFlag, SvmType

_LDS_APERTURE, _SCRATCH_APERTURE, _APERTURE_SIZE = 1 << 48, 2 << 48, 1 << 32
_LOWEST_ADDRESS = 1 << 24
_SVM_SET, _SVM_GET = 0, 1
_DRIVERS_MEMORY = MemoryFlag.VRAM | MemoryFlag.GTT
_KINDS = _DRIVERS_MEMORY | MemoryFlag.USERPTR | MemoryFlag.DOORBELL | MemoryFlag.MMIO_REMAP


@handles(uapi.GET_VERSION)
def _get_version(call: Call, args: Any) -> None:
    args.major_version, args.minor_version = 1, 16


@handles(
    uapi.ACQUIRE_VM, uapi.SET_MEMORY_POLICY, uapi.SET_SCRATCH_BACKING_VA, uapi.SET_TRAP_HANDLER
)
def _accept(call: Call, args: Any) -> None:
    """Memory is always coherent, scratch is the workers' own, and a trap ends its dispatch."""
    call.system.gpu(args.gpu_id)


@handles(uapi.GET_PROCESS_APERTURES_NEW)
def _get_apertures(call: Call, args: Any) -> None:
    gpus = call.system.gpus[: args.num_of_nodes or None]
    if args.num_of_nodes:
        lds = _LDS_APERTURE, _LDS_APERTURE + _APERTURE_SIZE - 1
        scratch = _SCRATCH_APERTURE, _SCRATCH_APERTURE + _APERTURE_SIZE - 1
        memory = _LOWEST_ADDRESS, ADDRESS_LIMIT - 1
        records = (uapi.Apertures(*lds, *scratch, *memory, gpu.gpu_id) for gpu in gpus)
        call.connection.write(args.kfd_process_device_apertures_ptr, b"".join(map(bytes, records)))
    args.num_of_nodes = len(gpus)


@handles(uapi.GET_CLOCK_COUNTERS)
def _get_clock_counters(call: Call, args: Any) -> None:
    args.system_clock_counter = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    args.system_clock_freq = 10**9
    args.cpu_clock_counter = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    args.gpu_clock_counter = args.system_clock_counter // 10


@handles(uapi.SET_XNACK_MODE)
def _set_xnack_mode(call: Call, args: Any) -> None:
    """The mode is the process's, so it is on only if every GPU agrees."""
    process, targets = call.process, [gpu.target for gpu in call.system.gpus]
    current = all(target.xnack for target in targets) if process.xnack is None else process.xnack
    wanted = current if args.xnack_enabled < 0 else bool(args.xnack_enabled)
    if wanted and not all(Feature.XNACK in target.features for target in targets):
        raise OSError(errno.EPERM, "a GPU cannot retry faults")
    if wanted != current and process.queues:
        raise OSError(errno.EBUSY, "there are queues already")
    args.xnack_enabled = process.xnack = wanted
    tell_xnack(call)


_MOST_RUNTIMES = 16


@handles(uapi.RUNTIME_ENABLE)
def _runtime_enable(call: Call, args: Any) -> None:
    if args.r_debug and len(call.process.debug_lists) < _MOST_RUNTIMES:
        call.process.debug_lists.add(args.r_debug)
    args.capabilities_mask = 0


@handles(uapi.GET_TILE_CONFIG)
def _get_tile_config(call: Call, args: Any) -> None:
    target = call.system.gpu(args.gpu_id).target
    args.gb_addr_config, args.num_banks, args.num_ranks = tiling.address_config(target), 2, 0
    for field, table in zip(("tile", "macro_tile"), tiling.tables(target), strict=True):
        entries = table[: getattr(args, f"num_{field}_configs")]
        setattr(args, f"num_{field}_configs", len(entries))
        if entries:
            address = getattr(args, f"{field}_config_ptr")
            call.connection.write(address, struct.pack(f"<{len(entries)}I", *entries))


@handles(uapi.AVAILABLE_MEMORY)
def _available_memory(call: Call, args: Any) -> None:
    args.available = call.system.vram.available(call.process.tenant, call.system.gpu(args.gpu_id))


@handles(uapi.ALLOC_MEMORY_OF_GPU)
def _allocate(call: Call, args: Any) -> None:
    address, is_the_users = args.va_addr, args.flags & MemoryFlag.USERPTR
    if is_the_users:
        check_range(args.mmap_offset or ADDRESS_LIMIT, args.size)
    check_range(address, args.size)
    if (args.flags & _KINDS).bit_count() != 1 or not (address or args.flags & _DRIVERS_MEMORY):
        raise OSError(errno.EINVAL, "not a kind of memory")
    allocation = call.allocate(Buffer(call.system.gpu(args.gpu_id), args.size, args.flags), address)
    if is_the_users and args.mmap_offset != address:
        allocation.host_address = args.mmap_offset
    cuda.allocate(call, allocation)
    args.handle, args.mmap_offset = allocation.handle, allocation.mmap_offset


def _set_mappings(call: Call, allocation: Allocation, gpus: frozenset[Gpu]) -> None:
    for gpu in (gpus ^ allocation.mapped_to) & call.process.page_tables:
        call.set_mapped(allocation, gpu, gpu in gpus)
    allocation.mapped_to = gpus


def _named_gpus(call: Call, args: Any) -> set[Gpu]:
    if not 0 < args.n_devices <= 1024 or args.n_success > args.n_devices:
        raise OSError(errno.EINVAL, "no devices")
    ids = call.connection.read(args.device_ids_array_ptr, 4 * args.n_devices)
    gpus = {call.system.gpu(gpu_id) for (gpu_id,) in struct.iter_unpack("<I", ids)}
    args.n_success = args.n_devices
    return gpus


@handles(uapi.MAP_MEMORY_TO_GPU)
def _map(call: Call, args: Any) -> None:
    allocation = call.process.memory.find(args.handle)
    if not allocation.address:
        raise OSError(errno.EINVAL, "it has no address")
    _set_mappings(call, allocation, allocation.mapped_to | _named_gpus(call, args))


@handles(uapi.UNMAP_MEMORY_FROM_GPU)
def _unmap(call: Call, args: Any) -> None:
    allocation = call.process.memory.find(args.handle)
    _set_mappings(call, allocation, allocation.mapped_to - _named_gpus(call, args))


@handles(uapi.FREE_MEMORY_OF_GPU)
def _free(call: Call, args: Any) -> None:
    allocation = call.process.memory.find(args.handle)
    _set_mappings(call, allocation, frozenset())
    if allocation.has_code:
        call.connection.order(Order.FORGET_CODE, address=allocation.address, size=allocation.size)
    cuda.free(call, allocation)
    call.free(allocation)


@handles(uapi.SVM)
def _svm(call: Call, args: Any) -> None:
    check_range(args.start_addr, args.size)
    if sizeof(args) < sizeof(uapi.SVM.argument) + args.nattr * sizeof(uapi.SvmAttribute):
        raise OSError(errno.EINVAL, "too few attributes")
    attributes = (uapi.SvmAttribute * args.nattr).from_buffer(args, sizeof(uapi.SVM.argument))
    ranges, extent = call.process.shared_ranges, (args.start_addr, args.start_addr + args.size)
    if args.op == _SVM_GET:
        for each in attributes:
            each.type, each.value = ranges.get(*extent, each.type, each.value)
        return
    if args.op != _SVM_SET:
        raise OSError(errno.EINVAL, "no such operation")
    changes = [(each.type, each.value) for each in attributes]
    access = {call.system.gpu(value): kind for kind, value in changes if kind in ACCESS_TYPES}
    if access and args.size > call.system.host_memory:
        raise OSError(errno.ENOMEM, "more than the host has")
    ranges.set(*extent, changes)
    for gpu, kind in access.items():
        order = Order.FORBID if kind == SvmType.NO_ACCESS else Order.ALLOW
        call.change_pages(order, gpu, args.start_addr, args.size)
