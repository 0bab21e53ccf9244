"""Working memory of one run of one entrant, as the system or the GPU's driver sees it."""

import contextlib
import ctypes
import dataclasses
import gc
import multiprocessing
import re
import signal
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import torch

import tilespill
from bench import machine
from bench.workload import Baseline, Entrant, Outcome, Settings, Workload
from tilespill.lowlevel import Summary

_DOES_NOT_FIT = 3


class Choice(NamedTuple):
    """Names an entrant to another process."""

    workload: Workload
    settings: Settings
    baseline: Baseline | None
    position: int  # Among the bars and then the rivals.

    def entrant(self, size: str) -> Entrant:
        """At another size, it keeps its budgets."""
        settings = dataclasses.replace(self.settings, size=size)
        budget = self.workload.budget_beside(self.settings.size, self.baseline)
        rivals = self.workload.rivals(settings, budget, self.baseline)
        return [*self.workload.bars(settings), *rivals][self.position]


class FirstRun(NamedTuple):
    working_bytes: int  # The peak less the idle size, operands and results.
    seconds: float
    passes: Sequence[Summary]


def first_run(choice: Choice) -> FirstRun | None:
    """None if the entrant does not fit. Raises TimeoutError if it outlasts the row's patience."""
    try:
        return _on_gpu(choice) if choice.settings.device == "cuda" else _in_a_child(choice)
    except (torch.cuda.OutOfMemoryError, tilespill.OutOfMemoryError):
        return None
    finally:
        release_freed_memory()


def _on_gpu(choice: Choice) -> FirstRun:
    """A GPU reports no peak, but PyTorch's cache and tilespill's arena both stay at theirs."""
    entrant = choice.entrant(choice.settings.size)
    if entrant.role != "tilespill":
        entrant.prepare()()  # Searching for kernels takes memory that a later step does not need.
    step = entrant.prepare()
    release_freed_memory()
    free, _ = torch.cuda.mem_get_info()
    start = time.perf_counter()
    outcome = step()
    machine.finish_queued_work(choice.settings)
    seconds = time.perf_counter() - start
    taken = free - torch.cuda.mem_get_info()[0]
    return FirstRun(max(0, taken - _result_bytes(choice, outcome)), seconds, outcome.passes)


def _result_bytes(choice: Choice, outcome: Outcome) -> int:
    new = outcome.results.values() if choice.workload.allocates_results else ()
    device = choice.settings.device
    return sum(t.nbytes for tensors in new for t in tensors if t.device.type == device)


def _in_a_child(choice: Choice) -> FirstRun | None:
    # The server has imported, and never run, what takes each new process seconds to import.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch", "torchvision", "spconv.pytorch"])
    ours, theirs = processes.Pipe()
    child = processes.Process(target=_run_once, args=(choice, theirs), daemon=True)
    child.start()
    theirs.close()
    try:
        ours.recv()
        before = _bytes_in_use(child.pid, "VmRSS")
        start = time.perf_counter()
        ours.send("go")
        if not ours.poll(choice.workload.patience_seconds):
            raise TimeoutError
        result_bytes, passes = ours.recv()
        seconds = time.perf_counter() - start
        peak = _bytes_in_use(child.pid, "VmHWM")
        return FirstRun(max(0, peak - before - result_bytes), seconds, passes)
    except EOFError:
        child.join()
        if child.exitcode in (_DOES_NOT_FIT, -signal.SIGKILL):
            return None
        name = choice.workload.name
        raise RuntimeError(f"{name}: an entrant ended with {child.exitcode}") from None
    finally:
        child.kill()
        child.join()


def release_freed_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def _bytes_in_use(pid: int | None, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def _run_once(choice: Choice, parent: Connection) -> None:
    settings = choice.settings
    machine.configure(choice.workload, settings)
    try:
        # Code and thread pools belong to the idle size, so a tiny run loads them first.
        choice.entrant("tiny").prepare()()
        release_freed_memory()
        step = choice.entrant(settings.size).prepare()
        _forget_the_past()
        parent.send("ready")
        parent.recv()
        outcome = step()
    except tilespill.OutOfMemoryError:
        raise SystemExit(_DOES_NOT_FIT) from None
    parent.send((_result_bytes(choice, outcome), outcome.passes))
    parent.recv()  # Holds the results until the parent has looked, and ends this process.


def _forget_the_past() -> None:
    """Freed memory would hide part of the step's, and an earlier peak would pass for its own."""
    release_freed_memory()
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
