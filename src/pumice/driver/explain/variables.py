"""How far each access to a module's variables may reach, for `pumice check`."""

from bisect import bisect_right
from collections.abc import Iterator

from pumice.binary.elf import STT_OBJECT, Elf, SectionType, Symbol
from pumice.driver.explain.locations import Locations
from pumice.driver.state.process import Call
from pumice.errors import Error
from pumice.native import abi
from pumice.native.journal import Reach
from pumice.translate.requests import Machine, Source

_SECTIONS, _LEAST_ARRAY = (".data", ".bss", ".rodata"), 12


def _variables(code_object: bytes) -> list[Symbol]:
    """By their addresses. Kernels' descriptors and HIP's mark of the source file are none."""
    try:
        elf = Elf(memoryview(code_object))
        symbols = elf.symbols(elf.first(SectionType.SYMBOLS), labels=False)
        names = dict(enumerate(each.name for each in elf.sections))
    except Error:
        return []
    objects = (e for e in symbols if e.type == STT_OBJECT and names.get(e.section) in _SECTIONS)
    own = (e for e in objects if not (e.name.endswith(".kd") or e.name.startswith("__hip_cuid")))
    return sorted((each for each in own if each.size), key=lambda each: each.address)


class Variables:
    """For one process."""

    def __init__(self) -> None:
        self._modules: dict[int, list[Symbol]] = {}  # by allocation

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

    def reaches(self, call: Call, key: abi.CodeKey) -> Iterator[Reach]:
        """The compiler adds a constant index to the symbol, so `a[i + 16]` and `b[i - 16]` may both
        start from a neighbour. An access is held to a variable only if it starts from that one's
        first byte, and then only upwards."""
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
        for offset, origin in sorted(found.items()):
            index, target = owners[origin], text.address + origin.offset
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
