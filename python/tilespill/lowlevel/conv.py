"""Convolution in one to three dimensions, with PyTorch's shapes. The caller provides results."""

from collections.abc import Sequence
from ctypes import c_int64
from dataclasses import dataclass
from typing import TypeAlias

from tilespill.errors import ArgumentError
from tilespill.lowlevel import abi
from tilespill.lowlevel.context import Context
from tilespill.lowlevel.library import check, load
from tilespill.lowlevel.tensor import Array, describe, describe_operands

PerAxis: TypeAlias = int | Sequence[int]


@dataclass(frozen=True, kw_only=True)
class ConvOptions:
    """Each `PerAxis` is one number for all spatial axes, or a number for each."""

    stride: PerAxis = 1
    padding: PerAxis = 0
    padding_after: PerAxis | None = None  # None: the same as `padding`, which comes before.
    dilation: PerAxis = 1
    output_padding: PerAxis = 0
    groups: int = 1
    transposed: bool = False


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
    context.call("ts_conv_forward", _to_c(options, tensors[0]), *tensors)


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
    context.call("ts_conv_backward", _to_c(options, tensors[0]), *tensors)


def _to_c(options: ConvOptions, input: abi.Tensor | None) -> abi.ConvOptions:
    axes = input.rank - 2 if input else 0
    if not 1 <= axes <= abi.MAX_SPATIAL_AXES:
        return abi.ConvOptions()  # The library refuses such an input, and names its shape.
    after = options.padding if options.padding_after is None else options.padding_after
    # C reads a zero stride, dilation or group count as 1; from Python, it is a mistake.
    return abi.ConvOptions(
        stride=_per_axis("stride", options.stride, axes, least=1),
        dilation=_per_axis("dilation", options.dilation, axes, least=1),
        padding_before=_per_axis("padding", options.padding, axes, least=0),
        padding_after=_per_axis("padding_after", after, axes, least=0),
        output_padding=_per_axis("output_padding", options.output_padding, axes, least=0),
        groups=abi.integer("groups", options.groups, least=1),
        transposed=bool(options.transposed),
    )


def _per_axis(name: str, value: PerAxis, axes: int, *, least: int) -> tuple[int, ...]:
    values = value if isinstance(value, Sequence) else [value] * axes
    if len(values) != axes:
        raise ArgumentError(f"{name} is {value}, but the input has {axes} spatial axes")
    return tuple(abi.integer(name, entry, least=least) for entry in values)
