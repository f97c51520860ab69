"""A region's accesses, in a kernel that uses tensor cores."""

from itertools import chain

from pumice.semantics.ssa import EFFECTS, Node, Op, Space
from pumice.translate.cuda.accesses.batches import (
    Copy,
    Load,
    read_copy,
    send,
    wait_for_copies,
)
from pumice.translate.cuda.accesses.moves import LDS, LDS_OFFSET, Lane, Transfer
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.block import BlockWriter
from pumice.translate.cuda.graph import Fence, Site
from pumice.translate.cuda.matrices.fragments import UNORDERED, Sources
from pumice.translate.cuda.matrices.lds import Addresses, Reading, Shape, traits_of
from pumice.translate.cuda.matrices.stores import Run
from pumice.translate.cuda.tables import Table
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.cuda.traits import Traits
from pumice.translate.llvm import Typed, integer


def _lifted(load: Node, limit: int) -> set[Node]:
    """The load and what it needs after that place, unless that has to wait for anything."""
    nodes, pending = {load}, list(load.args)
    while pending:
        if (node := pending.pop()).order > limit and node not in nodes:
            if node.op in EFFECTS or node.op is Op.MATRIX:
                return set()
            nodes.add(node)
            pending += node.args
    return nodes


def publish_panels(ir: Thread) -> None:
    """`wgmma` has a way to shared memory of its own, which sees no store before this."""
    ir.ptx("fence.proxy.async.shared::cta", [])


