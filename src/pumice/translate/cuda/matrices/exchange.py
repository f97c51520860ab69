"""Moving values among the threads of a warp: in as few shuffles as they need, or through memory."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, product
from typing import NamedTuple

from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import LDS
from pumice.translate.cuda.matrices.banks import CHUNK, Swizzle
from pumice.translate.cuda.matrices.lds import Addresses
from pumice.translate.cuda.matrices.tiling import QUAD
from pumice.translate.cuda.occupancy import HOPPER
from pumice.translate.cuda.tables import Table, at
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed

Wanted = tuple[int, ...]  # for each thread: `WARP` times the number of a value, plus a thread
_Move = tuple[list[Typed], list[Wanted]]  # four values, and what is wanted of them
_MATRICES = "{}matrix.sync.aligned.m8n8.x{}.shared.b16"
_OWN_CHUNKS = tuple(range(0, CHUNK * WARP, CHUNK))
_SYNC = "bar.warp.sync -1"
LARGEST_STAGE = 1 << 14  # bytes
_STAGE_SWIZZLE = Swizzle((1, 2, 0, 0, 0))


class _Round(NamedTuple):
    sent: dict[int, int]  # which value, by thread
    senders: dict[int, int]  # by the thread that receives


@cache
def _schedule(group: tuple[Wanted, ...]) -> tuple[list[_Round], list[list[int]]]:
    """The shuffles, and the one from which each thread has each result.

    Taking the first that is free makes a thread's sender in the nth differ from that in the first
    by a constant xor, where the layouts are regular. Then few selects choose among the values.
    """
    rounds: list[_Round] = []
    arrivals: list[dict[int, int]] = [{} for _ in range(WARP)]
    for thread, arrived in enumerate(arrivals):
        for place in sorted({each[thread] for each in group}, key=lambda n: (n % WARP, n)):
            value, sender = divmod(place, WARP)
            free = (
                n
                for n, (sent, senders) in enumerate(rounds)
                if thread not in senders and sent.get(sender, value) == value
            )
            number = arrived[place] = next(free, len(rounds))
            if number == len(rounds):
                rounds.append(_Round({}, {}))
            rounds[number].sent[sender], rounds[number].senders[thread] = value, sender
    return rounds, [[arrivals[n][place] for n, place in enumerate(each)] for each in group]


@cache
def _groups(wanted: tuple[Wanted, ...]) -> list[tuple[Wanted, ...]]:
    """Of the results that are made of the same values."""
    groups: dict[frozenset[int], list[Wanted]] = {}
    for each in wanted:
        groups.setdefault(frozenset(place // WARP for place in each), []).append(each)
    return [tuple(each) for each in groups.values()]


class _Route(NamedTuple):
    """Of four values through a warp's chunks."""

    store: str
    order: Sequence[int]  # of the values
    loads: list[tuple[str, Sequence[int], Table]]  # each with its results and its addresses


def _vector(registers: Iterable[str]) -> str:
    return f"{{{', '.join(registers)}}}"


