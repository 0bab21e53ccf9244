"""The smooth twin of a ResNet + FPN of three blocks, in many tiles, beside NumPy in float64."""

import functools

import numpy as np
import pytest

from graphs import TRAINING, relative_error
from tilespill.lowlevel import Context, ConvOptions, Graph, PoolOptions
from untiled import Untiled

BUDGET = 48 << 10


class Network:
    """Describes itself to a `Graph` or an `Untiled`. `hold(array, trained)` makes a parameter."""

    def __init__(self, layers, hold, frozen):
        self.layers, self.hold, self.frozen = layers, hold, frozen
        self.rng = np.random.default_rng(0)

    def draw(self, shape, low, high, trained=True):
        return self.hold(self.rng.uniform(low, high, shape).astype(np.float32), trained)

    def conv(self, x, fan_in, fan_out, kernel, stride=1, biased=False):
        bound = (6 / (fan_in * kernel**2)) ** 0.5
        weight = self.draw((fan_out, fan_in, kernel, kernel), -bound, bound)
        bias = self.draw(fan_out, -1, 1) if biased else None
        return self.layers.conv(x, weight, bias, ConvOptions(stride=stride, padding=kernel // 2))

    def normalised(self, x, fan_in, fan_out, kernel, stride=1):
        y = self.conv(x, fan_in, fan_out, kernel, stride)
        affine = self.draw(fan_out, 0.5, 1.5), self.draw(fan_out, -0.5, 0.5)
        running = self.draw(fan_out, -0.5, 0.5, False), self.draw(fan_out, 0.5, 1.5, False)
        return self.layers.batch_norm(y, *affine, *running, frozen=self.frozen)

    def bottleneck(self, x, fan_in, fan_out, stride):
        silu, width = self.layers.silu, fan_out // 4
        y = silu(self.normalised(x, fan_in, width, 1))
        y = silu(self.normalised(y, width, width, 3, stride))
        y = self.normalised(y, width, fan_out, 1)
        shortcut = x if fan_in == fan_out else self.normalised(x, fan_in, fan_out, 1, stride)
        return silu(self.layers.add(y, shortcut))

    def loss(self):
        layers = self.layers
        x = layers.silu(self.normalised(self.draw((2, 3, 99, 131), -2, 2), 3, 8, 7, 2))
        x = layers.average_pool(x, PoolOptions(kernel=3, stride=2, padding=1))
        c2 = self.bottleneck(self.bottleneck(x, 8, 16, 1), 16, 16, 1)
        c3 = self.bottleneck(c2, 16, 32, 2)
        top, side = self.conv(c3, 32, 8, 1, biased=True), self.conv(c2, 16, 8, 1, biased=True)
        merged = layers.add(side, layers.resize(top, like=side))
        levels = [self.conv(level, 8, 8, 3, biased=True) for level in (merged, top)]
        return layers.add(*(layers.mean(layers.multiply(p, p)) for p in levels))


@functools.cache
def untiled(dtype, frozen):
    """The loss, and then each parameter's gradient or each running statistic."""
    layers, results = Untiled(), []

    def hold(array, trained):
        node = layers.parameter(array.astype(dtype))
        results.append(node.gradient if trained else node.value)
        return node

    loss = Network(layers, hold, frozen).loss()
    layers.backward(loss)
    return [loss.value, *results]


def tiled(device, frozen):
    graph, results = Graph(), [np.full((), np.nan, np.float32)]

    def hold(array, trained):
        results.append(np.full_like(array, np.nan) if trained else array)
        return graph.parameter(array, results[-1] if trained else None)

    graph.bind(Network(graph, hold, frozen).loss(), results[0], np.ones((), np.float32))
    with Context(device, device_memory=BUDGET) as context:
        graph.backward(context, graph.forward(context, TRAINING, save=True))
        return results, context.summary()


@pytest.mark.parametrize("norm", ["frozen", "training"])
def test_it_is_as_near_float64_as_an_untiled_run_is(norm, device):
    def worst_error(results):
        pairs = zip(results, untiled(np.float64, norm == "frozen"), strict=True)
        return max(relative_error(*pair) for pair in pairs)

    results, summary = tiled(device, norm == "frozen")

    assert worst_error(results) <= 3 * worst_error(untiled(np.float32, norm == "frozen")) < 1e-4
    assert summary.tiles >= 2 * summary.stages
    assert summary.peak_device_bytes <= BUDGET
