"""Debian's unmodified ROCm, and programs built with it."""

import json
import re

import numpy as np
import pytest

from tests.conftest import PROGRAMS
from tests.rocm import CDNA, RDNA, TIERS, VERSION

FEATURES = ["integers", "floats", "workgroups", "runtime"]
# With its default register allocator for -O0, clang 17 miscompiles divergent code: see fidelity.md.
UNOPTIMISED = ("-O0", "-mllvm", "-optimize-regalloc")


def assert_passes(result):
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert re.search(r"^[1-9]\d* checks, 0 failed$", result.stdout, re.MULTILINE)


def test_rocminfo_and_the_enumerator_list_each_gpu(rocm):
    listing = rocm.on_gpu(f"{CDNA},{RDNA},{CDNA}", "rocminfo").stdout
    assert re.findall(r"Name: +(gfx\w+)", listing) == [CDNA, RDNA, CDNA]
    assert re.findall(r"Wavefront Size: +(\d+)", listing) == ["64", "32", "64"]
    enumerated = rocm.on_gpu(f"{CDNA},{RDNA}", "rocm_agent_enumerator").stdout
    assert enumerated.removeprefix("gfx000").split() == [CDNA, RDNA]


def test_clinfo_describes_the_gpu(rocm, target):
    result = rocm.on_gpu(target, "clinfo")
    assert re.search(rf"Device Name +{target}", result.stdout)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("flags", [("-O3",), UNOPTIMISED], ids=["O3", "O0"])
@pytest.mark.parametrize("program", FEATURES)
def test_results_match_the_hosts(rocm, hipcc, target, program, flags):
    result = rocm.on_gpu(target, hipcc(f"{program}.hip", *flags))
    assert_passes(result)
    if program == "runtime":
        said = {"workitem 1 says hello 0.25", "workitem 41 says hello 10.25"}
        assert set(result.stdout.splitlines()[:-1]) == said


@pytest.mark.parametrize("tier", ["compiled", "stressed", "traced"])
@pytest.mark.parametrize("program", FEATURES)
def test_compiled_code_matches_the_host(rocm, hipcc, target, program, tier):
    assert_passes(rocm.on_gpu(target, hipcc(f"{program}.hip", "-O3"), environment=TIERS[tier]))


@pytest.mark.parametrize("program", ["workgroups", "runtime"])
def test_waiting_kernels_make_progress_on_one_thread(rocm, hipcc, program):
    assert_passes(rocm.on_gpu(CDNA, hipcc(f"{program}.hip", "-O3"), flags=["--threads", 1]))


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v2"])
@pytest.mark.any_rocm
def test_a_host_without_avx_gives_the_same_results(rocm, hipcc, cpu):
    environment = {
        "PUMICE_HOST_CPU": cpu,
        "PUMICE_TIER": "threaded" if cpu == "x86-64" else "compiled",
    }
    assert_passes(rocm.on_gpu(RDNA, hipcc("floats.hip", "-O3"), environment=environment))


def test_hiprtc_compiles_and_runs_a_template(rocm, hipcc, target):
    libraries = [] if rocm.VERSION == "5.7" else ["-lhiprtc"]
    result = rocm.on_gpu(target, hipcc("rtc.cpp", *libraries), PROGRAMS / "power.hip")
    name, *values = result.stdout.split()
    assert name == "_Z5powerIdLi3EEvPT_"
    assert list(map(int, values)) == [n**3 for n in range(100)]


@pytest.mark.parametrize(("gpu", "wave_size"), [(RDNA, 32), (RDNA, 64), (CDNA, 64)])
def test_opencl_builds_and_runs_kernels(rocm, once, gpu, wave_size):
    flags = ["-Wall", "-Wextra", "-Werror", "-lOpenCL"]
    program = once(
        "opencl", lambda path: rocm.tool("gcc", PROGRAMS / "opencl.c", *flags, "-o", path)
    )
    environment = {"GPU_ENABLE_WAVE32_MODE": str(int(wave_size == 32))}
    result = rocm.on_gpu(
        gpu, program, PROGRAMS / "opencl.cl", "-cl-std=CL2.0", environment=environment
    )
    ids = np.arange(1000)
    squares = ids**2 + np.minimum(wave_size, 1000 - ids // wave_size * wave_size)
    expected = [
        value for start in range(0, 1000, 128) for value in squares[start : start + 128][::-1]
    ]
    assert list(map(int, result.stdout.split())) == expected


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_a_hook_counts_a_kernels_bytes(rocm, hipcc, target, tier, tmp_path):
    environment = TIERS[tier] | {"PUMICE_HOOK": "count-bytes"}
    flags = ["--stats", tmp_path / "stats"]
    assert_passes(
        rocm.on_gpu(target, hipcc("basics.hip", "-O3"), 1001, flags=flags, environment=environment)
    )
    stats = json.loads((tmp_path / "stats").read_text())
    assert (stats["bytes_loaded"], stats["bytes_stored"]) == (8 * 1001, 4 * 1001)


def test_rocfft_runs_a_transform_with_a_callback(rocm, target):
    name = "rocfft_UnitTest.default_load_callback_complex_single"
    result = rocm.on_gpu(
        target, rocm.ROCFFT_TEST, "--skip_runtime_fails=false", f"--gtest_filter={name}"
    )
    assert f"[       OK ] {name}" in result.stdout
    assert result.returncode == 0


@pytest.mark.skipif(VERSION == "7.2", reason="HIP 7 loads comgr with dlopen, past our cache")
def test_comgr_builds_rocms_own_kernels_once_unless_told_otherwise(rocm, hipcc, tmp_path):
    def kept(**variables):
        """The cache's entries that hold those kernels. A new build would replace its file."""
        environment = {"PUMICE_CACHE_DIR": str(tmp_path), **variables}
        assert_passes(rocm.on_gpu(RDNA, hipcc("basics.hip", "-O3"), 10, environment=environment))
        entries = (path for path in tmp_path.glob("*/*") if b"__amd_rocclr_" in path.read_bytes())
        return {path: path.stat().st_mtime_ns for path in entries}

    assert kept(PUMICE_COMGR_CACHE="0") == {}
    first = kept()
    assert any(b"\x7fELF" in path.read_bytes() for path in first)
    assert kept() == first
