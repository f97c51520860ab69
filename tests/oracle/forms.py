"""Random forms of an instruction: its text, and what its operands and modifiers mean."""

import re
from dataclasses import dataclass, field

from pumice.isa.instruction import Slot
from tests.oracle.language import manual_entry, table, text_of
from tests.oracle.values import BF16, FLOATS, OCP, Mode

# Where each operand lies: its first VGPR, or its first SGPR.
VGPRS, SGPRS = (0, 2, 4, 8), (44, 46, 48, 50)
DESTINATION = 3
_SOURCES = (Slot.SRC0, Slot.SRC1, Slot.SRC2)
_INLINE_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0)
SDWA_SELECTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")
# The integer instructions whose descriptions promise saturation.
_SATURATING = (
    r"v_(pk_)?(add|sub|subrev|addc|subb|subbrev|mad|mul|m?q?sad|dot\dc?)_(?!lo|hi_[iu]32|.*64_)"
)


@dataclass
class Operand:
    """`format` is the manual's: F32, PK2_I16 or M64, a mask."""

    place: int
    format: str
    bits: int
    kind: str = "v"  # or "s", "mask" or "constant"
    constant: int = 0
    high: bool = False  # for one of 16 bits, or for the lower operation of a packed one
    upper_high: bool = True
    abs: bool = False
    neg: bool = False
    upper_neg: bool = False
    select: int = 6  # SDWA's
    sext: bool = False

    @property
    def element(self):
        """Its floating-point format, if any, and the width of one number."""
        name = self.format.split("_")[-1]
        width = int(re.sub(r"\D", "", name) or 32)
        floats = {"F": FLOATS.get(width), "BF": BF16 if width == 16 else None}
        return floats.get(name.rstrip("0123456789")), width

    def text(self, wave_size, has_halves):
        if self.kind == "mask":
            return "vcc" if wave_size == 64 else "vcc_lo"
        first = (VGPRS if self.kind == "v" else SGPRS)[self.place]
        text = f"{self.kind}{first}"
        if self.kind == "constant":
            text = hex(self.constant)
        elif self.bits > 32:
            text = f"{self.kind}[{first}:{first + self.bits // 32 - 1}]"
        elif self.bits == 16 and self.kind == "v" and has_halves:
            text += ".h" if self.high else ".l"
        for name in ("abs", "neg", "sext"):
            text = f"{name}({text})" if getattr(self, name) else text
        return text


@dataclass
class Form:
    target: str
    name: str
    encoding: str
    destination: Operand | None
    sources: list[Operand]
    literal: int = 0
    clamp: bool = False
    omod: int = 0
    unused: int | None = None  # SDWA's
    text: str = ""
    options: list[str] = field(default_factory=list)

    @property
    def wave_size(self):
        return 64 if self.target == "gfx942" else 32

    @property
    def is_scalar(self):
        return self.encoding.startswith("sop")

    @property
    def pseudocode(self):
        return text_of(self.target, self.name)


def _formats(form):
    target, name = manual_entry(form.target, form.name)
    fields = table(target, "OPERANDS").get(name, {})
    names = {
        re.sub("^[sv]", "", key.replace("src", "_")): row[0].name for key, row in fields.items()
    }
    if "cvt_pk_rtz" in name:
        names["dst"] = "PK2_F16"
    return {key: each.removeprefix("FMT_").removeprefix("NUM_") for key, each in names.items()}


def _constant(operand, random):
    """As bits, so that it is LLVM that decides what an inline constant stands for."""
    format, width = operand.element
    if operand.bits >= 64:
        inline = random.choice(_INLINE_FLOATS) if format and width == 64 else 0
        return Mode(0xF0, OCP).round(format, inline).bits if inline else random.randrange(65)
    size = 16 if width == 16 and "PK" not in operand.format else 32
    one = Mode(0xF0, OCP).round(
        format or FLOATS[16 if width == 16 else 32], random.choice(_INLINE_FLOATS)
    )
    choices = [one.bits, one.bits * 0x10001, random.randrange(-16, 65), random.getrandbits(32)]
    return random.choice(choices) % (1 << size)


def _flags(name, flags):
    return f"{name}:[{','.join(str(int(each)) for each in flags)}]"


def _vary_packed(form, flip):
    sources, is_mix = form.sources, "_mix" in form.name
    is_dot = "dot" in form.name
    for each in sources:
        is_addend = is_dot and each is sources[-1]
        if not is_dot:
            each.high, each.upper_high = flip(), flip()
        if each.kind == "constant" and each.bits == 64:
            each.high = each.upper_high = False
        if is_mix:
            each.abs, each.neg = flip(), flip()
        elif each.element[0] or ("_iu" in form.name and not is_addend):
            each.upper_neg = flip() and not is_addend and "_iu" not in form.name
            each.neg = flip()
    if not is_dot:
        form.options.append(_flags("op_sel", (each.high for each in sources)))
        form.options.append(_flags("op_sel_hi", (each.upper_high for each in sources)))
    if not is_mix and any(each.neg or each.upper_neg for each in sources):
        form.options.append(_flags("neg_lo", (each.neg for each in sources)))
        form.options.append(_flags("neg_hi", (each.upper_neg for each in sources)))


