"""Work in flight on one queue: what it keeps alive, waiting for it, and how it can fail."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pumice.errors import Error, KernelError
from pumice.runtime.hsa import packets
from pumice.runtime.hsa.gpu import Gpu
from pumice.runtime.hsa.queue import Queue
from pumice.runtime.hsa.signal import Signal

_MEMORY_VIOLATION = 5
_CAUSES = {
    2: "trapped, as a failed assert or a call to abort does",
    4: "has an instruction that is illegal, or that Pumice lacks",
    _MEMORY_VIOLATION: "caused a memory fault",
    18: "could not be translated",
}
_INHERITED = "the stream waited for work that failed: "
_PATIENCE_MS = 50  # Python sees a signal only between system calls


@dataclass(slots=True)
class Work:
    name: str
    keeps: object = None
    finish: Callable[[], str] | None = None  # called once it is over, and may give a failure
    signal: Signal | None = None  # of its own, for others to wait on
    awaits: "Work | None" = None
    timeline: "Timeline | None" = None
    number: int = 0
    is_over: bool = False
    failure: str = ""


class Timeline:
    """A failure drops the queue with all that is in it. The next submission gets a new one."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._queue: Queue | None = None
        self._pending: deque[Work] = deque()
        self._unreported = ""
        self._lock = threading.RLock()
        self.is_cooperative = False  # each kernel's workgroups must all run at once

    def is_idle(self) -> bool:
        with self._lock:
            self._reap()
            return not self._pending and not self._unreported

    def submit(self, work: Work, packet: Callable[[Queue], bytes]) -> None:
        while True:
            with self._lock:
                self._reap()
                if self._unreported:  # it would run on what the failed work has left undone
                    return self._drop(work, self._unreported)
                queue = self._queue = self._queue or self._create_queue()
                if queue.completed >= queue.room_at:
                    return self._enqueue(queue, work, packet(queue))
                halfway = self._pending[len(self._pending) // 2]
            self._await(halfway)

    def _create_queue(self) -> Queue:
        queue = Queue(self._gpu.pool, self._gpu.signals)
        if self.is_cooperative:
            queue.cooperate()
        return queue

    def _enqueue(self, queue: Queue, work: Work, packet: bytes) -> None:
        try:
            work.timeline, work.number = self, queue.submitted + 1
            self._pending.append(work)
            if work.signal:
                queue.submit(packet, work.signal.address)
            queue.submit(packets.barrier() if work.signal else packet)
        except BaseException:  # half a packet would block the queue for ever
            self.cancel("the work was interrupted")
            raise

    def has_done(self, work: Work | None = None) -> bool:
        """That work, or all so far. A failure is raised here, once for the timeline."""
        self._refresh()
        with self._lock:
            failure, self._unreported = self._unreported, ""
            is_done = work.is_over if work else not self._pending
        self._gpu.pool.collect()
        if failure := failure or (work.failure if work else "") or self._gpu.take_failure():
            raise KernelError(failure)
        return is_done

    def wait(self, work: Work | None = None) -> None:
        with self._lock:
            work = work or (self._pending[-1] if self._pending else None)
        if work:
            self._await(work)
        self.has_done(work)

    def own_failure(self) -> str:
        """What nobody has been told of, unless it is another timeline's."""
        with self._lock:
            self._reap()
            failure = "" if self._unreported.startswith(_INHERITED) else self._unreported
        return failure or self._gpu.take_failure()

    def _await(self, work: Work) -> None:
        ages = [1, 1]
        try:
            while True:
                self._refresh()
                if not (queue := self._queue) or work.is_over:
                    return
                queue.sleep(ages, _PATIENCE_MS)
        except KeyboardInterrupt:
            self.cancel("the work was interrupted")
            raise

    def _refresh(self) -> None:
        """Also look at the timeline that holds this one up, whose failure nobody may have seen."""
        timeline: Timeline | None = self
        seen = set()
        while timeline and timeline not in seen:
            seen.add(timeline)
            with timeline._lock:
                timeline._reap()
                awaited = timeline._pending[0].awaits if timeline._pending else None
            timeline = awaited.timeline if awaited else None

    def _reap(self) -> None:
        queue, pending = self._queue, self._pending
        if not queue:
            return None
        errors, completed = queue.errors, queue.completed
        while pending and pending[0].number <= completed:
            if pending[0].awaits and pending[0].awaits.failure:
                return self._fail(_INHERITED + pending[0].awaits.failure)
            self._drop(work := pending.popleft(), "")
            if work.failure:
                return self._fail(work.failure)
        if errors:
            self._fail(self._explain(queue, (errors & -errors).bit_length()))
        return None

    def _explain(self, queue: Queue, code: int) -> str:
        cause = _CAUSES.get(code, f"stopped with queue error {code}")
        if code == _MEMORY_VIOLATION:
            faults, gpu_id, ages = self._gpu.thunk.faults, self._gpu.agent.gpu_id, [1, 1]
            for _ in range(5):  # the event with the address follows the error
                if gpu_id not in faults:
                    queue.sleep(ages, _PATIENCE_MS)
            if (address := faults.pop(gpu_id, None)) is not None:
                cause += f" at address {address:#x}"
        return f"{self._pending[0].name} {cause}"

    def _fail(self, failure: str) -> None:
        self.cancel(failure)
        self._unreported = failure

    def cancel(self, reason: str) -> None:
        with self._lock:
            queue, self._queue = self._queue, None
            if queue:
                with suppress(Error):  # the driver is gone, and the queue with it
                    queue.destroy()
            while self._pending:
                work = self._pending.popleft()
                is_done = queue and work.number <= queue.completed and not work.awaits
                self._drop(work, "" if is_done else reason)

    def _drop(self, work: Work, failure: str) -> None:
        work.failure = failure
        work.keeps = work.awaits = work.timeline = None
        if work.finish:
            finish, work.finish = work.finish, None
            late_failure = finish()
            work.failure = failure or late_failure
        if work.signal:
            work.signal.word.value = 0  # other queues may be waiting for it
        work.is_over = True
