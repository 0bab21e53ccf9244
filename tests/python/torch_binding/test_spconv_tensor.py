"""SparseConvTensor, and how its voxels and pairs pass from layer to layer."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from spconv_support import (
    assert_close,
    at,
    grid_of,
    rebuilt,
    scattered,
)

import tilespill
from tilespill import lowlevel, spconv
from tilespill.spconv import v1


@pytest.fixture
def built(monkeypatch):
    """The names of the library's voxels and pairs, as each is built from nothing."""
    names, call = [], lowlevel.Context._call

    def spy(context, name, *arguments):
        if name in ("ts_voxels_create", "ts_pairs_create"):
            names.append(name.split("_")[1])
        return call(context, name, *arguments)

    monkeypatch.setattr(lowlevel.Context, "_call", spy)
    return names


def neighbours(x):
    layer = spconv.SubMConv2d(1, 1, 3, bias=False)
    torch.nn.init.ones_(layer.weight)
    return layer(x).features.flatten().tolist()


def test_dense_and_from_dense_undo_each_other(place):
    x = scattered(place=place)
    x.features.requires_grad_()

    dense, last = x.dense(), x.dense(channels_first=False)
    again = spconv.SparseConvTensor.from_dense(last)

    assert (dense.is_contiguous(), last.is_contiguous()) == (True, True)
    assert_close(dense, grid_of(x), 0)
    assert torch.equal(last, dense.movedim(1, -1))
    assert (len(again.indices), again.spatial_shape, again.batch_size) == (150, [9, 8, 7], 2)
    assert torch.equal(spconv.ToDense()(again), dense)
    assert_close(torch.autograd.grad(again.dense().square().sum(), x.features)[0], 2 * x.features)
    assert (x.spatial_size, x.sparity) == (504, 150 / 1008)


def test_copies_share_all_but_the_features():
    x = scattered()
    twin, doubled = x.shadow_copy(), x.replace_feature(2 * x.features)
    twin.features = -x.features

    assert all(y.indices is x.indices and y.indice_dict is x.indice_dict for y in (twin, doubled))
    assert torch.equal((doubled + twin).features, x.features)
    assert torch.equal((x + x.features).features, doubled.features)
    assert torch.equal(sum([x, x]).features, doubled.features)
    assert torch.equal(x.minus().features, twin.features)
    twin += doubled
    assert torch.equal(twin.features, x.features)


def test_spatial_shape_may_be_an_array_of_floats():
    x = scattered()
    y = spconv.SparseConvTensor(x.features, x.indices, np.array([9.0, 8, 7]), np.int64(2))
    assert spconv.SparseMaxPool3d(np.array([2, 2, 2]))(y).spatial_shape == [4, 4, 3]


def test_layers_on_the_same_indices_share_voxels_and_pairs(built):
    x = scattered()
    first, second = spconv.SubMConv3d(4, 4, 3), spconv.SubMConv3d(4, 4, 3, 2, indice_key="a")

    y = second(rebuilt(first(x).shadow_copy(), spconv))
    assert built == ["voxels", "pairs"]

    y = spconv.SparseConv3d(4, 4, 2, 2, indice_key="down")(y)
    z = first(rebuilt(first(y), spconv))
    z.indice_dict = y.indice_dict
    first(spconv.SparseInverseConv3d(4, 4, 2, "down")(z))
    assert built == ["voxels", "pairs", "pairs", "pairs"]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("way", ["assign", "index", "data", "numpy"])
def test_a_change_of_indices_is_noticed(mode, way):
    with mode():
        x = at([[0, 0, 0], [0, 0, 1], [0, 3, 3]], [4, 4])
        earlier = x.shadow_copy()
        assert neighbours(x) == [2, 2, 1]
        if way == "assign":
            x.indices = torch.tensor([[0, 0, 0], [0, 3, 2], [0, 3, 3]], dtype=torch.int32)
        else:
            view = {"index": x.indices, "data": x.indices.data, "numpy": x.indices.numpy()}[way]
            view[1, 1], view[1, 2] = 3, 2

        assert neighbours(rebuilt(x, spconv)) == neighbours(x) == [1, 2, 2]
        assert neighbours(earlier) == ([2, 2, 1] if way == "assign" else [1, 2, 2])


def test_a_change_of_an_outputs_indices_or_shape_is_noticed():
    y = spconv.SparseMaxPool2d(2)(at([[0, 0, 0], [0, 0, 2], [0, 7, 7]], [8, 8]))
    assert neighbours(y) == [2, 2, 1]

    y.indices[1, 2] = 5
    y.spatial_shape[1] = 6

    assert neighbours(y) == [1, 1, 1]
    assert spconv.SparseMaxPool2d(2)(y).indices.tolist() == [[0, 0, 0], [0, 0, 2], [0, 1, 1]]


