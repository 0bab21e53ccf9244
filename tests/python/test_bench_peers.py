"""The benchmark's peers that tile networks, and tilespill beside them."""

import pytest
import torch

from bench import fpn, operands, resnet18, slide, sliding_window, streaming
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


def test_the_inference_row_says_when_it_goes_without_monai(monkeypatch):
    monkeypatch.setattr(sliding_window, "installed", lambda: False)
    inference = fpn.ROWS[0]

    assert inference.describe("tiny").endswith("; MONAI is not installed")
    assert {each.role for each in inference.rivals(TINY, 1, None)} == {"tilespill"}


class OneLevel(torch.nn.Conv2d):
    def forward(self, image):
        return {"0": super().forward(image)}


@pytest.mark.slow
@pytest.mark.skipif(not sliding_window.installed(), reason="needs MONAI")
@pytest.mark.parametrize("way", sliding_window.WAYS.values())
@pytest.mark.parametrize("kernel", [1, 9])
def test_the_sliding_window_errs_only_where_a_layer_sees_past_a_window(way, kernel):
    torch.manual_seed(0)
    model, image = OneLevel(3, 4, kernel, padding="same"), torch.randn(1, 3, 128, 128)

    ((stitched, whole),) = sliding_window.step(model, image, *way)().own_checks["levels"]()

    assert ((stitched - whole).norm() > 1e-4 * whole.norm()) == (kernel > 1)
