"""A convolution, forward and backward, on an image and on one ten times as tall."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from bench.convolutions import TOLERANCES, Operands
from bench.workload import (
    LAYOUTS,
    SHRINK,
    TILED,
    Baseline,
    Entrant,
    Outcome,
    Results,
    Settings,
    Step,
    Target,
    Workload,
)
from tilespill import lowlevel

CHANNELS, SIDE = 64, 512
COPIES = 10
TALL = f"{COPIES} copies"


@dataclass(frozen=True)
class DenseGrowth(Workload):
    """The bar is tilespill too, on one copy of the image."""

    name: str
    way: int  # Among those of TILED.

    family = "dense-scaling"
    subject = "Ten times the pixels"

    def describe(self, size: str) -> str:
        shape = "x".join(map(str, _shape(size)))
        return f"a 3x3 convolution of copies of {shape}, one above the other"

    def budget_bytes(self, size: str) -> int:
        return max((8 << 20) // SHRINK[size], 1 << 20)

    def tolerances(self) -> Mapping[str, float]:
        return TOLERANCES

    def targets(self) -> list[Target]:
        return [Target([TALL], 11, device_ratio=1)]

    def reference(self, settings: Settings) -> Results:
        x, w, dy = _operands(settings.size)
        y = torch.conv2d(x.requires_grad_(), w.requires_grad_(), padding=1)
        dx, dw = torch.autograd.grad(y, (x, w), dy)
        return _by_copy(y.detach(), dx, dw, copies=1)

    def bars(self, settings: Settings) -> list[Entrant]:
        budget = self.budget_bytes(settings.size)
        return [Entrant("one copy", LAYOUTS[0], "bar", lambda: self._step(settings, budget, 1))]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        return [
            Entrant(
                TALL, LAYOUTS[0], "tilespill", lambda: self._step(settings, budget_bytes, COPIES)
            )
        ]

    def _step(self, settings: Settings, budget_bytes: int, copies: int) -> Step:
        _, devices, place = TILED[settings.device][self.way]
        context = lowlevel.Context(devices, device_memory=budget_bytes, threads=settings.threads)
        x, w, dy = (each.to(place) for each in _operands(settings.size))
        x, dy = (each.repeat(1, 1, copies, 1) for each in (x, dy))
        options = lowlevel.ConvOptions(padding=1)

        def step() -> Outcome:
            y, dx, dw = map(torch.empty_like, (dy, x, w))
            lowlevel.conv_forward(context, x, w, options, output=y)
            forward = context.summary()
            lowlevel.conv_backward(
                context, x, w, dy, options, input_gradient=dx, weight_gradient=dw
            )
            return Outcome(
                {"all": [y, dx, dw]},
                [forward, context.summary()],
                comparable=lambda: _by_copy(y, dx, dw, copies),
            )

        return step


def _shape(size: str) -> tuple[int, ...]:
    side = SIDE // math.isqrt(SHRINK[size])
    return 1, CHANNELS, side, side


def _operands(size: str) -> Operands:
    """The first and last rows are zero, as padding is, so that no copy affects the next."""
    torch.manual_seed(0)
    x, dy = torch.randn(_shape(size)), torch.randn(_shape(size))
    x[:, :, [0, -1]] = dy[:, :, [0, -1]] = 0
    return Operands(x, torch.randn(CHANNELS, CHANNELS, 3, 3), dy)


def _by_copy(y: torch.Tensor, dx: torch.Tensor, dw: torch.Tensor, copies: int) -> Results:
    """Each list is as long for one copy as for all of them."""
    outputs, gradients = (each.chunk(copies, dim=2) * (COPIES // copies) for each in (y, dx))
    return {"output": outputs, "input_gradient": gradients, "weight_gradient": [dw / copies]}


ROWS = [DenseGrowth("dense-growth", 0), DenseGrowth("dense-growth-staged", 1)]
