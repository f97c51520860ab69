"""Derive src/pumice/isa/opcodes/ from LLVM's disassembler.

    python scripts/opcode_tables.py [GENERATION...]

Every opcode number of every encoding is tried with several fillings of its operand fields, since
LLVM rejects an instruction whose unused fields are not zero. Each slot is filled with a register
number of its own, so the text shows which slots an instruction has.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from pathlib import Path

from pumice.isa.encodings import DUAL_ISSUE, LAYOUTS, Encoding, Layout
from pumice.isa.targets import TARGETS, Generation, Target

ROOT = Path(__file__).resolve().parent.parent
LLVM_MC = [str(ROOT / "scripts/rocm"), "run", "llvm-mc-22"]
LITERAL = 0xBF801234  # an s_nop, for the instructions that do not take it
MOVE = 8  # in both dual-issue encodings
TENSOR_BITS = 0x7C00_0000_0040_0001  # those of an image instruction, which never change
# LLVM decodes these of gfx12 for gfx1250 too, whose manual has none of them.
NOT_ON_GFX125 = r"v_s?wmmac?_\w+iu4|v_wmma_\w+x16x16_\w+|v_swmmac_\w+x32_\w+|v_dual_dot2acc_\w+"
DST, SRC0, SRC1, SRC2, BASE, EXTRA = 16, 48, 64, 96, 40, 36
SLOTS = {DST: "dst", SRC0: "src0", SRC1: "src1", SRC2: "src2", BASE: "base", EXTRA: "extra"}
REGISTER = re.compile(r"(?<![\w:])[sva](?:(\d+)(\.[lh])?\b|\[(\d+):(\d+)\])|\bvcc(?:_lo)?\b")
Filling = dict[str, int]


def subsets(**fields: int) -> list[Filling]:
    sizes = reversed(range(len(fields) + 1))
    return [dict(chosen) for size in sizes for chosen in combinations(fields.items(), size)]


def sources(patterns: str, **fields: int) -> list[Filling]:
    """Each pattern has a letter for each source: a VGPR or an SGPR."""
    return [
        fields
        | {f"src{n}": (SRC0, SRC1, SRC2)[n] + 256 * (kind == "v") for n, kind in enumerate(pattern)}
        for pattern in patterns.split()
    ]


def product(*choices: list[Filling]) -> list[Filling]:
    return [a | b for a in choices[0] for b in product(*choices[1:])] if choices else [{}]


def fillings(encoding: Encoding, generation: Generation) -> list[Filling]:
    null = 124 if generation >= Generation.GFX11 else 125
    buffer = {"base": BASE // 4, "soffset": EXTRA, "data": DST, "address": SRC0, "offen": 1}
    match encoding:
        case Encoding.SOP1 | Encoding.SOP2 | Encoding.SOPC | Encoding.SOPK:
            return [*subsets(dst=DST, src0=SRC0, src1=SRC1), {"dst": DST, "src0": 125}]
        case Encoding.VOP1 | Encoding.VOP2 | Encoding.VOPC:
            return [*sources("v s", dst=DST, src1=SRC1), {}]
        case Encoding.VOP3:
            usual = sources("vvv vv v vss vvs vs ss s", dst=DST)
            return [*usual, *sources("vv", dst=126), {}]
        case Encoding.VOP3P:
            usual = sources("vvv vv v s", dst=DST) + sources("vv") + sources("vv", src2=256)
            return product(usual, [{"op_sel_hi": 7}, {}, {"op_sel_hi": 3}])
        case Encoding.VOPD3:
            other = {"op_y": MOVE, "dst_y": 1, "src0_y": 257, "dst": DST, "src0": 256 + SRC0}
            return product([other], subsets(src1=SRC1, src2=SRC2))
        case Encoding.TENSOR:
            groups = {"group0": SRC0, "group1": SRC1, "group2": BASE, "group3": EXTRA}
            return [groups, groups | {"group2": null, "group3": null}]
        case Encoding.VOPD:
            other = {"op_y": 16, "dst_y": 1, "src0_y": 257, "src1_y": 1}
            mine = {"dst": DST, "src0": 256 + SRC0}
            return product([other | mine], subsets(src1=SRC1))
        case Encoding.SMEM:
            return product(subsets(data=DST, base=BASE // 2), subsets(has_offset=1))
        case Encoding.DS:
            return product(subsets(dst=DST, address=SRC0, data0=SRC1, data1=SRC2), subsets(gds=1))
        case Encoding.FLAT:
            registers = subsets(dst=DST, address=SRC0, data=SRC1)
            bases = [{"base": BASE, "has_address": 1}, {"base": BASE}, {"base": null}, {}]
            return product(registers, bases, subsets(glc=1))
        case Encoding.MUBUF | Encoding.MTBUF:
            plain = {"base": BASE // 4, "soffset": EXTRA}
            return [buffer, buffer | {"glc": 1}, plain | {"lds": 1}, plain, {}]
        case Encoding.MIMG | Encoding.VSAMPLE:
            masks = [{"dmask": mask} for mask in (1, 3, 15)]
            return product(masks, [{"unorm": 1}, {"unorm": 1, "r128": 1}, {"dim": 6}, {}])
    return [{}]


@cache
def candidates(generation: Generation) -> list[tuple[Layout, int, bytes]]:
    def encodings(layout: Layout) -> Iterator[tuple[int, int]]:
        fields = layout.fields
        words = dict.fromkeys(fields.pack(**each) for each in fillings(layout.encoding, generation))
        for number in range(1 << fields.width("op")):
            start = layout.pattern | fields.pack(op=number)
            start |= TENSOR_BITS * (layout.encoding is Encoding.TENSOR)
            if next(each for each in LAYOUTS[generation] if each.matches(start)) is layout:
                yield from ((number, start | word) for word in words)
        if layout.encoding in DUAL_ISSUE:  # the opcodes that only the second half has
            for number in range(16, 32):
                dst = DST >> (layout.encoding is Encoding.VOPD)
                second = {"op_y": number, "dst_y": dst, "src0_y": 256 + SRC0, "src1_y": SRC1}
                yield number, layout.pattern | fields.pack(op=MOVE, dst=1, src0=257, **second)

    return [
        (layout, number, word.to_bytes(layout.size, "little"))
        for layout in sorted(LAYOUTS[generation], key=lambda each: each.encoding)
        for number, word in encodings(layout)
    ]


def crashes_llvm(code: bytes) -> bool:
    """It narrows the factors of gfx1250's f8f6f4 product before it sees that they are no VGPRs."""
    word = int.from_bytes(code, "little")
    factors = word >> 32 & 511, word >> 41 & 511
    return code[2:4] == b"\x33\xcc" and not all(each in range(256, 497, 2) for each in factors)


