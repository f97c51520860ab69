"""Warm kernels on Pumice, on PoCL and in plain C: `python -m benchmarks.kernels`."""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.cases import CASES
from benchmarks.tables import best_in_turns, heading, row
from pumice.driver.limits import usable_cpus
from tests import rocm


def warm_up(peer, seconds):
    """Pumice compiles in the background, and perhaps twice. Go on while a kernel speeds up."""
    best, improved_at = peer.ask("run", 1), time.monotonic()
    while time.monotonic() - improved_at < seconds:
        if (took := peer.ask("run", 1)) < 0.8 * best:
            best, improved_at = took, time.monotonic()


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
@click.argument("names", nargs=-1, type=click.Choice(CASES))
def main(threads, targets, rounds, settle, names):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = [peers.pocl(threads), peers.plain(threads, directory)]
        running += [peers.pumice(target, threads) for target in targets]
        for peer in running:
            stack.enter_context(peer)
        heading(
            f"Time as a multiple of PoCL's, with {threads} threads",
            "Kernel",
            "PoCL, ms",
            "plain C",
            *targets,
        )
        table, wrong = [], []
        for name in names or CASES:
            case = CASES[name]()
            initial = peers.load(running, name, case, directory)
            for peer in running[2:]:
                warm_up(peer, settle)
            pocl, *others = best_times(running, rounds)
            table.append([other / pocl for other in others])
            row(name, 1000 * pocl, *table[-1])
            wrong += [] if agree(running, case, initial, directory) else [name]
        row("geometric mean", "", *map(statistics.geometric_mean, zip(*table, strict=True)))
    sys.exit(f"the results differ for {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
