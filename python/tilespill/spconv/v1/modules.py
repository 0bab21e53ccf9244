"""The containers of spconv 1.x."""

from typing import Any

from tilespill.spconv import modules
from tilespill.spconv.core import SparseConvTensor
from tilespill.spconv.modules import SparseModule, is_sparse_conv, is_spconv_module

__all__ = ["SparseModule", "SparseSequential", "is_sparse_conv", "is_spconv_module"]


class SparseSequential(modules.SparseSequential):
    """An ordinary module's result replaces the features of the very tensor that was passed in.

    Models that use that tensor again were trained on the replaced features.
    """

    def _empty(self) -> "SparseSequential":
        return SparseSequential()

    def _with_features(self, input: SparseConvTensor, features: Any) -> SparseConvTensor:
        input.features = features
        return input
