"""A process's one mapping of a file or a packed folder. It pickles as its path."""

import ctypes
import os
import weakref
from typing import Any, TypeAlias

import numpy as np

from tilespill._native import abi
from tilespill._native.library import check, load
from tilespill.data._memory import Array, array_at, dtype_of, when_dropped
from tilespill.errors import FileError

Path: TypeAlias = str | os.PathLike[str]

# The size and the time of the last change, on which all hosts of a shared file system agree.
Stamp: TypeAlias = tuple[int, int]

_open: "weakref.WeakValueDictionary[tuple[str, int, Stamp], Mapped]" = weakref.WeakValueDictionary()


class Mapped:
    def __init__(self, path: str, stamp: Stamp) -> None:
        self.path, self.stamp = path, stamp
        self.handle = ctypes.c_void_p()
        check(load().ts_sequences_open(os.fsencode(path), self.handle))
        when_dropped(self, load().ts_sequences_destroy, self.handle)
        self._info, self._frames = abi.SequencesInfo(), abi.Tensor()
        check(load().ts_sequences_describe(self.handle, self._info, self._frames))
        self.axis: int = self._info.axis
        self.address: int = self._frames.data or 0
        self.dtype = dtype_of(self._frames)
        if self.dtype == np.uint8:  # C reads bool as that too, and they index differently.
            self.dtype = np.load(_frames_file(path), mmap_mode="r").dtype

    def frames(self) -> Array:
        tensor, size = self._frames, self.dtype.itemsize
        strides = [size * stride for stride in tensor.strides[: tensor.rank]]
        return array_at(self, self.address, self.dtype, tensor.shape[: tensor.rank], strides)

    def starts(self) -> Array:
        return array_at(self, self._info.starts, np.dtype(np.int64), [self._info.count + 1])

    def __reduce__(self) -> tuple[Any, ...]:
        return open_mapped, (self.path, self.stamp)


def open_mapped(path: Path, expected: Stamp | None = None) -> Mapped:
    path = os.path.realpath(os.fsdecode(path))
    try:
        status = os.stat(_frames_file(path))
        inode, stamp = status.st_ino, (status.st_size, status.st_mtime_ns)
    except OSError:
        inode, stamp = 0, (0, 0)  # The library will say what is wrong.
    mapped = _open.get((path, inode, stamp)) or Mapped(path, stamp)
    _open[path, inode, stamp] = mapped
    if expected not in (None, stamp):
        raise FileError(f'"{path}" has changed since a reference to it was pickled; open it again')
    return mapped


def _frames_file(path: str) -> str:
    return os.path.join(path, "frames.npy") if os.path.isdir(path) else path
