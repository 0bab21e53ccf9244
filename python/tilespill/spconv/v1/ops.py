"""Output shapes and indice pairs, with spconv 1.x's signatures."""

from collections.abc import Sequence
from typing import Any

import torch

from tilespill.spconv._arguments import PerAxis
from tilespill.spconv._search import search
from tilespill.spconv.core import ConvAlgo
from tilespill.spconv.ops import get_conv_output_size, get_deconv_output_size

__all__ = ["ConvAlgo", "get_conv_output_size", "get_deconv_output_size", "get_indice_pairs"]


def get_indice_pairs(
    indices: torch.Tensor,
    batch_size: int,
    spatial_shape: Sequence[int],
    ksize: PerAxis = 3,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    out_padding: PerAxis = 0,
    subm: bool = False,
    transpose: bool = False,
    grid: Any = None,
    use_hash: bool = False,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The output indices, int32 pairs [2, K, N] of input and output rows, and all K counts."""
    settings = ksize, stride, padding, dilation, out_padding
    data = search(indices, batch_size, spatial_shape, settings, subm, transpose)
    return data.out_indices, data.indice_pairs, data._all_pair_counts
