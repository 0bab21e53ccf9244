"""`tilespill plan resnet50-fpn`: its network, its table and its options."""

import math
import re

import pytest

from command import FAILED, refusal, run, run_json

PLAN = "plan resnet50-fpn --devices cpu-staged"
STEP = f"{PLAN} --input 1x3x512x512 --device-memory 48MiB --host-memory 2GiB"

# Counted in torchvision's resnet_fpn_backbone("resnet50").
CONV_PARAMETERS, NORM_CHANNELS = 26_799_296, 26_560


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def passes(plan):
    return {stage["pass"] for stage in plan["stages"]}


@pytest.mark.parametrize(
    ("options", "floats"),
    [
        ("--inference", CONV_PARAMETERS + 4 * NORM_CHANNELS + 1),
        ("", 2 * CONV_PARAMETERS + 4 * NORM_CHANNELS + 2),
        # The running statistics are results too.
        ("--norm batch", 2 * CONV_PARAMETERS + 8 * NORM_CHANNELS + 2),
    ],
)
def test_it_has_torchvisions_parameters_and_trains_the_right_ones(options, floats):
    assert run_json(f"{STEP} {options}")["operand_bytes"] == 4 * (3 * 512 * 512 + floats)


@pytest.mark.parametrize("norm", ["frozen", "batch"])
def test_a_step_fits_its_budgets_and_adds_up(norm):
    plan = run_json(f"{STEP} --norm {norm}")
    stages = plan["stages"]
    assert not plan["ran"]
    assert plan["peak_device_bytes"] <= 48 << 20 < plan["saved_bytes"]
    assert plan["peak_host_bytes"] <= 2 << 30
    assert plan["predicted_seconds"] > 0
    for key in ("tiles", "bytes_to_device", "bytes_from_device", "predicted_seconds"):
        assert plan[key] == pytest.approx(sum(stage[key] for stage in stages), rel=1e-5)

    order = "".join(stage["pass"][0] for stage in stages)
    assert re.fullmatch("f+[rb]+", order)
    assert order.count("r") == plan["recomputed_stages"]


def test_what_strided_stages_skip_does_not_hide_the_halos_of_others():
    plan = run_json(f"{STEP} --norm batch --input 1x3x2001x3001 --device-memory 256MiB")
    assert plan["halo_overhead"] > 0.001


def test_inference_saves_nothing():
    plan = run_json(f"{STEP} --inference --norm batch")
    assert passes(plan) == {"forward"}
    assert {stage["fate"] for stage in plan["stages"]} == {"dropped"}
    assert plan["saved_bytes"] == 0


def test_half_precision_saves_less():
    saved = run_json(STEP)["saved_bytes"]
    assert 0 < run_json(f"{STEP} --precision bfloat16")["saved_bytes"] < saved


def test_a_tight_host_budget_spills_or_recomputes():
    plan = run_json(f"{STEP} --norm batch --host-memory 96MiB")
    assert plan["peak_host_bytes"] <= 96 << 20
    assert {"disk", "recomputed"} & {stage["fate"] for stage in plan["stages"]}


@pytest.mark.parametrize(("height", "width"), [(801, 1333), (33, 2049), (1, 1)])
def test_any_size_has_torchvisions_levels(height, width):
    plan = run_json(f"{PLAN} --input 2x3x{height}x{width} --norm batch --device-memory 128MiB")
    sizes = {tuple(stage["shape"][2:]) for stage in plan["stages"]}
    assert {(math.ceil(height / 2**p), math.ceil(width / 2**p)) for p in range(2, 7)} <= sizes


def test_the_table_has_an_aligned_line_for_each_stage():
    stages = run_json(STEP)["stages"]
    text = run(STEP).stdout
    table = text[text.index("Forward pass\n") : text.index("Totals")].splitlines()
    heading = table[1]
    lines = [line for line in table if line.startswith("  ") and line != heading]
    assert [line.split()[0] for line in lines] == [stage["label"] or "-" for stage in stages]
    for line, stage in zip(lines, stages, strict=True):
        assert line[heading.index("shape") :].startswith("x".join(map(str, stage["shape"])))
        assert line[: heading.index("tiles") + len("tiles")].endswith(f" {stage['tiles']}")
    for words in ("layer1.0", "Backward pass", "kept on disk", "recomputed", "predicted time"):
        assert words in text


def test_a_budget_that_is_too_small_names_its_option():
    refusal(f"{STEP} --device-memory 1KiB --svg plan.svg", FAILED, "--device-memory")
