"""Where the rows of sparse features lie, and which of them a kernel joins: sparse.h."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from tilespill._native import abi
from tilespill._native.arguments import PerAxis, choice, integer, integers, per_axis, positive
from tilespill._native.handle import Owner
from tilespill._native.library import check, load
from tilespill.lowlevel._context import Context
from tilespill.lowlevel._tensor import Array, describe_operands

_KINDS = {kind.name.removeprefix("PAIRS_").lower(): kind for kind in abi.PairsKind}
_REDUCTIONS = {way.name.removeprefix("VOXEL_").lower(): way for way in abi.VoxelReduction}

_Self = TypeVar("_Self", bound="_Index")


@dataclass(frozen=True, kw_only=True)
class PairsOptions:
    """Each `PerAxis` is one number for all axes, or a number for each."""

    kernel: PerAxis
    kind: Literal["submanifold", "strided", "transposed"] = "submanifold"
    stride: PerAxis = 1
    padding: PerAxis = 0
    dilation: PerAxis = 1
    output_extent: PerAxis = 0  # 0: that of a dense convolution, if the input has an extent.
    forward_only: bool = False  # Leaves out what input gradients and `Pairs.invert` need.
    planned_outputs: int = 0  # These two are for a `plan_only` context.
    planned_pairs: int = 0

    def _to_c(self, axes: int) -> abi.PairsOptions:
        return abi.PairsOptions(
            kind=choice("kind", self.kind, _KINDS),
            kernel=integers("kernel", self.kernel, axes, least=1),
            stride=integers("stride", self.stride, axes, least=1),
            padding=integers("padding", self.padding, axes, least=0),
            dilation=integers("dilation", self.dilation, axes, least=1),
            output_extent=integers("output_extent", self.output_extent, axes, least=0),
            forward_only=bool(self.forward_only),
            planned_outputs=integer("planned_outputs", self.planned_outputs, least=0),
            planned_pairs=integer("planned_pairs", self.planned_pairs, least=0),
        )


class _Index(Owner):
    """It never changes, and whatever is made from it keeps its memory alive."""

    @classmethod
    def _blank(cls: type[_Self]) -> _Self:
        blank = cls.__new__(cls)
        Owner.__init__(blank)
        return blank


class Voxels(_Index):
    """From integer coordinates, [voxels, 1 + axes] with the batch first. Rows keep their order.

    Along an axis with an `extent`, coordinates lie from 0 to below it. With 0, it has no border.
    """

    _noun = "voxels"

    count: int
    axes: int
    extent: tuple[int, ...]
    points: int | None  # That they were made from.

    def __init__(self, context: Context, coordinates: Array, *, extent: PerAxis = 0) -> None:
        super().__init__()
        (tensor,) = describe_operands({"coordinates": coordinates}, {})
        options = abi.VoxelsOptions()
        if axes := _axes(tensor, other_columns=1):
            options.extent = integers("extent", extent, axes, least=0)
        context._call("ts_voxels_create", options, tensor, self._handle)
        self._describe()

    @classmethod
    def from_points(
        cls,
        context: Context,
        points: Array,
        voxel_size: float | Sequence[float],
        *,
        origin: float | Sequence[float] = 0.0,
        extent: PerAxis = 0,
        batches: Array | None = None,
    ) -> "Voxels":
        """The voxels that hold `points`, [points, axes], in ascending order of batch and axes."""
        tensors = describe_operands({"points": points, "batches": batches}, {})
        options = abi.VoxelsOptions()
        if axes := _axes(tensors[0], other_columns=0):
            sizes = per_axis("voxel_size", voxel_size, axes)
            options.voxel_size = tuple(positive("voxel_size", size) for size in sizes)
            options.origin = tuple(per_axis("origin", origin, axes))
            options.extent = integers("extent", extent, axes, least=0)
        voxels = cls._blank()
        context._call("ts_voxels_from_points", options, *tensors, voxels._handle)
        voxels._describe()
        return voxels

    def coordinates(self, context: Context, *, output: Array) -> None:
        """Overwrites `output`, [voxels, 1 + axes], which is int32 or int64."""
        tensors = describe_operands({}, {"output": output})
        with self._borrow() as voxels:
            context._call("ts_voxels_coordinates", voxels, *tensors)

    def point_map(self, context: Context, *, output: Array) -> None:
        """Overwrites `output`, [points], with the row of each point's voxel."""
        tensors = describe_operands({}, {"output": output})
        with self._borrow() as voxels:
            context._call("ts_voxels_point_map", voxels, *tensors)

    def reduce(
        self,
        context: Context,
        features: Array,
        reduction: Literal["mean", "first"] = "mean",
        *,
        output: Array,
    ) -> None:
        """Turns the points' `features`, [points, channels], into `output`, [voxels, channels]."""
        way = choice("reduction", reduction, _REDUCTIONS)
        tensors = describe_operands({"features": features}, {"output": output})
        with self._borrow() as voxels:
            context._call("ts_voxels_reduce", voxels, way, *tensors)

    def _describe(self) -> None:
        info = abi.VoxelsInfo()
        check(load().ts_voxels_describe(self._handle, info))
        self.count, self.axes, self.extent = info.voxels, info.axes, tuple(info.extent[: info.axes])
        self.points = None if info.points < 0 else info.points


class Pairs(_Index):
    """The rows that a kernel joins. `Graph.bind_pairs` gives them to layers."""

    _noun = "pairs"

    inputs: int
    outputs: int
    offsets: int
    count: int  # Those of the centre offset included.
    bytes: int  # That they hold, beside their voxels.

    def __init__(self, context: Context, voxels: Voxels, options: PairsOptions) -> None:
        super().__init__()
        if not isinstance(voxels, Voxels):
            raise TypeError(f"voxels is a {type(voxels).__name__}, not Voxels")
        with voxels._borrow() as inputs:
            context._call("ts_pairs_create", options._to_c(voxels.axes), inputs, self._handle)
        self._describe()

    def invert(self) -> "Pairs":
        """Those of the inverse convolution, whose outputs are these inputs. They share memory."""
        inverse = Pairs._blank()
        with self._borrow() as pairs:
            check(load().ts_pairs_invert(pairs, inverse._handle))
        inverse._describe()
        return inverse

    def output_voxels(self) -> Voxels:
        """For the layers that follow."""
        voxels = Voxels._blank()
        with self._borrow() as pairs:
            check(load().ts_pairs_outputs(pairs, voxels._handle))
        voxels._describe()
        return voxels

    def export(
        self, context: Context, *, lists: Array | None = None, counts: Array | None = None
    ) -> None:
        """Overwrites `lists`, [2, offsets, inputs], and `counts`, [offsets], in spconv's layout."""
        tensors = describe_operands({}, {"lists": lists, "counts": counts})
        with self._borrow() as pairs:
            context._call("ts_pairs_export", pairs, *tensors)

    def _describe(self) -> None:
        info = abi.PairsInfo()
        check(load().ts_pairs_describe(self._handle, info))
        self.inputs, self.outputs, self.offsets = info.inputs, info.outputs, info.offsets
        self.count, self.bytes = info.pairs, info.bytes


def _axes(rows: abi.Tensor | None, *, other_columns: int) -> int:
    """Zero for an array that the library will refuse, naming its shape."""
    axes = rows.shape[1] - other_columns if rows and rows.rank == 2 else 0
    return axes if 1 <= axes <= abi.MAX_SPARSE_AXES else 0
