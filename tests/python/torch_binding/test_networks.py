"""Whole networks match their untiled selves.

Rounding flips a few ReLU and pooling choices, so the real network gets only a coarse check. Its
smooth twin gets the fine one: against float64, within three times the error of untiled float32.
"""

import copy

import numpy as np
import pytest
import torch
from binding_support import relative_error
from networks import DATA, NETWORKS
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

import tilespill

pytestmark = pytest.mark.slow

MIB = 1 << 20


def train_once(model, x):
    """The loss, and the outputs, gradients and buffers by name."""
    torch.manual_seed(1)  # For stochastic depth.
    outputs = tree_leaves(model(x))
    generator = torch.Generator().manual_seed(2)
    targets = [torch.randn(each.shape, generator=generator).to(each) for each in outputs]
    loss = sum(map(F.mse_loss, outputs, targets))
    loss.backward()
    return (
        loss.item(),
        {f"output {index}": each.detach() for index, each in enumerate(outputs)},
        {name: each.grad for name, each in model.named_parameters() if each.requires_grad},
        dict(model.named_buffers()),
    )


def train_tiled(model, x, budget):
    found = train_once(tilespill.tile(copy.deepcopy(model), device_memory=budget), x)
    report = tilespill.report().to_dict()
    assert report["untiled_need_bytes"] >= 12 * budget
    assert report["peak_device_bytes"] <= budget
    assert [each for each in report["untiled"] if each["bytes"] > budget] == []
    return found


def errors(actual, expected, left_out=()):
    assert actual.keys() == expected.keys()
    return {n: relative_error(actual[n], expected[n]) for n in expected if n not in left_out}


def worst(found):
    return max(((error, name) for name, error in found.items()), default=(0, ""))


def make_smooth(patch):
    def average(pool):
        def pooled(x, kernel_size, stride=None, padding=0, *_, **__):
            return pool(x, kernel_size, stride, padding)

        return pooled

    patch.setattr(F, "relu", F.silu)
    patch.setattr(F, "hardtanh", lambda x, low, high, inplace: F.silu(x, inplace))
    patch.setattr(F, "max_pool2d", average(F.avg_pool2d))
    patch.setattr(F, "max_pool3d", average(F.avg_pool3d))


def train_exactly(model, x):
    """In float64 PyTorch unfolds a whole volume at once, 24 GB for the brain; so it gets slabs."""
    whole = F.conv3d

    def in_slabs(x, weight, bias, stride, padding, *rest):
        assert (stride[0], 2 * padding[0] + 1) == (1, weight.shape[2])
        padded, planes = F.pad(x, [each for each in padding[::-1] for _ in range(2)]), 24
        starts = range(0, x.shape[2], planes)
        slabs = (padded[:, :, start : start + planes + 2 * padding[0]] for start in starts)
        return torch.cat([whole(slab, weight, bias, stride, 0, *rest) for slab in slabs], 2)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(F, "conv3d", in_slabs)
        return train_once(copy.deepcopy(model).double(), x.double())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_matches(name, place):
    build, make_input, mebibytes = NETWORKS[name]
    model, x, budget = build().to(place), make_input().to(place), mebibytes * MIB
    for dropout in (each for each in model.modules() if isinstance(each, nn.Dropout)):
        dropout.p = 0.0
    expected, actual = train_once(copy.deepcopy(model), x), train_tiled(model, x, budget)

    with pytest.MonkeyPatch.context() as patch:
        make_smooth(patch)
        exact = train_exactly(model, x)
        untiled, tiled = train_once(copy.deepcopy(model), x), train_tiled(model, x, budget)

    # Such as the gradient of a bias before batch statistics: float32 gives only its rounding.
    zeros = set()
    for kind in (2, 3):
        own = {name for name, error in errors(untiled[kind], exact[kind]).items() if error > 1e3}
        for found in (tiled[kind], actual[kind]) if own else ():
            largest = max(each.abs().max() for each in found.values())
            assert all(found[each].abs().max() <= 1e-4 * largest for each in own)
        zeros |= own
    exact, untiled, tiled = (each[1] | each[2] | each[3] for each in (exact, untiled, tiled))
    rounding, smooth = (worst(errors(each, exact, zeros)) for each in (untiled, tiled))
    gradients = worst(errors(actual[2], expected[2], zeros))
    values = worst(errors(actual[1] | actual[3], expected[1] | expected[3], zeros))
    print(f"{name}: E {rounding}, smooth {smooth}, gradients {gradients}, values {values}")

    assert smooth[0] <= 3 * rounding[0] <= 1e-2
    assert actual[0] == pytest.approx(expected[0], rel=1e-4)
    is_frozen = not any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in model.modules())
    assert gradients[0] <= (2e-2 if is_frozen else 0.2)
    assert values[0] <= (1e-4 if is_frozen else 1e-3)


def test_a_pretrained_classifier_gives_the_same_top_five(place):
    from PIL import Image

    timm = pytest.importorskip("timm")
    if not (paths := sorted(DATA.glob("images/*.jpg"))):
        pytest.skip(f"no photographs in {DATA}")
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(place)
    except OSError as error:
        pytest.skip(f"the weights could not be fetched: {error}")
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    wrapped = tilespill.tile(model, device_memory="32MiB")
    for path in paths:
        with Image.open(path) as photograph, torch.no_grad():
            pixels = torch.from_numpy(np.array(photograph.convert("RGB"))) / 255
            x = ((pixels - mean) / deviation).permute(2, 0, 1)[None]
            actual, expected = wrapped(x), model(x.to(place))
        assert not tilespill.report().to_dict()["fits"], path.name
        assert torch.equal(actual.topk(5).indices, expected.topk(5).indices), path.name
        assert relative_error(actual, expected) <= 1e-4, path.name
