"""What the rounds of a lane loop add to its values, and how many there will be."""

from typing import NamedTuple

from pumice.semantics.ssa import Node, Op, Type
from pumice.translate.cpu.analysis.lane_loops import LaneLoop, carried_step

# With which step a counter comes to the bound that it is compared with, by when the loop goes on.
_TOWARDS = {"lt": {1}, "gt": {-1}, "ne": {1, -1}}
_NEGATED = {"ge": "lt", "le": "gt", "eq": "ne"}


class Countdown(NamedTuple):
    """If a first round goes on, then as many follow as `high` lies above `low` in it."""

    low: Node
    high: Node


def _step(loop: LaneLoop, node: Node, type: Type) -> int | None:
    """Only through sums of one type, which wrap round together."""
    if not loop.changes(node):
        return 0
    if node.type is type and node in loop.carried:
        return carried_step(node, loop.carried[node])
    if node.type is type and node.op is Op.ADD:
        a, b = (_step(loop, arg, type) for arg in node.args)
        return None if a is None or b is None else a + b
    return None


def counters(loop: LaneLoop) -> dict[Node, int]:
    """The carried values to which every round adds the same, and what that is."""
    steps = {node: carried_step(node, after) for node, after in loop.carried.items()}
    return {node: step for node, step in steps.items() if step}


def even_steps(loop: LaneLoop) -> dict[Node, int]:
    """The accesses that every round makes a power of two further on."""
    made = {x: address for x, (is_made, address, *_) in loop.accesses.items() if is_made.constant}
    steps = {access: _step(loop, address, Type.I64) for access, address in made.items()}
    return {access: n for access, n in steps.items() if n and n > 0 and n.bit_count() == 1}


def countdown(loop: LaneLoop) -> Countdown | None:
    """Where the only way out is that a counter, in steps of one, has reached a bound."""
    is_negated = loop.goes_on.op is Op.XOR and loop.goes_on.args[1].constant == 1
    test = loop.goes_on.args[0] if is_negated else loop.goes_on
    if test.op is not Op.ICMP:
        return None
    relation = _NEGATED.get(test.detail[-2:], "") if is_negated else test.detail[-2:]
    left, right = (_step(loop, arg, arg.type) for arg in test.args)
    if left is None or right is None or left - right not in _TOWARDS.get(relation, ()):
        return None
    if left and right:
        return None
    return Countdown(*test.args[:: left - right])
