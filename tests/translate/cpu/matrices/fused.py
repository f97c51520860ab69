"""For test_fused.py: chains of f32 and f64 products, on whole numbers so that NumPy is exact."""

import numpy as np

from tests.semantics.sums import Products

NAMES = "f32_16x16x4_f32 f32_32x32x2_f32 f32_32x32x1_2b_f32 f32_4x4x1_16b_f32"
NAMES += " f64_16x16x4_f64 f64_4x4x4_4b_f64"
# Sums lie in the wave's registers only after a barrier, and only there can a chain work in place.
CHAIN, LINKS = "{0}; {0}; s_barrier; {0}; {0}; {0}; s_barrier; {0}", 6

if __name__ == "__main__":
    random = np.random.default_rng(0)
    chains = [Products("gfx942", f"v_mfma_{name}", 64) for name in NAMES.split()]
    for it in chains:
        it.text = CHAIN.format(it.text)
    for it in chains:
        a, b, c = it.operands_of(lambda shape, t: random.integers(-99, 99, shape).astype(t), 3)
        expected = c + LINKS * np.einsum("wbik,wbjk->wbij", a, b)
        np.testing.assert_array_equal(it.run(a, b, c, exact=False, among=chains), expected, str(it))
    print("agreed")
