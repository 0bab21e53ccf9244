"""The settings of layers and passes, and their C structs.

C reads a zero stride, dilation or group count as the default. From Python, it is a mistake.
"""

import operator
from collections.abc import Mapping, Sequence
from ctypes import c_uint64
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from tilespill.errors import ArgumentError
from tilespill.lowlevel import abi

PerAxis: TypeAlias = int | Sequence[int]
_T = TypeVar("_T")

_PRECISIONS = {
    "float32": abi.Dtype.FLOAT32,
    "float16": abi.Dtype.FLOAT16,
    "bfloat16": abi.Dtype.BFLOAT16,
}


@dataclass(frozen=True, kw_only=True)
class ConvOptions:
    """Each `PerAxis` is one number for all spatial axes, or a number for each."""

    stride: PerAxis = 1
    padding: PerAxis = 0
    padding_after: PerAxis | None = None  # None: the same as `padding`, which comes before.
    dilation: PerAxis = 1
    output_padding: PerAxis = 0
    groups: int = 1
    transposed: bool = False

    def to_c(self, axes: int | None = None) -> abi.ConvOptions:
        after = self.padding if self.padding_after is None else self.padding_after
        return abi.ConvOptions(
            stride=integers("stride", self.stride, axes, least=1),
            dilation=integers("dilation", self.dilation, axes, least=1),
            padding_before=integers("padding", self.padding, axes, least=0),
            padding_after=integers("padding_after", after, axes, least=0),
            output_padding=integers("output_padding", self.output_padding, axes, least=0),
            groups=abi.integer("groups", self.groups, least=1),
            transposed=bool(self.transposed),
        )


@dataclass(frozen=True, kw_only=True)
class PoolOptions:
    kernel: PerAxis
    stride: PerAxis | None = None  # None: the kernel's size.
    padding: PerAxis = 0
    padding_after: PerAxis | None = None  # None: the same as `padding`, which comes before.
    dilation: PerAxis = 1
    ceil_mode: bool = False
    exclude_padding: bool = False  # From the count that an average divides by.

    def to_c(self) -> abi.PoolOptions:
        after = self.padding if self.padding_after is None else self.padding_after
        return abi.PoolOptions(
            kernel=integers("kernel", self.kernel, least=1),
            stride=() if self.stride is None else integers("stride", self.stride, least=1),
            dilation=integers("dilation", self.dilation, least=1),
            padding_before=integers("padding", self.padding, least=0),
            padding_after=integers("padding_after", after, least=0),
            ceil_mode=bool(self.ceil_mode),
            exclude_padding=bool(self.exclude_padding),
        )


@dataclass(frozen=True, kw_only=True)
class PassOptions:
    training: bool = False  # Dropout is on, and batch normalisation uses the batch's statistics.
    precision: Literal["float32", "float16", "bfloat16"] = "float32"  # Of tiles and saved tensors.
    seed: int = 0  # Of dropout's masks; change it at every step.
    dropout_seeds: Sequence[int] = ()  # In its place: one for each dropout layer, in their order.

    def to_c(self) -> abi.PassOptions:
        seeds = [_seed("an entry of dropout_seeds", seed) for seed in self.dropout_seeds]
        return abi.PassOptions(
            training=bool(self.training),
            precision=choice("precision", self.precision, _PRECISIONS),
            seed=_seed("seed", self.seed),
            dropout_seeds=(c_uint64 * len(seeds))(*seeds),
            dropout_seed_count=len(seeds),
        )


def _seed(name: str, seed: int) -> int:
    seed = operator.index(seed)
    if not 0 <= seed < 2**64:
        raise ArgumentError(f"{name} is {seed}, but must be from 0 to 2^64 - 1")
    return seed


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
    return tuple(abi.integer(name, entry, least=least) for entry in per_axis(name, value, axes))


def sizes(name: str, values: Sequence[int], *, least: int | None = 0) -> tuple[int, ...]:
    """A number for each axis of a tensor."""
    if len(values) > abi.MAX_RANK:
        raise ArgumentError(f"{name} has {len(values)} entries; the most is {abi.MAX_RANK}")
    return tuple(abi.integer(f"an entry of {name}", value, least=least) for value in values)


def positive(name: str, value: float) -> float:
    if not value > 0:
        raise ArgumentError(f"{name} is {value}, but must be above zero")
    return value


def choice(name: str, value: str, choices: Mapping[str, _T]) -> _T:
    if value not in choices:
        raise ArgumentError(f"{name} is {value!r}, but must be one of {', '.join(choices)}")
    return choices[value]
