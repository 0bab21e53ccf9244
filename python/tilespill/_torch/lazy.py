"""Tensors that have no memory yet, and their change into ordinary ones."""

import weakref
from typing import Any

import torch

from tilespill._torch.layout import Layout
from tilespill._torch.nested import collect
from tilespill._torch.nodes import Node
from tilespill.errors import UnsupportedError

_GETTERS = (
    *("shape", "dtype", "device", "layout", "ndim", "requires_grad", "itemsize", "nbytes"),
    *("is_cpu", "is_cuda", "is_meta", "is_mps", "is_xpu", "is_xla", "is_mkldnn"),
    *("is_sparse", "is_sparse_csr", "is_nested", "is_quantized"),
)
_QUESTIONS = (
    *("size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "get_device"),
    *("is_contiguous", "is_floating_point", "is_complex", "is_signed", "is_conj", "is_neg"),
    *("is_same_size", "result_type", "__len__", "__hash__"),
)

# What a lazy tensor answers by itself.
METADATA = frozenset(
    [getattr(torch.Tensor, name).__get__ for name in _GETTERS]
    + [
        getattr(on, name)
        for on in (torch, torch.Tensor)
        for name in _QUESTIONS
        if hasattr(on, name)
    ]
)


class Family:
    """Lazy tensors that would share memory: a base and its views."""

    def __init__(self, base: Node, layout: Layout) -> None:
        self.base = base
        self.layout = layout
        self.members: list[weakref.ref[Lazy]] = []

    def living(self) -> list["Lazy"]:
        return [lazy for member in self.members if (lazy := member()) is not None]


class Slot:
    """Stands for a lazy tensor in the log of calls, without keeping it alive."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: torch.Tensor = None


class State:
    """A lazy tensor is *pending*, with a node, or lies *apart* from the device that it claims."""

    __slots__ = ("apart", "family", "layout", "node", "offset", "recorder", "slot")

    def __init__(self, recorder: Any, layout: Layout) -> None:
        self.recorder = recorder
        self.layout = layout
        self.node: Node | None = None
        self.family: Family | None = None
        self.offset = 0  # In the family's memory.
        self.slot = Slot()
        self.apart: torch.Tensor = None


class Lazy(torch.Tensor):
    _tilespill: State

    @staticmethod
    def __new__(cls: Any, recorder: Any, layout: Layout, requires_grad: bool) -> Any:
        lazy = torch.Tensor._make_wrapper_subclass(
            cls,
            layout.shape,
            strides=layout.strides,
            dtype=layout.dtype,
            device=layout.device,
            requires_grad=requires_grad,
        )
        lazy._tilespill = State(recorder, layout)
        return lazy

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Reached where the recorder's mode is not, as in another thread."""
        if func in METADATA:
            return ask(func, args, kwargs or {})
        recorder = collect((args, kwargs), Lazy)[0]._tilespill.recorder
        return recorder.handle(func, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise UnsupportedError(
            f"compiled code called {func} on a tensor that tilespill has not computed yet; "
            "call that code from a torch.autograd.Function, or outside the tiled module"
        )


def ask(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        return func(*args, **kwargs)


def layout_of(tensor: torch.Tensor) -> Layout:
    return tensor._tilespill.layout if type(tensor) is Lazy else Layout.of(tensor)


def is_pending(tensor: torch.Tensor) -> bool:
    return type(tensor) is Lazy and tensor._tilespill.node is not None


def memory_of(tensor: torch.Tensor) -> torch.Tensor:
    """For a tensor that is not pending."""
    return tensor._tilespill.apart if type(tensor) is Lazy else tensor


def set_pending(lazy: Lazy, node: Node, family: Family | None = None, offset: int = 0) -> None:
    state = lazy._tilespill
    state.node, state.offset = node, offset
    state.family = family or Family(node, state.layout)
    state.family.members.append(weakref.ref(lazy))
    ask(torch.Tensor.requires_grad_, (lazy, node.requires_grad), {})


def set_apart(lazy: Lazy, tensor: torch.Tensor) -> None:
    state = lazy._tilespill
    state.node, state.family, state.apart = None, None, tensor


def make_real(lazy: Lazy, tensor: torch.Tensor) -> None:
    """Everyone who holds `lazy` now holds the tensor. The object `tensor` is of no use after."""
    del lazy._tilespill
    torch._C._swap_tensor_impl(lazy, tensor)
    lazy.__class__ = torch.Tensor
