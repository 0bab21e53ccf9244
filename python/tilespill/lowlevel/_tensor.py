"""Describes the caller's arrays as ts_tensor, without copying them."""

import functools
import sys
from collections.abc import Mapping, Sequence
from ctypes import c_int64
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, TypeAlias

from tilespill._native import abi
from tilespill._native.arguments import integer
from tilespill._native.library import check, load
from tilespill.errors import ArgumentError

_DTYPES = {dtype.name.lower(): dtype for dtype in abi.Dtype}
_NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint"}
_FOREIGN_BYTE_ORDER = ">" if sys.byteorder == "little" else "<"


class NumpyArray(Protocol):
    @property
    def __array_interface__(self) -> Mapping[str, Any]: ...


class TorchTensor(Protocol):
    def data_ptr(self) -> int: ...


@dataclass(frozen=True)
class Placeholder:
    """A dense host array with no memory, for output shapes and `plan_only` contexts."""

    shape: Sequence[int]
    dtype: str = "float32"
    _: KW_ONLY
    channels_last: bool = False


@dataclass(frozen=True)
class Part:
    """What one rank holds of a tensor: `array` lies from `begin` on an axis of `extent` in all."""

    array: NumpyArray | TorchTensor | Placeholder
    axis: int
    begin: int
    extent: int


Array: TypeAlias = NumpyArray | TorchTensor | Placeholder | Part


def describe(name: str, array: Array, *, result: bool = False) -> abi.Tensor:
    """The description borrows the array's memory: keep the array alive while it is in use."""
    if hasattr(array, "data_ptr"):
        return _describe_torch(name, array, result)
    if isinstance(array, Part):
        return _describe_part(name, array, result)
    if isinstance(array, Placeholder):
        return _describe_placeholder(name, array)
    interface = getattr(array, "__array_interface__", {})
    if isinstance(interface.get("data"), tuple):
        return _describe_numpy(name, interface, result)
    raise TypeError(f"{name} is a {type(array).__name__}, not a NumPy array or a PyTorch tensor")


def describe_operands(
    inputs: Mapping[str, Array | None], results: Mapping[str, Array | None]
) -> list[abi.Tensor | None]:
    """Describes a call's arrays, in order."""
    return [
        None if array is None else describe(name, array, result=name in results)
        for name, array in {**inputs, **results}.items()
    ]


def is_writable(array: Array) -> bool:
    """Whether `describe`, which has taken it as an input, would take it as a result."""
    if isinstance(array, Part):
        return is_writable(array.array)
    if hasattr(array, "data_ptr"):
        return not getattr(array, "requires_grad", False)
    return isinstance(array, Placeholder) or not array.__array_interface__["data"][1]


def _dtype(name: str, type_name: str) -> abi.Dtype:
    if type_name not in _DTYPES:
        raise ArgumentError(f"{name} has type {type_name}; the types are {', '.join(_DTYPES)}")
    return _DTYPES[type_name]


def _dense(name: str, dtype: abi.Dtype, shape: Sequence[int], layout: abi.Layout) -> abi.Tensor:
    sizes = (c_int64 * len(shape))(*(integer(f"a size of {name}", n, least=0) for n in shape))
    tensor = abi.Tensor()
    check(load().ts_tensor_describe(None, dtype, len(shape), sizes, layout, tensor))
    return tensor


def _strided(
    name: str, dtype: abi.Dtype, shape: Sequence[int], strides: Sequence[int]
) -> abi.Tensor:
    if len(shape) > abi.MAX_RANK:
        raise ArgumentError(f"{name} has {len(shape)} axes; the most is {abi.MAX_RANK}")
    return abi.Tensor(dtype=dtype, rank=len(shape), shape=tuple(shape), strides=tuple(strides))


def _describe_placeholder(name: str, array: Placeholder) -> abi.Tensor:
    layout = abi.Layout.CHANNELS_LAST if array.channels_last else abi.Layout.CHANNELS_FIRST
    return _dense(name, _dtype(name, array.dtype), array.shape, layout)


def _describe_part(name: str, part: Part, result: bool) -> abi.Tensor:
    tensor = describe(name, part.array, result=result)
    if not 0 <= part.axis < tensor.rank:
        raise ArgumentError(f"{name} is a part along axis {part.axis}, but has {tensor.rank} axes")
    begin = integer(f"the beginning of {name}", part.begin, least=0)
    tensor.part = abi.Part(True, part.axis, begin, begin + tensor.shape[part.axis])
    tensor.shape[part.axis] = integer(f"the extent of {name}", part.extent, least=0)
    return tensor


def _describe_numpy(name: str, interface: Mapping[str, Any], result: bool) -> abi.Tensor:
    address, read_only = interface["data"]
    if result and read_only:
        raise ArgumentError(f"{name} is read-only")
    shape, strides, code = interface["shape"], interface.get("strides"), interface["typestr"]
    kind = _NUMPY_KINDS.get(code[1])
    dtype = _dtype(name, f"{kind}{8 * int(code[2:])}" if kind else code)
    size = int(code[2:])

    if strides is None:
        tensor = _dense(name, dtype, shape, abi.Layout.CHANNELS_FIRST)
    elif any(stride % size and extent > 1 for stride, extent in zip(strides, shape, strict=True)):
        raise ArgumentError(f"{name} has strides of {strides} bytes, but {size}-byte elements")
    else:
        tensor = _strided(name, dtype, shape, [stride // size for stride in strides])
    tensor.data = address
    tensor.byte_swapped = code[0] == _FOREIGN_BYTE_ORDER
    return tensor


def _describe_torch(name: str, array: Any, result: bool) -> abi.Tensor:
    if not _is_strided(array.layout):
        raise ArgumentError(f"{name} has layout {array.layout}; call .to_dense() on it")
    if array.is_neg():
        raise ArgumentError(f"{name} is a lazily negated view; call .resolve_neg() on it")
    if result and array.requires_grad:
        raise ArgumentError(f"{name} requires a gradient, but autograd would not see the write")

    form, has_memory = _torch_form(name, array.dtype, array.shape, array.stride(), array.device)
    tensor = abi.Tensor.from_buffer_copy(form)
    # A sliced meta tensor's data_ptr() is its offset from nowhere.
    if has_memory:
        tensor.data = array.data_ptr()
    return tensor


@functools.cache
def _is_strided(layout: object) -> bool:
    return str(layout) == "torch.strided"


@functools.lru_cache(maxsize=4096)
def _torch_form(
    name: str, dtype: object, shape: Sequence[int], strides: Sequence[int], device: Any
) -> tuple[bytes, bool]:
    """A description but for its address, and whether it has one. Each step binds hundreds."""
    if device.type not in ("cpu", "cuda", "meta"):
        raise ArgumentError(f"{name} is on {device}, not on the CPU or a CUDA device")
    tensor = _strided(name, _dtype(name, str(dtype).removeprefix("torch.")), shape, strides)
    if device.type == "cuda":
        tensor.memory, tensor.ordinal = abi.Memory.MEMORY_CUDA, device.index
    return bytes(tensor), device.type != "meta"
