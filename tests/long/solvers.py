"""hypre and PETSc, built with HIP from Debian's sources: `pytest tests/long/solvers.py`, as root.

Their own examples must converge as they do with Debian's CPU builds. Compiling takes 40 minutes on
two cores, so the builds stay in build/solvers.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.long.debian import download_source, install
from tests.rocm import CHECKOUT, on_gpu, tool

pytestmark = pytest.mark.timeout(4 * 3600)
GPU = "gfx90a"
BUILDS = CHECKOUT / "build/solvers"
MPI = "/usr/lib/x86_64-linux-gnu/openmpi"
JOBS = f"-j{len(os.sched_getaffinity(0))}"
TOOLS = ["make", "dpkg-dev", "libopenmpi-dev", "liblapack-dev", "libhypre-dev", "libpetsc-real-dev"]
LIBRARIES = "rocthrust rocprim rocsparse rocrand rocblas rocsolver hipsparse hipblas hipsolver"
MEMORIES = {"device": [], "unified": ["--enable-unified-memory"]}
# With these, and the host's random numbers, both builds take the same steps.
LAPLACE = "-n 24 24 24 -solver 0 -pmis1 -rlx 18 -interptype 17 -Pmx 0"
EXAMPLES = {"ex55": Path("src/ksp/ksp/tutorials/ex55"), "ex19": Path("src/snes/tutorials/ex19")}
HIPSPARSE = "-dm_vec_type hip -dm_mat_type aijhipsparse"
# These are the defaults on a GPU, but not on the CPU.
BOOMERAMG = (
    "-pc_type hypre -pc_hypre_boomeramg_relax_type_all l1scaled-Jacobi -pc_hypre_boomeramg_no_CF"
    " -pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_coarsen_type PMIS"
)
WITH_HYPRE = {
    "ex55": f"-ne 29 -alpha 1e-3 -ksp_type cg -mat_type hypre {BOOMERAMG}",
    "ex19": f"-da_refine 3 -ksp_norm_type unpreconditioned {BOOMERAMG}",
}
# GAMG gets a small grid: PETSc's hipSPARSE products lose the block size, so a third level differs.
WITH_HIPSPARSE = {
    "gamg": "-pc_type gamg -mg_levels_ksp_max_it 1",
    "mg": "-da_refine 3 -pc_type mg -mg_levels_pc_type jacobi",
}
RESIDUALS = r"KSP Residual norm (\S+)"


def built(package, variant, build):
    """A copy of the package's source, in which `build(tree)` has succeeded."""
    tree = BUILDS / f"{package}.{variant}"
    if not (tree / ".built").exists():
        install(*TOOLS, *(f"lib{each}-dev" for each in LIBRARIES.split()))
        if not tree.exists():
            download_source(package, BUILDS)
            shutil.move(*BUILDS.glob(f"{package}-*"), tree)
        build(tree)
        (tree / ".built").touch()
    return tree


def hypre(memory):
    def build(tree):
        options = ["--with-hip", f"--with-gpu-arch={GPU}", "--disable-fortran", *MEMORIES[memory]]
        options += ["ROCM_PATH=/usr", "--with-extra-CFLAGS=-fPIC", "--with-extra-CUFLAGS=-fPIC"]
        options += [f"--with-MPI-include={MPI}/include", "--with-MPI-libs=mpi"]
        if not (tree / "src/config.status").exists():
            tool("./configure", *options, cwd=tree / "src")
        make = ["make", "HYPRE_LIBNAME_EXT="]  # Debian's patches leave a placeholder in the name
        tool(*make, JOBS, cwd=tree / "src")
        tool(*make, "ij", cwd=tree / "src/test")

    return built("hypre", memory, build) / "src"


