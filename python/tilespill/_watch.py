"""`watch`: the library's memory watch, with PyTorch's GPUs and autograd graphs."""

import sys
import threading
import warnings
from typing import TYPE_CHECKING

from tilespill import lowlevel
from tilespill._native import abi
from tilespill.errors import ArgumentError, MemoryWarning
from tilespill.lowlevel._context import idle_contexts

if TYPE_CHECKING:
    from tilespill._torch.survivors import Survivors


def watch(
    *,
    steps: int = abi.WATCH_STEPS,
    growth: int | str | None = None,
    limit_fraction: float | None = None,
    graphs: bool = True,
) -> "Watch":
    """Watches a training loop's memory, and gives a MemoryWarning for each finding.

        with tilespill.watch() as w:
            for batch in loader:
                ...
                w.step()

    Args:
        steps: How long growth must last, and a graph must live, to be reported. At least 12.
        growth: How much growth it takes: bytes, or text such as "64MiB", the default.
        limit_fraction: The share of the host's limit that is too near; 0.9.
        graphs: False never follows PyTorch's operations, and so names no lines.
    """
    size = lowlevel.parse_budget(growth) if isinstance(growth, str) else growth
    if isinstance(size, float) or (size is not None and size < 1):
        raise ArgumentError(f'growth is {growth!r}; give a size, such as "64MiB"')
    gauges = lowlevel.Watcher(steps=steps, growth_bytes=size, limit_fraction=limit_fraction)
    return Watch(gauges, steps if graphs else None)


class Watch:
    """`findings` has all that it has warned of."""

    def __init__(self, gauges: lowlevel.Watcher, graph_steps: int | None) -> None:
        self.findings: list[lowlevel.Finding] = []
        self._gauges, self._graph_steps = gauges, graph_steps
        self._survivors: Survivors | None = None
        self._thread: int | None = None
        self._opener: str | None = None  # The file that has the `with`.

    def __enter__(self) -> "Watch":
        if self._opener is not None:
            raise ArgumentError("the watch has been used; make another with tilespill.watch()")
        self._thread, self._opener = threading.get_ident(), sys._getframe(1).f_code.co_filename
        self._follow_pytorch()
        return self

    def __exit__(self, *exception: object) -> None:
        self._thread = None
        self._gauges.close()
        if self._survivors:
            self._survivors.close()
            self._survivors = None

    def step(self) -> list[lowlevel.Finding]:
        """Call it at the same point of every step. It returns the new findings."""
        if self._thread != threading.get_ident():
            raise ArgumentError(
                "step() was called outside the watch's block; call it inside "
                "`with tilespill.watch() as w:`, on the same thread"
            )
        for context in idle_contexts():
            self._gauges.add_context(context)
        for gauge in _gpu_gauges():
            self._gauges.add_bytes(*gauge)
        found = self._gauges.step()
        if self._survivors:
            found += self._survivors.step(has_grown=bool(found))
        else:
            self._follow_pytorch()
        self.findings += found
        for finding in found:
            warnings.warn(finding.message, MemoryWarning, stacklevel=2)
        return found

    def _follow_pytorch(self) -> None:
        """A program that has not imported it is not made to."""
        if self._graph_steps and self._opener and "torch" in sys.modules:
            from tilespill._torch.survivors import Survivors

            self._survivors = Survivors(self._graph_steps, self._opener)


def _gpu_gauges() -> list[tuple[str, int, int]]:
    """The name, bytes and limit of PyTorch's tensors on each GPU. The allocator's cache is left
    out, since it grows with varying shapes and is given back on demand. None of these calls waits
    for a GPU, or opens one that the process has not used."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return []
    gauges = []
    for ordinal in range(cuda.device_count()):
        stats = cuda.memory_stats_as_nested_dict(ordinal)
        if size := stats and stats["allocated_bytes"]["all"]["current"]:
            limit = cuda.get_device_properties(ordinal).total_memory
            gauges.append((f"tensors on cuda:{ordinal}", size, limit))
    return gauges
