"""Makes indices fit for layers."""

from tilespill.spconv._input import sparse_input
from tilespill.spconv._rows import group
from tilespill.spconv.core import SparseConvTensor
from tilespill.spconv.modules import SparseModule

__all__ = ["RemoveDuplicate"]


class RemoveDuplicate(SparseModule):
    """Keeps the first row of each voxel, in the order given."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        firsts, _ = group(sparse_input(self, x)._current_sites().indices)
        return x if len(firsts) == len(x.indices) else x.select_by_index(firsts)
