"""Timing peers in turns, and printing the results as Markdown."""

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


def best_in_turns(measures, rounds):
    """The least that each function gives. They take turns, so that all meet the same noise."""
    rows = [[measure() for measure in measures] for _ in range(rounds)]
    return [min(column) for column in zip(*rows, strict=True)]
