"""The keywords of `tile` and `configure`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from tilespill.errors import ArgumentError
from tilespill.lowlevel import parse_budget


class Options(TypedDict, total=False):
    device_memory: int | str | None
    host_memory: int | str | None
    devices: str | None
    spill_directory: str | os.PathLike[str] | None
    trace_path: str | os.PathLike[str] | None
    progress: bool | Callable[[int, int], object] | None
    comm: Any


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{name} is not an option; they are {', '.join(Options.__annotations__)}")
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"device_memory", "host_memory"}:
        _check_size(name, given[name])
    if not isinstance(devices := given.get("devices", ""), str):
        raise ArgumentError(f'devices is {devices!r}; give text, such as "cuda:0,cuda:2" or "cpu"')
    if not isinstance(progress := given.get("progress", False), bool) and not callable(progress):
        raise ArgumentError(f"progress is {progress!r}; give True, or a function of (done, total)")
    if "comm" in given and not hasattr(given["comm"], "py2f"):
        raise ArgumentError(f"comm is {given['comm']!r}; give an mpi4py communicator")
    return given


def _check_size(name: str, size: object) -> None:
    if isinstance(size, str):
        try:
            parse_budget(size)
        except ArgumentError as error:
            raise ArgumentError(f"{name}: {error}") from None
    elif type(size) is not int or size < 1:
        raise ArgumentError(
            f'{name} is {size!r}; give a whole number of bytes, or text such as "2GiB" or "80%"'
        )
