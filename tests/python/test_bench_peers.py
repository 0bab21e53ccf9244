"""The benchmark's peers that tile networks, and tilespill beside them."""

import pytest
import torch

from bench import operands, resnet18, slide, streaming
from bench.workload import LAYOUTS, Settings

TINY = Settings("tiny", "cpu", 1, 1)

needs_lightstream = pytest.mark.skipif(bool(streaming.missing()), reason="needs lightstream")


@pytest.mark.parametrize(("side", "tiles", "lost"), [(8192, 3, 901), (4096, 2, 896), (512, 3, 70)])
def test_the_least_tile_covers_the_image_and_a_smaller_one_does_not(side, tiles, lost):
    def covered(tile):
        return tiles * ((tile - lost) // 32 * 32) + lost

    tile = streaming.least_tile(side, tiles, lost, 32)

    assert tile % 32 == 0
    assert covered(tile - 32) < side <= covered(tile)


def test_the_slide_row_names_the_package_that_it_lacks(monkeypatch):
    monkeypatch.setattr(streaming, "PACKAGES", ("torch", "absent_peer"))

    assert slide.ROWS[0].left_out(TINY) == "absent_peer is not installed"


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("position", [pytest.param(0, marks=needs_lightstream), 1])
def test_both_sides_of_the_slide_row_take_the_untiled_step(position, layout):
    side, stages, _ = slide.SIZES["tiny"]
    model = resnet18.Classifier(stages)
    torch.manual_seed(1)
    loss = model.loss(model.body(operands.normal((1, 3, side, side), layout, "cpu", "cpu")))
    loss.backward()
    row = slide.Slide("slide", layout)
    step = [*row.bars(TINY), *row.rivals(TINY, 64 << 20, None)][position].prepare()

    step()
    results = step().results

    assert results["loss"][0].item() == pytest.approx(loss.item(), rel=1e-5)
    for actual, expected in zip(results["gradients"], model.gradients(), strict=True):
        assert (actual - expected).norm() < 2e-3 * expected.norm()
