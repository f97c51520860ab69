"""Queues that a test fills by hand."""

import struct
import time

from pumice.native import uapi


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def run_copy_packet(context, data):
    """The queue's errors."""
    ring, indices, errors = (
        context.pool.allocate(4096),
        context.pool.allocate(64),
        context.signals.create(0),
    )
    ring.view()[: len(data)] = data
    struct.pack_into("<QQ8xQI", indices.view(), 0, 0, len(data), errors.address + 8, errors.event)
    queue = context.thunk.call(
        uapi.CREATE_QUEUE,
        gpu_id=context.agent.gpu_id,
        queue_type=uapi.QUEUE_TYPES_SDMA[0],
        ring_base_address=ring.address,
        ring_size=ring.size,
        read_pointer_address=indices.address,
        write_pointer_address=indices.address + 8,
        ctx_save_restore_address=indices.address,
    )
    wait_until(lambda: errors.word.value or indices.view().cast("Q")[0] == len(data))
    context.thunk.destroy_queue(queue.queue_id)
    return errors.word.value
