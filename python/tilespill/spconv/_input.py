"""Checks what a layer is called with."""

from typing import Any

from tilespill.spconv.core import SparseConvTensor


def sparse_input(layer: Any, value: Any) -> SparseConvTensor:
    if not isinstance(value, SparseConvTensor):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise TypeError(
            f"the input of {type(layer).__name__} is a {kind}, not a "
            "tilespill.spconv.SparseConvTensor"
        )
    return value
