"""Training steps in JAX, for frameworks.py. Prints a line for each model: its name, the seconds of
a step on the CPU and on the GPU, and the relative difference of the losses."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.tables import best_in_turns, seconds_in, warm_up

jax.config.update("jax_default_matmul_precision", "highest")  # as on the CPU
WIDTH, HEADS, WORDS = 128, 4, 256


def normal(*shape):
    return np.random.default_rng(shape).normal(0, shape[0] ** -0.5, shape).astype("f4")


def mlp(weights, x):
    for weight in weights[:-1]:
        x = jax.nn.gelu(x @ weight)
    return x @ weights[-1]


def transformer(weights, tokens):
    embedding, *layers = weights
    x = embedding[tokens]
    for mixing, up, down in layers:
        mixed = (jax.nn.standardize(x) @ mixing).reshape(*tokens.shape, 3 * HEADS, -1)
        x += jax.nn.dot_product_attention(*jnp.split(mixed, 3, 2), is_causal=True).reshape(x.shape)
        x += jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
    return x @ embedding.T


LAYER = normal(WIDTH, 3 * WIDTH), normal(WIDTH, 4 * WIDTH), normal(4 * WIDTH, WIDTH)
MODELS = {
    mlp: ([normal(784, 256), normal(256, 256), normal(256, 10)], normal(128, 784)),
    transformer: ([normal(WORDS, WIDTH), LAYER, LAYER], np.arange(512).reshape(8, 64) ** 2 % WORDS),
}


@partial(jax.jit, static_argnums=0)
def step(model, weights, inputs):
    def loss(weights):
        return -jax.nn.log_softmax(model(weights, inputs))[..., 0].mean()

    value, slopes = jax.value_and_grad(loss)(weights)
    return value, jax.tree.map(lambda weight, slope: weight - 0.01 * slope, weights, slopes)


def train(model, weights, inputs, steps=4):
    for _ in range(steps):
        loss, weights = step(model, weights, inputs)
    return float(jax.block_until_ready((loss, weights))[0])


for model, start in MODELS.items():
    devices = jax.devices("cpu")[0], jax.devices("rocm")[0]
    runs = [partial(train, model, *jax.device_put(start, each)) for each in devices]
    theirs, ours = (run() for run in runs)
    measures = [partial(seconds_in, run) for run in runs]
    warm_up(measures[1], float(sys.argv[1]))
    times = [each / 4 for each in best_in_turns(measures, 5)]
    print(model.__name__, *times, abs(ours / theirs - 1), flush=True)
