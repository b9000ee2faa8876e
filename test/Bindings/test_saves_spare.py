"""What a save replaces, what it keeps, and what other programs find afterwards."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

import ballast


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def adopting(tensors):
    store = ballast.Store()
    store.adopt(tensors)
    return store


def write_shards(folder, shards, index="model.safetensors.index.json"):
    for name, shard in shards.items():
        safetensors.torch.save_file({name: torch.zeros(2)}, folder / shard)
    if index:
        (folder / index).write_text(json.dumps({"weight_map": shards}))


NEW = {"a": torch.ones(2), "b": torch.full([2], 2.0)}


@pytest.mark.parametrize("max_shard_bytes", [None, 8])
@pytest.mark.parametrize("stem", ["model", "model.safetensors"])
def test_the_shards_of_another_program_are_replaced(tmp_path, stem, max_shard_bytes):
    write_shards(tmp_path, {n: f"{stem}-0000{i}-of-00002.safetensors" for i, n in enumerate("ab")})
    (tmp_path / "config.json").write_text("{}")
    ballast.save(NEW, tmp_path, max_shard_bytes=max_shard_bytes)
    found = [safetensors.torch.load_file(file) for file in tmp_path.glob("*.safetensors")]
    assert sorted(t.tolist() for each in found for t in each.values()) == [[1, 1], [2, 2]]
    assert (tmp_path / "config.json").exists()


def test_a_snapshot_of_links_into_a_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    write_shards(blobs, {n: f"model-0000{i}-of-00002.safetensors" for i, n in enumerate("ab")})
    before = contents(blobs)
    for name in before:
        (snapshot / name).symlink_to(blobs / name)
    ballast.save(NEW, snapshot)
    assert list(contents(snapshot)) == ["model.safetensors"]
    assert contents(blobs) == before


def save_torch(name):
    return lambda folder: torch.save({"a": torch.zeros(2)}, folder / name)


@pytest.mark.parametrize(
    ("prepare", "culprit"),
    [
        (save_torch("pytorch_model.bin"), "pytorch_model.bin"),
        (save_torch("adapter_model.bin"), "adapter_model.bin"),
        (save_torch("last.ckpt"), "last.ckpt"),
        (lambda p: write_shards(p, {"x": "adapter_model.safetensors"}, None), "adapter_model"),
        (lambda p: write_shards(p, {"x": "p.bin"}, "pytorch_model.bin.index.json"), "pytorch"),
        (lambda p: write_shards(p, {"a": "one.safetensors", "b": "two.safetensors"}, None), "one"),
        (lambda p: write_shards(p, {"a": "model-00001-of-00002.safetensors"}, None), "00001"),
        (lambda p: write_shards(p, {"a": "base.safetensors"}), "base.safetensors"),
    ],
)
def test_old_weights_that_others_would_read_refuse_the_save(tmp_path, prepare, culprit):
    prepare(tmp_path)
    before = contents(tmp_path)
    store = adopting(NEW)
    for save in (store.save, store.save_in_background):
        with pytest.raises(ballast.Error, match=f"old weights in '.*{culprit}"):
            save(tmp_path)
    for save in (ballast.save, ballast.save_in_background):
        with pytest.raises(ballast.Error, match=f"old weights in '.*{culprit}"):
            save(NEW, tmp_path)
    assert contents(tmp_path) == before


def test_other_state_in_the_folder_is_no_obstacle(tmp_path):
    torch.save({"exp_avg": torch.zeros(2)}, tmp_path / "optimizer.pt")
    ballast.save({"momentum": torch.zeros(2)}, tmp_path / "optimizer.safetensors")
    before = contents(tmp_path)
    ballast.save(NEW, tmp_path)
    ballast.save(NEW, tmp_path / "adapter_model.safetensors")
    assert before.items() < contents(tmp_path).items()


def test_a_store_keeps_what_it_loaded_and_did_not_use(tmp_path):
    old = adopting({"w": torch.zeros(2), "head": torch.full([3], 5.0)})
    old.declare_tag("ref")
    old.backup("ref")
    old.save(tmp_path, metadata={"step": "7"})

    store = adopting({"w": (weight := torch.zeros(2))})
    store.load(ballast.open_checkpoint(tmp_path, tags=False), strict=False)
    weight += 1
    store.save_in_background(tmp_path / "model.safetensors", tags=False)
    store.save(tmp_path)
    saved = ballast.open_checkpoint(tmp_path)
    assert (saved.read("w").tolist(), saved.read("head").tolist()) == ([1, 1], [5, 5, 5])
    assert saved.tags["ref"].read("w").tolist() == [0, 0]
    assert saved.metadata["step"] == "7"

    store = adopting({"w": weight})
    store.load(saved.tags["ref"], strict=False)
    store.save(tmp_path)
    saved = ballast.open_checkpoint(tmp_path)
    assert (list(saved.tensors), list(saved.tags)) == (["head", "w"], ["ref"])
    assert saved.metadata["step"] == "7"

    # A store that has not loaded it replaces all of it.
    adopting({"w": weight}).save(tmp_path)
    assert list(ballast.open_checkpoint(tmp_path).tensors) == ["w"]


def test_a_store_spares_a_shard_of_what_it_loaded(tmp_path):
    shards = {n: f"model-0000{i}-of-00002.safetensors" for i, n in enumerate("ab")}
    write_shards(tmp_path, shards)
    store = adopting({"a": torch.ones(2), "b": torch.ones(2)})
    store.load(tmp_path)
    with pytest.raises(ballast.Error, match="would destroy the input"):
        store.save(tmp_path / shards["a"])


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("GPT2LMHeadModel", {"n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 4}),
        ("T5ForConditionalGeneration", {"d_model": 8, "d_ff": 8, "num_layers": 1, "d_kv": 2}),
        ("RobertaForMaskedLM", {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4}),
    ],
)
def test_transformers_finds_tied_weights(tmp_path, transformers, kind, sizes):
    kind = getattr(transformers, kind)
    model = kind(kind.config_class(vocab_size=16, **sizes))
    state = model.state_dict()
    model.save_pretrained(tmp_path)
    expected = sorted(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    torch.save(state, tmp_path / "state.pt")

    for save in (
        lambda: ballast.save(state, tmp_path),
        lambda: ballast.save(dict(sorted(state.items())), tmp_path),
        lambda: ballast.save(ballast.open_checkpoint(tmp_path / "state.pt").torch(), tmp_path),
        lambda: adopting(state).save(tmp_path, max_shard_bytes=1000),
        lambda: adopting(dict(sorted(state.items()))).save(tmp_path),
    ):
        save()
        files = tmp_path.glob("*.safetensors")
        assert sorted(n for file in files for n in safetensors.torch.load_file(file)) == expected
        loaded = kind.from_pretrained(tmp_path).state_dict()
        assert all(torch.equal(loaded[name], tensor) for name, tensor in state.items())

    tool = Path(ballast.__path__[0]).resolve().parents[1] / "bin" / "ballast-checkpoint"
    subprocess.run([tool, "convert", tmp_path / "state.pt", tmp_path], check=True)
    loaded = kind.from_pretrained(tmp_path).state_dict()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in state.items())


def test_any_other_tie_is_written_under_its_first_name(tmp_path):
    weight = torch.ones(2)
    torch.save({"z": weight, "a": weight}, tmp_path / "tied.pt")
    for tensors in (
        {"z": weight, "a": weight},
        ballast.open_checkpoint(tmp_path / "tied.pt").torch(),
    ):
        ballast.save(tensors, tmp_path / "m")
        assert list(safetensors.torch.load_file(tmp_path / "m")) == ["z"]


FAILING_SAVE = """
import concurrent.futures, multiprocessing, os, resource, sys, ballast
resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))
store = ballast.Store()
store.declare("w", "int32", [])
store.write("w", 1)
def fail():
    return store.save_in_background("m")
