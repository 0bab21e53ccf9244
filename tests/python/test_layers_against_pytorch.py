"""Every layer of a graph beside PyTorch's in float64: forward and backward, in tiles."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from graphs import Bound, relative_error
from tilespill.lowlevel import ConvOptions, PassOptions, PoolOptions

pytestmark = pytest.mark.slow

LINE, IMAGE, VOLUME = (3, 5, 701), (2, 6, 37, 45), (2, 3, 11, 14, 17)
CHANNELS = (IMAGE[1],)


@dataclass(frozen=True)
class Case:
    shapes: list
    ours: Callable  # Of the graph and the inputs.
    theirs: Callable  # Of torch.nn.functional and the inputs.


@pytest.fixture(scope="module")
def peer():
    # Not at the top: this file is collected, and deselected, where PyTorch is absent.
    import torch
    import torchvision

    return SimpleNamespace(torch=torch, F=torch.nn.functional, ops=torchvision.ops)


def normal(*shapes):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def compare(peer, device, arrays, ours, theirs, *, frozen=(), training=True):
    """Returns PyTorch's copies of the inputs, which it may have updated."""
    exact = [
        peer.torch.tensor(array, dtype=peer.torch.float64, requires_grad=i not in frozen)
        for i, array in enumerate(arrays)
    ]
    bound = Bound.of(ours, arrays, frozen)
    room = max(bound.output.nbytes, arrays[0].nbytes) // 8
    bound.step_in_tiles(device, room, PassOptions(training=training))

    y = theirs(peer.F, *exact)
    y.backward(peer.torch.tensor(bound.output_gradient, dtype=y.dtype))
    errors = {"output": relative_error(bound.output, y.detach().numpy())}
    for i, (gradient, tensor) in enumerate(zip(bound.gradients, exact, strict=True)):
        if gradient is not None:
            errors[f"gradient {i}"] = relative_error(gradient, tensor.grad.numpy())
    assert max(errors.values()) <= 1e-5, errors
    return exact


def pooling(kind, shape, **options):
    def theirs(F, x):
        settings = {"kernel_size": options["kernel"]} | options
        del settings["kernel"]
        if settings.pop("exclude_padding", False):
            settings["count_include_pad"] = False
        return getattr(F, f"{kind.replace('average', 'avg')}_pool{x.ndim - 2}d")(x, **settings)

    return Case([shape], lambda g, x: getattr(g, f"{kind}_pool")(x, PoolOptions(**options)), theirs)


def resizing(shape, mode, size=None, scale=None, **corners):
    name = mode if mode == "nearest" else ("linear", "bilinear", "trilinear")[len(shape) - 3]
    return Case(
        [shape],
        lambda g, x: g.resize(x, size=size, scale=scale, mode=mode, **corners),
        # In float32, since the positions that PyTorch samples depend on the type.
        lambda F, x: F.interpolate(x.float(), size, scale, name, **corners).double(),
    )


def padding(mode):
    return Case(
        [IMAGE],
        lambda g, x: g.pad(x, (0, 0, 3, 9), (0, 0, 12, 1), mode),
        lambda F, x: F.pad(x, (9, 1, 3, 12), mode.replace("zero", "constant")),
    )


