"""Ctrl-C at any moment of a step."""

import copy
import gc
import itertools
import os
import signal
import sys
import traceback
import weakref

import pytest
import torch
from binding_support import assert_close, assert_several_tiles, image, small_network, step, tiled

import tilespill

PACKAGE = tilespill.__path__[0]


@pytest.fixture(autouse=True)
def _without_the_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def tensor_bytes():
    """Of the latest forward pass, and of any tape that an earlier one has left behind."""
    return tilespill.report().to_dict()["passes"][0]["host"]["peak_bytes_by_tag"]["tensors"]


@pytest.mark.parametrize("interrupted", ["forward", "backward"])
def test_ctrl_c_stops_a_pass_and_leaves_nothing_behind(interrupted):
    counts, armed = [], [False]

    def progress(done, total):
        if armed[0]:
            counts.append((done, total))
            if len(counts) == 2:
                os.kill(os.getpid(), signal.SIGINT)

    def train(x):
        armed[0] = interrupted == "forward"
        loss = model(x).sum()
        armed[0] = True
        loss.backward()

    plain, x = small_network(), image()
    model = tiled(copy.deepcopy(plain), device_memory="32KiB", progress=progress)
    for _ in range(2):
        step(model, x), step(plain, x)
    peak, own = tensor_bytes(), x.clone()
    watched = weakref.ref(own.untyped_storage())

    with pytest.raises(KeyboardInterrupt):
        train(own)
    armed[0] = False
    del own

    assert counts[-1][0] < counts[-1][1]
    assert watched() is None
    if interrupted == "backward":
        plain(x)  # That forward pass has updated the statistics.
    else:
        plain[1].num_batches_tracked += 1  # The module counts before it normalises.
    assert_close(step(model, x), step(plain, x))
    assert tensor_bytes() == peak > 0


def follow(function, on_call):
    """Calls `on_call(number, frame)` as each of the binding's functions begins or resumes."""
    numbers = itertools.count()

    def trace(frame, event, argument):
        file = frame.f_code.co_filename
        if file.endswith(("contextlib.py", "overrides.py")):
            file = frame.f_back.f_code.co_filename
        if file.startswith(PACKAGE):
            on_call(next(numbers), frame)

    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(None)


def moments_of(function):
    """When Python could raise KeyboardInterrupt. It drops one in a finaliser."""
    moments = []

    def note(number, frame):
        callers = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
        if "__del__" not in callers and frame.f_code.co_name != "<genexpr>":
            moments.append(number)

    follow(function, note)
    return moments


def interrupt(function, moment):
    follow(function, lambda number, _: number == moment and signal.raise_signal(signal.SIGINT))


@pytest.mark.parametrize("count", [40, pytest.param(None, marks=pytest.mark.slow, id="all")])
def test_the_step_after_ctrl_c_in_the_bindings_own_code_is_right(count):
    def train():
        model(x).sum().backward()

    plain, x = small_network(), torch.randn(1, 8, 24, 24)
    model = tiled(copy.deepcopy(plain), device_memory="32KiB", devices="cpu-staged")
    expected = step(plain, x)[:3]  # Not the statistics, which some interrupted steps update.
    for _ in range(2):
        train()
        step(model, x)
    peak, moments = tensor_bytes(), moments_of(train)

    for moment in moments[:: len(moments) // count if count else 1]:
        with pytest.raises(KeyboardInterrupt):
            interrupt(train, moment)
        model.zero_grad()
        assert_close(step(model, x)[:3], expected)
        assert_several_tiles()
        assert tensor_bytes() == peak > 0, moment
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, moment
