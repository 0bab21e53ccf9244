"""The layouts of spconv's weights, and checkpoints in the other version's."""

import math
import threading
from dataclasses import dataclass
from typing import Any

import torch

from tilespill.errors import ArgumentError


@dataclass(frozen=True)
class Weights:
    """Of one convolution. A `version` is spconv's major one."""

    in_channels: int
    out_channels: int
    kernel_size: tuple[int, ...]
    strided: bool

    def shape(self, version: int) -> tuple[int, ...]:
        if version == 1:
            return (*self.kernel_size, self.in_channels, self.out_channels)
        return (self.out_channels, *self.kernel_size, self.in_channels)

    @property
    def reinterpreted(self) -> bool:
        """Whether 2.x reads its buffer as 1.x does, whatever its shape says."""
        return math.prod(self.kernel_size) == 1 and not self.strided

    def view(self, weight: torch.Tensor, version: int) -> torch.Tensor:
        """As [Cout, Cin, kernel...]."""
        if version == 1 or self.reinterpreted:
            return weight.reshape(self.shape(1)).movedim((-1, -2), (0, 1))
        return weight.movedim(-1, 1)

    def convert(self, weight: torch.Tensor, source: int, target: int) -> torch.Tensor:
        result = weight.new_empty(self.shape(target))
        self.view(result, target).copy_(self.view(weight.detach(), source))
        return result


class _Load(threading.local):
    """What the layers of one `load_state_dict` call have seen. PyTorch shows each only its keys."""

    call: object = None
    foreign: str | None = None  # A key in the other version's layout.
    ambiguous: str | None = None  # A key whose shape fits both layouts.


_load = _Load()


def loadable(
    weights: Weights, version: int, key: str, saved: Any, saved_by: int | None, call: object
) -> Any:
    """`saved` in the layout of `version`. `call` is an object that the layers of one load share."""
    if _load.call is not call:
        _load.call, _load.foreign, _load.ambiguous = call, None, None
    shape, other = tuple(getattr(saved, "shape", ())), 3 - version
    ours, theirs = (shape == weights.shape(each) for each in (version, other))
    if ours and theirs and not weights.reinterpreted and saved_by != version:
        _load.ambiguous = key
        _load.foreign = key if saved_by == other else _load.foreign
    elif theirs and not ours:
        _load.foreign = key
        saved = weights.convert(saved, other, version)
    elif not ours and shape == (*weights.kernel_size, weights.out_channels, weights.in_channels):
        raise ArgumentError(
            f"{key} has shape {list(shape)}: [kernel..., Cout, Cin], as spconv 2.0 and 2.1 saved "
            "native layers. Its square weights would pass for 1.x's, so permute all that have "
            "this layout to [Cout, kernel..., Cin] before loading"
        )
    if _load.foreign and _load.ambiguous:
        raise ArgumentError(
            f"the checkpoint is spconv {other}.x's, by {_load.foreign}, but the shape of "
            f"{_load.ambiguous} fits the layouts of both versions, so it is not converted; load "
            f"convert_state_dict(model, state_dict, saved_by={other}) instead"
        )
    return saved
