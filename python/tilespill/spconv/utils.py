"""Gathers points into voxels. It is plain PyTorch, so a data loader's workers can use it."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilespill.errors import ArgumentError
from tilespill.spconv._arguments import axis_count, integer
from tilespill.spconv._rows import group

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel:
    """Points are [N, num_point_features] and begin with x, y, z; indices come out as z, y, x.

    Voxels are in the order of their first points, and each keeps its first points. No memory
    depends on the size of the grid.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = "cpu",
    ) -> None:
        self.ndim = axis_count("the length of vsize_xyz", len(vsize_xyz))
        if len(coors_range_xyz) != 2 * self.ndim:
            raise ArgumentError(
                f"coors_range_xyz is {list(coors_range_xyz)}; give {self.ndim} lower bounds, and "
                f"then {self.ndim} upper ones"
            )
        size = torch.tensor([float(each) for each in vsize_xyz], dtype=torch.float32).flip(0)
        bounds = torch.tensor([float(each) for each in coors_range_xyz], dtype=torch.float32)
        low, high = bounds.view(2, -1).flip(1)
        cells = ((high - low) / size).tolist()
        if not (size > 0).all() or not all(0.5 <= each < 2**31 - 1 for each in cells):
            raise ArgumentError(
                f"vsize_xyz is {list(vsize_xyz)} and coors_range_xyz is {list(coors_range_xyz)}; "
                "give sizes above zero, and a range of 1 to 2^31 - 1 voxels on each axis"
            )
        # These three go z, y, x.
        self.vsize: list[float] = size.tolist()
        self.coors_range: list[float] = low.tolist() + high.tolist()
        self.grid_size = [math.floor(each + 0.5) for each in cells]
        self.num_point_features = integer("num_point_features", num_point_features, least=self.ndim)
        self.max_num_voxels = integer("max_num_voxels", max_num_voxels, least=1)
        self.max_num_points_per_voxel = integer(
            "max_num_points_per_voxel", max_num_points_per_voxel, least=1
        )
        self.device = torch.device(device)

    def __call__(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        """The voxels' points, their indices and their counts, and each point's voxel or -1.

        A voxel's empty places are zero, or with `empty_mean` the mean of its points. The results
        are on the device of `pc`.
        """
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features or not pc.is_floating_point():
            raise ArgumentError(
                f"pc has shape {list(pc.shape)} and type {pc.dtype}, but must be floats of shape "
                f"[points, {self.num_point_features}], as num_point_features says"
            )
        pc = pc.detach().to(torch.promote_types(pc.dtype, torch.float32))
        low, size = pc.new_tensor(self.coors_range[: self.ndim]), pc.new_tensor(self.vsize)
        cells = ((pc[:, : self.ndim].flip(1) - low) / size).floor()
        inside = ((cells >= 0) & (cells < pc.new_tensor(self.grid_size))).all(1).nonzero()[:, 0]
        cells = cells[inside].int()
        firsts, rows = group(cells)
        firsts, fits = firsts[: self.max_num_voxels], rows < self.max_num_voxels
        points, rows = inside[fits], rows[fits]
        voxel_ids = torch.full((len(pc),), -1, device=pc.device).index_copy(0, points, rows)
        voxels, counts = self._fill(pc[points].float(), rows, len(firsts), empty_mean)
        return voxels, cells[firsts], counts.int(), voxel_ids

    def _fill(
        self, points: torch.Tensor, rows: torch.Tensor, count: int, empty_mean: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        most = self.max_num_points_per_voxel
        counts = torch.bincount(rows, minlength=count)
        rows, order = rows.sort(stable=True)
        places = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
        kept, counts = places < most, counts.clamp(max=most)
        voxels = points.new_zeros(count, most, points.shape[1])
        voxels[rows[kept], places[kept]] = points[order[kept]]
        if empty_mean:
            empty = torch.arange(most, device=rows.device) >= counts[:, None]
            means = voxels.sum(1, keepdim=True) / counts[:, None, None]
            voxels = torch.where(empty[..., None], means, voxels)
        return voxels, counts


def gather_features_by_pc_voxel_id(
    seg_res_features: torch.Tensor, pc_voxel_id: torch.Tensor, invalid_value: float = 0
) -> torch.Tensor:
    """Each point's row of the voxels' features, or `invalid_value` for a point with no voxel."""
    x, rows = seg_res_features, pc_voxel_id.to(seg_res_features.device)
    result = torch.full((len(rows), *x.shape[1:]), invalid_value, dtype=x.dtype, device=x.device)
    result[rows >= 0] = x[rows[rows >= 0]]
    return result
