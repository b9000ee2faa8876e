"""Makes *patterns*: meta tensors with the wrapping and the shape that this rank's share will have.

A file has whole tensors, and says nothing of the mesh that loads it. Where the run has a fitting
tensor of the same name, that is the pattern. Other state, such as Adam's moments in a fresh run,
follows a tensor that is *like* it, such as its parameter.
"""

from collections.abc import Callable
from typing import Any

import torch

from ballast import _nested, _ranks, _wrappers
from ballast._error import Error
from ballast._manifest import Leaf
from ballast._reading import TensorInfo

# Gives the description in the files of a tensor or of a wrapper's part, or fails.
Find = Callable[[str], TensorInfo]


def _make_plain(name: str, info: TensorInfo, shape: tuple[int, ...], leaf: Leaf) -> torch.Tensor:
    if not hasattr(torch, info.dtype):
        raise Error(f"tensor {name!r} is {info.dtype}, which PyTorch lacks")
    dtype = getattr(torch, info.dtype)
    return torch.empty_strided(shape, leaf.strides_for(shape), dtype=dtype, device="meta")


def _make_wrapper(name: str, form: Any, make_part: Callable[[str], torch.Tensor]) -> Any:
    """`form` is from `Wrapping.describe`."""
    kind = _nested.find_class(form["class"], lambda x: hasattr(x, "__tensor_unflatten__"))
    attributes = dict(form["others"])
    for attribute, inner in form["inner"].items():
        part = f"{name}.{attribute}"
        attributes[attribute] = _make_wrapper(part, inner, make_part) if inner else make_part(part)
    return kind.__tensor_unflatten__(attributes, form["context"], form["shape"], form["strides"])


def _choose_placements(shape: tuple[int, ...], like: Any, split: list[int] | None) -> Any:
    from torch.distributed.tensor import Replicate, Shard

    if like.shape == shape:
        return like.placements
    if not split or len(split) != like.device_mesh.ndim or max(split) >= len(shape):
        return [Replicate()] * like.device_mesh.ndim
    return [Replicate() if dim < 0 else Shard(dim) for dim in split]


def make_pattern(name: str, find: Find, like: Any, leaf: Leaf) -> torch.Tensor:
    """The result is on the mesh of `like`, if that has one."""
    whole, form = (
        _nested.put_together(leaf.wrapper, {}) if leaf.wrapper else (find(name).shape, None)
    )
    shape = whole = tuple(whole)
    is_count = not whole and (leaf.split is None or name.endswith(".step"))
    if is_sharded := _wrappers.is_dtensor(like) and not is_count:
        placements = _choose_placements(whole, like, leaf.split)
        shape = _ranks.shape_of(_ranks.select(name, whole, like.device_mesh, placements))

    def make_part(part: str) -> torch.Tensor:
        info = find(part)
        own = shape if info.shape == whole else info.shape
        return _make_plain(part, info, own, Leaf("tensor", "") if form else leaf)

    if form is None:
        local = make_part(name)
    elif tuple(form["shape"]) == shape:
        local = _make_wrapper(name, form, make_part)
    else:
        raise Error(f"tensor {name!r} is a {form['class']}, which loads only in its old sharding")
    if not is_sharded:
        return local
    strides = leaf.strides_for(whole)
    return type(like).from_local(
        local, like.device_mesh, placements, shape=torch.Size(whole), stride=strides
    )
