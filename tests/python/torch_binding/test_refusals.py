"""What cannot work gets a clear error, and leaves the module usable."""

import pytest
import torch
from binding_support import Around, assert_close, image, small_network, tiled
from torch import nn

import tilespill
from budgets import advised_budget


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_memory": "lots"}, "device_memory.*lots"),
        ({"device_memory": 0}, "device_memory is 0; give a whole number"),
        ({"host_memory": 1.5}, "host_memory is 1.5"),
        ({"devices": [0, 1]}, r"devices is \[0, 1\]; give text"),
        ({"progress": "yes"}, "progress is 'yes'"),
        ({"comm": 3}, "comm is 3; give an mpi4py communicator"),
    ],
)
def test_a_bad_option_is_named_at_once(options, message):
    with pytest.raises(tilespill.ArgumentError, match=message):
        tilespill.tile(small_network(), **options)
    with pytest.raises(tilespill.ArgumentError, match=message):
        tilespill.configure(**options)


def test_an_unknown_option_gets_the_list():
    with pytest.raises(TypeError, match="memory is not an option; they are device_memory"):
        tilespill.configure(memory="1GiB")


def test_an_unknown_device_is_named():
    with pytest.raises(tilespill.Error, match="abacus"):
        tiled(small_network(), devices="abacus")(image())


@pytest.mark.parametrize(
    ("model", "message"),
    [(3, "give a module or a function"), (nn.DataParallel(nn.ReLU()), "wrap in the other order")],
)
def test_what_is_no_module_is_refused(model, message):
    with pytest.raises(tilespill.ArgumentError, match=message):
        tilespill.tile(model)


def test_a_budget_below_one_tile_gets_the_smallest_that_works(place):
    model, x = nn.Conv2d(8, 8, 3).to(place), image()
    with torch.no_grad():
        with pytest.raises(tilespill.OutOfMemoryError) as refusal:
            tilespill.tile(model, device_memory="1KiB")(x)
        actual = tilespill.tile(model, device_memory=advised_budget(refusal.value))(x)
        assert_close(actual, model(x.to(place)))


def test_double_backward_is_refused_and_the_first_still_runs(place):
    x = image(place).requires_grad_()
    loss = tiled(small_network(place))(x).square().sum()
    with pytest.raises(tilespill.UnsupportedError, match="no double backward"):
        torch.autograd.grad(loss, x, create_graph=True)
    loss.backward()
    assert x.grad.abs().sum() > 0


def test_a_function_transform_is_refused():
    model = tiled(nn.Conv2d(8, 8, 3))
    with pytest.raises(tilespill.UnsupportedError, match=r"torch\.func"):
        torch.func.grad(lambda x: model(x).sum())(image())


def test_the_modules_own_error_comes_through_and_leaves_nothing_behind():
    kept = []

    def function(m, x, fails):
        kept.append(m.first(x))
        if fails:
            raise KeyError("mine")
        return m.second(kept[-1])

    model, x = Around(function), image()
    wrapped = tiled(model)
    with pytest.raises(KeyError, match="mine"):
        wrapped(x, True)
    assert "never computed" in repr(kept[0])
    with pytest.raises(tilespill.UnsupportedError, match="the call that made it failed"):
        kept[0].sum()
    assert_close(wrapped(x, False), model(x, False))
