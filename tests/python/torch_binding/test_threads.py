"""Tiled calls from several threads at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from binding_support import (
    assert_close,
    assert_several_tiles,
    image,
    small_network,
    tiled,
    untiled_operations,
)
from torch import nn

import tilespill

THREADS = 4


@pytest.fixture(autouse=True)
def _threads_switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_may_call_one_module_at_once(place):
    model = small_network(place).eval()
    wrapped, inputs = tiled(model), [image(place) for _ in range(8)]
    with ThreadPoolExecutor(THREADS) as pool:
        assert_close(list(pool.map(wrapped, inputs)), list(map(model, inputs)))


@pytest.mark.parametrize("modules", [1, THREADS])
def test_threads_train_on_sizes_that_no_call_has_seen(modules, place):
    def differentiate(model, x):
        y = model(x)
        return y, torch.autograd.grad(y.square().sum(), list(model.parameters()))

    def work(index):
        results = differentiate(wrapped[index % modules], inputs[index])
        assert_several_tiles()
        assert untiled_operations() == []
        return results

    layers = nn.ConvTranspose2d(8, 8, 3), nn.GELU(), nn.GroupNorm(2, 8), nn.AvgPool2d(2)
    model = nn.Sequential(*layers).to(place)
    wrapped = [tiled(model, device_memory="64KiB") for _ in range(modules)]
    inputs = [torch.randn(2, 8, 50 + modules, 50 + index).to(place) for index in range(16)]
    with ThreadPoolExecutor(THREADS) as pool:
        actual = list(pool.map(work, range(len(inputs))))
    assert_close(actual, [differentiate(model, x) for x in inputs])


def test_each_thread_gets_the_report_of_its_own_call():
    def budget():
        return tilespill.report().to_dict()["budget_bytes"]

    def work(size):
        tiled(model, device_memory=size)(x)
        all_have_called.wait(60)
        return budget()

    model, x, all_have_called = small_network().eval(), image(), threading.Barrier(2)
    sizes = [100 << 10, 200 << 10]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, sizes)) == sizes
    with ThreadPoolExecutor(1) as newcomer:
        assert newcomer.submit(budget).result() in sizes
