"""Moving values among the threads of a warp: in as few shuffles as they need, or through memory."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import LDS
from pumice.translate.cuda.matrices.banks import CHUNK, Swizzle
from pumice.translate.cuda.matrices.lds import Addresses
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed, integer

Wanted = tuple[int, ...]  # for each thread: `WARP` times the number of a value, plus a thread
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


class Stage:
    """For one region: shared memory beyond the LDS, with a chunk for each thread.

    Where threads want different ones of four values, each shuffle would take four selects.
    """

    def __init__(self, ir: Thread, lds_size: Typed, threads: int) -> None:
        self.size = 0  # until it is used
        self._ir = ir
        self._start = ir.op("add", ir.cast("ptrtoint", LDS, "i32"), lds_size)
        self._threads = range(threads)
        self._addresses = Addresses(ir, _STAGE_SWIZZLE)

    def move(self, values: Sequence[Typed], wanted: Sequence[Wanted]) -> list[Typed]:
        ir, self.size = self._ir, CHUNK * len(self._threads)
        base, offset = self._locate(CHUNK * n for n in self._threads)
        ir.ptx(f"st.shared.v4.u32 [$0+{offset}], {{$1, $2, $3, $4}}", [], base, *values)
        ir.sync_warp()
        results = [self._load(each) for each in wanted]
        ir.sync_warp()
        return results

    def _load(self, wanted: Wanted) -> Typed:
        places = ((n - n % WARP, *divmod(wanted[n % WARP], WARP)) for n in self._threads)
        base, offset = self._locate(CHUNK * (first + at) + 4 * value for first, value, at in places)
        return self._ir.ptx(f"ld.shared.u32 $0, [$1+{offset}]", ["i32"], base)[0]

    def _locate(self, addresses: Iterable[int]) -> tuple[Typed, int]:
        base, offset = self._addresses.locate(tuple(addresses))
        return self._ir.op("add", self._start, base), offset


class Exchange:
    """For one region."""

    def __init__(self, ir: Thread, stage: Stage | None = None) -> None:
        self._ir = ir
        self._stage = stage
        self._chosen: dict[tuple[Typed | None, ...], Typed] = {}
        self.is_among = cache(self._is_among)
        self._table = cache(lambda numbers: ir.look_up(numbers, ir.lanes[0]))

    def move(self, values: Sequence[Typed], wanted: tuple[Wanted, ...]) -> list[Typed]:
        results: dict[Wanted, Typed] = {}
        for group in _groups(wanted):
            results.update(zip(group, self._move_group(values, group), strict=True))
        return [results[each] for each in wanted]

    def _move_group(self, values: Sequence[Typed], group: tuple[Wanted, ...]) -> list[Typed]:
        used = sorted({place // WARP for place in group[0]})
        if self._stage and len(used) == CHUNK // 4 and values[0].element == "i32":
            wanted = [tuple(WARP * used.index(n // WARP) + n % WARP for n in x) for x in group]
            return self._stage.move([values[n] for n in used], wanted)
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

    def _is_among(self, threads: tuple[bool, ...]) -> Typed:
        return self._ir.own_bit(integer(sum(each << n for n, each in enumerate(threads))))

    def table(self, numbers: Sequence[int], op: str = "add") -> Typed:
        """A number for each thread. Tables that differ by a constant share a register."""
        common = numbers[0] if op == "xor" else min(numbers)
        rest = tuple(each ^ common if op == "xor" else each - common for each in numbers)
        return self._ir.op(op, self._table(rest), common)
