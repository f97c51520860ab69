"""Runs rows.hip against NumPy, on the target that is named."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import pumice

SOURCE = Path(__file__).with_suffix(".hip").read_text()
GIVEN, BY_FACTOR = 0, 1
WAYS = [*product(["unsigned", "int", "long"], [GIVEN, 1000, 224]), ("unsigned", BY_FACTOR)]
ODD_WAYS = [("int", -1000), ("unsigned", 999), ("int", 999), ("unsigned", 641)]
LANES = np.arange(64)
random = np.random.default_rng(0)


def as_unsigned(values):
    return values & 0xFFFFFFFF


def as_signed(values):
    return as_unsigned(values + 2**31) - 2**31


def divide(gpu, kernel, type, constant):
    """With a row's end at each end of a wave, in its middle, and nowhere near."""
    rows, columns = gpu.zeros(64, "u4"), gpu.zeros(64, "u4")
    given = [1, 7, 64, 1000, 4096, 100_003, 2**30 + 1, *[-1000] * (type != "unsigned")]
    for n in given if constant in (GIVEN, BY_FACTOR) else [constant]:
        shift = (n - 1).bit_length()
        factor = 2**32 * (2**shift - n) // n + 1 if constant == BY_FACTOR else 0
        starts = 0, 3 * n, 2**31 // n * n, 2**31, -5 * n
        for start, distance, step in product(starts, (-64, -63, -32, -1, 0, 1, 100), (1, 3, -1)):
            i = as_unsigned(start + distance + step * LANES)
            index = i if type == "unsigned" else as_signed(i)
            row = abs(index) // abs(n) * np.sign(index) * np.sign(n)
            if constant == BY_FACTOR:  # whose sum overflows for the upper half of all indices
                row = as_unsigned((i.astype("u8") * factor >> 32).astype("i8") + i) >> shift
            kernel[1, 64](rows, columns, int(i[0]), as_unsigned(step), n, factor, shift)
            assert_array_equal([rows, columns], as_unsigned(np.array([row, index - row * n])))


def steps(gpu, kernel):
    out = gpu.zeros((5, 64), "u4")
    for _ in range(1500):
        first, step, factor, n = (
            int(random.integers(2**32) >> random.integers(33)) for _ in "1234"
        )
        step, shift = random.choice([1, 1, step]), int(random.integers(32))
        first = random.choice([first, as_unsigned(-first), first ^ 2**31])
        i = as_unsigned(first + step * LANES)
        estimate = (i.astype("u8") * factor >> 32).astype("i8")
        rest = as_unsigned(i - estimate * n)
        expected = [
            np.where(rest >= n, rest - n, rest),
            estimate + (rest >= n),
            as_signed((as_signed(i) * as_signed(factor) >> 32) + i) >> shift,
            (i ^ as_signed(n) >> 31) + (as_signed(i ^ n) >> 31),
            abs(as_signed(first + LANES)),
        ]
        kernel[1, 64](out, int(first), int(step), factor, n, shift)
        assert_array_equal(out, as_unsigned(np.array(expected)))


def within(gpu, kernel):
    out, places = gpu.zeros((8, 64), "i4"), (-40, 0, 5000, 5031, 5100, 2**31 - 20)
    for first, y, z, edge in product(places, repeat=4):
        x, other = as_signed(first + LANES), as_signed(z - LANES)
        least, bound = np.minimum(x, y), as_unsigned(edge)
        expected = [
            least > edge,
            edge >= np.minimum(least, other),
            np.maximum(x, other) < edge,
            np.maximum(least, other) >= edge,
            np.minimum(as_unsigned(x), as_unsigned(y)) <= bound,
            np.maximum(as_unsigned(x), as_unsigned(other)) > bound,
            as_unsigned(least) < bound,
            np.maximum(x, y) == edge,
        ]
        kernel[1, 64](out, first, y, z, edge)
        assert_array_equal(out, expected)


def alike(gpu, kernel):
    out = gpu.zeros((4, 64), "i4")
    for first, edge, bound in product((-100, -20, 2000), (-50, 2030, 5000), (-1, 5, 1000, 2040)):
        x = first + LANES
        values = np.maximum(x, 0), abs(x), x * (x <= edge), np.minimum(x, edge)
        kernel[1, 64](out, first, edge, bound)
        assert_array_equal(out, np.array(values) < bound)


def main(target):
    gpu = pumice.Device(target)
    names = {f"divide<{type}, {constant}>": (type, constant) for type, constant in WAYS + ODD_WAYS}
    module = gpu.compile(SOURCE, names=list(names))
    for name, way in names.items():
        divide(gpu, module[name], *way)
    for check in steps, within, alike:
        check(gpu, module[check.__name__])
    print("agreed")


if __name__ == "__main__":
    main(sys.argv[1])
