"""Sliding windows over skeleton recordings: the speed of batches, and a whole node's memory."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.node import LENGTH, Job, Node
from bench.results import Entry, Row
from bench.workload import SHRINK, Baseline, Entrant, Role, Settings, Target, Workload
from tilespill import data

DATA_BYTES = 2 * 10**9
FRAME_BYTES = 3 * 25 * 2 * 4
MEMORY_RATIO = 1.15
SPAWNED_BYTES = 500 * 10**6  # A process with PyTorch, and its batches.
# Ranks, the workers of each, the batch, and each rank's batches in a run.
SHAPES = {"full": (4, 8, 128, 32), "reduced": (2, 4, 128, 16), "tiny": (2, 1, 2, 4)}


def recordings(frames: int) -> Iterator[np.ndarray[Any, Any]]:
    rng = np.random.default_rng(0)
    while frames > 0:
        length = min(int(rng.integers(100, 5900)), frames)
        frames -= length
        yield rng.random((3, length, 25, 2), np.float32)


@contextlib.contextmanager
def packed(frames: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield data.pack(recordings(frames), folder, axis=1).path


def alone(job: Job, name: str, role: Role) -> Entry:
    """Other processes that mapped the data would take a part of its size."""
    with contextlib.closing(Node(job)) as node:
        wrong = not node.is_right()
        return Entry(name, "", role, node.proportional_bytes(), [node.seconds()], wrong=wrong)


class _Windows(Workload):
    """Its entrants are several processes each, which `measure` cannot follow."""

    def describe(self, size: str) -> str:
        data_bytes = DATA_BYTES // SHRINK[size]
        return f"{data_bytes / 1e9:.3g} GB, windows of {LENGTH}, batches of {SHAPES[size][2]}"

    def budget_bytes(self, size: str) -> int:
        return int(MEMORY_RATIO * DATA_BYTES / SHRINK[size])

    def frames(self, size: str) -> int:
        return DATA_BYTES // SHRINK[size] // FRAME_BYTES

    def left_out(self, settings: Settings) -> str | None:
        return None if settings.device == "cpu" else "they measure the host"

    def tolerances(self) -> Mapping[str, float]:
        return {}

    def bars(self, settings: Settings) -> list[Entrant]:
        return []

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        return []


class Speed(_Windows):
    """One rank, with all the cores."""

    name = "windows-speed"
    family = "windows"

    def own_row(self, settings: Settings) -> Row:
        *_, batch_size, batches = SHAPES[settings.size]
        cores = settings.threads
        with packed(self.frames(settings.size)) as folder, contextlib.ExitStack() as nodes:
            job = Job("memmap", folder, 1, cores, "fork", batch_size, batches)
            jobs = [job, job._replace(way="windows"), job._replace(way="loader")]
            jobs.append(job._replace(workers=0, start_method=None))
            entries = [
                alone(jobs[0], "DataLoader, memmap", "bar"),
                alone(jobs[1], "DataLoader, Windows", "tilespill"),
                alone(jobs[2], "Loader", "tilespill"),
                alone(jobs[3], "DataLoader, memmap, no workers", "peer"),
            ]
            running = [nodes.enter_context(contextlib.closing(Node(each))) for each in jobs]
            for node, entry in zip(running, entries, strict=True):
                entry.wrong |= not node.is_right()
                entry.seconds.clear()
            for _ in range(settings.repeats):
                for node, entry in zip(running, entries, strict=True):
                    entry.seconds.append(node.seconds())
        description = f"{self.describe(settings.size)}, {job.batches} in a run"
        budget = self.budget_bytes(settings.size)
        return Row(self.name, description, budget, [Target(["Loader"], 0.5)], entries)


@dataclass
class Memory(_Windows):
    """The bar is the same processes with the same batches, from under 1 MB of data."""

    name: str
    start_method: str | None  # Of a DataLoader's workers. None: a Loader.

    family = "windows-memory"
    compact = True

    def own_row(self, settings: Settings) -> Row:
        ranks, workers, batch_size, batches = SHAPES[settings.size]
        job = Job("windows", "", ranks, workers, self.start_method, batch_size, batches)
        job = job if self.start_method else job._replace(way="loader")
        with packed(LENGTH + 2 * ranks * batch_size) as folder:
            entries = [alone(job._replace(folder=folder), "no data", "bar")]
        with packed(self.frames(settings.size)) as folder:
            entries.append(alone(job._replace(folder=folder), "tilespill", "tilespill"))
        kind = f"workers by {self.start_method}" if self.start_method else "threads of a Loader"
        description = f"{self.describe(settings.size)}, {ranks} ranks x {workers} {kind}"
        budget = self.budget_bytes(settings.size)
        target = Target(["tilespill"], 0, extra_bytes=budget)
        return Row(self.name, description, budget, [target], entries)


class SpawnedMemory(Memory):
    """Each worker imports PyTorch for itself, which takes far more than the data."""

    family = "windows-spawn"

    def left_out(self, settings: Settings) -> str | None:
        ranks, workers, *_ = SHAPES[settings.size]
        need = ranks * (1 + workers) * SPAWNED_BYTES + self.budget_bytes(settings.size)
        free = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
        if 1024 * int(free) < need:
            return f"they need {need / 1e9:.0f} GB of free memory"
        return super().left_out(settings)


ROWS: list[Workload] = [
    Speed(),
    Memory("windows-fork", "fork"),
    Memory("windows-threads", None),
    SpawnedMemory("windows-spawn", "spawn"),
]
