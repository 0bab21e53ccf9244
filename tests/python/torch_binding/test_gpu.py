"""What only a real GPU can show: places, PyTorch's allocator, streams and TF32."""

import copy

import pytest
import torch
from binding_support import (
    HAS_GPU,
    Around,
    assert_close,
    assert_was_tiled,
    gradients,
    image,
    relative_error,
    small_network,
    step,
    tiled,
)
from torch import nn

import tilespill

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="it needs a real GPU; see `make gpu-check`")

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _on_the_gpu():
    tilespill.configure(devices="cuda")


@pytest.mark.parametrize("budget", ["256KiB", "1GiB"])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_cuda_module_takes_an_input_on_the_host(pinned, budget):
    model, x = small_network("cuda"), image()
    expected = step(copy.deepcopy(model), x.cuda())
    x = (x.pin_memory() if pinned else x).requires_grad_()
    wrapped = tiled(model, device_memory=budget)
    y = wrapped(x)
    assert y.is_cuda
    y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(1234)).cuda())
    assert x.grad.is_cpu
    assert_close([y, x.grad, gradients(model)], expected[:3])


def test_an_untiled_operation_may_meet_an_input_on_the_host():
    model, x = Around(lambda m, x: m.first(x.sort(1).values) + x.new_ones(56), "cuda"), image()
    assert_close(step(tiled(copy.deepcopy(model)), x), step(model, x.cuda()))


def test_a_module_on_the_host_runs_on_the_gpu_and_stays_there():
    model, x = small_network(), image()
    expected = step(copy.deepcopy(model), x)
    actual = step(tiled(model), x)
    assert_close(actual, expected)
    assert actual[0][0].is_cpu
    assert all(each.is_cpu for each in gradients(model))
    assert tilespill.report().to_dict()["passes"][0]["devices"][0]["name"].startswith("cuda")


def test_an_output_that_overflows_the_device_arrives_on_the_host():
    model, x = nn.Conv3d(1, 100, 3, padding=1).cuda(), torch.randn(1, 1, 64, 64, 64)
    expected = step(copy.deepcopy(model), x.cuda())
    actual = step(tiled(model, device_memory="32MiB"), x)
    assert actual[0][0].is_cpu
    assert_close(actual, expected)
    assert "On the host: an output of 1x100x64x64x64" in str(tilespill.report())


def test_the_arena_is_borrowed_from_pytorch_and_given_back():
    model = nn.Sequential(small_network(), nn.AdaptiveAvgPool2d(1)).cuda()
    wrapped, x = tiled(model, device_memory=64 * MIB), torch.randn(2, 8, 2048, 2048)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    wrapped(x).sum().backward()
    assert_was_tiled()
    peak = tilespill.report().to_dict()["peak_device_bytes"]
    assert peak <= torch.cuda.max_memory_allocated() - before <= 66 * MIB
    assert torch.cuda.memory_allocated() - before < MIB


def test_a_call_waits_for_the_work_on_the_current_stream():
    model, values = small_network("cuda"), image("cuda")
    expected = step(copy.deepcopy(model), values)[0]
    wrapped, x = tiled(model), torch.zeros_like(values)
    wrapped(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        x.copy_(values)
        assert_close([wrapped(x)], expected)


@pytest.mark.parametrize("allowed", [False, True])
def test_the_tf32_switch_is_followed(allowed):
    model, x = nn.Conv2d(128, 128, 3).cuda(), torch.randn(2, 128, 128, 128).cuda()
    exact = copy.deepcopy(model).double()(x.double())
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=allowed):
        error = relative_error(tiled(model, device_memory="16MiB")(x), exact)
    assert_was_tiled()
    assert 5e-5 < error < 2e-3 if allowed else error < 1e-5


def test_a_linear_layer_stays_exact_among_tf32_convolutions():
    linear = nn.Linear(56, 64).cuda()
    model, x = Around(lambda m, x: (m.first(x), linear(x)), "cuda"), image("cuda")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        assert_close(tiled(model)(x)[1], linear(x), 1e-5)
