"""A tiled module among the other parts of a training script."""

import collections
import copy
import dataclasses
import io

import pytest
import torch
from binding_support import (
    Around,
    assert_close,
    assert_matches,
    assert_was_tiled,
    gradients,
    image,
    relative_error,
    small_network,
    step,
    tiled,
)
from torch import nn
from torch.nn import functional as F

import tilespill


def both(script, place, tolerance=1e-4, model=None):
    """`script(model, x)` gives the same with and without tiles."""
    model, x = model or small_network(place), image(place)
    expected = script(copy.deepcopy(model), x)
    assert_close(script(tiled(model), x), expected, tolerance)
    assert_was_tiled()


def test_the_state_stays_the_models_own():
    model = small_network()
    wrapped = tiled(model)
    assert isinstance(wrapped, nn.Sequential)
    assert list(wrapped.state_dict()) == list(model.state_dict())
    assert list(map(id, wrapped.parameters())) == list(map(id, model.parameters()))
    assert repr(wrapped) == repr(model)
    assert wrapped.eval() is wrapped
    assert not model.training
    model.train()
    assert wrapped.training
    wrapped.load_state_dict(small_network().state_dict())
    assert_close(wrapped(x := image()), model(x))


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
def test_an_optimiser_takes_the_same_steps_with_accumulated_gradients(kind, place):
    def script(model, x):
        optimiser = kind(model.parameters(), lr=1e-2)
        for _ in range(3):
            optimiser.zero_grad()
            for part in (x, x.flip(2)):
                model(part).square().mean().backward()
            optimiser.step()
        return dict(model.state_dict())

    both(script, place)


def test_frozen_and_unused_parameters_get_no_gradient(place):
    model = Around(lambda m, x: (m.first(x), m.second(x)), place)
    model.first.bias.requires_grad_(False)

    def script(model, x):
        model(x)[0].square().sum().backward()
        assert [each is None for each in gradients(model)] == [False, True, True, True]
        return gradients(model)

    both(script, place, model=model)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_leaves_no_graph(mode, place):
    both(mode()(lambda model, x: model.eval()(x + 1)), place)
    assert [each["pass"] for each in tilespill.report().to_dict()["passes"]] == ["forward"]


def test_no_grad_inside_the_module_stops_the_gradient(place):
    def function(m, x):
        with torch.no_grad():
            target = m.second(x)
        return F.mse_loss(m.first(x), target)

    assert_matches(Around(function, place), image(place))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_with_a_scaler_steps_and_skips_as_usual(dtype, place):
    def script(model, x):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler(place, init_scale=1024)
        for factor in (1, float("inf"), 1):
            optimiser.zero_grad()
            with torch.autocast(place, dtype):
                y = model(x)
            scaler.scale(y.float().square().mean() * factor).backward()
            scaler.step(optimiser)
            scaler.update()
        assert scaler.get_scale() == 512
        return y, gradients(model), list(model.parameters())

    both(script, place, 3e-2)


def test_a_module_in_16_bits_has_tiles_in_16_bits(place):
    model = Around(lambda m, x: m.second(m.first(x).tanh()), place).bfloat16()
    assert_matches(model, image(place).bfloat16(), tolerance=2e-2, device_memory="128KiB")


def test_two_forward_passes_may_share_one_backward_pass(place):
    def script(model, x):
        results = model(x), model(x * 2), model(x[..., :50])
        sum(each.square().mean() for each in results).backward()
        return results, gradients(model), list(model.buffers())

    both(script, place)


def test_a_retained_graph_goes_backward_twice_and_a_freed_one_says_so(place):
    def script(model, x):
        y = model(x)
        y.square().sum().backward(retain_graph=True)
        y.abs().sum().backward()
        with pytest.raises(RuntimeError, match="a second time"):
            y.sum().backward()
        return gradients(model)

    both(script, place)


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Found:
    levels: dict
    note: str


