import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.check.test_findings import check
from tests.conftest import PROGRAMS
from tests.counting.marks import (
    HIP,
    LEVELS,
    OPENCL,
    TRITON,
    by_mark,
    cover,
    opencl_command,
    read_lcov,
)
from tests.rocm import CDNA, PUMICE, RDNA, ROCM, pumice
from tests.triton.test_triton import triton  # noqa: F401

# 128 threads choose, of which 100 are inside. Sixteen each loop 0, 1, 2 and 3 times.
THREADS = {
    **{"index": 128, "guard": 128, "inside": 100, "every fourth": 100, "fourth": 25, "others": 75},
    **{"uniform": 128, "never": 0, "beyond": 128, "nobody": 0, "end": 128, "body": 16 * 6},
    **dict.fromkeys(["dense", "strided", "one bank", "barrier", "all banks", "result"], 3 * 64),
    "unlaunched": 0,
}
KERNELS = {"_Z6choosePiS_ii": 128, "_Z4loopPVi": 64, "_Z7trafficPKfPf": 192, "_Z6unusedPi": 0}
SIDES = {"guard": [28, 100], "every fourth": [25, 75], "uniform": [0, 128], "beyond": [0, 128]}


def times(factor, counts):
    return {name: factor * count for name, count in counts.items()}


