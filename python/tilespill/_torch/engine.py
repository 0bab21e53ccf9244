"""The ways into the recorder."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from tilespill import lowlevel
from tilespill._journal import start_journal
from tilespill._torch import foreign, modes, nested
from tilespill._torch.fitting import Signature
from tilespill._torch.inference import autocast_of
from tilespill._torch.lazy import Lazy, memory_of
from tilespill._torch.nodes import FLOATS, Node
from tilespill._torch.recorder import Recorder
from tilespill._torch.session import Session, default_session
from tilespill.errors import ArgumentError, UnsupportedError


def call(
    session: Session,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    module: torch.nn.Module | None = None,
    *,
    remembers: bool = True,
    must_tile: bool = False,
) -> Any:
    """With `remembers`, a call like one that has fitted before is not recorded."""
    if foreign.current():
        return function(*args, **kwargs)
    session.refresh()
    device = device_of(module, (args, kwargs))
    budget = session.budget_bytes(device)
    journal = start_journal(budget)
    signature = None
    if remembers and not must_tile and session.may_run_untiled(device):
        training = module is not None and module.training
        signature = Signature((args, kwargs), device, training, autocast_of(device))
        journal.need_bytes = session.fitting.need_bytes(signature)
        if journal.need_bytes <= budget:
            journal.fits = True
            if device.type != "cpu":
                args, kwargs = _each_input((args, kwargs), lambda each: each.to(device))
            return function(*args, **kwargs)

    recorder = Recorder(
        session, journal, device, budget, parameters_of(module), must_tile=must_tile
    )
    result = record(recorder, function, args, kwargs)
    if signature and journal.fits:
        session.fitting.learn(signature, recorder.tally.need_bytes)
    return result


def record(recorder: Recorder, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if torch._C._are_functorch_transforms_active() or torch.jit.is_tracing():
        raise UnsupportedError(
            "torch.func and torch.jit cannot follow a tiled call; use the module that was given to "
            "tile(), on an input that fits"
        )

    def run() -> Any:
        given, named = _each_input((args, kwargs), recorder.adopt)
        try:
            with recorder:
                result = function(*given, **named)
        except KeyboardInterrupt:
            modes.remove(recorder)  # It may have come before `__exit__` could begin.
            raise
        del given, named
        recorder.finish(result)
        return result

    try:
        return foreign.listen(recorder, run)
    finally:
        recorder.close()


def _each_input(arguments: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Those off the GPUs, but for scalars, which PyTorch lets stay on the host."""
    changed: dict[int, torch.Tensor] = {}

    def once(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in changed:
            changed[id(tensor)] = change(tensor) if tensor.ndim and not tensor.is_cuda else tensor
        return changed[id(tensor)]

    return nested.replace(arguments, torch.Tensor, once)


def device_of(module: torch.nn.Module | None, arguments: Any) -> torch.device:
    """That of the parameters; without any, a GPU that holds one of the arguments."""
    owned = next(module.parameters(), None) if module is not None else None
    if owned is None:
        owned = next(
            (each for each in nested.collect(arguments, torch.Tensor) if each.is_cuda), None
        )
    device = torch.device("cpu") if owned is None else owned.device
    if device.type not in ("cpu", "cuda"):
        raise ArgumentError(f"the module is on {device}; move it to the CPU or a CUDA device")
    return device


def parameters_of(module: torch.nn.Module | None) -> Mapping[str, torch.Tensor]:
    named = module.named_parameters() if module is not None else ()
    return {
        name: each
        for name, each in named
        if not torch.nn.parameter.is_lazy(each) and each.layout == torch.strided
    }


def layer(build: Callable[..., Node], *operands: torch.Tensor | None) -> torch.Tensor:
    """Adds to the running call's graph, or else is a call of its own."""
    recorder = foreign.current()
    if recorder and recorder.is_recording():
        return recorder.add_layer(build, operands)
    session = recorder.session if recorder else default_session()
    return foreign.listen(
        None, lambda: call(session, layer, (build, *operands), {}, remembers=False)
    )


@contextmanager
def context(device: torch.device) -> Iterator[lowlevel.Context]:
    """That of the running call, or else of the process's defaults."""
    recorder = foreign.current()
    session = recorder.session if recorder else default_session()
    if not recorder:
        session.refresh()
    with (
        recorder.busy() if recorder else nullcontext(),
        session.turn(session.context(device), "voxels") as opened,
    ):
        yield opened


def real(tensor: torch.Tensor) -> torch.Tensor:
    """One with memory, which may be the host's."""
    if type(tensor) is Lazy:
        tensor._tilespill.recorder.handle(torch.Tensor.storage_offset, (tensor,), {})
    return memory_of(tensor)


def sparse_layer(
    method: str, features: torch.Tensor, pairs: lowlevel.Pairs, *weights: torch.Tensor | None
) -> torch.Tensor:
    """`method` is that of `lowlevel.Graph`. A convolution has a weight and a bias, or None."""
    if features.dtype not in FLOATS:
        raise ArgumentError(f"the features are {features.dtype}; use float32, float16 or bfloat16")
    if features.ndim != 2 or features.shape[0] != pairs.inputs:
        raise ArgumentError(
            f"the features are {tuple(features.shape)}; give {pairs.inputs} rows, one a voxel"
        )
    weight = weights[0] if weights else None
    if weight is not None and weight.shape[1] != features.shape[1]:
        raise ArgumentError(
            f"the features have {features.shape[1]} channels; the layer takes {weight.shape[1]}"
        )
    device = features.device if weight is None else weight.device
    dtype = (autocast_of(device) if weights else None) or features.dtype

    def build(rows: Node, *rest: Node | None) -> Node:
        width = rest[0].shape[0] if rest and rest[0] else rows.shape[1]
        table = Node("pairs", (), (), torch.uint8, pairs)
        return Node(method, (rows, table, *rest), (pairs.outputs, width), dtype)

    return layer(build, features, *weights)
