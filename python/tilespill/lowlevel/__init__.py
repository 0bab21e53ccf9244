"""The C API through ctypes, on NumPy arrays and PyTorch tensors, without importing either."""

from tilespill.lowlevel.context import Context, Summary, parse_budget
from tilespill.lowlevel.conv import ConvOptions, conv_backward, conv_forward, conv_output_shape
from tilespill.lowlevel.library import version
from tilespill.lowlevel.tensor import Array, Placeholder

__all__ = [
    "Array",
    "Context",
    "ConvOptions",
    "Placeholder",
    "Summary",
    "conv_backward",
    "conv_forward",
    "conv_output_shape",
    "parse_budget",
    "version",
]
