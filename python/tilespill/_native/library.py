"""Finds and loads libtilespill, and turns its statuses into exceptions."""

import ctypes
import functools
import os
from pathlib import Path

from tilespill import errors
from tilespill._native import abi

_SONAME = f"libtilespill.so.{abi.VERSION_MAJOR}"
_PACKAGE = Path(__file__).resolve().parents[1]
_WHEEL_LIBRARIES = _PACKAGE / "_lib"
_OPENMP = "libgomp.so.1"

EXCEPTIONS: dict[int, type[errors.Error]] = {
    abi.Status.ERR_ARGUMENT: errors.ArgumentError,
    abi.Status.ERR_MEMORY: errors.OutOfMemoryError,
    abi.Status.ERR_DEVICE: errors.DeviceError,
    abi.Status.ERR_FILE: errors.FileError,
    abi.Status.ERR_CANCELLED: errors.CancelledError,
    abi.Status.ERR_INTERNAL: errors.InternalError,
    abi.Status.ERR_CALLBACK: errors.CallbackError,
    abi.Status.ERR_RANK: errors.RankError,
}


def locate() -> str:
    """TILESPILL_LIBRARY, the wheel's own, the checkout's build/, or a name for the loader."""
    if given := os.environ.get("TILESPILL_LIBRARY"):
        return given
    folders = [_WHEEL_LIBRARIES]
    if _PACKAGE.parent.name == "python":
        folders.append(_PACKAGE.parents[1] / "build")
    return next((str(path) for folder in folders if (path := folder / _SONAME).exists()), _SONAME)


def _provide_openmp() -> None:
    """Falls back on the wheel's OpenMP where neither the process nor the system has one.

    It comes last because all that is loaded later gets it too, and may need a newer one.
    """
    if (spare := _WHEEL_LIBRARIES / _OPENMP).exists():
        try:
            ctypes.CDLL(_OPENMP)
        except OSError:
            ctypes.CDLL(str(spare))


@functools.cache
def load() -> ctypes.CDLL:
    """Loads on first use, so that a PyTorch imported by then lends its OpenMP and cuDNN."""
    path = locate()
    try:
        _provide_openmp()
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in abi.FUNCTIONS.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise errors.LibraryError(
            f"cannot load {path}: {error}. Run `make` in the checkout, or set TILESPILL_LIBRARY "
            "to the path of libtilespill.so."
        ) from error
    found = library.ts_version().decode()
    if not found.startswith(f"{abi.VERSION_MAJOR}."):
        raise errors.LibraryError(
            f"{path} is version {found}, but this package needs {abi.VERSION_MAJOR}.x"
        )
    return library


def check(status: int) -> None:
    """Call it straight after the ts_ function, on the same thread."""
    if status != abi.Status.OK:
        message = load().ts_error_message().decode(errors="replace")
        raise EXCEPTIONS.get(status, errors.Error)(message)


def version() -> str:
    """The loaded library's version, as "major.minor.patch"."""
    return str(load().ts_version().decode())
