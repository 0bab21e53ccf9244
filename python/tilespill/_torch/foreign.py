"""The parts of autograd that no `__torch_function__` sees: custom functions and checkpointing.

`Function.apply` ties its node to its arguments before any of the user's code runs, so they must be
ordinary tensors by then. It is often bound once and kept, and cannot be wrapped. But it first looks
up the class's `setup_context`, and a property of the metaclass hears of that.
"""

import contextlib
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.autograd.function import FunctionMeta
from torch.utils.checkpoint import CheckpointFunction

from tilespill._torch.forks import fork_safe_lock

_Result = TypeVar("_Result")

_lock = fork_safe_lock()
_listeners: set[object] = set()
_thread = threading.local()


def current() -> Any:
    """This thread's recorder, or None."""
    return getattr(_thread, "recorder", None)


def listen(recorder: Any, function: Callable[[], _Result]) -> _Result:
    """Calls it with `recorder` as the current one. PyTorch is changed only while some thread does.

    This is no context manager, since Ctrl-C can come between a `with` block and its `__exit__`.
    """
    outer, listener = current(), object()
    try:
        with _lock:
            _listeners.add(listener)
            if "setup_context" not in vars(FunctionMeta):
                CheckpointFunction.apply = classmethod(_checkpoint)
                FunctionMeta.setup_context = property(_setup_context, _set_setup_context)
        _thread.recorder = recorder
        return function()
    finally:
        _thread.recorder = outer
        with _lock:
            _listeners.discard(listener)
            if not _listeners and "setup_context" in vars(FunctionMeta):
                del FunctionMeta.setup_context, CheckpointFunction.apply


def _setup_context(cls: type) -> Any:
    if (recorder := current()) and issubclass(cls, torch.autograd.Function):
        recorder.before_custom_function(cls.__name__)
    owner = next(each for each in cls.__mro__ if "setup_context" in vars(each))
    found = vars(owner)["setup_context"]
    return found.__get__(None, cls) if inspect.ismethoddescriptor(found) else found


def _set_setup_context(cls: type, function: Any) -> None:
    with _lock:
        listener = vars(FunctionMeta)["setup_context"]
        del FunctionMeta.setup_context
        cls.setup_context = function  # type: ignore[attr-defined]
        FunctionMeta.setup_context = listener


def _checkpoint(cls: Any, function: Any, preserve_rng_state: bool, *args: Any) -> Any:
    """The planner chooses what to recompute, so a checkpointed block is recorded as any other."""
    if current():
        return function(*args)
    return super(CheckpointFunction, cls).apply(function, preserve_rng_state, *args)


def outside_checkpoints() -> contextlib.AbstractContextManager[object]:
    """A checkpoint that is given no tensor to save never runs its block again."""
    top = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    hooks = top(False) if top else None
    if top and getattr(hooks and hooks[0], "__module__", None) != CheckpointFunction.__module__:
        return contextlib.nullcontext()
    keeping: contextlib.AbstractContextManager[object]
    keeping = torch.autograd.graph.saved_tensors_hooks(_pack, _unpack)
    return keeping


def _pack(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    return tensor.detach(), tensor._version


def _unpack(saved: tuple[torch.Tensor, int]) -> torch.Tensor:
    tensor, version = saved
    if tensor._version != version:  # Autograd leaves this check to whoever has hooks.
        raise RuntimeError(
            f"a tensor of shape {tuple(tensor.shape)} that the backward pass needs has been "
            "modified by an in-place operation; clone it first"
        )
    return tensor
