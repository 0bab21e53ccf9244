"""The PyTorch functions that are recorded, and the layers that each becomes.

A function that has no rule runs whole. A rule raises `Untileable` for arguments it cannot take.
"""

from tilespill._torch.rules import (  # noqa: F401  They register themselves.
    arrange,
    convolution,
    dropout,
    losses,
    normalisation,
    pointwise,
    products,
    reductions,
    windows,
)
from tilespill._torch.rules.admission import check_write, results_of
from tilespill._torch.rules.normalisation import updates
from tilespill._torch.rules.table import Call, Rule, Untileable, find, out_of_place

__all__ = [
    "Call",
    "Rule",
    "Untileable",
    "check_write",
    "find",
    "out_of_place",
    "results_of",
    "updates",
]
