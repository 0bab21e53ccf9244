"""Custom operations written in Python."""

import dataclasses
import gc
import os
import signal
import threading

import numpy as np
import pytest

import tilespill
from graphs import Bound
from tilespill.lowlevel import Context, CustomOp, Need, Rule

X = np.random.default_rng(0).integers(-3, 4, (2, 4, 3000)).astype(np.float32)
GAIN = np.float32([1, 2, -1, 3])


def rule(shapes):
    batch, channels, length = shapes[0]
    needs = [[Need(0), None, Need(2, after=1)]]
    return Rule((batch, channels, length - 1), needs, uncut=[1])


def forward(tile):
    x, gain = map(np.asarray, tile.inputs)
    np.asarray(tile.output)[...] = np.diff(x) * gain[:, None]


def backward(tile):
    x, gain, dy = map(np.asarray, (*tile.inputs, tile.output_gradient))
    dx, dgain = map(np.asarray, tile.input_gradients)
    dx[...] = -np.diff(dy, prepend=0, append=0) * gain[:, None]
    dgain[...] = (dy * np.diff(x)).sum((0, 2))


DIFFERENCE = CustomOp(
    name="difference", rule=rule, forward=forward, backward=backward, parameters=[1]
)


def bind(**changes):
    op = dataclasses.replace(DIFFERENCE, **changes)
    return Bound.of(lambda graph, x, gain: graph.custom(op, [graph.relu(x), gain]), [X, GAIN])


@pytest.fixture
def context():
    with Context("cpu-staged", device_memory="64KiB") as opened:
        yield opened


@pytest.mark.parametrize("devices", ["cpu", "cpu-staged", "cpu-staged:2"])
def test_both_passes_are_right_in_tiles_and_run_on_the_calling_thread(devices):
    threads = set()
    bound = bind(forward=lambda tile: (threads.add(threading.get_ident()), forward(tile)))
    gc.collect()  # Only the graph holds the callbacks now.

    bound.step_in_tiles(devices, X.nbytes // 4)

    dy, steps = bound.output_gradient, np.diff(np.maximum(X, 0))
    dx = -np.diff(dy, prepend=0, append=0) * GAIN[:, None] * (X > 0)
    np.testing.assert_array_equal(bound.output, steps * GAIN[:, None])
    np.testing.assert_allclose(bound.gradients[0], dx, atol=1e-5)
    np.testing.assert_allclose(bound.gradients[1], (dy * steps).sum((0, 2)), rtol=1e-4)
    assert threads == {threading.get_ident()}


def test_a_view_knows_its_origin(context):
    def positions(tile):
        np.asarray(tile.output)[...] = tile.output.origin[2] + np.arange(tile.output.shape[2])

    bound = bind(forward=positions)
    bound.graph.forward(context)

    assert (bound.output == np.arange(2999)).all()


def test_a_view_is_in_the_devices_memory_and_ends_with_its_callback(device):
    views, kinds = [], set()

    def look(tile):
        views.append(tile.output)
        kinds.add((hasattr(tile.output, "__cuda_array_interface__"), tile.stream is not None))

    with Context(device) as context:
        bind(forward=look).graph.forward(context)

    assert kinds == {(device == "cuda",) * 2}
    with pytest.raises(tilespill.ArgumentError, match="GPU" if device == "cuda" else "callback"):
        np.asarray(views[0])


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("callback", ["forward", "backward"])
def test_an_exception_comes_out_of_the_pass_and_leaves_all_usable(context, callback, error):
    calls, failure = [], error()

    def fail_once(tile):
        calls.append(None)
        if len(calls) == 2:
            raise failure
        getattr(DIFFERENCE, callback)(tile)

    bound, sound = bind(**{callback: fail_once}), bind()
    with pytest.raises(error) as raised:
        bound.step(context)
    assert (raised.value, len(calls)) == (failure, 2)

    bound.step(context)
    sound.step(context)
    np.testing.assert_array_equal(bound.gradients[0], sound.gradients[0])


def test_a_traceback_holds_no_array_over_a_tile(context):
    def fail(tile):
        output = np.asarray(tile.output)
        raise ValueError(output.shape)

    with pytest.raises(ValueError, match="4") as raised:
        bind(forward=fail).graph.forward(context)

    assert raised.traceback[-1].name == "fail"
    assert not raised.traceback[-1].locals


def test_ctrl_c_in_a_callback_stops_the_pass(context):
    def interrupt(tile):
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        bind(forward=interrupt).graph.forward(context)
    assert context.summary().tiles == 0


@pytest.mark.parametrize(
    ("bad_rule", "error", "complaint"),
    [
        (lambda shapes: 1 // 0, ZeroDivisionError, "zero"),
        (lambda shapes: shapes[0], TypeError, "not a Rule"),
        (lambda shapes: Rule([1] * 9), tilespill.ArgumentError, "shape"),
        (lambda shapes: Rule([1], uncut=[1]), tilespill.ArgumentError, "uncut"),
        (lambda shapes: Rule([1], [[Need(3)]]), tilespill.ArgumentError, "output_axis"),
        (lambda shapes: Rule([1], [[], [None, None]]), tilespill.ArgumentError, "2 needs"),
        (lambda shapes: Rule([1], [[], [], []]), tilespill.ArgumentError, "3 inputs"),
    ],
)
def test_a_fault_in_the_rule_comes_out_of_the_call_that_asked(bad_rule, error, complaint):
    with pytest.raises(error, match=complaint):
        bind(rule=bad_rule)


@pytest.mark.parametrize(
    "use", [lambda graph, _: graph.input(), lambda graph, _: graph.close(), lambda _, c: c.trim()]
)
def test_a_callback_cannot_use_its_graph_or_its_context(context, use):
    bound = bind(forward=lambda tile: use(bound.graph, context))

    with pytest.raises(tilespill.ArgumentError, match="callback may not"):
        bound.graph.forward(context)
