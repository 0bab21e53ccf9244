"""Convolution in one to three dimensions, with PyTorch's shapes. The caller provides results."""

from ctypes import c_int64

from tilespill._native import abi
from tilespill._native.library import check, load
from tilespill.lowlevel._context import Context
from tilespill.lowlevel._options import ConvOptions
from tilespill.lowlevel._tensor import Array, describe, describe_operands

_DEFAULTS = ConvOptions()


def conv_output_shape(
    input: Array, weight: Array, options: ConvOptions = _DEFAULTS
) -> tuple[int, ...]:
    x, w = describe("input", input), describe("weight", weight)
    shape = (c_int64 * abi.MAX_RANK)()
    check(load().ts_conv_output_shape(_to_c(options, x), x, w, shape))
    return tuple(shape[: x.rank])


def conv_forward(
    context: Context,
    input: Array,
    weight: Array,
    options: ConvOptions = _DEFAULTS,
    *,
    bias: Array | None = None,
    output: Array,
) -> None:
    """Overwrites `output`."""
    tensors = describe_operands(
        {"input": input, "weight": weight, "bias": bias}, {"output": output}
    )
    context._call("ts_conv_forward", _to_c(options, tensors[0]), *tensors)


def conv_backward(
    context: Context,
    input: Array,
    weight: Array,
    output_gradient: Array,
    options: ConvOptions = _DEFAULTS,
    *,
    input_gradient: Array | None = None,
    weight_gradient: Array | None = None,
    bias_gradient: Array | None = None,
) -> None:
    """Overwrites each of the three gradients that is given."""
    tensors = describe_operands(
        {"input": input, "weight": weight, "output_gradient": output_gradient},
        {
            "input_gradient": input_gradient,
            "weight_gradient": weight_gradient,
            "bias_gradient": bias_gradient,
        },
    )
    context._call("ts_conv_backward", _to_c(options, tensors[0]), *tensors)


def _to_c(options: ConvOptions, input: abi.Tensor | None) -> abi.ConvOptions:
    axes = input.rank - 2 if input else 0
    if not 1 <= axes <= abi.MAX_SPATIAL_AXES:
        return abi.ConvOptions()  # The library refuses such an input, and names its shape.
    return options._to_c(axes)