def in_child(target):
    child = multiprocessing.get_context("fork").Process(target=target)
    child.start()
    child.join()
    sys.exit(child.exitcode)
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("fail()", 1),
        ("ballast.save_in_background({'w': store.read('w')}, 'm'); sys.exit(0)", 1),
        ("concurrent.futures.wait([fail()])", 1),
        ("fail(); sys.exit(3)", 3),
        ("in_child(fail)", 1),
        ("fail().exception()", 0),
        ("fail().add_done_callback(lambda done: done.exception())", 0),
        ("in_child(lambda: fail().exception())", 0),
        (
            "concurrent.futures.wait([save := fail()]); os.fork() or sys.exit(0); "
            "save.exception(); sys.exit(os.wait()[1] != 0)",
            0,
        ),
    ],
)
def test_a_failed_save_that_nobody_looked_at_fails_the_process(tmp_path, ending, status):
    done = run_python(tmp_path, FAILING_SAVE + ending)
    assert done.returncode == status
    assert (b"error: a background save failed" in done.stderr) == (status != 0)


def run_python(folder, code):
    environment = {**os.environ, "PYTHONPATH": str(Path(ballast.__path__[0]).resolve().parent)}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)


def convert(*arguments):
    tool = Path(ballast.__path__[0]).resolve().parents[1] / "bin" / "ballast-checkpoint"
    command = [tool, "convert", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stderr


def values(checkpoint):
    return {name: checkpoint.read(name).tolist() for name in checkpoint.tensors}


SAVE_AT_THE_END = """
import atexit, multiprocessing, resource, numpy, ballast
def save():
    ballast.save_in_background({"w": numpy.ones(1 << 22, "i4")}, "m")
def in_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(save)
"""


@pytest.mark.parametrize("ending", ["atexit.register(save)", "in_pool()"])
def test_a_background_save_where_nothing_waits_for_threads(tmp_path, ending):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); "
    failed = run_python(tmp_path, SAVE_AT_THE_END + limit + ending)
    assert (failed.returncode, b"File too large" in failed.stderr) == (1, True)
    assert run_python(tmp_path, SAVE_AT_THE_END + ending).returncode == 0
    assert safetensors.torch.load_file(tmp_path / "m")["w"].sum() == 1 << 22


