"""The memory watch of the C library: growth in bytes, and the host's limit."""

import ctypes
from dataclasses import dataclass
from typing import Literal

from tilespill._native import abi
from tilespill._native.arguments import integer
from tilespill._native.handle import Owner
from tilespill._native.library import check, load
from tilespill.errors import ArgumentError
from tilespill.lowlevel._context import Context


@dataclass(frozen=True, kw_only=True)
class Finding:
    """ts_finding. Only `tilespill.watch` finds graphs, whose name is a "file:line"."""

    kind: Literal["growth", "limit", "graph"]
    name: str
    message: str
    bytes: int = 0
    bytes_per_step: float = 0.0
    steps_left: int | None = None


class Watcher(Owner):
    """An option left at None takes its default."""

    _noun = "watcher"

    def __init__(
        self,
        *,
        steps: int | None = None,
        growth_bytes: int | None = None,
        limit_fraction: float | None = None,
    ) -> None:
        super().__init__()
        options = abi.WatcherOptions()
        if steps is not None:
            options.steps = integer("steps", steps, least=abi.WATCH_STEPS, bits=32)
        if growth_bytes is not None:
            options.growth_bytes = integer("growth_bytes", growth_bytes, least=1)
        if limit_fraction is not None:
            if limit_fraction == 0:  # The library would take it for the default.
                raise ArgumentError("limit_fraction is 0; give a share in (0, 1], such as 0.9")
            options.limit_fraction = limit_fraction
        check(load().ts_watcher_create(options, self._handle))

    def add_context(self, context: Context) -> None:
        """Adds what its ledger holds now to this step."""
        with self._borrow() as handle, context._borrow() as theirs:
            check(load().ts_watcher_add_context(handle, theirs))

    def add_bytes(self, name: str, size: int, limit: int = 0) -> None:
        """Adds memory of your own to this step. `limit` is the most that there can be."""
        figures = integer("size", size, least=0), integer("limit", limit, least=0)
        with self._borrow() as handle:
            check(load().ts_watcher_add_bytes(handle, name.encode(), *figures))

    def step(self) -> list[Finding]:
        """Ends the step, and returns its new findings."""
        count = ctypes.c_int32()
        with self._borrow() as handle:
            check(load().ts_watcher_step(handle, count))
            return [_finding(handle, index) for index in range(count.value)]


def _finding(watch: ctypes.c_void_p, index: int) -> Finding:
    found = abi.Finding()
    check(load().ts_watcher_finding(watch, index, found))
    return Finding(
        kind="limit" if found.kind == abi.FindingKind.FINDING_LIMIT else "growth",
        name=found.name.decode(),
        message=found.message.decode(),
        bytes=found.bytes,
        bytes_per_step=found.bytes_per_step,
        steps_left=None if found.steps_left < 0 else found.steps_left,
    )
