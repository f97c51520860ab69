"""Warm kernels against Intel's OpenCL, PoCL and plain C: `python -m benchmarks.kernels`."""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.applications import APPLICATIONS
from benchmarks.cases import CASES
from benchmarks.tables import best_in_turns, heading, row
from pumice.driver.limits import usable_cpus
from tests import rocm

KERNELS = CASES | APPLICATIONS


def best_times(running, rounds):
    return best_in_turns([partial(best_of_two, peer) for peer in running], rounds)


def best_of_two(peer):
    return min(peer.ask("run", 1) for _ in range(2))


def agree(running, case, initial, directory):
    results = []
    for peer in running:
        peer.ask("result", initial, str(directory / "result"))
        results.append(
            np.fromfile(directory / "result", case.arguments[0].dtype).astype(np.float64)
        )
    limit = case.tolerance * np.abs(results[0]).max()
    return results[0].any() and all((np.abs(each - results[0]) <= limit).all() for each in results)


@click.command()
@click.option("--threads", default=usable_cpus())
@click.option("--gpu", "targets", multiple=True, default=rocm.TARGETS)
@click.option("--rounds", default=5)
@click.option("--settle", default=2.0, help="Seconds without a speed-up that end the warm-up.")
@peers.avx2_option
@click.argument("names", nargs=-1, type=click.Choice(KERNELS))
def main(threads, targets, rounds, settle, names):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        emulated = [peers.pumice(target, threads) for target in targets]
        opencl = [peers.intel(threads), peers.pocl(threads), *emulated]
        everyone = [
            stack.enter_context(each) for each in (*opencl, peers.plain(threads, directory))
        ]
        title = f"Time as a multiple of Intel's, with {threads} threads"
        heading(title, "Kernel", "Intel, ms", "PoCL", *targets, "plain C")
        table, wrong = [], []
        for name in names or KERNELS:
            case, running = KERNELS[name](), everyone if name in CASES else opencl
            initial = peers.load(running, name, case, directory)
            for peer in emulated:
                peer.warm_up(settle)
            intel, *others = best_times(running, rounds)
            ratios = [other / intel for other in others]
            row(name, 1000 * intel, *ratios)
            table.append(ratios[: len(opencl) - 1])
            wrong += [] if agree(running, case, initial, directory) else [name]
        row("geometric mean", "", *map(statistics.geometric_mean, zip(*table, strict=True)))
        to_faster = ([each / min(1, pocl) for each in ours] for pocl, *ours in table)
        row("worst, against the faster peer", "", "", *map(max, zip(*to_faster, strict=True)))
    sys.exit(f"the results differ for {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
