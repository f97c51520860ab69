"""Finding lane loops.

Lanes may take turns if none looks at another, and if an inactive lane loses nothing to the code
that runs for the others. Both are proved here, and `lanes/stores.py` sees to memory.
"""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from pumice.isa.instruction import EXEC, signed
from pumice.semantics.ssa import BITS, Exit, Lanes, Node, Op, Space, Type
from pumice.translate.cpu.analysis.one_lane import Lane, is_state
from pumice.translate.dataflow import reach
from pumice.translate.flow import Block, Unit
from pumice.translate.liveness import Live, Liveness

_LONGEST_ROUND = 80  # instructions
_WORK_PER_ACCESS = 12  # nodes; with more, vectors win back what their gathers cost
_LONGEST_STEP = 16  # bytes
_IF_ANY = {"s_cbranch_execz": False, "s_cbranch_execnz": True}  # whether an active lane takes it
_FREE = frozenset({Op.CONST, Op.PART, Op.BITCAST, Op.LOW, Op.ZEXT})
_NOT_FOR_ONE_LANE = frozenset(
    {Op.BALLOT, Op.READ_LANE, Op.PERMUTE, Op.PUSH, Op.MATRIX, Op.DIRECTED_FMA, Op.NEXT_PC}
)


class LaneLoop(NamedTuple):
    members: frozenset[int]
    last: Block
    end: int  # the block that follows, with no lane active
    accesses: dict[Node, tuple[Node, ...]]  # whether the lane makes each, its address, and data
    places: dict[Node, int]
    carried: dict[Node, Node]  # by a value at the start of a round, what it is in the next
    goes_on: Node
    vectors: dict[int, Node]  # the registers that it leaves behind
    masks: dict[int, Node]  # likewise, as the lane's bit
    gone: tuple[int, ...]  # the masks of lanes that have left, which must start with no active one
    written: Live

    @property
    def loads(self) -> list[Node]:
        return [node for node in self.accesses if node.op is Op.LOAD]

    @property
    def stores(self) -> list[Node]:
        return [node for node in self.accesses if node.op is Op.STORE]

    def results(self) -> list[Node]:
        return [*self.accesses, self.goes_on, *self.vectors.values(), *self.masks.values()]

    def operands(self, node: Node) -> Sequence[Node]:
        """Within a round."""
        return () if node in self.carried else self.accesses.get(node, node.args)

    def sources(self, nodes: Collection[Node]) -> set[Node]:
        """All that they depend on, in any round."""
        return reach(nodes, lambda x: [self.carried[x]] if x in self.carried else self.operands(x))

    def changes(self, node: Node) -> bool:
        """Whether it can differ from one round to the next."""
        return any(each in self.accesses or each in self.carried for each in self.sources([node]))

    def nodes(self) -> set[Node]:
        return self.sources(self.results())


class _Round(NamedTuple):
    """The way round that an active lane takes."""

    blocks: list[Block]
    members: frozenset[int]  # with those that only jump
    passed_over: list[tuple[list[Block], int]]  # by a wave with no active lane, and to which block
    end: int


def find_lane_loop(unit: Unit, liveness: Liveness, head: int) -> LaneLoop | None:
    """The one that starts at a block, if it is right and pays."""
    if unit.machine.hook or unit.source.tallies or not (way := _round_from(unit, head)):
        return None
    lane = Lane(unit, way.blocks, is_active=True)
    if not all(map(_is_plain_access, lane.graph.effects)):
        return None
    for blocks, end in (*way.passed_over, (way.blocks, way.end)):
        if not _spares_inactive_lanes(unit, blocks, liveness.at_entry[end]):
            return None
    gone = lane.gone()
    lane = Lane(unit, way.blocks, is_active=True, without=gone)
    loop = _describe(lane, way, liveness.at_entry[way.end], gone)
    is_apart = not any(node.op in _NOT_FOR_ONE_LANE for node in loop.nodes())
    return loop if is_apart and _pays(loop) else None


