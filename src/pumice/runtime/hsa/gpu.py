"""What all users of one GPU in a process share."""

import threading
from functools import cache

from pumice.runtime.hsa.hostcall import Hostcalls
from pumice.runtime.hsa.memory import Pool
from pumice.runtime.hsa.signal import Signals
from pumice.runtime.thunk.kfd import Thunk
from pumice.runtime.thunk.topology import Agent


class Gpu:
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


gpu_of = cache(Gpu)
