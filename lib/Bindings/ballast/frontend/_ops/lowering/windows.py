"""Records max pooling and interpolation, whose stock lowerings treat NaN differently from eager.

Each function takes the sizes of the result's spatial dimensions, and then the op's arguments. It
calls simpler ops, mostly along one dimension after another, starting with the last.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table

from ballast.frontend._ir.recorder import Op, Tensor, aten
from ballast.frontend._ops.elements import HALVES
from ballast.frontend._source import UnsupportedError

_FAR = torch.iinfo(torch.int64).max


def _take_maxima(x: Tensor, windows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Gives the maximum of each window, and the position of that maximum in the pooled plane.

    `windows` has one tensor for each pooled dimension, with a row of positions for each window.
    Among equal candidates, eager takes the last NaN, or else the first of the greatest elements.
    """
    plane = x.shape[-len(windows) :]
    places = torch.arange(plane.numel()).view(plane)
    for dim, positions in zip(range(-1, -len(windows) - 1, -1), windows[::-1], strict=True):
        values, places = (
            each.index_select(dim, positions.flatten()).unflatten(dim, positions.shape)
            for each in (x, places)
        )
        x = values.amax(dim)
        first = torch.where(values == x.unsqueeze(dim), places, _FAR).amin(dim)
        places = torch.where(x.isnan(), torch.where(values.isnan(), places, -1).amax(dim), first)
    return x, places


def _max_pool(
    sizes: Sequence[int],
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    windows, lists = [], (kernel_size, stride or kernel_size, padding, dilation)
    for at, (old, size) in enumerate(zip(x.shape[-len(sizes) :], sizes, strict=True)):
        width, step, margin, gap = (each[at % len(each)] for each in lists)
        positions = (torch.arange(size) * step - margin)[:, None] + torch.arange(width) * gap
        is_inside = (positions >= 0) & (positions < old)
        # Repeating a position does not change a maximum, so the window's last real position stands
        # in for the padding.
        last_inside = torch.where(is_inside, positions, -1).amax(1, True)
        windows.append(torch.where(is_inside, positions, last_inside))
    return _take_maxima(x, windows)


def _adaptive_max_pool(sizes: Sequence[int], x: Tensor, _: Any) -> tuple[Tensor, Tensor]:
    windows = []
    for old, new in zip(x.shape[-len(sizes) :], sizes, strict=True):
        window = torch.arange(new)[:, None]
        first, last = window * old // new, ((window + 1) * old - 1) // new
        windows.append(torch.minimum(first + torch.arange(old // new + 2), last))
    return _take_maxima(x, windows)


def _require_floats(_: Any, x: Tensor, *args: Any) -> Tensor:
    if not x.is_floating_point():
        raise UnsupportedError("eager rounds integers in a way of its own; convert them to floats")
    return NotImplemented


def _interpolate(
    sizes: Sequence[int], x: Tensor, _: Any, align_corners: bool, *scales: float | None
) -> Tensor:
    _require_floats(sizes, x)
    if list(x.shape[2:]) == list(sizes):
        return x
    x = x.float() if x.dtype in HALVES else x
    for at, new in reversed(list(enumerate(sizes))):
        dim, scale = at + 2, scales[at] if at < len(scales) else None
        old, position = x.shape[dim], torch.arange(new, dtype=x.dtype)
        if new != old and align_corners:
            position = position * ((old - 1) / max(new - 1, 1))
        elif new != old:
            position = ((position + 0.5) * (1 / scale if scale else old / new) - 0.5).relu()
        low = position.long().clamp(max=old - 1)
        high = (low + 1).clamp(max=old - 1) if new != old else low
        weight = (position - low).clamp(0, 1).view([new, *[1] * (len(sizes) - 1 - at)])
        x = x.index_select(dim, low) * (1 - weight) + x.index_select(dim, high) * weight
    return x


def _sample_grid(_: Any, x: Tensor, grid: Tensor, *modes: Any) -> Tensor:
    """Records `grid_sampler_2d` through PyTorch's decomposition.

    That pads with zero times the first pixel, which is NaN unless the pixel is finite. So such a
    pixel is sampled as zero, and added back wherever it has any weight.
    """
    sample = decomposition_table[aten.grid_sampler_2d.default]
    is_first = torch.arange(x.shape[2] * x.shape[3]).view(x.shape[2:]) == 0
    is_odd = is_first & ~x.isfinite()
    weight = sample(is_first.to(x.dtype).expand(len(x), 1, -1, -1), grid, *modes)
    first = torch.where(is_odd, x, 0)[..., :1, :1]
    rest = sample(torch.where(is_odd, 0, x), grid, *modes)
    return torch.where(weight == 0, rest, rest + weight * first)


# For each op: its function, and its number of spatial dimensions.
WINDOWS: dict[Op, tuple[Callable[..., Any], int]] = {
    aten.max_pool2d_with_indices.default: (_max_pool, 2),
    aten.max_pool3d_with_indices.default: (_max_pool, 3),
    aten.adaptive_max_pool2d.default: (_adaptive_max_pool, 2),
    aten.adaptive_max_pool3d.default: (_adaptive_max_pool, 3),
    aten.upsample_linear1d.default: (_interpolate, 1),
    aten.upsample_bilinear2d.default: (_interpolate, 2),
    aten.upsample_trilinear3d.default: (_interpolate, 3),
    aten.grid_sampler_2d.default: (_sample_grid, 2),
    aten.upsample_bicubic2d.default: (_require_floats, 2),
}
