"""Estimates the memory that a call would take in PyTorch."""

import weakref

import torch


class Tally:
    """With gradients on, every result is taken to be saved. Otherwise it counts while held."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[weakref.ref[object], int]] = {}
        self._now = 0.0
        self._peak = 0.0
        self._largest = 0.0

    def add(self, owner: object, size: float) -> None:
        self._now += size
        self._peak = max(self._peak, self._now)
        self.allow_for(size)
        if not torch.is_grad_enabled() and size < float("inf"):
            key = id(owner)
            self._held[key] = weakref.ref(owner, lambda _: self._drop(key)), int(size)

    def allow_for(self, size: float) -> None:
        """A temporary, such as the gradient of an operand."""
        self._largest = max(self._largest, size)

    def _drop(self, key: int) -> None:
        self._now -= self._held.pop(key, (None, 0))[1]

    def close(self) -> None:
        self._held.clear()

    @property
    def need_bytes(self) -> float:
        """A kernel's workspace, or a layer's two gradients, come on top."""
        return self._peak + 2 * self._largest
