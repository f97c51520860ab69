"""tinygrad on the device that DEV names against tinygrad on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tinygrad import Context, Device, Tensor, nn


def normal(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape).astype("f4")


def mlp(weights, x):
    return (x @ weights[0] + weights[1]).gelu() @ weights[2]


def cnn(weights, x):
    return x.conv2d(weights[0], padding=1).relu().max_pool2d().conv2d(weights[1]).mean((2, 3))


def transformer(weights, x):
    mixing, up, down = weights
    q, k, v = (x.layernorm() @ mixing).reshape(16, 8, 6, 8).transpose(1, 2).chunk(3, 1)
    x = x + q.scaled_dot_product_attention(k, v, is_causal=True).transpose(1, 2).reshape(x.shape)
    return (x + (x.layernorm() @ up).gelu() @ down)[:, -1]


MODELS = {
    mlp: (normal(16, 20), [(20, 64), (64,), (64, 10)]),
    cnn: (normal(16, 3, 8, 8), [(8, 3, 3, 3), (10, 8, 3, 3)]),
    transformer: (normal(16, 8, 16), [(16, 48), (16, 32), (32, 16)]),
}


@Context(TRAINING=1)
def train(model, device):
    inputs, shapes = MODELS[model]
    inputs, labels = (Tensor(each, device) for each in (inputs, np.arange(16, dtype="i4") % 10))
    weights = [Tensor(normal(*shape, scale=0.2), device) for shape in shapes]
    optimizer, losses = nn.optim.SGD(weights, lr=0.05), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(weights, inputs).sparse_categorical_crossentropy(labels).backward()
        losses.append(loss.item())
        optimizer.step()
    assert losses[-1] < losses[0]
    return np.concatenate([losses, *(each.numpy().ravel() for each in weights)])


@pytest.mark.parametrize("model", MODELS)
def test_training(model):
    assert Device.DEFAULT != "CPU"
    assert_allclose(train(model, Device.DEFAULT), train(model, "CPU"), rtol=1e-4, atol=1e-5)
