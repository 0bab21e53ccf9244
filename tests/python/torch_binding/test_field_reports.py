"""Faults that people met in other libraries, each on the input that showed it."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torchvision
from binding_support import (
    Around,
    assert_close,
    assert_matches,
    assert_several_tiles,
    image,
    step,
    tiled,
)
from torch import nn
from torch.nn import functional as F

import tilespill
from tilespill import lowlevel


@pytest.mark.parametrize("way", ["functional", "in tile"])
def test_a_deformable_convolution_takes_a_batch_of_33(way, place):
    def calling(function):
        return lambda x, offset, weight: function(x, offset, weight, padding=1)

    x, weight = torch.randn(33, 4, 9, 9).to(place), torch.randn(4, 4, 3, 3).to(place)
    inputs = x, torch.zeros(33, 18, 9, 9).to(place), weight
    theirs, ours = map(calling, (torchvision.ops.deform_conv2d, tilespill.functional.deform_conv2d))
    tilespill.configure(device_memory="64KiB")

    actual = step(ours if way == "functional" else tilespill.tile(theirs), *inputs)

    assert_several_tiles()
    assert_close(actual[0][0].detach(), F.conv2d(x, weight, padding=1), 1e-5)
    assert_close(actual, step(theirs, *inputs), 1e-5)


@pytest.mark.parametrize(("coarse", "fine"), [((32, 43), (64, 85)), ((2, 2), (82, 82))])
def test_a_pyramid_of_odd_sizes_lines_up(coarse, fine, place):
    def merge(top, lateral):
        return F.interpolate(top, size=fine, mode="nearest") + lateral

    top, lateral = (
        torch.randint(-9, 9, (1, 4, *size)).float().to(place) for size in (coarse, fine)
    )

    actual, expected = assert_matches(merge, top, lateral, tolerance=1e-5, device_memory="16KiB")

    assert_several_tiles()
    assert torch.equal(actual[0][0], expected[0][0])


def test_group_normalisation_of_a_ramp_leaves_no_seam(place):
    ramp = torch.linspace(0, 1, 65 * 97).view(65, 97) + torch.linspace(0, 1, 32).view(1, 32, 1, 1)
    model = nn.Sequential(nn.GroupNorm(8, 32), nn.SiLU(), nn.Conv2d(32, 32, 3, padding=1))
    exact = step(copy.deepcopy(model).double(), ramp.double())

    actual, _ = assert_matches(model.to(place), ramp.to(place))

    assert_several_tiles()
    for got, wanted in (actual[0][0], exact[0][0]), (actual[1][0], exact[1][0]):
        assert (got.cpu() - wanted).abs().max() <= 1e-5 * wanted.abs().max()


@pytest.mark.parametrize(
    ("length", "kernel", "padding", "expected"), [(5, 2, 1, [0, 2, 4]), (6, 3, 0, [2, 4, 5])]
)
def test_ceil_mode_adds_no_window(length, kernel, padding, expected):
    """No budget cuts so few elements, so each of three ranks gets one window."""
    x = torch.arange(length, dtype=torch.float32).view(1, 1, -1)

    def work(ranks):
        graph, y, dx = lowlevel.Graph(), torch.empty(1, 1, 3), torch.empty_like(x)
        options = lowlevel.PoolOptions(kernel=kernel, stride=2, padding=padding, ceil_mode=True)
        pooled = graph.max_pool(graph.parameter(x, dx), options)
        assert graph.shape(pooled) == y.shape
        own = ranks.own
        ours = [
            lowlevel.Part(each[..., own : own + 1], 2, own, 3) for each in (y, torch.ones_like(y))
        ]
        graph.bind(pooled, *ours)
        with ranks, lowlevel.Context("cpu-staged", threads=1, ranks=ranks, timeout_s=60) as context:
            tape = graph.forward(context, save=True)
            tiles = context.summary().tiles
            graph.backward(context, tape)
        assert dx.flatten().tolist() == [place in expected for place in range(length)]
        return y[0, 0, own].item(), tiles

    with ThreadPoolExecutor(3) as pool:
        results, tiles = zip(*pool.map(work, lowlevel.Ranks.threads(3)), strict=True)

    assert list(results) == expected
    assert sum(tiles) > 1
    rows = x.expand(64, 64, length)
    pool = tiled(nn.MaxPool1d(kernel, 2, padding, ceil_mode=True), device_memory="16KiB")
    assert torch.equal(pool(rows), torch.tensor(expected).float().expand(64, 64, 3))
    assert_several_tiles()


def test_recomputation_updates_the_statistics_once():
    model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16))
    wrapped = tiled(copy.deepcopy(model), device_memory="12KiB", devices="cpu-staged")
    for x in torch.randn(3, 2, 3, 8, 8):
        for each in (model, wrapped):
            each(x).square().sum().backward()
        assert_several_tiles()
    assert wrapped[1].num_batches_tracked == 3
    assert_close(list(wrapped.buffers()), list(model.buffers()), 1e-5)


def test_an_output_takes_an_in_place_edit(place):
    model = Around(lambda m, x: m.first(x), place)
    twin, x = copy.deepcopy(model), image(place)

    actual = step(lambda x: tiled(model)(x).relu_(), x)

    assert_several_tiles()
    assert_close(actual, step(lambda x: twin(x).relu_(), x))
    assert_close(model.first.weight.grad, twin.first.weight.grad)
