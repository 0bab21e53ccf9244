"""Measures one row: memory, then a checked warm-up, then interleaved timed runs."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from bench import machine, memory
from bench.results import Entry, Row
from bench.workload import Entrant, Settings, Step, Workload


@dataclass(frozen=True)
class _Runner:
    step: Step
    entry: Entry


def measure(workload: Workload, settings: Settings) -> Row:
    budget = workload.budget_bytes(settings.size)
    entrants = workload.entrants(settings, budget)
    entries = [_first_run(workload, settings, index, each) for index, each in enumerate(entrants)]
    runners = [
        _Runner(entrant.prepare(), entry)
        for entrant, entry in zip(entrants, entries, strict=True)
        if entry.working_bytes is not None
    ]

    _warm_up(runners, workload.tolerances)
    for turn in range(settings.repeats):
        # A different entrant goes first each time, so that none always meets the same machine.
        for runner in runners[turn:] + runners[:turn]:
            runner.entry.seconds.append(_time(runner.step, settings))

    description = workload.describe(settings.size)
    return Row(workload.name, description, budget, workload.target_ratio, entries)


def _first_run(workload: Workload, settings: Settings, index: int, entrant: Entrant) -> Entry:
    entry = Entry(entrant.name, entrant.layout, entrant.role, None)
    try:
        entry.working_bytes = memory.working_bytes(workload, settings, index)
    except TimeoutError:
        entry.too_slow = True
    return entry


def _warm_up(runners: list[_Runner], tolerances: Mapping[str, float]) -> None:
    """Runs each once, and checks its results against those of the first bar that runs."""
    bar = next((runner for runner in runners if runner.entry.role == "bar"), None)
    reference = bar.step() if bar else None
    for runner in runners:
        if runner is not bar:
            _check(runner.entry, runner.step(), reference, tolerances)


def _check(
    entry: Entry,
    results: Mapping[str, torch.Tensor],
    reference: Mapping[str, torch.Tensor] | None,
    tolerances: Mapping[str, float],
) -> None:
    if reference:
        entry.errors = {name: _error(results[name], reference[name]) for name in tolerances}
        # Written so that a NaN is wrong.
        entry.wrong = not all(entry.errors[name] <= tolerances[name] for name in tolerances)


def _error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    # sum() adds in a tree, and so stays accurate in float32 where norm() does not.
    difference = (actual.to(expected.device) - expected).square_().sum()
    return math.sqrt(difference / expected.square().sum())


def _time(step: Step, settings: Settings) -> float:
    machine.finish_queued_work(settings)
    start = time.perf_counter()
    results = step()
    machine.finish_queued_work(settings)
    seconds = time.perf_counter() - start
    del results  # Freed outside the timed part.
    return seconds
