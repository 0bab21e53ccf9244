"""The declarations of include/tilespill, in ctypes. A test compares them with the compiler's."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_uint64
from ctypes import c_void_p as pointer
from enum import IntEnum
from typing import Any

VERSION_MAJOR = 0
MAX_RANK = 8
MAX_RANKS = 1024
MAX_SPATIAL_AXES = 3
MAX_CUSTOM_INPUTS = 6
MAX_SPARSE_AXES = 4
WATCH_STEPS = 12
VALUE_NONE = 0
VALUE_FAILED = -1


class Status(IntEnum):
    OK = 0
    ERR_ARGUMENT = 1
    ERR_MEMORY = 2
    ERR_DEVICE = 3
    ERR_FILE = 4
    ERR_CANCELLED = 5
    ERR_INTERNAL = 6
    ERR_CALLBACK = 7
    ERR_RANK = 8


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


class Sharing(IntEnum):
    SHARE_SAMPLE = 0
    SHARE_WEIGHTS = 1


class Trim(IntEnum):
    TRIM_ALL = 0
    TRIM_DEVICE = 1


class Format(IntEnum):
    FORMAT_TEXT = 0
    FORMAT_JSON = 1
    FORMAT_SVG = 2


class ResizeMode(IntEnum):
    RESIZE_NEAREST = 0
    RESIZE_LINEAR = 1


class PadMode(IntEnum):
    PAD_ZERO = 0
    PAD_REFLECT = 1
    PAD_REPLICATE = 2
    PAD_CIRCULAR = 3


class VoxelReduction(IntEnum):
    VOXEL_MEAN = 0
    VOXEL_FIRST = 1


class PairsKind(IntEnum):
    PAIRS_SUBMANIFOLD = 0
    PAIRS_STRIDED = 1
    PAIRS_TRANSPOSED = 2


class FindingKind(IntEnum):
    FINDING_GROWTH = 0
    FINDING_LIMIT = 1


ProgressFn = CFUNCTYPE(c_int, pointer, c_uint64, c_uint64)
AllocateFn = CFUNCTYPE(pointer, pointer, c_int32, c_uint64)
ReleaseFn = CFUNCTYPE(None, pointer, c_int32, pointer, c_uint64)
IdleFn = CFUNCTYPE(c_uint64, pointer, c_int32)
StreamFn = CFUNCTYPE(c_int, pointer, c_int32, POINTER(pointer))


class Growable(ctypes.Structure):
    """A struct that starts with its own size."""

    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class WatcherOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("steps", c_int64),
        ("growth_bytes", c_uint64),
        ("limit_fraction", c_double),
    )


class Finding(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("kind", c_int64),
        ("name", c_char_p),
        ("message", c_char_p),
        ("bytes", c_uint64),
        ("bytes_per_step", c_double),
        ("steps_left", c_int64),
    )


class Part(ctypes.Structure):
    _fields_ = (("is_part", c_int32), ("axis", c_int32), ("begin", c_int64), ("end", c_int64))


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
        ("part", Part),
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
        ("ranks", pointer),
        ("sharing", c_int64),
        ("current_stream", StreamFn),
        ("idle_bytes", IdleFn),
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
        ("peak_disk_bytes", c_uint64),
        ("saved_bytes", c_uint64),
        ("recomputed_stages", c_uint64),
        ("bytes_sent", c_uint64),
    )


class PassOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("training", c_int32),
        ("precision", c_int32),
        ("seed", c_uint64),
        ("dropout_seeds", POINTER(c_uint64)),
        ("dropout_seed_count", c_int64),
    )


class PoolOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("kernel", c_int64 * MAX_SPATIAL_AXES),
        ("stride", c_int64 * MAX_SPATIAL_AXES),
        ("dilation", c_int64 * MAX_SPATIAL_AXES),
        ("padding_before", c_int64 * MAX_SPATIAL_AXES),
        ("padding_after", c_int64 * MAX_SPATIAL_AXES),
        ("ceil_mode", c_int64),
        ("exclude_padding", c_int64),
    )


class ResizeOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("mode", c_int32),
        ("align_corners", c_int32),
        ("size", c_int64 * MAX_SPATIAL_AXES),
        ("scale", c_double * MAX_SPATIAL_AXES),
    )


class PadOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("mode", c_int64),
        ("before", c_int64 * MAX_RANK),
        ("after", c_int64 * MAX_RANK),
    )


class NormOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("epsilon", c_double),
        ("momentum", c_double),
        ("frozen", c_int64),
        ("synchronised", c_int64),
    )


class AxisNeed(ctypes.Structure):
    _fields_ = (
        ("output_axis", c_int64),
        ("stride", c_int64),
        ("before", c_int64),
        ("after", c_int64),
    )


class CustomRule(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("rank", c_int64),
        ("shape", c_int64 * MAX_RANK),
        ("uncut", c_int64 * MAX_RANK),
        ("needs", AxisNeed * MAX_RANK * MAX_CUSTOM_INPUTS),
        ("flops_per_element", c_double),
        ("outside_bytes_per_element", c_double),
    )


class CustomView(ctypes.Structure):
    _fields_ = (("tensor", POINTER(Tensor)), ("origin", POINTER(c_int64)))


class CustomTile(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("inputs", CustomView * MAX_CUSTOM_INPUTS),
        ("output", CustomView),
        ("output_gradient", CustomView),
        ("input_gradients", CustomView * MAX_CUSTOM_INPUTS),
        ("stream", pointer),
        ("seed", c_uint64),
    )


RuleFn = CFUNCTYPE(c_int, pointer, POINTER(POINTER(Tensor)), c_int32, POINTER(CustomRule))
TileFn = CFUNCTYPE(c_int, pointer, POINTER(CustomTile))


class CustomOp(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("name", c_char_p),
        ("rule", RuleFn),
        ("forward", TileFn),
        ("backward", TileFn),
        ("user", pointer),
        ("parameters", c_uint64),
    )


class SequencesInfo(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("count", c_int64),
        ("axis", c_int64),
        ("starts", pointer),
    )


class PackOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("axis", c_int64),
        ("timeout_s", c_double),
    )


class WindowsOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("length", c_int64),
        ("stride", c_int64),
        ("labels", pointer),
        ("label_lag", c_int64),
        ("all_labels", c_int64),
    )


class LoaderOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("batch_size", c_int64),
        ("shuffle", c_int64),
        ("seed", c_uint64),
        ("rank", c_int64),
        ("ranks", c_int64),
        ("drop_last", c_int64),
        ("uneven", c_int64),
        ("prefetch", c_int64),
        ("threads", c_int64),
    )


class LoaderInfo(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("batches", c_int64),
        ("slots", c_int64),
        ("host_bytes", c_int64),
        ("pinned", c_int64),
    )


class Batch(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("count", c_int64),
        ("slot", c_int64),
        ("values", pointer),
        ("labels", pointer),
        ("indices", pointer),
    )


class VoxelsOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("extent", c_int64 * MAX_SPARSE_AXES),
        ("voxel_size", c_double * MAX_SPARSE_AXES),
        ("origin", c_double * MAX_SPARSE_AXES),
    )


class VoxelsInfo(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("voxels", c_int64),
        ("axes", c_int64),
        ("points", c_int64),
        ("extent", c_int64 * MAX_SPARSE_AXES),
    )


class PairsOptions(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("kind", c_int64),
        ("kernel", c_int64 * MAX_SPARSE_AXES),
        ("stride", c_int64 * MAX_SPARSE_AXES),
        ("padding", c_int64 * MAX_SPARSE_AXES),
        ("dilation", c_int64 * MAX_SPARSE_AXES),
        ("output_extent", c_int64 * MAX_SPARSE_AXES),
        ("forward_only", c_int64),
        ("planned_outputs", c_int64),
        ("planned_pairs", c_int64),
    )


class PairsInfo(Growable):
    _fields_ = (
        ("struct_size", c_uint64),
        ("inputs", c_int64),
        ("outputs", c_int64),
        ("offsets", c_int64),
        ("pairs", c_int64),
        ("bytes", c_int64),
    )


_tensor = POINTER(Tensor)
_conv = POINTER(ConvOptions)
_norm = POINTER(NormOptions)
_voxels = POINTER(VoxelsOptions)
_out = POINTER(pointer)
_value = c_int32
_layer = (_value, pointer, _value)  # The new value, then the graph and the layer's input.

# The result's type, then the arguments'. The .npy functions are left out: NumPy has its own.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "ts_version": (c_char_p,),
    "ts_error_message": (c_char_p,),
    "ts_dtype_size": (c_uint64, c_int),
    "ts_tensor_describe": (c_int, pointer, c_int, c_int32, POINTER(c_int64), c_int, _tensor),
    "ts_budget_parse": (c_int, c_char_p, POINTER(Budget)),
    "ts_context_create": (c_int, POINTER(ContextOptions), POINTER(pointer)),
    "ts_context_trim": (c_int, pointer, c_int),
    "ts_context_destroy": (None, pointer),
    "ts_context_agree": (c_int, pointer, c_int, c_char_p),
    "ts_ranks_create_threads": (c_int, c_int32, _out),
    "ts_ranks_own": (c_int32, pointer),
    "ts_ranks_count": (c_int32, pointer),
    "ts_ranks_destroy": (None, pointer),
    "ts_tensor_describe_part": (
        c_int,
        pointer,
        pointer,
        c_int,
        c_int32,
        POINTER(c_int64),
        c_int,
        _tensor,
    ),
    "ts_conv_output_shape": (c_int, _conv, _tensor, _tensor, POINTER(c_int64)),
    "ts_conv_forward": (c_int, pointer, _conv, *[_tensor] * 4),
    "ts_conv_backward": (c_int, pointer, _conv, *[_tensor] * 6),
    "ts_report_get": (c_int, pointer, POINTER(Report)),
    "ts_report_format": (c_int, pointer, c_int, POINTER(c_char_p)),
    "ts_report_save": (c_int, pointer, c_int, c_char_p),
    "ts_devices_format": (c_int, pointer, c_int, POINTER(c_char_p)),
    "ts_watcher_create": (c_int, POINTER(WatcherOptions), _out),
    "ts_watcher_destroy": (None, pointer),
    "ts_watcher_add_context": (c_int, pointer, pointer),
    "ts_watcher_add_bytes": (c_int, pointer, c_char_p, c_uint64, c_uint64),
    "ts_watcher_step": (c_int, pointer, POINTER(c_int32)),
    "ts_watcher_finding": (c_int, pointer, c_int32, POINTER(Finding)),
    "ts_graph_create": (c_int, POINTER(pointer)),
    "ts_graph_destroy": (None, pointer),
    "ts_graph_input": (_value, pointer, c_char_p),
    "ts_graph_parameter": (_value, pointer, c_char_p, _tensor, _tensor),
    "ts_graph_name": (_value, pointer, _value, c_char_p),
    "ts_graph_bind": (c_int, pointer, _value, _tensor, _tensor),
    "ts_graph_shape": (c_int, pointer, _value, POINTER(c_int32), POINTER(c_int64)),
    "ts_graph_plan": (c_int, pointer, pointer, POINTER(PassOptions)),
    "ts_graph_forward": (c_int, pointer, pointer, POINTER(PassOptions), POINTER(pointer)),
    "ts_graph_backward": (c_int, pointer, pointer, pointer),
    "ts_tape_destroy": (None, pointer),
    "ts_graph_conv": (*_layer, _value, _value, _conv),
    "ts_graph_deform_conv": (*_layer, *[_value] * 4, _conv),
    "ts_graph_linear": (*_layer, _value, _value),
    "ts_graph_relu": _layer,
    "ts_graph_leaky_relu": (*_layer, c_double),
    "ts_graph_clamp": (*_layer, c_double, c_double),
    "ts_graph_hardtanh": (*_layer, c_double, c_double),
    "ts_graph_sigmoid": _layer,
    "ts_graph_tanh": _layer,
    "ts_graph_silu": _layer,
    "ts_graph_gelu": (*_layer, c_int32),
    "ts_graph_detach": _layer,
    "ts_graph_add": (*_layer, _value),
    "ts_graph_multiply": (*_layer, _value),
    "ts_graph_dropout": (*_layer, c_double),
    "ts_graph_sum": (*_layer, POINTER(c_int32), c_int32, c_int32),
    "ts_graph_mean": (*_layer, POINTER(c_int32), c_int32, c_int32),
    "ts_graph_max_pool": (*_layer, POINTER(PoolOptions)),
    "ts_graph_average_pool": (*_layer, POINTER(PoolOptions)),
    "ts_graph_global_max_pool": _layer,
    "ts_graph_global_average_pool": _layer,
    "ts_graph_resize": (*_layer, _value, POINTER(ResizeOptions)),
    "ts_graph_reshape": (*_layer, POINTER(c_int64), c_int32),
    "ts_graph_permute": (*_layer, POINTER(c_int32), c_int32),
    "ts_graph_slice": (*_layer, c_int32, c_int64, c_int64, c_int64),
    "ts_graph_concatenate": (_value, pointer, POINTER(_value), c_int32, c_int32),
    "ts_graph_pad": (*_layer, POINTER(PadOptions)),
    "ts_graph_batch_norm": (*_layer, *[_value] * 4, _norm),
    "ts_graph_group_norm": (*_layer, _value, _value, c_int64, _norm),
    "ts_graph_instance_norm": (*_layer, _value, _value, _norm),
    "ts_graph_layer_norm": (*_layer, _value, _value, c_int32, _norm),
    "ts_graph_custom": (_value, pointer, POINTER(CustomOp), POINTER(_value), c_int32),
    "ts_sequences_open": (c_int, c_char_p, _out),
    "ts_sequences_describe": (c_int, pointer, POINTER(SequencesInfo), _tensor),
    "ts_sequences_destroy": (None, pointer),
    "ts_pack_begin": (c_int, c_char_p, POINTER(PackOptions), _out),
    "ts_pack_is_writer": (c_int32, pointer),
    "ts_pack_add": (c_int, pointer, _tensor),
    "ts_pack_commit": (c_int, pointer),
    "ts_pack_destroy": (None, pointer),
    "ts_windows_create": (c_int, pointer, POINTER(WindowsOptions), _out),
    "ts_windows_describe": (c_int, pointer, _tensor, _tensor),
    "ts_windows_locate": (c_int, pointer, c_int64, POINTER(c_int64), POINTER(c_int64)),
    "ts_windows_read": (c_int, pointer, pointer, c_int64, pointer, pointer),
    "ts_windows_destroy": (None, pointer),
    "ts_loader_create": (c_int, pointer, pointer, POINTER(LoaderOptions), _out),
    "ts_loader_describe": (c_int, pointer, POINTER(LoaderInfo)),
    "ts_loader_start": (c_int, pointer, c_int64, c_int64),
    "ts_loader_next": (c_int, pointer, POINTER(Batch)),
    "ts_loader_release": (c_int, pointer, c_int64),
    "ts_loader_destroy": (None, pointer),
    "ts_voxels_create": (c_int, pointer, _voxels, _tensor, _out),
    "ts_voxels_from_points": (c_int, pointer, _voxels, _tensor, _tensor, _out),
    "ts_voxels_destroy": (None, pointer),
    "ts_voxels_describe": (c_int, pointer, POINTER(VoxelsInfo)),
    "ts_voxels_coordinates": (c_int, pointer, pointer, _tensor),
    "ts_voxels_point_map": (c_int, pointer, pointer, _tensor),
    "ts_voxels_reduce": (c_int, pointer, pointer, c_int, _tensor, _tensor),
    "ts_pairs_create": (c_int, pointer, POINTER(PairsOptions), pointer, _out),
    "ts_pairs_invert": (c_int, pointer, _out),
    "ts_pairs_destroy": (None, pointer),
    "ts_pairs_outputs": (c_int, pointer, _out),
    "ts_pairs_describe": (c_int, pointer, POINTER(PairsInfo)),
    "ts_pairs_export": (c_int, pointer, pointer, _tensor, _tensor),
    "ts_graph_bind_pairs": (c_int, pointer, _value, pointer),
    "ts_graph_sparse_conv": (*_layer, _value, _value, _value),
    "ts_graph_sparse_max_pool": (*_layer, _value),
    "ts_graph_sparse_average_pool": (*_layer, _value),
}
