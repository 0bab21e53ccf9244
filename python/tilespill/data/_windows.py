"""Data sets whose items are cut from mapped files when they are asked for."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
import torch

from tilespill._native import abi
from tilespill._native.arguments import integer
from tilespill._native.library import check, load
from tilespill.data._array import SharedArray, whole_file_of
from tilespill.data._mapped import Mapped
from tilespill.data._memory import when_dropped
from tilespill.data._store import Store, position
from tilespill.errors import ArgumentError

Source: TypeAlias = Store | SharedArray


class Form(NamedTuple):
    """Of one window, or of its labels."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Excerpts(torch.utils.data.Dataset):  # type: ignore[misc]
    """The C library's windows. An item is a new tensor, or a pair of that and its label."""

    def __init__(self, values: Mapped, labels: Mapped | None, **options: int) -> None:
        self._recipe = values, labels, options
        self._open()

    def _open(self) -> None:
        values, labels, options = self._recipe
        self._handle = ctypes.c_void_p()
        settings = abi.WindowsOptions(labels=labels and labels.handle, **options)
        check(load().ts_windows_create(values.handle, settings, self._handle))
        when_dropped(self, load().ts_windows_destroy, self._handle)
        tensors = abi.Tensor(), abi.Tensor()
        check(load().ts_windows_describe(self._handle, *tensors))
        self._count: int = tensors[0].shape[0]
        self._forms = [
            Form(mapped.dtype.newbyteorder("="), tuple(tensor.shape[1 : tensor.rank]))
            for mapped, tensor in zip((values, labels), tensors, strict=True)
            if mapped
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_handle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._open()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> Any:
        batch = self.batch([index])
        return tuple(part[0] for part in batch) if isinstance(batch, tuple) else batch[0]

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        """A DataLoader's way to a batch: one call and one allocation for all its items."""
        if not has_plain_items(self):
            return [self[index] for index in indices]
        batch = self.batch(indices)
        return list(zip(*batch, strict=True) if isinstance(batch, tuple) else batch)

    def batch(self, indices: Sequence[SupportsIndex]) -> Any:
        """These items, stacked."""
        places = np.array([position(index, self._count, "item") for index in indices], np.int64)
        arrays = [np.empty((len(places), *form.shape), form.dtype) for form in self._forms]
        values, labels, *_ = *(array.ctypes.data for array in arrays), None
        check(load().ts_windows_read(self._handle, places.ctypes.data, len(places), values, labels))
        tensors = tuple(map(torch.from_numpy, arrays))
        return tensors if len(tensors) > 1 else tensors[0]


class Windows(Excerpts):
    """Every run of `length` frames that starts at a multiple of `stride` in its sequence.

    It is a PyTorch Dataset that stores no window, and pickles as a reference. A sequence that is
    shorter than `length` has no windows.

    Args:
        store: From `pack`; or from `shared`, as one sequence along its first axis.
        labels: One for each frame: a store of the same lengths, or one shared array of them all.
        label_at: The frame of a window whose label it gets; None gives those of all its frames.
    """

    def __init__(
        self,
        store: Source,
        length: int,
        stride: int = 1,
        *,
        labels: Source | None = None,
        label_at: int | None = -1,
    ) -> None:
        self.length = integer("length", length, least=1)
        self.stride = integer("stride", stride, least=1)
        if label_at is not None and not -length <= operator.index(label_at) < length:
            raise ArgumentError(
                f"label_at is {label_at}; give {-length} to {length - 1}, or None for all frames"
            )
        super().__init__(
            _mapped("store", store),
            None if labels is None else _mapped("labels", labels),
            length=self.length,
            stride=self.stride,
            label_lag=0 if label_at is None else length - 1 - label_at % length,
            all_labels=label_at is None,
        )

    def locate(self, index: SupportsIndex) -> tuple[int, int]:
        """A window's sequence, and its first frame in that."""
        sequence, frame = ctypes.c_int64(), ctypes.c_int64()
        at = position(index, len(self), "window")
        check(load().ts_windows_locate(self._handle, at, sequence, frame))
        return sequence.value, frame.value


class Rows(Excerpts):
    """The Dataset of `array[i]`, or of `(array[i], labels[i])`. Of a store, its frames."""

    def __init__(self, array: Source, *, labels: Source | None = None) -> None:
        super().__init__(
            _mapped("array", array), None if labels is None else _mapped("labels", labels)
        )


def has_plain_items(dataset: Excerpts) -> bool:
    """False for a subclass that changes them."""
    return type(dataset).__getitem__ is Excerpts.__getitem__


def _mapped(name: str, source: Source) -> Mapped:
    if isinstance(source, Store):
        return source._mapped
    if not isinstance(source, SharedArray):
        raise ArgumentError(
            f"{name} is a {type(source).__name__}, which each worker would copy; give the result "
            "of tilespill.data.pack() or tilespill.data.shared()"
        )
    mapped = whole_file_of(source)
    if not mapped or mapped.axis != 0:
        raise ArgumentError(
            f"{name} is a slice or a copy of a shared array; give the whole, or pack that part"
        )
    return mapped
