"""TensorBackuper with GPUs and under torchrun, which runs this file as its script."""

import subprocess
import sys

import pytest
import torch

import ballast
from ballast import TensorBackuper, backuper_memory, backuper_source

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
    assert backuper.get("t")["dense0"].is_pinned()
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


@pytest.mark.parametrize("all_streams", [True, False])
def test_waits_on_a_stand_in_for_gpus(monkeypatch, all_streams):
    """Host tensors pose as those of two GPUs, whose copies happen only when they are waited for.
    This checks the order of the backuper's calls, and nothing about CUDA."""
    tensors = {"0": torch.zeros(4), "1": torch.zeros(8)[::2], "host": torch.zeros(4)}
    queue, waits = [], set()
    real_copy, real_init = torch.Tensor.copy_, backuper_source.Live.__init__
    real_block = backuper_memory.Block.__init__

    def pose(live, name, tensor):
        real_init(live, name, tensor)
        if name != "host":
            live.is_on_host = False
            live.place = (torch.device("cuda", int(name)), *live.place[1:])

    def allocate(block, nbytes, is_pinned):
        real_block(block, nbytes, False)
        block.is_pinned = is_pinned

    def copy(target, source, non_blocking):
        if non_blocking:
            queue.append((target, source))
        else:
            real_copy(target, source)

    def wait(kind, device):
        waits.add((kind, device.index))
        with torch.inference_mode():
            while queue:
                real_copy(*queue.pop(0))

    class Stream:
        def __init__(self, device):
            self.synchronize = lambda: wait("stream", device)

    monkeypatch.setattr(backuper_source.Live, "__init__", pose)
    monkeypatch.setattr(backuper_memory.Block, "__init__", allocate)
    monkeypatch.setattr(torch.Tensor, "copy_", copy)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: wait("device", device))
    monkeypatch.setattr(torch.cuda, "current_stream", Stream)

    def write_late(value):
        queue.extend((tensor, torch.tensor(value)) for tensor in tensors.values())

    backuper = TensorBackuper.create(tensors.items, None, all_streams=all_streams)
    hashes = TensorBackuper.create(tensors.items, "t", all_streams=all_streams)
    write_late(1)
    backuper.backup("t")
    assert all(tensor.tolist() == [1] * 4 for tensor in backuper.get("t").values())
    hashes.backup("t")
    write_late(0)
    with pytest.raises(ballast.Error, match="'0' and 2 more have changed"):
        hashes.restore("t")
    write_late(2)
    backuper.restore("t")
    assert not queue
    assert all(tensor.tolist() == [1] * 4 for tensor in tensors.values())
    hashes.restore("t")
    assert waits == {("device" if all_streams else "stream", index) for index in (0, 1)}


def test_dtensors_under_torchrun(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launch, *meeting, __file__], capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("rank is done") == 2


def run_rank():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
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
    with pytest.raises(ballast.Error, match=r"'columns' is a shard of \[8, 2\]"):
        backuper.restore("ref")
    after = model(inputs).sum()
    assert after == before
    torch.distributed.destroy_process_group()
    print("rank is done")


if __name__ == "__main__":
    run_rank()
