"""What all users of one GPU in a process share."""

import threading
from functools import cache

from pumice.runtime.hostcall import Hostcalls
from pumice.runtime.memory import Pool
from pumice.runtime.signal import Signals
from pumice.runtime.thunk import Thunk
from pumice.runtime.topology import Agent


class Context:
    def __init__(self, thunk: Thunk, agent: Agent) -> None:
        self.thunk = thunk
        self.agent = agent
        self.pool = Pool(thunk, agent)
        self.signals = Signals(self.pool)
        self._hostcalls: Hostcalls | None = None
        self._lock = threading.Lock()

    def hostcall_buffer(self) -> int:
        with self._lock:
            self._hostcalls = self._hostcalls or Hostcalls(self.pool, self.signals)
            return self._hostcalls.address

    def take_failure(self) -> str:
        """One that belongs to no stream in particular."""
        with self._lock:
            if not self._hostcalls or not (failure := self._hostcalls.unreported):
                return ""
            self._hostcalls.unreported = ""
            return failure


context_of = cache(Context)
