"""Adds sparse tensors by their indices."""

import torch

from tilespill.errors import ArgumentError
from tilespill.spconv._rows import group
from tilespill.spconv.core import SparseConvTensor

__all__ = ["sparse_add", "sparse_add_hash_based"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum on every voxel that any operand has.

    Where one operand has them all, the result keeps its rows and its `indice_dict`.
    """
    forms = [(x.batch_size, list(x._current_sites().shape), x.features.shape[1]) for x in tens]
    if not forms or any(form != forms[0] for form in forms):
        raise ArgumentError(
            f"the operands' batch_size, spatial_shape and channels are {forms}; give one or more "
            "that agree in these"
        )
    largest, *others = sorted(tens, key=lambda x: -x.features.shape[0])
    indices = torch.cat([x.indices for x in (largest, *others)])
    features = torch.cat([x.features for x in (largest, *others)])
    firsts, rows = group(indices)
    sums = torch.zeros(len(firsts), forms[0][2], dtype=features.dtype, device=features.device)
    result = largest.replace_feature(sums.index_add(0, rows.to(sums.device), features))
    if not torch.equal(indices[firsts], largest.indices):
        result.indices, result.indice_dict = indices[firsts], {}
    return result


sparse_add_hash_based = sparse_add
