"""Action recognition: killed at SLURM's limit, and then 1.37 GiB too much for the GPU.

Each of 17 processes counted its own copy of the data; `tilespill.data.shared` maps one for all.
ST-GCN's activations then outgrew the card; `tile` runs the unchanged model within a budget.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import tilespill
import tilespill.data
from bench.stgcn_model import BODIES, CLASSES, JOINTS, StGcn
from examples.measuring import Meter, agree, arguments, show, take_gradients

PROCESSES = 17
FAILED_CLIPS, FAILED_FRAMES = 64, 300


def load_batch(path, clips):
    def batch_of(data):
        rows = np.linspace(0, len(data) - 1, clips, dtype=int)
        return torch.tensor(data[rows], dtype=torch.float32)

    with Meter() as loaded:
        data = np.load(path)
        expected = batch_of(data)
    with Meter() as mapped:
        shared = tilespill.data.shared(path)
        batch = batch_of(shared)
    show(
        f"the usual way: data in {PROCESSES} processes",
        PROCESSES * loaded.left,
        "computed from one",
    )
    show("tilespill.data.shared", shared.nbytes + PROCESSES * mapped.left, "computed from one")
    agree("batches", batch, expected, 0)
    return batch


def step(model, batch, labels):
    with Meter() as meter:
        scores = model(batch)
        torch.nn.functional.cross_entropy(scores, labels).backward()
    return scores.detach(), take_gradients(model), meter.peak


def main():
    given = arguments(
        __doc__,
        f"a .npy file of clips, [clips, 3, frames, {JOINTS}, {BODIES}]",
        lambda shape: shape[1:2] + shape[3:] == (3, JOINTS, BODIES),
    )
    full = given.size == "full"
    stored, clips, frames = (2000, 12, 300) if full else (500, 2, 24)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        path = given.data or Path(folder, "clips.npy")
        if not given.data:
            np.save(path, torch.randn(stored, 3, frames, JOINTS, BODIES).numpy())
        batch = load_batch(path, clips)[:, :, :frames].contiguous()
    labels = torch.randint(CLASSES, (clips,))

    model = StGcn(dropout=0)  # The two ways would draw different masks.
    budgets = ("128MiB", "1GiB") if full else ("12MiB", "64MiB")
    tiled = tilespill.tile(model, devices="cpu", device_memory=budgets[0], host_memory=budgets[1])
    expected_scores, expected_gradients, usual = step(model, batch, labels)
    show(f"the usual way: peak of a step on {clips} clips", usual)
    scores, gradients, peak = step(tiled, batch, labels)
    show("tilespill: peak of that step", peak)
    show("tilespill: on disk", tilespill.report().to_dict()["peak_disk_bytes"])
    agree("scores", scores, expected_scores, 1e-4)
    agree("gradients", gradients, expected_gradients, 0.2)  # Rounding flips a few ReLUs.

    if full:
        shape = FAILED_CLIPS, 3, FAILED_FRAMES, JOINTS, BODIES
        plan = tilespill.explain(StGcn(), shape, devices="cpu-staged", device_memory="8GiB")
        show(
            f"the usual way on {shape[0]} clips", usual * np.prod(shape) / batch.numel(), "computed"
        )
        show(
            "tilespill: on the device", plan.to_dict()["peak_device_bytes"], "computed by explain()"
        )


if __name__ == "__main__":
    main()
