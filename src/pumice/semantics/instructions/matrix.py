"""Matrix products: CDNA's MFMA and RDNA's WMMA, dense and sparse.

The layouts are those that AMD's Matrix Instruction Calculator prints. docs/fidelity.md names
the sources of gfx1250's.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pumice.isa.instruction import Kind, Matrix, Slot
from pumice.isa.opcodes import opcode_table
from pumice.isa.targets import Feature, Generation
from pumice.semantics.dots.choice import Narrowed, Sparse, Step, cdna_version, matrix_adder
from pumice.semantics.dots.models import LEAST_SINGLE
from pumice.semantics.minifloats import BFLOAT, minifloat, power_of_e8m0
from pumice.semantics.mode import from_half, to_half
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define_family
from pumice.semantics.ssa import PLACES, Lanes, Op, Product, Type
from pumice.semantics.values import (
    F16,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    Value,
    copy_sign,
    pack,
    pair,
    select,
    unpack,
)

_NAME = re.compile(r"v_\w+?_([a-z]+\d+(?:f32)?)_(\d+)x\d+x(\d+)_?(?:\d+b_)?(\w+?)(?:_1k)?")
_F8F6F4 = ("fp8", "bf8", "fp6", "bf6", "fp4")
_SCALES = ("e8m0", "e5m3", "fp8")
_RUNS = {32: 2, 16: 8, 8: 16, 6: 32, 4: 32}  # a lane's elements in a row on gfx1250, by their width
# For each BLGP, the 16 lanes from which each 16 take their B.
_LANE_GROUPS = ("0123", "0101", "2323", "1230", "0000", "1111", "2222", "3333")
# (block, row of A or column of B or row of C, k) to which of a lane's elements, and the lane.
_Layout = Callable[[int, int, int], tuple[int, int]]


class _Shape(NamedTuple):
    result: str
    size: int  # M and N, which are always equal
    depth: int  # K
    sources: tuple[str, str]
    is_sparse: bool

    @classmethod
    def of(cls, wave: Operands) -> "_Shape":
        match = _NAME.fullmatch(wave.form.name)
        assert match
        sources = match[4].split("_")
        is_sparse = wave.form.name.startswith(("v_smfmac", "v_swmmac"))
        return cls(match[1], int(match[2]), int(match[3]), (sources[0], sources[-1]), is_sparse)


def _width(name: str) -> int:
    return int(name.lstrip("bfipux"))


def _elements(
    wave: Operands, slot: Slot, name: str, count: int, signed: bool = True
) -> list[Value]:
    """A lane's elements as F32s, F64s or I32s. The instructions ignore EXEC."""
    width = _width(name)
    if wave.form.kinds[slot] is Kind.VGPR:
        dwords = wave.registers(slot, -(-count * width // 32), Lanes.ALL)
        if width == 64:
            return [pair(*dwords[n : n + 2]).view(F64) for n in range(0, 2 * count, 2)]
        format = I32 if name[0] == "i" and signed else U32
        fields = unpack([each.view(format) for each in dwords], width, count)
    else:  # a constant stands for every element
        format = {"f16": F16, "f64": F64}.get(name, F32)
        is_single = name == "bf16" and wave.form.kinds[slot] is Kind.FLOAT
        fields = [wave.raw(slot, F32) >> 16 if is_single else wave.raw(slot, format)] * count
    if name[0] == "i":
        return fields
    if width >= 32:
        fields = [each & -(1 << 13) for each in fields] if name == "xf32" else fields
        return [each.view(F64 if width == 64 else F32) for each in fields]
    return list(map(from_half if name == "f16" else minifloat(wave.target, name).decode, fields))


def _with_indices(kept: list[Value], indices: Value) -> list[Value]:
    """Of every four elements of a sparse A two are kept, each with two bits for its place."""
    places = [indices.field(2 * n, 2).view(I32) for n in range(len(kept))]
    places = [each.to(F32) for each in places] if kept[0].floating else places
    return [x for n in range(0, len(kept), 2) for x in (*kept[n : n + 2], *places[n : n + 2])]


def _multiply(
    wave: Operands,
    shape: _Shape,
    blocks: int,
    matrices: tuple[list[Value], list[Value], list[Value]],
    layouts: tuple[_Layout, _Layout, _Layout],
    scales: Sequence[Value] = (),
    scale_place: Callable[[int, int], tuple[int, int]] | None = None,
) -> list[Value]:
    """C + A B. Both tuples are in that order. `scale_place` takes 0 for A or 1 for B, and a k, and
    gives which of the scales that has, and the first row's lane."""

    def place(which: int, block: int, index: int, k: int) -> int:
        element, lane = layouts[which](block, index, k)
        return PLACES * (sum(map(len, matrices[:which])) + element) + lane

    rows = tuple(
        (place(0, block, i, 0), place(1, block, i, 0), place(2, block, 0, 0))
        for block in range(blocks)
        for i in range(shape.size)
    )
    (c, a, b), is_scaled = matrices, bool(scales)
    depth = shape.depth >> shape.is_sparse
    adder = matrix_adder(wave, shape.result, shape.sources, depth)
    length = adder.length << shape.is_sparse
    steps = []
    for first in range(0, shape.depth, length - is_scaled):
        places = [
            (place(1, 0, 0, k), place(2, 0, 0, k)) for k in range(first, first + length - is_scaled)
        ]
        if scale_place:
            found = scale_place(0, first), scale_place(1, first)
            of_a, of_b = (PLACES * (len(c + a + b) + which) + lane for which, lane in found)
            places.append((of_a, of_b))
        steps += [(x - rows[0][1], y - rows[0][2]) for x, y in places]
    factors = [each.to(F64) if adder.widens else each for each in (*a, *b, *scales)]
    first_format, second_format = (
        name.replace("iu", "i" if elements[0].signed else "u")
        for name, elements in zip(shape.sources, (a, b), strict=True)
    )

    def product(add: Step) -> list[Value]:
        detail = Product(shape.size, rows, (*steps,), length, add, (first_format, second_format))
        type = c[0].node.type
        matrix = wave.make(Op.MATRIX, type, *(each.bits for each in c), *factors, detail=detail)
        bits = Type.I64 if type is Type.F64 else Type.I32
        results = (wave.make(Op.ELEMENT, bits, matrix, detail=n) for n in range(len(c)))
        return [each.apply(Op.BITCAST, to=type) for each in results]

    add = Sparse(adder) if shape.is_sparse else adder
    if _width(shape.result) > 16:
        return product(add)
    plain, saturated = (product(Narrowed(add, shape.result, each)) for each in (False, True))
    saturates = wave.arithmetic(F16).clamps_overflow & (shape.result == "f16")
    return [select(saturates, *each) for each in zip(saturated, plain, strict=True)]


def _in_runs(size: int, blocks: int, run: int, lanes: int = 64) -> _Layout:
    """Each lane holds `run` elements along K, then the next lanes do; that may go round again."""
    groups = lanes // (size * blocks)
    return lambda block, index, k: (
        k // (run * groups) * run + k % run,
        (k // run % groups * blocks + block) * size + index,
    )


def _mfma_result(size: int, height: int) -> _Layout:
    """Rows go through `height` registers, then across the lanes, and then round again."""
    bands, blocks_abreast = 64 // size, -(-64 * height // size**2)
    return lambda block, i, _: (
        block * (size**2 // 64) + i // (height * bands) * height + i % height,
        (i // height % bands * blocks_abreast + block % blocks_abreast) * size,
    )


def _scale(wave: Operands, which: int) -> Value:
    """A byte of the operand is the exponent."""
    modifiers = wave.modifiers
    byte = (modifiers.op_sel >> which & 1) + 2 * (modifiers.op_sel_hi >> which & 1)
    slot = (Slot.BASE, Slot.EXTRA)[which]
    at = 23 if wave.form.kinds[slot] is Kind.FLOAT else 8 * byte
    return power_of_e8m0(wave.raw(slot, U32, Lanes.ALL).field(at, 8))


def _saturated(value: Value) -> Value:
    most = value.like(3.4028234663852886e38)
    return select(value.is_nan, 0, select(abs(value) > most, copy_sign(most, value), value))


def _mfma(wave: Operands) -> None:
    shape, matrix, name = _Shape.of(wave), wave.modifiers.matrix, wave.form.name
    assert matrix
    is_sparse, is_double = shape.is_sparse, shape.result == "f64"
    signature = {row.name: row for row in opcode_table(wave.target.name).values()}
    results = signature[name.replace("_scale", "")].operands[0][1] // _width(shape.result)
    blocks = 64 * results // shape.size**2
    count = shape.depth * shape.size * blocks // 64

    sources, negated, index_set = shape.sources, 0, 0
    if sources[0] == "f8f6f4":
        if max(matrix.cbsz, matrix.blgp) >= len(_F8F6F4):
            raise UnsupportedError
        sources = _F8F6F4[matrix.cbsz], _F8F6F4[matrix.blgp]
    elif is_double and Feature.CDNA3 in wave.target.features:
        negated = matrix.blgp
    elif is_sparse and not matrix.cbsz & 3:
        index_set = matrix.abid
    if is_sparse or is_double or shape.sources[0] == "f8f6f4":
        matrix = Matrix(0, 0, 0)

    c = _elements(wave, Slot.DST if is_sparse else Slot.SRC2, shape.result, results)
    a = _elements(wave, Slot.SRC0, sources[0], count >> is_sparse)
    b = _elements(wave, Slot.SRC1, sources[1], count)
    # An operand of eight registers has its second four in the second half of K.
    runs = [count >> (count * _width(each) == 256) for each in sources]
    if is_sparse:
        a = _with_indices(a, wave.raw(Slot.SRC2, U32, Lanes.ALL) >> index_set * count % 32)
        runs[0] = count
    version = cdna_version(wave.target)
    if version == 2 and _width(sources[0]) == 16:
        least = minifloat(wave.target, sources[0]).least
        a, b = ([select(abs(x) < least, 0, x) for x in each] for each in (a, b))
        c = [select(abs(x) < LEAST_SINGLE, 0, x) for x in c]
    if matrix.blgp:
        groups = sum(int(group) << 2 * n for n, group in enumerate(_LANE_GROUPS[matrix.blgp]))
        source = (wave.const(groups) >> (wave.lane >> 4) * 2 & 3) * 16 + (wave.lane & 15)
        b = [x.bits.apply(Op.PERMUTE, source).apply(Op.BITCAST, to=x.node.type) for x in b]
    a, b, c = ([-x if negated >> n & 1 else x for x in each] for n, each in enumerate((a, b, c)))

    own, shared = _in_runs(shape.size, blocks, runs[0]), min(1 << matrix.cbsz, blocks)
    layouts = (
        _mfma_result(shape.size, 1 if is_double else 4),
        lambda block, i, k: own(block // shared * shared + matrix.abid % shared, i, k),
        _in_runs(shape.size, blocks, runs[1]),
    )
    scales = [_scale(wave, which) for which in range(2 * ("scale" in name))]
    place = (lambda which, k: (which, k // 32 * shape.size)) if scales else None
    shape = shape._replace(sources=sources)
    result = _multiply(wave, shape, blocks, (c, a, b), layouts, scales, place)
    if version == 4 and shape.result == "f32" and sources[0] != "f32":
        saturates = wave.arithmetic(F16).clamps_overflow
        result = [select(saturates, _saturated(each), each) for each in result]
    wave.set_registers((dword for each in result for dword in each.dwords), Lanes.ALL)


def _wmma_layouts(wave: Operands, shape: _Shape, count: int) -> tuple[_Layout, _Layout, _Layout]:
    bands = wave.wave_size // 16
    if wave.target.generation is Generation.GFX11:  # every 16 lanes have all of A and B
        whole = _in_runs(16, 1, count, 16)
        return lambda _, i, k: (i // bands, i % bands * 16), whole, whole
    height = 16 // bands
    in_order = _in_runs(16, 1, count, 16 * shape.depth // count)

    def interleaved(run: int) -> _Layout:
        """In a wave64, the upper 32 lanes have every other run along K."""
        return lambda _, i, k: (k % run, 32 * (k // run % 2) + 16 * (k // run // 2) + i)

    if _width(shape.sources[0]) == 16:
        a = b = _in_runs(16, 1, count * bands // 4, wave.wave_size)
    elif count * bands > shape.depth:  # A is in half the lanes, and so is a dense B
        a, b = in_order, interleaved(8) if shape.is_sparse else in_order
    else:
        a = b = interleaved(count) if bands == 4 else in_order
    return lambda _, i, k: (i % height, 16 * (i // 8) + 32 * (i % 8 // height)), a, b


def _wmma_factor(wave: Operands, shape: _Shape, n: int, count: int) -> list[Value]:
    """`neg` says that integers have a sign. It negates singles, and the even ones of 16 bits."""
    negations = [each >> n & 1 for each in (wave.modifiers.neg, wave.modifiers.neg_hi)]
    slot, width = (Slot.SRC0, Slot.SRC1)[n], _width(shape.sources[n])
    elements = _elements(wave, slot, shape.sources[n], count, bool(negations[0]))
    if width < 16:
        return elements
    return [-x if negations[k % (32 // width)] else x for k, x in enumerate(elements)]


def _wmma_sum(
    wave: Operands, shape: _Shape, c: list[Value], multiply: Callable[[list[Value]], list[Value]]
) -> list[Value]:
    """What `multiply` gives from C, with the modifiers that are about C and the result."""
    modifiers = wave.modifiers
    if shape.result != "i32" and not shape.is_sparse:
        c = [abs(x) if modifiers.neg_hi & 4 else x for x in c]
        c = [-x if modifiers.neg & 4 else x for x in c]
    if shape.result != "i32" or not modifiers.clamp:
        return multiply(c)
    pairs = zip(multiply([wave.const(0)] * len(c)), c, strict=True)
    return [(x.view(I32).to(I64) + y.view(I32).to(I64)).saturate(I32).to(I32) for x, y in pairs]


def _wmma(wave: Operands) -> None:
    if wave.target.generation >= Generation.GFX125:
        _wide_wmma(wave)
        return
    shape, modifiers = _Shape.of(wave), wave.modifiers
    is_gfx11, is_sparse = wave.target.generation is Generation.GFX11, shape.is_sparse
    results, in_b = 256 // wave.wave_size, shape.depth
    if not is_gfx11:  # a lane has at least a whole register of each
        in_b = max(16 * shape.depth // wave.wave_size, 32 // _width(shape.sources[1]))
    in_a = max(in_b, 32 // _width(shape.sources[0]) << is_sparse) if is_sparse else in_b
    a, b = _wmma_factor(wave, shape, 0, in_a >> is_sparse), _wmma_factor(wave, shape, 1, in_b)
    if is_sparse:
        a = _with_indices(
            a, wave.raw(Slot.SRC2, U32, Lanes.ALL) >> (modifiers.op_sel & 3) * in_a % 32
        )
    # On gfx11 a 16-bit result takes half of a register, and op_sel says which.
    is_padded, half = is_gfx11 and _width(shape.result) == 16, modifiers.op_sel >> 2 & 1
    c = _elements(wave, Slot.DST if is_sparse else Slot.SRC2, shape.result, results << is_padded)
    c = c[half::2] if is_padded else c
    layouts = _wmma_layouts(wave, shape, in_a)
    result = _wmma_sum(wave, shape, c, lambda c: _multiply(wave, shape, 1, (c, a, b), layouts))
    if _width(shape.result) == 16:
        result = [to_half(x) if shape.result == "f16" else x.bits >> 16 for x in result]
        if is_padded:
            old = wave.registers(Slot.DST, results, Lanes.ALL)
            result = [
                x << 16 * half | y & 0xFFFF << 16 - 16 * half
                for x, y in zip(result, old, strict=True)
            ]
        else:
            result = pack(result, 16)
    wave.set_registers((each.bits for each in result), Lanes.ALL)


def _wide_scales(wave: Operands, which: int, format: int) -> list[Value]:
    """A lane has a byte for each block along K. A scalar's lowest byte serves for all."""
    slot, count = (Slot.BASE, Slot.EXTRA)[which], 8 if "scale16" in wave.form.name else 4
    bits, kind = wave.raw(slot, U64 if count == 8 else U32, Lanes.ALL), wave.form.kinds[slot]
    if format >= len(_SCALES):
        raise UnsupportedError
    decode = minifloat(wave.target, _SCALES[format]).decode if format else power_of_e8m0
    if kind is Kind.VGPR:
        return [decode(byte) for byte in unpack(bits.dwords, 8)]
    scale = decode(bits.dwords[0] & 0xFF)
    if kind is Kind.INTEGER:  # the constant zero stands for no scale
        scale = select(bits.eq(0), 1.0, scale)
    return [scale] * count


def _with_wide_indices(wave: Operands, kept: list[Value]) -> list[Value]:
    """The lower 16 lanes have the indices of the first half of K, and the upper the rest."""
    half = len(kept) // 2
    indices = wave.raw(Slot.SRC2, U64 if half == 16 else U32, Lanes.ALL)
    indices >>= 2 * half * (wave.modifiers.op_sel & 1)

    def of_half(n: int) -> Value:
        theirs = [dword.apply(Op.PERMUTE, (wave.lane & 15) + 16 * n) for dword in indices.dwords]
        return select(wave.lane < 16, *unpack(theirs, 2 * half))

    return [x for n in (0, 1) for x in _with_indices(kept[n * half :][:half], of_half(n))]


def _wide_wmma(wave: Operands) -> None:
    """gfx1250's. The two halves of the wave take turns along K, and 32 rows are two products."""
    shape, modifiers = _Shape.of(wave), wave.modifiers
    sources = ("fp4", "fp4") if shape.sources[0] == "f4" else shape.sources
    if sources[0] == "f8f6f4":
        if max(modifiers.op_sel, modifiers.op_sel_hi) >= len(_F8F6F4):
            raise UnsupportedError
        sources = _F8F6F4[modifiers.op_sel], _F8F6F4[modifiers.op_sel_hi]
    result, tiles, count = shape.result, shape.size // 16, shape.depth // 2
    shape = shape._replace(result="i32" if result == "i32" else "f32", size=16, sources=sources)
    a = _wmma_factor(wave, shape, 0, tiles * count >> shape.is_sparse)
    a = _with_wide_indices(wave, a) if shape.is_sparse else a
    b = _wmma_factor(wave, shape, 1, count)
    addend = "f32" if result == "bf16f32" else result
    c = _elements(wave, Slot.DST if shape.is_sparse else Slot.SRC2, addend, 8 * tiles)
    of_a, of_b = (_in_runs(16, 1, _RUNS[_width(each)] << shape.is_sparse, 32) for each in sources)
    layouts = (lambda _, i, k: (i % 8, i // 8 * 16)), of_a, of_b
    formats, rows = modifiers.scales or ((), ())
    scales = [x for which, format in enumerate(formats) for x in _wide_scales(wave, which, format)]

    def multiply(tile: int, c: list[Value]) -> list[Value]:
        def place(which: int, k: int) -> tuple[int, int]:
            row = tile if tiles > 1 and not which else rows[which]
            return (which * shape.depth + k) * len(scales) // (2 * shape.depth), 16 * row

        matrices = c[8 * tile :][:8], a[count * tile :][:count], b
        return _multiply(wave, shape, 1, matrices, layouts, scales, place if scales else None)

    sums = _wmma_sum(wave, shape, c, lambda c: [x for n in range(tiles) for x in multiply(n, c)])
    saturates = wave.arithmetic(F16).clamps_overflow
    if result == "i32":
        wave.require(~saturates | bool(modifiers.clamp))
    elif result == "f16":
        sums = pack([wave.arithmetic(F16, flushes=False).encode(x) for x in sums], 16)
    elif result.startswith("bf16"):
        sums = pack([BFLOAT.encode(x, saturates) for x in sums], 16)
    wave.set_registers((each.bits for each in sums), Lanes.ALL)


define_family(r"v_(mfma|smfmac)_\w+x\w+", _mfma)
define_family(r"v_s?wmmac?_\w+x\w+", _wmma)
