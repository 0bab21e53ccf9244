"""As much of spconv as the U-Net uses, in plain PyTorch: gather, multiply and scatter.

It shares no code with tilespill. Pairs stay in the input's `indice_dict`, for later passes too.
"""

import dataclasses
import itertools
import math
from typing import Any

import torch
from torch import nn

from bench.sparse_reference import Lists


@dataclasses.dataclass
class SparseConvTensor:
    features: torch.Tensor
    indices: torch.Tensor
    spatial_shape: list[int]
    batch_size: int
    indice_dict: dict[str, Any] = dataclasses.field(default_factory=dict)

    def replace_feature(self, features: torch.Tensor) -> "SparseConvTensor":
        return dataclasses.replace(self, features=features)


class SparseModule(nn.Module):
    pass


class SparseSequential(nn.Sequential, SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        for module in self:
            sparse = isinstance(module, SparseModule)
            x = module(x) if sparse else x.replace_feature(module(x.features))
        return x


class _Convolution(SparseModule):
    """Weights are spconv 2's, and there is no bias."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, *_: int, indice_key: str = "", **__: Any
    ) -> None:
        super().__init__()
        self.key = indice_key
        self.weight = nn.Parameter(torch.empty(outputs, kernel, kernel, kernel, inputs))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))

    def matrices(self) -> torch.Tensor:
        return self.weight.flatten(1, 3).permute(1, 2, 0)

    def scatter(self, x: torch.Tensor, lists: Lists, y: torch.Tensor) -> torch.Tensor:
        sources, targets = zip(*lists, strict=True)
        gathered = (x.index_select(0, each) for each in sources)
        if x.requires_grad:  # Each gather's gradient is as large as `x`, so make only one.
            gathered = x.index_select(0, torch.cat(sources)).split([len(each) for each in sources])
        for matrix, rows, places in zip(self.matrices().unbind(), gathered, targets, strict=True):
            if len(rows):
                y.index_add_(0, places, rows @ matrix)
        return y


class SubMConv3d(_Convolution):
    """With a kernel of 1 or 3."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        if self.weight.shape[1] == 1:
            return x.replace_feature(x.features @ self.weight.view(-1, len(self.weight)))
        if self.key not in x.indice_dict:
            x.indice_dict[self.key] = _neighbours(x)
        centre = x.features @ self.matrices()[13]
        return x.replace_feature(self.scatter(x.features, x.indice_dict[self.key], centre))


class SparseConv3d(_Convolution):
    """With a kernel and a stride of 2."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        shape = [size // 2 for size in x.spatial_shape]
        if self.key not in x.indice_dict:
            x.indice_dict[self.key] = (*_parents(x, shape), x.indices, x.spatial_shape)
        lists, indices, _, _ = x.indice_dict[self.key]
        y = self.scatter(x.features, lists, x.features.new_zeros(len(indices), len(self.weight)))
        return SparseConvTensor(y, indices, shape, x.batch_size, x.indice_dict)


class SparseInverseConv3d(_Convolution):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        lists, _, indices, shape = x.indice_dict[self.key]
        swapped = [(targets, sources) for sources, targets in lists]
        y = self.scatter(x.features, swapped, x.features.new_zeros(len(indices), len(self.weight)))
        return SparseConvTensor(y, indices, shape, x.batch_size, x.indice_dict)


def _keys(indices: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """With a gap after each axis, so that a step over a border meets no voxel."""
    batch, x, y, z = indices.long().unbind(1)
    return ((batch * (shape[0] + 1) + x) * (shape[1] + 1) + y) * (shape[2] + 1) + z


def _neighbours(x: SparseConvTensor) -> Lists:
    """The centre's list is empty."""
    keys = _keys(x.indices, x.spatial_shape)
    known, rows = keys.sort()
    steps = x.indices.new_tensor([(0, *step) for step in itertools.product((-1, 0, 1), repeat=3)])
    lists = []
    for step in _keys(steps, x.spatial_shape):
        places = torch.searchsorted(known, keys + step).clamp_(max=len(known) - 1)
        targets = ((known[places] == keys + step) & (step != 0)).nonzero()[:, 0]
        lists.append((rows[places[targets]], targets))
    return lists


def _parents(x: SparseConvTensor, shape: list[int]) -> tuple[Lists, torch.Tensor]:
    halves = x.indices // x.indices.new_tensor([1, 2, 2, 2])
    sources = (halves[:, 1:] < halves.new_tensor(shape)).all(1).nonzero()[:, 0]
    distinct, targets = _keys(halves[sources], shape).unique(return_inverse=True)
    indices = halves.new_empty(len(distinct), 4).index_copy_(0, targets, halves[sources])
    offsets = (x.indices[sources, 1:] % 2 * halves.new_tensor([4, 2, 1])).sum(1)
    return [(sources[offsets == k], targets[offsets == k]) for k in range(8)], indices
