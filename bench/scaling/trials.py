"""A case on some devices, ready to be stepped and timed."""

import dataclasses
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.scaling.cases import Case, Place
from tilespill.lowlevel import Context, Ranks


@dataclass(frozen=True)
class Setup:
    devices: str
    cores: Sequence[int] = ()  # One for each CPU device.
    tf32: bool = False
    trace_path: Path | None = None

    @property
    def simulated(self) -> bool:
        return self.devices.startswith("sim:")


@contextmanager
def on_cores(cores: Sequence[int]) -> Iterator[None]:
    """Keeps this thread to them, if there are any."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or before)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Trial:
    def __init__(self, case: Case, setup: Setup, ranks: Ranks | None = None) -> None:
        self._setup = setup
        # Staged devices get the budgets of their model, so that both have the same plans.
        staged = setup.devices.startswith(("cpu-staged", "sim:cpu"))
        with on_cores(setup.cores):
            self.context = Context(
                setup.devices,
                threads=len(setup.cores) or None,
                device_memory="3GiB" if staged else None,
                host_memory="8GiB" if staged else None,
                allow_tf32=setup.tf32,
                plan_only=setup.simulated,
                trace_path=setup.trace_path,
                ranks=ranks,
            )
            own, count = (ranks.own, ranks.count) if ranks else (0, 1)
            self._work = case.prepare(Place(self.context, own, count, setup.simulated))

    def step(self) -> float:
        """The seconds that it took, or in simulation that it would."""
        with on_cores(self._setup.cores):
            start = time.perf_counter()
            passes = self._work.step()
            seconds = time.perf_counter() - start
        return sum(each.run_seconds for each in passes) if self._setup.simulated else seconds

    def gradient(self) -> Any:
        return np.asarray(self._work.gradient).copy()


class Threads:
    """The same on ranks that are threads, each with its own setup."""

    def __init__(self, case: Case, setups: Sequence[Setup]) -> None:
        self._pool = ThreadPoolExecutor(len(setups))
        ranks = Ranks.threads(len(setups))
        self._trials = list(self._pool.map(Trial, [case] * len(setups), setups, ranks))

    def step(self) -> float:
        return max(self._pool.map(Trial.step, self._trials))

    def gradient(self) -> Any:
        return self._trials[0].gradient()


def taller(case: Case, times: int) -> Case:
    return dataclasses.replace(case, height=case.height * times)


def doublings(most: int) -> list[int]:
    return [1 << power for power in range(most.bit_length())]
