"""The library's objects across a fork, an exception, and the end of the interpreter."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from forks import assert_child_succeeds, ignores_fork_warnings
from tilespill import ArgumentError
from tilespill.lowlevel import (
    Context,
    Graph,
    Pairs,
    PairsOptions,
    Ranks,
    Voxels,
    Watcher,
    conv_forward,
)

pytestmark = ignores_fork_warnings

X, W = np.ones((1, 8, 258, 258), np.float32), np.ones((8, 8, 3, 3), np.float32)


def convolve(context, x=X):
    y = np.zeros((1, 8, 256, 256), np.float32)
    conv_forward(context, x, W, output=y)
    assert (y == 72).all()


def test_a_forked_child_is_refused_its_parents_objects_and_leaves_them_alone():
    context, graph, watcher, (ranks,) = Context("cpu"), Graph(), Watcher(), Ranks.threads(1)
    line = np.stack([np.zeros(100_000, int), np.zeros(100_000, int), np.arange(100_000)], 1)
    voxels = Voxels(context, line)
    pairs = Pairs(context, voxels, PairsOptions(kernel=3))
    x = graph.input()
    uses = {
        "context": context.report,
        "graph": lambda: graph.bind(x, X),
        "watcher": watcher.step,
        "ranks": lambda: ranks.count,
        "voxels": lambda: voxels.coordinates(Context("cpu"), output=np.empty_like(line)),
        "pairs": lambda: pairs.export(Context("cpu"), counts=np.empty(9, np.int32)),
    }

    def child():
        for noun, use in uses.items():
            with pytest.raises(ArgumentError, match=f"the {noun} of process .* after fork"):
                use()
        for each in (context, graph, watcher, ranks, voxels, pairs):
            each.close()

    assert_child_succeeds(child)
    for use in uses.values():
        use()


def test_a_child_that_is_forked_during_another_threads_pass_does_not_wait_for_it():
    has_begun, may_end = threading.Event(), threading.Event()
    context = Context("cpu", progress=lambda *_: (has_begun.set(), may_end.wait(60)))
    graph = Graph()
    graph.bind(graph.relu(graph.parameter(X)), np.empty_like(X))

    def child():
        for use in (context.report, lambda: graph.forward(Context("cpu"))):
            with pytest.raises(ArgumentError, match="after fork"):
                use()
        graph.close()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(graph.forward, context)
        try:
            assert has_begun.wait(60)
            assert_child_succeeds(child)
        finally:
            may_end.set()
        running.result()


def test_a_forked_child_works_in_a_context_of_its_own_after_its_parent_has_used_threads():
    convolve(Context("cpu", threads=2))

    assert_child_succeeds(lambda: convolve(Context("cpu", threads=2)))


def test_ranks_that_are_closed_first_last_as_long_as_their_context():
    (ranks,) = Ranks.threads(1)
    context = Context("cpu", ranks=ranks)

    ranks.close()
    assert ranks.count == 1
    convolve(context)

    context.close()
    with pytest.raises(ArgumentError, match="closed"):
        Context("cpu", ranks=ranks)


def test_an_interrupted_call_lets_go_of_its_arrays_without_the_cycle_collector():
    def interrupt(done, total):
        raise KeyboardInterrupt

    x = X.copy()
    watched = weakref.ref(x)
    gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt):
            convolve(Context("cpu", progress=interrupt), x)
        del x
        assert watched() is None
    finally:
        gc.enable()


LIVE_OBJECTS = """
import sys, threading
import numpy as np
from tilespill import lowlevel as ts

(ranks,) = ts.Ranks.threads(1)
shared = ts.Context("cpu", ranks=ranks)
context = ts.Context("cpu-staged", device_memory="64KiB", host_memory="1MiB",
                     spill_directory=sys.argv[1])
x = np.random.rand(1, 8, 128, 128).astype(np.float32)
graph = ts.Graph()
y = graph.parameter(x, np.empty_like(x))
for _ in range(6):
    y = graph.batch_norm(graph.sigmoid(graph.batch_norm(y)))
graph.bind(y, np.empty_like(x), np.ones_like(x))
tape = graph.forward(context, ts.PassOptions(training=True), save=True)
assert context.summary().peak_disk_bytes > 0
pairs = ts.Pairs(context, ts.Voxels(context, np.eye(3, dtype=int)), ts.PairsOptions(kernel=3))
watcher = ts.Watcher()
cycle = [ranks, shared, context, graph, tape, pairs, watcher]
cycle.append(cycle)
"""

A_PASS_UNDER_WAY = """
has_begun = threading.Event()
busy = ts.Context("cpu-staged", device_memory="64KiB", progress=lambda *_: has_begun.set())

def work():
    while True:
        graph.forward(busy)

threading.Thread(target=work, daemon=True).start()
has_begun.wait()
"""


@pytest.mark.parametrize("more", ["", A_PASS_UNDER_WAY], ids=["idle", "in a daemon's pass"])
def test_the_interpreter_ends_cleanly_with_live_objects(more, root, tmp_path):
    command = [sys.executable, "-c", f"{LIVE_OBJECTS}{more}sys.exit(7)", tmp_path]
    environment = os.environ | {"PYTHONPATH": str(root / "python"), "MALLOC_PERTURB_": "165"}

    done = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=120)

    assert (done.returncode, done.stderr) == (7, "")
    assert not list(tmp_path.iterdir())
