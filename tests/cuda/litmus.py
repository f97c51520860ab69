"""Prints the stale reads of each litmus test: `litmus.py TARGET CODE_OBJECT ROUNDS`."""

import sys

import numpy as np

import pumice

PAIRS, THREADS, WORDS = 64, 128, 3 * 32

gpu = pumice.Device(sys.argv[1], backend="cuda")
module, rounds = gpu.load(sys.argv[2]), -(-int(sys.argv[3]) // PAIRS)
for name in (each for each in module if each.startswith("rounds_")):
    words, stale = gpu.zeros((PAIRS, THREADS, WORDS), "i4"), gpu.zeros((2 * PAIRS, THREADS), "i4")
    module[name][2 * PAIRS, THREADS](words, gpu.zeros(THREADS, "i4"), np.int32(rounds), stale)
    assert (words.numpy()[..., 0] == rounds).all()
    print(name, stale.numpy().sum(), flush=True)
