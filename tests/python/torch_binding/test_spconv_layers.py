"""tilespill.spconv's layers against dense PyTorch layers sampled at the active sites."""

import functools

import pytest
import torch
from spconv_support import (
    active,
    assert_close,
    at,
    configured,
    dense_conv,
    grid,
    grid_of,
    mask_of,
    relative_error,
    sample,
    scattered,
)
from torch import nn
from torch.nn import functional

import tilespill
from tilespill import spconv
from tilespill.spconv import v1

SHAPES = {1: (200,), 2: (17, 12), 3: (9, 8, 7), 4: (5, 6, 4, 5)}


def weight_of(layer):
    """[Cout, Cin, kernel...], in float64."""
    weight = layer.weight.cpu().double()
    if isinstance(layer, v1.conv.SparseConvolution):
        return weight.movedim((-1, -2), (0, 1))
    return weight.movedim(-1, 1)


def assert_matches_with_gradients(y, expected, leaves):
    assert_close(y.features, expected)
    push = torch.randn(expected.shape)
    ours = torch.autograd.grad(y.features, leaves, push.to(y.features.device))
    for actual, wanted in zip(ours, torch.autograd.grad(expected, leaves, push), strict=True):
        assert relative_error(actual, wanted) < 1e-5


def tracked(axes, place):
    x = scattered(SHAPES[axes], place=place)
    x.features.requires_grad_()
    return x


