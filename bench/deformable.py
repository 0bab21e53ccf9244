"""Deformable convolution beside torchvision's: forward, and three gradients, in float32."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torchvision.ops import deform_conv2d

from bench import binding
from bench.convolutions import PASSES
from bench.workload import (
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

CHANNELS, HEIGHT, WIDTH = 256, 200, 320
OFFSET_GROUPS = 4
OFFSET_DEVIATION = 2.0
LAYOUT = "channels-first"  # torchvision copies any other into this one.
GRADIENTS = ("input_gradient", "offset_gradient", "weight_gradient")


class Operands(NamedTuple):
    input: torch.Tensor
    offset: torch.Tensor
    weight: torch.Tensor
    output_gradient: torch.Tensor


@dataclass(frozen=True)
class Deformable(Workload):
    name: str

    family = "deformable"
    subject = "Deformable convolution, beside torchvision"

    def describe(self, size: str) -> str:
        return (
            f"input {'x'.join(map(str, _input_shape(size)))}, weight {CHANNELS}x{CHANNELS}x3x3, "
            f"{OFFSET_GROUPS} offset groups"
        )

    def budget_bytes(self, size: str) -> int:
        # The same at every size: the weight and its gradient alone take 4.5 MiB.
        return 16 << 20

    def flops(self, size: str) -> int:
        return PASSES * 2 * math.prod(_input_shape(size)) * CHANNELS * 9

    def targets(self) -> list[Target]:
        return [Target(["tilespill"], 1 / 8)]

    def tolerances(self) -> Mapping[str, float]:
        # The offsets' gradient jumps at whole pixels, and rounding moves a few samples across one.
        return {
            "output": 5e-5,
            "input_gradient": 5e-5,
            "offset_gradient": 1e-2,
            "weight_gradient": 5e-4,
        }

    def bars(self, settings: Settings) -> list[Entrant]:
        prepare = functools.partial(_pytorch_step, settings, settings.device, binding.unchanged)
        return [Entrant("torchvision", LAYOUT, "bar", prepare)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        def tiled(devices: str, place: str) -> Step:
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            return _tiled_step(_operands(settings.size, place), context)

        entrants = [
            Entrant(name, LAYOUT, "tilespill", functools.partial(tiled, devices, place))
            for name, devices, place in TILED[settings.device]
        ]
        step = functools.partial(_pytorch_step, settings)
        return [*entrants, binding.entrant(binding.on_host(settings), LAYOUT, budget_bytes, step)]


def _input_shape(size: str) -> tuple[int, int, int, int]:
    shrink = math.isqrt(SHRINK[size])
    return 1, CHANNELS, HEIGHT // shrink, WIDTH // shrink


def _operands(size: str, place: str) -> Operands:
    torch.manual_seed(0)
    shape = _input_shape(size)
    offset = torch.randn(1, 2 * OFFSET_GROUPS * 9, *shape[2:]).mul_(OFFSET_DEVIATION)
    tensors = torch.randn(shape), offset, torch.randn(CHANNELS, CHANNELS, 3, 3), torch.randn(shape)
    return Operands(*(tensor.to(place) for tensor in tensors))


def _outcome(output: torch.Tensor, gradients: list[torch.Tensor]) -> Outcome:
    named = zip(("output", *GRADIENTS), (output, *gradients), strict=True)
    return Outcome({name: [tensor] for name, tensor in named})


def _pytorch_step(settings: Settings, place: str, wrap: binding.Wrap) -> Step:
    *inputs, dy = _operands(settings.size, place)
    convolve = wrap(deform_conv2d)
    x, offset, w = (tensor.requires_grad_() for tensor in inputs)

    def step() -> Outcome:
        y = convolve(x, offset, w, padding=(1, 1))
        return _outcome(y.detach(), list(torch.autograd.grad(y, inputs, dy)))

    return step


def _tiled_step(operands: Operands, context: lowlevel.Context) -> Step:
    *inputs, dy = operands
    graph = lowlevel.Graph()
    x, offset, w = values = [graph.input(name) for name in Operands._fields[:3]]
    output = graph.deform_conv(x, offset, w, options=lowlevel.ConvOptions(padding=1))

    def step() -> Outcome:
        y, gradients = torch.empty_like(dy), [torch.empty_like(tensor) for tensor in inputs]
        for value, tensor, gradient in zip(values, inputs, gradients, strict=True):
            graph.bind(value, tensor, gradient)
        graph.bind(output, y, dy)
        with graph.forward(context, save=True) as tape:
            graph.backward(context, tape)
        # The results are the caller's to free, outside the timed part.
        for value in (*values, output):
            graph.bind(value)
        return _outcome(y, gradients)

    return step


ROWS = [Deformable("deformable")]
