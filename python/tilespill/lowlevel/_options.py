"""The settings of layers and passes, and their C structs.

C reads a zero stride, dilation or group count as the default. From Python, it is a mistake.
"""

import operator
from collections.abc import Sequence
from ctypes import c_uint64
from dataclasses import dataclass
from typing import Literal

from tilespill._native import abi
from tilespill._native.arguments import PerAxis, choice, integer, integers
from tilespill.errors import ArgumentError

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

    def _to_c(self, axes: int | None = None) -> abi.ConvOptions:
        after = self.padding if self.padding_after is None else self.padding_after
        return abi.ConvOptions(
            stride=integers("stride", self.stride, axes, least=1),
            dilation=integers("dilation", self.dilation, axes, least=1),
            padding_before=integers("padding", self.padding, axes, least=0),
            padding_after=integers("padding_after", after, axes, least=0),
            output_padding=integers("output_padding", self.output_padding, axes, least=0),
            groups=integer("groups", self.groups, least=1),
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

    def _to_c(self) -> abi.PoolOptions:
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

    def _to_c(self) -> abi.PassOptions:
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
