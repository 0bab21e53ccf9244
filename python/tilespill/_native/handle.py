"""Owns an object of the C library."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, TypeVar

from tilespill._native.library import load
from tilespill.errors import ArgumentError

_Self = TypeVar("_Self", bound="Owner")


class Owner:
    """Frees its object on `close()`, at the end of a `with` block, or with its last reference.

    A forked child has neither the library's pages nor its threads, and may have inherited a held
    lock. So there the object is refused, and never freed.
    """

    _noun: ClassVar[str]  # As in ts_NOUN_destroy.
    _handle = ctypes.c_void_p()

    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._in_call = False
        self._handle = ctypes.c_void_p()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """It does nothing the second time, or in a forked child."""
        if self._handle and self._process == os.getpid():
            with self._turn():
                handle, self._handle = self._handle, ctypes.c_void_p()
                getattr(load(), f"ts_{self._noun}_destroy")(handle)

    @contextmanager
    def _borrow(self) -> Iterator[ctypes.c_void_p]:
        """The C pointer, for one call. Other threads wait, and the call's callbacks are refused."""
        with self._turn():
            self._check_open()
            yield self._handle

    def _check_process(self) -> None:
        if self._process != os.getpid():
            raise ArgumentError(
                f"the {self._noun} of process {self._process} cannot be used after fork(); start "
                "afresh in the child"
            )

    def _check_open(self) -> None:
        if not self._handle:
            raise ArgumentError(f"the {self._noun} is closed")

    def _check_idle(self) -> None:
        if self._in_call:
            raise ArgumentError(f"a callback may not use its own {self._noun}")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._check_process()
        with self._lock:
            self._check_idle()
            try:
                self._in_call = True
                yield
            finally:
                self._in_call = False
