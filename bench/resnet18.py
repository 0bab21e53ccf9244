"""ResNet-18 with frozen normalisation, and the same network as a graph over its parameters."""

import torch
import torchvision
from torch import nn

from bench.tiled_model import TiledModel
from tilespill.lowlevel import Value

CLASSES = 1000


class Classifier(nn.Module):
    """With seeded random weights, and the first `stages` of the four."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        whole = torchvision.models.resnet18()
        layers = [whole.layer1, whole.layer2, whole.layer3, whole.layer4][:stages]
        self.body = nn.Sequential(whole.conv1, whole.bn1, whole.relu, whole.maxpool, *layers)
        self.head = nn.Linear(layers[-1][-1].conv2.out_channels, CLASSES)
        # In PyTorch this is one pass over the values, and FrozenBatchNorm2d is two.
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval().requires_grad_(False)

    def loss(self, features: torch.Tensor) -> torch.Tensor:
        """Of the body's output."""
        return self.head(features.mean((2, 3))).square().mean()

    def gradients(self) -> list[torch.Tensor]:
        return [each.grad for each in self.parameters() if each.requires_grad]


class Tiled(TiledModel):
    def _loss(self, model: nn.Module, image: Value) -> Value:
        x = self._through(image, *model.body[:4])
        for layer in model.body[4:]:
            for block in layer:
                x = self._block(x, block)
        return self._mean_square(self._through(self._graph.mean(x, (2, 3)), model.head))

    def _block(self, x: Value, block: nn.Module) -> Value:
        y = self._through(x, block.conv1, block.bn1, block.relu, block.conv2, block.bn2)
        shortcut = self._through(x, *(block.downsample or ()))
        return self._through(self._graph.add(y, shortcut), block.relu)
