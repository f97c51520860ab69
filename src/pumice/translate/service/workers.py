"""The processes that run LLVM, started on demand."""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pumice.errors import Error

_LEAST_BATCH = 8  # handlers that take as long to build as a worker does to start
_LOWEST_PRIORITY = 19
_IDLE_SECONDS = 10  # after which a driver that stays up gives their memory back
_LOG_TAIL = 4000


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """How to run a module of this very package, however it was found, and in what environment."""
    paths = [*filter(None, sys.path[not sys.flags.safe_path :]), str(Path(__file__).parents[3])]
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    return [sys.executable, "-P", "-m", module], environment


def cannot_start(error: OSError) -> str:
    advice = "see `ulimit -n`, `ulimit -u` and `ulimit -v`"
    return f"cannot start the translator ({error.strerror}); {advice}"


class _ForkServer:
    """The driver's side of `forks.serve_forks`."""

    def __init__(self, log: int) -> None:
        command, environment = python_command("pumice.translate.service.jobs")
        self._requests, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=log, stderr=log, env=environment
            )

    def fork(self, niceness: int) -> socket.socket:
        """The way to a new worker, which need not have started yet."""
        ours, theirs = socket.socketpair()
        with theirs, suppress(ConnectionError):  # the first job will find that nobody answers
            socket.send_fds(self._requests, [bytes([niceness])], [theirs.fileno()])
        return ours

    def stop(self) -> None:
        """With its workers."""
        self._requests.close()
        self.process.terminate()  # it may still be loading
        self.process.wait()


class Workers:
    def __init__(self, limit: int) -> None:
        """There are at most `limit` of each priority."""
        self._slots = {each: threading.Semaphore(limit) for each in (0, _LOWEST_PRIORITY)}
        self._idle: dict[int, list[socket.socket]] = {each: [] for each in self._slots}
        self._lock = threading.Lock()
        self._server: _ForkServer | None = None
        self._log = -1
        self._busy = 0
        self._closed = self._has_sweeper = False
        self._used_at = time.monotonic()

    def prepare(self) -> None:
        """Have LLVM load while the caller does something else."""
        with self._lock, suppress(OSError, Error):  # the first job will meet it again
            self._running_server()

    def _running_server(self) -> _ForkServer:
        if self._closed:
            raise Error("the driver is shutting down")
        if self._server and self._server.process.poll() is None:
            return self._server
        self._stop()
        if self._log < 0:
            self._log = os.memfd_create("pumice-log")  # a full disk is no obstacle
        self._server, self._used_at = _ForkServer(self._log), time.monotonic()
        if not self._has_sweeper:
            self._has_sweeper = True
            threading.Thread(target=self._sweep, daemon=True).start()
        return self._server

    def _sweep(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 4)
            with self._lock:
                if time.monotonic() - self._used_at > _IDLE_SECONDS:
                    self._dismiss_idle()
                    if not self._busy:
                        self._stop()
                        self._has_sweeper = False
                        return

    def _dismiss_idle(self) -> None:
        for workers in self._idle.values():
            while workers:
                workers.pop().close()

    def _stop(self) -> None:
        self._dismiss_idle()
        if self._server:
            self._server.stop()
        self._server = None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop()

    def map(self, job: str, items: Sequence[Any], width: int, *args: Any) -> list[Any]:
        """Call a function from a list to a list, on several workers if the list is long."""
        size = max(_LEAST_BATCH, -(-len(items) // width))
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        with ThreadPoolExecutor(width) as threads:
            results = threads.map(lambda batch: self.run(job, batch, *args), batches)
            return [result for batch in results for result in batch]

    def run(self, job: str, *args: Any, gives_way: bool = False) -> Any:
        """Call a function of `jobs`, and wait for it."""
        try:
            with self._worker(_LOWEST_PRIORITY * gives_way) as worker:
                worker.sendall(pickle.dumps((job, args)))
                with worker.makefile("rb") as replies:
                    succeeded, result = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            succeeded, result = False, self._last_words()
        if not succeeded:
            raise Error(f"the translator failed: {result}".strip())
        return result

    @contextmanager
    def _worker(self, niceness: int) -> Iterator[socket.socket]:
        """One that is left by an exception is not used again."""
        with self._slots[niceness]:
            with self._lock:
                idle = self._idle[niceness]
                try:
                    worker = idle.pop() if idle else self._running_server().fork(niceness)
                except OSError as error:
                    raise Error(cannot_start(error)) from None
                self._busy += 1
            try:
                yield worker
            except BaseException:
                worker.close()
                raise
            else:
                with self._lock:
                    idle.append(worker)
            finally:
                with self._lock:
                    self._busy -= 1
                    self._used_at = time.monotonic()

    def _last_words(self) -> str:
        start = max(0, os.fstat(self._log).st_size - _LOG_TAIL)
        log = os.pread(self._log, _LOG_TAIL, start).decode(errors="replace")
        return f"its process ended\n{log}" if log else "its process was killed; is memory short?"
