"""What a tiled call did, as figures and as text."""

import json
from typing import Any

from tilespill._journal import Journal

SHOWN_STAGES = 12


class Report:
    """One call of a tiled module, and its backward passes so far. `print` it, or use `to_dict`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def to_dict(self) -> dict[str, Any]:
        """docs/reports.md lists the keys."""
        journal = self._journal
        passes = [{"pass": title, **json.loads(text)} for title, text in journal.passes]
        is_known = journal.need_bytes is not None and journal.need_bytes < float("inf")
        figures: dict[str, Any] = {
            "predicted": journal.predicted,
            "fits": journal.fits,
            "budget_bytes": journal.budget_bytes,
            "untiled_need_bytes": int(journal.need_bytes or 0) if is_known else None,
        }
        for key in ("peak_device_bytes", "peak_host_bytes", "peak_disk_bytes"):
            figures[key] = max((each[key] for each in passes), default=0)
        for key in (
            *("tiles", "bytes_to_device", "bytes_from_device", "bytes_sent"),
            *("plan_seconds", "run_seconds", "predicted_seconds"),
        ):
            figures[key] = sum(each[key] for each in passes)
        untiled = [] if journal.fits else journal.untiled.values()
        return figures | {
            "untiled": sorted(map(dict, untiled), key=lambda entry: -entry["bytes"]),
            "outputs_on_host": [dict(each) for each in journal.on_host],
            "passes": passes,
        }

    def __str__(self) -> str:
        figures = self.to_dict()
        lines = [self._verdict(figures)]
        if figures["passes"]:
            lines += _totals(figures)
        for each in figures["passes"]:
            lines += _stages(each)
        for each in figures["untiled"]:
            times = f", {each['calls']} times" if each["calls"] > 1 else ""
            lines.append(
                f"Untiled: {each['operation']}{times}, with a tensor of "
                f"{_size_text(each['bytes'])}: {each['reason']}"
            )
        for each in figures["outputs_on_host"]:
            lines.append(
                f"On the host: an output of {_shape_text(each['shape'])}, since its "
                f"{_size_text(each['bytes'])} do not fit on the device"
            )
        return "\n".join(lines)

    __repr__ = __str__

    def _verdict(self, figures: dict[str, Any]) -> str:
        if not figures["budget_bytes"]:
            return "No tiled call has been made."
        need, budget = figures["untiled_need_bytes"], _size_text(figures["budget_bytes"])
        estimate = f"Untiled, the call needs about {_size_text(need)}. " if need else ""
        if figures["fits"]:
            return f"{estimate}That fits the budget of {budget}, so PyTorch runs it as it is."
        return f"{estimate}The budget is {budget}."


def _totals(figures: dict[str, Any]) -> list[str]:
    passes = figures["passes"]
    if passes[0]["simulated"]:
        time = f"{figures['run_seconds']:.3g} s, simulated"
    elif figures["predicted"]:
        time = f"about {figures['predicted_seconds']:.2g} s, by the cost model"
    else:
        time = f"{figures['run_seconds']:.3g} s, after {figures['plan_seconds']:.2g} s of planning"
    busiest = max((d for each in passes for d in each["devices"]), key=lambda d: d["peak_bytes"])
    fullest = max(passes, key=lambda each: each["peak_host_bytes"])
    tags = dict(fullest["host"]["peak_bytes_by_tag"])
    tags["staging"] = sum(each["staging_bytes"] for each in fullest["devices"])
    return [
        f"  devices      {', '.join(each['name'] for each in passes[0]['devices'])}",
        f"  tiles        {figures['tiles']:,}",
        f"  time         {time}",
        f"  device peak  {_size_text(busiest['peak_bytes'])}{_tags(busiest['peak_bytes_by_tag'])}",
        f"  host peak    {_size_text(figures['peak_host_bytes'])}{_tags(tags)}",
        f"  disk peak    {_size_text(figures['peak_disk_bytes'])}",
        f"  moved        {_size_text(figures['bytes_to_device'])} in, "
        f"{_size_text(figures['bytes_from_device'])} out",
    ]


def _stages(figures: dict[str, Any]) -> list[str]:
    stages = figures["stages"]
    shown = sorted(stages, key=lambda stage: -stage["predicted_seconds"])[:SHOWN_STAGES]
    some = f", of which the {len(shown)} longest are" if len(shown) < len(stages) else ""
    lines = [f"{figures['pass'].capitalize()}: {len(stages)} stage{'s' * (len(stages) != 1)}{some}"]
    for stage in (each for each in stages if any(each is other for other in shown)):
        label = " ".join(filter(None, (stage["label"], stage["name"])))
        lines.append(
            f"  {label[:44]:44}  {_shape_text(stage['shape']):>20} in {stage['tiles']:,} "
            f"of {_shape_text(stage['tile'])}"
        )
    return lines


def _tags(by_tag: dict[str, int]) -> str:
    parts = [f"{tag} {_size_text(size)}" for tag, size in by_tag.items() if size]
    return f" ({', '.join(parts)})" if parts else ""


def _shape_text(shape: list[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"


def _size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1024
    return f"{size:.3g} TiB"
