"""Times tilespill beside its peers. It fails on a wrong result, and reports a missed target."""

import argparse
import os
import sys
from pathlib import Path

import torch

from bench import convolutions, machine, results, tables
from bench.measure import measure
from bench.workload import SHRINK, Settings, Workload

WORKLOADS: dict[str, Workload] = {workload.name: workload for workload in convolutions.ROWS}


def row_names(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if not names or set(names) - set(WORKLOADS):
        raise argparse.ArgumentTypeError(f"the rows are {', '.join(WORKLOADS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--size", choices=SHRINK, default="reduced")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", type=row_names, default=list(WORKLOADS), help="as in stem,volume")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each entrant")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for all")
    parser.add_argument("--output-dir", type=Path, default=Path("build"), help="gets the JSON")
    parser.add_argument("--resume", action="store_true", help="skip rows that the JSON has")
    parser.add_argument("--record", type=Path, metavar="PAGE", help="write the tables into it")
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.threads) < 1:
        parser.error("--repeats and --threads must be at least 1")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU that PyTorch can use")
    return arguments


def record(page: Path, settings: Settings, setup: str, rows: list[results.Row]) -> None:
    title = f"### {settings.device.upper()}, {settings.size} sizes"
    command = f"`make bench BENCH={settings.size} BENCH_DEVICE={settings.device}`"
    parts = [title, f"{command} on {setup}.", tables.summary(rows), *map(tables.details, rows)]
    tables.record(page, f"{settings.device} {settings.size}", "\n\n".join(parts))


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(arguments.size, arguments.device, arguments.threads, arguments.repeats)
    for variable in ("TILESPILL_TRACE", "TILESPILL_CHECK_PLANS", "TILESPILL_HOST_MEMORY"):
        os.environ.pop(variable, None)
    machine.configure(settings)
    setup = machine.describe(settings)
    path = arguments.output_dir / f"bench-{settings.device}-{settings.size}.json"
    rows = results.load(path, setup)

    print(f"{settings.size.capitalize()} sizes on {setup}.\n", flush=True)
    for name in arguments.rows:
        if not (arguments.resume and name in rows):
            rows[name] = measure(WORKLOADS[name], settings)
            results.save(path, setup, rows)
            torch.cuda.empty_cache()
        print(tables.details(rows[name]), end="\n\n", flush=True)
    chosen = [rows[name] for name in arguments.rows]
    print(f"{tables.summary(chosen)}\nEvery figure is in {path}.")

    if arguments.record:
        record(arguments.record, settings, setup, [rows[n] for n in WORKLOADS if n in rows])
    return int(any(row.wrong for row in chosen))


if __name__ == "__main__":
    sys.exit(main())
