"""AMD's builds against NVIDIA's of one source, on an NVIDIA GPU: `python -m benchmarks.nvidia`.

The card's machine may have no ROCm to build with, and the other no nvcc. So `--build hipcc` and
`--build nvcc` only fill the directory of `--keep`, where a later run finds the programs.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks import cases
from benchmarks.cases import Case, words, zeros
from benchmarks.tables import best_in_turns, heading, row
from tests import rocm

HERE = Path(__file__).parent
SOURCE = (HERE / "kernels.cl").read_text()
# Arguments of each case, for sizes that fill an H100 and overflow its cache.
SIZES = {
    "stream": [1 << 26],
    "stencil": [8192],
    "matmul": [4096],
    "nbody": [132 * 2048],
    "transcendental": [1 << 26],
    "sparse": [1 << 22],
    "scan": [1 << 26],
    "hash": [1 << 26],
    "histogram": [1 << 27],
    "divergent": [1024],
    "transpose": [8208],
    "reduction": [1 << 27],
    "blur": [8192],
    "search": [1 << 24],
    "kmeans": [1 << 23],
    "sort": [1 << 20],
}
TRITON_NAMES = ["triton-matmul", "triton-attention", "triton-layer-norm"]
UNFUSED = re.findall(r"void (\w+)\([^{]*\{\n#pragma OPENCL FP_CONTRACT OFF", SOURCE)
TIMED_SECONDS, COPY_SIZE = 0.02, 1 << 28


def sort(n, length=48):
    return Case((n,), (256,), [zeros(length * n, np.uint32), words(length * n), length])


CASES = cases.CASES | {"sort": sort}


def as_cpp():
    text = SOURCE.replace("(float4)(", "make_float4(")
    for word, replacement in {
        "#pragma OPENCL.*": "",
        r"\bkernel\b": "__global__",
        r"\bglobal ": "",
        r"\bconstant ": "const ",
        r"\blocal ": "__shared__ ",
    }.items():
        text = re.sub(word, replacement, text)
    entries = (f'{{"{name}", (void *){name}}}' for name in [*CASES, "empty", "complain"])
    return f"{text}std::map<std::string, const void *> kernels = {{{', '.join(entries)}}};\n"


def program(directory, compiler, targets, fuses):
    path = directory / f"{compiler}-{'fused' if fuses else 'unfused'}"
    if not path.exists():
        (directory / "kernels.h").write_text(as_cpp())
        options = ["-O3", "-std=c++17", f"-I{directory}", "-o", path, HERE / "nvidia.hip"]
        if compiler == "nvcc":
            native = ["-x", "cu", "-arch=sm_90", f"-fmad={str(fuses).lower()}"]
            subprocess.run(["nvcc", *native, *options], check=True)
        else:
            contraction = f"-ffp-contract={'fast' if fuses else 'off'}"
            rocm.tool(
                "hipcc", *(f"--offload-arch={each}" for each in targets), contraction, *options
            )
    return path


class Host:
    def __init__(self, stack, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = stack.enter_context(subprocess.Popen(list(map(str, command)), **pipes))

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            sys.exit(f"{' '.join(self.process.args)} ended at: {words}")
        return float(answer)


def load(hosts, name, case, directory):
    """The seconds that each one's first launch takes."""
    arguments = list(case.arguments)
    for index, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            arguments[index] = directory / f"argument{index}"
            argument.tofile(arguments[index])
    grid, size = ([*each, 1][:2] for each in (case.grid, case.workgroup))
    for host in hosts:
        host.ask("load", name, grid[0] // size[0], grid[1] // size[1], *size, *arguments)
    return [host.ask("run", 1) for host in hosts]


def agree(hosts, case, directory):
    results = []
    for host in hosts:
        host.ask("save", directory / "result")
        results.append(np.fromfile(directory / "result", case.arguments[0].dtype))
    expected, *others = results
    limit = case.tolerance * np.abs(expected).max()
    return expected.any() and all(
        (np.abs(each - expected) <= limit if limit else each == expected).all() for each in others
    )


def best_times(hosts, rounds):
    launches = min(max(1, int(TIMED_SECONDS / hosts[0].ask("run", 1))), 2000)
    return best_in_turns([partial(host.ask, "run", launches) for host in hosts], rounds)


def best_in_a_row(host, launches):
    """The first pays for the card's switch from another process."""
    return min(host.ask("run", launches) for _ in range(5))


def compare(hosts, names, targets, rounds, directory):
    """The kernels whose results differ."""
    heading("Speed, in percent of nvcc's build", "Kernel", "nvcc, ms", *targets, "First launch, s")
    table, wrong = [], []
    for name in names:
        case, running = CASES[name](*SIZES[name]), hosts[name not in UNFUSED]
        _, *firsts = load(running, name, case, directory)
        wrong += [] if agree(running, case, directory) else [name]
        native, *others = best_times(running, rounds)
        table.append([100 * native / other for other in others])
        row(name, 1000 * native, *table[-1], max(firsts))
    row("geometric mean", "", *map(statistics.geometric_mean, zip(*table, strict=True)), "")

    heading("Overheads", "", "CUDA", *targets)
    printing = Case((256,), (256,), [zeros(256)])
    row("first launch with printf, s", *load(hosts[True], "complain", printing, directory))
    load(running := hosts[True], "empty", Case((1,), (1,), [zeros(1)]), directory)
    for title, launches in (("queued launch, µs", 2000), ("launch and wait, µs", 1)):
        times = best_in_turns([partial(best_in_a_row, host, launches) for host in running], rounds)
        row(title, *(1e6 * each for each in times))
    times = best_in_turns([partial(host.ask, "copy", COPY_SIZE) for host in running], rounds)
    row("pinned copies, GB/s", *(2e-9 * COPY_SIZE / each for each in times))
    return wrong


def compare_hip(names, targets, rounds, keep, directory):
    with ExitStack() as stack:
        hosts = {}
        for fuses in (False, True):
            hosts[fuses] = [Host(stack, program(keep, "nvcc", targets, fuses))]
            for target in targets:
                flags = ["--gpu", target, "--stats", directory / f"stats-{target}-{fuses}"]
                path = program(keep, "hipcc", targets, fuses)
                run = [*rocm.PUMICE, "run", "--backend", "cuda", *flags, "--", path]
                hosts[fuses].append(Host(stack, *run))
        wrong = compare(hosts, names, targets, rounds, directory)
    if any(json.loads(path.read_text())["cpu_fallbacks"] for path in directory.glob("stats-*")):
        sys.exit("a kernel ran on the CPU")
    return wrong


@click.command()
@click.option("--gpu", "targets", multiple=True, default=["gfx942", "gfx1100"])
@click.option("--rounds", default=5)
@click.option("--keep", type=click.Path(path_type=Path), help="Where the programs are built.")
@click.option("--build", type=click.Choice(["hipcc", "nvcc"]), help="Only build, with this.")
@click.argument("names", nargs=-1, type=click.Choice([*CASES, *TRITON_NAMES]))
def main(targets, rounds, keep, build, names):
    with tempfile.TemporaryDirectory() as temporary:
        directory, wrong = Path(temporary), []
        (keep := (keep or directory).absolute()).mkdir(exist_ok=True)
        if build:
            for fuses in (False, True):
                program(keep, build, targets, fuses)
            return
        os.environ["PUMICE_CACHE_DIR"] = str(directory / "pumice")
        os.environ["CUDA_CACHE_PATH"] = str(directory / "cuda")
        if chosen := [name for name in names or CASES if name in CASES]:
            wrong += compare_hip(chosen, targets, rounds, keep, directory)
        if chosen := [name for name in names or TRITON_NAMES if name in TRITON_NAMES]:
            from benchmarks import nvidia_triton

            wrong += nvidia_triton.compare(chosen, targets, rounds)
    sys.exit(f"the results differ for {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
