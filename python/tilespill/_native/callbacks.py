"""Carries exceptions from Python callbacks, and from Ctrl-C, across the C library."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from tilespill._native import abi
from tilespill._native.arguments import integer

Progress: TypeAlias = Callable[[int, int], object]
Allocate: TypeAlias = Callable[[int, int], int | None]
Release: TypeAlias = Callable[[int, int, int], object]
IdleBytes: TypeAlias = Callable[[int], int]
CurrentStream: TypeAlias = Callable[[int], int]


class Trap:
    """Keeps the first exception of a call. ctypes would print it and carry on."""

    def __init__(self) -> None:
        self.caught: BaseException | None = None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except BaseException as error:
            if self.caught is None:
                self.caught = error
            return None

    @contextmanager
    def propagating(self) -> Iterator[None]:
        """Surrounds a C call, and raises afterwards what a callback raised during it."""
        try:
            yield
        finally:
            caught, self.caught = self.caught, None
            try:
                if caught is not None:
                    raise caught
            finally:
                del caught  # Its traceback holds this frame, and the caller's arrays with it.

    @contextmanager
    def holding_interrupts(self) -> Iterator[None]:
        """Catches Ctrl-C, whose handler would run on entering a callback, before any `try`."""
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield
            return
        signal.signal(signal.SIGINT, lambda *arguments: self.call(handler, *arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)


class Callbacks:
    """A context's C function pointers. They must outlive it."""

    def __init__(
        self,
        progress: Progress | None,
        allocate: Allocate | None,
        release: Release | None,
        idle_bytes: IdleBytes | None,
        current_stream: CurrentStream | None,
    ) -> None:
        # The closures hold the trap and not self: no cycle delays the freeing of a context.
        self.trap = trap = Trap()

        def on_progress(_: int | None, done: int, total: int) -> int:
            if progress and trap.caught is None:
                trap.call(progress, done, total)
            return trap.caught is not None

        def on_allocate(_: int | None, device: int, size: int) -> int | None:
            return trap.call(_lend, allocate, device, size) if trap.caught is None else None

        def on_release(_: int | None, device: int, address: int, size: int) -> None:
            if release:
                trap.call(release, device, address, size)

        def on_idle_bytes(_: int | None, device: int) -> int:
            return trap.call(_ask, "idle_bytes", idle_bytes, device) or 0

        def on_current_stream(_: int | None, ordinal: int, out: Any) -> int:
            out[0] = trap.call(_ask, "current_stream", current_stream or _pytorchs_stream, ordinal)
            return trap.caught is not None

        # Progress is always followed, since that is how Ctrl-C stops a call.
        self.progress = abi.ProgressFn(on_progress)
        self.allocate = abi.AllocateFn(on_allocate) if allocate else abi.AllocateFn()
        self.release = abi.ReleaseFn(on_release) if release else abi.ReleaseFn()
        self.idle_bytes = abi.IdleFn(on_idle_bytes) if idle_bytes else abi.IdleFn()
        self.current_stream = abi.StreamFn(on_current_stream)


def _lend(allocate: Allocate, device: int, size: int) -> int | None:
    address = allocate(device, size)
    return None if address is None else integer("the lent address", address, least=0)


def _ask(name: str, callback: Callable[[int], int], device: int) -> int:
    return integer(f"the result of {name}", callback(device), least=0)


def _pytorchs_stream(ordinal: int) -> int:
    """The default stream, unless PyTorch is at work on GPUs."""
    cuda = sys.modules.get("torch.cuda")
    return int(cuda.current_stream(ordinal).cuda_stream) if cuda and cuda.is_initialized() else 0