CASES = {
    "conv": Case(
        [IMAGE, (8, 3, 3, 2), (8,)],
        lambda g, *xs: g.conv(
            *xs, ConvOptions(stride=(2, 1), padding=(1, 2), dilation=2, groups=2)
        ),
        lambda F, *xs: F.conv2d(*xs, stride=(2, 1), padding=(1, 2), dilation=2, groups=2),
    ),
    "transposed conv": Case(
        [IMAGE, (6, 4, 3, 3)],
        lambda g, x, w: g.conv(x, w, options=ConvOptions(stride=2, padding=1, transposed=True)),
        lambda F, x, w: F.conv_transpose2d(x, w, stride=2, padding=1),
    ),
    "linear": Case(
        [(300, 40), (24, 40), (24,)], lambda g, *xs: g.linear(*xs), lambda F, *xs: F.linear(*xs)
    ),
    "linear on a map": Case(
        [IMAGE, (7, 45)], lambda g, *xs: g.linear(*xs), lambda F, *xs: F.linear(*xs)
    ),
    "relu": Case([IMAGE], lambda g, x: g.relu(x), lambda F, x: F.relu(x)),
    "leaky relu": Case(
        [LINE], lambda g, x: g.leaky_relu(x, 0.2), lambda F, x: F.leaky_relu(x, 0.2)
    ),
    "clamp": Case([IMAGE], lambda g, x: g.clamp(x, -0.5, 1), lambda F, x: x.clamp(-0.5, 1)),
    "clamp above": Case([IMAGE], lambda g, x: g.clamp(x, high=1), lambda F, x: x.clamp(max=1)),
    "hardtanh": Case(
        [IMAGE], lambda g, x: g.hardtanh(x, -0.5, 1), lambda F, x: F.hardtanh(x, -0.5, 1)
    ),
    "tanh": Case([IMAGE], lambda g, x: g.tanh(x), lambda F, x: x.tanh()),
    "detach": Case([IMAGE], lambda g, x: g.multiply(x, g.detach(x)), lambda F, x: x * x.detach()),
    "sigmoid": Case([IMAGE], lambda g, x: g.sigmoid(x), lambda F, x: x.sigmoid()),
    "silu": Case([VOLUME], lambda g, x: g.silu(x), lambda F, x: F.silu(x)),
    "gelu": Case([IMAGE], lambda g, x: g.gelu(x), lambda F, x: F.gelu(x)),
    "gelu by tanh": Case(
        [IMAGE],
        lambda g, x: g.gelu(x, approximate=True),
        lambda F, x: F.gelu(x, approximate="tanh"),
    ),
    "add": Case([IMAGE, IMAGE], lambda g, a, b: g.add(a, b), lambda F, a, b: a + b),
    "add a bias": Case([IMAGE, (6, 1, 1)], lambda g, a, b: g.add(a, b), lambda F, a, b: a + b),
    "multiply": Case([IMAGE, IMAGE], lambda g, a, b: g.multiply(a, b), lambda F, a, b: a * b),
    "square": Case([IMAGE], lambda g, x: g.multiply(x, x), lambda F, x: x * x),
    "outer product": Case(
        [(2, 6, 37, 1), (6, 1, 45)], lambda g, a, b: g.multiply(a, b), lambda F, a, b: a * b
    ),
    "sum": Case([IMAGE], lambda g, x: g.sum(x, (0, -1)), lambda F, x: x.sum((0, -1))),
    "sum of all": Case([LINE], lambda g, x: g.sum(x), lambda F, x: x.sum()),
    "mean": Case(
        [VOLUME],
        lambda g, x: g.mean(x, (1, 3), keep_axes=True),
        lambda F, x: x.mean((1, 3), keepdim=True),
    ),
    "mean of all": Case([IMAGE], lambda g, x: g.mean(x), lambda F, x: x.mean()),
    "max pool": pooling("max", IMAGE, kernel=3, stride=2, padding=1),
    "max pool in ceil mode": pooling("max", IMAGE, kernel=(2, 4), ceil_mode=True),
    "dilated max pool": pooling("max", LINE, kernel=3, stride=1, dilation=4),
    "max pool of a volume": pooling("max", VOLUME, kernel=(2, 3, 3), stride=2, padding=(0, 1, 1)),
    "average pool": pooling("average", IMAGE, kernel=3, stride=2, padding=1),
    "average pool in ceil mode": pooling(
        "average", IMAGE, kernel=(4, 3), stride=3, padding=1, ceil_mode=True
    ),
    "average pool without padding": pooling(
        "average", VOLUME, kernel=3, stride=2, padding=1, ceil_mode=True, exclude_padding=True
    ),
    "global max pool": Case(
        [IMAGE], lambda g, x: g.global_max_pool(x), lambda F, x: F.adaptive_max_pool2d(x, 1)
    ),
    "global average pool": Case(
        [VOLUME], lambda g, x: g.global_average_pool(x), lambda F, x: F.adaptive_avg_pool3d(x, 1)
    ),
    "nearest": resizing(IMAGE, "nearest", size=(82, 61)),
    "nearest, smaller": resizing(LINE, "nearest", size=233),
    "nearest by a scale": resizing(VOLUME, "nearest", scale=1.7),
    "bilinear": resizing(IMAGE, "linear", size=(64, 31)),
    "bilinear by a scale": resizing(IMAGE, "linear", scale=(2.0, 1.3)),
    "bilinear to the corners": resizing(IMAGE, "linear", size=(50, 89), align_corners=True),
    "trilinear": resizing(VOLUME, "linear", size=(15, 9, 30)),
    "an odd pyramid level": Case(
        [(1, 4, 32, 43), (1, 4, 64, 85)],
        lambda g, top, side: g.add(side, g.resize(top, like=side)),
        lambda F, top, side: side + F.interpolate(top.float(), side.shape[2:]),
    ),
    "reshape": Case(
        [IMAGE], lambda g, x: g.reshape(x, (0, 3, -1, 9)), lambda F, x: x.reshape(2, 3, -1, 9)
    ),
    "permute": Case(
        [IMAGE], lambda g, x: g.permute(x, (2, 0, 3, 1)), lambda F, x: x.permute(2, 0, 3, 1)
    ),
    "slice": Case([IMAGE], lambda g, x: g.slice(x, -1, 4, -3, 2), lambda F, x: x[..., 4:-3:2]),
    "slice to the end": Case([IMAGE], lambda g, x: g.slice(x, 1, 2), lambda F, x: x[:, 2:]),
    "concatenate": Case(
        [IMAGE, (2, 3, 37, 45)],
        lambda g, a, b: g.concatenate([a, b, a], 1),
        lambda F, a, b: F.torch.cat([a, b, a], 1),
    ),
    **{f"{mode} padding": padding(mode) for mode in ("zero", "reflect", "replicate", "circular")},
    "batch norm": Case(
        [IMAGE, CHANNELS, CHANNELS],
        lambda g, *xs: g.batch_norm(*xs, epsilon=0.1),
        lambda F, x, *affine: F.batch_norm(x, None, None, *affine, training=True, eps=0.1),
    ),
    "group norm": Case(
        [IMAGE, CHANNELS, CHANNELS],
        lambda g, x, *affine: g.group_norm(x, 2, *affine, epsilon=0.1),
        lambda F, x, *affine: F.group_norm(x, 2, *affine, eps=0.1),
    ),
    "instance norm": Case(
        [VOLUME, (3,)],
        lambda g, x, w: g.instance_norm(x, w, epsilon=0.1),
        lambda F, x, w: F.instance_norm(x, weight=w, eps=0.1),
    ),
    "layer norm": Case(
        [IMAGE, IMAGE[2:], IMAGE[2:]],
        lambda g, x, *affine: g.layer_norm(x, 2, *affine, epsilon=0.1),
        lambda F, x, *affine: F.layer_norm(x, IMAGE[2:], *affine, eps=0.1),
    ),
    "layer norm of rows": Case(
        [(400, 48)], lambda g, x: g.layer_norm(x, 1), lambda F, x: F.layer_norm(x, (48,))
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_matches(peer, name, device):
    case = CASES[name]
    compare(peer, device, normal(*case.shapes), case.ours, case.theirs)


def test_max_pooling_breaks_ties_alike(peer, device):
    case = CASES["max pool"]
    compare(peer, device, [np.sign(*normal(IMAGE))], case.ours, case.theirs)


@pytest.mark.parametrize("mode", ["training", "frozen", "evaluation"])
def test_batch_norm_reads_and_updates_running_statistics_alike(peer, mode, device):
    arrays = normal(IMAGE, *[CHANNELS] * 4)
    arrays[4] = np.exp(arrays[4])

    def ours(graph, *inputs):
        return graph.batch_norm(*inputs, momentum=0.3, frozen=mode == "frozen")

    def theirs(F, x, weight, bias, mean, variance):
        return F.batch_norm(x, mean, variance, weight, bias, mode == "training", momentum=0.3)

    training = mode != "evaluation"
    exact = compare(peer, device, arrays, ours, theirs, frozen=(3, 4), training=training)

    for statistic, expected in zip(arrays[3:], exact[3:], strict=True):
        assert relative_error(statistic, expected.numpy()) <= 1e-6


def test_dropout_scales_what_it_keeps_alike(peer, device):
    def ours(graph, x):
        return graph.dropout(x, 0.25)

    ones = Bound.of(ours, [np.ones(IMAGE, np.float32)])
    ones.step_in_tiles(device, ones.output.nbytes // 3)
    kept = peer.torch.from_numpy(ones.output != 0)

    assert kept.double().mean() == pytest.approx(0.75, abs=0.02)
    compare(peer, device, normal(IMAGE), ours, lambda F, x: x * kept / 0.75)
    compare(peer, device, normal(IMAGE), ours, lambda F, x: x * 1, training=False)


@dataclass(frozen=True)
class Deformable:
    input: tuple = (2, 8, 29, 35)
    channels: int = 6
    kernel: tuple = (3, 3)
    stride: tuple = (1, 1)
    padding: tuple = (1, 1)
    dilation: tuple = (1, 1)
    groups: int = 1
    offset_groups: int = 1
    masked: bool = False
    deviation: float = 2.0
    far_share: float = 0.0  # Of the offsets, which land anywhere in the image or beside it.

    def arrays(self):
        axes = zip(
            self.input[2:], self.kernel, self.stride, self.padding, self.dilation, strict=True
        )
        space = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
        taps = self.offset_groups * self.kernel[0] * self.kernel[1]
        x, offset, weight, bias, mask = normal(
            self.input,
            (self.input[0], 2 * taps, *space),
            (self.channels, self.input[1] // self.groups, *self.kernel),
            (self.channels,),
            (self.input[0], taps, *space),
        )
        far = np.random.default_rng(2).random(offset.shape) < self.far_share
        offset *= np.where(far, max(self.input[2:]), self.deviation)
        # Positions that are exact in float32 fall on the same side of a pixel for both.
        offset = np.round(offset * 64) / 64
        return [x, offset, weight, bias, *([mask] if self.masked else [])]


DEFORMABLE = {
    "v1": Deformable(),
    "v2": Deformable(masked=True),
    "groups": Deformable(groups=2),
    "offset groups": Deformable(offset_groups=4, masked=True),
    "groups across offset groups": Deformable(input=(1, 12, 30, 33), groups=3, offset_groups=2),
    "strided and dilated": Deformable(
        kernel=(2, 3), stride=(2, 1), padding=(0, 3), dilation=(1, 2), masked=True
    ),
    "a few far offsets": Deformable(offset_groups=2, masked=True, far_share=0.002),
    "only far offsets": Deformable(input=(1, 4, 40, 40), far_share=1.0),
    "a batch of 33 with zero offsets": Deformable(input=(33, 4, 9, 9), deviation=0.0),
}


@pytest.mark.parametrize("name", DEFORMABLE)
def test_deformable_convolution_matches_torchvision(peer, name, device):
    case = DEFORMABLE[name]
    window = {"stride": case.stride, "padding": case.padding, "dilation": case.dilation}

    def ours(graph, x, offset, weight, bias, mask=None):
        options = ConvOptions(groups=case.groups, **window)
        return graph.deform_conv(x, offset, weight, bias, options, mask=mask)

    def theirs(F, x, offset, weight, bias, mask=None):
        return peer.ops.deform_conv2d(x, offset, weight, bias, mask=mask, **window)

    compare(peer, device, case.arrays(), ours, theirs)


def test_zero_offsets_give_the_plain_convolution_on_a_batch_of_33(peer, device):
    def ours(graph, x, offset, weight, bias):
        return graph.deform_conv(x, offset, weight, bias, ConvOptions(padding=1))

    def theirs(F, x, offset, weight, bias):
        return F.conv2d(x, weight, bias, padding=1)

    arrays = DEFORMABLE["a batch of 33 with zero offsets"].arrays()
    compare(peer, device, arrays, ours, theirs, frozen=(1,))
