"""Batch, group, instance and layer normalisation."""

import sys
from collections.abc import Sequence
from typing import Any

import torch

from tilespill._torch.inference import Results
from tilespill._torch.lazy import layout_of
from tilespill._torch.nodes import Node
from tilespill._torch.rules.admission import like_first
from tilespill._torch.rules.table import Call, Untileable, rule


def updates(func: Any, kwargs: dict[str, Any]) -> bool:
    """The library takes several updates of one statistic in their order."""
    return func is torch.nn.functional.batch_norm and bool(kwargs.get("training"))


def _epsilon(eps: float) -> float:
    return max(float(eps), sys.float_info.min)  # The library reads zero as its default.


def _batch_norm_results(func: Any, args: Any, kwargs: dict[str, Any]) -> Results | None:
    results = like_first(func, args, kwargs)
    vectors = [each for each in (*args[1:], *kwargs.values()) if isinstance(each, torch.Tensor)]
    if results is None or len(args) != 3 or args[1] is None:
        return None
    wanted = results.each[0].layout.shape[1:2], torch.float32
    return results if all(layout_of(each)[0:3:2] == wanted for each in vectors) else None


@rule("F.batch_norm", is_layer=True, shortcut=_batch_norm_results)
def batch_norm(
    call: Call,
    input: Node,
    running_mean: Node | None,
    running_var: Node | None,
    weight: Node | None = None,
    bias: Node | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Node:
    statistics = [running_mean, running_var]
    if any(each and (each.kind != "input" or each.requires_grad) for each in statistics):
        raise Untileable("its running statistics are computed")
    if statistics.count(None) == 1 or not 0 <= momentum <= 1:
        raise Untileable("it has one running statistic, or a momentum outside 0 to 1")
    settings: dict[str, Any] = {"frozen": True}
    if training:
        settings = {"momentum": float(momentum)} if momentum else {}
        statistics = statistics if momentum else [None, None]
    return call.node(
        "batch_norm", input, weight, bias, *statistics, epsilon=_epsilon(eps), **settings
    )


@rule("F.instance_norm", is_layer=True)
def instance_norm(
    call: Call,
    input: Node,
    running_mean: Node | None = None,
    running_var: Node | None = None,
    weight: Node | None = None,
    bias: Node | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Node:
    if not use_input_stats:
        return batch_norm(call, input, running_mean, running_var, weight, bias, eps=eps)
    if running_mean or running_var:
        raise Untileable("it keeps running statistics")
    return call.node("instance_norm", input, weight, bias, epsilon=_epsilon(eps))


@rule("F.group_norm", is_layer=True)
def group_norm(
    call: Call,
    input: Node,
    num_groups: int,
    weight: Node | None = None,
    bias: Node | None = None,
    eps: float = 1e-5,
) -> Node:
    return call.node("group_norm", input, weight, bias, groups=num_groups, epsilon=_epsilon(eps))


@rule("F.layer_norm", is_layer=True)
def layer_norm(
    call: Call,
    input: Node,
    normalized_shape: Sequence[int],
    weight: Node | None = None,
    bias: Node | None = None,
    eps: float = 1e-5,
) -> Node:
    axes = len(normalized_shape)
    return call.node("layer_norm", input, weight, bias, axes=axes, epsilon=_epsilon(eps))
