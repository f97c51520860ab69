"""Other people's programs, unmodified. These need root and the network, to install them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.long.debian import ROCSPARSE_TESTS, download_source, install
from tests.manual import recipes
from tests.rocm import CHECKOUT, LLVM, RDNA, ROOT, VERSION

pytestmark = pytest.mark.timeout(3600)
PROGRAMS = CHECKOUT / "tests/programs"


@pytest.fixture
def on_gpu(rocm, target, tmp_path):
    """The output of a command that must succeed, and launch kernels."""

    def run(*command):
        flags, environment = ["--stats", tmp_path / "stats"], {"XDG_CACHE_HOME": str(tmp_path)}
        result = rocm.on_gpu(target, *command, flags=flags, environment=environment, timeout=3000)
        assert result.returncode == 0, result.stderr
        assert json.loads((tmp_path / "stats").read_text())["dispatches"] > 20
        return result.stdout

    return run


def test_pyopencl_agrees_with_numpy(on_gpu, target):
    install("python3-pyopencl")
    assert f"agrees on {target}" in on_gpu("python3", PROGRAMS / "pyopencl_arrays.py")


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """Gives the command that trains on one of tinygrad's back ends."""
    install("python3-numpy")
    place = tmp_path_factory.mktemp("tinygrad")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", place]
    subprocess.run([*pip, "tinygrad==0.14.0"], check=True)
    variables = [f"PYTHONPATH={place}", f"CC=clang-{LLVM}", "CACHELEVEL=0"]
    return lambda name: [
        "env",
        *variables,
        f"DEV={name}",
        "python3",
        PROGRAMS / "tinygrad_training.py",
    ]


@pytest.fixture(scope="module")
def trained_on_cpu(rocm, training):
    return json.loads(rocm.tool(*training("CPU")))


def test_tinygrad_trains_as_on_the_cpu(on_gpu, training, trained_on_cpu):
    trained = json.loads(on_gpu(*training("CL")))
    assert trained["losses"][-1] < trained["losses"][0] * 0.8
    for name, values in trained_on_cpu.items():
        assert_allclose(trained[name], values, rtol=1e-4, atol=1e-5)


def test_debian_s_autopkgtest_for_rocsparse_runs_and_does_not_skip(rocm, tmp_path):
    install(ROCSPARSE_TESTS)
    download_source("rocsparse", tmp_path, "--diff-only")
    subprocess.run(["tar", "xf", *tmp_path.glob("*.debian.tar.*")], cwd=tmp_path, check=True)

    (recipe,) = recipes("Debian's autopkgtest")
    recipe = recipe.replace("librocsparse0-tests", ROCSPARSE_TESTS).replace("gfx1030", RDNA)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", "-ec", recipe.replace(" -- ", f" -- {shlex.join(rocm.ROCM)} ")],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "SKIPPED" not in result.stdout
    print(re.search(r"\[  PASSED  \] [1-9]\d* tests", result.stdout)[0])


def test_clinfo_finishes_with_mesas_driver_beside_rocms(rocm, tmp_path):
    """Debian declares a conflict between the two, so Mesa's is only unpacked."""
    llvm = 19 if VERSION == "5.7" else 22
    install(f"libclc-{llvm}", f"libclang-cpp{llvm}", f"libllvmspirvlib{llvm}.1", "libdrm-intel1")
    package = "mesa-opencl-icd" if VERSION == "5.7" else "mesa-opencl-icd/sid"
    rocm.tool("apt-get", "download", package, cwd=tmp_path)
    subprocess.run(["dpkg", "-x", *tmp_path.glob("*.deb"), tmp_path], check=True)
    vendors = tmp_path / "etc/OpenCL/vendors"
    shutil.copytree(ROOT / "etc/OpenCL/vendors", vendors, dirs_exist_ok=True)
    libraries = tmp_path / "usr/lib/x86_64-linux-gnu"
    variables = [f"OCL_ICD_VENDORS={vendors}", f"LD_LIBRARY_PATH={libraries}"]
    result = rocm.on_gpu("gfx902", "env", *variables, "clinfo")
    assert result.returncode == 0, result.stderr
    assert re.search(r"Platform Name +rusticl", result.stdout)
    assert re.search(r"Device Name +gfx902", result.stdout)
    assert not re.search(r"error -?\d", result.stdout)