def disassemble(target: Target, codes: list[bytes]) -> list[str | None]:
    """LLVM's text for each code, or None where it is no instruction."""
    separator = (0xBF807777).to_bytes(4, "little")
    lines = []
    for code in codes:
        padded = b"\xff" * 4 if crashes_llvm(code) else code + 2 * LITERAL.to_bytes(4, "little")
        for group in (padded, separator):
            lines.append("[" + " ".join(map(hex, group)) + "]")
    command = [*LLVM_MC, "-triple=amdgcn-amd-amdhsa", f"-mcpu={target.name}", "--disassemble"]
    if target.generation >= Generation.GFX11:
        command.append("-mattr=+real-true16")
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    groups = result.stdout.split("s_nop 0x7777")[:-1]
    if len(groups) != len(codes):
        raise SystemExit(f"llvm-mc failed:\n{result.stderr[-2000:]}")
    return [next((line.strip() for line in g.splitlines() if line.strip()), None) for g in groups]


def operands(encoding: Encoding, text: str, wave_size: int) -> list[str]:
    found: list[str] = []
    for match in REGISTER.finditer(text):
        single, half, first, last = match.groups()
        bits = 16 if half else 32 * (int(last) - int(first) + 1) if last else 32
        if match[0].startswith("vcc"):
            is_source = any(each.startswith("src") for each in found)
            found.append(f"{'src2' if is_source else 'sdst'}/{wave_size}")
        elif slot := SLOTS.get(int(single or first)):
            found.append(f"{'sdst' if slot == 'dst' and 'v_cmp' in text else slot}/{bits}")
        elif encoding is Encoding.VOP3 and len(found) == 1 and match[0] in ("s0", "s[0:1]"):
            found.append(f"sdst/{bits}")
    # An s0 in second place is a carry only if sources follow; otherwise it is an unfilled source.
    return found[:-1] if found and found[-1].startswith("sdst") else found


def trait(encoding: Encoding, text: str, signature: list[str]) -> str:
    if f"{LITERAL:x}" * 2 in text:
        return "literal64"
    if hex(LITERAL) in text or (encoding is Encoding.VOP2 and "0x1234" in text):
        return "literal"
    if encoding in (Encoding.VOP1, Encoding.VOP3) and re.match(rf"\w+ s\[?{DST}", text):
        return "scalar"
    is_carry = encoding is Encoding.VOP3 and any(each[:4] == "sdst" for each in signature[1:])
    return "carry" if is_carry else ""


def rows(target: Target) -> dict[tuple[Encoding, int], str]:
    tried = candidates(target.generation)
    texts = disassemble(target, [code for _, _, code in tried])
    best: dict[tuple[Encoding, int], tuple[tuple[bool, int], str]] = {}
    for (layout, number, _), text in zip(tried, texts, strict=True):
        if text is None:
            continue
        encoding = layout.encoding
        if encoding in DUAL_ISSUE:
            text = next(half for half in text.split(" :: ") if re.match(rf"\w+ v\[?{DST}", half))
        name = re.sub(r"_e(32|64)$", "", text.split()[0])
        if target.generation is Generation.GFX125 and re.fullmatch(NOT_ON_GFX125, name):
            continue
        signature = operands(encoding, text, target.wave_sizes[0])
        score = "invalid" not in text.lower(), sum(each[:4] != "sdst" for each in signature)
        if (encoding, number) not in best or score > best[encoding, number][0]:
            row = f"{name} {','.join(signature) or '-'} {trait(encoding, text, signature)}"
            best[encoding, number] = score, row.strip()
    return {key: row for key, (_, row) in best.items()}


def table(generation: Generation) -> str:
    targets = [each for each in TARGETS.values() if each.generation is generation]
    owners = defaultdict(list)
    for target in targets:
        for (encoding, number), row in rows(target).items():
            owners[encoding, number, row].append(target.name.removeprefix("gfx"))
    lines = [
        f"{encoding} {number} {row}" + f" @{','.join(names)}" * (len(names) < len(targets))
        for (encoding, number, row), names in sorted(owners.items())
    ]
    return "\n".join(["# Generated by scripts/opcode_tables.py.", *lines, ""])


if __name__ == "__main__":
    for each in [Generation(int(number)) for number in sys.argv[1:]] or Generation:
        (ROOT / "src/pumice/isa/opcodes" / f"gfx{each.value}.txt").write_text(table(each))
