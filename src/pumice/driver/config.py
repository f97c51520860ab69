"""What one driver is asked to be, and what the host lets it use."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from pumice.errors import Error
from pumice.isa.targets import find_target
from pumice.native.abi import Tier

MOST_GPUS, MOST_THREADS = 32, 1024
_HOOKS = ("count-bytes",)


class Config(NamedTuple):
    targets: tuple[str, ...]  # one for each GPU
    threads: int
    # The rest serve Pumice's own tests; docs/development.md describes them.
    tier: int = Tier.AUTO.value
    stress: int = 0
    hook: str = ""
    cpu: str = ""

    @classmethod
    def choose(cls, targets: list[str], threads: int | None = None) -> Self:
        if len(targets) > MOST_GPUS:
            raise Error(f"{len(targets)} GPUs are too many; the most is {MOST_GPUS}")
        tier = _choice("PUMICE_TIER", tuple(each.name.lower() for each in Tier)) or "auto"
        stress = os.environ.get("PUMICE_STRESS") or "0"
        if not stress.isdecimal():
            raise Error(f"PUMICE_STRESS must be a number, not {stress!r}")
        return cls(
            tuple(find_target(name).full_name for name in targets),
            threads or usable_cpus(),
            Tier[tier.upper()].value,
            int(stress) % (1 << 32),
            _choice("PUMICE_HOOK", _HOOKS),
            os.environ.get("PUMICE_HOST_CPU", ""),
        )


def _choice(variable: str, choices: tuple[str, ...]) -> str:
    value = os.environ.get(variable, "")
    if value and value not in choices:
        raise Error(f"{variable} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _cgroup_limits(unified: str, *legacy: str) -> list[list[int]]:
    """The numbers in a limit's files, for our cgroup and each above it that sets the limit."""
    root, groups = Path("/sys/fs/cgroup"), [Path()]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                groups = [Path(line[4:]), *Path(line[4:]).parents]
    limits = []
    for files in [*([group / unified] for group in groups), list(map(Path, legacy))]:
        with suppress(OSError, ValueError):
            limits.append(
                [int(word) for file in files for word in (root / file).read_text().split()]
            )
    return [limit for limit in limits if limit and limit[0] > 0]


def usable_cpus() -> int:
    quotas = _cgroup_limits("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    allowed = [math.ceil(quota / period) for quota, period in quotas]
    return min([len(os.sched_getaffinity(0)), MOST_THREADS, *allowed])


def usable_memory() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_limits("memory.max", "memory/memory.limit_in_bytes")
    return min([installed, *(limit[0] for limit in limits)])
