"""KFD's ioctls for queues. The process's own workers run them."""

import errno
from itertools import chain
from typing import Any

from pumice.driver.code import cuda
from pumice.driver.ioctls.table import handles
from pumice.driver.state.gpu import GWS_RESOURCES, Gpu
from pumice.driver.state.process import Call
from pumice.isa.targets import Generation
from pumice.native import abi, uapi
from pumice.native.abi import Order

DOORBELL_OFFSET = 1 << 62
_PACKET_SIZE, _DOORBELL_SIZE, _INDEX_SIZE, _HIGHEST_PRIORITY = 64, 8, 8, 15
_LENGTH_FROM_READ_INDEX = 24 - 128
_KINDS = {uapi.QUEUE_TYPE_AQL: abi.Queue.AQL, uapi.QUEUE_TYPE_PM4: abi.Queue.PM4}
_KINDS |= dict.fromkeys(uapi.QUEUE_TYPES_SDMA, abi.Queue.SDMA)


def tell_xnack(call: Call) -> None:
    mode = call.process.xnack
    gpus = (gpu for gpu in call.system.gpus if (gpu.target.xnack if mode is None else mode))
    call.process.page.write("xnack_gpus", sum(1 << gpu.index for gpu in gpus))


def _start_page_table(call: Call, gpu: Gpu) -> None:
    process = call.process
    process.page_tables.add(gpu)
    tell_xnack(call)
    for allocation in process.memory:
        if gpu in allocation.mapped_to:
            call.set_mapped(allocation, gpu, True)
    for address, mappings in process.mappings.items():
        if gpu in mappings and mappings[gpu].is_accessible:
            call.change_pages(Order.MAP, gpu, address, mappings[gpu].size)
    for start, end in process.shared_ranges.accessible_to(gpu.gpu_id):
        call.change_pages(Order.ALLOW, gpu, start, end - start)


def _ring_size(call: Call, gpu: Gpu, args: Any) -> int:
    memory, size = call.process.memory, int(args.ring_size)
    indices = args.read_pointer_address, args.write_pointer_address
    if not all(memory.containing(each, _INDEX_SIZE) for each in indices):
        raise OSError(errno.EFAULT, "not the GPU's memory")
    if gpu.target.generation is Generation.GFX8 and args.queue_type == uapi.QUEUE_TYPE_AQL:
        # ROCr announces twice the size; the amd_queue_t has the real one.
        length = call.connection.read(args.read_pointer_address + _LENGTH_FROM_READ_INDEX, 4)
        size = min(size, _PACKET_SIZE * int.from_bytes(length, "little"))
    is_odd = args.ring_base_address % _PACKET_SIZE or any(each % _INDEX_SIZE for each in indices)
    if size.bit_count() != 1 or size < _PACKET_SIZE or is_odd:
        raise OSError(errno.EINVAL, "not a ring")
    if not memory.containing(args.ring_base_address, size):
        raise OSError(errno.EFAULT, "not the GPU's memory")
    return size


def _priority(args: Any) -> int:
    if args.queue_priority > _HIGHEST_PRIORITY:
        raise OSError(errno.EINVAL, "no such priority")
    return int(args.queue_priority)


@handles(uapi.CREATE_QUEUE)
def _create_queue(call: Call, args: Any) -> None:
    gpu, queues = call.system.gpu(args.gpu_id), call.process.queues
    if (kind := _KINDS.get(args.queue_type)) is None:
        call.system.warn(f"queues of type {args.queue_type} are not supported")
        raise OSError(errno.EINVAL, "no such kind of queue")
    if kind is abi.Queue.SDMA and gpu.target.generation is Generation.GFX8:
        raise OSError(errno.EINVAL, "its packets differ, and ROCr can copy with kernels")
    setup = abi.QueueSetup(
        ring=args.ring_base_address,
        read_index=args.read_pointer_address,
        save_area=args.ctx_save_restore_address,
        write_index=args.write_pointer_address,
        ring_size=_ring_size(call, gpu, args),
        kind=kind,
        gpu=gpu.index,
        gpu_id=gpu.gpu_id,
        lds_size=gpu.target.lds_size,
        resident_waves=gpu.resident_waves,
        priority=_priority(args),
        generation=gpu.target.generation,
        compute_units=gpu.card.compute_units,
        xccs=gpu.card.xccs,
        cache_line=gpu.target.cache_line,
        lds_banks=gpu.target.lds_banks,
    )
    if len(queues) == abi.MOST_QUEUES:
        raise OSError(errno.ENOMEM, "no doorbell is free")
    numbers = chain([len(queues)], range(abi.MOST_QUEUES))
    args.queue_id = next(number for number in numbers if number not in queues)
    # On gfx8, the thunk works the place out itself.
    place = 0 if gpu.target.generation is Generation.GFX8 else args.queue_id * _DOORBELL_SIZE
    args.doorbell_offset = DOORBELL_OFFSET | gpu.index << 16 | place
    queues[args.queue_id] = args.ring_base_address
    if gpu not in call.process.page_tables:
        _start_page_table(call, gpu)
    call.connection.order(Order.START_QUEUE, bytes(setup), value=args.queue_id)


@handles(uapi.SET_CU_MASK)
def _check_queue(call: Call, args: Any) -> None:
    """A mask of compute units only changes speed, which Pumice does not model."""
    if args.queue_id not in call.process.queues:
        raise OSError(errno.EINVAL, "no such queue")


@handles(uapi.ALLOC_QUEUE_GWS)
def _allocate_gws(call: Call, args: Any) -> None:
    """Each queue has all the resources to itself."""
    _check_queue(call, args)
    if args.num_gws > GWS_RESOURCES:
        raise OSError(errno.EINVAL, "too many")
    args.first_gws = 0
    cuda.cooperate(call, args.queue_id, bool(args.num_gws))


@handles(uapi.UPDATE_QUEUE)
def _update_queue(call: Call, args: Any) -> None:
    _check_queue(call, args)
    if args.ring_base_address not in (0, call.process.queues[args.queue_id]):
        raise OSError(errno.EINVAL, "a ring cannot move")
    is_paused = not (args.queue_percentage & 0xFF and args.ring_base_address)
    priority = _priority(args)
    call.connection.order(Order.UPDATE_QUEUE, value=args.queue_id, address=is_paused, size=priority)


@handles(uapi.DESTROY_QUEUE)
def _destroy_queue(call: Call, args: Any) -> None:
    _check_queue(call, args)
    del call.process.queues[args.queue_id]
    call.connection.order(Order.STOP_QUEUE, value=args.queue_id)
