"""A recorded graph without its tensors, and the C graph that is made from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tilespill import lowlevel
from tilespill._torch.callback import TileFunction, custom_op
from tilespill._torch.nodes import Node

NAME_BYTES = 47

# Of the layers that do not take their operands first.
_OPERAND_NAMES = {
    "group_norm": ("input", "weight", "bias"),
    "layer_norm": ("input", "weight", "bias"),
    "deform_conv": ("input", "offset", "weight", "bias", "mask"),
}


class Step(NamedTuple):
    kind: str
    operands: tuple[int | None, ...] = ()  # Earlier steps.
    settings: tuple[tuple[str, Any], ...] = ()
    name: str | None = None
    is_output: bool = False


Steps: TypeAlias = tuple[Step, ...]


def steps_of(order: Sequence[Node], outputs: Sequence[Node]) -> tuple[Steps, dict[Node, int]]:
    """With the step that gives each node's values."""
    steps: list[Step] = []
    place: dict[Node, int] = {}
    detached: dict[int, int] = {}
    wanted = set(outputs)

    def add(step: Step) -> int:
        steps.append(step)
        return len(steps) - 1

    def operand(user: Node, node: Node | None) -> int | None:
        if node is None:
            return None
        if user.requires_grad or not node.requires_grad:
            return place[node]
        if place[node] not in detached:
            detached[place[node]] = add(Step("detach", (place[node],)))
        return detached[place[node]]

    for node in order:
        operands = tuple(operand(node, each) for each in node.operands)
        if node.kind != "same":
            place[node] = add(Step(node.kind, operands, node.settings, node.name, node in wanted))
        elif node in wanted:
            axes = (("axes", tuple(range(node.rank))),)
            place[node] = add(Step("permute", operands, axes, None, True))
        else:
            assert operands[0] is not None
            place[node] = operands[0]
    return tuple(steps), place


class Program:
    def __init__(self, steps: Steps) -> None:
        self.graph = lowlevel.Graph()
        self.functions: dict[int, TileFunction] = {}  # By step, while a pass runs.
        self.values: list[lowlevel.Value] = []
        for step in steps:
            value = self._add(
                step, [None if at is None else self.values[at] for at in step.operands]
            )
            if step.name:
                name = step.name.encode()[-NAME_BYTES:].decode(errors="ignore")
                self.graph.name(value, name)
            self.values.append(value)

    def _add(self, step: Step, operands: list[Any]) -> lowlevel.Value:
        graph, settings = self.graph, dict(step.settings)
        if step.kind in ("input", "pairs"):
            return graph.input()
        if step.kind == "callback":
            functions, index = self.functions, len(self.values)
            return graph.custom(custom_op(settings["geometry"], lambda: functions[index]), operands)
        if step.kind == "concatenate":
            return graph.concatenate(operands, **settings)
        if names := _OPERAND_NAMES.get(step.kind):
            settings, operands = settings | dict(zip(names, operands, strict=True)), []
        value: lowlevel.Value = getattr(graph, step.kind)(*operands, **settings)
        return value