def _vary_sdwa(form, random):
    result = form.destination
    form.unused = 0
    if result and result.kind == "v":
        result.select, form.unused = random.randrange(7), random.randrange(3)
        if result.element[0]:  # a part of a float would show which NaN it is
            result.select = random.randrange(4, 7) if result.element[1] == 16 else 6
            form.unused = random.choice([0, 2])
        unused = ("PAD", "SEXT", "PRESERVE")[form.unused]
        form.options += [f"dst_sel:{SDWA_SELECTS[result.select]}", f"dst_unused:UNUSED_{unused}"]
    for n, each in enumerate(form.sources[:2]):
        each.select = random.randrange(7)
        each.sext = not each.element[0] and random.random() < 0.5
        form.options.append(f"src{n}_sel:{SDWA_SELECTS[each.select]}")


def _vary(form, random, is_sdwa):
    def flip():
        return random.random() < 0.4

    result, sources = form.destination, [each for each in form.sources if each.kind != "mask"]
    if sources and random.random() < 0.6 and not is_sdwa:
        each = random.choice(
            sources if form.encoding in ("vop3", "vop3p") or form.is_scalar else sources[:1]
        )
        each.kind = "s" if flip() and not form.is_scalar else "constant"
        each.constant = _constant(each, random)
    is_float = bool(result and result.element[0])
    if form.encoding in ("vop3", "vop3p") or is_sdwa:
        form.clamp = flip() and (is_float or bool(re.match(_SATURATING, form.name)))
        form.omod = random.randrange(4) * (
            flip() and is_float and "PK" not in result.format and form.encoding != "vop3p"
        )
    if form.encoding == "vop3p":
        return _vary_packed(form, flip)
    if form.encoding == "vop3" or is_sdwa:
        for each in sources:
            if "PK" not in each.format and (each.element[0] or "cndmask" in form.name):
                each.abs, each.neg = flip(), flip()
    if is_sdwa:
        return _vary_sdwa(form, random)
    operands = [*sources, *([result] if result and result.kind == "v" else [])]
    if form.target != "gfx942":
        for each in operands:
            each.high = each.bits == 16 and each.kind == "v" and flip()
    elif form.encoding == "vop3" and (len(sources) == 3 or "PK" in result.format or flip()):
        for each in operands:
            is_half = each.element[1] == 16 and "PK" not in each.format
            each.high = is_half and each.kind != "constant" and flip()
        if any(each.high for each in operands):
            form.options.append(_flags("op_sel", (each.high for each in operands)))
    return None


def draw(target, encoding, opcode, random, is_plain):
    """LLVM may yet refuse it."""
    form = Form(target, opcode.name, encoding, None, [], random.getrandbits(32))
    formats, operands, has_carry = _formats(form), dict(opcode.operands), False
    home = "s" if form.is_scalar or form.name.startswith("v_s_") else "v"
    for n, slot in enumerate(_SOURCES):
        if slot in operands:
            format = formats.get(f"_{n}", formats.get("_0", "B32"))
            is_mask = n == 2 and (
                "cndmask" in form.name or format == "M64" or re.search("_ci_|addc|subb", form.name)
            )
            form.sources.append(Operand(n, format, operands[slot], "mask" if is_mask else home))
            form.sources[-1].upper_high = "_mix" not in form.name
    if Slot.DST in operands:
        kind = "s" if opcode.trait == "scalar" else home
        form.destination = Operand(DESTINATION, formats.get("dst", "B32"), operands[Slot.DST], kind)
        has_carry = Slot.SDST in operands
    elif Slot.SDST in operands:
        form.destination = Operand(
            DESTINATION, "M64", form.wave_size, "s" if encoding == "vop3" else "mask"
        )
    is_sdwa = target == "gfx942" and encoding in ("vop1", "vop2", "vopc") and random.random() < 0.5
    is_sdwa &= "pk_fmac" not in form.name
    is_sdwa &= not is_plain and not opcode.trait and max(operands.values(), default=0) <= 64
    if not is_plain:
        _vary(form, random, is_sdwa)

    def written(operand):
        if encoding == "vop3p" and "_mix" not in form.name:
            operand = Operand(**vars(operand) | {"neg": False})
        return operand.text(form.wave_size, target != "gfx942")

    texts = [written(each) for each in (form.destination, *form.sources) if each]
    if has_carry:
        texts.insert(1, Operand(0, "M64", 64, "mask").text(form.wave_size, False))
    if encoding == "sopk" or opcode.trait == "literal":
        form.literal %= 1 << 16 if encoding == "sopk" or "f16" in form.name else 1 << 32
        texts.insert(2 if "mk_" in form.name else len(texts), hex(form.literal))
    suffix = (
        "_sdwa"
        if is_sdwa
        else "_e64" * (encoding == "vop3")
        + "_e32" * (encoding in ("vop1", "vop2", "vopc") and opcode.trait == "")
    )
    last = ["clamp"] * form.clamp + ["", "mul:2", "mul:4", "div:2"][form.omod : form.omod + 1]
    options = [*last, *form.options] if is_sdwa else [*form.options, *last]
    form.text = " ".join(filter(None, [form.name + suffix, ", ".join(texts), *options]))
    if encoding == "vopd":
        other = "v_dual_mov_b32 v13, v13"
        form.text = " :: ".join([other, form.text] if is_plain else [form.text, other])
    return form
