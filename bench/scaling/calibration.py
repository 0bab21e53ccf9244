"""A model of staged CPU cores, from the traces of three small layers on as many cores."""

import collections
import json
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bench.scaling.cases import Case
from bench.scaling.trials import Setup, Trial, on_cores
from tilespill import lowlevel

LANES = ("in", "compute", "out", "host")

# With every rate at this, a simulated trace counts the bytes or the operations of each lane.
UNIT = 1e9
COUNTING = f"launch_s=0,sparse_share=1,host_rate={UNIT},link_rate={UNIT}"

Stepper = Callable[[], object]


def _relu(side: int, setup: Setup) -> Stepper:
    with on_cores(setup.cores):
        context = lowlevel.Context(
            setup.devices,
            threads=len(setup.cores),
            trace_path=setup.trace_path,
            plan_only=setup.simulated,
        )
    x, y = (np.ones((1, side, side, 64), np.float32).transpose(0, 3, 1, 2) for _ in range(2))
    graph = lowlevel.Graph()
    graph.bind(graph.relu(graph.parameter(x)), y)
    return lambda: graph.forward(context)


class _Traced:
    def __init__(self, make: Callable[[Setup], Stepper], setup: Setup) -> None:
        self._setup, self._step, self._seen = setup, make(setup), 0

    def step(self) -> dict[str, float]:
        """The seconds of each lane's own work, over all devices."""
        with on_cores(self._setup.cores):
            self._step()
        assert self._setup.trace_path
        events = json.loads(self._setup.trace_path.read_text())["traceEvents"]
        busy: dict[str, float] = collections.defaultdict(float)
        for span in events[self._seen :]:
            if span["ph"] == "X" and span["name"] not in ("await", "exchange", "sum", "barrier"):
                busy[LANES[(span["tid"] - 1) % len(LANES)]] += span["dur"] / 1e6
        self._seen = len(events)
        return busy


class _Layer:
    def __init__(self, make: Callable[[Setup], Stepper], cores: Sequence[int], path: Path) -> None:
        def count(figures: str) -> dict[str, float]:
            devices = f"sim:cpux{len(cores)},{COUNTING},{figures}"
            return _Traced(make, Setup(devices, cores, trace_path=path)).step()

        self._bytes = count(f"memory_rate={UNIT},flops=1e30")
        self._flops = count(f"memory_rate=1e30,flops={UNIT}")
        self._real = _Traced(make, Setup(f"cpu-staged:{len(cores)}", cores, trace_path=path))
        self._steps: list[dict[str, float]] = []

    def step(self) -> None:
        self._steps.append(self._real.step())

    def byte_rate(self, *lanes: str) -> float:
        return UNIT * sum(self._bytes[lane] for lane in lanes) / self._seconds(*lanes)

    def flop_rate(self, memory_rate: float) -> float:
        seconds = self._seconds("compute")
        arithmetic = seconds - UNIT * self._bytes["compute"] / memory_rate
        # On a busy machine, the bytes alone may seem to have taken longer than the kernels did.
        return UNIT * self._flops["compute"] / max(arithmetic, seconds / 10)

    def _seconds(self, *lanes: str) -> float:
        return statistics.median(sum(busy[lane] for lane in lanes) for busy in self._steps[1:])


class Calibration:
    """It takes turns with what it is to predict, since a shared machine's speed drifts."""

    def __init__(self, cores: Sequence[int], size: str, folder: Path) -> None:
        side = 16 if size == "tiny" else 128
        makers: dict[str, Callable[[Setup], Stepper]] = {
            "relu": lambda setup: _relu(4 * side, setup),
            "conv": lambda setup: Trial(Case("conv", side // 2, side, 128), setup).step,
            "sparse": lambda setup: Trial(Case("sparse", side, side, 96), setup).step,
        }
        self._layers = [
            _Layer(make, cores, folder / f"{name}-{len(cores)}.json")
            for name, make in makers.items()
        ]

    def step(self) -> float:
        """The first is a warm-up. Its own time is of no interest."""
        for layer in self._layers:
            layer.step()
        return 0

    def figures(self) -> str:
        """What follows "sim:cpu," in a list of devices."""
        relu, *products = self._layers
        dense, sparse = (layer.flop_rate(relu.byte_rate("compute")) for layer in products)
        peak = max(dense, sparse)
        model = {
            "flops": peak,
            "flops_share": dense / peak,
            "sparse_share": sparse / peak,
            "memory_rate": relu.byte_rate("compute"),
            "host_rate": relu.byte_rate("host"),
            "link_rate": relu.byte_rate("in", "out"),
            "peer_rate": relu.byte_rate("in", "out"),
        }
        return ",".join(f"{name}={value:.3g}" for name, value in model.items())
