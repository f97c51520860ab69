"""Compiled kernels that each lack one wait: `python -m tests.long.checking.mutants`.

Half come from random kernels and half from everyday ones. A wait counts as needed if a wave reaches
it, unless the listing shows that it does nothing. The checker has no say in that.
"""

import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

import pumice
from pumice.binary.code_object import CodeObject
from pumice.isa.assembly import Printer
from pumice.isa.targets import find_target
from tests.conftest import PROGRAMS
from tests.fuzz.campaign import Batch
from tests.long.checking.launches import findings_of, launcher

TARGETS = ["gfx90a", "gfx942", "gfx1100", "gfx1201"]
NO_OPERATION = bytes.fromhex("000080bf")
WAIT = re.compile(r"s_waitcnt |s_wait_(load|ds|km)cnt")
# What raises each counter, by the names that waits give it.
RAISERS = {
    "vmcnt|loadcnt": r"(global|flat|buffer|scratch)_(load|atomic)",
    "lgkmcnt|dscnt": r"ds_|flat_",
    "lgkmcnt|kmcnt": r"s_(buffer_)?load",
}


class Mutant(NamedTuple):
    code: CodeObject
    kernel: str
    place: int  # in the file
    listing: list  # around the wait

    def with_instruction(self, instruction, number):
        """Its kernel gets a name of its own, of the same length."""
        data, name = bytearray(self.code.data), self.name(number).encode()
        data[self.place : self.place + 4] = instruction
        return re.sub(rf"{self.kernel}(?!\d)".encode(), name, bytes(data))

    def name(self, number):
        return f"m{number:04}_{self.kernel.removeprefix('kernel')}"


def registers(text):
    found = set()
    for kind, first, last in re.findall(r"\b([sva])\[?(\d+)(?::(\d+))?", text):
        found |= {f"{kind}{n}" for n in range(int(first), int(last or first) + 1)}
    return found


def is_idle(texts, index, joins):
    """Whether, in straight code around it, each counter that it names is at zero already, or is
    awaited again before a barrier or a use of any register that may be loading."""
    for names, raisers in RAISERS.items():
        if not re.search(names, texts[index]):
            continue
        drains, loading, at = rf"({names})(\(0\)| 0x0$)", set(), index
        while at and at not in joins and not re.search(drains, texts[at - 1]):
            at -= 1
            if re.match(raisers, texts[at]):
                loading |= registers(texts[at].partition(",")[0]) | {"barrier"}
        if at in joins:
            return False
        for text in texts[index + 1 :]:
            if re.search(drains, text) or not loading:
                break
            if registers(text) & loading or re.search("barrier|branch|pc_b64", text):
                return False
    return True


def mutants_of(code):
    """And how many waits do nothing."""
    found, idle = [], 0
    for name, kernel in code.kernels.items():
        symbol, segment = code.symbols[name], code.segment_at(code.symbols[name].address)
        body = bytes(segment.data[symbol.address - segment.address :][: symbol.size])
        lines = list(Printer(find_target(code.target), kernel.descriptor.wave_size).lines(body))
        texts, targets = [each.text for each in lines], {each.target for each in lines}
        joins = {n for n, each in enumerate(lines) if each.address in targets}
        for index, line in enumerate(lines):
            if WAIT.match(line.text) and is_idle(texts, index, joins):
                idle += 1
            elif WAIT.match(line.text):
                listing = [*texts[max(index - 6, 0) : index], f"{line.text}  <--"]
                place = code.data.index(body) + line.address
                found.append(Mutant(code, name, place, listing + texts[index + 1 : index + 6]))
    return found, idle


def are_reached(mutants, target, directory):
    """A wave that ends there instead leaves other results."""
    end = bytes.fromhex("0000b0bf" if find_target(target).generation >= 11 else "000081bf")
    files = []
    for number, mutant in enumerate(mutants):
        for instruction in (mutant.code.data[mutant.place : mutant.place + 4], end):
            files.append(directory / f"reach{len(files)}.co")
            files[-1].write_bytes(mutant.with_instruction(instruction, number))
    command = launcher(target, "lone", "m0", files)
    sums = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return [whole != cut for whole, cut in zip(sums[::2], sums[1::2], strict=True)]


def try_target(target, count, dice, directory):
    """How many were found, of how many."""
    with pumice.Device(target) as gpu:
        everyday = gpu.compile((PROGRAMS / "typical.hip").read_text()).code_object
    sources = everyday, Batch(directory, 0, 10).code_object(target).read_bytes()
    (typical, idle), (generated, more_idle) = (mutants_of(CodeObject(each)) for each in sources)
    dice.shuffle(typical)
    dice.shuffle(generated)
    waiting, found, missed, unreached = typical[: count // 2] + generated, 0, [], 0
    while waiting and (wanted := count - found - len(missed)):
        drawn, waiting = waiting[:wanted], waiting[wanted:]
        files = [directory / f"mutant{number}.co" for number in range(len(drawn))]
        for number, (mutant, file) in enumerate(zip(drawn, files, strict=True)):
            file.write_bytes(mutant.with_instruction(NO_OPERATION, number))
        findings = findings_of(target, "lone", "m0", files)
        names = {each["kernel"] for each in findings if each["kind"] == "wait"}
        silent = [each for number, each in enumerate(drawn) if each.name(number) not in names]
        reached = are_reached(silent, target, directory) if silent else []
        found += len(drawn) - len(silent)
        missed += [each for each, is_reached in zip(silent, reached, strict=True) if is_reached]
        unreached += reached.count(False)
    for mutant in missed:
        print(f"missed in {mutant.kernel}:", *mutant.listing, sep="\n    ")
    print(
        f"{target}: {found} of {found + len(missed)} found. {unreached} more were not reached, and "
        f"{idle + more_idle} of {idle + more_idle + len(typical) + len(generated)} do nothing."
    )
    return found, found + len(missed)


@click.command(help=__doc__)
@click.option("--gpu", "targets", multiple=True, default=TARGETS)
@click.option("--mutants", default=200, help="For all targets together.")
@click.option("--seed", default=0)
@click.option("--keep", type=Path, help="Where to keep and reuse what is built.")
def main(targets, mutants, seed, keep):
    with tempfile.TemporaryDirectory() as temporary:
        directory, dice = (keep or Path(temporary)).absolute(), random.Random(seed)
        directory.mkdir(exist_ok=True)
        counts = [try_target(each, mutants // len(targets), dice, directory) for each in targets]
    found, tried = map(sum, zip(*counts, strict=True))
    print(f"{found} of {tried} mutants were found")
    sys.exit(found < 0.95 * tried or not tried)


if __name__ == "__main__":
    main()
