"""The C library's memory as NumPy arrays, and its objects' lifetimes."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilespill._native import abi

Array: TypeAlias = NDArray[Any]


class _Loan:
    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner, self.__array_interface__ = owner, interface


def array_at(
    owner: object,
    address: int,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    strides: Sequence[int] | None = None,
    *,
    writable: bool = False,
) -> Array:
    """The array, and every view of it, keeps `owner` alive. Strides are in bytes."""
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (address, not writable), "typestr": dtype.str}
    interface |= {"shape": tuple(shape), "strides": strides and tuple(strides)}
    return np.asarray(_Loan(owner, interface))


def dtype_of(tensor: abi.Tensor) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(abi.Dtype(tensor.dtype).name.lower())
    return dtype.newbyteorder() if tensor.byte_swapped else dtype


def when_dropped(owner: object, action: Callable[..., object], *arguments: object) -> None:
    """It takes no lock for a forked child to inherit, and leaves all as it is at exit."""
    weakref.finalize(owner, action, *arguments).atexit = False
