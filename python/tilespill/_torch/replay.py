"""Runs the recorded calls in PyTorch after all, for work that turns out to fit."""

import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch

from tilespill._torch import nested
from tilespill._torch.lazy import Slot
from tilespill._torch.nodes import Node

Generators: TypeAlias = tuple[torch.Tensor, ...]


class Entry(NamedTuple):
    """In `arguments`, a lazy tensor is its slot, and any other is its input node."""

    func: Callable[..., Any]
    arguments: Any
    results: tuple[Slot, ...]
    has_grad: bool
    autocast: torch.dtype | None
    draws: tuple[Generators, Generators] | None  # The generators before and after, if it drew.


def generators(device: torch.device) -> Generators:
    on_gpu = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return torch.get_rng_state(), *on_gpu


def set_generators(states: Generators, device: torch.device) -> None:
    torch.set_rng_state(states[0])
    if device.type == "cuda":
        torch.cuda.set_rng_state(states[1], device)


def replay(log: deque[Entry], device: torch.device) -> None:
    """Fills the slots. It empties the log as it goes, so that tensors are freed as usual.

    The draws of the recording are taken back and made again by PyTorch, so that this call gives
    what a later one does that is not recorded at all.
    """
    now = generators(device) if any(entry.draws for entry in log) else None
    left: Generators | None = None
    while log:
        entry = log.popleft()
        if entry.draws:
            if left is None or not are_equal(entry.draws[0], left):
                set_generators(entry.draws[0], device)
            left = entry.draws[1]
        _run(entry, device)
    if now and left and not are_equal(now, left):
        set_generators(now, device)


def _run(entry: Entry, device: torch.device) -> None:
    def value(operand: Slot | Node) -> torch.Tensor:
        if isinstance(operand, Slot):
            return operand.value
        return operand.payload.to(device) if operand.rank else operand.payload

    autocast: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if entry.autocast or torch.is_autocast_enabled(device.type):
        autocast = torch.autocast(device.type, entry.autocast, enabled=bool(entry.autocast))
    with torch.set_grad_enabled(entry.has_grad), autocast:
        args, kwargs = nested.replace(entry.arguments, (Slot, Node), value)
        results = nested.collect(entry.func(*args, **kwargs), torch.Tensor)
        operands = nested.collect((args, kwargs), torch.Tensor)
        for slot, result in zip(entry.results, results, strict=False):
            # Each lazy tensor must become an object of its own.
            is_shared = any(result is operand for operand in operands)
            slot.value = result.view_as(result) if is_shared else result


def are_equal(first: Generators, second: Generators) -> bool:
    return all(map(torch.equal, first, second))
