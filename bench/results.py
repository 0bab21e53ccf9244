"""The figures, what they mean for the target, and the JSON file that keeps them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.workload import Role


@dataclass
class Entry:
    name: str
    layout: str
    role: Role
    working_bytes: int | None  # None: it does not fit or is too slow, and was not timed.
    seconds: list[float] = field(default_factory=list)
    errors: dict[str, float] = field(default_factory=dict)
    wrong: bool = False
    too_slow: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        return (max(self.seconds) - min(self.seconds)) / self.median


@dataclass
class Row:
    name: str
    description: str
    budget_bytes: int
    target_ratio: float
    entries: list[Entry]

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
    def verdict(self) -> str:
        if self.wrong:
            return "WRONG RESULT"
        if not self.bar:
            return "no bar"
        judged = (e for e in self.entries if e.role == "judged" and e.layout == self.bar.layout)
        ratio = self.ratio(next(judged))
        return "holds" if ratio is not None and ratio <= self.target_ratio else "missed"


def load(path: Path, setup: str) -> dict[str, Row]:
    """The rows that an earlier run saved, unless it had another machine, build or method."""
    saved = json.loads(path.read_text()) if path.exists() else {}
    rows = {}
    for row in saved["rows"] if saved.get("setup") == setup else []:
        del row["verdict"]
        rows[row["name"]] = Row(**row | {"entries": [Entry(**entry) for entry in row["entries"]]})
    return rows


def save(path: Path, setup: str, rows: dict[str, Row]) -> None:
    saved = {"setup": setup, "rows": [asdict(r) | {"verdict": r.verdict} for r in rows.values()]}
    path.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted run must leave a file that can be resumed from.
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(saved, indent=1) + "\n")
    partial.replace(path)
