"""Running things in the ROCm that PUMICE_ROCM names, which scripts/rocm provides."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
ROCM = [str(CHECKOUT / "scripts/rocm"), "run"]
PUMICE = [sys.executable, "-m", "pumice"]
ROOT = Path(subprocess.check_output([ROCM[0], "root"], text=True).strip())
DEVICE_LIBRARIES = ROOT / "usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode"
ROCFFT_TEST = "/usr/libexec/rocm/librocfft0-tests/rocfft-test"
VERSION = os.environ.get("PUMICE_ROCM", "5.7")
# A target with waves of 32, and one with waves of 64.
TARGETS = RDNA, CDNA = ["gfx1100", "gfx942"] if VERSION == "7.2" else ["gfx1030", "gfx90a"]
# One of each instruction set. The other targets have a part of one of these.
INSTRUCTION_SETS = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"]
INSTRUCTION_SETS += ["gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1200"]
# How each way of running a kernel is asked for.
TIERS = {
    "threaded": {"PUMICE_TIER": "threaded"},
    "compiled": {"PUMICE_TIER": "compiled"},
    "stressed": {"PUMICE_TIER": "compiled", "PUMICE_STRESS": "1"},
}


@cache
def why_unavailable():
    """None if ROCm can run here."""
    result = subprocess.run([*ROCM, "test", "-x", "/usr/bin/hipcc"], capture_output=True, text=True)
    return (result.stderr.strip() or "its hipcc is missing") if result.returncode else None


def tool(*command, **options):
    """The output of a ROCm tool that needs no GPU."""
    result = subprocess.run([*ROCM, *map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def pumice(*arguments, environment=None, timeout=600, **options):
    return subprocess.run(
        [*PUMICE, *map(str, arguments)],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


def on_gpu(target, *command, flags=(), **options):
    return pumice("run", "--gpu", target, *flags, "--", *ROCM, *command, **options)


def without_leak_warning(result):
    """From version 6.4 on, Debian's ROCr counts the signals of streams that are never destroyed."""
    result.stderr = re.sub("Warning: Resource leak .*\n", "", result.stderr)
    return result
