"""For test_amx.py: chains of matrix instructions on all sorts of numbers, or their errors."""

import ctypes
import hashlib
import json
import sys
from collections import ChainMap

import numpy as np

from tests.semantics.sums import Products

CASES = {
    "gfx942": "mfma_f32_32x32x8_f16 mfma_f32_16x16x16_f16 mfma_f32_32x32x8_bf16"
    " mfma_f32_16x16x32_fp8_bf8 mfma_i32_32x32x16_i8",
    "gfx1100": "wmma_f32_16x16x16_f16 wmma_f32_16x16x16_bf16 wmma_i32_16x16x16_iu8",
    "gfx1201": "wmma_f32_16x16x16_f16",
}
LINKS = 3


def samples(it, random):
    """Ordinary numbers, and then one kind that AMX would get wrong in each wave."""
    if it.result == "i32":
        return it.operands_of(lambda shape, t: random.integers(-128, 128, shape).astype(t), 2)
    a, b, c = it.operands_of(lambda shape, t: random.standard_normal(shape).astype(t), 1)
    a, b, c = (np.repeat(each, 5, 0) for each in (a, b, c))
    a[1, :, 0, 1] = np.inf
    b[2, :, 0, 2] = np.nan
    a[3, :, 0], c[3, :, 0] = 0, 1e-40
    a[4, :, 0], c[4, :, 0] = np.ones(1, f"u{a.itemsize}").view(a.dtype), 0  # the least denormal
    return a, b, c


def digest(it, among):
    """Of the results, once they have been held against NumPy's."""
    a, b, c = samples(it, np.random.default_rng(0))
    found = it.run(a, b, c, exact=False, among=among)
    with np.errstate(invalid="ignore"):
        expected = c + LINKS * np.einsum("wbik,wbjk->wbij", a.astype("f8"), b.astype("f8"))
        sizes = abs(c) + LINKS * np.einsum(
            "wbik,wbjk->wbij", *(abs(x.astype("f8")) for x in (a, b))
        )
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~is_finite], expected[~is_finite])
    tolerance = 0 if it.result == "i32" else 1e-6 * sizes[is_finite] + 1e-43
    assert (abs(found[is_finite] - expected[is_finite]) <= tolerance).all(), it
    if it.result != "i32":  # the other rows and columns must not notice
        assert (found[1:, :, 1:, 1:] == found[0, :, 1:, 1:]).all(), it
    return hashlib.sha256(found[is_finite].tobytes()).hexdigest()


def instructions(target, links):
    for name in CASES[target].split():
        it = Products(target, f"v_{name}", 64 if "mfma" in name else 32)
        it.text = "; ".join([it.text] * links)
        yield it


def ratios(it, among):
    cases = [(1, "normal", False), (16, "normal", False)]
    if it.is_gfx11:
        cases += [(steps, each, True) for steps in (1, 2) for each in ("normal", "positive")]
    return [it.error_ratio(among, 4096 // it.size**2, *each) for each in cases]


def results(what, target):
    singles, chains = ([*instructions(target, links)] for links in (1, LINKS))
    among = singles + chains
    if what == "chains":
        return {str(it): digest(it, among) for it in chains}
    return {str(it): ratios(it, among) for it in singles if it.result != "i32"}


if __name__ == "__main__":
    found = dict(ChainMap(*(results(sys.argv[1], target) for target in CASES)))
    count = getattr(ctypes.CDLL(None), "amx_products", int)  # without the stand-in, zero
    print(json.dumps({"results": found, "stood_in": count()}))
