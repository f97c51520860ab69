"""Random kernels on Pumice against the same source on the host: `python -m tests.fuzz.campaign`."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from pumice.binary.code_object import CodeObject
from pumice.compiler import clang
from pumice.driver.limits import usable_cpus
from pumice.isa.targets import find_target
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine, Source
from tests.fuzz.generator import Kernel
from tests.rocm import TARGETS, TIERS

HERE = Path(__file__).parent
BATCH = 25
STRICT = ["-std=c++17", "-ffp-contract=off", "-w", f"-I{HERE}"]
# With no width, the code is for this host.
WIDTHS = {"host": "", "128": "x86-64-v2", "256": "x86-64-v3"}


class Batch:
    """Its number picks the optimisation level and, where there is a choice, the wave size.

    Both sides are built by the bundled clang: Debian's clang 17 miscompiles one kernel in sixty.
    """

    def __init__(self, directory, number, count=BATCH):
        self.number, self.count = number, count
        self.source = directory / f"batch{number}.cpp"
        if not self.source.exists():
            kernels = (Kernel(number * BATCH + n).source() for n in range(count))
            self.source.write_text('#include "prelude.h"\n' + "\n".join(kernels))

    @property
    def library(self):
        """For the host."""
        path = self.source.with_suffix(".so")
        if not path.exists():
            host = ["-O0", "-fPIC", "-Xclang", "-ffloat16-excess-precision=none"]
            self.build("clang", *STRICT, *host, "-c", self.source, "-o", f"{self.source}.o")
            self.build("cc", "-shared", "-s", f"{self.source}.o", "-o", path)
        return path

    def build(self, *command):
        clang.run(*command, directory=self.source.parent)

    def code_object(self, target):
        path = self.source.with_suffix(f".{target}")
        if not path.exists():
            has_wide_waves = 64 in find_target(target).wave_sizes
            size = ["-mwavefrontsize64"] * (has_wide_waves and self.number % 3 == 1)
            hip = [
                "-x",
                "hip",
                f"--offload-arch={target}",
                "--cuda-device-only",
                "-nogpuinc",
                "-nogpulib",
                "-fno-gpu-flush-denormals-to-zero",  # which gfx803 would otherwise do
            ]
            level = "-O1" if self.number % 5 == 4 else "-O3"
            # Through IR: LLVM 22 reads a small 64-bit literal in assembly as the high half.
            front = [*STRICT, *hip, *size, level, "-emit-llvm", "-S"]
            back = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", *size, level]
            back += ["-ffp-contract=off", "-Xclang", "-disable-llvm-optzns", "-c"]
            self.build("clang", *front, self.source, "-o", f"{path}.ll")
            self.build("clang", *back, f"{path}.ll", "-o", f"{path}.o")
            self.build("ld.lld", "-shared", f"{path}.o", "-o", path)
        return path

    def opcodes(self, target):
        """Those that the kernels' control flow reaches, calls aside."""
        code, names = CodeObject(self.code_object(target).read_bytes()), set()
        for kernel in code.kernels.values():
            entry = kernel.address + kernel.descriptor.entry_offset
            text, machine = code.segment_at(entry), Machine(target, kernel.descriptor.wave_size)
            unit = Unit(
                Source(machine, bytes(text.data), entry - text.address, kernel.descriptor.mode)
            )
            names |= {each.form.name for block in unit.blocks for each in block.instructions}
        return names

    def differences(self, target, environment, timeout=600):
        """What went wrong; nothing if every kernel gave the host's results."""
        command = [
            sys.executable,
            HERE / "runner.py",
            target,
            self.code_object(target),
            self.library,
        ]
        result = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout
        )
        is_right = (result.returncode, result.stdout) == (0, f"ran {self.count}\n")
        return "" if is_right else f"{result.stdout}{result.stderr}status {result.returncode}"


@click.command()
@click.option("--kernels", default=2000, type=click.IntRange(1), help="How many to generate.")
@click.option("--first", default=0, help="The first batch's number.")
@click.option("--gpu", "targets", multiple=True, default=TARGETS)
@click.option("--tier", "tiers", multiple=True, default=list(TIERS), type=click.Choice(TIERS))
@click.option("--width", "widths", multiple=True, default=["host"], type=click.Choice(WIDTHS))
@click.option("--jobs", default=usable_cpus())
@click.option(
    "--keep", type=click.Path(path_type=Path), help="Where to keep and reuse what is built."
)
def main(kernels, first, targets, tiers, widths, jobs, keep):
    opcodes = {target: set() for target in targets}

    def check(done):
        batch, failures = Batch(directory, first + done // BATCH, min(BATCH, kernels - done)), 0
        for target in targets:
            opcodes[target].update(batch.opcodes(target))
            for tier, width in ((tier, width) for tier in tiers for width in widths):
                environment = {
                    "PUMICE_CACHE_DIR": f"{temporary}/cache",
                    "PUMICE_HOST_CPU": WIDTHS[width],
                }
                if wrong := batch.differences(target, TIERS[tier] | environment):
                    failures += 1
                    print(f"batch {batch.number}, {target}, {tier}, width {width}:\n{wrong}")
        print(f"batch {batch.number}: {failures} failed runs", flush=True)
        return failures

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(jobs) as threads:
        directory = (keep or Path(temporary)).absolute()
        directory.mkdir(exist_ok=True)
        failures = sum(threads.map(check, range(0, kernels, BATCH)))
    for target, names in opcodes.items():
        print(f"\n{target}: {len(names)} opcodes: {' '.join(sorted(names))}")
    print(f"\n{kernels} kernels, {failures} failed runs")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
