"""`report`, `explain`, `check`, `configure` and progress."""

import copy
import json

import pytest
import torch
from binding_support import BUDGET, IMAGE, Around, assert_close, image, small_network, step, tiled
from torch import nn
from torch.utils.checkpoint import checkpoint

import tilespill


def test_the_report_has_the_plan_the_peaks_and_the_traffic():
    x = image()
    step(tiled(small_network(), devices="cpu-staged"), x)
    report = json.loads(json.dumps(tilespill.report().to_dict()))
    assert [each["pass"] for each in report["passes"]] == ["forward", "backward"]
    assert 0 < report["peak_device_bytes"] <= report["budget_bytes"] == BUDGET
    assert report["untiled_need_bytes"] > 3 * x.nbytes
    assert min(report["bytes_to_device"], report["bytes_from_device"]) > x.nbytes
    assert any(report["passes"][0]["devices"][0]["peak_bytes_by_tag"].values())
    text = str(tilespill.report())
    for part in ("The budget is 256 KiB", "device peak", "moved", "Forward: ", "Backward: "):
        assert part in text


def test_a_loss_inside_the_module_keeps_large_outputs_from_existing():
    model = nn.Sequential(nn.Conv2d(8, 256, 3, padding=1))
    x = image()
    with torch.no_grad():
        actual = tiled(lambda x: model(x).square().mean(), host_memory="1MiB")(x)
        assert_close(actual, model(x).square().mean())
    report = tilespill.report().to_dict()
    assert not report["untiled"]
    assert report["peak_host_bytes"] + report["peak_disk_bytes"] < model(x).nbytes / 4


def test_options_come_from_tile_then_configure_then_the_environment(monkeypatch):
    def budget(model):
        model(image())
        return tilespill.report().to_dict()["budget_bytes"]

    monkeypatch.setenv("TILESPILL_DEVICE_MEMORY", "300KiB")
    model = tilespill.tile(small_network())
    assert budget(model) == 300 << 10
    tilespill.configure(device_memory="200KiB")
    assert budget(model) == 200 << 10
    assert budget(tilespill.tile(model, device_memory="100KiB")) == 100 << 10
    tilespill.configure(device_memory=None)
    assert budget(model) == 300 << 10


def test_explain_predicts_the_call_and_changes_nothing(place):
    model = tiled(nn.Sequential(small_network(), nn.Dropout()).to(place))
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    predicted = tilespill.explain(model, IMAGE).to_dict()
    assert_close(dict(model.state_dict()), dict(before), 0)
    assert torch.equal(torch.get_rng_state(), generator)

    model(image()).sum().backward()
    actual = tilespill.report().to_dict()
    assert (predicted["predicted"], actual["predicted"]) == (True, False)
    assert predicted["untiled_need_bytes"] == actual["untiled_need_bytes"]
    assert predicted["peak_device_bytes"] == pytest.approx(actual["peak_device_bytes"], rel=0.1)
    assert predicted["predicted_seconds"] > 0


def test_explain_takes_an_input_larger_than_the_machine():
    model = nn.Sequential(small_network(), nn.AdaptiveAvgPool2d(1)).eval()
    with torch.no_grad():
        report = tilespill.explain(model, (1, 8, 100_000, 100_000), device_memory="1GiB")
    assert report.to_dict()["untiled_need_bytes"] > 320e9
    assert report.to_dict()["peak_device_bytes"] <= 1 << 30
    assert "by the cost model" in str(report)


def test_explain_says_when_the_module_needs_values():
    model = Around(lambda m, x: m.first(x) * x.mean().item())
    with pytest.raises(tilespill.UnsupportedError, match="item cannot be followed without values"):
        tilespill.explain(model, IMAGE, device_memory=BUDGET)


def test_check_passes_a_sound_module_and_leaves_it_alone(place):
    model = nn.Sequential(small_network(), nn.Dropout()).to(place)
    before = copy.deepcopy(model.state_dict())
    comparison = tilespill.check(model, image(place))
    assert comparison.report.to_dict()["tiles"] > 10
    assert set(comparison.errors["gradients"]) == {"input 0", *dict(model.named_parameters())}
    assert set(comparison.errors["buffers"]) == set(dict(model.named_buffers()))
    assert "matches its untiled self" in str(comparison)
    assert_close(dict(model.state_dict()), dict(before), 0)
    assert all(each.grad is None for each in model.parameters())


def test_check_names_what_differs():
    def function(m, x):
        y = m.first(x)
        return y, y * (1 if type(y) is torch.Tensor else 1.01)

    with pytest.raises(tilespill.MismatchError, match="the worst of 2 is output 1"):
        tilespill.check(Around(function), image())


def test_check_tells_a_flipped_relu_from_a_wrong_gradient():
    def is_recorded(x):
        return type(x) is not torch.Tensor

    def flips(m, x):
        y = m.first(x)
        return y + (y - y.detach() + (1e-9 if is_recorded(y) else -1e-9)).relu()

    def is_wrong(m, x):
        y = m.first(x)
        return y + (y - y.detach()) * is_recorded(y)

    assert "SiLU stood in for ReLU" in str(tilespill.check(Around(flips), image()))
    with pytest.raises(tilespill.MismatchError, match="differs from"):
        tilespill.check(Around(is_wrong), image())


def test_check_passes_batch_statistics_in_a_checkpoint():
    model = Around(lambda m, x: checkpoint(m.block, x, use_reentrant=False))
    model.block = small_network()
    assert tilespill.check(model, image()).errors["buffers"]["block.1.num_batches_tracked"] == 0


def test_progress_counts_up_to_the_total(place):
    calls = []
    model = nn.Conv2d(8, 8, 3).to(place)
    tiled(model, device_memory="64KiB", progress=lambda *counts: calls.append(counts))(image())
    assert calls == sorted(calls)
    assert calls[-1] == (tilespill.report().to_dict()["tiles"],) * 2


def test_a_long_pass_shows_a_line_and_a_short_one_does_not(monkeypatch, capsys):
    model = tiled(small_network(), progress=True)
    monkeypatch.setattr("tilespill._torch.progress.QUIET_SECONDS", 1e6)
    model(image())
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("tilespill._torch.progress.QUIET_SECONDS", 0)
    model(image())
    assert "tilespill: forward, tile " in capsys.readouterr().err
