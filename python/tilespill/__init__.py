"""Runs deep-learning layers that do not fit in device memory, tile by tile.

    model = tilespill.tile(model, device_memory="2GiB")

`tilespill.functional` has single convolutions, `tilespill.spconv` stands in for spconv,
`tilespill.data` shares data sets between processes, and `tilespill.lowlevel` is the C API.
"""

import importlib
from types import ModuleType

from tilespill._api import check, configure, explain, map, report, tile
from tilespill._comparison import Comparison
from tilespill._report import Report
from tilespill._watch import Watch, watch
from tilespill.errors import (
    ArgumentError,
    CallbackError,
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InternalError,
    LibraryError,
    MemoryWarning,
    MismatchError,
    OutOfMemoryError,
    RankError,
    UnsupportedError,
)

__all__ = [
    "ArgumentError",
    "CallbackError",
    "CancelledError",
    "Comparison",
    "DeviceError",
    "Error",
    "FileError",
    "InternalError",
    "LibraryError",
    "MemoryWarning",
    "MismatchError",
    "OutOfMemoryError",
    "RankError",
    "Report",
    "UnsupportedError",
    "Watch",
    "check",
    "configure",
    "explain",
    "map",
    "report",
    "tile",
    "watch",
]


def __getattr__(name: str) -> ModuleType:
    """These import NumPy or PyTorch, which `lowlevel` does without."""
    if name in ("data", "functional", "spconv"):
        return importlib.import_module(f"tilespill.{name}")
    raise AttributeError(f"module 'tilespill' has no attribute {name!r}")
