"""A code object as gdb can read it: an x86 file with the same symbols and DWARF."""

import re
import struct
from io import BytesIO
from typing import Any

from elftools.elf.elffile import ELFFile

from pumice.binary.elf import EM_X86_64, Elf, Section

_SCALAR_FRAME_POINTER, _RBP_PLUS_0 = [0x90, 32 + 33], b"\x76\x00"
_SH_OFFSET, _SH_SIZE = 24, 32  # in a section's header


def gdb_image(elf: Elf, text: Section, stubs: bytes) -> bytearray:
    """`stubs` replace the text and are as long, so every address in the DWARF still holds."""
    image = bytearray(elf.data)
    image[text.offset : text.offset + len(stubs)] = stubs
    image[7:9], image[18:20], image[48:52] = bytes(2), struct.pack("<H", EM_X86_64), bytes(4)
    if elf.named(".debug_info"):
        _use_rbp(elf, image)
        # gdb finds a prologue's end by the line table only if the producer's name starts so.
        for match in re.finditer(rb"\b\w{1,16} (clang version )", elf.data):
            image[match.start() : match.end()] = match[1].ljust(len(match[0]))
    for index, section in enumerate(elf.sections):
        header = elf.header_offset(index)
        if section.name == ".debug_frame":
            frames = _frames(text.address, len(stubs))
            struct.pack_into("<QQ", image, header + _SH_OFFSET, len(image), len(frames))
            image += frames
        elif section.name in (".eh_frame", ".note"):
            struct.pack_into("<Q", image, header + _SH_SIZE, 0)
    return image


def _frames(address: int, size: int) -> bytes:
    """A .debug_frame: the return address is on top, and the caller's rbp is r12 plus the word that
    lies a stack's size above the frame."""
    rbp = b"\x23\x80\x80\x04\x06\x7c\x00\x22"  # plus_uconst 64 KiB, deref, breg12, plus
    rules = b"\x0c\x07\x08\x90\x01\x16\x06" + bytes([len(rbp)]) + rbp
    common = (b"\xff" * 4 + b"\x01\x00\x01\x78\x10" + rules).ljust(28, b"\0")
    return struct.pack("<I", len(common)) + common + struct.pack("<IIQQ", 20, 0, address, size)


def _use_rbp(elf: Elf, image: bytearray) -> None:
    """Locals lie in a lane's scratch, from an SGPR on. Those in registers are given up."""
    info = elf.named(".debug_info")[0].offset
    reader: Any = ELFFile(BytesIO(elf.data))
    for unit in reader.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
        for entry in unit.iter_DIEs():
            base, location = map(entry.attributes.get, ("DW_AT_frame_base", "DW_AT_location"))
            if base and base.value == _SCALAR_FRAME_POINTER:
                image[info + base.offset + 1 : info + base.offset + 3] = _RBP_PLUS_0
            if location and location.form == "DW_FORM_exprloc" and 1 < len(location.value) < 128:
                _rewrite(image, info + location.offset + 1, bytes(location.value))
            elif location and location.form == "DW_FORM_loclistx":
                lists = elf.named(".debug_loclists")[0].offset
                image[lists + location.value] = 0  # the end of the list


def _rewrite(image: bytearray, at: int, expression: bytes) -> None:
    """OpenCL names the address space after the address, with DW_OP_xderef."""
    nop, piece, from_frame, crosses = b"\x96", b"\x93\x08", b"\x91", b"\x16\x18"
    if not expression.startswith(from_frame):
        expression = piece.rjust(len(expression), nop)
    elif expression.endswith(crosses):
        expression = expression[:-3] + 3 * nop
    image[at : at + len(expression)] = expression
