"""Containers, and the layers that act on features alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from tilespill.errors import ArgumentError
from tilespill.spconv.core import SparseConvTensor

__all__ = [
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "ToDense",
    "assign_name_for_sparse_modules",
    "is_sparse_conv",
    "is_spconv_module",
]


class SparseModule(nn.Module):
    """`SparseSequential` hands such a module the sparse tensor, and any other its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


class SparseSequential(SparseModule):
    """Takes modules in order, an OrderedDict of them, or keywords."""

    def __init__(self, /, *modules: Any, **named: nn.Module) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            entries = list(modules[0].items())
        else:
            entries = [(None, module) for module in modules]
        for name, module in (*entries, *named.items()):
            self.add(module, name)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[nn.Module]:
        yield from self._modules.values()

    def __getitem__(self, place: int | slice) -> nn.Module:
        if isinstance(place, slice):
            part = self._empty()
            for name, module in list(self._modules.items())[place]:
                part.add(module, name)
            return part
        if not -len(self) <= place < len(self):
            raise IndexError(f"index {place} is out of range for {len(self)} modules")
        return list(self)[place]

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ArgumentError(f"name is {name!r}, which another module has; choose another")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            if is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            elif input.features.shape[0]:
                input = self._with_features(input, module(input.features))
        return input

    def _empty(self) -> "SparseSequential":
        return SparseSequential()

    def _with_features(self, input: SparseConvTensor, features: Any) -> SparseConvTensor:
        return input.replace_feature(features)


class _OnFeatures:
    """Lets a PyTorch layer take a sparse tensor as well."""

    def forward(self, input: Any) -> Any:
        forward = super().forward  # type: ignore[misc]
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(forward(input.features))
        return forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    pass


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    pass


class SparseReLU(_OnFeatures, nn.ReLU):
    pass


class SparseIdentity(_OnFeatures, nn.Identity):
    pass


class ToDense(SparseModule):
    """Gives [batch, channels, axes...]."""

    def forward(self, x: SparseConvTensor) -> Any:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x


def is_spconv_module(module: nn.Module) -> bool:
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


def is_sparse_conv(module: nn.Module) -> bool:
    from tilespill.spconv.conv import SparseConvolution  # It derives from SparseModule.

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Names each sparse layer that has no name by its path, which its errors then give."""
    for path, each in module.named_modules():
        if isinstance(each, SparseModule) and each.name is None and path:
            each.name = path
