"""ROCm's libraries against OpenBLAS, FFTW and plain C++: `python -m benchmarks.libraries`."""

import statistics
import subprocess
import sys

import click

from benchmarks.peers import HERE, avx2_option, host_cpu
from benchmarks.tables import heading, row
from pumice.driver.limits import usable_cpus
from tests import rocm

PACKAGES = ["librocblas-dev", "librocfft-dev", "librocprim-dev", "librocsparse-dev"]
PACKAGES += ["libopenblas-dev", "libfftw3-dev", f"libomp-{rocm.LLVM}-dev"]
LIBRARIES = "rocblas", "rocfft", "rocsparse", "openblas", "fftw3f_threads", "fftw3f"
NAMES = "sgemm", "dgemm", "sgemv", "sgemv-transposed", "fft-batch", "fft-2d"
NAMES += "reduce", "scan", "sort", "spmv"
TOLERANCE = 1e-5  # of the largest result; integers must be equal


def build():
    source = HERE / "libraries.hip"
    program = rocm.CHECKOUT / f"build/libraries-{rocm.VERSION}-{host_cpu()}"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        subprocess.run([rocm.ROCM[0], "install", *PACKAGES], check=True, stdout=sys.stderr)
        program.parent.mkdir(exist_ok=True)
        flags = ["-O3", "-std=c++17", "-Xarch_host", f"-march={host_cpu()}", "-fopenmp"]
        flags += [f"--offload-arch={each}" for each in rocm.TARGETS]
        rocm.tool("hipcc", *flags, source, *(f"-l{each}" for each in LIBRARIES), "-o", program)
    return program


def measure(program, target, threads, settle, names):
    """For each name, the seconds on the CPU and on the GPU, and the difference."""
    run = [*rocm.PUMICE, "run", "--gpu", target, "--threads", threads, "--", *rocm.ROCM]
    # Some machines hold OpenBLAS to the kernels of an older processor.
    blas = ["-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE"]
    if host_cpu() == "haswell":
        blas = ["OPENBLAS_CORETYPE=Haswell"]
    command = [*run, "env", *blas, f"OMP_NUM_THREADS={threads}", program, settle, *names]
    lines = subprocess.check_output(list(map(str, command)), text=True).splitlines()
    return [list(map(float, line.split()[1:])) for line in lines]


@click.command()
@click.option("--threads", default=usable_cpus())
@click.option("--gpu", "targets", multiple=True, default=rocm.TARGETS)
@click.option("--settle", default=5.0, help="Seconds without a speed-up that end the warm-up.")
@avx2_option
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(threads, targets, settle, names):
    program, names = build(), names or NAMES
    columns = [measure(program, target, threads, settle, names) for target in targets]
    heading(f"Time as a multiple of the CPU's, with {threads} threads", "Call", "CPU, ms", *targets)
    table, wrong = [], []
    for name, *results in zip(names, *columns, strict=True):
        table.append([gpu / cpu for cpu, gpu, _ in results])
        row(name, 1000 * min(cpu for cpu, _, _ in results), *table[-1])
        wrong += [name] * any(not difference <= TOLERANCE for *_, difference in results)
    row("geometric mean", "", *map(statistics.geometric_mean, zip(*table, strict=True)))
    sys.exit(f"the results differ for {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
