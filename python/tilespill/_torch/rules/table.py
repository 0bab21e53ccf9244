"""How rules are registered and called."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tilespill._torch import nested
from tilespill._torch.inference import Results
from tilespill._torch.nodes import Node, Shape

_Builder = TypeVar("_Builder", bound=Callable[..., Any])

_OWNERS = {"torch": torch, "Tensor": torch.Tensor, "F": torch.nn.functional, "linalg": torch.linalg}


class Untileable(Exception):
    """The reason, for the report. It is empty where the work is simply too small."""


@dataclass(frozen=True)
class Call:
    """A call of `func`, with a node in place of each tensor."""

    func: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Results
    budget_bytes: int
    comm: Any

    @property
    def name(self) -> str:
        return str(self.func.__name__).strip("_")

    @property
    def shape(self) -> Shape:
        return self.results.each[0].layout.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.results.each[0].layout.dtype

    @property
    def operands(self) -> list[Node]:
        return nested.collect((self.args, self.kwargs), Node)

    def node(self, kind: str, *operands: Node | None, **settings: Any) -> Node:
        """One with the result's shape and type."""
        return Node(kind, operands, self.shape, self.dtype, **settings)

    def on_tiles(self, **changes: Any) -> Callable[..., Any]:
        """The same call, as a function of a tile of each of its `operands`."""
        func = self.func
        template = nested.replace((self.args, self.kwargs | changes), Node, lambda _: _Hole())

        def function(*tiles: torch.Tensor) -> Any:
            remaining = iter(tiles)
            args, kwargs = nested.replace(template, _Hole, lambda _: next(remaining))
            return func(*args, **kwargs)

        return function


class _Hole:
    pass


@dataclass(frozen=True)
class Rule:
    build: Callable[..., Node | Sequence[Node]]  # Of a Call, and then of the call's own arguments.
    is_layer: bool = False  # It starts a graph even on operands no larger than a weight.
    is_view: bool = False
    detaches: bool = False
    draws: bool = False  # From PyTorch's generators.
    gives_indices: bool = False
    workspace_bytes: Callable[[Call], int] | None = None  # PyTorch's, where it dwarfs the result.
    # Gives the results from the tensors themselves, or None, faster than fake tensors do.
    shortcut: Callable[..., Results | None] | None = None

    def apply(self, call: Call) -> list[Node]:
        try:
            made = self.build(call, *call.args, **call.kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            raise Untileable("it has an argument that tilespill does not take") from None
        nodes = [made] if isinstance(made, Node) else list(made)
        # Each result needs a node to itself, which could become an output.
        operands = call.operands
        return [
            Node("same", [node], node.shape, result.layout.dtype)
            if node in operands or node.dtype != result.layout.dtype
            else node
            for node, result in zip(nodes, call.results.each, strict=True)
        ]


_RULES: dict[Any, Rule] = {}
_PURE: dict[Any, Callable[..., Any]] = {}  # For each in-place function.


def rule(names: str, **traits: Any) -> Callable[[_Builder], _Builder]:
    """A name with no owner stands for those of torch, of Tensor and of torch.nn.functional."""

    def register(build: _Builder) -> _Builder:
        made = Rule(build, **traits)
        for name in names.split():
            if "::" in name:
                _RULES[name] = made
                continue
            owner, _, name = name.rpartition(".")
            owners = [_OWNERS[each] for each in ([owner] if owner else ["torch", "Tensor", "F"])]
            for each in (each for each in owners if hasattr(each, name)):
                func = getattr(each, name)
                _RULES[func if callable(func) else func.__get__] = made
                if not made.is_view and (in_place := getattr(each, f"{name}_", None)):
                    _RULES[in_place], _PURE[in_place] = made, func
        return build

    return register


def in_place_of(in_place: Any, pure: Any) -> None:
    """For one whose name does not tell."""
    _RULES[in_place], _PURE[in_place] = _RULES[pure], pure


def find(func: Any) -> Rule | None:
    return _RULES.get(func) or _RULES.get(getattr(func, "_qualified_op_name", None))


def out_of_place(func: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return _PURE.get(func, func), (kwargs | {"inplace": False} if "inplace" in kwargs else kwargs)


def axes_of(dim: Any, rank: int) -> tuple[int, ...]:
    """None and () are all of them."""
    dims = dim if isinstance(dim, (list, tuple)) else [] if dim is None else [dim]
    if not rank or not all(type(each) is int for each in dims):
        raise Untileable("its axes are not plain numbers")
    return tuple(sorted(each % rank for each in dims or range(rank)))


def per_axis(value: Any, count: int) -> tuple[int, ...]:
    values = tuple(map(int, value if isinstance(value, (list, tuple)) else [value]))
    return values * count if len(values) == 1 else values
