"""ST-GCN (Yan, Xiong and Lin, 2018), written as its users write it: in place, and with views."""

import torch
from torch import nn

JOINTS, BODIES, CLASSES = 25, 2, 60
PARTITIONS = 3

# The width of each block, and its stride in time.
BLOCKS = (*[(64, 1)] * 4, (128, 2), (128, 1), (128, 1), (256, 2), (256, 1), (256, 1))


def adjacency() -> torch.Tensor:
    """Of joints in a binary tree: each with itself, with its parent, and with its children."""
    parents = torch.zeros(JOINTS, JOINTS)
    for joint in range(1, JOINTS):
        parents[joint, (joint - 1) // 2] = 1
    parts = torch.stack([torch.eye(JOINTS), parents, parents.T])
    return parts / parts.sum((0, 1))


class Block(nn.Module):
    def __init__(
        self, inputs: int, width: int, stride: int, dropout: float, *, has_shortcut: bool
    ) -> None:
        super().__init__()
        self.expand = nn.Conv2d(inputs, PARTITIONS * width, 1)
        self.in_time = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, (9, 1), (stride, 1), (4, 0)),
            nn.BatchNorm2d(width),
            nn.Dropout(dropout, inplace=True),
        )
        if has_shortcut and (inputs, stride) != (width, 1):
            projection = nn.Conv2d(inputs, width, 1, (stride, 1))
            self.shortcut = nn.Sequential(projection, nn.BatchNorm2d(width))
        else:
            self.shortcut = (lambda x: x) if has_shortcut else (lambda x: 0)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        shortcut = self.shortcut(x)
        x = self.expand(x)
        samples, channels, frames, joints = x.shape
        x = x.view(samples, PARTITIONS, channels // PARTITIONS, frames, joints)
        x = torch.einsum("nkctv,kvw->nctw", x, edges).contiguous()
        return self.relu(self.in_time(x) + shortcut), edges


class StGcn(nn.Module):
    """Takes (clips, 3, frames, JOINTS, BODIES), and gives each clip's scores."""

    def __init__(self, dropout: float = 0.5) -> None:
        super().__init__()
        self.register_buffer("edges", adjacency())
        self.normalise = nn.BatchNorm1d(3 * JOINTS)
        inputs = [3, *(width for width, _ in BLOCKS)]
        self.blocks = nn.ModuleList(
            Block(inputs[index], width, stride, dropout, has_shortcut=index > 0)
            for index, (width, stride) in enumerate(BLOCKS)
        )
        self.masks = nn.ParameterList(torch.ones_like(self.edges) for _ in BLOCKS)
        self.classify = nn.Conv2d(inputs[-1], CLASSES, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        clips, axes, frames, joints, bodies = x.shape
        x = x.permute(0, 4, 3, 1, 2).contiguous().view(clips * bodies, joints * axes, frames)
        x = self.normalise(x).view(clips, bodies, joints, axes, frames)
        x = x.permute(0, 1, 3, 4, 2).contiguous().view(clips * bodies, axes, frames, joints)
        for block, mask in zip(self.blocks, self.masks, strict=True):
            x, _ = block(x, self.edges * mask)
        x = nn.functional.avg_pool2d(x, x.shape[2:])
        x = x.view(clips, bodies, -1, 1, 1).mean(dim=1)
        return self.classify(x).view(clips, -1)
