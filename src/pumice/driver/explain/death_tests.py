"""A stopped queue as an entry in a test runner's journal, since ROCm need not end the process."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from pumice.driver import journal
from pumice.driver.state.process import Call


def entry(call: Call, text: str, is_own_failure: bool) -> bytes:
    """Nothing for the fault that a death test is about, since GoogleTest judges that."""
    if not is_own_failure and is_in_death_test(call.process.pid):
        return b""
    mark = int.from_bytes(os.urandom(8))
    call.connection.say(f"finding {mark}")
    return journal.encode(journal.FaultEntry(text, is_own_failure, call.process.pid, mark))


def is_in_death_test(pid: int) -> bool:
    """A death test's parent captures standard error, and awaits word on a pipe of its own."""
    with suppress(OSError):
        while parent := int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]):
            with suppress(FileNotFoundError):
                is_captured = "captured_stream" in Path(f"/proc/{parent}/fd/2").readlink().name
                ours = _pipes(pid, stat.S_IWUSR) - _pipes(pid, stat.S_IRUSR)
                if is_captured and ours & _pipes(parent, stat.S_IRUSR):
                    return True
            pid = parent
    return False


def _pipes(pid: int, access: int) -> set[str]:
    """Those that are open for that access, apart from the standard files."""
    found = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if int(link.name) > 2 and link.lstat().st_mode & access:
                found.add(str(link.readlink()))
    return {name for name in found if name.startswith("pipe:")}
