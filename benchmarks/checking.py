"""`pumice check` against `pumice run` and Oclgrind: `python -m benchmarks.checking`."""

import statistics
import tempfile
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.cases import CASES
from benchmarks.kernels import best_times
from benchmarks.tables import heading, row
from pumice.driver.limits import usable_cpus

# Oclgrind would take hours over the usual sizes, and more memory than most machines have. It
# crashes on kmeans.
SMALL = {
    "stream": 1 << 18,
    "stencil": 512,
    "matmul": 128,
    "nbody": 1024,
    "transcendental": 1 << 16,
    "sparse": 1 << 14,
    "scan": 1 << 15,
    "hash": 1 << 14,
    "histogram": 1 << 18,
    "divergent": 384,
    "transpose": 528,
    "reduction": 1 << 18,
    "blur": 256,
    "search": 1 << 15,
}


def start(stack, target, threads, processor_time, source=peers.SOURCE):
    """`run` and `check`."""
    commands = "run", "check"
    running = [
        stack.enter_context(peers.pumice(target, threads, e, sources=[source])) for e in commands
    ]
    for peer in running if processor_time else ():
        peer.ask("use_processor_time")
    return running


def lead_over(oclgrind, checker, name, directory):
    peers.load([oclgrind, checker], name, CASES[name](SMALL[name]), directory)
    checker.warm_up(2)
    theirs, ours = best_times([oclgrind, checker], 2)
    return theirs / ours


def time_barriers(target, threads, processor_time, directory):
    heading("A barrier among all workgroups", "Workgroups", "run, ms", "check, ms")
    with ExitStack() as stack:
        source = peers.HERE / "barrier.cl"
        running = start(stack, target, threads, processor_time, source)
        for count in (4 * threads, 32 * threads):
            np.zeros(1, "i4").tofile(arrivals := directory / "arrivals")
            for peer in running:
                peer.ask("load", "meet", [64 * count], [64], [str(arrivals)])
                peer.warm_up(1)
            row(str(count), *(1000 * each for each in best_times(running, 2)))


@click.command()
@click.option("--threads", default=usable_cpus())
@click.option("--gpu", "target", default="gfx1030")
@click.option("--oclgrind/--no-oclgrind", "with_oclgrind", default=True)
@click.option("--processor-time", is_flag=True, help="For a machine that has other work.")
@click.argument("names", nargs=-1, type=click.Choice(CASES))
def main(threads, target, with_oclgrind, processor_time, names):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = start(stack, target, threads, processor_time)
        oclgrind = with_oclgrind and stack.enter_context(peers.oclgrind(threads))
        if oclgrind and processor_time:
            oclgrind.ask("use_processor_time")
        columns = "check / run", "memory / buffers", *["Oclgrind / check"] * with_oclgrind
        heading(f"The checker on {target}, with {threads} threads", "Kernel", "run, ms", *columns)
        table = []
        for name in names or CASES:
            case = CASES[name]()
            running[1].ask("unload")
            before = running[1].ask("resident_bytes")
            peers.load(running, name, case, directory)
            for peer in running:
                peer.warm_up(2)
            buffers = sum(each.nbytes for each in case.arguments if isinstance(each, np.ndarray))
            run, check = best_times(running, 2)
            table.append([check / run, (running[1].ask("resident_bytes") - before) / buffers])
            if oclgrind and name in SMALL:
                table[-1].append(lead_over(oclgrind, running[1], name, directory))
            row(name, 1000 * run, *table[-1])
        means = (statistics.geometric_mean(filter(None, each)) for each in zip_longest(*table))
        row("geometric mean", "", *means)
        time_barriers(target, threads, processor_time, directory)


if __name__ == "__main__":
    main()
