"""Has the library compute the lazy tensors that are still held."""

import weakref
from collections import defaultdict
from collections.abc import Collection, Sequence

import torch

from tilespill._journal import Journal
from tilespill._torch import apart
from tilespill._torch.layout import Layout
from tilespill._torch.lazy import Family, Lazy, make_real, set_apart
from tilespill._torch.nodes import Node, ancestry
from tilespill._torch.passes import Output, Passes, updated_by
from tilespill._torch.session import Session


class Flush:
    """`returned` are the ids of the call's own results, if it is over."""

    def __init__(
        self,
        session: Session,
        journal: Journal,
        device: torch.device,
        pending: Sequence[Lazy],
        updates: Sequence[Node],
        returned: Collection[int],
    ) -> None:
        self._session, self._journal, self._device = session, journal, device
        self._families: dict[Family, list[Lazy]] = defaultdict(list)
        for lazy in pending:
            assert lazy._tilespill.family
            self._families[lazy._tilespill.family].append(lazy)

        self._wanted: dict[Node, Layout] = {}
        self._holders: dict[Node, list[Lazy]] = {}
        for family, members in self._families.items():
            state = members[0]._tilespill
            assert state.node
            node, layout = state.node, state.layout.packed()
            if len(members) > 1:
                node, layout = family.base, family.layout
            self._wanted[node], self._holders[node] = layout, members
        self._cuts = {
            node
            for node, members in self._holders.items()
            if node.requires_grad and any(id(lazy) not in returned for lazy in members)
        }
        self._order = self._with_updates(updates)
        self._room = session.output_room_bytes(device) if device.type == "cuda" else None

    def run(self, *, plan_only: bool = False) -> list[Layout]:
        """Returns the tensors that now exist whole."""
        whole: list[Layout] = []
        for roots in self._rounds():
            outputs = [Output(node, self._place(node)) for node in roots]
            read = {operand for node in ancestry(roots) for operand in node.operands}
            passes = Passes(self._session, self._journal, self._device, outputs)
            results = passes.plan() if plan_only else passes.run()
            for (node, layout), result in zip(outputs, results, strict=True):
                if node in read and node.requires_grad:
                    passes.inner_outputs += map(weakref.ref, self._holders.get(node, ()))
                node.become(result)
                whole.append(layout)
        for node, members in self._holders.items():
            self._settle(members, node.payload)
        return whole

    def _with_updates(self, updates: Sequence[Node]) -> list[Node]:
        """Running statistics are updated even where nobody uses the layer's output."""
        order = ancestry(self._wanted)
        needed = set(order)
        for node in reversed(updates):
            if node not in needed:
                with torch.no_grad():
                    witness = Node("sum", [node], (), torch.float32)
                self._wanted[witness] = Layout((), (), torch.float32, self._device)
                order = ancestry(self._wanted)
                needed = set(order)
        return order

    def _rounds(self) -> list[list[Node]]:
        """A tensor that the user holds may get a hook, so autograd must see all of its uses.

        Those come in a later graph. The call's own results are the exception, since pyramids read
        theirs, and cutting there would make whole every tensor that crosses the cut.
        """
        level: dict[Node, int] = {}
        last_update: dict[Node, int] = {}
        roots = set(self._wanted)
        for node in (each for each in self._order if each.operands):
            sources = [each for each in node.operands if each and each.operands]
            level[node] = max(
                [level[each] + (node.requires_grad and each in self._cuts) for each in sources]
                + [last_update.get(each, 0) for each in updated_by(node)],
                default=0,
            )
            last_update.update((each, level[node]) for each in updated_by(node))
            roots.update(each for each in sources if level[each] < level[node])
        rounds = defaultdict(list)
        for node in (each for each in self._order if each in roots):
            rounds[level[node]].append(node)
        return [rounds[each] for each in sorted(rounds)]

    def _place(self, node: Node) -> Layout:
        layout = self._wanted.get(node) or Layout.dense(
            node.shape, node.dtype, self._device, channels_last=node.rank > 2
        )
        if self._room is None:
            return layout
        if layout.bytes <= self._room:
            self._room -= layout.bytes
            return layout
        return layout._replace(device=torch.device("cpu"))

    def _settle(self, members: Sequence[Lazy], base: torch.Tensor) -> None:
        values = [base] if len(members) == 1 else [_view(base, lazy) for lazy in members]
        for lazy, value in zip(members, values, strict=True):
            if apart.is_elsewhere(value, lazy._tilespill.layout.device):
                set_apart(lazy, value)
            else:
                make_real(lazy, value)


def _view(base: torch.Tensor, lazy: Lazy) -> torch.Tensor:
    state = lazy._tilespill
    assert state.family
    assert state.node
    if state.node is state.family.base:
        return base
    source = base if state.node.requires_grad else base.detach()
    return source.as_strided(state.layout.shape, state.layout.strides, state.offset)
