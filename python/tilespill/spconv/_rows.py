"""Groups the equal rows of a matrix of integers."""

import torch


def group(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The place of each group's first row, in ascending order, and the group of each row."""
    keys, count = torch.zeros_like(rows[:, 0], dtype=torch.int64), 1
    for column in rows.long().unbind(1) if len(rows) else ():
        least, most = (int(each) for each in column.aminmax())
        if count * (most - least + 1) >= 2**63:
            distinct, keys = keys.unique(return_inverse=True)
            count = len(distinct)
        keys, count = keys * (most - least + 1) + (column - least), count * (most - least + 1)
    distinct, groups = keys.unique(return_inverse=True)
    places = torch.arange(len(rows), device=rows.device)
    firsts = distinct.scatter_reduce(0, groups, places, "amin", include_self=False)
    firsts, order = firsts.sort()
    return firsts, order.argsort()[groups]
