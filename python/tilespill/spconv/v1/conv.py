"""Sparse convolutions, with spconv 1.x's signatures and weights: [kernel..., Cin, Cout]."""

import math
from typing import Any, ClassVar

from tilespill.spconv import conv
from tilespill.spconv._arguments import PerAxis

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class SparseConvolution(conv.SparseConvolution):
    """The base of every convolution. `fused_bn`, `use_hash` and `algo` change nothing."""

    _spconv = 1

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Any = None,
        fused_bn: bool = False,
        use_hash: bool = False,
        algo: Any = None,
    ) -> None:
        super().__init__(
            ndim,
            *(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            *(subm, output_padding, transposed, inverse, indice_key, algo),
        )
        self.fused_bn, self.use_hash = fused_bn, use_hash

    def _is_matrix_product(self) -> bool:
        """1.x ignores the stride and the padding of a kernel with one offset."""
        return math.prod(self.kernel_size) == 1


class _Windowed(SparseConvolution):
    _axes: ClassVar[int]
    _subm: ClassVar[bool] = False
    _transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        use_hash: bool = False,
        algo: Any = None,
    ) -> None:
        super().__init__(
            self._axes,
            *(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            subm=self._subm,
            transposed=self._transposed,
            indice_key=indice_key,
            use_hash=use_hash,
            algo=algo,
        )


class _Inverse(SparseConvolution):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: Any,
        bias: bool = True,
        algo: Any = None,
    ) -> None:
        super().__init__(
            self._axes,
            *(in_channels, out_channels, kernel_size),
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
        )


class SubMConv1d(_Windowed):
    _axes = 1
    _subm = True


class SubMConv2d(_Windowed):
    _axes = 2
    _subm = True


class SubMConv3d(_Windowed):
    _axes = 3
    _subm = True


class SubMConv4d(_Windowed):
    _axes = 4
    _subm = True


class SparseConv1d(_Windowed):
    _axes = 1


class SparseConv2d(_Windowed):
    _axes = 2


class SparseConv3d(_Windowed):
    _axes = 3


class SparseConv4d(_Windowed):
    _axes = 4


class SparseConvTranspose1d(_Windowed):
    _axes = 1
    _transposed = True


class SparseConvTranspose2d(_Windowed):
    _axes = 2
    _transposed = True


class SparseConvTranspose3d(_Windowed):
    _axes = 3
    _transposed = True


class SparseConvTranspose4d(_Windowed):
    _axes = 4
    _transposed = True


class SparseInverseConv1d(_Inverse):
    _axes = 1


class SparseInverseConv2d(_Inverse):
    _axes = 2


class SparseInverseConv3d(_Inverse):
    _axes = 3


class SparseInverseConv4d(_Inverse):
    _axes = 4