def assert_genhtml_accepts(file):
    if not shutil.which("genhtml"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("lcov is not installed")
    command = ["genhtml", "--branch-coverage", "-o", file.with_name("html"), file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("tier", ["threaded", "stressed"])
def test_optimised_hip_has_the_counts_of_its_source(hipcc, target, tier, tmp_path):
    program = hipcc("covered.hip", *LEVELS["O2"])
    run = "run", "--gpu", target, "--", *ROCM, program
    lines, functions, sides = cover(tmp_path, HIP, *run, tier=tier)
    assert lines.items() >= THREADS.items()
    assert functions.items() >= KERNELS.items()
    assert sides.items() >= SIDES.items()


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_unoptimised_hip_has_every_line_and_branch(hipcc, tier, tmp_path):
    program = hipcc("covered.hip", *LEVELS["O0"], targets=[CDNA])
    lines, functions, sides = cover(tmp_path, HIP, "run", "--", *ROCM, program, tier=tier)
    assert lines == THREADS | {"compares": 100, "clamps": 49, "head": 96 + 64}
    assert functions == KERNELS | {"_Z7clampedii": 100}
    assert sides == SIDES | {"compares": [49, 51], "head": [64, 96]}
    assert list(read_lcov(tmp_path / "coverage.info")) == [HIP]  # and none of HIP's headers
    assert_genhtml_accepts(tmp_path / "coverage.info")


def test_processes_and_targets_add_up_beside_the_checker(hipcc, tmp_path):
    program = hipcc("covered.hip", *LEVELS["O2"])
    twice = "sh", "-c", f"{program}; HIP_VISIBLE_DEVICES=1 {program}"
    check = "check", "--gpu", f"{RDNA},{CDNA}", "--exclude-kernel", "traffic*", "--", *ROCM, *twice
    lines, functions, sides = cover(tmp_path, HIP, *check)
    assert lines.items() >= times(2, THREADS).items()
    assert (functions["_Z4loopPVi"], sides["guard"]) == (128, [56, 200])


def test_stop_has_all_that_ran_since_the_start(hipcc, tmp_path):
    program, name = hipcc("covered.hip", *LEVELS["O2"]), f"coverage-{os.getpid()}"
    assert pumice("start", "--name", name, "--gpu", RDNA).returncode == 0
    try:
        join = shlex.join([*PUMICE, "env", "--name", name])
        run = shlex.join([*ROCM, str(program)])
        subprocess.run(f'eval "$({join})"; {run} && {run}', shell=True, check=True)
    finally:
        lines, _, _ = cover(tmp_path, HIP, "stop", "--name", name)
    assert lines.items() >= times(2, THREADS).items()


def test_a_source_file_that_hip_never_loads_is_there_after_a_crash(rocm, hipcc, tmp_path):
    idle, program = tmp_path / "idle.hip", tmp_path / "program"
    idle.write_text(
        "#include <hip/hip_runtime.h>\n__global__ void idle(int *x) {\n*x = 1; // idle\n}"
    )
    sources = PROGRAMS / "counted.hip", idle
    rocm.tool("hipcc", "-g", "-O2", "-w", f"--offload-arch={RDNA}", *sources, "-o", program)
    run = "run", "--gpu", RDNA, "--", *ROCM, program, "fault"
    lines, _, _ = cover(tmp_path, sources[0], *run, status=rocm.FAULT_STATUS)
    assert (lines["first line"], lines["spinning"]) == (128, 0)
    assert by_mark(idle, read_lcov(tmp_path / "coverage.info")[idle][0]) == {"idle": 0}


@pytest.mark.any_rocm
def test_a_module_keeps_its_lines_once_its_image_is_gone(rocm, hipcc, tmp_path):
    name = "wiped_image.hip"
    files = [hipcc(name, "-O1", *flags, targets=[CDNA]) for flags in ([], ["-g", "--genco"])]
    lines, _, _ = cover(tmp_path, PROGRAMS / name, "run", "--gpu", CDNA, "--", *ROCM, *files)
    assert lines == {"store": 64}
    _, (finding,) = check(rocm, tmp_path, CDNA, *files)
    assert by_mark(PROGRAMS / name, {finding["line"]: finding["kind"]}) == {
        "store": "out-of-bounds"
    }


def assert_opencl_is_covered(directory, runtime, level, tier):
    run = "run", "--gpu", CDNA, "--", *opencl_command(runtime, level)
    lines, functions, sides = cover(directory, OPENCL, *run, tier=tier)
    expected = {"index": 128, "strided": 128, "guard": 128, "inside": 100}
    assert lines == expected | {"nobody": 0, "unlaunched": 0}
    assert (functions, sides["guard"]) == ({"gather": 128, "unused": 0}, [28, 100])
    assert_genhtml_accepts(directory / "coverage.info")


@pytest.mark.parametrize(("level", "tier"), [("O0", "threaded"), ("O2", "compiled")])
def test_opencls_text_is_traced_to_its_file(rocm, tmp_path, level, tier):
    assert_opencl_is_covered(tmp_path, "rocm", level, tier)


@pytest.mark.parametrize(("level", "tier"), [("O0", "compiled"), ("O2", "threaded")])
def test_a_source_that_is_in_no_file_is_written_beside_the_coverage(tmp_path, level, tier):
    assert_opencl_is_covered(tmp_path, "pumice", level, tier)
    (written,) = (tmp_path / "coverage.info.sources").iterdir()
    assert written.read_text().startswith("__global__ void idle")
    assert read_lcov(tmp_path / "coverage.info")[written][0][2] == 0


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
@pytest.mark.usefixtures("triton")
def test_tritons_lines_are_the_python_sources(tmp_path, tier):
    run = "run", "--gpu", "gfx942", "--", sys.executable, TRITON
    lines, functions, _ = cover(tmp_path, TRITON, *run, tier=tier)
    everyone = dict.fromkeys(["index", "strided", "dense"], 256)
    assert lines == everyone | {"library": 64, "one program": 64, "never": 0}
    assert functions == {"scale": 256}
    assert_genhtml_accepts(tmp_path / "coverage.info")


def test_a_program_with_no_lines_is_named_as_the_cause(hipcc, tmp_path):
    output = tmp_path / "coverage.info"
    output.write_text("TN:\nSF:older\n")
    result = pumice("run", "--coverage", output, "--", *ROCM, hipcc("counted.hip", "-O2"))
    assert "build them with -g" in result.stderr
    assert (result.returncode, output.read_text()) == (0, "")


def test_a_suite_adds_up_its_targets_and_keeps_them_when_it_resumes(hipcc, tmp_path):
    program = hipcc("covered.hip", *LEVELS["O2"])
    test = "test", "--gpu", f"{RDNA},{CDNA}", "--resume", "journal", "--framework", "plain"
    for _ in range(2):
        lines, _, _ = cover(tmp_path, HIP, *test, "--", *ROCM, program)
        assert lines.items() >= times(2, THREADS).items()
    assert (tmp_path / "journal").read_text().count('"case"') == 2


SUITE = f"""
from pathlib import Path
import pytest

@pytest.mark.parametrize("count", [100, 10])
def test_gather(gpu, count):
    module = gpu.compile(Path("{OPENCL}").read_text(), language="opencl", options=["-g"])
    module["gather"][2, 64](gpu.zeros(4096, "f4"), gpu.zeros(128, "f4"), count)
    gpu.synchronize()
"""


@pytest.mark.parametrize("options", [[], ["-n2", "--pumice-check"]])
def test_pytest_adds_up_its_tests_and_workers(tmp_path, options):
    (tmp_path / "test_gather.py").write_text(SUITE)
    source = Path(shutil.copy(OPENCL, tmp_path))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--pumice-coverage=out",
        "--pumice-gpu=gfx90a,gfx1030",
    ]
    subprocess.run([*command, *options], cwd=tmp_path, check=True)
    lines = by_mark(source, read_lcov(tmp_path / "out")[source][0])
    assert (lines["guard"], lines["inside"], lines["unlaunched"]) == (4 * 128, 2 * 110, 0)
