"""What the programs in failures/ share: their flags, a memory meter, and the check of results."""

import argparse
import ctypes
import functools
import gc
import mmap
import sys
import threading
from pathlib import Path

import numpy as np
import torch

import tilespill


def arguments(description, data, suits=None):
    """`data` says what --data takes. For a .npy file, `suits` judges its shape."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", choices=["small", "full"], default="full")
    parser.add_argument("--data", type=Path, metavar="PATH", help=f"{data}; or it is generated")
    given = parser.parse_args()
    if given.data and not given.data.exists():
        parser.error(f"--data {given.data} does not exist; give {data}")
    if given.data and suits:
        check_shape(given.data, data, suits)
    print(description.splitlines()[0])
    return given


def check_shape(path, wanted, suits):
    shape = np.load(path, mmap_mode="r").shape
    if 0 in shape or not shape or not suits(shape):
        sys.exit(f"{path} has the shape {shape}; give {wanted}")


class Meter:
    """The `peak` of a block, and what it has `left`, beyond the process's size at its start."""

    def __enter__(self):
        _load_code()
        self._start, self.peak = _settled_bytes(), 0
        self._done = threading.Event()
        self._poller = threading.Thread(target=self._poll)
        self._poller.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._poller.join()
        self.left = max(_settled_bytes() - self._start, 0)
        self.peak = max(self.peak, self.left)

    def _poll(self):
        while not self._done.wait(0.002):
            self.peak = max(self.peak, _private_bytes() - self._start)


@functools.cache
def _load_code():
    """PyTorch imports 100 MiB of itself on first use, which belongs to neither way."""
    with torch.random.fork_rng(devices=[]):
        layer, x = torch.nn.Conv2d(8, 8, 3), torch.ones(1, 8, 64, 64)
    for each in layer, tilespill.tile(layer, devices="cpu", device_memory="128KiB"):
        each(x).backward(x[..., 2:, 2:])
    gc.freeze()  # Later collections need not walk all of that.


def _private_bytes():
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * mmap.PAGESIZE


def _settled_bytes():
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Only glibc has it.
    return _private_bytes()


def show(label, size, how="measured"):
    text = f"{size / 2**30:,.2f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
    print(f"  {label:58}{text:>11}  {how}", flush=True)


def take_gradients(model):
    """All in one vector. The model is left with none."""
    gradients = [each.grad.flatten() for each in model.parameters() if each.grad is not None]
    model.zero_grad()
    return torch.cat(gradients)


def agree(what, actual, expected, tolerance):
    """Ends the program if the relative L2 error is over the tolerance."""
    if actual.shape != expected.shape:
        sys.exit(f"{what} differ: {tuple(actual.shape)} is not {tuple(expected.shape)}")
    error = float((actual - expected).detach().norm() / expected.detach().norm())
    if not error <= tolerance:
        sys.exit(f"{what} differ by {error:.1e}, which is over {tolerance:g}")
    print(f"  {what} agree: error {error:.1e}", flush=True)
