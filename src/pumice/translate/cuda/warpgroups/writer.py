"""A loop's region with `wgmma`s."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from pumice.semantics.ssa import Node, Op, Space
from pumice.translate.cuda.accesses.handoffs import is_barrier
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.graph import Fence
from pumice.translate.cuda.matrices.chains import Chains
from pumice.translate.cuda.matrices.exchange import Stage
from pumice.translate.cuda.matrices.fragments import Source, Sources
from pumice.translate.cuda.matrices.lds import Reading
from pumice.translate.cuda.matrices.sums import Term
from pumice.translate.cuda.matrices.tiling import QUAD
from pumice.translate.cuda.matrices.writer import TensorWriter
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.warpgroups.instructions import descriptor, finish, start
from pumice.translate.cuda.warpgroups.loops import end_unless_whole
from pumice.translate.cuda.warpgroups.plan import Plan
from pumice.translate.cuda.warpgroups.strips import Strip, in_batches
from pumice.translate.llvm import Typed

_AHEAD = 3  # strips whose A is fetched


class WarpgroupWriter(TensorWriter):
    def __init__(
        self,
        ir: Thread,
        routines: Routines,
        sources: Sources,
        fences: dict[Node, Fence | None],
        stage: Stage,
        chains: Chains,
        plan: Plan,
    ) -> None:
        super().__init__(ir, routines, sources, fences, stage, chains, may_be_short=False)
        self._plan = plan
        self._batch_of = {node: batch for batch in plan.batches for node in batch.products}
        self._written: set[Node] = set()
        self._last_barriers: set[Node] = set()  # before a batch
        self._exits_checked = ir.exits if plan.is_whole_loop else None
        self._is_behind = plan.has_one_barrier  # with the last round's refill
        self._load_matrices = cache(self._addresses.load_matrices)

    def _nodes(self) -> list[Node]:
        """What waits for a global load is put off beyond the next products."""
        nodes, waiting = list[Node](), list[Node]()
        for node in super()._nodes():
            is_global = node.op is Op.PART and node.args[0].detail.space is Space.GLOBAL
            (waiting if is_global else nodes).append(node)
            if node in self._batch_of:
                nodes += waiting
                waiting.clear()
        nodes = in_batches(nodes + waiting, self._plan.batches)
        pairs = pairwise(each for each in nodes if is_barrier(each) or each in self._batch_of)
        self._last_barriers = {x for x, after in pairs if is_barrier(x) and not is_barrier(after)}
        return nodes

    def _may_pass(self, effect: Node) -> bool:
        return effect in self._plan.idle_fences

    def _write_node(self, node: Node) -> None:
        ir, exits = self._ir, self._ir.exits
        if node.op is Op.FENCE:
            self._catch_up()
        if node in self._last_barriers and not self._is_refill(node):
            self._finish_loads(with_copies=True)
            self._publish_panels()
            if not self._check_threads():
                ir.sync_block()
        else:
            super()._write_node(node)
        fails_in_all = node.op is Op.REQUIRE and node.args[0] not in self._plan.differing
        if fails_in_all and self._exits_checked == exits == ir.exits - 1:
            self._exits_checked = ir.exits

    def _check_threads(self) -> bool:
        """Whether some may have failed since the last time. Then this is a barrier."""
        if self._exits_checked == self._ir.exits:
            return False
        end_unless_whole(self._ir, self._plan.threads)
        self._exits_checked = self._ir.exits
        return True

    def _finish_loads(self, with_copies: bool = False) -> None:
        if self._waiting:
            self._catch_up()
            with_copies |= self._plan.has_one_barrier
        super()._finish_loads(with_copies)

    def _catch_up(self) -> None:
        """As late as can be, but before any load is under way, for which the fence would wait."""
        if self._is_behind:
            self._wait_for_copies()
            self._has_written_panels = True
            self._publish_panels()
        self._is_behind = False

    def _wait_at_refill(self) -> None:
        if not self._plan.has_one_barrier:
            super()._wait_at_refill()

    def _write_registers(self) -> None:
        self._has_written_panels &= not self._plan.has_one_barrier
        super()._write_registers()
        if self._plan.is_whole_loop:
            self._check_threads()

    def _multiply(self, node: Node) -> None:
        if node not in self._written:
            self._written |= self._batch_of[node].products
            self._write_batch(self._batch_of[node].strips)

    def _write_batch(self, strips: Sequence[Strip]) -> None:
        """The tensor cores work on one strip while the last one's terms are added."""
        ir, places = self._ir, self._plan.places
        factors = [*map(self._fetch_a, strips[:_AHEAD])]
        self._send_copies()
        self._publish_panels()
        self._check_threads()
        terms = start(ir, places, strips[0], factors.pop(0))
        for n, strip in enumerate(strips):
            later = start(ir, places, strips[n + 1], factors.pop(0)) if factors else []
            factors += map(self._fetch_a, strips[n + _AHEAD : n + _AHEAD + 1])
            self._accumulate(strip, finish(ir, terms, int(bool(later))))
            if terms := later:
                ir.divide_schedule()  # or ptxas takes registers for a third strip
        self._in_flight.clear()  # so that their users can mix with the last additions

    def _accumulate(self, strip: Strip, terms: list[Term]) -> None:
        for n, (node, places) in enumerate(strip.tiles):
            own = [each._replace(values=each.values[QUAD * n : QUAD * n + QUAD]) for each in terms]
            self._add(node, places, own, *self._fetch_sums(node, places, strip.groups[-1]))

    def _fetch_a(self, strip: Strip) -> list[list[Typed]]:
        """For each step."""
        if places := [self._plan.places[each] for each in strip.panels_of_a]:
            return [[descriptor(self._ir, places, n)] for n in range(len(strip.groups))]
        factors = []
        for a in (strip.a[n : n + QUAD] for n in range(0, len(strip.a), QUAD)):
            readings = tuple(each for each in a if isinstance(each, Reading))
            fetched = [self._fetch(each) for each in a if isinstance(each, Source)]
            factors.append(fetched or self._load_matrices(readings))
        return factors
