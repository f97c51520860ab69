"""A region's code, in a kernel that uses tensor cores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby

from pumice.isa.instruction import signed
from pumice.semantics.ssa import EFFECTS, PLACES, Node, Op
from pumice.translate.cuda import arithmetic
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import Lane, Transfer
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.graph import Fence, Site, without_constant
from pumice.translate.cuda.matrices.chains import Chains, is_from_zero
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
from pumice.translate.cuda.matrices.groups import Group
from pumice.translate.cuda.matrices.lds import Reading, Shape
from pumice.translate.cuda.matrices.pipeline import Pipeline, Stages
from pumice.translate.cuda.matrices.sectors import Sectors, store_sectors
from pumice.translate.cuda.matrices.sums import (
    Factors,
    Term,
    accumulate,
    can_scale,
    count_terms,
    multiply,
)
from pumice.translate.cuda.matrices.tiling import QUAD, ROUND_PAIR, Places, Step, Tile, Tiling
from pumice.translate.cuda.matrices.traffic import TrafficWriter
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.cuda.traits import Traits
from pumice.translate.llvm import NAMES, Typed, integer

_HALVES = PLACES // WARP


@cache
def _inverse(layout: tuple[Places, ...]) -> dict[tuple[int, int], Wanted]:
    """For each node and half of the wave, where the fragments have it."""
    where = {place: WARP * n + at for n, each in enumerate(layout) for at, place in enumerate(each)}
    firsts = sorted(place for place in where if place % WARP == 0)
    return {divmod(n // WARP, _HALVES): tuple(where[n + at] for at in range(WARP)) for n in firsts}


def _in_batches(loads: Iterable[Source]) -> Iterator[dict[Fragment, Reading]]:
    """One `ldmatrix` takes one, two or four fragments that are alike."""
    readings = {each.fragment: each.reading for each in loads if each.reading}
    for _, alike in groupby(readings.items(), lambda each: (each[1].shape, each[1].pattern)):
        rest = list(alike)
        while count := min(len(rest), 4 if len(rest) != 3 else 2):
            yield dict(rest[:count])
            del rest[:count]


def slot(ir: Thread, kept: Kept) -> str:
    return ir.name("fragment", kept)


class TensorWriter(TrafficWriter):
    def __init__(
        self,
        ir: Thread,
        routines: Routines,
        sources: Sources,
        fences: dict[Node, Fence | None],
        stage: Stage,
        chains: Chains,
        may_be_short: bool,
    ) -> None:
        super().__init__(ir, routines, sources, fences)
        self._stage = stage
        self._sectors = {store: each for each in sources.sectors for store in each.stores}
        self._chains = chains
        self._may_be_short = may_be_short
        self._pins = bool(sources.products)
        self._exchange = Exchange(ir, stage)
        self._pipeline = Pipeline(ir, is_strict=not any(map(is_from_zero, sources.products)))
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
        batches = (batch for loads in self._loads.values() for batch in _in_batches(loads))
        self._batches = {fragment: batch for batch in batches for fragment in batch}
        self._needed = sources.needed()
        self._in_flight: set[Node] = set()  # global loads that no product has followed yet
        self._overlapped: set[Node] = set()  # the rest, whose users must stay behind the products

    def _nodes(self) -> list[Node]:
        return self._in_order(self._needed)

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
            self._send_copies()  # which would hold up the loads of the first factors
            self._overlapped |= self._in_flight
            self._in_flight.clear()
        elif node not in self._sectors:
            super()._write_node(node)
        elif node is self._sectors[node].stores[-1]:
            self._store_sectors(self._sectors[node])

    def _store_sectors(self, sectors: Sectors) -> None:
        stores = [(Transfer.of(self._body.graph, x), self._lanes(x)) for x in sectors.stores]

        def singly() -> list[Typed]:
            for store in stores:
                self._routines.access(*store)
                self._ir.sync_warp()
            return []

        self._fence(self._fences.get(sectors.stores[0]))
        store_sectors(
            self._ir, self._routines.memory, self._stage, self._exchange, sectors, stores, singly
        )

    def _finish_loads(self, with_copies: bool = False) -> None:
        if (loads := self._send_loads(with_copies)) and self._sources.products:
            self._ir.sync_warp()  # or ptxas puts them off, to save registers
        self._in_flight.update(loads)

    def _write_registers(self) -> None:
        self._finish_loads()
        self._pipeline.drain()
        exports = {kept: self._fetch(source) for kept, source in self._sources.exports.items()}
        for kept, value in exports.items():
            self._ir.put(slot(self._ir, kept), value)
        super()._write_registers()

    def _compute(self, node: Node, half: int) -> Typed:
        if accumulator := self._accumulators.get(node):
            return self._spread(accumulator)[accumulator.nodes.index(node), half]
        return super()._compute(node, half)

    def _spread_over_lanes(self, accumulator: Accumulator) -> dict[tuple[int, int], Typed]:
        self._pipeline.drain()
        values = [self._fetch(Source(Way.KEPT, each)) for each in accumulator.fragments()]
        wanted = _inverse(accumulator.layout)
        return dict(zip(wanted, self._exchange.move(values, (*wanted.values(),)), strict=True))

    def _fetch(self, source: Source) -> Typed:
        """Unless it is there already, as a product's results are."""
        ir, fragment = self._ir, source.fragment
        if fragment not in self._fragments:
            args, first = [*map(self._fetch, source.args)], fragment.nodes[0]
            match source.way:
                case Way.UNIFORM:
                    self._fragments[fragment] = self.value(first)
                case Way.RESULT:
                    self._pipeline.drain()
                case Way.KEPT:
                    self._fragments[fragment] = ir.get(slot(ir, source.kept))
                case Way.LOADED if source.reading:
                    self._read(source)
                case Way.LOADED:
                    self._fragments[fragment] = self._load(fragment, *args)
                case Way.COMPUTED:
                    self._fragments[fragment] = arithmetic.lower(ir, first, args)
                case Way.ROUNDED:
                    text = f"{ROUND_PAIR} $0, $1, $2"
                    (self._fragments[fragment],) = ir.ptx(text, ["i32"], *args, how="pure")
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

    def _read(self, source: Source) -> None:
        load, reading = source.load, source.reading
        assert load and reading
        if reading.shape is Shape.SCATTERED:
            transfer = Transfer(Op.LOAD, load.detail, Site(), Traits())
            lane = Lane(0, TRUE, integer(0), integer(0), [])
            piece = self._sources.lds.as_laid_out(reading)
            (self._fragments[source.fragment],) = self._access_at(piece, transfer, lane)
            return
        batch = self._batches[source.fragment]
        values = self._addresses.load_matrices([*batch.values()])
        self._fragments.update(zip(batch, values, strict=True))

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
        @cache
        def fetch(places: Places) -> Typed:
            return self._fetch(self._sources.use(node.args, places))

        def with_factors(step: Step) -> Factors:
            a, b = ([self._only(step, fetch(places)) for places in each] for each in step[:2])
            return step.group, a, b

        for tile in node.detail.tiles(self._chains.groups(node, self._may_be_short)):
            factors = [*map(with_factors, tile.steps)]
            terms = count_terms(step.group for step in tile.steps)
            self._pipeline.add(self._stages(node, tile, factors), terms)

    def _stages(self, node: Node, tile: Tile, factors: list[Factors]) -> Stages:
        """Sums that an earlier tile is still to give are there by the last stage."""
        sums = self._fetch_sums(node, tile.sums, tile.steps[-1].group)
        yield
        terms = multiply(self._ir, node.detail, factors)
        for term in terms:
            self._ir.pin(term.values[0])
        yield
        self._add(node, tile.sums, terms, *sums)

    def _fetch_sums(
        self, node: Node, tile: Sequence[Places], last: Group
    ) -> tuple[list[Source], list[Typed]]:
        """With their scales, if they have any."""
        sources, scales = [self._sources.use(node.args, places) for places in tile], []
        if can_scale(last) and all(each.factors for each in sources):
            scales = [self._fetch(each.factors[1]) for each in sources]
            sources = [each.factors[0] for each in sources]
        for source in sources:
            if source.way is not Way.RESULT:
                self._fetch(source)
        return sources, scales

    def _add(
        self,
        node: Node,
        tile: Sequence[Places],
        terms: list[Term],
        sources: list[Source],
        scales: list[Typed],
    ) -> None:
        ir, element, bits = self._ir, NAMES[node.type], node.args[0].type
        results = self._accumulators[self._body.graph.make(Op.ELEMENT, bits, node, detail=0)]
        sums = [ir.cast("bitcast", self._fetch(each), element) for each in sources]
        if element == "float" and is_from_zero(node):
            sums = [arithmetic.ZERO] * len(sums)
        sums = accumulate(ir, node.detail, terms, sums, scales)
        for places, value in zip(tile, sums, strict=True):
            fragment = Fragment.of(results.nodes, places)
            self._fragments[fragment] = ir.cast("bitcast", ir.pin(value), NAMES[bits])

    def _only(self, step: Step, factor: Typed) -> Typed:
        zero = integer(0, factor.element)
        return self._exchange.choose(
            tuple(factor if n in step.quads else zero for n in range(QUAD))
        )
