"""The table of opcodes in docs/targets.md: `python -m tests.long.opcodes [--untested]`."""

import pkgutil
import re
import tempfile
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

import click

from benchmarks.tables import heading, row
from pumice.isa.targets import TARGETS
from pumice.semantics.spellings import spelling
from tests import rocm, semantics
from tests.conftest import PROGRAMS
from tests.fuzz.campaign import Batch
from tests.inspection import llvm
from tests.isa.left_out import REASONS, left_out, opcodes
from tests.semantics.snippets import EVERY_SET
from tests.test_programs import FEATURES
from tests.test_targets import KEEP_DENORMALS, WITH_IMAGES

BATCHES = 2
PROGRAM_TARGETS = ["gfx803", "gfx90a", "gfx1030", "gfx1100"]


def in_snippets():
    for module in pkgutil.iter_modules(semantics.__path__, "tests.semantics."):
        import_module(module.name)
    for snippet in (each for snippets in EVERY_SET for each in snippets.all):
        yield snippet.target, snippet.assembly


def in_programs(directory):
    for program in (*FEATURES, "textures"):
        targets = WITH_IMAGES if program == "textures" else PROGRAM_TARGETS
        flags = ["-std=c++17", "-w", "-O3", KEEP_DENORMALS, "--genco", "-o", directory / program]
        flags += [f"--offload-arch={each}" for each in targets]
        rocm.tool("hipcc", PROGRAMS / f"{program}.hip", *flags)
        for name, target in llvm.inspect(directory / program, disassemble=True).items():
            for function in target["kernels"] + target["functions"]:
                yield from ((name, line["text"]) for line in function["assembly"])


def in_random_kernels(directory):
    for number in range(BATCHES):
        batch = Batch(directory, number)
        yield from ((each, " ".join(batch.opcodes(each))) for each in rocm.INSTRUCTION_SETS)


def meanings(target, names):
    return {spelling(TARGETS[target].generation, name) for name in names}


def tested_meanings():
    words = defaultdict(set)
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        for target, text in (
            *in_snippets(),
            *in_programs(directory),
            *in_random_kernels(directory),
        ):
            words[target].update(re.findall(r"(\w+?)(?:_e32|_e64)?(?:_sdwa|_dpp)?\b", text))
    return {each for name in words for each in meanings(name, words[name] & opcodes(name))}


@click.command(help=__doc__)
@click.option("--untested", is_flag=True, help="Also list the meanings that no test reaches.")
def main(untested):
    tested, alike, others = tested_meanings(), defaultdict(list), set()
    for target in TARGETS:
        lacking = left_out(target)
        implemented = opcodes(target) - set(lacking)
        reached = sum(meanings(target, [name]) <= tested for name in implemented)
        reasons = Counter(lacking.values())
        alike[len(implemented), reached, *(reasons[each] for each in REASONS)].append(target)
        others |= meanings(target, implemented) - tested
    heading("Opcodes", "Targets", "Implemented", "Tested", *map(str.title, REASONS))
    for counts, targets in alike.items():
        row(", ".join(targets), *(f"{count:,}" for count in counts))
    if untested:
        print("\nUntested:", *sorted(others))


if __name__ == "__main__":
    main()
