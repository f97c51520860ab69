"""pytest suites, in whichever Python the command names."""

import json
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pumice.testing.frameworks.command import Suite
from pumice.testing.frameworks.reader import Reader
from pumice.testing.plan import Batch
from pumice.testing.process import START_UP_SECONDS, Process
from pumice.testing.results import Event, Output, Status

NEWS = re.compile(r"pumice: pytest (\{.*\})\n")
_AGENT = "pumice_agent"  # native/preload/cases.c and pytest_faults.py know the name
_REFUSED = re.compile(
    r"--(junit-?xml|collect-?only|co|lf|last-failed|sw|stepwise|pdb|trace|pumice-gpu|pumice-check)"
)
_NO_TESTS = 5


def with_agent(process: Process, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment in which any pytest loads the agent. Pumice's library sets PYTHONPATH."""
    shutil.copy(Path(__file__).with_name("pytest_agent.py"), process.scratch / f"{_AGENT}.py")
    plugins = ",".join(filter(None, (_AGENT, environment.get("PYTEST_PLUGINS"))))
    # What pytest has captured is lost in a crash.
    options = f"--capture=no {environment.get('PYTEST_ADDOPTS', '')}"
    return {**environment, "PYTEST_PLUGINS": plugins, "PYTEST_ADDOPTS": options}


class Pytest(Suite):
    TITLE = "pytest"

    @classmethod
    def _refused(cls, command: Sequence[str]) -> list[str]:
        return list(filter(_REFUSED.fullmatch, (word.partition("=")[0] for word in command)))

    @classmethod
    def _name(cls, command: Sequence[str], is_script: bool) -> str:
        return "pytest"

    def cases(self, process: Process) -> list[str]:
        process.start(self.command, self.directory, with_agent(process, self.environment()))
        process.allow(START_UP_SECONDS)
        news, chatter = [], Output()
        for line in process.lines():
            if match := NEWS.search(line):
                news.append(json.loads(match[1]))
            else:
                chatter.add(line)
        if not news or process.status not in (0, _NO_TESTS):
            raise self._unlisted(process, str(chatter))
        return list(dict.fromkeys(each["listed"] for each in news if "listed" in each))

    def _start(
        self, process: Process, batch: Batch, pending: set[str], emit: Callable[[Event], None]
    ) -> Reader:
        (process.scratch / "names").write_text(json.dumps(list(pending)))
        process.start(self.command, self.directory, with_agent(process, self.environment()))
        return _Reader(batch, pending, process, emit)


class _Reader(Reader):
    def _read_line(self, line: str) -> None:
        match = NEWS.search(line)
        self._keep(line[: match.start()] if match else line)
        news: dict[str, Any] = json.loads(match[1]) if match else {}
        if "collected" in news:
            self._has_begun = True
            self._note_what_collecting_used()
        elif news.get("started") in self._pending:
            self._begin_case(news["started"])
        elif "ended" in news and self._case:
            self._keep(f"\n{news['output']}".rstrip())
            # Even a fault that the test expects leaves ROCm of no more use.
            self._has_crashed = bool(self._process.monitor.claim(news["expected"]).faults)
            self._end_case(Status(news["ended"]), news["reason"])

    def _note_what_collecting_used(self) -> None:
        """Without the directories, where reports come and go. The tests are listed anew anyway."""
        inputs = self._process.inputs(self._sizes[1] if self._sizes else 0)
        files = {path: stamp for path, stamp in inputs.files.items() if not Path(path).is_dir()}
        self._emit(replace(inputs, files=files))
