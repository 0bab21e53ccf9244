"""What convolution and pooling share: finding pairs, or reusing them, and running on them."""

from typing import Any, ClassVar

import torch

from tilespill._torch import engine
from tilespill.errors import ArgumentError
from tilespill.spconv._arguments import Kind, PerAxis, Window, axis_count, per_axis
from tilespill.spconv._indice_data import IndiceData
from tilespill.spconv._input import sparse_input
from tilespill.spconv._sites import Sites
from tilespill.spconv.core import ConvAlgo, SparseConvTensor
from tilespill.spconv.modules import SparseModule

VOXEL_COUNT = "max_num_voxels_during_training"


class WindowLayer(SparseModule):
    _spconv: ClassVar[int] = 2  # The major version that it stands in for.

    inverse = False
    transposed = False
    output_padding: PerAxis = 0

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        *,
        subm: bool,
        indice_key: Any,
        algo: Any,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim = axis_count("ndim", ndim)
        self.kernel_size = per_axis("kernel_size", kernel_size, ndim, least=1)
        self.stride = per_axis("stride", stride, ndim, least=1)
        self.padding = per_axis("padding", padding, ndim, least=0)
        self.dilation = per_axis("dilation", dilation, ndim, least=1)
        self.subm, self.indice_key = subm, indice_key
        self.algo = ConvAlgo.Native if algo is None else algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count and not subm:
            self.register_buffer(VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    def get_max_num_voxels(self) -> torch.Tensor:
        """The most outputs so far, or None without `record_voxel_count`."""
        return getattr(self, VOXEL_COUNT, None)

    def extra_repr(self) -> str:
        text = f"kernel_size={self.kernel_size}, stride={self.stride}"
        text += f", padding={self.padding}" if any(self.padding) else ""
        text += f", dilation={self.dilation}" if max(self.dilation) > 1 else ""
        return text if self.indice_key is None else f"{text}, indice_key={self.indice_key!r}"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if (most := self.get_max_num_voxels()) is not None:
            state_dict.setdefault(prefix + VOXEL_COUNT, torch.zeros_like(most))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _label(self) -> str:
        return type(self).__name__ + (f" {self.name!r}" if self.name else "")

    def _sites_of(self, input: SparseConvTensor) -> Sites:
        sites = sparse_input(self, input)._current_sites()
        if len(sites.shape) != self.ndim:
            raise ArgumentError(
                f"spatial_shape is {list(sites.shape)}, but {self._label()} is for {self.ndim} "
                f"axes; use a {len(sites.shape)}d layer"
            )
        return sites

    def _run(
        self, method: str, input: SparseConvTensor, sites: Sites, *weights: torch.Tensor
    ) -> SparseConvTensor:
        data = self._indice_data(input, sites)
        # 1.x's tensors all share one dictionary; in 2.x a branch does not see another's keys.
        indice_dict = input.indice_dict if self._spconv == 1 else dict(input.indice_dict)
        if self.indice_key is not None:
            indice_dict[self.indice_key] = data
        pairs = data._inverse_pairs if self.inverse else data._pairs
        if (most := self.get_max_num_voxels()) is not None:
            most.clamp_(min=pairs.outputs)
        features = engine.sparse_layer(method, input.features, pairs, *weights)
        return input._moved(features, data._inputs if self.inverse else data._outputs, indice_dict)

    def _indice_data(self, input: SparseConvTensor, sites: Sites) -> IndiceData:
        kind: Kind = "submanifold" if self.subm else "transposed" if self.transposed else "strided"
        settings = self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding
        window, key = Window.of(kind, self.ndim, *settings), self.indice_key
        data = input.find_indice_pair(key)
        if data is not None:
            (data._check_inverse if self.inverse else data._check_reuse)(key, sites, window)
            return data
        if self.inverse:
            raise ArgumentError(
                f"indice_key of {self._label()} is {key!r}, but the input's keys are "
                f"{list(input.indice_dict)}; give the key of the layer that it undoes, and pass "
                "indice_dict on to any SparseConvTensor that you build between the two"
            )
        sites.check_batches(input.batch_size)
        # Pairs with a key may yet be inverted, or serve a pass with gradients.
        return IndiceData(sites, window, forward_only=key is None and not torch.is_grad_enabled())
