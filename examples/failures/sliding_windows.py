"""5 GB of skeletons took over 100 GB of RAM, and the job was killed.

Each of 4 ranks loaded every recording and built a record for every window of 300 frames. Each then
forked 8 workers, and a worker copies the page of every Python object that it touches. The cure is
`with_tilespill`: one mapped copy for the node, and windows that are computed when asked for.
"""

import argparse
import itertools
import multiprocessing
import sys
import tempfile
import tracemalloc
import warnings
import zlib
from pathlib import Path

import numpy as np
import torch

import tilespill.data

WINDOW, AHEAD = 300, 8
SIZES = {  # Recordings, ranks, each one's workers, the batch.
    "small": (24, 2, 2, 8),
    "full": (2800, 4, 8, 128),
}


def generated(count):
    """Recordings of unequal length, (frames, joints, xyz, people); some are too short to use."""
    rng = np.random.default_rng(0)
    for frames in rng.integers(100, 5900, count):
        yield rng.random((frames, 25, 3, 2), np.float32)


def labels_of(recording):
    return np.arange(len(recording)) // 50 % 60


class UsualWay(torch.utils.data.Dataset):
    def __init__(self, recordings):
        self.records = []
        for recording in recordings:
            labels = labels_of(recording)
            for first in range(len(recording) - WINDOW - AHEAD + 1):
                window = recording[first : first + WINDOW + AHEAD]
                self.records.append({"window": window, "label": labels[first + WINDOW - 1]})

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.records[index]
        return np.moveaxis(record["window"], 2, 0).copy(), record["label"]


def with_tilespill(load, folder):
    """Every rank calls this. One of them loads and writes, and the others wait for it."""
    store = tilespill.data.pack(
        lambda: (np.moveaxis(r, 2, 0) for r in load()), folder / "x", axis=1
    )
    labels = tilespill.data.pack(lambda: (labels_of(r) for r in load()), folder / "y")
    return tilespill.data.Windows(store, WINDOW + AHEAD, labels=labels, label_at=WINDOW - 1)


def memory_of(process):
    """The proportional set size, which counts a page that several processes share once in all."""
    summary = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return 1024 * int(summary.partition("\nPss:")[2].split()[0])


def run_ranks(make_dataset, ranks, workers, batch):
    """Returns the memory that the ranks and their workers add to this process's."""
    fork = multiprocessing.get_context("fork")
    together, total = fork.Barrier(ranks + 1, timeout=600), fork.Value("q")

    def count_memory(*processes):
        together.wait()
        with total.get_lock():
            total.value += sum(map(memory_of, processes))
        together.wait()

    def rank():
        try:
            dataset = make_dataset()
            loader = torch.utils.data.DataLoader(
                dataset,
                batch,
                sampler=torch.utils.data.RandomSampler(dataset, True, 4 * workers * batch),
                num_workers=workers,
                multiprocessing_context=fork,
                persistent_workers=True,
            )
            for _windows, _labels in loader:
                pass  # A training step goes here.
            count_memory(multiprocessing.current_process(), *multiprocessing.active_children())
        except BaseException:
            together.abort()
            raise

    before = memory_of(multiprocessing.current_process())
    processes = [fork.Process(target=rank) for _ in range(ranks)]
    for process in processes:
        process.start()
    count_memory(multiprocessing.current_process())
    for process in processes:
        process.join()
    return total.value - before


def digests(dataset, indices):
    items = [[np.asarray(part) for part in dataset[index]] for index in indices]
    return [(window.shape, zlib.crc32(window), int(label)) for window, label in items]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument(
        "--data", type=Path, help="a folder of (frames, joints, xyz, ...) .npy files"
    )
    arguments = parser.parse_args()
    count, ranks, workers, batch = SIZES[arguments.size]
    files = arguments.data and sorted(arguments.data.glob("*.npy"))
    if arguments.data and not (files and all(tilespill.data.shared(f).ndim >= 3 for f in files)):
        parser.error(f"{arguments.data} is not a folder of (frames, joints, xyz, ...) .npy files")
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")  # More workers than cores.

    def load():
        return map(np.load, files) if files else generated(count)

    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory.
        if not len(with_tilespill(load, Path(folder))):
            parser.error(f"no recording has the {WINDOW + AHEAD} frames of a window")
        ours = run_ranks(lambda: with_tilespill(load, Path(folder)), ranks, workers, batch)
        windows = with_tilespill(load, Path(folder))
        data_bytes = tilespill.data.Store(Path(folder) / "x").nbytes

    sample = list(itertools.islice((r for r in load() if len(r) >= WINDOW + AHEAD), 24))
    tracemalloc.start()
    usual = UsualWay(sample)
    record_bytes = tracemalloc.get_traced_memory()[0] / len(usual)
    tracemalloc.stop()
    indices = np.linspace(0, len(usual) - 1, 500, dtype=int)
    agree = digests(windows, indices) == digests(usual, indices)
    del usual, sample

    theirs = ranks * (data_bytes + (1 + workers) * len(windows) * record_bytes)
    how = f"computed for a whole epoch, from records of {record_bytes:.0f} bytes"
    if theirs < 2e9:
        theirs, how = run_ranks(lambda: UsualWay(load()), ranks, workers, batch), "measured"

    print(f"{data_bytes / 1e9:.3f} GB of recordings, {len(windows):,} windows, ", end="")
    print(f"{ranks} ranks x {workers} workers, batches of {batch}")
    print(f"the usual way: {theirs / 1e9:8.3f} GB ({how})")
    print(f"tilespill:     {ours / 1e9:8.3f} GB (measured)")
    print("The windows and their labels", "agree." if agree else "DIFFER.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
