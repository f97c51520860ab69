"""Timing peers in turns, and printing the results as Markdown."""

import os
import subprocess
import time


def row(*cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def seconds_of(command, **options):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options)
    return time.perf_counter() - start


def use_cpus(count):
    """For this process, and those that it starts."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def seconds_in(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_up(measure, seconds):
    """Pumice compiles in the background, and perhaps twice. Go on while a kernel speeds up."""
    best, improved_at = measure(), time.monotonic()
    while time.monotonic() - improved_at < seconds:
        if (took := measure()) < 0.8 * best:
            best, improved_at = took, time.monotonic()


def best_in_turns(measures, rounds):
    """The least that each function gives. They take turns, so that all meet the same noise."""
    rows = [[measure() for measure in measures] for _ in range(rounds)]
    return [min(column) for column in zip(*rows, strict=True)]
