"""Whole networks, as their authors wrote them, each with an input and a tight budget."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import models, ops

from bench.stgcn_model import StGcn
from command import ROOT

DATA = ROOT.parent / "shared/data"


def pyramid(norm):
    backbone = models.detection.backbone_utils.resnet_fpn_backbone
    return backbone(backbone_name="resnet50", weights=None, norm_layer=norm, trainable_layers=5)


class RetinaNet(nn.Module):
    def __init__(self):
        super().__init__()
        whole = models.detection.retinanet_resnet50_fpn(weights_backbone=None, num_classes=20)
        self.backbone, self.head = whole.backbone, whole.head

    def forward(self, x):
        return self.head(list(self.backbone(x).values()))


class UNet3d(nn.Module):
    def __init__(self, widths=(8, 16, 32)):
        super().__init__()
        inner = list(itertools.pairwise(widths))
        self.down = nn.ModuleList(self.pair(*each) for each in [(1, widths[0]), *inner])
        self.up = nn.ModuleList(nn.ConvTranspose3d(wide, thin, 2, 2) for thin, wide in inner)
        self.merge = nn.ModuleList(self.pair(2 * thin, thin) for thin, _ in inner)
        self.head = nn.Conv3d(widths[0], 4, 1)

    @staticmethod
    def pair(inputs, width):
        return nn.Sequential(
            *(nn.Conv3d(inputs, width, 3, padding=1), nn.BatchNorm3d(width), nn.ReLU(True)),
            *(nn.Conv3d(width, width, 3, padding=1), nn.InstanceNorm3d(width), nn.ReLU(True)),
        )

    def forward(self, x):
        skips = []
        for layer in self.down[:-1]:
            skips.append(layer(x))
            x = nn.functional.max_pool3d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up[::-1], self.merge[::-1], strict=True):
            x, skip = up(x), skips.pop()
            lacking = [wanted - size for wanted, size in zip(skip.shape, x.shape, strict=True)]
            x = nn.functional.pad(x, [n for size in lacking[:1:-1] for n in (0, size)])
            x = merge(torch.cat([skip, x], 1))
        return self.head(x)


class Deformable(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU(True))
        self.offsets = nn.ModuleList(nn.Conv2d(32, 4 * 27, 3, padding=1) for _ in range(2))
        self.layers = nn.ModuleList(ops.DeformConv2d(32, 32, 3, padding=1) for _ in range(2))
        self.head = nn.Conv2d(32, 6, 1)

    def forward(self, x):
        x = self.stem(x)
        for offsets, layer in zip(self.offsets, self.layers, strict=True):
            offset, mask = offsets(x).split([72, 36], 1)
            x = nn.functional.relu(x + layer(x, offset, mask.sigmoid()))
        return self.head(x)


def brain():
    path = DATA / "volumes/brain_t1_colin27.npz"
    if not path.exists():
        pytest.skip(f"no volume at {path}")
    return torch.from_numpy(np.load(path)["volume"])[None, None] / 255


def noise(*shape):
    return lambda: torch.randn(shape)


# The module, its input, and the budget in MiB.
NETWORKS = {
    "fpn": (lambda: pyramid(nn.BatchNorm2d), noise(2, 3, 384, 448), 32),
    "fpn-frozen": (lambda: pyramid(ops.FrozenBatchNorm2d), noise(1, 3, 801, 1333), 64),
    "retinanet": (RetinaNet, noise(1, 3, 500, 600), 48),
    "mobilenet": (models.mobilenet_v2, noise(2, 3, 500, 448), 16),
    "convnext": (models.convnext_tiny, noise(2, 3, 384, 448), 32),
    "deeplab": (
        lambda: models.segmentation.deeplabv3_resnet50(weights_backbone=None, aux_loss=True),
        noise(4, 3, 193, 225),
        64,
    ),
    "unet3d": (UNet3d, brain, 64),
    "stgcn": (StGcn, noise(2, 3, 300, 25, 2), 16),
    "deformable": (Deformable, noise(2, 3, 256, 320), 8),
}
