"""Runs the tilespill command in the working directory, and says what it should compute."""

import itertools
import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
COMMAND = ROOT / os.environ.get("TS_TEST_BUILD", "build") / "tilespill"
CONV = "conv x.npy w.npy -o y.npy"
FAILED, USAGE = 1, 2


def command_line(line):
    return [COMMAND, *shlex.split(line)]


def run(line, code=0, **options):
    done = subprocess.run(
        command_line(line), capture_output=True, errors="replace", timeout=600, **options
    )
    assert done.returncode == code, done.stderr
    return done


def run_json(line, code=0):
    return json.loads(run(f"{line} --json", code).stdout)


def refusal(line, code, *words):
    """Checks that a failure says all the words and leaves no file, and returns its message."""
    before = sorted(os.listdir())
    done = run(line, code)
    assert done.stdout == ""
    for word in words:
        assert word in done.stderr
    assert sorted(os.listdir()) == before
    return done.stderr


def save(**arrays):
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)


def convolve(options="", **arrays):
    save(**arrays)
    run(f"{CONV} {options}")
    return np.load("y.npy")


def small_integers(*shape):
    """Sums of these are exact in any order, so results are compared bit for bit."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def assert_same(actual, expected, dtype=np.float32):
    np.testing.assert_array_equal(actual, expected.astype(dtype), strict=True)


def _taps(kernel, stride, dilation, counts):
    """For each kernel position, its index and the evenly spaced places that it touches."""
    for tap in itertools.product(*map(range, kernel)):
        steps = zip(tap, stride, dilation, counts, strict=True)
        yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, s, d, n in steps))


def _gather(x, w, stride, dilation, padding):
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    size = (np.array(x.shape[2:]) - dilation * (np.array(w.shape[2:]) - 1) - 1) // stride + 1
    return sum(
        np.einsum("nc...,kc->nk...", x[places], w[tap])
        for tap, places in _taps(w.shape[2:], stride, dilation, size)
    )


def _scatter(x, w, stride, dilation, padding, extra):
    size = (np.array(x.shape[2:]) - 1) * stride + dilation * (np.array(w.shape[2:]) - 1) + 1 + extra
    y = np.zeros((len(x), w.shape[1], *size))
    for tap, places in _taps(w.shape[2:], stride, dilation, x.shape[2:]):
        y[places] += np.einsum("nc...,ck->nk...", x, w[tap])
    return y[(..., *(slice(a, n - b) for (a, b), n in zip(padding, size, strict=True)))]


def reference(x, w, stride=1, dilation=1, padding=0, groups=1, output_padding=None):
    """In float64. `padding` is as for numpy.pad; an `output_padding` makes it transposed."""
    axes = w.ndim - 2
    geometry = (
        np.broadcast_to(stride, axes),
        np.broadcast_to(dilation, axes),
        np.broadcast_to(padding, (axes, 2)),
    )
    parts = zip(
        np.split(x.astype(float), groups, 1), np.split(w.astype(float), groups), strict=True
    )
    if output_padding is None:
        return np.concatenate([_gather(*part, *geometry) for part in parts], 1)
    return np.concatenate([_scatter(*part, *geometry, output_padding) for part in parts], 1)