def test_saves_to_a_link_keep_their_order(tmp_path):
    link, big = tmp_path / "latest", torch.zeros(1 << 22)
    ballast.save({"step": torch.tensor(0)}, tmp_path / "first")
    link.symlink_to("first")
    (tmp_path / "other").symlink_to("latest")
    pending = [ballast.save_in_background({"step": torch.tensor(1), "big": big}, link)]
    assert ballast.open_checkpoint(tmp_path / "other").read("step").tolist() == 1
    link.unlink()
    link.symlink_to("first")
    for step in (2, 3):
        pending.append(ballast.save_in_background({"step": torch.tensor(step), "big": big}, link))
    ballast.save({"step": torch.tensor(4)}, link)
    for save in pending:
        save.result()
    assert values(ballast.open_checkpoint(link)) == {"step": 4}


def test_only_shards_that_the_index_lists_are_deleted(tmp_path):
    write_shards(tmp_path, {"a": "model-00001-of-00001.safetensors"})
    ballast.save(NEW, fold := tmp_path / "model-00002-of-00005.safetensors")
    ballast.save(NEW, tmp_path)
    ballast.save(NEW, tmp_path)
    assert sorted(contents(tmp_path)) == [fold.name, "model.safetensors"]

    write_shards(tmp_path, {"a": "model-3-of-5.safetensors"}, None)
    with pytest.raises(ballast.Error, match="old weights in 'model-3-of-5"):
        ballast.save(NEW, tmp_path)


def test_an_index_that_was_loaded_from_behind_a_single_file(tmp_path):
    ballast.save(NEW, tmp_path, max_shard_bytes=8)
    store = adopting({"a": torch.zeros(2)})
    store.load(tmp_path, strict=False)
    safetensors.torch.save_file({"c": torch.zeros(1)}, tmp_path / "model.safetensors")
    before = contents(tmp_path)
    with pytest.raises(ballast.Error, match="the load read its index"):
        store.save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("prefix", ["", "model."])
@pytest.mark.parametrize(
    ("used", "unused", "follows"),
    [
        ("wte.weight", ["lm_head.weight"], True),
        ("shared.weight", ["encoder.embed_tokens.weight", "lm_head.weight"], True),
        ("student.w", ["teacher.w"], False),
        ("a.wte.weight", ["b.wte.weight", "b.lm_head.weight"], False),
    ],
)
def test_an_unused_tie_follows_only_an_embedding(tmp_path, prefix, used, unused, follows):
    ballast.save(dict.fromkeys([prefix + used, *unused], torch.ones(1)), tmp_path)
    store = adopting({used: (weight := torch.zeros(1))})
    store.load(tmp_path, strict=False, rename={prefix: ""} if prefix else None)
    for step in (2, 3):
        weight += 1
        store.save(tmp_path)
        expected = {used: [step]} | {name: [step if follows else 1] for name in unused}
        assert values(ballast.open_checkpoint(tmp_path)) == expected


def tagged(path, *tags):
    """Saves 'w' as 0, and as 1, 2 and so on in the tags."""
    store = adopting({"w": (weight := torch.zeros(1))})
    for tag in tags:
        weight += 1
        store.declare_tag(tag)
        store.backup(tag)
    weight.zero_()
    store.save(path, metadata={"step": "7"})
    return store


