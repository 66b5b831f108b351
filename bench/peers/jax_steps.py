"""The dense networks of steps.cpp, from the same numbers, as one jitted JAX step each.

Usage: jax_steps.py THREADS [NETWORK...]
"""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

# JAX uses every core that it has when it starts.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax import Array  # noqa: E402

Layer = tuple[Array, Array]
Moments = tuple[Array, ...]


class Source:
    """The generator of side_by_side.hpp."""

    def __init__(self) -> None:
        self.state = np.uint64(1)

    def fractions(self, shape: tuple[int, ...]) -> Any:
        # n steps of x -> a x + c give a^n x + c (1 + a + ... + a^(n-1)), all modulo 2^64.
        powers = np.cumprod(np.full(math.prod(shape), 6364136223846793005, np.uint64))
        sums = np.cumsum(powers) - powers + np.uint64(1)
        states = powers * self.state + sums * np.uint64(1442695040888963407)
        self.state = states[-1]
        return (states >> np.uint64(40)).reshape(shape) / 2**24

    def uniform(self, *shape: int, fan_in: int = 1) -> Array:
        return jnp.asarray((2 * self.fractions(shape) - 1) / math.sqrt(fan_in), jnp.float32)

    def labels(self, count: int, classes: int) -> Array:
        return jnp.asarray((self.fractions((count,)) * classes).astype(np.int32))

    def dense(self, inputs: int, outputs: int) -> Layer:
        return self.uniform(outputs, inputs, fan_in=inputs).T, self.uniform(outputs, fan_in=inputs)


class Network(NamedTuple):
    layers: list[Layer]
    forward: Callable[[list[Layer], Array], Array]
    make_input: Callable[[], Array]
    classes: int


def affine(x: Array, layer: Layer) -> Array:
    return x @ layer[0] + layer[1]


def mlp(batch: int, widths: list[int], source: Source) -> Network:
    def forward(layers: list[Layer], x: Array) -> Array:
        for layer in layers[:-1]:
            x = jax.nn.relu(affine(x, layer))
        return affine(x, layers[-1])

    layers = [source.dense(a, b) for a, b in pairwise(widths)]
    return Network(layers, forward, lambda: source.uniform(batch, widths[0]), widths[-1])


def cnn(source: Source) -> Network:
    """With channels last, which is JAX's faster layout."""

    def conv(inputs: int, outputs: int) -> Layer:
        weight = source.uniform(outputs, inputs, 3, 3, fan_in=9 * inputs)
        return weight.transpose(2, 3, 1, 0), source.uniform(outputs, fan_in=9 * inputs)

    def block(x: Array, layer: Layer, activation: Callable[[Array], Array]) -> Array:
        x = jax.lax.conv_general_dilated(
            x, layer[0], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        n, h, w, c = x.shape
        return activation(x + layer[1]).reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))

    def forward(layers: list[Layer], x: Array) -> Array:
        x = block(block(x, layers[0], jax.nn.relu), layers[1], jax.nn.relu6)
        return affine(x.reshape(len(x), -1), layers[2])

    convs = [conv(1, 16), conv(16, 32)]
    weight, bias = source.dense(32 * 49, 10)
    head = weight.reshape(32, 49, 10).swapaxes(0, 1).reshape(-1, 10), bias
    return Network([*convs, head], forward, lambda: source.uniform(64, 28, 28, 1), 10)


def attention(source: Source) -> Network:
    batch, steps, width, heads = 16, 32, 64, 4

    def norm(x: Array, layer: Layer) -> Array:
        return jax.nn.standardize(x) * layer[0] + layer[1]

    def forward(layers: list[Layer], x: Array) -> Array:
        *projections, out, up, down, head, before, after = layers
        h = norm(x, before)
        q, k, v = (affine(h, layer).reshape(batch, steps, heads, -1).swapaxes(1, 2) for layer in projections)
        mixed = jax.nn.softmax(q @ k.swapaxes(2, 3) / math.sqrt(width / heads)) @ v
        y = x + affine(mixed.swapaxes(1, 2).reshape(x.shape), out)
        hidden = jax.nn.gelu(affine(norm(y, after), up), approximate=False)
        return affine((y + affine(hidden, down)).mean(1), head)

    sizes = [(width, width)] * 4 + [(width, 4 * width), (4 * width, width), (width, 10)]
    layers = [source.dense(*size) for size in sizes] + [(jnp.ones(width), jnp.zeros(width)) for _ in range(2)]
    return Network(layers, forward, lambda: source.uniform(batch, steps, width), 10)


def sgd(weight: Array, grad: Array, moments: Moments, t: Array) -> tuple[Array, Moments]:
    return weight - 0.02 * grad, moments


def momentum(weight: Array, grad: Array, moments: Moments, t: Array) -> tuple[Array, Moments]:
    m = 0.9 * moments[0] + grad
    return weight - 0.02 * m, (m,)


def adam(weight: Array, grad: Array, moments: Moments, t: Array) -> tuple[Array, Moments]:
    m, v = 0.9 * moments[0] + 0.1 * grad, 0.999 * moments[1] + 0.001 * grad * grad
    return weight - 1e-3 / (1 - 0.9**t) * m / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), (m, v)


def train(
    name: str, build: Callable[[Source], Network], update: Callable[..., tuple[Array, Moments]], slots: int
) -> None:
    if sys.argv[2:] and name not in sys.argv[2:]:
        return
    source = Source()
    network = build(source)
    batches = [(x := network.make_input(), source.labels(len(x), network.classes)) for _ in range(16)]
    initial, tree = jax.tree.flatten(network.layers)

    def loss_of(weights: list[Array], x: Array, y: Array) -> Array:
        logits = network.forward(tree.unflatten(weights), x)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1).mean()

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, x: Array, y: Array) -> tuple[Any, Array]:
        weights, moments, t = state
        loss, grads = jax.value_and_grad(loss_of)(weights, x, y)
        updated = [update(*each, t) for each in zip(weights, grads, moments, strict=True)]
        return ([w for w, _ in updated], [m for _, m in updated], t + 1), loss

    state = initial, [tuple(jnp.zeros_like(w) for _ in range(slots)) for w in initial], jnp.float32(1)
    losses = []
    for _ in range(11):
        state, loss = step(state, *batches[0])
        losses.append(float(loss))
    times, i = [], 0
    for _ in range(5):
        start, first = time.perf_counter(), i
        while time.perf_counter() - start < 0.1:
            i += 1
            state, loss = step(state, batches[i % 16][0], batches[i % 15][1])
            loss.block_until_ready()
        times.append((time.perf_counter() - start) / (i - first) * 1e6)
    print(name, "compiled", statistics.median(times), losses[0] - losses[-1], flush=True)


train("online", partial(mlp, 1, [16, 32, 32, 4]), sgd, 0)
train("tiny", partial(mlp, 16, [16, 32, 32, 4]), adam, 2)
train("mlp", partial(mlp, 64, [784, 256, 128, 10]), adam, 2)
train("wide", partial(mlp, 256, [1024, 1024, 1024, 10]), momentum, 1)
train("cnn", cnn, adam, 2)
train("attention", attention, adam, 2)
