"""Launches kernels with the random ones' parameters, and prints a checksum of what each leaves:
`launches.py TARGET SHAPES PREFIX CODE_OBJECTS`."""

import json
import sys
import tempfile
import zlib

import numpy as np

import pumice

# Workgroups, and their width and height. A lone thread skips branches, and with them the waits that
# full waves always pass on the way; but the random kernels then read LDS that nobody has written.
SHAPES = {"whole": [(5, 16, 8), (2, 11, 7)], "lone": [(5, 16, 8), (48, 1, 1)]}


def launcher(target, shapes, prefix, files):
    return [sys.executable, __file__, target, shapes, prefix, *files]


def findings_of(target, shapes, prefix, files):
    from tests.rocm import pumice as run_pumice

    with tempfile.NamedTemporaryFile() as output:
        options = "--gpu", target, "--json", output.name
        result = run_pumice("check", *options, "--", *launcher(target, shapes, prefix, files))
        assert result.returncode in (0, 1), result.stderr
        assert len(result.stdout.split()) >= len(files), result.stderr
        return json.load(output)["findings"]


def main(target, shapes, prefix, *files):
    gpu, random = pumice.Device(target), np.random.default_rng(1)
    numbers = random.integers(1 << 32, size=2048, dtype="u4") >> np.arange(2048, dtype="u4") % 31
    inputs = gpu.array(numbers)
    for module in map(gpu.load, files):
        for name in (each for each in module if each.startswith(prefix)):
            checksum = 0
            for count, width, height in SHAPES[shapes]:
                out, sizes = (
                    gpu.zeros(4 * count * width * height, "u8"),
                    (width, width * height, count),
                )
                module[name][count, (width, height)](inputs, out, *np.uint32(sizes))
                checksum = zlib.crc32(out.numpy(), checksum)
            print(checksum)


if __name__ == "__main__":
    main(*sys.argv[1:])
