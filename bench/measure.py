"""Measures one row: memory, then a checked warm-up, then interleaved timed runs."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from bench import machine, memory
from bench.results import Entry, Plans, Row
from bench.workload import Baseline, Entrant, Outcome, Results, Settings, Step, Workload

UNWARMED_RUNS = 2  # The one whose memory is measured, and the one that is checked.


@dataclass(frozen=True)
class _Runner:
    step: Step
    entry: Entry
    inexact: bool


def measure(workload: Workload, settings: Settings) -> Row:
    machine.configure(workload, settings)
    bars = workload.bars(settings)
    entries = _first_runs(workload, settings, None, bars, 0)
    baseline = _baseline(entries)
    budget = workload.budget_beside(settings.size, baseline)
    rivals = workload.rivals(settings, budget, baseline)
    entries += _first_runs(workload, settings, baseline, rivals, len(bars))
    runners = [
        _Runner(entrant.prepare(), entry, entrant.inexact)
        for entrant, entry in zip(bars + rivals, entries, strict=True)
        if entry.working_bytes is not None
    ]

    _warm_up(runners, workload.tolerances(), workload.reference(settings), settings)
    for entry in (runner.entry for runner in runners):
        entry.seconds = [entry.first_seconds, *entry.seconds] if workload.lengthy else []
    counted = UNWARMED_RUNS if workload.lengthy else 0
    repeats = max(workload.repeats(settings), counted)
    for turn in range(repeats - counted):
        # A different entrant goes first each time, so that none always meets the same machine.
        for runner in runners[turn:] + runners[:turn]:
            _time_again(runner, settings)

    runs = f"; {repeats} timed runs" if repeats != settings.repeats else ""
    description = workload.describe(settings.size) + runs
    row = Row(workload.name, description, budget, workload.targets(), entries)
    if settings.device == "cpu" and (flops := workload.flops(settings.size)):
        row.flops, row.peak_flops_per_s = flops, machine.peak_flops_per_s(settings.threads)
    elif settings.device == "cpu" and (moved := workload.moved_bytes(settings.size)):
        row.moved_bytes, row.peak_bytes_per_s = moved, machine.peak_bytes_per_s()
    return row


def _first_runs(
    workload: Workload,
    settings: Settings,
    baseline: Baseline | None,
    entrants: Sequence[Entrant],
    first_position: int,
) -> list[Entry]:
    entries = [Entry(each.name, each.layout, each.role, None, twin=each.twin) for each in entrants]
    for position, entry in enumerate(entries, first_position):
        try:
            if run := memory.first_run(memory.Choice(workload, settings, baseline, position)):
                entry.working_bytes, entry.first_seconds = run.working_bytes, run.seconds
                entry.plans = Plans.of_first_run(run.passes) if run.passes else None
        except TimeoutError:
            entry.stopped_after_seconds = workload.patience_seconds
    return entries


def _baseline(bars: Sequence[Entry]) -> Baseline | None:
    for bar in sorted(bars, key=lambda entry: entry.first_seconds):
        if bar.working_bytes is not None:
            return Baseline(bar.layout, bar.working_bytes)
    return None


def _warm_up(
    runners: list[_Runner],
    tolerances: Mapping[str, float],
    reference: Results | None,
    settings: Settings,
) -> None:
    """Runs each once, and checks its results: by default, against the first bar that runs."""
    bars = (runner for runner in runners if runner.entry.role == "bar")
    if bar := None if reference else next(bars, None):
        reference = _time(bar, settings).checked()
    for runner in runners:
        if runner is not bar:
            outcome = _time(runner, settings)
            if reference:
                _check(runner.entry, outcome.checked(), reference, tolerances)
                runner.entry.wrong &= not runner.inexact
            runner.entry.errors |= {
                name: max(_error(*pair) for pair in pairs())
                for name, pairs in outcome.own_checks.items()
            }
            del outcome  # It would be held through the next entrant's step.


def _check(
    entry: Entry, results: Results, reference: Results, tolerances: Mapping[str, float]
) -> None:
    for name in tolerances:
        pairs = zip(results[name], reference[name], strict=True)
        entry.errors[name] = max(_error(*pair) for pair in pairs)
    entry.wrong = any(entry.errors[name] > tolerances[name] for name in tolerances)


def _error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if actual.shape != expected.shape:
        return math.inf
    # sum() adds in a tree, and so stays accurate in float32 where norm() does not.
    difference = (actual.to(expected.device) - expected).square_().sum()
    error = math.sqrt(difference / expected.square().sum())
    return math.inf if math.isnan(error) else error  # max() can lose a NaN.


def _time(runner: _Runner, settings: Settings) -> Outcome:
    machine.finish_queued_work(settings)
    start = time.perf_counter()
    outcome = runner.step()  # Freed outside the timed part.
    machine.finish_queued_work(settings)
    runner.entry.seconds.append(time.perf_counter() - start)
    outcome.make_room()
    return outcome


def _time_again(runner: _Runner, settings: Settings) -> None:
    passes = _time(runner, settings).passes
    if runner.entry.plans:
        runner.entry.plans.cached_seconds.append(sum(each.plan_seconds for each in passes))
