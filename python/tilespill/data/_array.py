"""Arrays in mapped files, which pickle as references."""

from typing import Any, SupportsIndex

import numpy as np

from tilespill.data._mapped import Mapped, Path, open_mapped
from tilespill.data._memory import Array, array_at


class SharedArray(np.ndarray[Any, np.dtype[Any]]):
    """A read-only view of a file. So are its slices, but not what is computed from it."""

    _mapped: Mapped | None

    def __array_finalize__(self, source: object) -> None:
        self._mapped = getattr(source, "_mapped", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if plain.ndim == 0 else plain

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if mapped := self._mapped:
            offset = self.ctypes.data - mapped.address
            if 0 <= offset < mapped.frames().nbytes:
                return _view_again, (mapped, offset, self.dtype, self.shape, self.strides)
        return self.view(np.ndarray).__reduce_ex__(protocol)


def shared(path: Path) -> SharedArray:
    """Maps a .npy file, which may be larger than memory. Of a packed folder, all its frames."""
    mapped = open_mapped(path)
    return as_shared(mapped, mapped.frames())


def as_shared(mapped: Mapped, array: Array) -> SharedArray:
    view = array.view(SharedArray)
    view._mapped = mapped
    return view


def whole_file_of(array: SharedArray) -> Mapped | None:
    """None for a slice or a copy."""
    if not (mapped := array._mapped):
        return None
    whole = mapped.frames()
    same_form = (array.shape, array.dtype) == (whole.shape, whole.dtype)
    same_place = (array.ctypes.data, array.strides) == (whole.ctypes.data, whole.strides)
    return mapped if same_form and (same_place or not whole.size) else None


def _view_again(
    mapped: Mapped, offset: int, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]
) -> SharedArray:
    return as_shared(
        mapped, array_at(mapped, mapped.address + offset, dtype, shape, strides).view(dtype)
    )
