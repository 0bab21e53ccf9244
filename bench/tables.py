"""The figures as Markdown, padded so that it also reads on a terminal."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.results import Entry, Plans, Row

RESULTS_HEADING = "\n## Results\n"


def details(row: Row) -> str:
    header = ["Entrant", "Layout", "Median", "Spread", "Ratio", "Working memory", "Error"]
    body = [_entry_cells(row, entry) for entry in row.entries]
    if row.least_seconds:
        header.append(_peak_heading([row]))
        body = [[*cells, _of_peak(row, e)] for cells, e in zip(body, row.entries, strict=True)]
    table = markdown(header, body)
    title = f"**{row.name}**: {row.description}; budget {_mebibytes(row.budget_bytes)}"
    parts = [title, table]
    if planned := [_plan_cells(entry.name, entry.plans) for entry in row.entries if entry.plans]:
        header = ["Entrant", "Tiles", "Stages recomputed", "Device", "Host", "Disk"]
        parts.append(markdown([*header, "Cold plan", "Cached plan"], planned))
    return "\n\n".join(parts)


def summary(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(e.name for row in rows for e in row.entries if e.role != "bar"))
    header = ["Row", "Bar", "Its layout", *names, "Target"]
    body = [
        [
            row.name,
            duration(row.bar.median) if row.bar else "none",
            row.bar.layout if row.bar else "",
            *(_ratios(row, name) for name in names),
            "; ".join(row.verdicts),
        ]
        for row in rows
    ]
    note = "Ratios are to the bar's time: on tensors in its layout and, in brackets, in the other."
    table = markdown(header, body)
    return (
        f"{table}\n\n{note}" if any(cell.endswith(")") for line in body for cell in line) else table
    )


def compact(rows: Sequence[Row]) -> str:
    """One line a row, in place of a summary and the details."""
    names = [entry.name for entry in max(rows, key=lambda row: len(row.entries)).entries]
    header = ["Row", "Work", "Budget", *names, _peak_heading(rows), "Working MiB", "Target"]
    note = "Each time is a median, with its spread and its ratio to the bar. Lists go by entrant."
    return f"{markdown(header, [_compact_cells(row, names) for row in rows])}\n\n{note}"


def record(page: Path, key: str, text: str, *, first: bool = False) -> None:
    """Replaces the page's section of that key, or adds it: last, or first among the results."""
    begin, end = f"<!-- begin {key} -->", f"<!-- end {key} -->"
    whole = page.read_text()
    before, found, rest = whole.partition(begin)
    after = rest.partition(end)[2] or "\n"
    head = whole.find("<!-- begin ", max(whole.find(RESULTS_HEADING), 0))
    if first and not found and head >= 0:
        before, after = whole[:head], f"\n\n{whole[head:]}"
    page.write_text(f"{before.rstrip()}\n\n{begin}\n{text}\n{end}{after}")


def _entry_cells(row: Row, entry: Entry) -> list[str]:
    if entry.working_bytes is None:
        patience = entry.stopped_after_seconds
        why = "does not fit" if patience is None else f"over {patience:g} s"
        return [entry.name, entry.layout, why, "", "", "", ""]
    error = f"{max(entry.errors.values()):.0e}" if entry.errors else ""
    return [
        entry.name,
        entry.layout,
        duration(entry.median),
        f"{entry.spread:.0%}",
        _ratio(row, entry),
        _mebibytes(entry.working_bytes) + _share(row, entry.working_bytes),
        f"{error} WRONG" if entry.wrong else error,
    ]


def _compact_cells(row: Row, names: list[str]) -> list[str]:
    timings = {entry.name: _timing(row, entry) for entry in row.entries}
    memory = (entry.working_bytes for entry in row.entries)
    return [
        row.name,
        row.description,
        _mebibytes(row.budget_bytes),
        *(timings.get(name, "") for name in names),
        ", ".join(_of_peak(row, entry) for entry in row.entries) if row.least_seconds else "",
        ", ".join("-" if size is None else f"{size / 2**20:.0f}" for size in memory),
        "; ".join(row.verdicts),
    ]


def _timing(row: Row, entry: Entry) -> str:
    if not entry.seconds:
        return _entry_cells(row, entry)[2]
    ratio = "" if entry is row.bar else f", {_ratio(row, entry)}"
    return f"{duration(entry.median)} ({entry.spread:.0%}){ratio}"


def _peak_heading(rows: Sequence[Row]) -> str:
    peaks = {
        "Gflop/s": max(row.peak_flops_per_s for row in rows),
        "GB/s": max(row.peak_bytes_per_s for row in rows),
    }
    named = [f"{rate / 1e9:.0f} {unit}" for unit, rate in peaks.items() if rate]
    return f"Of {' or '.join(named) or 'the peak'}"


def _of_peak(row: Row, entry: Entry) -> str:
    return f"{row.share_of_peak(entry):.0%}" if entry.seconds else "-"


def _plan_cells(name: str, plans: Plans) -> list[str]:
    peaks = plans.peak_device_bytes, plans.peak_host_bytes, plans.peak_disk_bytes
    cached = duration(statistics.median(plans.cached_seconds)) if plans.cached_seconds else "-"
    counts = plans.tiles, plans.recomputed_stages
    return [name, *map(str, counts), *map(_mebibytes, peaks), duration(plans.cold_seconds), cached]


def _share(row: Row, size: int) -> str:
    """Of the bar's working memory, in rows whose budgets follow that."""
    if not (row.bar and row.bar.working_bytes and any(entry.plans for entry in row.entries)):
        return ""
    return f" ({size / row.bar.working_bytes:.1%})"


def _ratios(row: Row, name: str) -> str:
    if not row.bar:
        return ""
    entries = [entry for entry in row.entries if entry.name == name]
    same = [_ratio(row, entry) for entry in entries if entry.layout == row.bar.layout]
    other = [f"({_ratio(row, entry)})" for entry in entries if entry.layout != row.bar.layout]
    return " ".join(same + other)


def _ratio(row: Row, entry: Entry) -> str:
    ratio = row.ratio(entry)
    return "-" if ratio is None else f"{ratio:.2f}x"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{1000 * seconds:.{1 if seconds >= 0.01 else 2}f} ms"


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


def markdown(header: list[str], body: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
