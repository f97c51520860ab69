"""Running a few instructions on registers and memory that a test fills and then reads."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import pumice
from pumice.isa.targets import Generation, find_target
from tests.conftest import PROGRAMS

EVERY_SET = []  # for the table of tested instructions


@dataclass
class State:
    v: np.ndarray  # by register, then lane
    s: np.ndarray  # s24 to s31
    memory: np.ndarray
    lds: np.ndarray

    def copy(self):
        return State(*(each.copy() for each in vars(self).values()))

    @property
    def lane(self):
        return np.arange(self.v.shape[1], dtype="u4")

    def fields(self, first, width, count):
        """The fields that follow each other from a register on: by field, then lane."""
        bits = np.unpackbits(self.v[first:].T.copy().view("u1"), axis=1, bitorder="little")
        bits = bits[:, : count * width].reshape(-1, count, width).astype("u8")
        return (bits << np.arange(width, dtype="u8")).sum(2, dtype="u8").T

    def set_fields(self, first, width, fields):
        """The rest of the last register stays."""
        bits = np.unpackbits(self.v[first:].T.copy().view("u1"), axis=1, bitorder="little")
        new = np.asarray(fields).T.astype("u8")[..., None] >> np.arange(width, dtype="u8") & 1
        bits[:, : len(fields) * width] = new.reshape(len(bits), -1)
        self.v[first:] = np.packbits(bits, axis=1, bitorder="little").view("u4").T


@dataclass(frozen=True)
class Snippet:
    target: str
    assembly: str
    expect: object  # changes a State as the instructions should
    prepare: object = None
    wave64: bool = False


class Snippets:
    """Those of one target are compiled together."""

    def __init__(self, exact=False):
        self.all, self.exact = [], exact
        EVERY_SET.append(self)

    def add(self, targets, assembly, expect, prepare=None, wave64=False):
        self.all += [Snippet(each, assembly, expect, prepare, wave64) for each in targets.split()]

    def of(self, targets, assembly, prepare=None):
        return lambda expect: self.add(targets, assembly, expect, prepare)

    def parameters(self):
        return [
            pytest.param(each, id=f"{each.target}{'-wave64' * each.wave64}-{each.assembly}")
            for each in self.all
        ]

    def run(self, snippet):
        """The state before it, and after."""
        alike = [e for e in self.all if (e.target, e.wave64) == (snippet.target, snippet.wave64)]
        assemblies = tuple(each.assembly for each in alike)
        gpu, module = compile_all("snippet", snippet.target, snippet.wave64, self.exact, assemblies)
        lanes, random = 64 if snippet.wave64 else gpu.wave_size, np.random.default_rng(5)
        shapes = (64, lanes), 8, 1024, 1024
        state = State(*(random.integers(1 << 32, size=shape, dtype="u4") for shape in shapes))
        if snippet.prepare:
            snippet.prepare(state, random)
        arrays = [gpu.array(each.T) for each in vars(state).values()]
        module[f"snippet{alike.index(snippet)}"][1, lanes, 4096](*arrays)
        return state, State(*(array.numpy().T for array in arrays))

    def check(self, snippet):
        state, after = self.run(snippet)
        with np.errstate(all="ignore"):
            snippet.expect(state)
        for name, expected in vars(state).items():
            np.testing.assert_array_equal(getattr(after, name), expected, name)


@cache
def compile_all(name, target, wave64, exact, assemblies):
    """A kernel for each, by the macro in the program of that name."""
    lines = (json.dumps(each.replace("; ", "\n")) for each in assemblies)
    source = "\n".join(f"{name.upper()}({name}{n}, {text})" for n, text in enumerate(lines))
    gpu = pumice.Device(target, exact=exact)
    options = ["-O1", "-w", "-fno-gpu-flush-denormals-to-zero", *["-mwavefrontsize64"] * wave64]
    if find_target(target).generation >= Generation.GFX11:
        options += ["-Xclang", "-target-feature", "-Xclang", "+real-true16"]
    if find_target(target).generation >= Generation.GFX125:
        options += ["-Xclang", "-target-feature", "-Xclang", "+bf16-pk-insts"]
    return gpu, gpu.compile((PROGRAMS / f"{name}.hip").read_text() + source, options=options)
