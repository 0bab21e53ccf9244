"""What users' sparse models do between their layers, inside `tilespill.tile`."""

import copy

import pytest
import torch
from binding_support import PLACES
from spconv_support import (
    rebuilt,
    relative_error,
    scattered,
    staged,
)
from torch import nn

import tilespill
from tilespill import spconv
from tilespill._torch.gpu import without_tf32
from tilespill.spconv import v1

BUDGET = 1 << 20


class InPlace(v1.SparseModule):
    """A residual block and a level of a U-Net, as they were written for 1.x."""

    def __init__(self):
        super().__init__()
        self.branch = v1.SparseSequential(
            nn.BatchNorm1d(8), nn.SiLU(inplace=True), v1.SubMConv3d(8, 8, 3, indice_key="subm")
        )
        self.down = v1.SparseConv3d(8, 12, 2, 2, indice_key="down")
        self.up = v1.SparseInverseConv3d(12, 8, 2, "down")

    def forward(self, x):
        identity = rebuilt(x, v1)
        y = self.branch(x)
        y.features += identity.features
        y.features = torch.cat((y.features, self.up(self.down(y)).features), dim=1)
        return y


class BirdsEye(nn.Module):
    """A detector's backbone, which ends in a dense map."""

    def __init__(self):
        super().__init__()
        self.sparse = spconv.SparseSequential(
            spconv.SparseConv3d(8, 8, 3, 2, 1), nn.SiLU(), spconv.SparseAvgPool3d((2, 1, 1))
        )
        self.head = nn.Conv2d(8 * 6, 4, 1)

    def forward(self, x):
        return self.head(self.sparse(x).dense().flatten(1, 2))


class Pruning(nn.Module):
    """It drops voxels between two layers, by their values and by their indices."""

    def __init__(self):
        super().__init__()
        self.first, self.second = spconv.SparseConv3d(8, 8, 2, 2), spconv.SubMConv3d(8, 8, 3)
        self.pool = spconv.SparseGlobalAvgPool()

    def forward(self, x):
        y = self.first(x)
        kept = (y.features.abs().sum(1) > 0) & (y.indices[:, 1] % 3 > 0)
        return self.pool(self.second(y.select_by_index(kept)))


def voxels(place):
    return scattered((24, 24, 24), 6000, 8, place=place)


def results(model, x):
    features = x.features.detach().requires_grad_()
    y = model(x.replace_feature(features))
    y = getattr(y, "features", y)
    return [y, *torch.autograd.grad(y.square().sum(), [features, *model.parameters()])]


def assert_same_results(model, x, expected, **options):
    found = results(tilespill.tile(model, device_memory=BUDGET, **options), x)
    assert max(map(relative_error, found, expected)) < 1e-5
    assert 0 < tilespill.report().to_dict()["peak_device_bytes"] <= BUDGET


@pytest.mark.parametrize("kind", [InPlace, BirdsEye, Pruning])
def test_a_model_gives_what_its_layers_give_alone(place, kind):
    model, x = kind().to(place), voxels(place)

    with without_tf32():
        expected = results(copy.deepcopy(model), rebuilt(x, spconv))
        assert_same_results(model, x, expected, devices=staged(place))


def test_layers_form_one_graph_and_a_sparse_result_is_an_output(place):
    model = spconv.SparseSequential(
        spconv.SubMConv3d(8, 16, 3), nn.BatchNorm1d(16), nn.ReLU(), spconv.SubMConv3d(16, 16, 3)
    )
    tiled = tilespill.tile(model.to(place), devices=staged(place), device_memory=BUDGET)

    y = tiled(voxels(place))

    report = tilespill.report().to_dict()
    assert (type(y.features), y.features.device.type) == (torch.Tensor, place)
    assert (len(report["passes"]), report["untiled"]) == (1, [])


@pytest.mark.skipif("cuda" not in PLACES, reason="it needs a real GPU")
def test_a_model_on_a_gpu_takes_a_sparse_tensor_on_the_host():
    model, x = InPlace(), voxels("cpu")
    expected = results(copy.deepcopy(model), rebuilt(x, spconv))

    assert_same_results(model.cuda(), x, expected, devices="cuda")
