"""What the host and its cgroups let a driver use."""

import math
import os
from contextlib import suppress
from pathlib import Path

MOST_THREADS = 1024
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroup_limits(controller: str, unified: str, *legacy: str) -> list[list[int]]:
    """The numbers in a limit's files, for our cgroup and each above it that sets the limit."""
    groups = {"": "/", controller: "/"}
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    limits = []
    for hierarchy, names in (("", [unified]), (controller, list(legacy))):
        own = Path(groups[hierarchy].lstrip("/"))
        for directory in (_CGROUPS / hierarchy / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):
                texts = [(directory / name).read_text() for name in names]
                limits.append([int(word) for text in texts for word in text.split()])
    return [limit for limit in limits if limit and limit[0] > 0]


def usable_cpus() -> int:
    quotas = _cgroup_limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    allowed = [math.ceil(quota / period) for quota, period in quotas]
    return min([len(os.sched_getaffinity(0)), MOST_THREADS, *allowed])


def usable_memory() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_limits("memory", "memory.max", "memory.limit_in_bytes")
    return min([installed, *(limit[0] for limit in limits)])
