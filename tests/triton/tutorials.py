"""The kernels against PyTorch in float64. `make triton` runs this on seven targets."""

import pytest
import torch
import triton
from torch.nn import functional
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor

from tests.triton import kernels

FP8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]).double()


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def multiprocessors():
    driver = triton.runtime.driver.active
    index = driver.get_active_torch_device().index
    return driver.utils.get_device_properties(index)["multiprocessor_count"]


def is_gfx1250():
    return triton.runtime.driver.active.get_current_target().arch == "gfx1250"


def assert_product(c, a, b):
    """The products are exact in float32, so only the sums' rounding is allowed for."""
    a, b = a.double(), b.double()
    assert ((c - a @ b).abs() <= len(b) * 2**-23 * (a.abs() @ b.abs())).all()


def test_add():
    x, y, out = torch.rand(9001), torch.rand(9001), torch.empty(9001)
    kernels.add[(9,)](out, x, y, 9001, 1024)
    assert torch.equal(out, x + y)


def test_a_program_that_is_a_cluster():
    if not is_gfx1250():
        pytest.skip("it has no clusters")
    x, y, out = torch.rand(9001), torch.rand(9001), torch.zeros(9001)
    kernels.add[(5,)](out, x, y, 9001, 2048, num_ctas=4)
    assert torch.equal(out, x + y)


def test_softmax(multiprocessors):
    x, out = 3 * torch.randn(50, 800)[:, 5:786], torch.empty(50, 781)
    kernels.softmax[(multiprocessors,)](out, x, 50, 781, x.stride(0), 1024)
    assert_close(out, x.double().softmax(1).float())


@pytest.mark.parametrize("name", ["float16", "bfloat16", *FP8, "int8"])
def test_matmul(name):
    dtype, (m, n, k) = getattr(torch, name), (100, 80, 208)
    spread = 40 if name == "int8" else 1
    a, b = (torch.randn(rows, k).clamp(-3, 3).mul(spread).to(dtype) for rows in (m, n))
    b = b.T if dtype.itemsize == 1 else b.T.contiguous()
    c = torch.empty(m, n, dtype=torch.int32 if name == "int8" else torch.float32)
    kernels.matmul[(4,)](c, a, b, (m, n, k), a.stride(), b.stride(), 64)
    if name == "int8":
        assert torch.equal(c, a.int() @ b.int())
    assert_product(c, a, b)


def test_persistent_matmul():
    a, b, c = torch.randn(150, 96).half(), torch.randn(104, 96).half(), torch.empty(150, 104)
    kernels.persistent_matmul[(3,)](c, a, b, 150, 104, 96, 32)
    assert_product(c, a, b.T)


@pytest.mark.parametrize("stages", [1, 3])
def test_matmul_through_descriptors_from_the_host(stages):
    a, b, c = torch.randn(150, 200).half(), torch.randn(200, 104).half(), torch.empty(150, 104)
    blocks = [64, 64], [64, 64], [64, 64]
    described = map(TensorDescriptor.from_tensor, (c, a, b), blocks)
    built = kernels.described_matmul[3, 2](*described, 200, 64, num_stages=stages)
    assert_product(c, a, b)
    assert ("tensor_load_to_lds" in built.asm["amdgcn"]) == is_gfx1250()


def test_grouped_matmul(multiprocessors):
    sizes = [(70, 90, 40), (5, 33, 100), (128, 96, 32)]
    groups = [
        (torch.empty(m, n), torch.randn(m, k).half(), torch.randn(k, n).half()) for m, n, k in sizes
    ]
    addresses = torch.tensor([[each.data_ptr() for each in group] for group in groups])
    kernels.grouped_matmul[(multiprocessors,)](addresses, torch.tensor(sizes).int(), 3, 32)
    for group in groups:
        assert_product(*group)


