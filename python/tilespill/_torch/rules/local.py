"""Nodes that call PyTorch for each tile."""

import math
from collections.abc import Sequence

import torch

from tilespill._native.abi import MAX_CUSTOM_INPUTS
from tilespill._torch.callback import Axes, Geometry, TileFunction
from tilespill._torch.nodes import Node, Shape
from tilespill._torch.rules.table import Call, Untileable

# A tile's operands, their gradients and their second slots must fit in half of the budget.
SMALLEST_TILE_SHARE = 16

SHARED_FROM_REPEATS = 8
TEMPORARIES = 3  # For each element of an operand or the result.
NEGLIGIBLE_ELEMENTS = 16 << 10


def callback(
    name: str,
    function: TileFunction,
    operands: Sequence[Node],
    axes: Sequence[Axes],
    shape: Shape,
    dtype: torch.dtype,
    *,
    uncut: Sequence[int] = (),
    flops_per_element: float = 1.0,
    outside_bytes_per_element: float | None = None,
) -> Node:
    elements = math.prod(shape)
    shared = tuple(
        index
        for index, (operand, own) in enumerate(zip(operands, axes, strict=True))
        if operand.elements * SHARED_FROM_REPEATS <= elements or set(own) <= {None}
    )
    if outside_bytes_per_element is None:
        moving = elements + sum(n.elements for i, n in enumerate(operands) if i not in shared)
        is_large = moving > NEGLIGIBLE_ELEMENTS
        outside_bytes_per_element = is_large * 4.0 * TEMPORARIES * moving / elements
    geometry = Geometry(
        *(name, shape, tuple(axes), tuple(each.dtype for each in operands), tuple(uncut), shared),
        flops_per_element,
        outside_bytes_per_element,
    )
    return Node("callback", operands, shape, dtype, function, geometry=geometry)


def local(
    call: Call,
    axes: Sequence[Axes],
    *,
    uncut: Sequence[int] = (),
    function: TileFunction | None = None,
    operands: Sequence[Node] | None = None,
    shape: Shape | None = None,
    dtype: torch.dtype | None = None,
    flops_per_element: float = 1.0,
) -> Node:
    """By default, the call itself on each of its operands."""
    operands = call.operands if operands is None else operands
    shape = call.shape if shape is None else shape
    if len(operands) > MAX_CUSTOM_INPUTS:
        raise Untileable(f"it has more than {MAX_CUSTOM_INPUTS} operands")
    smallest = math.prod(shape[axis] for axis in uncut) + sum(
        math.prod(n for n, axis in zip(each.shape, own, strict=True) if axis in (None, *uncut))
        for each, own in zip(operands, axes, strict=True)
    )
    if 4 * smallest * SMALLEST_TILE_SHARE > call.budget_bytes:
        raise Untileable("the axes that it needs whole are too large for a tile")
    return callback(
        *(call.name, function or call.on_tiles(), operands, axes, shape, dtype or call.dtype),
        uncut=uncut,
        flops_per_element=flops_per_element,
    )


def broadcast(own: Shape, result: Shape) -> Axes:
    """The axes of an operand that lines up with the end of the result."""
    first = len(result) - len(own)
    return tuple(axis if size == result[axis] else None for axis, size in enumerate(own, first))


def elementwise(call: Call) -> Node:
    return local(call, [broadcast(each.shape, call.shape) for each in call.operands])


def along(call: Call, whole: Sequence[int]) -> Node:
    """For one operand of the result's rank, where every tile needs all of these axes."""
    axes = tuple(None if axis in whole else axis for axis in range(len(call.shape)))
    return local(call, [axes], uncut=whole)
