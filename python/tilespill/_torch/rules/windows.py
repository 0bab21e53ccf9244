"""Pooling and resampling."""

from typing import Any

from tilespill._torch.nodes import Node, Shape
from tilespill._torch.rules.arithmetic import reduce
from tilespill._torch.rules.convolution import with_batch
from tilespill._torch.rules.local import along
from tilespill._torch.rules.table import Call, Untileable, per_axis, rule
from tilespill.lowlevel import PoolOptions

_LINEAR = ("linear", "bilinear", "trilinear")


def _axes(call: Call) -> int:
    return int(call.name[-2])


def _pool(call: Call, kind: str, input: Node, axes: int, options: PoolOptions) -> Node:
    return with_batch(
        call, input, axes, lambda x, shape: Node(kind, [x], shape, call.dtype, options=options)
    )


def _by_channel(call: Call, axes: int) -> Node:
    return along(call, range(len(call.shape) - axes, len(call.shape)))


@rule("max_pool1d max_pool2d max_pool3d", is_layer=True)
def max_pool(
    call: Call,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Node:
    axes = _axes(call)
    options = PoolOptions(
        kernel=per_axis(kernel_size, axes),
        stride=per_axis(stride or kernel_size, axes),
        padding=per_axis(padding, axes),
        dilation=per_axis(dilation, axes),
        ceil_mode=bool(ceil_mode),
    )
    return _pool(call, "max_pool", input, axes, options)


@rule("avg_pool1d avg_pool2d avg_pool3d", is_layer=True)
def average_pool(
    call: Call,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    axes = _axes(call)
    if divisor_override:
        return _by_channel(call, axes)
    options = PoolOptions(
        kernel=per_axis(kernel_size, axes),
        stride=per_axis(stride or kernel_size, axes),
        padding=per_axis(padding, axes),
        ceil_mode=bool(ceil_mode),
        exclude_padding=not count_include_pad,
    )
    return _pool(call, "average_pool", input, axes, options)


def _adaptive(call: Call, kind: str, input: Node, axes: int) -> Node:
    sizes = list(zip(input.shape[-axes:], call.shape[-axes:], strict=True))
    if any(old % new for old, new in sizes):
        return _by_channel(call, axes)
    if any(new > 1 for _, new in sizes):
        return _pool(call, kind, input, axes, PoolOptions(kernel=tuple(a // b for a, b in sizes)))
    if kind == "average_pool":
        return reduce("mean", input, range(input.rank - axes, input.rank), True, call.dtype)

    def build(x: Node, shape: Shape) -> Node:
        return Node("global_max_pool", [x], shape, call.dtype)

    return with_batch(call, input, axes, build)


@rule("F.adaptive_avg_pool1d F.adaptive_avg_pool2d F.adaptive_avg_pool3d", is_layer=True)
def adaptive_average_pool(call: Call, input: Node, output_size: Any) -> Node:
    return _adaptive(call, "average_pool", input, _axes(call))


@rule("F.adaptive_max_pool1d F.adaptive_max_pool2d F.adaptive_max_pool3d", is_layer=True)
def adaptive_max_pool(
    call: Call, input: Node, output_size: Any, return_indices: bool = False
) -> Node:
    return _adaptive(call, "max_pool", input, _axes(call))


@rule("F.interpolate", is_layer=True)
def interpolate(
    call: Call,
    input: Node,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Node:
    axes = input.rank - 2
    if len(call.operands) > 1:
        raise Untileable("its size is a tensor")
    if mode == "area":
        return _adaptive(call, "average_pool", input, axes)
    if antialias or mode not in ("nearest", *_LINEAR):
        return _by_channel(call, axes)
    target: dict[str, Any] = {"size": call.shape[2:]}
    if size is None and not recompute_scale_factor:
        scales = scale_factor if isinstance(scale_factor, (list, tuple)) else [scale_factor] * axes
        target = {"scale": tuple(map(float, scales))}
    mode = "linear" if mode in _LINEAR else mode
    return call.node("resize", input, mode=mode, align_corners=bool(align_corners), **target)
