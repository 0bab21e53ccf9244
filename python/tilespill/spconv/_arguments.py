"""Checks what layers are given, and describes their windows."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tilespill._native import abi
from tilespill.errors import ArgumentError
from tilespill.lowlevel import PairsOptions

PerAxis: TypeAlias = int | Iterable[int]
Kind: TypeAlias = Literal["submanifold", "strided", "transposed"]


def integer(name: str, value: Any, *, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} is {value!r}, but must be an integer") from None
    if number < least:
        raise ArgumentError(f"{name} is {number}, but must be at least {least}")
    return number


def axis_count(name: str, value: int) -> int:
    if not 1 <= value <= abi.MAX_SPARSE_AXES:
        raise ArgumentError(f"{name} is {value}, but must be from 1 to {abi.MAX_SPARSE_AXES}")
    return value


def per_axis(name: str, value: PerAxis, axes: int, *, least: int) -> list[int]:
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return [integer(name, value, least=least)] * axes
    entries = [integer(f"an entry of {name}", entry, least=least) for entry in value]
    if len(entries) != axes:
        raise ArgumentError(f"{name} is {entries}; give one number, or one for each of {axes} axes")
    return entries


@dataclass(frozen=True)
class Window:
    """All that decides which rows a layer joins. Equal windows give equal pairs."""

    kind: Kind
    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    output_padding: tuple[int, ...]

    @classmethod
    def of(
        cls,
        kind: Kind,
        axes: int,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        output_padding: PerAxis = 0,
    ) -> "Window":
        if kind == "submanifold":
            stride, padding = 1, 0
        if kind != "transposed":
            output_padding = 0
        return cls(
            kind,
            tuple(per_axis("kernel_size", kernel_size, axes, least=1)),
            tuple(per_axis("stride", stride, axes, least=1)),
            tuple(per_axis("padding", padding, axes, least=0)),
            tuple(per_axis("dilation", dilation, axes, least=1)),
            tuple(per_axis("output_padding", output_padding, axes, least=0)),
        )

    def output_shape(self, shape: Iterable[int]) -> tuple[int, ...]:
        """An entry is below 1 where the window does not fit."""
        if self.kind == "submanifold":
            return tuple(shape)
        last = self.output_padding if self.kind == "transposed" else self.dilation
        axes = zip(shape, self.kernel_size, self.stride, self.padding, last, strict=True)
        if self.kind == "transposed":  # spconv leaves the dilation out.
            return tuple((n - 1) * s - 2 * p + k + more for n, k, s, p, more in axes)
        return tuple((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes)

    def options(self, output_shape: tuple[int, ...], *, forward_only: bool) -> PairsOptions:
        kernel, dilation = widened(self.kernel_size, 1), widened(self.dilation, 1)
        if self.kind == "submanifold":
            return PairsOptions(kernel=kernel, dilation=dilation)
        return PairsOptions(
            kind=self.kind,
            kernel=kernel,
            stride=widened(self.stride, 1),
            padding=widened(self.padding, 0),
            dilation=dilation,
            output_extent=widened(output_shape, 1),
            forward_only=forward_only,
        )


def widened(entries: tuple[int, ...], filler: int) -> tuple[int, ...]:
    """The library has at least two axes, so a 1-D tensor gets a second, one voxel long."""
    return (*entries, filler) if len(entries) == 1 else entries
