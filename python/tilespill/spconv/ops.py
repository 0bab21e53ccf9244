"""Output shapes and indice pairs, with spconv 2's signatures."""

from collections.abc import Sequence
from typing import Any

import torch

from tilespill.spconv._arguments import PerAxis, Window
from tilespill.spconv._search import search
from tilespill.spconv.core import ConvAlgo

__all__ = ["ConvAlgo", "get_conv_output_size", "get_deconv_output_size", "get_indice_pairs"]


def get_conv_output_size(
    input_size: Sequence[int],
    kernel_size: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
) -> list[int]:
    window = Window.of("strided", len(input_size), kernel_size, stride, padding, dilation)
    return list(window.output_shape(input_size))


def get_deconv_output_size(
    input_size: Sequence[int],
    kernel_size: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    output_padding: PerAxis,
) -> list[int]:
    settings = kernel_size, stride, padding, dilation, output_padding
    return list(Window.of("transposed", len(input_size), *settings).output_shape(input_size))


def get_indice_pairs(
    indices: torch.Tensor,
    batch_size: int,
    spatial_shape: Sequence[int],
    algo: Any,
    ksize: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    out_padding: PerAxis,
    subm: bool = False,
    transpose: bool = False,
    num_out_act_bound: int = -1,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The output indices, int32 pairs [2, K, N] of input and output rows, and int32 counts [K].

    Of an odd submanifold kernel, only the counts below the centre are filled.
    """
    settings = ksize, stride, padding, dilation, out_padding
    data = search(indices, batch_size, spatial_shape, settings, subm, transpose)
    return data.out_indices, data.indice_pairs, data.indice_pair_num
