"""Convolutions with the signatures of PyTorch and torchvision, tiled as `configure` says.

An input may be on the host while the weight is on a GPU. In a tiled module, they join its graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from tilespill._torch import engine
from tilespill._torch.nodes import FLOATS, Node
from tilespill._torch.rules.convolution import product
from tilespill._torch.rules.table import per_axis
from tilespill._torch.session import default_session
from tilespill.errors import ArgumentError
from tilespill.lowlevel import ConvOptions, Placeholder, conv_output_shape

__all__ = [
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "deform_conv2d",
]

_PerAxis: TypeAlias = int | Sequence[int]


def _call(name: str, input: torch.Tensor, weight: torch.Tensor, *rest: Any) -> torch.Tensor:
    # Among the arguments, since a call fits if one with equal ones and larger tensors has. That
    # does not hold of a kernel: a smaller one gives a larger output.
    kind = name, *getattr(weight, "shape", ())[2:]
    return engine.call(default_session(), _run, (kind, input, weight, *rest), {})


def _run(kind: tuple[Any, ...], *args: Any) -> torch.Tensor:
    return getattr(torch, kind[0])(*args)


def _named(function: Callable[..., torch.Tensor], name: str) -> Callable[..., torch.Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As torch.nn.functional.{name}."
    return function


def _convolution(name: str) -> Callable[..., torch.Tensor]:
    def convolve(
        input: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None = None,
        stride: _PerAxis = 1,
        padding: _PerAxis | str = 0,
        dilation: _PerAxis = 1,
        groups: int = 1,
    ) -> torch.Tensor:
        return _call(name, input, weight, bias, stride, padding, dilation, groups)

    return _named(convolve, name)


def _transpose(name: str) -> Callable[..., torch.Tensor]:
    def convolve(
        input: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None = None,
        stride: _PerAxis = 1,
        padding: _PerAxis = 0,
        output_padding: _PerAxis = 0,
        groups: int = 1,
        dilation: _PerAxis = 1,
    ) -> torch.Tensor:
        settings = stride, padding, output_padding, groups, dilation
        return _call(name, input, weight, bias, *settings)

    return _named(convolve, name)


conv1d = _convolution("conv1d")
conv2d = _convolution("conv2d")
conv3d = _convolution("conv3d")
conv_transpose1d = _transpose("conv_transpose1d")
conv_transpose2d = _transpose("conv_transpose2d")
conv_transpose3d = _transpose("conv_transpose3d")


def deform_conv2d(
    input: torch.Tensor,
    offset: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: _PerAxis = (1, 1),
    padding: _PerAxis = (0, 0),
    dilation: _PerAxis = (1, 1),
    mask: torch.Tensor | None = None,
) -> torch.Tensor:
    """As torchvision.ops.deform_conv2d, which need not be installed."""
    operands = {"input": input, "offset": offset, "weight": weight, "bias": bias, "mask": mask}
    for name, tensor in operands.items():
        rank = 1 if name == "bias" else 4
        if tensor is not None and (tensor.dtype not in FLOATS or tensor.ndim != rank):
            raise ArgumentError(
                f"{name} is {tuple(tensor.shape)}, of {tensor.dtype}; give it {rank} axes, and "
                "float32, float16 or bfloat16"
            )
    options = ConvOptions(
        stride=per_axis(stride, 2),
        padding=per_axis(padding, 2),
        dilation=per_axis(dilation, 2),
        groups=max(input.shape[1] // max(weight.shape[1], 1), 1),
    )
    shape = conv_output_shape(Placeholder(input.shape), Placeholder(weight.shape), options)
    dtype = input.dtype

    def build(*nodes: Node | None) -> Node:
        assert nodes[2]
        return product(Node("deform_conv", nodes, shape, dtype, options=options), nodes[2], "conv")

    return engine.layer(build, *operands.values())
