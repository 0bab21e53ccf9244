"""tilespill.spconv's containers, checkpoints, and the helpers around its layers."""

import copy
import io
import itertools
import pickle
from collections import OrderedDict

import pytest
import torch
from spconv_support import (
    assert_close,
    at,
    grid_of,
    rebuilt,
    scattered,
)
from torch import nn

import tilespill
from tilespill import spconv
from tilespill.spconv import v1
from tilespill.spconv.modules import SparseModule


def network(api, width=5):
    return api.SparseSequential(
        api.SubMConv3d(4, width, 3),
        api.SubMConv3d(width, width, 3),
        api.SubMConv3d(width, 6, 1),
        nn.BatchNorm1d(6),
        api.SparseConv3d(6, 6, (2, 1, 3), 2),
    )


def test_a_sequence_is_built_in_three_ways_and_indexed():
    a, b = nn.ReLU(), nn.Tanh()
    named = spconv.SparseSequential(a, last=b)
    named.add(a)

    assert [name for name, _ in named.named_children()] == ["0", "last"]
    assert (len(named), named[1], named[-1], list(named[1:])) == (3, b, a, [b, a])
    assert spconv.SparseSequential(OrderedDict(one=a, two=b)).two is b
    with pytest.raises(IndexError, match="index 3 is out of range"):
        named[3]
    with pytest.raises(tilespill.ArgumentError, match="name is 'last', which another"):
        named.add(a, "last")


def test_a_sequence_hands_each_module_what_it_takes():
    class Negate(SparseModule):
        def forward(self, x):
            return x.replace_feature(-x.features)

    x = scattered()
    features = x.features
    sparse = spconv.SparseBatchNorm(4), spconv.SparseReLU(), spconv.SparseIdentity()
    layers = nn.Tanh(), Negate(), *sparse, spconv.Identity(), spconv.RemoveGrid()

    y = spconv.SparseSequential(*layers, spconv.ToDense(), nn.Flatten())(x)

    expected = nn.BatchNorm1d(4)(-features.tanh()).relu()
    assert x.features is features
    assert_close(y, grid_of(x.replace_feature(expected)).flatten(1))


def test_version_1_replaces_the_features_of_the_tensor_that_it_is_given():
    x = scattered()
    expected = x.features.relu()

    v1.SparseSequential(nn.ReLU(), v1.SubMConv3d(4, 5, 3))(x)

    assert torch.equal(x.features, expected)


def test_ordinary_modules_are_skipped_with_no_voxels():
    norm = nn.BatchNorm1d(4)
    model = spconv.SparseSequential(norm, nn.Linear(4, 7), spconv.SubMConv3d(7, 5, 3))

    assert model(scattered(count=0)).features.shape == (0, 5)
    assert norm.num_batches_tracked == 0


def test_tables_branch_and_merge():
    x = scattered()
    branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    both = x.features, x.features.relu()

    added = spconv.SparseSequential(branches, spconv.AddTable())(x)
    joined = spconv.SparseSequential(branches, spconv.JoinTable())(x)

    assert torch.equal(added.features, sum(both))
    assert torch.equal(joined.features, torch.cat(both, 1))
    with pytest.raises(tilespill.ArgumentError, match=r"\(150, 2, .*\(9, 2, .*AddTableMisaligned"):
        spconv.AddTable()([x, scattered(count=9)])
    with pytest.raises(tilespill.ArgumentError, match=r"have \[4, 8\] channels"):
        spconv.AddTable()([x, joined])
    with pytest.raises(tilespill.ArgumentError, match="have 150 and 1 rows"):
        x + scattered(count=1)


def test_misaligned_tensors_are_added_by_their_indices(place):
    x = spconv.SubMConv3d(4, 4, 3, indice_key="a").to(place)(scattered(place=place))
    other, part = scattered(count=400, place=place), x.select_by_index(torch.arange(9, 40))

    union = spconv.tables.AddTableMisaligned()([x, other])
    same = spconv.functional.sparse_add(part, x)

    assert_close(union.dense(), grid_of(x) + grid_of(other))
    assert len(union.indices) == len(torch.cat([x.indices, other.indices]).unique(dim=0))
    assert_close(same.dense(), grid_of(x) + grid_of(part))
    assert (list(union.indice_dict), list(same.indice_dict)) == ([], ["a"])
    assert same.indices is x.indices


