"""Sets lightstream up, on either device, with the tile that wastes the least."""

import contextlib
import copy
import importlib
import importlib.util
import io
import math
import warnings
from typing import Any

import torch
from torch import nn

# lightstream imports Lightning without declaring it.
PACKAGES = ("lightstream", "lightning")


def missing() -> str | None:
    return next((name for name in PACKAGES if not importlib.util.find_spec(name)), None)


def stream(body: nn.Module, side: int, tiles: int, survey_side: int, device: str) -> Any:
    """Converts the body, to cover a square image with so many tiles along each axis.

    The borders that a tile loses are the same for every side that the body's stride divides, so
    they are surveyed on a small tile, which must be larger than they are.
    """
    survey = _construct(copy.deepcopy(body), survey_side, None).get_tile_cache()
    stride, lost = int(survey["output_stride"][1]), survey["tile_gradient_lost"]
    tile = least_tile(side, tiles, lost.top + lost.bottom, stride)
    survey["tile_output_shape"] = (*survey["tile_output_shape"][:2], tile // stride, tile // stride)
    streamed = _construct(body, tile, survey).to(device)
    streamed.device = torch.device(device)
    return streamed


def least_tile(side: int, tiles: int, lost: int, stride: int) -> int:
    """lightstream's tiles all have one size, and advance by whole strides of what is not lost."""
    advance = stride * math.ceil((side - lost) / tiles / stride)
    return advance + stride * math.ceil(lost / stride)


def _construct(body: nn.Module, tile: int, survey: dict[str, Any] | None) -> Any:
    # Its backward pass asks for CUDA's autocast in float32, which does nothing but warn.
    warnings.filterwarnings("ignore", message=".*[aA]utocast.*")
    constructor = importlib.import_module("lightstream.core.constructor").StreamingConstructor(
        body,
        tile,
        verbose=False,
        copy_to_gpu=False,
        statistics_on_cpu=True,
        normalize_on_gpu=False,
        tile_cache=survey,
        add_keep_modules=[nn.BatchNorm2d],
    )
    # If it is false at first, or true at the end of the survey, the model is moved to a GPU.
    constructor.statistics_on_cpu = False
    with contextlib.redirect_stdout(io.StringIO()):
        return constructor.prepare_streaming_model()
