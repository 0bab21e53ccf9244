"""A context's options, reports, callbacks and lifetime, as Python sees them."""

import json
import mmap
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilespill
from tilespill.lowlevel import Context, Placeholder, conv_forward, parse_budget

X, W = np.ones((1, 8, 258, 258), np.float32), np.ones((8, 8, 3, 3), np.float32)
BUDGET = 256 << 10


def tight(**options):
    return Context("cpu-staged", device_memory=BUDGET, **options)


def convolve(context):
    y = np.zeros((1, 8, 256, 256), np.float32)
    conv_forward(context, X, W, output=y)
    assert (y == 72).all()


class Lender:
    def __init__(self, refusals=0):
        self.refusals, self.lent = refusals, {}

    def allocate(self, device, size):
        if self.refusals:
            self.refusals -= 1
            return None
        pages = np.frombuffer(mmap.mmap(-1, size), np.uint8)
        self.lent[device, pages.ctypes.data, size] = pages
        return pages.ctypes.data

    def release(self, device, address, size):
        del self.lent[device, address, size]


def test_sizes_are_read_by_the_library():
    assert [parse_budget(text) for text in ("2GiB", "1.5 kb", "80%")] == [2 << 30, 1500, 0.8]


@pytest.mark.parametrize(
    "option",
    [
        {"device_memory": "plenty"},
        {"device_memory": 0},
        {"host_memory": 2**64 + 1},
        {"threads": 2**32 + 1},
        {"timeout_s": -1.0},
        {"timeout_s": 0},
        {"devices": "abacus"},
        {"allocate": Lender().allocate},
    ],
)
def test_a_bad_option_is_refused(option):
    with pytest.raises(tilespill.ArgumentError):
        Context(**option)


def test_a_missing_driver_is_a_device_error(root):
    # A process loads its driver once, so this needs a new one.
    command = [sys.executable, "-c", "from tilespill.lowlevel import Context; Context('cuda')"]
    environment = os.environ | {"TILESPILL_CUDA_DRIVER": "/nowhere/driver.so"}

    result = subprocess.run(
        command, cwd=root / "python", env=environment, text=True, capture_output=True
    )

    assert "errors.DeviceError" in result.stderr


def test_the_host_budget_binds():
    with pytest.raises(tilespill.OutOfMemoryError), tight(host_memory=1) as context:
        convolve(context)


def test_the_reports_describe_the_latest_call():
    with tight() as context:
        assert context.summary().tiles == 0
        convolve(context)
        summary = context.summary()

        assert summary.tiles > 1
        assert 0 < summary.peak_device_bytes <= summary.device_budget_bytes == BUDGET
        assert summary.operand_bytes == X.nbytes + W.nbytes + 8 * 256 * 256 * 4
        assert context.report()["tiles"] == summary.tiles
        assert "cpu" in context.report_text()


def test_a_report_is_saved_in_any_format(tmp_path):
    with tight() as context:
        convolve(context)
        for form in ("text", "json", "svg"):
            context.save_report(tmp_path / form, form)

        assert (tmp_path / "text").read_text() == context.report_text()
        assert json.loads((tmp_path / "json").read_text()) == context.report()
        assert "</svg>" in (tmp_path / "svg").read_text()


def test_the_devices_are_listed():
    with Context("cpu:2") as context:
        assert len(context.devices()["devices"]) == 2
        assert "cpu" in context.devices_text()


def test_a_plan_needs_no_memory():
    x, y = Placeholder((64, 8, 4098, 4098), "uint8"), Placeholder((64, 8, 4096, 4096), "bfloat16")

    with Context(device_memory="1GiB", plan_only=True) as context:
        conv_forward(context, x, W, output=y)

        assert context.summary().operand_bytes == 512 * (4098**2 + 2 * 4096**2) + W.nbytes


def test_a_trace_is_written(tmp_path):
    with tight(trace_path=tmp_path / "trace.json") as context:
        convolve(context)

    assert json.loads((tmp_path / "trace.json").read_text())


def test_an_unwritable_trace_is_a_file_error(tmp_path):
    with pytest.raises(tilespill.FileError), tight(trace_path=tmp_path / "no" / "t") as context:
        convolve(context)


def test_progress_counts_to_the_total_on_the_calling_thread():
    calls = []

    def progress(done, total):
        calls.append((done, total, threading.get_ident()))
        return True  # As tqdm's update() does; only an exception cancels.

    with tight(progress=progress) as context:
        convolve(context)
        tiles = context.summary().tiles

    assert calls == sorted(calls)
    assert calls[-1] == (tiles, tiles, threading.get_ident())


@pytest.mark.parametrize("error", [ZeroDivisionError(), KeyboardInterrupt()])
def test_an_exception_in_progress_cancels_the_call_and_comes_out_of_it(error):
    pending = [error]

    def progress(done, total):
        if pending:
            raise pending.pop()

    with tight(progress=progress) as context:
        with pytest.raises(type(error)) as raised:
            convolve(context)
        assert raised.value is error
        assert context.summary().tiles == 0

        convolve(context)


def test_ctrl_c_stops_a_call_that_has_no_progress_callback():
    lender = Lender()

    def allocate(device, size):
        os.kill(os.getpid(), signal.SIGINT)
        return lender.allocate(device, size)

    with tight(allocate=allocate, release=lender.release) as context:
        with pytest.raises(KeyboardInterrupt):
            convolve(context)
        assert context.summary().tiles == 0
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("use", [Context.trim, Context.close])
def test_a_callback_cannot_use_its_context(use):
    context = tight(progress=lambda *_: use(context))

    with context, pytest.raises(tilespill.ArgumentError, match="callback"):
        convolve(context)


def test_a_lent_arena_comes_back_on_trim_and_with_the_last_reference():
    lender = Lender()
    context = tight(allocate=lender.allocate, release=lender.release)

    convolve(context)
    assert lender.lent
    context.trim()
    assert not lender.lent

    convolve(context)
    del context
    assert not lender.lent


def test_a_refused_arena_means_a_smaller_plan():
    lender = Lender(refusals=1)

    with tight(allocate=lender.allocate, release=lender.release) as context:
        convolve(context)

        assert context.summary().replans == 1


@pytest.mark.parametrize(
    ("allocate", "error"), [(lambda *_: 1 // 0, ZeroDivisionError), (lambda *_: "here", TypeError)]
)
def test_a_fault_in_the_allocator_comes_out_of_the_call(allocate, error):
    with tight(allocate=allocate, release=print) as context, pytest.raises(error):
        convolve(context)


def test_threads_that_share_a_context_take_turns():
    with tight() as context, ThreadPoolExecutor(4) as pool:
        list(pool.map(convolve, [context] * 8))


def test_a_closed_context_says_so():
    context = tight()
    context.close()
    context.close()

    with pytest.raises(tilespill.ArgumentError, match="closed"):
        convolve(context)
