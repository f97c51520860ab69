"""Images and samplers.

Every image lies row after row, tiled or not: only these instructions ever see a tiled one, and
rows take less room than tiles. Images have one level of detail and one sample.
"""

from pumice.isa.instruction import IMAGE_ADDRESS, Kind, Slot
from pumice.isa.targets import Feature, Generation
from pumice.semantics.atomics import TWO_OPERANDS
from pumice.semantics.instructions.convert import to_integer
from pumice.semantics.instructions.formats import read_components, write_components
from pumice.semantics.instructions.memory import ATOMICS, PACKED_ADDS
from pumice.semantics.mode import from_half
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define, define_family, instruction
from pumice.semantics.ssa import Access, Atomic, Op, Space
from pumice.semantics.texels import TexelFormat
from pumice.semantics.values import F32, F64, I32, U32, U64, Value, pair, select

# An instruction's `dim`; a descriptor's type is 8 more.
_1D, _2D, _3D, _CUBE, _1D_ARRAY, _2D_ARRAY = range(6)
_WRAP, _MIRROR, _BORDER = 0, 1, 6
_BLACK, _WHITE = 1, 2
_FRACTION_BITS = 8  # a texel is divided into 256 parts, which also makes the weights


class _Image:
    """The descriptor's eight SGPRs, and the instruction's address registers."""

    def __init__(self, wave: Operands) -> None:
        assert wave.modifiers.image
        self.wave, self.options, generation = wave, wave.modifiers.image, wave.target.generation
        words = [wave.scalar(wave.operand(Slot.BASE) + n) for n in range(6)]
        self.base = pair(words[0], words[1] & 0xFF) << 8
        if not self.options.dmask:
            raise UnsupportedError
        self.type = (words[3] >> 28) - 8
        self.dim = self.type if self.options.dim is None else wave.const(self.options.dim)
        is_gfx12, is_old = generation >= Generation.GFX12, generation < Generation.GFX10
        code = words[1].field(17, 8) if is_gfx12 else words[1].field(20, 10 if is_old else 9)
        self.format = TexelFormat(wave, code, words[3])
        last_level = words[3].field(15, 5) if is_gfx12 else words[3].field(16, 4)
        for kind in (self.type, self.dim):
            wave.require((kind <= _2D_ARRAY) & kind.ne(_CUBE) & last_level.eq(0) | code.eq(0))

        bits = 16 if is_gfx12 else 14
        width = (
            words[2].field(0, 14) if is_old else words[1] >> 30 | words[2].field(0, bits - 2) << 2
        )
        depth = select(self.type >= _3D, words[4].field(0, 13), 0)
        self.sizes = [width + 1, words[2].field(14, bits) + 1, depth + 1]
        self._first_layer = words[5].field(0, 13) if is_old else words[4].field(16, 13)
        if is_old:
            self._pitch = words[4].field(13, 14 if generation is Generation.GFX8 else 16) + 1
        else:  # a linear image's rows are aligned, unless it gives their pitch in place of a depth
            align = wave.const(128 if is_gfx12 else 256) >> self.format.size.apply(Op.CTTZ)
            given = words[4].field(0, bits)
            has_pitch = (self.type < _3D) & given.ne(0) & (Feature.RDNA2 in wave.target.features)
            linear = select(has_pitch, given + 1, (width | align - 1) + 1)
            self._pitch = select(words[3].field(20, 5).eq(0), linear, width + 1)

    def register(self, number: int) -> Value:
        slots = [slot for slot in IMAGE_ADDRESS if self.wave.form.kinds[slot] is Kind.VGPR]
        index = min(number, len(slots) - 1)
        return self.wave.vector(self.wave.operand(slots[index]) + (number - index))

    def address(self, skipped: int = 0) -> tuple[list[Value], Value]:
        """The bits of x, y and z or the layer, zero where there is none, and what follows them."""
        if self.options.a16:
            given = [self.register(skipped + n // 2).field(n % 2 * 16, 16) for n in range(4)]
        else:
            given = [self.register(skipped + n) for n in range(4)]
        has_y, is_rows = ~(self.dim.eq(_1D) | self.dim.eq(_1D_ARRAY)), self.dim.eq(_1D_ARRAY)
        has_z = self.dim.eq(_3D) | self.dim.eq(_2D_ARRAY)
        z = select(has_z, given[2], select(is_rows, given[1], 0))
        following = select(has_z, given[3], select(self.dim.eq(_1D), given[1], given[2]))
        return [given[0], select(has_y, given[1], 0), z], following

    def locate(self, coordinates: list[Value]) -> tuple[Value, Value]:
        """A texel's offset, and whether there is such a texel."""
        x, y, z = (each.unsigned for each in coordinates)
        z += select(self.type >= _1D_ARRAY, self._first_layer, 0)
        inside = (x < self.sizes[0]) & (y < self.sizes[1]) & (z < self.sizes[2])
        row = (z * self.sizes[1] + y).to(U64) * self._pitch.to(U64)
        return (row + x.to(U64)) * self.format.size.to(U64), inside

    def named_texel(self) -> tuple[Value, Value]:
        coordinates, level = self.address()
        offset, inside = self.locate(coordinates)
        return offset, inside & level.eq(0) if "_mip" in self.wave.form.name else inside

    @property
    def components(self) -> list[int]:
        return [n for n in range(4) if self.options.dmask >> n & 1]

    def give(self, components: list[Value]) -> None:
        chosen = [components[n] for n in self.components]
        write_components(self.wave, self.format, chosen, self.options.d16)


@instruction("image_load image_load_mip")
def _load(wave: Operands) -> None:
    image = _Image(wave)
    format = image.format
    image.give(format.arrange(format.decode(format.load(image.base, *image.named_texel()))))


def _load_bits(wave: Operands, signed: bool) -> None:
    image = _Image(wave)
    dwords = image.format.load(image.base, *image.named_texel())
    spare = 32 - 8 * image.format.size.min(4)
    image.give([(dwords[0] << spare).view(I32 if signed else U32) >> spare, *dwords[1:]])


def _store(wave: Operands, converts: bool) -> None:
    image = _Image(wave)
    given = read_components(wave, image.format, len(image.components), image.options.d16)
    placed = dict(zip(image.components, given, strict=True))
    values = [placed.get(n, wave.const(0)) for n in range(4)]
    dwords = image.format.encode(values) if converts else values
    image.format.store(image.base, *image.named_texel(), dwords)


def _atomic(wave: Operands, atomic: Atomic) -> None:
    image = _Image(wave)
    data = wave.registers(Slot.DST, len(image.components))
    size, (offset, inside) = 4 * len(data) >> (atomic in TWO_OPERANDS), image.named_texel()
    if size not in (4, 8):
        raise UnsupportedError
    access, mask = Access(Space.GLOBAL, size, atomic=atomic), wave.ballot(inside)
    old = wave.access(Op.ATOMIC, access, mask, image.base, offset, *data)
    if wave.modifiers.glc:
        wave.set_registers(select(inside, dword, 0) for dword in old)


@instruction("image_get_resinfo")
def _describe(wave: Operands) -> None:
    image = _Image(wave)
    width, height, depth = image.sizes
    image.give([width, select(image.type.eq(_1D_ARRAY), depth, height), depth, wave.const(1)])


def _address_mode(index: Value, size: Value, mode: Value) -> Value:
    """A texel's index, brought into the image unless there is a border."""
    size = size.view(I32)
    period = select(mode.eq(_WRAP), size, 2 * size)
    turns = ((index.to(F64) + 0.5) / period.to(F64)).apply(Op.FLOOR).to(I32)
    wrapped = index - turns * period
    repeated = wrapped.min(2 * size - 1 - wrapped)
    index = select(mode.bit(0) & (index < 0), ~index, index)  # the modes that mirror once
    clamped = select(mode >= _BORDER, index, index.max(0).min(size - 1))
    return select(mode <= _MIRROR, repeated, clamped)


class _Sampler:
    """The sampler's four SGPRs, and the two texels along each axis that a sample lies between."""

    def __init__(self, image: _Image, always_between: bool) -> None:
        self.image, wave = image, image.wave
        words = [wave.scalar(wave.operand(Slot.EXTRA) + n) for n in range(4)]
        is_linear, z_filter = words[2].bit(20), words[2].field(24, 2)
        self._border = words[3] >> 30
        # With one filter for near and far, the level of detail decides nothing.
        wave.require(~(is_linear ^ words[2].bit(22)) & (self._border <= _WHITE))
        is_normalized = ~words[0].bit(15) & (not image.options.unorm)
        offsets, coordinates = self._coordinates()
        has_axis = wave.truth(True), image.dim.ne(_1D) & image.dim.ne(_1D_ARRAY), image.dim.eq(_3D)
        filters = [is_linear | always_between] * 2
        filters.append(select(z_filter.eq(0), is_linear, z_filter.eq(2)))

        self.indices: list[list[Value]] = []
        self.weights: list[Value] = []
        for axis, (position, size) in enumerate(zip(coordinates, image.sizes, strict=True)):
            mode, blends = words[0].field(3 * axis, 3), filters[axis] & has_axis[axis]
            wave.require((mode & 6).ne(4))  # half a border is OpenGL's
            parts = select(is_normalized, position * size.to(F32), position) * (1 << _FRACTION_BITS)
            truncates = words[0].bit(27) & ~blends
            parts = select(truncates, parts.apply(Op.FLOOR), parts.apply(Op.ROUNDEVEN))
            fixed = to_integer(parts, I32).max(-1 << 30)
            fixed -= select(blends, 1 << _FRACTION_BITS - 1, 0)
            first = (fixed >> _FRACTION_BITS) + offsets.view(I32).field(8 * axis, 6)
            layer = to_integer(position.apply(Op.ROUNDEVEN), I32).max(0).min(size - 1)
            texels = (_address_mode(first + n, size, mode) for n in (0, 1))
            self.indices.append([select(has_axis[axis], each, layer) for each in texels])
            fraction = fixed.unsigned.field(0, _FRACTION_BITS).view(I32).to(F32)
            self.weights.append(select(blends, fraction * 2.0**-_FRACTION_BITS, 0))

    def _coordinates(self) -> tuple[Value, list[Value]]:
        """They follow the offsets, the bias and the gradients, where there are any."""
        image, suffixes = self.image, self.image.wave.form.name.split("_")
        offsets = image.register(0) if "o" in suffixes else image.wave.const(0)
        skipped = ("o" in suffixes) + ("b" in suffixes)
        bits = image.address(skipped)[0]
        if {"d", "cd"} & set(suffixes):
            packs = "g16" in suffixes or (image.options.a16 and image.options.dim is None)
            by_axes = [image.address(skipped + 2 * (n + packs >> packs))[0] for n in (1, 2, 3)]
            is_line = image.dim.eq(_1D) | image.dim.eq(_1D_ARRAY)
            bits = [
                select(is_line, one, select(image.dim.eq(_3D), three, two))
                for one, two, three in zip(*by_axes, strict=True)
            ]
        return offsets, [from_half(each) if image.options.a16 else each.view(F32) for each in bits]

    def texel(self, corner: tuple[int, ...], wanted: Value) -> list[Value]:
        image, format = self.image, self.image.format
        coordinates = [each[n] for each, n in zip(self.indices, corner, strict=True)]
        offset, inside = image.locate(coordinates)
        channels = format.decode(format.load(image.base, offset, inside & wanted))
        is_one = [self._border.eq(_WHITE)] * 3 + [self._border >= _BLACK]
        return [
            select(~inside & one, format.one(), x) for one, x in zip(is_one, channels, strict=True)
        ]

    def blend(self, corner: tuple[int, ...], wanted: Value) -> list[Value]:
        """Along the axes that `corner` leaves open. A texel with no weight is not even read."""
        if len(corner) == 3:
            return self.texel(corner, wanted)
        weight = self.weights[len(corner)]
        near = self.blend((*corner, 0), wanted)
        if weight.node.constant == 0:
            return near
        far = self.blend((*corner, 1), wanted & (weight > 0))
        return [
            select(weight > 0, weight.fma(b.view(F32), (1 - weight) * a.view(F32)).bits, a)
            for a, b in zip(near, far, strict=True)
        ]


def _sample(wave: Operands) -> None:
    image = _Image(wave)
    image.give(image.format.arrange(_Sampler(image, False).blend((), wave.truth(True))))


def _gather(wave: Operands) -> None:
    """One component of each of the four texels that linear filtering would blend."""
    image = _Image(wave)
    if len(image.components) != 1:
        raise UnsupportedError
    sampler, format = _Sampler(image, True), image.format
    corners = (0, 1, 0), (1, 1, 0), (1, 0, 0), (0, 0, 0)
    texels = (format.arrange(sampler.texel(corner, wave.truth(True))) for corner in corners)
    values = [texel[image.components[0]] for texel in texels]
    write_components(wave, format, values, image.options.d16)


for mip in ("", "_mip"):
    define(f"image_load{mip}_pck", _load_bits, signed=False)
    define(f"image_load{mip}_pck_sgn", _load_bits, signed=True)
    define(f"image_store{mip}", _store, converts=True)
    define(f"image_store{mip}_pck", _store, converts=False)
for atomic, (name, *_) in ATOMICS.items():
    define(f"image_atomic_{name}", _atomic, atomic=atomic)
for name, atomic in PACKED_ADDS.items():
    define(f"image_atomic_pk_add_{name}", _atomic, atomic=atomic)
define_family(r"image_sample(_(c?d|l|b|lz))?(_cl)?(_o)?(_g16)?", _sample)
define_family(r"image_gather4(_(l|b|lz))?(_cl)?(_o)?", _gather)
