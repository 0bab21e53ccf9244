"""Graphs and tapes as Python sees them: what they keep alive, and what they refuse."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilespill
from graphs import TRAINING, Bound
from tilespill.lowlevel import (
    Context,
    ConvOptions,
    Graph,
    PassOptions,
    Placeholder,
    PoolOptions,
)

SHAPE = (1, 8, 64, 64)


def integers(shape=SHAPE):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


class Square:
    def __init__(self):
        self.graph = Graph()
        self.x = self.graph.input("x")
        self.y = self.graph.multiply(self.x, self.x)

    def bind(self, x):
        """Returns the output and the input's gradient."""
        y, dx = np.empty_like(x), np.empty_like(x)
        self.graph.bind(self.x, x, dx)
        self.graph.bind(self.y, y, np.ones_like(x))
        return y, dx


@pytest.fixture
def context():
    with Context("cpu-staged", device_memory="64KiB") as opened:
        yield opened


def test_one_graph_runs_on_inputs_of_any_shape(context):
    square = Square()
    for shape in [SHAPE, (3, 5), (2, 0, 4)]:
        x = integers(shape)
        y, dx = square.bind(x)

        square.graph.backward(context, square.graph.forward(context, save=True))

        assert square.graph.shape(square.y) == shape
        np.testing.assert_array_equal(y, x * x)
        np.testing.assert_array_equal(dx, 2 * x)


def test_a_bound_array_lives_until_it_is_replaced_or_the_graph_goes():
    square = Square()
    first = [weakref.ref(array) for array in square.bind(integers())]
    assert all(held() is not None for held in first)

    second = [weakref.ref(array) for array in square.bind(integers())]
    assert all(held() is None for held in first)

    del square
    assert all(held() is None for held in second)


def test_a_tape_keeps_its_inputs_and_not_its_outputs(context):
    square, x = Square(), integers()
    input, output = weakref.ref(x), weakref.ref(square.bind(x)[0])
    tape = square.graph.forward(context, save=True)
    del x
    _, dx = square.bind(np.zeros(SHAPE, np.float32))
    assert output() is None

    square.graph.backward(context, tape)

    np.testing.assert_array_equal(dx, 2 * input())
    tape.close()
    assert input() is None


def test_a_gradient_may_be_a_placeholder_until_the_backward_pass(context):
    square, x = Square(), integers()
    square.graph.bind(square.x, x, Placeholder(SHAPE))
    square.graph.bind(square.y, np.empty_like(x), Placeholder(SHAPE))
    tape = square.graph.forward(context, save=True)
    with pytest.raises(tilespill.ArgumentError):
        square.graph.backward(context, tape)

    _, dx = square.bind(x)
    square.graph.backward(context, tape)

    np.testing.assert_array_equal(dx, 2 * x)


def saves_a_map(graph, x):
    """Each normalisation's backward pass needs a whole map from the forward pass."""
    for _ in range(6):
        x = graph.batch_norm(graph.sigmoid(graph.batch_norm(x)))
    return x


def test_a_dropped_tape_is_freed_without_the_cycle_collector(context):
    bound = Bound.of(saves_a_map, [integers()])

    def peak_with(tape):
        assert context.summary().saved_bytes > 0
        return context.summary().peak_host_bytes

    gc.disable()
    try:
        dropped = [peak_with(bound.graph.forward(context, TRAINING, save=True)) for _ in range(3)]
        tapes = [bound.graph.forward(context, TRAINING, save=True) for _ in range(3)]
    finally:
        gc.enable()

    assert dropped[1] == dropped[2] < peak_with(tapes)


def test_a_tape_may_outlive_its_graph_and_its_context():
    bound = Bound.of(saves_a_map, [integers()])
    with Context("cpu-staged") as context, bound.graph as graph:
        tape = graph.forward(context, TRAINING, save=True)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(tape.close).result()

    with pytest.raises(tilespill.ArgumentError, match="tape is closed"), Context() as context:
        Graph().backward(context, tape)


def test_saved_maps_spill_into_the_given_directory(tmp_path):
    def step(**options):
        bound = Bound.of(saves_a_map, [integers((1, 8, 256, 256))])
        with Context("cpu", device_memory="256KiB", **options) as context:
            return bound.step(context)[1], bound.gradients[0]

    _, expected = step()
    summary, gradient = step(host_memory="3MiB", spill_directory=tmp_path)

    assert summary.peak_disk_bytes > 0
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=1e-4)
    with pytest.raises(tilespill.Error, match="absent"):
        step(host_memory="3MiB", spill_directory=tmp_path / "absent")


def test_a_plan_needs_no_memory():
    square, huge = Square(), Placeholder((64, 8, 4096, 4096))
    square.graph.bind(square.x, huge, huge)
    square.graph.bind(square.y, huge, huge)

    with Context("cpu-staged", device_memory="1GiB") as context:
        square.graph.plan(context)

        assert context.summary().tiles > 64


def test_the_pass_options_reach_the_library(context):
    x = np.full(SHAPE, 1.001, np.float32)
    bound = Bound.of(lambda graph, x: graph.relu(graph.dropout(x, 0.5)), [x])

    def output(**options):
        bound.graph.forward(context, PassOptions(**options))
        return bound.output.copy()

    assert (output() == x).all()
    assert (output(training=True, seed=2**64 - 1) == output(training=True, seed=2**64 - 1)).all()
    assert (output(training=True, seed=1) != output(training=True, seed=2**32 + 1)).any()
    own = output(training=True, dropout_seeds=(2**64 - 1,))
    assert (output(training=True, dropout_seeds=[2**64 - 1], seed=5) == own).all()
    assert (output(training=True, dropout_seeds=(2**32 - 1,)) != own).any()


