"""The C library under ASan, UBSan and TSan: `pytest tests/long/sanitizers.py`, as root."""

import re
import subprocess
from pathlib import Path

import pytest

from pumice import native
from tests import rocm
from tests.rocm import CDNA, RDNA
from tests.test_programs import assert_passes

NATIVE = Path(native.__file__).parent
SOURCES = sorted(NATIVE.rglob("*.c"))
RUNTIMES = {"address,undefined": "asan", "thread": "tsan"}
FLAGS = ["-std=gnu17", "-D_GNU_SOURCE", "-O1", "-g", "-fno-strict-aliasing", "-ffp-contract=off"]
FLAGS += ["-fno-delete-null-pointer-checks", "-shared", "-fPIC", "-fvisibility=hidden", "-w"]
FLAGS += [f"-I{NATIVE}"]
# Instrumenting every forced copy of the fast paths takes minutes, more than a test may last.
FLAGS += ["-Dalways_inline=unused"]
# Generated code has no prologue for UBSan to read, and libc's "never null" is not kept by programs.
FLAGS += ["-fno-sanitize=function,nonnull-attribute", "-fno-sanitize-recover=undefined"]
# TSan calls sigaction before it is ready to watch that. And an atomic on a page that is moving
# faults while TSan holds its lock, so the handler and the mover must not ask for that lock.
BEYOND_TSAN = ("os/signals.c", "memory/views.c")
# These have functions that are called before a sanitizer has started.
BEYOND_BOTH = ("os/host.c", "client/test_runner.c", "preload/symbols.c", "preload/inputs.c")
BEYOND_BOTH += ("preload/system_calls.c", "preload/deep_binding.c", "tools/check/host/calls.c")
OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:handle_segv=0:alloc_dealloc_mismatch=0",
    "TSAN_OPTIONS": "ignore_noninstrumented_modules=1:handle_segv=0:report_thread_leaks=0:"
    f"suppressions={Path(__file__).with_name('races.txt')}",
}


@pytest.fixture(params=RUNTIMES)
def sanitized(request, once):
    """How a command starts that has such a build of the library in place of the usual one."""
    kinds = request.param
    version = re.search(r"clang version (\d+)", rocm.tool("hipcc", "--version"))[1]
    clang = f"clang-{version}"

    def build(path):
        subprocess.run([rocm.ROCM[0], "install", f"libclang-rt-{version}-dev"], check=True)
        flags = [f"-fsanitize={kinds}", "-shared-libsan", *FLAGS]
        beyond = BEYOND_BOTH + BEYOND_TSAN * (kinds == "thread")
        plain = [NATIVE / each for each in beyond]
        objects = [path.with_suffix(f".{each.stem}.o") for each in plain]
        for source, made in zip(plain, objects, strict=True):
            rocm.tool(clang, *FLAGS, "-c", source, "-o", made)
        watched = [each for each in SOURCES if each not in plain]
        rocm.tool(clang, *flags, *watched, *objects, "-lm", "-o", path)

    library = once(f"libpumice-{RUNTIMES[kinds]}.so", build)
    runtime = rocm.tool(clang, f"-print-file-name=libclang_rt.{RUNTIMES[kinds]}-x86_64.so")
    variables = OPTIONS | {"LD_PRELOAD": f"{runtime.strip()}:{library}"}
    return ["setarch", "-R", "env", *map("=".join, variables.items())]


@pytest.mark.parametrize(
    ("gpu", "program", "arguments"),
    [
        (RDNA, "workgroups", ""),
        (CDNA, "runtime", ""),
        (RDNA, "load", "fairness overlap graph cooperative managed registered"),
        (f"{CDNA},{RDNA}", "load", "peers"),
        (f"{CDNA}:xnack+", "load", "ipc pageable"),
    ],
)
def test_nothing_is_reported(hipcc, sanitized, gpu, program, arguments):
    result = rocm.on_gpu(gpu, *sanitized, hipcc(f"{program}.hip", "-O3"), *arguments.split())
    print(result.stderr)
    assert_passes(result)
