"""The user's own function as a custom operation that is cut along one axis.

That has one output and few inputs. So several results travel side by side in one matrix, and the
tensors of the function's closure in one vector.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilespill._torch import foreign, nested, replay
from tilespill._torch.capture import Capture, leaves_of
from tilespill._torch.inference import autocast_of
from tilespill._torch.layout import Layout
from tilespill._torch.lazy import Lazy, is_pending, layout_of, memory_of
from tilespill._torch.nodes import FLOATS, Node
from tilespill._torch.rules import Untileable
from tilespill._torch.rules.local import callback
from tilespill.errors import ArgumentError, UnsupportedError

TRIAL_SLICES = 2
TEMPORARIES = 2  # What a slice makes, and the gradients of that.


class Sliced:
    """The function of a tile. What it makes, takes and gives is learnt from a trial."""

    def __init__(
        self, fn: Callable[..., Any], dim: int, tensors: Sequence[Any], device: torch.device
    ) -> None:
        self._fn, self._dim, self._count = fn, dim, tensors[0].shape[dim]
        self._dtypes = [each.dtype for each in tensors]
        self._autocast = autocast_of(device)
        self.captured: list[torch.Tensor] = []

        slices = min(self._count, TRIAL_SLICES)
        inputs = [_trial_value(each, device, dim, slices) for each in tensors]
        own = {id(each) for each in inputs}

        def substitute(tensor: torch.Tensor) -> torch.Tensor:
            if not (tensor.requires_grad or type(tensor) is Lazy):
                return tensor.to(device) if tensor.ndim else tensor
            if tensor.dtype not in FLOATS:
                raise Untileable(f"its closure has a tensor of {tensor.dtype}")
            self.captured.append(tensor)
            made = _trial_value(tensor, device).requires_grad_(tensor.requires_grad)
            own.add(id(made))
            return made

        before = replay.generators(device)
        with Capture(inputs, substitute) as capture, foreign.outside_checkpoints():
            self._form = fn(*inputs)
        outputs = nested.collect(self._form, torch.Tensor)
        if not replay.are_equal(before, replay.generators(device)):
            raise UnsupportedError(
                "fn draws random numbers, and would draw others when the backward pass runs it "
                "again; draw them first, and give them to map as a tensor"
            )
        if any(id(each) not in own for each in leaves_of(outputs)):
            raise UnsupportedError(
                "fn gives a tensor of its closure straight to a custom autograd function, where "
                "map cannot follow it; give that function `tensor + 0`"
            )
        self._layouts = [self._check_result(each, slices) for each in outputs]
        if not outputs:
            raise ArgumentError(f"fn returned a {type(self._form).__name__}; return tensors")
        self._form = nested.replace(self._form, torch.Tensor, lambda _: _Result())
        self._slice_bytes = (capture.made_bytes + sum(each.nbytes for each in inputs)) / slices
        self.untiled_bytes = self._slice_bytes * self._count

    def _check_result(self, result: torch.Tensor, slices: int) -> Layout:
        if not -result.ndim <= self._dim < result.ndim or result.shape[self._dim] != slices:
            raise ArgumentError(
                f"fn gave a result of shape {tuple(result.shape)} for {slices} slices; keep one "
                f"entry for each along dim {self._dim}, and reduce them after map"
            )
        if result.dtype not in FLOATS or result.numel() == 0:
            raise Untileable(f"it has a result that is empty, or of {result.dtype}")
        return Layout.of(result.movedim(self._dim, 0))

    def node(self, *operands: Node) -> Node:
        shape, dtype, axis = self._packed()
        axes = [
            tuple(axis if own == self._dim % each.rank else None for own in range(each.rank))
            for each in operands[: len(self._dtypes)]
        ]
        per_element = self._slice_bytes * self._count / math.prod(shape)
        return callback(
            *("map", self, operands, [*axes, (None,)][: len(operands)], shape, dtype),
            uncut=[each for each in range(len(shape)) if each != axis],
            flops_per_element=per_element,
            outside_bytes_per_element=TEMPORARIES * per_element,
        )

    def _packed(self) -> tuple[tuple[int, ...], torch.dtype, int]:
        """The shape and the type of the operation's output, and its axis of slices."""
        if len(self._layouts) > 1:
            width = sum(math.prod(each.shape[1:]) for each in self._layouts)
            return (self._count, width), torch.float32, 0
        rest, axis = self._layouts[0].shape[1:], self._dim % len(self._layouts[0].shape)
        return (*rest[:axis], self._count, *rest[axis:]), self._layouts[0].dtype, axis

    def __call__(self, *tiles: torch.Tensor) -> torch.Tensor:
        device, slices = tiles[0].device, tiles[0].shape[self._dim]
        form = {"memory_format": torch.contiguous_format, "copy": True}
        inputs = [tile.to(dtype, **form) for tile, dtype in zip(tiles, self._dtypes, strict=False)]
        shapes = [layout_of(each) for each in self.captured]
        parts = tiles[-1].split([math.prod(each.shape) for each in shapes]) if shapes else ()
        stand_ins = {
            id(tensor): part.view(layout.shape).to(layout.dtype)
            for tensor, layout, part in zip(self.captured, shapes, parts, strict=True)
        }

        def substitute(tensor: torch.Tensor) -> torch.Tensor:
            if id(tensor) not in stand_ins and tensor.requires_grad:
                raise UnsupportedError(
                    "fn uses a tensor that needs a gradient for some slices but not the first; "
                    "use the same ones for all"
                )
            return stand_ins.get(id(tensor), tensor).to(device if tensor.ndim else None)

        autocast = torch.autocast(device.type, self._autocast, enabled=bool(self._autocast))
        with autocast, Capture(inputs, substitute):
            outputs = nested.collect(self._fn(*inputs), torch.Tensor)
        if [self._check_result(each, slices).shape[1:] for each in outputs] != [
            each.shape[1:] for each in self._layouts
        ]:
            raise ArgumentError("fn's results change their shapes with the slices; keep them fixed")
        if len(outputs) == 1:
            return outputs[0]
        return torch.cat([y.movedim(self._dim, 0).reshape(slices, -1).float() for y in outputs], 1)

    def unpack(self, packed: torch.Tensor) -> Any:
        results = [packed]
        if len(self._layouts) > 1:
            parts = packed.split([math.prod(each.shape[1:]) for each in self._layouts], 1)
            results = [
                part.reshape(-1, *each.shape[1:]).movedim(0, self._dim).to(each.dtype, copy=True)
                for part, each in zip(parts, self._layouts, strict=True)
            ]
        remaining = iter(results)
        return nested.replace(self._form, _Result, lambda _: next(remaining))


class _Result:
    pass


def _trial_value(
    tensor: torch.Tensor, device: torch.device, dim: int | None = None, slices: int = 0
) -> torch.Tensor:
    """A copy of the first slices, or made-up values for a tensor that has none yet."""
    shape, _, dtype, _ = layout_of(tensor)
    if is_pending(tensor) or memory_of(tensor).is_meta:
        sizes = [
            slices if dim is not None and a == dim % len(shape) else n for a, n in enumerate(shape)
        ]
        return torch.rand(sizes, generator=torch.Generator(), device="cpu").to(device, dtype)
    value = memory_of(tensor).detach()
    value = value if dim is None else value.narrow(dim, 0, slices)
    return value.to(device, memory_format=torch.contiguous_format, copy=True)
