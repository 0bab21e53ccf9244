"""PyTorch's side of a GPU: its allocator and its switches."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class Lender:
    """Lends a context its arenas from PyTorch's caching allocator."""

    def __init__(self) -> None:
        self.ordinals: list[int] = []  # Of the context's devices.
        self._lent: dict[int, torch.Tensor] = {}

    def callbacks(self) -> dict[str, Any]:
        return {
            "allocate": self._allocate,
            "release": self._release,
            "idle_bytes": lambda device: idle_bytes(self.ordinals[device]) if self.ordinals else 0,
        }

    def _allocate(self, device: int, size: int) -> int | None:
        try:
            block = torch.empty(size, dtype=torch.uint8, device=f"cuda:{self.ordinals[device]}")
        except torch.cuda.OutOfMemoryError:
            return None
        self._lent[block.data_ptr()] = block
        return int(block.data_ptr())

    def _release(self, device: int, address: int, size: int) -> None:
        del self._lent[address]


def idle_bytes(ordinal: int) -> int:
    """What the allocator's cache holds, which looks taken to the driver."""
    stats = torch.cuda.memory_stats_as_nested_dict(ordinal)
    if not stats:
        return 0
    return int(stats["reserved_bytes"]["all"]["current"] - stats["active_bytes"]["all"]["current"])


def free_bytes(device: torch.device) -> int:
    return int(torch.cuda.mem_get_info(device)[0]) + idle_bytes(device.index)


def own_gpu(device: torch.device) -> str | None:
    """The one GPU to use, if the node's others belong to other processes of the job."""
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if not distributed and "LOCAL_RANK" not in os.environ:
        return None
    return str(device) if device.type == "cuda" else "cpu"


def allows_tf32(product: str) -> bool:
    """PyTorch's switch for "conv" or "matmul"."""
    backends = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return bool((backends.cudnn if product == "conv" else backends.cuda.matmul).allow_tf32)
    # The older switches set these too, but refuse to be read once these have been set.
    owner = backends.cudnn.conv if product == "conv" else backends.cuda.matmul
    return bool(owner.fp32_precision == "tf32")


@contextmanager
def without_tf32() -> Iterator[None]:
    backends = torch.backends
    switches: list[tuple[Any, str, object]]
    switches = [(backends.cudnn, "allow_tf32", False), (backends.cuda.matmul, "allow_tf32", False)]
    if hasattr(backends, "fp32_precision"):
        owners = backends.cudnn.conv, backends.cuda.matmul
        switches = [(owner, "fp32_precision", "ieee") for owner in owners]
    before = [getattr(owner, name) for owner, name, _ in switches]
    try:
        for switch in switches:
            setattr(*switch)
        yield
    finally:
        for (owner, name, _), value in zip(switches, before, strict=True):
            setattr(owner, name, value)


def is_deterministic() -> bool:
    return bool(torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic)