def test_leaving_out_tags_does_not_delete_them(tmp_path):
    tagged(tmp_path, "ref")
    assert "would lose its tag 'ref'" in convert(tmp_path, tmp_path, "--no-tags")
    store = adopting({"w": torch.ones(1)})
    store.declare_tag("ref")
    store.load(tmp_path)
    store.backup("ref")
    store.save(tmp_path, tags=False)
    assert values(ballast.open_checkpoint(tmp_path).tags["ref"]) == {"w": [1]}


def test_a_tag_that_was_not_loaded_is_replaced_only_by_its_saver(tmp_path):
    saver = tagged(tmp_path, "ref")
    other = adopting({"w": torch.ones(1)})
    other.declare_tag("ref")
    for store in (saver, other):
        store.load(ballast.open_checkpoint(tmp_path, tags=False))
        store.backup("ref")
    before = contents(tmp_path)
    for save in (other.save, other.save_in_background):
        with pytest.raises(ballast.Error, match="would replace its tag 'ref'"):
            save(tmp_path)
    assert contents(tmp_path) == before
    saver.save(tmp_path)
    assert values(ballast.open_checkpoint(tmp_path).tags["ref"]) == {"w": [0]}


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("is_gone_at_load", [False, True])
@pytest.mark.parametrize("tags", [False, True])
def test_a_tag_behind_a_missing_one_is_not_deleted(tmp_path, tags, is_gone_at_load):
    tagged(tmp_path, "first", "second")
    (first,) = tmp_path.glob("*.0.tag")
    if is_gone_at_load:
        first.unlink()
    store = adopting({"w": torch.ones(1)})
    store.load(ballast.open_checkpoint(tmp_path, tags=tags))
    first.unlink(missing_ok=True)
    before = contents(tmp_path)
    with pytest.raises(ballast.Error, match=r"cannot (keep|be kept)"):
        store.save(tmp_path)
    assert "would lose" in convert(tmp_path, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore:.*by position")
def test_keys_and_attributes_outlast_a_load_and_a_save(tmp_path):
    weight = torch.ones(2)
    weight.unit, weight.key_list = "furlong", ["x", "y"]
    torch.save({"old.w": weight}, tmp_path / "m.pt")
    path = tmp_path / "m"
    assert not convert(tmp_path / "m.pt", path)
    store = adopting({"w": torch.zeros(2)})
    store.load(path, rename={"old.": ""})
    for save in (
        store.save,
        store.save,
        lambda path: ballast.save(ballast.open_checkpoint(path).numpy(), path),
    ):
        save(path)
        assert ballast.open_checkpoint(path).row_keys("w") == ["x", "y"]
        assert b"furlong" in path.read_bytes()


@pytest.mark.parametrize("save", [ballast.save, ballast.save_in_background])
def test_tensors_that_were_read_go_back_beside_their_tags(tmp_path, save):
    tagged(tmp_path, "ref")
    weight = ballast.open_checkpoint(tmp_path).torch()["w"]
    for step in (5, 6):
        save({"w": weight + step}, tmp_path, metadata={"note": "new"})
        saved = ballast.open_checkpoint(tmp_path)
        assert (values(saved), values(saved.tags["ref"])) == ({"w": [step]}, {"w": [1]})
        assert (saved.metadata["step"], saved.metadata["note"]) == ("7", "new")

    # Nobody has read this one.
    tagged(tmp_path, "ref")
    save(NEW, tmp_path)
    assert not ballast.open_checkpoint(tmp_path).tags


def test_files_that_are_neither_traces_nor_indexes_stay(tmp_path):
    store = tagged(tmp_path / "m", "ref")
    (tmp_path / "notes.index.json").write_text("[1, 2]")
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(ballast.Error, match="which is no trace"):
            store.trace(tmp_path / name)
    with pytest.raises(ballast.Error, match="which is no index"):
        store.save(tmp_path / "notes")
    assert contents(tmp_path) == before
    for _ in range(2):
        store.trace(tmp_path / "trace")
        store.trace(None)
    assert json.loads((tmp_path / "trace").read_text())


def test_saves_that_outdate_nothing_are_allowed(tmp_path):
    ballast.save(NEW, tmp_path / "best.safetensors", max_shard_bytes=8)
    ballast.save(NEW, tmp_path)
    torch.save(NEW, tmp_path / "pytorch_model.bin")
    assert not convert(tmp_path, tmp_path)
    for change in (["--cast", "F16"], ["--rename", "a=c"]):
        assert "old weights in 'pytorch_model.bin'" in convert(tmp_path, tmp_path, *change)
