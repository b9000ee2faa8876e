"""TensorBackuper with GPUs, and under torchrun, which runs this file as its script."""

import gc
import subprocess
import sys

import pytest
import torch

import ballast
from ballast import TensorBackuper

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def mixed_tensors():
    tensors = {"host": torch.rand(1000), "pinned": torch.rand(1000).pin_memory()}
    for device in range(torch.cuda.device_count()):
        tensors[f"dense{device}"] = torch.rand(300, 500, device=device).t()
        tensors[f"stepped{device}"] = torch.rand(300, 500, device=device)[:, ::2]
    return tensors


@needs_gpu
def test_host_and_gpu_tensors():
    tensors = mixed_tensors()
    original = {name: tensor.cpu().clone() for name, tensor in tensors.items()}
    backuper = TensorBackuper.create(tensors.items, None)
    hashes = TensorBackuper.create(tensors.items, "t")
    backuper.backup("t")
    hashes.backup("t")
    assert backuper.get("t", read_only=True)["dense0"].is_pinned()
    for tensor in tensors.values():
        tensor.zero_()
    with pytest.raises(ballast.Error, match="changed"):
        hashes.restore("t")
    tensors["host"], tensors["dense0"] = tensors["host"].cuda(), tensors["dense0"].cpu()
    backuper.restore("t")
    hashes.restore("t")
    assert all(torch.equal(tensors[name].cpu(), original[name]) for name in tensors)


@needs_gpu
def test_work_on_other_streams_comes_first():
    weights = {str(at): torch.zeros(1000, device=at) for at in range(torch.cuda.device_count())}
    backuper = TensorBackuper.create(weights.items, None)
    backuper.backup("t")

    def write_late(value):
        for weight in weights.values():
            with torch.cuda.device(weight.device), torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(200_000_000)
                weight.fill_(value)

    write_late(1)
    backuper.backup("t")
    assert all(tensor.all() for tensor in backuper.get("t").values())
    write_late(0)
    backuper.restore("t")
    for weight in weights.values():
        assert torch.cuda.current_stream(weight.device).query()
        torch.cuda.synchronize(weight.device)
        assert weight.all()


def test_dtensors_under_torchrun(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launch, *meeting, __file__], capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("rank is done") == 2


def check_dtensors(mesh):
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

    torch.manual_seed(0)
    # The shards are uneven, and one of the last layer's is empty.
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Linear(3, 1))
    grid = torch.rand(4, 4)
    original = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    original |= {"columns": grid.clone(), "gathered": grid.clone()}
    fully_shard(model, mesh=mesh)
    columns = distribute_tensor(grid, mesh, [Shard(1)])
    extra = {
        "columns": columns,
        "gathered": columns.redistribute(mesh, [Replicate()], async_op=True),
    }

    def source():
        return [*model.named_parameters(), *extra.items()]

    def is_original(tensors):
        return [torch.equal(tensor.full_tensor(), original[name]) for name, tensor in tensors]

    backuper, hashes = TensorBackuper.create(source, None), TensorBackuper.create(source, "ref")
    backuper.backup("ref")
    hashes.backup("ref")
    inputs = torch.ones(2, 4)
    before = model(inputs).sum()
    before.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= weight.grad
        for tensor in extra.values():
            tensor.zero_()
    assert not any(is_original(source()))
    with pytest.raises(ballast.Error, match="changed"):
        hashes.restore("ref")

    version = columns._version
    backuper.restore("ref")
    assert columns._version > version
    assert all(is_original(source()))
    assert all(is_original(hashes.get("ref").items()))
    saved = backuper.get("ref")
    assert isinstance(saved["columns"], DTensor)
    assert all(is_original(saved.items()))
    assert saved["columns"].to_local().data_ptr() == (
        backuper.get("ref")["columns"].to_local().data_ptr()
    )

    # The local shape is as before.
    extra["columns"] = distribute_tensor(torch.rand(8, 2), mesh, [Shard(0)])
    with pytest.raises(ballast.Error, match=r"'columns' is a torch.float32 shard of \[8, 2\]"):
        backuper.restore("ref")
    after = model(inputs).sum()
    assert after == before


def check_wrapper_in_a_dtensor(mesh):
    from test_backuper_sources import Scaled
    from torch.distributed.tensor import DTensor, Shard, distribute_tensor

    spec = distribute_tensor(torch.ones(8), mesh, [Shard(0)])._spec
    local = Scaled(torch.ones(4, dtype=torch.int8), torch.tensor(2.0))
    weight = DTensor(local, spec, requires_grad=False)
    backuper = TensorBackuper.create(lambda: [("w", weight)])
    backuper.backup("t")
    local.payload.zero_()
    backuper.restore("t")
    assert (
        local.value().tolist() == backuper.get("t")["w"]._local_tensor.value().tolist() == [2] * 4
    )


def check_gathered_copies(mesh, make_getter, **options):
    """FSDP2 leaves the root gathered after a forward pass, and its next one reuses the copies."""
    from torch.distributed.fsdp import fully_shard

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
    fully_shard(model[0], mesh=mesh, **options)
    fully_shard(model, mesh=mesh, **options)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    inputs = torch.ones(2, 8)
    evaluate = torch.no_grad()(lambda: model(inputs)[0, 0].item())
    backuper = TensorBackuper.create(make_getter(model))

    ref = evaluate()
    backuper.backup("ref")
    model(inputs).square().mean().backward()
    optimizer.step()
    backuper.backup("actor")
    actor = evaluate()
    assert actor != ref
    for tag, expected in (("ref", ref), ("actor", actor)):
        backuper.restore(tag)
        assert evaluate() == expected
        model.reshard()
        assert evaluate() == expected
    model[0].unshard(async_op=True)
    backuper.restore("ref")
    assert evaluate() == ref
    for tags, expected in ((("ref", "actor"), actor), (("actor", "ref"), ref)):
        backuper.changes(src_tag=tags[0], dst_tag=tags[1]).apply(make_getter(model)())
        assert evaluate() == expected

    with pytest.raises(ballast.Error, match="'row' views a copy that FSDP2 has gathered"):
        TensorBackuper.create(lambda: [("row", model[2].weight[0])]).backup("t")
    model[0].reshard()
    whole = TensorBackuper.create(lambda: [("whole", model[0].weight.full_tensor())])
    whole.backup("t")
    with pytest.raises(ballast.Error, match="'whole' is a temporary copy"):
        whole.restore("t")
    shards = TensorBackuper.create(model.named_parameters)
    shards.backup("t")
    model[2].register_forward_pre_hook(lambda *arguments: shards.restore("t"))
    with pytest.raises(ballast.Error, match="during its FSDP2 module's forward"):
        evaluate()


def run_rank():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy

    def shards(model):
        return dict(model.named_parameters()).items

    def data(model):
        return lambda: ((name, weight.data) for name, weight in model.named_parameters())

    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    check_dtensors(mesh)
    check_wrapper_in_a_dtensor(mesh)
    check_gathered_copies(mesh, lambda model: model.named_parameters)
    check_gathered_copies(mesh, lambda model: model.state_dict)
    check_gathered_copies(mesh, shards, reshard_after_forward=False)
    check_gathered_copies(mesh, data, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16))
    # Gloo's threads abort the process if they still have tensors to release when Python exits.
    torch.distributed.barrier()
    gc.collect()
    torch.distributed.destroy_process_group()
    print("rank is done")


if __name__ == "__main__":
    run_rank()
