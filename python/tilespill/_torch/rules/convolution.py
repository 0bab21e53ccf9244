"""Convolutions and the linear layer."""

import math
from collections.abc import Callable
from typing import Any

import torch

from tilespill._torch import gpu
from tilespill._torch.inference import Result, Results
from tilespill._torch.layout import Layout
from tilespill._torch.lazy import layout_of
from tilespill._torch.nodes import Node, Shape
from tilespill._torch.rules.admission import is_unambiguous, product_dtype
from tilespill._torch.rules.arithmetic import reshape
from tilespill._torch.rules.table import Call, Untileable, per_axis, rule
from tilespill.lowlevel import ConvOptions

DEFORMED_AT_ONCE = 32  # torchvision unfolds so many samples together.


def with_batch(call: Call, input: Node, axes: int, build: Callable[[Node, Shape], Node]) -> Node:
    """PyTorch's layers of `axes` spatial axes also take a sample by itself."""
    if input.rank == axes + 2:
        return build(input, call.shape)
    return reshape(build(reshape(input, (1, *input.shape)), (1, *call.shape)), call.shape)


def product(node: Node, weight: Node, switch: str) -> Node:
    # TF32 keeps all the bits of either 16-bit type.
    node.allows_tf32 = node.dtype != torch.float32 or gpu.allows_tf32(switch)
    node.name = weight.name and weight.name.removesuffix(".weight")
    return node


def _convolve(
    call: Call, input: Node, weight: Node, bias: Node | None, options: ConvOptions
) -> Node:
    def build(x: Node, shape: Shape) -> Node:
        node = Node("conv", (x, weight, bias), shape, call.dtype, options=options)
        return product(node, weight, "conv")

    return with_batch(call, input, weight.rank - 2, build)


def _conv2d_results(func: Any, args: Any, kwargs: dict[str, Any]) -> Results | None:
    """For the call that nn.Conv2d makes."""
    if func is not torch.conv2d or len(args) != 7 or any(type(a) is not tuple for a in args[3:6]):
        return None
    x, weight, *bias = (layout_of(each) for each in args[:3] if each is not None)
    dtype = product_dtype(x, weight, *bias)
    if not dtype or len(x.shape) != 4 or len(weight.shape) != 4 or not is_unambiguous(x):
        return None
    if x.shape[1] != weight.shape[1] * args[6] or any(b.shape != weight.shape[:1] for b in bias):
        return None
    last = x.strides[1] == 1
    if not last and weight != Layout.dense(weight.shape, weight.dtype, weight.device):
        return None
    space = zip(
        x.shape[2:], weight.shape[2:], *(per_axis(each, 2) for each in args[3:6]), strict=True
    )
    sizes = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in space]
    layout = Layout.dense(
        (x.shape[0], weight.shape[0], *sizes), dtype, x.device, channels_last=last
    )
    return Results((Result(layout),)) if min(sizes) > 0 else None


@rule("conv1d conv2d conv3d", is_layer=True, shortcut=_conv2d_results)
def conv(
    call: Call,
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Node:
    axes = weight.rank - 2
    dilation = per_axis(dilation, axes)
    if padding == "same":
        spans = [gap * (size - 1) for gap, size in zip(dilation, weight.shape[2:], strict=True)]
        before, after = (tuple((span + extra) // 2 for span in spans) for extra in (0, 1))
    else:
        before = after = per_axis(0 if padding == "valid" else padding, axes)
    options = ConvOptions(
        stride=per_axis(stride, axes),
        padding=before,
        padding_after=after,
        dilation=dilation,
        groups=int(groups),
    )
    return _convolve(call, input, weight, bias, options)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d", is_layer=True)
def conv_transpose(
    call: Call,
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Node:
    axes = weight.rank - 2
    options = ConvOptions(
        stride=per_axis(stride, axes),
        padding=per_axis(padding, axes),
        output_padding=per_axis(output_padding, axes),
        dilation=per_axis(dilation, axes),
        groups=int(groups),
        transposed=True,
    )
    return _convolve(call, input, weight, bias, options)


def _column_bytes(call: Call) -> int:
    input, weight = call.operands[:2]
    samples = min(input.shape[0], DEFORMED_AT_ONCE)
    return 4 * math.prod((samples, input.shape[1], *weight.shape[2:], *call.shape[2:]))


@rule("torchvision::deform_conv2d", is_layer=True, workspace_bytes=_column_bytes)
def deform_conv(
    call: Call, input: Node, weight: Node, offset: Node, mask: Node, bias: Node, *numbers: int
) -> Node:
    groups, offset_groups, uses_mask = numbers[6:]
    taps = offset_groups * weight.shape[2] * weight.shape[3]
    wanted = [(input.shape[0], share * taps, *call.shape[2:]) for share in (2, 1)]
    if offset.shape != wanted[0] or (uses_mask and mask.shape != wanted[1]):
        raise Untileable("its shapes do not agree")
    options = ConvOptions(
        stride=numbers[0:2], padding=numbers[2:4], dilation=numbers[4:6], groups=groups
    )
    operands = input, offset, weight, bias, mask if uses_mask else None
    return product(call.node("deform_conv", *operands, options=options), weight, "conv")


@rule("F.linear", is_layer=True)
def linear(call: Call, input: Node, weight: Node, bias: Node | None = None) -> Node:
    if weight.rank != 2 or (bias and bias.shape != weight.shape[:1]):
        raise Untileable("its weight is not a matrix, or its bias not a vector")
    return product(call.node("linear", input, weight, bias), weight, "matmul")
