"""Checkpoints, against what PyTorch and safetensors read and write."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import ballast

SAMPLES = Path(__file__).parents[1] / "Checkpoint" / "Inputs" / "torch"


def assert_same(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].layout) == (tensor.dtype, tensor.layout), name
        assert actual[name].shape == tensor.shape, name
        assert actual[name].to_dense().tolist() == tensor.to_dense().tolist(), name


def shared_tensors():
    weight, hidden = torch.arange(12.0).view(3, 4), torch.arange(10).bfloat16()
    return {
        "weight": weight,
        "weight_tied": weight,
        "row": weight[1],
        "transposed": weight.t(),
        "low": hidden[:6],
        "high": hidden[4:],
        "expanded": torch.arange(2).expand(3, 2),
        "empty": torch.empty(0, 3),
        "scalar": torch.tensor(True),
        'odd "name"\n': torch.tensor([1j]).conj(),
    }


@pytest.mark.parametrize(
    "write", [torch.save, ballast.save, lambda *args: ballast.save(*args, repeat_ties=True)]
)
@pytest.mark.parametrize("library", ["torch", "numpy"])
def test_ties_and_views_are_kept(tmp_path, write, library):
    write(shared_tensors(), tmp_path / "model")
    checkpoint = ballast.open_checkpoint(tmp_path / "model")
    assert checkpoint.tensors["weight_tied"].tied_to == "weight"
    assert checkpoint.tensors["row"] == ballast.TensorInfo(
        "float32", (4,), True, False, None, "weight"
    )
    (tmp_path / "model").unlink()
    assert_same(checkpoint.torch(), shared_tensors())

    tensors = getattr(checkpoint, library)()
    assert tensors["weight_tied"] is tensors["weight"]
    tensors["row"][2] = tensors["low"][5] = -1
    assert tensors["weight"][1, 2] == tensors["transposed"][2, 1] == tensors["high"][1] == -1
    assert checkpoint.read("row").tolist() == [4, 5, 6, 7]


def test_a_tie_whose_data_differs_is_read_as_it_is(tmp_path):
    weight = torch.zeros(2)
    ballast.save({"a": weight, "b": weight}, tmp_path / "m", repeat_ties=True)
    # Another program changes one, and copies the metadata with its checksums.
    with safetensors.safe_open(tmp_path / "m", "pt") as file:
        metadata = file.metadata()
    safetensors.torch.save_file({"a": weight, "b": weight + 1}, tmp_path / "m", metadata)
    assert_same(
        ballast.open_checkpoint(tmp_path / "m").torch(), safetensors.torch.load_file(tmp_path / "m")
    )


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_tensors(tmp_path):
    dense = torch.tensor([[0.0, 1, 0, 0], [2, 0, 0, 3]])
    tensors = {
        "coo": dense.to_sparse(),
        "repeats": torch.sparse_coo_tensor([[1, 1]], [1.0, 2.0], [3], check_invariants=True),
        "csr": dense.to_sparse_csr(),
        "bsc": dense.to_sparse_bsc((2, 2)),
    }
    for write in (torch.save, ballast.save):
        write(tensors, tmp_path / "m")
        assert_same(ballast.open_checkpoint(tmp_path / "m").torch(), tensors)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_type_of_torch(tmp_path):
    expected = torch.load(SAMPLES / "dtypes.pt")
    expected["part"] = (pairs := torch.arange(6).byte().view(torch.float4_e2m1fn_x2))[2:]
    expected["pairs"] = pairs
    for write in (torch.save, ballast.save):
        write(expected, tmp_path / "m")
        actual = ballast.open_checkpoint(tmp_path / "m").torch()
        for name, tensor in expected.items():
            assert actual[name].dtype == tensor.dtype
            assert torch.equal(actual[name].view(torch.uint8), tensor.view(torch.uint8)), name


def test_meta_tensors_and_unknown_classes():
    meta = ballast.open_checkpoint(SAMPLES / "meta.pt")
    assert meta.torch()["weight"].is_meta
    with pytest.raises(ballast.Error, match="'bias': it has no data"):
        meta.numpy()
    with pytest.raises(ballast.Error, match="skip_unknown=True skips it"):
        ballast.open_checkpoint(SAMPLES / "unknown.npz")
    with pytest.warns(UserWarning, match="skipped entry"):
        assert "a" in ballast.open_checkpoint(SAMPLES / "unknown.npz", skip_unknown=True).tensors


def test_safetensors_reads_shards(tmp_path):
    tensors = {f"w{index}": torch.full([100], float(index)) for index in range(5)}
    ballast.save(
        {**tensors, "w4": np.arange(100, dtype="f4")[::-1]},
        tmp_path,
        max_shard_bytes=800,
        metadata={"step": "7"},
    )
    tensors["w4"] = torch.arange(100.0).flip(0)
    shards = json.loads((tmp_path / "model.safetensors.index.json").read_text())["weight_map"]
    assert len(set(shards.values())) == 3
    assert_same(
        {n: safetensors.torch.load_file(tmp_path / f)[n] for n, f in shards.items()}, tensors
    )

    checkpoint = ballast.open_checkpoint(tmp_path, rename={"w": "layer."}, dtype=torch.float16)
    assert checkpoint.metadata["step"] == "7"
    assert_same(checkpoint.torch(), {f"layer.{n[1]}": t.half() for n, t in tensors.items()})


def model_store(tag=None):
    model = torch.nn.Linear(3, 2)
    store = ballast.Store()
    store.adopt(model.state_dict())
    if tag:
        store.declare_tag(tag)
    return model, store


@pytest.mark.parametrize("mmap", [False, True])
def test_a_store_resumes_into_its_tensors(tmp_path, mmap):
    model, store = model_store("ref")
    reference = model.weight.tolist()
    store.backup("ref")
    model.weight.data.add_(1)
    store.save(tmp_path)
    assert ballast.open_checkpoint(tmp_path).tags["ref"].read("weight").tolist() == reference

    resumed, store = model_store("ref")
    assert str(store.load(tmp_path, mmap=mmap)) == "all names match"
    assert_same(resumed.state_dict(), model.state_dict())
    store.restore("ref")
    assert resumed.weight.tolist() == reference


def test_a_mapped_parameter_does_not_write_its_file(tmp_path):
    ballast.save({"w": np.ones(4)}, tmp_path)
    store = ballast.Store()
    store.declare("w", "float64", [4])
    store.load(tmp_path, mmap=True)
    assert str(tmp_path) in Path("/proc/self/maps").read_text()
    store.write("w", np.zeros(4))
    assert ballast.open_checkpoint(tmp_path).read("w").tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("truncates", [False, True])
def test_a_mapped_file_that_changes_is_left(tmp_path, truncates):
    path, store = tmp_path / "m.safetensors", ballast.Store()
    path.write_bytes(safetensors.torch.save({"w": torch.ones(4096)}))
    store.declare("w", "float32", [4096])
    store.declare_tag("good")
    store.load(path, mmap=True)
    store.backup("good")
    path.write_bytes(b"" if truncates else safetensors.torch.save({"w": torch.zeros(4096)}))
    for op, argument in ((store.backup, "good"), (store.read, "w"), (store.save, tmp_path / "out")):
        with pytest.raises(ballast.Error, match=r"'w' has lost its value.*m\.safetensors"):
            op(argument)
    store.restore("good")
    assert store.read("w").numpy().all()
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_the_report(tmp_path):
    model, store = model_store("ref")
    before = model.weight.tolist()
    path = tmp_path / "epoch.pt"
    torch.save({"module.weight": torch.ones(2, 3), "bias": torch.ones(2).half()}, path)
    with pytest.raises(ballast.Error) as caught:
        store.load(path)
    assert "cast=True converts it" in str(caught.value)
    assert "did you mean 'module.weight', with rename={'module.': ''}?" in str(caught.value)

    report = store.load(path, cast=True, strict=False)
    assert (report.missing, report.unexpected) == (["weight"], ["module.weight"])
    assert model.bias.tolist() == [1, 1]
    store.load(path, cast=True, rename={"module.": ""}, tag="ref")
    assert model.weight.tolist() == before
    assert store.peek("ref", "weight").tolist() == [[1, 1, 1]] * 2


def test_tables_merge_by_key(tmp_path):
    ballast.save({"gain": torch.tensor([2.0, 3.0])}, tmp_path, keys={"gain": ["left", ("rig", 2)]})
    store = ballast.Store()
    table = store.declare_table("gain", "float32", keys=["left", 25], fill=1)
    assert store.load(tmp_path).merges == {"gain": ballast.Merge(replaced=1, added=1, kept=1)}
    assert table.keys() == [25, "left", ("rig", 2)]
    assert table.gather(["left", ("rig", 2), 25]).tolist() == [2, 3, 1]

    np.save(tmp_path / "gain.npy", np.array([9], np.float32))
    store.load(ballast.open_checkpoint(tmp_path / "gain.npy", keys={"gain": [0]}))
    store.save(tmp_path)
    saved = ballast.open_checkpoint(tmp_path)
    assert saved.row_keys("gain") == [0, 25, "left", ("rig", 2)]
    assert saved.read("gain").tolist() == [9, 1, 2, 3]


def test_background_saves_hold_the_values_at_the_call(tmp_path):
    weight = torch.zeros(1 << 20)
    store = ballast.Store()
    store.adopt({"w": weight})
    saves = [
        store.save_in_background(tmp_path / "a"),
        ballast.save_in_background({"w": weight}, tmp_path / "b"),
    ]
    weight.fill_(1)
    del store
    for save, name in zip(saves, "ab", strict=True):
        save.result()
        assert not ballast.open_checkpoint(tmp_path / name).read("w").numpy().any()


def test_the_last_save_to_a_path_wins_and_the_exit_waits(tmp_path):
    program = """
