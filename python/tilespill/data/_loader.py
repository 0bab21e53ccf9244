"""Batches that threads gather ahead of their use."""

import itertools
import operator
import os
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

from tilespill._native import abi
from tilespill._native.arguments import integer
from tilespill.data._prefetcher import Prefetcher
from tilespill.data._windows import Excerpts, Rows, Windows, has_plain_items
from tilespill.errors import ArgumentError


class Loader:
    """Stands in for a DataLoader with a DistributedSampler, and needs no worker processes.

    Each `for` over it is the next epoch. A batch is a tensor, or a tuple with the labels and, if
    asked for, the items' indices. It stays valid for as long as it is held.

    Args:
        seed: With the epoch it fixes the order, so it must be the same on every rank.
        rank, ranks: By default torch.distributed's, else RANK and WORLD_SIZE, else 0 of 1.
        drop_last: Only batches that are full on every rank.
        uneven: Repeats no item to give the ranks equally many, as an evaluation needs.
        device: For a GPU, batches are gathered in pinned memory and copied on the current stream.
        indices: Ends each batch with its items' indices, which stay on the host.
        prefetch: Batches to have ready; fewer if `host_memory` is short.
        threads: By default one for each core, but at most 4.
        host_memory: The budget for the batches; by default TILESPILL_HOST_MEMORY, or what is free.
    """

    def __init__(
        self,
        dataset: Windows | Rows,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        rank: int | None = None,
        ranks: int | None = None,
        drop_last: bool = False,
        uneven: bool = False,
        device: str | int | torch.device = "cpu",
        indices: bool = False,
        prefetch: int = 2,
        threads: int | None = None,
        host_memory: int | str | None = None,
    ) -> None:
        _check_dataset(dataset)
        self.dataset, self.batch_size = dataset, batch_size
        self.rank, self.ranks = _place(rank, ranks)
        options = abi.LoaderOptions(
            batch_size=integer("batch_size", batch_size, least=1),
            shuffle=bool(shuffle),
            seed=operator.index(seed) % 2**64,
            rank=integer("rank", self.rank, least=0),
            ranks=integer("ranks", self.ranks, least=1),
            drop_last=bool(drop_last),
            uneven=bool(uneven),
            prefetch=integer("prefetch", prefetch, least=1),
            threads=0 if threads is None else integer("threads", threads, least=1),
        )
        self._prefetcher = Prefetcher(dataset, options, _device(device), host_memory)
        self._with_indices = indices
        self._passes = 0
        self.set_epoch(0)

    @property
    def host_bytes(self) -> int:
        return int(self._prefetcher.info.host_bytes)

    @property
    def pinned(self) -> bool:
        """False on the CPU, and where the system has refused."""
        return bool(self._prefetcher.info.pinned)

    def set_epoch(self, epoch: int, *, first_batch: int = 0) -> None:
        """Says where the next `for` starts, as after a checkpoint."""
        self._next = integer("epoch", epoch, least=0), integer("first_batch", first_batch)

    def __len__(self) -> int:
        return int(self._prefetcher.info.batches)

    def __iter__(self) -> Iterator[Any]:
        epoch, first_batch = self._next
        self._prefetcher.start(epoch, first_batch)
        self._next = epoch + 1, 0
        self._passes += 1
        return (self._batch(own) for own in itertools.repeat(self._passes, len(self) - first_batch))

    def _batch(self, own_pass: int) -> Any:
        if own_pass != self._passes:
            raise ArgumentError("the loader has begun another epoch; give each loop its own loader")
        parts = self._prefetcher.next()[: None if self._with_indices else -1]
        return tuple(parts) if len(parts) > 1 else parts[0]

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            "a Loader cannot be pickled; send its dataset, and make one in each rank"
        )


def _check_dataset(dataset: object) -> None:
    if not isinstance(dataset, Excerpts):
        raise ArgumentError(
            f"dataset is a {type(dataset).__name__}; give tilespill.data.Windows or Rows, or use "
            "PyTorch's DataLoader"
        )
    if not has_plain_items(dataset):
        raise ArgumentError(
            f"dataset is a {type(dataset).__name__}, whose own __getitem__ a Loader would not "
            "call; transform the batches instead, or use PyTorch's DataLoader"
        )


def _place(rank: int | None, ranks: int | None) -> tuple[int, int]:
    if rank is not None and ranks is not None:
        return rank, ranks
    if rank is not None or ranks is not None:
        raise ArgumentError(f"rank is {rank} and ranks is {ranks}; give both or neither")
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    own, count = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return (int(own), int(count)) if own.isdecimal() and count.isdecimal() else (0, 1)


def _device(given: str | int | torch.device) -> torch.device:
    try:
        device = torch.device(given)
    except RuntimeError as error:
        raise ArgumentError(f'device is {given!r}; give "cpu" or a GPU, as in "cuda:0"') from error
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda" or not torch.cuda.is_available():
        raise ArgumentError(f'device is {given!r}; give "cpu", or a CUDA GPU that PyTorch can use')
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )
