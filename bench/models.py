"""Whole models through `tilespill.tile`: ST-GCN, which does not fit, and ResNets, which do."""

import functools
import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torchvision

import tilespill
from bench import binding, operands, stgcn_model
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

MIB = 1 << 20


@dataclass(frozen=True)
class Classifier(Workload):
    name: str
    training: bool = True

    family = "models"
    allocates_results = False
    patience_seconds = 300.0

    @abstractmethod
    def model(self) -> torch.nn.Module: ...

    @abstractmethod
    def shape(self, size: str) -> tuple[int, ...]: ...

    def work(self, size: str) -> str:
        kind = "a training step" if self.training else "inference"
        return f"on {'x'.join(map(str, self.shape(size)))}, {kind}"

    def tolerances(self) -> Mapping[str, float]:
        # Rounding flips a few ReLU choices, and batch statistics spread each flip.
        return {"loss": 1e-4} | ({"gradients": 0.2} if self.training else {})

    def bars(self, settings: Settings) -> list[Entrant]:
        step = functools.partial(self.step, settings, settings.device, binding.unchanged)
        return [Entrant("PyTorch", each, "bar", functools.partial(step, each)) for each in LAYOUTS]

    def step(self, settings: Settings, place: str, wrap: binding.Wrap, layout: str) -> Step:
        torch.manual_seed(0)
        form = torch.channels_last if layout == "channels-last" else torch.contiguous_format
        model = wrap(self.model().to(place, memory_format=form).train(self.training))
        shape = self.shape(settings.size)
        x = operands.normal(shape, layout if len(shape) == 4 else "", settings.device, place)
        labels = torch.arange(len(x), device=place) % stgcn_model.CLASSES
        # A bias before batch statistics has a gradient of zero, and so no relative error.
        weights = [each for each in model.parameters() if each.ndim > 1 and self.training]
        for parameter in model.parameters() if self.training else ():
            parameter.grad = torch.zeros_like(parameter)

        def step() -> Outcome:
            with torch.set_grad_enabled(self.training):
                loss = torch.nn.functional.cross_entropy(model(x), labels)
            if self.training:
                model.zero_grad(set_to_none=False)
                loss.backward()
            return Outcome({"loss": [loss.detach()], "gradients": [each.grad for each in weights]})

        # Dropout is timed, but left out of the check: each side draws masks of its own.
        def checked() -> Mapping[str, list[torch.Tensor]]:
            dropouts = [each for each in model.modules() if isinstance(each, torch.nn.Dropout)]
            for dropout in dropouts:
                dropout.eval()
            results = step().results
            model.train(self.training)
            return {name: [each.clone() for each in found] for name, found in results.items()}

        return lambda: Outcome(step().results, comparable=checked)


@dataclass(frozen=True)
class StGcn(Classifier):
    def model(self) -> torch.nn.Module:
        return stgcn_model.StGcn()

    def shape(self, size: str) -> tuple[int, ...]:
        clips, frames = {"full": (16, 300), "reduced": (4, 300), "tiny": (1, 20)}[size]
        return clips, 3, frames, stgcn_model.JOINTS, stgcn_model.BODIES

    def describe(self, size: str) -> str:
        return f"ST-GCN {self.work(size)}"

    def budget_bytes(self, size: str) -> int:
        return {"full": 256 * MIB, "reduced": 64 * MIB, "tiny": 8 * MIB}[size]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        layout = baseline.layout if baseline else LAYOUTS[0]

        def tiled(devices: str, place: str) -> Step:
            wrap = functools.partial(tilespill.tile, devices=devices, device_memory=budget_bytes)
            return self.step(settings, place, wrap, layout)

        return [
            Entrant(name, layout, "tilespill", functools.partial(tiled, devices, place))
            for name, devices, place in TILED[settings.device]
        ]


@dataclass(frozen=True)
class Fitting(Classifier):
    """What `tile` costs where it has nothing to do."""

    family = "fits"
    subject = "`tile` on a model that fits"

    def model(self) -> torch.nn.Module:
        return torchvision.models.resnet18() if self.training else torchvision.models.resnet50()

    def shape(self, size: str) -> tuple[int, ...]:
        side = max(224 // math.isqrt(SHRINK[size]), 32)
        return 8 if self.training else 1, 3, side, side

    def describe(self, size: str) -> str:
        return f"ResNet-{18 if self.training else 50} {self.work(size)}"

    def budget_bytes(self, size: str) -> int:
        return 2048 * MIB

    def targets(self) -> list[Target]:
        return [Target(["tilespill"], 1.05)]

    def repeats(self, settings: Settings) -> int:
        return 5 * settings.repeats  # A step is short, and the margin is narrow.

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        wrap = functools.partial(tilespill.tile, device_memory=budget_bytes)
        step = functools.partial(self.step, settings, settings.device, wrap)
        return [Entrant("tilespill", e, "tilespill", functools.partial(step, e)) for e in LAYOUTS]


ROWS = [StGcn("stgcn"), Fitting("fits-training"), Fitting("fits-inference", training=False)]
