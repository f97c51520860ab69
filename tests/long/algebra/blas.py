"""rocBLAS against the host's BLAS, or against NumPy where BLAS has no such routine."""

from functools import partial

import numpy as np

from tests.long.algebra import routines
from tests.long.algebra.problem import adjoint, applied, triangle, wide
from tests.long.algebra.routines import BFLOAT16

checks = partial(routines.checks, "rocblas")
DATATYPES = {
    np.float16: 150,
    np.float32: 151,
    np.float64: 152,
    np.int8: 160,
    np.int32: 162,
    BFLOAT16: 168,
}
# The types of the factors, the result and the sums, and the largest factor that keeps all exact.
MIXED_PRODUCTS = [
    (np.float16, np.float16, np.float16, 2),
    (np.float16, np.float16, np.float32, 2),
    (np.float16, np.float32, np.float32, 100),
    (BFLOAT16, BFLOAT16, np.float32, 1),
    (BFLOAT16, np.float32, np.float32, 100),
    (np.int8, np.int32, np.int32, 127),
    (np.float32, np.float32, np.float32, 100),
    (np.float64, np.float64, np.float64, 100_000),
]


def encoded(values, dtype):
    if dtype is BFLOAT16:  # to the nearest, ties to even
        bits = np.asarray(values, np.float32).view(np.uint32)
        values = bits + 0x7FFF + (bits >> 16 & 1) >> 16
    return np.array(values, dtype, order="F")


def decoded(array):
    return (array.astype(np.uint32) << 16).view(np.float32) if array.dtype == BFLOAT16 else array


def whole(p, limit, *shape):
    """Narrow types get whole numbers, so that their sums are exact."""
    return p.generator.integers(-limit, limit + 1, shape)


def before(operation, rows, columns):
    """The shape that the operation turns into this one."""
    return (rows, columns) if operation == "N" else (columns, rows)


def packed(uplo, matrix):
    return matrix.T[(np.tril_indices if uplo == "U" else np.triu_indices)(len(matrix))]


def stored(p, uplo, matrix):
    """As the family's second letter asks: packed, a band with its width, or in full."""
    if p.family[1] == "p":
        return [], packed(uplo, matrix)
    if p.family[1] == "b":
        width = p.dice.randrange(p.n)
        band = p.small(width + 1, p.n)
        band[width if uplo == "U" else 0] = matrix.diagonal()
        return [width], band
    return [], matrix


def with_triangle(uplo, inside, outside):
    return np.where(triangle(uplo, np.ones(outside.shape)), inside, outside)


# Level 1


@checks("scal")
def scale(p):
    p.compare(p.n, p.scalar("alpha"), p.vector(p.n))


@checks("copy swap")
def move(p):
    p.compare(p.n, p.vector(p.n), p.vector(p.n))


@checks("axpy")
def axpy(p):
    if p.dtype is not np.float16:
        p.compare(p.n, p.scalar("alpha"), p.vector(p.n), p.vector(p.n))
        return
    x, y = whole(p, 100, 2, p.n)
    result = encoded(y, p.dtype)
    p.run(p.n, p.dtype(3), encoded(x, p.dtype), result)
    p.equal("y", result, 3 * x + y)


@checks("dot dotu dotc")
def dot(p):
    result = p.zeros(1)
    if p.dtype in (np.float16, BFLOAT16):
        x, y = whole(p, 2, 2, p.n)
        p.run(p.n, encoded(x, p.dtype), encoded(y, p.dtype), result)
        p.equal("the result", decoded(result), x @ y)
        return
    x, y = p.vector(p.n), p.vector(p.n)
    p.run(p.n, x, y, result)
    product = np.vdot if p.family == "dotc" else np.dot
    p.agree("the result", result[0], product(wide(x.values), wide(y.values)))


@checks("asum nrm2 amax amin")
def reduce(p):
    x = p.vector(p.n)
    sizes = abs(x.values.real) + abs(x.values.imag)
    result, expected = {
        "asum": (p.reals(1), wide(sizes).sum()),
        "nrm2": (p.reals(1), np.linalg.norm(wide(x.values))),
        "amax": (p.integers(1), sizes.argmax() + 1),
        "amin": (p.integers(1), sizes.argmin() + 1),
    }[p.family]
    p.run(p.n, x, result)
    p.agree("the result", result[0], expected)


