"""Keeps torch.compile out of calls of the library."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def uncompiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """As `torch.compiler.disable`, which as a decorator would add seconds to every import."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        chosen = function
        if torch.compiler.is_compiling():
            chosen = torch.compiler.disable(function)
        return chosen(*args, **kwargs)

    return call
