"""Runs a module with and without `tile`, and compares. PyTorch is the reference."""

import copy
import os

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import tilespill

HAS_GPU = os.environ.get("TS_TEST_CUDA") == "real"
PLACES = ["cpu", "cuda"] if HAS_GPU else ["cpu"]

# An image is two thirds of the budget, so no work on it fits.
BUDGET = 256 << 10
IMAGE = (2, 8, 48, 56)


def tiled(model, **options):
    return tilespill.tile(model, **{"device_memory": BUDGET} | options)


def image(place="cpu"):
    return torch.randn(IMAGE).to(place)


def small_network(place="cpu"):
    return nn.Sequential(
        nn.Conv2d(8, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.SiLU(inplace=True),
        nn.Conv2d(8, 4, 3, padding=1),
    ).to(place)


class Around(nn.Module):
    """Two convolutions, and a function of the module and its input that calls them."""

    def __init__(self, function, place="cpu"):
        super().__init__()
        self.first, self.second = (nn.Conv2d(8, 8, 3, padding=1) for _ in range(2))
        self.function = function
        self.to(place)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def relative_error(actual, expected, floor=1e-30):
    assert actual.shape == expected.shape
    actual, expected = (each.detach().cpu().double() for each in (actual, expected))
    special = ~expected.isfinite()
    assert torch.equal(actual[special].nan_to_num(7, 8, 9), expected[special].nan_to_num(7, 8, 9))
    error = (actual - expected)[~special].norm() / max(expected[~special].norm(), floor)
    return float(error.nan_to_num(float("inf")))


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    assert [each is None for each in actual] == [each is None for each in expected]
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if wanted is not None:
            assert type(got) is type(wanted), index
            assert (got.dtype, got.requires_grad) == (wanted.dtype, wanted.requires_grad), index
            assert relative_error(got, wanted) <= tolerance, index


def gradients(model):
    return [each.grad for each in model.parameters()]


def step(model, *inputs):
    """The outputs, the gradients of a seeded weighting of them, and the buffers."""
    inputs = [each.detach().clone().requires_grad_(each.is_floating_point()) for each in inputs]
    outputs = tree_leaves(model(*inputs))
    generator = torch.Generator().manual_seed(1234)
    if ends := [each for each in outputs if each.requires_grad]:
        seeds = [torch.randn(each.shape, generator=generator).to(each) for each in ends]
        torch.autograd.backward(ends, seeds)
    state = [gradients(model), list(model.buffers())] if isinstance(model, nn.Module) else []
    return [outputs, [each.grad for each in inputs], *state]


def untiled_operations():
    return [each["operation"] for each in tilespill.report().to_dict()["untiled"]]


def assert_was_tiled():
    report = tilespill.report().to_dict()
    assert not report["fits"]
    assert report["tiles"] > 0
    assert report["peak_device_bytes"] <= report["budget_bytes"]


def assert_several_tiles():
    """In each pass, but for a GPU's: tensors that lie there may serve as their own tiles."""
    assert_was_tiled()
    for each in tilespill.report().to_dict()["passes"]:
        if not each["devices"][0]["name"].startswith("cuda"):
            assert max(stage["tiles"] for stage in each["stages"]) > 1, tilespill.report()


def assert_matches(model, *inputs, tolerance=1e-4, untiled=(), **options):
    """`untiled` is what the report must name, or None for anything."""
    expected = step(copy.deepcopy(model), *inputs)
    actual = step(tiled(model, **options), *inputs)
    assert_close(actual, expected, tolerance)
    assert_was_tiled()
    assert untiled is None or sorted(untiled_operations()) == sorted(untiled), tilespill.report()
    return actual, expected
