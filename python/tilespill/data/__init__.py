"""Data sets of which a node has one copy, however many ranks and workers read them.

    store = tilespill.data.pack(recordings, "train", axis=1)
    windows = tilespill.data.Windows(store, length=300)
    for batch in tilespill.data.Loader(windows, batch_size=128, shuffle=True): ...

`shared`, `pack` and `Store` need NumPy, and the others PyTorch too.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tilespill.data._array import SharedArray, shared
from tilespill.data._pack import pack
from tilespill.data._store import Store

if TYPE_CHECKING:
    from tilespill.data._loader import Loader
    from tilespill.data._windows import Rows, Windows

__all__ = ["Loader", "Rows", "SharedArray", "Store", "Windows", "pack", "shared"]

_WITH_TORCH = {"Loader": "_loader", "Rows": "_windows", "Windows": "_windows"}


def __getattr__(name: str) -> Any:
    if name in _WITH_TORCH:
        return getattr(importlib.import_module(f"{__name__}.{_WITH_TORCH[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
