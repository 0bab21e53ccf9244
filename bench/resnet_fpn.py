"""torchvision's ResNet-50 + FPN, and the same network as a graph over the same parameters."""

from collections.abc import Mapping

import torch
from torch import nn
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import FrozenBatchNorm2d

from bench.tiled_model import TiledModel
from tilespill.lowlevel import PoolOptions, Value


def build(*, frozen: bool, smooth: bool = False) -> nn.Module:
    """With seeded random weights. The smooth twin has SiLU for ReLU, and average pooling."""
    torch.manual_seed(0)
    model = resnet_fpn_backbone(
        backbone_name="resnet50",
        weights=None,
        norm_layer=FrozenBatchNorm2d if frozen else nn.BatchNorm2d,
        trainable_layers=5,
    )
    for block in blocks(model):
        # Default statistics normalise nothing. This keeps the activations near 1, and not 50.
        nn.init.constant_(block.bn3.weight, 0.5)
    if smooth:
        model.body.maxpool = nn.AvgPool2d(3, stride=2, padding=1)
        for owner in (model.body, *blocks(model)):
            owner.relu = nn.SiLU()
    return model


def blocks(model: nn.Module) -> list[nn.Module]:
    return [block for layer in _layers(model) for block in layer]


def loss(model: nn.Module, image: torch.Tensor) -> torch.Tensor:
    return loss_of_levels(model(image))


def loss_of_levels(levels: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return sum(level.square().mean() for level in levels.values())


class Tiled(TiledModel):
    def _loss(self, model: nn.Module, image: Value) -> Value:
        total, *terms = map(self._mean_square, self._pyramid(model, image))
        for term in terms:
            total = self._graph.add(total, term)
        return total

    def _pyramid(self, model: nn.Module, image: Value) -> list[Value]:
        graph, body, fpn = self._graph, model.body, model.fpn
        x = self._through(image, body.conv1, body.bn1, body.relu, body.maxpool)
        laterals = []
        for layer, lateral in zip(_layers(model), fpn.inner_blocks, strict=True):
            for block in layer:
                x = self._bottleneck(x, block)
            laterals.append(self._through(x, *lateral))

        levels: list[Value] = []
        above = None
        for lateral, output in zip(laterals[::-1], fpn.layer_blocks[::-1], strict=True):
            above = graph.add(lateral, graph.resize(above, like=lateral)) if above else lateral
            levels.insert(0, self._through(above, *output))
        return [*levels, graph.max_pool(levels[-1], PoolOptions(kernel=1, stride=2))]

    def _bottleneck(self, x: Value, block: nn.Module) -> Value:
        y = self._through(x, block.conv1, block.bn1, block.relu, block.conv2, block.bn2, block.relu)
        y = self._through(y, block.conv3, block.bn3)
        shortcut = self._through(x, *(block.downsample or ()))
        return self._through(self._graph.add(y, shortcut), block.relu)


def _layers(model: nn.Module) -> list[nn.Module]:
    return [model.body[f"layer{number}"] for number in (1, 2, 3, 4)]
