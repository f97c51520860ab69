"""rocSOLVER's factorisations, solvers and reflectors against the host's LAPACK."""

from functools import partial

import numpy as np

from tests.long.algebra import routines
from tests.long.algebra.calls import Vector
from tests.long.algebra.problem import adjoint, triangle, wide

checks = partial(routines.checks, "rocsolver")
PANEL = 8


def permuted(p, m, n):
    """A matrix that needs pivoting, and leaves no doubt about the pivots. They grow, since
    rocSOLVER can overlook one that is smaller than the one before: see fidelity.md."""
    matrix = p.small(m, n)
    np.fill_diagonal(matrix, 8 + np.arange(min(m, n)) / 2)
    return p.array(p.generator.permutation(matrix))


def lu(p, matrix):
    pivots = p.integers(min(matrix.shape))
    p.host("getrf", *matrix.shape, matrix, pivots)
    return matrix, pivots


def cholesky(p, uplo):
    matrix = p.definite(p.n)
    p.host("potrf", uplo, p.n, matrix)
    return matrix


def indefinite(p):
    """A symmetric matrix with clear pivots: half are on the diagonal, and half come in pairs."""
    order, large = p.generator.permutation(p.n), 8 * np.eye(p.n)
    for pair in zip(order[::4], order[1::4], strict=False):
        large[np.ix_(pair, pair)] = [[0, 8], [8, 0]]
    small = p.small(p.n, p.n)
    return p.array(large + (small + small.T) / 2)


# Linear systems


@checks("getrf getf2")
def factor_lu(p):
    p.compare(p.m, p.n, permuted(p, p.m, p.n), p.integers(min(p.m, p.n)))


@checks("getrf_npvt getf2_npvt")
def factor_lu_without_pivots(p):
    a = p.dominant(p.m, p.n)
    expected, _ = lu(p, p.array(a))
    p.run(p.m, p.n, a)
    p.agree("A", a, expected)


@checks("getrs")
def solve_with_lu(p):
    p.compare(p.pick("NTC"), p.n, p.k, *lu(p, permuted(p, p.n, p.n)), p.random(p.n, p.k))


@checks("gesv")
def solve(p):
    p.compare(p.n, p.k, permuted(p, p.n, p.n), p.integers(p.n), p.random(p.n, p.k))


@checks("getri getri_npvt getri_outofplace getri_npvt_outofplace")
def invert_with_lu(p):
    has_pivots = "npvt" not in p.family
    a = permuted(p, p.n, p.n) if has_pivots else p.dominant(p.n, p.n)
    original = wide(a)
    results = [p.zeros(p.n, p.n)] * ("outofplace" in p.family)
    p.run(p.n, *lu(p, a)[: 1 + has_pivots], *results)
    p.agree("A X", original @ [a, *results][-1], np.eye(p.n))


@checks("laswp")
def swap_rows(p):
    pivots = p.array(p.generator.integers(p.m, size=p.m) + 1, np.int32).view(Vector)
    p.compare(p.n, p.random(p.m, p.n), 1, p.m, pivots)


@checks("potrf potf2 lauum")
def factor_cholesky(p):
    p.compare(p.pick("UL"), p.n, p.definite(p.n))


@checks("potrs posv")
def solve_with_cholesky(p):
    uplo = p.pick("UL")
    a = cholesky(p, uplo) if p.family == "potrs" else p.definite(p.n)
    p.compare(uplo, p.n, p.k, a, p.random(p.n, p.k))


@checks("potri")
def invert_with_cholesky(p):
    uplo = p.pick("UL")
    p.compare(uplo, p.n, cholesky(p, uplo))


@checks("trtri")
def invert_triangle(p):
    p.compare(p.pick("UL"), p.pick("NU"), p.n, p.dominant(p.n, p.n))


@checks("sytrf sytf2")
def factor_indefinite(p):
    p.compare(p.pick("UL"), p.n, indefinite(p), p.integers(p.n))


@checks("lasyf")
def factor_indefinite_panel(p):
    p.compare(p.pick("UL"), p.n, min(p.n, PANEL), p.integers(1), indefinite(p), p.integers(p.n))


@checks("gels")
def least_squares(p):
    b = p.random(max(p.m, p.n), p.k)
    p.compare(p.pick_adjoint(), p.m, p.n, p.k, p.dominant(p.m, p.n), b)


