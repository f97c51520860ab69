"""The ioctls of /dev/kfd. Those for events never get here: `native/events.c` answers them."""

import errno
import struct
import time
from ctypes import sizeof
from itertools import count
from typing import Any

from pumice.driver import tiling, uapi
from pumice.driver.memory import ADDRESS_LIMIT, Allocation, check_range
from pumice.driver.process import Call, handles
from pumice.driver.uapi import MemoryFlag, SvmType
from pumice.isa.targets import Feature, Generation
from pumice.native import abi
from pumice.native.abi import Order

_LDS_APERTURE, _SCRATCH_APERTURE, _APERTURE_SIZE = 1 << 48, 2 << 48, 1 << 32
_LOWEST_ADDRESS = 1 << 24
_PACKET_SIZE, _DOORBELL_SIZE, _MOST_QUEUES = 64, 8, 1024
_LENGTH_FROM_READ_INDEX = 24 - 128
_SVM_SET = 0
DOORBELL_OFFSET = 1 << 62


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
    targets = [gpu.target for gpu in call.system.gpus]
    if args.xnack_enabled < 0:
        args.xnack_enabled = all(target.xnack for target in targets)
    elif args.xnack_enabled and not all(Feature.XNACK in target.features for target in targets):
        raise OSError(errno.EPERM, "a GPU cannot retry faults")


@handles(uapi.RUNTIME_ENABLE)
def _runtime_enable(call: Call, args: Any) -> None:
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
    gpu = call.system.gpu(args.gpu_id)
    args.available = gpu.vram_size - gpu.vram_used


@handles(uapi.ALLOC_MEMORY_OF_GPU)
def _allocate(call: Call, args: Any) -> None:
    is_users = args.flags & MemoryFlag.USERPTR
    if not args.va_addr or (is_users and args.mmap_offset != args.va_addr):
        call.system.warn(
            "the GPU can see memory only at the address where the CPU does, so virtual memory "
            "management and HSA_USE_SVM=0 are not supported"
        )
        raise OSError(errno.EINVAL, "an alias")
    gpu = call.system.gpu(args.gpu_id)
    allocation = call.process.memory.allocate(gpu, args.va_addr, args.size, args.flags)
    args.handle, args.mmap_offset = allocation.handle, allocation.mmap_offset


def _set_mappings(call: Call, allocation: Allocation, gpu_ids: set[int]) -> None:
    """The GPUs share one page table, so only the first mapping and the last count."""
    if bool(gpu_ids) != bool(allocation.mapped_to):
        order = Order.MAP if gpu_ids else Order.UNMAP
        call.connection.order(order, address=allocation.address, size=allocation.size)
    allocation.mapped_to = gpu_ids


def _named_gpus(call: Call, args: Any) -> set[int]:
    if not 0 < args.n_devices <= 1024 or args.n_success > args.n_devices:
        raise OSError(errno.EINVAL, "no devices")
    ids = call.connection.read(args.device_ids_array_ptr, 4 * args.n_devices)
    gpu_ids = {call.system.gpu(gpu_id).gpu_id for (gpu_id,) in struct.iter_unpack("<I", ids)}
    args.n_success = args.n_devices
    return gpu_ids


@handles(uapi.MAP_MEMORY_TO_GPU)
def _map(call: Call, args: Any) -> None:
    allocation = call.process.memory[args.handle]
    _set_mappings(call, allocation, allocation.mapped_to | _named_gpus(call, args))


@handles(uapi.UNMAP_MEMORY_FROM_GPU)
def _unmap(call: Call, args: Any) -> None:
    allocation = call.process.memory[args.handle]
    _set_mappings(call, allocation, allocation.mapped_to - _named_gpus(call, args))


@handles(uapi.FREE_MEMORY_OF_GPU)
def _free(call: Call, args: Any) -> None:
    allocation = call.process.memory[args.handle]
    _set_mappings(call, allocation, set())
    call.process.memory.free(allocation)


