"""One stage of a sharded run, under torchrun or alone: `sharded_run.py FOLDER STAGE`.

Each stage loads what the one before it saved, trains, and saves. The oracle is PyTorch: a stage
also writes its `full_tensor()`s with `torch.save`, and the next compares what it has loaded.
"""

import collections
import copy
import math
import os
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
from runs import assert_same, drift, size_of
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._pytree import tree_map_only

import ballast
from ballast import TensorBackuper

FOLDER, STAGE = Path(sys.argv[1]), int(sys.argv[2])
RANK, COUNT = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def whole(state):
    return copy.deepcopy(tree_map_only(DTensor, DTensor.full_tensor, state))


def seed_inputs():
    """Ranks that split a layer need the same inputs."""
    torch.manual_seed(100 * STAGE + RANK // {1: 1, 2: 1, 3: 3, 4: 2}[COUNT])


def make_run():
    torch.manual_seed(STAGE)
    model = torch.nn.Sequential(
        torch.nn.Linear(7, 24),
        torch.nn.ReLU(),
        torch.nn.Linear(24, 8),
        torch.nn.Linear(8, 5),
        torch.nn.BatchNorm1d(5),
        torch.nn.Dropout(0.2),
        # No number of ranks divides these, and one leaves ranks with nothing.
        torch.nn.Linear(5, 1),
    )
    if COUNT > 1:
        shape = (2, 2) if COUNT == 4 else (COUNT, 1) if COUNT == 2 else (1, COUNT)
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
        if COUNT > 2:
            plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
            parallelize_module(model, mesh["tensor"], plan)
        fully_shard(model, mesh=mesh["data"])
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    seed_inputs()
    return {"model": model, "optimizer": optimizer, "rng": torch.default_generator, "step": 0}


def step(run, factor=1.0):
    (run["model"](torch.randn(4, 7)) * factor).square().mean().backward()
    run["optimizer"].step()
    run["optimizer"].zero_grad()
    run["step"] += 1


def state_of(run):
    state = whole({key: dict(run[key].state_dict()) for key in ("model", "optimizer")})
    return state | {"step": run["step"], "rng": torch.get_rng_state()}


def resume(run, tags):
    fresh = torch.get_rng_state()
    tags.load(FOLDER / f"run{STAGE - 1}")
    own = FOLDER / f"expected{STAGE - 1}-{RANK}.pt"
    expected = torch.load(own if own.exists() else FOLDER / f"expected{STAGE - 1}-0.pt")
    if not own.exists():
        expected["live"]["rng"] = expected["good"]["rng"] = fresh
    assert_same(state_of(run), expected["live"])
    tags.backup("live")
    torch.rand(1)
    run["added"] = 1
    tags.restore("good")
    assert "added" not in run
    assert_same(state_of(run), expected["good"])
    tags.restore("ref")
    assert_same(state_of(run)["model"], expected["ref"])
    tags.restore("oldest")
    seed_inputs()
    step(run)
    assert run["step"] == 2
    tags.restore("live")
    tags.drop("live")
    seed_inputs()


def check_run():
    run = make_run()
    tags = TensorBackuper.of(run)
    if STAGE:
        resume(run, tags)
    else:
        # This tag passes through every world size.
        step(run)
        tags.backup("oldest")
    tags.backup("ref", only="model")
    expected = {"ref": state_of(run)["model"]}
    tags.backup("good")
    before = state_of(run)
    step(run, math.nan)
    tags.restore("good")
    assert_same(state_of(run), before)
    step(run)
    tags.backup("good")
    expected["good"] = state_of(run)
    step(run)
    expected["live"] = state_of(run)
    saving = tags.save_in_background(FOLDER / f"run{STAGE}")
    step(run)
    saving.result()
    torch.save(expected, FOLDER / f"expected{STAGE}-{RANK}.pt")
    if RANK == 0:
        found = safetensors.torch.load_file(FOLDER / f"run{STAGE}/model.safetensors")
        weights = expected["live"]["model"]
        assert_same({name: found.pop(name) for name in weights}, weights)
        assert not found

    # As many ranks go on with the same bits.
    after, run = state_of(run), make_run()
    TensorBackuper.of(run).load(FOLDER / f"run{STAGE}")
    step(run)
    assert_same(state_of(run), after)


def check_deltas():
    """Tags stay small whichever way the tensors are split, and no rank receives a whole one."""
    generator = torch.Generator().manual_seed(0)
    line = init_device_mesh("cpu", (COUNT,))
    layouts = [(line, [x]) for x in (Shard(0), Shard(1), Shard(2), Replicate())]
    if COUNT == 4:
        square = dist.DeviceMesh("cpu", [[3, 1], [2, 0]])
        pairs = [
            [Shard(1), Shard(0)],
            [Replicate(), Shard(1)],
            [Shard(0), _StridedShard(0, split_factor=3)],
        ]
        layouts += [(square, each) for each in pairs]
    values = {"ref": [torch.randn(13, 97, 211, generator=generator).bfloat16() for _ in layouts]}
    for tag, last, share in (("old", "ref", 0.1), ("live", "old", 0.01)):
        values[tag] = [x.clone() for x in values[last]]
        drift(values[tag], share, generator)

    def distribute(tensors, layouts):
        pairs = enumerate(zip(tensors, layouts, strict=True))
        return {
            str(n): distribute_tensor(x.clone(), *how, src_data_rank=None) for n, (x, how) in pairs
        }

    live = {}
    tags = TensorBackuper.create(live.items)
    for tag, tensors in values.items():
        live.update(distribute(tensors, layouts))
        tags.backup(tag)
    tags.save(folder := FOLDER / f"deltas{STAGE}", max_shard_bytes=1_000_000)
    assert size_of(folder) < 1.15 * sum(x.nbytes for x in values["ref"])

    live.update(distribute(map(torch.zeros_like, values["ref"]), layouts[::-1]))
    (tags := TensorBackuper.create(live.items)).load(folder)
    for tag, tensors in values.items():
        assert_same(list(ballast.open_checkpoint(folder).tags[tag].torch().values()), tensors)
        tags.restore(tag)
        expected = distribute(tensors, layouts[::-1])
        assert_same(*tree_map_only(DTensor, DTensor.to_local, (live, expected)))


def check_what_differs():
    path = FOLDER / "positions.safetensors"
    sharded = distribute_tensor(torch.arange(7), init_device_mesh("cpu", (COUNT,)), [Shard(0)])
    state = {"position": {"at": RANK, "seen": torch.arange(RANK + 1)}, "sharded": sharded}
    if COUNT == 2:
        ballast.save_in_background(state, path).result()
        assert ballast.open_checkpoint(path).state(1)["position"]["seen"].tolist() == [0, 1]
        state["position"] = None
        TensorBackuper.of(state).load(path)
        assert state["position"]["at"] == len(state["position"]["seen"]) - 1 == RANK
    else:
        with pytest.raises(ballast.Error, match="'position' differs between the 2 ranks"):
            TensorBackuper.of(state).load(path)
        sharded.zero_()
        TensorBackuper.of(state).load(path, rank=1)
        assert (state["position"]["at"], sharded.full_tensor().tolist()) == (1, [*range(7)])


def check_replicas_that_differ():
    mesh = init_device_mesh("cpu", (2, 2))
    local = torch.tensor([RANK % 2, 7 * (RANK == 3)])
    state = {"w": DTensor.from_local(local.clone(), mesh, [Replicate(), Shard(0)])}
    tags = TensorBackuper.of(state)
    tags.save(path := FOLDER / "replicas")
    state["w"].zero_()
    tags.load(path)
    assert_same(state["w"].to_local(), local)
    opened = ballast.open_checkpoint(path)
    assert [opened.state(x)["w"].tolist() for x in (0, 3)] == [[0, 0, 1, 0], [0, 0, 1, 7]]


def check_stages():
    """Two pipeline stages under FSDP2, whose optimizers have the same names for other tensors."""
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("stage", "data"))["data"]

    def make(stages):
        layers = {f"layer{x}": torch.nn.Linear(7, 3 + x) for x in stages}
        return torch.nn.Sequential(collections.OrderedDict(layers))

    def make_stage():
        model = fully_shard(make([RANK // 2]), mesh=mesh)
        return {"model": model, "optimizer": torch.optim.AdamW(model.parameters()), "step": 0}

    step(run := make_stage())
    TensorBackuper.of(run).save(path := FOLDER / "stages")
    TensorBackuper.of(resumed := make_stage()).load(path)
    assert_same(state_of(resumed), state_of(run))

    tags = TensorBackuper.of({"model": (model := make([0, 1]))})
    tags.load(path, only="model", no_dist=True)
    own = whole(run["model"].state_dict())
    assert_same([model.state_dict()[name] for name in own], list(own.values()))

    tags = TensorBackuper.of(
        {"model": (model := make([0])), "step": 0}
        | {"optimizer": torch.optim.AdamW(model.parameters())}
    )
    tags.load(path, rank=0, no_dist=True)
    with pytest.raises(ballast.Error, match="would lose"):
        tags.save(path, no_dist=True)


def check_state_that_is_sharded_otherwise():
    def make():
        model = fully_shard(torch.nn.Linear(3, 4), mesh=init_device_mesh("cpu", (COUNT,)))
        return {"model": model, "optimizer": torch.optim.SGD(model.parameters()), "average": None}

    run, path = make(), FOLDER / "otherwise"
    weight = run["model"].weight.detach()
    run["optimizer"].state[run["model"].weight]["plain"] = weight.full_tensor() + RANK
    run["average"] = weight[:, :2].clone()
    TensorBackuper.of(run).save(path)
    TensorBackuper.of(other := make()).load(path)
    assert_same(other["optimizer"].state_dict(), run["optimizer"].state_dict())
    assert_same(other["average"].to_local(), run["average"].to_local())

    ballast.save(run["model"].state_dict(), path)
    TensorBackuper.of({"model": (model := make()["model"])}).load(path)
    assert_same(model.weight.detach().to_local(), weight.to_local())


def check_failures():
    """One rank's error reaches all, leaves the old checkpoint, and the ranks in step."""
    path, mesh = FOLDER / f"failures{STAGE}", init_device_mesh("cpu", (COUNT,))
    state = {"w": torch.ones(2), "note": [0]}
    tags = TensorBackuper.of(state)
    tags.save(path)
    state["note"] = [print if RANK == 1 else 1]
    with pytest.raises((TypeError, ballast.Error), match="needs a pickle"):
        tags.save_in_background(path).result()
    state["note"] = [1]
    state["w"] = DTensor.from_local(torch.ones(2), mesh, [Partial()])
    with pytest.raises(ballast.Error, match="redistribute it first"):
        tags.save(path)
    with pytest.raises((TypeError, ballast.Error), match="needs a pickle"):
        ballast.save(
            {"note": print if RANK == 1 else 1, "w": state["w"].redistribute(mesh, [Shard(0)])},
            path,
        )
    state["w"] = torch.ones(2)
    with pytest.raises(ballast.Error, match="have to give one path"):
        tags.save(FOLDER / f"own{RANK}")
    with pytest.raises(ballast.Error, match="No such file"):
        tags.load(path / "absent" if RANK == 1 else path)
    assert state["note"] == [1]
    if RANK == 1:
        tags.backup("own")
    with pytest.raises(ballast.Error, match="only one of ranks 0 and 1 has the tag 'own'"):
        tags.save(path)
    tags.load(path)
    assert state["note"] == [0]
    if RANK == 1:
        tags.save(FOLDER / f"alone{STAGE}", no_dist=True)
        tags.drop("own")
    return tags.save_in_background(path)


if COUNT > 1:
    dist.init_process_group("gloo")
check_run()
if COUNT > 1:
    check_deltas()
    check_what_differs()
    if COUNT == 4:
        check_replicas_that_differ()
        check_stages()
    if COUNT == 2:
        check_state_that_is_sharded_otherwise()
    last = check_failures()
    dist.destroy_process_group()
    last.result()
