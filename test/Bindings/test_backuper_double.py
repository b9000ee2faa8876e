"""TensorBackuper's CUDA path, with tensors that pose as those of the double's two GPUs."""

import contextlib
import gc
import itertools
import os
import resource
import warnings

import pytest
import torch
from posing import Double

import ballast
from ballast import TensorBackuper
from ballast.backuper import _engine

DOUBLE = os.environ.get("BALLAST_CUDA_DOUBLE")
pytestmark = pytest.mark.skipif(not DOUBLE, reason="needs BALLAST_CUDA_DOUBLE")


@pytest.fixture
def gpus():
    torch.manual_seed(0)
    with Double(DOUBLE).posing() as double:
        yield double


def noise(*shape):
    return torch.randint(-(1 << 15), 1 << 15, shape, dtype=torch.int16)


def change(tensors, share):
    for tensor in tensors.values():
        tensor.data.add_(torch.rand(tensor.shape) < share)


def clones(tensors):
    return {name: tensor.clone() for name, tensor in tensors.items()}


def are_equal(tensors, expected):
    return tensors.keys() == expected.keys() and all(
        torch.equal(tensors[name], expected[name]) for name in expected
    )


def test_a_run_on_a_gpu_is_saved_and_comes_back_there(gpus, tmp_path):
    weight, moment = noise(300_000), noise(1000)
    run = {"weight": gpus.copy_of(weight, 1), "state": {"moment": gpus.copy_of(moment, 1)}}
    tags = TensorBackuper.of(run)
    tags.backup("good")
    change({"weight": run["weight"]}, 0.01)
    trained = run["weight"].clone()
    tags.save_in_background(tmp_path).result()
    run["state"].clear()
    tags.restore("good")
    assert gpus.device_of(run["state"]["moment"]) == torch.device("cuda", 1)
    assert are_equal(run["state"], {"moment": moment})
    tags.load(tmp_path)
    assert torch.equal(run["weight"], trained)
    tags.restore("good")
    assert torch.equal(run["weight"], weight)


def test_host_and_two_gpus(gpus):
    tensors = {"host": noise(50_000), "empty": gpus.copy_of(noise(0))}
    for device in (0, 1):
        tensors[f"transposed{device}"] = gpus.copy_of(noise(300, 500).t(), device)
        tensors[f"stepped{device}"] = gpus.copy_of(noise(300, 500)[:, ::2], device)
        tensors[f"odd{device}"] = gpus.copy_of(noise(20_001)[1:], device)
    backuper, hashes = (
        TensorBackuper.create(tensors.items),
        TensorBackuper.create(tensors.items, "a"),
    )
    hashes.backup("a")
    expected = {}
    for tag, share in (("a", 0), ("b", 0.01), ("c", 1)):
        change(tensors, share)
        backuper.backup(tag)
        expected[tag] = clones(tensors)
    with pytest.raises(ballast.Error, match="'host' and 6 more have changed"):
        hashes.restore("a")

    tensors["host"], tensors["odd0"] = gpus.copy_of(tensors["host"], 1), tensors["odd0"].clone()
    tensors["odd1"] = gpus.copy_of(tensors["odd1"], 0)
    for tag in "bcba":
        backuper.restore(tag)
        assert are_equal(tensors, expected[tag])
        assert are_equal(backuper.get(tag), expected[tag])
    hashes.restore("a")


@pytest.mark.parametrize("all_streams", [True, False])
def test_pytorchs_work_comes_first(gpus, all_streams):
    memory = [gpus.copy_of(torch.zeros(8), device) for device in (0, 1)]
    tensors = {"dense": memory[0], "stepped": memory[1][::2]}

    def write_late(value):
        for device, target in enumerate(memory):
            source = gpus.copy_of(torch.full((8,), value), device)
            gpus.copy_later(target, source, device, on_current_stream=not all_streams)

    backuper = TensorBackuper.create(tensors.items, None, all_streams=all_streams)
    hashes = TensorBackuper.create(tensors.items, "t", all_streams=all_streams)
    write_late(1.0)
    backuper.backup("t")
    assert all((tensor == 1).all() for tensor in backuper.get("t").values())
    hashes.backup("t")
    write_late(0.0)
    with pytest.raises(ballast.Error, match="'dense' and 1 more have changed"):
        hashes.restore("t")
    write_late(2.0)
    backuper.restore("t")
    assert gpus.waits == {("device" if all_streams else "stream", device) for device in (0, 1)}
    gpus.finish()
    assert all((tensor == 1).all() for tensor in tensors.values())


