"""The C API through ctypes, on NumPy arrays and PyTorch tensors, without importing either."""

from tilespill.lowlevel.context import Context, Summary, parse_budget
from tilespill.lowlevel.conv import conv_backward, conv_forward, conv_output_shape
from tilespill.lowlevel.custom import CustomOp, Need, Rule, Tile, View
from tilespill.lowlevel.graph import Graph
from tilespill.lowlevel.graph_base import Tape, Value
from tilespill.lowlevel.library import version
from tilespill.lowlevel.options import ConvOptions, PassOptions, PoolOptions
from tilespill.lowlevel.ranks import Ranks
from tilespill.lowlevel.sparse import Pairs, PairsOptions, Voxels
from tilespill.lowlevel.tensor import Array, Part, Placeholder
from tilespill.lowlevel.watch import Finding, Watcher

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
