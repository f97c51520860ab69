"""The CUDA back end, on a mock of NVIDIA's driver and, where there is one, on a real GPU."""

import ctypes
import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

import pumice
from pumice.translate.cuda import abi
from tests import layouts
from tests import rocm as rocm_root
from tests.conftest import PROGRAMS
from tests.cuda.conftest import why_no_nvidia_gpu
from tests.cuda.scenes import SCENES
from tests.fuzz.campaign import Batch
from tests.test_programs import FEATURES, assert_passes

HERE = Path(__file__).parent
REAL_GPU_TARGETS = ["gfx1030", "gfx90a", "gfx942", "gfx1100"]
needs_triton = pytest.mark.skipif(
    not (find_spec("triton") and find_spec("torch")), reason="Triton or PyTorch is not installed"
)


def on_cuda(target, *command, environment, stats):
    """The result, and how many launches ran on the CPU."""
    flags = ["--backend", "cuda", "--gpu", target, "--stats", stats]
    result = rocm_root.pumice("run", *flags, "--", *command, environment=environment)
    return result, json.loads(stats.read_text())["cpu_fallbacks"]


@pytest.fixture
def scenes(gpu, tmp_path):
    path = tmp_path / "scenes.co"
    path.write_bytes(gpu.compile((HERE / "kernels.hip").read_text()).code_object)
    return [sys.executable, HERE / "scenes.py", gpu.target, path]


def test_every_scene_is_right_and_only_one_launch_falls_back(nvidia, target, scenes, tmp_path):
    result, fallbacks = on_cuda(target, *scenes, environment=nvidia, stats=tmp_path / "stats")
    assert result.stdout.split() == list(SCENES), result.stderr
    assert "kernel call_back runs on the CPU, because it calls a function of" in result.stderr
    lane = "wave 1, lane 31" if target == "gfx1030" else "wave 0, lane 63"
    assert re.search(rf"follow touched address 0x1230, .*\n.*{lane}", result.stderr)
    assert (result.returncode, fallbacks) == (0, 1)


@pytest.mark.parametrize(("target", "number"), [("gfx1100", 0), ("gfx942", 1)])
def test_random_kernels_match_the_host(nvidia, target, number, tmp_path):
    batch = Batch(tmp_path, number, count=6)
    command = [sys.executable, HERE.parent / "fuzz/runner.py", target, batch.code_object(target)]
    result, fallbacks = on_cuda(
        target, *command, batch.library, environment=nvidia, stats=tmp_path / "stats"
    )
    assert (result.stdout, result.stderr, fallbacks) == ("ran 6\n", "", 0)


def test_opencl_may_cut_the_last_workgroup_short(rocm, once, mock, tmp_path):
    source = PROGRAMS / "opencl.c"
    program = once("opencl", lambda path: rocm.tool("gcc", source, "-lOpenCL", "-o", path))
    command = [program, PROGRAMS / "opencl.cl", "-cl-std=CL2.0"]
    result, fallbacks = on_cuda(
        rocm.CDNA, *rocm.ROCM, *command, environment=mock, stats=tmp_path / "stats"
    )
    assert len(result.stdout.split()) == 1000
    assert (result.stdout, fallbacks) == (rocm.on_gpu(rocm.CDNA, *command).stdout, 0)


def test_a_kernel_whose_loads_ptxas_once_merged_wrongly(real_gpu, tmp_path):
    batch = Batch(tmp_path, 17, count=12)
    assert batch.differences("gfx1030", real_gpu | {"PUMICE_BACKEND": "cuda"}) == ""


@pytest.mark.parametrize("program", FEATURES)
@pytest.mark.parametrize("target", REAL_GPU_TARGETS)
def test_the_feature_programs_run_on_a_real_gpu(real_gpu, rocm, hipcc, target, program, tmp_path):
    """The ROCm root has no NVIDIA driver, so the program borrows only its libraries."""
    command = [hipcc(f"{program}.hip", "-O3", targets=REAL_GPU_TARGETS)]
    libraries = rocm.ROOT / "usr/lib/x86_64-linux-gnu"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    result, fallbacks = on_cuda(
        target, *loader, *command, environment=real_gpu, stats=tmp_path / "stats"
    )
    assert_passes(result)
    assert fallbacks == 0