@pytest.mark.parametrize(("trained", "limit"), [(slice(None), 0.5), (slice(1), 0.02)])
def test_a_step_sends_little_over_the_link(gpus, trained, limit):
    tensors = {"adapter": gpus.copy_of(noise(20_000)), "base": gpus.copy_of(noise(1_000_000))}
    stepped = dict(list(tensors.items())[trained])
    backuper = TensorBackuper.create(tensors.items)
    backuper.backup("ref")
    change(stepped, 0.1)
    backuper.backup("actor")
    for _ in range(2):
        gpus.reset()
        backuper.restore("ref")
        backuper.restore("actor")
        change(stepped, 0.01)
        backuper.backup("actor")
        assert are_equal(backuper.get("actor"), tensors)
    assert gpus.link_bytes() < limit * 3 * sum(tensor.nbytes for tensor in tensors.values())


def test_a_single_tag_is_hashed_on_the_gpu(gpus):
    weight = gpus.copy_of(noise(500, 1000))
    hashes = TensorBackuper.create(lambda: [("w", weight), ("transposed", weight.t())], "t")
    hashes.backup("t")
    assert gpus.link_bytes() < weight.nbytes / 100


def test_temporaries_take_a_bounded_share_of_the_gpu(gpus, monkeypatch):
    monkeypatch.setattr(_engine, "MAX_GPU_TEMPORARIES", 5000)
    monkeypatch.setattr(_engine, "MAX_PIECE", 300)
    tensors = {name: gpus.copy_of(noise(2, 5, 200)[..., ::2]) for name in "abcd"}
    expected, places, allocate = clones(tensors), [], _engine.allocate
    monkeypatch.setattr(_engine, "allocate", lambda *x: places.append(x[1].type) or allocate(*x))
    backuper = TensorBackuper.create(tensors.items)
    backuper.backup("t")
    change(tensors, 1)
    backuper.restore("t")
    assert are_equal(tensors, expected)
    assert places == ["cuda", "cuda", "cpu", "cpu"] * 2


