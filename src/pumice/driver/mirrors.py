"""Code objects as gdb can read them: x86 files with the same symbols and DWARF.

Each dword of machine code becomes a stub of four bytes, so every address in the DWARF still holds.
`native/debug.c` says how a wave goes through them.
"""

import json
import re
import struct
from contextlib import suppress
from io import BytesIO
from typing import Any
from weakref import WeakSet

from elftools.elf.elffile import ELFFile

from pumice.binary.code_object import CodeObject
from pumice.driver.locations import Locations
from pumice.driver.memory import Allocation
from pumice.driver.process import Call
from pumice.errors import Error
from pumice.isa.decoder import Decoder
from pumice.isa.instruction import Slot
from pumice.isa.targets import Target
from pumice.native.journal import Mirror

# call *%rbx, and then: jmp *%rax, call *%rax, or ret
_STEP, _CALL, _RETURN = b"\xff\xd3\xff\xe0", b"\xff\xd3\xff\xd0", b"\xff\xd3\xc3\x90"
_RETURN_ADDRESS, _X86_64, _STACK_SIZE = 30, 62, 1 << 16
_SCALAR_FRAME_POINTER, _RBP_PLUS_0 = [0x90, 32 + 33], b"\x76\x00"
_mirrored: WeakSet[Allocation] = WeakSet()


def _stubs(target: Target, code: bytes) -> bytes:
    """Calls and returns are single dwords, and a literal that looks like one is never reached."""
    decoder, known = Decoder(target), {}
    for (dword,) in set(struct.iter_unpack("4s", code)):
        known[dword] = _STEP
        if dword[3] >> 6 == 2:
            _, _, form, operands = decoder.decode(dword, 0)
            if form.name in ("s_swappc_b64", "s_call_b64"):
                known[dword] = _CALL
            elif form.name == "s_setpc_b64" and operands[Slot.SRC0] == _RETURN_ADDRESS:
                known[dword] = _RETURN
    return b"".join(known[dword] for (dword,) in struct.iter_unpack("4s", code))


def _frames(address: int, size: int) -> bytes:
    """A .debug_frame: the return address is on top, and the caller's rbp is r12 plus the word that
    lies a stack's size above the frame."""
    rbp = b"\x23\x80\x80\x04\x06\x7c\x00\x22"  # plus_uconst _STACK_SIZE, deref, breg12, plus
    rules = b"\x0c\x07\x08\x90\x01\x16\x06" + bytes([len(rbp)]) + rbp
    common = (b"\xff" * 4 + b"\x01\x00\x01\x78\x10" + rules).ljust(28, b"\0")
    return struct.pack("<I", len(common)) + common + struct.pack("<IIQQ", 20, 0, address, size)


def _use_rbp(elf: Any, image: bytearray) -> None:
    """Locals lie in a lane's scratch, from an SGPR on. Those in registers are given up."""
    info = elf.get_section_by_name(".debug_info")["sh_offset"]
    for unit in elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
        for entry in unit.iter_DIEs():
            base, location = map(entry.attributes.get, ("DW_AT_frame_base", "DW_AT_location"))
            if base and base.value == _SCALAR_FRAME_POINTER:
                image[info + base.offset + 1 : info + base.offset + 3] = _RBP_PLUS_0
            if location and location.form == "DW_FORM_exprloc" and 1 < len(location.value) < 128:
                _rewrite(image, info + location.offset + 1, bytes(location.value))
            elif location and location.form == "DW_FORM_loclistx":
                lists = elf.get_section_by_name(".debug_loclists")["sh_offset"]
                image[lists + location.value] = 0  # the end of the list


def _rewrite(image: bytearray, at: int, expression: bytes) -> None:
    """OpenCL names the address space after the address, with DW_OP_xderef."""
    nop, piece, from_frame, crosses = b"\x96", b"\x93\x08", b"\x91", b"\x16\x18"
    if not expression.startswith(from_frame):
        expression = piece.rjust(len(expression), nop)
    elif expression.endswith(crosses):
        expression = expression[:-3] + 3 * nop
    image[at : at + len(expression)] = expression


def _mirror(target: Target, code_object: bytes) -> tuple[bytearray, int, bytes]:
    """The file, and the address and bytes of its text."""
    elf: Any = ELFFile(BytesIO(code_object))
    image, text = bytearray(code_object), elf.get_section_by_name(".text")
    stubs = _stubs(target, text.data())
    image[text["sh_offset"] : text["sh_offset"] + len(stubs)] = stubs
    image[7:9], image[18:20], image[48:52] = bytes(2), struct.pack("<H", _X86_64), bytes(4)
    if elf.get_section_by_name(".debug_info"):
        _use_rbp(elf, image)
        # gdb finds a prologue's end by the line table only if the producer's name starts so.
        for match in re.finditer(rb"\b\w{1,16} (clang version )", code_object):
            image[match.start() : match.end()] = match[1].ljust(len(match[0]))
    for index, section in enumerate(elf.iter_sections()):
        header = elf["e_shoff"] + index * elf["e_shentsize"]
        if section.name == ".debug_frame":
            frames = _frames(text["sh_addr"], len(stubs))
            struct.pack_into("<QQ", image, header + 24, len(image), len(frames))
            image += frames
        elif section.name in (".eh_frame", ".note"):
            struct.pack_into("<Q", image, header + 32, 0)
    return image, text["sh_addr"], stubs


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


def new_mirrors(call: Call) -> bytes:
    """Of the code objects that the process has loaded since it last asked."""
    locations, records = Locations(call), []
    for base in locations.bases():
        allocation = call.process.memory.containing(base)
        if not allocation or allocation in _mirrored:
            continue
        _mirrored.add(allocation)
        code_object = locations.code_object(base)
        if b"__amd_rocclr_" in code_object or not code_object:
            continue
        path = call.system.directory / f"gpu-code-{call.process.number}-{allocation.handle}"
        with suppress(Error):
            path.with_suffix(".json").write_text(json.dumps(_kernels(code_object, base)))
        try:
            image, address, stubs = _mirror(allocation.buffer.gpu.target, code_object)
        except Exception as error:  # pyelftools fails in many ways on a damaged file
            call.system.warn(f"gdb cannot be shown the code object at {base:#x}: {error}")
            continue
        path.write_bytes(image)
        records += [bytes(Mirror(base, address, len(stubs), bytes(path))), stubs]
    return b"".join(records)
