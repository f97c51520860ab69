"""Who has the GPUs' memory. One process may have it all; if several want more, they take turns.

An evicted process's queues stop and its buffers no longer count as VRAM. Their bytes need not move,
since they are in the host's memory all along.
"""

import errno
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection

from pumice.driver.state.gpu import Gpu
from pumice.driver.state.memory import Buffer

_TURN = 50_000_000  # nanoseconds for which a restored process is safe from the next to be restored


class Tenant:
    def __init__(self, tell: Callable[[bool, int], None]) -> None:
        """`tell` is given whether the process is evicted, and for how long it has been in all."""
        self.tell = tell
        self.held: Counter[Buffer] = Counter()
        self.sizes: Counter[Gpu] = Counter()
        self.since = time.monotonic_ns()
        self.evicted_time = 0


class Vram:
    def __init__(self) -> None:
        self.evictions = 0
        self._changed = threading.Condition()
        self._residents: dict[Tenant, None] = {}  # the longest first
        self._evicted: set[Tenant] = set()
        self._waiting: deque[Tenant] = deque()

    def add(self, tenant: Tenant) -> None:
        with self._changed:
            self._residents[tenant] = None

    def remove(self, tenant: Tenant) -> None:
        with self._changed:
            if tenant in self._residents:
                self._move_out(tenant)
            self._evicted.discard(tenant)
            tenant.held.clear()
            self._changed.notify_all()

    def available(self, tenant: Tenant, gpu: Gpu) -> int:
        with self._changed:
            absent = 0 if tenant in self._residents else self._absent(tenant)[gpu]
            return max(gpu.vram_size - gpu.vram_used - absent, 0)

    def hold(self, tenant: Tenant, buffer: Buffer) -> None:
        gpu = buffer.gpu
        with self._changed:
            if not tenant.held[buffer]:
                if tenant.sizes[gpu] + buffer.size > gpu.vram_size:
                    raise OSError(errno.ENOMEM, "VRAM is full")
                tenant.sizes[gpu] += buffer.size
                if tenant in self._residents:
                    _count(buffer, 1)
                while gpu.vram_used > gpu.vram_size:
                    self._evict(self._victim(tenant, [gpu]))
            tenant.held[buffer] += 1

    def release(self, tenant: Tenant, buffer: Buffer) -> None:
        with self._changed:
            tenant.held[buffer] -= 1
            if not tenant.held[buffer]:
                del tenant.held[buffer]
                tenant.sizes[buffer.gpu] -= buffer.size
                if tenant in self._residents:
                    _count(buffer, -1)
                self._changed.notify_all()

    def restore(self, tenant: Tenant) -> None:
        """Wait for its turn, in the order of asking."""
        with self._changed:
            self._waiting.append(tenant)
            while tenant in self._evicted:
                if self._waiting[0] is not tenant:
                    self._changed.wait()
                elif short := self._too_full_for(tenant):
                    victim = self._victim(tenant, short)
                    if (left := victim.since + _TURN - time.monotonic_ns()) > 0:
                        self._changed.wait(left / 1e9)
                    else:
                        self._evict(victim)
                else:
                    self._move_in(tenant)
            self._waiting.remove(tenant)
            self._changed.notify_all()

    def _absent(self, tenant: Tenant) -> Counter[Gpu]:
        sizes: Counter[Gpu] = Counter()
        for buffer in tenant.held:
            sizes[buffer.gpu] += 0 if buffer.residents else buffer.size
        return sizes

    def _too_full_for(self, tenant: Tenant) -> list[Gpu]:
        absent = self._absent(tenant).items()
        return [gpu for gpu, size in absent if gpu.vram_used + size > gpu.vram_size]

    def _victim(self, spared: Tenant, gpus: Collection[Gpu]) -> Tenant:
        """There is one, since no process holds more than fits."""
        others = (each for each in self._residents if each is not spared)
        return next(each for each in others if any(each.sizes[gpu] for gpu in gpus))

    def _evict(self, tenant: Tenant) -> None:
        tenant.tell(True, tenant.evicted_time)
        self._move_out(tenant)
        self._evicted.add(tenant)
        self.evictions += 1

    def _move_out(self, tenant: Tenant) -> None:
        del self._residents[tenant]
        for buffer in tenant.held:
            _count(buffer, -1)
        tenant.since = time.monotonic_ns()

    def _move_in(self, tenant: Tenant) -> None:
        self._evicted.remove(tenant)
        self._residents[tenant] = None
        for buffer in tenant.held:
            _count(buffer, 1)
        now = time.monotonic_ns()
        tenant.evicted_time += now - tenant.since
        tenant.since = now
        tenant.tell(False, tenant.evicted_time)


def _count(buffer: Buffer, change: int) -> None:
    """A buffer is in VRAM while any process that holds it is."""
    was_in = bool(buffer.residents)
    buffer.residents += change
    buffer.gpu.vram_used += (bool(buffer.residents) - was_in) * buffer.size
