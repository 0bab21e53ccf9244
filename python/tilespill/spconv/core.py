"""The sparse tensor."""

import copy
import dataclasses
import enum
import math
from collections.abc import Iterable
from typing import Any

import torch

from tilespill.errors import ArgumentError
from tilespill.spconv._arguments import integer
from tilespill.spconv._indice_data import IndiceData
from tilespill.spconv._sites import Sites, check_shape

__all__ = ["ConvAlgo", "IndiceData", "SparseConvTensor"]


class ConvAlgo(enum.Enum):
    """spconv's choices of kernel. Each is accepted, and none changes anything."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
    Batch = 3  # These two are 1.x's.
    BatchGemmGather = 4


# `tile` looks inside a dataclass, so it finds the features of its inputs and its outputs.
@dataclasses.dataclass(init=False, repr=False, eq=False)
class SparseConvTensor:
    """`features`, [N, channels], at `indices`, int32 [N, 1 + axes] with the batch first.

    Every attribute may be assigned, and `indices` may be edited in place. `grid` and the arguments
    after `indice_dict` tune spconv, and change nothing here.
    """

    features: torch.Tensor

    def __init__(
        self,
        features: torch.Tensor,
        indices: torch.Tensor,
        spatial_shape: Iterable[int],
        batch_size: int,
        grid: Any = None,
        voxel_num: Any = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: Any = None,
    ) -> None:
        _check_features(features)
        self.features = features
        self.spatial_shape = list(_shape(spatial_shape))
        self.indices = indices
        check_shape(indices, self._sites.shape)
        self.batch_size = integer("batch_size", batch_size, least=1 if len(indices) else 0)
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid, self.voxel_num = grid, voxel_num
        self.benchmark, self.force_algo = benchmark, force_algo
        self.benchmark_record: dict[str, Any] = {}

    @classmethod
    def from_dense(cls, x: torch.Tensor) -> "SparseConvTensor":
        """The sites of `x`, [batch, axes..., channels], where any channel is not zero."""
        if x.ndim < 3:
            raise ArgumentError(
                f"x has shape {list(x.shape)}, but must be [batch, axes..., channels]"
            )
        active = (x != 0).any(-1)
        return cls(x[active], active.nonzero().int().contiguous(), x.shape[1:-1], len(x))

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"

    @property
    def indices(self) -> torch.Tensor:
        return self._sites.indices

    @indices.setter
    def indices(self, indices: torch.Tensor) -> None:
        self._sites = Sites.of_indices(indices, _shape(self.spatial_shape))

    @property
    def spatial_size(self) -> int:
        return math.prod(_shape(self.spatial_shape))

    @property
    def sparity(self) -> float:
        """The share of the grid that is active, under 1.x's spelling."""
        return self._sites.count / max(self.spatial_size * self.batch_size, 1)

    def find_indice_pair(self, key: Any) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    def shadow_copy(self) -> "SparseConvTensor":
        """Another tensor with the same features, indices and `indice_dict`."""
        twin = copy.copy(self)
        twin.spatial_shape = list(self.spatial_shape)
        return twin

    def replace_feature(self, feature: torch.Tensor) -> "SparseConvTensor":
        _check_features(feature)
        twin = self.shadow_copy()
        twin.features = feature
        return twin

    def select_by_index(self, valid_indices: torch.Tensor) -> "SparseConvTensor":
        """Those rows, with an empty `indice_dict`."""
        chosen = self.replace_feature(self.features[valid_indices])
        chosen.indices, chosen.indice_dict = self.indices[valid_indices], {}
        return chosen

    def dense(self, channels_first: bool = True) -> torch.Tensor:
        """[batch, channels, axes...], or [batch, axes..., channels]."""
        features, shape = self.features, self._current_sites().shape
        channels = features.shape[1]
        sizes = (channels, *shape) if channels_first else (*shape, channels)
        result = torch.zeros(self.batch_size, *sizes, dtype=features.dtype, device=features.device)
        rows = self.indices.to(features.device, torch.int64)
        outside = (rows < 0) | (rows >= rows.new_tensor([self.batch_size, *shape]))
        if outside.any():
            row = int(outside.nonzero()[0, 0])
            raise ArgumentError(
                f"row {row} of indices is {rows[row].tolist()}, outside batch_size "
                f"{self.batch_size} and spatial_shape {list(shape)}; enlarge them, or drop the row"
            )
        (result.movedim(1, -1) if channels_first else result)[rows.unbind(1)] = features
        return result

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self.features)

    def __add__(self, other: Any) -> "SparseConvTensor":
        """Row by row, whatever the indices; `functional.sparse_add` goes by the indices."""
        if isinstance(other, SparseConvTensor):
            other = other.features
            if len(other) != len(self.features):
                raise ArgumentError(
                    f"the operands of + have {len(self.features)} and {len(other)} rows; use "
                    "functional.sparse_add for tensors with different indices"
                )
        return self.replace_feature(self.features + other)

    __radd__ = __add__

    def _current_sites(self) -> Sites:
        """For layers: where the rows lie now, after whatever has been assigned or edited."""
        self._sites = self._sites.current(_shape(self.spatial_shape))
        _check_features(self.features)
        if self.features.shape[0] != self._sites.count:
            raise ArgumentError(
                f"features has {self.features.shape[0]} rows, but indices has "
                f"{self._sites.count}; give a row of features for each voxel"
            )
        return self._sites

    def _moved(
        self, features: torch.Tensor, sites: Sites, indice_dict: dict[Any, IndiceData]
    ) -> "SparseConvTensor":
        """For layers: their output."""
        output = self.replace_feature(features)
        output._sites, output.spatial_shape = sites, list(sites.shape)
        output.indice_dict = indice_dict
        return output


def _shape(spatial_shape: Iterable[int]) -> tuple[int, ...]:
    """Users work it out in NumPy or PyTorch, often in floats."""
    try:
        return tuple(int(size) for size in spatial_shape)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"spatial_shape is {spatial_shape!r}; give a size for each axis, as in [128, 128, 64]"
        ) from None


def _check_features(features: torch.Tensor) -> None:
    if not isinstance(features, torch.Tensor):
        raise TypeError(f"features is a {type(features).__name__}, not a PyTorch tensor")
    if features.ndim != 2:
        raise ArgumentError(
            f"features has shape {list(features.shape)}, but must be [voxels, channels]"
        )
