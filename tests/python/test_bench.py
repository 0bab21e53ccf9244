"""The benchmark's verdicts, files and instruments."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from bench import results, tables
from bench.results import Entry, Plans, Row
from bench.workload import Entrant, Outcome, Settings, Target, Workload

MIB = 1 << 20
TIME = Target(["ours"], 1.1)


def row(judged_first, judged_last, **flaws):
    """The bar is 1 s, channels-last."""
    entries = [
        Entry("peer", "first", "bar", 0, [2.0]),
        Entry("peer", "last", "bar", 0, [0.5, 1.0, 9.0]),
        Entry("ours", "first", "tilespill", 0, [judged_first]),
        Entry("ours", "last", "tilespill", 0, [judged_last]),
        Entry("staged", "last", "tilespill", 0, [0.1], **flaws),
        Entry("staged", "first", "tilespill", None),
    ]
    return Row("row", "some work", MIB, [TIME], entries)


def test_the_target_is_judged_in_the_faster_layout_of_the_bar():
    assert row(judged_first=5.0, judged_last=1.1).verdict(TIME) == "holds"
    assert row(judged_first=0.5, judged_last=1.2).verdict(TIME) == "missed"


@pytest.mark.parametrize(
    ("sixth", "eighth", "verdict"),
    [
        ((100, 1.5), (75, 9.0), "holds"),
        ((101, 1.0), (75, 1.5), "holds"),
        ((101, 1.0), (75, 1.6), "missed"),
    ],
)
def test_a_memory_target_needs_one_entrant_within_both_limits(sixth, eighth, verdict):
    target = Target(["1/6", "1/8", "1/99"], 1.5, memory_parts=6)
    entries = [
        Entry("peer", "last", "bar", 600, [1.0]),
        Entry("1/6", "first", "tilespill", sixth[0], [sixth[1]]),
        Entry("1/8", "first", "tilespill", eighth[0], [eighth[1]]),
        Entry("1/99", "first", "tilespill", None),
    ]

    assert Row("row", "", MIB, [target], entries).verdicts == [
        f"1.5x in 1/6 of the memory: {verdict}"
    ]


@pytest.mark.parametrize(
    ("working", "device", "verdict"), [(110, 55, "holds"), (111, 50, "missed"), (100, 56, "missed")]
)
def test_memory_that_grows_misses_a_target(working, device, verdict):
    target = Target(["far"], 1.1, working_ratio=1.1, device_ratio=1.1)
    entries = [
        Entry("near", "rows", "bar", 100, [1.0], plans=Plans(1, 0, 50, 0, 0, 0.0)),
        Entry("far", "rows", "tilespill", working, [1.0], plans=Plans(1, 0, device, 0, 0, 0.0)),
    ]

    assert Row("row", "", MIB, [target], entries).verdict(target) == verdict


@pytest.mark.parametrize(
    ("seconds", "device", "verdict"), [(1.3, 10, "holds"), (1.4, 10, "missed"), (0.1, 11, "missed")]
)
def test_a_part_on_the_device_is_judged_by_its_peak_alone(seconds, device, verdict):
    target = Target(["ours"], 1.3, device_parts=16)
    entries = [
        Entry("peer", "", "bar", 160, [1.0]),
        Entry("ours", "", "tilespill", 999, [seconds], plans=Plans(1, 0, device, 0, 0, 0.0)),
    ]

    assert Row("row", "", MIB, [target], entries).verdicts == [
        f"1.3x with 1/16 on the device: {verdict}"
    ]


@pytest.mark.parametrize(
    ("theirs", "verdict"), [([2.1], "holds"), ([1.9], "missed"), ([], "no bar")]
)
def test_a_target_can_be_set_against_another_peer(theirs, verdict):
    timed = row(judged_first=9.0, judged_last=2.0)
    timed.entries.append(Entry("other", "last", "peer", 0, theirs))

    assert timed.verdict(Target(["ours"], 1, against="other")) == verdict


@pytest.mark.slow
def test_operations_are_counted_as_pytorch_counts_them():
    import torch

    from bench import convolutions, flops, fpn

    def pyramid():
        x, w = (
            torch.empty(each, requires_grad=True) for each in [(1, 256, 512, 512), (256, 256, 3, 3)]
        )
        return torch.conv2d(x, w, padding=1).sum()

    inference, frozen, *_ = (each.flops("full") for each in fpn.ROWS)
    stem = 2 * 64 * 1024**2 * 3 * 49  # The image needs no gradient.

    assert convolutions.ROWS[1].flops("full") == flops.of_step(pyramid, training=True)
    assert frozen == 3 * inference - stem


def test_a_row_without_arithmetic_gives_its_share_of_the_bandwidth():
    entries = [Entry("tilespill", "rows", "tilespill", MIB, [0.5])]
    pairs = Row("pairs", "", MIB, [], entries, moved_bytes=10**9, peak_bytes_per_s=2e10)
    forward = Row("forward", "", MIB, [], entries, flops=10**10, peak_flops_per_s=5e10)
    table = tables.compact([pairs, forward]).splitlines()
    assert "Of 50 Gflop/s or 20 GB/s" in table[0]
    assert "| 10% " in table[2]
    assert "| 40% " in table[3]


def test_both_kinds_of_table_give_the_share_of_the_peak():
    entries = [Entry("peer", "", "bar", 0, [2.0]), Entry("ours", "", "tilespill", 0, [0.5])]
    timed = Row("row", "", MIB, [], entries, flops=10**10, peak_flops_per_s=5e10)

    assert all(text in tables.details(timed) for text in ["Of 50 Gflop/s", "| 10% ", "| 40% "])
    assert all(text in tables.compact([timed]) for text in ["10%, 40%", "500.0 ms (0%), 0.25x"])


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(2.1, "1.05x the C API: holds"), (2.2, "1.10x the C API: missed")]
)
def test_the_binding_is_judged_beside_its_twin_in_the_same_layout(seconds, verdict):
    timed = row(judged_first=2.0, judged_last=9.0)
    timed.entries.append(Entry("bound", "first", "tilespill", 0, [seconds], twin="ours"))

    assert timed.verdicts[1:] == [f"bound is {verdict}"]


def test_a_wrong_result_overrides_any_speed():
    assert row(0.5, 0.5, wrong=True).verdict(TIME) == "WRONG RESULT"


def test_the_tables_show_both_layouts_against_one_bar():
    assert "1.05x (3.00x)" in tables.summary([row(3.0, 1.05)])
    assert "does not fit" in tables.details(row(3.0, 1.05))


def test_saved_rows_come_back_only_for_the_same_setup(tmp_path):
    plans = Plans(9, 1, MIB, MIB, 0, 0.1, [0.001])
    path, rows = tmp_path / "bench.json", {"row": row(1.0, 2.0, plans=plans)}
    assert results.load(path, "this machine") == {}

    results.save(path, "this machine", rows)

    assert results.load(path, "this machine") == rows
    assert results.load(path, "another machine") == {}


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


class KnownWork(Workload):
    """Entrants whose faults and appetites are known, to check the instruments against."""

    name = "known"

    def describe(self, size):
        return size

    def budget_bytes(self, size):
        return MIB

    def tolerances(self):
        return {"y": 1e-6}

    def bars(self, settings):
        return [self.entrant(settings, "bar", 100, 1.0)]

    def rivals(self, settings, budget_bytes, baseline):
        return [self.entrant(settings, "peer", *way) for way in [(0, 1.001), (None, 1.0)]]

    def entrant(self, settings, role, scratch_mib, value):
        import torch

        def step():
            if scratch_mib is None:
                os.kill(os.getpid(), signal.SIGKILL)  # As the kernel does when memory runs out.
            if settings.size == "tiny":
                return torch.ones(64 * MIB)  # The warm-up's peak must not count.
            y = torch.full((16 * MIB,), value)
            torch.ones(scratch_mib * MIB // 4)
            return Outcome({"y": [y]})

        return Entrant(role, "any", role, lambda: step)


@pytest.mark.slow
def test_the_instruments_see_scratch_memory_wrong_results_and_death():
    from bench.measure import measure

    bar, judged, killed = measure(KnownWork(), Settings("full", "cpu", 1, 2)).entries

    assert bar.working_bytes == pytest.approx(100 * MIB, abs=8 * MIB)
    assert judged.working_bytes < 8 * MIB
    assert (judged.wrong, len(judged.seconds)) == (True, 2)
    assert (killed.working_bytes, killed.seconds) == (None, [])


class LengthyWork(KnownWork):
    lengthy = True

    def rivals(self, settings, budget_bytes, baseline):
        return [self.entrant(settings, "peer", 0, 1.001)]


@pytest.mark.slow
def test_a_lengthy_row_times_its_first_run_and_is_still_checked():
    from bench.measure import measure

    bar, judged = measure(LengthyWork(), Settings("full", "cpu", 1, 3)).entries

    assert [len(bar.seconds), len(judged.seconds)] == [3, 3]
    assert (bar.seconds[0], judged.wrong) == (bar.first_seconds, True)


class WrongBars(KnownWork):
    def reference(self, settings):
        import torch

        return {"y": [torch.full((16 * MIB,), 2.0)]}

    def bars(self, settings):
        bar = self.entrant(settings, "bar", 0, 1.0)
        return [bar, dataclasses.replace(bar, inexact=True)]

    def rivals(self, settings, budget_bytes, baseline):
        return []


@pytest.mark.slow
def test_a_reference_judges_bars_too_and_a_known_fault_is_only_shown():
    from bench.measure import measure

    entries = measure(WrongBars(), Settings("full", "cpu", 1, 1)).entries

    assert [(e.errors, e.wrong) for e in entries] == [({"y": 0.5}, True), ({"y": 0.5}, False)]


class EndlessWork(KnownWork):
    patience_seconds = 0.2

    def rivals(self, settings, budget_bytes, baseline):
        return []

    def bars(self, settings):
        step = partial(time.sleep, 0 if settings.size == "tiny" else 60)
        return [Entrant("bar", "any", "bar", lambda: step)]


@pytest.mark.slow
def test_an_entrant_that_takes_too_long_is_stopped_and_listed():
    from bench.measure import measure

    row = measure(EndlessWork(), Settings("full", "cpu", 1, 2))

    assert row.verdict(TIME) == "no bar"
    assert "over 0.2 s" in tables.details(row)


def run_tiny(root, folder, *options):
    """Returns what the benchmark printed, and the rows that it saved."""
    command = [sys.executable, "-m", "bench", "--size=tiny", "--repeats=1", *options]
    environment = os.environ | {"PYTHONPATH": str(root / "python")}
    printed = subprocess.check_output(
        [*command, f"--output-dir={folder}"], cwd=root, env=environment, text=True
    )
    return printed, json.loads((folder / "bench-cpu-tiny.json").read_text())["rows"]


@pytest.mark.slow
def test_tiny_rows_run_and_resume(root, tmp_path):
    first, second = (run_tiny(root, tmp_path, "--rows=stem,deformable", "--resume") for _ in (1, 2))

    assert first == second
    stem, deformable = first[1]
    assert [len(entry["errors"]) for entry in stem["entries"]] == [0, 3, 3, 3, 3, 3, 3]
    assert [len(entry["errors"]) for entry in deformable["entries"]] == [0, 4, 4, 4]


@pytest.mark.slow
def test_the_table_of_targets_keeps_the_rows_of_earlier_runs(root, tmp_path):
    printed = [run_tiny(root, tmp_path, f"--rows={name}")[0] for name in ("far-point", "growth")]

    first, second = (text.partition("The targets")[2] for text in printed)
    assert "(growth)" not in first
    assert all(name in second for name in ("(far-point)", "(growth)"))


@pytest.mark.slow
def test_a_tiny_network_is_judged_drawn_and_recorded(root, tmp_path):
    page = tmp_path / "docs" / "page.md"
    page.parent.mkdir()
    tables_before = "<!-- begin cpu tiny convolutions -->\nkept\n<!-- end cpu tiny convolutions -->"
    page.write_text(tables_before)

    printed, (frozen,) = run_tiny(root, tmp_path, "--rows=fpn-frozen", f"--record={page}")

    assert len(frozen["verdicts"]) == 3
    assert all(text in printed for text in [*frozen["verdicts"], "checkpoint", "Cached plan"])
    assert page.read_text().index("sizes: targets") < page.read_text().index(tables_before)
    assert "(bench-cpu-tiny-fpn.svg)" in page.read_text()
    # An eighth of so little memory may hold no plan, and what does not fit is not drawn.
    timed = [entry["name"] for entry in frozen["entries"] if entry["seconds"]]
    assert {"PyTorch", "checkpoint", "tilespill", "tilespill, staged"} <= set(timed)
    assert all(name in (page.parent / "bench-cpu-tiny-fpn.svg").read_text() for name in timed)


@pytest.mark.slow
def test_tiny_sparse_rows_are_checked_or_left_out_with_a_reason(root, tmp_path):
    names = "--rows=10M-pairs,terrain-conv32,far-point,room_rgbd-pairs-s2,room_rgbd-conv32-s2"

    printed, (terrain, far, *scans) = run_tiny(root, tmp_path, names)

    assert "The sparse-long rows are left out: " in printed
    assert len(scans) == (0 if "The sparse rows are left out: " in printed else 2)
    assert terrain["peak_flops_per_s"] > 0
    assert all(entry["errors"] for entry in terrain["entries"][1:])
    assert all(entry["errors"] for row in (far, *scans) for entry in row["entries"])


@pytest.mark.slow
def test_tiny_rows_of_overhead_and_growth_have_many_tiles_and_are_checked(root, tmp_path):
    _, (scheduler, growth) = run_tiny(root, tmp_path, "--rows=scheduler-staged,dense-growth")

    one, ten = growth["entries"]
    assert scheduler["entries"][1]["plans"]["tiles"] >= 32
    assert ten["plans"]["tiles"] > one["plans"]["tiles"]
    assert [len(each["errors"]) for each in (scheduler["entries"][1], one, ten)] == [1, 3, 3]


@pytest.mark.slow
def test_the_simulated_row_is_labelled_and_pays_for_its_small_budget():
    from bench import simulated

    row = simulated.Simulated().own_row(Settings("tiny", "cpu", 1, 1))

    untiled, tiled = row.entries
    assert 0 < 16 * tiled.working_bytes <= untiled.working_bytes
    assert tiled.plans.peak_host_bytes > 10 * untiled.plans.peak_host_bytes
    assert tiled.median > untiled.median
    assert "simulated H100" in tables.details(row)
