"""Functions along whole axes."""

import math
from typing import Any

import torch

from tilespill._torch.nodes import Node
from tilespill._torch.rules.admission import EXACT_INTEGERS
from tilespill._torch.rules.arithmetic import multiply, reduce, subtract
from tilespill._torch.rules.local import along, elementwise, local
from tilespill._torch.rules.table import Call, Untileable, axes_of, rule


@rule("sum mean")
def total(
    call: Call,
    input: Node,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    axis: Any = None,
    keepdims: bool = False,
) -> Node:
    axes = axes_of(axis if dim is None else dim, input.rank) if input.rank else ()
    return reduce(call.name, input, axes, keepdim or keepdims, call.dtype)


@rule("var std")
def spread(
    call: Call,
    input: Node,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Node:
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    axes, wide = axes_of(dim, input.rank), torch.float32
    count = math.prod(input.shape[axis] for axis in axes)
    count -= unbiased if correction is None else correction  # type: ignore[assignment]
    if count <= 0:
        raise Untileable("it has no degrees of freedom")
    centred = subtract(input, reduce("mean", input, axes, True, wide), wide)
    variance = multiply(
        reduce("sum", multiply(centred, centred, wide), axes, keepdim, wide), 1 / count, wide
    )
    return variance if call.name == "var" else _root_of(call, variance)


def _root_of(call: Call, squares: Node) -> Node:
    """With a gradient of zero at zero, as std and norm have."""

    def root(tile: torch.Tensor) -> torch.Tensor:
        is_zero = tile == 0
        return tile.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)

    return local(call, [tuple(range(squares.rank))], operands=[squares], function=root)


def _over(call: Call, input: Node, dim: Any) -> list[Node]:
    """Each tile holds all of the reduced axes."""
    reduced = axes_of(dim, input.rank)
    keeps = len(call.shape) == input.rank
    if math.prod(input.shape[axis] for axis in reduced) >= EXACT_INTEGERS:
        raise Untileable("the axes that it needs whole are too large for a tile")
    axes = tuple(
        None if axis in reduced else axis if keeps else axis - sum(r < axis for r in reduced)
        for axis in range(input.rank)
    )
    function = call.on_tiles()
    if call.results.container is None:
        return [local(call, [axes], function=function)]
    return [
        local(call, [axes], dtype=each.layout.dtype, function=_picking(function, index))
        for index, each in enumerate(call.results.each)
    ]


def _picking(function: Any, index: int) -> Any:
    return lambda tile: function(tile)[index]


@rule("amax amin logsumexp prod any all nansum nanmean")
@rule("argmax argmin", gives_indices=True)
def reduction(call: Call, input: Node, dim: Any = None, keepdim: bool = False) -> list[Node]:
    return _over(call, input, dim)


@rule("max min", gives_indices=True)
def extreme(call: Call, input: Node, dim: Any = None, keepdim: bool = False) -> Node | list[Node]:
    if not input.dtype.is_floating_point:
        raise Untileable(f"its result is {input.dtype}")
    return elementwise(call) if isinstance(dim, Node) else _over(call, input, dim)


@rule("norm")
def norm(
    call: Call,
    input: Node,
    p: Any = "fro",
    dim: Any = None,
    keepdim: bool = False,
    out: None = None,
    dtype: None = None,
) -> Node | list[Node]:
    if p not in (2, "fro"):
        return _over(call, input, dim)
    axes, wide = axes_of(dim, input.rank), torch.float32
    return _root_of(call, reduce("sum", multiply(input, input, wide), axes, keepdim, wide))


@rule("linalg.vector_norm")
def vector_norm(
    call: Call, x: Node, ord: Any = 2, dim: Any = None, keepdim: bool = False
) -> Node | list[Node]:
    return norm(call, x, ord, dim, keepdim)


@rule("linalg.norm")
def any_norm(
    call: Call, x: Node, ord: Any = None, dim: Any = None, keepdim: bool = False
) -> Node | list[Node]:
    """With two axes, an `ord` of 2 is the largest singular value."""
    return norm(call, x, "fro", dim, keepdim) if ord is None else _over(call, x, dim)


@rule("softmax log_softmax softmin cumsum cumprod logcumsumexp glu")
def scan(call: Call, input: Node, dim: int | None = None, /, *args: Any, **kwargs: Any) -> Node:
    dim = kwargs.get("dim") if dim is None else dim
    if dim is None:
        raise Untileable("its axis is implicit")
    return along(call, axes_of(dim, input.rank))


@rule("F.normalize")
def normalize(
    call: Call, input: Node, p: float = 2, dim: Any = 1, eps: float = 0, out: None = None
) -> Node:
    return along(call, axes_of(dim, input.rank))


@rule("F.local_response_norm")
def across_channels(call: Call, input: Node, /, *args: Any, **kwargs: Any) -> Node:
    return along(call, [1])


@rule("rms_norm")
def rms_norm(
    call: Call, input: Node, normalized_shape: Any, weight: Node | None = None, eps: Any = None
) -> Node:
    first = input.rank - len(normalized_shape)
    axes = [(*range(first), *[None] * len(normalized_shape)), (None,) * len(normalized_shape)]
    # The default epsilon follows the type, which a tile may not have.
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    return local(
        call,
        axes[: 1 + bool(weight)],
        uncut=range(first, input.rank),
        function=lambda x, *weight: torch.rms_norm(x, normalized_shape, *weight, eps=eps),
    )
