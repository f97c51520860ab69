"""Any other program, as one case that its exit status judges."""

import time
from collections.abc import Callable

from pumice.errors import Error
from pumice.testing.frameworks.command import Command
from pumice.testing.monitor import MARK
from pumice.testing.plan import Batch
from pumice.testing.process import Host, Process
from pumice.testing.results import Case, Event, Output, Result, Status

_STATUSES = {0: Status.PASSED, 77: Status.SKIPPED}  # as for Automake and Meson
_CANNOT_RUN = "pumice: cannot run "


class Plain(Command):
    def cases(self, process: Process) -> list[str]:
        return [self.name]

    def run(self, batch: Batch, host: Host, emit: Callable[[Event], None]) -> None:
        process, output = batch.process(host), Output()
        try:
            with process:
                process.ends_after_fault = True
                process.start(self.command, self.directory, self.environment())
                process.allow(batch.timeout)
                start = time.monotonic()
                for line in process.lines():
                    output.add(MARK.sub("", line))
                if process.status in (126, 127) and str(output).startswith(_CANNOT_RUN):
                    raise Error(str(output).removeprefix("pumice: ").strip())
                status, reason = _verdict(process, batch)
                seconds = round(time.monotonic() - start, 3)
                case = Case(self.name, self.name)
                kept = "" if status == Status.PASSED else str(output)
                emit(process.inputs())
                emit(process.judge(Result(case, batch.target, status, seconds, reason, kept)))
        finally:
            emit(process.activity(self.name))


def _verdict(process: Process, batch: Batch) -> tuple[Status, str]:
    if process.status is None:
        return Status.TIMED_OUT, batch.too_long
    status = Status.CRASHED if process.status < 0 else _STATUSES.get(process.status, Status.FAILED)
    return status, f"the program {process.ending}" * status.is_bad
