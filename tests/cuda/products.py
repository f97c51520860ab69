"""The benchmark's Triton kernels against PyTorch, at small sizes: `products.py TARGET KERNEL`."""

import sys

import torch

import pumice.triton
from benchmarks import triton_kernels


def matmul(m=70, n=80, k=176):
    """No size is a multiple of a tile's, and the sums grow long."""
    a, b, c = (torch.randn(shape).half() for shape in ((m, k), (k, n), (m, n)))
    triton_kernels.matmul[(4,)](c, a, b, m, n, k, 64, 64, 32, num_warps=4)
    return c, a.float() @ b.float()


def attention(length=96, width=32):
    out, q, k, v = torch.randn(4, length, width).half()
    triton_kernels.attention[(3, 1)](out, q, k, v, length, 0.25, width, 32, 32, num_warps=1)
    scores = q.float() @ k.float().T * 0.25
    return out, torch.softmax(scores * torch.tensor(2.0).log(), 1) @ v.float()


torch.manual_seed(0)
pumice.triton.use(sys.argv[1], backend="cuda")
found, expected = globals()[sys.argv[2]]()
torch.testing.assert_close(found.float(), expected, rtol=1e-3, atol=1e-3)
print("done")
