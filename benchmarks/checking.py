"""`pumice check` against `pumice run` and Oclgrind: `python -m benchmarks.checking`."""

import math
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.cases import CASES
from benchmarks.kernels import best_times, warm_up
from benchmarks.tables import heading, row
from pumice.driver.config import usable_cpus

SAMPLE = 8  # Oclgrind would take hours, so it runs about this many workgroups, and that is scaled


def oclgrind_time(peer, name, case, directory):
    counts = [size // step for size, step in zip(case.grid, case.workgroup, strict=True)]
    kept = [min(counts[0], SAMPLE), *[1] * len(counts[1:])]
    grid = [count * step for count, step in zip(kept, case.workgroup, strict=True)]
    peers.load([peer], name, case._replace(grid=grid), directory)
    sample = peer.ask("run", 1)
    # What a launch costs whatever its size, mostly for the buffers' shadows, is not scaled.
    peers.load([peer], name, case._replace(grid=case.workgroup), directory)
    one = peer.ask("run", 1)
    each = max(sample - one, 0) / max(kept[0] - 1, 1)
    return one + each * (math.prod(counts) - 1)


@click.command()
@click.option("--threads", default=usable_cpus())
@click.option("--gpu", "target", default="gfx1030")
@click.option("--oclgrind/--no-oclgrind", "with_oclgrind", default=True)
@click.argument("names", nargs=-1, type=click.Choice(CASES))
def main(threads, target, with_oclgrind, names):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = [
            stack.enter_context(peers.pumice(target, threads, each)) for each in ("run", "check")
        ]
        oclgrind = with_oclgrind and stack.enter_context(peers.oclgrind(threads))
        columns = "check / run", "memory / buffers", *["Oclgrind / check"] * with_oclgrind
        heading(f"The checker on {target}, with {threads} threads", "Kernel", "run, ms", *columns)
        table = []
        for name in names or CASES:
            case = CASES[name]()
            running[1].ask("unload")
            before = running[1].ask("resident_bytes")
            peers.load(running, name, case, directory)
            for peer in running:
                warm_up(peer, 2)
            buffers = sum(each.nbytes for each in case.arguments if isinstance(each, np.ndarray))
            run, check = best_times(running, 2)
            table.append([check / run, (running[1].ask("resident_bytes") - before) / buffers])
            if oclgrind:
                table[-1].append(oclgrind_time(oclgrind, name, case, directory) / check)
            row(name, 1000 * run, *table[-1])
        row("geometric mean", "", *map(statistics.geometric_mean, zip(*table, strict=True)))


if __name__ == "__main__":
    main()
