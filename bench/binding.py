"""The entrant that does a row's work through `tilespill.tile`."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import tilespill
from bench.workload import TILED, Entrant, Settings, Step

NAME = "tile()"

Wrap: TypeAlias = Callable[[Any], Any]


def entrant(
    way: tuple[str, str, str], layout: str, budget_bytes: int, step: Callable[[str, Wrap], Step]
) -> Entrant:
    """`way` is that of its twin on the C API. `step` gets the tensors' place, and `tile`."""
    twin, devices, place = way
    wrap = functools.partial(tilespill.tile, devices=devices, device_memory=budget_bytes)
    return Entrant(NAME, layout, "tilespill", functools.partial(step, place, wrap), twin=twin)


def on_host(settings: Settings) -> tuple[str, str, str]:
    """The way for a result that is larger than the budget, which `tile` leaves on the host."""
    return next(way for way in TILED[settings.device] if way[2] == "cpu")


def unchanged(model: Any) -> Any:
    return model
