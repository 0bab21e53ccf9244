"""Sets a process up for measuring, and says what it measures on."""

import functools
import hashlib
import os
import platform
import re
import shlex
import subprocess
import tempfile
import timeit
from pathlib import Path

import torch

from bench.workload import Settings, Workload
from tilespill._native import library


def configure(workload: Workload, settings: Settings) -> None:
    torch.set_num_threads(settings.threads)
    torch.backends.cudnn.benchmark = True  # PyTorch gets its fastest kernels.
    torch.backends.cudnn.allow_tf32 = workload.tf32


def finish_queued_work(settings: Settings) -> None:
    if settings.device == "cuda":
        torch.cuda.synchronize()


@functools.cache
def peak_flops_per_s(threads: int) -> float:
    """Compiles and runs peak.c."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder) / "peak"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-o", str(program)]
        subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *flags, source], check=True)
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        return float(subprocess.check_output(program, env=environment))


@functools.cache
def peak_bytes_per_s() -> float:
    """Read and written by the fastest of several copies, each too large for a cache."""
    source, target = torch.ones(2, 1 << 27)
    seconds = min(timeit.repeat(lambda: target.copy_(source), number=1, repeat=5))
    return float(2 * source.nbytes / seconds)


def describe(settings: Settings) -> str:
    """Figures are only ever kept together when this text is the same for all of them."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{settings.threads} threads of {model[1] if model else platform.machine()}"
    if settings.device == "cuda":
        hardware = f"{torch.cuda.get_device_name(0)} and {hardware}"
    pages = " with huge pages" if os.environ.get("THP_MEM_ALLOC_ENABLE") == "1" else ""
    return (
        f"{hardware}; PyTorch {torch.__version__}{pages}; tilespill {library.version()}; "
        f"medians of {settings.repeats} runs"
    )


def library_build() -> str:
    """The start of the library's SHA-256."""
    library.load()
    mapped = re.findall(r"/.*/libtilespill\.so.*", Path("/proc/self/maps").read_text())
    return hashlib.sha256(Path(mapped[0]).read_bytes()).hexdigest()[:8]
