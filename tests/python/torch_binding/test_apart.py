"""A CUDA module's large tensors lie on the host. Here the CPU plays both parts."""

import copy

import pytest
import test_operations as operations
import test_traps as traps
import torch
from binding_support import BUDGET, Around, assert_close, image, small_network, step, tiled

import tilespill
from tilespill._torch import apart


@pytest.fixture(autouse=True)
def _large_tensors_lie_apart(monkeypatch):
    def is_elsewhere(tensor, device):
        return type(tensor) is torch.Tensor and tensor.nbytes > BUDGET // 4

    monkeypatch.setattr(apart, "is_elsewhere", is_elsewhere)


def same(model, **options):
    x = image()
    expected = step(copy.deepcopy(model), x)
    assert_close(step(tiled(model, **options), x), expected)


@pytest.mark.parametrize("budget", [BUDGET, "1GiB"])
def test_a_network_gives_ordinary_tensors(budget):
    same(small_network(), device_memory=budget)
    report = tilespill.report().to_dict()
    assert len(report["outputs_on_host"]) == (not report["fits"]) == (budget == BUDGET)


@pytest.mark.parametrize("budget", [BUDGET, "1GiB"])
@pytest.mark.parametrize(
    "function",
    [
        *traps.WRITERS,
        lambda m, x: x,
        lambda m, x: (x[:, :4], m.first(x[..., 1:].mT)),
        lambda m, x: m.first(x.sort(1).values) + x.new_ones(56) + torch.ones_like(x),
        lambda m, x: m.second(traps.Cube.apply(m.first(x))) + traps.Reverse.apply(x),
        lambda m, x: m.first(x.cpu().to(x.device)) * x.abs().max().item(),
        lambda m, x: (y := m.first(x), y.register_hook(lambda g: 2 * g), m.second(y))[2],
        lambda m, x: m.first(tilespill.map(lambda rows: rows.sort(3).values, x, dim=2)),
    ],
)
def test_a_module_cannot_tell(function, budget):
    same(Around(function), device_memory=budget)


def test_a_write_reaches_the_callers_own_input():
    model, x = Around(lambda m, x: m.first(x) + m.second(x.mul_(2))), image()
    with torch.no_grad():
        ours, theirs = x.clone(), x.clone()
        assert_close([tiled(model)(ours), ours], [model(theirs), theirs])


@pytest.mark.parametrize("seed", range(100, 115))
def test_a_random_program_matches(seed):
    same(operations.random_program(seed))