def petsc():
    def build(tree):
        # PETSc wants the version from rocm-core, which Debian 13 does not have.
        (tree / "rocm").mkdir(exist_ok=True)
        parts = {"MAJOR": 5, "MINOR": 7, "PATCH": 1}
        lines = (f"#define ROCM_VERSION_{name} {value}\n" for name, value in parts.items())
        (tree / "rocm/rocm_version.h").write_text("".join(lines))
        libraries = " ".join(f"-l{each}" for each in [*LIBRARIES.split()[2:], "amdhip64"])
        options = ["--with-fc=0", "--with-debugging=0", "--with-x=0", "PETSC_ARCH=hip"]
        options += ["--with-hipc=hipcc", f"--with-hip-arch={GPU}", "--with-hip=1"]
        options += [f"--with-hip-include={tree}/rocm", f"--with-hip-lib={libraries}"]
        options += [f"--with-hypre-dir={hypre('device')}/hypre"]
        options += [f"LDFLAGS=-Wl,-rpath,{tree}/hip/lib"]  # or Debian's own library is loaded
        options += ["COPTFLAGS=-O1", "CXXOPTFLAGS=-O1", "HIPOPTFLAGS=-O2"]
        if not (tree / "hip/lib/petsc/conf/petscvariables").exists():
            tool("python3", "configure", *options, cwd=tree)
        make = ["make", f"PETSC_DIR={tree}", "PETSC_ARCH=hip"]
        tool(*make, "all", cwd=tree)
        for example in EXAMPLES.values():
            tool(*make, example.name, cwd=tree / example.parent)

    return built("petsc", "hip", build)


@pytest.fixture
def solve(tmp_path):
    """The output of a command on the GPU, whose kernels must have run there."""

    def run(*command):
        stats = tmp_path / "stats"
        result = on_gpu(GPU, *command, flags=["--stats", stats], cwd=tmp_path, timeout=1800)
        assert result.returncode == 0, result.stdout + result.stderr
        assert json.loads(stats.read_text())["dispatches"] > 100
        return result.stdout

    return run


def figures(pattern, output):
    found = [float(each) for each in re.findall(pattern, output)]
    assert found, output
    return found


@pytest.mark.parametrize("memory", MEMORIES)
def test_boomeramg_solves_a_laplace_problem(solve, memory, tmp_path):
    tree = hypre(memory)
    on_cpu = ["-O1", "-w", "-DHYPRE_TIMING", "-I/usr/include/hypre", "-lHYPRE", "-lm"]
    tool("mpicc", tree / "test/ij.c", *on_cpu, "-o", tmp_path / "ij")
    problem = LAPLACE.split()
    expected = tool(tmp_path / "ij", *problem)
    output = solve(tree / "test/ij", *problem, "-exec_device", "-memory_device", "-use_curand", 0)
    for pattern in (r"BoomerAMG Iterations = (\d+)", r"Final Relative Residual Norm = (\S+)"):
        assert_allclose(figures(pattern, output), figures(pattern, expected), rtol=1e-5)


@pytest.fixture
def on_both(solve, tmp_path):
    """The outputs of a PETSc example on the GPU and on the CPU."""

    def run(example, ranks, options):
        program = petsc() / EXAMPLES[example]
        flags = tool("pkg-config", "--cflags", "--libs", "PETSc").split()
        tool("mpicc", program.with_suffix(".c"), *flags, "-lm", "-o", tmp_path / example)
        mpirun = f"mpirun --allow-run-as-root --oversubscribe --mca btl ^tcp -n {ranks}".split()
        options += " -ksp_monitor -ksp_converged_reason -ksp_error_if_not_converged"
        for_gpu = f"{options} -use_gpu_aware_mpi 0 {HIPSPARSE if example == 'ex19' else ''}"
        expected = tool(*mpirun, tmp_path / example, *options.split())
        return solve(*mpirun, program, *for_gpu.split()), expected

    return run


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("preconditioner", WITH_HIPSPARSE)
def test_petsc_takes_the_same_steps_with_hipsparse(on_both, preconditioner, ranks):
    output, expected = on_both("ex19", ranks, WITH_HIPSPARSE[preconditioner])
    assert_allclose(figures(RESIDUALS, output), figures(RESIDUALS, expected), rtol=1e-5)


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("example", WITH_HYPRE)
def test_petsc_converges_as_fast_with_hypre(on_both, example, ranks):
    """PMIS draws other random numbers on a GPU. PETSc itself accepts 12 to 16 steps for ex55."""
    output, expected = on_both(example, ranks, WITH_HYPRE[example])
    steps = r"CONVERGED_RTOL iterations (\d+)"
    assert_allclose(figures(steps, output), figures(steps, expected), rtol=0.25, strict=True)


def test_ex55_gives_an_output_that_petsc_has_recorded(on_both):
    output, _ = on_both("ex55", 4, WITH_HYPRE["ex55"])
    files = (petsc() / EXAMPLES["ex55"]).parent.glob("output/ex55_hypre_device*.out")
    recorded = [figures(RESIDUALS, each.read_text()) for each in files]
    assert figures(RESIDUALS, output) in [pytest.approx(each, rel=1e-5) for each in recorded]
