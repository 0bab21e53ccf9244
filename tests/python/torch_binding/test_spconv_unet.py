"""PointGroup's U-Nets, with only their import changed."""

import copy

import pytest
import torch
from binding_support import PLACES
from spconv_support import (
    configured,
    rebuilt,
    relative_error,
    staged,
)
from torch import nn

import tilespill
from bench import sparse_scenes as scenes
from bench import sparse_unet_model as unet
from bench import sparse_unet_plain as plain
from tilespill import spconv
from tilespill.spconv import v1

SMALL = (8, 16, 24)
TIGHT = {"device_memory": "1MiB"}


def batch(parts, place="cpu"):
    """A sparse tensor of the scenes, and the voxel of each of twice as many points."""
    indices = torch.cat([part + part.new_tensor([i, 0, 0, 0]) for i, part in enumerate(parts)])
    shape = [max(size, 128) for size in scenes.extent(indices)]
    features = torch.randn(len(indices), unet.FEATURES)
    x = spconv.SparseConvTensor(features.to(place), indices.to(place), shape, len(parts))
    return x, torch.randint(len(indices), (2 * len(indices),)).to(place)


def hills(voxels, place="cpu"):
    return batch([scenes.terrain(voxels * 2 // 3), scenes.terrain(voxels // 3)], place)


def twin(model, api, **options):
    other = unet.build(api, **options)
    other.load_state_dict(model.state_dict())
    return other


def step(model, x, points, labels):
    """The scores and every gradient, by name."""
    model.zero_grad()
    scores = model(x, points)
    nn.functional.cross_entropy(scores, labels.to(scores.device)).backward()
    names = dict(model.named_parameters())
    return {"scores": scores.detach()} | {name: each.grad for name, each in names.items()}


def assert_trains_as_plain_pytorch(place, tiled, voxels, widths, budget):
    """On the smooth twin, within three times plain float32's own distance from float64."""
    options = {"widths": widths, "activation": nn.SiLU}
    (x, points), model = hills(voxels, place), unet.build(spconv, **options)
    labels = torch.randint(unet.CLASSES, points.shape)
    twins = [twin(model, plain, **options).to(dtype) for dtype in (torch.float32, torch.float64)]

    def plainly(other):
        features = x.features.cpu().to(other.head.weight.dtype)
        moved = plain.SparseConvTensor(features, x.indices.cpu(), x.spatial_shape, x.batch_size)
        return step(other, moved, points.cpu(), labels)

    rounded, exact = map(plainly, twins)
    model.to(place)
    run = tilespill.tile(model, devices=staged(place), device_memory=budget) if tiled else model
    results = step(run, x, points, labels)

    def worst(found):
        return max(relative_error(found[name], exact[name]) for name in exact)

    assert worst(results) <= 3 * worst(rounded) < 1e-3
    for ours, theirs in zip(model.buffers(), twins[1].buffers(), strict=True):
        assert relative_error(ours, theirs) < 1e-5


@pytest.mark.parametrize("tiled", [False, True], ids=["alone", "in tile"])
def test_gradients_match_plain_pytorch(place, tiled):
    assert_trains_as_plain_pytorch(place, tiled, 6000, SMALL, "1MiB")


@pytest.mark.slow
@pytest.mark.parametrize("tiled", [False, True], ids=["alone", "in tile"])
def test_gradients_of_all_seven_levels_match_plain_pytorch(place, tiled):
    assert_trains_as_plain_pytorch(place, tiled, 40_000, unet.WIDTHS, "8MiB")


def losses(model, api, place, turns):
    """Each turn has new scenes. A point's label is the sign of its voxel's first feature."""
    optimiser, found = torch.optim.SGD(model.parameters(), 0.3, momentum=0.8), []
    torch.manual_seed(1)
    for turn in range(turns):
        x, points = hills(900 + 30 * turn, place)
        optimiser.zero_grad()
        scores = model(rebuilt(x, api), points)
        loss = nn.functional.cross_entropy(scores, (x.features[points, 0] > 0).long())
        loss.backward()
        optimiser.step()
        found.append(loss.item())
    return found


def test_the_loss_falls_on_new_scenes_as_in_plain_pytorch(place):
    options, turns = {"widths": SMALL[:2], "classes": 2, "activation": nn.SiLU}, 12
    first = unet.build(plain, **options)
    alone, inside = (twin(first, spconv, **options).to(place) for _ in range(2))
    expected = losses(first, plain, "cpu", turns)

    assert expected[-1] < expected[0] / 2
    for model in (alone, tilespill.tile(inside, devices=place, **TIGHT)):
        assert losses(model, spconv, place, turns) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("tiled", [False, True], ids=["alone", "in tile"])
@pytest.mark.parametrize("api", [spconv, v1], ids=["2.x", "1.x"])
def test_the_second_net_runs_on_no_clusters(place, tiled, api):
    model = unet.build(api, (16, 32), features=16, classes=1).to(place)
    run = tilespill.tile(model, devices=place, **TIGHT) if tiled else model
    features = torch.ones(0, 16, device=place, requires_grad=True)
    x = api.SparseConvTensor(features, features.new_zeros(0, 4).int(), [14] * 3, batch_size=0)

    scores = run(x, features.new_zeros(0).long())
    scores.sum().backward()

    assert (scores.shape, features.grad.shape) == ((0, 1), (0, 16))
    assert not any(each.grad.any() for each in model.parameters() if each.grad is not None)
    assert all(each.isfinite().all() for each in model.buffers())


def test_the_classes_of_version_1_give_the_same_scores():
    (x, points), model = hills(900), unet.build(spconv, SMALL)
    older = twin(model, v1, widths=SMALL)

    assert older.first[0].weight.shape == (3, 3, 3, 6, 8)
    assert relative_error(older(rebuilt(x, v1), points), model(x, points)) < 1e-5


def normalising_in_float64(model):
    """Outside `tile` the batch statistics are PyTorch's, whose float32 sums alone lose 1e-5."""
    model = copy.deepcopy(model)
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm1d)):
        norm.double().register_forward_pre_hook(lambda _, inputs: inputs[0].double())
        norm.register_forward_hook(lambda _, inputs, output: output.float())
    return model


@pytest.mark.slow
@pytest.mark.parametrize("training", [True, False], ids=["training", "eval"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("scene", ["hills", "scans"])
def test_the_unet_gives_spconvs_scores(real, scene, place, training):
    if scene == "scans" and scenes.missing_scans():
        pytest.skip("the scans are not in ../shared/data/points")
    rooms = ("room_laser", "room_rgbd")  # spconv finds false pairs in a grid of over 2^32 cells.
    x, points = hills(30_000) if scene == "hills" else batch([scenes.scan(r, 0.02) for r in rooms])
    theirs = unet.build(real)
    for _ in range(2):  # So that the running statistics are not the defaults.
        theirs(rebuilt(x, real), points)
    ours = twin(theirs, spconv).to(place).train(training)
    # In float32, spconv's own scores are up to 2e-5 from these.
    wide = rebuilt(x.replace_feature(x.features.double()), real)
    expected = theirs.double().train(training)(wide, points)
    moved = spconv.SparseConvTensor(x.features.to(place), x.indices.to(place), x.spatial_shape, 2)

    with configured(devices=place):
        alone = normalising_in_float64(ours)(moved, points.to(place))
    run = tilespill.tile(ours, devices=staged(place), device_memory="4MiB")
    tiled = run(moved, points.to(place))

    assert relative_error(alone, expected) < 1e-5
    assert relative_error(tiled, expected) < 1e-5
    assert tilespill.report().to_dict()["peak_device_bytes"] <= 4 << 20
