"""Triton's AMD builds against its NVIDIA builds, on the same CUDA tensors. `nvidia.py` runs it.

As an autotuner would, each side takes the best of a few configurations. A launch through Pumice
waits for its kernel, so kernels are timed by the card's clock, and launches apart from them.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import triton

import pumice.triton
from benchmarks import triton_kernels
from benchmarks.tables import best_in_turns, heading, row

TOLERANCE = 2e-3  # of the largest result; the sides round to f16 after different sums


class Case(NamedTuple):
    kernel: triton.JITFunction
    grid: Callable[[dict], tuple[int, ...]]
    arguments: list  # the first is the result
    native: list[dict]
    amd: list[dict]


def halves(*shape):
    return torch.randn(shape, dtype=torch.float16, device="cuda")


def configurations(names, *rows):
    return [dict(zip(names.split(), each, strict=True)) for each in rows]


def matmul(n=4096):
    tiles = partial(configurations, "ROWS COLUMNS DEPTH num_warps num_stages")
    small_instructions = [
        each | {"matrix_instr_nonkdim": 16}
        for each in tiles((128, 128, 32, 4, 2), (128, 64, 64, 4, 2))
    ]
    return Case(
        triton_kernels.matmul,
        lambda chosen: (n // chosen["ROWS"] * n // chosen["COLUMNS"],),
        [halves(n, n), halves(n, n), halves(n, n), n, n, n],
        tiles((128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (128, 128, 64, 8, 4)),
        tiles((128, 128, 32, 4, 2)) + small_instructions,
    )


def attention(heads=32, length=4096, width=64):
    tiles = partial(configurations, "ROWS COLUMNS num_warps num_stages")
    tensors = [halves(heads, length, width) for _ in range(4)]
    return Case(
        triton_kernels.attention,
        lambda chosen: (length // chosen["ROWS"], heads),
        [*tensors, length, math.log2(math.e) / math.sqrt(width), width],
        tiles((128, 64, 8, 3), (128, 128, 8, 3), (64, 64, 4, 3)),
        tiles((128, 32, 4, 2), (64, 64, 4, 1)),
    )


def layer_norm(rows=16384, length=4096):
    warps = configurations("num_warps", [2], [4], [8])
    tensors = [halves(rows, length), halves(rows, length), halves(length), halves(length)]
    arguments = [*tensors, length, length]
    return Case(triton_kernels.layer_norm, lambda _: (rows,), arguments, warps, warps)


CASES = {"triton-matmul": matmul, "triton-attention": attention, "triton-layer-norm": layer_norm}


def host_seconds(launch):
    torch.cuda.synchronize()
    start = time.perf_counter()
    launch()
    torch.cuda.synchronize()
    return time.perf_counter() - start


class Side:
    """One build of a case, in each of its configurations."""

    def __init__(self, case, driver, choices):
        self.driver, self.case = driver, case
        self.first_launch, self.results = 0.0, []
        triton.runtime.driver.set_active(driver)
        for chosen in choices:
            case.kernel.warmup(*case.arguments, grid=case.grid, **chosen)
            case.arguments[0].fill_(math.nan)
            self.first_launch = max(self.first_launch, host_seconds(partial(self.launch, chosen)))
            self.results.append(case.arguments[0].float())
        self.best = min(choices, key=self.seconds)

    def launch(self, chosen):
        triton.runtime.driver.set_active(self.driver)
        self.case.kernel[self.case.grid](*self.case.arguments, **chosen)

    def seconds(self, chosen=None):
        """The shortest of a few launches."""
        activities = [torch.profiler.ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=activities, acc_events=True) as profile:
            for _ in range(5):
                self.launch(chosen or self.best)
            torch.cuda.synchronize()
        names = "run", self.case.kernel.__name__
        times = [each.device_time for each in profile.events() if each.name in names]
        if not times:
            raise SystemExit("a kernel ran on the CPU")
        return 1e-6 * min(times)


def agree(native, others):
    expected = native.results[0]
    errors = ((result - expected).abs().max() for side in others for result in side.results)
    return all(error <= TOLERANCE * expected.abs().max() for error in errors)


def compare(names, targets, rounds):
    """The kernels whose results differ."""
    drivers, wrong = [triton.runtime.driver.active], []
    for target in targets:
        pumice.triton.use(target, backend="cuda")
        drivers.append(triton.runtime.driver.active)
    columns = "Kernel", "Native, ms", *targets, "First launch, s"
    heading("Speed, in percent of Triton's build for NVIDIA", *columns)
    for name in names:
        case = CASES[name]()
        native = Side(case, drivers[0], case.native)
        others = [Side(case, driver, case.amd) for driver in drivers[1:]]
        wrong += [] if agree(native, others) else [name]
        fastest, *times = best_in_turns([side.seconds for side in (native, *others)], rounds)
        shares = (100 * fastest / each for each in times)
        row(name, 1000 * fastest, *shares, max(side.first_launch for side in others))

    heading("Triton's overhead", "", "CUDA", *targets)
    case = layer_norm(rows=1)
    sides = [Side(case, driver, case.native[:1]) for driver in drivers]
    launches = [partial(host_seconds, partial(side.launch, side.best)) for side in sides]
    row("launch and wait, µs", *(1e6 * each for each in best_in_turns(launches, 20 * rounds)))
    return wrong
