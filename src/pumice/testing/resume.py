"""Results on disk as they arrive, a line of JSON each, so that a run can resume.

After the header come results and activities. Each run first adds a session, which the inputs that
follow belong to. Nothing is ever rewritten: a session that starts afresh voids all before it.
"""

import ctypes
import fcntl
import json
import os
import struct
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pumice.errors import Error, on_os_error
from pumice.testing.results import Activity, Case, Event, Inputs, Result, Status

_FORMAT, _VERSION = "pumice test", 1
_AT_EMPTY_PATH, _STATX_BTIME = 0x1000, 0x800
_STATX = struct.Struct("<I76xqI164x")  # its mask, and the time of birth


@dataclass
class Session:
    """The conditions of one run, and what its cases used."""

    pumice: str
    timeout: float
    variables: dict[str, str]
    files: set[tuple[str, str]] = field(default_factory=set)  # each with its stamp
    outputs: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)  # of the variables

    def add(self, inputs: Inputs) -> Inputs:
        """Gives the part that is new."""
        files = sorted(inputs.files.items() - self.files)
        outputs, used = set(inputs.outputs) - self.outputs, set(inputs.variables) - self.used
        self.files.update(files)
        self.outputs |= outputs
        self.used |= used
        return Inputs(dict(files), sorted(outputs), sorted(used))


class Journal:
    def __init__(self, path: Path, subject: str, seed: int, command: str = "") -> None:
        """`subject` identifies what is tested. An existing journal keeps its own seed."""
        self.path, self.seed, self.command = path, seed, command
        self.reports: list[Path] = []  # the run's other files, which are no inputs of a case
        self.events: list[Event] = []
        self.sessions: list[Session] = []
        # If some results belong to no session: the times between which those were written.
        self.written_at: tuple[float, float] | None = None
        self._torn = 0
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
            for line in lines[1:]:
                self._read(json.loads(line))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Error(f"{self.path} is no journal of pumice test, or is damaged") from None
        if self.events and not self.sessions:
            self.written_at = _lifetime(self._file.fileno())
        self._torn = len(torn)

    def _read(self, record: dict[str, Any]) -> None:
        if "session" in record:
            self._enter(Session(*record["session"]), record["is_afresh"])
            self.written_at = record["written_at"] and tuple(record["written_at"])
        elif "files" in record:
            self.sessions[-1].add(Inputs(**record))
        elif "case" in record:
            record.update(case=Case(*record["case"]), status=Status(record["status"]))
            self.events.append(Result(**record))
        else:
            self.events.append(Activity(**record))

    def _enter(self, session: Session, is_afresh: bool) -> None:
        if is_afresh:
            self.events, self.sessions, self.written_at = [], [], None
        self.sessions.append(session)

    def begin(self, session: Session, is_afresh: bool) -> None:
        self._enter(session, is_afresh)
        conditions = session.pumice, session.timeout, session.variables
        self._write({"session": conditions, "is_afresh": is_afresh, "written_at": self.written_at})

    def add(self, event: Event) -> None:
        if isinstance(event, Inputs):
            event = self.sessions[-1].add(event)
            if not (event.files or event.outputs or event.variables):
                return
        self._write(asdict(event))

    def _write(self, record: dict[str, Any]) -> None:
        line = json.dumps(record).encode() + b"\n"
        with on_os_error(f"cannot write {self.path}"):
            if self._torn:  # not before, since the file's time may yet be needed
                self._file.truncate(self._file.seek(-self._torn, os.SEEK_END))
                self._torn = 0
            while line:
                line = line[self._file.write(line) :]

    def close(self) -> None:
        self._file.close()


def _lifetime(file: int) -> tuple[float, float]:
    """When it was created, if its file system knows, and when it was last written."""
    last, status = os.fstat(file).st_mtime, ctypes.create_string_buffer(_STATX.size)
    ctypes.CDLL(None).statx(file, b"", _AT_EMPTY_PATH, _STATX_BTIME, status)
    mask, seconds, nanoseconds = _STATX.unpack(status.raw)
    return min(last, seconds + nanoseconds / 1e9) if mask & _STATX_BTIME else last, last
