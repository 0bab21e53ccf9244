"""The plain convolutions: forward, input gradient and weight gradient, in float32."""

import functools
import math
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch

from bench import binding
from bench.operands import normal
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

BUDGET_SHARE = 16
PASSES = 3  # The output, the input's gradient and the weight's.

# A weight gradient sums millions of terms, so both sides round it far more.
TOLERANCES = {"output": 5e-5, "input_gradient": 5e-5, "weight_gradient": 5e-4}


class Shapes(NamedTuple):
    input: tuple[int, ...]
    weight: tuple[int, ...]
    output: tuple[int, ...]


class Operands(NamedTuple):
    input: torch.Tensor
    weight: torch.Tensor
    output_gradient: torch.Tensor


# Entrants share an operand for as long as one of them holds it, since the largest take gigabytes.
_held: "weakref.WeakValueDictionary[object, torch.Tensor]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Convolution(Workload):
    name: str
    input: tuple[int, ...]
    channels: int
    kernel: tuple[int, ...]
    stride: int = 1
    groups: int = 1
    shrink_axes: tuple[int, int] = (-2, -1)

    family = "convolutions"
    subject = "Large convolutions, forward and backward"

    @property
    def padding(self) -> tuple[int, ...]:
        return tuple(extent // 2 for extent in self.kernel)

    @property
    def options(self) -> lowlevel.ConvOptions:
        return lowlevel.ConvOptions(stride=self.stride, padding=self.padding, groups=self.groups)

    def shapes(self, size: str) -> Shapes:
        x = list(self.input)
        for axis in self.shrink_axes:
            x[axis] = max(1, x[axis] // math.isqrt(SHRINK[size]))
        w = (self.channels, x[1] // self.groups, *self.kernel)
        y = lowlevel.conv_output_shape(
            lowlevel.Placeholder(x), lowlevel.Placeholder(w), self.options
        )
        return Shapes(tuple(x), w, y)

    def describe(self, size: str) -> str:
        x, w, _ = ("x".join(map(str, shape)) for shape in self.shapes(size))
        return f"input {x}, weight {w}, stride {self.stride}"

    def budget_bytes(self, size: str) -> int:
        return 4 * sum(map(math.prod, self.shapes(size))) // BUDGET_SHARE

    def flops(self, size: str) -> int:
        _, w, y = self.shapes(size)
        return PASSES * 2 * math.prod(y) * math.prod(w[1:])

    def tolerances(self) -> Mapping[str, float]:
        return TOLERANCES

    def targets(self) -> list[Target]:
        return [Target(["tilespill"], 1.05, mean_ratio=0.9)]

    def bars(self, settings: Settings) -> list[Entrant]:
        def untiled(layout: str) -> Step:
            return self._pytorch_step(self._operands(settings, layout, settings.device))

        return [
            Entrant("PyTorch", layout, "bar", functools.partial(untiled, layout))
            for layout in LAYOUTS
        ]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        def tiled(layout: str, devices: str, place: str) -> Step:
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            return self._tiled_step(self._operands(settings, layout, place), context)

        entrants = [
            Entrant(name, layout, "tilespill", functools.partial(tiled, layout, devices, place))
            for layout in LAYOUTS
            for name, devices, place in TILED[settings.device]
        ]
        layout = baseline.layout if baseline else LAYOUTS[0]

        def wrapped(place: str, wrap: binding.Wrap) -> Step:
            return self._pytorch_step(self._operands(settings, layout, place), wrap)

        return [
            *entrants,
            binding.entrant(binding.on_host(settings), layout, budget_bytes, wrapped),
        ]

    def _operands(self, settings: Settings, layout: str, place: str) -> Operands:
        def operand(seed: int, shape: tuple[int, ...]) -> torch.Tensor:
            key = (seed, shape, layout, place)
            tensor = _held.get(key)
            if tensor is None:
                torch.manual_seed(seed)
                tensor = _held[key] = normal(shape, layout, settings.device, place)
            return tensor

        return Operands(*(operand(*each) for each in enumerate(self.shapes(settings.size))))

    def _pytorch_step(self, operands: Operands, wrap: binding.Wrap = binding.unchanged) -> Step:
        convolve = wrap(getattr(torch.nn.functional, f"conv{len(self.kernel)}d"))
        x, w = (tensor.detach().requires_grad_() for tensor in operands[:2])

        def step() -> Outcome:
            y = convolve(x, w, stride=self.stride, padding=self.padding, groups=self.groups)
            dx, dw = torch.autograd.grad(y, (x, w), operands.output_gradient)
            return Outcome(
                {"output": [y.detach()], "input_gradient": [dx], "weight_gradient": [dw]}
            )

        return step

    def _tiled_step(self, operands: Operands, context: lowlevel.Context) -> Step:
        (x, w, dy), options = operands, self.options

        def step() -> Outcome:
            y = torch.empty_like(dy)
            lowlevel.conv_forward(context, x, w, options, output=y)
            dx, dw = torch.empty_like(x), torch.empty_like(w)
            lowlevel.conv_backward(
                context, x, w, dy, options, input_gradient=dx, weight_gradient=dw
            )
            return Outcome({"output": [y], "input_gradient": [dx], "weight_gradient": [dw]})

        return step


ROWS = [
    Convolution("stem", (1, 3, 4096, 4096), 64, (7, 7), stride=2),
    Convolution("pyramid", (1, 256, 512, 512), 256, (3, 3)),
    Convolution("skeleton-expand", (128, 256, 150, 25), 768, (1, 1), shrink_axes=(0, 0)),
    Convolution("skeleton-time", (128, 64, 300, 25), 64, (9, 1), shrink_axes=(0, 0)),
    Convolution("volume", (1, 32, 160, 160, 160), 32, (3, 3, 3)),
    Convolution("depthwise", (1, 96, 1024, 1024), 96, (7, 7), groups=96),
]
