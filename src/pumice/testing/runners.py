"""Where batches run: the interface, and this machine's processes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, Protocol, TypeVar

from pumice.driver.limits import usable_cpus, usable_memory
from pumice.testing.plan import Batch, Listing, Program
from pumice.testing.process import Host
from pumice.testing.results import Event

_MEMORY_PER_JOB = 4 << 30
T = TypeVar("T")


class Runner(Protocol):
    @property
    def jobs(self) -> int:
        """How many batches it runs at once."""

    def listing(self, program: Program, target: str, records_inputs: bool = False) -> Listing: ...

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """On a machine that runs batches."""

    def run(self, batches: Sequence[Batch], emit: Callable[[Event], None]) -> None:
        """`emit` is never called by two threads at once."""


class Local:
    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs or max(1, min(usable_cpus(), usable_memory() // _MEMORY_PER_JOB))

    def listing(self, program: Program, target: str, records_inputs: bool = False) -> Listing:
        return Listing.of(program, target, Host(1, lambda: False), records_inputs)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments)

    def run(self, batches: Sequence[Batch], emit: Callable[[Event], None]) -> None:
        jobs = min(self.jobs, len(batches))
        cancelled, lock = threading.Event(), threading.Lock()
        host = Host(max(1, usable_cpus() // jobs), cancelled.is_set)

        def emit_in_turn(event: Event) -> None:
            with lock:
                emit(event)

        pool = ThreadPoolExecutor(jobs)
        try:
            running = [pool.submit(each.run, host, emit_in_turn) for each in batches]
            for future in as_completed(running):
                future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
