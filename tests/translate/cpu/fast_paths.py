"""Runs fast_paths.hip against NumPy, on the target that is named."""

import mmap
import sys
from ctypes import CDLL, c_void_p
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pumice

SOURCE = Path(__file__).with_suffix(".hip").read_text()
TYPES = {"short": 2, "int": 4, "Words<2>": 8, "Three": 12, "Words<4>": 16}
STRIDES = (1, 2, 40, 100), (1, 18, 2, 200), (33, 66, 264, 1), (40, 2, 1, 200), (9, 72, 1, 2)
SHAPES = [*product(TYPES, STRIDES), *product(["int", "Words<2>"], [(1, 4, 2, 33), (0, 0, 0, 0)])]
STRIDED = {
    f"strided<{type}, {', '.join(map(str, strides))}>": (TYPES[type], strides)
    for type, strides in SHAPES
}
DIVISIONS = {"divide<float>": "f4", "divide<double>": "f8"}
SCALINGS = {"scale<float>": "f4", "scale<double>": "f8"}
INDEXED = {f"indexed<{type}>": size for type, size in (TYPES | {"char": 1}).items()}
LEAPING = {name.replace("indexed", "leaping"): size for name, size in INDEXED.items()}
BLOCKED = {
    f"blocked<{type}, {items}>": (dtype, items)
    for type, dtype in {"int": "i4", "long": "i8"}.items()
    for items in (2, 5, 21)
}
CLAMPED = [f"clamped<{way}>" for way in range(6)]
SCALED = {
    f"scaled<{type}, {index}>": (size, dtype)
    for type, size in {"char": 1, "int": 4, "Three": 12, "Words<4>": 16}.items()
    for index, dtype in {"int": "i4", "unsigned": "u4"}.items()
}
CLASSES = *(1 << n for n in range(10)), 0x1F8, 0x204, 0x90, 0x207, 0x3D, 0x2A9
NAMES = [*STRIDED, *INDEXED, *SCALED, *LEAPING, *CLAMPED, *BLOCKED, *DIVISIONS, *SCALINGS]
NAMES += ["nearly_divide<1>", "nearly_divide<2>"]
MAP_FIXED = 0x10
random = np.random.default_rng(0)


def strided(gpu, kernel, size, strides):
    i, values = np.arange(64), random.integers(256, size=(1024, size), dtype="u1")
    at = np.dot(strides, [i & 1, i >> 1 & 3, i >> 3 & 1, i >> 4])
    for mask in (i >= 0, i < 21, random.random(64) < 0.5):
        mask &= any(strides) | (i < kernel.wave_size)  # waves that share an address would race
        scattered, gathered = gpu.zeros((1024, size), "u1"), gpu.zeros((1152, size), "u1")
        source, masks = gpu.array(values), gpu.array(mask, "i4")
        kernel[1, 64](*(c_void_p(each.address) for each in (scattered, gathered, source)), masks)
        memory, tile = np.zeros_like(values), values.copy()
        memory[at[mask]] = tile[at[mask]] = values[i[mask]]
        assert_array_equal(scattered, memory)
        assert_array_equal(gathered, np.concatenate([values[at], values[at], tile]))


def indexed(gpu, kernel, size):
    """Whole waves and rows side by side, at both ends of the array, and any places at all."""
    i, values = np.arange(64), random.integers(256, size=(1024, size), dtype="u1")
    rows = i % 16 + i // 16 * 100
    patterns = i, i + 960, i + 990, i - 5, rows, rows // 2, random.permutation(1024)[:64]
    for at, share in product(patterns, (1, 0.7, 0.1)):
        mask = (random.random(64) < share) & (at >= 0) & (at < 1024)
        places = np.where(mask, at, -1)
        scattered, gathered = gpu.zeros((1024, size), "u1"), gpu.zeros((1216, size), "u1")
        arrays = scattered, gathered, gpu.array(values)
        kernel[1, 64](*(c_void_p(each.address) for each in arrays), gpu.array(places, "i4"))
        memory, tile = np.zeros_like(values), values.copy()
        memory[at[mask]] = tile[at[mask]] = values[i[mask]]
        loaded = values[places] * mask[:, None]
        assert_array_equal(scattered, memory)
        assert_array_equal(gathered, np.concatenate([loaded, loaded, tile, values[places]]))