def test_arguments_and_results_may_be_nested(place):
    def function(m, batch):
        y = m.first(batch["image"])
        return Found({"pair": Pair(y, [m.second(y)]), "same": y}, batch["note"])

    def script(model, x):
        found = model({"image": x, "note": "text"})
        assert found.note == "text"
        assert found.levels["same"] is found.levels["pair"].left
        found.levels["pair"].right[0].square().sum().backward()
        return found.levels, gradients(model)

    both(script, place, model=Around(function, place))


def test_control_flow_may_follow_values_and_sizes_may_change(place):
    def function(m, x):
        y = m.first(x)
        for _ in range(x.shape[2] % 3):
            y = m.second(y).tanh()
        return y * 2 if x.mean() > 0 else y.sin()

    def script(model, x):
        return [step(model, x[:, :, : 48 - cut] + (-1) ** cut)[:2] for cut in range(4)]

    both(script, place, model=Around(function, place))


def test_hooks_of_the_module_and_its_parameters_run(place):
    def script(model, x):
        model.register_forward_pre_hook(lambda module, inputs: inputs[0] * 2)
        model[2].register_forward_hook(lambda module, inputs, output: output + 1)
        model[0].weight.register_hook(lambda gradient: gradient * 3)
        return step(model, x)

    both(script, place)


@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
def test_a_parametrised_weight_trains(kind, place):
    model = small_network(place)
    getattr(nn.utils.parametrizations, kind)(model[3])
    assert_matches(model, image(place))


def test_a_lazy_module_finds_its_sizes():
    model = nn.Sequential(nn.LazyConv2d(8, 3), nn.Tanh(), nn.LazyConv2d(4, 3))
    actual = tiled(model)(x := image())
    assert_was_tiled()
    assert_close(actual, model(x))


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_is_tiled_too_and_has_parameters_of_its_own(duplicate, place):
    model, x = tiled(small_network(place)), image(place)
    model(x)
    twin = duplicate(model)
    assert twin[0].weight.data_ptr() != model[0].weight.data_ptr()
    expected = step(model, x)
    assert_close(step(twin, x), expected)
    assert_was_tiled()


def test_tiling_twice_or_inside_is_tiling_once(place):
    model = small_network(place)
    inner = nn.Sequential(tiled(model[0]), *model[1:])
    x, expected = image(place), copy.deepcopy(model)
    assert_close(step(tiled(tiled(inner)), x), step(expected, x))
    assert len(tilespill.report().to_dict()["passes"]) == 2


def test_the_determinism_switch_gives_the_same_bits(place):
    model, x = small_network(place), image(place)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        first, second = (step(tiled(copy.deepcopy(model)), x) for _ in range(2))
    assert_close(first, second, 0)


def test_a_call_that_fits_is_pytorchs_own_to_the_bit(place):
    def run(model):
        torch.manual_seed(1)
        return [step(model, x)[:2] for _ in range(3)], torch.rand(1)

    model, x = nn.Sequential(small_network(), nn.Dropout(), nn.Dropout2d()).to(place), image(place)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        assert_close(run(tiled(copy.deepcopy(model), device_memory="16MiB")), run(model), 0)
    assert tilespill.report().to_dict()["fits"]
    assert "PyTorch runs it as it is" in str(tilespill.report())


def test_a_larger_call_is_tiled_after_one_that_fitted(place):
    model = tiled(small_network(place))
    model(image(place)[..., :8, :8])
    assert tilespill.report().to_dict()["fits"]
    model(image(place))
    assert_was_tiled()


def test_200_steps_follow_the_same_loss_curve():
    def curve(model):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        generator, losses = torch.Generator().manual_seed(0), []
        for _ in range(200):
            x = torch.randn(2, 8, 32, 32, generator=generator)
            loss = F.mse_loss(model(x), F.avg_pool2d(x[:, :4], 3, 1, 1))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        return torch.tensor(losses)

    model = small_network()
    expected = curve(copy.deepcopy(model))
    actual = curve(tiled(model, device_memory="96KiB"))
    assert_was_tiled()
    assert expected[-1] < expected[0] / 10
    assert ((actual - expected).abs() / expected).max() <= 0.01
    assert relative_error(actual, expected) > 0
