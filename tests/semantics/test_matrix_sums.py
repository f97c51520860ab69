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
each_instruction = pytest.mark.parametrize("it", sum(CHOSEN.values(), []), ids=str)  # noqa: RUF017


@each_instruction
@pytest.mark.parametrize("steps", [1, 16])
def test_the_error_is_the_models(it, steps):
    assert 0.8 <= it.error_ratio(CHOSEN[it.target], 8, steps) <= 1.25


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
