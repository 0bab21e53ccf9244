"""`map`: checks its arguments, and adds the function to a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilespill._native.abi import MAX_CUSTOM_INPUTS
from tilespill._torch import engine, foreign
from tilespill._torch.lazy import layout_of
from tilespill._torch.recorder import Recorder
from tilespill._torch.rules import Untileable
from tilespill._torch.rules.admission import check_exact, check_operand
from tilespill._torch.session import default_session
from tilespill._torch.slices import Sliced
from tilespill.errors import ArgumentError

MOST_TENSORS = MAX_CUSTOM_INPUTS - 1


def map_slices(fn: Callable[..., Any], tensors: Sequence[torch.Tensor], dim: int) -> Any:
    _check_arguments(tensors, dim)
    module = fn if isinstance(fn, torch.nn.Module) else None
    return engine.call(default_session(), _map, (fn, dim, *tensors), {}, module, remembers=False)


def _check_arguments(tensors: Sequence[torch.Tensor], dim: int) -> None:
    if not 1 <= len(tensors) <= MOST_TENSORS:
        raise ArgumentError(f"map has {len(tensors)} tensors; give 1 to {MOST_TENSORS}")
    for index, tensor in enumerate(tensors):
        if not isinstance(tensor, torch.Tensor):
            raise ArgumentError(
                f"tensor {index} is a {type(tensor).__name__}; let fn take it from its closure"
            )
        if type(dim) is not int or not -tensor.ndim <= dim < tensor.ndim:
            raise ArgumentError(f"dim is {dim!r}, but tensor {index} has {tensor.ndim} axes")
        if tensor.shape[dim] != tensors[0].shape[dim]:
            raise ArgumentError(
                f"tensor {index} has {tensor.shape[dim]} slices along dim {dim}, and the first has "
                f"{tensors[0].shape[dim]}; let fn take from its closure what is not sliced"
            )


def _map(fn: Callable[..., Any], dim: int, *tensors: torch.Tensor) -> Any:
    recorder = foreign.current()
    if not recorder.is_recording():
        return fn(*tensors)
    try:
        with recorder.busy():
            for tensor in tensors:
                check_operand(tensor, recorder.device)
            check_exact(tensors)
            sliced = Sliced(fn, dim, tensors, recorder.device)
    except Untileable as error:
        return _untiled(recorder, fn, tensors, str(error))
    closure = [each.reshape(-1).to(recorder.device, torch.float32) for each in sliced.captured]
    operands = [*tensors, torch.cat(closure)] if closure else tensors
    return sliced.unpack(recorder.add_layer(sliced.node, operands, sliced, sliced.untiled_bytes))


def _untiled(recorder: Recorder, fn: Callable[..., Any], tensors: Any, reason: str) -> Any:
    recorder.journal.add_untiled("map", reason, max(layout_of(each).bytes for each in tensors))
    return fn(*tensors)
