"""HSA signals: a number in memory that the GPU counts down, and an event that it then fires."""

import struct
from collections import deque
from ctypes import c_int64

from pumice.runtime.hsa.memory import Buffer, Pool
from pumice.runtime.thunk.kfd import PAGE

# An amd_signal_t: kind, value, mailbox, event id, and when the last packet started and ended.
_LAYOUT = struct.Struct("<qqQI4xQQ16x")
_USER_KIND, _VALUE_OFFSET, _END_OFFSET = 1, 8, 40
TICKS_PER_SECOND = 100_000_000


class Signals:
    """Signals and their events are few and small, so they are reused and never freed."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._pages: list[Buffer] = []
        self.free_slots: deque[int] = deque()
        self.free_events: deque[tuple[int, int]] = deque()

    def create(self, value: int, has_event: bool = True) -> "Signal":
        event = 0, 0
        if has_event:
            try:
                event = self.free_events.pop()
            except IndexError:
                event = self._pool.thunk.create_event()
        while True:
            try:
                return Signal(self, self.free_slots.pop(), value, event)
            except IndexError:
                self._pages.append(page := self._pool.allocate(PAGE))
                self.free_slots += range(page.address, page.address + PAGE, _LAYOUT.size)


class Signal:
    def __init__(self, home: Signals, address: int, value: int, event: tuple[int, int]) -> None:
        self.address = address
        self.event, self._mailbox = event
        self.word = c_int64.from_address(address + _VALUE_OFFSET)
        self._home = home
        record = (c_int64 * 8).from_address(address)
        _LAYOUT.pack_into(record, 0, _USER_KIND, value, self._mailbox, self.event, 0, 0)

    def __del__(self) -> None:
        self._home.free_slots.append(self.address)
        if self._mailbox:
            self._home.free_events.append((self.event, self._mailbox))

    @property
    def ended_at(self) -> int:
        return c_int64.from_address(self.address + _END_OFFSET).value
