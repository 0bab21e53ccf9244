"""Stands in for spconv 1.x: `import tilespill.spconv.v1 as spconv` replaces `import spconv`."""

from tilespill.spconv.conv import convert_state_dict
from tilespill.spconv.core import ConvAlgo, SparseConvTensor
from tilespill.spconv.identity import Identity
from tilespill.spconv.modules import RemoveGrid, ToDense
from tilespill.spconv.spatial import RemoveDuplicate
from tilespill.spconv.tables import AddTable, ConcatTable, JoinTable
from tilespill.spconv.v1 import conv, modules, ops, pool, utils
from tilespill.spconv.v1.conv import (
    SparseConv1d,
    SparseConv2d,
    SparseConv3d,
    SparseConv4d,
    SparseConvTranspose1d,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseConvTranspose4d,
    SparseInverseConv1d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SparseInverseConv4d,
    SubMConv1d,
    SubMConv2d,
    SubMConv3d,
    SubMConv4d,
)
from tilespill.spconv.v1.modules import SparseModule, SparseSequential
from tilespill.spconv.v1.pool import (
    SparseAvgPool1d,
    SparseAvgPool2d,
    SparseAvgPool3d,
    SparseAvgPool4d,
    SparseMaxPool1d,
    SparseMaxPool2d,
    SparseMaxPool3d,
    SparseMaxPool4d,
)

__all__ = [
    "AddTable",
    "ConcatTable",
    "ConvAlgo",
    "Identity",
    "JoinTable",
    "RemoveDuplicate",
    "RemoveGrid",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseAvgPool4d",
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTensor",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
    "SparseModule",
    "SparseSequential",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
    "ToDense",
    "conv",
    "convert_state_dict",
    "modules",
    "ops",
    "pool",
    "utils",
]
