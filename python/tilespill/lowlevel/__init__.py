"""The C API through ctypes, on NumPy arrays and PyTorch tensors, without importing either."""

from tilespill._native.library import version
from tilespill.lowlevel._context import Context, Summary, parse_budget
from tilespill.lowlevel._conv import conv_backward, conv_forward, conv_output_shape
from tilespill.lowlevel._custom import CustomOp, Need, Rule, Tile, View
from tilespill.lowlevel._graph import Graph
from tilespill.lowlevel._graph_base import Tape, Value
from tilespill.lowlevel._options import ConvOptions, PassOptions, PoolOptions
from tilespill.lowlevel._ranks import Ranks
from tilespill.lowlevel._sparse import Pairs, PairsOptions, Voxels
from tilespill.lowlevel._tensor import Array, Part, Placeholder
from tilespill.lowlevel._watch import Finding, Watcher

__all__ = [
    "Array",
    "Context",
    "ConvOptions",
    "CustomOp",
    "Finding",
    "Graph",
    "Need",
    "Pairs",
    "PairsOptions",
    "Part",
    "PassOptions",
    "Placeholder",
    "PoolOptions",
    "Ranks",
    "Rule",
    "Summary",
    "Tape",
    "Tile",
    "Value",
    "View",
    "Voxels",
    "Watcher",
    "conv_backward",
    "conv_forward",
    "conv_output_shape",
    "parse_budget",
    "version",
]