@pytest.mark.parametrize("api", [spconv, v1], ids=["2.x", "1.x"])
@pytest.mark.parametrize(
    ("axes", "kernel", "dilation"), [(1, 5, 1), (2, 3, 2), (3, 3, 1), (3, (1, 3, 5), 1), (4, 3, 1)]
)
def test_a_submanifold_layer_centres_its_kernel_whatever_the_stride(
    place, api, axes, kernel, dilation
):
    x = tracked(axes, place)
    layer = getattr(api, f"SubMConv{axes}d")(4, 5, kernel, 2, 7, dilation).to(place)

    y = layer(x)

    padding = [k // 2 * dilation for k in layer.kernel_size]
    dense = dense_conv(grid_of(x), weight_of(layer), [1] * axes, padding, layer.dilation)
    assert y.indices is x.indices
    assert y.spatial_shape == x.spatial_shape
    expected = sample(dense, x.indices) + layer.bias.cpu()
    assert_matches_with_gradients(y, expected, [x.features, layer.weight, layer.bias])


@pytest.mark.parametrize("api", [spconv, v1], ids=["2.x", "1.x"])
@pytest.mark.parametrize(
    ("axes", "window"),
    [
        (1, (3, 2, 1, 1)),
        (2, (3, 1, 0, 2)),
        (3, (2, 2, 0, 1)),
        (3, ((3, 1, 2), (3, 1, 2), (1, 0, 1), 1)),
        (4, (3, 2, 1, 1)),
    ],
)
def test_a_strided_layer_has_an_output_wherever_an_input_reaches(place, api, axes, window):
    x = tracked(axes, place)
    layer = getattr(api, f"SparseConv{axes}d")(4, 5, *window).to(place)

    y = layer(x)

    settings = layer.stride, layer.padding, layer.dilation
    ones = torch.ones(1, 1, *layer.kernel_size, dtype=torch.float64)
    dense = dense_conv(grid_of(x), weight_of(layer), *settings)
    assert y.spatial_shape == list(dense.shape[2:])
    assert (y.indices.dtype, y.indices.device) == (torch.int32, x.indices.device)
    assert torch.equal(y.indices.cpu(), active(dense_conv(mask_of(x), ones, *settings)))
    expected = sample(dense, y.indices) + layer.bias.cpu()
    assert_matches_with_gradients(y, expected, [x.features, layer.weight, layer.bias])


@pytest.mark.parametrize(("axes", "more"), [(1, 0), (2, 1), (3, 0)])
def test_a_transposed_layer_is_a_dense_one(place, axes, more):
    x = tracked(axes, place)
    layer = getattr(spconv, f"SparseConvTranspose{axes}d")(4, 5, 3, 2, 1, bias=False).to(place)
    if more:
        layer = spconv.conv.SparseConvolution(
            axes, 4, 5, 3, 2, 1, bias=False, transposed=True, output_padding=more
        ).to(place)

    y = layer(x)

    spread = functools.partial(
        getattr(functional, f"conv_transpose{axes}d"), stride=2, padding=1, output_padding=more
    )
    dense = spread(grid_of(x), weight_of(layer).transpose(0, 1))
    reached = spread(mask_of(x), torch.ones(1, 1, *layer.kernel_size, dtype=torch.float64))
    assert y.spatial_shape == list(dense.shape[2:])
    assert torch.equal(y.indices.cpu(), active(reached))
    assert_matches_with_gradients(y, sample(dense, y.indices), [x.features, layer.weight])


@pytest.mark.parametrize("api", [spconv, v1], ids=["2.x", "1.x"])
@pytest.mark.parametrize("axes", [1, 3])
def test_an_inverse_layer_restores_the_rows_in_their_order(place, api, axes):
    x = scattered(SHAPES[axes], place=place)
    down = getattr(api, f"SparseConv{axes}d")(4, 6, 3, 2, 1, indice_key="down").to(place)
    up = getattr(api, f"SparseInverseConv{axes}d")(6, 5, 3, "down", False).to(place)
    middle = down(x)
    middle = middle.replace_feature(middle.features.detach().requires_grad_())

    y = up(middle)

    spread = getattr(functional, f"conv_transpose{axes}d")
    dense = spread(grid_of(middle), weight_of(up).transpose(0, 1), None, 2, 1, 1)
    assert y.indices is x.indices
    assert y.spatial_shape == x.spatial_shape
    assert_matches_with_gradients(y, sample(dense, x.indices), [middle.features, up.weight])


@pytest.mark.parametrize(("axes", "window"), [(1, (2,)), (2, (3, 2, 1)), (3, (2,)), (3, (3, 2, 1))])
def test_pooling_sees_only_active_inputs(place, axes, window):
    x = tracked(axes, place)
    mean = getattr(functional, f"avg_pool{axes}d")
    largest = getattr(functional, f"max_pool{axes}d")
    counts = mean(mask_of(x), *window)
    indices = active(counts)

    y = getattr(spconv, f"SparseMaxPool{axes}d")(*window)(x)
    z = getattr(spconv, f"SparseAvgPool{axes}d")(*window)(x)

    assert torch.equal(y.indices.cpu(), indices)
    assert torch.equal(z.indices.cpu(), indices)
    assert y.features.min() < 0
    maxima = largest(grid_of(x).where(mask_of(x) > 0, -torch.inf), *window)
    assert_matches_with_gradients(y, sample(maxima, indices), [x.features])
    means = sample(mean(grid_of(x), *window), indices) / sample(counts, indices)
    assert_matches_with_gradients(z, means, [x.features])


def test_an_inverse_layer_undoes_pooling_too():
    x = at([[0, 5, 4], [0, 0, 1], [0, 4, 4]], [6, 6], torch.tensor([[1.0], [2.0], [3.0]]))
    up = spconv.SparseInverseConv2d(1, 1, 2, "pool", bias=False)
    up.weight.data = torch.tensor([1.0, 10.0, 100.0, 1000.0]).view(1, 2, 2, 1)

    y = up(spconv.SparseMaxPool2d(2, indice_key="pool")(x))

    assert y.features.flatten().tolist() == [300, 20, 3]


def test_global_pooling_gives_a_row_for_each_sample(place):
    x = scattered(place=place)
    x.features = (x.features - 9).requires_grad_()
    x.batch_size = 3
    samples = [x.features[x.indices[:, 0] == batch] for batch in range(2)]
    pools = {spconv.SparseGlobalMaxPool: torch.amax, spconv.SparseGlobalAvgPool: torch.mean}

    for pool, reduce in pools.items():
        y = pool()(x)

        expected = torch.stack([*(reduce(each, 0) for each in samples), y.new_zeros(4)])
        assert_close(y, expected)
        gradients = (
            torch.autograd.grad(each.square().sum(), x.features, retain_graph=True)[0]
            for each in (y, expected)
        )
        assert_close(*gradients)


def test_one_offset_reads_its_buffer_as_inputs_by_outputs_unless_it_strides(place):
    x = scattered(place=place)
    for layer in (spconv.SubMConv3d(4, 5, 1, 2), spconv.SparseConv3d(4, 5, 1)):
        y = layer.to(place)(x)
        assert layer.weight.shape == (5, 1, 1, 1, 4)
        assert y.indices is x.indices
        assert_close(y.features, x.features @ layer.weight.view(4, 5) + layer.bias)

    layer = spconv.SparseConv3d(4, 5, 1, 2, bias=False).to(place)
    y = layer(x)
    assert_close(
        y.features, sample(functional.conv3d(grid_of(x), weight_of(layer), None, 2), y.indices)
    )


def test_version_1_ignores_the_stride_of_one_offset():
    x, layer = scattered(), v1.SparseConv3d(4, 5, 1, 2, 1, bias=False)

    y = layer(x)

    assert (y.indices is x.indices, y.spatial_shape) == (True, x.spatial_shape)
    assert_close(y.features, x.features @ layer.weight[0, 0, 0])


def test_add_input_is_added_to_the_output():
    x, layer = scattered(), spconv.SubMConv3d(4, 4, 3)
    assert_close(layer(x, x).features, layer(x).features + x.features)


@pytest.mark.parametrize("kernel", [1, 3])
def test_layers_follow_autocast(place, kernel):
    x, layer = scattered(place=place), spconv.SubMConv3d(4, 8, kernel).to(place)
    exact = layer(x).features
    (wanted,) = torch.autograd.grad(exact.square().sum(), layer.weight)

    with torch.autocast(place, torch.bfloat16):
        y = layer(x).features
    y.float().square().sum().backward()

    assert (y.dtype, layer.weight.grad.dtype) == (torch.bfloat16, torch.float32)
    assert relative_error(y, exact) < 2**-7
    assert relative_error(layer.weight.grad, wanted) < 2**-6


def test_a_layer_alone_is_tiled_in_the_configured_budget():
    x, layer = scattered((30, 30, 30), 20_000, 16, 1), spconv.SubMConv3d(16, 16, 3, bias=False)

    with configured(devices="cpu-staged", device_memory="1MiB"), torch.no_grad():
        y = layer(x)
        report = tilespill.report().to_dict()

    dense = grid(x.features, x.indices, x.spatial_shape, 1).float()
    expected = functional.conv3d(dense, layer.weight.movedim(-1, 1), padding=1)
    assert_close(y.features, sample(expected, x.indices))
    assert report["tiles"] > 2
    assert report["peak_device_bytes"] <= 1 << 20


def test_record_voxel_count_keeps_the_most_outputs_in_the_checkpoint():
    layer = spconv.SparseConv3d(4, 4, 2, 2, record_voxel_count=True)
    counts = [len(layer(scattered(count=count)).indices) for count in (20, 90, 40)]

    assert layer.state_dict()["max_num_voxels_during_training"].tolist() == [max(counts)]
    layer.load_state_dict(spconv.SparseConv3d(4, 4, 2, 2).state_dict())
    assert layer.get_max_num_voxels().tolist() == [0]


def test_tuning_arguments_change_nothing():
    x, plain = scattered(), spconv.SubMConv3d(4, 4, 3)
    algo = spconv.ConvAlgo.MaskImplicitGemm
    tuned = spconv.SubMConv3d(4, 4, 3, algo=algo, fp32_accum=True, large_kernel_fast_algo=True)
    old = v1.SubMConv3d(4, 4, 3, use_hash=True, algo=v1.ConvAlgo.Batch)
    with_grid = v1.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2, grid=torch.ones(1))

    for layer in (tuned, old):
        layer.load_state_dict(plain.state_dict())
        assert_close(layer(with_grid).features, plain(x).features)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: spconv.SubMConv3d(4, 4, 3, groups=2), "groups is 2, but must be 1"),
        (lambda: spconv.SubMConv3d(0, 4, 3), "in_channels is 0, but must be at least 1"),
        (lambda: spconv.SubMConv3d(4, 4, (3, 3)), r"kernel_size is \[3, 3\]; give one number"),
        (lambda: spconv.SparseConv3d(4, 4, 3, 0), "stride is 0, but must be at least 1"),
        (lambda: spconv.SparseConv3d(4, 4, 2.5), "kernel_size is 2.5, but must be an integer"),
        (lambda: spconv.SparseConv3d(4, 4, 1, 1, 1), r"padding is \[1, 1, 1\], but must be 0"),
        (lambda: spconv.conv.SparseConvolution(5, 4, 4), "ndim is 5, but must be from 1 to 4"),
        (lambda: spconv.SubMConv3d(3, 4, 3)(scattered()), "4 channels, but in_channels of SubM"),
        (lambda: spconv.SubMConv2d(4, 4, 3)(scattered()), "for 2 axes; use a 3d layer"),
        (lambda: spconv.SparseMaxPool3d(8)(scattered()), r"to \[1, 1, 0\]; enlarge spatial_shape"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(tilespill.ArgumentError, match=message):
        make()


def test_an_error_names_the_layer_by_its_path():
    model = nn.ModuleDict({"stem": spconv.SparseSequential(spconv.SubMConv3d(3, 4, 3))})
    spconv.assign_name_for_sparse_modules(model)

    with pytest.raises(tilespill.ArgumentError, match=r"SubMConv3d 'stem\.0'"):
        model["stem"](scattered())
    with pytest.raises(TypeError, match=r"is a torch\.Tensor, not a tilespill"):
        model["stem"](torch.ones(2, 3))
