"""The functions at the top of the package. They import PyTorch only when they need it."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, TypeAlias, TypeVar, cast

from tilespill._comparison import Comparison
from tilespill._journal import latest_journal
from tilespill._report import Report

_Model = TypeVar("_Model", bound=Callable[..., Any])

Size: TypeAlias = int | str | None
Path: TypeAlias = str | PathLike[str] | None


def tile(
    model: _Model,
    *,
    device_memory: Size = None,
    host_memory: Size = None,
    devices: str | None = None,
    spill_directory: Path = None,
    trace_path: Path = None,
    progress: bool | Callable[[int, int], object] | None = None,
    comm: Any = None,
) -> _Model:
    """Returns a module, or a function, that gives the same results in less memory.

    It shares everything with `model`, which stays untiled. An option that is left out takes the
    value from `configure`, then its TILESPILL_* variable, then its default.

    Args:
        device_memory: The budget of each device: bytes, or text such as "2GiB" or "80%".
        host_memory: The budget for what is spilled to the host. The rest goes to disk.
        devices: Such as "cuda", "cuda:0,cuda:2" or "cpu". By default every GPU, or else the CPU.
        spill_directory: Where that disk is.
        trace_path: Gets a timeline that Perfetto opens.
        progress: True shows long passes on stderr; a function is called with (done, total).
        comm: An mpi4py communicator, whose ranks all make the same calls and share their work.
    """
    options = {name: value for name, value in locals().items() if name != "model"}
    from tilespill._torch import wrapping

    return cast(_Model, wrapping.tile(model, options))


def configure(**options: Any) -> None:
    """Sets the process's defaults, with the keywords of `tile`. None takes one away again."""
    from tilespill._torch import session

    session.configure(options)


def report() -> Report:
    """Describes this thread's latest tiled call, with its backward passes so far.

    A thread that has made none gets the latest of the process.
    """
    return Report(latest_journal())


def check(model: Callable[..., Any], *example: Any, **options: Any) -> Comparison:
    """Compares tiled with untiled on a small input: outputs, gradients and buffers.

    It works on copies, with dropout off, in a budget that forces tiles. It raises MismatchError if
    they differ, and otherwise returns the errors.
    """
    from tilespill._torch import checking

    return checking.check(model, example, options)


def explain(model: Callable[..., Any], *shapes: Sequence[int] | Any, **options: Any) -> Report:
    """Predicts the memory and the time of a call and its backward pass, without running them.

    A shape stands for a tensor of the parameters' type; a meta tensor can give another type. Under
    `torch.no_grad()` there is no backward pass.
    """
    from tilespill._torch import explaining

    return explaining.explain(model, shapes, options)


def map(fn: Callable[..., Any], *tensors: Any, dim: int = 0) -> Any:
    """Gives `fn(*tensors)`, and its gradients, from slices of the tensors along `dim`.

    Each slice of the results, along `dim`, must depend on that slice of the tensors alone.
    """
    from tilespill._torch import mapping

    return mapping.map_slices(fn, tensors, dim)
