"""ResNet-50 + FPN: inference, and a training step with either kind of batch normalisation."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch.utils.checkpoint import checkpoint

from bench import binding, flops, operands, resnet_fpn, sliding_window
from bench.budgets import MIB, Budgets, split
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

# A quarter of the elements would take about 20 minutes on two cores, so `reduced` has a sixteenth.
SIDE = {"full": 2048, "reduced": 512, "tiny": 64}
REDUCED_REPEATS = 3

DEVICE_PARTS = 16  # Of PyTorch's working memory.
LEAST_DEVICE_BYTES = 32 * MIB  # Weights do not shrink with the image.


@dataclass(frozen=True)
class Fpn(Workload):
    name: str
    training: bool
    frozen: bool
    tf32: bool = False

    family = "fpn"
    plotted = True
    allocates_results = False
    patience_seconds = 300.0

    @property
    def subject(self) -> str:
        norm = "frozen" if self.frozen else "training-mode"
        return "ResNet-50 + FPN " + (f"training, {norm} BN" if self.training else "inference")

    def describe(self, size: str) -> str:
        work = "a training step" if self.training else "inference"
        norm = "frozen" if self.frozen else "training-mode"
        text = f"ResNet-50 + FPN on 1x3x{SIDE[size]}x{SIDE[size]}, {work}, {norm} normalisation"
        if not (self.training or sliding_window.installed()):
            text += "; MONAI is not installed"
        return f"{text}, TF32" if self.tf32 else text

    def budget_bytes(self, size: str) -> int:
        return LEAST_DEVICE_BYTES

    def budget_beside(self, size: str, baseline: Baseline | None) -> int:
        return max(baseline.working_bytes // DEVICE_PARTS if baseline else 0, LEAST_DEVICE_BYTES)

    @property
    def total_parts(self) -> int:
        """One entrant has this part of PyTorch's working memory in all."""
        return 8 if self.training else 3

    def flops(self, size: str) -> int:
        def loss() -> torch.Tensor:
            image = torch.empty(1, 3, SIDE[size], SIDE[size])
            return resnet_fpn.loss(resnet_fpn.build(frozen=self.frozen), image)

        return flops.of_step(loss, training=self.training)

    def tolerances(self) -> Mapping[str, float]:
        if self.tf32:  # It keeps 11 bits of each factor, and engines differ in how they round.
            return {"loss": 1e-2, "gradients": 0.2}
        # Rounding flips a few ReLU and pooling choices, and batch statistics spread each flip.
        gradients = {"gradients": 2e-2 if self.frozen else 0.2} if self.training else {}
        return {"loss": 1e-4} | gradients

    def targets(self) -> list[Target]:
        parts, within = self.total_parts, [_name(self.total_parts)]
        if self.tf32:
            return []
        if not self.frozen:
            return [Target(["tilespill"], 1.3, device_parts=DEVICE_PARTS)]
        if self.training:
            return [Target(within, 1.1, parts), Target(within, 1, against="checkpoint")]
        return [Target(within, 0.8, parts), Target(["tilespill"], 1, device_parts=DEVICE_PARTS)]

    def repeats(self, settings: Settings) -> int:
        most = REDUCED_REPEATS if settings.size == "reduced" else settings.repeats
        return min(most, settings.repeats)

    def bars(self, settings: Settings) -> list[Entrant]:
        def untiled(layout: str) -> Step:
            return self._pytorch_step(settings, layout, settings.device, binding.unchanged)

        return [Entrant("PyTorch", e, "bar", functools.partial(untiled, e)) for e in LAYOUTS]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        layout = baseline.layout if baseline else LAYOUTS[0]

        def tiled(name: str, devices: str, place: str, budgets: Budgets) -> Entrant:
            prepare = functools.partial(self._tiled, settings, layout, devices, place, *budgets)
            return Entrant(name, layout, "tilespill", prepare)

        entrants, in_pytorch = [], functools.partial(self._pytorch_step, settings, layout)
        if self.training:
            prepare = functools.partial(in_pytorch, settings.device, _checkpointed)
            entrants.append(Entrant("checkpoint", layout, "peer", prepare))
        else:
            make = functools.partial(self._operands, settings, layout, settings.device)
            entrants += sliding_window.entrants(layout, make)
        entrants += [tiled(*way, (budget_bytes, None)) for way in TILED[settings.device]]
        _, devices, place = first = TILED[settings.device][0]
        entrants.append(binding.entrant(first, layout, budget_bytes, in_pytorch))
        if settings.device == "cuda":
            entrants.append(tiled("tilespill, no budget", devices, place, (None, None)))
        if baseline:
            budgets = split(baseline.working_bytes // self.total_parts, settings.device)
            entrants.append(tiled(_name(self.total_parts), devices, place, budgets))
        return entrants

    def _operands(
        self, settings: Settings, layout: str, place: str
    ) -> tuple[torch.nn.Module, torch.Tensor]:
        form = torch.channels_last if layout == "channels-last" else torch.contiguous_format
        model = resnet_fpn.build(frozen=self.frozen).to(place, memory_format=form)
        side = SIDE[settings.size]
        return model, operands.normal((1, 3, side, side), layout, settings.device, place)

    def _pytorch_step(
        self, settings: Settings, layout: str, place: str, wrap: binding.Wrap
    ) -> Step:
        model, image = self._operands(settings, layout, place)
        loss_of = wrap(_WithLoss(model))
        for parameter in model.parameters() if self.training else ():
            parameter.grad = torch.zeros_like(parameter)

        def step() -> Outcome:
            with torch.set_grad_enabled(self.training):
                loss = loss_of(image)
            if self.training:
                model.zero_grad(set_to_none=False)
                loss.backward()
            return Outcome(_results(model, loss.detach()))

        return step

    def _tiled(
        self,
        settings: Settings,
        layout: str,
        devices: str,
        place: str,
        device_bytes: int | None,
        host_bytes: int | None,
    ) -> Step:
        model, image = self._operands(settings, layout, place)
        network = resnet_fpn.Tiled(model, image, training=self.training)
        context = lowlevel.Context(
            devices,
            device_memory=device_bytes,
            host_memory=host_bytes,
            threads=settings.threads,
            allow_tf32=self.tf32,
        )

        def make_room() -> None:
            # A context keeps its memory, and on a CPU these would starve the other entrants.
            if host_bytes is None and settings.device == "cpu":
                context.trim()
                network.plan(context)

        return lambda: Outcome(_results(model, network.loss), network.step(context), make_room)


class _WithLoss(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return resnet_fpn.loss(self.model, image)


def _checkpointed(whole: _WithLoss) -> _WithLoss:
    for block in resnet_fpn.blocks(whole.model):
        block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
    return whole


def _name(parts: int) -> str:
    return f"tilespill in 1/{parts}"


def _results(model: torch.nn.Module, loss: torch.Tensor) -> dict[str, list[torch.Tensor]]:
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    return {"loss": [loss], "gradients": gradients}


ROWS = [
    Fpn("fpn-inference", training=False, frozen=True),
    Fpn("fpn-frozen", training=True, frozen=True),
    Fpn("fpn-training", training=True, frozen=False),
    Fpn("fpn-frozen-tf32", training=True, frozen=True, tf32=True),
]
