"""Running the bundled clang and lld."""

import os
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pumice.errors import Error

# Through others, such as CPATH, the host's headers or a ROCm would reach the compiler unasked.
_VARIABLES = "HOME", "TMPDIR", "TZ", "SOURCE_DATE_EPOCH"


class CompileError(Error):
    """The compiler refused a source. The message ends with its log."""


@cache
def executable() -> Path:
    package = find_spec("ziglang")
    if not package or not package.origin:
        raise Error("the ziglang package, which holds clang, is missing; reinstall Pumice")
    return Path(package.origin).with_name("zig")


def run(tool: str, *arguments: str | Path, directory: Path) -> str:
    """Its warnings. The files that it is given lie in `directory`, which its log leaves out."""
    environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    result = subprocess.run(
        [executable(), tool, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=environment,
    )
    log = result.stderr.decode(errors="replace").replace(f"{directory}/", "").strip()
    if result.returncode:
        reason = log or f"{tool} ended with status {result.returncode}"
        raise CompileError(f"the source did not compile:\n{reason}")
    return log
