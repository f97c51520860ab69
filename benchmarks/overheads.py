"""Launches, copies, scaling and start-up, each against a peer: `python -m benchmarks.overheads`."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.cases import Case
from benchmarks.tables import best_in_turns, heading, row, seconds_of
from pumice.driver.limits import usable_cpus
from tests import rocm

ROCPRIM_TESTS = "/usr/libexec/rocm/librocprim-tests"
# These scan over 10¹² elements, which takes an hour and would hide the time that compiling takes.
BUT_THE_HUGE = "--gtest_filter=-*LargeIndices*"


def under_pumice(target, *command, flags=()):
    return [
        *rocm.PUMICE,
        "run",
        "--gpu",
        target,
        *map(str, flags),
        "--",
        *rocm.ROCM,
        *map(str, command),
    ]


def numbers(command):
    return [float(word) for word in subprocess.check_output(command).split()]


def build(name, directory):
    if not (directory / name).exists():
        targets = (f"--offload-arch={target}" for target in rocm.TARGETS)
        rocm.tool(
            "hipcc",
            "-std=c++17",
            "-O3",
            *targets,
            peers.HERE / f"{name}.hip",
            "-o",
            directory / name,
        )
    return directory / name


def launches(directory):
    heading("An empty kernel, launched and waited for", "", "µs", "Multiple of PoCL's")
    with ExitStack() as stack:
        running = [
            peers.pocl(usable_cpus()),
            *(peers.pumice(each, usable_cpus()) for each in rocm.TARGETS),
        ]
        peers.load(
            map(stack.enter_context, running), "empty", Case((64,), (64,), [np.zeros(1)]), directory
        )
        times = best_in_turns([partial(peer.ask, "run", 2000) for peer in running], 7)
    for name, seconds in zip(["PoCL", *rocm.TARGETS], times, strict=True):
        row(name, 1e6 * seconds, seconds / times[0])


def grids(directory):
    heading("2 million workgroups against 200,000", "", "Multiple of the time", "More memory, MB")
    for target in rocm.TARGETS:
        commands = [
            under_pumice(target, build("hello", directory), count) for count in (200_000, 2_000_000)
        ]
        small, large = best_in_turns([partial(numbers, each) for each in commands], 4)
        row(target, large[0] / small[0], (large[1] - small[1]) / 1024)


def copies(directory):
    heading(
        "hipMemcpy's bandwidth, as a multiple of memcpy's", "", "To device", "On device", "To host"
    )
    for target in rocm.TARGETS:
        plain, *others = numbers(under_pumice(target, build("copies", directory)))
        row(target, *(plain / each for each in others))


def proportional_megabytes(pid):
    """Of a process and all below it. Pages that several share are counted once."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return own + sum(map(proportional_megabytes, children.split()))


def start_up(directory):
    heading("A HIP hello world, warm", "", "ms", "Multiple of `import numpy`", "All processes, MB")
    for target in rocm.TARGETS:
        command = under_pumice(target, build("hello", directory))
        peer = [sys.executable, "-c", "import numpy"]
        ours, theirs = best_in_turns([partial(seconds_of, each) for each in (command, peer)], 9)
        with subprocess.Popen(
            [*command, "1", "stay"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as run:
            run.stdout.readline()
            row(target, 1000 * ours, ours / theirs, proportional_megabytes(run.pid))


def cold_cache(directory):
    subprocess.run(
        [rocm.ROCM[0], "install", "librocprim-tests"], check=True, stdout=subprocess.DEVNULL
    )
    cache = directory / "cache"

    def from_cold(measure):
        shutil.rmtree(cache, ignore_errors=True)
        return measure()

    heading("rocPRIM's tests", "", "Warm, s", "Cold, as a multiple")
    for target in rocm.TARGETS:
        for test, rounds in ("test_block_scan", 5), ("test_device_scan", 1):
            command = under_pumice(target, f"{ROCPRIM_TESTS}/{test}", BUT_THE_HUGE)
            warm = partial(seconds_of, command, env=os.environ | {"PUMICE_CACHE_DIR": str(cache)})
            first, again = best_in_turns([partial(from_cold, warm), warm], rounds)
            row(f"{target}, {test}", again, first / again)


SECTIONS = {each.__name__: each for each in (launches, grids, copies, start_up, cold_cache)}


@click.command()
@peers.avx2_option
@click.argument("names", nargs=-1, type=click.Choice(SECTIONS))
def main(names):
    with tempfile.TemporaryDirectory() as directory:
        for name in names or SECTIONS:
            SECTIONS[name](Path(directory))


if __name__ == "__main__":
    main()
