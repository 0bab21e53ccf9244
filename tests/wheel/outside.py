"""Runs programs as a user would: away from the checkout, and without make's variables."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USE = Path(__file__).with_name("use.py")

Word = str | Path


def run(*command: Word, **variables: str) -> subprocess.CompletedProcess[str]:
    hidden = ("TILESPILL_", "PYTHONPATH", "MAKE", "MFLAGS")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(hidden)}
    return subprocess.run(
        command, env=environment | variables, cwd="/", text=True, capture_output=True
    )


def output(*command: Word, **variables: str) -> str:
    result = run(*command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def folders_of(library: str, maps: str) -> list[Path]:
    """One entry for each file in /proc/PID/maps that is a copy of `library`."""
    paths = {Path(line[line.index("/") :]) for line in maps.splitlines() if " /" in line}
    copies = [path for path in paths if path.name.startswith((f"{library}.", f"{library}-"))]
    return sorted(path.parent for path in copies)
