"""The benchmark's table of targets."""

from types import SimpleNamespace

import pytest

from bench import tables, targets
from bench.results import Entry, Plans, Row
from bench.workload import Target

MIB = 1 << 20
EACH_AND_MEAN = Target(["ours"], 1.05, mean_ratio=0.9)


def workload(name, *wanted):
    return SimpleNamespace(name=name, subject="Work", family="family", targets=lambda: wanted)


def row(name, seconds, target=EACH_AND_MEAN, **flaws):
    """The bar is 1 s. With no seconds, our entrant did not fit."""
    ours = Entry("ours", "", "tilespill", 0 if seconds else None, [seconds] if seconds else [])
    entries = [Entry("peer", "", "bar", 0, [1.0], **flaws), ours]
    return Row(name, "", MIB, [target], entries, flops=10, peak_flops_per_s=100)


def judge(*rows):
    """The figure, share and verdict of the mean of rows a and b, and then of each."""
    workloads = [workload(name, EACH_AND_MEAN) for name in "ab"]
    mean, each, _ = targets.lines(workloads, {each.name: each for each in rows})
    return mean[3:], each[3:]


def test_the_mean_is_geometric_and_judged_apart_from_the_worst_row():
    assert judge(row("a", 2.0), row("b", 0.32)) == (
        ["0.8x", "", "holds"],
        ["2x at worst (a)", "5% to 31%", "missed"],
    )
    assert judge(row("a", 1.0), row("b", 1.0)) == (
        ["1x", "", "missed"],
        ["1x at worst (a)", "10%", "holds"],
    )


@pytest.mark.parametrize(
    ("rows", "verdicts"),
    [
        ([], ["not run", "not run"]),
        ([row("a", 0.5)], ["1 of 2 not run", "1 of 2 not run"]),
        ([row("a", 2.0)], ["1 of 2 not run", "missed"]),
        ([row("a", 0.5), row("b", None)], ["missed", "missed"]),
        ([row("a", 0.5), row("b", 0.5, wrong=True)], ["WRONG RESULT", "WRONG RESULT"]),
    ],
)
def test_nothing_holds_without_a_right_result_from_every_row(rows, verdicts):
    assert [line[-1] for line in judge(*rows)] == verdicts


@pytest.mark.parametrize(
    ("target", "figure"),
    [
        (Target(["ours"], 1, memory_parts=3), "0.5x in 1/4 of the memory"),
        (Target(["ours"], 1, device_parts=16), "0.5x with 1/20 on the device"),
        (Target(["ours"], 1, working_ratio=1), "0.5x, working memory 0.25x"),
        (Target(["ours"], 1, device_ratio=1), "0.5x, device memory 0.5x"),
        (Target(["ours"], 1, against="other"), "0.25x"),
    ],
)
def test_a_figure_has_all_that_its_target_limits_and_the_disk_that_it_took(target, figure):
    entries = [
        Entry("peer", "", "bar", 400, [2.0], plans=Plans(1, 0, 40, 0, 0, 0.0)),
        Entry("other", "", "peer", 400, [4.0]),
        Entry("ours", "", "tilespill", 100, [1.0], plans=Plans(1, 0, 20, 0, 3 * MIB, 0.0)),
    ]

    line, _ = targets.lines([workload("a")], {"a": Row("a", "", MIB, [target], entries)})

    assert line == ["Work", "a", str(target), f"{figure}; 3 MiB on disk", "", "holds"]


def test_the_binding_is_judged_by_its_worst_row():
    rows = {name: row(name, 1.0) for name in "ab"}
    for each, seconds in zip(rows.values(), (1.0, 1.2), strict=True):
        each.entries.append(Entry("bound", "", "tilespill", 0, [seconds], twin="ours"))

    assert targets.lines([], rows)[-1][3:] == ["1.2x at worst (b)", "", "missed"]


def test_the_table_says_which_build_ran_each_family():
    workloads = [workload(name) for name in "abcd"]
    workloads[2].family = "other"
    rows = {name: row(name, 1.0) for name in "abc"}
    rows["a"].build, rows["b"].build, rows["c"].build = "old", "new", "new"

    assert targets.table(workloads, rows).endswith(
        "\nBuild old ran family.\nBuild new ran family, other."
    )


def test_the_table_is_recorded_at_the_head_of_the_results_and_stays_there(tmp_path):
    page = tmp_path / "page.md"
    method, older = (f"<!-- begin {key} -->\nkept\n<!-- end {key} -->" for key in ("m", "o"))
    page.write_text(f"{method}\n\n## Results\n\nMachines.\n\n{older}\n")

    for text in ("old", "new"):
        tables.record(page, "t", text, first=True)

    table = "<!-- begin t -->\nnew\n<!-- end t -->"
    assert page.read_text() == f"{method}\n\n## Results\n\nMachines.\n\n{table}\n\n{older}\n"


@pytest.mark.parametrize(
    ("tiles", "figure", "verdict"), [(250_000, "8", "holds"), (160_000, "12.5", "missed")]
)
def test_the_time_for_a_tile_is_the_whole_time_over_the_tiles(tiles, figure, verdict):
    timed = row("a", 2.0, Target(["ours"], 0, tile_seconds=10e-6))
    timed.entries[1].plans = Plans(tiles, 0, 0, 0, 0, 0.0)

    line, _ = targets.lines([workload("a")], {"a": timed})

    assert (line[3], line[5]) == (f"{figure} microseconds a tile", verdict)
