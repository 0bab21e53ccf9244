"""`tilespill.functional` and `tilespill.map`."""

import inspect

import pytest
import torch
import torchvision
from binding_support import assert_close, assert_was_tiled, image, step, tiled
from torch import nn
from torch.nn import functional as F

import tilespill
from tilespill import functional

SPACE = {1: (3000,), 2: (50, 60), 3: (12, 15, 17)}


@pytest.fixture(autouse=True)
def _budget():
    tilespill.configure(device_memory="128KiB")


def same(ours, theirs, *inputs):
    actual = step(ours, *inputs)
    assert_was_tiled()
    assert_close(actual, step(theirs, *inputs), 2e-5)


@pytest.mark.parametrize("axes", SPACE)
@pytest.mark.parametrize(
    ("kind", "channels", "settings"),
    [
        ("conv", (6, 4), (2, 1, 1, 2)),
        ("conv", (6, 8), (1, "same", 2)),
        ("conv_transpose", (8, 3), (2, 1, 1, 2, 1)),
    ],
)
def test_a_convolution_takes_pytorchs_arguments(axes, kind, channels, settings, place):
    ours, theirs = (getattr(owner, f"{kind}{axes}d") for owner in (functional, F))
    shapes = (2, 8, *SPACE[axes]), (*channels, *[3] * axes), (6,)
    inputs = [torch.randn(shape).to(place) for shape in shapes]
    same(lambda *a: ours(*a, *settings), lambda *a: theirs(*a, *settings), *inputs)


@pytest.mark.parametrize("count", [3, 5])
def test_deform_conv2d_takes_torchvisions_arguments(count, place):
    theirs = torchvision.ops.deform_conv2d
    assert list(inspect.signature(functional.deform_conv2d).parameters) == list(
        inspect.signature(theirs).parameters
    )

    def call(function):
        names = "input", "offset", "weight", "bias", "mask"
        return lambda *a: function(**dict(zip(names, a, strict=False)), stride=2, padding=(1, 1))

    shapes = (2, 8, 48, 56), (2, 36, 24, 28), (6, 4, 3, 3), (6,), (2, 18, 24, 28)
    inputs = [torch.randn(shape).to(place) for shape in shapes[:count]]
    same(call(functional.deform_conv2d), call(theirs), *inputs)
    same(tiled(call(theirs)), call(theirs), *inputs)


def test_a_small_kernel_is_not_taken_to_fit_because_a_large_one_did():
    x = torch.randn(1, 1, 32, 32)
    with torch.no_grad():
        functional.conv2d(x, torch.randn(256, 1, 32, 32))
        assert tilespill.report().to_dict()["fits"]
        functional.conv2d(x, torch.randn(256, 1, 1, 1))
    assert_was_tiled()


def test_deform_conv2d_names_a_bad_operand():
    with pytest.raises(tilespill.ArgumentError, match=r"offset is \(18, 4\).*give it 4 axes"):
        functional.deform_conv2d(image(), torch.zeros(18, 4), torch.zeros(4, 8, 3, 3))


def chain(rotations):
    """Writes slices of a tensor from its other slices."""
    joints = rotations.clone()
    for joint in range(1, joints.shape[1]):
        joints[:, joint] = joints[:, joint - 1].clone() @ rotations[:, joint]
    return joints.flatten(1).norm(dim=1)


@pytest.mark.parametrize(
    ("function", "shapes", "dim"),
    [
        (chain, [(2000, 4, 3, 3)], 0),
        (lambda a, b: torch.cdist(a, b).amin(2), [(300, 20, 3), (300, 24, 3)], 0),
        (lambda a: a.sort(0).values, [(50, 2000)], 1),
        (lambda a: torch.fft.rfft(a, dim=0).abs(), [(16, 3, 2000)], -1),
        (lambda a: {"sum": a.sum(1), "rest": (a.sin(), a[:, :2, None])}, [(4000, 20)], 0),
    ],
)
def test_map_gives_the_result_and_the_gradients_of_the_whole(function, shapes, dim, place):
    inputs = [torch.randn(shape).to(place) for shape in shapes]
    same(lambda *a: tilespill.map(function, *a, dim=dim), function, *inputs)
    assert tilespill.report().to_dict()["tiles"] > 2


def test_map_gives_gradients_to_its_closure_and_takes_labels(place):
    head, scale = nn.Linear(16, 50).to(place), torch.tensor(2.0, device=place, requires_grad=True)
    x, labels = torch.randn(3000, 16).to(place), torch.randint(50, (3000,)).to(place)

    def losses(x, labels):
        return F.cross_entropy(head(x) * scale, labels, reduction="none")

    def results(found):
        return found, torch.autograd.grad(found.square().sum(), [scale, *head.parameters()])

    actual = results(tilespill.map(losses, x, labels))
    assert_was_tiled()
    assert_close(actual, results(losses(x, labels)))


def test_map_joins_the_graph_of_a_tiled_module(place):
    def function(x, apply):
        return apply(lambda rows: rows.sort(1).values, x.tanh().reshape(-1, 56)).square().mean()

    same(
        tiled(lambda x: function(x, tilespill.map)),
        lambda x: function(x, lambda f, rows: f(rows)),
        image(place),
    )
    report = tilespill.report().to_dict()
    assert (len(report["passes"]), report["untiled"]) == (2, [])


def test_map_leaves_a_small_call_to_pytorch():
    x = torch.randn(5, 4, 3, 3)
    assert_close(step(lambda x: tilespill.map(chain, x), x), step(chain, x), 0)


def test_an_error_in_a_slice_comes_through_map():
    def function(x):
        if x.max() > 100:
            raise ValueError("too large")
        return x + 1

    x = torch.zeros(4000, 20)
    x[-1] = 101
    with pytest.raises(ValueError, match="too large"):
        tilespill.map(function, x)


@pytest.mark.parametrize(
    ("function", "arguments", "dim", "message"),
    [
        (torch.sum, [torch.ones(9, 2)], 0, "keep one entry for each along dim 0"),
        (torch.add, [torch.ones(9), torch.ones(8)], 0, "tensor 1 has 8 slices"),
        (torch.add, [torch.ones(9), 2], 0, "tensor 1 is a int"),
        (torch.sin, [torch.ones(9)], 1, "dim is 1, but tensor 0 has 1 axes"),
        (torch.sin, [], 0, "map has 0 tensors"),
        (F.dropout, [torch.ones(9, 2)], 0, "draws random numbers"),
    ],
)
def test_map_refuses_what_it_cannot_slice(function, arguments, dim, message):
    with pytest.raises(tilespill.Error, match=message):
        tilespill.map(function, *arguments, dim=dim)
