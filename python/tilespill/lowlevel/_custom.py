"""The caller's own operations, written in Python."""

import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tilespill._native import abi
from tilespill._native.arguments import integer, sizes
from tilespill._native.callbacks import Trap
from tilespill._native.library import load
from tilespill.errors import ArgumentError

# The array interfaces have no name for bfloat16, so it is two opaque bytes.
_TYPE_CODES = {"float32": "f4", "float16": "f2", "bfloat16": "V2"}
_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"


@dataclass(frozen=True)
class Need:
    """What a span [begin, end) of an output axis needs of an input axis.

    That is [begin * stride - before, (end - 1) * stride + 1 + after), within the input.
    """

    output_axis: int
    _: KW_ONLY
    stride: int = 1
    before: int = 0
    after: int = 0


@dataclass(frozen=True)
class Rule:
    """An operation's geometry. `needs[input][axis]` is None, or left out, for the whole axis."""

    shape: Sequence[int]
    needs: Sequence[Sequence[Need | None]] = ()
    _: KW_ONLY
    uncut: Collection[int] = ()  # Output axes that every tile holds all of.
    flops_per_element: float = 1.0
    outside_bytes_per_element: float = 0.0  # Device memory that a callback takes for itself.


class View:
    """Part of a tensor, in the device's memory, for the length of one callback.

    `numpy.asarray(view)` wraps it on the CPU, and `torch.as_tensor(view, device="cuda")` on a GPU.
    """

    def __init__(self, view: abi.CustomView) -> None:
        tensor = view.tensor.contents
        self.dtype = abi.Dtype(tensor.dtype).name.lower()
        self.shape: tuple[int, ...] = tuple(tensor.shape[: tensor.rank])
        self.origin: tuple[int, ...] = tuple(view.origin[: tensor.rank])  # In the whole tensor.
        self.on_gpu: bool = tensor.memory == abi.Memory.MEMORY_CUDA
        size = load().ts_dtype_size(tensor.dtype)
        self._interface: Mapping[str, Any] | None = {
            "version": 3,
            "shape": self.shape,
            "typestr": _BYTE_ORDER + _TYPE_CODES[self.dtype],
            "strides": tuple(size * stride for stride in tensor.strides[: tensor.rank]),
            # An empty tile may have no address, and NumPy reads none as "ask for a buffer".
            "data": (tensor.data or (0 if self.on_gpu else size), False),
        }

    @property
    def __array_interface__(self) -> Mapping[str, Any]:
        if self.on_gpu:
            raise ArgumentError("the tile is in a GPU's memory, which NumPy cannot read")
        return self._describe()

    @property
    def __cuda_array_interface__(self) -> Mapping[str, Any]:
        if not self.on_gpu:
            raise AttributeError("the tile is in the host's memory")
        return self._describe()

    def _describe(self) -> Mapping[str, Any]:
        if self._interface is None:
            raise ArgumentError("a tile's views last only until its callback returns")
        return self._interface


@dataclass(frozen=True, kw_only=True)
class Tile:
    """A view is None where the pass does not use it. A callback overwrites all of each result."""

    inputs: tuple[View | None, ...]
    output: View | None
    output_gradient: View | None
    input_gradients: tuple[View | None, ...]  # This tile's share; the library adds them up.
    stream: int | None  # The CUstream to queue work on.
    seed: int


@dataclass(frozen=True, kw_only=True)
class CustomOp:
    """`rule` gets the inputs' shapes. The other two may run more than once for an element."""

    name: str
    rule: Callable[[list[tuple[int, ...]]], Rule]
    forward: Callable[[Tile], object]
    backward: Callable[[Tile], object] | None = None  # None: no gradient passes.
    parameters: Collection[int] = ()  # The inputs that many tiles share.

    def _to_c(self, trap: Trap, inputs: int) -> abi.CustomOp:
        """The result owns the function pointers, and must outlive the graph."""

        def succeeds(function: Callable[..., None], *arguments: object) -> bool:
            if trap.caught is None:
                trap.call(function, *arguments)
            return trap.caught is None

        def on_rule(_: int | None, tensors: Any, count: int, out: Any) -> int:
            return not succeeds(_ask_rule, self.rule, tensors[:count], out.contents)

        def on_tile(callback: Callable[[Tile], object]) -> Any:
            return abi.TileFn(lambda _, tile: not succeeds(_run, callback, tile.contents, inputs))

        return abi.CustomOp(
            name=self.name.encode(),
            rule=abi.RuleFn(on_rule),
            forward=on_tile(self.forward),
            backward=on_tile(self.backward) if self.backward else abi.TileFn(),
            parameters=sum({1 << _index("parameters", i, inputs) for i in self.parameters}),
        )


def _ask_rule(
    callback: Callable[[list[tuple[int, ...]]], Rule], tensors: list[Any], out: abi.CustomRule
) -> None:
    shapes = [tuple(each.contents.shape[: each.contents.rank]) for each in tensors]
    rule = callback(list(shapes))
    if not isinstance(rule, Rule):
        raise TypeError(f"a rule returned a {type(rule).__name__}, not a Rule")
    out.rank, out.shape = len(rule.shape), sizes("the rule's shape", rule.shape)
    for axis in rule.uncut:
        out.uncut[_index("uncut", axis, out.rank)] = 1
    if len(rule.needs) > len(shapes):
        raise ArgumentError(f"the rule has needs for {len(rule.needs)} inputs of {len(shapes)}")
    for index, needs in enumerate(rule.needs):
        if len(needs) > len(shapes[index]):
            raise ArgumentError(f"the rule has {len(needs)} needs for an input of {shapes[index]}")
        for axis, need in enumerate(needs):
            if need is not None:
                out.needs[index][axis] = _need(need, out.rank)
    out.flops_per_element = rule.flops_per_element
    out.outside_bytes_per_element = rule.outside_bytes_per_element


def _need(need: Need, rank: int) -> abi.AxisNeed:
    return abi.AxisNeed(
        output_axis=_index("output_axis", need.output_axis, rank),
        stride=integer("stride", need.stride, least=1),
        before=integer("before", need.before),
        after=integer("after", need.after),
    )


def _index(name: str, index: int, count: int) -> int:
    if not -count <= integer(name, index) < count:
        raise ArgumentError(f"{name} names number {index}, but there are only {count}")
    return index % count


def _run(callback: Callable[[Tile], object], tile: abi.CustomTile, count: int) -> None:
    parts = [tile.output, tile.output_gradient, *tile.inputs[:count], *tile.input_gradients[:count]]
    views = [View(part) if part.tensor else None for part in parts]
    output, output_gradient, *rest = views
    described = Tile(
        inputs=tuple(rest[:count]),
        output=output,
        output_gradient=output_gradient,
        input_gradients=tuple(rest[count:]),
        stream=tile.stream,
        seed=tile.seed,
    )
    try:
        callback(described)
    except BaseException as error:
        # Whatever prints a traceback's variables would read arrays whose memory has gone.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        for view in filter(None, views):
            view._interface = None
