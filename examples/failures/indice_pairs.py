"""3-D instance segmentation: spconv asks for 240 GiB to find its indice pairs.

spconv 1.x takes an int32 for every cell of the batch's bounding box. With `tilespill.spconv` as its
import, the same U-Net needs memory only for the voxels that exist, and `tile` bounds that.
"""

import math

import numpy as np
import torch

import tilespill
import tilespill.spconv as spconv
from bench import sparse_unet_model, sparse_unet_plain
from examples.measuring import Meter, agree, arguments, show, take_gradients

SCENES, VOXEL_METRES, EXTENT = 4, 0.02, 2525
POINTS = 40_000  # Of a scene. With more, the step in plain PyTorch takes many gigabytes.


def hills(count):
    side = VOXEL_METRES * math.sqrt(count)
    x, y = side * torch.rand(2, count)
    return torch.stack([x, y, torch.sin(2 * x) * torch.cos(3 * y) / 3], 1)


def voxelise(points):
    """Four scenes, each turned another way. Returns the voxels, and the voxel of each point."""
    scenes = []
    for scene in range(SCENES):
        turned = points @ torch.linalg.qr(torch.randn(3, 3)).Q
        cells = ((turned - turned.amin(0)) / VOXEL_METRES).int()
        scenes.append(torch.nn.functional.pad(cells, (1, 0), value=scene))
    return torch.cat(scenes).unique(dim=0, return_inverse=True)


def main():
    given = arguments(
        __doc__, "a .npy file of points in metres, [points, 3]", lambda shape: shape[1:] == (3,)
    )
    full = given.size == "full"
    widths = sparse_unet_model.WIDTHS[: 7 if full else 2]
    torch.manual_seed(0)
    points = torch.tensor(np.load(given.data)).float() if given.data else hills(POINTS)
    indices, point_voxels = voxelise(points[points[:, 0].argsort()[: POINTS if full else 4000]])
    shape = (indices[:, 1:].amax(0) + 1).clamp(min=EXTENT).tolist()
    features = torch.randn(len(indices), sparse_unet_model.FEATURES)
    labels = torch.randint(sparse_unet_model.CLASSES, point_voxels.shape)
    print(f"  {len(indices):,} voxels in {SCENES} grids of {' x '.join(map(str, shape))}")

    def step(library, model):
        with Meter() as meter:
            scores = model(library.SparseConvTensor(features, indices, shape, SCENES), point_voxels)
            torch.nn.functional.cross_entropy(scores, labels).backward()
        return scores.detach(), take_gradients(model), meter.peak

    # spconv 1.x cannot run this, so plain PyTorch gives the results to agree with.
    plain = sparse_unet_model.build(sparse_unet_plain, widths)
    model = sparse_unet_model.build(spconv, widths)
    model.load_state_dict(plain.state_dict())
    budgets = ("64MiB", "256MiB") if full else ("2MiB", "64MiB")
    model = tilespill.tile(model, devices="cpu", device_memory=budgets[0], host_memory=budgets[1])

    show("the usual way: spconv 1.x's grid alone", 4 * SCENES * math.prod(shape), "computed")
    expected_scores, expected_gradients, peak = step(sparse_unet_plain, plain)
    show("gather and scatter in PyTorch: peak of a step", peak)
    scores, gradients, peak = step(spconv, model)
    show("tilespill: peak of a step", peak)
    show("tilespill: on disk", tilespill.report().to_dict()["peak_disk_bytes"])
    agree("scores", scores, expected_scores, 1e-4)
    agree("gradients", gradients, expected_gradients, 0.2)  # Rounding flips a few ReLUs.

    # A second U-Net scores the clusters, and early in training there are none.
    scorer = sparse_unet_model.build(spconv, widths[:2], classes=1)
    nothing = spconv.SparseConvTensor(features[:0], indices[:0], [14] * 3, batch_size=0)
    scores = scorer(nothing, point_voxels[:0])
    scores.sum().backward()
    print(f"  with no clusters, the scores are {tuple(scores.shape)} and the training goes on")


if __name__ == "__main__":
    main()
