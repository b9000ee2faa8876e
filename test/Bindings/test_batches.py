"""Moving nested batches."""

import collections
import dataclasses
import gc
import subprocess
import sys

import numpy as np
import pytest
import torch

import ballast

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Sample:
    depth: torch.Tensor
    path: str


def test_structure_and_cast():
    images = torch.rand(2, 3, 4, generator=torch.Generator().manual_seed(0)).permute(2, 0, 1)
    names = np.array(["a", "b"])
    batch = {
        "images": images,
        7: [Pair(torch.arange(3), np.arange(4.0)[::-1]), (None, "text", torch.empty(0))],
        "sample": Sample(images, "a.png"),
        "wrapped": collections.UserDict(mask=images > 0.5),
        "ordered": collections.OrderedDict(names=names, size=images.shape),
    }
    moved = ballast.Store().move(batch, torch.bfloat16)

    assert list(moved) == list(batch)
    assert [type(item) for item in moved.values()] == [type(item) for item in batch.values()]
    assert moved["images"].is_contiguous()
    assert torch.equal(moved["images"], images.bfloat16())
    pair, rest = moved[7]
    assert (pair.left.dtype, pair.left.tolist()) == (torch.int64, [0, 1, 2])
    assert (pair.right.dtype.name, pair.right.tolist()) == ("bfloat16", [3, 2, 1, 0])
    assert (rest[:2], rest[2].dtype) == ((None, "text"), torch.bfloat16)
    assert (moved["sample"].depth.dtype, moved["sample"].path) == (torch.bfloat16, "a.png")
    assert torch.equal(moved["wrapped"]["mask"], images > 0.5)
    assert moved["wrapped"]["mask"] is not batch["wrapped"]["mask"]
    assert moved["ordered"]["names"] is names
    assert batch["sample"].depth is images


def test_buffers_are_reused_but_never_while_in_use():
    store = ballast.Store()
    addresses = set()
    for _ in range(10):
        moved = store.move({"x": torch.ones(1000)})
        addresses.add(moved["x"].data_ptr())
    assert len(addresses) == 2

    kept = [store.move([torch.full([1000], step)])[0][::2] for step in range(100)]
    del store, moved
    gc.collect()
    assert [tensor.unique().item() for tensor in kept] == list(range(100))


def test_errors_name_the_position():
    store = ballast.Store()
    with pytest.raises(ballast.Error, match=r"batch\['x'\]\[1\]: a meta tensor"):
        store.move({"x": [torch.ones(1), torch.empty(1, device="meta")]})
    with pytest.raises(ballast.Error, match="int32, which is not a float type"):
        store.move([], torch.int32)
    with pytest.raises(ballast.Error, match=r"batch\[0\]: Ballast has no element type"):
        store.move([np.ones(1, np.longdouble)])
    loop = []
    loop.append(loop)
    with pytest.raises(ballast.Error, match="contains itself"):
        store.move(loop)


def test_a_loader_thread_does_not_spoil_the_exit():
    program = """
import threading, numpy, ballast
store, started = ballast.Store(), threading.Event()
def load():
    while True:
        store.move([numpy.ones(1 << 18)], "float16")
        started.set()
threading.Thread(target=load, daemon=True).start()
assert started.wait(60)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
