"""Tensors that claim the module's GPU, but lie on the host because they are too large for it."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from tilespill._torch import eager, nested
from tilespill._torch.lazy import Lazy, make_real, memory_of
from tilespill.errors import UnsupportedError


def is_elsewhere(tensor: torch.Tensor, device: torch.device) -> bool:
    return bool(tensor.device != device)


def run(
    func: Any, args: Any, kwargs: Any, adopt: Callable[[Any], torch.Tensor], *, plan_only: bool
) -> Any:
    """Runs where the large operands lie. The others come to them, and new results are adopted."""
    tensors = nested.collect((args, kwargs), torch.Tensor)
    place = torch.device("meta" if plan_only else "cpu")
    written = eager.written_by(func, args, kwargs)
    if written and type(written[0]) is not Lazy and not plan_only:
        place = written[0].device
    moved = {id(each): memory_of(each).to(place) for each in tensors}
    args, kwargs = nested.replace((args, kwargs), torch.Tensor, lambda each: moved[id(each)])
    try:
        result = func(*args, **kwargs)
    except (RuntimeError, TypeError) as error:
        if not plan_only:
            raise
        raise UnsupportedError(
            f"{eager.name_of(func)} cannot be followed without values ({error}); run the tiled "
            "module, and print tilespill.report()"
        ) from error
    if func is torch.Tensor.cpu:
        return result
    given = {id(moved[id(each)]): each for each in tensors}
    return nested.replace(
        result, torch.Tensor, lambda t: given[id(t)] if id(t) in given else adopt(t)
    )


def bring(lazies: Iterable[Lazy], device: torch.device | None) -> None:
    """Makes ordinary tensors of them: on `device`, while it has room."""
    for lazy in lazies:
        value = lazy._tilespill.apart
        try:
            value = value.to(device) if device else value
        except torch.cuda.OutOfMemoryError:
            device = None
        # The object may be one that the user holds as well.
        with torch.enable_grad():
            make_real(lazy, value.view_as(value))
