"""What may go wrong on some path through the kernels in FILES, with none of them run:
`python -m tests.long.checking.sweep FILES`.

These are the places at which `pumice check` puts probes. A wave need not ever take such a path.
"""

import random
import time
from collections import Counter
from pathlib import Path

import click

from pumice.binary.code_object import CodeObject
from pumice.binary.contents import pieces_of
from pumice.errors import Error
from pumice.isa.assembly import Printer
from pumice.isa.targets import find_target
from pumice.translate.checks import hazards, lanes, unwritten, waits
from pumice.translate.checks.code import Code
from pumice.translate.flow import Unit
from pumice.translate.requests import Machine, Source


def code_objects(paths, target):
    for path in paths:
        for piece in pieces_of(path):
            if piece.elf and piece.target_id.partition(":")[0] == target:
                yield piece.elf.data


def unit_of(code, kernel):
    descriptor = kernel.descriptor
    entry = kernel.address + descriptor.entry_offset + 256 * bool(descriptor.preloaded_dwords)
    text, machine = code.segment_at(entry), Machine(code.target, descriptor.wave_size)
    given = descriptor.given(find_target(code.target))
    return Unit(
        Source(machine, bytes(text.data), entry - text.address, descriptor.mode, given=given)
    )


def suspects(code):
    """Each with its kind, and its two instructions."""
    found = waits.Suspects(code)
    for (load, _), uses in found.early.items():
        yield from (("wait", load, use) for use in uses)
    yield from (("wait in LDS", each, each) for each in found.late)
    yield from ((f"hazard {e.needed}", e.first, e.second) for e in hazards.suspects(code))
    lanes.add_probes(code)
    for step in code:
        if any("after_cut" in each.form.name for each in step.after):
            yield "cut mask", step, step


def listing(unit, steps, length):
    printer = Printer(find_target(unit.machine.target), unit.machine.wave_size)
    everything = [each for block in unit.blocks for each in block.instructions]
    ends = (everything.index(step.instruction) + 1 for step in steps if length)
    shown = sorted({each for end in ends for each in everything[max(end - length, 0) : end]})
    lines = (next(printer.lines(unit.source.code[e.offset : e.end], e.offset)) for e in shown)
    return "".join(f"\n{line.address - unit.source.entry:#14x}  {line.text}" for line in lines)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--gpu", "targets", multiple=True, required=True)
@click.option("--kernels", default=100, help="How many to draw for each target.")
@click.option("--seed", default=0)
@click.option("--show", default=0, help="How many instructions to print before each of the two.")
def main(files, targets, kernels, seed, show):
    dice = random.Random(seed)
    for target in targets:
        objects, drawn = list(code_objects(files, target)), []
        for data in dice.sample(objects, min(len(objects), kernels // 4 + 1)):
            try:
                code = CodeObject(bytes(data))
            except Error:
                continue
            drawn += [(code, each) for each in code.kernels.values()]
        drawn = dice.sample(drawn, min(len(drawn), kernels))
        counts, examples, totals = Counter(), {}, Counter()
        for code, kernel in drawn:
            unit = unit_of(code, kernel)
            start, steps = time.process_time(), Code(unit)
            seen = {(kind, a.shape.name, b.shape.name): (a, b) for kind, a, b in suspects(steps)}
            unwritten.add_probes(steps)
            totals["seconds"] += time.process_time() - start
            totals["instructions"] += unit.length
            totals["probes"] += sum(len(each.before) + len(each.after) for each in steps)
            counts.update(seen.keys())
            for key, pair in ((key, seen[key]) for key in seen.keys() - examples.keys()):
                offsets = (f"+{each.instruction.offset - unit.source.entry:#x}" for each in pair)
                examples.setdefault(
                    key, f"{kernel.name[:60]} {' '.join(offsets)}{listing(unit, pair, show)}"
                )
        print(
            f"{target}: {len(drawn)} kernels,", *(f"{n:.0f} {name}" for name, n in totals.items())
        )
        for key, count in counts.most_common():
            print(f"{count:5} {' '.join(key)}: {examples[key]}")


if __name__ == "__main__":
    main()
