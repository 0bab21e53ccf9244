"""What a context asks of a framework that it shares its devices with."""

import ctypes
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tilespill
from tilespill.lowlevel import Context, conv_forward

X, W = np.ones((1, 2, 10, 10), np.float32), np.ones((2, 2, 3, 3), np.float32)
CU_STREAM_LEGACY = 1

needs_cuda = pytest.mark.skipif(
    os.environ.get("TS_TEST_CUDA", "none") == "none",
    reason="the build has no CUDA device, or pytest was not started by make",
)


def convolve(context):
    y = np.zeros((1, 2, 8, 8), np.float32)
    conv_forward(context, X, W, output=y)
    assert (y == 18).all()


class GpuLender:
    def __init__(self):
        self.driver = ctypes.CDLL(os.environ.get("TILESPILL_CUDA_DRIVER", "libcuda.so.1"))
        self.lent = set()

    def context(self, **options):
        return Context("cuda:0", allocate=self.allocate, release=self.release, **options)

    def allocate(self, device, size):
        address = ctypes.c_uint64()
        assert self.driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
        self.lent.add(address.value)
        return address.value

    def release(self, device, address, size):
        assert self.driver.cuMemFree_v2(ctypes.c_uint64(address)) == 0
        self.lent.remove(address)


@needs_cuda
def test_each_loan_asks_for_the_stream_and_a_trim_of_the_devices_returns_it():
    lender, asked = GpuLender(), []

    with lender.context(current_stream=lambda gpu: asked.append(gpu) or 0) as context:
        assert context.devices()["devices"][0]["ordinal"] == 0
        for _ in range(2):
            convolve(context)
            context.trim(device_only=True)
            assert not lender.lent

    assert asked == [0, 0]


@needs_cuda
def test_the_stream_is_pytorchs_by_default(monkeypatch):
    asked = []
    stream = SimpleNamespace(cuda_stream=CU_STREAM_LEGACY)
    cuda = SimpleNamespace(
        is_initialized=lambda: True, current_stream=lambda gpu: asked.append(gpu) or stream
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)

    with GpuLender().context() as context:
        convolve(context)

    assert asked == [0]


@needs_cuda
@pytest.mark.parametrize(("stream", "error"), [(None, TypeError), (-1, tilespill.ArgumentError)])
def test_a_stream_that_is_no_address_fails_the_call(stream, error):
    lender = GpuLender()
    with lender.context(current_stream=lambda gpu: stream) as context:
        with pytest.raises(error):
            convolve(context)
        assert not lender.lent


def test_idle_bytes_count_as_free_up_to_all_there_is():
    asked = []

    with Context("cpu:2", idle_bytes=lambda device: asked.append(device) or 2**62) as context:
        devices = context.devices()["devices"]

    assert asked == [0, 1]
    assert all(device["free_bytes"] == device["total_bytes"] for device in devices)


def test_an_exception_in_idle_bytes_comes_out_of_the_call():
    with pytest.raises(ZeroDivisionError), Context(idle_bytes=lambda device: 1 // 0) as context:
        convolve(context)