class TrafficWriter(BlockWriter):
    def __init__(
        self, ir: Thread, routines: Routines, sources: Sources, fences: dict[Node, Fence | None]
    ) -> None:
        super().__init__(ir, routines, sources.body, fences)
        self._sources = sources
        self._addresses = Addresses(ir, sources.lds)
        self._runs = {store: run for run in sources.runs for store in run.stores}
        self._copies = sources.refill.copies if sources.refill else {}
        self._waiting: dict[Node, list[Load]] = {}  # global loads, for more to go with them
        self._waiting_copies: dict[Node, list[Load]] = {}
        self._sent: set[Node] = set()  # those that have gone, and whose dwords are all in range
        self._has_written_panels = False  # and not yet published them

    def _in_order(self, needed: set[Node]) -> list[Node]:
        """Global loads go as early as they can, and so come to share a branch."""
        graph, limit = self._body.graph, -1
        places: dict[Node, int] = {}
        for node in (each for each in graph.effects if not self._may_pass(each)):
            if node.op not in UNORDERED or graph.sites[node].may_change:
                limit = node.order
            elif node.op is Op.REQUIRE or node.detail.space is Space.GLOBAL:
                places |= dict.fromkeys(_lifted(node, limit), limit)
            if self._fences.get(node) and node not in places:  # later loads may count on it
                limit = node.order
        nodes = {*needed, *graph.effects}
        return sorted(nodes, key=lambda node: (places.get(node, node.order), node.order))

    def _may_pass(self, effect: Node) -> bool:
        """Whether a global load may, though it is a fence."""
        return False

    def _is_refill(self, barrier: Node) -> bool:
        return bool(self._sources.refill and barrier is self._sources.refill.barrier)

    def _write_node(self, node: Node) -> None:
        if self._is_refill(node):
            self._change_buffers()
        elif node not in self._runs:
            super()._write_node(node)
        elif node is self._runs[node].stores[-1]:
            self._store(self._runs[node])

    def _write_registers(self) -> None:
        self._publish_panels()
        super()._write_registers()

    def _fence(self, fence: Fence | None) -> None:
        if fence is Fence.BARRIER:
            self._publish_panels()
        super()._fence(fence)

    def _publish_panels(self) -> None:
        if self._has_written_panels:
            publish_panels(self._ir)
        self._has_written_panels = False

    def _send_copies(self) -> None:
        send(self._ir, self._routines.memory, [], self._take_copies())

    def _take_copies(self) -> list[Copy]:
        waiting, self._waiting_copies = self._waiting_copies, {}
        return [
            Copy(load, *self._in_next_buffer(piece.addresses))
            for node, halves in waiting.items()
            for load, piece in zip(halves, self._copies[node], strict=True)
        ]

    def _send_loads(self, with_copies: bool) -> list[Node]:
        loads, self._waiting = self._waiting, {}
        copies = self._take_copies() if with_copies else []
        results = iter(send(self._ir, self._routines.memory, [*chain(*loads.values())], copies))
        for node, halves in loads.items():
            self._parts[node] = {lane.half: next(results) for _, lane in halves}
        self._sent.update(loads)
        return [*loads]

    def _next_buffer(self) -> Typed:
        ir, lds = self._ir, self._sources.lds
        if lds.buffers == 2:
            return ir.op("xor", ir.get(LDS_OFFSET), lds.extent)
        offset = ir.op("add", ir.get(LDS_OFFSET), lds.extent)
        return ir.select(ir.op("icmp eq", offset, lds.buffers * lds.extent), integer(0), offset)

    def _in_next_buffer(self, addresses: Table) -> tuple[Typed, int]:
        ir, (base, displacement) = self._ir, self._addresses.locate(addresses)
        start = ir.op("add", ir.cast("ptrtoint", LDS, "i32"), self._next_buffer())
        return ir.op("add", start, base), displacement

    def _change_buffers(self) -> None:
        self._send_copies()
        self._wait_at_refill()
        for load, pieces in self._copies.items():
            places = (self._in_next_buffer(each.addresses) for each in pieces)
            self._parts[load] = {n: read_copy(self._ir, *each) for n, each in enumerate(places)}
        self._sent.update(self._copies)
        self._ir.put(LDS_OFFSET, self._next_buffer())

    def _wait_at_refill(self) -> None:
        self._wait_for_copies()
        self._fence(Fence.BARRIER)

    def _wait_for_copies(self) -> None:
        wait_for_copies(self._ir)
        pieces = chain(*self._copies.values())
        self._has_written_panels |= any(self._sources.lds.has_fixed(x.addresses) for x in pieces)

    def _store(self, run: Run) -> None:
        self._fence(self._fences.get(run.stores[0]))
        copied = {*chain(*self._copies.values())}
        transfer = Transfer(Op.STORE, run.stores[0].detail, Site(), Traits())
        for piece in (each for each in run.pieces if each not in copied):
            lane = Lane(0, TRUE, integer(0), integer(0), [self.value(*x) for x in piece.dwords])
            place = Reading(Shape.SCATTERED, piece.size, piece.addresses)
            self._access_at(place, transfer, lane)

    def _part(self, node: Node, half: int) -> Typed:
        if node.args[0] in self._sent:
            return self._parts[node.args[0]][half][int(node.detail)]
        return super()._part(node, half)

    def _access(self, node: Node) -> dict[int, list[Typed]]:
        lds, memory = self._sources.lds, self._routines.memory
        transfer = Transfer.of(self._body.graph, node)
        is_global_load = node.op is Op.LOAD and node.detail.space is Space.GLOBAL
        if is_global_load and not transfer.site.may_change and not memory.is_checked(transfer):
            waiting = self._waiting_copies if node in self._copies else self._waiting
            waiting[node] = [(transfer, lane) for lane in self._lanes(node)]
            return {}
        if not lds.knows(node):
            return super()._access(node)
        return {lane.half: self._in_pieces(node, transfer, lane) for lane in self._lanes(node)}

    def _in_pieces(self, access: Node, transfer: Transfer, lane: Lane) -> list[Typed]:
        pieces, results = self._sources.lds.pieces(access, lane.half), []
        count = len(lane.data) // len(pieces)
        for n, piece in enumerate(pieces):
            own = lane._replace(data=lane.data[count * n : count * n + count])
            results += self._access_at(piece, transfer, own)
        return results

    def _access_at(self, piece: Reading, transfer: Transfer, lane: Lane) -> list[Typed]:
        if transfer.op is not Op.LOAD and self._sources.lds.has_fixed(piece.addresses):
            self._has_written_panels = True
        base, displacement = self._addresses.locate(piece.addresses)
        access, traits = transfer.access._replace(size=piece.size), traits_of(piece.addresses)
        transfer = transfer._replace(access=access, traits=traits, displacement=displacement)
        lane = lane._replace(address=self._ir.op("add", base, displacement), base=base)
        return self._routines.access(transfer, [lane])[0]
