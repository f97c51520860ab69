"""Runs rows.hip against the host, on the target that is named."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pumice

SOURCE = Path(__file__).with_suffix(".hip").read_text()
ROWS, COLUMNS = 512, 1000
random = np.random.default_rng(0)
X = random.integers(COLUMNS, size=1 << 17, dtype="i4")


class Matrix:
    """Each of its public methods is what the kernel of that name gives."""

    def __init__(self, lengths, wave_size):
        self._lengths, self._wave_size = lengths, wave_size
        self.starts = np.concatenate([[0], np.cumsum(lengths)]).astype("i4")
        self.columns = random.integers(COLUMNS, size=self.starts[-1] + 1, dtype="i4")
        self._spans = [np.arange(*each) for each in pairwise(self.starts)]
        self._rows = [self.columns[span] for span in self._spans]

    def product(self):
        return [np.cumsum([0, *X[row]], dtype="f4")[-1] for row in self._rows]

    def wide(self):
        sums = (X[2 * self.columns[k] + 1].sum() + 4 * X.view("i1")[k].sum() for k in self._spans)
        return X[:ROWS] + list(sums)

    def branching(self):
        sums = np.zeros(ROWS, "i4")
        for row, k in self._in_lockstep():
            column = self.columns[k]
            sums[row] = np.where(column % 4, sums[row] ^ k, sums[row] + X[column])
        return sums

    def finding(self):
        return [[*np.flatnonzero(X[row] < 50), -1][0] for row in self._rows]

    def counting(self):
        return np.array([X[row] @ np.arange(1, len(row) + 1) for row in self._rows]).astype("i4")

    def scattering(self):
        out = np.zeros(ROWS, "i4")
        for rows, ks in self._in_lockstep():
            for row, k, column in zip(rows, ks, self.columns[ks], strict=True):
                if column % 2:
                    out[row // 32 * 32 + column % 32] = k
        return out

    def passing(self):
        out = np.zeros(ROWS, "i4")
        for row, _ in self._in_lockstep():
            out[row ^ 1] = out[row] + 1
        return out

    def voting(self):
        sums = np.zeros(ROWS, "i4")
        for row, k in self._in_lockstep():
            wave = row // self._wave_size
            sums[row] += np.bincount(wave)[wave] * self.columns[k]
        return sums

    def chasing(self):
        nodes = np.arange(ROWS)
        for row, k in self._in_lockstep():
            nodes[row] = X[nodes[row] + self.columns[k]]
        return nodes

    def _in_lockstep(self):
        """For each round, the rows that have it and where they are."""
        for round in range(self._lengths.max()):
            row = np.flatnonzero(self._lengths > round)
            yield row, self.starts[row] + round


def all_lengths():
    """Short rows, few rows, and rows with more stores or more rounds than a wave can hold."""
    short = random.integers(12, size=ROWS)
    yield from (short, short * (random.random(ROWS) < 0.1), short + 70)
    yield from (np.where(np.arange(ROWS) == 377, length, short) for length in (128, 129))
    yield short + 1700 * (np.arange(ROWS) // 64 == 6)


def main(target):
    gpu = pumice.Device(target)
    module, x = gpu.compile(SOURCE), gpu.array(X)
    for lengths in all_lengths():
        matrix = Matrix(lengths, 32 if target.startswith("gfx1") else 64)
        starts, columns = gpu.array(matrix.starts), gpu.array(matrix.columns)
        for name in (name for name in vars(Matrix) if not name.startswith("_")):
            module[name][1, ROWS](out := gpu.zeros(ROWS, "i4"), starts, columns, x)
            assert_array_equal(out, getattr(matrix, name)(), name)
    long_last_row = np.append(matrix.starts[:-1], matrix.starts[-1] + np.int32(2048))
    end = columns.address + columns.nbytes
    with pytest.raises(pumice.Error, match=f"memory fault at address {end + -end % 4096:#x}"):
        module["product"][1, ROWS](out, gpu.array(long_last_row), columns, x)
        gpu.synchronize()
    matrix.columns[matrix.starts[453] + 1] = 1 << 30
    with pytest.raises(pumice.Error, match="memory fault"):
        module["product"][1, ROWS](out, starts, gpu.array(matrix.columns), x)
        gpu.synchronize()
    print("agreed")


if __name__ == "__main__":
    main(sys.argv[1])
