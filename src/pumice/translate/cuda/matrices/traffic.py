"""A region's accesses, in a kernel that uses tensor cores."""

from itertools import chain

from pumice.semantics.ssa import EFFECTS, Node, Op, Space
from pumice.translate.cuda.accesses.batches import (
    Load,
    copy_together,
    load_together,
    wait_for_copies,
)
from pumice.translate.cuda.accesses.moves import LDS, LDS_OFFSET, Lane, Transfer
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.block import BlockWriter
from pumice.translate.cuda.graph import Fence, Site
from pumice.translate.cuda.matrices.banks import CHUNK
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


class TrafficWriter(BlockWriter):
    def __init__(
        self, ir: Thread, routines: Routines, sources: Sources, fences: dict[Node, Fence | None]
    ) -> None:
        super().__init__(ir, routines, sources.body, fences)
        self._sources = sources
        self._addresses = Addresses(ir, sources.lds.swizzle)
        self._runs = {store: run for run in sources.runs for store in run.stores}
        self._copies = sources.refill.copies if sources.refill else {}
        self._waiting: dict[Node, list[Load]] = {}  # global loads, for more to go with them
        self._waiting_copies: dict[Node, list[Load]] = {}
        self._sent: set[Node] = set()  # those that have gone, and whose dwords are all in range

    def _in_order(self, needed: set[Node]) -> list[Node]:
        """Global loads go as early as they can, and so come to share a branch."""
        graph, limit = self._body.graph, -1
        places: dict[Node, int] = {}
        for node in graph.effects:
            if node.op not in UNORDERED or graph.sites[node].may_change:
                limit = node.order
            elif node.op is Op.REQUIRE or node.detail.space is Space.GLOBAL:
                places |= dict.fromkeys(_lifted(node, limit), limit)
            if self._fences.get(node) and node not in places:  # later loads may count on it
                limit = node.order
        nodes = {*needed, *graph.effects}
        return sorted(nodes, key=lambda node: (places.get(node, node.order), node.order))

    def _write_node(self, node: Node) -> None:
        if self._sources.refill and node is self._sources.refill.barrier:
            self._change_buffers()
        elif node not in self._runs:
            super()._write_node(node)
        elif node is self._runs[node].stores[-1]:
            self._store(self._runs[node])

    def _send_copies(self) -> None:
        copies = [
            (load, *self._in_other_buffer(piece.addresses))
            for node, halves in self._waiting_copies.items()
            for load, piece in zip(halves, self._copies[node], strict=True)
        ]
        copy_together(self._ir, self._routines.memory, copies)
        self._waiting_copies.clear()

    def _send_loads(self) -> list[Node]:
        ir, memory = self._ir, self._routines.memory
        loads, self._waiting = self._waiting, {}
        results = iter(load_together(ir, memory, [*chain(*loads.values())]))
        for node, halves in loads.items():
            self._parts[node] = {lane.half: next(results) for _, lane in halves}
        self._sent.update(loads)
        return [*loads]

    def _other_buffer(self) -> Typed:
        return self._ir.op("xor", self._ir.get(LDS_OFFSET), self._routines.memory.least_lds)

    def _in_other_buffer(self, addresses: Table) -> tuple[Typed, int]:
        ir, (base, displacement) = self._ir, self._addresses.locate(addresses)
        start = ir.op("add", ir.cast("ptrtoint", LDS, "i32"), self._other_buffer())
        return ir.op("add", start, base), displacement

    def _change_buffers(self) -> None:
        """The registers of a copy are seldom wanted, and then LLVM drops their loads."""
        ir = self._ir

        def read_back(addresses: Table) -> list[Typed]:
            address = ir.op("add", *self._in_other_buffer(addresses))
            pointer = ir.cast("inttoptr", address, LDS.element)
            return [ir.load("i32", ir.at(pointer, n), align=4) for n in range(0, CHUNK, 4)]

        self._send_copies()
        wait_for_copies(ir)
        for load, pieces in self._copies.items():
            self._parts[load] = {half: read_back(x.addresses) for half, x in enumerate(pieces)}
        self._sent.update(self._copies)
        self._fence(Fence.BARRIER)
        ir.put(LDS_OFFSET, self._other_buffer())

    def _store(self, run: Run) -> None:
        self._fence(self._fences.get(run.stores[0]))
        copied = {*chain(*self._copies.values())}
        transfer = Transfer(Op.STORE, run.stores[0].detail, Site(), Traits())
        for piece in (each for each in run.pieces if each not in copied):
            lane = Lane(0, TRUE, integer(0), integer(0), [self.value(*x) for x in piece.dwords])
            place = Reading(Shape.SCATTERED, 4 * len(piece.dwords), piece.addresses)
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
        base, displacement = self._addresses.locate(piece.addresses)
        access, traits = transfer.access._replace(size=piece.size), traits_of(piece.addresses)
        transfer = transfer._replace(access=access, traits=traits, displacement=displacement)
        lane = lane._replace(address=self._ir.op("add", base, displacement), base=base)
        return self._routines.access(transfer, [lane])[0]
