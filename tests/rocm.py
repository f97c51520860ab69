"""Running things in the ROCm that PUMICE_ROCM names, which scripts/rocm provides."""

import os
import re
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
ROCM = [str(CHECKOUT / "scripts/rocm"), "run"]
PUMICE = [sys.executable, "-m", "pumice"]
ROOT = Path(subprocess.check_output([ROCM[0], "root"], text=True).strip())
ROCFFT_TEST = "/usr/libexec/rocm/librocfft0-tests/rocfft-test"
VERSION = os.environ.get("PUMICE_ROCM", "5.7")
LLVM = {"5.2": 15, "5.7": 17, "6.4": 21, "7.2": 22}[VERSION]
DEVICE_LIBRARIES = ROOT / f"usr/lib/llvm-{LLVM}/lib/clang/{LLVM}/amdgcn/bitcode"
# A target with waves of 32, and one with waves of 64.
TARGETS = RDNA, CDNA = ["gfx1100", "gfx942"] if VERSION == "7.2" else ["gfx1030", "gfx90a"]
# At a fault or a trap ROCm 5 aborts. ROCm 7 returns an error, on which check.h exits.
FAULT_STATUS = 2 if VERSION == "7.2" else -signal.SIGABRT
# One of each instruction set. The other targets have a part of one of these.
INSTRUCTION_SETS = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"]
INSTRUCTION_SETS += ["gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1200", "gfx1250"]
# How each way of running a kernel is asked for.
TIERS = {
    "threaded": {"PUMICE_TIER": "threaded"},
    "compiled": {"PUMICE_TIER": "compiled"},
    "stressed": {"PUMICE_TIER": "compiled", "PUMICE_STRESS": "1"},
    "traced": {"PUMICE_TIER": "traced"},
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
    result = subprocess.run(
        [*PUMICE, *map(str, arguments)],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    # From version 6.4 on, Debian's ROCr counts the signals of streams that are never destroyed.
    result.stderr = re.sub("Warning: Resource leak .*\n", "", result.stderr)
    return result


def on_gpu(target, *command, flags=(), **options):
    return pumice("run", "--gpu", target, *flags, "--", *ROCM, *command, **options)


def assert_rocm_saw_a_fault(result, node=1):
    if VERSION == "7.2":
        assert "an illegal memory access was encountered" in result.stderr
    else:
        assert f"Memory access fault by GPU node-{node}" in result.stderr
    assert result.returncode == FAULT_STATUS