@needs_triton
@pytest.mark.parametrize(("target", "kernel"), [("gfx942", "matmul"), ("gfx1100", "attention")])
def test_tritons_products_equal_pytorchs(nvidia, target, kernel, tmp_path):
    command = [sys.executable, HERE / "products.py", target, kernel]
    environment = nvidia | {"PYTHONPATH": os.pathsep.join([str(rocm_root.CHECKOUT), *sys.path])}
    result, fallbacks = on_cuda(target, *command, environment=environment, stats=tmp_path / "stats")
    assert (result.stdout, fallbacks) == ("done\n", 0), result.stderr


@needs_triton
@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_triton_takes_cuda_tensors_where_they_lie(real_gpu, target, tmp_path):
    if "+cpu" in version("torch"):
        pytest.skip("this PyTorch has no CUDA")
    command = [sys.executable, HERE / "tensors.py", target]
    result, fallbacks = on_cuda(target, *command, environment=real_gpu, stats=tmp_path / "stats")
    assert (result.stdout, fallbacks) == ("done\n", 0), result.stderr


def test_a_bad_pointer_is_reported_as_on_the_cpu(rocm, hipcc, mock, tmp_path):
    command = [*rocm.ROCM, hipcc("troubles.hip", "-O3"), "freed"]
    result, _ = on_cuda(rocm.RDNA, *command, environment=mock, stats=tmp_path / "stats")
    on_cpu = rocm.on_gpu(rocm.RDNA, *command[len(rocm.ROCM) :])
    ours, theirs = (
        re.sub(r"address 0x\w+|, (wave|lane) \d+", "", each.stderr).splitlines()[:2]
        for each in (result, on_cpu)
    )
    assert ours == theirs
    assert "kernel increment(int*) touched" in ours[0]
    rocm.assert_rocm_saw_a_fault(result)


@pytest.mark.parametrize("target", ["gfx1030"])
def test_a_long_overrun_names_its_kernel_and_when_checked_its_place(nvidia, scenes, tmp_path):
    """The array fills its piece of VRAM, so the accesses need no check."""
    script = (
        "import pumice, sys; gpu = pumice.Device(); values = gpu.zeros(1 << 20, 'i4');"
        "module = gpu.load(sys.argv[1]); module['poke'][1, 1](values, 0); gpu.synchronize();"
        "module['fill'][1, 64](values); module['poke'][1, 1](values, 1 << 30); gpu.synchronize()"
    )
    for check, text in (("", "PUMICE_CUDA_CHECK=1 finds the place"), ("1", "touched address 0x")):
        command = [sys.executable, "-c", script, scenes[-1]]
        environment = nvidia | {"PUMICE_CUDA_CHECK": check}
        result, _ = on_cuda("gfx1030", *command, environment=environment, stats=tmp_path / "stats")
        assert re.search(f"pumice: kernel poke .*{text}", result.stderr)
        assert result.returncode != 0


def test_with_no_nvidia_driver_the_program_never_starts(tmp_path):
    if "no NVIDIA driver" not in (why_no_nvidia_gpu() or ""):
        pytest.skip("this machine has NVIDIA's driver")
    result = rocm_root.pumice("run", "--backend", "cuda", "--", "touch", tmp_path / "ran")
    assert "the CUDA back end cannot start: there is no NVIDIA driver" in result.stderr
    assert result.returncode == 125
    assert not (tmp_path / "ran").exists()


def test_a_process_has_one_back_end(gpu):
    other = "cuda" if gpu.backend == "cpu" else "cpu"
    with pytest.raises(pumice.Error, match=f"cannot have the back end '{other}'"):
        pumice.Device(backend=other)
    with pytest.raises(pumice.Error, match="unknown back end 'metal'"):
        pumice.Device(backend="metal")


def test_python_and_c_agree_on_the_launchers_structs(tmp_path):
    facts = []
    for name, value in vars(abi).items():
        if isinstance(value, type(ctypes.Structure)) and value.__module__ == abi.__name__:
            facts += layouts.assertions(f"cuda_{name.lower()}", value)
        elif name.isupper():
            facts.append(f"{name} == {value}")
    header = Path(pumice.__file__).parent / "native/abi/cuda_abi.h"
    (tmp_path / "abi.c").write_text(layouts.program([header], facts))
    command = [sys.executable, "-m", "ziglang", "cc", "-c", "abi.c"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
