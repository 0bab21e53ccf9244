"""Functions of each element by itself."""

import math
from typing import Any

import torch

from tilespill._torch.inference import Results
from tilespill._torch.lazy import layout_of
from tilespill._torch.nodes import FLOATS, Node
from tilespill._torch.rules.admission import like_first
from tilespill._torch.rules.arithmetic import add, multiply
from tilespill._torch.rules.local import elementwise, local
from tilespill._torch.rules.table import Call, in_place_of, rule

_THROUGH_PYTORCH = """
    abs absolute acos acosh asin asinh atan atanh cos cosh sin sinh tan exp exp2 expm1 log log2
    log10 log1p logit sqrt rsqrt reciprocal erf erfc erfinv lgamma digamma sign sgn floor ceil round
    trunc frac nan_to_num atan2 hypot xlogy logaddexp copysign fmod remainder floor_divide
    __floordiv__ __rdiv__ __rtruediv__ __rpow__ maximum minimum fmax fmin lerp addcmul addcdiv
    eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__ isnan isinf isfinite
    logical_and logical_or logical_xor logical_not __and__ __or__ __xor__ __invert__ masked_fill
    elu selu celu mish softplus softsign softshrink hardshrink tanhshrink logsigmoid threshold where
"""


@rule(_THROUGH_PYTORCH)
def through_pytorch(call: Call, /, *args: Any, **kwargs: Any) -> Node:
    return elementwise(call)


def _activation(kind: str) -> None:
    @rule(kind, shortcut=like_first)
    def build(call: Call, input: Node, inplace: bool = False) -> Node:
        return call.node(kind, input)


for _kind in ("relu", "sigmoid", "silu", "tanh"):
    _activation(_kind)


@rule("leaky_relu", shortcut=like_first)
def leaky_relu(
    call: Call, input: Node, negative_slope: float = 0.01, inplace: bool = False
) -> Node:
    return call.node("leaky_relu", input, negative_slope=float(negative_slope))


@rule("gelu")
def gelu(call: Call, input: Node, approximate: str = "none") -> Node:
    return call.node("gelu", input, approximate=approximate == "tanh")


@rule("hardtanh")
def hardtanh(
    call: Call, input: Node, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Node:
    return call.node("hardtanh", input, low=float(min_val), high=float(max_val))


@rule("relu6", shortcut=like_first)
def relu6(call: Call, input: Node, inplace: bool = False) -> Node:
    return hardtanh(call, input, 0, 6)


@rule("hardsigmoid")
def hardsigmoid(call: Call, input: Node, inplace: bool = False) -> Node:
    return multiply(relu6(call, add(input, 3, call.dtype)), 1 / 6, call.dtype)


@rule("hardswish")
def hardswish(call: Call, input: Node, inplace: bool = False) -> Node:
    return multiply(input, hardsigmoid(call, input), call.dtype)


@rule("prelu")
def prelu(call: Call, input: Node, weight: Node) -> Node:
    slopes = (1 if weight.elements > 1 else None,) * weight.rank
    return local(
        call, [tuple(range(input.rank)), slopes], operands=[input, weight], function=torch.prelu
    )


@rule("clamp clip")
def clamp(call: Call, input: Node, min: Any = None, max: Any = None) -> Node:
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    if isinstance(low, Node) or isinstance(high, Node) or not low <= high:
        return elementwise(call)
    return call.node("clamp", input, low=float(low), high=float(high))


@rule("clamp_min")
def clamp_min(call: Call, input: Node, min: Any) -> Node:
    return clamp(call, input, min)


@rule("clamp_max")
def clamp_max(call: Call, input: Node, max: Any) -> Node:
    return clamp(call, input, None, max)


def _like_larger(func: Any, args: Any, kwargs: dict[str, Any]) -> Results | None:
    """For a second operand that is like the first, or has a value for each channel."""
    results = None if kwargs or len(args) != 2 else like_first(func, args, kwargs)
    if results is None or not isinstance(args[1], torch.Tensor):
        return None
    first, second = results.each[0].layout, layout_of(args[1])
    per_channel = (1, first.shape[1]) + (1,) * (len(first.shape) - 2)
    agrees = second == first or (second.shape == per_channel and second.dtype == first.dtype)
    return results if agrees else None


def _is_native(call: Call, *operands: Any) -> bool:
    """Complex numbers, and arithmetic on truth values, are PyTorch's."""
    return call.dtype in FLOATS and all(isinstance(each, (Node, int, float)) for each in operands)


@rule("add __radd__", shortcut=_like_larger)
def plus(call: Call, input: Any, other: Any, *, alpha: float = 1) -> Node:
    if not isinstance(input, Node) or not _is_native(call, other):
        return elementwise(call)
    if not isinstance(other, Node):
        return (
            input
            if other == 0 and call.dtype == input.dtype
            else add(input, other * alpha, call.dtype)
        )
    return add(input, other if alpha == 1 else multiply(other, alpha, call.dtype), call.dtype)


@rule("sub subtract")
def minus(call: Call, input: Any, other: Any, *, alpha: float = 1) -> Node:
    return plus(call, input, other, alpha=-alpha)


@rule("__rsub__ rsub")
def subtracted_from(call: Call, input: Node, other: Any) -> Node:
    return add(multiply(input, -1, call.dtype), other, call.dtype)


@rule("neg negative")
def negate(call: Call, input: Node) -> Node:
    return multiply(input, -1, call.dtype)


@rule("mul multiply __rmul__", shortcut=_like_larger)
def times(call: Call, input: Any, other: Any) -> Node:
    if not isinstance(input, Node) or not _is_native(call, other):
        return elementwise(call)
    return multiply(input, other, call.dtype)


@rule("div divide true_divide")
def divide(call: Call, input: Any, other: Any, *, rounding_mode: str | None = None) -> Node:
    is_number = isinstance(other, (int, float)) and 1e-30 < abs(other) < 1e30
    if rounding_mode is None and is_number and isinstance(input, Node):
        return multiply(input, 1 / other, call.dtype)
    return elementwise(call)


@rule("square")
def square(call: Call, input: Node) -> Node:
    return multiply(input, input, call.dtype)


@rule("pow __pow__")
def power(call: Call, input: Any, exponent: Any) -> Node:
    return square(call, input) if exponent == 2 and isinstance(input, Node) else elementwise(call)


in_place_of(torch.Tensor.__ipow__, torch.Tensor.pow)


@rule("clone contiguous")
def copy(call: Call, input: Node, memory_format: Any = None) -> Node:
    return input


@rule("Tensor.to Tensor.type Tensor.float Tensor.half Tensor.bfloat16 Tensor.bool Tensor.cuda")
def convert(call: Call, input: Node, /, *args: Any, **kwargs: Any) -> Node:
    dtype = call.dtype
    if dtype in (input.dtype, torch.float32):
        return input
    # Tiles may be wider than the result, and must still be rounded.
    return local(call, [tuple(range(input.rank))], operands=[input], function=lambda x: x.to(dtype))


@rule("detach Tensor.data", is_view=True, detaches=True)
def detach(call: Call, input: Node) -> Node:
    with torch.no_grad():
        return call.node("same", input)
