"""ONNX's own cases for convolution and pooling, from ../shared/data/onnx."""

import json
from pathlib import Path

import numpy as np
import pytest

from budgets import run_within, smallest_budget
from graphs import Bound
from tilespill.lowlevel import ConvOptions, PoolOptions, conv_forward, conv_output_shape

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "onnx"
CONVOLUTIONS = {"Conv", "ConvTranspose"}
LAYERS = {"MaxPool", "AveragePool", "DeformConv"}


def cases(ops):
    if not DATA.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{DATA} is absent"))]
    index = json.loads((DATA / "index.json").read_text())
    assert {case["op"] for case in index} == CONVOLUTIONS | LAYERS
    assert {case["file"] for case in index} == {path.name for path in DATA.glob("*.npz")}
    found = [case for case in index if case["op"] in ops]
    return [pytest.param(case, id=Path(case["file"]).stem) for case in found]


def implied_padding(attributes, transposed, size, reach, stride, extra):
    """The total for each axis, where ONNX gives the output's size in place of `pads`."""
    if not transposed:
        return np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
    wanted = np.array(attributes.get("output_shape", size * stride))
    return (size - 1) * stride + reach + extra - wanted


def options_of(case, x, kernel):
    attributes, transposed, axes = case["attributes"], case["op"] == "ConvTranspose", x.ndim - 2
    stride = np.array(attributes.get("strides", [1] * axes))
    dilation = np.array(attributes.get("dilations", [1] * axes))
    extra = np.array(attributes.get("output_padding", [0] * axes))
    before, after = np.reshape(attributes.get("pads", [0] * 2 * axes), (2, axes))

    mode = attributes.get("auto_pad", "NOTSET")
    if mode.startswith("SAME") or "output_shape" in attributes:
        reach = (np.array(kernel) - 1) * dilation + 1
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
@pytest.mark.parametrize("case", cases(CONVOLUTIONS))
def test_a_convolution_gives_what_onnx_expects(case, room, device):
    with np.load(DATA / case["file"]) as arrays:
        x, w, bias, expected = arrays["X"], arrays["W"], arrays.get("B"), arrays["Y"]
    options = options_of(case, x, w.shape[2:])
    y = np.full(conv_output_shape(x, w, options), np.nan, np.float32)

    def call(context):
        conv_forward(context, x, w, options, bias=bias, output=y)

    run_within(device, 256 << 20 if room == "ample" else smallest_budget(device, call), call)

    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, rtol=1e-6)


def layer_of(case, arrays):
    """Returns the function that adds the layer, and the names of its inputs."""
    attributes = case["attributes"]
    window = options_of(case, arrays["X"], attributes["kernel_shape"])
    if case["op"] == "DeformConv":
        names = [name for name in ("X", "offset", "W", "B", "mask") if name in arrays]

        def deform(graph, *values):
            x, offset, w, bias, mask = (*values, None, None)[:5]
            return graph.deform_conv(x, offset, w, bias, window, mask=mask)

        return deform, names

    average = case["op"] == "AveragePool"
    options = PoolOptions(
        kernel=attributes["kernel_shape"],
        stride=window.stride,
        dilation=window.dilation,
        padding=window.padding,
        padding_after=window.padding_after,
        ceil_mode=attributes.get("ceil_mode", False),
        exclude_padding=average and not attributes.get("count_include_pad", False),
    )
    return lambda graph, x: (graph.average_pool if average else graph.max_pool)(x, options), ["X"]


@pytest.mark.parametrize("room", ["ample", "tight"])
@pytest.mark.parametrize("case", cases(LAYERS))
def test_a_layer_gives_what_onnx_expects(case, room, device):
    with np.load(DATA / case["file"]) as file:
        arrays = dict(file)
    build, names = layer_of(case, arrays)
    bound = Bound.of(build, [arrays[name] for name in names], frozen=range(len(names)))
    x = arrays["X"]

    # A plan leaves out the pass that measures offsets, which needs a few slots of its own.
    spare = 256 if case["op"] == "DeformConv" else x.nbytes // 8
    budget = 256 << 20 if room == "ample" else bound.smallest_budget(device) + spare
    summary = run_within(device, budget, bound.graph.forward)

    assert bound.output.shape == arrays["Y"].shape
    # ONNX gives that one case's output to four decimal places.
    floor = 1e-4 if "last_window_starts_on_pad" in case["file"] else 1e-6
    np.testing.assert_allclose(bound.output, arrays["Y"], rtol=1e-5, atol=floor)
    # A small input fits in the alignment of the smallest tile, and one channel is used in place.
    if room == "tight" and x.size > 1000 and summary.peak_device_bytes > 0:
        assert summary.tiles > 1


@pytest.mark.parametrize("case", [c for c in cases({"MaxPool"}) if "argmax" in (c.id or "argmax")])
def test_the_gradient_goes_to_the_indices_that_onnx_expects(case, device):
    with np.load(DATA / case["file"]) as file:
        arrays = dict(file)
    bound = Bound.of(layer_of(case, arrays)[0], [arrays["X"]])

    run_within(device, bound.smallest_budget(device), bound.step)

    x, indices = arrays["X"], arrays["Indices"].ravel()
    order = "F" if case["attributes"].get("storage_order") else "C"
    expected = np.bincount(indices, bound.output_gradient.ravel(), x.size)
    np.testing.assert_allclose(
        bound.gradients[0], expected.reshape(x.shape, order=order), atol=1e-5
    )
