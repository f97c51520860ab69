"""Where each fragment comes from, so that few need shuffles.

Any value can be shuffled into a fragment. But a thread can also load its part from the LDS itself,
apply a lanewise operation to other fragments, or get it from the region before. That one then looks
for it in the same way, so what does not change in a loop is shuffled ahead of it. An accumulator
stays in its fragments from one region to the next, until something else reads it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from operator import or_
from typing import NamedTuple

from pumice.semantics.ssa import BITS, ONES, PLACES, Lanes, Node, Op, Type
from pumice.translate.cuda import arithmetic
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.demand import members
from pumice.translate.cuda.graph import without_constant
from pumice.translate.cuda.matrices.banks import Pattern
from pumice.translate.cuda.matrices.buffers import Refill
from pumice.translate.cuda.matrices.halfwords import halves_of, rounded_single
from pumice.translate.cuda.matrices.lds import Lds, Reading, is_lds_access
from pumice.translate.cuda.matrices.sectors import Sectors
from pumice.translate.cuda.matrices.stores import Run
from pumice.translate.cuda.matrices.tiling import Places, Tiling
from pumice.translate.cuda.plan import Body, Register
from pumice.translate.cuda.program import Program, Region
from pumice.translate.dataflow import predecessors, reach, solve

# Costs are in instructions, roughly. Fragments of several registers take selects too.
_SHUFFLE_OF_ONE, _SHUFFLE_OF_SEVERAL, _DEEPEST = 2, 8, 5
_MOST_KEPT = 1024  # registers that go round in a loop could make no end of them
UNORDERED = {Op.LOAD, Op.REQUIRE}  # the effects that a load may pass
_COMMUTATIVE = {Op.ADD, Op.OR, Op.XOR, Op.FADD, Op.FMUL}


class Fragment(NamedTuple):
    nodes: tuple[Node, ...]
    places: Places

    @classmethod
    def of(cls, nodes: Sequence[Node], places: Places) -> "Fragment":
        """With each node that it uses once, in the order of the threads."""
        used = [nodes[index] for index in _used(places)]
        distinct = tuple(dict.fromkeys(used))
        return cls(distinct, _renumbered(places, tuple(map(distinct.index, used))))


@cache
def _used(places: Places) -> list[int]:
    return list(dict.fromkeys(place // PLACES for place in places))


@cache
def _renumbered(places: Places, numbers: tuple[int, ...]) -> Places:
    new = dict(zip(_used(places), numbers, strict=True))
    return tuple(PLACES * new[place // PLACES] + place % PLACES for place in places)


class Kept(NamedTuple):
    """A fragment of the registers, as they are between two regions."""

    registers: tuple[int, ...]
    places: Places


class Home(NamedTuple):
    """Registers that exist only as their fragments."""

    registers: tuple[int, ...]
    layout: tuple[Places, ...]


class Accumulator(NamedTuple):
    """Nodes that exist as their fragments."""

    nodes: tuple[Node, ...]
    layout: tuple[Places, ...]

    def fragments(self) -> list[Fragment]:
        return [Fragment.of(self.nodes, places) for places in self.layout]


class Way(Enum):
    UNIFORM = auto()
    RESULT = auto()
    KEPT = auto()
    LOADED = auto()
    COMPUTED = auto()
    ROUNDED = auto()  # to f16s, from two fragments of singles
    SHUFFLED = auto()


@dataclass(eq=False)
class Source:
    way: Way
    fragment: Fragment
    cost: int = 0
    args: list["Source"] = field(default_factory=list)  # of a load, its base address
    load: Node | None = None  # the first of those that it stands for
    reading: Reading | None = None  # if the addresses are known

    @property
    def kept(self) -> Kept:
        return Kept(tuple(n.args[0].detail for n in self.fragment.nodes), self.fragment.places)

    @property
    def factors(self) -> list["Source"]:
        """If it is the bits of a product of singles."""
        if self.way is not Way.COMPUTED or self.fragment.nodes[0].op is not Op.BITCAST:
            return []
        (value,) = self.args
        is_product = value.way is Way.COMPUTED and value.fragment.nodes[0].op is Op.FMUL
        return value.args if is_product else []


def products_of(body: Body) -> list[Node]:
    return [n for n in body.nodes() if n.op is Op.MATRIX and isinstance(n.detail, Tiling)]


class Sources:
    """Those of one region."""

    def __init__(self, body: Body, lds: Lds, is_first: bool) -> None:
        self.body = body
        self.lds = lds
        self.products = products_of(body)
        self.imports: set[Kept] = set()
        self.exports: dict[Kept, Source] = {}
        self.accumulators: list[Accumulator] = []
        self.used: dict[Source, None] = {}
        self.runs: list[Run] = []
        self.sectors: list[Sectors] = []
        self.refill: Refill | None = None
        self._is_first = is_first
        self._found: dict[tuple[Fragment, int], Source] = {}
        self._results: dict[Fragment, Source] = {}
        # For each load, the effect that it must not be put off beyond.
        self.limits: dict[Node, Node | None] = {}
        limit = None
        for node in reversed(body.graph.effects):
            self.limits[node] = limit = limit if node.op in UNORDERED else node
        for product in self.products:
            bits, numbers = Type(f"i{BITS[product.type]}"), range(product.detail.results)
            nodes = tuple(body.graph.make(Op.ELEMENT, bits, product, detail=n) for n in numbers)
            self.accumulators.append(results := Accumulator(nodes, product.detail.sums))
            self._results |= {each: Source(Way.RESULT, each) for each in results.fragments()}

    def start(self, homes: Iterable[Home]) -> None:
        """Import the accumulators that it starts with, and find its products' fragments."""
        for accumulator in map(self.at_home, homes):
            self.accumulators.append(accumulator)
            self.imports.update(Source(Way.KEPT, each).kept for each in accumulator.fragments())
        for product in self.products:
            for places in (*product.detail.sums, *product.detail.factors):
                self.use(product.args, places)

    def sum_behind(self, node: Node) -> Node | None:
        """An accumulator's node from which it is computed: one that is at home, if there is any."""
        known = {each for accumulator in self.accumulators for each in accumulator.nodes}
        found = reach([node], lambda each: () if each in known or each.op is Op.PART else each.args)
        return min(found & known, key=lambda x: (x.op is Op.ELEMENT, x.order), default=None)

    def starts_anew(self, register: int) -> bool:
        """Whether it leaves something there that does not come from an accumulator."""
        value = self.body.active.get(self.body.number(register))
        return value is not None and not self.sum_behind(value)

    def initial(self, register: int) -> Node:
        return self.body.initial_vector(self.body.number(register), Lanes.ALL)

    def final(self, register: int) -> Node:
        return self.body.writes.get(Register(register, True)) or self.initial(register)

    def at_home(self, home: Home) -> Accumulator:
        return Accumulator(tuple(map(self.initial, home.registers)), home.layout)

    def needed(self) -> set[Node]:
        """The nodes that are wanted lane by lane, and the products."""
        plain = (each for each in self.used if each.way in (Way.UNIFORM, Way.SHUFFLED))
        pending = [node for each in plain for node in each.fragment.nodes]
        for node in self.body.roots():
            if node.op is not Op.LOAD or not is_lds_access(node):
                pending.append(node)
        needed = set(self.products)
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += node.args
        return needed

    def patterns(self) -> Iterator[Pattern]:
        """Of its fragments' loads and its stores."""
        yield from (
            self.lds.as_laid_out(each.reading).pattern for each in self.used if each.reading
        )
        yield from (piece.pattern for run in self.runs for piece in run.pieces)
        joined = {store for run in self.runs for store in run.stores}
        for node in self.body.graph.effects:
            if node.op is Op.STORE and self.lds.knows(node) and node not in joined:
                for half in range(self.body.wave_size // WARP):
                    yield from (each.pattern for each in self.lds.pieces(node, half))

    def use(self, nodes: Sequence[Node], places: Places) -> Source:
        pending = [source := self._find(Fragment.of(nodes, places), _DEEPEST)]
        while pending:
            if (each := pending.pop()) not in self.used:
                self.used[each] = None
                pending += each.args
                if each.way is Way.KEPT:
                    self.imports.add(each.kept)
        return source

    def _find(self, fragment: Fragment, depth: int) -> Source:
        if (fragment, depth) not in self._found:
            source = self._results.get(fragment) or self._choose(fragment, depth)
            self._found[fragment, depth] = source
        return self._found[fragment, depth]

    def _choose(self, fragment: Fragment, depth: int) -> Source:
        nodes, first = fragment.nodes, fragment.nodes[0]
        if len(nodes) == 1 and not first.varying:
            return Source(Way.UNIFORM, fragment)
        may_keep = not self._is_first and len(self.imports) < _MOST_KEPT
        if may_keep and all(each.op is Op.READ_VECTOR for each in nodes):
            return Source(Way.KEPT, fragment)
        if source := self._as_load(fragment) or self._as_transposing_load(fragment):
            return source
        cost = _SHUFFLE_OF_ONE if len(nodes) == 1 else _SHUFFLE_OF_SEVERAL
        if depth and (operands := _operands(nodes)):
            args = [self._find(Fragment.of(each, fragment.places), depth - 1) for each in operands]
            if (total := (first.op is not Op.BITCAST) + sum(each.cost for each in args)) < cost:
                return Source(Way.COMPUTED, fragment, total, args)
        return self._as_rounded(fragment) or Source(Way.SHUFFLED, fragment, cost)

    def _as_rounded(self, fragment: Fragment) -> Source | None:
        """If its f16s have changed lanes already, as RDNA's results do to become factors."""
        places, args = [divmod(place, PLACES) for place in fragment.places], []
        for half in 1, 0:
            found = (
                rounded_single(fragment.nodes[n], x, half, self.lds.by_lane) for n, x in places
            )
            if len(singles := [each for each in found if each]) < len(places):
                return None
            nodes = [node for node, _ in singles]
            args.append(
                Fragment.of(nodes, tuple(PLACES * n + x for n, (_, x) in enumerate(singles)))
            )
        lanes = {tuple(place % PLACES for place in each.places) for each in (fragment, *args)}
        if len(lanes) == 1:
            return None
        shuffled = [Source(Way.SHUFFLED, each, _SHUFFLE_OF_SEVERAL) for each in args]
        return Source(Way.ROUNDED, fragment, _SHUFFLE_OF_SEVERAL, shuffled)

    def _as_load(self, fragment: Fragment) -> Source | None:
        parts, places = fragment
        if not self._can_load(parts):
            return None
        loads = [part.args[0] for part in parts]
        if all(map(self.lds.knows, loads)):
            return Source(Way.LOADED, fragment, 0, [], loads[0], self.lds.reading(parts, places))
        bases = [without_constant(load.args[1])[0] for load in loads]
        address = self._find(Fragment.of(bases, places), _DEEPEST)
        return Source(Way.LOADED, fragment, 0, [address], loads[0])

    def _as_transposing_load(self, fragment: Fragment) -> Source | None:
        parts = [part for node in fragment.nodes for part in halves_of(node)]
        if len(parts) < 2 * len(fragment.nodes) or not self._can_load(parts):
            return None
        loads = [part.args[0] for part in parts]
        if loads[0].detail.size != 2 or not all(map(self.lds.knows, loads)):
            return None
        reading = self.lds.reading_of_pairs(parts[::2], parts[1::2], fragment.places)
        return reading and Source(Way.LOADED, fragment, 0, [], loads[0], reading)

    def _can_load(self, nodes: Iterable[Node]) -> bool:
        """Whether all come from aligned loads of the LDS by every lane, with no write between."""
        kinds = set()
        for node in nodes:
            if node.op is not Op.PART or (load := node.args[0]).op is not Op.LOAD:
                return False
            (mask, address, *_), size = load.args, min(load.detail.size, 4)
            if not is_lds_access(load) or mask.constant != ONES[mask.type]:
                return False
            if 1 << self.lds.traits(load, self.body.graph.traits[address]).zeros < size:
                return False
            kinds.add((size, self.limits[load]))
        return len(kinds) == 1


def _operands(nodes: Sequence[Node]) -> list[tuple[Node, ...]]:
    """If they are one lanewise operation: all their first arguments, their second, and so on."""
    shapes = {(each.op, each.type, each.detail, *(a.type for a in each.args)) for each in nodes}
    is_conditional = any(each.type is Type.BOOL and each.varying for each in nodes[0].args)
    if len(shapes) > 1 or is_conditional or not arithmetic.can_lower(nodes[0]):
        return []
    rows = [each.args for each in nodes]
    if nodes[0].op in _COMMUTATIVE:
        common = next((each for each in rows[0][::-1] if all(each in row for row in rows)), None)
        rows = [row[::-1] if row[0] is common else row for row in rows]
    operands = list(zip(*rows, strict=True))
    return [] if any(x[0].type is Type.BOOL and len(set(x)) > 1 for x in operands) else operands


def _apart(homes: frozenset[Home]) -> list[Home]:
    """Those that share no register, where paths that differ have met."""
    counts = Counter(register for home in homes for register in home.registers)
    return sorted(home for home in homes if all(counts[each] == 1 for each in home.registers))


def _live_vectors(sources: Sources) -> Iterator[int]:
    return members(sources.body.demand.any_vectors)


def _find_homes(program: Program, regions: Mapping[Region, Sources]) -> dict[Region, list[Home]]:
    """At each region's start."""

    def transfer(region: Region, homes: frozenset[Home]) -> dict[Region, frozenset[Home]]:
        own, passed = regions[region], defaultdict(frozenset)
        accumulators = [*own.accumulators, *map(own.at_home, _apart(homes))]
        for successor in own.body.successors:
            is_wanted = accumulators and successor is not program.entry
            holders = {own.final(n): n for n in _live_vectors(regions[successor]) if is_wanted}
            passed[successor] = frozenset(
                Home(tuple(holders[node] for node in nodes), layout)
                for nodes, layout in accumulators
                if all(node in holders for node in nodes)
            )
        return passed

    found = program.flow(frozenset[Home](), transfer, or_)
    return {region: _apart(homes) for region, homes in found.items()}


def _find_exports(regions: Mapping[Region, Sources]) -> None:
    """What a region imports, those before it must export, and so may have to import too."""
    before = predecessors({region: own.body.successors for region, own in regions.items()})

    def transfer(region: Region, wanted: frozenset[Kept]) -> dict[Region, frozenset[Kept]]:
        own = regions[region]
        for kept in sorted(wanted - own.exports.keys()):
            own.exports[kept] = own.use([*map(own.final, kept.registers)], kept.places)
        return dict.fromkeys(before[region], frozenset(own.imports))

    solve(dict.fromkeys(regions, frozenset[Kept]()), transfer, or_, lambda each: -each.index)


def _settle_writes(regions: Mapping[Region, Sources], homes: Mapping[Region, list[Home]]) -> None:
    at_home = {key: {n for home in each for n in home.registers} for key, each in homes.items()}
    for region, own in regions.items():
        body = own.body
        wanted = {n for to in body.successors for n in {*_live_vectors(regions[to])} - at_home[to]}
        body.writes |= {Register(n, True): own.final(n) for n in sorted(at_home[region] & wanted)}
        body.writes = {
            register: value
            for register, value in body.writes.items()
            if not register.is_vector or register.number in wanted
        }


def find_sources(
    program: Program, bodies: Mapping[Region, Body], lds: Lds
) -> dict[Region, Sources]:
    """A body then writes only the registers that a successor wants lane by lane."""
    regions = {key: Sources(body, lds, key is program.entry) for key, body in bodies.items()}
    homes = _find_homes(program, regions)
    # Loops come first, since the first load from a chunk decides the order of its dwords.
    for region in sorted(regions, key=program.may_repeat, reverse=True):
        regions[region].start(homes[region])
    _find_exports(regions)
    _settle_writes(regions, homes)
    return regions
