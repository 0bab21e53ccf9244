"""`tilespill conv`: its options, its results and its reports."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from command import (
    CONV,
    FAILED,
    USAGE,
    assert_same,
    convolve,
    reference,
    refusal,
    run,
    run_json,
    save,
    small_integers,
)

X = small_integers(2, 4, 13, 11)
W = small_integers(6, 4, 3, 2)
LARGE = small_integers(2, 4, 190, 170)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(x=X, w=W)


@pytest.mark.parametrize(
    ("options", "geometry"),
    [
        ("", {}),
        ("--stride 2 --padding 3 --dilation 1 --groups 1", {"stride": 2, "padding": 3}),
        ("--stride 2,1 --dilation 1x3", {"stride": (2, 1), "dilation": (1, 3)}),
        ("--stride='(1, 3)' --padding=[2,1]", {"stride": (1, 3), "padding": [(2, 2), (1, 1)]}),
        ("--stride 5 --stride 2", {"stride": 2}),
        ("--padding 0:1,2:3", {"padding": [(0, 1), (2, 3)]}),
        ("--padding 2:0", {"padding": (2, 0)}),
        ("--padding 1,0:2", {"padding": [(1, 1), (0, 2)]}),
        ("--padding valid", {}),
        ("--padding same --dilation 2,3", {"padding": [(2, 2), (1, 2)], "dilation": (2, 3)}),
    ],
)
def test_geometry(options, geometry):
    assert_same(convolve(options), reference(X, W, **geometry))


@pytest.mark.parametrize("axes", [1, 3])
def test_one_and_three_dimensions(axes):
    x, w = small_integers(2, 3, *(9, 8, 7)[:axes]), small_integers(4, 3, *(3, 2, 1)[:axes])
    stride = (2, 1, 3)[:axes]
    y = convolve(f"--stride {','.join(map(str, stride))} --padding 1", x=x, w=w)
    assert_same(y, reference(x, w, stride=stride, padding=1))


def test_groups_and_bias():
    w, b = small_integers(6, 2, 3, 3), np.arange(6)
    y = convolve("--groups 2 --bias b.npy", w=w, b=b)
    assert_same(y, reference(X, w, groups=2) + b[:, None, None])


def test_transposed():
    w = small_integers(4, 3, 3, 4)
    y = convolve("--transposed --stride 2,3 --padding 1:0,2 --output-padding 1,2 --groups 2", w=w)
    padding = [(1, 0), (2, 2)]
    assert_same(y, reference(X, w, (2, 3), padding=padding, groups=2, output_padding=(1, 2)))


@pytest.mark.parametrize(
    "line",
    [
        "--stride 2 -o y.npy conv x.npy w.npy",
        "conv x.npy --stride=2 w.npy --output=y.npy",
        "conv -oy.npy --stride 2 -- -x.npy w.npy",
    ],
)
def test_options_go_anywhere(line):
    np.save("-x.npy", X)
    run(line)
    assert_same(np.load("y.npy"), reference(X, W, stride=2))


@pytest.mark.parametrize(
    ("x_type", "w_type", "options", "y_type"),
    [
        ("f2", "f2", "", "f2"),
        ("f2", "f4", "", "f4"),
        ("f8", "f8", "", "f4"),
        ("f2", "f2", "--dtype float32", "f4"),
        ("f4", "f4", "--dtype fp16", "f2"),
    ],
)
def test_the_outputs_type(x_type, w_type, options, y_type):
    y = convolve(options, x=X.astype(x_type), w=W.astype(w_type))
    assert_same(y, reference(X, W), y_type)


def test_an_unbatched_input_gives_an_unbatched_output():
    assert_same(convolve(x=X[0]), reference(X, W)[0])


@pytest.mark.parametrize("batch", [0, slice(None)])
def test_an_image_with_its_channels_last(batch):
    image = np.moveaxis(X, 1, -1).astype(np.int8, order="C")[batch]
    save(x=image)
    refusal(CONV, FAILED, "13x11x4", "6x4x3x2", "add --channels-last")
    assert_same(convolve("--channels-last"), reference(X, W)[batch])


def test_an_empty_batch_gives_an_empty_output():
    assert_same(convolve(x=X[:0]), reference(X, W)[:0])


@pytest.mark.parametrize(
    ("arrays", "options", "words"),
    [
        ({"x": X[:, :3]}, "", ["2x3x13x11", "6x4x3x2"]),
        ({"x": X[:, :, :2]}, "", ["2x4x2x11", "6x4x3x2"]),
        ({"x": X[0, 0]}, "", ["13x11", "6x4x3x2", "x[None]"]),
        ({"x": X[None]}, "", ["1x2x4x13x11", "6x4x3x2"]),
        ({"x": np.float32(1)}, "", ["scalar", "6x4x3x2"]),
        ({"w": W[0, 0]}, "", ["3x2", "3 to 5 axes"]),
        ({"b": np.ones(5)}, "--bias b.npy", ["bias", "5", "6"]),
        ({}, "--groups 3", ["groups", "3"]),
        ({}, "--channels-last", ["2x4x13x11", "leave out --channels-last"]),
    ],
)
def test_wrong_shapes_are_named(arrays, options, words):
    save(**arrays)
    refusal(f"{CONV} {options}", FAILED, *words)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--stride 0", ["--stride", '"0"', "at least 1"]),
        ("--stride 1.5", ["--stride", '"1.5"']),
        ("--stride 1:2", ["--stride", '"1:2"']),
        ("--stride 2,", ["--stride", '"2,"']),
        ("--stride '(2,1'", ["--stride", '"(2,1"']),
        ("--dilation 99999999999999999999", ["--dilation", "99999999999999999999"]),
        ("--stride 1,2,3", ["3 values", "2 spatial axes"]),
        ("--padding -1", ["--padding", '"-1"', "at least 0"]),
        ("--padding same --stride 2", ["same", "stride of 1"]),
        ("--output-padding 1", ["--transposed"]),
        ("--groups 0", ["--groups", '"0"']),
        ("--dtype int8", ['"int8"', "float32"]),
        ("--dtype bf16", ["bfloat16", "float32"]),
        ("--trace ./x.npy", ["--trace", "./x.npy"]),
        ("--trace y.npy", ["--trace", "y.npy"]),
        ("--trace ./y.npy", ["--trace", "y.npy"]),
        ("-o -", ["--output", "path"]),
    ],
)
def test_wrong_values_are_named(options, words):
    refusal(f"{CONV} {options}", USAGE, *words)


def test_tiles_stay_inside_the_budget(device):
    save(x=LARGE)
    report = run_json(f"{CONV} --padding 1 --devices {device} --device-memory '0.5 mib'")
    assert report["peak_device_bytes"] <= report["device_budget_bytes"] == 512 << 10
    if device != "cpu":  # which may work in place
        assert report["tiles"] > 1
    assert_same(np.load("y.npy"), reference(LARGE, W, padding=1))


def test_two_devices_share_the_work():
    save(x=LARGE)
    report = run_json(f"{CONV} --devices cpu-staged:2 --threads 2 --device-memory 512K --tf32")
    assert len(report["devices"]) == 2
    assert_same(np.load("y.npy"), reference(LARGE, W))


@pytest.mark.parametrize("option", ["--device-memory", "--host-memory"])
def test_the_budget_that_a_refusal_names_works(device, option):
    message = refusal(f"{CONV} --devices {device} {option} 64", FAILED, option)
    budget = re.search(r"at least ([\d.]+ \w+)", message)[1]
    assert_same(convolve(f"--devices {device} {option} '{budget}'"), reference(X, W))


def test_the_report_is_text_json_or_nothing():
    done = run(CONV)
    assert "tile" in done.stdout
    assert done.stdout.endswith("wrote y.npy: 2x6x11x10 float32\n")
    assert done.stderr == ""
    assert run(f"{CONV} --quiet").stdout == ""
    assert run_json(f"{CONV} --quiet")["operand_bytes"] == 4 * (X.size + W.size + 2 * 6 * 11 * 10)


def test_the_trace_is_in_chromes_format():
    save(x=LARGE)
    report = run_json(f"{CONV} --devices cpu-staged --device-memory 512K --trace trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert len(spans) >= report["tiles"] > 1
    for span in spans:
        assert isinstance(span["name"], str)
        assert isinstance(span["pid"], int)
        assert isinstance(span["tid"], int)
        assert span["ts"] >= 0
        assert span["dur"] >= 0


def test_a_trace_that_cannot_be_written_is_an_error():
    refusal(f"{CONV} --trace absent/trace.json", FAILED, "absent/trace.json")
