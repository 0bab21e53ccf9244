"""The benchmark's verdicts, files and instruments."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial

import pytest

from bench import results, tables
from bench.results import Entry, Row
from bench.workload import Entrant, Settings

MIB = 1 << 20


def row(judged_first, judged_last, **flaws):
    """The bar is 1 s, channels-last."""
    entries = [
        Entry("peer", "first", "bar", 0, [2.0]),
        Entry("peer", "last", "bar", 0, [0.5, 1.0, 9.0]),
        Entry("ours", "first", "judged", 0, [judged_first]),
        Entry("ours", "last", "judged", 0, [judged_last]),
        Entry("staged", "last", "shown", 0, [0.1], **flaws),
        Entry("staged", "first", "shown", None),
    ]
    return Row("row", "some work", MIB, 1.1, entries)


def test_the_target_is_judged_in_the_faster_layout_of_the_bar():
    assert row(judged_first=5.0, judged_last=1.1).verdict == "holds"
    assert row(judged_first=0.5, judged_last=1.2).verdict == "missed"


def test_a_wrong_result_overrides_any_speed():
    assert row(0.5, 0.5, wrong=True).verdict == "WRONG RESULT"


def test_the_tables_show_both_layouts_against_one_bar():
    assert "1.05x (3.00x)" in tables.summary([row(3.0, 1.05)])
    assert "does not fit" in tables.details(row(3.0, 1.05))


def test_saved_rows_come_back_only_for_the_same_setup(tmp_path):
    path, rows = tmp_path / "bench.json", {"row": row(1.0, 2.0)}
    assert results.load(path, "this build") == {}

    results.save(path, "this build", rows)

    assert results.load(path, "this build") == rows
    assert results.load(path, "another build") == {}


def test_recording_replaces_its_own_section_and_nothing_else(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("method\n")

    for key, text in [("a", "old"), ("b", "other"), ("a", "new")]:
        tables.record(page, key, text)

    assert page.read_text().split("\n\n") == [
        "method",
        "<!-- begin a -->\nnew\n<!-- end a -->",
        "<!-- begin b -->\nother\n<!-- end b -->\n",
    ]


@dataclass
class KnownWork:
    """Entrants whose faults and appetites are known, to check the instruments against."""

    name = "known"
    target_ratio = 1.1
    tolerances = {"y": 1e-6}  # noqa: RUF012

    def describe(self, size):
        return size

    def budget_bytes(self, size):
        return MIB

    def entrants(self, settings, budget_bytes):
        import torch

        def step(scratch_mib, value):
            if scratch_mib is None:
                os.kill(os.getpid(), signal.SIGKILL)  # As the kernel does when memory runs out.
            scale = 0 if settings.size == "tiny" else MIB // 4
            y = torch.full((64 * scale,), value)
            torch.ones(scratch_mib * scale)
            return {"y": y}

        ways = [("bar", 100, 1.0), ("judged", 0, 1.001), ("shown", None, 1.0)]
        return [Entrant(role, "any", role, partial(partial, step, *way)) for role, *way in ways]


@pytest.mark.slow
def test_the_instruments_see_scratch_memory_wrong_results_and_death():
    from bench.measure import measure

    bar, judged, killed = measure(KnownWork(), Settings("full", "cpu", 1, 2)).entries

    assert bar.working_bytes == pytest.approx(100 * MIB, abs=8 * MIB)
    assert judged.working_bytes < 8 * MIB
    assert (judged.wrong, len(judged.seconds)) == (True, 2)
    assert (killed.working_bytes, killed.seconds) == (None, [])


class EndlessWork(KnownWork):
    def entrants(self, settings, budget_bytes):
        step = partial(time.sleep, 0 if settings.size == "tiny" else 60)
        return [Entrant("bar", "any", "bar", lambda: step)]


@pytest.mark.slow
def test_an_entrant_that_takes_too_long_is_stopped_and_listed(monkeypatch):
    from bench.measure import measure

    monkeypatch.setattr("bench.memory.PATIENCE_SECONDS", 0.2)

    row = measure(EndlessWork(), Settings("full", "cpu", 1, 2))

    assert row.verdict == "no bar"
    assert "over a minute" in tables.details(row)


@pytest.mark.slow
def test_a_tiny_row_runs_and_resumes(root, tmp_path):
    command = [sys.executable, "-m", "bench", "--size=tiny", "--rows=stem", "--resume"]
    command += ["--repeats=1", f"--output-dir={tmp_path}"]
    environment = os.environ | {"PYTHONPATH": str(root / "python")}

    first, second = (
        subprocess.check_output(command, cwd=root, env=environment, text=True) for _ in range(2)
    )

    assert first == second
    (stem,) = json.loads((tmp_path / "bench-cpu-tiny.json").read_text())["rows"]
    assert [len(entry["errors"]) for entry in stem["entries"]] == [0, 3, 3, 0, 3, 3]
