"""Triton's matmul and attention against PyTorch's bf16: `python -m benchmarks.tiles`."""

import math
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import click
import torch

import pumice.triton
from benchmarks import triton_kernels
from benchmarks.tables import best_in_turns, heading, row, seconds_in, use_cpus, warm_up
from pumice.driver.limits import usable_cpus

TOLERANCE = 2e-3  # of the largest result


def matmul(dtype, size):
    a, b, c = (torch.randn(size, size).to(dtype) for _ in range(3))
    launch = triton_kernels.matmul[(size // 128) ** 2,]
    return torch.matmul, (a, b), c, lambda: launch(c, a, b, size, size, size, 128, 128, 32)


def attention(dtype, size, heads=4, width=64):
    q, k, v, out = (torch.randn(1, heads, size, width).to(dtype) for _ in range(4))
    launch, scale = triton_kernels.attention[size // 128, heads], math.log2(math.e) / width**0.5
    theirs = torch.nn.functional.scaled_dot_product_attention
    return theirs, (q, k, v), out, lambda: launch(out, q, k, v, size, scale, width, 128, 64)


def measure(target, case, dtype, size, settle):
    """The seconds of PyTorch and of Pumice, and whether they agree."""
    pumice.triton.use(target)
    torch.manual_seed(0)
    theirs, inputs, result, ours = case(getattr(torch, dtype), size)
    narrow = [each.bfloat16() for each in inputs]

    def after_a_rest(work):
        time.sleep(0.2)  # idle threads spin for a while
        return min(seconds_in(work) for _ in range(3))

    warm_up(lambda: seconds_in(ours), settle)
    times = best_in_turns(
        [lambda: after_a_rest(lambda: theirs(*narrow)), lambda: after_a_rest(ours)], 2
    )
    expected = theirs(*(each.float() for each in inputs))
    error = (result - expected).abs().max() / expected.abs().max()
    return *times, bool(error < TOLERANCE * (8 if dtype == "bfloat16" else 1))


@click.command()
@click.option("--threads", default=usable_cpus())
@click.option("--gpu", "targets", multiple=True, default=["gfx1100", "gfx942"])
@click.option("--dtype", type=click.Choice(["float16", "bfloat16"]), default="float16")
@click.option("--size", default=2048)
@click.option("--settle", default=8.0, help="Seconds without a speed-up that end the warm-up.")
def main(threads, targets, dtype, size, settle):
    use_cpus(threads)
    title = f"Time as a multiple of PyTorch's in bf16, with {threads} threads"
    heading(title, "Kernel", "PyTorch, ms", *targets)
    table, wrong = [], []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for case in (matmul, attention):
            jobs = [pool.submit(measure, each, case, dtype, size, settle) for each in targets]
            theirs, ours, agreements = zip(*(job.result() for job in jobs), strict=True)
            table.append([each / min(theirs) for each in ours])
            row(case.__name__, 1000 * min(theirs), *table[-1])
            wrong += [] if all(agreements) else [case.__name__]
    row("geometric mean", "", *map(statistics.geometric_mean, zip(*table, strict=True)))
    sys.exit(f"the results differ for {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