def _round_from(unit: Unit, head: int) -> _Round | None:
    """If all its branches test EXEC, and only the last leaves the loop."""
    blocks: list[Block] = []
    members: set[int] = set()
    without_lanes: dict[int, int] = {}  # where the wave goes, by how many blocks it has passed

    def past_jump(index: int) -> int:
        (first, *others), target = unit.blocks[index].instructions, unit.blocks[index].target
        return target if first.form.name == "s_branch" and not others and target else index

    index = head
    while index not in members:
        blocks.append(block := unit.blocks[index])
        ways, is_taken = block.successors, _IF_ANY.get(block.instructions[-1].form.name)
        if block.exit not in (Exit.NEXT, Exit.BRANCH) or block.is_indirect or block.awaits_others:
            return None
        if len(ways) != (1 if is_taken is None else 2):
            return None
        if sum(len(each.instructions) for each in blocks) > _LONGEST_ROUND:
            return None
        if is_taken is not None:
            without_lanes[len(blocks)] = past_jump(ways[not is_taken])
        index = past_jump(onward := ways[bool(is_taken)])
        members |= {block.index} if onward == index else {block.index, onward}

    order, end = [block.index for block in blocks], without_lanes.pop(len(blocks), head)
    if index != head or end in members:
        return None
    if any(to not in order[passed:] for passed, to in without_lanes.items()):
        return None
    passed_over = [(blocks[n : order.index(to)], to) for n, to in without_lanes.items()]
    return _Round(blocks, frozenset(members), passed_over, end)


def _is_plain_access(effect: Node) -> bool:
    is_access = effect.op in (Op.LOAD, Op.STORE) and not effect.detail.scalar
    return is_access and effect.detail.space in (Space.GLOBAL, Space.FLAT)


def _spares_inactive_lanes(unit: Unit, blocks: Sequence[Block], live: Live) -> bool:
    """Whether it is all the same to such a lane if the wave runs these or not."""
    lane = Lane(unit, blocks, is_active=False)
    vectors = [lane.initial_vector(number, Lanes.ALL) for number in lane.whole]
    kept = [lane.after(each) is each for each in vectors]
    kept += [lane.bit(lane.after(mask)) is lane.bit(mask) for _, mask in lane.masks(live)]
    return not lane.is_ever_active and all(kept)


def _describe(lane: Lane, way: _Round, live: Live, gone: tuple[int, ...]) -> LaneLoop:
    def operands(mask: Node, base: Node, low: Node, high: Node, *data: Node) -> tuple[Node, ...]:
        offset = lane.graph.make(Op.PAIR, Type.I64, low, high)
        return lane.bit(mask), lane.graph.make(Op.ADD, Type.I64, offset, base), *data

    scalars, vectors = (sum(1 << n.detail for n in each) for each in (lane.scalars, lane.whole))
    loop = LaneLoop(
        way.members,
        way.blocks[-1],
        way.end,
        accesses={node: operands(*node.args) for node in lane.graph.effects},
        places=lane.places,
        carried={},
        goes_on=lane.bit(lane.exec()),
        vectors={n.detail: value for n, value in lane.whole.items() if live.has_vector(n.detail)},
        masks={n: lane.bit(lane.after(x)) for n, x in lane.masks(live) if n not in (EXEC, *gone)},
        gone=gone,
        written=Live(scalars, vectors, vectors),
    )

    def needs(node: Node) -> Sequence[Node]:
        if is_state(node) and (after := lane.after(node, given=loop.goes_on)) is not node:
            loop.carried[node] = after
            return [after]
        return loop.operands(node)

    reach(loop.results(), needs)
    return loop


def _pays(loop: LaneLoop) -> bool:
    """If each lane walks along an array and computes little. Where one round's load chooses the
    next one's, as in a search, only the lanes side by side can hide the latency."""
    read, written = ({loop.accesses[n][1] for n in each} for each in (loop.loads, loop.stores))
    steering = [node for node in loop.sources(read) if node in loop.carried]
    if read & written or not loop.sources(steering).isdisjoint(loop.loads):
        return False
    steps: dict[Node, int | None] = {}
    for node in sorted(loop.nodes(), key=attrgetter("order")):
        steps[node] = _step(node, loop.carried.get(node), steps)
    work = sum(x.varying and x.op not in _FREE and not is_state(x) for x in steps)
    walks = any(0 < abs(steps[address] or 0) <= _LONGEST_STEP for address in read | written)
    return walks and work <= _WORK_PER_ACCESS * len(loop.accesses)


def carried_step(node: Node, after: Node) -> int | None:
    is_even = after.op is Op.ADD and after.args[0] is node and after.args[1].op is Op.CONST
    return signed(after.args[1].detail, BITS[node.type]) if is_even else None


def _step(node: Node, after: Node | None, earlier: Mapping[Node, int | None]) -> int | None:
    """What a round adds to it, unless something wraps."""
    if after:
        return carried_step(node, after)
    if node.op is Op.PART or None in (found := [earlier.get(arg) for arg in node.args]):
        return None
    steps = [step or 0 for step in found]
    if node.op in (Op.ADD, Op.LOW, Op.ZEXT, Op.SEXT) or not any(steps):
        return sum(steps)
    if node.op is Op.PAIR:
        return steps[0]
    if node.op in (Op.SHL, Op.MUL) and (factor := node.args[1].constant) is not None:
        return steps[0] << factor if node.op is Op.SHL else steps[0] * factor
    return None