def test_an_output_keeps_no_earlier_features_and_frees_its_voxels_with_no_collector():
    x = scattered()
    down = spconv.SparseConv3d(4, 4, 2, 2, indice_key="down")
    gc.disable()
    try:
        with torch.no_grad():
            y = spconv.SubMConv3d(4, 4, 3, indice_key="subm")(down(x))
        features, indices = weakref.ref(x.features), weakref.ref(x.indices)
        del x
        assert (features(), indices() is y.indice_dict["down"].indices) == (None, True)
        del y
        assert indices() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_tensor_is_copied_with_its_keys(clone):
    up = spconv.SparseInverseConv3d(4, 4, 2, "down")
    with torch.no_grad():
        y = spconv.SparseConv3d(4, 4, 2, 2, indice_key="down")(scattered())

    twin = clone(y)

    assert twin.indices is not y.indices
    assert torch.equal(up(twin).indices, up(y).indices)
    assert_close(up(twin).features, up(y).features)


def test_keys_go_to_the_output_in_version_2_and_to_the_input_too_in_version_1():
    x = scattered()
    y = spconv.SubMConv3d(4, 4, 3, indice_key="a")(x)
    assert (x.find_indice_pair("a"), y.find_indice_pair(None)) == (None, None)
    assert y.find_indice_pair("a").ksize == [3, 3, 3]

    y = v1.SparseConv3d(4, 4, 2, 2, indice_key="b")(x)
    out_indices, indices, pairs, counts, shape = x.find_indice_pair("b")
    assert (out_indices is y.indices, indices is x.indices, shape) == (True, True, [9, 8, 7])
    assert torch.equal((pairs >= 0).sum(2), counts.expand(2, 8))


def test_pairs_found_without_gradients_serve_a_pass_with_them():
    x, layer = scattered(), v1.SparseConv3d(4, 4, 2, 2, indice_key="down")
    x.features.requires_grad_()
    with torch.no_grad():
        layer(x)

    gradients = (
        torch.autograd.grad(layer(each).features.sum(), x.features)[0]
        for each in (x, rebuilt(x, v1))
    )

    assert_close(*gradients)


def test_a_key_serves_equal_indices_and_refuses_others():
    layer = spconv.SubMConv3d(4, 4, 3, indice_key="a")
    y = layer(scattered())
    expected = layer(y).features

    y.indices = y.indices.clone()
    assert torch.equal(layer(y).features, expected)
    y.indices = y.indices.flip(0)
    with pytest.raises(tilespill.ArgumentError, match=r"'a' has pairs for 150 .* other indices"):
        layer(y)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (spconv.SubMConv3d(4, 4, 3, indice_key="a"), "'a' has pairs for 150 voxels in"),
        (spconv.SubMConv3d(4, 4, 3, dilation=2, indice_key="a"), r"dilation \[1, 1, 1\], but"),
        (spconv.SubMConv3d(4, 4, 2, indice_key="b"), "kind strided, but this layer's is subm"),
        (spconv.SparseInverseConv3d(4, 4, 3, "a"), "'a' is a submanifold layer's"),
        (spconv.SparseInverseConv3d(4, 4, 3, "b"), r"kernel_size \[2, 2, 2\], but this"),
        (spconv.SparseInverseConv3d(4, 4, 2, "b"), "takes the output voxels of the layer"),
        (spconv.SparseInverseConv3d(4, 4, 2, "c"), r"is 'c', but the input's keys are \['a', 'b'"),
    ],
)
def test_a_misused_key_is_refused(second, message):
    first = spconv.SparseSequential(
        spconv.SubMConv3d(4, 4, 3, indice_key="a"),
        spconv.SparseConv3d(4, 4, 2, 2, indice_key="b"),
        spconv.SparseMaxPool3d(2),
    )
    with pytest.raises(tilespill.ArgumentError, match=message):
        second(first(scattered()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": torch.ones(2)}, r"features has shape \[2\], but must be \[voxels, channels"),
        ({"features": torch.ones(3, 1)}, "features has 3 rows, but indices has 2"),
        ({"indices": torch.zeros(2, 3, dtype=torch.int64)}, r"torch\.int64.*call \.int\(\)"),
        ({"indices": torch.zeros(2, dtype=torch.int32)}, r"indices has shape \[2\], but must be"),
        ({"spatial_shape": [4, 4, 4]}, "give 4 columns: the batch, and then the axes"),
        ({"spatial_shape": 4}, "spatial_shape is 4; give a size for each axis"),
        ({"spatial_shape": [4, 0]}, r"spatial_shape is \[4, 0\], but each entry must be"),
        ({"spatial_shape": [4, 3]}, r"row 1.*spatial_shape"),
        ({"batch_size": 1}, "batch_size.* 1"),
        ({"batch_size": 0}, "batch_size is 0, but must be at least 1"),
    ],
)
@pytest.mark.parametrize("use", [neighbours, spconv.SparseConvTensor.dense])
def test_a_bad_tensor_is_refused_by_its_argument(change, message, use):
    indices = torch.tensor([[0, 0, 0], [1, 3, 3]], dtype=torch.int32)
    good = {"features": torch.ones(2, 1), "indices": indices, "spatial_shape": [4, 4]}

    with pytest.raises(tilespill.ArgumentError, match=message):
        use(spconv.SparseConvTensor(**good | {"batch_size": 2} | change))
