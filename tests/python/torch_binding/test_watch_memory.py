"""The watch over bytes: the process, the GPUs, the ledger of tiled modules, and the limit."""

import os
import subprocess
import sys
import threading
import types

import pytest
import torch
from torch import nn

import tilespill
from tilespill import lowlevel

pytestmark = pytest.mark.filterwarnings("ignore::tilespill.MemoryWarning")

MIB = 1 << 20
HAS_GPU = os.environ.get("TS_TEST_CUDA") == "real"
PLACES = ["cpu", "cuda"] if HAS_GPU else ["cpu"]
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="it needs a real GPU")


def found(step, steps, **options):
    """By name, without the machine's limit, which other programs may bring near."""
    with tilespill.watch(**options) as w:
        for index in range(steps):
            step(index)
            w.step()
    return {each.name: each for each in w.findings if each.kind != "limit"}


def run(program, **variables):
    environment = os.environ | {"PYTHONPATH": os.path.dirname(tilespill.__path__[0])} | variables
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(), done.stderr.decode()


def test_a_job_is_warned_before_its_limit_and_pytorch_is_not_imported():
    program = """if True:
        import sys, tilespill
        kept = []
        with tilespill.watch() as w:
            while not any(each.kind == "limit" for each in w.step()) and len(kept) < 40:
                kept.append(b"x" * (8 << 20))
        print(len(kept), w.findings[0].bytes_per_step, "torch" in sys.modules)"""
    output, warned = run(program, SLURM_MEM_PER_NODE="300")
    blocks, rate, has_torch = output.split()
    assert int(blocks) < 20
    assert float(rate) == pytest.approx(8 * MIB, rel=0.05)
    assert has_torch == "False"
    assert 'MemoryWarning: "process" has grown' in warned
    assert "MemoryWarning: Host memory is nearing its limit of 300 MiB" in warned


def tiled_network(place):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(4, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 1, 3))
    return tilespill.tile(model.to(place), device_memory="1MiB", devices=place)


@pytest.mark.parametrize("place", PLACES)
def test_kept_results_of_a_tiled_module_are_named_by_tag_and_by_line(place):
    model, kept = tiled_network(place), []

    def step(_):
        kept.append(model(torch.randn(1, 4, 160, 160, device=place)))

    findings = found(step, 20, growth="4MiB")
    assert findings["host tapes"].bytes_per_step >= 16 * 158 * 158 * 4
    assert f"{__file__}:{step.__code__.co_firstlineno + 1}" in findings


@pytest.mark.parametrize("place", PLACES)
def test_a_hundred_forward_passes_whose_results_are_dropped_bring_no_warning(place):
    model = tiled_network(place)

    def step(index):
        model(torch.randn(1, 4, 100 + index * 7 % 31, 100, device=place))
        assert tilespill.report().to_dict()["tiles"] > 1

    assert found(step, 100) == {}


def test_a_context_that_is_busy_or_closed_does_not_hold_up_a_step():
    closed, busy = lowlevel.Context("cpu"), lowlevel.Context("cpu")
    closed.close()
    results = []
    other = threading.Thread(target=lambda: results.append(found(lambda _: None, 1)))
    with busy._borrow():
        other.start()
        other.join(60)
        results.append(found(lambda _: None, 1))
    assert results == [{}, {}]


def test_a_gpu_that_the_process_has_not_used_is_not_opened(monkeypatch):
    sizes = [0, 0]
    cuda = types.SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_stats_as_nested_dict=lambda i: {"allocated_bytes": {"all": {"current": sizes[i]}}},
        get_device_properties=lambda i: {1: types.SimpleNamespace(total_memory=1000 * MIB)}[i],
    )
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    findings = found(lambda index: sizes.__setitem__(1, 10 * MIB * (index + 1)), 12, graphs=False)
    assert list(findings) == ["tensors on cuda:1"]
    assert findings["tensors on cuda:1"].steps_left == 88


@needs_gpu
def test_tensors_that_pile_up_on_cuda_are_counted_exactly():
    kept = []
    findings = found(lambda _: kept.append(torch.empty(5 * MIB, device="cuda")), 20)
    finding = findings[f"tensors on {kept[0].device}"]
    assert finding.bytes_per_step == pytest.approx(20 * MIB, rel=0.05)
    assert 0 < finding.steps_left < torch.cuda.mem_get_info()[1] / finding.bytes_per_step


@needs_gpu
def test_a_running_total_on_cuda_is_named_and_a_growing_cache_is_not():
    weight, total = torch.ones((), device="cuda", requires_grad=True), [0]

    def step(index):
        loss = (weight * torch.ones((index + 1) * 2 * MIB, device="cuda")).mean()
        loss.backward()
        total[0] += loss

    step(0)  # Loading kernels takes host memory.
    assert list(found(step, 20)) == [f"{__file__}:{step.__code__.co_firstlineno + 3}"]


@needs_gpu
def test_the_watch_does_not_start_cuda():
    program = """if True:
        import torch, tilespill
        with tilespill.watch() as w:
            w.step()
        print(torch.cuda.is_initialized())"""
    assert run(program)[0] == "False\n"


@pytest.mark.parametrize(
    "option",
    [{"steps": 5}, {"growth": "80%"}, {"growth": 0}, {"limit_fraction": 0}, {"limit_fraction": 90}],
)
def test_a_bad_option_is_named_with_its_value(option):
    ((name, value),) = option.items()
    with pytest.raises(tilespill.ArgumentError, match=f"{name} is '?{value}"):
        tilespill.watch(**option)


def test_a_watch_works_only_inside_its_one_block():
    w = tilespill.watch()
    with pytest.raises(tilespill.ArgumentError, match="outside the watch's block"):
        w.step()
    with w:
        w.step()
    with pytest.raises(tilespill.ArgumentError, match="outside the watch's block"):
        w.step()
    with pytest.raises(tilespill.ArgumentError, match="make another"), w:
        pass
