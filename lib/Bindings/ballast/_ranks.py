"""The ranks of `torch.distributed` that save or load one checkpoint together.

They talk through a gloo group of their own, which PyTorch does not list. So a background save does
not mix its messages with those of training, and outlasts `destroy_process_group`.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from ballast import _files
from ballast._error import Error

# For each dimension, the indices that a rank holds, as rising runs of a first index and a length.
Selection: TypeAlias = list[list[list[int]]]

# The joined ranks of each process group, which is kept so that no other takes its `id`.
_joined: dict[int, tuple[object, "Ranks"]] = {}
os.register_at_fork(after_in_child=_joined.clear)


class Ranks:
    """By default, one process alone."""

    def __init__(self, rank: int = 0, count: int = 1, transport: Any = None) -> None:
        _files.library()
        from ballast import _checkpoint

        def exchange(sends: list[tuple[int, Any]], receives: list[tuple[int, Any]]) -> None:
            torch = sys.modules["torch"]
            started = [
                start([torch.frombuffer(data, dtype=torch.uint8)], peer, 0)
                for start, messages in ((transport.recv, receives), (transport.send, sends))
                for peer, data in messages
            ]
            for each in started:
                each.wait()

        self.rank, self.count = rank, count
        self.native = _checkpoint.Ranks(rank, count, exchange)
        # The background save that is using the ranks.
        self.pending: Future[None] | None = None

    def gather(self, work: Callable[[], Any]) -> list[Any]:
        """Collective. Gives the result of `work` on each rank, through JSON, or fails on all."""
        if self.count == 1:
            return [work()]
        with self.telling_of_failure():
            own = json.dumps({"result": work()})
        answers = [json.loads(text) for text in self.native.gather(own)]
        for rank, answer in enumerate(answers):
            if "error" in answer:
                raise Error(f"{answer['error']}, on rank {rank}")
        return [answer["result"] for answer in answers]

    @contextmanager
    def telling_of_failure(self) -> Iterator[None]:
        """If the body fails, so does the next `gather` of the other ranks, which would wait."""
        try:
            yield
        except Exception as error:
            with suppress(Error):
                self.native.gather(json.dumps({"error": str(error)}))
            raise


def join(process_group: Any = None) -> Ranks:
    """Collective. Returns once the ranks' last save has ended. With no group, there is one rank."""
    distributed = sys.modules.get("torch.distributed")
    if not distributed or not distributed.is_available() or not distributed.is_initialized():
        return Ranks()
    group = distributed.group.WORLD if process_group is None else process_group
    rank, count = distributed.get_rank(group), distributed.get_world_size(group)
    if rank < 0:
        raise Error("this rank is not in process_group")
    if count == 1:
        return Ranks()
    if id(group) not in _joined:
        # A group that is made again after `destroy_process_group` may get the same store.
        store = distributed.distributed_c10d._get_process_group_store(group)
        attempt = store.add(f"ballast/joins/{rank}", 1)
        own = distributed.PrefixStore(f"ballast/{attempt}", store)
        _joined[id(group)] = (
            group,
            Ranks(rank, count, distributed.ProcessGroupGloo(own, rank, count)),
        )
    ranks = _joined[id(group)][1]
    if ranks.pending:
        wait([ranks.pending])
    return ranks


def _chunk(size: int, count: int, index: int) -> tuple[int, int]:
    """The start and the end of a piece of `torch.chunk`, which may leave the last ones empty."""
    step = -(-size // count)
    return min(step * index, size), min(step * (index + 1), size)


def _cut(runs: list[list[int]], start: int, end: int) -> Iterator[list[int]]:
    """The indices at the positions from `start` to `end` among those of `runs`."""
    for first, length in runs:
        if (low := max(start, 0)) < (high := min(end, length)):
            yield [first + low, high - low]
        start, end = start - length, end - length


def select(name: str, shape: tuple[int, ...], mesh: Any, placements: Any) -> Selection:
    """The indices that this rank holds of a `DTensor`."""
    coordinates = mesh.get_coordinate()
    if coordinates is None:
        raise Error(f"tensor {name!r} is on a mesh without this rank; leave it out here")
    selection = [[[0, size]] if size else [] for size in shape]
    for count, index, placement in zip(mesh.shape, coordinates, placements, strict=True):
        if placement.is_replicate():
            continue
        if not hasattr(placement, "dim"):
            raise Error(f"tensor {name!r} is placed as {placement!r}; redistribute it first")
        # FSDP2 on top of tensor parallelism takes its piece from each of several groups.
        runs, groups = selection[placement.dim], getattr(placement, "split_factor", 1)
        size, selection[placement.dim] = sum(length for _, length in runs), []
        for group in range(groups):
            start, end = _chunk(size, groups, group)
            low, high = _chunk(end - start, count, index)
            selection[placement.dim] += _cut(runs, start + low, start + high)
    return selection


def shape_of(selection: Selection) -> tuple[int, ...]:
    return tuple(sum(length for _, length in runs) for runs in selection)


def select_part(name: str, spec: Any, local_shape: tuple[int, ...]) -> Selection:
    """As `select`, for the tensor that a `DTensor` with this spec holds. It checks the shape."""
    selection = select(name, tuple(spec.shape), spec.mesh, spec.placements)
    if shape_of(selection) != local_shape:
        raise Error(
            f"tensor {name!r} has the shape {list(local_shape)} on this rank, but its placements "
            f"{list(spec.placements)} give {list(shape_of(selection))} of {list(spec.shape)}"
        )
    return selection
