"""Draws time against working memory, a panel for each row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from bench.results import Entry, Row

MIB = 1 << 20
_COLOURS = {"bar": "#444444", "peer": "#d55e00", "tilespill": "#0072b2"}
_MARKERS = "osD^vP<>X"


def draw(path: Path, title: str, rows: Sequence[Row]) -> None:
    figure = Figure(figsize=(max(7.0, 4.2 * len(rows)), 4.8), layout="constrained")
    labels = list(dict.fromkeys(_label(entry) for row in rows for entry in row.entries))
    marks: dict[str, Any] = {}
    for panel, row in zip(figure.subplots(1, len(rows), squeeze=False)[0], rows, strict=True):
        for entry in row.entries:
            if entry.seconds:
                marker = _MARKERS[labels.index(_label(entry)) % len(_MARKERS)]
                marks[_label(entry)] = _draw_entry(panel, entry, marker)
        _draw_targets(panel, row)
        _draw_axes(panel, row)
    figure.suptitle(title, fontsize="small", wrap=True)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=4, fontsize="small")
    # The same figures must give the same file, and its text should be searchable.
    with matplotlib.rc_context({"svg.hashsalt": "tilespill", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def _label(entry: Entry) -> str:
    return f"{entry.name}, {entry.layout}" if entry.role == "bar" else entry.name


def _draw_entry(panel: Any, entry: Entry, marker: str) -> Any:
    """The median, with a line from the fastest run to the slowest."""
    mebibytes = max(1.0, (entry.working_bytes or 0) / MIB)
    colour = _COLOURS[entry.role]
    panel.vlines(mebibytes, min(entry.seconds), max(entry.seconds), color=colour, linewidth=1)
    return panel.plot(mebibytes, entry.median, marker, color=colour, markerfacecolor="white")[0]


def _draw_targets(panel: Any, row: Row) -> None:
    if not row.bar:
        return
    for target in (each for each in row.targets if not each.against):
        seconds = target.ratio * row.bar.median
        style = {"color": "#999999", "linestyle": ":", "linewidth": 1}
        panel.axhline(seconds, **style)
        if target.memory_parts and row.bar.working_bytes:
            panel.vlines(row.bar.working_bytes / target.memory_parts / MIB, 0, seconds, **style)
        where = panel.get_yaxis_transform()
        panel.text(0.02, seconds, str(target), transform=where, va="bottom", size=8)


def _draw_axes(panel: Any, row: Row) -> None:
    panel.set(title=row.name, xlabel="peak working memory (MiB)", ylabel="seconds a step")
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set_ylim(0, 1.08 * panel.get_ylim()[1])
    panel.grid(alpha=0.25)
