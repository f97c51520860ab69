"""Every floating-point matrix instruction against `mmasim`, and the default against the model."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest

from tests.semantics.sums import DISTRIBUTIONS, floating_instructions

ARCHITECTURES = {"gfx908": "CDNA1", "gfx90a": "CDNA2", "gfx942": "CDNA3"}
EVERY = {
    target: list(floating_instructions(target))
    for target in (*ARCHITECTURES, "gfx950", "gfx1100", "gfx1201")
}
COUNT, BATCH = 10_000, 100


def _by_type(target):
    """The instructions that differ only in shape share the count."""
    groups = {}
    for it in EVERY[target]:
        if not it.is_sparse:
            groups.setdefault((*it.sources, it.name.endswith("_1k")), []).append(it)
    return [pytest.param(each, id=str(each[0])) for each in groups.values()]


def _draw(random, batch):
    """In turn: normal numbers, those with scattered exponents, tiny ones, and any bits."""

    def draw(shape, dtype):
        limits = ml_dtypes.finfo(dtype)
        if batch % 4 == 3:
            return random.integers(
                256, size=(*shape[:-1], shape[-1] * dtype.itemsize), dtype="u1"
            ).view(dtype)
        values = random.standard_normal(shape, "f8")
        if batch % 4:
            values *= 2.0 ** random.integers(-6, 5, shape)
        if batch % 4 == 2:
            values *= float(limits.tiny) ** random.choice([0, 0.5, 1], (*shape[:2], 1, 1))
        return values.astype(dtype)

    return draw


@cache
def _model(target, name):
    from mmasim.amd import MFMA

    return MFMA(ARCHITECTURES[target], name.removeprefix("v_mfma_"))


def _expected(it, a, b, c):
    import torch

    model = _model(it.target, it.name)
    a, b, c = (
        torch.from_numpy(each.view(f"i{each.itemsize}")).view(dtype)
        for each, dtype in ((a, model.a_type), (b, model.b_type), (c, model.c_type))
    )
    a, b = torch.broadcast_tensors(a[..., :, None, :], b[..., None, :, :])
    return model.dpa(a, b, c).numpy()


@pytest.mark.timeout(0)
@pytest.mark.parametrize("group", [each for name in ARCHITECTURES for each in _by_type(name)])
def test_exact_is_mmasim(group):
    random = np.random.default_rng(1)
    for batch in range(COUNT // BATCH):
        it = group[batch // 4 % len(group)]
        with np.errstate(all="ignore"):
            a, b, c = it.operands_of(_draw(random, batch), BATCH)
        found, expected = (
            it.run(a, b, c, exact=True, among=EVERY[it.target]),
            _expected(it, a, b, c),
        )
        if it.sources[0].endswith("8"):  # mmasim can drop a NaN or infinity, which an MI300X keeps
            with np.errstate(all="ignore"):
                plain = np.einsum("wbik,wbjk->wbij", a.astype("f8"), b.astype("f8")) + c
                expected = np.where(np.isfinite(plain), expected, plain).astype("f4")
        bits = f"u{c.itemsize}"  # mmasim's NaN is NVIDIA's
        same = (found.view(bits) == expected.view(bits)) | np.isnan(found) & np.isnan(expected)
        assert same.all(), (str(it), batch, found[~same][:4], expected[~same][:4])


@pytest.mark.parametrize("steps", [1, 16])
@pytest.mark.parametrize("it", [it for each in EVERY.values() for it in each], ids=str)
def test_the_error_is_the_models(it, steps, record_property):
    ratio = it.error_ratio(EVERY[it.target], max(4096 // (it.blocks * it.size**2), 2), steps)
    record_property("ratio", ratio)
    assert 0.8 <= ratio <= 1.25


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("it", [it for it in EVERY["gfx1100"] if it.result == "f32"], ids=str)
def test_rdna3s_error_on_other_numbers(it, distribution):
    """docs/fidelity.md has these ratios, some of which lie outside the range above."""
    lengths = 1, 2, 4, 16, 64, 256
    ratios = [it.error_ratio(EVERY[it.target], 16, n, distribution, True) for n in lengths]
    print(it, distribution, *(f"{each:.2f}" for each in ratios))
    assert all(1 / 1.5 <= each <= 1.5 for each in ratios)
