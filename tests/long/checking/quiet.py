"""Random kernels, which are correct, under `pumice check`: `python -m tests.long.checking.quiet`.

The targets take turns, a batch each.
"""

import sys
import tempfile
from pathlib import Path

import click

from tests.fuzz.campaign import BATCH, Batch
from tests.long.checking.launches import findings_of

TARGETS = ["gfx90a", "gfx1030", "gfx942", "gfx1100", "gfx1201", "gfx908", "gfx1010", "gfx950"]


@click.command(help=__doc__)
@click.option("--kernels", default=2000, type=click.IntRange(1))
@click.option("--first", default=0, help="The first batch's number.")
@click.option("--gpu", "targets", multiple=True, default=TARGETS)
@click.option("--keep", type=Path, help="Where to keep and reuse what is built.")
def main(kernels, first, targets, keep):
    count, numbers = 0, range(first, first + -(-kernels // BATCH))
    with tempfile.TemporaryDirectory() as temporary:
        directory = (keep or Path(temporary)).absolute()
        directory.mkdir(exist_ok=True)
        for turn, target in enumerate(targets[: len(numbers)]):
            files = [Batch(directory, n).code_object(target) for n in numbers[turn :: len(targets)]]
            for each in findings_of(target, "whole", "kernel", files):
                count += 1
                print(f"{each['kernel']}+{each['offset']:#x}: {each['kind']}: {each['message']}")
            print(f"{target}: {BATCH * len(files)} kernels", flush=True)
    print(f"{count} findings in {BATCH * len(numbers)} kernels")
    sys.exit(count > 0)


if __name__ == "__main__":
    main()