def test_repeated_rows_are_dropped_in_a_grid_of_any_size():
    far = 2**31 - 2
    rows = [[0, far, 0, far], [0, 0, far, 0], [0, far, 0, far], [1, 0, far, 0], [0, 0, far, 0]]

    y = spconv.RemoveDuplicate()(at(rows, [far + 1] * 3, torch.arange(5.0)[:, None]))

    assert y.indices.tolist() == [rows[0], rows[1], rows[3]]
    assert y.features.flatten().tolist() == [0, 1, 3]


@pytest.mark.parametrize("api", [spconv, v1], ids=["2.x", "1.x"])
def test_a_model_that_has_run_is_copied_and_pickled(api):
    x, model = scattered(), network(api)
    expected = model(x).features

    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin[0].weight is not model[0].weight
        assert torch.equal(twin(x).features, expected)


def test_version_1_draws_its_weights_as_spconv_did():
    torch.manual_seed(1)
    layer = v1.SubMConv3d(4, 5, (1, 3, 2))
    torch.manual_seed(1)

    # Its weights' fan-in is that of PyTorch's layout, whatever the axes mean.
    assert_close(layer.weight, torch.empty(1, 3, 2, 4, 5).uniform_(-1, 1) / (3 * 2 * 4 * 5) ** 0.5)
    assert_close(layer.bias, torch.empty(5).uniform_(-1, 1) / (6 * 4) ** 0.5)


@pytest.mark.parametrize(("source", "target"), [(v1, spconv), (spconv, v1)], ids=["up", "down"])
def test_the_other_versions_checkpoint_is_converted(source, target):
    x, saved, loaded = scattered(), network(source), network(target)
    state = dict(saved.state_dict())
    shapes = [each.shape for each in state.values()]

    loaded.load_state_dict(state)

    assert_close(loaded(x).features, saved(x).features)
    assert [each.shape for each in state.values()] == shapes


@pytest.mark.parametrize("first", [True, False])
def test_a_shape_that_fits_both_layouts_is_refused_in_a_checkpoint_of_version_1(first):
    def make(api):
        widths = (3, 3, 5) if first else (5, 3, 3)
        return api.SparseSequential(*(api.SubMConv3d(*io, 3) for io in itertools.pairwise(widths)))

    x, saved, loaded = scattered(channels=3 if first else 5), make(v1), make(spconv)
    state, key = dict(saved.state_dict()), f"{0 if first else 1}.weight"

    with pytest.raises(tilespill.ArgumentError, match=f"{key} fits the layouts of both"):
        loaded.load_state_dict(state)
    loaded.load_state_dict(spconv.convert_state_dict(loaded, state, saved_by=1))
    again = make(spconv)
    again.load_state_dict(dict(loaded.state_dict()))

    assert_close(again(x).features, saved(x).features)


def test_a_checkpoint_remembers_its_version():
    x, saved, loaded = scattered(channels=3), v1.SubMConv3d(3, 3, 3), spconv.SubMConv3d(3, 3, 3)
    file = io.BytesIO()
    torch.save(saved.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()))

    loaded.load_state_dict(spconv.convert_state_dict(loaded, state, saved_by=1))

    assert_close(loaded(x).features, saved(x).features)
    with pytest.raises(tilespill.ArgumentError, match=r"checkpoint is spconv 1\.x's"):
        loaded.load_state_dict(state)


def test_checkpoints_in_other_layouts_are_refused():
    layer = spconv.SubMConv3d(4, 5, 3, bias=False)

    with pytest.raises(tilespill.ArgumentError, match=r"as spconv 2\.0 and 2\.1 saved"):
        layer.load_state_dict({"weight": torch.ones(3, 3, 3, 5, 4)})
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        layer.load_state_dict({"weight": torch.ones(3, 3, 3, 4, 6)})
    with pytest.raises(tilespill.ArgumentError, match=r"1\.x saves \[3, 3, 3, 4, 5\]"):
        spconv.convert_state_dict(layer, layer.state_dict(), saved_by=1)


