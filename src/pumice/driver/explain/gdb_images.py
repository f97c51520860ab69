"""Showing gdb the code objects that a process has loaded.

Each dword of machine code becomes an x86 stub of four bytes. `native/tools/debug/debug.h` says how
a wave goes through them.
"""

import json
import struct
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from pumice.binary.code_object import CodeObject
from pumice.binary.dwarf import FAILURES
from pumice.binary.elf import Elf
from pumice.binary.gdb.image import gdb_image
from pumice.driver.explain.locations import Locations
from pumice.driver.state.memory import Allocation
from pumice.driver.state.process import Call
from pumice.errors import Error
from pumice.isa.decoder import Decoder
from pumice.isa.instruction import Slot
from pumice.isa.targets import Target
from pumice.native.journal import GdbImage
from pumice.semantics.ssa import Exit, Op
from pumice.translate.requests import Machine
from pumice.translate.template import template

# call *%rbx, and then: jmp *%rax, call *%rax, or ret
_STEP, _CALL, _RETURN = b"\xff\xd3\xff\xe0", b"\xff\xd3\xff\xd0", b"\xff\xd3\xc3\x90"
_RETURN_ADDRESS = 30
_shown: WeakSet[Allocation] = WeakSet()


def _stubs(target: Target, code: memoryview) -> bytes:
    """Calls and returns are single dwords, and a literal that looks like one is never reached."""
    decoder, machine, known = Decoder(target), Machine(target.isa, 64), {}
    for (dword,) in set(struct.iter_unpack("4s", code)):
        known[dword] = _STEP
        if dword[3] >> 6 == 2:
            _, _, form, operands = decoder.decode(dword, 0)
            effects = template(machine, form)
            always_jumps = effects.exit is Exit.JUMP and Op.NEXT_PC not in effects.ops
            if effects.exit is Exit.CALL:
                known[dword] = _CALL
            elif always_jumps and operands[Slot.SRC0] == _RETURN_ADDRESS:
                known[dword] = _RETURN
    return b"".join(known[dword] for (dword,) in struct.iter_unpack("4s", code))


def _kernels(code_object: bytes, base: int) -> dict[int, Any]:
    """For the extension, which prints a kernel's arguments even where there is no DWARF."""
    return {
        base + kernel.address: [
            (each.name, each.type_name, each.kind, each.offset, each.size)
            for each in kernel.arguments
            if not each.kind.startswith("hidden")
        ]
        for kernel in CodeObject(code_object).kernels.values()
    }


def new_images(call: Call) -> bytes:
    """Of the code objects that the process has loaded since it last asked."""
    locations, records = Locations(call), []
    for base in locations.bases():
        allocation = call.process.memory.containing(base)
        if not allocation or allocation in _shown:
            continue
        _shown.add(allocation)
        code_object = locations.code_object(base)
        if b"__amd_rocclr_" in code_object or not code_object:
            continue
        path = call.system.directory / f"gpu-code-{call.process.number}-{allocation.handle}"
        with suppress(Error):
            path.with_suffix(".json").write_text(json.dumps(_kernels(code_object, base)))
        try:
            elf = Elf(memoryview(code_object))
            text = elf.named(".text")[0]
            stubs = _stubs(allocation.buffer.gpu.target, text.data)
            image = gdb_image(elf, text, stubs, base)
        except (*FAILURES, struct.error, OverflowError) as error:
            call.system.warn(f"gdb cannot be shown the code object at {base:#x}: {error}")
            continue
        path.write_bytes(image)
        records += [bytes(GdbImage(base, text.address, len(stubs), bytes(path))), stubs]
    return b"".join(records)