import os, numpy, ballast
ballast.save_in_background({"w": numpy.zeros(1 << 22)}, "m")
ballast.save_in_background({"w": numpy.ones(1)}, "m")
os.chdir("/")
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(ballast.__path__[0]).resolve().parent)}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert ballast.open_checkpoint(tmp_path / "m").read("w").tolist() == [1]


def test_a_failure_in_the_background_is_logged_and_raised(tmp_path, caplog):
    save = ballast.save_in_background({"w": np.ones(2)}, tmp_path, keys={"w": [1]})
    with pytest.raises(ballast.Error, match="it has 1 keys"):
        save.result()
    assert "a background save failed" in caplog.text


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p: ballast.open_checkpoint(p / "nope"), "nope"),
        (lambda p: ballast.open_checkpoint(p / "\udcff"), "No such file"),
        (lambda p: ballast.open_checkpoint(f"{p}\0"), "zero byte"),
        (lambda p: ballast.open_checkpoint(p).read("v"), "has no tensor 'v'"),
        (lambda p: ballast.open_checkpoint(p, keys={"v": [1]}), "has no such tensor"),
        (lambda p: ballast.open_checkpoint(p, keys={"w": [1]}), "it has 1 keys"),
        (lambda p: ballast.save({}, p / "m.pt"), "m.pt"),
        (lambda p: ballast.save({}, p, keys={"v": [1]}), "keys for 'v', but no such tensor"),
        (lambda p: ballast.save({}, p, max_shard_bytes=0), "1 or more"),
        (lambda p: ballast.save({"m": torch.empty(1, device="meta")}, p), "tensor 'm'"),
        (lambda p: ballast.save_in_background({}, p / "no" / "m"), "cannot write"),
    ],
)
def test_misuse_leaves_the_checkpoint(tmp_path, misuse, message):
    ballast.save({"w": np.ones(2)}, tmp_path)
    with pytest.raises(ballast.Error, match=message):
        misuse(tmp_path)
    assert ballast.open_checkpoint(tmp_path).read("w").tolist() == [1, 1]
    ballast.save({}, tmp_path)


def test_opening_waits_for_a_save_in_the_background(tmp_path):
    path = tmp_path / "run.safetensors"
    for step in range(3):
        ballast.save_in_background({"w": torch.full([1 << 22], step)}, path)
        assert ballast.open_checkpoint(path).torch()["w"][0] == step
