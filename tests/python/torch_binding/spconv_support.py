"""Inputs for the tests of tilespill.spconv, and references made of dense PyTorch layers."""

import contextlib
import math

import torch
from torch.nn import functional

import tilespill
from tilespill import spconv


@contextlib.contextmanager
def configured(**options):
    tilespill.configure(**options)
    try:
        yield
    finally:
        tilespill.configure(**dict.fromkeys(options))


def staged(place):
    return "cpu-staged" if place == "cpu" else place


def scattered(shape=(9, 8, 7), count=150, channels=4, batch_size=2, *, place="cpu", api=spconv):
    """Voxels at random, in no order."""
    cells = torch.randperm(batch_size * math.prod(shape))[:count]
    indices = torch.stack(torch.unravel_index(cells, (batch_size, *shape)), 1).int()
    features = torch.randn(count, channels)
    return api.SparseConvTensor(features.to(place), indices.to(place), list(shape), batch_size)


def at(rows, shape, features=None, *, place="cpu"):
    indices = torch.tensor(rows, dtype=torch.int32, device=place).view(-1, 1 + len(shape))
    features = torch.ones(len(rows), 1) if features is None else features
    batch_size = 1 + max((row[0] for row in rows), default=0)
    return spconv.SparseConvTensor(features.to(place), indices, shape, batch_size)


def rebuilt(x, api):
    return api.SparseConvTensor(x.features, x.indices, x.spatial_shape, x.batch_size)


def grid(features, indices, shape, batch_size):
    """[batch, channels, axes...], in float64 on the CPU."""
    result = torch.zeros(batch_size, *shape, features.shape[1], dtype=torch.float64)
    return result.index_put(indices.cpu().long().unbind(1), features.cpu().double()).movedim(-1, 1)


def grid_of(x):
    return grid(x.features, x.indices, x.spatial_shape, x.batch_size)


def mask_of(x):
    return grid(torch.ones(len(x.indices), 1), x.indices, x.spatial_shape, x.batch_size)


def sample(dense, indices):
    return dense.movedim(1, -1)[indices.cpu().long().unbind(1)]


def active(mask):
    """In ascending order."""
    return mask[:, 0].nonzero().int()


def dense_conv(x, weight, stride, padding, dilation):
    """`weight` is [Cout, Cin, kernel...]. Four axes are a sum of convolutions along three."""
    if x.ndim < 6:
        convolve = getattr(functional, f"conv{x.ndim - 2}d")
        return convolve(x, weight, None, stride, padding, dilation)
    x = functional.pad(x, (0,) * 6 + (padding[0],) * 2)
    reach = dilation[0] * (weight.shape[2] - 1)
    slices = [
        sum(
            dense_conv(
                x[:, :, first + k * dilation[0]], part, stride[1:], padding[1:], dilation[1:]
            )
            for k, part in enumerate(weight.unbind(2))
        )
        for first in range(0, x.shape[2] - reach, stride[0])
    ]
    return torch.stack(slices, 2)


def assert_close(actual, expected, tolerance=1e-5):
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def relative_error(actual, expected):
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    return float((actual - expected).norm() / expected.norm())


def ascending(indices):
    rows = indices.tolist()
    return torch.tensor(sorted(range(len(rows)), key=rows.__getitem__), dtype=torch.int64)


def assert_same(ours, theirs, *, in_order):
    """spconv's strided outputs are in no set order, and ours ascend."""
    order = slice(None) if in_order else ascending(theirs.indices)
    assert (ours.spatial_shape, ours.batch_size) == (theirs.spatial_shape, theirs.batch_size)
    assert ours.indices.dtype == torch.int32
    assert torch.equal(ours.indices, theirs.indices[order])
    assert_close(ours.features, theirs.features[order])
