"""Every routine of rocBLAS and rocSOLVER against the host's BLAS and LAPACK: `make algebra`.

It runs inside ROCm 7.2's root, so `pumice check` or `--shuffle` can take the place of `run`:

    PUMICE_ROCM=7.2 pumice run --gpu gfx942 -- scripts/rocm run python3 -m tests.long.algebra
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from fnmatch import fnmatchcase
from functools import cache
from multiprocessing import get_context

from tests.long.algebra import blas, factors, spectra  # noqa: F401  (they register their checks)
from tests.long.algebra.calls import Gpu
from tests.long.algebra.memory import Fault
from tests.long.algebra.problem import Problem
from tests.long.algebra.routines import CHECKS, declared

SIZES = [1, 2, 31, 32, 33, 63, 64, 65, 100, 257]
gpu = cache(Gpu)


def solve(routine, size, seed):
    """What is wrong, if anything, and the largest error in units of n * epsilon."""
    problem = Problem(gpu(), routine, size, seed)
    try:
        CHECKS[routine.library, routine.family](problem)
    except AssertionError as error:
        return f"{error} ({problem.describe()})", 0
    except Fault as error:
        raise Fault(f"{error} ({problem.describe()})") from None
    return None, problem.worst


class Worker:
    """A process with a GPU. A fault spoils it, so the next case gets a new one."""

    def __init__(self):
        self.pool = None

    def solve(self, *case):
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("fork"))
        try:
            return self.pool.submit(solve, *case).result()
        except (Fault, BrokenProcessPool) as error:
            self.pool.kill_workers()
            self.pool = None
            return str(error), 0


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as dpotrf or '?gesvd*'")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--seed", type=int, default=0, help="of the data and the routines' options")
    parser.add_argument("--variants", action="store_true", help="the batched and 64-bit routines")
    return parser.parse_args()


def main():
    options, worker = parse_options(), Worker()
    routines = [
        routine
        for routine in declared()
        if (routine.name != routine.plain_name) == options.variants
        and any(fnmatchcase(routine.name, pattern) for pattern in options.patterns)
    ]
    if unknown := [routine.name for routine in routines if not routine.family]:
        sys.exit(f"There is no check for {', '.join(unknown)}")
    if not routines:
        sys.exit("No routine matches")
    failures = 0
    for routine in routines:
        start, errors = time.monotonic(), []
        for size in options.sizes:
            complaint, error = worker.solve(routine, size, options.seed)
            errors.append(error)
            if complaint:
                failures += 1
                print(f"FAIL {routine.name} at size {size}: {complaint}", flush=True)
        name, seconds = f"{routine.library}_{routine.name}", time.monotonic() - start
        print(f"{name:44} {max(errors):5.2f} n epsilon {seconds:6.1f} s", flush=True)
    print(
        f"{len(routines)} routines, {len(routines) * len(options.sizes)} cases, {failures} failed"
    )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
