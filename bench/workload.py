"""What a row of the benchmark supplies. A new kind of row derives from `Workload`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from tilespill.lowlevel import Summary

if TYPE_CHECKING:
    from bench.results import Row

# "bar": the fastest of these sets the time to match, and the first is the reference for results.
Role: TypeAlias = Literal["bar", "peer", "tilespill"]

Results: TypeAlias = Mapping[str, Sequence[Any]]  # Tensors, under the names of the tolerances.

# A size keeps one element in so many.
SHRINK = {"full": 1, "reduced": 4, "tiny": 256}

LAYOUTS = ("channels-first", "channels-last")

# For each benchmark device: the entrant's name, tilespill's device, and the tensors' place.
TILED = {
    "cpu": [("tilespill", "cpu", "cpu"), ("tilespill, staged", "cpu-staged", "cpu")],
    "cuda": [("tilespill", "cuda:0", "cuda"), ("tilespill, host tensors", "cuda:0", "cpu")],
}


@dataclass(frozen=True)
class Settings:
    size: str
    device: str
    threads: int
    repeats: int


@dataclass(frozen=True)
class Outcome:
    """What one run gives. It may have left GPU work queued."""

    results: Results
    passes: Sequence[Summary] = ()  # tilespill's reports, for the table of plans.
    make_room: Callable[[], None] = lambda: None  # For the next entrant; it is not timed.
    comparable: Callable[[], Results] | None = None  # Where entrants' forms differ; nor is this.
    # Nor are these, which pair further results with the right ones. Their errors are only shown.
    own_checks: Mapping[str, Callable[[], Sequence[tuple[Any, Any]]]] = field(default_factory=dict)

    def checked(self) -> Results:
        return self.comparable() if self.comparable else self.results


Step: TypeAlias = Callable[[], Outcome]


@dataclass(frozen=True)
class Entrant:
    """One way to do a row's work. All get operands of equal values."""

    name: str
    layout: str
    role: Role
    prepare: Callable[[], Step]
    inexact: bool = False  # A peer with a known fault: its error is shown, and fails nothing.
    twin: str | None = None  # The entrant that does the same work through the C API.


@dataclass(frozen=True)
class Baseline:
    """The bar whose first run was the fastest."""

    layout: str
    working_bytes: int


@dataclass(frozen=True)
class Target:
    """It holds if one of the entrants meets every limit, in the bar's layout if it runs in that."""

    entrants: Sequence[str]
    ratio: float
    memory_parts: int | None = None  # At most one part in so many of the bar's working memory.
    working_ratio: float | None = None  # At most so many times that memory.
    device_ratio: float | None = None  # Likewise for the device's peak, if the bar is tilespill.
    device_parts: int | None = None  # The device's peak, as a part of the bar's working memory.
    against: str | None = None  # The peer whose time `ratio` applies to, if not the bar.
    mean_ratio: float | None = None  # Also for the geometric mean of the rows that share a subject.
    extra_bytes: int | None = None  # In place of all those: at most so much memory above the bar's.
    tile_seconds: float | None = None  # Or in their place: under so much time for each tile.

    def __str__(self) -> str:
        if self.tile_seconds:
            return f"{1e6 * self.tile_seconds:g} microseconds a tile"
        if self.extra_bytes:
            return f"the bar's memory and {self.extra_bytes / 2**20:.0f} MiB"
        memory = f" in 1/{self.memory_parts} of the memory" if self.memory_parts else ""
        memory += f" with 1/{self.device_parts} on the device" if self.device_parts else ""
        memory += f", working memory {self.working_ratio:g}x" if self.working_ratio else ""
        memory += f", device memory {self.device_ratio:g}x" if self.device_ratio else ""
        peer = f" {self.against}" if self.against else ""
        return f"{self.ratio:.3g}x{peer}{memory}"


class Workload(ABC):
    """It must pickle, since memory is measured in another process."""

    name: str
    tf32: bool = False  # Every entrant may round factors to TF32. Such a row is for GPUs alone.

    family: ClassVar[str]  # Rows that share a summary, and a section of the manual.
    compact: ClassVar[bool] = False  # Its family has so many rows that they share one table.
    # A step takes minutes. It needs no warm-up, so every run is timed; and below the full size,
    # the row runs only when it is named.
    lengthy: ClassVar[bool] = False
    plotted: ClassVar[bool] = False
    allocates_results: ClassVar[bool] = True  # If not, `prepare` does, and they count as idle.
    # PyTorch falls back to a reference kernel for some large shapes, where a step takes minutes.
    patience_seconds: ClassVar[float] = 60.0

    @property
    def subject(self) -> str:
        """Rows with the same subject and target share a line in the table of targets."""
        return self.name

    @abstractmethod
    def describe(self, size: str) -> str: ...

    @abstractmethod
    def budget_bytes(self, size: str) -> int: ...

    def budget_beside(self, size: str, baseline: Baseline | None) -> int:
        """What the rivals get, in a row whose budget follows the bar's working memory."""
        return self.budget_bytes(size)

    @abstractmethod
    def tolerances(self) -> Mapping[str, float]:
        """The largest relative L2 error of each result."""

    def left_out(self, settings: Settings) -> str | None:
        """Why the row cannot run here."""
        return None

    def own_row(self, settings: Settings) -> "Row | None":
        """The figures, if the row has its own way to measure them."""
        return None

    def flops(self, size: str) -> int:
        """Of one step, if the tables are to give its share of the CPU's peak rate."""
        return 0

    def moved_bytes(self, size: str) -> int:
        """In place of that: what a step must read and write, as a share of the CPU's bandwidth."""
        return 0

    def reference(self, settings: Settings) -> Results | None:
        """The right results, if they are not the first bar's."""
        return None

    def targets(self) -> list[Target]:
        return []

    def repeats(self, settings: Settings) -> int:
        return settings.repeats

    @abstractmethod
    def bars(self, settings: Settings) -> list[Entrant]:
        """No entrant takes memory before its `prepare` is called."""

    @abstractmethod
    def rivals(
        self, settings: Settings, budget_bytes: int, baseline: Baseline | None
    ) -> list[Entrant]:
        """The other entrants. There is no baseline if no bar could run."""
