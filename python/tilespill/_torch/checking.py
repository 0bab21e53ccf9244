"""`check`: the tiled module beside the untiled one."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tilespill._comparison import Comparison, failures
from tilespill._journal import latest_journal
from tilespill._report import Report
from tilespill._torch import engine, gpu, nested, replay, wrapping
from tilespill._torch.session import Session
from tilespill.errors import ArgumentError, MismatchError, OutOfMemoryError

F = torch.nn.functional

# Rounding flips a few ReLU and pooling choices, and batch statistics spread each flip.
LIMITS = {"outputs": 1e-4, "buffers": 1e-4, "gradients": 2e-2}
LIMITS_WITH_BATCH_STATISTICS = {"outputs": 1e-3, "buffers": 1e-3, "gradients": 0.2}
LIMIT_IN_16_BITS = 0.2

# What is mathematically zero is compared with this share of the largest of its kind.
FLOOR = 1e-3

FIRST_BUDGET_BYTES = 256 << 10

_DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d)

Tensors = dict[str, dict[str, torch.Tensor]]  # By kind, and then by name.


class _Comparable(TorchFunctionMode):
    """Takes dropout away. With `is_smooth`, it also puts SiLU for ReLU."""

    def __init__(self, is_smooth: bool) -> None:
        super().__init__()
        self._is_smooth = is_smooth
        self.has_batch_statistics = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DROPOUTS:
            return args[0]
        if self._is_smooth and func in (F.relu, torch.relu, torch.Tensor.relu):
            func = F.silu
        self.has_batch_statistics |= func is F.batch_norm and kwargs["training"]
        return func(*args, **(kwargs or {}))


def check(model: Any, example: tuple[Any, ...], options: Mapping[str, Any]) -> Comparison:
    if not example:
        raise ArgumentError("check has no example; give the arguments of one small call")
    comparison = _compare(model, example, options, is_smooth=False)
    # On a small input, one ReLU that rounding flips can outweigh the limit.
    if failures(comparison) == ["gradients"]:
        smooth = _compare(model, example, options, is_smooth=True)
        comparison = comparison if failures(smooth) else smooth
    if failures(comparison):
        raise MismatchError(str(comparison))
    return comparison


def _compare(
    model: Any, example: Any, options: Mapping[str, Any], *, is_smooth: bool
) -> Comparison:
    inherited = {**wrapping.options_of(model), "device_memory": None}
    model = wrapping.untiled(model)
    device = engine.device_of(_module(model), example)
    mode = _Comparable(is_smooth)
    with gpu.without_tf32():
        expected = _step(model, example, device, mode, None)
        budget = FIRST_BUDGET_BYTES
        while True:
            session = Session({**inherited, "device_memory": budget, **options})
            try:
                actual = _step(model, example, device, mode, session)
                break
            except OutOfMemoryError:
                if "device_memory" in options or budget >= 1 << 40:
                    raise
                budget *= 4

    limits = dict(LIMITS_WITH_BATCH_STATISTICS if mode.has_batch_statistics else LIMITS)
    every = [tensor for of in expected.values() for tensor in of.values()]
    if torch.is_autocast_enabled(device.type) or any(
        each.dtype in (torch.float16, torch.bfloat16) for each in every
    ):
        limits = dict.fromkeys(limits, LIMIT_IN_16_BITS)
    errors = {kind: _errors(actual[kind], expected[kind]) for kind in expected}
    report = Report(latest_journal())
    return Comparison(errors=errors, limits=limits, report=report, is_smooth=is_smooth)


def _module(model: Any) -> torch.nn.Module | None:
    return model if isinstance(model, torch.nn.Module) else None


def _step(
    model: Any, example: Any, device: torch.device, mode: _Comparable, session: Session | None
) -> Tensors:
    module = copy.deepcopy(_module(model))
    function: Callable[..., Any] = model if module is None else module

    def fresh(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().to(device, copy=True).requires_grad_(tensor.is_floating_point())

    def run(*args: Any) -> Any:
        with mode:
            return function(*nested.replace(args, torch.Tensor, torch.clone))

    example = nested.replace(example, torch.Tensor, fresh)
    with _same_draws(device):
        result = (
            engine.call(session, run, example, {}, module, must_tile=True)
            if session
            else run(*example)
        )
    outputs = nested.collect(result, torch.Tensor)
    inputs = {f"input {i}": each for i, each in enumerate(nested.collect(example, torch.Tensor))}
    sources = {**inputs, **engine.parameters_of(module)}
    # Before the backward pass, in which PyTorch's checkpoints update running statistics again.
    buffers = {
        name: each.clone() for name, each in (module.named_buffers() if module is not None else ())
    }
    return {
        "outputs": {f"output {index}": each.detach() for index, each in enumerate(outputs)},
        "gradients": _gradients(outputs, sources),
        "buffers": buffers,
    }


def _gradients(outputs: list[Any], sources: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Of a random weighting of the outputs, which hides no seam."""
    outputs = [each for each in outputs if each.requires_grad]
    sources = {name: each for name, each in sources.items() if each.requires_grad}
    if not outputs or not sources:
        return {}
    generator = torch.Generator().manual_seed(0)
    seeds = [
        torch.randn(each.shape, generator=generator, device="cpu").to(each) for each in outputs
    ]
    found = torch.autograd.grad(outputs, list(sources.values()), seeds, allow_unused=True)
    return {name: each for name, each in zip(sources, found, strict=True) if each is not None}


@contextmanager
def _same_draws(device: torch.device) -> Iterator[None]:
    states = replay.generators(device)
    try:
        yield
    finally:
        replay.set_generators(states, device)


def _errors(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, float]:
    def size(tensor: torch.Tensor) -> float:
        return math.sqrt(tensor.nan_to_num(0, 0, 0).square().mean().nan_to_num(0))

    wide = {name: each.to_dense().cpu().double() for name, each in expected.items()}
    floats = (each for name, each in wide.items() if expected[name].is_floating_point())
    floor = FLOOR * max(map(size, floats), default=0.0)
    errors = dict.fromkeys(actual.keys() ^ expected.keys(), math.inf)
    for name in (name for name in expected if name in actual):
        got, wanted = actual[name].to_dense().cpu().double(), wide[name]
        if got.shape != wanted.shape or not torch.equal(got.isfinite(), wanted.isfinite()):
            errors[name] = math.inf
        else:
            errors[name] = size(got - wanted) / max(size(wanted), floor, 1e-300)
    return errors
