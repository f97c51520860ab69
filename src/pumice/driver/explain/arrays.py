"""The `__shared__` or private array that each of a kernel's accesses is meant for."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from pumice.binary.lines import Sources
from pumice.driver.explain.declared import Declared, Function, Variable
from pumice.driver.explain.locations import Locations
from pumice.driver.state.process import Call
from pumice.native import abi
from pumice.native.journal import SPACE_REGISTER, ArraySite
from pumice.semantics.ssa import Space
from pumice.translate.requests import Machine, Source

_LARGEST_ALIGNMENT, _MOST_CANDIDATES = 16, 12
_INDEXED_SIZES = range(32, 129)  # a compiler keeps such an array in registers, and indexes those
_MOST_BELOW = 16  # bytes before an array, from which an access to it may count


class _Placed(NamedTuple):
    variable: Variable
    extent: range


def _alignment(variable: Variable) -> int:
    """LLVM raises it to suit the widest access that the size allows."""
    return max(variable.alignment, min(1 << (variable.size - 1).bit_length(), _LARGEST_ALIGNMENT))


def _lay_out(variables: Sequence[Variable]) -> list[_Placed]:
    """As LLVM does: the most aligned first, then the largest, but no padding where one fits."""
    waiting = sorted(variables, key=lambda each: (-_alignment(each), -each.size, each.symbol))
    placed, end = [], 0
    while waiting:
        end += -end % _alignment(waiting[-1])
        variable = next(each for each in waiting if not end % _alignment(each))
        waiting.remove(variable)
        placed.append(_Placed(variable, range(end, end := end + variable.size)))
    return placed


def _in_lds(candidates: list[Variable], size: int, constants: set[int]) -> list[_Placed]:
    """DWARF has no addresses in LDS, and lists variables that are not used. The layout is the only
    one that has the kernel's size, and in which the code starts from each variable."""
    candidates = [each for each in candidates if 0 < each.size <= size][:_MOST_CANDIDATES]
    layouts: list[list[_Placed]] = []
    for count in range(len(candidates), 0, -1):
        for chosen in combinations(candidates, count):
            if 0 <= size - sum(each.size for each in chosen) < _LARGEST_ALIGNMENT * count:
                layouts.append(_lay_out(chosen))

    def fits(layout: list[_Placed]) -> bool:
        starts = (range(each.extent.start - _MOST_BELOW, each.extent.stop) for each in layout)
        is_used = all(any(n in each for n in constants) for each in starts)
        return is_used and 0 <= size - layout[-1].extent.stop < _LARGEST_ALIGNMENT

    layouts = list(filter(fits, layouts))
    first, *others = [{each.extent for each in layout} for layout in layouts] or [set()]
    return layouts[0] if first and all(each <= first for each in others) else []


def _home(placed: list[_Placed], constant: int, falls: bool) -> _Placed | None:
    """`b[i - 1]` starts from the end of the array before b, and so does `a[n - i]` from a's."""
    for each in placed:
        start, stop = each.extent.start, each.extent.stop
        if constant < stop and start - constant <= max(_MOST_BELOW, len(each.extent) // 2):
            is_before_next = constant > (start + stop) // 2 and not falls
            following = (other for other in placed if 0 <= other.extent.start - stop < _MOST_BELOW)
            return next(following, each) if is_before_next else each
    return None


class Arrays:
    """For one process."""

    def __init__(self) -> None:
        self._modules: dict[int, tuple[Declared, Sources]] = {}  # by allocation
        self.names: dict[tuple[int, int], str] = {}  # by an access's address and its array's

    def sites(self, call: Call, key: abi.CodeKey) -> Iterator[ArraySite]:
        if not (allocation := call.process.memory.containing(key.address)):
            return
        if allocation.handle not in self._modules:
            code_object = Locations(call).code_object(allocation.address)
            declared = Declared(code_object)
            self._modules[allocation.handle] = declared, Sources(code_object if declared else b"")
        declared, sources = self._modules[allocation.handle]
        if not (function := declared.function_at(key.address - allocation.address)):
            return
        if largest := max(
            (each for each in function.local_sizes if each in _INDEXED_SIZES), default=0
        ):
            yield ArraySite(space=SPACE_REGISTER, size=largest)
        if not (descriptor := allocation.kernels.get(key.address)):
            return
        size, target = descriptor.lds_size, call.system.gpu(key.gpu_id).target
        shared = declared.shared_by(function) if size else []
        if not shared and not function.in_frame:
            return
        from pumice.translate.checks.bases import addresses  # which most runs can do without
        from pumice.translate.checks.code import Code
        from pumice.translate.flow import Unit

        text = call.loaded_at(key.address, key.code_epoch).text_at(key.address, 0)
        machine = Machine(target.isa, key.wave_size)
        given = descriptor.given(target)
        source = Source(machine, text.code, key.address - text.address, key.mode, given=given)
        found = addresses(Code(Unit(source)))
        constants = {n for site, each in found.items() if site.space is Space.LDS for n in each[0]}
        in_lds = _in_lds(shared, size, constants)
        sites: list[tuple[Hashable, ArraySite]] = []
        for site, address in sorted(found.items()):
            pc = text.address + site.offset
            place = sources.place_at(pc - allocation.address)
            # An instruction with no column may have been merged from accesses to several arrays.
            if not address.has_index or not place or not place.column:
                continue
            placed = (
                in_lds if site.space is Space.LDS else _in_frame(function, pc - allocation.address)
            )
            homes = {_home(placed, each, address.falls) for each in address.constants}
            if len(homes) == 1 and (home := homes.pop()):
                self.names[pc, home.extent.start] = home.variable.name
                array = home.extent.start, home.variable.size
                access = place.line, place.column, id(place.scope), home
                sites.append((access, ArraySite(pc, site.space, site.is_second, *array)))
        yield from _in_rings(sites)


def _in_rings(sites: list[tuple[Hashable, ArraySite]]) -> list[ArraySite]:
    """A loop that is unrolled has several for one access in the source."""
    rings = defaultdict[Hashable, list[int]](list)
    for number, (access, _) in enumerate(sites):
        rings[access].append(number)
    for ring in rings.values():
        for number, following in pairwise([*ring, ring[0]]):
            sites[number][1].next = following - number
    return [site for _, site in sites]


def _in_frame(function: Function, address: int) -> list[_Placed]:
    """Those that are in scope, since the others may share their places."""
    live = (each for each in function.in_frame if any(address in part for part in each.scope))
    placed = (_Placed(e.variable, range(e.offset, e.offset + e.variable.size)) for e in live)
    return sorted(placed, key=lambda each: each.extent.start)
