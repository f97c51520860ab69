"""The assembly text of instructions that reach memory."""

import re

from pumice.isa import notation
from pumice.isa.encodings import LAYOUTS, Encoding
from pumice.isa.instruction import IMAGE_ADDRESS, Slot, signed
from pumice.isa.statement import Statement
from pumice.isa.targets import Feature, Generation

# The bits of glc, slc, dlc and scc, from each generation on.
_POLICIES: dict[Encoding, dict[int, tuple[int | None, ...]]] = {
    Encoding.SMEM: {8: (16,), 10: (16, None, 14), 11: (14, None, 13)},
    Encoding.FLAT: {8: (16, 17, None, 25), 10: (16, 17, 12), 11: (14, 15, 13)},
    Encoding.MUBUF: {8: (14, 17, None, 15), 10: (14, 54, 15), 11: (14, 12, 13)},
    Encoding.MTBUF: {8: (14, 54, None, 53), 10: (14, 54, 15), 11: (14, 12, 13)},
    Encoding.MIMG: {8: (13, 25), 10: (13, 25, 7), 11: (14, 12, 13)},
}
_HINTS = {
    "LOAD": ("", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"),
    "STORE": ("", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"),
    "ATOMIC": (
        "",
        "RETURN",
        "NT",
        "NT_RETURN",
        "CASCADE_RT",
        "CASCADE_RT",
        "CASCADE_NT",
        "CASCADE_NT",
    ),
}
_SCOPES = ("", "SE", "DEV", "SYS")
# An image's kind, its coordinates, and how many of those have gradients.
_DIMENSIONS = (
    *(("1D", 1, 1), ("2D", 2, 2), ("3D", 3, 3), ("CUBE", 3, 2), ("1D_ARRAY", 2, 1)),
    *(("2D_ARRAY", 3, 2), ("2D_MSAA", 3, 2), ("2D_MSAA_ARRAY", 4, 2)),
)


def _cache_policy(text: Statement) -> None:
    if text.generation >= Generation.GFX12:
        is_scalar = text.encoding is Encoding.SMEM
        policy = text.word >> 21 & 15 if is_scalar else text.word >> 50 & 31
        text.flag("scale_offset", text.modifiers.scale_offset)
        kind = "ATOMIC" if "atomic" in text.name else "STORE" if "store" in text.name else "LOAD"
        hint, scope = _HINTS[kind][policy >> 2], _SCOPES[policy & 3]
        hint = "BYPASS" if policy == 15 and kind != "ATOMIC" else hint
        text.flag(f"th:TH_{kind}_{hint}", hint)
        text.flag(f"scope:SCOPE_{scope}", scope)
        is_not_volatile = text.word >> (20 if is_scalar else 7) & 1
        text.flag("nv", is_not_volatile and text.generation >= Generation.GFX125)
        return
    by_generation = _POLICIES[text.encoding]
    bits = by_generation[max(each for each in by_generation if each <= text.generation)]
    names = ("glc", "slc", "dlc", "scc" * (Feature.CDNA2 in text.target.features))
    if Feature.CDNA3 in text.target.features and text.encoding is not Encoding.SMEM:
        names = ("sc0", "nt", "", "sc1")
    for name, bit in zip(names, bits, strict=False):
        text.flag(name, name and bit is not None and text.word >> bit & 1)


def _offset(text: Statement) -> int:
    bits = 24 if text.generation >= Generation.GFX12 else 32
    return signed(text.numbers[Slot.IMMEDIATE], bits)


def scalar(text: Statement) -> None:
    if not text.widths and "prefetch" not in text.name:
        return
    text.operands = list(map(text.operand, text.widths))
    offset, count = hex(_offset(text)), str(text.word >> 6 & 127)
    if "prefetch" in text.name:
        text.operands += [offset, text.operand(Slot.EXTRA), count]
        return
    if "probe" in text.name:
        text.operands.insert(0, count)
    if Slot.BASE not in text.widths:
        return
    if text.has(Slot.EXTRA):
        text.operands.append(text.operand(Slot.EXTRA))
        shows_zero = text.generation is Generation.GFX9 or text.generation >= Generation.GFX12
        has_both = text.has(Slot.IMMEDIATE) and shows_zero
        text.flag(f"offset:{offset}", has_both or _offset(text))
    else:
        is_null = not _offset(text) and text.generation in (Generation.GFX10, Generation.GFX11)
        text.operands.append("null" if is_null else offset)
    _cache_policy(text)


def data_share(text: Statement) -> None:
    text.operands = list(map(text.operand, text.widths))
    offset = text.numbers[Slot.IMMEDIATE]
    if re.search(r"(read|write|wrxchg)2|2addr", text.name):
        text.flag(f"offset0:{offset & 255}", offset & 255)
        text.flag(f"offset1:{offset >> 8}", offset >> 8)
    else:
        shown = notation.swizzle(offset) if "swizzle" in text.name else offset
        text.flag(f"offset:{shown}", offset)
    text.flag("gds", text.modifiers.rare == "gds" or "_gws_" in text.name)


def flat(text: Statement) -> None:
    if "atomic" in text.name and not text.modifiers.glc:
        text.widths.pop(Slot.DST, None)
    if text.modifiers.lds:
        text.widths.pop(Slot.DST, None)
    is_global = not text.name.startswith("flat") or text.has(Slot.BASE)
    if not is_global:
        text.widths.pop(Slot.BASE, None)
        text.widths[Slot.SRC0] = 64
    if text.name.startswith("scratch"):
        text.widths[Slot.SRC0] = 32
    elif is_global and Slot.SRC0 in text.widths:
        text.widths[Slot.SRC0] = 32 if text.has(Slot.BASE) else 64
    for slot in (Slot.DST, Slot.SRC0, Slot.SRC1, Slot.BASE):
        if slot in text.widths:
            text.operands.append(text.operand(slot) if text.has(slot) else "off")
    text.flag(f"offset:{_offset(text)}", _offset(text))
    _cache_policy(text)
    text.flag("lds", text.modifiers.lds)


def tensor(text: Statement) -> None:
    has_four = text.has(Slot.BASE) or text.has(Slot.EXTRA)
    text.operands = list(map(text.operand, text.widths))[: 4 if has_four else 2]
    _cache_policy(text)


def buffer(text: Statement) -> None:
    modifiers = text.modifiers
    if Slot.BASE in text.widths:
        if Slot.DST in text.widths and not modifiers.lds:
            bits = text.widths[Slot.DST] + 32 * (modifiers.rare == "tfe")
            text.operands.append(text.operand(Slot.DST, bits))
        if Slot.SRC0 in text.widths:
            count = modifiers.offen + modifiers.idxen
            text.operands.append(text.operand(Slot.SRC0, 32 * count) if count else "off")
        text.operands += [text.operand(Slot.BASE), text.operand(Slot.EXTRA)]
        has_format = text.name.startswith("tbuffer") and modifiers.selector != 1
        text.flag(f"format:{modifiers.selector}", has_format)
        text.flag("idxen", modifiers.idxen)
        text.flag("offen", modifiers.offen)
        text.flag(f"offset:{_offset(text)}", _offset(text))
    text.flag("lds", modifiers.lds and "_lds" in text.name)
    _cache_policy(text)
    text.flag("lds", modifiers.lds and "_lds" not in text.name)
    text.flag("tfe", modifiers.rare == "tfe")


def _image_address(text: Statement, dimension: int | None, is_half: bool) -> str:
    """Before gfx10 the descriptor gives the dimension, so only the least length can be told."""
    _, coordinates, gradients = _DIMENSIONS[dimension or 0]
    options = text.name.split("_")
    coordinates *= "resinfo" not in options
    extras = {"resinfo"} if dimension is None else {"mip", "l", "cl", "resinfo"}
    coordinates += bool(extras.intersection(options))
    count = len({"o", "b", "c"}.intersection(options))
    count += -(-coordinates // 2) if is_half else coordinates
    if {"d", "cd"}.intersection(options):
        count += -(-gradients // 2) * 2 if "g16" in options else 2 * gradients
    separate = [slot for slot in IMAGE_ADDRESS[:count] if text.has(slot)]
    if len(separate) == 1:
        return text.operand(Slot.SRC0, 32 * count)
    last = text.operand(separate[-1], 32 * (count - len(separate) + 1))
    return f"[{', '.join([*map(text.operand, separate[:-1]), last])}]"


def image(text: Statement) -> None:
    image = text.modifiers.image
    assert image
    layout = next(each for each in LAYOUTS[text.generation] if each.encoding is text.encoding)
    fields = layout.fields.unpack(text.word)
    has_status = fields["tfe"] and Feature.CDNA2 not in text.target.features
    has_four = "gather4" in text.name or "msaa_load" in text.name
    channels = 4 if has_four else max(1, image.dmask.bit_count())
    if image.d16 and text.generation > Generation.GFX8:
        channels = -(-channels // 2)
    text.operands = [
        text.operand(Slot.DST, 32 * (channels + has_status)),
        _image_address(text, image.dim, image.a16),
        text.operand(Slot.BASE, 256),
    ]
    if re.search("sample|gather|get_lod", text.name):
        text.operands.append(text.operand(Slot.EXTRA, 128))
    text.flag(f"dmask:{image.dmask:#x}", image.dmask)
    text.flag(f"dim:SQ_RSRC_IMG_{_DIMENSIONS[image.dim or 0][0]}", image.dim is not None)
    text.flag("unorm", image.unorm)
    _cache_policy(text)
    text.flag("r128", fields.get("r128"))
    text.flag("a16", image.a16)
    text.flag("tfe", has_status)
    text.flag("lwe", fields.get("lwe"))
    text.flag("da", fields.get("array"))
    text.flag("d16", image.d16)
