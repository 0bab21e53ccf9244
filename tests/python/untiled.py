"""A few of Graph's layers in NumPy, from their definitions, with gradients, in any precision."""

import itertools

import numpy as np


class Node:
    def __init__(self, value, push_back=None):
        self.value, self.gradient, self.push_back = value, np.zeros_like(value), push_back


def _taps(shape, kernel, stride, padding):
    """For each tap of a square window: its position, and its view of the padded input."""
    spans = [(n + 2 * padding - kernel) // stride * stride + 1 for n in shape[2:]]
    for i, j in itertools.product(range(kernel), repeat=2):
        yield (..., i, j), (..., slice(i, i + spans[0], stride), slice(j, j + spans[1], stride))


class Untiled:
    def __init__(self):
        self.nodes = []

    def parameter(self, array):
        return Node(array)

    def backward(self, loss):
        loss.gradient += 1
        for node in reversed(self.nodes):
            node.push_back(node.gradient)

    def _add(self, value, *pairs):
        """Each pair is an input, and the function from the result's gradient to its share."""

        def push_back(dy):
            for node, share in pairs:
                node.gradient += share(dy)

        self.nodes.append(Node(np.asarray(value), push_back))
        return self.nodes[-1]

    def conv(self, x, w, bias, options):
        p = options.padding
        padded = np.pad(x.value, [(0, 0), (0, 0), (p, p), (p, p)])
        taps = list(_taps(x.value.shape, w.value.shape[2], options.stride, p))

        def dx(dy):
            total = np.zeros_like(padded)
            for tap, view in taps:
                total[view] += np.einsum("nohw,oi->nihw", dy, w.value[tap])
            return total[..., p : total.shape[2] - p, p : total.shape[3] - p]

        def dw(dy):
            each = [np.einsum("nohw,nihw->oi", dy, padded[view]) for _, view in taps]
            return np.stack(each, -1).reshape(w.value.shape)

        y = sum(np.einsum("nihw,oi->nohw", padded[view], w.value[tap]) for tap, view in taps)
        if bias is None:
            return self._add(y, (x, dx), (w, dw))
        return self._add(y + _across(bias.value), (x, dx), (w, dw), (bias, _per_channel))

    def average_pool(self, x, options):
        window = np.full((options.kernel,) * 2, options.kernel**-2.0)
        weight = np.multiply.outer(np.eye(x.value.shape[1]), window).astype(x.value.dtype)
        return self.conv(x, Node(weight), None, options)

    def batch_norm(self, x, weight, bias, running_mean, running_variance, *, frozen):
        count = x.value.size // x.value.shape[1]
        mean, variance = running_mean.value, running_variance.value
        if not frozen:
            mean, variance = x.value.mean((0, 2, 3)), x.value.var((0, 2, 3))
            running_mean.value += 0.1 * (mean - running_mean.value)
            running_variance.value += 0.1 * (
                variance * count / (count - 1) - running_variance.value
            )
        inverse = _across((variance + 1e-5) ** -0.5)
        unit = (x.value - _across(mean)) * inverse

        def dx(dy):
            if not frozen:
                dy = (
                    dy
                    - (_across(_per_channel(dy)) + unit * _across(_per_channel(dy * unit))) / count
                )
            return dy * _across(weight.value) * inverse

        y = unit * _across(weight.value) + _across(bias.value)
        shares = (x, dx), (weight, lambda dy: _per_channel(dy * unit)), (bias, _per_channel)
        return self._add(y, *shares)

    def silu(self, x):
        gate = 1 / (1 + np.exp(-x.value))
        return self._add(x.value * gate, (x, lambda dy: dy * gate * (1 + x.value * (1 - gate))))

    def resize(self, x, *, like):
        rows, columns = (
            (np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))).astype(int)
            for old, new in zip(x.value.shape[2:], like.value.shape[2:], strict=True)
        )
        nearest = (..., rows[:, None], columns)

        def dx(dy):
            total = np.zeros_like(x.value)
            np.add.at(total, nearest, dy)
            return total

        return self._add(x.value[nearest], (x, dx))

    def add(self, a, b):
        return self._add(a.value + b.value, (a, lambda dy: dy), (b, lambda dy: dy))

    def multiply(self, a, b):
        shares = (a, lambda dy: dy * b.value), (b, lambda dy: dy * a.value)
        return self._add(a.value * b.value, *shares)

    def mean(self, x):
        return self._add(x.value.mean(), (x, lambda dy: dy / x.value.size))


def _across(vector):
    return vector[:, None, None]


def _per_channel(array):
    return array.sum((0, 2, 3))
