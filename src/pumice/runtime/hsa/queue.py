"""A user-mode AQL queue: a ring of packets that the GPU reads with no system call between."""

import struct
from ctypes import c_uint32, c_uint64

from pumice.runtime.hsa import packets
from pumice.runtime.hsa.memory import Pool
from pumice.runtime.hsa.signal import Signals
from pumice.runtime.thunk.kfd import PAGE

LENGTH, _PACKET_SIZE = 256, 64
KERNARG_SIZE = 1024  # that each packet has room for
_WRITE_INDEX, _READ_INDEX = 56, 128
# An amd_queue_t: the ring and its length, the apertures' upper halves, and the properties.
_HEADER = struct.Struct("<8xQ8xI36xII108xI")
LDS_APERTURE, SCRATCH_APERTURE = 1 << 16, 2 << 16
_WIDE_POINTERS, _PROFILING = 1 << 1, 1 << 3
_ERROR_ROUTE = struct.Struct("<24xQI")
_COUNTDOWN = 1 << 62


class Queue:
    """Every packet waits for the one before and counts one signal down, so progress is a number."""

    def __init__(self, pool: Pool, signals: Signals) -> None:
        self.submitted = 0  # packets that count the signal down
        self._index = 0
        self._thunk, agent = pool.thunk, pool.agent
        self._progress, self._errors = signals.create(_COUNTDOWN), signals.create(0)
        ring, header = pool.allocate(LENGTH * _PACKET_SIZE), pool.allocate(PAGE)
        save_area, end_of_pipe = pool.allocate(max(agent.save_area_size, PAGE)), pool.allocate(PAGE)
        self._kernargs = pool.allocate(LENGTH * KERNARG_SIZE)
        self._buffers = ring, header, save_area, end_of_pipe
        self.address = header.address
        self._ring, self._kernarg_view = ring.view(), self._kernargs.view()
        self._ring[::_PACKET_SIZE] = bytes([packets.INVALID]) * LENGTH
        self._headers = (c_uint32 * (ring.size // 4)).from_address(ring.address)
        self._write_index = c_uint64.from_address(header.address + _WRITE_INDEX)
        properties = _WIDE_POINTERS | _PROFILING
        _HEADER.pack_into(
            header.view(), 0, ring.address, LENGTH, LDS_APERTURE, SCRATCH_APERTURE, properties
        )
        _ERROR_ROUTE.pack_into(save_area.view(), 0, self._errors.address + 8, self._errors.event)
        self._id, doorbell = self._thunk.create_queue(
            agent,
            ring_base_address=ring.address,
            ring_size=ring.size,
            write_pointer_address=header.address + _WRITE_INDEX,
            read_pointer_address=header.address + _READ_INDEX,
            eop_buffer_address=end_of_pipe.address,
            eop_buffer_size=end_of_pipe.size,
            ctx_save_restore_address=save_area.address,
            ctx_save_restore_size=save_area.size,
            ctl_stack_size=agent.control_stack_size,
        )
        self._doorbell = c_uint64.from_address(doorbell)

    @property
    def completed(self) -> int:
        return _COUNTDOWN - self._progress.word.value

    @property
    def room_at(self) -> int:
        """How many must have completed before one more is submitted, though each took two slots."""
        return self.submitted + 1 - LENGTH // 2

    @property
    def errors(self) -> int:
        """A bit for each of KFD's codes, from 1 on. A queue with any has halted."""
        return self._errors.word.value

    def place_kernarg(self, data: bytes) -> int:
        """Where the next packet's arguments now are. Like `submit`, it needs a free slot."""
        start = self._index % LENGTH * KERNARG_SIZE
        self._kernarg_view[start : start + len(data)] = data
        return self._kernargs.address + start

    def submit(self, packet: bytes, signal: int = 0) -> None:
        """One with a signal of its own is not counted, so the caller follows it with another."""
        index = self._index
        self.submitted += not signal
        start = index % LENGTH * _PACKET_SIZE
        completion = (signal or self._progress.address).to_bytes(8, "little")
        self._ring[start + 4 : start + _PACKET_SIZE] = packet[4:] + completion
        self._write_index.value = self._index = index + 1
        # The header comes last and at once, since it tells the GPU that the rest is there.
        self._headers[start // 4] = int.from_bytes(packet[:4], "little")
        self._doorbell.value = index

    def sleep(self, ages: list[int], milliseconds: int) -> None:
        """Until something may have changed. The caller keeps `ages`, which starts as ones."""
        self._thunk.wait([self._progress.event, self._errors.event], ages, milliseconds)

    def cooperate(self) -> None:
        """As ROCr marks the queue of cooperative launches."""
        self._thunk.allocate_gws(self._id)

    def destroy(self) -> None:
        """This stops whatever is running."""
        self._thunk.destroy_queue(self._id)
