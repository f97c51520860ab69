"""Batches on a Dask cluster, whose workers see the program under the same path."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from pumice.driver.limits import usable_cpus
from pumice.errors import Error
from pumice.testing.plan import Batch, Listing, Program
from pumice.testing.process import Host
from pumice.testing.reports.terminal import note
from pumice.testing.results import Event
from pumice.testing.runners import T

try:
    import distributed
    from distributed.comm.addressing import get_address_host_port
except ImportError:
    raise Error(
        "--scheduler needs Dask: install Pumice with its extra, 'pumice[cluster]'"
    ) from None

_CONNECT_SECONDS = 15


class Cluster:
    """Dask gives the batches of a worker that dies to the others."""

    def __init__(self, address: str, jobs: int | None) -> None:
        self._address, self._jobs = address, jobs
        logging.disable(logging.ERROR)  # Dask logs, with tracebacks, what it also raises
        with self._explained():
            # A client that meets a malformed address takes half a minute to give up.
            get_address_host_port(address)
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            if not self._client.nthreads():
                note(f"Waiting for a worker to join {address}")

    @property
    def jobs(self) -> int:
        with self._explained():
            return self._jobs or max(1, sum(self._client.nthreads().values()))

    def listing(self, program: Program, target: str, records_inputs: bool = False) -> Listing:
        return self.call(_list, program, target, records_inputs)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        with self._explained():
            result: T = self._client.submit(partial(function, *arguments), pure=False).result()
            return result

    def run(self, batches: Sequence[Batch], emit: Callable[[Event], None]) -> None:
        # The scheduler gets only a few at a time, as a large suite's names are many megabytes.
        waiting, running = list(reversed(batches)), distributed.as_completed(loop=self._client.loop)
        while waiting or not running.is_empty():
            with self._explained():
                room = (self._jobs or 4 * self.jobs) - running.count()
                for _ in range(min(room, len(waiting))):
                    running.add(self._client.submit(_run, waiting.pop(), pure=False))
                events = next(running).result()
            for event in events:
                emit(event)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except distributed.KilledWorker:
            raise Error(
                "one batch ended several workers in turn; do they have enough memory?"
            ) from None
        except Exception as error:  # Dask passes on whatever the network or a worker raised
            raise Error(f"the cluster at {self._address} failed: {error}") from None


def _host() -> Host:
    worker: Any = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    threads = max(1, usable_cpus() // worker.state.nthreads)
    return Host(threads, lambda: task.state == "cancelled" or worker.status.name.startswith("clos"))


def _list(program: Program, target: str, records_inputs: bool) -> Listing:
    return Listing.of(program, target, _host(), records_inputs)


def _run(batch: Batch) -> list[Event]:
    events: list[Event] = []
    batch.program.run(batch, _host(), events.append)
    return events
