"""Writes sequences to a folder, once."""

import contextlib
import ctypes
import os
import time
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tilespill._native import abi
from tilespill._native.arguments import integer, positive
from tilespill._native.library import check, load
from tilespill.data._mapped import Path
from tilespill.data._store import Store
from tilespill.errors import ArgumentError, RankError
from tilespill.lowlevel._tensor import describe

_WAIT_SECONDS = 0.2  # In C at a time, where Ctrl-C is not heard.


def pack(
    arrays: Iterable[ArrayLike] | Callable[[], Iterable[ArrayLike]],
    folder: Path,
    *,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    timeout_s: float = 3600,
) -> Store:
    """Writes arrays that differ only in their length along `axis`, and maps them.

    The folder appears whole or not at all. Of the processes that call this together, one writes and
    the others wait. If it is packed already, the arrays are compared with what it has.

    Args:
        arrays: They are taken one at a time, so a generator may give more than fits in memory.
            A function that returns them is called only by the writer, and nothing is compared.
        dtype: Converts each, as `astype` does. Without it, all must have one type.
        timeout_s: The longest wait for another process that is writing.
    """
    if isinstance(arrays, str | bytes | os.PathLike | Mapping):
        raise ArgumentError(
            f"arrays is a {type(arrays).__name__}; give the arrays themselves, as in a list or a "
            "dict's values()"
        )
    handle = ctypes.c_void_p()
    try:
        _begin(folder, axis, timeout_s, handle)
        if not callable(arrays) or load().ts_pack_is_writer(handle):
            for index, array in enumerate(arrays() if callable(arrays) else arrays):
                _add(handle, f"sequence {index}", array, dtype)
            check(load().ts_pack_commit(handle))
    finally:
        load().ts_pack_destroy(handle)
    return Store(folder)


def _begin(folder: Path, axis: int, timeout_s: float, handle: ctypes.c_void_p) -> None:
    deadline = time.monotonic() + positive("timeout_s", timeout_s)
    options = abi.PackOptions(axis=integer("axis", axis), timeout_s=_WAIT_SECONDS)
    with contextlib.suppress(OSError):  # The library will say what is wrong.
        os.makedirs(os.path.dirname(os.path.abspath(folder)), exist_ok=True)
    begin = load().ts_pack_begin
    while (status := begin(os.fsencode(folder), options, handle)) == abi.Status.ERR_RANK:
        if time.monotonic() > deadline:
            raise RankError(
                f'another process is still packing "{folder}" after {timeout_s:g} s; raise '
                "timeout_s, or end that process"
            )
    check(status)


def _add(handle: ctypes.c_void_p, name: str, given: ArrayLike, dtype: DTypeLike | None) -> None:
    if np.ma.is_masked(given):
        raise ArgumentError(f"{name} has a mask, which would be lost; give its filled() values")
    try:
        array = np.require(np.asarray(given, dtype), requirements=["ALIGNED"])
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{name} cannot be made an array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise ArgumentError(
            f"{name} has dtype {array.dtype}; give integers or floats, or convert with dtype="
        )
    check(load().ts_pack_add(handle, describe(name, array)))
