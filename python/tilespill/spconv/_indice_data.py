"""The pairs of one layer, as an `indice_dict` holds them."""

from functools import cached_property
from typing import Any

import torch

from tilespill._torch import engine
from tilespill.errors import ArgumentError
from tilespill.lowlevel import Pairs
from tilespill.spconv._arguments import Window
from tilespill.spconv._sites import Sites

_TUPLE_OF_1X = ("out_indices", "indices", "indice_pairs", "_all_pair_counts", "spatial_shape")


class IndiceData:
    """It has the attributes of spconv 2's, and indexes as 1.x's tuple. It holds no features.

    Its tensors are made on first use: layers need none of them.
    """

    def __init__(self, inputs: Sites, window: Window, *, forward_only: bool = False) -> None:
        self._inputs, self._window = inputs, window
        self._found: Pairs | None = inputs.pairs(window, forward_only=forward_only)
        self._outputs = inputs
        if not self.is_subm:
            shape = window.output_shape(inputs.shape)
            self._outputs = Sites.of_outputs(self._found, shape, inputs.device)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("_inputs", "_window", "_outputs")}
        return kept | {"_found": None}

    def __len__(self) -> int:
        return len(_TUPLE_OF_1X)

    def __getitem__(self, place: int | slice) -> Any:
        if isinstance(place, slice):
            return tuple(getattr(self, name) for name in _TUPLE_OF_1X[place])
        return getattr(self, _TUPLE_OF_1X[place])

    @property
    def _pairs(self) -> Pairs:
        if self._found is None:
            self._found = self._inputs.pairs(self._window)
        return self._found

    @cached_property
    def _inverse_pairs(self) -> Pairs:
        return self._pairs.invert()

    @property
    def is_subm(self) -> bool:
        return self._window.kind == "submanifold"

    @property
    def indices(self) -> torch.Tensor:
        return self._inputs.indices

    @property
    def out_indices(self) -> torch.Tensor:
        return self._outputs.indices

    @property
    def spatial_shape(self) -> list[int]:
        return list(self._inputs.shape)

    @property
    def out_spatial_shape(self) -> list[int]:
        return list(self._outputs.shape)

    @property
    def ksize(self) -> list[int]:
        return list(self._window.kernel_size)

    @property
    def stride(self) -> list[int]:
        return list(self._window.stride)

    @property
    def padding(self) -> list[int]:
        return list(self._window.padding)

    @property
    def dilation(self) -> list[int]:
        return list(self._window.dilation)

    @cached_property
    def indice_pairs(self) -> torch.Tensor:
        return self._export("lists", 2, self._pairs.offsets, self._pairs.inputs)

    @cached_property
    def _all_pair_counts(self) -> torch.Tensor:
        return self._export("counts", self._pairs.offsets)

    @cached_property
    def indice_pair_num(self) -> torch.Tensor:
        """Of a submanifold kernel that mirrors itself, spconv 2 counts only below the centre."""
        counts = self._all_pair_counts.clone()
        if self.is_subm and len(counts) % 2:
            counts[len(counts) // 2 :] = 0
        return counts

    def _check_reuse(self, key: Any, inputs: Sites, window: Window) -> None:
        for name in ("kind", "kernel_size", "dilation", "stride", "padding", "output_padding"):
            _check_same(key, name, getattr(self._window, name), getattr(window, name), _OWN_KEY)
        _check_sites(key, self._inputs, inputs, _OWN_KEY)

    def _check_inverse(self, key: Any, inputs: Sites, window: Window) -> None:
        if self.is_subm:
            raise ArgumentError(
                f"indice_key {key!r} is a submanifold layer's, which has no inverse; give the key "
                "of a strided convolution or a pooling layer"
            )
        way_out = "an inverse layer needs the kernel_size of the layer that it undoes"
        _check_same(key, "kernel_size", self._window.kernel_size, window.kernel_size, way_out)
        way_out = "an inverse layer takes the output voxels of the layer that it undoes, in order"
        _check_sites(key, self._outputs, inputs, way_out)

    def _export(self, name: str, *shape: int) -> torch.Tensor:
        pairs = self._pairs
        result = torch.empty(shape, dtype=torch.int32, device=self._inputs.device)
        with engine.context(result.device) as context:
            pairs.export(context, **{name: result})
        return result


_OWN_KEY = "give this layer a key of its own"


def _check_same(key: Any, name: str, made: Any, wanted: Any, way_out: str) -> None:
    if made != wanted:
        made, wanted = (list(each) if isinstance(each, tuple) else each for each in (made, wanted))
        raise ArgumentError(
            f"indice_key {key!r} has pairs of {name} {made}, but this layer's is {wanted}; "
            f"{way_out}"
        )


def _check_sites(key: Any, made: Sites, given: Sites, way_out: str) -> None:
    if not made.same_as(given):
        raise ArgumentError(
            f"indice_key {key!r} has pairs for {made.count} voxels in {list(made.shape)}, but the "
            f"input has other indices: {given.count} in {list(given.shape)}; {way_out}"
        )
