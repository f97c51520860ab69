"""Trains a small convolutional network, and prints its losses and weights as JSON."""

import json

import numpy as np
from tinygrad import Context, Tensor, nn

random = np.random.default_rng(1)
images = random.normal(size=(32, 1, 8, 8)).astype("f4")
labels = images.reshape(32, 4, 16).sum(2).argmax(1).astype("i4")
filters, dense = (
    Tensor(random.normal(0, 0.2, shape).astype("f4")) for shape in [(4, 1, 3, 3), (36, 4)]
)
optimizer, losses = nn.optim.SGD([filters, dense], lr=0.1, momentum=0.9), []
with Context(TRAINING=1):
    for _ in range(10):
        features = Tensor(images).conv2d(filters).relu().max_pool2d().flatten(1)
        loss = (features @ dense).sparse_categorical_crossentropy(Tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        losses.append(loss.item())
        optimizer.step()
print(json.dumps({"losses": losses, "weights": filters.flatten().cat(dense.flatten()).tolist()}))
