"""Files and tensors that are damaged, or lack something."""

import argparse
import collections
import json
import shutil
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
import safetensors.torch
import torch

import ballast


def adopting(tensors, tag=None):
    store = ballast.Store()
    store.adopt(tensors)
    if tag:
        store.declare_tag(tag)
    return store


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("m.safetensors", ballast.save),
        ("m.pt", torch.save),
        (
            "m.npz",
            lambda tensors, path: np.savez(path, **{n: t.numpy() for n, t in tensors.items()}),
        ),
    ],
)
def test_a_damaged_file_leaves_a_model_as_it_was(tmp_path, name, write, mmap):
    path = tmp_path / name
    write({"a": torch.ones(3), "z": torch.arange(1 << 21, dtype=torch.int32)}, path)
    data = bytearray(path.read_bytes())
    data[data.index(np.arange(2_000_000, 2_000_004, dtype="i4").tobytes())] ^= 1
    path.write_bytes(data)

    model = {"a": torch.zeros(3), "z": torch.zeros(1 << 21, dtype=torch.int32)}
    store = adopting(model)
    with pytest.raises(ballast.Error, match="'z': its data is damaged"):
        store.load(path, mmap=mmap)
    assert not any(tensor.any() for tensor in model.values())
    assert store.read("a").tolist() == [0, 0, 0]

    owning = ballast.Store()
    for each, tensor in model.items():
        owning.declare(each, tensor.dtype, tensor.shape)
    with pytest.raises(ballast.Error, match="damaged"):
        owning.load(path, mmap=mmap, verify=mmap)
    with pytest.raises(ballast.Error, match="'a' has no value"):
        owning.read("a")
    with pytest.raises(ballast.Error, match="damaged"):
        ballast.open_checkpoint(path).torch()


def test_torch_may_write_no_crc(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"w": torch.ones(2)}, tmp_path / "m.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert ballast.open_checkpoint(tmp_path / "m.pt").read("w").tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("has_only_hashes", [False, True])
def test_a_missing_tag_fails_a_strict_load(tmp_path, has_only_hashes):
    store = adopting({"w": torch.ones(1)})
    store.declare_tag("ref", verify_only=has_only_hashes)
    store.backup("ref")
    store.save(tmp_path)
    if not has_only_hashes:
        (tmp_path / "copy").mkdir()
        tmp_path = shutil.copy(tmp_path / "model.safetensors", tmp_path / "copy")

    store = adopting({"w": (weight := torch.zeros(1))}, "ref")
    with pytest.raises(ballast.Error, match="tag 'ref'"):
        store.load(tmp_path)
    assert weight.item() == 0
    report = store.load(tmp_path, strict=False)
    assert (report.missing_tags, str(report)) == (["ref"], "  missing tag: 'ref'")
    assert str(adopting({"w": weight}).load(tmp_path)) == "all names match"


def test_only_a_skipped_entry_may_be_missing_from_its_shard(tmp_path):
    torch.save({"a": torch.ones(1), "odd": np.array([None]), "code": len}, tmp_path / "one.bin")
    index = tmp_path / "pytorch_model.bin.index.json"
    index.write_text(json.dumps({"weight_map": dict.fromkeys(["a", "odd", "code"], "one.bin")}))
    with pytest.warns(UserWarning, match="skipped entry 'odd'"):
        assert list(ballast.open_checkpoint(index, skip_unknown=True).tensors) == ["a"]
    index.write_text(json.dumps({"weight_map": {"a": "one.bin", "gone": "one.bin"}}))
    with pytest.raises(ballast.Error, match="'gone': the index places it"):
        ballast.open_checkpoint(index, skip_unknown=True)


