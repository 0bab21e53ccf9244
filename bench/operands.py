"""Random operands that are the same for every entrant."""

import torch


def normal(shape: tuple[int, ...], layout: str) -> torch.Tensor:
    tensor = torch.empty(shape)
    if layout == "channels-last":
        tensor = torch.empty(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    # The same values in either layout, without a whole copy that would count in the peak memory.
    for part in tensor.chunk(64, dim=0 if shape[0] > 1 else 2):
        part.copy_(torch.randn(part.shape))
    return tensor
