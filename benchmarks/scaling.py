"""Compute-bound kernels on all cores against one: `python -m benchmarks.scaling`.

It needs no ROCm. The code objects are kept in build/, so that another machine needs no clang.
"""

import hashlib
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import pumice
from benchmarks import cases, peers
from benchmarks.tables import best_in_turns, heading, row
from pumice.driver.limits import usable_cpus
from pumice.native import processor
from tests import rocm

SIZES = {"nbody": 16384, "hash": 1 << 24, "matmul": 1024, "kmeans": 1 << 21}
ROUNDS = 5


def case_of(name):
    return cases.CASES[name](SIZES.get(name, 1 << 26))  # streaming must not fit in a cache


def code_path(target):
    source = peers.SOURCE.read_text()
    path = (
        rocm.CHECKOUT / f"build/kernels/{hashlib.sha256(source.encode()).hexdigest()[:8]}.{target}"
    )
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pumice.Device(target).compile(source, language="opencl").code_object)
    return path


def serve(path, name):
    """Answer each line with the time of one launch, as host.py does."""
    gpu, case = pumice.Device(), case_of(name)
    arguments = [
        gpu.array(each) if isinstance(each, np.ndarray) else each for each in case.arguments
    ]
    launch = gpu.load(path)[name][tuple(np.floor_divide(case.grid, case.workgroup)), case.workgroup]
    for _ in sys.stdin:
        start = time.perf_counter()
        launch(*arguments)
        gpu.synchronize()
        print(json.dumps(time.perf_counter() - start), flush=True)


def peer(target, name, threads):
    run = [*rocm.PUMICE, "run", "--gpu", target, "--threads", threads, "--"]
    return peers.Peer([*run, sys.executable, "-m", "benchmarks.scaling", code_path(target), name])


def speed_ups(target, name):
    """That of one process with all cores, and that of one for each core, side by side.

    Those share nothing, so they show what the machine allows: its clock may drop as more cores
    work, or they may share units and caches.
    """
    count = usable_cpus()
    with ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        many = stack.enter_context(peer(target, name, count))
        many.warm_up(1.5)
        singles = [stack.enter_context(peer(target, name, 1)) for _ in range(count)]

        def side_by_side():
            times = pool.map(lambda each: each.ask("run"), singles)
            return statistics.harmonic_mean(times) / count

        side_by_side()
        measures = [*(partial(each.ask, "run") for each in (singles[0], many, many)), side_by_side]
        slow, *quick, apart = best_in_turns(measures, ROUNDS)
    return slow / min(quick), slow / apart


@contextmanager
def plain(name, *counts):
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        running = [stack.enter_context(peers.plain(each, Path(directory))) for each in counts]
        peers.load(running, name, case_of(name), Path(directory))
        yield [partial(each.ask, "run", 1) for each in running]


def plain_speed_up(name):
    with plain(name, 1, usable_cpus()) as measures:
        slow, quick = best_in_turns(measures, ROUNDS)
    return slow / quick


def bandwidth(target):
    with plain("stream", usable_cpus()) as theirs, peer(target, "stream", usable_cpus()) as ours:
        ours.warm_up(1.5)
        in_c, in_pumice = best_in_turns([*theirs, partial(ours.ask, "run")], 4 * ROUNDS)
    return in_c / in_pumice


def main():
    machine = f"{usable_cpus()} threads of {processor()['model name']}"
    heading(f"{machine}, as a multiple of one's speed", "", *SIZES)
    for target in rocm.TARGETS:
        together, apart = zip(*(speed_ups(target, name) for name in SIZES), strict=True)
        row(target, *together)
        row("as separate processes", *apart)
    row("plain C", *map(plain_speed_up, SIZES))
    heading("Streaming, as a multiple of plain C's bandwidth", *rocm.TARGETS)
    row(*map(bandwidth, rocm.TARGETS))


if __name__ == "__main__":
    serve(*sys.argv[1:]) if sys.argv[1:] else main()
