"""What every recorded call must meet, whatever its rule."""

from collections.abc import Sequence
from typing import Any

import torch

from tilespill._native.abi import MAX_RANK
from tilespill._torch.inference import Result, Results, autocast_of, infer
from tilespill._torch.layout import Layout
from tilespill._torch.lazy import Lazy, is_pending, layout_of, memory_of
from tilespill._torch.nodes import FLOATS
from tilespill._torch.rules.table import Rule, Untileable

EXACT_INTEGERS = 1 << 24  # In float32, which tiles hold them as.

_WIDE = (torch.int32, torch.int64)
_READABLE = (*FLOATS, *_WIDE, torch.bool, torch.uint8, torch.int8, torch.int16)
_PLAIN = (torch.Tensor, torch.nn.Parameter, Lazy)


def results_of(
    rule: Rule,
    func: Any,
    args: Any,
    kwargs: dict[str, Any],
    tensors: Sequence[torch.Tensor],
    device: torch.device,
) -> Results:
    if kwargs.get("out") is not None:
        raise Untileable("it has `out`")
    for tensor in tensors:
        check_operand(tensor, device)
    results = rule.shortcut(func, args, kwargs) if rule.shortcut else None
    results = results or infer(func, args, kwargs, device)
    if results is None or not results.each:
        raise Untileable("its result's shape depends on values")
    for result in results.each:
        layout = result.layout
        if layout.device != device:
            raise Untileable(f"its result is on {layout.device}")
        _check_shape(layout)
        if layout.dtype not in FLOATS and not result.is_operand:
            _check_integers(rule, result, tensors)
    return results


def check_operand(tensor: torch.Tensor, device: torch.device) -> None:
    if type(tensor) not in _PLAIN:
        raise Untileable(f"it has an operand of class {type(tensor).__name__}")
    if type(tensor) is not Lazy and (tensor.layout != torch.strided or tensor.is_nested):
        raise Untileable("it has a sparse or nested operand")
    layout = layout_of(tensor)
    is_constant = not layout.shape and not tensor.requires_grad
    if layout.dtype not in _READABLE and not (layout.dtype == torch.float64 and is_constant):
        raise Untileable(f"it has an operand of {layout.dtype}")
    if layout.device != device and (layout.shape or layout.device.type != "cpu"):
        raise Untileable(f"it has an operand on {layout.device}")
    _check_shape(layout)


def _check_shape(layout: Layout) -> None:
    if len(layout.shape) > MAX_RANK:
        raise Untileable(f"it has a tensor of more than {MAX_RANK} axes")
    if 0 in layout.shape:
        raise Untileable("it has an empty tensor")


def _check_integers(rule: Rule, result: Result, tensors: Sequence[torch.Tensor]) -> None:
    dtype = result.layout.dtype
    is_index = rule.gives_indices and dtype == torch.int64
    if not (dtype == torch.bool or is_index or result.view_of is not None):
        raise Untileable(f"its result is {dtype}")
    check_exact(tensors)


def check_exact(tensors: Sequence[torch.Tensor]) -> None:
    for tensor in (memory_of(each) for each in tensors if not is_pending(each)):
        if tensor.dtype in _WIDE and not tensor.is_meta:
            low, high = torch.aminmax(tensor)
            if max(-int(low), int(high)) >= EXACT_INTEGERS:
                raise Untileable("it has integers too large for a tile to hold")


def check_write(target: torch.Tensor, result: Layout) -> None:
    """A write in place is recorded as a new value of the tensor, which nothing else may share."""
    if not is_pending(target):
        raise Untileable("it writes to an ordinary tensor")
    state = target._tilespill
    if len(state.family.living()) > 1:
        raise Untileable("it writes to a tensor that has live views")
    stops = state.node.requires_grad != state.family.base.requires_grad or (
        state.node.requires_grad and not torch.is_grad_enabled()
    )
    changes = result.shape != state.layout.shape or not state.layout.dtype.is_floating_point
    if stops or changes or 0 in state.layout.strides:
        raise Untileable("it is an unusual in-place write")


def like_first(func: Any, args: Any, kwargs: dict[str, Any]) -> Results | None:
    """The shortcut of a function that autocast leaves alone, and whose result is like its input."""
    if not args or not isinstance(args[0], torch.Tensor):
        return None
    layout = layout_of(args[0])
    is_plain = layout.dtype in FLOATS and is_unambiguous(layout)
    return Results((Result(layout),)) if is_plain else None


def is_unambiguous(layout: Layout) -> bool:
    """Row-major or channels-last, and not both. PyTorch has rules of its own for the rest."""
    shape, strides, dtype, device = layout
    first, last = (
        len(shape) in (4, 5)
        and strides == Layout.dense(shape, dtype, device, channels_last=each)[1]
        for each in (False, True)
    )
    return (first or last) and 1 not in shape[1:]


def product_dtype(*layouts: Layout) -> torch.dtype | None:
    """Of a convolution or a matrix product; None if PyTorch would refuse it."""
    dtypes = {layout.dtype for layout in layouts}
    if not dtypes <= set(FLOATS):
        return None
    return autocast_of(layouts[0].device) or (dtypes.pop() if len(dtypes) == 1 else None)
