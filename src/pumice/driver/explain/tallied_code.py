"""Which code is counted: for a profile all of a program's, for coverage what was built with -g."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from pumice.binary.bundle import bundles_in, mapped
from pumice.binary.elf import Elf, is_elf
from pumice.driver.counts import Context
from pumice.driver.explain.locations import Locations
from pumice.driver.state.memory import Allocation
from pumice.driver.state.process import Call
from pumice.driver.state.tallies import Tallies
from pumice.errors import Error
from pumice.native import abi

_RUNTIMES_KERNELS = b"__amd_rocclr_"
_SYSTEM = "/usr/lib/x86_64-linux-gnu/", "/usr/lib64/", "/opt/rocm"
_codes: WeakKeyDictionary[Allocation, bytes] = WeakKeyDictionary()


def numbered(call: Call, key: abi.CodeKey, unit: bytes) -> bytes:
    """The unit, with a number in its header if it is to be counted."""
    tallies, allocation = call.system.tallies, call.process.memory.containing(key.address)
    if not allocation or call.loaded_at(key.address, key.code_epoch).is_the_runtimes:
        return unit
    if allocation not in _codes:
        note_code(call)
    if not (code := _keep(call, allocation)):
        if tallies.is_profile:
            call.system.warn("a kernel is left out of the profile: its code object cannot be found")
        return unit
    context = Context(call.system.gpu(key.gpu_id).target.full_name, key.wave_size)
    header = abi.UnitHeader.from_buffer_copy(unit)
    header.tally = tallies.number(code, context, key.address - allocation.address, unit)
    return bytes(header) + unit[len(bytes(header)) :]


def note_code(call: Call) -> None:
    """Coverage needs the code that never runs too, which HIP does not even load."""
    if call.system.tallies.is_profile:
        return
    for data in _embedded(call):
        call.system.tallies.add_code(data)
    for base in Locations(call).bases():
        if allocation := call.process.memory.containing(base):
            _keep(call, allocation)


def _keep(call: Call, allocation: Allocation) -> bytes:
    """Its code object's digest, or nothing if that is not wanted."""
    if allocation not in _codes:
        tallies, data = call.system.tallies, Locations(call).code_object(allocation.address)
        is_wanted = data and (tallies.is_profile or _is_the_users(tallies, data))
        _codes[allocation] = tallies.add_code(data) if is_wanted else b""
    return _codes[allocation]


def _has_lines(data: bytes | memoryview) -> bool:
    with suppress(Error):
        return is_elf(memoryview(data)) and bool(Elf(memoryview(data)).named(".debug_line"))
    return False


def _is_the_users(tallies: Tallies, data: bytes) -> bool:
    if not _has_lines(data) or _RUNTIMES_KERNELS in data:
        return False
    if tallies.has_code(data):
        return True
    from pumice.binary.dwarf import FAILURES, At, Dwarf

    with suppress(*FAILURES):
        # Debian strips only the host's part of its libraries, which it builds under this name.
        return not Dwarf(Elf(memoryview(data))).units[0].top.text(At.COMP_DIR).startswith("./")
    return False


def _embedded(call: Call) -> Iterator[bytes]:
    """The code objects with lines in the program, and in those of its libraries that have lines."""
    tallies, targets = call.system.tallies, [gpu.target for gpu in call.system.gpus]
    for path, is_program in _executables(Path(f"/proc/{call.process.pid}")):
        with suppress(OSError, Error), path.open("rb") as file:
            status = os.fstat(file.fileno())
            identity = status.st_dev, status.st_ino, status.st_ctime_ns, *targets
            if identity in tallies.searched:
                continue
            if _has_lines(data := mapped(file)) or is_program:
                for entry in bundles_in(Elf(data)):
                    if any(t.runs(entry.target_id) for t in targets) and _has_lines(entry.data):
                        yield entry.code_object
            tallies.searched.add(identity)


def _executables(process: Path) -> Iterator[tuple[Path, bool]]:
    """The process may have a root of its own, with mounts that we do not see."""
    yield process / "exe", True
    with suppress(OSError):
        root, maps = process / "root", os.fsdecode((process / "maps").read_bytes())
        code = (line for line in maps.splitlines() if " r-xp " in line and "/" in line)
        outside = str(root.readlink()).rstrip("/")
        for path in {line[line.index("/") :].removeprefix(outside) for line in code}:
            if not path.startswith(_SYSTEM):
                yield Path(f"{root}{path}"), False
