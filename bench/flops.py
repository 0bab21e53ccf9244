"""Counts a network's arithmetic without doing it."""

from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode


def of_step(loss: Callable[[], torch.Tensor], *, training: bool) -> int:
    """Two for each multiply-add of a convolution or a matrix product, by the plain algorithm.

    `loss` makes the model and its input, which then take no memory, and runs the one on the other.
    """
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        value = loss()
        if training:
            value.backward()
    return int(counter.get_total_flops())
