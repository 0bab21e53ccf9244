"""ONNX's own Conv and ConvTranspose cases, from ../shared/data/onnx."""

import json
from pathlib import Path

import numpy as np
import pytest

from budgets import run_within, smallest_budget
from tilespill.lowlevel import ConvOptions, conv_forward, conv_output_shape

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "onnx"


def cases():
    if not DATA.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{DATA} is absent"))]
    index = json.loads((DATA / "index.json").read_text())
    found = [case for case in index if case["op"] in ("Conv", "ConvTranspose")]
    assert {case["op"] for case in found} == {"Conv", "ConvTranspose"}
    return [pytest.param(case, id=Path(case["file"]).stem) for case in found]


def implied_padding(attributes, transposed, size, reach, stride, extra):
    """The total for each axis, where ONNX gives the output's size in place of `pads`."""
    if not transposed:
        return np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
    wanted = np.array(attributes.get("output_shape", size * stride))
    return (size - 1) * stride + reach + extra - wanted


def options_of(case, x, w):
    attributes, transposed, axes = case["attributes"], case["op"] == "ConvTranspose", x.ndim - 2
    stride = np.array(attributes.get("strides", [1] * axes))
    dilation = np.array(attributes.get("dilations", [1] * axes))
    extra = np.array(attributes.get("output_padding", [0] * axes))
    before, after = np.reshape(attributes.get("pads", [0] * 2 * axes), (2, axes))

    mode = attributes.get("auto_pad", "NOTSET")
    if mode.startswith("SAME") or "output_shape" in attributes:
        reach = (np.array(w.shape[2:]) - 1) * dilation + 1
        total = implied_padding(attributes, transposed, np.array(x.shape[2:]), reach, stride, extra)
        # An output larger than the natural one is extended at its end.
        extra, total = extra + np.maximum(-total, 0), np.maximum(total, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        after = total - before

    return ConvOptions(
        stride=stride.tolist(),
        dilation=dilation.tolist(),
        padding=before.tolist(),
        padding_after=after.tolist(),
        output_padding=extra.tolist(),
        groups=attributes.get("group", 1),
        transposed=transposed,
    )


@pytest.mark.parametrize("room", ["ample", "smallest"])
@pytest.mark.parametrize("case", cases())
def test_the_output_is_what_onnx_expects(case, room, device):
    with np.load(DATA / case["file"]) as arrays:
        x, w, bias, expected = arrays["X"], arrays["W"], arrays.get("B"), arrays["Y"]
    options = options_of(case, x, w)
    y = np.full(conv_output_shape(x, w, options), np.nan, np.float32)

    def call(context):
        conv_forward(context, x, w, options, bias=bias, output=y)

    run_within(device, 256 << 20 if room == "ample" else smallest_budget(device, call), call)

    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, rtol=1e-6)
