"""Puts a token in each autograd node that a step makes. A token lives as long as its nodes."""

import sys
import weakref
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tilespill._torch import modes, nested
from tilespill._torch.lines import Line, UserCode

_LEAF = 2**64 - 1  # The sequence number of a parameter's node, which may last for ever.


class Token:
    """The nodes of one call. It holds none of them, and no other token."""

    __slots__ = ("__weakref__", "continues", "is_made_here", "lines", "parents", "writes_a_part")

    def __init__(self, lines: tuple[Line, ...], is_made_here: bool) -> None:
        self.lines = lines
        self.is_made_here = is_made_here  # If not, as by a custom function, it is first used here.
        self.parents: list[weakref.ref[Token]] = []
        self.continues = False  # It depends on a node of an earlier step.
        self.writes_a_part = False


class Tracer(TorchFunctionMode):
    """Traces one step, from `start` to `stop`."""

    def __init__(self, code: UserCode) -> None:
        super().__init__()
        self._code = code
        self._key = object()
        self._tokens: weakref.WeakValueDictionary[int, Token] = weakref.WeakValueDictionary()
        self._first_node = torch.autograd._get_sequence_nr()

    def start(self) -> None:
        """A step may end inside another mode's block, whose end pops the top of the stack."""
        modes.insert_lowest(self)

    def stop(self) -> None:
        modes.remove(self)

    def ends(self) -> list[Token]:
        """The living tokens that no other of this step consumes. They hold all the rest."""
        living = [token for each in self._tokens.valuerefs() if (token := each())]
        consumed = {parent() for token in living for parent in token.parents}
        return [token for token in living if token not in consumed]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return func(*args, **(kwargs or {}))
        self._mark(args, is_made_here=False)
        result = func(*args, **(kwargs or {}))
        self._mark(args[0] if func is torch.Tensor.__setitem__ else result, is_made_here=True)
        return result

    def _mark(self, tensors: Any, *, is_made_here: bool) -> None:
        key, first = self._key, self._first_node
        waiting = [
            node
            for node in _nodes_of(nested.collect(tensors, torch.Tensor), is_made_here)
            if node is not None and first <= node._sequence_nr() and key not in node.metadata
        ]
        if not waiting:
            return
        token = Token(self._code.lines(sys._getframe(2)), is_made_here)
        self._tokens[id(token)] = token
        while waiting:
            node = waiting.pop()
            if node is None or (number := node._sequence_nr()) == _LEAF:
                continue
            if number < first:
                token.continues = True
            elif key not in (metadata := node.metadata):
                metadata[key] = token
                token.writes_a_part |= type(node).__name__ == "CopySlices"
                waiting += [each for each, _ in node.next_functions]
            elif (parent := metadata[key]) is not token:
                token.parents.append(weakref.ref(parent))
                token.continues |= parent.continues


def _nodes_of(tensors: list[torch.Tensor], are_results: bool) -> list[Any]:
    """Asking a view whose base has changed makes a new node, or raises. The operation's turn comes
    first, so an operand that is a view answers with its base."""
    if not tensors:
        return []
    try:
        with torch._C.DisableTorchFunction():
            return [(t if are_results or t._base is None else t._base).grad_fn for t in tensors]
    except RuntimeError:
        return []
