"""One thread's code as LLVM IR: its registers, the launch, the warp, and the way out on failure."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import sub, xor

from pumice.native.abi import NO_LANE, Fault
from pumice.translate.cuda import abi
from pumice.translate.cuda.abi import WARP
from pumice.translate.llvm import Function, Typed, integer

TRUE, FALSE = integer(1, "i1"), integer(0, "i1")
GLOBAL = "ptr addrspace(1)"
_CONSTRAINTS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}
_ROUTINE_TRAITS = 'noinline convergent noimplicitfloat nounwind "no-jump-tables"="true"'
_FAULT_SLOTS = {"kind": "i32", "lane": "i32", "offset": "i64", "address": "i64"}


class Thread(Function):
    def __init__(self, halves: int, caller: "Thread | None" = None) -> None:
        super().__init__()
        self.routines: dict[str, str] = caller.routines if caller else {}  # each one's module
        self._names: dict[Hashable, str] = caller._names if caller else {}
        self._numbers = caller._numbers if caller else self._numbers
        self.halves = range(halves)
        self.operands: set[int] = set()  # the offsets in the launch that are read
        self.exits = 0  # how many places there are so far at which it can fail
        self._exits_of: dict[str, int] = caller._exits_of if caller else {}  # each routine's
        self._slots: dict[str, str] = {}
        self._number(self.special("tid.x"))

    def _number(self, index: Typed) -> None:
        self.index, lane = index, self.op("and", index, WARP - 1)
        self.lanes = [self.op("or", lane, WARP * half) for half in self.halves]

    def finish(self, header: str) -> str:
        if "fault.kind" in self._slots:
            self._write_fault()
        slots = self._slots.items()
        zeros = (f"store {kind} 0, ptr %{name}" for name, kind in slots if kind in _CONSTRAINTS)
        allocas = (f"%{name} = alloca {kind}, align 16" for name, kind in slots)
        return self.module(header, [*allocas, *zeros])

    def name(self, prefix: str, key: Hashable) -> str:
        """The same for the same key, throughout the kernel."""
        return self._names.setdefault((prefix, key), f"{prefix}{len(self._names)}")

    def call_routine(
        self, key: Hashable, write: Callable[..., list[Typed]], results: Sequence[str], *args: Typed
    ) -> list[Typed]:
        """A function that stays out of line. `write` gets its thread and its parameters."""
        name, kind = self.name("routine", key), f"{{{', '.join(results)}}}" if results else "void"

        def signature(args: Sequence[Typed]) -> str:
            return f"{kind} @{name}({', '.join(['ptr %launch', *map(str, args)])})"

        if name not in self.routines:
            ir = Thread(len(self.halves), self)
            parameters = [Typed(arg.element, f"%p{n}") for n, arg in enumerate(args)]
            whole = Typed(kind, "poison" * bool(results))
            for n, value in enumerate(write(ir, *parameters)):
                whole = ir.let(kind, f"insertvalue {whole}, {value}, {n}")
            ir.do(f"ret {whole}")
            header = f"define internal {signature(parameters)} {_ROUTINE_TRAITS}"
            self.routines[name] = ir.finish(header)
            self._exits_of[name] = ir.exits
        self.exits += self._exits_of[name]
        if not results:
            self.do(f"call {signature(args)}")
            return []
        whole = self.let(kind, f"call {signature(args)}")
        return [self.let(each, f"extractvalue {whole}, {n}") for n, each in enumerate(results)]

    def slot(self, name: str, kind: str) -> Typed:
        """Room on the stack. LLVM turns what is not indexed into values."""
        self._slots[name] = kind
        return Typed("ptr", f"%{name}")

    def get(self, name: str, element: str = "i32") -> Typed:
        return self.let(element, f"load {element}, {self.slot(name, element)}")

    def put(self, name: str, value: Typed) -> None:
        self.do(f"store {value}, {self.slot(name, value.element)}")

    def offset(self, offset: int | None) -> Typed:
        """That of a `Site`."""
        return self.get("offset", "i64") if offset is None else integer(offset, "i64")

    def special(self, name: str) -> Typed:
        return self.call(f"llvm.nvvm.read.ptx.sreg.{name}", "i32")

    def operand(self, offset: int, element: str = "i64") -> Typed:
        self.operands.add(offset & ~7)
        return self.let(element, f"load {element}, {self.at(Typed('ptr', '%launch'), offset)}")

    def ptx(
        self, text: str, results: Sequence[str], *args: Typed, how: str = "effect"
    ) -> list[Typed]:
        """An instruction, whose results are $0 and so on, and whose arguments follow those. It is
        "pure", a "load", a function of the whole "warp", or has an "effect", or the last two."""
        places = [f"={_CONSTRAINTS[each]}" for each in results]
        places += [_CONSTRAINTS[arg.element] for arg in args] + ["~{memory}"] * ("effect" in how)
        kind = f"{{{', '.join(results)}}}" if len(results) > 1 else "".join(results) or "void"
        droppable = f"willreturn memory({'read' if how == 'load' else 'none'})"
        flag, traits = ("sideeffect", "") if "effect" in how else ("", droppable)
        call = (
            f'call {kind} asm {flag} "{text};", "{",".join(places)}"({", ".join(map(str, args))}) '
            f"nounwind {traits} {'convergent' * ('warp' in how)}"
        )
        if not results:
            self.do(call)
            return []
        whole = self.let(kind, call)
        if len(results) == 1:
            return [whole]
        return [self.let(each, f"extractvalue {whole}, {n}") for n, each in enumerate(results)]

    def assume_below(self, value: Typed, limit: int) -> Typed:
        self.call("llvm.assume", "void", self.op("icmp ult", value, limit))
        return value

    def divide_schedule(self) -> None:
        """ptxas moves nothing across an event for the profiler."""
        self.ptx("pmevent 0", [])

    def pin(self, value: Typed) -> Typed:
        """LLVM would put it off to the block that uses it, and so keep all its arguments live."""
        self.do(f'call void asm sideeffect "", "{_CONSTRAINTS[value.element]}"({value}) nounwind')
        return value

    @contextmanager
    def with_copies(self, slots: Iterable[str]) -> Iterator[None]:
        """Of those and of its number, which ptxas cannot see through. Once it has spilled a value
        for one loop, it would load it in every other too."""
        numbers = self.index, self.lanes
        for name in slots:
            self.put(name, self.from_thread(self.get(name), self.index))
        self._number(self.from_thread(self.index, self.index))
        yield
        self.index, self.lanes = numbers

    def both(self, a: Typed, b: Typed) -> Typed:
        return (
            a if b == TRUE or a == FALSE else b if a == TRUE or b == FALSE else self.op("and", a, b)
        )

    def either(self, *conditions: Typed) -> Typed:
        a, *rest = [each for each in conditions if each != FALSE] or [FALSE]
        return self.op("or", a, self.either(*rest)) if rest else a

    def negate(self, condition: Typed) -> Typed:
        return {TRUE: FALSE, FALSE: TRUE}.get(condition) or self.op("xor", condition, 1)

    def ballot(self, condition: Typed) -> Typed:
        return self.ptx("vote.sync.ballot.b32 $0, $1, -1", ["i32"], condition, how="warp")[0]

    def in_any_thread(self, condition: Typed) -> Typed:
        if condition in (TRUE, FALSE):
            return condition
        return self.ptx("vote.sync.any.pred $0, $1, -1", ["i1"], condition, how="warp")[0]

    def from_thread(self, value: Typed, thread: Typed) -> Typed:
        """Only the low five bits of `thread` count."""
        return self._shuffle("idx.b32 $0, $1, $2, 31", value, thread)

    def in_pattern(self, value: Typed, sources: Mapping[int, int]) -> Typed | None:
        """For each of some threads, the value of another. None, unless one shuffle has that."""
        distances, flips = ({op(*each) for each in sources.items()} for op in (sub, xor))
        if flips <= {0}:
            return value
        if len(flips) == 1:
            return self._shuffle("bfly.b32 $0, $1, $2, 31", value, integer(flips.pop()))
        if len(distances) == 1:
            distance = distances.pop()
            form = "up.b32 $0, $1, $2, 0" if distance > 0 else "down.b32 $0, $1, $2, 31"
            return self._shuffle(form, value, integer(abs(distance)))
        first, *others = set(sources.values())
        return None if others else self.from_thread(value, integer(first))

    def _shuffle(self, form: str, value: Typed, thread: Typed) -> Typed:
        text = f"shfl.sync.{form}, -1"
        bits = self.cast("bitcast", value, "i64" if value.element in ("i64", "double") else "i32")
        low, *high = (self.ptx(text, ["i32"], x, thread, how="warp")[0] for x in self.dwords(bits))
        return self.cast("bitcast", self.pair(low, *high) if high else low, value.element)

    def sync_warp(self) -> None:
        self.call("llvm.nvvm.bar.warp.sync", "void", integer(-1))

    def sync_block(self) -> None:
        self.call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", integer(0))

    def fence(self, scope: str) -> None:
        """A wave's fence covers all of its lanes' accesses."""
        self.sync_warp()
        self.ptx(f"fence.acq_rel.{scope}", [])
        self.sync_warp()

    def own_bit(self, word: Typed) -> Typed:
        bit = self.op("shl", integer(1), self.lanes[0])
        return self.op("icmp ne", self.op("and", word, bit), 0)

    def is_among(self, threads: Sequence[bool]) -> Typed:
        if len(set(threads)) == 1:
            return TRUE if threads[0] else FALSE
        return self.own_bit(integer(sum(each << n for n, each in enumerate(threads))))

    def look_up(self, numbers: Sequence[int], index: Typed) -> Typed:
        """In a table of up to 32, with no memory."""
        value, own = integer(0), self.op("shl", integer(1), index)
        for bit in range(max(numbers).bit_length()):
            if having := sum((each >> bit & 1) << n for n, each in enumerate(numbers)):
                has = self.op("icmp ne", self.op("and", own, having), 0)
                value = self.op("or", value, self.select(has, integer(1 << bit), integer(0)))
        return value

    def pair(self, low: Typed, high: Typed) -> Typed:
        low, high = (self.cast("zext", each, "i64") for each in (low, high))
        return self.op("or disjoint", low, self.op("shl", high, 32))

    def dwords(self, value: Typed) -> list[Typed]:
        if value.element == "i32":
            return [value]
        return [self.cast("trunc", each, "i32") for each in (value, self.op("lshr", value, 32))]

    def only_if(
        self,
        condition: Typed,
        perform: Callable[[], Sequence[Typed]],
        otherwise: Sequence[Typed] = (),
        is_rare: bool = False,
    ) -> list[Typed]:
        """The warp may split here, so `perform` must not count on the other threads."""
        if condition in (TRUE, FALSE):
            return list(perform() if condition == TRUE else otherwise)
        before, body, after = self.label, self.fresh("some"), self.fresh("all")
        self.branch(self.negate(condition), after, body, likely=is_rare)
        self.begin(body)
        results, end = perform(), self.label
        self.do(f"br label %{after}")
        self.begin(after)
        return [
            self.let(
                new.element, f"phi {new.element} [{new.name}, %{end}], [{old.name}, %{before}]"
            )
            for new, old in zip(results, otherwise, strict=True)
        ]

    def either_way(
        self,
        is_usual: Typed,
        usual: Callable[[], Sequence[Typed]],
        rare: Callable[[], Sequence[Typed]],
    ) -> list[Typed]:
        """Likewise."""
        if is_usual == TRUE:
            return list(usual())
        first, second, after = map(self.fresh, ("usual", "rare", "all"))
        self.branch(is_usual, first, second, likely=True)
        ways = []
        for label, perform in (first, usual), (second, rare):
            self.begin(label)
            ways.append([(each.element, f"[{each.name}, %{self.label}]") for each in perform()])
            self.do(f"br label %{after}")
        self.begin(after)
        return [
            self.let(kind, f"phi {kind} {a}, {b}") for (kind, a), (_, b) in zip(*ways, strict=True)
        ]

    def if_any(self, wanted: Typed, perform: Callable[[], Typed], otherwise: Typed) -> Typed:
        """The whole warp performs it, for the few threads that want its result."""

        def choose() -> list[Typed]:
            return [self.select(wanted, perform(), otherwise)]

        return self.only_if(self.in_any_thread(wanted), choose, [otherwise], is_rare=True)[0]

    def repeat(self, wanted: Typed, step: Callable[[Typed], Typed]) -> None:
        """Until `step`, which is told whether this thread still needs it, has been true for each.

        The warp stays together. After a loop that splits it, ptxas would compile the rest twice.
        """
        body, after = self.fresh("again"), self.fresh("done")
        self.put(body, wanted)
        self.do(f"br label %{body}.head")
        self.begin(f"{body}.head")
        is_trying = self.get(body, "i1")
        self.put(body, is_trying := self.both(is_trying, self.negate(step(is_trying))))
        self.branch(self.in_any_thread(is_trying), f"{body}.head", after)
        self.begin(after)

    def store_for_host(self, wanted: Typed, address: Typed, offset: int, value: Typed) -> None:
        text = f"@$0 st.volatile.global.u{value.element[1:]} [$1+{offset}], $2"
        self.ptx(text, [], wanted, address, value)

    def fail(self, kind: Fault, offset: Typed, *cause: Typed, label: str = "fault") -> None:
        """End the block, and the wave. A `cause` is this thread's lane and address."""
        self.exits += 1
        lane, address = cause or (integer(NO_LANE), integer(0, "i64"))
        values = integer(kind), lane, offset, self.cast("zext", address, "i64")
        for name, value in zip(_FAULT_SLOTS, values, strict=True):
            self.put(f"fault.{name}", value)
        self.do(f"br label %{label}")

    def fail_if(
        self, kind: Fault, offset: Typed, faulting: Sequence[Typed], addresses: Sequence[Typed] = ()
    ) -> None:
        """With `addresses`, there is a condition for each half. Without, one for the wave."""
        failed = self.in_any_thread(self.either(*faulting)) if addresses else faulting[0]
        if failed == FALSE:
            return
        bad, good = self.fresh("bad"), self.fresh("good")
        self.branch(self.negate(failed), good, bad, likely=True)
        self.begin(bad)
        lane, address = integer(NO_LANE), integer(0, "i64")
        for half in reversed(range(len(addresses))):
            lane = self.select(faulting[half], self.lanes[half], lane)
            wide = self.cast("zext", addresses[half], "i64")
            address = self.select(faulting[half], wide, address)
        self.fail(kind, offset, lane, address)
        self.begin(good)

    def fail_alone_if(
        self, is_faulting: Typed, kind: Fault, offset: Typed, lane: Typed, address: Typed
    ) -> None:
        """With no vote, so the lane that is reported need not be the lowest."""
        if is_faulting != FALSE:
            bad, good = self.fresh("bad"), self.fresh("good")
            self.branch(self.negate(is_faulting), good, bad, likely=True)
            self.begin(bad)
            self.fail(kind, offset, lane, address, label="alone")
            self.begin(good)

    def _write_fault(self) -> None:
        """The first wave to fail tells the host, through the thread of its lowest faulting lane."""

        def cause() -> dict[str, Typed]:
            return {name: self.get(f"fault.{name}", kind) for name, kind in _FAULT_SLOTS.items()}

        self.begin("alone")
        self.report(TRUE, **cause())
        self.begin("fault")
        values = cause()
        low, any = (self.ballot(self.op("icmp ult", values["lane"], n)) for n in (WARP, NO_LANE))
        faulting = self.select(self.op("icmp ne", low, 0), low, any)
        first = self.op("and", self.call("llvm.cttz.i32", "i32", faulting, FALSE), WARP - 1)
        self.report(self.op("icmp eq", self.lanes[0], first), **values)

    def report(self, is_first: Typed, **values: Typed) -> None:
        """End the block, and the thread. `values` are the fields of the fault that it knows."""
        self.exits += 1
        values["serial"] = self.operand(abi.Launch.serial.offset, "i32")
        values["wave"] = self.op("lshr", self.index, 5)
        failed = self.operand(abi.Launch.failed.offset)
        (before,) = self.ptx("@$1 atom.global.exch.b32 $0, [$2], 1", ["i32"], is_first, failed)
        reports = self.both(is_first, self.op("icmp eq", before, 0))
        fault = self.operand(abi.Launch.fault.offset)
        for name, value in values.items():
            self.store_for_host(reports, fault, getattr(abi.Fault, name).offset, value)
        for n, axis in enumerate("xyz"):
            block = self.special(f"ctaid.{axis}")
            self.store_for_host(reports, fault, abi.Fault.block.offset + 4 * n, block)
        self.ptx("fence.acq_rel.sys", [])
        self.store_for_host(reports, fault, abi.Fault.is_set.offset, integer(1))
        self.ptx("exit", [])
        self.do("unreachable")
