"""Errors in units of the last place, against NumPy's extended precision."""

import numpy as np


def samples(dtype, seed, count=20_000):
    """The special values, every magnitude, and many ordinary numbers."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    special = [
        0,
        -0.0,
        1,
        -1,
        2,
        -3,
        0.5,
        np.inf,
        -np.inf,
        np.nan,
        info.max,
        info.tiny,
        info.smallest_subnormal,
    ]
    special = np.tile(special, len(special)) if seed % 2 else np.repeat(special, len(special))
    wide = np.ldexp(
        random.uniform(-1, 1, count), random.integers(info.minexp - 20, info.maxexp, count)
    )
    ordinary = random.uniform(-1, 1, count) * random.choice([1, 1, 3, 30, 800], count)
    return np.concatenate([special, wide, ordinary, np.rint(ordinary[:999])]).astype(dtype)


def worst(got, exact):
    """A wrong infinity, NaN or sign of zero counts as an infinite error."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        errors = abs(got - exact) / np.spacing(
            np.minimum(abs(rounded), np.finfo(got.dtype).max / 1.5)
        )
    same = (got == rounded) & ((exact != 0) | (np.signbit(got) == np.signbit(rounded))) | np.isnan(
        got
    ) & np.isnan(exact)
    wrong = ~np.isfinite(errors) | (got == exact)
    errors = np.where(same, 0, np.where(wrong, np.inf, errors))
    return errors.max(), errors.argmax()
