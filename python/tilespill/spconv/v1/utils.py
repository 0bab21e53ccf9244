"""The voxel generators of spconv 1.x, which take and give NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import torch

from tilespill.errors import ArgumentError
from tilespill.spconv.utils import PointToVoxel

__all__ = ["VoxelGenerator", "VoxelGeneratorV2"]


class _Generator:
    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = True,
    ) -> None:
        self.voxel_size = torch.tensor(voxel_size, dtype=torch.float32).numpy()
        self.point_cloud_range = torch.tensor(point_cloud_range, dtype=torch.float32).numpy()
        self.max_num_points_per_voxel = max_num_points
        self._max_voxels, self._full_mean = max_voxels, full_mean
        grid_size = self._gatherer(len(voxel_size), max_voxels).grid_size
        self.grid_size = torch.tensor(grid_size[::-1]).numpy()

    def _gatherer(self, features: int, max_voxels: int) -> PointToVoxel:
        grid = self.voxel_size.tolist(), self.point_cloud_range.tolist()
        return PointToVoxel(*grid, features, max_voxels, self.max_num_points_per_voxel)

    def _generate(self, points: Any, max_voxels: int | None) -> tuple[Any, ...]:
        gather = self._gatherer(points.shape[-1], max_voxels or self._max_voxels)
        results = gather(torch.from_numpy(points.copy()), empty_mean=self._full_mean)
        return tuple(each.numpy() for each in results)


class VoxelGenerator(_Generator):
    def generate(self, points: Any, max_voxels: int | None = None) -> tuple[Any, ...]:
        """The voxels' points, their indices as z, y, x, and their counts."""
        return self._generate(points, max_voxels)


class VoxelGeneratorV2(_Generator):
    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = False,
        block_filtering: bool = False,
        block_factor: int = 8,
        block_size: int = 3,
        height_threshold: float = 0.1,
        height_high_threshold: float = 2.0,
    ) -> None:
        if block_filtering:
            raise ArgumentError(
                f"block_filtering is {block_filtering}, but must be False; filter the points first"
            )
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels, full_mean)

    def generate(self, points: Any, max_voxels: int | None = None) -> dict[str, Any]:
        voxels, coordinates, counts = self._generate(points, max_voxels)
        filled = torch.arange(voxels.shape[1]).numpy() < counts[:, None]
        return {
            "voxels": voxels,
            "coordinates": coordinates,
            "num_points_per_voxel": counts,
            "voxel_point_mask": filled[..., None].astype(voxels.dtype),
            "voxel_num": len(voxels),
        }