@pytest.mark.parametrize("format", ["e4m3", "e2m1"])
def test_scaled_matmul(format):
    if format == "e4m3":
        # Quarters, since gfx950 keeps only 13 bits of a block's products.
        packed = (torch.randn(2, 32, 128).mul(4).round() / 4).to(torch.float8_e4m3fn)
        values = packed.double()
    else:
        codes = torch.randint(16, (2, 32, 128))
        packed = (codes[..., ::2] | codes[..., 1::2] << 4).byte()
        values = torch.cat([E2M1, -E2M1])[codes]
    scales, c = torch.randint(125, 130, (2, 32, 4)), torch.empty(32, 32)
    a, b = values * 2.0 ** (scales - 127).repeat_interleave(32, 2)
    (x, y), (x_scales, y_scales) = packed, scales.byte()
    kernels.scaled_matmul[(1,)](c, x, x_scales, y, y_scales, format, x.shape[1])
    assert_product(c, a, b.T)


def philox(seed, counter):
    """The first word of Philox4x32-10, from Salmon and others' "Parallel random numbers"."""
    low, words, key = 0xFFFFFFFF, [counter, 0, 0, 0], [seed, 0]
    for _ in range(10):
        first, second = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        mixed = second >> 32 ^ words[1] ^ key[0], first >> 32 ^ words[3] ^ key[1]
        words = [mixed[0], second & low, mixed[1], first & low]
        key = [key[0] + 0x9E3779B9 & low, key[1] + 0xBB67AE85 & low]
    return words[0]


def test_dropout():
    x, out = torch.randn(3000), torch.empty(3000)
    kernels.dropout[(3,)](out, x, 3000, 0.25, 123, 1024)
    words = torch.tensor([philox(123, n) for n in range(3000)])
    uniform = torch.minimum(words, 2**32 - 1 - words) / 2**31  # Triton folds the sign away
    assert_close(out, torch.where(uniform > 0.25, x / 0.75, 0))


def test_layer_norm():
    x, dy, weight, bias = torch.randn(40, 300), torch.randn(40, 300), *torch.rand(2, 300)
    x, dy = x.half(), dy.half()
    out, dx, dweight, dbias = torch.empty_like(x), torch.empty_like(x), *torch.zeros(2, 300)
    kernels.layer_norm[(40,)](out, x, weight, bias, 300, 512)
    lock = torch.zeros(1).int()
    kernels.layer_norm_backward[(40,)](dx, dweight, dbias, lock, dy, x, weight, 300, 512)

    inputs = [each.double().requires_grad_() for each in (x, weight, bias)]
    expected = functional.layer_norm(inputs[0], [300], *inputs[1:])
    gradients = torch.autograd.grad(expected, inputs, dy.double())
    for got, wanted in zip((out, dx, dweight, dbias), (expected, *gradients), strict=True):
        assert_close(got, wanted.to(got.dtype))


def test_attention():
    q, k, v, dout = torch.randn(4, 2, 128, 32).half()
    out, logsums, gradients = torch.empty_like(q), torch.empty(2, 128), torch.zeros(3, *q.shape)
    saved = out, logsums, q, k, v
    kernels.attention[2, 2](*saved, 128, 0.2, 32, 64)
    kernels.attention_backward[4, 2](tuple(gradients), dout, saved, 128, 0.2, 32, 32)

    inputs = [each.double().requires_grad_() for each in (q, k, v)]
    expected = functional.scaled_dot_product_attention(*inputs, is_causal=True, scale=0.2)
    wanted = torch.stack(torch.autograd.grad(expected, inputs, dout.double()))
    # The weights are rounded to float16 on the way.
    assert_close(out.double(), expected, atol=2e-3, rtol=1e-3)
    assert_close(gradients.double(), wanted, atol=2e-3, rtol=1e-3)


def test_libdevice():
    x, out = torch.rand(256) * 2 - 1, torch.empty(256)
    kernels.arcsine[(1,)](out, x, 256)
    assert_close(out, x.asin())
