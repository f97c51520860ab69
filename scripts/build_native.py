"""Build the C library: as a hook of `pip install`, or by hand after a change to it."""

import subprocess
import sys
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
        "-ffp-contract=off",
    ),
    *("-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"),
    # libc declares paths as never null, and programs pass null all the same.
    "-fno-delete-null-pointer-checks",
    *("-shared", "-fPIC", "-fvisibility=hidden", "-fno-sanitize=undefined", "-Wl,-z,nodelete"),
]


def build_library(name: str) -> None:
    target = ["-target", f"x86_64-linux-gnu.{GLIBC}", f"-mcpu={BUILDS[name]}"]
    sources = sorted(map(str, NATIVE.glob("*.c")))
    draft = NATIVE / f"draft-{name}"  # a running program may have the old one mapped
    command = [sys.executable, "-m", "ziglang", "cc", *target, *FLAGS, *sources, "-o", str(draft)]
    subprocess.run(command, check=True)
    draft.replace(NATIVE / name)


def build() -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(build_library, BUILDS))


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_{GLIBC.replace('.', '_')}_x86_64"


if __name__ == "__main__":
    build()
