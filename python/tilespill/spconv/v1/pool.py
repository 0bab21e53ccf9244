"""Pooling, with spconv 1.x's signatures."""

from tilespill.spconv import pool
from tilespill.spconv._arguments import PerAxis

__all__ = [
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseAvgPool4d",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class SparseMaxPool(pool.SparseMaxPool):
    _spconv = 1

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        subm: bool = False,
    ) -> None:
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm=subm)


class _MaxOfAxes(SparseMaxPool):
    _axes: int

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
    ) -> None:
        super().__init__(self._axes, kernel_size, stride, padding, dilation)


class SparseMaxPool1d(_MaxOfAxes):
    _axes = 1


class SparseMaxPool2d(_MaxOfAxes):
    _axes = 2


class SparseMaxPool3d(_MaxOfAxes):
    _axes = 3


class SparseMaxPool4d(_MaxOfAxes):
    _axes = 4


class SparseAvgPool1d(pool.SparseAvgPool1d):
    _spconv = 1


class SparseAvgPool2d(pool.SparseAvgPool2d):
    _spconv = 1


class SparseAvgPool3d(pool.SparseAvgPool3d):
    _spconv = 1


class SparseAvgPool4d(pool.SparseAvgPool4d):
    _spconv = 1
