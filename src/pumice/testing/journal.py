"""Results on disk as they arrive, a line of JSON each, so that a run can resume."""

import fcntl
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pumice.errors import Error
from pumice.testing.results import Activity, Case, Event, Result, Status

_FORMAT, _VERSION = "pumice test", 1


class Journal:
    def __init__(self, path: Path, subject: str, seed: int) -> None:
        """`subject` identifies what is tested. An existing journal keeps its own seed."""
        self.path, self.seed = path, seed
        self.events: list[Event] = []
        try:
            self._file = path.open("a+b", buffering=0)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._load(subject)
            except BaseException:
                self.close()
                raise
        except BlockingIOError:
            raise Error(f"another run is using {path}") from None
        except OSError as error:
            raise Error(f"cannot use {path}: {error.strerror}") from None

    def _load(self, subject: str) -> None:
        self._file.seek(0)
        content = self._file.readall()
        if not content:
            header = {"format": _FORMAT, "version": _VERSION, "subject": subject}
            self._write(header | {"seed": self.seed})
            return
        *lines, torn = content.split(b"\n")
        try:
            header = json.loads(lines[0])
            if header["format"] != _FORMAT:
                raise ValueError
            if header["version"] != _VERSION:
                raise Error(f"{self.path} is from another version of Pumice; name another file")
            if header["subject"] != subject:
                raise Error(
                    f"{self.path} holds the results of another command, or of an older build; "
                    "remove it or name another file"
                )
            self.seed = int(header["seed"])
            self.events = [_event(json.loads(line)) for line in lines[1:]]
        except (ValueError, LookupError, TypeError):
            raise Error(f"{self.path} is no journal of pumice test, or is damaged") from None
        self._file.truncate(len(content) - len(torn))

    def add(self, event: Event) -> None:
        self._write(asdict(event))

    def _write(self, record: dict[str, Any]) -> None:
        line = json.dumps(record).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise Error(f"cannot write {self.path}: {error.strerror}") from None

    def close(self) -> None:
        self._file.close()


def _event(record: dict[str, Any]) -> Event:
    if "case" not in record:
        return Activity(**record)
    record.update(case=Case(*record["case"]), status=Status(record["status"]))
    return Result(**record)
