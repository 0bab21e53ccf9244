"""Each recorded function against PyTorch's own, in values, types and gradients."""

import functools
import random

import pytest
import torch
from binding_support import IMAGE, assert_close, assert_matches, image, step, tiled

import tilespill

N, C, H, W = IMAGE


@functools.cache
def weights(device, *shape):
    return torch.randn(shape).to(device)


@functools.cache
def labels(device):
    return torch.randint(C, (N, H, W)).to(device)


# Each is an expression of `x` and `y`, which have the shape IMAGE, and of `w(*shape)`.
POINTWISE = """
    x + y; x - y; 2 - x; x * y; x / 3; x / (y * y + 1); 3 / (x * x + 1); -x; x ** 2; 2 ** x
    x.add(y, alpha=2); torch.sub(x, 1, alpha=3); x + w(C, 1, 1); x * w(W); x * w()
    w(N, 1, 1, 1) - x; x * w(1, C, 1, 1) + w(1, C, 1, 1); x.square(); x.abs().sqrt(); x.exp()
    x.sin(); x.erf(); x.relu(); F.relu6(4 * x); F.silu(x); x.sigmoid(); x.tanh(); F.gelu(x)
    F.leaky_relu(x, 0.2); F.gelu(x, approximate="tanh"); F.hardtanh(x); F.hardswish(4 * x)
    F.hardsigmoid(4 * x); F.elu(x); F.mish(x); F.softplus(x); F.logsigmoid(x); F.prelu(x, w(C))
    F.prelu(x, w(1)); x.clamp(-0.5, 0.7); x.clamp(min=0.1); x.clamp_max(0.3); x.clamp(y - 1, y)
    x.maximum(y); torch.max(x, y); x > y; (x > 0) & (y < 0); torch.where(x > 0, x, y)
    x.masked_fill(y > 0, 2); x * (y > 0); (x > 0).float() * y; x.lerp(y, 0.3)
    x.addcmul(x, y, value=2); x.floor() + y; x.clone(); x.detach() * y; x.data + y; x.type_as(y)
    x.to(y); x.contiguous(); x.add_(y); x.mul_(2).relu_(); F.silu(x, inplace=True); x.clamp_(0, 1)
    x.__ipow__(2); x.__iadd__(y); x.__isub__(1); x.__imul__(y); x.__itruediv__(4)
    x.masked_fill_(y > 0, 0)
"""
ARRANGING = """
    x.view(N, -1) + 1; x.reshape(-1, W); x.flatten(2).tanh(); x.unflatten(1, (2, 4)); x[None]
    x.unsqueeze(2).squeeze(2); x.permute(0, 2, 3, 1).contiguous(); x.transpose(1, 3) * 2; x.mT
    x.movedim(1, -1); x.flatten(1).t(); x.view_as(y); x[:, 2:5]; x[..., 1::3]; x[1, :, -1]
    x[:, None, :, 5:-5]; x.narrow(2, -10, 7); x.select(1, -2); x.chunk(3, 1); x.split([8, 48], 3)
    x.unbind(0); x[:, :1].expand(N, C, H, W) * y; torch.cat([x, y], 1); torch.cat([x, y, x], dim=-1)
    torch.stack([x, y], 2); F.pad(x, (1, 2, 3, 4)); F.pad(x, (1, 2, 0, 3), value=1.5)
    F.pad(x, (2, 2, 1, 1), "reflect"); F.pad(x, (2, 0, 1, 1), "replicate"); F.pad(x, (-2, 3))
    F.pad(x, (2, 2, 1, 1), "circular"); F.pixel_shuffle(x, 2); F.pixel_unshuffle(x, 2); x.flip(3)
    x.roll((3, -2), (2, 3)); x.roll(1, 1); x.contiguous(memory_format=torch.channels_last)
"""
REDUCING = """
    x.sum(); x.square().mean(); x.mean((2, 3)); x.sum(1, keepdim=True); x - x.mean(-1, True)
    x.var(1); x.std((2, 3), keepdim=True); x.var(0, unbiased=False); x.amax(1); x.max(1)
    x.min(dim=3, keepdim=True).values; x.argmax(1); x.logsumexp(1); x.norm(dim=1); (x > 2).any(1)
    torch.linalg.vector_norm(x, 1, -1); x.softmax(1); F.log_softmax(x, dim=-1); x.cumsum(2)
    F.normalize(x); F.glu(x, 1); F.local_response_norm(x, 3); F.rms_norm(x, (W,), w(W)); x.norm()
    torch.linalg.norm(x, dim=(2, 3)); (x * 0).norm(dim=1); x / x.amax((2, 3), True)
"""
LAYERS = """
    F.conv2d(x, w(4, C, 3, 3), w(4), 2, 1); F.conv2d(x, w(C, 1, 4, 2), padding="same", groups=C)
    F.conv2d(x[0], w(4, C, 3, 3), dilation=2); F.conv1d(x.flatten(2), w(4, C, 5), padding="valid")
    F.conv3d(x[:, None], w(2, 1, 3, 3, 3)); F.conv_transpose2d(x, w(C, 2, 3, 3), w(2), 2, 1, 1)
    F.linear(x, w(20, W), w(20)); F.linear(x.permute(0, 2, 3, 1), w(12, C))
    F.batch_norm(x, None, None, w(C), w(C), True); F.batch_norm(x, w(C), w(C).exp(), w(C), w(C))
    F.group_norm(x, 2, w(C), w(C)); F.instance_norm(x); F.layer_norm(x, (W,), w(W), w(W))
    F.max_pool2d(x, 3, 2, 1); F.max_pool2d(x, 3, 2, ceil_mode=True); F.avg_pool2d(x, 2)
    F.avg_pool2d(x, 3, 1, 1, count_include_pad=False); F.max_pool1d(x.flatten(2), 4)
    F.avg_pool3d(x, 2); F.adaptive_avg_pool2d(x, 1); F.adaptive_avg_pool2d(x, (6, 7))
    F.adaptive_max_pool2d(x, 1); F.adaptive_avg_pool2d(x, 5); F.interpolate(x, scale_factor=2)
    F.interpolate(x, (61, 40), mode="bilinear"); F.interpolate(x, (24, 28), mode="area")
    F.interpolate(x, scale_factor=1.3, mode="bilinear", align_corners=True)
    F.interpolate(x, (30, 30), mode="bicubic"); F.dropout(x, 0.5, training=False); x @ w(W, 9)
    x @ w(W); w(H, H) @ x; x[..., :8] @ y[..., :8].mT; torch.bmm(x[0], w(C, W, 5))
    torch.einsum("nchw,wv->nchv", x, w(W, 7)); torch.einsum("nchw,nchw->nhw", [x, y])
    torch.einsum("...w,vw", x, w(3, W))
    torch.einsum("nkctv,kvw->nctw", x.view(N, 2, 4, H, W), w(2, W, 9))
    F.scaled_dot_product_attention(x[..., :8], y[..., :8], y[..., 8:16])
    F.scaled_dot_product_attention(x[..., :8], y[..., :8], y[..., 8:16], is_causal=True)
"""
LOSSES = """
    F.mse_loss(x, y); F.l1_loss(x, y, reduction="sum"); F.smooth_l1_loss(x, y, reduction="none")
    F.binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=w(C, 1, 1).exp())
    F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid()); F.cross_entropy(x, labels)
    F.cross_entropy(x, labels, w(C).exp(), ignore_index=3, label_smoothing=0.1)
    F.cross_entropy(x, y.softmax(1)); F.nll_loss(x.log_softmax(1), labels, reduction="sum")
    F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean")
"""


