"""A node's ranks and workers, reading windows. Each rank is a new process, as from a launcher."""

import itertools
import multiprocessing
import time
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from tilespill import data

LENGTH = 300


class Job(NamedTuple):
    way: Literal["memmap", "windows", "loader"]
    folder: str
    ranks: int
    workers: int  # Each rank's; for a Loader, its threads.
    start_method: str | None
    batch_size: int
    batches: int  # Each rank's, in a run.


class MemmapWindows(torch.utils.data.Dataset):
    """NumPy's slices of the same file. Nothing is copied before a batch is stacked."""

    def __init__(self, folder: str) -> None:
        self.frames = np.load(f"{folder}/frames.npy", mmap_mode="c").view(np.ndarray)
        self.starts = np.load(f"{folder}/starts.npy")
        self.firsts = np.cumsum([0, *np.maximum(np.diff(self.starts) - LENGTH + 1, 0)])

    def __getitem__(self, index: int) -> torch.Tensor:
        sequence = np.searchsorted(self.firsts, index, "right") - 1
        first = self.starts[sequence] + index - self.firsts[sequence]
        return torch.from_numpy(self.frames[first : first + LENGTH].swapaxes(0, 1))


class Node:
    def __init__(self, job: Job) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipes, self._ranks = [], []
        for rank in range(job.ranks):
            ours, theirs = spawn.Pipe()
            self._pipes.append(ours)
            self._ranks.append(spawn.Process(target=_serve, args=(job, rank, theirs)))
            self._ranks[-1].start()
            theirs.close()

    def close(self) -> None:
        for pipe, rank in zip(self._pipes, self._ranks, strict=True):
            if rank.is_alive():
                pipe.send(None)
        for rank in self._ranks:
            rank.join()

    def is_right(self) -> bool:
        """One run, with every window compared with NumPy's."""
        return all(self._ask("check"))

    def seconds(self) -> float:
        start = time.perf_counter()
        self._ask("run")
        return time.perf_counter() - start

    def proportional_bytes(self) -> int:
        """Of all its processes, once they have mapped every page of the data."""
        processes = itertools.chain(*self._ask("map_everything"))
        summaries = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in processes)
        return sum(1024 * int(text.partition("\nPss:")[2].split()[0]) for text in summaries)

    def _ask(self, method: str) -> list[Any]:
        for pipe in self._pipes:
            pipe.send(method)
        return [pipe.recv() for pipe in self._pipes]


class _Rank:
    def __init__(self, job: Job, rank: int) -> None:
        self.job, self.rng = job, np.random.default_rng(rank)
        self.windows = data.Windows(data.Store(job.folder), LENGTH)
        self.indices: list[list[int]] = []
        if job.way == "loader":
            self.loader: Any = data.Loader(
                self.windows,
                job.batch_size,
                shuffle=True,
                rank=rank,
                ranks=job.ranks,
                indices=True,
                threads=job.workers,
            )
        else:
            self.loader = torch.utils.data.DataLoader(
                self.windows if job.way == "windows" else MemmapWindows(job.folder),
                batch_sampler=self.indices,
                num_workers=job.workers,
                multiprocessing_context=job.start_method,
                persistent_workers=job.workers > 0,
            )

    def batches(self) -> Iterator[tuple[torch.Tensor, Any]]:
        job = self.job
        if job.way == "loader":
            # The end of an epoch, so that nothing is gathered outside the timed part.
            first = max(len(self.loader) - job.batches, 0)
            self.loader.set_epoch(int(self.rng.integers(2**62)), first_batch=first)
            yield from self.loader
        else:
            chosen = self.rng.integers(len(self.windows), size=(job.batches, job.batch_size))
            self.indices[:] = chosen.tolist()
            yield from zip(self.loader, self.indices, strict=True)

    def run(self) -> None:
        for _ in self.batches():
            pass

    def check(self) -> bool:
        expected = MemmapWindows(self.job.folder)
        verdicts = [
            np.array_equal(window, expected[int(index)])
            for batch, indices in self.batches()
            for window, index in zip(batch.numpy(), indices, strict=True)
        ]
        return bool(verdicts) and all(verdicts)

    def map_everything(self) -> list[int | None]:
        data.shared(self.job.folder).reshape(-1)[::512].sum()
        processes = [multiprocessing.current_process(), *multiprocessing.active_children()]
        return [process.pid for process in processes]


def _serve(job: Job, number: int, parent: Connection) -> None:
    torch.set_num_threads(1)  # The cores are for the workers.
    warnings.filterwarnings("ignore", "This DataLoader will create")  # More workers than cores.
    rank = _Rank(job, number)
    while method := parent.recv():
        parent.send(getattr(rank, method)())
