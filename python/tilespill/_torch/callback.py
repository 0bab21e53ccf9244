"""Runs a PyTorch function on the tiles of a custom operation, forward and backward."""

import contextlib
import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple, TypeAlias

import torch

from tilespill._torch.nodes import Shape
from tilespill.lowlevel import CustomOp, Need, Rule, Tile, View

TileFunction: TypeAlias = Callable[..., torch.Tensor]

# For each axis of an operand, the output's axis that it follows, or None if tiles need all of it.
Axes: TypeAlias = tuple[int | None, ...]


class Geometry(NamedTuple):
    name: str
    shape: Shape
    axes: tuple[Axes, ...]
    dtypes: tuple[torch.dtype, ...]  # Of the operands, as the function expects them.
    uncut: tuple[int, ...]
    shared: tuple[int, ...]  # The operands that many tiles read.
    flops_per_element: float
    outside_bytes_per_element: float


def custom_op(geometry: Geometry, function: Callable[[], TileFunction]) -> CustomOp:
    """`function()` gives that of the pass that is running."""
    rule = Rule(
        geometry.shape,
        [[None if axis is None else Need(axis) for axis in axes] for axes in geometry.axes],
        uncut=geometry.uncut,
        flops_per_element=geometry.flops_per_element,
        outside_bytes_per_element=geometry.outside_bytes_per_element,
    )

    def operands(tile: Tile) -> list[torch.Tensor]:
        tensors = map(_tensor, tile.inputs)
        return [
            tensor if dtype.is_floating_point else tensor.to(dtype)
            for tensor, dtype in zip(tensors, geometry.dtypes, strict=True)
        ]

    def forward(tile: Tile) -> None:
        with _on_stream(tile), torch.no_grad():
            _tensor(tile.output).copy_(function()(*operands(tile)))

    def backward(tile: Tile) -> None:
        with _on_stream(tile):
            inputs = operands(tile)
            wanted = [index for index, view in enumerate(tile.input_gradients) if view]
            sources = [inputs[index].requires_grad_() for index in wanted]
            with torch.enable_grad():
                output = function()(*inputs)
            gradients = [None] * len(wanted)
            if output.requires_grad:
                seed = _tensor(tile.output_gradient).to(output.dtype)
                # A GPU's own autograd thread may be the one that waits for this pass.
                with torch.autograd.set_multithreading_enabled(False):
                    gradients = torch.autograd.grad(output, sources, seed, allow_unused=True)
            for index, gradient in zip(wanted, gradients, strict=True):
                target = _tensor(tile.input_gradients[index])
                target.zero_() if gradient is None else target.copy_(gradient)

    return CustomOp(
        name=geometry.name,
        rule=lambda shapes: rule,
        forward=forward,
        backward=backward,
        parameters=geometry.shared,
    )


def _on_stream(tile: Tile) -> contextlib.AbstractContextManager[object]:
    if not tile.stream:
        return contextlib.nullcontext()
    stream: contextlib.AbstractContextManager[object]
    stream = torch.cuda.stream(torch.cuda.ExternalStream(tile.stream))
    return stream


def _tensor(view: View | None) -> torch.Tensor:
    """Through plain bytes, since the array interfaces have no bfloat16."""
    assert view
    dtype = getattr(torch, view.dtype)
    interface = view.__cuda_array_interface__ if view.on_gpu else view.__array_interface__
    strides = [stride // dtype.itemsize for stride in interface["strides"]]
    last = sum((size - 1) * stride for size, stride in zip(view.shape, strides, strict=True))
    size = (last + 1) * dtype.itemsize
    if view.on_gpu:
        flat = {"version": 2, "shape": (size,), "typestr": "|u1", "data": interface["data"]}
        memory = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=flat), device="cuda")
        return memory.view(dtype).as_strided(view.shape, strides).detach()
    buffer = (ctypes.c_char * size).from_address(interface["data"][0])
    return torch.frombuffer(buffer, dtype=dtype).as_strided(view.shape, strides).detach()
