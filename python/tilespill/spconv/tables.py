"""Layers that take or give a list of sparse tensors."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch

from tilespill.errors import ArgumentError
from tilespill.spconv._input import sparse_input
from tilespill.spconv.core import SparseConvTensor
from tilespill.spconv.functional import sparse_add
from tilespill.spconv.modules import SparseModule

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


class _Merge(SparseModule):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size

    def _features(self, input: Sequence[SparseConvTensor]) -> list[torch.Tensor]:
        if not input:
            raise ArgumentError(f"the input of {type(self).__name__} is empty; give it a tensor")
        forms = [
            (sparse_input(self, x).features.shape[0], x.batch_size, list(x.spatial_shape))
            for x in input
        ]
        if any(form != forms[0] for form in forms):
            raise ArgumentError(
                f"{type(self).__name__} goes row by row, but its inputs' rows, batch_size and "
                f"spatial_shape are {forms}; AddTableMisaligned adds by the indices"
            )
        return [x.features for x in input]


class JoinTable(_Merge):
    """Concatenates the channels of tensors with the same indices."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        features = torch.cat(self._features(input), 1)
        return input[0].replace_feature(features)


class AddTable(_Merge):
    """Adds tensors with the same indices."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        features = self._features(input)
        if len(widths := {each.shape[1] for each in features}) > 1:
            raise ArgumentError(
                f"the inputs of AddTable have {sorted(widths)} channels; make them equal"
            )
        return input[0].replace_feature(functools.reduce(operator.add, features))


class AddTableMisaligned(_Merge):
    """Adds tensors with different indices."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(SparseModule):
    """Gives a list: what each of its modules makes of the input."""

    def add(self, module: torch.nn.Module) -> "ConcatTable":
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values()]

    def input_spatial_size(self, out_size: Any) -> Any:
        return self._modules["0"].input_spatial_size(out_size)
