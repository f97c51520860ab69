"""Pairs of instructions that come too close, by the rules of `hazard_rules.py`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pumice.semantics.ssa import Exit
from pumice.translate.checks.code import Code, Shape, Step
from pumice.translate.checks.hazard_rules import Clock, Rule, counts_wait_states, fits, rules_of
from pumice.translate.instrument import probes

_LONG_AGO = -1 << 16


class Hazard(NamedTuple):
    first: Step
    second: Step
    rule: Rule
    needed: int


def suspects(code: Code) -> Iterator[Hazard]:
    """Those on any path through the code."""
    starting = defaultdict[Shape, list[tuple[Rule, set[Shape]]]](list)
    for rule in rules_of(code.target):
        if seconds := {shape for shape in code.shapes if fits(rule.second.pattern, shape)}:
            for shape in code.shapes:
                starting[shape] += [(rule, seconds)] * fits(rule.first.pattern, shape)
    for index, steps in enumerate(code.blocks):
        for position, step in enumerate(steps):
            for rule, seconds in starting[step.shape]:
                if registers := rule.first.registers(step):
                    yield from _after(code, index, position, rule, seconds, registers)


def _after(
    code: Code, index: int, position: int, rule: Rule, seconds: set[Shape], registers: int
) -> Iterator[Hazard]:
    first = code.blocks[index][position]
    needs, clock = rule.needs, rule.clock
    reach = needs if isinstance(needs, int) else rule.reach
    paths, earliest = [(index, position + 1, 0, registers)], dict[int, int]()
    while paths:
        index, start, elapsed, registers = paths.pop()
        steps, block = code.blocks[index], code.unit.blocks[index]
        for position in range(start, len(steps)):
            step = steps[position]
            if step.shape in seconds and rule.second.registers(step) & registers:
                needed = needs if isinstance(needs, int) else needs(first, step)
                if elapsed < needed:
                    yield Hazard(first, step, rule, needed)
                    break  # the wait states that this one needs would serve the later ones too
            elapsed += clock(step)
            registers &= ~step.writes
            if elapsed >= reach or not registers:
                break
        else:
            for successor in block.successors if block.exit is not Exit.CALL else ():
                if elapsed < earliest.get(successor, reach):
                    earliest[successor] = elapsed
                    paths.append((successor, 0, elapsed, registers))


def add_probes(code: Code) -> None:
    by_clock = defaultdict[Clock, list[Hazard]](list)
    for hazard in dict.fromkeys(suspects(code)):
        by_clock[hazard.rule.clock].append(hazard)
    for clock, hazards in by_clock.items():
        if register := code.allocate(1):
            _time(code, clock, register, hazards)


def _time(code: Code, clock: Clock, register: int, hazards: list[Hazard]) -> None:
    ahead, lengths = dict[Step, int](), dict[Step, int]()
    for steps in code.blocks:
        elapsed = 0
        for step in steps:
            ahead[step] = elapsed
            elapsed += clock(step)
        lengths[steps[-1]] = elapsed
    stamps = {first: code.allocate(1) for first in dict.fromkeys(each.first for each in hazards)}
    for first, second, _, needed in hazards:
        if stamp := stamps[first]:
            how = ahead[second], needed, second.distance_to(first), counts_wait_states(clock)
            second.before.append(probes.follow(second.instruction, stamp, register, *how))
    for first, stamp in stamps.items():
        if stamp:
            end = ahead[first] + clock(first)
            first.before.append(probes.stamp(first.instruction, stamp, register, end))
            code.at_entries(probes.assign, stamp, _LONG_AGO)
    for last, length in lengths.items():
        last.before += [probes.add(last.instruction, register, length)] * bool(length)
    code.at_entries(probes.assign, register, 0)
