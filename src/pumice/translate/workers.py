"""The processes that run LLVM, started on demand."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from pumice.errors import Error

_LEAST_SHARE = 48  # handlers that take as long to build as a worker does to start


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """How to run a module of this very package, however it was found, and in what environment."""
    paths = [*filter(None, sys.path[not sys.flags.safe_path :]), str(Path(__file__).parents[2])]
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    return [sys.executable, "-P", "-m", module], environment | {
        "PYTHONPATH": os.pathsep.join(paths)
    }


class _Worker:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
        command, environment = python_command("pumice.translate.jobs")
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )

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


class Workers:
    def __init__(self, limit: int) -> None:
        self._slots = threading.Semaphore(limit)
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def prepare(self) -> None:
        """Have a worker load LLVM while the caller does something else."""
        with self._lock:
            if not self._all and not self._closed:
                self._all.append(_Worker())
                self._idle.append(self._all[-1])

    def map(self, job: str, items: Sequence[Any], width: int, *args: Any) -> list[Any]:
        """Call a function from a list to a list, on several workers if the list is long."""
        size = max(_LEAST_SHARE, -(-len(items) // width))
        shares = [items[start : start + size] for start in range(0, len(items), size)]
        with ThreadPoolExecutor(len(shares)) as threads:
            results = threads.map(lambda share: self.run(job, share, *args), shares)
            return [result for share in results for result in share]

    def run(self, job: str, *args: Any) -> Any:
        """Call a function of `jobs`, and wait for it."""
        with self._slots:
            with self._lock:
                if self._closed:
                    raise Error("the driver is shutting down")
                if not self._idle:
                    self._all.append(_Worker())
                    self._idle.append(self._all[-1])
                worker = self._idle.pop()
            try:
                return worker.run(job, args)
            finally:
                if worker.process.poll() is None:
                    self._idle.append(worker)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            with suppress(OSError):
                worker.stop()
