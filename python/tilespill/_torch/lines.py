"""Finds the lines of the user's own code in a stack."""

import itertools
import os
import sysconfig
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

MOST_LINES = 3

_INSTALLED = {"site-packages", "dist-packages"}
_NEVER = (
    *(f"{folder}{os.sep}" for folder in (Path(torch.__file__).parent, Path(__file__).parents[1])),
    "<frozen ",
    "<eval_with_key>",
)


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class UserCode:
    """All that is not installed, and the installed package that the file `own` belongs to."""

    def __init__(self, own: str) -> None:
        self._package = _package_of(own)
        self._verdicts: dict[str, bool] = {}

    def lines(self, frame: FrameType) -> tuple[Line, ...]:
        """The innermost first. There is at least one."""
        found: list[Line] = []
        each: FrameType | None = frame
        while each and len(found) < MOST_LINES:
            file = each.f_code.co_filename
            if file not in self._verdicts:
                self._verdicts[file] = self._has(file)
            if self._verdicts[file]:
                found.append(Line(file, each.f_lineno))
            each = each.f_back
        return tuple(found) or (Line(frame.f_code.co_filename, frame.f_lineno),)

    def _has(self, file: str) -> bool:
        if file.startswith(_NEVER):
            return False
        if package := _package_of(file):
            return package == self._package
        return not file.startswith(sysconfig.get_path("stdlib") + os.sep)


def _package_of(file: str) -> str | None:
    return next((b for a, b in itertools.pairwise(Path(file).parts) if a in _INSTALLED), None)
