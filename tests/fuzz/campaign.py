"""Random kernels on Pumice against the same source on the host: `python -m tests.fuzz.campaign`."""

import re
import sys
import tempfile
from pathlib import Path

import click

from tests import rocm
from tests.fuzz.generator import Kernel

HERE = Path(__file__).parent
BATCH = 25
STRICT = ["-std=c++17", "-ffp-contract=off", "-w", f"-I{HERE}"]


def build_runner(runner):
    flags = ["-std=c++17", "-w", "-O1", "--offload-arch=gfx1030"]
    rocm.tool("hipcc", *flags, HERE / "runner.cpp", "-o", runner)
    return runner


class Batch:
    """Its number picks the optimisation level and, where there is a choice, the wave size."""

    def __init__(self, directory, number, count=BATCH):
        self.number, self.first, self.count = number, number * BATCH, count
        self.source = directory / f"batch{number}.cpp"
        kernels = (Kernel(self.first + n).source() for n in range(count))
        self.source.write_text('#include "prelude.h"\n' + "\n".join(kernels))
        self.library = self.source.with_suffix(".so")
        host = ["-O0", "-shared", "-fPIC", "-Xclang", "-ffloat16-excess-precision=none"]
        rocm.tool("clang++-17", *STRICT, *host, self.source, "-o", self.library)

    def code_object(self, target):
        path = self.source.with_suffix(f".{target}")
        if not path.exists():
            flags = [
                "-x",
                "hip",
                "--cuda-device-only",
                "--no-gpu-bundle-output",
                "-nogpuinc",
                "-nogpulib",
            ]
            flags += [f"--offload-arch={target}", "-O1" if self.number % 5 == 4 else "-O3"]
            flags += ["-mwavefrontsize64"] * (self.number % 3 == 1)
            rocm.tool("clang++-17", *STRICT, *flags, self.source, "-o", path)
        return path

    def opcodes(self, target):
        listing = rocm.tool("llvm-objdump-22", "-d", self.code_object(target))
        return set(re.findall(r"^\t([a-z]\w+?)(?:_e32|_e64|_sdwa|_dpp)?\s", listing, re.MULTILINE))

    def differences(self, runner, target, environment, timeout=600):
        """What went wrong; nothing if every kernel gave the host's results."""
        files = self.code_object(target), self.library
        result = rocm.on_gpu(
            target, runner, *files, self.first, self.count, environment=environment, timeout=timeout
        )
        is_right = result.returncode == 0 and result.stdout == f"{self.count} checks, 0 failed\n"
        return "" if is_right else f"{result.stdout}{result.stderr}status {result.returncode}"


@click.command()
@click.option("--kernels", default=2000, help="How many to generate.")
@click.option("--first", default=0, help="The first batch's number.")
@click.option("--gpu", "targets", multiple=True, default=rocm.TARGETS)
@click.option(
    "--tier", "tiers", multiple=True, default=list(rocm.TIERS), type=click.Choice(rocm.TIERS)
)
@click.option("--keep", type=click.Path(path_type=Path), help="Where to leave the sources.")
def main(kernels, first, targets, tiers, keep):
    opcodes, failures = {target: set() for target in targets}, 0
    with tempfile.TemporaryDirectory() as temporary:
        directory = (keep or Path(temporary)).absolute()
        directory.mkdir(exist_ok=True)
        runner = build_runner(directory / "runner")
        for done in range(0, kernels, BATCH):
            batch = Batch(directory, first + done // BATCH, min(BATCH, kernels - done))
            for target in targets:
                opcodes[target] |= batch.opcodes(target)
                for tier in tiers:
                    environment = rocm.TIERS[tier] | {"PUMICE_CACHE_DIR": f"{temporary}/cache"}
                    if wrong := batch.differences(runner, target, environment):
                        failures += 1
                        print(f"batch {batch.number}, {target}, {tier}:\n{wrong}")
            print(f"{done + batch.count} kernels, {failures} failed runs", flush=True)
    for target, names in opcodes.items():
        print(f"\n{target}: {len(names)} opcodes: {' '.join(sorted(names))}")
    sys.exit(failures > 0 or kernels <= 0)


if __name__ == "__main__":
    main()
