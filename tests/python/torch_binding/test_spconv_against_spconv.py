"""tilespill.spconv against spconv's own CPU build, which has no backward pass."""

import inspect

import pytest
import torch
from spconv_support import (
    ascending,
    assert_close,
    assert_same,
    rebuilt,
    scattered,
)

from tilespill import spconv

pytestmark = pytest.mark.slow

SHAPES = {1: (200,), 2: (17, 12), 3: (9, 8, 7), 4: (5, 6, 4, 5)}
WINDOWS = [
    ("SubMConv", (3,)),
    ("SubMConv", (3, 2, 0, 2)),
    ("SubMConv", (1,)),
    ("SparseConv", (1,)),
    ("SparseConv", (1, 2)),
    ("SparseConv", (2, 2)),
    ("SparseConv", (3, 2, 1)),
    ("SparseConv", (2, 1, 1, 2)),
    ("SparseConvTranspose", (3, 2, 1)),
    ("SparseConvTranspose", (2, 2)),
    ("SparseConvTranspose", (3, 1, 0, 2)),
]


def pair(real, name, *arguments, **keywords):
    ours, theirs = (getattr(api, name)(*arguments, **keywords) for api in (spconv, real))
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def test_every_class_is_there_with_its_arguments(real):
    names = [name for name, value in vars(real).items() if inspect.isclass(value)]
    names = [name for name in names if getattr(real, name).__module__.startswith("spconv")]
    assert len(names) > 35
    assert set(names) <= set(spconv.__all__)

    def arguments(value):
        found = inspect.signature(
            getattr(value, "__init__", value) if inspect.isclass(value) else value
        )
        return [(each.name, each.default) for each in found.parameters.values()]

    for name in names:
        if name not in ("ConvAlgo", "SparseSequential", "Identity"):
            assert arguments(getattr(spconv, name)) == arguments(getattr(real, name)), name
    for name in ("get_indice_pairs", "get_conv_output_size", "get_deconv_output_size"):
        assert arguments(getattr(spconv.ops, name)) == arguments(getattr(real.ops, name))


@pytest.mark.parametrize("axes", SHAPES)
@pytest.mark.parametrize(("kind", "window"), WINDOWS)
def test_a_convolution_gives_spconvs_output(real, axes, kind, window):
    x = scattered(SHAPES[axes])
    ours, theirs = pair(real, f"{kind}{axes}d", 4, 5, *window)

    in_order = kind == "SubMConv" or window == (1,)
    assert_same(ours(x), theirs(rebuilt(x, real)), in_order=in_order)


@pytest.mark.parametrize("axes", SHAPES)
@pytest.mark.parametrize("kind", ["SparseConv", "SparseConvTranspose"])
@pytest.mark.parametrize("window", [(2, 2), (3, 2, 1)])
def test_an_inverse_layer_gives_spconvs_output(real, axes, kind, window):
    x = scattered(SHAPES[axes])
    downs = pair(real, f"{kind}{axes}d", 4, 5, *window, indice_key="key")
    ups = pair(real, f"SparseInverseConv{axes}d", 5, 6, window[0], "key")

    assert_same(ups[0](downs[0](x)), ups[1](downs[1](rebuilt(x, real))), in_order=True)


@pytest.mark.parametrize("axes", SHAPES)
@pytest.mark.parametrize("window", [(2,), (3, 2, 1), (2, 1, 0, 2)])
def test_the_maximum_is_spconvs_after_a_relu(real, axes, window):
    x = scattered(SHAPES[axes])
    ours, theirs = pair(real, f"SparseMaxPool{axes}d", *window)

    y = ours(x)

    assert_same(y.replace_feature(y.features.relu()), theirs(rebuilt(x, real)), in_order=False)


@pytest.mark.parametrize("kind", ["SubMConv3d", "SparseConv2d", "SparseConvTranspose3d"])
@pytest.mark.parametrize("kernel", [1, 3])
def test_a_seed_gives_spconvs_initial_weights(real, kind, kernel):
    def state(api):
        torch.manual_seed(3)
        return getattr(api, kind)(4, 5, kernel).state_dict()

    torch.testing.assert_close(dict(state(spconv)), dict(state(real)), rtol=0, atol=0)


