"""One table of every target, with its figure and verdict, from the rows that have results."""

import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bench import tables
from bench.results import TWIN_RATIO, Entry, Row
from bench.workload import Target, Workload

HEADER = ["Work", "Rows", "Target", "Measured", "Of the peak", "Verdict"]
NOT_RUN = "not run"
MIB = 1 << 20


@dataclass
class _Group:
    """Rows with the same subject and target."""

    subject: str
    target: Target
    workloads: list[Workload] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # Of those that ran.


def table(workloads: Collection[Workload], rows: Mapping[str, Row]) -> str:
    note = "Ratios are to the bar's time, unless the target names another peer."
    text = tables.markdown(HEADER, lines(workloads, rows))
    return "\n".join([text, "", note, *builds(workloads, rows)])


def builds(workloads: Iterable[Workload], rows: Mapping[str, Row]) -> list[str]:
    """A sentence for each build of the library, with the families of the rows that it ran."""
    families: dict[str, dict[str, None]] = {}
    for workload in workloads:
        if row := rows.get(workload.name):
            families.setdefault(row.build, {})[workload.family] = None
    return [f"Build {build} ran {', '.join(names)}." for build, names in families.items()]


def lines(workloads: Iterable[Workload], rows: Mapping[str, Row]) -> list[list[str]]:
    groups: dict[tuple[str, str], _Group] = {}
    for workload in workloads:
        row = rows.get(workload.name)
        for target in row.targets if row else workload.targets():
            key = workload.subject, str(target)
            group = groups.setdefault(key, _Group(workload.subject, target))
            group.workloads.append(workload)
            group.rows += [row] if row else []
    found = []
    for group in groups.values():
        if group.target.mean_ratio:
            found.append(_mean_line(group, group.target.mean_ratio))
        found.append(_line(group))
    return [*found, _binding_line(rows.values())]


def _line(group: _Group) -> list[str]:
    target, several = group.target, len(group.workloads) > 1
    judged = _judged(group)
    figure = ""
    if judged:
        row, entry, bar = max(judged, key=lambda each: _badness(target, *each))
        figure = _figure(target, entry, bar) + (f" at worst ({row.name})" if several else "")
    verdict = _verdict(group, [row.verdict(target) for row in group.rows])
    wanted = f"{target} for each" if several else str(target)
    return [group.subject, _names(group), wanted, figure, _of_peak(group), verdict]


def _mean_line(group: _Group, limit: float) -> list[str]:
    ratios = [entry.median / bar.median for _, entry, bar in _judged(group)]
    mean = statistics.geometric_mean(ratios) if ratios else None
    # One row's miss does not decide the mean, but a row with no figure leaves it without meaning.
    target = group.target
    verdicts = [row.verdict(target) for row in group.rows if row.wrong or not row.judged(target)]
    if mean and len(ratios) == len(group.workloads):
        verdicts.append("holds" if mean <= limit else "missed")
    figure = f"{mean:.3g}x" if mean else ""
    wanted = f"{limit:g}x, geometric mean"
    return [group.subject, _names(group), wanted, figure, "", _verdict(group, verdicts)]


def _binding_line(rows: Iterable[Row]) -> list[str]:
    start = ["`tile` beside the C API", "those run", f"{TWIN_RATIO:g}x for each"]
    twins = [(ratio, row) for row in rows for _, ratio in row.twin_ratios()]
    if not twins:
        return [*start, "", "", NOT_RUN]
    ratio, worst = max(twins, key=lambda twin: twin[0])
    verdict = "holds" if ratio <= TWIN_RATIO else "missed"
    verdict = "WRONG RESULT" if any(row.wrong for _, row in twins) else verdict
    return [*start, f"{ratio:.3g}x at worst ({worst.name})", "", verdict]


def _judged(group: _Group) -> list[tuple[Row, Entry, Entry]]:
    """Each row that has a figure, with its entrant and the one that it is compared with."""
    found = ((row, row.judged(group.target), row.bar_for(group.target)) for row in group.rows)
    return [(row, entry, bar) for row, entry, bar in found if entry and bar]


def _badness(target: Target, row: Row, entry: Entry, bar: Entry) -> tuple[bool, float]:
    time = entry.tile_seconds if target.tile_seconds else entry.median / bar.median
    return row.verdict(target) != "holds", time


def _verdict(group: _Group, verdicts: Sequence[str]) -> str:
    if not group.rows:
        return NOT_RUN
    if bad := next((each for each in ("WRONG RESULT", "missed", "no bar") if each in verdicts), ""):
        return bad
    absent = len(group.workloads) - len(group.rows)
    return f"{absent} of {len(group.workloads)} {NOT_RUN}" if absent else "holds"


def _names(group: _Group) -> str:
    if len(group.workloads) == 1:
        return group.workloads[0].name
    return f"{len(group.workloads)} of {group.workloads[0].family}"


def _figure(target: Target, entry: Entry, bar: Entry) -> str:
    """What the target limits, in its order."""
    ours, theirs = entry.working_bytes or 0, bar.working_bytes or 0
    if target.tile_seconds:
        return f"{1e6 * entry.tile_seconds:.3g} microseconds a tile"
    if target.extra_bytes:
        return f"the bar's memory and {(ours - theirs) / MIB:.0f} MiB"
    text = f"{entry.median / bar.median:.3g}x"
    if target.memory_parts:
        text += f" in 1/{_quotient(theirs, ours)} of the memory"
    if target.device_parts and entry.plans:
        text += f" with 1/{_quotient(theirs, entry.plans.peak_device_bytes)} on the device"
    if target.working_ratio:
        text += f", working memory {_quotient(ours, theirs)}x"
    if target.device_ratio and entry.plans and bar.plans:
        peaks = entry.plans.peak_device_bytes, bar.plans.peak_device_bytes
        text += f", device memory {_quotient(*peaks)}x"
    if entry.plans and entry.plans.peak_disk_bytes:
        text += f"; {entry.plans.peak_disk_bytes / MIB:.0f} MiB on disk"
    return text


def _quotient(size: int, other: int) -> str:
    return f"{size / max(other, 1):.4g}"


def _of_peak(group: _Group) -> str:
    shares = [row.share_of_peak(entry) for row, entry, _ in _judged(group) if row.least_seconds]
    ends = [f"{end(shares):.0%}" for end in (min, max) if shares]
    return " to ".join(dict.fromkeys(ends))
