"""rocSOLVER's eigenvalues and singular values against those of the host's LAPACK, through NumPy.

Vectors are not unique, so they are held to their equations, as LAPACK's own tests do.
"""

from functools import partial

import numpy as np

from tests.long.algebra import routines
from tests.long.algebra.calls import on_host
from tests.long.algebra.problem import PREFIXES, adjoint, wide

checks = partial(routines.checks, "rocsolver")
SWEEPS = 100


def some_of(p, values):
    """A kind of range, its bounds by value and by index, and which of the values it holds."""
    kind = p.pick("AVI")
    if len(values) == 1 and "svdx" in p.family:  # an index can miss it: see fidelity.md
        kind = "V"
    first, last = sorted(p.dice.randrange(len(values)) for _ in range(2))
    if kind == "A":
        first, last = 0, len(values) - 1
    ends = [values[0] / 2, values[-1] * 2] if values[0] <= values[-1] else [values[0] * 2, 0]
    between = [ends[0], *(values[:-1] + values[1:]) / 2, ends[1]]
    bounds = *sorted([between[first], between[last + 1]]), first + 1, last + 1
    return kind, bounds, values[first : last + 1]


def jacobi_controls(p):
    """The tolerance, the residual, and the most and the actual sweeps."""
    return 0, p.reals(1), SWEEPS, p.integers(1)


def tridiagonal(p):
    """Its eigenvalues are positive."""
    d, e = p.random(p.n, dtype=p.real) + 4, p.random(p.n - 1, dtype=p.real)
    return d, e, wide(np.diag(d) + np.diag(e, 1) + np.diag(e, -1))


def bidiagonal(p, uplo):
    d, e = p.random(p.n, dtype=p.real) + 3, p.random(p.n - 1, dtype=p.real)
    return d, e, wide(np.diag(d) + np.diag(e, 1 if uplo == "U" else -1))


def lengthened(e):
    """bdsqr, also within gesvd, reads an element beyond a lower bidiagonal's: see fidelity.md."""
    return np.append(e, e.dtype.type(0))


def are_eigenvectors(p, a, values, vectors, metric=None):
    vectors = wide(vectors[:, : len(values)])
    p.agree("A Z", a @ vectors, vectors * values)
    weighted = vectors if metric is None else metric @ vectors
    p.agree("Z' Z", adjoint(vectors) @ weighted, np.eye(len(values)))


def are_singular_vectors(p, a, values, u, vt):
    u, v, k = wide(u), adjoint(wide(vt)), len(values)
    p.agree("A V", a @ v[:, :k], u[:, :k] * values)
    p.agree("U' U", adjoint(u) @ u, np.eye(u.shape[1]))
    p.agree("V' V", adjoint(v) @ v, np.eye(v.shape[1]))


@checks("sterf steqr stedc")
def tridiagonal_spectrum(p):
    d, e, matrix = tridiagonal(p)
    if p.family == "sterf":
        p.run(p.n, d, e)
    else:
        p.run(p.pick("IV"), p.n, d, e, vectors := p.array(np.eye(p.n)))
        are_eigenvectors(p, matrix, d, vectors)
    p.agree("the values", d, np.linalg.eigvalsh(matrix))


@checks("stebz")
def bisection(p):
    d, e, matrix = tridiagonal(p)
    kind, bounds, expected = some_of(p, np.linalg.eigvalsh(matrix))
    count, values, blocks = p.integers(1), p.reals(p.n), [p.integers(p.n), p.integers(p.n)]
    p.run(kind, "E", p.n, *bounds, 0, d, e, count, p.integers(1), values, *blocks)
    p.agree("the values", values[: count[0]], expected)


@checks("stein")
def inverse_iteration(p):
    d, e, matrix = tridiagonal(p)
    count, values, blocks = p.integers(1), p.reals(p.n), [p.integers(p.n), p.integers(p.n)]
    unused, work = [p.real(0), p.real(0), 0, 0], [p.reals(4 * p.n), p.integers(3 * p.n)]
    found = count, p.integers(1), values, *blocks
    on_host(f"{PREFIXES[p.real]}stebz", "A", "B", p.n, *unused, p.real(0), d, e, *found, *work)
    p.run(p.n, d, e, count, values, *blocks, vectors := p.zeros(p.n, p.n), p.integers(p.n))
    are_eigenvectors(p, matrix, values, vectors)


