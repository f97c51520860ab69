"""Runs the kernels of copies.hip and those of clusters.hip that wait, with or without a wait."""

import sys
from pathlib import Path

import numpy as np

import pumice

gpu, waits = pumice.Device("gfx1250"), sys.argv[1] == "waits"
copies, clusters = (
    gpu.compile(Path(__file__).with_name(name).read_text(), options=["-g", "-DONLY_BARRIERS"])
    for name in ("copies.hip", "clusters.hip")
)
values = gpu.array(np.arange(512, dtype="i4"))
for name in ("own_copy", "others_copy", "both_ways", "reused_source", "tensor", "specialized"):
    copies[name][1, 64](values, waits)
clusters["exchange"][1, 128](values, waits)
clusters["rotate"][8, 64](values, 2, waits)
gpu.synchronize()
