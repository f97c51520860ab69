"""The ROCms that `make test` leaves out: `pytest tests/long/rocm_versions.py -k 6.4`, as root."""

import re
import subprocess
import sys

import pytest

from tests import rocm
from tests.conftest import PROGRAMS
from tests.test_programs import FEATURES, assert_passes

GPUS = {
    "5.2": ["gfx1030", "gfx90a"],
    "6.4": ["gfx1030", "gfx90a"],
}
SCENES = ["fairness", "graph", "cooperative", "ipc", "managed", "registered"]
LATER_SCENES = ["pools", "virtual_memory"]
LLAMA_TESTS = "/usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops"
# What a transformer is made of. The products are those with 16 rows, in every quantisation.
LLAMA_OPERATORS = [
    ["-o", "GET_ROWS,RMS_NORM,ROPE,SOFT_MAX,SWIGLU,ARGMAX"],
    ["-o", "MUL_MAT", "-p", r"m=16,n=(1|9|16),k=256,bs=\[1,1\]"],
]
# Debian 12's device library selects NaN for the sine of every finite half, in its own machine code.
NAN_SINE = r"FAIL float\(hsin.*: nan, not .*\n\d+ checks, 1 failed\n"


@pytest.fixture(scope="module", params=GPUS)
def version(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PUMICE_ROCM", request.param)
        subprocess.run([rocm.ROCM[0], "install"], check=True)
        yield request.param


@pytest.fixture
def run(version, once):
    def on_each_gpu(program, *arguments, **options):
        flags = ["-std=c++17", "-w", "-O3", *(f"--offload-arch={each}" for each in GPUS[version])]
        source = PROGRAMS / f"{program}.hip"
        built = once(
            f"{program}-{version}", lambda path: rocm.tool("hipcc", source, *flags, "-o", path)
        )
        for gpu in GPUS[version]:
            result = rocm.on_gpu(gpu, built, *arguments, timeout=120, **options)
            if (version, program) == ("5.2", "floats"):
                assert re.fullmatch(NAN_SINE, result.stdout)
            else:
                assert_passes(result)

    return on_each_gpu


@pytest.mark.parametrize("program", FEATURES)
def test_results_match_the_hosts(run, program):
    run(program)


@pytest.mark.parametrize("scene", SCENES)
def test_a_scene_gives_the_right_results(run, scene):
    run("load", scene)


@pytest.mark.parametrize("scene", LATER_SCENES)
def test_virtual_memory_works(run, version, scene):
    if version == "5.2":
        pytest.skip("HIP has it from version 6 on")
    run("load", scene)


@pytest.mark.parametrize("is_legacy", "01")
def test_both_kinds_of_ipc_work(run, is_legacy):
    run("load", "ipc", environment={"HSA_ENABLE_IPC_MODE_LEGACY": is_legacy})


def test_tools_find_the_gpus(version, tmp_path):
    if version != "6.4":
        pytest.skip("Debian has amd-smi only for 6.4")
    subprocess.run([rocm.ROCM[0], "install", "amd-smi", "cmake", "make"], check=True)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(probe NONE)\nenable_language(HIP)\n"
        'message(STATUS "${CMAKE_HIP_ARCHITECTURES}")\n'
    )

    def said(script):
        result = rocm.on_gpu("gfx90a,gfx1201", "sh", "-c", script, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    assert re.findall(r"NODE_ID: (\d+)", said("amd-smi list")) == ["1", "2"]
    assert said("/usr/bin/amdgpu-arch-*").split()[:2] == ["gfx90a", "gfx1201"]
    commands = said("hipcc --offload-arch=native -### -c -x hip /dev/null")
    assert set(re.findall(r'-target-cpu" "(gfx\w+)', commands)) == {"gfx90a", "gfx1201"}
    assert "-- gfx90a;gfx1201\n" in said("cmake -S . -B build")


def test_an_openmp_target_program_agrees_with_the_host(version, tmp_path):
    if version != "6.4":
        pytest.skip("it needs sid's clang")
    subprocess.run([rocm.ROCM[0], "install", "liboffload-21-dev", "libomp-21-dev"], check=True)
    flags = ["-O2", "-fopenmp", "--offload-arch=gfx90a", "-Wl,-rpath,/usr/lib/llvm-21/lib"]
    rocm.tool("clang-21", PROGRAMS / "target.c", *flags, "-o", tmp_path / "target")
    assert_passes(rocm.on_gpu("gfx90a", tmp_path / "target"))


def test_tritons_jit_agrees_with_numpy(version, tmp_path):
    if version != "6.4":
        pytest.skip("one HIP from version 6 on is enough")
    subprocess.run([rocm.ROCM[0], "install", "python3-dev"], check=True)
    python = rocm.tool("python3", "-c", "import platform; print(platform.python_version())").strip()
    flags = ["--target", tmp_path, "--python-version", python, "--only-binary", ":all:"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, "triton", "numpy"], check=True)
    variables = [f"PYTHONPATH={tmp_path}", f"TRITON_CACHE_DIR={tmp_path}/cache"]
    for gpu in ("gfx942", "gfx1201"):
        program = ["python3", "-Wignore", PROGRAMS / "triton_jit.py"]
        assert_passes(rocm.on_gpu(gpu, "env", *variables, *program))


def test_llama_cpps_operators_agree_with_its_cpu_back_end(version):
    if version != "6.4":
        pytest.skip("Debian builds its HIP back end for 6.4")
    packages = ["libggml0-backend-hip", "llama.cpp-tests"]
    subprocess.run([rocm.ROCM[0], "install", *packages], check=True)
    for gpu in GPUS[version]:
        for choice in LLAMA_OPERATORS:
            result = rocm.on_gpu(gpu, LLAMA_TESTS, "test", "-b", "ROCm0", *choice)
            assert re.search(r" ([1-9]\d*)/\1 tests passed", result.stdout), result.stdout[-5000:]
            assert result.returncode == 0
