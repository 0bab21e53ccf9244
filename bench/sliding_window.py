"""ResNet-50 + FPN through MONAI's sliding window, which is blind beyond each window's edge."""

import functools
import importlib
import importlib.util
from collections.abc import Callable

import torch

from bench import resnet_fpn
from bench.workload import Entrant, Outcome, Step

# Its fastest setting; and its default overlap, blended so that each window's edge counts the least.
WAYS = {"MONAI, no overlap": (0.0, "constant"), "MONAI": (0.25, "gaussian")}
STRIDE = 64  # Of the coarsest level, and so the least window.


def installed() -> bool:
    return importlib.util.find_spec("monai") is not None


def entrants(
    layout: str, operands: Callable[[], tuple[torch.nn.Module, torch.Tensor]]
) -> list[Entrant]:
    def prepare(name: str) -> Step:
        return step(*operands(), *WAYS[name])

    names = WAYS if installed() else ()
    return [Entrant(e, layout, "peer", functools.partial(prepare, e), inexact=True) for e in names]


def step(model: torch.nn.Module, image: torch.Tensor, overlap: float, mode: str) -> Step:
    """A window has half of the image's side."""
    # Importing MONAI defines a network that needs this decorator, which PyTorch 2.16 lacks.
    vars(torch.jit).setdefault("interface", lambda unchanged: unchanged)
    infer = importlib.import_module("monai.inferers").sliding_window_inference
    window = max(image.shape[-1] // 2, STRIDE)

    def run() -> Outcome:
        with torch.no_grad():
            levels = infer(image, window, 1, model, overlap=overlap, mode=mode)

        # The loss is a mean, in which most of the error cancels.
        @torch.no_grad()
        def beside_untiled() -> list[tuple[torch.Tensor, torch.Tensor]]:
            return [(levels[name], level) for name, level in model(image).items()]

        loss = resnet_fpn.loss_of_levels(levels)
        return Outcome({"loss": [loss]}, own_checks={"levels": beside_untiled})

    return run