@pytest.mark.parametrize("end", ["drop", "backup", "delete"])
def test_memory_from_get_outlasts_a_copy_in_flight(gpus, end):
    weight, received = gpus.copy_of(noise(200_000)), gpus.copy_of(noise(199_999), 0)
    expected = weight[1:].clone()
    backuper = TensorBackuper.create(lambda: [("w", weight)], all_streams=False)
    backuper.backup("t")
    sent = backuper.get("t", read_only=True)["w"][1:]
    gpus.copy_later(received, sent, 0, on_current_stream=False, keeps_source=False)
    del sent
    if end == "delete":
        backuper = TensorBackuper.create(lambda: [("w", weight)], all_streams=False)
        gc.collect()
    elif end == "drop":
        backuper.drop("t")
    for _ in range(3):
        weight.add_(1)
        backuper.backup("t")
    gpus.finish()
    assert torch.equal(received, expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("overwrite_in_place", [False, True])
@pytest.mark.parametrize("op", ["first backup", "backup", "restore"])
def test_each_cuda_call_fails_in_turn(gpus, op, overwrite_in_place):
    sparse = {"sparse": gpus.copy_of(noise(10_000), 0), "host": noise(10_000)}
    dense = {"dense": gpus.copy_of(noise(10_000), 1)}
    tensors = sparse | dense
    errors = 0
    for call in itertools.count(1):
        backuper = TensorBackuper.create(tensors.items, overwrite_in_place=overwrite_in_place)
        expected = {}
        for tag in () if op == "first backup" else ("ref", "actor", "actor"):
            backuper.backup(tag)
            expected[tag] = clones(tensors)
            change(sparse, 0.02)
            change(dense, 1)

        gpus.reset(f"*:{call}")
        try:
            if op == "restore":
                backuper.restore("ref")
                assert are_equal(tensors, expected["ref"])
            else:
                backuper.backup("actor")
                expected["actor"] = clones(tensors)
        except (ballast.Error, MemoryError):
            errors += 1
            if overwrite_in_place and op == "backup" and "actor" not in backuper.backup_tags:
                del expected["actor"]
        failed = gpus.failed_function()
        gpus.reset()
        # A call that fails while an op cleans up is reported by the next op on that GPU.
        with contextlib.suppress(ballast.Error):
            backuper.backup("next")
            backuper.drop("next")

        assert backuper.backup_tags == list(expected), failed
        for tag, values in expected.items():
            assert are_equal(backuper.get(tag), values), failed
            backuper.restore(tag)
            assert are_equal(tensors, values), failed
        if not failed:
            break
    assert errors > 2


def test_the_runtimes_warnings_are_pythons(gpus):
    weight = gpus.copy_of(noise(100_000))
    backuper = TensorBackuper.create(lambda: [("w", weight)])
    gpus.reset("cudaHostRegister:*")
    with pytest.warns(UserWarning, match="using pageable memory") as caught:
        backuper.backup("t")
    assert caught[0].filename == __file__
    assert torch.equal(backuper.get("t")["w"], weight)


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("ending", ["backup", "drop", "delete"])
def test_a_child_keeps_the_tensors_that_it_inherited(gpus, on_gpu, read_only, ending):
    tensors = {"w": gpus.copy_of(noise(200_000)) if on_gpu else noise(200_000)}
    backuper = TensorBackuper.create(tensors.items)
    backuper.backup("t")
    expected = tensors["w"].numpy().copy()
    lent = backuper.get("t", read_only=read_only)["w"].numpy()
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        os.close(writer)
        os.read(reader, 1)
        os._exit(0 if (lent == expected).all() else 1)
    try:
        del lent
        if ending == "backup":
            for share in (0.01, 1, 1):
                change(tensors, share)
                backuper.backup("t")
        elif ending == "drop":
            backuper.drop("t")
        else:
            del backuper
            gc.collect(0)
    finally:
        os.close(reader)
        os.close(writer)
    assert os.waitpid(child, 0)[1] == 0


def test_a_full_gpu_empties_pytorchs_cache(gpus, monkeypatch):
    tensors = {"w": gpus.copy_of(noise(500_000))}
    emptied = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: emptied.append(True))
    backuper = TensorBackuper.create(tensors.items)
    gpus.reset("cudaMalloc:1")
    with warnings.catch_warnings(action="error"):
        backuper.backup("t")
    assert emptied == [True]
    assert gpus.link_bytes() < 1.01 * tensors["w"].nbytes
    assert are_equal(backuper.get("t"), tensors)


def test_a_backup_needs_no_new_file_and_no_ever_longer_one():
    weight = noise(1 << 20)
    backuper = TensorBackuper.create(lambda: [("w", weight)])
    backuper.backup("first")
    limits = {resource.RLIMIT_NOFILE: 0, resource.RLIMIT_FSIZE: 3 * weight.nbytes}
    before = {kind: resource.getrlimit(kind) for kind in limits}
    try:
        for kind, limit in limits.items():
            resource.setrlimit(kind, (limit, before[kind][1]))
        for _ in range(5):
            weight.add_(1000)
            backuper.backup("t")
            assert torch.equal(backuper.get("t")["w"], weight)
            backuper.drop("t")
    finally:
        for kind, limit in before.items():
            resource.setrlimit(kind, limit)
