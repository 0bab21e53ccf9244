"""The context: devices, budgets, and the report of the latest call."""

import ctypes
import json
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields
from typing import Any, Literal

from tilespill._native import abi
from tilespill._native.arguments import choice, integer, positive
from tilespill._native.callbacks import (
    Allocate,
    Callbacks,
    CurrentStream,
    IdleBytes,
    Progress,
    Release,
)
from tilespill._native.handle import Owner
from tilespill._native.library import check, load
from tilespill.lowlevel._ranks import Ranks

_FORMATS = {form.name.removeprefix("FORMAT_").lower(): form for form in abi.Format}
_contexts: "weakref.WeakValueDictionary[int, Context]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The latest successful call in numbers: ts_report."""

    devices_used: int
    stages: int
    tiles: int
    replans: int
    operand_bytes: int
    device_budget_bytes: int
    peak_device_bytes: int
    peak_host_bytes: int
    bytes_to_device: int
    bytes_from_device: int
    halo_overhead: float
    plan_seconds: float
    run_seconds: float
    peak_disk_bytes: int
    saved_bytes: int
    recomputed_stages: int
    bytes_sent: int


class Context(Owner):
    """Opens devices. An option left at None takes its TILESPILL_* variable, then its default.

    A budget is a number of bytes, or text such as "2GiB" or "80%". `progress(done, total)` is
    called as tiles finish. `allocate(device, bytes)` lends an arena, as an address aligned to 256
    bytes or None to refuse, and `release(device, address, bytes)` takes it back.
    `idle_bytes(device)` is what the lender holds unused, which counts as free memory.
    `current_stream(ordinal)` is the CUstream whose work a call waits for on a GPU; by default,
    PyTorch's current one. An exception in any of them cancels the call and is raised from it.

    Threads that share a context take turns. In the forked child of a process that has had a
    context, a new one has one thread.
    With `ranks`, every rank makes the same calls, on tensors that are whole or a `Part`.
    """

    _noun = "context"
    _ranks: Ranks | None = None

    def __init__(
        self,
        devices: str | None = None,
        *,
        device_memory: int | str | None = None,
        host_memory: int | str | None = None,
        threads: int | None = None,
        allow_tf32: bool = False,
        deterministic: bool = False,
        plan_only: bool = False,
        timeout_s: float | None = None,
        trace_path: str | os.PathLike[str] | None = None,
        spill_directory: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
        allocate: Allocate | None = None,
        release: Release | None = None,
        idle_bytes: IdleBytes | None = None,
        current_stream: CurrentStream | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        super().__init__()
        self._callbacks = Callbacks(progress, allocate, release, idle_bytes, current_stream)
        options = abi.ContextOptions(
            devices=None if devices is None else os.fsencode(devices),
            device_budget=_budget("device_memory", device_memory),
            host_budget=_budget("host_memory", host_memory),
            threads=0 if threads is None else integer("threads", threads, least=1, bits=32),
            allow_tf32=bool(allow_tf32),
            deterministic=bool(deterministic),
            plan_only=bool(plan_only),
            timeout_s=0 if timeout_s is None else positive("timeout_s", timeout_s),
            trace_path=None if trace_path is None else os.fsencode(trace_path),
            spill_directory=None if spill_directory is None else os.fsencode(spill_directory),
            progress=self._callbacks.progress,
            allocate=self._callbacks.allocate,
            release=self._callbacks.release,
            idle_bytes=self._callbacks.idle_bytes,
            current_stream=self._callbacks.current_stream,
        )
        with ranks._borrow() if ranks else nullcontext() as handle:
            options.ranks = handle
            check(load().ts_context_create(options, self._handle))
        if ranks:
            ranks._count_context(1)
            self._ranks = ranks
        _contexts[id(self)] = self

    def close(self) -> None:
        """Frees the context. It does nothing the second time, or in a forked child."""
        super().close()
        if not self._handle and (ranks := vars(self).pop("_ranks", None)):
            ranks._count_context(-1)

    def trim(self, *, device_only: bool = False) -> None:
        """Hands back device memory and, unless `device_only`, host memory and cached plans."""
        self._call("ts_context_trim", abi.Trim.TRIM_DEVICE if device_only else abi.Trim.TRIM_ALL)

    def summary(self) -> Summary:
        """The latest successful call in numbers; all zero before the first."""
        report = abi.Report()
        self._call("ts_report_get", report)
        return Summary(**{field.name: getattr(report, field.name) for field in fields(Summary)})

    def report(self) -> dict[str, Any]:
        """The latest successful call in full: devices, tile grids, bytes moved and peaks."""
        return dict(json.loads(self._report_json()))

    def report_text(self) -> str:
        return self._format("ts_report_format", abi.Format.FORMAT_TEXT)

    def save_report(
        self, path: str | os.PathLike[str], format: Literal["text", "json", "svg"] = "text"
    ) -> None:
        """As SVG, it is a picture of the tiles of each level, and of memory over time."""
        self._call("ts_report_save", choice("format", format, _FORMATS), os.fsencode(path))

    def devices(self) -> dict[str, Any]:
        """The devices, their free memory and their budgets."""
        return dict(json.loads(self._format("ts_devices_format", abi.Format.FORMAT_JSON)))

    def devices_text(self) -> str:
        return self._format("ts_devices_format", abi.Format.FORMAT_TEXT)

    def _call(self, function: str, *arguments: object) -> None:
        """Calls a function of `abi.FUNCTIONS` that takes the context first."""
        with self._borrow() as handle:
            status = getattr(load(), function)(handle, *arguments)
        check(status)

    def _report_json(self) -> str:
        return self._format("ts_report_format", abi.Format.FORMAT_JSON)

    def _format(self, function: str, form: abi.Format) -> str:
        text = ctypes.c_char_p()
        self._check_process()
        # The text is only borrowed until the context's next call, which may be another thread's.
        with self._lock:
            self._call(function, form, text)
            return (text.value or b"").decode(errors="replace")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        trap = self._callbacks.trap
        with super()._turn(), trap.propagating(), trap.holding_interrupts():
            yield


def idle_contexts() -> Iterator[Context]:
    """This process's open contexts that are in no call. Each is locked while it is yielded."""
    for context in (each() for each in _contexts.valuerefs()):
        if context and context._process == os.getpid() and context._lock.acquire(blocking=False):
            try:
                if context._handle and not context._in_call:
                    yield context
            finally:
                context._lock.release()


def parse_budget(text: str) -> int | float:
    """Reads a size as the library does: "2GiB" gives bytes, and "80%" gives the float 0.8."""
    budget = _budget("the size", text)
    return float(budget.fraction) or int(budget.bytes)


def _budget(name: str, size: int | str | None) -> abi.Budget:
    budget = abi.Budget()
    if isinstance(size, str):
        check(load().ts_budget_parse(size.encode(), budget))
    elif size is not None:
        budget.bytes = integer(name, size, least=1)
    return budget
