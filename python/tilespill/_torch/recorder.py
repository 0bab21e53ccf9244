"""Follows a call of the user's module, and records what the library can run."""

import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tilespill._journal import Journal
from tilespill._torch import apart, eager, foreign, nested, replay, rules
from tilespill._torch import lazy as lazies
from tilespill._torch.flush import Flush
from tilespill._torch.inference import Results, autocast_of
from tilespill._torch.layout import Layout
from tilespill._torch.lazy import Lazy, is_pending, layout_of, memory_of
from tilespill._torch.nodes import Node
from tilespill._torch.operands import Operands
from tilespill._torch.rules import Call, Rule, Untileable
from tilespill._torch.session import Session
from tilespill._torch.tally import Tally
from tilespill.errors import UnsupportedError

# Smaller results do not start a graph, and are not worth a line in the report.
SMALLEST_BYTES = 256 << 10
SMALLEST_SHARE = 256

# Before the end of a call, PyTorch gets the recorded work only while it takes this share of the
# budget, since more may follow.
EARLY_SHARE = 4


class Recorder(TorchFunctionMode):
    """`parameters` are the module's, by name. With `plan_only`, values are meta tensors."""

    def __init__(
        self,
        session: Session,
        journal: Journal,
        device: torch.device,
        budget_bytes: int,
        parameters: Mapping[str, torch.Tensor],
        *,
        plan_only: bool = False,
        must_tile: bool = False,
    ) -> None:
        super().__init__()
        self.session, self.journal, self.device = session, journal, device
        self.budget_bytes = budget_bytes
        self.plan_only = plan_only
        self.tally = Tally()
        self._is_busy = False
        self._smallest = 0 if must_tile else min(SMALLEST_BYTES, budget_bytes // SMALLEST_SHARE)
        self._largest_parameter = max((each.nbytes for each in parameters.values()), default=0)
        self._names = {id(tensor): name for name, tensor in parameters.items()}
        self._may_replay = not must_tile and session.may_run_untiled(device)
        self._had_forward_grad = torch._C._is_fwd_grad_enabled()
        self._is_open = True
        self._lazies: list[weakref.ref[Lazy]] = []
        self._log: deque[replay.Entry] = deque()
        self._operands = Operands(self._names)
        self._custom_function = "a custom function"

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_busy or func in lazies.METADATA:
            return lazies.ask(func, args, kwargs or {})
        return self.handle(func, args, kwargs or {})

    def handle(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not self._is_open:
            if func is torch.Tensor.__repr__:
                return f"<a tensor of shape {layout_of(args[0]).shape} that was never computed>"
            raise UnsupportedError("this tensor has no values, since the call that made it failed")
        with self.busy():
            return self._handle(*eager.without_patterns(func, args, kwargs))

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Surrounds the binding's own work, which is not recorded."""
        was_busy, self._is_busy = self._is_busy, True
        try:
            yield
        finally:
            self._is_busy = was_busy

    def _handle(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = nested.collect((args, kwargs), torch.Tensor)
        rule = rules.find(func)
        if self._is_in_custom_function():
            return self._run_eagerly(func, args, kwargs, tensors, self._custom_function)
        if self._operands.are_stale(self._real(tensors)) and not rules.updates(func, kwargs):
            self.flush(eager.name_of(func), "it reads a running statistic")
        reason = "it is not known to be local"
        if rule:
            try:
                return self._record(rule, func, args, kwargs, tensors)
            except Untileable as error:
                reason = str(error)
        return self._run_eagerly(func, args, kwargs, tensors, eager.name_of(func), reason, rule)

    def is_recording(self) -> bool:
        return not self._is_busy and not self._is_in_custom_function()

    def _is_in_custom_function(self) -> bool:
        return bool(
            self._had_forward_grad
            and not torch._C._is_fwd_grad_enabled()
            and not torch.is_inference_mode_enabled()
        )

    @staticmethod
    def _real(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [memory_of(each) for each in tensors if not is_pending(each)]

    # Recording

    def _record(
        self, rule: Rule, func: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]
    ) -> Any:
        continues = any(map(is_pending, tensors))
        written = eager.written_by(func, args, kwargs)
        if not continues and not self._may_start(rule, tensors, written):
            raise Untileable("")
        pure, pure_kwargs = rules.out_of_place(func, kwargs)
        results = rules.results_of(rule, pure, args, pure_kwargs, tensors, self.device)
        first = results.each[0]
        if first.is_operand and results.container is None and not rule.detaches:
            return tensors[first.view_of or 0]
        if not continues and not self._is_worth_starting(rule, results, tensors):
            raise Untileable("")
        if written:
            rules.check_write(written[0], first.layout)

        nodes = {id(each): self._node(each) for each in tensors}
        before = replay.generators(self.device) if rule.draws and self._may_replay else None
        given, named = nested.replace((args, pure_kwargs), torch.Tensor, lambda t: nodes[id(t)])
        call = Call(pure, given, named, results, self.budget_bytes, self.session.comm)
        made = rule.apply(call)
        self.tally.allow_for(rule.workspace_bytes(call) if rule.workspace_bytes else 0)
        if made[0].requires_grad:
            self.tally.allow_for(max(each.bytes for each in nodes.values() if each.requires_grad))
        self._operands.keep((nodes[id(each)] for each in tensors if not is_pending(each)), made)

        logged = nested.replace(
            (args, kwargs),
            torch.Tensor,
            lambda each: each._tilespill.slot if is_pending(each) else nodes[id(each)],
        )
        outputs = (
            self._rebind(written[0], made[0]) if written else self._wrap(made, results, tensors)
        )
        self._note(func, logged, [] if written else outputs, before)
        return results.container(outputs) if results.container else outputs[0]

    def _note(
        self, func: Any, arguments: Any, outputs: list[Lazy], before: replay.Generators | None
    ) -> None:
        if self._may_replay:
            slots = tuple(each._tilespill.slot for each in outputs)
            draws = (before, replay.generators(self.device)) if before else None
            state = torch.is_grad_enabled(), autocast_of(self.device)
            self._log.append(replay.Entry(func, arguments, slots, *state, draws))

    def _may_start(self, rule: Rule, tensors: list[torch.Tensor], written: Sequence[Any]) -> bool:
        if rule.is_view or written or not tensors:
            return False
        # Operands that broadcast give at most the product of their sizes.
        most = 4
        for size in {layout_of(each).shape for each in tensors}:
            most *= torch.Size(size).numel()
        return rule.is_layer or most >= self._smallest

    def _is_worth_starting(self, rule: Rule, results: Results, tensors: list[Any]) -> bool:
        """Arithmetic on weights is left to PyTorch, since modules tend to keep its results."""
        if results.each[0].view_of is not None:
            return False
        size = max(each.bytes for each in (results.each[0].layout, *map(layout_of, tensors[:1])))
        if rule.is_layer:
            return size >= self._smallest
        size = max(size, *(layout_of(each).bytes for each in tensors))
        is_apart = any(type(each) is Lazy for each in tensors)
        return is_apart or size >= max(self._smallest, self._largest_parameter + 1)

    def _node(self, tensor: torch.Tensor) -> Node:
        node: Node | None = tensor._tilespill.node if type(tensor) is Lazy else None
        return node or self._operands.node(memory_of(tensor))

    def _rebind(self, target: Lazy, node: Node) -> list[Lazy]:
        dtype = target._tilespill.layout.dtype
        lazies.set_pending(
            target, Node("same", [node], node.shape, dtype) if node.dtype != dtype else node
        )
        return [target]

    def _wrap(self, nodes: Sequence[Node], results: Results, tensors: list[Any]) -> list[Lazy]:
        outputs = []
        for node, result in zip(nodes, results.each, strict=True):
            lazy = self._new(result.layout, node.requires_grad)
            if result.view_of is None:
                lazies.set_pending(lazy, node)
                self.tally.add(lazy._tilespill.family, result.layout.bytes)
            else:
                base = tensors[result.view_of]._tilespill
                lazies.set_pending(lazy, node, base.family, base.offset + result.offset)
            outputs.append(lazy)
        return outputs

    def _new(self, layout: Layout, requires_grad: bool) -> Lazy:
        lazy: Lazy = Lazy(self, layout, requires_grad)
        self._lazies.append(weakref.ref(lazy))
        return lazy

    def add_layer(
        self,
        build: Callable[..., Node],
        operands: Sequence[torch.Tensor | None],
        untiled: Callable[..., torch.Tensor] | None = None,
        untiled_bytes: float = float("inf"),
    ) -> Lazy:
        """`build` gets a node for each operand. Without `untiled`, PyTorch has no such layer."""
        with self.busy():
            tensors = [each for each in operands if each is not None]
            if self._operands.are_stale(self._real(tensors)):
                self.flush("a running statistic", "it is read")
            nodes = [None if each is None else self._node(each) for each in operands]
            node = build(*nodes)
            self._operands.keep((each for each in nodes if each and each.kind == "input"), [node])
            lazy = self._new(Layout.dense(node.shape, node.dtype, self.device), node.requires_grad)
            lazies.set_pending(lazy, node)
            self.tally.add(lazy._tilespill.family, untiled_bytes)
            if untiled:
                logged = [
                    each._tilespill.slot if each is not None and is_pending(each) else own
                    for each, own in zip(operands, nodes, strict=True)
                ]
                self._note(untiled, (logged, {}), [lazy], None)
            return lazy

    def adopt(self, tensor: torch.Tensor) -> torch.Tensor:
        """Makes a tensor that lies elsewhere look as if it were on the module's device."""
        if not apart.is_elsewhere(tensor, self.device) or not (tensor.is_cpu or tensor.is_meta):
            return tensor
        if tensor.is_cpu and (tensor.nbytes <= self._smallest or tensor.layout != torch.strided):
            return tensor.to(self.device)
        lazy = self._new(Layout.of(tensor)._replace(device=self.device), tensor.requires_grad)
        lazies.set_apart(lazy, tensor)
        self.tally.add(lazy, tensor.nbytes if tensor.is_cpu or self.device.type != "cpu" else 0)
        return lazy

    # What PyTorch runs

    def _run_eagerly(
        self,
        func: Any,
        args: Any,
        kwargs: dict[str, Any],
        tensors: list[torch.Tensor],
        name: str,
        reason: str = "it is a custom autograd function",
        rule: Rule | None = None,
    ) -> Any:
        if written := eager.written_by(func, args, kwargs):
            for tensor in self._real(written):
                self._operands.before_write(tensor)
            reason = reason or "it writes to an ordinary tensor"
        sizes = [self._compute(EARLY_SHARE)] if any(map(is_pending, tensors)) else []
        with foreign.outside_checkpoints():
            if any(type(each) is Lazy for each in tensors):
                result = apart.run(func, args, kwargs, self.adopt, plan_only=self.plan_only)
            else:
                result = func(*args, **kwargs)
        for tensor in () if written else nested.collect(result, torch.Tensor):
            size = self._count(tensor, tensors)
            sizes += (
                [size] if reason and size > max(self._smallest, self._largest_parameter) else []
            )
        if any(sizes):
            reason = reason if tensors else "it makes an ordinary tensor"
            self.journal.add_untiled(name, reason, max(sizes))
        return result

    def _count(self, result: torch.Tensor, operands: list[Any]) -> int:
        """Its new memory."""
        memory = memory_of(result)
        if memory.layout != torch.strided or memory.is_nested:
            return 0
        if any(torch._C._is_alias_of(memory, memory_of(each)) for each in operands):
            return 0
        self.tally.add(result, memory.nbytes)
        return int(memory.nbytes)

    def before_custom_function(self, name: str) -> None:
        if self._is_busy or not self._is_open:
            return
        with self.busy():
            self._custom_function = name
            self.flush(name, "it is a custom autograd function")
            if not self.plan_only:
                apart.bring(self._living(), self.device)

    # Computing

    def _living(self) -> list[Lazy]:
        living = [each for ref in self._lazies if type(each := ref()) is Lazy]
        self._lazies = list(map(weakref.ref, living))
        return living

    def flush(self, cause: str, reason: str) -> None:
        if size := self._compute(EARLY_SHARE):
            self.journal.add_untiled(cause, reason, size)

    def _compute(self, share: int, returned: Collection[int] = ()) -> int:
        """Computes every lazy tensor that is still held. Gives the bytes of the largest."""
        pending = list(filter(is_pending, self._living()))
        fits = self._may_replay and self.tally.need_bytes * share <= self.budget_bytes
        self.journal.fits = fits
        operands, self._operands = self._operands, Operands(self._names)
        log, self._log = self._log, deque()
        if not pending and not operands.updates:
            return 0
        operands.check()
        with foreign.outside_checkpoints(), torch.inference_mode(False), torch.enable_grad():
            if fits and not self.plan_only:
                replay.replay(log, self.device)
                for lazy in pending:
                    lazies.make_real(lazy, lazy._tilespill.slot.value)
                return 0
            self._may_replay = fits
            work = Flush(
                self.session, self.journal, self.device, pending, operands.updates, returned
            )
            return max(each.bytes for each in work.run(plan_only=self.plan_only))

    def finish(self, result: Any) -> None:
        self._is_busy = True
        outputs = nested.collect(result, torch.Tensor)
        returned = set(map(id, outputs))
        is_stored = any(is_pending(each) and id(each) not in returned for each in self._living())
        size = self._compute(1, returned)
        if is_stored and size > self._smallest:
            self.journal.add_untiled("a stored tensor", "it outlives the call", size)
        for output in (each for each in outputs if type(each) is Lazy and not self.plan_only):
            if self.journal.fits:
                apart.bring(self._living(), self.device)
                break
            self.journal.add_host_output(layout_of(output).shape, layout_of(output).bytes)
        apart.bring(self._living(), None)
        self.journal.need_bytes = self.tally.need_bytes

    def close(self) -> None:
        self._is_open = False
        self._log.clear()
        self._operands = Operands({})
        self.tally.close()