def test_spconv_loads_our_checkpoints(real):
    ours, theirs = (api.SparseConv3d(3, 3, 3, record_voxel_count=True) for api in (spconv, real))
    x = scattered(channels=3)
    y = ours(x)

    theirs.load_state_dict(ours.state_dict())

    assert theirs.get_max_num_voxels().tolist() == [len(y.indices)]
    theirs.record_voxel_count = False  # That needs CUDA.
    assert_same(y, theirs(rebuilt(x, real)), in_order=False)


@pytest.mark.parametrize(("subm", "transpose"), [(True, False), (False, False), (False, True)])
def test_indice_pairs_are_spconvs(real, subm, transpose):
    x = scattered()
    settings = [3, 1, 3], [2, 1, 2], [1, 0, 0], [1, 1, 1], [0, 0, 1], subm, transpose

    def found(api):
        outputs, pairs, counts = api.ops.get_indice_pairs(
            x.indices, 2, x.spatial_shape, api.ConvAlgo.Native, *settings
        )
        lists = [
            sorted((source, *outputs[target].tolist()) for source, target in each if source >= 0)
            for each in pairs.permute(1, 2, 0).tolist()
        ]
        forms = [(each.dtype, each.shape) for each in (outputs, pairs, counts)]
        return (
            outputs[ascending(outputs)].tolist(),
            lists,
            (pairs < 0).tolist(),
            counts.tolist(),
            forms,
        )

    assert found(spconv) == found(real)


def test_the_indice_dict_has_spconvs_fields(real):
    x = scattered()
    layers = pair(real, "SparseConv3d", 4, 4, 3, 2, 1, indice_key="key")

    ours, theirs = layers[0](x).indice_dict["key"], layers[1](rebuilt(x, real)).indice_dict["key"]

    for name in [
        "spatial_shape",
        "out_spatial_shape",
        "is_subm",
        "ksize",
        "stride",
        "padding",
        "dilation",
    ]:
        assert getattr(ours, name) == getattr(theirs, name)
    assert torch.equal(ours.indice_pair_num, theirs.indice_pair_num)
    assert torch.equal(ours.out_indices, theirs.out_indices[ascending(theirs.out_indices)])


def test_the_tensor_behaves_as_spconvs(real):
    ours = scattered()
    theirs = rebuilt(ours, real)
    last = theirs.dense(False)

    assert torch.equal(ours.dense(), theirs.dense())
    assert torch.equal(ours.dense(False), last)
    assert (ours.spatial_size, repr(ours)) == (theirs.spatial_size, repr(theirs))
    assert_same(ours + ours, theirs + theirs, in_order=True)
    assert_same(*(api.SparseConvTensor.from_dense(last) for api in (spconv, real)), in_order=True)
    assert_close(spconv.SparseGlobalMaxPool()(ours), last.flatten(1, 3).amax(1))


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize(("most_voxels", "most_points"), [(10_000, 5), (300, 2)])
def test_points_are_gathered_as_spconv_does(real, axes, most_voxels, most_points):
    from spconv.pytorch.utils import PointToVoxel

    points = (torch.randn(20_000, 5) * 100).round() / 100  # Many lie on the faces of voxels.
    grid = [0.1, 0.2, 0.3][:axes], [-1.0, -2.2, -1.5][:axes] + [1.4, 1.0, 1.5][:axes]
    ours, theirs = (
        kind(*grid, 5, most_voxels, most_points)
        for kind in (spconv.utils.PointToVoxel, PointToVoxel)
    )

    results = (each.generate_voxel_with_id(points) for each in (ours, theirs))

    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert (ours.grid_size, ours.vsize) == (theirs.grid_size, theirs.vsize)
    assert ours.coors_range == theirs.coors_range
