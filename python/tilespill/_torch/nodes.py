"""The recorded graph."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import torch

Shape: TypeAlias = tuple[int, ...]

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

_numbers = itertools.count()


class Node:
    """A layer: `kind` is a method of `lowlevel.Graph`, and `settings` are its keywords.

    `payload` is what may change between two steps without a new plan:

        input      the tensor               pairs      the lowlevel.Pairs
        dropout    the seed                 callback   the function of the tiles

    The kind "same" has its operand's values. Tiles hold every `dtype` as floating point.
    """

    __slots__ = (
        *("kind", "operands", "shape", "dtype", "settings", "payload"),
        *("number", "requires_grad", "allows_tf32", "name"),
    )

    def __init__(
        self,
        kind: str,
        operands: Sequence["Node | None"],
        shape: Sequence[int],
        dtype: torch.dtype,
        payload: Any = None,
        /,
        **settings: Any,
    ) -> None:
        self.kind = kind
        self.operands = tuple(operands)
        self.shape: Shape = tuple(shape)
        self.dtype = dtype
        self.settings = tuple(settings.items())
        self.payload = payload
        self.number = next(_numbers)
        self.requires_grad: bool = (
            dtype.is_floating_point
            and torch.is_grad_enabled()
            and any(each.requires_grad for each in operands if each)
        )
        self.allows_tf32: bool | None = None  # None: it has no products that could be rounded.
        self.name: str | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return int(self.elements * self.dtype.itemsize)

    def become(self, tensor: torch.Tensor) -> None:
        """Makes it an input, now that its values are there."""
        self.kind, self.operands, self.settings, self.payload = "input", (), (), tensor
        self.requires_grad, self.allows_tf32 = tensor.requires_grad, None


def leaf(tensor: torch.Tensor) -> Node:
    node = Node("input", (), tensor.shape, tensor.dtype)
    node.become(tensor)
    return node


def constant(value: float, rank: int) -> Node:
    return leaf(torch.full((1,) * rank, value, dtype=torch.float32, device="cpu"))


def ancestry(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they depend on. Each comes after its operands."""
    found = set(roots)
    waiting = list(found)
    while waiting:
        for operand in waiting.pop().operands:
            if operand and operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda node: (bool(node.operands), node.number))
