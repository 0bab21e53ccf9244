"""What a tiled call notes down for its report."""

import threading
from dataclasses import dataclass, field
from typing import Any

from tilespill.lowlevel import Context


@dataclass
class Journal:
    budget_bytes: int = 0
    predicted: bool = False
    need_bytes: float | None = None  # Untiled.
    fits: bool = False
    passes: list[tuple[str, str]] = field(default_factory=list)  # Titles, and JSON.
    untiled: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    on_host: list[dict[str, Any]] = field(default_factory=list)

    def add_pass(self, title: str, context: Context) -> None:
        self.passes.append((title, context._report_json()))

    def add_untiled(self, operation: str, reason: str, size: int) -> None:
        new = {"operation": operation, "reason": reason, "calls": 0, "bytes": 0}
        entry = self.untiled.setdefault((operation, reason), new)
        entry["calls"] += 1
        entry["bytes"] = max(entry["bytes"], size)

    def add_host_output(self, shape: tuple[int, ...], size: int) -> None:
        self.on_host.append({"shape": list(shape), "bytes": size})


_of_thread = threading.local()
_of_process = Journal()


def start_journal(budget_bytes: int) -> Journal:
    global _of_process
    _of_process = _of_thread.journal = journal = Journal(budget_bytes)
    return journal


def latest_journal() -> Journal:
    """This thread's, or if it has made no call, that of any."""
    return getattr(_of_thread, "journal", _of_process)
