"""Sparse convolutions, with spconv 2's signatures and weights."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar, cast

import torch
from torch import nn

from tilespill.errors import ArgumentError
from tilespill.spconv._arguments import PerAxis, integer, per_axis
from tilespill.spconv._layer import WindowLayer
from tilespill.spconv._uncompiled import uncompiled
from tilespill.spconv._weights import Weights, loadable
from tilespill.spconv.core import SparseConvTensor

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
    "convert_state_dict",
]

_SAVED_BY = "spconv"  # In a state_dict's metadata: the major version whose layout a weight has.


class SparseConvolution(WindowLayer):
    """The base of every convolution. `algo`, `fp32_accum` and the like change nothing."""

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
        algo: Any = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            ndim,
            kernel_size,
            stride,
            padding,
            dilation,
            subm=subm,
            indice_key=indice_key,
            algo=algo,
            record_voxel_count=record_voxel_count and not inverse,
            name=name,
        )
        if groups != 1:
            raise ArgumentError(f"groups is {groups}, but must be 1; use a layer for each group")
        self.in_channels = integer("in_channels", in_channels, least=1)
        self.out_channels = integer("out_channels", out_channels, least=1)
        self.output_padding = per_axis("output_padding", output_padding, ndim, least=0)
        self.groups, self.transposed, self.inverse = groups, transposed, inverse
        self.fp32_accum = fp32_accum
        self.conv1x1 = self._is_matrix_product()

        shape = self._weights().shape(self._spconv)
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        biases = nn.Parameter(self.weight.new_empty(self.out_channels)) if bias else None
        self.register_parameter("bias", biases)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws what spconv draws from the same seed."""
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
            nn.init.uniform_(self.bias, -bound, bound)

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}"
        return f"{text}, bias=False" if self.bias is None else text

    @uncompiled
    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        sites = self._sites_of(input)
        if input.features.shape[1] != self.in_channels:
            if sites.count:
                raise ArgumentError(
                    f"features has {input.features.shape[1]} channels, but in_channels of "
                    f"{self._label()} is {self.in_channels}; make them equal"
                )
            # With no rows, SparseSequential skips the ordinary layer that changes the width.
            input = input.replace_feature(input.features.reshape(0, self.in_channels))
        weight = self._weights().view(self.weight, self._spconv)
        if self.conv1x1:
            features = nn.functional.linear(input.features, weight.flatten(1), self.bias)
            output = input.replace_feature(features)
        else:
            weight = weight.unsqueeze(-1) if self.ndim == 1 else weight
            output = self._run("sparse_conv", input, sites, weight, self.bias)
        return output if add_input is None else output + add_input

    def _is_matrix_product(self) -> bool:
        if self._weights().reinterpreted and any(self.padding) and not self.subm:
            raise ArgumentError(
                f"padding is {self.padding}, but must be 0 where kernel_size and stride are 1"
            )
        return self._weights().reinterpreted

    def _weights(self) -> Weights:
        strided = not self.subm and max(self.stride) > 1
        return Weights(self.in_channels, self.out_channels, tuple(self.kernel_size), strided)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        _mark(destination, prefix, self._spconv)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        metadata, *_, errors = rest
        if (key := f"{prefix}weight") in state_dict:
            saved, saved_by = state_dict[key], metadata.get(_SAVED_BY)
            state_dict[key] = loadable(self._weights(), self._spconv, key, saved, saved_by, errors)
        super()._load_from_state_dict(state_dict, prefix, *rest)


def convert_state_dict(
    model: nn.Module, state_dict: Mapping[str, Any], *, saved_by: int
) -> Mapping[str, Any]:
    """A copy of a checkpoint of spconv `saved_by` (1 or 2), in the layouts of `model`'s layers."""
    if saved_by not in (1, 2):
        raise ArgumentError(f"saved_by is {saved_by!r}, but must be 1 or 2")
    result: Any = copy.copy(state_dict)
    if hasattr(result, "_metadata"):
        result._metadata = copy.deepcopy(result._metadata)
    for path, layer in model.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        if isinstance(layer, SparseConvolution) and (key := f"{prefix}weight") in result:
            weights = layer._weights()
            if tuple(result[key].shape) != weights.shape(saved_by):
                raise ArgumentError(
                    f"{key} has shape {list(result[key].shape)}, but spconv {saved_by}.x saves "
                    f"{list(weights.shape(saved_by))} for that layer; check saved_by and the model"
                )
            result[key] = weights.convert(result[key], saved_by, layer._spconv)
            _mark(result, prefix, layer._spconv)
    return cast(Mapping[str, Any], result)


def _mark(state_dict: Any, prefix: str, version: int) -> None:
    if hasattr(state_dict, "_metadata"):
        state_dict._metadata.setdefault(prefix[:-1], {})[_SAVED_BY] = version


class _Spreading(SparseConvolution):
    _axes: ClassVar[int]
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
        algo: Any = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._axes,
            *(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            transposed=self._transposed,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Submanifold(SparseConvolution):
    _axes: ClassVar[int]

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
        algo: Any = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._axes,
            *(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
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
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._axes,
            *(in_channels, out_channels, kernel_size),
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class SubMConv1d(_Submanifold):
    _axes = 1


class SubMConv2d(_Submanifold):
    _axes = 2


class SubMConv3d(_Submanifold):
    _axes = 3


class SubMConv4d(_Submanifold):
    _axes = 4


class SparseConv1d(_Spreading):
    _axes = 1


class SparseConv2d(_Spreading):
    _axes = 2


class SparseConv3d(_Spreading):
    _axes = 3


class SparseConv4d(_Spreading):
    _axes = 4


class SparseConvTranspose1d(_Spreading):
    _axes = 1
    _transposed = True


class SparseConvTranspose2d(_Spreading):
    _axes = 2
    _transposed = True


class SparseConvTranspose3d(_Spreading):
    _axes = 3
    _transposed = True


class SparseConvTranspose4d(_Spreading):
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
