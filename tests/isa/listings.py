"""LLVM's text for machine code, and where the decoder says something else."""

import random
import re
import subprocess

from pumice.isa.decoder import Decoder
from pumice.isa.instruction import AGPR0, Kind, Slot, signed
from pumice.isa.opcodes import opcode_table
from pumice.isa.targets import Generation, find_target
from scripts import opcode_tables
from tests import rocm

LINE = re.compile(r"^\t(\w.*?)\s*// \w+:((?: [0-9A-F]{8})+)", re.MULTILINE)
REGISTER = re.compile(r"(?<![\w:])([sva])\[?(\d+)\b(\.h)?")
NAME = re.compile(r"(?:^|:: )(\w+?)(?:_e32|_e64)?(?:_sdwa|_dpp)?\b")
NUMBER = re.compile(r"\b(offset|dmask|cbsz|abid|blgp):(-?(?:0x[0-9a-f]+|\d+))")
# What may follow the load of a WMMA's scales.
SCALED_PRODUCTS = [
    bytes.fromhex(each) for each in ("100033cc30818205", "102433cc30818295", "104088cc3081821d")
]


def _features(target):
    return ["--mattr=+real-true16"] * (target.generation >= Generation.GFX11)


def disassemble(path, target):
    """The distinct instructions of a code object, as (text, bytes)."""
    flags = f"--mcpu={target}", *_features(find_target(target))
    listing = rocm.tool("llvm-objdump-22", "-d", *flags, path)
    return {
        (text, b"".join(bytes.fromhex(word)[::-1] for word in words.split()))
        for text, words in set(LINE.findall(listing))
    }


def of_every_opcode(target):
    """Each opcode with its operands filled in, and with bits flipped at random, as LLVM reads it
    and then assembles it again."""
    table, dice = opcode_table(target.name), random.Random(1)
    by_opcode = {}
    for layout, number, code in opcode_tables.candidates(target.generation):
        if (layout.encoding, number) in table:
            by_opcode.setdefault((layout, number), []).append(code)
    plain = [code for codes in by_opcode.values() for code in codes]
    valid = dict(zip(plain, opcode_tables.disassemble(target, plain), strict=True))
    codes = []
    for (layout, number), tried in by_opcode.items():
        fields = layout.fields
        fixed = fields.pack(op=-1) | (1 << len(layout.prefix)) - 1 << 32 - len(layout.prefix)
        for code in [each for each in tried if valid[each]][:3]:
            word = int.from_bytes(code, "little")
            flips = [sum(1 << n for n in dice.sample(range(8 * layout.size), 3)) for _ in range(3)]
            for flip in (0, *flips):
                codes.append((word ^ flip & ~fixed).to_bytes(layout.size, "little"))
            if "ld_scale" in table[layout.encoding, number].name:
                codes += [each + product for each in codes[-4:] for product in SCALED_PRODUCTS]
            for marker in (0xF9, 0xFA, 0xE9, 0xFE) if "vop" in layout.encoding else ():
                marked = word & ~fields.pack(src0=-1) | fields.pack(src0=marker)
                codes.append(marked.to_bytes(layout.size, "little") + b"\x22\x01\x01\x01")
    texts = {text for text in opcode_tables.disassemble(target, codes) if text}
    return assemble(target, sorted(texts))


def assemble(target, texts):
    """What LLVM accepts of the texts, as (text, bytes)."""
    flags = "-triple=amdgcn-amd-amdhsa", f"-mcpu={target.name}", "-show-encoding"
    command = [*opcode_tables.LLVM_MC, *flags, *_features(target)]
    clean = "\n".join(text for text in texts if "nvalid" not in text)
    output = subprocess.run(command, input=clean, capture_output=True, text=True).stdout
    found = re.findall(r"^\t(\w.*?)\s*; encoding: \[([0-9a-fx,]+)\]", output, re.MULTILINE)
    return {(text, bytes(int(each, 16) for each in code.split(","))) for text, code in found}


def disagreements(target, lines):
    decoder = Decoder(target)
    found = ((text, code, _difference(decoder, text, code)) for text, code in sorted(lines))
    return [f"{text} [{code.hex()}]: {what}" for text, code, what in found if what]


def _difference(decoder, text, code):
    """In the name, the length, a register, a 16-bit half, an offset or a matrix's modifiers."""
    _, size, form, operands = decoder.decode(code + bytes(16), 0)
    if text.startswith(("exp", "v_interp", "lds_", "ds_param", "ds_direct")):
        return None  # graphics has encodings of its own
    if (form.name, size) != (" :: ".join(NAME.findall(text)), len(code)):
        return f"{form.name}, {size} bytes"
    ours, modifiers = set(zip(form.kinds, operands, strict=True)), form.modifiers
    registers = REGISTER.findall(text.replace(" a16", "") if "image" in text else text)
    for letter, number, _ in registers:
        kind = Kind.SGPR if letter == "s" else Kind.VGPR
        is_moved = form.name.startswith("v_accvgpr")  # their meanings add AGPR0
        if (kind, int(number) + AGPR0 * (letter == "a" and not is_moved)) not in ours:
            return None if modifiers.rare == "nsa" else f"no {letter}{number}"
    if size == 4 and sum(bool(high) for *_, high in registers) != modifiers.op_sel.bit_count():
        return f"op_sel {modifiers.op_sel}"
    numbers = {"offset": signed(operands[Slot.IMMEDIATE], 32)}
    numbers |= (modifiers.image or modifiers.matrix or modifiers)._asdict()
    for name, value in NUMBER.findall(text):
        if numbers[name] != int(value, 0):
            return f"{name} {numbers[name]}"
    return None
