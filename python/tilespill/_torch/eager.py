"""What the recorder must know of calls that it leaves to PyTorch."""

from typing import Any

import torch

from tilespill._torch import nested
from tilespill._torch.lazy import Lazy, layout_of

_WRITING_METHODS = frozenset(
    f"__{name}__"
    for name in (
        *("setitem", "set", "iadd", "isub", "imul", "idiv", "itruediv", "ifloordiv", "imod"),
        *("ipow", "iand", "ior", "ixor", "ilshift", "irshift"),
    )
)
_LIKE = frozenset(
    getattr(torch, f"{name}_like")
    for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
)
_NEW = frozenset(
    getattr(torch.Tensor, f"new{name}")
    for name in ("", "_empty", "_zeros", "_ones", "_full", "_tensor", "_empty_strided")
)
_SHAPED_AS = {
    getattr(torch.Tensor, f"{name}_as"): getattr(torch.Tensor, name)
    for name in ("expand", "view", "reshape")
}


def name_of(func: Any) -> str:
    name = str(getattr(func, "__name__", func))
    return str(func.__self__.__name__) if name == "__get__" else name


def written_by(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    name = getattr(func, "__name__", "")
    is_in_place = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
    first = args[:1] if is_in_place or name in _WRITING_METHODS or kwargs.get("inplace") else ()
    return nested.collect((first, kwargs.get("out")), torch.Tensor) if first or kwargs else []


def without_patterns(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The same call, less a lazy tensor that gives only its shape, type or device."""
    if args and type(args[0]) is Lazy and (func in _LIKE or func in _NEW):
        shape, strides, dtype, device = layout_of(args[0])
        if func in _NEW:
            return func, (torch.empty(0, dtype=dtype, device=device), *args[1:]), kwargs
        pattern = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        return func, (pattern, *args[1:]), kwargs | {"device": kwargs.get("device") or device}
    if len(args) == 2 and isinstance(args[1], torch.Tensor):
        if func in _SHAPED_AS:
            return _SHAPED_AS[func], (args[0], layout_of(args[1]).shape), kwargs
        if func is torch.Tensor.type_as or func is torch.Tensor.to:
            other = layout_of(args[1])
            return torch.Tensor.to, (args[0], other.device, other.dtype), kwargs
    return func, args, kwargs