def expressions(*tables):
    return [
        each.strip()
        for text in tables
        for line in text.strip().splitlines()
        for each in line.split(";")
    ]


def evaluate(expression, x, y):
    names = {"F": torch.nn.functional, "labels": labels(x.device), "x": x, "y": y}
    names["w"] = functools.partial(weights, x.device)
    return eval(expression, globals() | names)


def function_of(expression):
    def function(x, y):
        # The product is recorded, and so `expression` meets a tensor that has no values yet.
        return evaluate(expression, x * 1.5, y)

    return function


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("expression", expressions(POINTWISE, ARRANGING, REDUCING, LAYERS, LOSSES))
def test_an_operation_is_tiled_and_matches(expression, place):
    assert_matches(function_of(expression), image(place), image(place), tolerance=2e-5)


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("torch.fft.rfft2(x).abs()", "fft_rfft2"),
        ("x.max()", "max"),
        ("x.sort(3).values", "sort"),
        ("x[y > 0]", "__getitem__"),
        ("x[:, [1, 1, 0]]", "__getitem__"),
        ("x.double().sin()", "double"),
        ("x.flatten().cumsum(0)", "cumsum"),
        ("F.max_pool2d(x, 2, return_indices=True)", "max_pool2d_with_indices"),
        ("F.grid_sample(x, y[:, :2].permute(0, 2, 3, 1), align_corners=True)", "grid_sample"),
    ],
)
def test_what_is_not_local_runs_whole_and_is_named(expression, name, place):
    function = function_of(expression)
    inputs = image(place), image(place)
    assert_close(step(tiled(function), *inputs), step(function, *inputs))
    entry = next(e for e in tilespill.report().to_dict()["untiled"] if e["operation"] == name)
    assert entry["bytes"] >= inputs[0].nbytes
    assert entry["calls"] == 1
    assert f"Untiled: {name}" in str(tilespill.report())


@pytest.mark.parametrize(
    "expression",
    [
        "x + w(3)",
        "x.view(5, -1)",
        "x.mT.view(-1)",
        "F.conv2d(x, w(4, 3, 3, 3))",
        "x[:, 99]",
        "x @ y",
    ],
)
def test_a_mistake_gets_the_error_that_pytorch_gives(expression):
    function = function_of(expression)
    with pytest.raises((RuntimeError, IndexError)) as expected:
        function(image(), image())
    with pytest.raises(expected.type) as actual:
        tiled(function)(image(), image())
    assert str(actual.value) == str(expected.value)


# Smooth, and of the shape that they are given.
LINKS = expressions("""
    x.tanh(); x + y; x * y.sigmoid(); x.mul_(0.5); F.silu(x, inplace=True); x.mT.sin().mT; x.flip(2)
    x.softmax(1) * 4; x - x.mean((2, 3), True); F.conv2d(x, w(C, C, 3, 3) / 8, padding=1)
    x @ (w(W, W) / 7); F.batch_norm(x, None, None, training=True); F.avg_pool2d(x, 3, 1, 1)
    x.roll(5, 3); x.sort(0).values; torch.cat(x.chunk(2, 1)[::-1], 1)
    F.interpolate(F.avg_pool2d(x, 2), scale_factor=2); x + y.detach()
    x.reshape(N, -1).cos().view(IMAGE); x.contiguous(memory_format=torch.channels_last)
    x * x.std().item()
""")


def random_program(seed):
    choose = random.Random(seed)
    links = [(choose.choice(LINKS), choose.randint(0, count)) for count in range(7)]

    def program(x):
        made = [x * 1.5]
        for link, other in links:
            x = made[-1].clone() if "_(" in link or "inplace" in link else made[-1]
            made.append(evaluate(link, x, made[other]))
        return made[-1], made[3]

    return program


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_matches(seed, place):
    assert_matches(random_program(seed), image(place), untiled=None)