METHODS = ["", "d", "dj", "j", "x", "dx"]


@checks(" ".join(kind + each for kind in ("syev", "heev", "sygv", "hegv") for each in METHODS))
def hermitian_spectrum(p):
    """A generalised problem, of any form, is that of a product of A and B or its inverse."""
    n, method, job, uplo = p.n, p.family[4:], p.pick("VVVN"), p.pick("UL")
    a = p.definite(n)
    form, matrices, product, metric = [], [a], wide(a), None
    if p.family[2] == "g":
        form, matrices = [p.pick([1, 2, 3])], [a, p.definite(n)]
        b = wide(matrices[1])
        inverse = np.linalg.inv(b)
        product, metric = [(inverse @ a, b), (a @ b, b), (b @ a, inverse)][form[0] - 1]
    root = np.eye(n) if metric is None else adjoint(np.linalg.cholesky(metric))
    expected = np.linalg.eigvalsh(root @ product @ np.linalg.inv(root))

    values, vectors = p.reals(n), a
    if method in ("", "d", "dj"):
        p.run(*form, job, uplo, n, *matrices, values, *[p.reals(n)] * (method != "dj"))
    elif method == "j":
        p.run(*form or "A", job, uplo, n, *matrices, *jacobi_controls(p), values)
    else:
        kind, bounds, expected = some_of(p, expected)
        count, vectors = p.integers(1), p.zeros(n, n)
        results = count, values, vectors
        rest = (0, *results, p.integers(n)) if method == "x" else results
        p.run(*form, job, kind, uplo, n, *matrices, *bounds, *rest)
        values = values[: count[0]]
    p.agree("the values", values, expected)
    if job == "V":
        are_eigenvectors(p, product, values, vectors, metric)


@checks("bdsqr")
def bidiagonal_singular_values(p):
    uplo, n = p.pick("UL"), p.n
    d, e, matrix = bidiagonal(p, uplo)
    u, vt, c = p.array(np.eye(n)), p.array(np.eye(n)), p.random(n, p.k)
    original = wide(c)
    p.run(uplo, n, n, n, p.k, d, lengthened(e) if uplo == "L" else e, vt, u, c)
    p.agree("the values", d, np.linalg.svdvals(matrix))
    are_singular_vectors(p, matrix, d, u, vt)
    p.agree("C", c, adjoint(u) @ original)


@checks("bdsvdx")
def some_bidiagonal_singular_values(p):
    uplo, n = p.pick("UL"), p.n
    d, e, matrix = bidiagonal(p, uplo)
    kind, bounds, expected = some_of(p, np.linalg.svdvals(matrix))
    count, values, z, k = p.integers(1), p.reals(n), p.zeros(2 * n, n), len(expected)
    p.run(uplo, "S", kind, n, d, e, *bounds, count, values, z, p.integers(n))
    p.agree("the values", values[: count[0]], expected)
    are_singular_vectors(p, matrix, values[:k], z[:n, :k], z[n:, :k].T)


@checks("gesvd gesdd gesvdj gesvdx")
def singular_values(p):
    m, n, k = p.m, p.n, min(p.m, p.n)
    job, a = p.pick("SSSN" if p.family == "gesvdx" else "ASSN"), p.dominant(m, n)
    original, values = wide(a), p.reals(k)
    expected = np.linalg.svdvals(original)
    u, vt = (p.zeros(m, m), p.zeros(n, n)) if job == "A" else (p.zeros(m, k), p.zeros(k, n))
    if p.family == "gesvd":
        e = p.reals(k - 1)
        p.run(job, job, m, n, a, values, u, vt, lengthened(e) if m < n else e, p.pick("OI"))
    elif p.family == "gesdd":
        p.run(job, job, m, n, a, values, u, vt)
    elif p.family == "gesvdj":
        p.run(job, job, m, n, a, *jacobi_controls(p), values, u, vt)
    else:
        kind, bounds, expected = some_of(p, expected)
        p.run(
            job, job, kind, m, n, a, *bounds, count := p.integers(1), values, u, vt, p.integers(k)
        )
        values, u, vt = values[: count[0]], u[:, : count[0]], vt[: count[0]]
    p.agree("the values", values, expected)
    if job != "N":
        are_singular_vectors(p, original, values, u, vt)