@pytest.mark.filterwarnings("error")
def test_plain_values_become_metadata(tmp_path):
    flags = argparse.Namespace(**{f"flag{index}": index for index in range(3000)})
    losses = [index / 8 for index in range(500)]
    torch.save({"args": flags, "losses": losses, "step": 70}, tmp_path / "m.pt")
    metadata = ballast.open_checkpoint(tmp_path / "m.pt").metadata
    assert (metadata["args.flag2999"], metadata["step"]) == ("2999", "70")
    assert json.loads(metadata["losses"]) == losses


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.int8])
@pytest.mark.parametrize(
    ("weight", "scale"),
    [
        ("l.weight", "l.weight_scale_inv"),
        ("l.weight", "l.weight_scale"),
        ("l.weight", "l.weight.absmax"),
        ("l.weight", "l.scale_weight"),
        ("l.weight", "l.SCB"),
        ("l.qweight", "l.scales"),
        ("l.weight._data", "l.weight._scale"),
        ("l.up_proj_blocks", "l.up_proj_scales"),
        ("weight", "scale"),
        ("l.weight", "l.weights_scaling_factor"),
        ("l.weight", "l.weight_quantizer._amax"),
        ("l.weight", "l.quantizer.scale"),
        ("l.v_weight", "l.v_scale"),
    ],
)
def test_a_cast_never_drops_a_scale(tmp_path, dtype, weight, scale):
    tensors = {weight: torch.full([1], 96).to(dtype), scale: torch.full([1], 1 / 3)}
    ballast.save(tensors, tmp_path, max_shard_bytes=1)
    with pytest.raises(ballast.Error, match=f"a cast would drop its scale '{scale}'"):
        adopting({"w": torch.zeros(1)}).load(
            tmp_path, cast=True, strict=False, rename={weight: "w", scale: scale}
        )

    # A model that has the scale applies it itself.
    model = {weight: torch.zeros(1), scale: torch.zeros(1)}
    adopting(model).load(tmp_path, cast=True)
    assert model[weight] * model[scale] == 32

    with pytest.warns(match="keep their types") if dtype.is_floating_point else nullcontext():
        narrowed = ballast.open_checkpoint(tmp_path, dtype="bfloat16").torch()
    assert (narrowed[weight].dtype, narrowed[scale]) == (dtype, tensors[scale])


def test_a_weight_with_no_scale_of_its_own_is_cast(tmp_path):
    tensors = {"l.weight": torch.ones(1).to(torch.float8_e4m3fn), "l.step": torch.tensor([1])}
    others = {name: torch.ones(1) for name in ("l.input_scale", "l.norm.scale", "m.weight_scale")}
    safetensors.torch.save_file(tensors | others, tmp_path / "m")
    model = {name: torch.zeros(1) for name in tensors}
    adopting(model).load(tmp_path / "m", cast=True, strict=False)
    assert [tensor.item() for tensor in model.values()] == [1, 1]


@pytest.mark.parametrize("left", [0, 28])
@pytest.mark.parametrize(
    "use",
    [
        lambda tensor, path: ballast.save({"w": tensor}, path),
        lambda tensor, path: ballast.save_in_background({"w": tensor}, path),
        lambda tensor, path: ballast.Store().adopt({"w": tensor}),
        lambda tensor, path: adopting({"w": torch.zeros(4)}).write("w", tensor),
        lambda tensor, path: adopting({"w": torch.zeros(4)}).bind("w", tensor),
        lambda tensor, path: ballast.Store().move([tensor]),
        lambda tensor, path: ballast.swap(tensor, torch.zeros(4)),
        lambda tensor, path: ballast.swap(tensor, torch._neg_view(torch.zeros(4))),
        lambda tensor, path: ballast.TensorBackuper.create(lambda: [("w", tensor)]).backup("t"),
    ],
)
def test_a_storage_that_is_smaller_than_its_tensor(tmp_path, use, left):
    tensor = torch.ones(8)[4:]
    tensor.untyped_storage().resize_(left)
    with pytest.raises(ballast.Error, match="freed or shrunk"):
        use(tensor, tmp_path)


