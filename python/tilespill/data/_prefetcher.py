"""The C library's loader, and the slots that it has lent."""

import ctypes
import os
from collections import deque
from typing import Any

import numpy as np
import torch

from tilespill._native import abi
from tilespill._native.library import check, load
from tilespill.data._memory import array_at, when_dropped
from tilespill.data._windows import Excerpts
from tilespill.errors import DeviceError
from tilespill.lowlevel import Context

_COPIES_IN_FLIGHT = 2


class _Lease:
    """Lives as long as any view of a slot, and keeps that slot's memory."""

    def __init__(self, prefetcher: "Prefetcher") -> None:
        self.prefetcher = prefetcher


class Prefetcher:
    """A slot is filled again only when nothing can see it, so a batch never changes."""

    def __init__(
        self,
        dataset: Excerpts,
        options: abi.LoaderOptions,
        device: torch.device,
        host_memory: int | str | None,
    ) -> None:
        self._forms, self._device = dataset._forms, device
        self._handle = ctypes.c_void_p()
        self._lent = 0
        self._dropped: deque[int] = deque()  # Slots; any thread may add one, at any time.
        self._in_flight: deque[tuple[Any, int]] = deque()  # Slots, after their copies' events.
        context = _context(device, host_memory)
        context._call("ts_loader_create", dataset._handle, options, self._handle)
        when_dropped(self, _destroy, os.getpid(), self._handle, context, self._in_flight)
        self.info = abi.LoaderInfo()
        check(load().ts_loader_describe(self._handle, self.info))

    def start(self, epoch: int, first_batch: int) -> None:
        check(load().ts_loader_start(self._handle, epoch, first_batch))

    def next(self) -> list[torch.Tensor]:
        """The values, any labels, and the indices. The epoch must have a batch left."""
        self._take_back()
        batch = abi.Batch()
        check(load().ts_loader_next(self._handle, batch))
        self._lent += 1
        lease = _Lease(self)

        def tensor(address: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> torch.Tensor:
            array = array_at(lease, address, dtype, (batch.count, *shape), writable=True)
            return torch.from_numpy(array)

        try:
            values = tensor(batch.values, *self._forms[0])
            # Loops often keep these for their metrics, which must not tie up a slot.
            labels = [tensor(batch.labels, *form).clone() for form in self._forms[1:]]
            indices = tensor(batch.indices, np.dtype(np.int64), ()).clone()
            if self._device.type == "cuda":
                moved = [each.to(self._device, non_blocking=True) for each in (values, *labels)]
                return [*moved, indices]
            # One slot must stay in use for the batches to come.
            return [values if self._lent < self.info.slots else values.clone(), *labels, indices]
        finally:
            if self._device.type == "cuda":
                event = torch.cuda.current_stream(self._device).record_event()
                self._in_flight.append((event, batch.slot))
            else:
                when_dropped(lease, self._dropped.append, batch.slot)

    def _take_back(self) -> None:
        flying = self._in_flight
        most = min(_COPIES_IN_FLIGHT, self.info.slots)
        while flying and (len(flying) >= most or flying[0][0].query()):
            flying[0][0].synchronize()
            self._dropped.append(flying.popleft()[1])
        while self._dropped:
            check(load().ts_loader_release(self._handle, self._dropped.popleft()))
            self._lent -= 1


def _context(device: torch.device, host_memory: int | str | None) -> Context:
    try:
        return Context(str(device), host_memory=host_memory, trace_path="")
    except DeviceError:  # A build without CUDA cannot pin, but PyTorch can still copy.
        return Context("cpu", host_memory=host_memory, trace_path="")


def _destroy(
    process: int, handle: ctypes.c_void_p, context: Context, in_flight: deque[tuple[Any, int]]
) -> None:
    if process == os.getpid():
        for event, _ in in_flight:
            event.synchronize()
        load().ts_loader_destroy(handle)
        context.close()