@handles(uapi.SVM)
def _svm(call: Call, args: Any) -> None:
    check_range(args.start_addr, args.size)
    if sizeof(args) < sizeof(uapi.SVM.argument) + args.nattr * sizeof(uapi.SvmAttribute):
        raise OSError(errno.EINVAL, "too few attributes")
    attributes = (uapi.SvmAttribute * args.nattr).from_buffer(args, sizeof(uapi.SVM.argument))
    ranges, extent = call.process.shared_ranges, (args.start_addr, args.start_addr + args.size)
    if args.op != _SVM_SET:
        for each in attributes:
            each.type, each.value = ranges.get(*extent, each.type, each.value)
        return
    ranges.set(*extent, [(each.type, each.value) for each in attributes])
    if any(each.type in (SvmType.ACCESS, SvmType.ACCESS_IN_PLACE) for each in attributes):
        call.connection.order(Order.MAP, value=1, address=args.start_addr, size=args.size)


@handles(uapi.CREATE_QUEUE)
def _create_queue(call: Call, args: Any) -> None:
    gpu, queues = call.system.gpu(args.gpu_id), call.process.queues
    is_sdma = args.queue_type in uapi.QUEUE_TYPES_SDMA
    if not is_sdma and args.queue_type != uapi.QUEUE_TYPE_AQL:
        call.system.warn(f"queues of type {args.queue_type} are not supported")
        raise OSError(errno.EINVAL, "no such kind of queue")
    places = args.ring_base_address, args.read_pointer_address, args.write_pointer_address
    if not all(map(call.process.memory.containing, places)):
        raise OSError(errno.EFAULT, "not the GPU's memory")
    is_gfx8, ring_size = gpu.target.generation is Generation.GFX8, args.ring_size
    if is_gfx8 and not is_sdma:  # ROCr announces twice the size; the amd_queue_t has the real one
        length = call.connection.read(args.read_pointer_address + _LENGTH_FROM_READ_INDEX, 4)
        ring_size = min(ring_size, _PACKET_SIZE * int.from_bytes(length, "little"))
    if ring_size.bit_count() != 1 or ring_size < _PACKET_SIZE:
        raise OSError(errno.EINVAL, "not a ring")
    if len(queues) == _MOST_QUEUES:
        raise OSError(errno.ENOMEM, "no doorbell is free")
    args.queue_id = next(number for number in count() if number not in queues)
    place = 0 if is_gfx8 else args.queue_id * _DOORBELL_SIZE  # there, the thunk works it out
    args.doorbell_offset = DOORBELL_OFFSET | gpu.index << 16 | place
    queues[args.queue_id] = args.ring_base_address
    setup = abi.QueueSetup(
        ring=args.ring_base_address,
        read_index=args.read_pointer_address,
        save_area=args.ctx_save_restore_address,
        write_index=args.write_pointer_address,
        ring_size=ring_size,
        is_sdma=is_sdma,
        gpu_id=gpu.gpu_id,
        lds_size=gpu.target.lds_size,
        resident_waves=gpu.resident_waves,
    )
    call.connection.order(Order.START_QUEUE, bytes(setup), value=args.queue_id)


@handles(uapi.SET_CU_MASK)
def _check_queue(call: Call, args: Any) -> None:
    """A mask of compute units only changes speed, which Pumice does not model."""
    if args.queue_id not in call.process.queues:
        raise OSError(errno.EINVAL, "no such queue")


@handles(uapi.UPDATE_QUEUE)
def _update_queue(call: Call, args: Any) -> None:
    _check_queue(call, args)
    if args.ring_base_address not in (0, call.process.queues[args.queue_id]):
        raise OSError(errno.EINVAL, "a ring cannot move")
    is_paused = not (args.queue_percentage & 0xFF and args.ring_base_address)
    call.connection.order(Order.PAUSE_QUEUE, value=args.queue_id, address=is_paused)


@handles(uapi.DESTROY_QUEUE)
def _destroy_queue(call: Call, args: Any) -> None:
    _check_queue(call, args)
    del call.process.queues[args.queue_id]
    call.connection.order(Order.STOP_QUEUE, value=args.queue_id)
