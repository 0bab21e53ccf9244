"""Ties a tensor of indices to the library's voxels."""

import weakref
from typing import Any

import torch

from tilespill._native import abi
from tilespill._torch import engine
from tilespill.errors import ArgumentError
from tilespill.lowlevel import Context, Pairs, Voxels
from tilespill.spconv._arguments import Window, widened
from tilespill.spconv._uncompiled import uncompiled

# Sites keep their indices alive, so an id here is never another tensor's.
_known: "weakref.WeakValueDictionary[tuple[int, tuple[int, ...]], Sites]" = (
    weakref.WeakValueDictionary()
)


class Sites:
    """Where the rows of sparse tensors lie: as indices, as voxels, or both, each made on first use.

    Features stay in the library's order only between layers on the same voxels, so all tensors on
    one tensor of indices share one `Sites`.
    """

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.shape = shape
        self.device = device
        self._indices: torch.Tensor = None
        self._voxels: Voxels | None = None
        # What the voxels stand for. A version counter would miss writes through NumPy or `.data`,
        # and tensors made in inference mode have none.
        self._copy: torch.Tensor = None
        self._submanifold: dict[Window, Pairs] = {}

    @staticmethod
    def of_indices(indices: torch.Tensor, shape: tuple[int, ...]) -> "Sites":
        indices = _checked(indices)
        return _known.get((id(indices), shape)) or Sites._afresh(indices, shape)

    @staticmethod
    def of_outputs(pairs: Pairs, shape: tuple[int, ...], device: torch.device) -> "Sites":
        sites = Sites(shape, device)
        sites._voxels = pairs.output_voxels()
        return sites

    def __reduce__(self) -> tuple[Any, ...]:
        return Sites.of_indices, (self.indices, self.shape)

    @property
    def count(self) -> int:
        return self.voxels.count if self._indices is None else len(self._indices)

    @property
    def indices(self) -> torch.Tensor:
        if self._indices is None:
            self._write_indices()
        return self._indices

    @property
    def voxels(self) -> Voxels:
        if self._voxels is None:
            check_shape(self._indices, self.shape)
            with engine.context(self.device) as context:
                copy = self._indices.clone(memory_format=torch.contiguous_format)
                self._voxels, self._copy = _voxels(context, copy, self.shape), copy
        return self._voxels

    def current(self, shape: tuple[int, ...]) -> "Sites":
        """These, unless the indices have been edited or the shape is another."""
        if shape == self.shape and not self._edited():
            return self
        other = _known.get((id(self.indices), shape))
        return other if other and not other._edited() else Sites._afresh(self.indices, shape)

    def same_as(self, other: "Sites") -> bool:
        """Whether their voxels have the same coordinates in the same rows."""
        if self is other:
            return True
        if (self.shape, self.count) != (other.shape, other.count):
            return False
        return bool(torch.equal(self._as_read(), other._as_read().to(self.device)))

    def check_batches(self, batch_size: int) -> None:
        """Outputs whose indices nobody has asked for lie in their inputs' batches."""
        if self._indices is None or not self.count:
            return
        if (last := int(self._indices[:, 0].max())) >= batch_size:
            raise ArgumentError(
                f"batch_size is {batch_size}, but indices has batch {last}; "
                f"give at least {last + 1}"
            )

    def pairs(self, window: Window, *, forward_only: bool = False) -> Pairs:
        if window in self._submanifold:
            return self._submanifold[window]
        voxels, shape = self.voxels, window.output_shape(self.shape)
        if min(shape) < 1:
            raise ArgumentError(
                f"spatial_shape is {list(self.shape)}, which kernel_size "
                f"{list(window.kernel_size)}, stride {list(window.stride)} and padding "
                f"{list(window.padding)} shrink to {list(shape)}; enlarge spatial_shape"
            )
        with engine.context(self.device) as context:
            pairs = Pairs(context, voxels, window.options(shape, forward_only=forward_only))
        if window.kind == "submanifold":
            self._submanifold[window] = pairs
        return pairs

    @staticmethod
    def _afresh(indices: torch.Tensor, shape: tuple[int, ...]) -> "Sites":
        sites = Sites(shape, indices.device)
        sites._hold(indices)
        return sites

    @uncompiled
    def _write_indices(self) -> None:
        voxels = self.voxels
        with engine.context(self.device) as context:
            rows = torch.empty(voxels.count, 1 + voxels.axes, dtype=torch.int32, device=self.device)
            voxels.coordinates(context, output=rows)
            self._copy = rows[:, : 1 + len(self.shape)].contiguous()
            self._hold(self._copy.clone())

    def _hold(self, indices: torch.Tensor) -> None:
        self._indices = indices
        _known[id(indices), self.shape] = self

    def _as_read(self) -> torch.Tensor:
        indices = self.indices
        return indices if self._copy is None else self._copy

    def _edited(self) -> bool:
        return self._copy is not None and not torch.equal(self._indices, self._copy)


def check_shape(indices: torch.Tensor, shape: tuple[int, ...]) -> None:
    if indices.shape[1] != 1 + len(shape):
        raise ArgumentError(
            f"indices has shape {list(indices.shape)}, but spatial_shape is {list(shape)}; "
            f"give {1 + len(shape)} columns: the batch, and then the axes"
        )
    if min(shape) < 1:
        raise ArgumentError(f"spatial_shape is {list(shape)}, but each entry must be at least 1")


def _checked(indices: torch.Tensor) -> torch.Tensor:
    if not isinstance(indices, torch.Tensor):
        raise TypeError(f"indices is a {type(indices).__name__}, not a PyTorch tensor")
    if indices.dtype != torch.int32:
        raise ArgumentError(f"indices has type {indices.dtype}, not torch.int32; call .int() on it")
    if indices.ndim != 2 or not 2 <= indices.shape[1] <= 1 + abi.MAX_SPARSE_AXES:
        raise ArgumentError(
            f"indices has shape {list(indices.shape)}, but must be [voxels, 1 + axes], with the "
            f"batch first and 1 to {abi.MAX_SPARSE_AXES} axes"
        )
    return engine.real(indices)


def _voxels(context: Context, indices: torch.Tensor, shape: tuple[int, ...]) -> Voxels:
    coordinates = torch.nn.functional.pad(indices, (0, 1)) if len(shape) == 1 else indices
    try:
        return Voxels(context, coordinates, extent=widened(shape, 1))
    except ArgumentError as error:
        raise ArgumentError(
            f"indices, in a spatial_shape of {list(shape)}: {error}. Each row must lie inside "
            "spatial_shape and differ from the others; RemoveDuplicate drops repeated rows"
        ) from None
