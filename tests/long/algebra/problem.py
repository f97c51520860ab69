"""One case: a routine, a size, the random data for it, and what counts as agreement."""

import random

import numpy as np

from tests.long.algebra.calls import Vector, on_host
from tests.long.algebra.routines import NUMBERS

THRESHOLD = 30  # in units of n * epsilon, as in LAPACK's own tests
PREFIXES = {np.float32: "s", np.float64: "d", np.complex64: "c", np.complex128: "z"}


def wide(array):
    return np.asarray(array).astype(np.result_type(array, np.float64))


def adjoint(matrix):
    return matrix.conj().T


def applied(operation, matrix):
    return {"N": matrix, "T": matrix.T, "C": adjoint(matrix)}[operation]


def triangle(uplo, matrix):
    return (np.triu if uplo == "U" else np.tril)(matrix)


class Problem:
    """`n` is the size, and `m` and `k` are within one of it."""

    def __init__(self, gpu, routine, size, seed):
        self.gpu, self.routine, self.family = gpu, routine, routine.family
        self.dice = random.Random(f"{routine.plain_name} {size} {seed}")
        self.generator = np.random.default_rng(self.dice.getrandbits(64))
        self.dtype = routine.dtype or np.float32
        self.real = type(self.dtype(0).real)
        self.is_complex = self.dtype != self.real
        self.n = size
        self.m, self.k = (max(1, size + self.dice.choice([-1, 0, 0, 1])) for _ in "mk")
        self.arguments, self.worst = (), 0.0

    def pick(self, choices):
        return self.dice.choice(choices)

    def pick_adjoint(self):
        """No operation, or the one that inverts a unitary matrix."""
        return self.pick("NC" if self.is_complex else "NT")

    def zeros(self, *shape, dtype=None):
        return np.zeros(shape, dtype or self.dtype, "F")

    def reals(self, count):
        return self.zeros(count, dtype=self.real)

    def integers(self, count):
        return self.zeros(count, dtype=np.int32)

    def array(self, values, dtype=None):
        return np.array(values, dtype or self.dtype, order="F")

    def random(self, *shape, dtype=None):
        real, imaginary = self.generator.uniform(-1, 1, (2, *shape))
        is_complex = np.iscomplexobj((dtype or self.dtype)(0))
        return self.array(real + 1j * imaginary if is_complex else real, dtype)

    def scalar(self, name):
        """Of the type that the parameter has."""
        (kind,) = (each.type for each in self.routine.parameters if each.name == name)
        return self.random(1, dtype=NUMBERS[kind])[0]

    def vector(self, count):
        increment = self.pick([1, 1, 2])
        vector = self.random(max(0, 1 + (count - 1) * increment)).view(Vector)
        vector.increment = increment
        return vector

    def small(self, m, n):
        """A matrix whose norm is below 2."""
        return self.array(self.random(m, n) / np.sqrt(max(m, n)))

    def dominant(self, m, n):
        """A matrix that is well conditioned, as are its triangles, and needs no pivoting."""
        return self.array(self.small(m, n) + 3 * np.eye(m, n))

    def hermitian(self, n, shift=0):
        matrix = self.small(n, n)
        return self.array((matrix + adjoint(matrix)) / 2 + shift * np.eye(n))

    def definite(self, n):
        return self.hermitian(n, shift=3)

    def run(self, *arguments):
        self.arguments = arguments
        self.gpu.call(self.routine, *arguments)

    def host(self, family, *arguments):
        """Names are those of the real routines."""
        if self.is_complex and family.startswith("or"):
            family = "un" + family[2:]
        on_host(PREFIXES[self.dtype] + family, *arguments)

    def compare(self, *arguments):
        """Holds every array against what the host's routine of the same name leaves in it."""
        copies = [each.copy("F") if isinstance(each, np.ndarray) else each for each in arguments]
        on_host(self.routine.plain_name, *copies)
        self.run(*arguments)
        for number, (ours, theirs) in enumerate(zip(arguments, copies, strict=True)):
            if isinstance(ours, np.ndarray):
                self.agree(f"argument {number}", ours, theirs)

    def agree(self, what, ours, expected):
        assert np.shape(ours) == np.shape(expected), f"{what} has the shape {np.shape(ours)}"
        if np.asarray(ours).dtype.kind == "i":
            self.equal(what, ours, expected)
            return
        scale = np.abs(wide(expected)).max(initial=1) * max(self.m, self.n, self.k)
        error = np.abs(wide(ours) - wide(expected)).max(initial=0)
        ratio = error / scale / np.finfo(self.real).eps
        assert ratio < THRESHOLD, f"{what} is off by {error:.2g}, or {ratio:.3g} n epsilon"
        self.worst = max(self.worst, ratio)

    def equal(self, what, ours, expected):
        wrong = np.count_nonzero(ours != expected)
        assert not wrong, f"{what} differs in {wrong} of {np.size(ours)} places"

    def describe(self):
        """The arguments of the latest call."""
        return " ".join(
            f"[{'x'.join(map(str, each.shape))}]" if isinstance(each, np.ndarray) else str(each)
            for each in self.arguments
        )
