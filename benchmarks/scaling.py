"""Compute-bound kernels on all cores against one: `python -m benchmarks.scaling`.

It needs no ROCm. The code objects are kept in build/, so that another machine needs no clang.
"""

import hashlib
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import pumice
from benchmarks import cases, peers
from benchmarks.kernels import warm_up
from benchmarks.tables import best_in_turns, heading, row
from pumice.driver.limits import usable_cpus
from pumice.native import processor
from tests import rocm

SIZES = {"nbody": 16384, "hash": 1 << 24, "matmul": 1024, "kmeans": 1 << 21}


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
    gpu, case = pumice.Device(), cases.CASES[name](SIZES[name])
    arguments = [
        gpu.array(each) if isinstance(each, np.ndarray) else each for each in case.arguments
    ]
    launch = gpu.load(path)[name][tuple(np.floor_divide(case.grid, case.workgroup)), case.workgroup]
    for _ in sys.stdin:
        start = time.perf_counter()
        launch(*arguments)
        gpu.synchronize()
        print(json.dumps(time.perf_counter() - start), flush=True)


def speed_up(target, name):
    def peer(threads):
        run = [*rocm.PUMICE, "run", "--gpu", target, "--threads", threads, "--"]
        return peers.Peer(
            [*run, sys.executable, "-m", "benchmarks.scaling", code_path(target), name]
        )

    with peer(usable_cpus()) as many:
        warm_up(many, 1.5)
        with peer(1) as one:
            slow, quick = best_in_turns([partial(each.ask, "run") for each in (one, many)], 10)
    return slow / quick


def plain_speed_up(name):
    """What the machine allows: its clock may drop as more cores work, or they may share units."""
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        counts, place = (1, usable_cpus()), Path(directory)
        running = [stack.enter_context(peers.plain(threads, place)) for threads in counts]
        peers.load(running, name, cases.CASES[name](SIZES[name]), place)
        slow, quick = best_in_turns([partial(each.ask, "run", 1) for each in running], 5)
    return slow / quick


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(*sys.argv[1:])
    else:
        title = (
            f"{usable_cpus()} threads of {processor()['model name']}, as a multiple of one's speed"
        )
        heading(title, "", *SIZES)
        for target in rocm.TARGETS:
            row(target, *(speed_up(target, name) for name in SIZES))
        row("plain C", *map(plain_speed_up, SIZES))
