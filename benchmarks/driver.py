"""How the driver scales, its cost when idle, and cold starts: `python -m benchmarks.driver`."""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean

import click

from benchmarks import peers
from benchmarks.overheads import build, numbers, proportional_megabytes, under_pumice
from benchmarks.tables import best_in_turns, heading, row
from tests import rocm

TARGET, IDLE_SECONDS, COLD_RUNS = "gfx1030", 10, 16


def scaling(directory):
    heading("Ten times as many", "", "Count", "ms", "Multiple of the time")
    program, code = build("driver", directory), directory / "driver.co"
    flags = ["--genco", "-std=c++17", f"--offload-arch={TARGET}"]
    rocm.tool("hipcc", *flags, peers.HERE / "driver.hip", "-o", code)

    def seconds(what, count, runs):
        command = ["env", "GPU_MAX_HW_QUEUES=1000", program, what, count, code]
        command = under_pumice(TARGET, *command, flags=["--vram", "64G"])
        return fmean(numbers(command)[0] for _ in range(runs))

    for what, count in (("allocations", 500), ("queues", 50), ("kernels", 80)):
        # Both sides do the same work, or the shorter one would gain from a machine's fast moments.
        sides = [partial(seconds, what, count, runs=10), partial(seconds, what, 10 * count, runs=1)]
        few, many = best_in_turns(sides, 5)
        row(what, count, 1000 * few, many / few)


def cpu_seconds(pid):
    """Of a process and all below it."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    own = sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
    children = " ".join((task / "children").read_text() for task in tasks).split()
    return own + sum(map(cpu_seconds, children))


def idle(directory):
    heading("An idle program, with its driver", "", "% of a core")
    command = under_pumice(TARGET, build("driver", directory), "idle", IDLE_SECONDS + 3)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        time.sleep(1)
        before = cpu_seconds(run.pid)
        time.sleep(IDLE_SECONDS)
        row(TARGET, 100 * (cpu_seconds(run.pid) - before) / IDLE_SECONDS)


def cold_runs(directory):
    heading(f"{COLD_RUNS} runs, each with an empty cache", "", "s", "CPU s", "Most memory, MB")
    command = under_pumice(TARGET, build("hello", directory))

    def together(names):
        """The most memory that they take."""
        runs = [
            subprocess.Popen(
                command,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PUMICE_CACHE_DIR": str(directory / name)},
            )
            for name in names
        ]
        most = 0
        while running := [run.pid for run in runs if run.poll() is None]:
            with suppress(OSError):
                most = max(most, sum(map(proportional_megabytes, running)))
            with suppress(subprocess.TimeoutExpired):
                runs[-1].wait(2) if runs[-1].pid in running else time.sleep(0.2)
        assert not any(run.returncode for run in runs)
        return most

    for title, batches in (
        ("One after another", [[f"alone-{n}"] for n in range(COLD_RUNS)]),
        ("At once", [[f"together-{n}" for n in range(COLD_RUNS)]]),
    ):
        start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        most = max(map(together, batches))
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        row(title, time.perf_counter() - start, used, round(most))


SECTIONS = {each.__name__: each for each in (scaling, idle, cold_runs)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(SECTIONS))
def main(names):
    with tempfile.TemporaryDirectory() as directory:
        for name in names or SECTIONS:
            SECTIONS[name](Path(directory))


if __name__ == "__main__":
    main()
