"""`--coverage` against `pumice run`, in processor time: `python -m benchmarks.coverage`."""

import resource
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import psutil

from benchmarks import peers
from benchmarks.cases import CASES
from benchmarks.overheads import ROCPRIM_TESTS, under_pumice
from benchmarks.tables import best_in_turns, heading, row
from tests import rocm


def launch_seconds(peer):
    """Of the threads that run kernels."""

    def used():
        processes = psutil.Process(peer.process.pid).children(recursive=True)
        threads = (each for one in processes for each in Path(f"/proc/{one.pid}/task").iterdir())
        workers = (each for each in threads if (each / "comm").read_text() == "pumice-worker\n")
        return sum(int((each / "schedstat").read_text().split()[0]) for each in workers) / 1e9

    before = used()
    peer.ask("run", 1)
    return used() - before


def program_seconds(command):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def kernels(target, threads, names, directory):
    heading(f"Warm kernels on {target}", "Kernel", "run, ms", "coverage / run")
    with ExitStack() as stack:
        options = [], ["--coverage", directory / "coverage"]
        running = [stack.enter_context(peers.pumice(target, threads, "run", *e)) for e in options]
        ratios = []
        for name in names:
            peers.load(running, name, CASES[name](), directory)
            for peer in running:
                peer.warm_up(2)
            run, coverage = best_in_turns([partial(launch_seconds, each) for each in running], 6)
            ratios.append(coverage / run)
            row(name, 1000 * run, ratios[-1])
        row("geometric mean", "", statistics.geometric_mean(ratios))


def programs(target, directory):
    """From start to end, with a warm cache."""
    hello, source = directory / "hello", peers.HERE / "hello.hip"
    rocm.tool("hipcc", "-O3", "-g", f"--offload-arch={target}", source, "-o", hello)
    commands = {"hello world": [hello]}
    if (rocm.ROOT / ROCPRIM_TESTS.lstrip("/")).exists():
        commands["rocPRIM's test_warp_exchange"] = [f"{ROCPRIM_TESTS}/test_warp_exchange"]
    heading(f"Whole programs on {target}", "Program", "run, s", "coverage / run")
    for name, command in commands.items():
        options = [], ["--coverage", directory / "coverage"]
        lines = (under_pumice(target, *command, flags=each) for each in options)
        run, coverage = best_in_turns([partial(program_seconds, line) for line in lines], 4)
        row(name, run, coverage / run)


@click.command()
@click.option("--threads", default=1)
@click.option("--gpu", "target", default=rocm.RDNA)
@click.argument("names", nargs=-1, type=click.Choice(CASES))
def main(threads, target, names):
    with tempfile.TemporaryDirectory() as directory:
        kernels(target, threads, names or CASES, Path(directory))
        programs(target, Path(directory))


if __name__ == "__main__":
    main()
