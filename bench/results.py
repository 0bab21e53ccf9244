"""The figures, what they mean for the target, and the JSON file that keeps them."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench.workload import Role, Target
from tilespill.lowlevel import Summary

# A file in another format is ignored, as one from another machine is.
FORMAT = 5

TWIN_RATIO = 1.05  # The most that the PyTorch binding may add to the time of the C API.


@dataclass
class Plans:
    """What tilespill reports of one step's passes together."""

    tiles: int
    recomputed_stages: int
    peak_device_bytes: int
    peak_host_bytes: int
    peak_disk_bytes: int
    cold_seconds: float
    cached_seconds: list[float] = field(default_factory=list)

    @staticmethod
    def of_first_run(passes: Sequence[Summary]) -> "Plans":
        return Plans(
            tiles=sum(each.tiles for each in passes),
            recomputed_stages=passes[-1].recomputed_stages,
            peak_device_bytes=max(each.peak_device_bytes for each in passes),
            peak_host_bytes=max(each.peak_host_bytes for each in passes),
            peak_disk_bytes=max(each.peak_disk_bytes for each in passes),
            cold_seconds=sum(each.plan_seconds for each in passes),
        )


@dataclass
class Entry:
    name: str
    layout: str
    role: Role
    working_bytes: int | None  # None: it does not fit or is too slow, and was not timed.
    seconds: list[float] = field(default_factory=list)
    errors: dict[str, float] = field(default_factory=dict)
    wrong: bool = False
    first_seconds: float = 0.0  # Of the run whose memory is measured.
    stopped_after_seconds: float | None = None
    plans: Plans | None = None
    twin: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def tile_seconds(self) -> float:
        return self.median / self.plans.tiles if self.plans else math.inf

    @property
    def spread(self) -> float:
        return (max(self.seconds) - min(self.seconds)) / self.median


@dataclass
class Row:
    name: str
    description: str
    budget_bytes: int
    targets: list[Target]
    entries: list[Entry]
    flops: int = 0
    peak_flops_per_s: float = 0.0
    moved_bytes: int = 0
    peak_bytes_per_s: float = 0.0
    build: str = ""  # Of the library that ran it.

    @property
    def bar(self) -> Entry | None:
        timed = [entry for entry in self.entries if entry.role == "bar" and entry.seconds]
        return min(timed, key=lambda entry: entry.median, default=None)

    @property
    def wrong(self) -> bool:
        return any(entry.wrong for entry in self.entries)

    def ratio(self, entry: Entry) -> float | None:
        return entry.median / self.bar.median if self.bar and entry.seconds else None

    @property
    def least_seconds(self) -> float:
        """At the machine's peak rate; 0 if the row has none."""
        if self.flops:
            return self.flops / self.peak_flops_per_s
        return self.moved_bytes / self.peak_bytes_per_s if self.moved_bytes else 0

    def share_of_peak(self, entry: Entry) -> float:
        return self.least_seconds / entry.median

    def bar_for(self, target: Target) -> Entry | None:
        if not target.against:
            return self.bar
        return next((e for e in self.entries if e.name == target.against and e.seconds), None)

    def judged(self, target: Target) -> Entry | None:
        """The fastest of the target's entrants that meet it, or else of those that ran."""
        if not (bar := self.bar_for(target)):
            return None
        named = [entry for entry in self.entries if entry.name in target.entrants]
        named = [entry for entry in named if entry.layout == bar.layout] or named
        timed = [entry for entry in named if entry.seconds]
        return min(timed, key=lambda e: (not _meets(e, bar, target), e.median), default=None)

    def verdict(self, target: Target) -> str:
        if self.wrong:
            return "WRONG RESULT"
        if not (bar := self.bar_for(target)):
            return "no bar"
        entry = self.judged(target)
        return "holds" if entry and _meets(entry, bar, target) else "missed"

    @property
    def verdicts(self) -> list[str]:
        found = [f"{target}: {self.verdict(target)}" for target in self.targets]
        for name, ratio in () if self.wrong else self.twin_ratios():
            verdict = "holds" if ratio <= TWIN_RATIO else "missed"
            found.append(f"{name} is {ratio:.2f}x the C API: {verdict}")
        return found or ["WRONG RESULT" if self.wrong else "none"]

    def twin_ratios(self) -> list[tuple[str, float]]:
        timed = {(each.name, each.layout): each for each in self.entries if each.seconds}
        return [
            (entry.name, entry.median / twin.median)
            for entry in timed.values()
            if (twin := timed.get((entry.twin or "", entry.layout)))
        ]


def _meets(entry: Entry, bar: Entry, target: Target) -> bool:
    if entry.working_bytes is None or bar.working_bytes is None:
        return False
    if target.tile_seconds:
        return entry.tile_seconds < target.tile_seconds
    if target.extra_bytes:
        return entry.working_bytes <= bar.working_bytes + target.extra_bytes
    small = entry.working_bytes * (target.memory_parts or 0) <= bar.working_bytes
    if target.working_ratio:
        small &= entry.working_bytes <= target.working_ratio * bar.working_bytes
    if target.device_parts:
        if not entry.plans:
            return False
        small &= entry.plans.peak_device_bytes * target.device_parts <= bar.working_bytes
    if target.device_ratio:
        if not (entry.plans and bar.plans):
            return False
        small &= entry.plans.peak_device_bytes <= target.device_ratio * bar.plans.peak_device_bytes
    return small and entry.median / bar.median <= target.ratio


def load(path: Path, setup: str) -> dict[str, Row]:
    """The rows that an earlier run saved, unless it had another machine or method."""
    saved = json.loads(path.read_text()) if path.exists() else {}
    usable = (saved.get("format"), saved.get("setup")) == (FORMAT, setup)
    return {row["name"]: _row(row) for row in saved["rows"]} if usable else {}


def _row(saved: dict[str, Any]) -> Row:
    del saved["verdicts"]
    saved["targets"] = [Target(**target) for target in saved["targets"]]
    saved["entries"] = [
        Entry(**entry | {"plans": entry["plans"] and Plans(**entry["plans"])})
        for entry in saved["entries"]
    ]
    return Row(**saved)


def save(path: Path, setup: str, rows: dict[str, Row]) -> None:
    listed = [asdict(row) | {"verdicts": row.verdicts} for row in rows.values()]
    saved = {"format": FORMAT, "setup": setup, "rows": listed}
    path.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted run must leave a file that can be resumed from.
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(saved, indent=1) + "\n")
    partial.replace(path)
