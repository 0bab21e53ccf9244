"""`explain`: a call on tensors without values, whose graphs are planned and not run."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tilespill._journal import Journal
from tilespill._report import Report
from tilespill._torch import engine, replay, wrapping
from tilespill._torch.recorder import Recorder
from tilespill._torch.session import Session
from tilespill.errors import ArgumentError


def explain(model: Any, shapes: Sequence[Any], options: Mapping[str, Any]) -> Report:
    if not shapes:
        raise ArgumentError("explain has no shape; give one for each input, as in (1, 3, 512, 512)")
    session = Session({**wrapping.options_of(model), **options})
    model = wrapping.untiled(model)
    module = model if isinstance(model, torch.nn.Module) else None
    parameters = engine.parameters_of(module)
    dtype = next((each.dtype for each in parameters.values()), torch.get_default_dtype())
    args = [_stand_in(each, dtype) for each in shapes]

    device = engine.device_of(module, args)
    budget = session.budget_bytes(device)
    journal = Journal(budget, predicted=True)
    recorder = Recorder(session, journal, device, budget, parameters, plan_only=True)
    # Whatever is small still runs, such as a normalisation's count of batches.
    buffers = [(each, each.clone()) for each in (module.buffers() if module is not None else ())]
    generators = replay.generators(device)
    try:
        engine.record(recorder, model, args, {})
    finally:
        replay.set_generators(generators, device)
        for buffer, value in buffers:
            buffer.data.copy_(value)
    return Report(journal)


def _stand_in(shape: Any, dtype: torch.dtype) -> Any:
    if not isinstance(shape, (tuple, list)) or not all(type(size) is int for size in shape):
        return shape
    if min(shape, default=0) < 0:
        raise ArgumentError(f"the shape {tuple(shape)} has a negative size; give each axis's own")
    return torch.empty(tuple(shape), dtype=dtype, device="meta")
