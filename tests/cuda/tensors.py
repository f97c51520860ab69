"""Triton's AMD builds on PyTorch's CUDA tensors, in a process of its own: `tensors.py TARGET`."""

import sys

import pytest
import torch
import triton
import triton.language as tl

import pumice.triton


@triton.jit
def double(out, x, address, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, 2 * tl.load(x + places))
    if address is not None:
        tl.store(address, x.to(tl.int64))


@triton.jit
def gather(out, table):
    tl.store(out + tl.program_id(0), tl.load(tl.load(table + tl.program_id(0)).to(out.dtype)))


@triton.jit
def meet(arrivals, count):
    tl.atomic_add(arrivals, 1)
    while tl.atomic_add(arrivals, 0) < count:
        pass


pumice.triton.use(sys.argv[1], backend="cuda")
device = triton.runtime.driver.active.get_active_torch_device()
x, out = torch.zeros(2, 1 << 12, device=device)
address = torch.zeros(1, dtype=torch.int64, device=device)
double[(16,)](out, x, address, 256)
assert address.item() == x.data_ptr(), "the kernel got a copy"

torch.cuda._sleep(200_000_000)
x += 3  # which is still queued at the launch
double[(16,)](out, x, address, 256)
assert (out == 6).all()

double[(16,)](on_host := torch.zeros(len(x)), x, None, 256)
assert (on_host == 6).all()

parts = [torch.full([1], float(n), device=device) for n in range(3)]
gather[(3,)](out, torch.tensor([each.data_ptr() for each in parts], device=device))
assert out[:3].tolist() == [0, 1, 2]
with pytest.raises(pumice.Error, match=r"gather .* at address 0x1230"):
    gather[(1,)](out, torch.tensor([0x1230], device=device))

units = triton.runtime.driver.active.utils.get_device_properties()["multiprocessor_count"]
arrivals = torch.zeros(1, dtype=torch.int32, device=device)
meet[(2 * units,)](arrivals, 2 * units, launch_cooperative_grid=True)
assert arrivals.item() == 2 * units
print("done")
