"""Follows the tensors that a function takes from its closure, such as a module's parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from tilespill._torch import nested
from tilespill._torch.lazy import METADATA, ask


class Capture(TorchFunctionMode):
    """Gives the function `substitute(tensor)` for each that it has neither been given nor made."""

    def __init__(
        self, inputs: Sequence[torch.Tensor], substitute: Callable[[torch.Tensor], torch.Tensor]
    ) -> None:
        super().__init__()
        self._substitute = substitute
        self._substitutes: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._own = WeakTensorKeyDictionary()
        self._own.update((each, True) for each in inputs)
        self.made_bytes = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in METADATA and func != torch.Tensor.device.__get__:
            return ask(func, args, kwargs or {})
        args, kwargs = nested.replace((args, kwargs or {}), torch.Tensor, self.inside)
        result = func(*args, **kwargs)
        for each in nested.collect(result, torch.Tensor):
            if each not in self._own:
                self._own[each] = True
                self.made_bytes += 0 if each._base is not None or each.is_sparse else each.nbytes
        return result

    def inside(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor in self._own:
            return tensor
        if id(tensor) not in self._substitutes:
            made = self._substitute(tensor)
            self._substitutes[id(tensor)], self._own[made] = (tensor, made), True
        return self._substitutes[id(tensor)][1]


def leaves_of(outputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that a backward pass from these would reach."""
    seen = {each.grad_fn for each in outputs} - {None}
    waiting = list(seen)
    while waiting:
        for node, _ in waiting.pop().next_functions:
            if node is not None and node not in seen:
                seen.add(node)
                waiting.append(node)
    return [node.variable for node in seen if hasattr(node, "variable")]
