"""A user's program: checks a convolution, then prints what is mapped.

use.py [torch-first | torch-last]
"""

import sys
from pathlib import Path

import numpy as np

from tilespill import lowlevel as ts

random = np.random.default_rng(1)
x = random.integers(-3, 4, (2, 32, 64, 64)).astype(np.float32)
w = random.integers(-3, 4, (32, 32, 3, 3)).astype(np.float32)
windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
expected = np.einsum("nchwij,ocij->nohw", windows, w, optimize=True)


def with_tilespill() -> None:
    y = np.empty(expected.shape, np.float32)
    with ts.Context(devices="cpu", threads=2, device_memory="1MiB") as context:
        ts.conv_forward(context, x, w, output=y)
    np.testing.assert_array_equal(y, expected)


def with_torch() -> None:
    import torch

    y = torch.nn.functional.conv2d(torch.from_numpy(x), torch.from_numpy(w))
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-2)


if "torch-first" in sys.argv:
    with_torch()
with_tilespill()
if sys.argv[1:]:
    with_torch()
    with_tilespill()
print(Path("/proc/self/maps").read_text())
