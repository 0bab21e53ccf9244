"""Faults that people met in other sparse libraries, through tilespill.spconv."""

import pytest
import torch
from binding_support import PLACES, assert_several_tiles
from spconv_support import (
    assert_close,
    at,
    configured,
    grid_of,
    rebuilt,
    sample,
    scattered,
)
from torch.nn import functional

import tilespill
from tilespill import spconv
from tilespill.spconv import v1

BUDGET = "1MiB"


@pytest.fixture(params=["cpu-staged", *PLACES])
def devices(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def place(devices):
    return devices.removesuffix("-staged")


@pytest.fixture(params=["alone", "in tile"])
def prepare(request, devices, place):
    options = {"devices": devices, "device_memory": BUDGET}
    if request.param == "alone":
        with configured(**options):
            yield lambda model: model.to(place)
    else:
        yield lambda model: tilespill.tile(model.to(place), **options)


def test_keys_do_not_wrap_at_a_border_of_a_huge_grid(prepare, place):
    x = at([[0, 0, 0, 4095], [0, 0, 1, 0], [0, 0, 1, 1], [3, 0, 1, 1]], [4096] * 3, place=place)
    layer = spconv.SubMConv3d(1, 1, 3, bias=False)
    torch.nn.init.ones_(layer.weight)

    assert prepare(layer)(x).features.flatten().tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize("kind", [spconv.SubMConv3d, spconv.SparseConv3d])
@pytest.mark.parametrize("kernel", [1, 3])
def test_no_voxels_give_an_empty_output_and_zero_gradients(prepare, place, kind, kernel):
    layer = kind(16, 32, kernel)

    y = prepare(layer)(at([], [8, 8, 8], torch.ones(0, 16), place=place))
    y.features.sum().backward()

    assert (y.features.shape, y.indices.shape) == ((0, 32), (0, 4))
    assert all(torch.equal(each.grad, torch.zeros_like(each)) for each in layer.parameters())


def test_a_voxel_that_vanishes_at_a_border_comes_back_as_zeros(prepare, place):
    x = at([[0, 7, 7, 7]], [8, 8, 8], place=place)
    down = spconv.SparseConv3d(1, 4, 3, 2, indice_key="down")
    up = spconv.SparseInverseConv3d(4, 2, 3, "down", bias=False)

    middle, y = prepare(down)(x), prepare(spconv.SparseSequential(down, up))(x)

    assert (middle.features.shape, middle.spatial_shape) == ((0, 4), [3, 3, 3])
    assert (y.indices.tolist(), y.spatial_shape) == ([[0, 7, 7, 7]], [8, 8, 8])
    assert y.features.tolist() == [[0, 0]]


def test_duplicate_voxels_are_named_by_both_rows(prepare, place):
    x = scattered((60, 60, 60), 50_000, place=place)
    x.indices[x.indices[:, 1] == 1, 0] += 2
    x.indices[17] = x.indices[49_001] = x.indices.new_tensor([0, 1, 1, 1])
    x.batch_size = 4

    with pytest.raises(tilespill.ArgumentError, match=r"row 49001 .* row 17;.*RemoveDuplicate"):
        prepare(spconv.SubMConv3d(4, 4, 3))(x)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.slow
@pytest.mark.usefixtures("deterministic")
def test_twenty_runs_agree_bit_for_bit(prepare, place):
    x, layer = scattered((70, 70, 70), 100_000, 16, 1, place=place), spconv.SubMConv3d(16, 16, 3)
    model, leaves = prepare(layer), [x.features.requires_grad_(), *layer.parameters()]

    def run():
        y = model(spconv.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, 1))
        return [y.features, *torch.autograd.grad(y.features.square().sum(), leaves)]

    first = run()
    assert all(all(map(torch.equal, run(), first)) for _ in range(19))


@pytest.mark.parametrize("api", [spconv, v1], ids=["2.x", "1.x"])
def test_a_key_that_is_reused_with_another_kernel_is_refused(prepare, devices, place, api):
    model = api.SparseSequential(
        api.SubMConv3d(4, 4, (1, 3, 3), indice_key="key"), api.SubMConv3d(4, 4, 3, indice_key="key")
    )
    message = r"'key' has pairs of kernel_size \[1, 3, 3\], but this layer's is \[3, 3, 3\]"

    x = scattered((40, 40, 40), 40_000, place=place, api=api)

    prepare(model[0])(rebuilt(x, api))
    if devices == "cpu-staged":  # The others work in place, and need not cut.
        assert_several_tiles()
    with pytest.raises(tilespill.ArgumentError, match=message):
        prepare(model)(x)


@pytest.mark.parametrize("kernel", [1, 3])
def test_checkpoints_of_both_versions_give_the_original_outputs(prepare, devices, place, kernel):
    x = scattered((22, 21, 20), 8000, 32, 1, place=place)
    weight = torch.randn(16, 32, *[kernel] * 3) / 16
    expected = sample(functional.conv3d(grid_of(x), weight.double(), padding="same"), x.indices)
    first = weight.permute(2, 3, 4, 1, 0).contiguous()
    second = first.view(16, 1, 1, 1, 32) if kernel == 1 else weight.movedim(1, -1).contiguous()

    for api in (spconv, v1):
        for saved in (first, second):
            layer = api.SubMConv3d(32, 16, kernel, bias=False)
            layer.load_state_dict({"weight": saved})
            model = prepare(layer)
            assert_close(model(x).features, expected)
            is_pytorchs = kernel == 1 and model is layer  # A matrix product outside `tile`.
            if devices == "cpu-staged" and not is_pytorchs:
                assert_several_tiles()
