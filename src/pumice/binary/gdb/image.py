"""A code object as gdb can read it: an x86 file with the same symbols and DWARF."""

import re
import struct
from bisect import bisect_right
from itertools import accumulate

from pumice.binary.dwarf import SHF_COMPRESSED, At, Attribute, Cursor, Dwarf, Form, Tag, Unit
from pumice.binary.elf import EM_X86_64, Elf, Section
from pumice.binary.gdb.locations import SCALARS, STACK, VECTORS, Translator, leb128

_SH_FLAGS, _SH_OFFSET = 8, 24  # in a section's header
# These describe the GPU, or name entries by their old places.
_DROPPED = re.compile(r"\.(eh_frame|note|debug_(names|aranges|(gnu_)?pub.*))")
_START_LENGTH, _UNDEFINED = 8, 7  # in a list of locations, and in a frame's rules


def gdb_image(elf: Elf, text: Section, stubs: bytes, bias: int) -> bytearray:
    """`stubs` replace the text and are as long, so every address in the DWARF still holds."""
    image = bytearray(elf.data)
    image[text.offset : text.offset + len(stubs)] = stubs
    image[7:9], image[18:20], image[48:52] = bytes(2), struct.pack("<H", EM_X86_64), bytes(4)
    dwarf = Dwarf(elf)
    contents = _Rewriter(dwarf, bias).sections()
    # gdb finds a prologue's end by the line table only if the producer's name starts so.
    contents[".debug_str"] = re.sub(
        rb"\b\w{1,16} (clang version )",
        lambda each: each[1].ljust(len(each[0])),
        dwarf.section("str"),
    )
    contents[".debug_frame"] = _frames(text.address, len(stubs))
    for index, section in enumerate(elf.sections):
        if section.name in contents or _DROPPED.fullmatch(section.name):
            header, data = elf.header_offset(index), contents.get(section.name, b"")
            struct.pack_into("<Q", image, header + _SH_FLAGS, section.flags & ~SHF_COMPRESSED)
            struct.pack_into("<QQ", image, header + _SH_OFFSET, len(image), len(data))
            image += data
    return image


def _frames(address: int, size: int) -> bytes:
    """A .debug_frame: the return address is on top, and the caller's rbp is r12 plus the word that
    lies a stack's size above the frame. Nothing says what has become of its registers."""
    rbp = b"\x23\x80\x80\x04\x06\x7c\x00\x22"  # plus_uconst 64 KiB, deref, breg12, plus
    rules = b"\x0c\x07\x08\x90\x01\x16\x06" + bytes([len(rbp)]) + rbp
    rules += bytes([_UNDEFINED, STACK, _UNDEFINED, SCALARS, _UNDEFINED, VECTORS])
    common = (b"\xff" * 4 + b"\x01\x00\x01\x78\x10" + rules).ljust(36, b"\0")
    return struct.pack("<I", len(common)) + common + struct.pack("<IIQQ", 20, 0, address, size)


class _Rewriter:
    """A translated location is longer, so the entries after it move, and references with them."""

    def __init__(self, dwarf: Dwarf, bias: int) -> None:
        self._dwarf = dwarf
        self._info = bytearray(dwarf.section("info"))
        self._lists = {name: bytearray(dwarf.section(name)) for name in ("loc", "loclists")}
        self._edits: list[tuple[Attribute, bytes]] = []
        self._references: list[tuple[Attribute, int]] = []  # each with what it counts from
        for unit in dwarf.units:
            self._read(Translator(unit, bias))

    def _read(self, translator: Translator) -> None:
        unit = translator.unit
        for _, entry in unit.entries():
            if entry.tag == Tag.SUBPROGRAM and At.LOW_PC in entry.attributes:
                base = entry.attributes.get(At.FRAME_BASE)
                translator = translator.with_frame(base.value if base else b"")
            for name, attribute in entry.attributes.items():
                if attribute.form in (Form.REF4, Form.REF_ADDR):
                    self._references.append((attribute, unit.start * (attribute.form == Form.REF4)))
                elif name == At.LOCATION and attribute.form == Form.EXPRLOC:
                    new = translator.translate(attribute.value, is_listed=False)
                    self._edits.append((attribute, leb128(len(new)) + new))
                elif name == At.LOCATION and attribute.form in (Form.LOCLISTX, Form.SEC_OFFSET):
                    self._replace_list(translator, attribute)

    def _replace_list(self, translator: Translator, attribute: Attribute) -> None:
        """With one at its section's end."""
        unit = translator.unit
        section = self._lists["loclists" if unit.version >= 5 else "loc"]
        if attribute.form == Form.LOCLISTX:
            base = unit.top.number(At.LOCLISTS_BASE)
            _put(section, base + attribute.value * unit.offset_size, unit, len(section) - base)
        else:
            _put(self._info, attribute.start, unit, len(section))
        if unit.version >= 5:
            cursor = unit.list_at(attribute, "loclists", At.LOCLISTS_BASE)
            for each in unit.new_list(cursor, has_locations=True):
                new = translator.translate(cursor.take(cursor.unsigned()), is_listed=True)
                section += struct.pack("<BQ", _START_LENGTH, each.start) + leb128(len(each))
                section += leb128(len(new)) + new
        else:
            cursor = Cursor(self._dwarf.section("loc"), attribute.value)
            section += struct.pack("<qQ", -1, 0)
            for each in unit.old_list(cursor):
                new = translator.translate(cursor.take(cursor.fixed(2)), is_listed=True)
                section += struct.pack("<QQH", each.start, each.stop, len(new)) + new
        section += bytes(1 if unit.version >= 5 else 16)

    def sections(self) -> dict[str, bytes]:
        ends = [old.end for old, _ in self._edits]
        growth = [0, *accumulate(len(new) - (old.end - old.start) for old, new in self._edits)]

        def moved(offset: int) -> int:
            return offset + growth[bisect_right(ends, offset)]

        for old, origin in self._references:
            new = moved(origin + old.value) - moved(origin)
            self._info[old.start : old.end] = new.to_bytes(old.end - old.start, "little")
        for unit in self._dwarf.units:
            at = unit.start + 4 * (unit.offset_size == 8)
            _put(self._info, at, unit, moved(unit.end) - moved(at) - unit.offset_size)
        starts = [*(old.start for old, _ in self._edits), len(self._info)]
        news = [*(new for _, new in self._edits), b""]
        parts = zip([0, *ends], starts, news, strict=True)
        info = b"".join(self._info[end:start] + new for end, start, new in parts)
        lists = {f".debug_{name}": bytes(data) for name, data in self._lists.items()}
        return {".debug_info": info, **lists}


def _put(data: bytearray, at: int, unit: Unit, offset: int) -> None:
    data[at : at + unit.offset_size] = offset.to_bytes(unit.offset_size, "little")
