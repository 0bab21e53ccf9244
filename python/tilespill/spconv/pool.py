"""Pooling over windows, and over whole samples."""

from typing import Any, ClassVar

import torch

from tilespill.errors import ArgumentError
from tilespill.spconv._arguments import PerAxis
from tilespill.spconv._input import sparse_input
from tilespill.spconv._layer import WindowLayer
from tilespill.spconv._uncompiled import uncompiled
from tilespill.spconv.core import SparseConvTensor
from tilespill.spconv.modules import SparseModule

__all__ = [
    "SparseAvgPool",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseAvgPool4d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class _Pool(WindowLayer):
    _method: ClassVar[str]

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Any = None,
        subm: bool = False,
        algo: Any = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(ndim, kernel_size, kernel_size if stride is None else stride, padding, dilation),
            subm=subm,
            indice_key=indice_key,
            algo=algo,
            record_voxel_count=record_voxel_count,
            name=name,
        )

    @uncompiled
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        return self._run(self._method, input, self._sites_of(input))


class SparseMaxPool(_Pool):
    """The largest of the active inputs in each window, which may be negative."""

    _method = "sparse_max_pool"


class SparseAvgPool(_Pool):
    """The mean of the active inputs in each window."""

    _method = "sparse_average_pool"


class _OfAxes(_Pool):
    _axes: ClassVar[int]

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Any = None,
        algo: Any = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._axes, kernel_size, stride, padding, dilation, indice_key),
            algo=algo,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class SparseMaxPool1d(_OfAxes, SparseMaxPool):
    _axes = 1


class SparseMaxPool2d(_OfAxes, SparseMaxPool):
    _axes = 2


class SparseMaxPool3d(_OfAxes, SparseMaxPool):
    _axes = 3


class SparseMaxPool4d(_OfAxes, SparseMaxPool):
    _axes = 4


class SparseAvgPool1d(_OfAxes, SparseAvgPool):
    _axes = 1


class SparseAvgPool2d(_OfAxes, SparseAvgPool):
    _axes = 2


class SparseAvgPool3d(_OfAxes, SparseAvgPool):
    _axes = 3


class SparseAvgPool4d(_OfAxes, SparseAvgPool):
    _axes = 4


class SparseGlobalMaxPool(SparseModule):
    """Gives [batch, channels]. A sample with no voxels gets zeros."""

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        batches, x = _batches(self, input), input.features
        result = torch.zeros(input.batch_size, x.shape[1], dtype=x.dtype, device=x.device)
        places = batches[:, None].expand(x.shape)
        # From -inf, since PyTorch would share a maximum's gradient with a start that equals it.
        result[batches] = -torch.inf
        return result.scatter_reduce(0, places, x, "amax")


class SparseGlobalAvgPool(SparseModule):
    """Gives [batch, channels]. A sample with no voxels gets zeros."""

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        batches, x = _batches(self, input), input.features
        wide = torch.promote_types(x.dtype, torch.float32)
        sums = torch.zeros(input.batch_size, x.shape[1], dtype=wide, device=x.device)
        counts = torch.bincount(batches, minlength=input.batch_size).clamp(min=1)
        return (sums.index_add(0, batches, x.to(wide)) / counts[:, None]).to(x.dtype)


def _batches(layer: SparseModule, input: SparseConvTensor) -> torch.Tensor:
    batches = sparse_input(layer, input)._current_sites().indices[:, 0]
    if len(outside := batches[(batches < 0) | (batches >= input.batch_size)]):
        raise ArgumentError(
            f"batch_size is {input.batch_size}, but indices has batch {int(outside[0])}; "
            "number the samples from 0 to below batch_size"
        )
    return batches.to(input.features.device, torch.int64)
