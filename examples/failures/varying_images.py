"""Detection: out of memory after thousands of steps, with three GPUs idle.

Every image has a new size, and a pool that reuses only equal sizes keeps a set of tensors for each.
`tile` puts every size in one arena, and on a machine with several GPUs shares an image among them.
"""

import torch
from PIL import Image
from torch import nn
from torchvision import ops
from torchvision.models import resnet
from torchvision.transforms.functional import to_tensor

import tilespill
from examples.measuring import Meter, agree, arguments, show, take_gradients


class Deformable(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.offsets = nn.Conv2d(width, 4 * 2 * 9, 3, padding=1)
        self.convolution = ops.DeformConv2d(width, width, 3, padding=1, bias=False)

    def forward(self, x):
        return self.convolution(x, self.offsets(x))


class Detector(nn.Module):
    """Up to the proposals. They and ROI pooling are small, and can stay in PyTorch."""

    def __init__(self, depths):
        super().__init__()
        body = resnet.ResNet(resnet.Bottleneck, depths, norm_layer=ops.FrozenBatchNorm2d)
        pool = nn.MaxPool2d(3, 2, ceil_mode=True)
        self.stem = nn.Sequential(body.conv1, body.bn1, body.relu, pool).requires_grad_(False)
        self.stages = nn.ModuleList([body.layer1, body.layer2, body.layer3, body.layer4])
        for block in (block for stage in self.stages for block in stage):
            block.bn3.weight.fill_(0.25)  # In place of trained statistics.
        for stage in self.stages[2:]:
            stage[-1].conv2 = Deformable(stage[-1].conv2.in_channels)
        self.pyramid = ops.FeaturePyramidNetwork([256, 512, 1024, 2048], 256)
        self.head = nn.Sequential(nn.Conv2d(256, 512, 3, padding=1), nn.ReLU())
        self.scores, self.boxes = nn.Conv2d(512, 6, 1), nn.Conv2d(512, 12, 1)

    def forward(self, image):
        x, levels = self.stem(image), {}
        for index, stage in enumerate(self.stages):
            levels[str(index)] = x = stage(x)
        hidden = map(self.head, self.pyramid(levels).values())
        return [y for x in hidden for y in (self.scores(x), self.boxes(x))]


def train(model, images):
    """The gradients add up over the images."""
    results = []
    with Meter() as meter:
        for image in images:
            outputs = torch.cat([each.flatten() for each in model(image)])
            outputs.square().mean().backward()
            results.append(outputs.detach())
    return torch.cat(results), take_gradients(model), meter.peak


def main():
    given = arguments(__doc__, "an image file, which is scaled to each size")
    full = given.size == "full"
    sizes = [(800, 1280), (333, 500)] if full else [(80, 128), (45, 67)]
    torch.manual_seed(0)
    photo = (
        to_tensor(Image.open(given.data).convert("RGB")) if given.data else torch.rand(3, 20, 32)
    )
    images = [nn.functional.interpolate(photo[None] - 0.5, size, mode="bilinear") for size in sizes]
    model = Detector([3, 4, 23, 3] if full else [1, 1, 2, 2])
    budgets = ("256MiB", "768MiB") if full else ("32MiB", "256MiB")
    # With no `devices`, it takes every GPU.
    tiled = tilespill.tile(model, devices="cpu", device_memory=budgets[0], host_memory=budgets[1])

    expected_outputs, expected_gradients, peak = train(model, images)
    show(f"the usual way: peak of steps up to {sizes[0][0]} x {sizes[0][1]}", peak)
    # From half of the pixels to all. Only the weights' gradients keep their size.
    pool = (peak - expected_gradients.nbytes) * sum(torch.linspace(0.5, 1, 10).tolist())
    show("the usual way: an equal-size pool after ten sizes", pool, "computed")
    outputs, gradients, peak = train(tiled, images)
    show("tilespill: peak of the same steps", peak)
    agree("outputs", outputs, expected_outputs, 1e-4)
    agree("gradients", gradients, expected_gradients, 0.02)


if __name__ == "__main__":
    main()
