"""The scaling benchmark at its tiny size, and the ranks and parts that it is built on."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bench.scaling import measured, simulated
from bench.scaling.cases import Case
from bench.scaling.results import Curve, Results, Target
from tilespill import lowlevel
from tilespill._native import library
from tilespill.errors import ArgumentError
from tilespill.lowlevel import Context, Part, Ranks


def test_efficiency_and_verdicts(tmp_path):
    strong = Curve("conv", "work", "h100", True, False, 8.0, {1: 10.0, 4: 2.5})
    weak = Curve("conv", "work", "cores", False, True, 2.0, {4: 4.0})
    targets = [Target("conv", "q", "f", ratio, 0.8, 1.2) for ratio in (0.79, 1.2, 1.21)]
    results = Results([strong, weak], targets)

    results.save(tmp_path / "figures.json")

    saved = json.loads((tmp_path / "figures.json").read_text())
    assert [curve["efficiency"] for curve in saved["curves"]] == [{"1": 0.8, "4": 0.8}, {"4": 0.5}]
    assert [target["holds"] for target in saved["targets"]] == [False, True, False]
    assert "On simulated h100" in results.text()
    assert "On cores" in results.text()


@pytest.mark.parametrize("fault", [1.01, np.nan])
def test_a_wrong_gradient_is_noticed(fault):
    gradients = {"strong 1": np.ones(4), "strong 2": np.ones(4), "ranks": np.full(4, fault)}
    (complaint,) = measured._wrong(Case("conv", 1, 1), gradients)
    assert "ranks" in complaint


@pytest.mark.skipif(len(measured.cores()) < 2, reason="it takes two cores")
def test_cpu_devices_and_ranks_are_measured_and_agree(monkeypatch):
    two = measured.cores()[:2]
    monkeypatch.setattr(measured, "cores", lambda: two)
    results = measured.on_cpus(["conv", "sparse"], "tiny", 1)
    assert results.wrong == []
    assert [list(curve.seconds) for curve in results.curves] == [[1, 2]] * 4
    assert len(results.targets) == 10
    assert all(0 < target.ratio < np.inf for target in results.targets)


def test_gpus_are_measured_and_agree(monkeypatch):
    if os.environ.get("TS_TEST_CUDA", "none") == "none":
        pytest.skip("the build has no CUDA device, or pytest was not started by make")
    monkeypatch.setitem(measured.GPU_SIDES, "tiny", 8)
    present = measured.gpus()[:2]
    monkeypatch.setattr(measured, "gpus", lambda: present)
    results = measured.on_gpus(["conv"], "tiny", 1)
    assert results.wrong == []
    assert list(results.curves[0].seconds) == list(range(1, len(present) + 1))


def test_every_machine_is_simulated():
    results = simulated.run(["conv", "sparse"], "tiny")
    counts = {curve.machine: list(curve.seconds) for curve in results.curves}
    assert counts == {"h100": [1, 2, 4, 8, 16], "t4": [1, 2, 4], "rtx4090": [1, 2]}
    assert all(curve.simulated and curve.efficiency(2) > 0 for curve in results.curves)


def test_eight_simulated_gpus_reach_their_target_on_the_network():
    def seconds(devices):
        command = [Path(library.locate()).with_name("tilespill"), "plan", "resnet50-fpn", "--json"]
        command += ["--input", "1x3x16384x16384", "--tf32", "--devices", devices]
        report = json.loads(subprocess.check_output(command))
        assert report["simulated"]
        return report["run_seconds"]

    assert seconds("sim:h100x1,memory=unlimited") / seconds("sim:h100x8") > 8 * simulated.TARGETS[8]


def test_ranks_convolve_their_parts():
    x = np.arange(14, dtype=np.float32).reshape(1, 1, 14)
    y = np.zeros_like(x)

    def work(ranks):
        begin, end = [(0, 3), (3, 14)][ranks.own]
        ours, result = (Part(each[..., begin:end], 2, begin, 14) for each in (x, y))
        with ranks, Context("cpu", ranks=ranks) as context:
            options = lowlevel.ConvOptions(padding=1)
            lowlevel.conv_forward(context, ours, np.ones_like(x[..., :3]), options, output=result)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, Ranks.threads(2)))
    assert np.array_equal(y.ravel(), np.convolve(x.ravel(), np.ones(3), "same"))


def test_bad_ranks_and_parts_are_refused():
    with pytest.raises(ArgumentError, match="count is 0"):
        Ranks.threads(0)
    with pytest.raises(ArgumentError, match="along axis 3, but has 3 axes"):
        lowlevel.conv_output_shape(Part(np.ones((1, 1, 4)), 3, 0, 4), np.ones((1, 1, 1)))


@pytest.mark.slow
def test_the_command_writes_its_table_json_and_plot(root, tmp_path):
    command = [sys.executable, "-m", "bench.scaling", "--size", "tiny", "--rows", "fpn"]
    done = subprocess.run(
        [*command, "--only", "simulated", "--output-dir", tmp_path],
        env=os.environ | {"PYTHONPATH": f"{root}{os.pathsep}{root / 'python'}"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "training-mode normalisation" in done.stdout
    assert len(json.loads((tmp_path / "bench-scaling-tiny.json").read_text())["curves"]) == 9
    assert "simulated h100" in (tmp_path / "bench-scaling-tiny.svg").read_text()