def in_rows(gpu, kernel, size, dtype):
    """Each part of a wave reads a row, or all but one lane of it does."""
    values, i = random.integers(256, size=(4096, size), dtype="u1"), np.arange(64)
    source, gathered, scattered = gpu.array(values), *(gpu.zeros((4096, size), "u1") for _ in "ab")
    for width, stray in product((4, 8, 16, 32), (None, 0, 1, 15, 16, 40, 63)):
        at = (4096 - width - i // width * 200 + i % width) - 100 * (i == stray)
        arrays = (c_void_p(each.address) for each in (gathered, source, scattered))
        kernel[1, 64](*arrays, gpu.array(at, dtype))
        assert_array_equal(gathered.numpy()[:64], values[at])


def scaled(gpu, kernel, size, dtype):
    """With indices at both ends of their range, and on both sides of zero and of 2**31."""
    values, limits = random.integers(256, size=(64, size), dtype="u1"), np.iinfo(dtype)
    source, middle = gpu.array(values), (limits.min + limits.max) // 2
    for first, is_mixed in product((limits.min, middle - 30, limits.max - 63), (False, True)):
        at = random.permutation(64) if is_mixed else np.arange(64)
        gathered, scattered = (gpu.zeros((64, size), "u1") for _ in range(2))
        bases = (c_void_p((each.address - first * size) % 2**64) for each in (source, scattered))
        arguments = c_void_p(gathered.address), *bases, gpu.array(first + at, dtype)
        for _ in range(2):  # the first finds the run of pages
            kernel[1, 64](*arguments)
            assert_array_equal(gathered, values[at])
            assert_array_equal(scattered, values)


def scattered_past_the_end(gpu, kernel):
    """All other lanes lie in the array, in no order."""
    values, out = gpu.zeros(1 << 22, "i4"), gpu.zeros(1 << 23, "i4")
    for _ in range(2):
        kernel[1, 64](out, values, out, gpu.array(random.permutation(4096)[:64], "i4"))
    indices = random.permutation(4096)[:64]
    indices[23] = 1 << 22
    with pytest.raises(pumice.Error, match=f"fault at address {values.address + (1 << 24):#x}"):
        kernel[1, 64](out, values, out, gpu.array(indices, "i4"))
        gpu.synchronize()


def buffered(gpu, kernel):
    """With the buffer's end in, at and before each wave, and offsets that wrap round."""
    i, values = np.arange(64, dtype="u4"), np.arange(1, 1025, dtype="i4")
    sizes = 4096, 1040, 1036, 1028, 1024, 1020, 528, 524, 512, 16, 4, 0
    for size, first, step in product(sizes, (0, 16, 2**32 - 32), (16, 32, 2**32 - 16)):
        loaded, stored = gpu.zeros((64, 4), "i4"), gpu.zeros(1024, "i4")
        kernel[1, 64](loaded, stored, gpu.array(values), size, first, step)
        at = (first + i * step)[:, None].astype("i8") // 4 + np.arange(4)
        inside = at < size // 4
        assert_array_equal(loaded, values[at * inside] * inside)
        assert_array_equal(stored, values * np.isin(values - 1, at[inside]))


def wrapped(gpu, kernel):
    """One more than the highest index would lie in the array, but the lowest does not."""
    values, indices = gpu.zeros(4096, "i4"), np.full(64, 2**31 - 1)
    base, out = c_void_p(values.address + 400 - 4 * 2**31), gpu.zeros(64, "i4")
    kernel[1, 64](out, base, base, gpu.array(indices, "i4"))
    indices = (2**31 - 37 + np.arange(64)).astype("i4")
    with pytest.raises(pumice.Error, match=f"fault at address {base.value - 4 * 2**31:#x}"):
        kernel[1, 64](out, base, c_void_p(base.value + 4), gpu.array(indices, "i4"))
        gpu.synchronize()


def not_the_gpus(gpu, kernel):
    """Rows in memory that only the host may read."""
    out, indices, own = gpu.zeros(64, "i4"), gpu.array(np.arange(64), "i4"), np.zeros(64, "i4")
    kernel[1, 64](out, indices, out, indices)
    with pytest.raises(pumice.Error, match=f"fault at address {own.ctypes.data:#x}"):
        kernel[1, 32](out, c_void_p(own.ctypes.data), out, indices)
        gpu.synchronize()


def increments(gpu, kernel):
    values = np.arange(1, 193, dtype="i4")
    for step in (1, 3):
        kernel[1, 64](out := gpu.zeros(192, "i4"), gpu.array(values), step)
        assert_array_equal(out, values * np.isin(values - 1, np.arange(64) * step))


def widened(gpu, kernel):
    """With lanes that pass through zero, and that overflow."""
    i, out, base = np.arange(64, dtype="u4"), gpu.zeros(64, "i8"), 2**40 + 8
    for first, step in product((5, 2**32 - 3, 2**31 - 3, 2**31 + 3), (1, 2**26, 2**32 - 1)):
        kernel[1, 64](out, first, step, base)
        assert_array_equal(out, base + 4 * (first + i * step).view("i4").astype("i8"))


def leaping(gpu, kernel, size):
    i, values = np.arange(64), random.integers(256, size=(1024, size), dtype="u1")
    for (a, b), mask in product([(2, 8), (100, 3), (5, 60), (-7, 33)], (i >= 0, i % 5 == 1)):
        at = 512 + (i & 1) + (i >> 1 & 3) * a + (i >> 3) * b
        scattered, gathered = gpu.zeros((1024, size), "u1"), gpu.zeros((64, size), "u1")
        arrays, bits = (scattered, gathered, gpu.array(values)), sum(1 << int(n) for n in i[mask])
        kernel[1, 64](*(c_void_p(each.address) for each in arrays), a, b, bits)
        memory = np.zeros_like(values)
        memory[at[mask]] = values[i[mask]]
        assert_array_equal(gathered, values[at])
        assert_array_equal(scattered, memory)


def clamped(gpu, kernel, way):
    """With the edge at a wave's first and last lanes, and with lanes that wrap round."""
    i, out = np.arange(64, dtype="u4"), gpu.zeros(64, "i4")
    firsts, distances = (9000, 5020, 2**31 - 20, 2**31 + 20, 2**32 - 20), (0, 31, 32, 62, 63, 64)
    for first, distance, sign, step in product(firsts, distances, (1, -1), (1, 2**27)):
        edge = np.uint32((first + sign * distance) % 2**32)
        up, down, far, signed = first + i, first - i, first + i * step, edge.view("i4")
        results = [
            np.minimum(up.view("i4"), signed),
            np.maximum(down.view("i4"), signed),
            np.minimum(far, edge),
            np.maximum(far, edge),
            np.where((up.view("i4") < signed) & (down > 5000), far.view("i4"), -1),
            np.where((signed <= down.view("i4")) | (up < 5000), -1, far.view("i4")),
        ]
        kernel[1, 64](out, first, step, signed)
        assert_array_equal(out, results[way].view("i4"))


def doubles(gpu, kernel):
    x, rounds, least = random.normal(size=256), random.integers(9, size=256), np.full(256, 1e9)
    kernel[1, 256](values := gpu.array(np.r_[x, x]), gpu.array(rounds, "i4"))
    for _ in range(8):
        for n in range(rounds.max()):
            x = np.where(n < rounds, x * 0.75 + n, x)
            least = np.where(n < rounds, np.minimum(x, least), least)
            x = (x.view("i8") ^ ((n == 3) & (n < rounds)) << 40).view("f8")
        x = x + np.roll(x, -37)
    assert_array_equal(values, np.r_[x, least])


def optional(gpu, kernel):
    out, flags = gpu.zeros(64, "i4"), np.zeros(128, "i4")
    kernel[1, 64](out, gpu.array(flags), None)
    assert_array_equal(out, np.full(64, 1))
    kernel[1, 64](out, gpu.array(flags + 1), gpu.array([10, 100], "i4"))
    assert_array_equal(out, np.full(64, 111))


def withdrawn(gpu, kernel, last_arguments):
    """The same access has just been there, and the host has new memory at that address."""
    values, out = gpu.zeros(1 << 22, "i4"), gpu.zeros(64, "i4")
    kernel[1, 64](out, address := c_void_p(values.address), *last_arguments())
    gpu.synchronize()
    del values
    assert gpu.free_memory  # asking empties the pool
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
    assert CDLL(None).mmap(address, 4096, mmap.PROT_READ, flags, -1, 0) != -1
    with pytest.raises(pumice.Error, match="caused a memory fault"):
        kernel[1, 64](out, address, *last_arguments())
        gpu.synchronize()


def to_scattered_places(gpu):
    return gpu.zeros(1024, "i4"), gpu.array(random.permutation(512)[:64] * 2, "i4")


def wide(gpu, kernel, count=4096):
    a, b = (random.integers(0, 1 << 8 * n, count, f"u{n}") for n in (4, 8))
    a[::5], b[::7] = 2**32 - 1, b[::7] | 2**32 - 1
    out, i, size = gpu.zeros((count, 3), "u8"), np.arange(count), kernel.wave_size
    kernel[count // 64, 64](out, gpu.array(a), gpu.array(b))
    shifted = ((a.view("i4").astype("i8") << 3) + i).view("u8")
    shuffled = a[i // size * size + a % size]
    expected = a.astype("u8") * a[i ^ 1] + b, shifted + b, (b + b[i ^ 2] << 35) + shuffled
    assert_array_equal(out, np.transpose(expected))


def divide(gpu, kernel, dtype, count=1 << 16):
    """Any bits at all, and every pair of the numbers at the edges."""
    limits = np.finfo(dtype)
    edges = np.array([0, 1, 3, limits.tiny, limits.smallest_subnormal, limits.max, np.inf, np.nan])
    pairs = np.transpose([*product(np.r_[edges, -edges], repeat=2)])
    a, b = both = random.integers(256, size=(2, count * limits.bits // 8), dtype="u1").view(dtype)
    both[:, : pairs.shape[1]] = pairs
    out = gpu.zeros((count, 3), dtype)
    kernel[count // 64, 64](out, gpu.array(a), gpu.array(b))
    with np.errstate(all="ignore"):
        expected = np.transpose([a / b, 1 / b, -a / 3])
    assert_array_equal(out, expected)
    assert (np.signbit(out) == np.signbit(expected))[~np.isnan(expected)].all()


def nearly_divide(gpu, kernel, excess):
    a, b = 1 + random.random((2, 64), "f4")
    kernel[1, 64](out := gpu.zeros(64, "f4"), gpu.array(a), gpu.array(b))
    assert_allclose(out, excess * a / b, rtol=1e-6)


def tiny(gpu, kernel):
    """All of these are exact. The instructions flush their operands and results."""
    x = np.resize(np.array([0, 2**-140, -(2**-140), 4, -128, 2**127, 2**-126, np.inf], "f4"), 64)
    kernel[1, 64](out := gpu.zeros((64, 6), "f4"), gpu.array(x))

    def flushed(values):
        return np.where(abs(values) < 2**-126, np.copysign(0, values), values)

    with np.errstate(all="ignore"):
        power, inverse = flushed(np.exp2(x)), flushed(1 / flushed(x))
        expected = flushed(x) == 0, power == 0, power, inverse, 1 / inverse, 1 / np.frexp(x)[0]
    assert_array_equal(out, np.transpose(expected))


def class_edges(dtype):
    """The bits of each class's first and last numbers, and their class's bit in a set."""
    limits, word = np.finfo(dtype), dtype.replace("f", "u")
    normal, infinity = np.array([limits.tiny, np.inf], dtype).view(word).tolist()
    quiet, sign = infinity + normal // 2, 1 << limits.bits - 1
    sizes = 0, 1, normal - 1, normal, infinity - 1, infinity, infinity + 1, quiet - 1, quiet
    sizes = np.array([*sizes, sign - 1], word)
    classes = 6, 7, 7, 8, 8, 9, 0, 0, 1, 1, 5, 4, 4, 3, 3, 2, 0, 0, 1, 1
    return np.r_[sizes, sizes + np.array(sign, word)].view(dtype), np.array(classes)


def special(gpu, kernel):
    (edges, classes), (wide, _) = class_edges("f4"), class_edges("f8")
    x = np.r_[edges, np.array([1, 2**31, -(2**31), 2**32, -(2**32), 0.5, -1.75, 2**30], "f4")]
    x = np.resize(x, 64)  # a wave that is not full would leave the compiled code
    out, count = gpu.zeros((len(x), 5), "u4"), len(edges)
    kernel[1, len(x)](out, gpu.array(x), gpu.array(np.resize(wide, len(x))), 0x2A9)
    singles, doubles, given, logs, integers = np.transpose(out)
    expected = sum((each >> classes & 1) << n for n, each in enumerate(CLASSES))
    assert_array_equal([singles[:count], doubles[:count]], [expected, expected])
    assert_array_equal(given[:count], 0x2A9 >> classes & 1)
    with np.errstate(all="ignore"):
        usual = np.log2(np.where(abs(x) < 2**-126, 0, x)).view("u4")
        whole = np.clip(np.nan_to_num(x.astype("f8")), -(2**31), 2**31 - 1).astype("i4")
        usual = np.where(x <= -(2**-126), 0xFFC00000, usual)
    assert_array_equal(logs, np.where(np.isnan(x), x.view("u4") | 1 << 22, usual))
    assert_array_equal(integers.view("i4"), whole)


def blocked(gpu, kernel, dtype, items):
    """Past the end of LDS, stores are dropped and loads give zero."""
    values = random.integers(1, 1 << 31, 128 * items, dtype)
    for room in values.nbytes, values.nbytes - 512:
        written, read = (gpu.zeros(len(values), dtype) for _ in range(2))
        kernel[1, 128, room](written, read, gpu.array(values))
        kept = values * (np.arange(len(values)) * values.itemsize < room)
        assert_array_equal(written, kept)
        assert_array_equal(read, kept.reshape(128, items)[::-1].ravel())


def halves(gpu, kernel):
    values = random.normal(size=(256, 2)).astype("f4") * 10 ** random.uniform(-9, 3, (256, 2))
    kernel[1, 256](out := gpu.zeros((256, 3), "u4"), gpu.array(values := values.astype("f4")))
    first = values.astype("f2")
    sums = first + first[:, ::-1] * 2
    columns = first[:, ::-1].copy(), sums, sums[:, 1:].astype("f4") - first[:, :1]
    assert_array_equal(out, np.hstack([each.view("u4") for each in columns]))


def bounded(gpu, kernel):
    values = np.array([0, 0.5, -1, 3, -4, 2**-70, -np.inf, np.nan], "f4")
    kernel[1, 64](out := gpu.zeros((8, 8), "i4"), gpu.array(values))
    (x, y), bits = np.meshgrid(values, values), 0
    with np.errstate(all="ignore"):
        for each in x * x + y * y + 2, x * y + 2, x * x - 2, x * x + y, x * x + y * y:
            bits = bits << 4 | (each < 0) | (each < 2) << 1 | (each < 3) << 2 | (each > 2) << 3
    assert_array_equal(out, bits)


def scale(gpu, kernel, dtype, count=4096):
    limits = np.finfo(dtype)
    x = random.integers(256, size=count * limits.bits // 8, dtype="u1").view(dtype)
    x[:6] = 0, -0.0, np.inf, -np.inf, np.nan, limits.tiny
    x[6:99] = random.normal(size=93) * limits.tiny
    powers = random.integers(3 * limits.minexp, 3 * limits.maxexp, count, "i4")
    ends = limits.minexp - 1, limits.minexp, limits.maxexp - 1, limits.maxexp, 0
    powers[-64 * len(ends) :] = np.repeat(ends, 64)  # since a guard takes a whole wave or none
    kernel[count // 64, 64](out := gpu.zeros((count, 3), dtype), gpu.array(x), gpu.array(powers))
    with np.errstate(all="ignore"):
        assert_array_equal(out, np.transpose([*np.frexp(x), np.ldexp(x, powers)]))


def quotient_of_parts(gpu, kernel):
    """The numbers of one wave are alike, and waves lie on both sides of each end of the range."""
    sizes = [2.0**n for n in (-149, -129, -128, -127, -126, -125, -1, 0, 1, 124, 125, 126, 127)]
    pairs = np.repeat([*product([0, *sizes, np.inf, np.nan], repeat=2)], 64, axis=0).T
    spread = random.choice([-1, 1], pairs.shape) * (1 + 0.99 * random.random(pairs.shape))
    a, b = np.c_[pairs, pairs * spread].astype("f4")
    kernel[len(a) // 64, 64](out := gpu.zeros((len(a), 2), "f4"), gpu.array(a), gpu.array(b))
    (above, high), (below, low) = np.frexp(a), np.frexp(b)
    with np.errstate(all="ignore"):
        expected = np.c_[np.ldexp(above * (1 / below), high - low), np.ldexp(1 / below, -low)]
    assert_array_equal(out, expected)
    assert (np.signbit(out) == np.signbit(expected))[~np.isnan(expected)].all()


def extrema(gpu, kernel):
    """A NaN loses to a number, and -0 is below +0."""
    x = np.resize(np.array([0, -0.0, np.nan, np.inf, -np.inf, 1e-40, 1, -3, 200, np.nan], "f4"), 64)
    x.view("u4")[9] = 0x7F800001
    kernel[1, 64](out := gpu.zeros((64, 7), "f4"), gpu.array(x))

    def of(choose, *numbers):
        return choose((n for n in numbers if n == n), key=lambda n: (n, np.copysign(1, n)))

    bounds = (max, 0.0), (min, 0.0), (max, -0.0), (min, -0.0), (max, 2), (min, -2)
    expected = [
        [*(of(choose, n, bound) for choose, bound in bounds), of(min, of(max, n + n, 0.0), 255)]
        for n in x.tolist()
    ]
    assert_array_equal(out.numpy().view("u4"), np.array(expected, "f4").view("u4"))


def in_step(gpu, kernel):
    """All waves pause in some rounds, none in others, and any few in the rest."""
    storers = random.choice([*range(16), *[15] * 16], 400)
    kernel[1, 256](out := gpu.zeros(256, "i4"), gpu.array(storers, "i4"), len(storers))
    expected = i = np.arange(256)
    for each in storers:
        sums = np.roll(expected, -64) + 2 * np.roll(expected, -192)
        expected = np.where(each >> i // 64 & 1, sums % 65521, expected)
    assert_array_equal(out, expected)


if __name__ == "__main__":
    gpu = pumice.Device(sys.argv[1])
    module = gpu.compile(SOURCE, names=NAMES)
    for name, (size, strides) in STRIDED.items():
        strided(gpu, module[name], size, strides)
    for name, size in INDEXED.items():
        indexed(gpu, module[name], size)
    for name, (size, dtype) in SCALED.items():
        in_rows(gpu, module[name], size, dtype)
        scaled(gpu, module[name], size, dtype)
    for name, size in LEAPING.items():
        leaping(gpu, module[name], size)
    for name, (dtype, items) in BLOCKED.items():
        blocked(gpu, module[name], dtype, items)
    for way, name in enumerate(CLAMPED):
        clamped(gpu, module[name], way)
    checks = wide, widened, increments, doubles, optional, tiny, special, halves, bounded
    for check in (*checks, quotient_of_parts, extrema, in_step, buffered):
        check(gpu, module[check.__name__])
    for name, dtype in DIVISIONS.items():
        divide(gpu, module[name], dtype)
    for name, dtype in SCALINGS.items():
        scale(gpu, module[name], dtype)
    for excess in (1, 2):
        nearly_divide(gpu, module[f"nearly_divide<{excess}>"], excess)
    withdrawn(gpu, module["increments"], lambda: [1])
    withdrawn(gpu, module["scaled<int, int>"], lambda: to_scattered_places(gpu))
    wrapped(gpu, module["scaled<int, int>"])
    not_the_gpus(gpu, module["scaled<int, int>"])
    scattered_past_the_end(gpu, module["scaled<int, int>"])
    print("agreed")
