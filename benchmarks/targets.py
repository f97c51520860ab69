"""Warm kernels on two targets: `python -m benchmarks.targets`.

It uses the Python API, so it serves a target that the installed ROCm does not know.
"""

import os
import statistics
import sys
import time

import click
import numpy as np

import pumice
from benchmarks.cases import CASES
from benchmarks.peers import SOURCE
from benchmarks.tables import best_in_turns, heading, row


class Launch:
    def __init__(self, gpu, kernel, case):
        workgroups = tuple(np.array(case.grid) // case.workgroup)
        self.gpu, self.launch = gpu, kernel[workgroups, case.workgroup]
        self.arguments = [
            gpu.array(each) if isinstance(each, np.ndarray) else each for each in case.arguments
        ]
        self.seconds()
        self.result = self.arguments[0].numpy().astype(np.float64)

    def seconds(self):
        """Of the CPU's time, which other work on the host disturbs least."""
        start = time.process_time()
        self.launch(*self.arguments)
        self.gpu.synchronize()
        return time.process_time() - start


def agree(first, second, tolerance):
    return first.any() and (np.abs(first - second) <= tolerance * np.abs(first).max()).all()


@click.command()
@click.option("--gpu", "target", default="gfx1250")
@click.option("--against", default="gfx1201")
@click.option("--rounds", default=15)
@click.argument("names", nargs=-1, type=click.Choice(CASES))
def main(target, against, rounds, names):
    os.environ["PUMICE_TIER"] = "compiled"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # no idle thread may spin
    gpus = [pumice.Device(each) for each in (against, target)]
    modules = {gpu: gpu.compile(SOURCE.read_text(), language="opencl") for gpu in gpus}
    heading(f"Time as a multiple of that on {against}", "Kernel", f"{against}, ms", target)
    ratios, wrong = [], []
    for name in names or CASES:
        case = CASES[name]()
        first, second = (Launch(gpu, module[name], case) for gpu, module in modules.items())
        theirs, ours = best_in_turns([first.seconds, second.seconds], rounds)
        ratios.append(ours / theirs)
        row(name, 1000 * theirs, ratios[-1])
        wrong += [] if agree(first.result, second.result, case.tolerance) else [name]
    row("geometric mean", "", statistics.geometric_mean(ratios))
    sys.exit(f"the results differ for {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
