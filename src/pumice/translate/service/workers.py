"""The processes that run LLVM, started on demand."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from pumice.errors import Error

_LEAST_BATCH = 48  # handlers that take as long to build as a worker does to start
_LOWEST_PRIORITY = 19
_IDLE_SECONDS = 10  # after which a driver that stays up gives their memory back


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """How to run a module of this very package, however it was found, and in what environment."""
    paths = [*filter(None, sys.path[not sys.flags.safe_path :]), str(Path(__file__).parents[3])]
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    return [sys.executable, "-P", "-m", module], environment


class _Worker:
    def __init__(self, gives_way: bool) -> None:
        self._log = os.fdopen(os.memfd_create("pumice-log"), "w+b")  # a full disk is no obstacle
        command, environment = python_command("pumice.translate.service.jobs")
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )
        if gives_way:
            os.setpriority(os.PRIO_PROCESS, self.process.pid, _LOWEST_PRIORITY)

    def run(self, job: str, args: tuple[Any, ...]) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((job, args), self.process.stdin)
            self.process.stdin.flush()
            succeeded, result = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")[-2000:]
            succeeded, result = False, f"its process ended with status {self.process.wait()}\n{log}"
        if not succeeded:
            raise Error(f"the translator failed: {result}".strip())
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for file in filter(None, (self.process.stdin, self.process.stdout, self._log)):
            with suppress(OSError):
                file.close()


class Workers:
    def __init__(self, limit: int, gives_way: bool = False) -> None:
        self._gives_way = gives_way
        self._slots = threading.Semaphore(limit)
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False
        self._used_at = time.monotonic()
        self._has_sweeper = False

    def prepare(self) -> None:
        """Have a worker load LLVM while the caller does something else."""
        with self._lock:
            if not self._all and not self._closed:
                self._add()

    def _add(self) -> None:
        try:
            self._all.append(_Worker(self._gives_way))
        except OSError as error:
            advice = "see `ulimit -n`, `ulimit -u` and `ulimit -v`"
            raise Error(f"cannot start the translator ({error.strerror}); {advice}") from None
        self._idle.append(self._all[-1])
        self._used_at = time.monotonic()
        if not self._has_sweeper:
            self._has_sweeper = True
            threading.Thread(target=self._sweep, daemon=True).start()

    def _sweep(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 4)
            with self._lock:
                while self._idle and time.monotonic() - self._used_at > _IDLE_SECONDS:
                    self._all.remove(worker := self._idle.pop())
                    worker.stop()
                if not self._all:
                    self._has_sweeper = False
                    return

    def map(self, job: str, items: Sequence[Any], width: int, *args: Any) -> list[Any]:
        """Call a function from a list to a list, on several workers if the list is long."""
        size = max(_LEAST_BATCH, -(-len(items) // width))
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        with ThreadPoolExecutor(width) as threads:
            results = threads.map(lambda batch: self.run(job, batch, *args), batches)
            return [result for batch in results for result in batch]

    def run(self, job: str, *args: Any) -> Any:
        """Call a function of `jobs`, and wait for it."""
        with self._slots:
            with self._lock:
                if self._closed:
                    raise Error("the driver is shutting down")
                if not self._idle:
                    self._add()
                worker = self._idle.pop()
            try:
                return worker.run(job, args)
            finally:
                with self._lock:
                    self._used_at = time.monotonic()
                    if worker.process.poll() is None:
                        self._idle.append(worker)
                    else:
                        self._all.remove(worker)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._all:
                worker.process.kill()  # its files may be in use
                worker.process.wait()
