"""Processes or threads that share a context's calls: ranks.h and mpi.h."""

import ctypes
import sys
from pathlib import Path

from tilespill import errors
from tilespill._native import abi
from tilespill._native.arguments import integer
from tilespill._native.handle import Owner
from tilespill._native.library import EXCEPTIONS, check, load, locate

_LONGEST_VERSION = 8192  # MPICH's limit; Open MPI's is 256.


class Ranks(Owner):
    """One rank's end, for `Context(ranks=...)`. It outlasts the contexts that use it."""

    _noun = "ranks"
    _contexts = 0  # The open ones, which the library has lent it to.
    _is_wanted = True

    def close(self) -> None:
        """It takes effect once its contexts are closed too."""
        self._is_wanted = False
        if not self._contexts:
            super().close()

    def _count_context(self, change: int) -> None:
        with self._lock:
            self._contexts += change
        if not self._is_wanted:
            self.close()

    @classmethod
    def threads(cls, count: int) -> list["Ranks"]:
        """One for each thread of this process, for tests and simulation."""
        count = integer("count", count, bits=32)
        handles = (ctypes.c_void_p * min(max(count, 1), abi.MAX_RANKS))()
        check(load().ts_ranks_create_threads(count, handles))
        ends = [cls() for _ in handles]
        for end, handle in zip(ends, handles, strict=True):
            end._handle = ctypes.c_void_p(handle)
        return ends

    @classmethod
    def world(cls) -> "Ranks":
        """Over MPI_COMM_WORLD. If this initialises MPI, closing finalises it."""
        # Open MPI's plug-ins look for its symbols globally.
        return cls._create(_load_mpi(ctypes.RTLD_GLOBAL), "ts_mpi_ranks_create_world")

    @classmethod
    def of(cls, communicator: object) -> "Ranks":
        """Over a duplicate of an mpi4py communicator. All of its members must call this."""
        theirs = sys.modules.get("mpi4py.MPI")
        if theirs is None or not isinstance(communicator, theirs.Comm):
            raise TypeError(
                f"communicator is a {type(communicator).__name__}, not an mpi4py.MPI.Comm"
            )
        # Locally, so that another MPI's symbols do not come before those that mpi4py uses.
        mpi = _load_mpi(ctypes.RTLD_LOCAL)
        _check_same_mpi(mpi, theirs.Get_library_version())
        # MPI would abort in py2f().
        if not theirs.Is_initialized() or theirs.Is_finalized():
            raise errors.ArgumentError(
                "MPI is not running; make ranks between MPI.Init_thread() and MPI.Finalize()"
            )
        return cls._create(mpi, "ts_mpi_ranks_create_fortran", communicator.py2f())

    @classmethod
    def _create(cls, mpi: ctypes.CDLL, function: str, *arguments: int) -> "Ranks":
        end = cls()
        if status := getattr(mpi, function)(*arguments, ctypes.byref(end._handle)):
            message = mpi.ts_mpi_error_message().decode(errors="replace")
            raise EXCEPTIONS.get(status, errors.Error)(message)
        return end

    @property
    def own(self) -> int:
        with self._borrow() as handle:
            return int(load().ts_ranks_own(handle))

    @property
    def count(self) -> int:
        with self._borrow() as handle:
            return int(load().ts_ranks_count(handle))


def _load_mpi(mode: int) -> ctypes.CDLL:
    path = str(Path(locate()).with_name(f"libtilespill-mpi.so.{abi.VERSION_MAJOR}"))
    try:
        mpi = ctypes.CDLL(path, mode=mode)
    except OSError as error:
        raise errors.LibraryError(
            f"cannot load {path}: {error}. Install Open MPI, and run `make` again."
        ) from error
    mpi.ts_mpi_error_message.restype = ctypes.c_char_p
    return mpi


def _check_same_mpi(mpi: ctypes.CDLL, their_version: str) -> None:
    """One MPI would crash on another's handles. Any may be asked its version at any time."""
    text = ctypes.create_string_buffer(_LONGEST_VERSION)
    mpi.MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
    ours, theirs = _headline(text.value.decode(errors="replace")), _headline(their_version)
    if ours != theirs:
        raise errors.LibraryError(
            f'mpi4py uses "{theirs}", but libtilespill-mpi was built for "{ours}". Build mpi4py '
            "for the latter, with `MPICC=mpicc pip install --force-reinstall --no-binary mpi4py "
            "mpi4py`."
        )


def _headline(version: str) -> str:
    return " ".join(version.partition("\n")[0].rstrip("\0").split())
