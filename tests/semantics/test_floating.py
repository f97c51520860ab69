"""Single instructions, in ways that compiled programs seldom use them."""

from fractions import Fraction

import numpy as np
import pytest

from tests import ulps


def run(gpu, assembly, *inputs):
    """`assembly` writes %0 from %1 and on."""
    type_name = {2: "half", 4: "float", 8: "double"}[inputs[0].itemsize]
    operands = ", ".join(f'"v"(in[{row} * n + i])' for row in range(len(inputs)))
    source = f"""__global__ void run({type_name} *out, const {type_name} *in, int n) {{
        int i = blockIdx.x * 64 + threadIdx.x;
        if (i < n) asm volatile("{assembly}" : "=&v"(out[i]) : {operands}); }}"""
    out = gpu.zeros(len(inputs[0]), inputs[0].dtype)
    gpu.compile(source)["run"][len(out) // 64 + 1, 64](out, gpu.array(inputs), len(out))
    return out.numpy()


def turns(function):
    def exact(x):
        rest = x - np.rint(x)
        result = function(2 * np.arccos(np.longdouble(-1)) * rest)
        return np.where(abs(result) < 1e-18, result * (abs(rest) < 0.1), result)

    return exact


APPROXIMATE = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": lambda x: 1 / np.sqrt(x),
    "exp": np.exp2,
    "log": np.log2,
    "sin": turns(np.sin),
    "cos": turns(np.cos),
}


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_approximate_instruction_is_within_one_ulp(gpu, name):
    x, tiny = ulps.samples("f4", 0), np.finfo("f4").tiny
    x = x[~(abs(x) < tiny)]
    with np.errstate(all="ignore"):
        exact = APPROXIMATE[name](x.astype(np.longdouble))
    normal = ~(abs(exact) < tiny)
    got = run(gpu, f"v_{name}_f32 %0, %1", x)
    assert ulps.worst(got[normal], exact[normal])[0] <= 1
    assert (abs(got[~normal]) <= tiny).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("mode", [1, 2, 3], ids=["up", "down", "toward zero"])
def test_fma_rounds_as_the_mode_register_says(gpu, dtype, mode):
    a, b, c = np.random.default_rng(0).normal(0, 9, (3, 500)).astype(dtype)
    set_mode = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), {}\\n"
    fma = f"v_fma_f{8 * a.itemsize} %0, %1, %2, %3\\n"
    got = run(gpu, set_mode.format(5 * mode) + fma + set_mode.format(0), a, b, c)
    for result, *values in zip(got, a, b, c, strict=True):
        x, y, z = (Fraction(float(each)) for each in values)
        exact = x * y + z
        sign = 1 if mode == 1 or (mode == 3 and exact < 0) else -1
        inward = np.nextafter(result, result.dtype.type(-sign * np.inf))
        assert sign * Fraction(float(inward)) < sign * exact <= sign * Fraction(float(result))


def test_denormals_are_flushed_only_while_the_mode_register_says_so(gpu):
    x = np.array([2.0**-140, 2.0**-126, 1], "f4")
    set_mode = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {}\\n"
    halve = "v_mul_f32 %0, 0.5, %1\\n"
    assert list(run(gpu, halve, x)) == [2.0**-141, 2.0**-127, 0.5]
    assert list(run(gpu, set_mode.format(0) + halve + set_mode.format(3), x)) == [0, 0, 0.5]
