"""One run of a program: how it ended, what it printed, and what it loaded."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pumice.doctor.causes import Certainty, Finding
from pumice.doctor.failures import Failure
from pumice.doctor.log import read_log
from pumice.errors import on_os_error

_LAST_LINES, _LAST_BYTES = 6, 4096
_LOADED = re.compile(r"\s*(\d+):\s+(?:calling init|transferring control): (.+)")


@dataclass(frozen=True)
class Trial:
    status: int | None  # minus the signal that ended it, or None if it was stopped
    last_lines: list[str]
    findings: list[Finding]  # in what it printed
    loaded: Sequence[list[str]] = ()  # the files of each of its processes
    target: str = ""  # of the software GPU
    dispatches: int | None = None
    failure: Failure | None = None  # the first in what it printed

    @property
    def passed(self) -> bool:
        """Many programs print an error and still end with 0."""
        return self.status == 0 and all(each.certainty < Certainty.LIKELY for each in self.findings)

    @property
    def ending(self) -> str:
        if self.status is None:
            return "did not end in time"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"ended with status {self.status}"


def _run(command: Sequence[str], environment: Mapping[str, str], seconds: float) -> Trial:
    with tempfile.TemporaryFile() as output:
        with on_os_error(f"cannot run {command[0]}"):
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds)
        finally:
            if status is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - _LAST_BYTES))
        lines = output.read(_LAST_BYTES).decode(errors="replace").splitlines()
        with open(output.fileno(), "rb", closefd=False) as log:
            log.seek(0)
            findings, failure = read_log(log)
    last_lines = [line for line in lines if line.strip()][-_LAST_LINES:]
    return Trial(status, last_lines, findings, failure=failure)


def _tracing(directory: str) -> dict[str, str]:
    """The loader's own trace shows what scripts start and what `dlopen` adds."""
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{directory}/trace"}


def _loaded(directory: str) -> list[list[str]]:
    loaded: dict[str, dict[str, None]] = {}
    for path in sorted(Path(directory).glob("trace.*")):
        with path.open(errors="surrogateescape") as trace:
            for match in filter(None, map(_LOADED.match, trace)):
                loaded.setdefault(match[1], {})[match[2]] = None
    return [list(paths) for paths in loaded.values()]


def on_machine(command: Sequence[str], environment: Mapping[str, str], seconds: float) -> Trial:
    with tempfile.TemporaryDirectory(prefix="pumice-") as directory:
        trial = _run(command, {**environment, **_tracing(directory)}, seconds)
        return replace(trial, loaded=_loaded(directory))


def on_software(
    command: Sequence[str], environment: Mapping[str, str], seconds: float, target: str
) -> Trial:
    with tempfile.TemporaryDirectory(prefix="pumice-") as directory:
        statistics = Path(directory, "statistics.json")
        pumice = [sys.executable, "-P", "-m", "pumice", "run"]
        pumice += [f"--gpu={target}", f"--stats={statistics}"]
        # Through `env`, so that the program is traced and Pumice is not.
        settings = (f"{name}={value}" for name, value in _tracing(directory).items())
        traced = ["/usr/bin/env", *settings, *command]
        trial = _run([*pumice, "--", *traced], environment, seconds)
        trial = replace(trial, target=target, loaded=_loaded(directory))
        with suppress(OSError, ValueError):
            return replace(trial, dispatches=json.loads(statistics.read_text())["dispatches"])
    return trial
