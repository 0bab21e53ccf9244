"""`tile`: a second face of the user's module, whose calls are recorded."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

import tilespill
from tilespill._torch import engine
from tilespill._torch.session import Session
from tilespill.errors import ArgumentError


def tile(model: Any, options: Mapping[str, Any]) -> Any:
    if isinstance(model, torch.jit.ScriptModule):
        raise ArgumentError("model is a TorchScript module; give the one that it was made from")
    if isinstance(model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        raise ArgumentError(
            f"model is a {type(model).__name__}; wrap in the other order, as in "
            "DistributedDataParallel(tilespill.tile(model))"
        )
    if isinstance(model, torch.nn.Module):
        return _with_class(untiled(model), _tiled_class(type(untiled(model)), Session(options)))
    if not callable(model):
        raise ArgumentError(f"model is a {type(model).__name__}; give a module or a function")
    return _TiledFunction(model, options)


def untiled(model: Any) -> Any:
    """The module that was given to `tile`, or one that shares all of its state."""
    if isinstance(model, _TiledFunction):
        return model.__wrapped__
    base = vars(type(model)).get("_tilespill_base")
    return _with_class(model, base) if base else model


def options_of(model: Any) -> dict[str, Any]:
    session = getattr(model, "_tilespill_session", None)
    return dict(session.own_options) if session else {}


def _with_class(module: torch.nn.Module, cls: type) -> Any:
    """One dictionary serves both, so parameters, buffers, hooks and `training` are never apart."""
    twin: Any = object.__new__(cls)
    object.__setattr__(twin, "__dict__", module.__dict__)
    return twin


def _tiled_class(base: Any, session: Session) -> type:
    def recorded(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(self: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            return _entry()(session, functools.partial(method, self), args, kwargs, self)

        return call

    def reduce(self: torch.nn.Module, protocol: int) -> tuple[Any, ...]:
        return _restoring(untiled(self), session)

    def deepcopy(self: torch.nn.Module, memo: dict[int, Any]) -> Any:
        return tile(copy.deepcopy(untiled(self), memo), session.own_options)

    members = {
        "__call__": recorded(base.__call__),
        "forward": recorded(base.forward),
        "__reduce_ex__": reduce,
        "__deepcopy__": deepcopy,
        "__module__": base.__module__,
        "__doc__": base.__doc__,
        "_tilespill_base": base,
        "_tilespill_session": session,
    }
    tiled: type = type(base)(base.__name__, (base,), members)
    return tiled


class _TiledFunction:
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, untiled(function), updated=())
        self._tilespill_session = Session(options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        module = owner if isinstance(owner, torch.nn.Module) else None
        return _entry()(self._tilespill_session, self.__wrapped__, args, kwargs, module)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restoring(self.__wrapped__, self._tilespill_session)


def _entry() -> Callable[..., Any]:
    """torch.compile must leave a tiled call alone."""
    entry: Callable[..., Any] = engine.call
    return torch.compiler.disable(entry) if torch.compiler.is_compiling() else entry


def _restoring(model: Any, session: Session) -> tuple[Any, ...]:
    """A pickle names only the public function. A communicator belongs to its job."""
    options = {name: value for name, value in session.own_options.items() if name != "comm"}
    return functools.partial(tilespill.tile, **options), (model,)
