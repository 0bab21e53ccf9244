"""What a tile costs when it holds almost no work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from bench.workload import (
    LAYOUTS,
    SHRINK,
    TILED,
    Baseline,
    Entrant,
    Outcome,
    Settings,
    Step,
    Target,
    Workload,
)
from tilespill import lowlevel

CHANNELS, SIDE = 16, 512
LAYOUT = LAYOUTS[0]  # Every tile is packed and unpacked.


@dataclass(frozen=True)
class Scheduler(Workload):
    """The whole call is charged to the scheduler, its copies and arithmetic included."""

    name: str
    way: int  # Among those of TILED.

    family = "scheduler"
    subject = "Scheduler overhead"
    allocates_results = False

    def left_out(self, settings: Settings) -> str | None:
        return None if settings.device == "cpu" else "they measure the host"

    def describe(self, size: str) -> str:
        return f"a 1x1 convolution of {'x'.join(map(str, _shape(size)))}, forward"

    def budget_bytes(self, size: str) -> int:
        return 4 << 10  # The weight, and a few pixels.

    def tolerances(self) -> Mapping[str, float]:
        return {"output": 5e-6}

    def targets(self) -> list[Target]:
        return [Target(["tilespill"], 0, tile_seconds=10e-6)]

    def bars(self, settings: Settings) -> list[Entrant]:
        def untiled() -> Step:
            x, w = _operands(settings.size)
            return lambda: Outcome({"output": [torch.conv2d(x, w)]})

        return [Entrant("PyTorch", LAYOUT, "bar", untiled)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        def tiled() -> Step:
            _, devices, _ = TILED["cpu"][self.way]
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            x, w = _operands(settings.size)
            y, options = torch.zeros_like(x), lowlevel.ConvOptions()

            def step() -> Outcome:
                lowlevel.conv_forward(context, x, w, options, output=y)
                return Outcome({"output": [y]}, [context.summary()])

            return step

        return [Entrant("tilespill", LAYOUT, "tilespill", tiled)]


def _shape(size: str) -> tuple[int, ...]:
    side = SIDE // math.isqrt(SHRINK[size])
    return 1, CHANNELS, side, side


def _operands(size: str) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    return torch.randn(_shape(size)), torch.randn(CHANNELS, CHANNELS, 1, 1)


ROWS = [Scheduler("scheduler-in-place", 0), Scheduler("scheduler-staged", 1)]
