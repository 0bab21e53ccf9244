"""What lasts between the calls of one tiled module: contexts, graphs, and what is known to fit."""

import functools
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from tilespill import lowlevel
from tilespill._torch import gpu
from tilespill._torch.fitting import Fitting
from tilespill._torch.options import checked
from tilespill._torch.program import Program, Steps
from tilespill._torch.progress import ProgressLine

CACHED_PROGRAMS = 16
FREE_MEMORY_SECONDS = 0.25  # How long a reading of it is trusted.
USABLE_SHARE = 0.9

_FIRST_PROCESS = os.getpid()
_defaults: dict[str, Any] = {}


def configure(options: Mapping[str, Any]) -> None:
    global _defaults
    _defaults = checked({**_defaults, **options})


class Session:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.own_options = checked(options)
        self._lock = threading.RLock()
        self._start()

    def _start(self) -> None:
        defaults = _defaults
        self.options = {**defaults, **self.own_options}
        self.comm = self.options.get("comm")
        self.fitting = Fitting()
        self._contexts: dict[Hashable, tuple[lowlevel.Context, bool]] = {}
        self._programs: OrderedDict[Steps, Program] = OrderedDict()
        self._line = ProgressLine()
        self._ranks: lowlevel.Ranks | None = None
        self._reading: tuple[torch.device, float, int] | None = None
        self._devices = self.options.get("devices") or os.environ.get("TILESPILL_DEVICES")
        size = self.options.get("device_memory") or os.environ.get("TILESPILL_DEVICE_MEMORY")
        self._size = lowlevel.parse_budget(size) if size and isinstance(size, str) else size
        self._process, self._defaults = os.getpid(), defaults

    def refresh(self) -> None:
        """Starts afresh in a forked child, and after `configure`."""
        if self._process != os.getpid():
            self._lock = threading.RLock()  # A thread of the parent may have held it.
            self._start()
        elif self._defaults is not _defaults:
            with self._lock:
                self._start()

    def may_run_untiled(self, device: torch.device) -> bool:
        """Not if the user has asked for other processors than those that PyTorch would use."""
        return self.comm is None and (self._devices or "auto").startswith(("auto", device.type))

    def runs_on_gpu(self) -> bool:
        """A real or a simulated one."""
        devices = self._devices or "auto"
        return (
            bool(torch.cuda.is_available()) if devices == "auto" else not devices.startswith("cpu")
        )

    def budget_bytes(self, device: torch.device) -> int:
        """What the binding's own choices go by. The library works out its budget for itself."""
        if isinstance(self._size, int):
            budget = self._size
        else:
            budget = int(self._free_bytes(device) * float(self._size or USABLE_SHARE))
        return budget if self.comm is None else int(min(self.comm.allgather(budget)))

    def output_room_bytes(self, device: torch.device) -> int:
        """For results on a GPU. Their gradients and the tiles need room as well."""
        room = gpu.free_bytes(device) // 3
        return min(room, self._size) if isinstance(self._size, int) else room

    def _free_bytes(self, device: torch.device) -> int:
        now, reading = time.monotonic(), self._reading
        if not reading or reading[0] != device or now > reading[1]:
            free = gpu.free_bytes(device) if device.type == "cuda" else _free_host_bytes()
            reading = self._reading = device, now + FREE_MEMORY_SECONDS, free
        return reading[2]

    def program(self, steps: Steps) -> Program:
        """A graph that lasts keeps its lowering, and the halos that it has measured."""
        with self._lock:
            program = self._programs.pop(steps, None) or Program(steps)
            self._programs[steps] = program
            if len(self._programs) > CACHED_PROGRAMS:
                self._programs.popitem(last=False)
            return program

    def context(self, device: torch.device, *, tf32: bool = False) -> tuple[lowlevel.Context, bool]:
        """With whether it borrows from PyTorch."""
        devices = self._devices or (gpu.own_gpu(device) if self.comm is None else None) or "auto"
        on_gpu = devices.startswith("cuda") or (devices == "auto" and torch.cuda.is_available())
        tf32 = tf32 and not devices.startswith("cpu")
        key = devices, tf32, gpu.is_deterministic(), self._threads(on_gpu)
        with self._lock:
            if key not in self._contexts:
                borrows = on_gpu and torch.cuda.is_available()
                self._contexts[key] = self._open(*key, borrows), borrows
            return self._contexts[key]

    def _threads(self, on_gpu: bool) -> int | None:
        """None leaves it to the library, which shares a node's cores among its GPUs and ranks."""
        if self._process != _FIRST_PROCESS:
            return 1  # PyTorch's OpenMP pool does not survive a fork.
        if on_gpu or self.comm is not None or os.environ.get("TILESPILL_THREADS"):
            return None
        return int(torch.get_num_threads())

    def _open(
        self, devices: str, tf32: bool, deterministic: bool, threads: int | None, borrows: bool
    ) -> lowlevel.Context:
        if self.comm is not None and self._ranks is None:
            self._ranks = lowlevel.Ranks.of(self.comm)
        progress = self.options.get("progress")
        lender = gpu.Lender()
        context = lowlevel.Context(
            "cuda" if borrows and devices == "auto" else devices,
            device_memory=self.options.get("device_memory"),
            host_memory=self.options.get("host_memory"),
            threads=threads,
            allow_tf32=tf32,
            deterministic=deterministic,
            trace_path=self.options.get("trace_path"),
            spill_directory=self.options.get("spill_directory"),
            progress=self._line if progress is True else progress or None,
            ranks=self._ranks,
            **(lender.callbacks() if borrows else {}),
        )
        if borrows:
            lender.ordinals = [each["ordinal"] for each in context.devices()["devices"]]
        return context

    @contextmanager
    def turn(self, opened: tuple[lowlevel.Context, bool], title: str) -> Iterator[lowlevel.Context]:
        """One pass. The arenas then go back, since the loss and the optimiser need room too."""
        context, borrows = opened
        context._check_process()
        with self._lock:
            self._line.start(title)
            try:
                yield context
            finally:
                self._line.finish()
                if borrows:
                    context.trim(device_only=True)


@functools.cache
def default_session() -> Session:
    return Session({})


@functools.cache
def _host_context(process: int) -> lowlevel.Context:
    return lowlevel.Context("cpu", threads=1)


def _free_host_bytes() -> int:
    return int(_host_context(os.getpid()).devices()["host"]["free_bytes"])