def test_a_message_names_the_layer():
    graph = Graph()
    x, w = graph.parameter(integers()), graph.parameter(integers((4, 5, 3, 3)))

    with pytest.raises(tilespill.ArgumentError, match=r"encoder\.2"):
        graph.shape(graph.name(graph.conv(x, w), "encoder.2"))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda g, x: g.relu(Graph().input()), "another graph"),
        (lambda g, x: g.bind(Graph().input(), integers()), "another graph"),
        (lambda g, x: g.concatenate([x, Graph().input()], 1), "another graph"),
        (lambda g, x: g.dropout(x, 1.5), "1.5"),
        (lambda g, x: g.conv(x, x, options=ConvOptions(stride=0)), "stride"),
        (lambda g, x: g.max_pool(x, PoolOptions(kernel=(2, 2, 2, 2))), "kernel"),
        (lambda g, x: g.permute(x, (2**32, 1)), "an axis"),
        (lambda g, x: g.slice(x, 0, 2**64), "begin"),
        (lambda g, x: g.reshape(x, [1] * 9), "shape"),
        (lambda g, x: g.sum(x, ()), "empty"),
        (lambda g, x: g.pad(x, [1], [1], "mirror"), "reflect"),
        (lambda g, x: g.resize(x, scale=0.0), "scale"),
        (lambda g, x: g.batch_norm(x, momentum=0), "momentum"),
        (lambda g, x: g.layer_norm(x, 1, epsilon=0), "epsilon"),
        (lambda g, x: g.bind(x, integers(), np.broadcast_to(np.float32(0), SHAPE)), "read-only"),
        (lambda g, x: g.bind(g.relu(x), np.broadcast_to(np.float32(0), SHAPE)), "read-only"),
        (lambda g, x: g.plan(Context(), PassOptions(precision="float64")), "bfloat16"),
        (lambda g, x: g.plan(Context(), PassOptions(seed=-1)), "seed"),
        (lambda g, x: g.plan(Context(), PassOptions(dropout_seeds=[2**64])), "dropout_seeds"),
        (lambda g, x: g.plan(Context(), PassOptions(dropout_seeds=[1])), "0 dropout layers"),
        (lambda g, x: (g.close(), g.bind(x)), "graph is closed"),
        (lambda g, x: (g.close(), g.relu(x)), "graph is closed"),
    ],
)
def test_a_mistake_is_refused(mistake, complaint):
    graph = Graph()
    with pytest.raises(tilespill.ArgumentError, match=complaint):
        mistake(graph, graph.input())


def test_an_array_is_not_a_value_and_inference_gives_no_tape(context):
    square = Square()
    square.bind(integers())

    with pytest.raises(TypeError, match="parameter"):
        square.graph.add(square.x, integers())
    with pytest.raises(TypeError, match="save=True"):
        square.graph.backward(context, square.graph.forward(context))


def test_read_only_running_statistics_are_refused_only_when_they_would_be_written(context):
    mean, variance = np.zeros(8, np.float32), np.ones(8, np.float32)
    mean.flags.writeable = False
    bound = Bound.of(
        lambda graph, x, *running: graph.batch_norm(x, None, None, *running),
        [integers(), mean, variance],
        frozen=(1, 2),
    )

    bound.graph.forward(context)
    with pytest.raises(tilespill.ArgumentError, match="read-only"):
        bound.graph.forward(context, TRAINING)


def test_arrays_that_are_not_kept_go_with_the_callers_references(context):
    graph, replaced = Graph(), integers()
    x, dx, y, dy = integers(), integers(), integers(), np.ones(SHAPE, np.float32)
    w, dw = np.full((), 2, np.float32), np.zeros((), np.float32)
    source = graph.parameter(replaced)
    graph.bind(source, x, dx, keep=False)
    graph.bind(graph.multiply(source, graph.parameter(w, dw, keep=False)), y, dy, keep=False)
    tape = graph.forward(context, save=True)
    graph.backward(context, tape)
    assert (y == 2 * x).all()
    assert (dx == 2).all()
    assert dw == x.sum()

    references = [weakref.ref(array) for array in (replaced, x, dx, y, dy, w, dw)]
    del replaced, x, dx, y, dy, w, dw

    assert all(reference() is None for reference in references)


def test_a_read_only_statistic_is_refused_even_if_it_is_not_kept(context):
    graph, y = Graph(), integers()
    mean, variance = np.broadcast_to(np.float32(0), 8), np.ones(8, np.float32)
    running = [graph.parameter(array, keep=False) for array in (mean, variance)]
    graph.bind(graph.batch_norm(graph.parameter(integers()), None, None, *running), y)

    with pytest.raises(tilespill.ArgumentError, match="read-only"):
        graph.forward(context, TRAINING)

    mean = mean.copy()
    graph.bind(running[0], mean, keep=False)
    graph.forward(context, TRAINING)
    assert mean.any()


def test_threads_that_share_a_graph_take_turns():
    square, x = Square(), integers()
    y, _ = square.bind(x)

    def run(_):
        with Context("cpu-staged", device_memory="64KiB") as context:
            square.graph.forward(context)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(8)))

    np.testing.assert_array_equal(y, x * x)


@pytest.mark.slow
def test_a_pytorch_tensor_that_is_given_other_memory_leaves_the_bound_memory_alive(context):
    import torch

    square, x = Square(), integers()
    memory, tensor, y = weakref.ref(x), torch.from_numpy(x), torch.empty(SHAPE)
    square.graph.bind(square.x, tensor)
    square.graph.bind(square.y, y)
    del x
    tensor.data = torch.zeros(1)

    square.graph.forward(context)

    np.testing.assert_array_equal(y.numpy(), memory() ** 2)
