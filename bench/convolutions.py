"""The plain convolutions: forward, input gradient and weight gradient, in float32."""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch

from bench.workload import SHRINK, Entrant, Role, Settings, Step
from tilespill import lowlevel

LAYOUTS = ("channels-first", "channels-last")
BUDGET_SHARE = 16


class Shapes(NamedTuple):
    input: tuple[int, ...]
    weight: tuple[int, ...]
    output: tuple[int, ...]


class Operands(NamedTuple):
    input: torch.Tensor
    weight: torch.Tensor
    output_gradient: torch.Tensor


@dataclass(frozen=True)
class Convolution:
    name: str
    input: tuple[int, ...]
    channels: int
    kernel: tuple[int, ...]
    stride: int = 1
    groups: int = 1
    shrink_axes: tuple[int, int] = (-2, -1)

    target_ratio: ClassVar = 1.1
    # A weight gradient sums millions of terms, so both sides round it far more.
    tolerances: ClassVar = {"output": 5e-5, "input_gradient": 5e-5, "weight_gradient": 5e-4}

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

    def entrants(self, settings: Settings, budget_bytes: int) -> list[Entrant]:
        @functools.cache
        def operands(layout: str, place: str) -> Operands:
            torch.manual_seed(0)
            shapes = self.shapes(settings.size)
            return Operands(*(_random(shape, layout).to(place) for shape in shapes))

        def untiled(layout: str) -> Step:
            return self._untiled_step(operands(layout, settings.device))

        def tiled(layout: str, devices: str, place: str) -> Step:
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            return self._tiled_step(operands(layout, place), context)

        entrants = []
        for layout in LAYOUTS:
            entrants.append(Entrant("PyTorch", layout, "bar", functools.partial(untiled, layout)))
            entrants += [
                Entrant(name, layout, role, functools.partial(tiled, layout, devices, place))
                for name, role, devices, place in _TILED[settings.device]
            ]
        return entrants

    def _untiled_step(self, operands: Operands) -> Step:
        convolve = getattr(torch.nn.functional, f"conv{len(self.kernel)}d")
        x, w = (tensor.detach().requires_grad_() for tensor in operands[:2])

        def step() -> dict[str, torch.Tensor]:
            y = convolve(x, w, stride=self.stride, padding=self.padding, groups=self.groups)
            dx, dw = torch.autograd.grad(y, (x, w), operands.output_gradient)
            return {"output": y.detach(), "input_gradient": dx, "weight_gradient": dw}

        return step

    def _tiled_step(self, operands: Operands, context: lowlevel.Context) -> Step:
        (x, w, dy), options = operands, self.options

        def step() -> dict[str, torch.Tensor]:
            y = torch.empty_like(dy)
            lowlevel.conv_forward(context, x, w, options, output=y)
            dx, dw = torch.empty_like(x), torch.empty_like(w)
            lowlevel.conv_backward(
                context, x, w, dy, options, input_gradient=dx, weight_gradient=dw
            )
            return {"output": y, "input_gradient": dx, "weight_gradient": dw}

        return step


def _random(shape: tuple[int, ...], layout: str) -> torch.Tensor:
    tensor = torch.empty(shape)
    if layout == "channels-last":
        tensor = torch.empty(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    # The same values in either layout, without a whole copy that would count in the peak memory.
    for part in tensor.chunk(64, dim=0 if shape[0] > 1 else 2):
        part.copy_(torch.randn(part.shape))
    return tensor


# For each benchmark device: the entrant's name and role, tilespill's device, the tensors' place.
_TILED: dict[str, list[tuple[str, Role, str, str]]] = {
    "cpu": [
        ("tilespill", "judged", "cpu", "cpu"),
        ("tilespill, staged", "shown", "cpu-staged", "cpu"),
    ],
    "cuda": [
        ("tilespill", "judged", "cuda:0", "cuda"),
        ("tilespill, host tensors", "shown", "cuda:0", "cpu"),
    ],
}

ROWS = [
    Convolution("stem", (1, 3, 4096, 4096), 64, (7, 7), stride=2),
    Convolution("pyramid", (1, 256, 512, 512), 256, (3, 3)),
    Convolution("skeleton-expand", (128, 256, 150, 25), 768, (1, 1), shrink_axes=(0, 0)),
    Convolution("skeleton-time", (128, 64, 300, 25), 64, (9, 1), shrink_axes=(0, 0)),
    Convolution("volume", (1, 32, 160, 160, 160), 32, (3, 3, 3)),
    Convolution("depthwise", (1, 96, 1024, 1024), 96, (7, 7), groups=96),
]