@checks("rot")
def rotate(p):
    p.compare(p.n, p.vector(p.n), p.vector(p.n), p.scalar("c"), p.scalar("s"))


@checks("rotm")
def rotate_modified(p):
    p.compare(p.n, p.vector(p.n), p.vector(p.n), p.array([p.pick([-1, 0, 1]), *p.random(4)]))


@checks("rotg")
def make_rotation(p):
    p.compare(p.random(1), p.random(1), p.reals(1), p.zeros(1))


@checks("rotmg")
def make_modified_rotation(p):
    p.compare(p.random(1) + 2, p.random(1) + 2, p.random(1), p.random(1), p.zeros(5))


# Level 2


@checks("gemv gbmv")
def general_times_vector(p):
    operation, widths, matrix = p.pick("NTC"), [], p.random(p.m, p.n)
    if p.family == "gbmv":
        widths = [p.dice.randrange(p.m), p.dice.randrange(p.n)]
        matrix = p.random(sum(widths) + 1, p.n)
    y, x = map(p.vector, before(operation, p.m, p.n))
    p.compare(operation, p.m, p.n, *widths, p.scalar("alpha"), matrix, x, p.scalar("beta"), y)


@checks("symv hemv sbmv hbmv spmv hpmv")
def symmetric_times_vector(p):
    uplo, x, y = p.pick("UL"), p.vector(p.n), p.vector(p.n)
    width, matrix = stored(p, uplo, p.hermitian(p.n))
    p.compare(uplo, p.n, *width, p.scalar("alpha"), matrix, x, p.scalar("beta"), y)


@checks("trmv tbmv tpmv trsv tbsv tpsv")
def triangle_and_vector(p):
    uplo = p.pick("UL")
    width, matrix = stored(p, uplo, p.dominant(p.n, p.n))
    p.compare(uplo, p.pick("NTC"), p.pick("NU"), p.n, *width, matrix, p.vector(p.n))


@checks("ger geru gerc")
def general_update(p):
    p.compare(p.m, p.n, p.scalar("alpha"), p.vector(p.m), p.vector(p.n), p.random(p.m, p.n))


@checks("syr her spr hpr her2 spr2 hpr2")
def symmetric_update(p):
    uplo = p.pick("UL")
    vectors = [p.vector(p.n) for _ in range(1 + p.family.endswith("2"))]
    p.compare(uplo, p.n, p.scalar("alpha"), *vectors, stored(p, uplo, p.hermitian(p.n))[1])


@checks("syr2")
def symmetric_update_of_rank_two(p):
    uplo, alpha, a = p.pick("UL"), p.scalar("alpha"), p.random(p.n, p.n)
    x, y = p.vector(p.n), p.vector(p.n)
    update = alpha * np.outer(wide(x.values), wide(y.values))
    expected = a + triangle(uplo, update + update.T)
    p.run(uplo, p.n, alpha, x, y, a)
    p.agree("A", a, expected)


# Level 3


def exact_product(p, factors, result, sums, limit):
    first, second = p.pick("NT"), p.pick("NT")
    a, b = whole(p, limit, p.m, p.k), whole(p, limit, p.k, p.n)
    if factors is not np.int8:  # RDNA 3 adds products exactly only if none is negative
        signs = p.generator.choice([-1, 1], p.k)
        a, b = abs(a) * signs, abs(b) * signs[:, None]
    a, b = applied(first, a), applied(second, b)
    c = whole(p, limit, p.m, p.n)
    expected = 2 * applied(first, wide(a)) @ applied(second, wide(b)) - c
    a, b, c = encoded(a, factors), encoded(b, factors), encoded(c, result)
    problem = first, second, p.m, p.n, p.k, sums(2)
    if p.family == "gemm":
        p.run(*problem, a, b, sums(-1), d := c)
    else:
        d = np.zeros_like(c)
        given, made = DATATYPES[factors], DATATYPES[result]
        p.run(*problem, a, given, b, given, sums(-1), c, made, d, made, DATATYPES[sums], 0, 0, 0)
    p.equal("the product", decoded(d), decoded(encoded(expected, result)))


@checks("gemm_ex")
def mixed_products(p):
    for types in MIXED_PRODUCTS:
        exact_product(p, *types)