@pytest.mark.parametrize("is_zip", [False, True])
def test_a_file_with_such_a_tensor(tmp_path, is_zip):
    tensor = torch.ones(8)
    tensor.untyped_storage().resize_(28)
    torch.save({"w": tensor}, tmp_path / "m.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(ballast.Error, match="outside its storage"):
        ballast.open_checkpoint(tmp_path / "m.pt")


@pytest.mark.parametrize(
    ("weight", "scale"), [("l.qweight", "l.scales"), ("l.weight_packed", "l.weight_scale")]
)
def test_a_cast_never_drops_the_scale_of_packed_integers(tmp_path, weight, scale):
    ballast.save({weight: torch.ones(1, dtype=torch.int32), scale: torch.ones(1)}, tmp_path)
    with pytest.raises(ballast.Error, match=f"would drop its scale '{scale}'"):
        adopting({weight: torch.zeros(1)}).load(tmp_path, cast=True, strict=False)


@pytest.mark.parametrize("value", [1e-9, 1e6])
def test_a_scale_is_cast_only_to_a_type_with_its_range(tmp_path, value):
    weight = torch.ones(3, dtype=torch.int8)
    ballast.save({"w": weight, "w_scale": torch.tensor([0, 1, value])}, tmp_path)
    with pytest.raises(ballast.Error, match="it is a scale, with values outside"):
        adopting({"w": weight, "w_scale": torch.zeros(3).half()}).load(tmp_path, cast=True)
    scale = torch.zeros(3).bfloat16()
    adopting({"w": weight, "w_scale": scale}).load(tmp_path, cast=True)
    assert torch.equal(scale, torch.tensor([0, 1, value]).bfloat16())


def test_an_index_that_lists_the_usual_file_among_its_shards(tmp_path):
    shards = {"a": "model.safetensors", "b": "extra.safetensors"}
    for name, shard in shards.items():
        safetensors.torch.save_file({name: torch.ones(1)}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert list(ballast.open_checkpoint(tmp_path).tensors) == ["a", "b"]


def test_what_follows_a_legacy_file_is_reported(tmp_path):
    with (tmp_path / "m.pt").open("wb") as file:
        torch.save({"a": torch.ones(1)}, file, _use_new_zipfile_serialization=False)
        file.write(b"12345")
    with pytest.warns(match="left out the 5 bytes after"):
        assert list(ballast.open_checkpoint(tmp_path / "m.pt").tensors) == ["a"]


@pytest.mark.parametrize("prefix", ["", "model."])
def test_an_attribute_of_a_dictionary_is_reported(tmp_path, prefix):
    state = collections.OrderedDict(a=torch.ones(1))
    state._metadata, state.mean = {"": {"version": 1}}, torch.ones(1)
    torch.save({"model": state} if prefix else state, tmp_path / "m.pt")
    with pytest.warns(match=f"'{prefix}mean': it is an attribute") as warned:
        ballast.open_checkpoint(tmp_path / "m.pt")
    assert len(warned) == 1


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("find", [bytes.index, bytes.rindex])
def test_a_damaged_name_in_an_archive(tmp_path, write, find):
    write(path := tmp_path / "m.npz", first=np.ones(1), second=np.ones(1))
    data = path.read_bytes()
    at = find(data, b"second.npy")
    path.write_bytes(data[:at] + b"r" + data[at + 1 :])
    with pytest.raises(ballast.Error, match="has another name in its own header"):
        ballast.open_checkpoint(path)


def test_a_file_that_torch_saved_without_crcs(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"a": torch.ones(2)}, tmp_path / "m.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    with zipfile.ZipFile(tmp_path / "m.pt") as archive:
        assert {member.CRC for member in archive.infolist()} == {0}
    assert ballast.open_checkpoint(tmp_path / "m.pt").read("a").tolist() == [1, 1]


def test_a_zero_tensor(tmp_path):
    zeros = torch._efficientzerotensor(2, 1)
    ballast.save({"a": zeros}, tmp_path)
    assert ballast.open_checkpoint(tmp_path).read("a").tolist() == [[0], [0]]
    with pytest.raises(ballast.Error, match="no memory"):
        adopting({"a": zeros})
