"""One template, with shuffles, atomics and printf, on GPUs with different wave sizes."""

from pathlib import Path

import numpy as np

import pumice

source = Path(__file__).with_suffix(".hip").read_text()
for target in ("gfx1030", "gfx90a"):
    with pumice.Device(target) as gpu:
        module = gpu.compile(source, names=["sum<int>", "sum<double>"])
        for name, dtype in (("sum<int>", "i4"), ("sum<double>", "f8")):
            values, total = np.arange(50_000, dtype=dtype), gpu.zeros(1, dtype)
            module[name][8, 256](gpu.array(values), len(values), total)
            assert total[0] == values.sum()
            print(f"{target}: {name} gives {total[0]}")
