"""A training step of ResNet-18 on a very large image, beside lightstream in the same memory."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch

from bench import flops, memory, operands, resnet18, streaming
from bench.budgets import MOST_DEVICE_BYTES, split
from bench.measure import UNWARMED_RUNS, measure
from bench.results import Row
from bench.workload import (
    LAYOUTS,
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

# Along each axis, for lightstream. Fewer are faster, but two would need over 10 GB at full size.
TILES = 3


class Size(NamedTuple):
    side: int
    stages: int  # With all four, a tile loses about 900 pixels, so none could be tiny.
    survey_side: int


SIZES = {"full": Size(8192, 4, 1280), "reduced": Size(4096, 4, 1280), "tiny": Size(512, 2, 320)}


@dataclass(frozen=True)
class Slide(Workload):
    name: str
    layout: str = LAYOUTS[0]

    family = "slide"
    subject = "ResNet-18 training, beside lightstream"
    lengthy = True
    allocates_results = False
    patience_seconds = 1800.0

    def left_out(self, settings: Settings) -> str | None:
        package = streaming.missing()
        return package and f"{package} is not installed"

    def describe(self, size: str) -> str:
        side, stages, _ = SIZES[size]
        model = "ResNet-18" if stages == 4 else f"{stages} stages of ResNet-18"
        work = f"{model} on 1x3x{side}x{side}, a training step, frozen normalisation"
        return f"{work}; lightstream has {TILES}x{TILES} tiles"

    def budget_bytes(self, size: str) -> int:
        return MOST_DEVICE_BYTES

    def budget_beside(self, size: str, baseline: Baseline | None) -> int:
        """The device's and the host's together."""
        return baseline.working_bytes if baseline else self.budget_bytes(size)

    def flops(self, size: str) -> int:
        def loss() -> torch.Tensor:
            side, stages, _ = SIZES[size]
            model = resnet18.Classifier(stages)
            return model.loss(model.body(torch.empty(1, 3, side, side)))

        return flops.of_step(loss, training=True)

    def tolerances(self) -> Mapping[str, float]:
        return {"loss": 1e-4, "gradients": 2e-2}  # Rounding flips a few ReLU and pooling choices.

    def targets(self) -> list[Target]:
        return [Target(["tilespill"], 1 / 1.5, working_ratio=1)]

    def repeats(self, settings: Settings) -> int:
        return UNWARMED_RUNS

    def own_row(self, settings: Settings) -> Row:
        """Whole steps in both layouts would take too long, so one tile chooses between them."""

        def seconds(layout: str) -> float:
            try:
                run = memory.first_run(
                    memory.Choice(_OneTile(self.name, layout), settings, None, 0)
                )
            except TimeoutError:
                return math.inf
            return run.seconds if run else math.inf

        return measure(dataclasses.replace(self, layout=min(LAYOUTS, key=seconds)), settings)

    def bars(self, settings: Settings) -> list[Entrant]:
        prepare = functools.partial(self._streamed, settings)
        return [Entrant("lightstream", self.layout, "bar", prepare)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        prepare = functools.partial(self._tiled, settings, budget_bytes)
        return [Entrant("tilespill", self.layout, "tilespill", prepare)]

    def _image_side(self, size: str, tile: int) -> int:
        return SIZES[size].side

    def _image(self, settings: Settings, side: int) -> torch.Tensor:
        torch.manual_seed(1)
        return operands.normal((1, 3, side, side), self.layout, settings.device, settings.device)

    def _place(self, model: resnet18.Classifier, settings: Settings) -> None:
        form = torch.channels_last if self.layout == "channels-last" else torch.contiguous_format
        model.to(settings.device, memory_format=form)

    def _streamed(self, settings: Settings) -> Step:
        side, stages, survey_side = SIZES[settings.size]
        model = resnet18.Classifier(stages)
        body = streaming.stream(model.body, side, TILES, survey_side, settings.device)
        self._place(model, settings)
        image = self._image(settings, self._image_side(settings.size, body.tile_shape[2]))
        for parameter in model.parameters():
            parameter.grad = torch.zeros_like(parameter) if parameter.requires_grad else None

        def step() -> Outcome:
            model.zero_grad(set_to_none=False)
            features = body(image).requires_grad_()
            loss = model.loss(features)
            loss.backward()
            body.backward(image, features.grad)
            return Outcome({"loss": [loss.detach()], "gradients": model.gradients()})

        return step

    def _tiled(self, settings: Settings, total_bytes: int) -> Step:
        side, stages, _ = SIZES[settings.size]
        model = resnet18.Classifier(stages)
        self._place(model, settings)
        network = resnet18.Tiled(model, self._image(settings, side), training=True)
        _, devices, _ = TILED[settings.device][0]
        device_bytes, host_bytes = split(total_bytes, settings.device)
        context = lowlevel.Context(
            devices, device_memory=device_bytes, host_memory=host_bytes, threads=settings.threads
        )
        results = {"loss": [network.loss], "gradients": model.gradients()}
        return lambda: Outcome(results, network.step(context))


class _OneTile(Slide):
    patience_seconds = 300.0

    def _image_side(self, size: str, tile: int) -> int:
        return tile


ROWS = [Slide("slide")]
