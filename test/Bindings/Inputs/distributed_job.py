"""Saves distributed checkpoints from four gloo ranks into the folder that it is given.

The ranks are forked, so that PyTorch is imported only once. Rank 0 also saves "expected.pt", with
the whole tensors.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

RANKS = 4


def run(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=RANKS)
    line, square = init_device_mesh("cpu", (RANKS,)), init_device_mesh("cpu", (2, 2))
    layouts = {
        "rows": ((10, 3), line, [Shard(0)]),
        "fewer_rows_than_ranks": ((2, 3), line, [Shard(0)]),
        "columns": ((3, 7), line, [Shard(1)]),
        "middle": ((2, 5, 3), line, [Shard(1)]),
        "replicated": ((3, 2), line, [Replicate()]),
        "grid": ((5, 7), square, [Shard(0), Shard(1)]),
        "last_axes": ((2, 3, 5), square, [Shard(2), Shard(1)]),
        "rows_twice": ((7, 2), square, [Shard(0), Shard(0)]),
        "hybrid": ((4, 5), square, [Replicate(), Shard(1)]),
        "large": ((700, 901), square, [Shard(1), Shard(0)]),
    }
    torch.manual_seed(0)
    whole = {name: torch.randn(shape) for name, (shape, _, _) in layouts.items()}
    state = {
        name: distribute_tensor(whole[name], mesh, placements, src_data_rank=None)
        for name, (_, mesh, placements) in layouts.items()
    }
    whole["plain"] = state["plain"] = torch.arange(5)
    state["step"] = 7

    dcp.save(state, checkpoint_id=folder / "usual")
    dcp.async_save(state, checkpoint_id=folder / "async").result()
    dcp.save(state, checkpoint_id=folder / "by_rank", use_collectives=False)
    safetensors = dcp.filesystem.SerializationFormat.SAFETENSORS
    for name, options in {
        "threads": {"thread_count": 3},
        "file_each": {"single_file_per_rank": False},
        "safetensors": {"serialization_format": safetensors},
    }.items():
        writer = dcp.FileSystemWriter(folder / name, sync_files=False, **options)
        dcp.save(state, storage_writer=writer)
    if rank == 0:
        torch.save(whole, folder / "expected.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run, (Path(sys.argv[1]),), RANKS, start_method="fork")
