"""By default a matrix instruction is as inexact as its model. `make arithmetic` tries all."""

import re

import numpy as np
import pytest

from tests.semantics.sums import floating_instructions

SAMPLE = {
    "gfx908": "16x16x16f16",
    "gfx90a": "16x16x16bf16",
    "gfx942": "mfma_f32_16x16x(16_b?f16|32_fp8_fp8)",
    "gfx1100": "wmma",
    "gfx1201": "wmma_(f32_16x16x16_f16|bf16)",
}
CHOSEN = {
    target: [each for each in floating_instructions(target) if re.search(pattern, each.name)]
    for target, pattern in SAMPLE.items()
}
RDNA3 = [each for each in CHOSEN["gfx1100"] if each.result == "f32"]
each_instruction = pytest.mark.parametrize("it", sum(CHOSEN.values(), []), ids=str)  # noqa: RUF017


@each_instruction
@pytest.mark.parametrize("steps", [1, 16])
def test_the_error_is_the_models(it, steps):
    assert 0.8 <= it.error_ratio(CHOSEN[it.target], 8, steps) <= 1.25


@pytest.mark.parametrize("it", RDNA3, ids=str)
@pytest.mark.parametrize("distribution", ["normal", "positive", "negative", "uniform"])
@pytest.mark.parametrize(("steps", "from_zero"), [(1, False), (1, True), (2, True)])
def test_so_is_that_of_a_short_sum_on_rdna3(it, distribution, steps, from_zero):
    assert 0.8 <= it.error_ratio(CHOSEN[it.target], 16, steps, distribution, from_zero) <= 1.25


@pytest.mark.parametrize("it", RDNA3, ids=str)
@pytest.mark.parametrize("start", [0, 1 << 20])
def test_sums_of_positive_integers_are_exact_as_on_rdna3(it, start):
    random = np.random.default_rng(0)
    a, b, c = it.operands_of(lambda shape, dtype: random.integers(16, size=shape).astype(dtype), 4)
    c += start
    expected = np.einsum("wbik,wbjk->wbij", a.astype("f8"), b.astype("f8")) + c
    for exact in (True, False):
        assert (it.run(a, b, c, exact=exact, among=CHOSEN[it.target]) == expected).all()


@pytest.mark.parametrize("it", RDNA3, ids=str)
def test_products_with_zero_leave_a_sum_as_it_is(it):
    """As do those of a tile's padding."""
    random = np.random.default_rng(0)
    a, b, c = it.operands_of(lambda shape, dtype: random.standard_normal(shape).astype(dtype), 4)
    for exact in (True, False):
        assert (it.run(a, np.zeros_like(b), c, exact=exact, among=CHOSEN[it.target]) == c).all()


@each_instruction
@pytest.mark.parametrize("exact", [False, True])
def test_infinities_and_nans_spread_as_in_numpy(it, exact):
    random = np.random.default_rng(0)

    def draw(shape, dtype):
        values = [1, -2, 0, np.inf, -np.inf, np.nan]
        return random.choice(values, shape, p=[0.45, 0.45, 0.07, 0.01, 0.01, 0.01]).astype(dtype)

    a, b, c = it.operands_of(draw, 4)
    with np.errstate(invalid="ignore"):
        wide = [each.astype("f8") for each in (a, b, c)]
        expected = np.einsum("wbik,wbjk->wbij", *wide[:2]) + wide[2]
        found = it.run(a, b, c, exact=exact, among=CHOSEN[it.target]).astype("f8")
    np.testing.assert_allclose(found, expected, atol=0.5)
