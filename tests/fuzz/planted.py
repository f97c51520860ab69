"""Shows that the random kernels catch faults in the semantics: `python -m tests.fuzz.planted`.

An argument names a directory of batches to reuse.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pumice
from tests import rocm
from tests.fuzz.campaign import Batch

# What each fault is, its file, the right text, and the wrong text.
FAULTS = [
    (
        "v_bfi swaps its sources",
        "instructions/integer.py",
        "mask & a | ~mask & b",
        "mask & b | ~mask & a",
    ),
    (
        "v_alignbit loses a bit",
        "instructions/integer.py",
        "high << 1 << ~amount",
        "high << ~amount",
    ),
    (
        "ffbh counts one too many",
        "instructions/integer.py",
        "-1, a.apply(Op.CTLZ)",
        "-1, (a >> 1).apply(Op.CTLZ)",
    ),
    (
        "s_andn2 inverts nothing",
        "instructions/integer.py",
        '"andn2": lambda a, b: a & ~b',
        '"andn2": lambda a, b: a & b',
    ),
    (
        "a signed byte field is not extended",
        "values.py",
        "spare if self.signed else",
        "spare if self.signed and width != 8 else",
    ),
    ("fma rounds twice", "mode.py", "_rounded(a.fma(b, c),", "_rounded(a * b + c,"),
    (
        "denormal results are always flushed",
        "mode.py",
        "select(self.keeps_results, value, select(",
        "select(self.keeps_results & 0, value, select(",
    ),
    (
        "float to integer rounds",
        "instructions/convert.py",
        "low, value.to(format)",
        "low, value.apply(Op.ROUNDEVEN).to(format)",
    ),
    ("a comparison sets inactive lanes", "wave.py", "condition) & self.exec", "condition)"),
    (
        "SDWA ignores sign extension",
        "operands.py",
        "I32 if modifiers.sdwa.sext >> index & 1 else U32",
        "U32",
    ),
]
MOST_BATCHES = 6


def plant(directory, file, right, wrong):
    shutil.copytree(Path(pumice.__file__).parent, directory / "pumice")
    path = directory / "pumice/semantics" / file
    assert path.read_text().count(right) == 1, f"{file} no longer has {right!r}"
    path.write_text(path.read_text().replace(right, wrong))


def symptom(batch, target, environment):
    try:
        wrong = batch.differences(target, environment, timeout=30)
    except subprocess.TimeoutExpired:
        return "a kernel never ended"
    # A fault that only crashes the translator proves nothing about the kernels.
    return next(
        (line for line in wrong.splitlines() if line.startswith(("kernel", "pumice: kernel"))), ""
    )


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        batches = {}
        for index, (name, *change) in enumerate(FAULTS):
            plant(directory / str(index), *change)
            environment = {
                "PYTHONPATH": os.pathsep.join([f"{directory}/{index}", *sys.path]),
                "PUMICE_CACHE_DIR": f"{directory}/cache",
            }
            for number in range(MOST_BATCHES):
                batches[number] = batches.get(number) or Batch(
                    Path(*sys.argv[1:] or [temporary]).absolute(), number
                )
                if found := symptom(
                    batches[number], rocm.TARGETS[(index + number) % 2], environment
                ):
                    break
            missed += not found
            print(f"{name}: {found or 'MISSED'}", flush=True)
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
