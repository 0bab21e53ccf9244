"""Small pieces from which rules put layers together."""

import math
from collections.abc import Sequence

import torch

from tilespill._torch.nodes import Node, Shape, constant


def binary(kind: str, first: Node, second: Node | float, dtype: torch.dtype) -> Node:
    if not isinstance(second, Node):
        second = constant(float(second), first.rank)
    rank = max(first.rank, second.rank)
    padded = ((1,) * (rank - each.rank) + each.shape for each in (first, second))
    return Node(kind, (first, second), tuple(map(max, *padded)), dtype)


def add(first: Node, second: Node | float, dtype: torch.dtype) -> Node:
    return binary("add", first, second, dtype)


def multiply(first: Node, second: Node | float, dtype: torch.dtype) -> Node:
    return binary("multiply", first, second, dtype)


def subtract(first: Node, second: Node | float, dtype: torch.dtype) -> Node:
    return add(first, multiply(second, -1, dtype) if isinstance(second, Node) else -second, dtype)


def reduce(kind: str, x: Node, axes: Sequence[int], keep: bool, dtype: torch.dtype) -> Node:
    sizes = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    shape = sizes if keep else [size for axis, size in enumerate(sizes) if axis not in axes]
    if not axes:
        return x
    return Node(kind, [x], shape, dtype, axes=tuple(axes), keep_axes=bool(keep))


def reshape(x: Node, shape: Shape) -> Node:
    assert math.prod(shape) == x.elements
    return x if x.shape == shape else Node("reshape", [x], shape, x.dtype, shape=shape)


def permute(x: Node, axes: Sequence[int]) -> Node:
    if list(axes) == list(range(x.rank)):
        return x
    return Node("permute", [x], [x.shape[axis] for axis in axes], x.dtype, axes=tuple(axes))


def narrow(x: Node, axis: int, begin: int, end: int, step: int = 1) -> Node:
    size = len(range(begin, end, step))
    if size == x.shape[axis]:
        return x
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    return Node("slice", [x], shape, x.dtype, axis=axis, begin=begin, end=end, step=step)
