"""The figures as Markdown, padded so that it also reads on a terminal."""

from collections.abc import Sequence
from pathlib import Path

from bench.results import Entry, Row


def details(row: Row) -> str:
    header = ["Entrant", "Layout", "Median", "Spread", "Ratio", "Working memory", "Error"]
    table = _table(header, [_entry_cells(row, entry) for entry in row.entries])
    return f"**{row.name}**: {row.description}; budget {_mebibytes(row.budget_bytes)}\n\n{table}"


def summary(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(e.name for row in rows for e in row.entries if e.role != "bar"))
    header = ["Row", "Bar", "Its layout", *names, "Target"]
    body = [
        [
            row.name,
            _seconds(row.bar) if row.bar else "none",
            row.bar.layout if row.bar else "",
            *(_ratios(row, name) for name in names),
            f"{row.target_ratio:g}x: {row.verdict}",
        ]
        for row in rows
    ]
    note = "Ratios are to the bar's time: on tensors in its layout and, in brackets, in the other."
    return f"{_table(header, body)}\n\n{note}"


def record(page: Path, key: str, text: str) -> None:
    """Replaces the page's section of that key, or adds it at the end."""
    begin, end = f"<!-- begin {key} -->", f"<!-- end {key} -->"
    before, _, rest = page.read_text().partition(begin)
    after = rest.partition(end)[2] or "\n"
    page.write_text(f"{before.rstrip()}\n\n{begin}\n{text}\n{end}{after}")


def _entry_cells(row: Row, entry: Entry) -> list[str]:
    if entry.working_bytes is None:
        why = "over a minute" if entry.too_slow else "does not fit"
        return [entry.name, entry.layout, why, "", "", "", ""]
    error = f"{max(entry.errors.values()):.0e}" if entry.errors else ""
    return [
        entry.name,
        entry.layout,
        _seconds(entry),
        f"{entry.spread:.0%}",
        _ratio(row, entry),
        _mebibytes(entry.working_bytes),
        f"{error} WRONG" if entry.wrong else error,
    ]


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


def _seconds(entry: Entry) -> str:
    return f"{entry.median:.2f} s" if entry.median >= 1 else f"{1000 * entry.median:.1f} ms"


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


def _table(header: list[str], body: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
