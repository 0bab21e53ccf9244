"""One graph's forward and backward pass in the library, as one node of autograd."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from tilespill import lowlevel
from tilespill._journal import Journal
from tilespill._torch.layout import Layout
from tilespill._torch.nodes import FLOATS, Node
from tilespill._torch.program import steps_of
from tilespill._torch.session import Session
from tilespill._torch.simplify import separate_exact_products, simplify
from tilespill.errors import UnsupportedError


class Output(NamedTuple):
    node: Node
    layout: Layout  # With the device that it is to lie on.


class Passes:
    """It holds no node, so that the recorded graph is freed as soon as it has been run."""

    def __init__(
        self, session: Session, journal: Journal, device: torch.device, outputs: Sequence[Output]
    ) -> None:
        roots = [output.node for output in outputs]
        order = simplify(roots)
        tf32 = _choose_tf32(order) if session.runs_on_gpu() else False
        steps, place = steps_of(order, roots)
        self._session, self._journal = session, journal
        self._program = session.program(steps)
        self._context = session.context(device, tf32=tf32)
        self._device = device

        leaves = [node for node in order if node.kind == "input"]
        self.sources = [node.payload for node in leaves]
        self._inputs = [self._program.values[place[node]] for node in leaves]
        self._names = [node.name or f"a tensor of shape {node.shape}" for node in leaves]
        self._outputs = [self._program.values[place[node]] for node in roots]
        self._layouts = [output.layout for output in outputs]
        self._reached_by = _reached_by(order, roots, leaves)
        self._differentiable = [node.requires_grad for node in roots]
        self._functions = {place[node]: node.payload for node in order if node.kind == "callback"}
        self._pairs = [(place[node], node.payload) for node in order if node.kind == "pairs"]
        seeds = tuple(node.payload for node in order if node.kind == "dropout")
        self._options = lowlevel.PassOptions(
            training=True, precision=_precision(order), dropout_seeds=seeds
        )
        self._updated = {leaves.index(each) for node in order for each in updated_by(node)}
        self._tape: lowlevel.Tape | None = None
        self._held: list[torch.Tensor] = []
        self._versions: list[int | None] = []
        self.inner_outputs: list[weakref.ref[torch.Tensor]] = []  # Those that this graph reads.

    def run(self) -> tuple[torch.Tensor, ...]:
        sources, self.sources = self.sources, []
        if not any(self._differentiable):
            with torch.no_grad():
                return self.forward(sources, save=False)
        results: tuple[torch.Tensor, ...] = _Tiled.apply(self, *sources)
        return results

    def plan(self) -> tuple[torch.Tensor, ...]:
        """Touches no data, and gives meta tensors."""
        with self._turn("plan") as context:
            self._bind(self.sources, [_placeholder(each) for each in self._layouts], save=True)
            self._program.graph.plan(context, self._options)
            self._journal.add_pass("planned", context)
        return tuple(
            _empty(layout._replace(device="meta")).requires_grad_(differentiable)
            for layout, differentiable in zip(self._layouts, self._differentiable, strict=True)
        )

    def forward(self, sources: Sequence[torch.Tensor], *, save: bool) -> tuple[torch.Tensor, ...]:
        results = [_empty(_as_float(layout)) for layout in self._layouts]
        with self._turn("forward") as context:
            held = self._bind(sources, results, save=save)
            if save:
                self._tape = self._program.graph.forward(context, self._options, save=True)
                self._held = held
                self._versions = [version_of(each) for each in sources]
            else:
                self._program.graph.forward(context, self._options)
            self._journal.add_pass("forward", context)
        return tuple(map(lambda result, layout: result.to(layout.dtype), results, self._layouts))

    def constant_outputs(self, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [
            each for each, wanted in zip(results, self._differentiable, strict=True) if not wanted
        ]

    def backward(self, seeds: Sequence[torch.Tensor | None]) -> list[torch.Tensor | None]:
        tape = self._check_backward()
        given = sum(1 << index for index, seed in enumerate(seeds) if seed is not None)
        # What no used output depends on keeps a `grad` of None, which optimisers skip.
        gradients = [
            _empty(Layout.of(source).packed()) if reached & given else None
            for source, reached in zip(self._held, self._reached_by, strict=True)
        ]
        if any(each is not None for each in gradients):
            seeds = [each if each is None else _readable(each) for each in seeds]
            graph = self._program.graph
            with self._turn("backward") as context:
                for value, source, gradient in zip(
                    self._inputs, self._held, gradients, strict=True
                ):
                    graph.bind(value, source, gradient, keep=False)
                for value, layout, seed in zip(self._outputs, self._layouts, seeds, strict=True):
                    graph.bind(value, _placeholder(layout), seed, keep=False)
                graph.backward(context, tape)
                self._journal.add_pass("backward", context)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            tape.close()
            self._tape, self._held, self._functions, self._pairs = None, [], {}, []
        return gradients

    def _bind(self, sources: Sequence[Any], results: Sequence[Any], *, save: bool) -> list[Any]:
        """Returns what must stay alive for the tape."""
        graph = self._program.graph
        held = [_readable(each) for each in sources]
        for value, tensor, reached in zip(self._inputs, held, self._reached_by, strict=True):
            promised = _placeholder(Layout.of(tensor).packed()) if save and reached else None
            graph.bind(value, tensor, promised, keep=False)
        for index, (value, result) in enumerate(zip(self._outputs, results, strict=True)):
            wanted = save and self._differentiable[index]
            graph.bind(
                value, result, _placeholder(self._layouts[index]) if wanted else None, keep=False
            )
        return held

    @contextmanager
    def _turn(self, title: str) -> Iterator[lowlevel.Context]:
        program = self._program
        with (
            self._session.turn(self._context, title) as context,
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda" if torch.cuda.is_available() else "cpu", enabled=False),
        ):
            program.functions.update(self._functions)
            try:
                for step, pairs in self._pairs:
                    program.graph.bind_pairs(program.values[step], pairs)
                yield context
            finally:
                program.functions.clear()
                for step, _ in self._pairs:
                    program.graph.bind_pairs(program.values[step], None)

    def _check_backward(self) -> lowlevel.Tape:
        if torch.is_grad_enabled():
            raise UnsupportedError(
                "a tiled operation has no double backward (create_graph=True); compute that term "
                "with the module that was given to tile(), on an input that fits"
            )
        if self._tape is None:
            raise RuntimeError(
                "trying to go backward through a tiled graph a second time, but it has been freed; "
                "pass retain_graph=True the first time"
            )
        for index, (tensor, version) in enumerate(zip(self._held, self._versions, strict=True)):
            if version_of(tensor) != version and index not in self._updated:
                raise RuntimeError(
                    f"{self._names[index]} has been modified by an in-place operation, and the "
                    "tiled backward pass needs its old values; clone it, or change it later"
                )
        for output in (each() for each in self.inner_outputs):
            if output is not None and (output.retains_grad or output._backward_hooks):
                raise UnsupportedError(
                    f"an output of shape {tuple(output.shape)} has a gradient hook, but the module "
                    "also uses it inside; register the hook in forward(), or in a forward hook"
                )
        return self._tape


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, *sources: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.passes = passes
        ctx.set_materialize_grads(False)
        results = passes.forward(sources, save=True)
        ctx.mark_non_differentiable(*passes.constant_outputs(results))
        return results

    @staticmethod
    def backward(ctx: Any, *seeds: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return None, *ctx.passes.backward(seeds)


def updated_by(node: Node) -> list[Node]:
    """The running statistics that it writes to."""
    if node.kind != "batch_norm" or ("frozen", True) in node.settings:
        return []
    return list(filter(None, node.operands[3:]))


def version_of(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def _readable(tensor: torch.Tensor) -> torch.Tensor:
    """An alias, which keeps the memory even if the tensor is given another."""
    tensor = tensor.detach()
    if tensor.dtype == torch.bool:
        return tensor.view(torch.uint8)
    return tensor.to_dense() if tensor.is_sparse else tensor.resolve_neg()


def _empty(layout: Layout) -> torch.Tensor:
    return torch.empty_strided(
        layout.shape, layout.strides, dtype=layout.dtype, device=layout.device
    )


def _as_float(layout: Layout) -> Layout:
    if layout.dtype in FLOATS:
        return layout
    return layout._replace(dtype=torch.float16 if layout.dtype == torch.bool else torch.float32)


def _placeholder(layout: Layout) -> lowlevel.Placeholder:
    dtype = str(_as_float(layout).dtype).removeprefix("torch.")
    channels_last = len(layout.shape) > 2 and layout.strides[1] == 1
    return lowlevel.Placeholder(layout.shape, dtype, channels_last=channels_last)


def _reached_by(order: Sequence[Node], roots: Sequence[Node], leaves: Sequence[Node]) -> list[int]:
    """For each leaf, a bit for each root whose gradient reaches it."""
    bits = dict.fromkeys(order, 0)
    bits.update((root, 1 << index) for index, root in enumerate(roots) if root.requires_grad)
    for node in reversed(order):
        for operand in node.operands:
            if operand and operand.requires_grad and node.requires_grad:
                bits[operand] |= bits[node]
    return [bits[node] for node in leaves]


def _precision(order: Sequence[Node]) -> Any:
    """A pass has one type of tiles, so it is 16-bit only if PyTorch would keep nothing wider."""
    dtypes = {node.dtype for node in order if node.operands}
    wide_inputs = (torch.int16, torch.int32, torch.int64)
    if len(dtypes) > 1 or dtypes - set(FLOATS) or any(n.dtype in wide_inputs for n in order):
        return "float32"
    return str(dtypes.pop()).removeprefix("torch.")


def _choose_tf32(order: Sequence[Node]) -> bool:
    products = [node for node in order if node.allows_tf32 is not None]
    convolutions = [node for node in products if node.kind != "linear"]
    allowed = bool(products) and all(node.allows_tf32 for node in convolutions or products)
    if allowed:
        separate_exact_products(order)
    return allowed
