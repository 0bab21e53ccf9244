"""The layers of a graph. The headers in include/tilespill define them."""

import math
from collections.abc import Sequence
from ctypes import Array as CArray
from ctypes import c_int32, c_int64
from typing import Literal

from tilespill._native import abi
from tilespill._native.arguments import (
    PerAxis,
    choice,
    integer,
    integers,
    per_axis,
    positive,
    sizes,
)
from tilespill.errors import ArgumentError
from tilespill.lowlevel._custom import CustomOp
from tilespill.lowlevel._graph_base import GraphBase, Value
from tilespill.lowlevel._options import ConvOptions, PoolOptions

_CONV_DEFAULTS = ConvOptions()
_END = 2**63 - 1
_RESIZE_MODES = {mode.name.removeprefix("RESIZE_").lower(): mode for mode in abi.ResizeMode}
_PAD_MODES = {mode.name.removeprefix("PAD_").lower(): mode for mode in abi.PadMode}


class Graph(GraphBase):
    """A network, described once without shapes. By default it keeps its arrays alive."""

    def __init__(self) -> None:
        super().__init__()
        self._custom_ops: list[abi.CustomOp] = []  # They own the C function pointers.

    def conv(
        self,
        input: Value,
        weight: Value,
        bias: Value | None = None,
        options: ConvOptions = _CONV_DEFAULTS,
    ) -> Value:
        return self._add("conv", [input, weight, bias], options._to_c())

    def deform_conv(
        self,
        input: Value,
        offset: Value,
        weight: Value,
        bias: Value | None = None,
        options: ConvOptions = _CONV_DEFAULTS,
        *,
        mask: Value | None = None,
    ) -> Value:
        return self._add("deform_conv", [input, offset, mask, weight, bias], options._to_c())

    def sparse_conv(
        self, input: Value, pairs: Value, weight: Value, bias: Value | None = None
    ) -> Value:
        """`weight` is [Cout, Cin, kernel...] for every kind of pairs, with any strides."""
        return self._add("sparse_conv", [input, pairs, weight, bias])

    def sparse_max_pool(self, input: Value, pairs: Value) -> Value:
        return self._add("sparse_max_pool", [input, pairs])

    def sparse_average_pool(self, input: Value, pairs: Value) -> Value:
        return self._add("sparse_average_pool", [input, pairs])

    def linear(self, input: Value, weight: Value, bias: Value | None = None) -> Value:
        return self._add("linear", [input, weight, bias])

    def relu(self, input: Value) -> Value:
        return self._add("relu", [input])

    def leaky_relu(self, input: Value, negative_slope: float = 0.01) -> Value:
        return self._add("leaky_relu", [input], float(negative_slope))

    def clamp(self, input: Value, low: float = -math.inf, high: float = math.inf) -> Value:
        return self._add("clamp", [input], float(low), float(high))

    def hardtanh(self, input: Value, low: float = -1.0, high: float = 1.0) -> Value:
        """A clamp whose gradient is zero at the bounds too."""
        return self._add("hardtanh", [input], float(low), float(high))

    def sigmoid(self, input: Value) -> Value:
        return self._add("sigmoid", [input])

    def tanh(self, input: Value) -> Value:
        return self._add("tanh", [input])

    def silu(self, input: Value) -> Value:
        return self._add("silu", [input])

    def gelu(self, input: Value, *, approximate: bool = False) -> Value:
        return self._add("gelu", [input], bool(approximate))

    def detach(self, input: Value) -> Value:
        return self._add("detach", [input])

    def add(self, first: Value, second: Value) -> Value:
        return self._add("add", [first, second])

    def multiply(self, first: Value, second: Value) -> Value:
        return self._add("multiply", [first, second])

    def dropout(self, input: Value, probability: float) -> Value:
        return self._add("dropout", [input], float(probability))

    def sum(
        self, input: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False
    ) -> Value:
        return self._add("sum", [input], *_reduced_axes(axes), bool(keep_axes))

    def mean(
        self, input: Value, axes: Sequence[int] | None = None, *, keep_axes: bool = False
    ) -> Value:
        return self._add("mean", [input], *_reduced_axes(axes), bool(keep_axes))

    def max_pool(self, input: Value, options: PoolOptions) -> Value:
        return self._add("max_pool", [input], options._to_c())

    def average_pool(self, input: Value, options: PoolOptions) -> Value:
        return self._add("average_pool", [input], options._to_c())

    def global_max_pool(self, input: Value) -> Value:
        return self._add("global_max_pool", [input])

    def global_average_pool(self, input: Value) -> Value:
        return self._add("global_average_pool", [input])

    def resize(
        self,
        input: Value,
        *,
        size: PerAxis | None = None,
        scale: float | Sequence[float] | None = None,
        like: Value | None = None,
        mode: Literal["nearest", "linear"] = "nearest",
        align_corners: bool = False,
    ) -> Value:
        """Give one of `size`, `scale` and `like`, a value whose spatial sizes the result takes."""
        scales = () if scale is None else per_axis("scale", scale)
        options = abi.ResizeOptions(
            mode=choice("mode", mode, _RESIZE_MODES),
            align_corners=bool(align_corners),
            size=() if size is None else integers("size", size, least=1),
            scale=tuple(positive("scale", each) for each in scales),
        )
        return self._add("resize", [input, like], options)

    def reshape(self, input: Value, shape: Sequence[int]) -> Value:
        """One size may be -1, for what is left, and 0 takes the input's on that axis."""
        entries = (c_int64 * abi.MAX_RANK)(*sizes("shape", shape, least=-1))
        return self._add("reshape", [input], entries, len(shape))

    def permute(self, input: Value, axes: Sequence[int]) -> Value:
        return self._add("permute", [input], *_int32s("an axis", axes))

    def slice(
        self, input: Value, axis: int, begin: int = 0, end: int | None = None, step: int = 1
    ) -> Value:
        """As begin:end:step along one axis, with a positive step."""
        return self._add(
            "slice",
            [input],
            integer("axis", axis, bits=32),
            integer("begin", begin),
            _END if end is None else integer("end", end),
            integer("step", step, least=1),
        )

    def concatenate(self, inputs: Sequence[Value], axis: int) -> Value:
        return self._add("concatenate", [], *self._numbers(inputs), integer("axis", axis, bits=32))

    def pad(
        self,
        input: Value,
        before: Sequence[int],
        after: Sequence[int],
        mode: Literal["zero", "reflect", "replicate", "circular"] = "zero",
    ) -> Value:
        """Entry i of `before` and of `after` belongs to axis i."""
        options = abi.PadOptions(
            mode=choice("mode", mode, _PAD_MODES),
            before=sizes("before", before, least=None),
            after=sizes("after", after, least=None),
        )
        return self._add("pad", [input], options)

    def batch_norm(
        self,
        input: Value,
        weight: Value | None = None,
        bias: Value | None = None,
        running_mean: Value | None = None,
        running_variance: Value | None = None,
        *,
        epsilon: float = 1e-5,
        momentum: float = 0.1,
        frozen: bool = False,
    ) -> Value:
        """Unless it is frozen, a training pass writes to the arrays of the running statistics."""
        options = _norm(epsilon, momentum=positive("momentum", momentum), frozen=bool(frozen))
        statistics = [running_mean, running_variance]
        output = self._add("batch_norm", [input, weight, bias, *statistics], options)
        if not frozen:
            self._statistics.update(value._number for value in statistics if value)
        return output

    def group_norm(
        self,
        input: Value,
        groups: int,
        weight: Value | None = None,
        bias: Value | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        groups = integer("groups", groups, least=1)
        return self._add("group_norm", [input, weight, bias], groups, _norm(epsilon))

    def instance_norm(
        self,
        input: Value,
        weight: Value | None = None,
        bias: Value | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        return self._add("instance_norm", [input, weight, bias], _norm(epsilon))

    def layer_norm(
        self,
        input: Value,
        axes: int,
        weight: Value | None = None,
        bias: Value | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """Over the last `axes` axes."""
        axes = integer("axes", axes, least=1, bits=32)
        return self._add("layer_norm", [input, weight, bias], axes, _norm(epsilon))

    def custom(self, op: CustomOp, inputs: Sequence[Value]) -> Value:
        """An exception in one of the callbacks ends the call that ran it, and is raised from it."""
        described = op._to_c(self._trap, len(inputs))
        output = self._add("custom", [], described, *self._numbers(inputs))
        self._custom_ops.append(described)
        return output

    def _numbers(self, values: Sequence[Value]) -> "tuple[CArray[c_int32], int]":
        return _int32s("a value", [self._number(value) for value in values])


def _int32s(name: str, values: Sequence[int]) -> "tuple[CArray[c_int32], int]":
    entries = [integer(name, value, bits=32) for value in values]
    return (c_int32 * len(entries))(*entries), len(entries)


def _reduced_axes(axes: Sequence[int] | None) -> "tuple[CArray[c_int32], int]":
    # C takes no axes to mean all of them, where NumPy takes it to mean none.
    if axes is not None and len(axes) == 0:
        raise ArgumentError("axes is empty; give None for all of them")
    return _int32s("an axis", () if axes is None else axes)


def _norm(epsilon: float, **more: float) -> abi.NormOptions:
    return abi.NormOptions(epsilon=positive("epsilon", epsilon), **more)
