"""The benchmark's rows of windows."""

import pytest

from bench.results import Entry, Row
from bench.workload import Settings, Target


@pytest.mark.parametrize(("working", "verdict"), [(130, "holds"), (131, "missed")])
def test_memory_above_the_bars_is_judged_whatever_the_time(working, verdict):
    target = Target(["ours"], 0, extra_bytes=30)
    entries = [Entry("idle", "", "bar", 100, [1.0]), Entry("ours", "", "tilespill", working, [9.0])]

    assert Row("row", "", 30, [target], entries).verdict(target) == verdict


@pytest.mark.slow
def test_a_node_has_one_copy_of_the_data():
    from bench import windows

    row = windows.Memory("row", "fork").own_row(Settings("reduced", "cpu", 1, 1))

    idle, loaded = (entry.working_bytes for entry in row.entries)
    assert not row.wrong
    assert 0.5 < (loaded - idle) / (windows.DATA_BYTES / 4) < 1.5
