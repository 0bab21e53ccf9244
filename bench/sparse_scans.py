"""Pairs and forward passes on real scans, beside spconv's CPU build."""

import functools
import importlib.util
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from bench import sparse_layer as layer
from bench import sparse_reference as plain
from bench import sparse_scenes as scenes
from bench.sparse_layer import LAYOUT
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

SIDE_BY_SIDE = {"1M": 1_000_000, "10M": 10_000_000}
PRIME = 1_000_003


@dataclass(frozen=True)
class Scan(Workload):
    name: str
    scene: str  # A scan, or a key of SIDE_BY_SIDE.
    strided: bool
    channels: int  # 0: the row builds pairs.

    family = "sparse"
    compact = True

    @property
    def subject(self) -> str:
        return f"{'Sparse forward pass' if self.channels else 'Indice pairs'}, beside spconv"

    def left_out(self, settings: Settings) -> str | None:
        if scenes.missing_scans():
            return "the scans are not in ../shared/data/points"
        if settings.device != "cpu":
            return "their peer is spconv's CPU build"
        return None if importlib.util.find_spec("spconv") else "spconv is not installed"

    def describe(self, size: str) -> str:
        counts = self._counts(size)
        outputs = f" to {counts.outputs:,}" if self.strided else ""
        return f"{counts.inputs:,}{outputs} voxels, {counts.pairs:,} pairs"

    def budget_bytes(self, size: str) -> int:
        return self._counts(size).budget_bytes(self.channels, size)

    def flops(self, size: str) -> int:
        return 2 * self._counts(size).pairs * self.channels**2

    def moved_bytes(self, size: str) -> int:
        counts = self._counts(size)
        return 16 * (counts.inputs + self.strided * counts.outputs) + counts.pair_bytes

    def tolerances(self) -> Mapping[str, float]:
        return {"output": layer.TOLERANCE} if self.channels else {"pairs": 0, "outputs": 0}

    def targets(self) -> list[Target]:
        if not self.channels:
            return [Target(["tilespill"], 1 / 6)]
        return [] if self.strided else [Target(["tilespill"], 1 / 3)]

    def reference(self, settings: Settings) -> Results:
        inputs, _ = _scene(self.scene, settings.size)
        outputs = plain.strided_outputs(inputs) if self.strided else inputs
        lists = plain.search(inputs, outputs, 2 if self.strided else 1)
        if not self.channels:
            return _digest(len(inputs), outputs, lists)
        x, w = layer.operands(len(inputs), self.channels)
        return {"output": [plain.convolve(x, w, lists, len(outputs))]}

    def bars(self, settings: Settings) -> list[Entrant]:
        # spconv numbers cells in 32 bits, so a larger grid gets some false pairs.
        wraps = math.prod(_scene(self.scene, settings.size)[1]) > 2**32
        if not self.channels:
            pairs = functools.partial(self._spconv_pairs, settings.size)
            return [Entrant("spconv", LAYOUT, "bar", pairs, inexact=wraps)]
        # Its threads share their row pointers, and now and then add to the wrong row.
        forward = functools.partial(self._spconv_forward, settings.size)
        return [
            Entrant("spconv, 1 thread", LAYOUT, "bar", lambda: forward(1), inexact=wraps),
            Entrant("spconv", LAYOUT, "bar", lambda: forward(settings.threads), inexact=True),
        ]

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        def tiled(devices: str) -> Step:
            context = lowlevel.Context(
                devices, device_memory=budget_bytes, threads=settings.threads
            )
            if not self.channels:
                return self._pairs_step(context, settings.size)
            pairs = _pairs(context, self.scene, settings.size, self.strided)
            return layer.forward_step(context, pairs, self.channels, "cpu")

        return [
            Entrant(name, LAYOUT, "tilespill", functools.partial(tiled, devices))
            for name, devices, _ in TILED["cpu"]
        ]

    def _counts(self, size: str) -> layer.Counts:
        return _counts(self.scene, size, self.strided)

    def _pairs_step(self, context: lowlevel.Context, size: str) -> Step:
        coordinates, extent = _scene(self.scene, size)
        options = layer.STRIDED if self.strided else layer.SUBMANIFOLD

        def comparable(pairs: lowlevel.Pairs) -> Results:
            lists = torch.empty(2, pairs.offsets, pairs.inputs, dtype=torch.int32)
            outputs = torch.empty(pairs.outputs, 4, dtype=torch.int32)
            pairs.export(context, lists=lists)
            pairs.output_voxels().coordinates(context, output=outputs)
            return _digest(pairs.inputs, outputs, lists.unbind(1))

        def step() -> Outcome:
            voxels = lowlevel.Voxels(context, coordinates, extent=extent)
            first = context.summary()
            pairs = lowlevel.Pairs(context, voxels, options)
            return Outcome({}, [first, context.summary()], comparable=lambda: comparable(pairs))

        return step

    def _spconv_pairs(self, size: str) -> Step:
        from spconv.core import ConvAlgo
        from spconv.pytorch.ops import get_indice_pairs

        coordinates, extent = _scene(self.scene, size)
        window = [[each] * 3 for each in (3, 2 if self.strided else 1, 1, 1, 0)]

        def step() -> Outcome:
            found = get_indice_pairs(
                coordinates, 1, extent, ConvAlgo.Native, *window, subm=not self.strided
            )
            return Outcome(
                {"found": found},
                comparable=lambda: _digest(len(coordinates), found[0], found[1].unbind(1)),
            )

        return step

    def _spconv_forward(self, size: str, threads: int) -> Step:
        from spconv.core import ConvAlgo
        from spconv.pytorch.ops import indice_conv

        outputs, lists, counts = self._spconv_pairs(size)().results["found"]
        x, w = layer.operands(lists.shape[2], self.channels)

        def comparable(y: Any) -> Results:
            return {"output": [y[scenes.keys(outputs).argsort()] if self.strided else y]}

        def step() -> Outcome:
            others = torch.get_num_threads()
            torch.set_num_threads(threads)
            y = indice_conv(
                x, w, lists, counts, len(outputs), subm=not self.strided, algo=ConvAlgo.Native
            )
            torch.set_num_threads(others)
            return Outcome({"output": [y]}, comparable=lambda: comparable(y))

        return step


