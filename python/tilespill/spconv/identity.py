"""The layer that does nothing."""

from torch import nn

__all__ = ["Identity"]


class Identity(nn.Identity):
    def input_spatial_size(self, out_size: object) -> object:
        return out_size
