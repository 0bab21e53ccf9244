"""Times tilespill beside its peers. It fails on a wrong result, and reports a missed target."""

import argparse
import os
import sys
from pathlib import Path

import torch

from bench import (
    convolutions,
    deformable,
    dense_growth,
    fpn,
    machine,
    memory,
    models,
    plot,
    results,
    scheduler,
    simulated,
    slide,
    sparse_scans,
    sparse_terrain,
    sparse_unet,
    tables,
    targets,
    windows,
)
from bench.measure import measure
from bench.results import Row
from bench.workload import SHRINK, Settings, Workload

WORKLOADS: dict[str, Workload] = {
    workload.name: workload
    for workload in (
        *convolutions.ROWS,
        *deformable.ROWS,
        *fpn.ROWS,
        *slide.ROWS,
        *models.ROWS,
        *sparse_scans.ROWS,
        *sparse_terrain.ROWS,
        *dense_growth.ROWS,
        *scheduler.ROWS,
        *simulated.ROWS,
        *sparse_unet.ROWS,
        *windows.ROWS,
    )
}
FAMILIES = {
    family: [name for name, workload in WORKLOADS.items() if workload.family == family]
    for family in dict.fromkeys(workload.family for workload in WORKLOADS.values())
}


def row_names(text: str) -> list[str]:
    """A family's name stands for its rows."""
    words = text.replace(",", " ").split()
    names = [name for word in words for name in FAMILIES.get(word, [word])]
    if not names or set(names) - set(WORKLOADS):
        raise argparse.ArgumentTypeError(f"the rows are {', '.join(FAMILIES | WORKLOADS)}")
    return list(dict.fromkeys(names))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--size", choices=SHRINK, default="reduced")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", type=row_names, help="as in stem,volume")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each entrant")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for all")
    parser.add_argument(
        "--output-dir", type=Path, default=Path("build"), help="gets JSON and plots"
    )
    parser.add_argument("--resume", action="store_true", help="skip rows that this build ran")
    parser.add_argument("--record", type=Path, metavar="PAGE", help="write the tables into it")
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.threads) < 1:
        parser.error("--repeats and --threads must be at least 1")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU that PyTorch can use")
    if not arguments.rows:
        full = arguments.size == "full"
        arguments.rows = [name for name, each in WORKLOADS.items() if full or not each.lengthy]
    if arguments.device != "cuda":
        arguments.rows = [name for name in arguments.rows if not WORKLOADS[name].tf32]
    if not arguments.rows:
        parser.error("rows in TF32 need --device cuda")
    return arguments


def draw(folder: Path, family: str, settings: Settings, setup: str, rows: list[Row]) -> Path | None:
    if not WORKLOADS[rows[0].name].plotted:
        return None
    path = folder / f"bench-{settings.device}-{settings.size}-{family}.svg"
    plot.draw(path, f"{settings.size.capitalize()} sizes on {setup}", rows)
    return path


def summary(rows: list[Row]) -> str:
    return tables.compact(rows) if WORKLOADS[rows[0].name].compact else tables.summary(rows)


def runnable(names: list[str], settings: Settings) -> list[str]:
    """Says which families are left out, and why."""
    reasons = {name: WORKLOADS[name].left_out(settings) for name in names}
    for family, reason in dict.fromkeys((WORKLOADS[name].family, reasons[name]) for name in names):
        if reason:
            print(f"The {family} rows are left out: {reason}.\n")
    return [name for name in names if not reasons[name]]


def record(page: Path, family: str, settings: Settings, setup: str, rows: list[Row]) -> None:
    title = f"### {settings.device.upper()}, {settings.size} sizes: {family}"
    command = f"`make bench BENCH={settings.size} BENCH_DEVICE={settings.device} ROWS={family}`"
    builds = " and ".join(dict.fromkeys(row.build for row in rows))
    parts = [title, f"{command} on {setup}; build {builds}.", summary(rows)]
    if picture := draw(page.parent, family, settings, setup, rows):
        parts.append(f"![Time against peak working memory]({picture.name})")
    if not WORKLOADS[rows[0].name].compact:
        parts += map(tables.details, rows)
    tables.record(page, f"{settings.device} {settings.size} {family}", "\n\n".join(parts))


def record_targets(page: Path, settings: Settings, setup: str, table: str) -> None:
    title = f"### {settings.device.upper()}, {settings.size} sizes: targets"
    command = f"`make bench BENCH={settings.size} BENCH_DEVICE={settings.device}`"
    text = f"{title}\n\n{command} on {setup}.\n\n{table}"
    tables.record(page, f"{settings.device} {settings.size} targets", text, first=True)


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(arguments.size, arguments.device, arguments.threads, arguments.repeats)
    for variable in ("TILESPILL_TRACE", "TILESPILL_CHECK_PLANS", "TILESPILL_HOST_MEMORY"):
        os.environ.pop(variable, None)
    setup, build = machine.describe(settings), machine.library_build()
    path = arguments.output_dir / f"bench-{settings.device}-{settings.size}.json"
    rows = results.load(path, setup)

    print(f"{settings.size.capitalize()} sizes on {setup}.\n", flush=True)
    arguments.rows = runnable(arguments.rows, settings)
    for name in arguments.rows:
        if not (arguments.resume and name in rows and rows[name].build == build):
            rows[name] = WORKLOADS[name].own_row(settings) or measure(WORKLOADS[name], settings)
            rows[name].build = build
            results.save(path, setup, rows)
            memory.release_freed_memory()
        print(tables.details(rows[name]), end="\n\n", flush=True)

    for family, names in FAMILIES.items():
        if chosen := [rows[name] for name in names if name in arguments.rows]:
            print(summary(chosen), end="\n\n")
            known = [rows[name] for name in names if name in rows]
            if picture := draw(arguments.output_dir, family, settings, setup, known):
                print(f"Time against memory is drawn in {picture}.")
            if arguments.record:
                record(arguments.record, family, settings, setup, known)

    table = targets.table(WORKLOADS.values(), rows)
    caveat = "" if settings.size == "full" else ", which are set for the full sizes"
    print(f"The targets{caveat}:\n\n{table}\n")
    if arguments.record:
        record_targets(arguments.record, settings, setup, table)
    print(f"Every figure is in {path}.")
    return int(any(rows[name].wrong for name in arguments.rows))


if __name__ == "__main__":
    sys.exit(main())
