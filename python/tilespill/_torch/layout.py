"""What is known of a tensor without its values."""

import math
from typing import NamedTuple

import torch

from tilespill._torch.nodes import Shape


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)

    @classmethod
    def dense(
        cls, shape: Shape, dtype: torch.dtype, device: torch.device, *, channels_last: bool = False
    ) -> "Layout":
        axes = list(range(len(shape)))
        strides, step = [0] * len(shape), 1
        for axis in reversed([0, *axes[2:], 1] if channels_last else axes):
            strides[axis], step = step, step * max(shape[axis], 1)
        return cls(shape, tuple(strides), dtype, device)

    @property
    def bytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    def is_dense(self) -> bool:
        """Without gaps or repeats, in any order of the axes."""
        step = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride != step:
                return False
            step *= size
        return True

    def packed(self) -> "Layout":
        return self if self.is_dense() else Layout.dense(self.shape, self.dtype, self.device)
