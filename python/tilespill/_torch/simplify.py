"""Finds, in a recorded graph, layers that the library does better in another form."""

import functools
from collections import Counter
from collections.abc import Sequence

import torch

from tilespill._torch.callback import Geometry
from tilespill._torch.nodes import Node, ancestry, leaf

# Lost in a variance of one.
NO_EPSILON = 1e-30


def simplify(outputs: Sequence[Node]) -> list[Node]:
    """Returns the nodes in order. It changes only those that no later graph reads."""
    order = ancestry(outputs)
    uses = Counter(operand for node in order for operand in node.operands)
    uses.update(outputs)
    for node in order:
        if node.kind == "add":
            _find_frozen_normalisation(node, uses)
    order = ancestry(outputs)
    for node in order:
        if node.kind in ("add", "multiply"):
            node.operands = tuple(each and _with_rank(each, node.rank) for each in node.operands)
    return ancestry(outputs)


def separate_exact_products(order: Sequence[Node]) -> None:
    """A pass has one TF32 switch, but PyTorch by default allows it in convolutions alone."""
    for node in order:
        if node.kind == "linear" and not node.allows_tf32:
            operands = [each for each in node.operands if each]
            node.operands = tuple(operands)
            last = node.rank - 1
            axes = ((*range(last), None), (last, None), (last,))[: len(operands)]
            width = operands[0].shape[-1]
            geometry = Geometry(
                *("linear", node.shape, axes, tuple(each.dtype for each in operands), ()),
                shared=(1, 2)[: len(operands) - 1],
                flops_per_element=2.0 * width,
                outside_bytes_per_element=8.0 * (1 + width / node.shape[-1]),
            )
            node.kind, node.settings = "callback", (("geometry", geometry),)
            node.payload, node.allows_tf32 = torch.nn.functional.linear, None


def _find_frozen_normalisation(node: Node, uses: Counter[Node | None]) -> None:
    """x * scale + shift, for each channel, is one pass over a tile rather than two."""
    product, shift = node.operands
    assert product
    if product.kind != "multiply" or uses[product] > 1 or product.shape != node.shape:
        return
    x, scale = product.operands
    assert x
    stops = node.requires_grad and not product.requires_grad
    if stops or x.shape != node.shape or not all(_is_per_channel(v, x) for v in (scale, shift)):
        return
    assert scale
    assert shift
    statistics = map(leaf, _unit_statistics(x.shape[1], scale.payload.device))
    node.kind = "batch_norm"
    node.operands = (
        x,
        leaf(scale.payload.reshape(-1)),
        leaf(shift.payload.reshape(-1)),
        *statistics,
    )
    node.settings = (("epsilon", NO_EPSILON), ("frozen", True))


def _is_per_channel(vector: Node | None, x: Node) -> bool:
    if vector is None or vector.kind != "input" or x.rank < 3:
        return False
    return (1,) * (x.rank - vector.rank) + vector.shape == (1, x.shape[1]) + (1,) * (x.rank - 2)


@functools.lru_cache(64)
def _unit_statistics(channels: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    with torch.inference_mode(False):
        zeros = torch.zeros(channels, dtype=torch.float32, device=device)
        return zeros, zeros + 1


def _with_rank(node: Node, rank: int) -> Node:
    """The library would make a stage of the reshaping."""
    if node.kind != "input" or node.rank == rank:
        return node
    return leaf(node.payload[(None,) * (rank - node.rank)])
