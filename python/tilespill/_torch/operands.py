"""The ordinary tensors that a recorded graph reads, which may change before it is run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch

from tilespill._torch.nodes import Node, leaf
from tilespill._torch.passes import updated_by, version_of
from tilespill.errors import UnsupportedError

SNAPSHOT_BYTES = 64 << 10


class Operands:
    """Small ones are copied at once. The rest are copied if a write is seen, and else checked."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self._names = names
        self._nodes: dict[int, Node] = {}
        self._versions: dict[Node, int | None] = {}
        self._readers: dict[int, list[Node]] = defaultdict(list)
        self._updated: set[int] = set()
        self.updates: list[Node] = []  # The layers that will write running statistics.

    def node(self, tensor: torch.Tensor) -> Node:
        known = self._nodes.get(id(tensor))
        if known and known.payload is tensor and known.requires_grad == tensor.requires_grad:
            return known
        node = leaf(tensor)
        node.name = self._names.get(id(tensor))
        return node

    def keep(self, leaves: Iterable[Node], results: Iterable[Node]) -> None:
        """Takes note of a call that has been recorded."""
        written = []
        for node in results:
            if statistics := updated_by(node):
                written += statistics
                self.updates.append(node)
                self._updated.update(_storage(each.payload) for each in statistics)
        for node in leaves:
            tensor = node.payload
            if node in self._versions:
                continue
            is_small = node.bytes <= SNAPSHOT_BYTES and not isinstance(tensor, torch.nn.Parameter)
            if is_small and node not in written:
                node.payload = tensor.clone()
            else:
                self._nodes[id(tensor)] = node
                self._versions[node] = version_of(tensor)
                self._readers[_storage(tensor)].append(node)

    def are_stale(self, tensors: Iterable[torch.Tensor]) -> bool:
        """Whether the recorded graph has yet to write to one."""
        return bool(self._updated) and any(_storage(each) in self._updated for each in tensors)

    def before_write(self, tensor: torch.Tensor) -> None:
        key = _storage(tensor)
        for node in () if key in self._updated else self._readers.pop(key, ()):
            with torch.enable_grad():
                node.payload = node.payload.clone()
            del self._versions[node]

    def check(self) -> None:
        for node, version in self._versions.items():
            if version_of(node.payload) != version:
                raise UnsupportedError(
                    f"{node.name or f'a tensor of shape {node.shape}'} was changed after its use, "
                    "by code that tilespill cannot follow; give the module a clone"
                )


def _storage(tensor: torch.Tensor) -> int:
    return int(torch._C._storage_id(tensor)) if torch._C._has_storage(tensor) else 0
