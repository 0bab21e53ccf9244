"""The shapes, strides and types of a call's results, found without running it.

Fake tensors, unlike meta ones, follow autocast and keep a convolution's channels-last strides.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from tilespill._torch import nested
from tilespill._torch.forks import fork_safe_lock
from tilespill._torch.layout import Layout
from tilespill._torch.lazy import layout_of

CACHED_CALLS = 4096

_lock = fork_safe_lock()  # A fake mode serves one thread at a time.


class Result(NamedTuple):
    layout: Layout
    view_of: int | None = None  # Which of the call's tensors it shares memory with.
    offset: int = 0  # From that one's first element.
    is_operand: bool = False  # The call returns that very tensor.


class Results(NamedTuple):
    each: tuple[Result, ...]
    container: type | None = None  # None: there is one, by itself.


class _Sequence(NamedTuple):
    kind: type
    items: tuple[Any, ...]


def autocast_of(device: torch.device) -> torch.dtype | None:
    enabled = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if enabled else None


def infer(func: Callable[..., Any], args: Any, kwargs: Any, device: torch.device) -> Results | None:
    """None if PyTorch refuses the call, or needs values to answer."""
    key = (func, _freeze(args), _freeze(tuple(kwargs.items())))
    try:
        hash(key)
    except TypeError:
        return None
    return _infer(*key, autocast_of(device), torch.get_default_dtype())


def _freeze(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return layout_of(value)
    if isinstance(value, (list, tuple)):
        return _Sequence(list if isinstance(value, list) else tuple, tuple(map(_freeze, value)))
    if isinstance(value, slice):
        return _Sequence(slice, tuple(map(_freeze, (value.start, value.stop, value.step))))
    return type(value), value  # 1, 1.0 and True are equal, but give other types.


def _thaw(value: Any) -> Any:
    if isinstance(value, Layout):
        return torch.empty_strided(
            value.shape, value.strides, dtype=value.dtype, device=value.device
        )
    if isinstance(value, _Sequence):
        items = map(_thaw, value.items)
        return slice(*items) if value.kind is slice else value.kind(items)
    return value[1]


@functools.cache
def _fake_mode() -> FakeTensorMode:
    mode = FakeTensorMode(allow_fallback_kernels=False)
    mode.cache_enabled = False  # It would grow with every new size.
    return mode


@functools.lru_cache(CACHED_CALLS)
def _infer(func: Callable[..., Any], args: Any, kwargs: Any, *state: object) -> Results | None:
    logger = logging.getLogger(FakeTensorMode.__module__)
    with _lock:
        was_disabled, logger.disabled = logger.disabled, True
        try:
            with torch.inference_mode(False), torch.no_grad(), _fake_mode():
                args, kwargs = _thaw(args), dict(_thaw(kwargs))
                operands = nested.collect((args, kwargs), torch.Tensor)
                return _describe(func(*args, **kwargs), operands)
        except Exception:  # The real call, which follows, gives PyTorch's own error if any.
            return None
        finally:
            logger.disabled = was_disabled


def _describe(returned: Any, operands: list[torch.Tensor]) -> Results:
    def result(tensor: torch.Tensor) -> Result:
        for index, operand in enumerate(operands):
            if tensor is operand or torch._C._is_alias_of(tensor, operand):
                return Result(Layout.of(tensor), index, tensor.storage_offset(), tensor is operand)
        return Result(Layout.of(tensor))

    if isinstance(returned, torch.Tensor):
        return Results((result(returned),))
    return Results(tuple(map(result, returned)), type(returned))