@checks("geblttrf_npvt geblttrs_npvt")
def block_tridiagonal(p):
    """Two blocks on the diagonal."""
    n, whole = p.n, p.dominant(2 * p.n, 2 * p.n)
    (first, above), (below, second) = (np.hsplit(each, 2) for each in np.vsplit(wide(whole), 2))
    upper = np.linalg.solve(first, above)
    lower = np.hstack([lu(p, p.array(each))[0] for each in (first, second - below @ upper)])
    if p.family == "geblttrf_npvt":
        b, c = p.array(np.hstack([first, second])), p.array(above)
        p.run(n, 2, p.array(below), b, c)
        p.agree("B", b, lower)
        p.agree("C", c, upper)
    else:
        sides = p.random(2 * n, 3)
        x = p.array(np.hstack(np.vsplit(sides, 2)))
        p.run(n, 2, 3, p.array(below), p.array(lower), p.array(upper), x)
        p.agree("X", np.vstack(np.hsplit(x, 2)), np.linalg.solve(wide(whole), sides))


# Reflectors and rotations

KINDS = {"2r": "qr", "l2": "lq", "2l": "ql"}  # the names of the unblocked routines


def for_reflectors(p, kind, m, n):
    """QL and RQ start from the last row and column."""
    matrix = p.dominant(m, n)
    return p.array(matrix[::-1, ::-1]) if kind in ("ql", "rq") else matrix


def reflectors(p, order, count):
    """Those that a routine such as orgqr or unml2 takes."""
    kind = KINDS.get(p.family[3:], p.family[3:])
    shape = (count, order) if kind == "lq" else (order, count)
    matrix, tau = for_reflectors(p, kind, *shape), p.zeros(count)
    p.host(f"ge{kind}f", *shape, matrix, tau)
    return matrix, tau


def bidiagonal_reflectors(p, which, order, other):
    """Those of Q, for a matrix with `order` rows, or those of P, for one with as many columns."""
    shape, count = (order, other) if which == "Q" else (other, order), min(order, other)
    matrix, tau = p.dominant(*shape), {"Q": p.zeros(count), "P": p.zeros(count)}
    p.host("gebrd", *shape, matrix, p.reals(count), p.reals(count), *tau.values())
    return p.array(matrix[:, :count] if which == "Q" else matrix[:count]), tau[which]


def tridiagonal_reflectors(p, uplo, order):
    matrix, tau = p.hermitian(order), p.zeros(order - 1)
    family = "hetrd" if p.is_complex else "sytrd"
    p.host(family, uplo, order, matrix, p.reals(order), p.reals(order), tau)
    return matrix, tau


@checks("geqrf geqr2 gelqf gelq2 geqlf geql2 gerqf gerq2")
def factor_orthogonal(p):
    p.compare(p.m, p.n, for_reflectors(p, p.family[2:4], p.m, p.n), p.zeros(min(p.m, p.n)))


@checks("orgqr org2r orglq orgl2 orgql org2l ungqr ung2r unglq ungl2 ungql ung2l")
def generate(p):
    matrix, tau = reflectors(p, max(p.m, p.n), min(p.m, p.n))
    p.compare(*matrix.shape, len(tau), matrix, tau)


@checks("ormqr orm2r ormlq orml2 ormql orm2l unmqr unm2r unmlq unml2 unmql unm2l")
def multiply(p):
    side = p.pick("LR")
    order = p.m if side == "L" else p.n
    matrix, tau = reflectors(p, order, min(order, p.k))
    p.compare(side, p.pick_adjoint(), p.m, p.n, len(tau), matrix, tau, p.random(p.m, p.n))


@checks("orgbr ungbr")
def generate_from_bidiagonal(p):
    which = p.pick("QP")
    matrix, tau = bidiagonal_reflectors(p, which, p.n, p.k)
    p.compare(which, *matrix.shape, p.k, matrix, tau)


@checks("ormbr unmbr")
def multiply_from_bidiagonal(p):
    which, side = p.pick("QP"), p.pick("LR")
    factored = bidiagonal_reflectors(p, which, p.m if side == "L" else p.n, p.k)
    p.compare(which, side, p.pick_adjoint(), p.m, p.n, p.k, *factored, p.random(p.m, p.n))


