"""ResNet's first convolution over whole photographs, through the command, in 8 MiB."""

import os

import numpy as np
import pytest

from command import CONV, ROOT, run_json, save

FOLDER = ROOT.parent / "shared/data/images"
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"no photographs in {FOLDER}"))
BUDGET = 8 << 20

pytestmark = pytest.mark.slow


def relative_error(y, x, w):
    # Not at the top: this file is collected, and deselected, where PyTorch is absent.
    import torch

    image = torch.from_numpy(x.astype(np.float32)).permute(2, 0, 1)
    error = total = 0.0
    for first in range(0, len(w), 8):  # a whole result is a gigabyte
        part = slice(first, first + 8)
        expected = torch.conv2d(image, torch.from_numpy(w[part]), stride=2, padding=3).numpy()
        assert y[part].shape == expected.shape
        error += np.square(y[part] - expected).sum(dtype=np.float64)
        total += np.square(expected).sum(dtype=np.float64)
    return np.sqrt(error / total)


@pytest.mark.parametrize(("devices", "layout"), [("cpu", ""), ("cpu-staged", "--channels-last")])
@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.jpg")) or [ABSENT])
def test_a_photograph_matches_pytorch(name, devices, layout, tmp_path, monkeypatch):
    from PIL import Image

    monkeypatch.chdir(tmp_path)
    with Image.open(FOLDER / name) as photograph:
        x = np.asarray(photograph.convert("RGB"))
    w = np.random.default_rng(0).standard_normal((64, 3, 7, 7), np.float32)
    save(x=x if layout else x.transpose(2, 0, 1)[None].copy(), w=w)

    options = f"--stride 2 --padding 3 --devices {devices} --device-memory 8MiB {layout}"
    report = run_json(f"{CONV} {options}")
    y = np.load("y.npy", mmap_mode="r")
    os.remove("y.npy")  # pytest keeps its folders

    error = relative_error(y if layout else y[0], x, w)
    peak = report["peak_device_bytes"]
    print(f"{name} on {devices}: error {error:.1e}, {report['tiles']} tiles, peak {peak} bytes")
    assert error <= 1e-5
    assert peak <= BUDGET
