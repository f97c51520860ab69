"""What the Python API costs to import and to keep using: `python -m benchmarks.python_api`."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import pumice
from benchmarks.tables import best_in_turns, heading, row, seconds_of

THREADS, LAUNCHES, STAGES = 4, 100_000, 5
SOURCE = "__global__ void add(float *sum, const float *x) { sum[threadIdx.x] += x[threadIdx.x]; }"


def imports():
    scripts = ["import numpy", "import pumice", "from pumice import Device"]
    times = best_in_turns(
        [partial(seconds_of, [sys.executable, "-c", each]) for each in scripts], 9
    )
    heading("Imports", "Statement", "ms", "Multiple of NumPy's")
    for script, seconds in zip(scripts, times, strict=True):
        row(f"`{script}`", 1000 * seconds, seconds / times[0])


def usage(pid):
    """Resident MB and open files."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, len(list(Path(f"/proc/{pid}/fd").iterdir()))


def driver_pid():
    from pumice.runtime.thunk.nodes import pumice_nodes

    name = os.fsencode(pumice_nodes().root)
    return next(
        path.parent.name
        for path in Path("/proc").glob("[0-9]*/cmdline")
        if name in path.read_bytes()
    )


def soak():
    gpu = pumice.Device()
    add, sums = gpu.compile(SOURCE)["add"], gpu.zeros((THREADS, 64), "f4")

    def work(thread):
        stream, total = gpu.stream(), sums[thread]
        for n in range(LAUNCHES // THREADS // STAGES):
            x = (
                gpu.array(np.ones(64 + n % 7 * 1000, "f4"))
                if n % 100
                else gpu.array(np.ones(1 << 19, "f4"))
            )
            add[1, 64](total, x, stream=stream)
        stream.synchronize()

    columns = "Launches", "µs each", "Process, MB", "Its files", "Driver, MB", "Its files"
    heading(f"Launches that each allocate, from {THREADS} threads", *columns)
    with ThreadPoolExecutor(THREADS) as threads:
        for stage in range(1, STAGES + 1):
            start = time.perf_counter()
            list(threads.map(work, range(THREADS)))
            each = (time.perf_counter() - start) / (LAUNCHES // STAGES)
            row(stage * LAUNCHES // STAGES, 1e6 * each, *usage("self"), *usage(driver_pid()))
    assert (sums.numpy() == LAUNCHES // THREADS).all()


if __name__ == "__main__":
    imports()
    soak()
