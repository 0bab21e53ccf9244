"""Remembers how much memory calls would take untiled, so that those that fit skip the recorder."""

from collections.abc import Hashable
from typing import Any

import torch

from tilespill._torch import nested

REMEMBERED = 32

_PLAIN = (bool, int, float, str, type(None))


class Signature:
    """A call needs no more than one of the same `kind` whose `sizes` are all as large."""

    def __init__(self, arguments: Any, *state: Hashable) -> None:
        tensors = nested.collect(arguments, torch.Tensor)
        self.sizes = tuple(size for tensor in tensors for size in tensor.shape)
        self.kind = (
            *state,
            torch.is_grad_enabled(),
            *((tensor.ndim, tensor.dtype) for tensor in tensors),
            *nested.collect(arguments, _PLAIN),
        )
        # Nothing is known of the size of another object, such as a sparse tensor or an array.
        others = nested.collect(arguments, _Opaque)
        self.is_complete = bool(tensors) and not others


class _OpaqueMeta(type):
    def __instancecheck__(cls, value: Any) -> bool:
        known = (*_PLAIN, torch.Tensor, torch.dtype, torch.device, list, tuple, dict)
        return not isinstance(value, known) and not hasattr(type(value), "__dataclass_fields__")


class _Opaque(metaclass=_OpaqueMeta):
    """Whatever is neither a tensor, a plain value nor a container."""


class Fitting:
    def __init__(self) -> None:
        self._known: list[tuple[Signature, float]] = []

    def need_bytes(self, call: Signature) -> float:
        """An upper estimate; infinite if there is none."""
        return min(
            (need for seen, need in self._known if _covers(seen, call)), default=float("inf")
        )

    def learn(self, call: Signature, need_bytes: float) -> None:
        if call.is_complete and need_bytes < self.need_bytes(call):
            self._known = [*self._known[1 - REMEMBERED :], (call, need_bytes)]


def _covers(seen: Signature, call: Signature) -> bool:
    return (
        call.is_complete
        and seen.kind == call.kind
        and all(size <= most for size, most in zip(call.sizes, seen.sizes, strict=True))
    )
