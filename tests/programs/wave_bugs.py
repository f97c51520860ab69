"""Launches the kernels of wave_bugs.hip: `wave_bugs.py CODE_OBJECT`."""

import sys

import numpy as np

import pumice

gpu = pumice.Device()
module = gpu.load(sys.argv[1])
numbers = gpu.array(np.arange(1, 257, dtype="i4"))
for name in module:
    module[name][1, 128](numbers, gpu.zeros(256, "i4"), np.int32(20))
gpu.synchronize()
