"""A region's code, in a kernel that uses tensor cores."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from pumice.isa.instruction import signed
from pumice.semantics.ssa import EFFECTS, PLACES, Node, Op, Space
from pumice.translate.cuda import arithmetic
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import Lane, Move, Transfer, finish_together
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.block import BlockWriter
from pumice.translate.cuda.graph import Fence, Site, without_constant
from pumice.translate.cuda.matrices.exchange import Exchange, Stage, Wanted
from pumice.translate.cuda.matrices.fragments import (
    UNORDERED,
    Accumulator,
    Fragment,
    Kept,
    Source,
    Sources,
    Way,
)
from pumice.translate.cuda.matrices.lds import Addresses, Shape, is_lds_access, traits_of
from pumice.translate.cuda.matrices.tables import Table
from pumice.translate.cuda.matrices.tiling import QUAD, Places, Step, Sum, Tiling
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.cuda.traits import Traits
from pumice.translate.llvm import NAMES, Typed, integer

_ZERO = Typed("float", "0.0")
_HALVES = PLACES // WARP
_PINNED = {Op.FADD, Op.NATIVE}  # long chains of these sum up a product's results


@cache
def _inverse(layout: tuple[Places, ...]) -> dict[tuple[int, int], Wanted]:
    """For each node and half of the wave, where the fragments have it."""
    where = {place: WARP * n + at for n, each in enumerate(layout) for at, place in enumerate(each)}
    firsts = sorted(place for place in where if place % WARP == 0)
    return {divmod(n // WARP, _HALVES): tuple(where[n + at] for at in range(WARP)) for n in firsts}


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


def _slot(ir: Thread, kept: Kept) -> str:
    return ir.name("fragment", kept)


class TensorWriter(BlockWriter):
    """If it `refines`, it also recovers what a tensor core cuts off a group's sum."""

    def __init__(
        self,
        ir: Thread,
        routines: Routines,
        sources: Sources,
        fences: dict[Node, Fence | None],
        stage: Stage,
        refines: bool,
    ) -> None:
        super().__init__(ir, routines, sources.body, fences)
        self._sources = sources
        self._refines = refines
        self._exchange = Exchange(ir, stage)
        self._addresses = Addresses(ir, sources.lds.swizzle)
        self._fragments: dict[Fragment, Typed] = {}
        self._spread = cache(self._spread_over_lanes)
        self._accumulators = {node: each for each in sources.accumulators for node in each.nodes}
        self._loads: dict[Node | None, list[Source]] = defaultdict(list)
        self._shuffled: dict[frozenset[Node], list[Fragment]] = defaultdict(list)
        for source in sources.used:
            nodes = source.fragment.nodes
            if source.load:
                self._loads[sources.limits[source.load]].append(source)
            elif source.way is Way.SHUFFLED:
                self._shuffled[frozenset(nodes)].append(source.fragment)
        self._needed = self._find_needed()
        # Global loads: those that lack their rare cases so far, and those with no product behind
        # them yet. The rest are overlapped with products, which must stay ahead of their first use.
        self._started: dict[Node, dict[int, Move]] = {}
        self._in_flight: set[Node] = set()
        self._overlapped: set[Node] = set()

    def _find_needed(self) -> set[Node]:
        """The nodes that are wanted lane by lane, and the products."""
        plain = (each for each in self._sources.used if each.way in (Way.UNIFORM, Way.SHUFFLED))
        pending = [node for each in plain for node in each.fragment.nodes]
        for node in self._body.roots():
            if node.op is not Op.LOAD or not is_lds_access(node):
                pending.append(node)
        needed = set(self._sources.products)
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += node.args
        return needed

    def _nodes(self) -> list[Node]:
        """Global loads go as early as they can, and so come to share a branch."""
        graph, limit = self._body.graph, -1
        places: dict[Node, int] = {}
        for node in graph.effects:
            if node.op not in UNORDERED or graph.sites[node].is_coherent:
                limit = node.order
            elif node.op is Op.REQUIRE or node.detail.space is Space.GLOBAL:
                places |= dict.fromkeys(_lifted(node, limit), limit)
                if self._fences.get(node) and node not in places:
                    limit = node.order
        nodes = {*self._needed, *graph.effects}
        return sorted(nodes, key=lambda node: (places.get(node, node.order), node.order))

    def _write_node(self, node: Node) -> None:
        if node.op in (Op.PART, Op.MATRIX) or node.op in EFFECTS - UNORDERED:
            self._finish_loads()
        if any(arg.op is Op.PART and arg.args[0] in self._overlapped for arg in node.args):
            self._overlapped.clear()
            self._ir.divide_schedule()
        for source in self._loads.get(node, ()):
            self._fetch(source)
        if node not in self._needed:
            self._fence(self._fences.get(node))
        elif node.op is Op.MATRIX and isinstance(node.detail, Tiling):
            self._multiply(node)
            self._overlapped |= self._in_flight
            self._in_flight.clear()
        else:
            super()._write_node(node)

    def _finish_loads(self) -> None:
        moves = [move for each in self._started.values() for move in each.values()]
        results = iter(finish_together(self._ir, moves))
        for load, halves in self._started.items():
            self._parts[load] = {half: next(results) for half in halves}
        self._in_flight.update(self._started)
        self._started.clear()

    def _write_registers(self) -> None:
        self._finish_loads()
        exports = {kept: self._fetch(source) for kept, source in self._sources.exports.items()}
        for kept, value in exports.items():
            self._ir.put(_slot(self._ir, kept), value)
        super()._write_registers()

    def _compute(self, node: Node, half: int) -> Typed:
        if accumulator := self._accumulators.get(node):
            return self._spread(accumulator)[accumulator.nodes.index(node), half]
        value = super()._compute(node, half)
        return self._ir.pin(value) if self._sources.products and node.op in _PINNED else value

    def _spread_over_lanes(self, accumulator: Accumulator) -> dict[tuple[int, int], Typed]:
        fragments = (Fragment.of(accumulator.nodes, places) for places in accumulator.layout)
        values = [
            self._fragments.get(each) or self._fetch(Source(Way.KEPT, each)) for each in fragments
        ]
        wanted = _inverse(accumulator.layout)
        return dict(zip(wanted, self._exchange.move(values, (*wanted.values(),)), strict=True))

    def _fetch(self, source: Source) -> Typed:
        ir, fragment = self._ir, source.fragment
        if fragment not in self._fragments:
            args, first = [*map(self._fetch, source.args)], fragment.nodes[0]
            match source.way:
                case Way.UNIFORM:
                    self._fragments[fragment] = self.value(first)
                case Way.KEPT:
                    self._fragments[fragment] = ir.get(_slot(ir, source.kept))
                case Way.LOADED if source.reading:
                    self._read(source)
                case Way.LOADED:
                    self._fragments[fragment] = self._load(fragment, *args)
                case Way.COMPUTED:
                    self._fragments[fragment] = arithmetic.lower(ir, first, args)
                case Way.SHUFFLED:
                    self._shuffle(fragment.nodes)
        return self._fragments[fragment]

    def _shuffle(self, nodes: Sequence[Node]) -> None:
        """All the fragments of the same nodes share their shuffles."""
        fragments = list(dict.fromkeys(self._shuffled[frozenset(nodes)]))
        halves = [self._halves[half % len(self._halves)] for half in range(_HALVES)]
        values = [self.value(node, half) for node in nodes for half in halves]
        wanted = tuple(
            tuple(PLACES * nodes.index(own[n // PLACES]) + n % PLACES for n in places)
            for own, places in fragments
        )
        self._fragments.update(zip(fragments, self._exchange.move(values, wanted), strict=True))

    def _access(self, node: Node) -> dict[int, list[Typed]]:
        lds, memory = self._sources.lds, self._routines.memory
        transfer = Transfer.of(self._body.graph, node)
        is_global_load = node.op is Op.LOAD and node.detail.space is Space.GLOBAL
        if is_global_load and not transfer.site.is_coherent and not memory.is_checked(transfer):
            lanes = self._lanes(node)
            self._started[node] = {lane.half: memory.start_load(transfer, lane) for lane in lanes}
            return {}
        if not lds.knows(node):
            return super()._access(node)
        return {
            lane.half: self._access_at(lds.addresses(node, lane.half), transfer, lane)
            for lane in self._lanes(node)
        }

    def _access_at(self, addresses: Table, transfer: Transfer, lane: Lane) -> list[Typed]:
        base, displacement = self._addresses.locate(addresses)
        traits = traits_of(addresses)
        transfer = transfer._replace(traits=traits, displacement=displacement)
        lane = lane._replace(address=self._ir.op("add", base, displacement), base=base)
        return self._routines.access(transfer, [lane])[0]

    def _read(self, source: Source) -> None:
        """With up to three that are like it, and will be wanted next."""
        load, reading = source.load, source.reading
        assert load and reading
        if reading.shape is Shape.SCATTERED:
            transfer = Transfer(Op.LOAD, load.detail._replace(size=reading.size), Site(), Traits())
            lane = Lane(0, TRUE, integer(0), integer(0), [])
            (self._fragments[source.fragment],) = self._access_at(reading.addresses, transfer, lane)
            return
        batch = {source.fragment: reading}
        for other in self._loads[self._sources.limits[load]]:
            is_due = other.fragment not in self._fragments and len(batch) < 4
            if is_due and other.reading and other.reading.is_like(reading):
                batch[other.fragment] = other.reading
        readings = list(batch.values())[: 2 if len(batch) == 3 else None]
        self._fragments.update(zip(batch, self._addresses.load_matrices(readings), strict=False))

    def _load(self, fragment: Fragment, base: Typed) -> Typed:
        ir, graph = self._ir, self._body.graph
        starts, most = [], 0
        for part in fragment.nodes:
            address = part.args[0].args[1]
            starts.append(signed(without_constant(address)[1], 32) + 4 * part.detail)
            most = max(most, graph.traits[address].most + 4 * part.detail)
        least, load = min(starts), fragment.nodes[0].args[0]
        offsets = [starts[place // PLACES] - least for place in fragment.places]
        base = ir.op("add", base, self._exchange.table(offsets))
        access = load.detail._replace(size=min(load.detail.size, 4))
        transfer = Transfer(Op.LOAD, access, graph.sites[load], Traits(2, most=most))
        lane = Lane(0, TRUE, ir.op("add", base, least), base, [])
        return self._routines.access(transfer._replace(displacement=least % 2**32), [lane])[0][0]

    def _multiply(self, node: Node) -> None:
        ir, tiling, element = self._ir, node.detail, NAMES[node.type]
        first = self._body.graph.make(Op.ELEMENT, node.args[0].type, node, detail=0)
        results = self._accumulators[first]

        @cache
        def fetch(places: Places) -> Typed:
            return self._fetch(self._sources.use(node.args, places))

        for tile in tiling.tiles:
            sums = [ir.cast("bitcast", fetch(places), element) for places in tile.sums]
            if element == "float" and all(x.constant == 0 for x in node.args[: tiling.results]):
                sums = [_ZERO] * len(sums)
            for step in tile.steps:
                a, b = ([self._only(step, fetch(places)) for places in each] for each in step[:2])
                sums = self._add_products(tiling, step.how, a, b, sums)
            for places, value in zip(tile.sums, sums, strict=True):
                bits = ir.cast("bitcast", ir.pin(value), NAMES[node.args[0].type])
                self._fragments[Fragment.of(results.nodes, places)] = bits

    def _only(self, step: Step, factor: Typed) -> Typed:
        zero = integer(0, factor.element)
        return self._exchange.choose(
            tuple(factor if n in step.quads else zero for n in range(QUAD))
        )

    def _add_products(
        self, tiling: Tiling, how: Sum, a: list[Typed], b: list[Typed], sums: list[Typed]
    ) -> list[Typed]:
        ir = self._ir
        if tiling.types[0] == "f64":
            a, b = ([ir.cast("bitcast", x, "double") for x in each] for each in (a, b))
            return [*self._mma(tiling, a[:1], b, sums[:2]), *self._mma(tiling, a[1:], b, sums[2:])]
        if how is Sum.CARRIED:
            return self._mma(tiling, a, b, sums)
        groups = self._mma(tiling, a, b, [_ZERO] * len(sums))
        if how is Sum.LOWERED:
            return [arithmetic.add_lowered(ir, *each) for each in zip(sums, groups, strict=True)]
        if how is Sum.ADDED or not self._refines:
            return [
                x if c == _ZERO else ir.op("fadd", c, x) for c, x in zip(sums, groups, strict=True)
            ]
        rests = self._mma(tiling, a, b, [arithmetic.negated(ir, each) for each in groups])
        parts = zip(sums, groups, rests, strict=True)
        return [ir.evaluate(arithmetic.add_refined, each) for each in parts]

    def _mma(self, tiling: Tiling, *operands: list[Typed]) -> list[Typed]:
        sums = operands[-1]
        kind = {"float": "f32", "double": "f64", "i32": "s32"}[sums[0].element]
        numbers = iter(range(sum(map(len, (sums, *operands)))))
        lists = (", ".join(f"${next(numbers)}" for _ in each) for each in (sums, *operands))
        depth = len(operands[1]) * QUAD * tiling.in_dword
        name = f"m{4 * len(sums)}n8k{depth}.row.col.{kind}.{'.'.join(tiling.types)}.{kind}"
        text = f"mma.sync.aligned.{name} {', '.join(f'{{{each}}}' for each in lists)}"
        args = (each for operand in operands for each in operand)
        return self._ir.ptx(text, [each.element for each in sums], *args, how="warp")
