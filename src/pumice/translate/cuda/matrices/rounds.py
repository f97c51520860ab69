"""How many rounds a loop has left."""

from typing import NamedTuple

from pumice.isa.instruction import signed
from pumice.semantics.ssa import EFFECTS, Node, Op, Type, needed_by
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.block import BlockWriter
from pumice.translate.cuda.graph import without_constant
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Region
from pumice.translate.cuda.thread import FALSE, Thread
from pumice.translate.cuda.traits import READS
from pumice.translate.llvm import Typed, integer


class _Counter(NamedTuple):
    value: Node
    step: int
    limit: Node


def _step(body: Body, value: Node) -> int | None:
    """What a round adds to it."""
    base, written = without_constant(value)[0], body.all_writes()
    if base.op is Op.READ_SCALAR and (new := written.get(Register.read_by(base))):
        old, step = without_constant(new)
        return signed(step, 32) if old is base else None
    changes = (
        each.varying
        or each.op in EFFECTS
        or (each.op in READS and Register.read_by(each) in written)
        for each in needed_by([value])
    )
    return None if any(changes) else 0


def _counter(body: Body) -> _Counter | None:
    if not body.condition or body.condition.op is not Op.ICMP:
        return None
    for value, limit in body.condition.args, body.condition.args[::-1]:
        if value.type is Type.I32 and (step := _step(body, value)) and _step(body, limit) == 0:
            return _Counter(value, step, limit)
    return None


def will_repeat(ir: Thread, routines: Routines, region: Region, body: Body, rounds: int) -> Typed:
    """At a region's start: whether it is sure to follow itself that many times."""
    counter = _counter(body)
    if not counter or not body.condition or region not in body.successors:
        return FALSE
    writer = BlockWriter(ir, routines, body, {})
    is_taken, value, limit = writer.evaluate(body.condition, counter.value, counter.limit)
    distance = ir.op("sub", limit, value) if counter.step > 0 else ir.op("sub", value, limit)
    least = integer(min(rounds * abs(counter.step), 2**31 - 1))
    goes_on = is_taken if body.successors[-1] is region else ir.negate(is_taken)
    return ir.both(goes_on, ir.op("icmp sge", distance, least))
