"""Functions that only move elements."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from tilespill._torch.nodes import Node, leaf
from tilespill._torch.rules.arithmetic import add, narrow, permute, reshape
from tilespill._torch.rules.local import along, broadcast, local
from tilespill._torch.rules.table import Call, Untileable, axes_of, rule

_PAD_MODES = {"constant": "zero"} | {mode: mode for mode in ("reflect", "replicate", "circular")}


@rule("Tensor.view squeeze unsqueeze", is_view=True)
@rule("reshape flatten unflatten ravel")
def with_shape(call: Call, input: Node, /, *args: Any, **kwargs: Any) -> Node:
    if call.dtype != input.dtype:
        raise Untileable("it reads the bits as another type")
    return reshape(input, call.shape)


@rule("permute", is_view=True)
def reorder(call: Call, input: Node, *given: Any, dims: Sequence[int] = ()) -> Node:
    order = dims or (given[0] if given and isinstance(given[0], Sequence) else given)
    return permute(input, [axis % input.rank for axis in order])


@rule("transpose swapaxes swapdims", is_view=True)
def transpose(call: Call, input: Node, dim0: int, dim1: int) -> Node:
    axes = list(range(input.rank))
    if axes:
        axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return permute(input, axes)


@rule("t Tensor.T", is_view=True)
def reverse_axes(call: Call, input: Node) -> Node:
    return permute(input, range(input.rank)[::-1])


@rule("Tensor.mT", is_view=True)
def transpose_matrices(call: Call, input: Node) -> Node:
    return transpose(call, input, -1, -2)


@rule("movedim moveaxis", is_view=True)
def move_axes(call: Call, input: Node, source: Any, destination: Any) -> Node:
    # Each axis of the probe has a size that tells which it was.
    probe = torch.empty(tuple(range(2, input.rank + 2)), device="meta").movedim(source, destination)
    return permute(input, [size - 2 for size in probe.shape])


@rule("expand broadcast_to", is_view=True)
def expand(call: Call, input: Node, /, *sizes: Any, **kwargs: Any) -> Node:
    if input.shape == call.shape:
        return input
    zeros = torch.zeros((), dtype=torch.float32, device="cpu").expand(call.shape)
    return add(input, leaf(zeros), call.dtype)


@rule("__getitem__", is_view=True)
def subscript(call: Call, input: Node, index: Any) -> Node:
    entries = [
        each for each in (index if isinstance(index, tuple) else [index]) if each is not None
    ]
    is_plain = all(each is ... or type(each) in (int, slice) for each in entries)
    if not is_plain or len(call.operands) > 1:
        raise Untileable("it is indexed by a tensor or a list")
    if ... in entries:
        at = entries.index(...)
        entries[at : at + 1] = [slice(None)] * (input.rank - len(entries) + 1)
    for axis, entry in enumerate(entries):
        size = input.shape[axis]
        span = entry.indices(size) if isinstance(entry, slice) else (entry % size, entry % size + 1)
        input = narrow(input, axis, *span)
    return reshape(input, call.shape)


@rule("narrow", is_view=True)
def part(call: Call, input: Node, dim: int, start: int, length: int) -> Node:
    begin = operator.index(start) % input.shape[dim]
    return narrow(input, dim % input.rank, begin, begin + length)


@rule("select", is_view=True)
def select(call: Call, input: Node, dim: int, index: int) -> Node:
    return reshape(part(call, input, dim, index, 1), call.shape)


@rule("split split_with_sizes chunk", is_view=True)
def split(call: Call, input: Node, sizes: Any = None, dim: int = 0, chunks: int = 0) -> list[Node]:
    parts, begin = [], 0
    for result in call.results.each:
        end = begin + result.layout.shape[dim]
        parts.append(narrow(input, dim % input.rank, begin, end))
        begin = end
    return parts


@rule("unbind", is_view=True)
def unbind(call: Call, input: Node, dim: int = 0) -> list[Node]:
    return [select(call, input, dim, index) for index in range(input.shape[dim])]


@rule("cat concat concatenate")
def concatenate(
    call: Call, tensors: Sequence[Node], dim: int = 0, *, axis: int | None = None
) -> Node:
    if len(tensors) == 1:
        return tensors[0]
    return call.node("concatenate", *tensors, axis=dim if axis is None else axis)


@rule("stack")
def stack(call: Call, tensors: Sequence[Node], dim: int = 0) -> Node:
    shape = list(call.shape)
    shape[dim] = 1
    return concatenate(call, [reshape(each, tuple(shape)) for each in tensors], dim)


@rule("F.pad", is_layer=True)
def pad(
    call: Call, input: Node, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Node:
    before, after = [0] * input.rank, [0] * input.rank
    for index in range(len(pad) // 2):
        before[-1 - index], after[-1 - index] = int(pad[2 * index]), int(pad[2 * index + 1])
    if mode != "constant" and min(*before, *after) < 0:
        raise Untileable("it both crops and copies")
    settings = {"before": tuple(before), "after": tuple(after), "mode": _PAD_MODES[mode]}
    padded = call.node("pad", input, **settings)
    if not value:
        return padded
    # The border gets its value along one padded axis at a time, so that no mask is large.
    for axis in (axis for axis in range(input.rank) if before[axis] or after[axis]):
        places = torch.arange(call.shape[axis], device="cpu") - before[axis]
        own = (places >= 0) & (places < input.shape[axis])
        own = own.view([-1 if each == axis else 1 for each in range(input.rank)])
        padded = _filled(call, padded, leaf(own), float(value))
    return padded


def _filled(call: Call, x: Node, inside: Node, value: float) -> Node:
    return local(
        call,
        [broadcast(each.shape, call.shape) for each in (x, inside)],
        operands=[x, inside],
        function=lambda tile, mask: tile.where(mask, value),
    )


@rule("pixel_shuffle")
def pixel_shuffle(call: Call, input: Node, upscale_factor: int) -> Node:
    if input.rank != 4:
        raise Untileable("its input does not have four axes")
    batch, _, height, width = input.shape
    x = reshape(input, (batch, call.shape[1], upscale_factor, upscale_factor, height, width))
    return reshape(permute(x, (0, 1, 4, 2, 5, 3)), call.shape)


@rule("pixel_unshuffle")
def pixel_unshuffle(call: Call, input: Node, downscale_factor: int) -> Node:
    if input.rank != 4:
        raise Untileable("its input does not have four axes")
    batch, _, height, width = call.shape
    x = reshape(input, (batch, input.shape[1], height, downscale_factor, width, downscale_factor))
    return reshape(permute(x, (0, 1, 3, 5, 2, 4)), call.shape)


@rule("flip")
def flip(call: Call, input: Node, *given: Any, dims: Sequence[int] = ()) -> Node:
    axes = dims or (given[0] if given and isinstance(given[0], Sequence) else given)
    return along(call, axes_of(axes, input.rank)) if axes else input


@rule("roll")
def roll(call: Call, input: Node, shifts: Any, dims: Any = ()) -> Node:
    if dims is None or dims in ((), []):
        raise Untileable("it rolls the flattened tensor")
    pairs = zip(shifts, dims, strict=True) if isinstance(dims, Sequence) else [(shifts, dims)]
    for shift, dim in pairs:
        axis, size = dim % input.rank, input.shape[dim]
        if cut := -int(shift[0] if isinstance(shift, Sequence) else shift) % size:
            input = concatenate(
                call, [narrow(input, axis, cut, size), narrow(input, axis, 0, cut)], axis
            )
    return input
