"""PointGroup's sparse U-Net, written as spconv's users write it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

WIDTHS = (16, 32, 48, 64, 80, 96, 112)
FEATURES = 6
CLASSES = 20


def build(
    spconv: Any,
    widths: Sequence[int] = WIDTHS,
    features: int = FEATURES,
    classes: int = CLASSES,
    activation: Callable[[], nn.Module] = nn.ReLU,
) -> nn.Module:
    """`spconv` is `spconv.pytorch`, or a module that stands in for it."""
    norm = functools.partial(nn.BatchNorm1d, eps=1e-4, momentum=0.1)

    def activated(width: int, layer: nn.Module) -> list[nn.Module]:
        return [norm(width), activation(), layer]

    def submanifold(inputs: int, outputs: int, key: str) -> nn.Module:
        return spconv.SubMConv3d(inputs, outputs, 3, padding=1, bias=False, indice_key=key)

    class Residual(spconv.SparseModule):
        def __init__(self, inputs: int, outputs: int, key: str) -> None:
            super().__init__()
            same = inputs == outputs
            self.shortcut = spconv.SparseSequential(
                nn.Identity() if same else spconv.SubMConv3d(inputs, outputs, 1, bias=False)
            )
            self.branch = spconv.SparseSequential(
                *activated(inputs, submanifold(inputs, outputs, key)),
                *activated(outputs, submanifold(outputs, outputs, key)),
            )

        def forward(self, x: Any) -> Any:
            identity = spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, x.batch_size)
            y = self.branch(x)
            return y.replace_feature(y.features + self.shortcut(identity).features)

    def two_blocks(inputs: int, outputs: int, key: str) -> nn.Module:
        blocks = Residual(inputs, outputs, key), Residual(outputs, outputs, key)
        return spconv.SparseSequential(*blocks)

    class Level(nn.Module):
        def __init__(self, level: int) -> None:
            super().__init__()
            width, key = widths[level], f"down{level}"
            self.blocks = two_blocks(width, width, f"subm{level}")
            self.last = level == len(widths) - 1
            if not self.last:
                wider = widths[level + 1]
                down = spconv.SparseConv3d(width, wider, 2, 2, bias=False, indice_key=key)
                up = spconv.SparseInverseConv3d(wider, width, 2, bias=False, indice_key=key)
                self.down = spconv.SparseSequential(*activated(width, down))
                self.below = Level(level + 1)
                self.up = spconv.SparseSequential(*activated(wider, up))
                self.tail = two_blocks(2 * width, width, f"subm{level}")

        def forward(self, x: Any) -> Any:
            x = self.blocks(x)
            if self.last:
                return x
            skip = x.features
            decoded = self.up(self.below(self.down(x)))
            return self.tail(x.replace_feature(torch.cat((skip, decoded.features), dim=1)))

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first = spconv.SparseSequential(submanifold(features, widths[0], "subm0"))
            self.levels = Level(0)
            self.last = spconv.SparseSequential(norm(widths[0]), activation())
            self.head = nn.Linear(widths[0], classes)

        def forward(self, x: Any, point_voxels: torch.Tensor) -> torch.Tensor:
            """Each point's scores. `point_voxels` has the row of each point's voxel."""
            return self.head(self.last(self.levels(self.first(x))).features[point_voxels])

    return UNet()
