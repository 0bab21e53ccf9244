"""Dropout, which draws when it is recorded, so that PyTorch's seed decides it."""

import torch

from tilespill._torch.nodes import Node, leaf
from tilespill._torch.rules.arithmetic import multiply
from tilespill._torch.rules.table import Call, rule


@rule("F.dropout", draws=True)
def dropout(
    call: Call, input: Node, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Node:
    seed = int(torch.randint(1 << 62, (), device="cpu"))
    seed = seed if call.comm is None else call.comm.bcast(seed)
    return Node("dropout", [input], call.shape, call.dtype, seed, probability=float(p))


@rule("F.dropout1d F.dropout2d F.dropout3d", draws=True)
def channel_dropout(
    call: Call, input: Node, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Node:
    """PyTorch makes the mask, which has an element for each channel."""
    is_batched = call.name == "dropout2d" or input.rank == int(call.name[-2]) + 2
    shape = input.shape[: 1 + is_batched] + (1,) * (input.rank - 1 - is_batched)
    device = call.results.each[0].layout.device
    mask = call.func(torch.ones(shape, dtype=torch.float32, device=device), p, training)
    mask = mask if call.comm is None else call.comm.bcast(mask.cpu())
    return multiply(input, leaf(mask), call.dtype)
