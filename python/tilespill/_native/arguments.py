"""Checks Python's values on their way into C."""

import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

from tilespill._native import abi
from tilespill.errors import ArgumentError

PerAxis: TypeAlias = int | Sequence[int]
_T = TypeVar("_T")


def integer(name: str, value: int, *, least: int | None = None, bits: int = 64) -> int:
    """Checks a value for a signed field, which ctypes would wrap around without a word."""
    value, most = operator.index(value), 2 ** (bits - 1) - 1
    least = -most - 1 if least is None else least
    if not least <= value <= most:
        raise ArgumentError(f"{name} is {value}, but must be from {least} to 2^{bits - 1} - 1")
    return value


def per_axis(name: str, value: _T | Sequence[_T], axes: int | None = None) -> Sequence[_T]:
    """`axes` is None in a graph, whose ranks are not known until it runs."""
    if not isinstance(value, Sequence):
        return [value] * (axes or abi.MAX_SPATIAL_AXES)
    if axes is not None and len(value) != axes:
        raise ArgumentError(f"{name} is {value}, but the input has {axes} spatial axes")
    if axes is None and not 1 <= len(value) <= abi.MAX_SPATIAL_AXES:
        raise ArgumentError(f"{name} is {value}, but there are one to three spatial axes")
    return value


def integers(name: str, value: PerAxis, axes: int | None = None, *, least: int) -> tuple[int, ...]:
    return tuple(integer(name, entry, least=least) for entry in per_axis(name, value, axes))


def sizes(name: str, values: Sequence[int], *, least: int | None = 0) -> tuple[int, ...]:
    """A number for each axis of a tensor."""
    if len(values) > abi.MAX_RANK:
        raise ArgumentError(f"{name} has {len(values)} entries; the most is {abi.MAX_RANK}")
    return tuple(integer(f"an entry of {name}", value, least=least) for value in values)


def positive(name: str, value: float) -> float:
    if not value > 0:
        raise ArgumentError(f"{name} is {value}, but must be above zero")
    return value


def choice(name: str, value: str, choices: Mapping[str, _T]) -> _T:
    if value not in choices:
        raise ArgumentError(f"{name} is {value!r}, but must be one of {', '.join(choices)}")
    return choices[value]
