"""Edits this thread's stack of `TorchFunctionMode`s, where `with` cannot."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _device


def insert_lowest(mode: Any) -> None:
    """But above `set_default_device`, which insists on that place."""
    modes = _take()
    modes.insert(0 if _device.CURRENT_DEVICE is None else 1, mode)
    _put(modes)


def remove(mode: Any) -> None:
    """From wherever it is, if anywhere."""
    _put([each for each in _take() if each is not mode])


def _take() -> list[Any]:
    """The lowest comes first."""
    count = torch._C._len_torch_function_stack()
    return [torch._C._pop_torch_function_stack() for _ in range(count)][::-1]


def _put(modes: Iterable[Any]) -> None:
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)
