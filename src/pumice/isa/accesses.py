"""Decoding the operands and modifiers of instructions that reach memory."""

from pumice.isa.instruction import (
    AGPR0,
    IMAGE_ADDRESS,
    NULL,
    TENSOR_GROUPS,
    Image,
    Kind,
    Scope,
    Slot,
    signed,
)
from pumice.isa.parts import Parts
from pumice.isa.targets import Feature, Generation

_FLAT_SEGMENT, _SCRATCH_SEGMENT = 0, 1
_NO_BASE = 0x7F


def scalar(parts: Parts, fields: dict[str, int]) -> None:
    parts.source(Slot.DST, fields["data"])
    parts.source(Slot.BASE, fields["base"] * 2)
    if fields.get("has_offset", True):
        bits = max(parts.layout.fields.width("offset"), 21)  # gfx8's twenty have no sign
        parts.put(Slot.IMMEDIATE, Kind.INTEGER, signed(fields["offset"], bits))
    elif not fields.get("has_soffset"):
        parts.source(Slot.EXTRA, fields["offset"] & 0x7F)
    if fields.get("has_soffset", "soffset" in fields):
        parts.source(Slot.EXTRA, fields["soffset"])
    parts.modify(glc=bool(fields.get("glc")), scale_offset=bool(fields.get("scale_offset")))


def _scope(parts: Parts, fields: dict[str, int]) -> Scope | None:
    is_atomic, scope, glc = "atomic" in parts.opcode.name, fields.get("scope"), fields.get("glc")
    if scope is not None and parts.generation >= Generation.GFX12:
        number = max(scope, is_atomic)  # a compute unit's counts as a workgroup's
    elif scope is not None and Feature.CDNA3 in parts.target.features:
        number = Scope.DEVICE + scope if is_atomic else 2 * scope + bool(glc)
    else:  # on gfx10 only dlc gets a load past the cache of its shader array
        number = "load" in parts.opcode.name and bool(glc) and fields.get("dlc") == 0
    return Scope(number) if number else None


def _access(parts: Parts, fields: dict[str, int], data: dict[Slot, str]) -> None:
    """What all vector accesses have in common."""
    parts.put(Slot.SRC0, Kind.VGPR, fields["address"])
    if "offset" in fields:
        parts.put(Slot.IMMEDIATE, Kind.INTEGER, fields["offset"])
    in_agprs = fields.get("acc") and Feature.CDNA2 in parts.target.features
    for slot, name in data.items():
        parts.put(slot, Kind.VGPR, fields[name] + AGPR0 * bool(in_agprs))
    glc = fields.get("glc")
    if "atomic" not in parts.opcode.name:
        glc = fields.get("scope") or (glc and parts.generation < Generation.GFX12)
    if "_inv" in parts.opcode.name or "_wb" in parts.opcode.name:
        parts.modify(selector=fields.get("scope", 0))
    parts.modify(
        glc=bool(glc),
        scope=_scope(parts, fields),
        rare=next((flag for flag in ("gds", "tfe", "lwe", "r128") if fields.get(flag)), ""),
        **{flag: bool(fields.get(flag)) for flag in ("lds", "offen", "idxen", "scale_offset")},
    )


def data_share(parts: Parts, fields: dict[str, int]) -> None:
    if "_gws_" in parts.opcode.name:
        del fields["gds"]
    _access(parts, fields, {Slot.DST: "dst", Slot.SRC1: "data0", Slot.SRC2: "data1"})


def flat(parts: Parts, fields: dict[str, int]) -> None:
    if Feature.CDNA3 in parts.target.features:
        fields["has_address"] = fields.pop("lds")
    _access(parts, fields, {Slot.DST: "dst", Slot.SRC1: "data"})
    segment = fields["op"] >> 7
    if segment != _FLAT_SEGMENT or parts.generation >= Generation.GFX12:
        offset = signed(fields["offset"], parts.layout.fields.width("offset"))
        parts.put(Slot.IMMEDIATE, Kind.INTEGER, offset)
    has_base = segment != _FLAT_SEGMENT or parts.generation >= Generation.GFX125
    if has_base and fields["base"] != _NO_BASE:
        parts.source(Slot.BASE, fields["base"])
    if segment == _SCRATCH_SEGMENT:
        # With no bit to say so, it has a VGPR address only in the place of an SGPR one.
        no_base = NULL if parts.generation >= Generation.GFX10 else _NO_BASE
        if not fields.get("has_address", fields["base"] == no_base):
            parts.put(Slot.SRC0, Kind.NONE, 0)


def buffer(parts: Parts, fields: dict[str, int]) -> None:
    _access(parts, fields, {Slot.DST: "data", Slot.SRC1: "data"})
    parts.source(Slot.BASE, fields["base"] * 4)
    parts.source(Slot.EXTRA, fields["soffset"])
    if parts.opcode.name.startswith("tbuffer"):
        parts.modify(selector=fields["format"])


def image(parts: Parts, fields: dict[str, int]) -> None:
    if Feature.CDNA2 in parts.target.features:
        fields["acc"] = fields.pop("tfe")
    _access(parts, fields, {Slot.DST: "data"})
    parts.source(Slot.BASE, fields["base"] * 4)
    if "sampler" in fields:
        parts.source(Slot.EXTRA, fields["sampler"] * 4)
    extra_dwords = fields.get("extra_dwords")
    parts.size += 4 * (extra_dwords or 0)
    for number, slot in enumerate(IMAGE_ADDRESS):
        if extra_dwords != 0 and f"address{number}" in fields:
            parts.put(slot, Kind.VGPR, fields[f"address{number}"])
    if (extra_dwords or 0) > 1:
        parts.modify(rare="nsa")  # more separate registers than there are slots
    flags = (bool(fields.get(flag)) for flag in ("unorm", "a16", "d16"))
    parts.modify(image=Image(fields["dmask"], fields.get("dim"), *flags))


def tensor(parts: Parts, fields: dict[str, int]) -> None:
    for number, slot in enumerate(TENSOR_GROUPS):
        parts.source(slot, fields[f"group{number}"] & 0x7F)
