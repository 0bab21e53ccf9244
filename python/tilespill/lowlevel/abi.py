"""The declarations of include/tilespill, in ctypes. A test compares them with the compiler's."""

import ctypes
import operator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_uint64
from ctypes import c_void_p as pointer
from enum import IntEnum
from typing import Any

from tilespill.errors import ArgumentError

VERSION_MAJOR = 0
MAX_RANK = 8
MAX_SPATIAL_AXES = 3


class Status(IntEnum):
    OK = 0
    ERR_ARGUMENT = 1
    ERR_MEMORY = 2
    ERR_DEVICE = 3
    ERR_FILE = 4
    ERR_CANCELLED = 5
    ERR_INTERNAL = 6


class Dtype(IntEnum):
    FLOAT32 = 0
    FLOAT16 = 1
    BFLOAT16 = 2
    FLOAT64 = 3
    INT8 = 4
    UINT8 = 5
    INT16 = 6
    UINT16 = 7
    INT32 = 8
    UINT32 = 9
    INT64 = 10
    UINT64 = 11


class Layout(IntEnum):
    CHANNELS_FIRST = 0
    CHANNELS_LAST = 1


class Memory(IntEnum):
    MEMORY_HOST = 0
    MEMORY_CUDA = 1


class Format(IntEnum):
    FORMAT_TEXT = 0
    FORMAT_JSON = 1


ProgressFn = CFUNCTYPE(c_int, pointer, c_uint64, c_uint64)
AllocateFn = CFUNCTYPE(pointer, pointer, c_int32, c_uint64)
ReleaseFn = CFUNCTYPE(None, pointer, c_int32, pointer, c_uint64)


class Growable(ctypes.Structure):
    """A struct that starts with its own size."""

    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class Tensor(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("data", pointer),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("memory", c_int32),
        ("ordinal", c_int32),
        ("byte_swapped", c_uint64),
    )


class Budget(ctypes.Structure):
    _fields_ = (("bytes", c_uint64), ("fraction", c_double))


class ContextOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("devices", c_char_p),
        ("device_budget", Budget),
        ("host_budget", Budget),
        ("threads", c_int32),
        ("allow_tf32", c_int32),
        ("deterministic", c_int32),
        ("plan_only", c_int32),
        ("timeout_s", c_double),
        ("trace_path", c_char_p),
        ("progress", ProgressFn),
        ("allocate", AllocateFn),
        ("release", ReleaseFn),
        ("user", pointer),
        ("spill_directory", c_char_p),
    )


class ConvOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("stride", c_int64 * MAX_SPATIAL_AXES),
        ("dilation", c_int64 * MAX_SPATIAL_AXES),
        ("padding_before", c_int64 * MAX_SPATIAL_AXES),
        ("padding_after", c_int64 * MAX_SPATIAL_AXES),
        ("output_padding", c_int64 * MAX_SPATIAL_AXES),
        ("groups", c_int64),
        ("transposed", c_int64),
    )


class Report(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("devices_used", c_uint64),
        ("stages", c_uint64),
        ("tiles", c_uint64),
        ("replans", c_uint64),
        ("operand_bytes", c_uint64),
        ("device_budget_bytes", c_uint64),
        ("peak_device_bytes", c_uint64),
        ("peak_host_bytes", c_uint64),
        ("bytes_to_device", c_uint64),
        ("bytes_from_device", c_uint64),
        ("halo_overhead", c_double),
        ("plan_seconds", c_double),
        ("run_seconds", c_double),
    )


_tensor = POINTER(Tensor)
_conv = POINTER(ConvOptions)

# The result's type, then the arguments'. The .npy functions are left out: NumPy has its own.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "ts_version": (c_char_p,),
    "ts_error_message": (c_char_p,),
    "ts_dtype_size": (c_uint64, c_int),
    "ts_tensor_describe": (c_int, pointer, c_int, c_int32, POINTER(c_int64), c_int, _tensor),
    "ts_budget_parse": (c_int, c_char_p, POINTER(Budget)),
    "ts_context_create": (c_int, POINTER(ContextOptions), POINTER(pointer)),
    "ts_context_trim": (c_int, pointer),
    "ts_context_destroy": (None, pointer),
    "ts_conv_output_shape": (c_int, _conv, _tensor, _tensor, POINTER(c_int64)),
    "ts_conv_forward": (c_int, pointer, _conv, *[_tensor] * 4),
    "ts_conv_backward": (c_int, pointer, _conv, *[_tensor] * 6),
    "ts_report_get": (c_int, pointer, POINTER(Report)),
    "ts_report_format": (c_int, pointer, c_int, POINTER(c_char_p)),
    "ts_devices_format": (c_int, pointer, c_int, POINTER(c_char_p)),
}


def integer(name: str, value: int, *, least: int, bits: int = 64) -> int:
    """Checks a value for a signed field, which ctypes would wrap around without a word."""
    value, most = operator.index(value), 2 ** (bits - 1) - 1
    if not least <= value <= most:
        raise ArgumentError(f"{name} is {value}, but must be from {least} to 2^{bits - 1} - 1")
    return value
