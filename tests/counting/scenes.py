"""Launches a kernel of scenes.hip: `scenes.py copy STRIDE | banks | recursion`."""

import sys
from pathlib import Path

import pumice

gpu, name = pumice.Device(), sys.argv[1]
kernel = gpu.compile(Path(__file__).with_suffix(".hip").read_text(), options=["-g"])[name]
if name == "copy":
    kernel[1, 256](gpu.zeros(4096, "f4"), gpu.zeros(256, "f4"), int(sys.argv[2]))
elif name == "banks":
    kernel[1, 64](gpu.zeros(256, "f4"), 0)
else:
    kernel[1, 32](gpu.zeros(32, "i4"), 5)
gpu.synchronize()