@pytest.mark.parametrize("kind", ["subm", "strided", "transposed"])
def test_indice_pairs_are_those_of_the_formula(place, kind):
    x, kernel = scattered((7, 6), 40, place=place), (3, 5)
    subm, transposed = kind == "subm", kind == "transposed"
    stride, padding = (1, (1, 2)) if subm else (2, (1, 0))
    settings = kernel, [2, 2], [1, 0], [1, 1], [0, 0], subm, transposed

    outputs, pairs, counts = v1.ops.get_indice_pairs(x.indices, 2, [7, 6], *settings)
    newer = spconv.ops.get_indice_pairs(x.indices, 2, [7, 6], spconv.ConvAlgo.Native, *settings)

    assert (pairs.shape, pairs.dtype, counts.dtype) == ((2, 15, 40), torch.int32, torch.int32)
    coarse, fine = (x.indices, outputs) if transposed else (outputs, x.indices)
    for offset, (i, j) in enumerate(itertools.product(*map(range, kernel))):
        shift = coarse.new_tensor([0, i - padding[0], j - padding[1]])
        reached = coarse * coarse.new_tensor([1, stride, stride]) + shift
        expected = (fine[:, None] == reached).all(2)
        expected = (expected.T if transposed else expected).nonzero().tolist()
        assert sorted(pairs[:, offset, : counts[offset]].T.tolist()) == expected
        assert (pairs[:, offset, counts[offset] :] == -1).all()
    assert torch.equal(newer[0], outputs)
    assert torch.equal(newer[1], pairs)
    assert newer[2].tolist() == (counts[:7].tolist() + [0] * 8 if subm else counts.tolist())


POINTS = [
    [2.5, 0.5, 0.5, 1],
    [9.0, 0.5, 0.5, 2],  # Outside.
    [0.5, 1.5, -0.5, 3],
    [2.1, 0.1, 0.1, 4],
    [torch.nan, 0, 0, 5],
    [1.5, 1.5, 0.5, 6],  # A third voxel.
    [2.2, 0.2, 0.2, 7],  # A third point.
]
GRID = [1, 1, 1], [0, 0, -1, 4, 2, 1]


def test_points_are_gathered_in_their_order(place):
    points = torch.tensor(POINTS, device=place)
    gather = spconv.utils.PointToVoxel(*GRID, 4, 2, 2, torch.device(place))

    voxels, indices, counts, ids = gather.generate_voxel_with_id(points)

    assert (gather.grid_size, indices.tolist()) == ([2, 2, 4], [[1, 0, 2], [0, 1, 0]])
    assert (voxels[..., 3].tolist(), counts.tolist()) == ([[1, 4], [3, 0]], [2, 1])
    assert gather(points, empty_mean=True)[0][..., 3].tolist() == [[1, 4], [3, 3]]
    labels = spconv.utils.gather_features_by_pc_voxel_id(10 * counts, ids, -7)
    assert labels.tolist() == [20, -7, 10, 20, -7, -7, 20]
    assert [list(each.shape) for each in gather(points[:0])] == [[0, 2, 4], [0, 3], [0]]
    with pytest.raises(tilespill.ArgumentError, match=r"pc has shape \[7, 3\].*\[points, 4\]"):
        gather(points[:, :3])
    with pytest.raises(tilespill.ArgumentError, match=r"vsize_xyz is \[1, 0, 1\]"):
        spconv.utils.PointToVoxel([1, 0, 1], GRID[1], 4, 2, 2)


def test_version_1_gathers_numpy_points():
    points = torch.tensor(POINTS).numpy()
    older, newer = v1.utils.VoxelGenerator(*GRID, 2), v1.utils.VoxelGeneratorV2(*GRID, 2, 2)

    voxels, indices, counts = older.generate(points)
    result = newer.generate(points)

    assert older.grid_size.tolist() == [4, 2, 2]
    assert (voxels[..., 3].tolist(), counts.tolist()) == ([[1, 4], [3, 3], [6, 6]], [2, 1, 1])
    assert result["coordinates"].tolist() == indices[:2].tolist() == [[1, 0, 2], [0, 1, 0]]
    assert result["voxels"][..., 3].tolist() == [[1, 4], [3, 0]]
    assert result["voxel_point_mask"][..., 0].tolist() == [[1, 1], [1, 0]]


def test_weights_that_are_replaced_between_calls_are_read():
    x, layer = scattered(), spconv.SubMConv3d(4, 5, 3, bias=False)
    before = layer(x).features

    after = torch.func.functional_call(layer, {"weight": 2 * layer.weight}, rebuilt(x, spconv))

    assert_close(after.features, 2 * before)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Dynamo")
def test_torch_compile_leaves_the_layers_alone():
    x, model = scattered(), network(spconv)
    model.add(spconv.SparseMaxPool3d(2))
    model.add(spconv.ToDense())

    assert_close(torch.compile(model, backend="eager")(x), model(x))
