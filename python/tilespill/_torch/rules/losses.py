"""Losses: PyTorch gives each element's, and the library adds them up."""

from typing import Any

import torch

from tilespill._torch.callback import Axes
from tilespill._torch.nodes import Node
from tilespill._torch.rules.admission import EXACT_INTEGERS
from tilespill._torch.rules.arithmetic import multiply, reduce, subtract
from tilespill._torch.rules.local import broadcast, local
from tilespill._torch.rules.table import Call, Untileable, rule

_WIDE = torch.float32


def _reduction(kwargs: dict[str, Any]) -> str:
    """torch.nn.functional passes every option on by its name."""
    if kwargs.get("size_average") is not None or kwargs.get("reduce") is not None:
        raise Untileable("it has size_average or reduce, in place of reduction")
    if kwargs.get("reduction") not in ("none", "sum", "mean", "batchmean"):
        raise Untileable("it has an unknown reduction")
    return str(kwargs["reduction"])


def _reduced(losses: Node, reduction: str) -> Node:
    if reduction == "none":
        return losses
    total = reduce(
        "mean" if reduction == "mean" else "sum", losses, range(losses.rank), False, _WIDE
    )
    is_per_sample = reduction == "batchmean" and losses.rank
    return multiply(total, 1 / losses.shape[0], _WIDE) if is_per_sample else total


@rule("F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss F.soft_margin_loss F.kl_div")
@rule("F.poisson_nll_loss F.binary_cross_entropy F.binary_cross_entropy_with_logits")
def pointwise_loss(call: Call, input: Node, target: Node, /, **kwargs: Any) -> Node:
    reduction = _reduction(kwargs)
    if input.shape != target.shape:
        raise Untileable("its input and its target differ in shape")
    if kwargs.get("weight") and "cross_entropy" not in call.name:
        raise Untileable("it has weights")
    if call.name == "mse_loss":
        difference = subtract(input, target, call.dtype)
        return _reduced(multiply(difference, difference, call.dtype), reduction)
    axes = [broadcast(each.shape, input.shape) for each in call.operands]
    function = call.on_tiles(reduction="none")
    return _reduced(local(call, axes, shape=input.shape, function=function), reduction)


@rule("F.cross_entropy F.nll_loss")
def class_loss(call: Call, input: Node, target: Node, /, **kwargs: Any) -> Node:
    reduction, weight, ignored = _reduction(kwargs), kwargs["weight"], kwargs["ignore_index"]
    if input.rank < 2 or abs(ignored) >= EXACT_INTEGERS:
        raise Untileable("it has no batch, or an ignore_index too large for a tile to hold")
    shape = (input.shape[0], *input.shape[2:])
    scores: Axes = (0, None, *range(1, len(shape)))
    has_labels = not target.dtype.is_floating_point
    targets: Axes = tuple(range(len(shape))) if has_labels else scores
    axes = [scores, targets, (None,)][: len(call.operands)]
    each = call.on_tiles(reduction="none")
    # The backward pass of nll_loss refuses other strides.
    losses = local(call, axes, shape=shape, function=lambda x, *rest: each(x.contiguous(), *rest))
    if reduction != "mean" or not has_labels:
        return _reduced(losses, reduction)

    def share(labels: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
        counts = labels != ignored
        return counts if weights is None else weights[labels.long() * counts] * counts

    operands = [target, *filter(None, [weight])]
    shares = local(call, axes[1:], operands=operands, shape=shape, dtype=_WIDE, function=share)
    sums = [_reduced(terms, "sum") for terms in (losses, shares)]
    return local(call, [(), ()], operands=sums, function=torch.div)
