"""Matrix products, einsum and attention. A tile holds all of each summed axis."""

import math
from collections.abc import Sequence
from typing import Any

from tilespill._torch.callback import Axes
from tilespill._torch.nodes import Node
from tilespill._torch.rules.local import broadcast, local
from tilespill._torch.rules.table import Call, Untileable, rule


@rule("matmul __matmul__ mm bmm", is_layer=True)
def matmul(call: Call, input: Node, other: Node) -> Node:
    rank = len(call.shape)
    batch = call.shape[: rank - (input.rank > 1) - (other.rank > 1)]
    rows: Axes = (len(batch), None) if input.rank > 1 else (None,)
    columns: Axes = (None, rank - 1) if other.rank > 1 else (None,)
    axes = [broadcast(input.shape[:-2], batch) + rows, broadcast(other.shape[:-2], batch) + columns]
    return local(
        call,
        axes,
        operands=[input, other],
        function=lambda first, second: first @ second,
        flops_per_element=2.0 * input.shape[-1],
    )


@rule("einsum", is_layer=True)
def einsum(call: Call, equation: Any, *given: Any) -> Node:
    if not isinstance(equation, str):
        raise Untileable("its subscripts are lists")
    operands = call.operands
    left, arrow, right = equation.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        right = "..." + "".join(once)
    result = _labels(right, len(call.shape))
    axes = []
    summed: dict[str | int, int] = {}
    for operand, term in zip(operands, left.split(","), strict=True):
        own = list(zip(_labels(term, operand.rank), operand.shape, strict=True))
        summed.update((label, size) for label, size in own if label not in result)
        places = [(result.index(label) if label in result else None, size) for label, size in own]
        axes.append(
            tuple(at if at is not None and call.shape[at] == n else None for at, n in places)
        )
    return local(call, axes, flops_per_element=2.0 * math.prod(summed.values()))


def _labels(term: str, rank: int) -> Sequence[str | int]:
    """The axes of an ellipsis are numbered from its end, as they broadcast."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


@rule("scaled_dot_product_attention", is_layer=True)
def attention(
    call: Call,
    query: Node,
    key: Node,
    value: Node,
    attn_mask: Node | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Node:
    if dropout_p or enable_gqa:
        raise Untileable("it has dropout or grouped queries")
    batch, row = call.shape[:-2], len(call.shape) - 2
    operands = [query, key, value, *filter(None, [attn_mask])]
    axes = [(*broadcast(query.shape[:-2], batch), row, None)]
    axes += [(*broadcast(each.shape[:-2], batch), None, None) for each in (key, value)]
    axes += [(*broadcast(each.shape[:-1], call.shape[:-1]), None) for each in operands[3:]]
    func = call.func
    return local(
        call,
        axes,
        uncut=[row, row + 1] if is_causal else [row + 1],
        operands=operands,
        function=lambda *tiles: func(*tiles, is_causal=is_causal, scale=scale),
        flops_per_element=4.0 * key.shape[-2],
    )
