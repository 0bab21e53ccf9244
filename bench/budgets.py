"""Turns a total of working memory into tilespill's two budgets."""

from typing import TypeAlias

MIB = 1 << 20

# What a process takes outside both budgets: mostly the code that oneDNN or cuDNN generates.
OUTSIDE_BYTES = 32 * MIB
MOST_DEVICE_BYTES = 256 * MIB

Budgets: TypeAlias = tuple[int | None, int | None]  # The device's and the host's.


def split(total_bytes: int, device: str) -> Budgets:
    usable = max(total_bytes - OUTSIDE_BYTES, total_bytes // 2, 4)
    if device == "cuda":
        return usable, None  # Working memory is the GPU's alone.
    device_bytes = min(MOST_DEVICE_BYTES, usable // 4)
    return device_bytes, usable - device_bytes
