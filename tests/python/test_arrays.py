"""Arrays and options cross into C intact, and those that cannot are refused."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tilespill import ArgumentError
from tilespill._native import abi
from tilespill.lowlevel import (
    Context,
    ConvOptions,
    Placeholder,
    conv_backward,
    conv_forward,
    conv_output_shape,
)
from tilespill.lowlevel._tensor import describe as describe_array


def integers(*shape):
    return np.random.default_rng(shape).integers(0, 4, shape).astype(np.float32)


def windows(x, w):
    return sliding_window_view(x.astype(np.float32), w.shape[2:], axis=(2, 3))


def naive(x, w):
    return np.einsum("ncyxij,ocij->noyx", windows(x, w), w)


X, W = integers(2, 3, 9, 11), integers(4, 3, 2, 3)
VIEWS = {
    "dense": X,
    "fortran": np.asfortranarray(X),
    "reversed": X[:, ::-1, ::-1],
    "stepped": X[:, :, 1::2, ::3],
    "broadcast": np.broadcast_to(X[:1, :, :, :1], X.shape),
    "byte-swapped": X.astype(X.dtype.newbyteorder()),
} | {code: X.astype(code) for code in ("f2", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")}


@pytest.fixture
def context():
    with Context() as context:
        yield context


@pytest.mark.parametrize("view", VIEWS)
def test_any_view_is_read_where_it_lies(view, context):
    x = VIEWS[view]
    y = np.empty(conv_output_shape(x, W), np.float32)

    conv_forward(context, x, W, output=y)

    np.testing.assert_array_equal(y, naive(x, W))
    assert describe_array("x", x).data == x.ctypes.data


def test_a_strided_result_leaves_its_gaps_alone(context):
    bias, canvas = integers(4), np.full((2, 4, 8, 18), -1, np.float32)

    conv_forward(context, X, W, bias=bias, output=canvas[..., ::2])

    np.testing.assert_array_equal(canvas[..., ::2], naive(X, W) + bias[:, None, None])
    assert (canvas[..., 1::2] == -1).all()


@pytest.mark.parametrize("name", ["input_gradient", "weight_gradient", "bias_gradient"])
def test_each_gradient_can_be_had_alone(name, context):
    dy = integers(2, 4, 8, 9)
    expected = {
        "input_gradient": naive(
            np.pad(dy, [(0, 0), (0, 0), (1, 1), (2, 2)]), W.swapaxes(0, 1)[..., ::-1, ::-1]
        ),
        "weight_gradient": np.einsum("ncyxij,noyx->ocij", windows(X, W), dy),
        "bias_gradient": dy.sum((0, 2, 3)),
    }[name]
    gradient = np.full_like(expected, np.nan)

    conv_backward(context, X, W, dy, **{name: gradient})

    np.testing.assert_array_equal(gradient, expected)


def test_an_empty_batch_gives_an_empty_output_and_a_zero_gradient(context):
    y, dw = np.empty(conv_output_shape(X[:0], W), np.float32), np.ones_like(W)

    conv_forward(context, X[:0], W, output=y)
    conv_backward(context, X[:0], W, y, weight_gradient=dw)

    assert y.shape == (0, 4, 8, 9)
    assert not dw.any()


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        (ConvOptions(stride=(2, 5)), (1, 6, 49, 20)),
        (ConvOptions(padding=2), (1, 6, 102, 102)),
        (ConvOptions(padding=(2, 0), padding_after=(0, 5)), (1, 6, 100, 103)),
        (ConvOptions(dilation=[1, 4]), (1, 6, 98, 92)),
        (
            ConvOptions(transposed=True, groups=2, stride=2, output_padding=(0, 1)),
            (1, 12, 201, 202),
        ),
    ],
)
def test_each_option_reaches_its_axis(options, shape):
    x, w = Placeholder((1, 6, 100, 100)), Placeholder((6, 6, 3, 3))

    assert conv_output_shape(x, w, options) == shape


@pytest.mark.parametrize(
    "option",
    [{"stride": 0}, {"stride": (1, 1, 1)}, {"dilation": 2**64 + 1}, {"padding": -1}, {"groups": 0}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ArgumentError, match=next(iter(option))):
        conv_output_shape(X, W, ConvOptions(**option))


@pytest.mark.parametrize(
    ("x", "complaint"),
    [
        (X.astype(np.complex64), "input has type"),
        (X.astype(object), "input has type"),
        (np.zeros(X.shape, "f4,u1")["f0"], "input has strides"),
        (np.zeros((2,) * 9, np.float32).T, "input has 9 axes"),
        (X[0, 0], r"9\D+11"),
        (X[:, :2], r"2\D+2\D+9\D+11.*4\D+3\D+2\D+3"),
    ],
)
def test_a_bad_input_is_named(x, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        conv_output_shape(x, W)


def test_a_list_is_not_an_array():
    with pytest.raises(TypeError, match="weight is a list"):
        conv_output_shape(X, W.tolist())


def test_a_read_only_result_is_refused(context):
    y = naive(X, W)
    y.flags.writeable = False

    with pytest.raises(ArgumentError, match="output is read-only"):
        conv_forward(context, X, W, output=y)


def test_a_cuda_tensor_names_its_gpu_and_has_its_own_address():
    def describe(address):
        x = SimpleNamespace(
            data_ptr=lambda: address,
            dtype="torch.bfloat16",
            layout="torch.strided",
            device=namedtuple("device", "type index")("cuda", 3),
            shape=(2, 5, 7),
            stride=lambda: (35, 1, 5),
            is_neg=lambda: False,
        )
        return describe_array("input", x)

    seen, other = describe(0x7F0000000100), describe(0x7F0000000200)

    assert (seen.memory, seen.ordinal) == (abi.Memory.MEMORY_CUDA, 3)
    assert (seen.data, other.data, seen.dtype) == (
        0x7F0000000100,
        0x7F0000000200,
        abi.Dtype.BFLOAT16,
    )
    assert (seen.shape[: seen.rank], seen.strides[: seen.rank]) == ([2, 5, 7], [35, 1, 5])
