"""Runs a graph over NumPy arrays, in a budget that forces tiles."""

from dataclasses import dataclass

import numpy as np

from budgets import smallest_budget_of_graph
from tilespill.lowlevel import Context, Graph, PassOptions

TRAINING = PassOptions(training=True)


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    error = float(np.linalg.norm(np.ravel(actual - expected)) / np.linalg.norm(np.ravel(expected)))
    return np.inf if np.isnan(error) else error  # max() can lose a NaN.


@dataclass
class Bound:
    """`build(graph, *inputs)` with memory for everything. Results start as NaN."""

    graph: Graph
    output: np.ndarray
    output_gradient: np.ndarray
    gradients: list

    @classmethod
    def of(cls, build, arrays, frozen=()):
        """The inputs whose positions are in `frozen` get no gradient."""
        graph = Graph()
        gradients = [
            None if i in frozen else np.full(array.shape, np.nan, np.float32)
            for i, array in enumerate(arrays)
        ]
        value = build(graph, *map(graph.parameter, arrays, gradients))
        output = np.full(graph.shape(value), np.nan, np.float32)
        output_gradient = np.random.default_rng(0).standard_normal(output.shape, np.float32)
        graph.bind(value, output, None if all(g is None for g in gradients) else output_gradient)
        return cls(graph, output, output_gradient, gradients)

    def step(self, context, options=TRAINING):
        """Returns the summaries of both passes."""
        with self.graph.forward(context, options, save=True) as tape:
            forward = context.summary()
            self.graph.backward(context, tape)
        return forward, context.summary()

    def smallest_budget(self, device, options=TRAINING):
        # A plan touches no data, so it knows a deformable convolution's halo only after a pass.
        with Context(device) as context:
            self.graph.forward(context)
        self.output.fill(np.nan)
        return smallest_budget_of_graph(device, self.graph, options)

    def step_in_tiles(self, device, room, options=TRAINING):
        """In `room` bytes more than the smallest budget."""
        budget = self.smallest_budget(device, options) + room
        with Context(device, device_memory=budget) as context:
            passes = self.step(context, options)
        for summary in passes:
            assert summary.peak_device_bytes <= budget
        if any(each.peak_device_bytes for each in passes):
            assert sum(each.tiles for each in passes) > sum(each.stages for each in passes)
        return passes
