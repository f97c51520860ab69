"""Waves through two slits, on a software GPU, checked against NumPy: `waves.py [PICTURE.png]`."""

import struct
import sys
import time
import zlib
from pathlib import Path

import numpy as np

import pumice

WIDTH, HEIGHT, STEPS = 1024, 640, 1300
SOURCES = (0.1 * np.sin(0.16 * np.arange(STEPS))).astype("f4")


def make_damping():
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    to_edge = np.minimum.reduce([x, y, WIDTH - 1 - x, HEIGHT - 1 - y])
    damping = (1 - 0.12 * np.clip(1 - to_edge / 50, 0, 1) ** 2) * (to_edge > 0)
    in_slit = abs(abs(x - WIDTH / 2) - 64) < 10
    return np.where((abs(y - HEIGHT // 4) < 3) & ~in_slit, 0, damping).astype("f4")


def on_gpu(gpu, step, damping):
    now, before = gpu.zeros(damping.shape, "f4"), gpu.zeros(damping.shape, "f4")
    walls = gpu.array(damping)
    for source in SOURCES:
        step[(WIDTH // 128, HEIGHT // 2), (128, 2)](before, now, walls, WIDTH, HEIGHT, source)
        now, before = before, now
    return now.numpy()


def with_numpy(damping):
    now, before = np.zeros_like(damping), np.zeros_like(damping)
    inner = damping[1:-1, 1:-1]
    for source in SOURCES:
        middle = now[1:-1, 1:-1]
        curvature = now[1:-1, :-2] + now[1:-1, 2:] + now[:-2, 1:-1] + now[2:, 1:-1] - 4 * middle
        before[1:-1, 1:-1] = inner * (2 * middle - inner * before[1:-1, 1:-1] + 0.45 * curvature)
        before[HEIGHT // 8] += source * damping[HEIGHT // 8]
        now, before = before, now
    return now


def write_png(path, field, damping):
    level = np.tanh(field / field[HEIGHT // 3 :].std() / 2)[..., None]
    colours = np.where(level > 0, [245, 160, 40], [-30, -150, -215]) * level + [10, 14, 30]
    pixels = np.where(damping[..., None] > 0, colours, 235).astype("u1")
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    chunks = [
        b"IHDR" + struct.pack(">2I5B", WIDTH, HEIGHT, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def timed(label, function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    print(
        f"{label:<30}{seconds:6.2f} s, {WIDTH * HEIGHT * STEPS / seconds / 1e6:6.0f} million "
        "cells a second"
    )
    return result


gpu = pumice.Device("gfx90a")
step = gpu.compile(Path(__file__).with_suffix(".hip").read_text())["step"]
damping = make_damping()
timed("gfx90a, first run", on_gpu, gpu, step, damping)
field = timed("gfx90a, translated already", on_gpu, gpu, step, damping)
expected = timed("NumPy", with_numpy, damping)
np.testing.assert_allclose(field, expected, atol=1e-3 * abs(expected).max())
picture = Path(sys.argv[1] if sys.argv[1:] else "waves.png")
write_png(picture, field, damping)
print(f"The results agree. The picture is in {picture}.")