class ScanPairs(Scan):
    allocates_results = False  # The two sides' pairs differ in size, so they count as working.


class Long(Scan):
    family = "sparse-long"
    patience_seconds = 300.0

    @property
    def subject(self) -> str:
        return f"{super().subject}, 10M"

    def left_out(self, settings: Settings) -> str | None:
        return super().left_out(settings) or (
            None if settings.size == "full" else "they run only with BENCH=full"
        )

    def repeats(self, settings: Settings) -> int:
        return min(settings.repeats, 2)


class LongPairs(Long, ScanPairs):
    pass


@functools.lru_cache(maxsize=2)
def _scene(name: str, size: str) -> tuple[torch.Tensor, list[int]]:
    if name in SIDE_BY_SIDE:
        parts = [scenes.scan(*each) for each in scenes.SCANS.items()]
        coordinates = scenes.side_by_side(parts, SIDE_BY_SIDE[name] // SHRINK[size])
    else:
        whole = scenes.scan(name, scenes.SCANS[name])
        coordinates = scenes.crop(whole, len(whole) // SHRINK[size])
    return coordinates, scenes.extent(coordinates)


def _pairs(context: lowlevel.Context, scene: str, size: str, strided: bool) -> lowlevel.Pairs:
    coordinates, extent = _scene(scene, size)
    voxels = lowlevel.Voxels(context, coordinates, extent=extent)
    return lowlevel.Pairs(context, voxels, layer.STRIDED if strided else layer.SUBMANIFOLD)


@functools.cache
def _counts(scene: str, size: str, strided: bool) -> layer.Counts:
    with lowlevel.Context("cpu") as context:
        return layer.Counts.of(_pairs(context, scene, size, strided))


def _digest(inputs: int, outputs: torch.Tensor, lists: Iterable[Any]) -> Results:
    """For each input, a sum over its offsets and the voxels that they reach, in whatever order."""
    marks = scenes.keys(outputs) % PRIME + 1
    sums = torch.zeros(inputs, dtype=torch.int64)
    for offset, (sources, targets) in enumerate(lists):
        listed = sources >= 0
        sums.index_add_(0, sources[listed], marks[targets[listed]] * (offset + 1) % PRIME + 1)
    return {"pairs": [sums.double()], "outputs": [marks.sort().values.double()]}


def _rows(scene: str, pairs: type[Scan], forward: type[Scan]) -> list[Scan]:
    return [
        pairs(f"{scene}-pairs", scene, False, 0),
        pairs(f"{scene}-pairs-s2", scene, True, 0),
        forward(f"{scene}-conv32", scene, False, 32),
        forward(f"{scene}-conv64", scene, False, 64),
        forward(f"{scene}-conv32-s2", scene, True, 32),
    ]


ROWS = [row for scene in (*scenes.SCANS, "1M") for row in _rows(scene, ScanPairs, Scan)]
ROWS += _rows("10M", LongPairs, Long)[:3]
