"""Submanifold layers on a generated surface, checked against plain PyTorch, on any device."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from bench import sparse_layer as layer
from bench import sparse_scenes as scenes
from bench.sparse_layer import LAYOUT
from bench.sparse_reference import convolve, search
from bench.workload import (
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

MILLION = 1_000_000
SCALING_CHANNELS = 16


@dataclass(frozen=True)
class Forward(Workload):
    """The bar gathers, multiplies and scatters, as spconv's native algorithm does."""

    name: str
    channels: int

    family = "sparse-terrain"

    def describe(self, size: str) -> str:
        counts = _counts(size)
        return f"{counts.inputs:,} voxels, {counts.pairs:,} pairs, {self.channels} channels"

    def budget_bytes(self, size: str) -> int:
        return _counts(size).budget_bytes(self.channels, size)

    def flops(self, size: str) -> int:
        return 2 * _counts(size).pairs * self.channels**2

    def tolerances(self) -> Mapping[str, float]:
        return {"output": layer.TOLERANCE}

    def bars(self, settings: Settings) -> list[Entrant]:
        def untiled() -> Step:
            terrain = _terrain(settings.size).to(settings.device)
            lists = search(terrain, terrain, 1)
            operands = layer.operands(len(terrain), self.channels)
            x, w = (each.to(settings.device) for each in operands)
            return lambda: Outcome({"output": [convolve(x, w, lists)]})

        return [Entrant("PyTorch", LAYOUT, "bar", untiled)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        def tiled(devices: str, place: str) -> Step:
            with lowlevel.Context("cpu") as builder:
                pairs = _pairs(builder, _terrain(settings.size))
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            return layer.forward_step(context, pairs, self.channels, place)

        return [
            Entrant(name, LAYOUT, "tilespill", functools.partial(tiled, devices, place))
            for name, devices, place in TILED[settings.device]
        ]


@dataclass(frozen=True)
class Scaling(Workload):
    """Voxels, pairs and a forward pass. The bar is tilespill too, on one copy of the terrain."""

    name: str
    way: int  # Among those of TILED.

    family = "sparse-scaling"

    def budget_bytes(self, size: str) -> int:
        return max((8 << 20) // SHRINK[size], 1 << 20)

    def tolerances(self) -> Mapping[str, float]:
        return {"output": layer.TOLERANCE}

    def reference(self, settings: Settings) -> Results:
        terrain = _terrain(settings.size)
        x, w = layer.operands(len(terrain), SCALING_CHANNELS)
        return {"output": [convolve(x, w, search(terrain, terrain, 1))]}

    def bars(self, settings: Settings) -> list[Entrant]:
        return [self._entrant("one copy", settings, self.budget_bytes(settings.size))]

    def _entrant(
        self, name: str, settings: Settings, budget_bytes: int, copies: int = 1, far: bool = False
    ) -> Entrant:
        _, devices, place = TILED[settings.device][self.way]

        def prepare() -> Step:
            terrain = _terrain(settings.size)
            x, w = layer.operands(len(terrain), SCALING_CHANNELS)
            coordinates = scenes.side_by_side([terrain], copies * len(terrain))
            coordinates[-1, 1:] += MILLION if far else 0
            coordinates = coordinates.to(place)
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            run = layer.convolution(context, x.repeat(copies, 1).to(place), w.to(place))

            def step() -> Outcome:
                voxels = lowlevel.Voxels(context, coordinates)
                passes = [context.summary()]
                pairs = lowlevel.Pairs(context, voxels, layer.SUBMANIFOLD)
                passes.append(context.summary())
                y = run(pairs)
                passes.append(context.summary())
                return Outcome(
                    {"output": [y]}, passes, comparable=lambda: {"output": [y[-len(x) :]]}
                )

            return step

        return Entrant(name, LAYOUT, "bar" if copies == 1 and not far else "tilespill", prepare)


class Growth(Scaling):
    subject = "Ten times the voxels"

    def describe(self, size: str) -> str:
        return f"copies of {len(_terrain(size)):,} voxels side by side"

    def targets(self) -> list[Target]:
        return [Target(["10 copies"], 11, device_ratio=1)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        return [self._entrant(f"{n} copies", settings, budget_bytes, n) for n in (3, 10)]


class FarPoint(Scaling):
    subject = "One voxel far away"

    def describe(self, size: str) -> str:
        return f"{len(_terrain(size)):,} voxels; one moves a million along each axis"

    def targets(self) -> list[Target]:
        return [Target(["far point"], 1.1, device_ratio=1.1, working_ratio=1.1)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        return [self._entrant("far point", settings, budget_bytes, far=True)]


@functools.cache
def _terrain(size: str) -> torch.Tensor:
    """The last voxel floats above the rest, so that moving it away changes no result."""
    terrain = scenes.terrain(MILLION // SHRINK[size] - 1)
    lone = torch.tensor([[0, 0, 0, scenes.extent(terrain)[2] + scenes.GAP]], dtype=torch.int32)
    return torch.cat([terrain, lone])


def _pairs(context: lowlevel.Context, coordinates: torch.Tensor) -> lowlevel.Pairs:
    return lowlevel.Pairs(context, lowlevel.Voxels(context, coordinates), layer.SUBMANIFOLD)


@functools.cache
def _counts(size: str) -> layer.Counts:
    with lowlevel.Context("cpu") as context:
        return layer.Counts.of(_pairs(context, _terrain(size)))


ROWS: list[Workload] = [
    Forward("terrain-conv32", 32),
    Forward("terrain-conv64", 64),
    Growth("growth", 0),
    Growth("growth-staged", 1),
    FarPoint("far-point", 0),
    FarPoint("far-point-staged", 1),
]