def _from_quads(wanted: tuple[Wanted, ...]) -> _Route | None:
    """If each thread wants all that one quad has of a value."""
    results = sorted(range(len(wanted)), key=wanted.__getitem__)
    firsts = wanted[results[0]]
    rows = [tuple(place - place % QUAD + n for place in firsts) for n in range(QUAD)]
    if rows != sorted(wanted):
        return None
    load = "ld.shared.v4.u32", results, tuple(CHUNK * (place // QUAD) for place in firsts)
    return _Route(_MATRICES.format("st", QUAD), range(QUAD), [load])


def _to_quads(wanted: tuple[Wanted, ...]) -> _Route | None:
    """If each quad wants all the values of one thread."""
    order = [place // WARP for place in wanted[0][:QUAD]]
    senders = [[place % WARP for place in each[::QUAD]] for each in wanted]
    rows = tuple(tuple(WARP * n + sender for sender in each for n in order) for each in senders)
    if rows != wanted or len(set(order)) < QUAD or len(wanted) % 2:
        return None
    # An `mma` takes two of them beside two of other values, and ptxas would copy them from a four.
    pairs = ((n, n + 1) for n in range(0, len(wanted), 2))
    loads = (
        (_MATRICES.format("ld", 2), pair, tuple(CHUNK * x for n in pair for x in senders[n]))
        for pair in pairs
    )
    return _Route("st.shared.v4.u32", order, [*loads])


@cache
def _route(wanted: tuple[Wanted, ...], has_stmatrix: bool) -> _Route:
    if route := _to_quads(wanted) or (has_stmatrix and _from_quads(wanted)):
        return route
    tables = (tuple(CHUNK * (place % WARP) + 4 * (place // WARP) for place in x) for x in wanted)
    loads = (("ld.shared.u32", [n], each) for n, each in enumerate(tables))
    return _Route("st.shared.v4.u32", range(QUAD), [*loads])


class Stage:
    """For one region: shared memory beyond the LDS, with a few chunks for each thread.

    Where threads want different ones of four values, each shuffle would take four selects.
    """

    def __init__(self, ir: Thread, lds_size: Typed, threads: int, chip: int) -> None:
        self.size = 0  # until it is used
        self._ir = ir
        self._start = ir.op("add", ir.cast("ptrtoint", LDS, "i32"), lds_size)
        self._has_stmatrix = chip >= HOPPER
        self._threads = range(threads)
        self._addresses = Addresses(ir, _STAGE_SWIZZLE)
        self._row = CHUNK * threads
        self._locate = cache(self._find)

    def move(self, moves: Sequence[_Move]) -> list[Typed]:
        rows = max(LARGEST_STAGE // self._row, 1)
        batches = (moves[first : first + rows] for first in range(0, len(moves), rows))
        return [result for batch in batches for result in self._move_together(batch)]

    def _move_together(self, moves: Sequence[_Move]) -> list[Typed]:
        """It is one piece of PTX with no effect, so that LLVM can drop it as a whole."""
        self.size = max(self.size, self._row * len(moves))
        count = sum(len(wanted) for _, wanted in moves)
        args: dict[Typed, str] = {}
        stores: list[str] = []
        loads: list[str] = []

        def name(value: Typed) -> str:
            return args.setdefault(value, f"${count + len(args)}")

        def place(row: int, addresses: Table) -> str:
            base, offset = self._locate(addresses)
            return f"[{name(base)}+{offset + self._row * row}]"

        first = 0
        for row, (values, wanted) in enumerate(moves):
            route = _route(tuple(wanted), self._has_stmatrix)
            stored = _vector(name(values[n]) for n in route.order)
            stores.append(f"{route.store} {place(row, _OWN_CHUNKS)}, {stored}")
            for load, results, addresses in route.loads:
                loaded = _vector(f"${first + n}" for n in results)
                loads.append(f"{load} {loaded}, {place(row, addresses)}")
            first += len(wanted)
        text = ";\\0A".join([*stores, _SYNC, *loads, _SYNC])
        return self._ir.ptx(text, ["i32"] * count, *args, how="warp")

    def as_chunks(
        self, pieces: Sequence[tuple[Table, list[Typed]]], size: int
    ) -> Callable[[], list[list[Typed]]]:
        """The pieces have each thread's address and its dwords, and fill some chunks for each. The
        function that moves them may be called in a branch."""
        ir, length, rows = self._ir, CHUNK * WARP, range(size * len(pieces) // CHUNK)
        self.size = max(self.size, self._row * len(rows))
        tables = (tuple(self._row * (x // length) + x % length for x in each) for each, _ in pieces)
        places, (own, first) = [*map(self._locate, tables)], self._locate(_OWN_CHUNKS)
        kind = "v2.u32" if size == 8 else f"u{8 * size}"

        def move() -> list[list[Typed]]:
            for (base, offset), (_, dwords) in zip(places, pieces, strict=True):
                data = _vector(f"${n + 1}" for n in range(len(dwords)))
                ir.ptx(f"st.shared.{kind} [$0+{offset}], {data}", [], base, *dwords)
            ir.sync_warp()
            chunks = [self._load_chunk(own, first + self._row * row) for row in rows]
            ir.sync_warp()
            return chunks

        return move

    def _load_chunk(self, base: Typed, offset: int) -> list[Typed]:
        text = f"ld.shared.v4.u32 {{$0, $1, $2, $3}}, [$4+{offset}]"
        return self._ir.ptx(text, ["i32"] * QUAD, base)

    def move_among_warps(
        self,
        sets: Sequence[Sequence[Sequence[Typed]]],
        origins: Sequence[Sequence[tuple[int, int]]],
    ) -> list[Typed]:
        """Of sets of chunks. For each chunk of a set and each warp, `origins` has the warp and the
        chunk of that set from which it comes."""
        ir, length, results = self._ir, self._row * len(origins), []
        count = max(LARGEST_STAGE // length, 1)
        self.size = max(self.size, length * min(count, len(sets)))
        own = ir.op("add", self._start, ir.op("mul", ir.index, CHUNK))
        warp, sources = ir.op("lshr", ir.index, 5), []
        for each in origins:
            start = ir.look_up([CHUNK * WARP * other + self._row * n for other, n in each], warp)
            start = ir.op("add", start, ir.op("mul", ir.lanes[0], CHUNK))
            sources.append(ir.op("add", self._start, start))
        for first in range(0, len(sets), count):
            some = sets[first : first + count]
            ir.sync_block()
            for n, chunk in enumerate(chain(*some)):
                ir.ptx(
                    f"st.shared.v4.u32 [$0+{self._row * n}], {{$1, $2, $3, $4}}", [], own, *chunk
                )
            ir.sync_block()
            for n, source in product(range(len(some)), sources):
                results += self._load_chunk(source, length * n)
        ir.sync_block()
        return results

    def _find(self, addresses: Table) -> tuple[Typed, int]:
        """They are for each thread of a warp, and count from its first chunk."""
        table = tuple(CHUNK * (n - n % WARP) + at(addresses, n) for n in self._threads)
        base, offset = self._addresses.locate(table)
        return self._ir.op("add", self._start, base), offset


class Exchange:
    """For one region."""

    def __init__(self, ir: Thread, stage: Stage | None = None) -> None:
        self._ir = ir
        self._stage = stage
        self._chosen: dict[tuple[Typed | None, ...], Typed] = {}
        self.is_among = cache(ir.is_among)
        self._table = cache(lambda numbers: ir.look_up(numbers, ir.lanes[0]))

    def move(self, values: Sequence[Typed], wanted: tuple[Wanted, ...]) -> list[Typed]:
        if values[0].element == "float":
            moved = self.move([self._ir.cast("bitcast", each, "i32") for each in values], wanted)
            return [self._ir.cast("bitcast", each, "float") for each in moved]
        results: dict[Wanted, Typed] = {}
        staged: dict[tuple[Wanted, ...], _Move] = {}
        for group in _groups(wanted):
            used = sorted({place // WARP for place in group[0]})
            if self._stage and len(used) == CHUNK // 4 and values[0].element == "i32":
                own = [tuple(WARP * used.index(n // WARP) + n % WARP for n in x) for x in group]
                staged[group] = [values[n] for n in used], own
            else:
                results.update(zip(group, self._shuffle_group(values, group), strict=True))
        if self._stage and staged:
            results.update(zip(chain(*staged), self._stage.move([*staged.values()]), strict=True))
        return [results[each] for each in wanted]

    def _shuffle_group(self, values: Sequence[Typed], group: tuple[Wanted, ...]) -> list[Typed]:
        rounds, arrivals = _schedule(group)
        received = [self._shuffle(values, each) for each in rounds]
        return [self.choose(tuple(received[n] for n in numbers)) for numbers in arrivals]

    def _shuffle(self, values: Sequence[Typed], round: _Round) -> Typed:
        threads = range(WARP)
        sent = self.choose(
            tuple(values[round.sent[n]] if n in round.sent else None for n in threads)
        )
        senders = [round.senders.get(n, n) for n in threads]
        return (
            sent
            if senders == [*threads]
            else self._ir.from_thread(sent, self.table(senders, "xor"))
        )

    def choose(self, values: tuple[Typed | None, ...]) -> Typed:
        """Each thread's own, of those that repeat through the warp. None stands for any."""
        if len(values) == 1:
            assert values[0]
            return values[0]
        if values not in self._chosen:
            half = len(values) // 2
            pairs = list(zip(values[:half], values[half:], strict=True))
            if all(a == b or not a or not b for a, b in pairs):
                chosen = self.choose(tuple(a or b for a, b in pairs))
            else:
                is_high = self.is_among(tuple(bool(n & half) for n in range(WARP)))
                chosen = self._ir.select(
                    is_high, self.choose(values[half:]), self.choose(values[:half])
                )
            self._chosen[values] = chosen
        return self._chosen[values]

    def table(self, numbers: Sequence[int], op: str = "add") -> Typed:
        """A number for each thread. Tables that differ by a constant share a register."""
        common = numbers[0] if op == "xor" else min(numbers)
        rest = tuple(each ^ common if op == "xor" else each - common for each in numbers)
        return self._ir.op(op, self._table(rest), common)
