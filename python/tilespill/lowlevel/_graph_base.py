"""What a graph is apart from its layers: values, their memory, passes and tapes."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Literal, overload

from tilespill._native import abi
from tilespill._native.callbacks import Trap
from tilespill._native.handle import Owner
from tilespill._native.library import check, load
from tilespill.errors import ArgumentError
from tilespill.lowlevel._context import Context
from tilespill.lowlevel._options import PassOptions
from tilespill.lowlevel._sparse import Pairs
from tilespill.lowlevel._tensor import Array, describe, is_writable

_DEFAULTS = PassOptions()


@dataclass(frozen=True)
class Value:
    """A tensor of one graph: a ts_value."""

    _number: int
    _origin: object = field(repr=False)  # Tells graphs apart without keeping one alive.


class Tape(Owner):
    """What a forward pass has saved for its backward pass. It holds that pass's kept inputs."""

    _noun = "tape"

    def __init__(self, inputs: list[Array | None]) -> None:
        super().__init__()
        self._inputs = inputs

    def close(self) -> None:
        """Frees what was saved, and lets go of the inputs."""
        super().close()
        self._inputs = []


class GraphBase(Owner):
    _noun = "graph"

    def __init__(self) -> None:
        super().__init__()
        self._origin = object()
        self._trap = Trap()
        self._inputs: set[int] = set()
        self._statistics: set[int] = set()  # Inputs that a training pass writes to.
        self._read_only: set[int] = set()  # Arrays that are not kept, and may not be written to.
        self._kept: dict[int, tuple[Array | None, Array | None]] = {}  # Arrays and gradients.
        check(load().ts_graph_create(self._handle))

    def close(self) -> None:
        """Frees the graph, and lets go of its arrays."""
        super().close()
        self._kept = {}

    def input(self, name: str | None = None) -> Value:
        """A value that the caller supplies with `bind`."""
        value = self._add("input", [], _text(name))
        self._inputs.add(value._number)
        return value

    def parameter(
        self,
        array: Array,
        gradient: Array | None = None,
        *,
        name: str | None = None,
        keep: bool = True,
    ) -> Value:
        """An input that is bound at once. Without a gradient it is frozen."""
        tensors = _describe(array, gradient, is_input=True)
        value = self._add("parameter", [], _text(name), *tensors)
        self._inputs.add(value._number)
        self._note(value._number, array, gradient, keep)
        return value

    def name(self, value: Value, name: str) -> Value:
        """Names a value for messages and reports, and returns it."""
        return self._add("name", [value], _text(name))

    def bind(
        self,
        value: Value,
        array: Array | None = None,
        gradient: Array | None = None,
        *,
        keep: bool = True,
    ) -> None:
        """Gives a value its memory, in place of any that it had.

        An input is read from `array`, and the backward pass overwrites `gradient`. Any other value
        becomes an output: the forward pass overwrites `array`, and the backward pass reads
        `gradient`. A gradient may be a `Placeholder` until then.

        Without `keep`, neither the graph nor its tapes keep the arrays alive: the caller must,
        until every pass that uses them has run.
        """
        number = self._number(value)
        tensors = _describe(array, gradient, is_input=number in self._inputs)
        self._check_process()
        # This makes no callback, so it does without _borrow(), which would double its time.
        with self._lock:
            self._check_idle()
            self._check_open()
            if status := load().ts_graph_bind(self._handle, number, *tensors):
                check(status)
            self._note(number, array, gradient, keep)

    def bind_pairs(self, value: Value, pairs: Pairs | None) -> None:
        """Gives an input pairs in place of an array. The graph and its tapes keep them alive."""
        number = self._number(value)
        if not isinstance(pairs, Pairs | None):
            raise TypeError(f"pairs is a {type(pairs).__name__}, not Pairs")
        with self._borrow() as graph, pairs._borrow() if pairs else nullcontext() as handle:
            check(load().ts_graph_bind_pairs(graph, number, handle))
            self._note(number, None, None, keep=False)

    def shape(self, value: Value) -> tuple[int, ...]:
        """A value's shape for the inputs that are bound now."""
        rank, shape = ctypes.c_int32(), (ctypes.c_int64 * abi.MAX_RANK)()
        with self._calling_back() as graph, self._trap.holding_interrupts():
            check(load().ts_graph_shape(graph, self._number(value), rank, shape))
        return tuple(shape[: rank.value])

    def plan(self, context: Context, options: PassOptions = _DEFAULTS) -> None:
        """Plans the passes for the context's reports, and touches no data."""
        with self._calling_back() as graph:
            context._call("ts_graph_plan", graph, options._to_c())

    @overload
    def forward(
        self, context: Context, options: PassOptions = ..., *, save: Literal[True]
    ) -> Tape: ...

    @overload
    def forward(
        self, context: Context, options: PassOptions = ..., *, save: Literal[False] = ...
    ) -> None: ...

    def forward(
        self, context: Context, options: PassOptions = _DEFAULTS, *, save: bool = False
    ) -> Tape | None:
        """Writes the outputs. With `save`, returns the tape that `backward` needs."""
        with self._calling_back() as graph:
            if options.training:
                self._check_statistics()
            tape = Tape(self._kept_inputs()) if save else None
            context._call("ts_graph_forward", graph, options._to_c(), tape and tape._handle)
        return tape

    def backward(self, context: Context, tape: Tape) -> None:
        """Writes the gradients that are bound now, for the inputs that the forward pass had."""
        if not isinstance(tape, Tape):
            raise TypeError(f"tape is a {type(tape).__name__}; forward(save=True) returns a Tape")
        with self._calling_back() as graph, tape._borrow() as saved:
            context._call("ts_graph_backward", graph, saved)

    def _add(self, layer: str, operands: list[Value | None], *settings: object) -> Value:
        """Calls ts_graph_LAYER."""
        numbers = [abi.VALUE_NONE if each is None else self._number(each) for each in operands]
        with self._borrow() as graph:
            number = getattr(load(), f"ts_graph_{layer}")(graph, *numbers, *settings)
            if number == abi.VALUE_FAILED:
                check(abi.Status.ERR_ARGUMENT)
        return Value(number, self._origin)

    def _number(self, value: Value) -> int:
        if not isinstance(value, Value):
            raise TypeError(f"a {type(value).__name__} is not a Value; parameter() makes one")
        if value._origin is not self._origin:
            raise ArgumentError(f"value {value._number} belongs to another graph")
        return value._number

    @contextmanager
    def _calling_back(self) -> Iterator[ctypes.c_void_p]:
        with self._borrow() as graph, self._trap.propagating():
            yield graph

    def _note(self, number: int, array: Array | None, gradient: Array | None, keep: bool) -> None:
        """Follows a change of a value's memory."""
        if keep:
            self._kept[number] = _alias(array), _alias(gradient)
        else:
            self._kept.pop(number, None)
        if keep or array is None or is_writable(array):
            self._read_only.discard(number)
        else:
            self._read_only.add(number)

    def _kept_inputs(self) -> list[Array | None]:
        return [array for number, (array, _) in self._kept.items() if number in self._inputs]

    def _check_statistics(self) -> None:
        if numbers := self._statistics & self._read_only:
            raise ArgumentError(
                f"a running statistic is read-only or requires a gradient; bind value "
                f"{min(numbers)} to an array that training may update"
            )
        for number in self._statistics & self._kept.keys():
            if (array := self._kept[number][0]) is not None:
                describe("a running statistic", array, result=True)


def _describe(
    array: Array | None, gradient: Array | None, *, is_input: bool
) -> tuple[abi.Tensor | None, abi.Tensor | None]:
    return (
        None if array is None else describe("array", array, result=not is_input),
        None if gradient is None else describe("gradient", gradient, result=is_input),
    )


def _alias(array: Array | None) -> Array | None:
    """PyTorch can give a tensor other memory, as Module.to() does; this keeps what was bound."""
    return array.detach() if array is not None and hasattr(array, "detach") else array


def _text(name: str | None) -> bytes | None:
    return None if name is None else name.encode()
