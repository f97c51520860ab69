"""JAX on its GPUs against JAX on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas, sparse
from jax.experimental.pallas import triton
from numpy.testing import assert_allclose, assert_array_equal

jax.config.update("jax_default_matmul_precision", "highest")  # or gfx942 rounds to TF32
GPUS, (CPU, *_) = jax.devices("rocm"), jax.devices("cpu")


def normal(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape).astype("f4")


def on(device, function, *arguments):
    with jax.default_device(device):
        results = jax.jit(function)(*arguments)
    assert all(each.device == device for each in jax.tree.leaves(results))
    return jax.device_get(results)


def assert_agrees(function, *arguments, tolerance=1e-4):
    ours, theirs = (on(device, function, *arguments) for device in (GPUS[0], CPU))
    jax.tree.map(lambda *pair: assert_allclose(*pair, tolerance, tolerance, False), ours, theirs)


def mlp(weights, x):
    return jax.nn.gelu(x @ weights[0] + weights[1]) @ weights[2]


def cnn(weights, x):
    features = jax.nn.relu(jax.lax.conv(x, weights[0], (1, 1), "SAME"))
    pooled = jax.lax.reduce_window(
        features, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"
    )
    return jax.lax.conv(pooled, weights[1], (2, 2), "VALID").mean((2, 3))


def transformer(weights, tokens):
    embedding, mixing, up, down = weights
    x = embedding[tokens]
    q, k, v = jnp.split((jax.nn.standardize(x) @ mixing).reshape(*tokens.shape, 6, 16), 3, 2)
    x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    x += jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
    return (x @ embedding.T)[:, -1]


MODELS = {
    mlp: (normal(16, 20), [(20, 64), (64,), (64, 10)]),
    cnn: (normal(16, 3, 12, 12), [(8, 3, 3, 3), (10, 8, 3, 3)]),
    transformer: (
        np.arange(128).reshape(16, 8) ** 2 % 23,
        [(23, 32), (32, 96), (32, 64), (64, 32)],
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_training(model):
    inputs, shapes = MODELS[model]

    def loss(weights, inputs):
        return -jax.nn.log_softmax(model(weights, inputs))[np.arange(16), np.arange(16) % 10].mean()

    def step(weights, inputs):
        value, gradients = jax.value_and_grad(loss)(weights, inputs)
        return value, jax.tree.map(lambda weight, slope: weight - 0.05 * slope, weights, gradients)

    def train(device):
        weights, losses = [normal(*shape, scale=0.2) for shape in shapes], []
        for _ in range(4):
            value, weights = on(device, step, weights, inputs)
            losses.append(value)
        assert losses[-1] < losses[0]
        return np.concatenate([losses, *map(np.ravel, weights)])

    assert_allclose(train(GPUS[0]), train(CPU), rtol=1e-4, atol=1e-5)


def test_linear_algebra():
    def solve(a, b):
        positive = a @ a.T / len(a) + jnp.eye(len(a))
        return {
            "solve": jnp.linalg.solve(positive, b),
            "cholesky": jnp.linalg.cholesky(positive),
            "qr": jnp.abs(jnp.linalg.qr(a)[1]),
            "eigenvalues": jnp.linalg.eigvalsh(positive),
            "singular values": jnp.linalg.svd(a, compute_uv=False),
        }

    assert_agrees(solve, normal(24, 24), normal(24, 3))


def test_fft():
    assert_agrees(lambda x, y: (jnp.fft.fft(x), jnp.fft.rfft2(y)), normal(3, 100), normal(16, 24))


def test_sorting():
    def order(x):
        return jnp.sort(x), jnp.argsort(x[0]), jax.lax.top_k(x, 5)

    assert_agrees(order, normal(3, 3000), tolerance=0)


def test_sparse_products():
    dense = np.where(normal(40, 50) > 1, normal(40, 50), 0)
    with jax.default_device(CPU):
        matrix = jax.device_get(sparse.CSR.fromdense(dense))
    assert_agrees(lambda a, x: (a @ x, a @ x[:, 0]), matrix, normal(50, 7))


def test_pallas():
    def kernel(x, out):
        out[...] = 2 * x[...] + pallas.program_id(0)

    x, block = normal(4, 64), pallas.BlockSpec((1, 64), lambda row: (row, 0))
    call = pallas.pallas_call(
        kernel,
        x,
        grid=4,
        in_specs=[block],
        out_specs=block,
        compiler_params=triton.CompilerParams(),
    )
    assert_array_equal(on(GPUS[0], call, x), 2 * x + np.arange(4, dtype="f4")[:, None])


def test_psum_over_two_gpus():
    x = normal(2, 1000)
    total = jax.pmap(lambda part: jax.lax.psum(part, "gpus"), "gpus", devices=GPUS[:2])(x)
    assert len(total.devices()) == 2
    assert_array_equal(total, [x[0] + x[1]] * 2)