@checks("gemm")
def product(p):
    if p.dtype is np.float16:
        exact_product(p, *MIXED_PRODUCTS[0])
        return
    first, second = p.pick("NTC"), p.pick("NTC")
    a, b = p.random(*before(first, p.m, p.k)), p.random(*before(second, p.k, p.n))
    beta = p.pick([p.scalar("beta"), p.dtype(0)])
    p.compare(first, second, p.m, p.n, p.k, p.scalar("alpha"), a, b, beta, p.random(p.m, p.n))


@checks("gemmt")
def triangle_of_a_product(p):
    uplo, first, second = p.pick("UL"), p.pick("NTC"), p.pick("NTC")
    a, b = p.random(*before(first, p.n, p.k)), p.random(*before(second, p.k, p.n))
    alpha, beta, c = p.scalar("alpha"), p.scalar("beta"), p.random(p.n, p.n)
    expected = with_triangle(
        uplo, alpha * applied(first, wide(a)) @ applied(second, b) + beta * c, c
    )
    p.run(uplo, first, second, p.n, p.k, alpha, a, b, beta, c)
    p.agree("C", c, expected)


@checks("symm hemm")
def symmetric_product(p):
    side, b, c = p.pick("LR"), p.random(p.m, p.n), p.random(p.m, p.n)
    a = p.hermitian(p.m if side == "L" else p.n)
    p.compare(side, p.pick("UL"), p.m, p.n, p.scalar("alpha"), a, b, p.scalar("beta"), c)


@checks("syrk herk syr2k her2k syrkx herkx")
def update_of_rank_k(p):
    uplo, operation = p.pick("UL"), p.pick("NC" if p.family[0] == "h" else "NT")
    a, b = (p.random(*before(operation, p.n, p.k)) for _ in "ab")
    alpha, beta, c = p.scalar("alpha"), p.scalar("beta"), p.hermitian(p.n)
    if not p.family.endswith("x"):
        p.compare(uplo, operation, p.n, p.k, alpha, *[a, b][: 1 + ("2" in p.family)], beta, c)
        return
    # The caller promises that the product is symmetric or Hermitian.
    alpha, left = p.dtype(alpha.real), applied(operation, wide(a))
    update = left @ (adjoint(left) if p.family == "herkx" else left.T)
    expected = with_triangle(uplo, 2 * alpha * update + beta * c, c)
    p.run(uplo, operation, p.n, p.k, alpha, a, 2 * a, beta, c)
    p.agree("C", c, expected)


@checks("trsm trmm")
def triangle_and_matrix(p):
    side, b = p.pick("LR"), p.random(p.m, p.n)
    a = p.dominant(*[p.m if side == "L" else p.n] * 2)
    arguments = side, p.pick("UL"), p.pick("NTC"), p.pick("NU"), p.m, p.n, p.scalar("alpha"), a, b
    if p.family == "trsm":
        p.compare(*arguments)
        return
    p.run(*arguments, c := p.zeros(p.m, p.n))
    p.host("trmm", *arguments)
    p.agree("C", c, b)


@checks("trtri")
def invert_triangle(p):
    uplo, diagonal, a, inverse = p.pick("UL"), p.pick("NU"), p.dominant(p.n, p.n), p.zeros(p.n, p.n)
    if diagonal == "U":
        np.fill_diagonal(a, 1)
    p.run(uplo, diagonal, p.n, a, inverse)
    p.agree("the inverse", inverse, np.linalg.inv(triangle(uplo, wide(a))))


@checks("geam")
def add(p):
    first, second, alpha, beta = p.pick("NTC"), p.pick("NTC"), p.scalar("alpha"), p.scalar("beta")
    a, b = p.random(*before(first, p.m, p.n)), p.random(*before(second, p.m, p.n))
    p.run(first, second, p.m, p.n, alpha, a, beta, b, c := p.zeros(p.m, p.n))
    p.agree("C", c, alpha * applied(first, wide(a)) + beta * applied(second, wide(b)))


@checks("dgmm")
def diagonal_product(p):
    side, a = p.pick("LR"), p.random(p.m, p.n)
    x = p.vector(p.m if side == "L" else p.n)
    p.run(side, p.m, p.n, a, x, c := p.zeros(p.m, p.n))
    p.agree("C", c, wide(a) * (x.values[:, None] if side == "L" else x.values))
