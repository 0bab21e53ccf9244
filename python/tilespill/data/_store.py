"""The sequences of a packed folder."""

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from tilespill.data._array import SharedArray, as_shared
from tilespill.data._mapped import Path, open_mapped
from tilespill.data._memory import Array


class Store:
    """Maps a folder that `pack` has written. `store[i]` is a read-only view of sequence i.

    It pickles as a reference. A .npy file is a store of one sequence, along its first axis.
    """

    def __init__(self, path: Path) -> None:
        self._mapped = open_mapped(path)

    @property
    def path(self) -> str:
        return self._mapped.path

    @property
    def axis(self) -> int:
        return self._mapped.axis

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._mapped.dtype

    @property
    def nbytes(self) -> int:
        return self._mapped.frames().nbytes

    @property
    def lengths(self) -> Array:
        """Each sequence's number of frames."""
        return np.diff(self._mapped.starts())

    def __len__(self) -> int:
        return len(self._mapped.starts()) - 1

    def __getitem__(self, index: SupportsIndex) -> SharedArray:
        at = position(index, len(self), "sequence")
        begin, end = self._mapped.starts()[at : at + 2]
        return as_shared(self._mapped, np.moveaxis(self._mapped.frames()[begin:end], 0, self.axis))

    def __iter__(self) -> Iterator[SharedArray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Store of {len(self)} {self.dtype} sequences in {self.path!r}>"


def position(index: SupportsIndex, count: int, noun: str) -> int:
    """As for a list, a negative index counts from the end."""
    index = operator.index(index)
    if not -count <= index < count:
        raise IndexError(f"there is no {noun} {index}; there are {count}")
    return index % count
