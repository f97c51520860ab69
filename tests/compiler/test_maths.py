import math

import numpy as np
import pytest

import pumice
from tests import ulps

# Each function's reference, and the error that OpenCL allows it.
UNARY = {
    **{name: (getattr(np, name), 3) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: (getattr(np, name), 4) for name in ("sin", "cos", "sinh", "cosh")},
    **{name: (getattr(np, f"arc{name[1:]}"), 4) for name in ("asin", "acos", "asinh", "acosh")},
    **{name: (getattr(np, name), 0.5) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    "exp10": (lambda x: np.power(10, x), 3),
    "log1p": (np.log1p, 2),
    "cbrt": (np.cbrt, 2),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "tan": (np.tan, 5),
    "tanh": (np.tanh, 5),
    "atan": (np.arctan, 5),
    "atanh": (np.arctanh, 5),
    "erf": (np.vectorize(math.erf, [np.longdouble]), 16),
    "erfc": (np.vectorize(math.erfc, [np.longdouble]), 16),
}
BINARY = {
    "pow": (np.power, 16),
    "atan2": (np.arctan2, 6),
    "hypot": (np.hypot, 4),
    "fmod": (np.fmod, 0),
}


@pytest.mark.parametrize(("dtype", "type_name"), [("f4", "float"), ("f8", "double")])
def test_the_headers_functions_keep_opencls_bounds(target, dtype, type_name):
    calls = [f"{name}(x[i])" for name in UNARY] + [f"{name}(x[i], y[i])" for name in BINARY]
    body = "".join(f"out[{row} * n + i] = {call};" for row, call in enumerate(calls))
    source = f"""__global__ void each(T *out, const T *x, const T *y, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) {{ {body} }} }}"""
    gpu, x, y = pumice.Device(target), ulps.samples(dtype, 0), ulps.samples(dtype, 1)
    out = gpu.zeros((len(calls), len(x)), dtype)
    kernel = gpu.compile(f"typedef {type_name} T;\n{source}")["each"]
    kernel[len(x) // 256 + 1, 256](out, gpu.array(x), gpu.array(y), len(x))

    beyond = {}
    for got, (name, (function, bound)) in zip(out.numpy(), (UNARY | BINARY).items(), strict=True):
        with np.errstate(all="ignore"):
            exact = function(
                *(each.astype(np.longdouble) for each in [x, y][: 1 + (name in BINARY)])
            )
        error, at = ulps.worst(got, exact)
        if error > bound:
            beyond[name] = f"{error:.1f} ulps at {x[at]!r}, {y[at]!r}: {got[at]!r}"
    assert beyond == {}
