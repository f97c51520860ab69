"""Queues that a test fills by hand."""

import struct
import time

from pumice.native import uapi


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.0005)


class Ring:
    """A queue of SDMA's packets, whose indices count bytes, or of PM4, where they count dwords."""

    def __init__(self, context, kind=uapi.QUEUE_TYPES_SDMA[0]):
        self._context, self._is_pm4, self._written = context, kind == uapi.QUEUE_TYPE_PM4, 0
        self._ring, self._indices = context.pool.allocate(4096), context.pool.allocate(64)
        self._errors = context.signals.create(0)
        struct.pack_into(
            "<24xQI", self._indices.view(), 0, self._errors.address + 8, self._errors.event
        )
        self._id = context.thunk.call(
            uapi.CREATE_QUEUE,
            gpu_id=context.agent.gpu_id,
            queue_type=kind,
            ring_base_address=self._ring.address,
            ring_size=self._ring.size,
            read_pointer_address=self._indices.address,
            write_pointer_address=self._indices.address + 8,
            ctx_save_restore_address=self._indices.address,
        ).queue_id

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._context.thunk.destroy_queue(self._id)

    def submit(self, data):
        ring = self._ring.view()
        for place, byte in enumerate(data, self._written):
            ring[place % len(ring)] = byte
        self._written += len(data)
        self._indices.view().cast("Q")[1] = self._written // (4 if self._is_pm4 else 1)

    @property
    def is_empty(self):
        end = self._written % self._ring.size // 4 if self._is_pm4 else self._written
        return self._indices.view().cast("Q")[0] == end

    def finish(self):
        """The queue's errors."""
        wait_until(lambda: self._errors.word.value or self.is_empty)
        return self._errors.word.value


def run_packets(context, data, *kind):
    with Ring(context, *kind) as ring:
        ring.submit(data)
        return ring.finish()
