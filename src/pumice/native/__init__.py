"""The C library that runs inside the application, and the structs that it shares with Python."""

import os
from functools import cache
from pathlib import Path

from pumice.errors import Error

_X86_64_V3 = {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}


@cache
def processor() -> dict[str, str]:
    """What Linux says of the first CPU."""
    with Path("/proc/cpuinfo").open() as lines:
        pairs = (line.partition(":") for line in iter(lambda: lines.readline().strip(), ""))
        return {name.strip(): value.strip() for name, _, value in pairs}


def library_path() -> Path:
    """The build of the library that suits this processor."""
    is_held_back = os.environ.get("PUMICE_HOST_CPU") in ("x86-64", "x86-64-v2")
    has_v3 = set(processor().get("flags", "").split()) >= _X86_64_V3 and not is_held_back
    level = "-v3" if has_v3 else ""
    path = Path(__file__).with_name(f"libpumice{level}.so")
    if not path.exists():
        raise Error(f"{path} is missing; install Pumice with pip, which builds it")
    return path