@checks("orgtr ungtr")
def generate_from_tridiagonal(p):
    uplo = p.pick("UL")
    p.compare(uplo, p.n, *tridiagonal_reflectors(p, uplo, p.n))


@checks("ormtr unmtr")
def multiply_from_tridiagonal(p):
    side, uplo = p.pick("LR"), p.pick("UL")
    factored = tridiagonal_reflectors(p, uplo, p.m if side == "L" else p.n)
    p.compare(side, uplo, p.pick_adjoint(), p.m, p.n, *factored, p.random(p.m, p.n))


@checks("lacgv")
def conjugate(p):
    p.compare(p.n, p.vector(p.n))


@checks("larfg")
def make_reflector(p):
    p.compare(p.n, p.random(1), p.vector(p.n - 1), p.zeros(1))


@checks("larf")
def reflect(p):
    side = p.pick("LR")
    p.compare(
        side, p.m, p.n, p.vector(p.m if side == "L" else p.n), p.random(1), p.random(p.m, p.n)
    )


@checks("larft larfb")
def block_reflector(p):
    side, direction, storage = p.pick("LR"), p.pick("FB"), p.pick("CR")
    order = p.m if side == "L" else p.n
    k = min(order, p.k)
    v = p.small(order, k) if storage == "C" else p.small(k, order)
    if p.family == "larft":
        p.compare(direction, storage, order, k, v, p.random(k), p.zeros(k, k))
    else:
        t = p.array(triangle("U" if direction == "F" else "L", p.small(k, k)))
        p.compare(side, p.pick_adjoint(), direction, storage, p.m, p.n, k, v, t, p.random(p.m, p.n))


@checks("lasr")
def rotate(p):
    side = p.pick("LR")
    angles = 3 * p.random((p.m if side == "L" else p.n) - 1, dtype=p.real)
    options = side, p.pick("VTB"), p.pick("FB")
    p.compare(*options, p.m, p.n, np.cos(angles), np.sin(angles), p.random(p.m, p.n))


# Reductions. Only a product is compared, since their later steps magnify rounding in the earlier.


@checks("gebrd gebd2")
def bidiagonalise(p):
    m, n, k = p.m, p.n, min(p.m, p.n)
    a = p.small(m, n)
    original, d, e, tau_q, tau_p = wide(a), p.reals(k), p.reals(k - 1), p.zeros(k), p.zeros(k)
    p.run(m, n, a, d, e, tau_q, tau_p)
    left, right = p.array(a[:, :k]), p.array(a[:k])
    p.host("orgbr", "Q", m, k, n, left, tau_q)
    p.host("orgbr", "P", k, n, m, right, tau_p)
    p.agree("Q B P'", wide(left) @ (np.diag(d) + np.diag(e, 1 if m >= n else -1)) @ right, original)


@checks("sytrd sytd2 hetrd hetd2")
def tridiagonalise(p):
    uplo, a = p.pick("UL"), p.hermitian(p.n)
    original, d, e, tau = wide(a), p.reals(p.n), p.reals(p.n - 1), p.zeros(p.n - 1)
    p.run(uplo, p.n, a, d, e, tau)
    p.host("orgtr", uplo, p.n, a, tau)
    p.agree(
        "Q T Q'", wide(a) @ (np.diag(d) + np.diag(e, 1) + np.diag(e, -1)) @ adjoint(a), original
    )


@checks("labrd")
def bidiagonalise_panel(p):
    k = min(p.m // 2, p.n // 2, PANEL)
    results = p.reals(k), p.reals(k), p.zeros(k), p.zeros(k), p.zeros(p.m, k), p.zeros(p.n, k)
    p.compare(p.m, p.n, k, p.small(p.m, p.n), *results)


@checks("latrd")
def tridiagonalise_panel(p):
    k = min(p.n // 2, PANEL)
    results = p.reals(p.n - 1), p.zeros(p.n - 1), p.zeros(p.n, k)
    p.compare(p.pick("UL"), p.n, k, p.hermitian(p.n), *results)


@checks("sygst sygs2 hegst hegs2")
def standardise(p):
    uplo = p.pick("UL")
    p.compare(p.pick([1, 2, 3]), uplo, p.n, p.hermitian(p.n), cholesky(p, uplo))
