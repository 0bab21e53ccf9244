"""ResNet-50 + FPN training on a simulated H100, over PCIe. No figure here is a measurement."""

from collections.abc import Mapping

import torch

from bench import fpn, resnet_fpn
from bench.results import Entry, Plans, Row
from bench.workload import Baseline, Entrant, Role, Settings, Target, Workload
from tilespill import lowlevel

DEVICE = "sim:h100x1"
LAYOUT = "channels-last"
TILED = "tilespill, simulated"


class Simulated(Workload):
    """It takes no memory and little time, so it has the full size at every size."""

    name = family = "simulated"
    subject = "Simulated H100 over PCIe, ResNet-50 + FPN training"

    def describe(self, size: str) -> str:
        step = fpn.Fpn(self.name, training=True, frozen=True, tf32=True).describe("full")
        return f"{step}, on a simulated H100 over PCIe; times are virtual, and memory is the GPU's"

    def budget_bytes(self, size: str) -> int:
        return fpn.LEAST_DEVICE_BYTES

    def tolerances(self) -> Mapping[str, float]:
        return {}  # Nothing is computed.

    def targets(self) -> list[Target]:
        return [Target([TILED], 1.5, device_parts=fpn.DEVICE_PARTS)]

    def own_row(self, settings: Settings) -> Row:
        untiled = _entry("untiled, simulated", "bar", f"{DEVICE},memory=unlimited", None)
        budget = (untiled.working_bytes or 0) // fpn.DEVICE_PARTS
        entries = [untiled, _entry(TILED, "tilespill", DEVICE, budget)]
        return Row(self.name, self.describe(settings.size), budget, self.targets(), entries)

    def bars(self, settings: Settings) -> list[Entrant]:
        return []

    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        return []


def _entry(name: str, role: Role, devices: str, device_bytes: int | None) -> Entry:
    with torch.device("meta"):
        model = resnet_fpn.build(frozen=True).to(memory_format=torch.channels_last)
    side = fpn.SIDE["full"]
    image = lowlevel.Placeholder((1, 3, side, side), channels_last=True)
    with lowlevel.Context(
        devices, device_memory=device_bytes, allow_tf32=True, plan_only=True
    ) as context:
        passes = resnet_fpn.Tiled(model, image, training=True).step(context)
    plans, seconds = Plans.of_first_run(passes), sum(each.run_seconds for each in passes)
    return Entry(name, LAYOUT, role, plans.peak_device_bytes, [seconds], plans=plans)


ROWS = [Simulated()]
