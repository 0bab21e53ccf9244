"""What a row of the benchmark supplies. A new kind of row implements `Workload`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

# One timed run. It returns freshly allocated tensors by name, and may leave GPU work queued.
Step: TypeAlias = Callable[[], Mapping[str, Any]]

# "bar": the fastest of these sets the time to match, and each is the reference for its layout.
# "judged": held to the target, in the bar's layout. "shown": reported only.
Role: TypeAlias = Literal["bar", "judged", "shown"]

# A size keeps one element in so many.
SHRINK = {"full": 1, "reduced": 4, "tiny": 256}


@dataclass(frozen=True)
class Settings:
    size: str
    device: str
    threads: int
    repeats: int


@dataclass(frozen=True)
class Entrant:
    """One way to do a row's work. Entrants of one layout get equal operands."""

    name: str
    layout: str
    role: Role
    prepare: Callable[[], Step]


class Workload(Protocol):
    """It must pickle, since memory is measured in another process."""

    @property
    def name(self) -> str: ...

    @property
    def target_ratio(self) -> float: ...

    @property
    def tolerances(self) -> Mapping[str, float]:
        """The largest relative L2 error of each result."""

    def describe(self, size: str) -> str: ...

    def budget_bytes(self, size: str) -> int: ...

    def entrants(self, settings: Settings, budget_bytes: int) -> list[Entrant]:
        """Takes no memory before a `prepare` is called."""
