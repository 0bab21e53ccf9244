"""PointGroup's sparse U-Net through `tilespill.spconv`: inference, and a training step."""

import dataclasses
import functools
import importlib
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

import tilespill
from bench import sparse_scenes as scenes
from bench import sparse_unet_model as unet
from bench import sparse_unet_plain as plain
from bench.sparse_layer import LAYOUT
from bench.workload import SHRINK, TILED, Baseline, Entrant, Outcome, Settings, Step, Workload
from tilespill import spconv

MIB = 1 << 20
DEVICE_BYTES = {"full": 128 * MIB, "reduced": 32 * MIB, "tiny": 16 * MIB}
REDUCED_REPEATS = 3

HILLS = (120_000, 90_000, 60_000, 30_000)  # They stand in for the scans, with as many voxels.
POINTS_PER_VOXEL = 2
LEAST_EXTENT = 2 ** len(unet.WIDTHS)  # Each level halves the grid.


class Batch(NamedTuple):
    features: torch.Tensor
    indices: torch.Tensor
    point_voxels: torch.Tensor
    labels: torch.Tensor
    spatial_shape: list[int]
    size: int


@dataclasses.dataclass(frozen=True)
class SparseUNet(Workload):
    name: str
    training: bool

    family = "sparse-unet"
    allocates_results = False
    patience_seconds = 300.0

    def describe(self, size: str) -> str:
        batch = _batch(size)
        kind = "terrains" if scenes.missing_scans() else "scans"
        work = "a training step" if self.training else "inference"
        return f"a sparse U-Net on {len(batch.indices):,} voxels of {batch.size} {kind}, {work}"

    def budget_bytes(self, size: str) -> int:
        return DEVICE_BYTES[size]

    def tolerances(self) -> Mapping[str, float]:
        # Rounding flips a few ReLU choices, and batch statistics spread each flip.
        return {"loss": 1e-4, "gradients": 0.2} if self.training else {"scores": 1e-5}

    def repeats(self, settings: Settings) -> int:
        most = REDUCED_REPEATS if settings.size == "reduced" else settings.repeats
        return min(most, settings.repeats)

    def bars(self, settings: Settings) -> list[Entrant]:
        prepare = functools.partial(self._step, plain, settings.size, settings.device)
        return [Entrant("PyTorch", LAYOUT, "bar", prepare)]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        size, ways = settings.size, TILED[settings.device]

        def theirs() -> Step:
            return self._step(importlib.import_module("spconv.pytorch"), size, "cpu")

        def alone() -> Step:
            _, devices, place = ways[0]
            tilespill.configure(devices=devices)
            return self._step(spconv, size, place)

        def tiled(devices: str, place: str) -> Step:
            tile = functools.partial(tilespill.tile, devices=devices, device_memory=budget_bytes)
            return self._step(spconv, size, place, tile)

        entrants = []
        # spconv's CPU build has no backward pass, and its threads now and then spoil a row.
        if not self.training and settings.device == "cpu" and importlib.util.find_spec("spconv"):
            entrants.append(Entrant("spconv", LAYOUT, "peer", theirs, inexact=True))
        entrants.append(Entrant("tilespill, import only", LAYOUT, "tilespill", alone))
        return entrants + [
            Entrant(name, LAYOUT, "tilespill", functools.partial(tiled, devices, place))
            for name, devices, place in ways
        ]

    def _step(
        self, api: Any, size: str, place: str, wrap: Callable[[Any], Any] = lambda model: model
    ) -> Step:
        """`api` is spconv, or a module that stands in for it."""
        batch, model = _batch(size), unet.build(api)
        model.load_state_dict(_state())
        model = wrap(model.to(place).train(self.training))
        features, indices, point_voxels, labels = (each.to(place) for each in batch[:4])
        for parameter in model.parameters() if self.training else ():
            parameter.grad = torch.zeros_like(parameter)

        def step() -> Outcome:
            # As with a new scene, no pairs are left from the step before.
            x = api.SparseConvTensor(features, indices.clone(), batch.spatial_shape, batch.size)
            with torch.set_grad_enabled(self.training):
                scores = model(x, point_voxels)
            if not self.training:
                return Outcome({"scores": [scores]})
            loss = torch.nn.functional.cross_entropy(scores, labels.to(scores.device))
            model.zero_grad(set_to_none=False)
            loss.backward()
            gradients = [each.grad for each in model.parameters()]
            return Outcome({"loss": [loss.detach()], "gradients": gradients})

        return step


@functools.cache
def _batch(size: str) -> Batch:
    if scenes.missing_scans():
        parts = [scenes.terrain(count) for count in HILLS]
    else:
        parts = [scenes.scan(*each) for each in scenes.SCANS.items()]
    parts = [scenes.crop(part, len(part) // SHRINK[size]) for part in parts]
    indices = torch.cat([part + part.new_tensor([i, 0, 0, 0]) for i, part in enumerate(parts)])
    generator, points = torch.Generator().manual_seed(0), POINTS_PER_VOXEL * len(indices)
    return Batch(
        torch.randn(len(indices), unet.FEATURES, generator=generator),
        indices,
        torch.randperm(points, generator=generator) // POINTS_PER_VOXEL,
        torch.randint(unet.CLASSES, (points,), generator=generator),
        [max(extent, LEAST_EXTENT) for extent in scenes.extent(indices)],
        len(parts),
    )


@functools.cache
def _state() -> Mapping[str, torch.Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return dict(unet.build(plain).state_dict())


ROWS = [
    SparseUNet("sparse-unet-inference", training=False),
    SparseUNet("sparse-unet-training", training=True),
]
