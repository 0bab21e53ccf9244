"""Working memory, read from outside a process that runs one entrant once."""

import dataclasses
import multiprocessing
import re
import signal
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from bench import machine
from bench.workload import Settings, Workload

_DOES_NOT_FIT = 3

# PyTorch falls back to a reference kernel for some large shapes, where one step takes many minutes.
PATIENCE_SECONDS = 60.0


def working_bytes(workload: Workload, settings: Settings, index: int) -> int | None:
    """The peak less the idle size, operands and results; None if the entrant does not fit.

    Raises TimeoutError if its one step outlasts PATIENCE_SECONDS.
    """
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    child = spawn.Process(target=_run_once, args=(workload, settings, index, theirs), daemon=True)
    child.start()
    theirs.close()
    try:
        ours.recv()
        before = _bytes_in_use(settings, child.pid, "VmRSS")
        ours.send("go")
        if not ours.poll(PATIENCE_SECONDS):
            raise TimeoutError
        result_bytes: int = ours.recv()
        return max(0, _bytes_in_use(settings, child.pid, "VmHWM") - before - result_bytes)
    except EOFError:
        child.join()
        if child.exitcode in (_DOES_NOT_FIT, -signal.SIGKILL):
            return None
        raise RuntimeError(f"{workload.name}: an entrant ended with {child.exitcode}") from None
    finally:
        child.kill()
        child.join()


def _bytes_in_use(settings: Settings, pid: int | None, field: str) -> int:
    if settings.device == "cuda":
        # A GPU reports no peak, but PyTorch's cache and tilespill's arena both stay at theirs.
        free, total = torch.cuda.mem_get_info()
        return int(total - free)
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def _run_once(workload: Workload, settings: Settings, index: int, parent: Connection) -> None:
    machine.configure(settings)
    # Searching for kernels takes, and hands back, memory that a later step does not need.
    torch.backends.cudnn.benchmark = False
    budget = workload.budget_bytes(settings.size)
    try:
        # Code and thread pools belong to the idle size, so a tiny run loads them first.
        workload.entrants(dataclasses.replace(settings, size="tiny"), budget)[index].prepare()()
        torch.cuda.empty_cache()
        step = workload.entrants(settings, budget)[index].prepare()
        parent.send("ready")
        parent.recv()
        results = step()
        machine.finish_queued_work(settings)
    except torch.cuda.OutOfMemoryError:
        raise SystemExit(_DOES_NOT_FIT) from None
    parent.send(sum(t.nbytes for t in results.values() if t.device.type == settings.device))
    parent.recv()  # Holds the results until the parent has looked, and ends this process.
