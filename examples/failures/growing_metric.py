"""Motion prediction: memory grows every epoch.

A metric writes in place, so each step's autograd graph keeps itself alive. The watch names the
line, and detaching the metric is the cure. The same measure as a loss goes through `map`.
"""

import sys

import numpy as np
import torch
from torch import nn

import tilespill
from examples.measuring import Meter, agree, arguments, show

NODES, FRAMES, JOINTS = 48, 20, 32
PARENTS = [(joint - 1) // 2 for joint in range(JOINTS)]


class GraphLayer(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.edges = nn.Parameter(torch.randn(NODES, NODES) / NODES**0.5)
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x):
        return self.linear(self.edges @ x)


class Predictor(nn.Module):
    def __init__(self, width, blocks):
        super().__init__()

        def layer(inputs):
            norm = nn.Flatten(), nn.BatchNorm1d(NODES * width), nn.Unflatten(1, (NODES, width))
            return nn.Sequential(GraphLayer(inputs, width), *norm, nn.Tanh(), nn.Dropout(0.5))

        self.first, self.last = layer(FRAMES), GraphLayer(width, FRAMES)
        self.blocks = nn.ModuleList(
            nn.Sequential(layer(width), layer(width)) for _ in range(blocks)
        )

    def forward(self, x):
        y = self.first(x)
        for block in self.blocks:
            y = y + block(y)
        return x + self.last(y)


def local_rotations(motion):
    """Rodrigues' formula on the last ten frames: (samples * 10, JOINTS, 3, 3)."""
    angles = motion[:, :, -10:].mT.reshape(-1, NODES // 3, 1, 3).repeat(1, 2, 1, 1)
    turn = angles.norm(dim=3, keepdim=True) + 1e-7
    skew = torch.linalg.cross(torch.eye(3)[None, None], angles / turn)
    return torch.eye(3) + turn.sin() * skew + (1 - turn.cos()) * skew @ skew


def metric(predicted, target):
    def walk(rotations):
        for joint in range(1, JOINTS):
            rotations[:, joint] = rotations[:, joint] @ rotations[:, PARENTS[joint]]
        return rotations

    return (walk(local_rotations(predicted)) - walk(local_rotations(target))).square().mean()


def sample_losses(predicted, target):
    """The metric for each sample, with no writes in place, so that it has a gradient."""

    def walk(rotations):
        walked = []
        for joint, own in enumerate(rotations.unbind(1)):
            walked.append(own @ walked[PARENTS[joint]] if joint else own)
        return torch.stack(walked, 1)

    errors = walk(local_rotations(predicted)) - walk(local_rotations(target))
    return errors.square().reshape(len(predicted), -1).mean(1)


def train(motions, model, steps, *, detach):
    torch.manual_seed(0)
    scores = []
    with tilespill.watch() as w:
        for _ in range(steps):
            target = motions[torch.randint(len(motions), (16,))]
            predicted = model(target[:, :, torch.arange(FRAMES).clamp(max=9)])
            loss = (predicted - target).abs().mean()
            gradients = torch.autograd.grad(loss, model.parameters())
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.data -= 0.1 * gradient
            error = metric(predicted.detach() if detach else predicted, target)  # The cure.
            scores.append((loss.item(), error.item()))
            w.step()
    return torch.tensor(scores), [each for each in w.findings if each.kind == "graph"]


def main():
    given = arguments(
        __doc__,
        "a .npy file of joint angles, [20 or more frames, 48 or more]",
        lambda shape: shape[0] >= FRAMES and np.prod(shape[1:]) >= NODES,
    )
    width, blocks, steps, batch = (256, 12, 40, 4096) if given.size == "full" else (16, 1, 14, 64)
    torch.manual_seed(0)
    poses = (
        torch.tensor(np.load(given.data)) if given.data else torch.randn(999, NODES).cumsum(0) / 9
    )
    motions = poses.flatten(1)[:, :NODES].float().unfold(0, FRAMES, 1)

    runs = []
    for detach, label in (False, "the usual way"), (True, "with the metric detached"):
        torch.manual_seed(0)
        model = Predictor(width, blocks)
        train(motions, model, 1, detach=True)  # Loads code, which is not to be measured.
        with Meter() as meter:
            runs.append(train(motions, model, steps, detach=detach))
        show(f"{label}: left behind by {steps} steps", meter.left)
    (usual, leaks), (cured, still_leaks) = runs
    if not leaks or still_leaks:
        sys.exit("the watch should name a line before the cure, and none after it")
    print(f"  tilespill.watch named {leaks[0].name}")
    agree("losses and metrics", cured, usual, 1e-6)

    target = motions[torch.randint(len(motions), (batch,))]
    predicted = (target + torch.randn_like(target) / 10).requires_grad_()
    tilespill.configure(devices="cpu", device_memory=max(batch << 14, 4 << 20))
    with Meter() as sliced:
        losses = tilespill.map(sample_losses, predicted, target)
        (actual,) = torch.autograd.grad(losses.mean(), predicted)
    with Meter() as whole:
        (expected,) = torch.autograd.grad(sample_losses(predicted, target).mean(), predicted)
    show(f"the usual way: peak of that loss on {batch:,} samples", whole.peak)
    show("tilespill.map", sliced.peak)
    agree("gradients", actual, expected, 1e-5)


if __name__ == "__main__":
    main()
