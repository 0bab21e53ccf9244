"""Finds pairs outside any layer."""

from collections.abc import Sequence

import torch

from tilespill.spconv._arguments import Kind, PerAxis, Window
from tilespill.spconv._indice_data import IndiceData
from tilespill.spconv.core import SparseConvTensor


def search(
    indices: torch.Tensor,
    batch_size: int,
    spatial_shape: Sequence[int],
    settings: tuple[PerAxis, PerAxis, PerAxis, PerAxis, PerAxis],
    subm: bool,
    transpose: bool,
) -> IndiceData:
    """What `get_indice_pairs` does in both versions."""
    x = SparseConvTensor(torch.empty(len(indices), 0), indices, spatial_shape, batch_size)
    kind: Kind = "submanifold" if subm else "transposed" if transpose else "strided"
    window, sites = Window.of(kind, len(spatial_shape), *settings), x._current_sites()
    sites.check_batches(batch_size)
    return IndiceData(sites, window, forward_only=True)
