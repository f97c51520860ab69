"""How far each access to a module's variables may reach, for `pumice check`."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

from pumice.binary.elf import STT_OBJECT, Elf, SectionType, Symbol
from pumice.binary.names import demangle
from pumice.driver.explain.locations import Locations
from pumice.driver.state.process import Call
from pumice.errors import Error
from pumice.native import abi
from pumice.native.journal import Reach
from pumice.translate.requests import Machine, Source

_SECTIONS, _LEAST_ARRAY = (".data", ".bss", ".rodata"), 12
_MALLOC = "__ockl_dm_alloc"
_FARTHEST = 1 << 16  # that a constant index takes an address from its variable


def _symbols(code_object: bytes) -> tuple[list[Symbol], dict[int, str]]:
    """With the names of the sections."""
    try:
        elf = Elf(memoryview(code_object))
        symbols = elf.symbols(elf.first(SectionType.SYMBOLS), labels=False)
        return list(symbols), dict(enumerate(each.name for each in elf.sections))
    except Error:
        return [], {}


def _variables(code_object: bytes) -> list[Symbol]:
    """By their addresses. Kernels' descriptors and HIP's mark of the source file are none."""
    symbols, names = _symbols(code_object)
    objects = (e for e in symbols if e.type == STT_OBJECT and names.get(e.section) in _SECTIONS)
    own = (e for e in objects if not (e.name.endswith(".kd") or e.name.startswith("__hip_cuid")))
    return sorted((each for each in own if each.size), key=lambda each: each.address)


def _subscripts(variable: Symbol, text: str) -> list[str]:
    name = demangle(variable.name).rpartition("::")[2].partition(".")[0]
    return re.findall(rf"(?<![\w.>]){re.escape(name)}\s*\[([^]]*)", text)


def _is_constant_part(subscript: str, distance: int) -> bool:
    """Whether a literal that ends the subscript counts that many bytes."""
    found = re.search(r"(?:^|([-+]))\s*(\d+)\s*$", subscript)
    count = int((found[1] or "") + found[2]) if found else 0
    return distance in (count * size for size in (1, 2, 4, 8, 16)) and bool(count)


def _meant(variables: list[Symbol], address: int, text: str) -> list[Symbol]:
    """Those that an access may be for, by its line's text and the address that it starts from."""
    near = [each for each in variables if abs(address - each.address) <= each.size + _FARTHEST]
    named = {each: found for each in near if (found := _subscripts(each, text))}
    inside = [each for each in near if 0 <= address - each.address < each.size]
    exact = [
        each
        for each, found in named.items()
        if any(_is_constant_part(subscript, address - each.address) for subscript in found)
    ]
    possible = [
        each
        for each, found in named.items()
        if address == each.address
        or any(("-" if address < each.address else "+") in subscript for subscript in found)
    ]
    if exact:
        return [*exact, *(each for each in inside if each in named)]
    return [*possible, *inside] if possible else []


class Variables:
    """For one process."""

    def __init__(self) -> None:
        self._modules: dict[int, list[Symbol]] = {}  # by allocation
        self._allocators: dict[int, int] = {}

    def allocator(self, call: Call, address: int) -> int:
        """Where the module has the device library's malloc, or zero."""
        if not (allocation := call.process.memory.containing(address)):
            return 0
        if allocation.handle not in self._allocators:
            code_object = Locations(call).code_object(allocation.address)
            symbols = _symbols(code_object)[0] if _MALLOC.encode() in code_object else []
            found = (allocation.address + each.address for each in symbols if each.name == _MALLOC)
            self._allocators[allocation.handle] = next(found, 0)
        return self._allocators[allocation.handle]

    def name_at(self, call: Call, address: int) -> str:
        base, variables = self._module(call, address)
        return next((each.name for each in variables if base + each.address == address), "")

    def _module(self, call: Call, address: int) -> tuple[int, list[Symbol]]:
        if not (allocation := call.process.memory.containing(address)):
            return 0, []
        if allocation.handle not in self._modules:
            code_object = Locations(call).code_object(allocation.address)
            self._modules[allocation.handle] = _variables(code_object)
        return allocation.address, self._modules[allocation.handle]

    def reaches(
        self, call: Call, key: abi.CodeKey, source: Callable[[int], str]
    ) -> Iterator[Reach]:
        """The compiler adds a constant index to the symbol, so `a[i + 16]` and `b[i - 16]` may both
        start from a neighbour. The source says which is meant. Without it, an access is held to a
        variable only if it starts from that one's first byte, and then only upwards."""
        base, variables = self._module(call, key.address)
        if not variables:
            return
        from pumice.translate.flow import Unit  # which a warm run can mostly do without
        from pumice.translate.provenance import origins

        loaded = call.loaded_at(key.address, key.code_epoch)
        text = loaded.text_at(key.address, 0)
        machine = Machine(call.system.gpu(key.gpu_id).target.isa, key.wave_size, "")
        found = origins(Unit(Source(machine, text.code, key.address - text.address, key.mode)))
        starts = [base + each.address for each in variables]
        owners = {
            origin: bisect_right(starts, text.address + origin.offset) - 1
            for origin in found.values()
        }
        # What is writable follows the code, and has no constants without symbols among it.
        writable = [start for start in starts if start > text.address]
        has_own = any(not each.name.startswith("__") for each in variables)
        for offset, origin in sorted(found.items()):
            index, target = owners[origin], text.address + origin.offset
            line = source(text.address + offset) if has_own else ""
            if meant := _meant(variables, target - base, line):
                low = base + min(each.address for each in meant)
                high = base + max(each.address + each.size for each in meant)
                yield Reach(
                    text.address + offset, low, high, base + meant[0].address, meant[0].size
                )
                continue
            if index < 0 or target >= starts[index] + variables[index].size:
                continue
            start, size = starts[index], variables[index].size
            low, high = 0, (1 << 64) - 1
            if start in writable:
                low, high = writable[0], starts[-1] + variables[-1].size
            has_twin = any(e.offset == origin.offset and e != origin for e in owners)
            may_mean_next = has_twin and index + 1 not in owners.values()
            if target == start and size >= _LEAST_ARRAY and not may_mean_next:
                high = start + size
            yield Reach(text.address + offset, low, high, start, size)
