"""Build the C library: as a hook of `pip install`, or by hand after a change to it."""

import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = Path(__file__).parent.parent / "src" / "pumice" / "native"
# The library is loaded into programs that may use a far older libc than the builder's.
GLIBC = "2.28"
BUILDS = {"libpumice.so": "x86_64", "libpumice-v3.so": "x86_64_v3"}
FLAGS = [
    *(
        "-std=gnu17",
        "-D_GNU_SOURCE",
        "-O2",
        "-g",
        "-fno-strict-aliasing",
        "-fno-stack-protector",
        "-fomit-frame-pointer",
        "-ffp-contract=off",
    ),
    *("-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"),
    f"-I{NATIVE}",
    # libc declares paths as never null, and programs pass null all the same.
    "-fno-delete-null-pointer-checks",
    *("-shared", "-fPIC", "-fvisibility=hidden", "-fno-sanitize=undefined", "-Wl,-z,nodelete"),
]


def build_library(name: str, environment: dict[str, str]) -> None:
    target = ["-target", f"x86_64-linux-gnu.{GLIBC}", f"-mcpu={BUILDS[name]}"]
    sources = sorted(map(str, NATIVE.rglob("*.c")))
    draft = NATIVE / f"draft-{name}"  # a running program may have the old one mapped
    command = [sys.executable, "-m", "ziglang", "cc", *target, *FLAGS, *sources, "-o", str(draft)]
    subprocess.run(command, check=True, env=environment)
    draft.replace(NATIVE / name)


def build() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit(
            f"Pumice runs on x86-64 Linux, and this is {platform.machine()} {platform.system()}"
        )
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        environment = dict(os.environ)
        if not can_use_zig_cache():
            environment.setdefault("ZIG_GLOBAL_CACHE_DIR", scratch)
        list(pool.map(build_library, BUILDS, [environment] * len(BUILDS)))


def can_use_zig_cache() -> bool:
    """zig stops if it cannot, as with a home that is missing or read-only."""
    home = os.environ.get("HOME")
    parent = os.environ.get("XDG_CACHE_HOME") or (home and f"{home}/.cache")
    if not parent:
        return False
    cache = Path(parent, "zig").absolute()
    return os.access(
        next(each for each in (cache, *cache.parents) if os.access(each, os.F_OK)), os.W_OK
    )


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_{GLIBC.replace('.', '_')}_x86_64"


if __name__ == "__main__":
    build()
