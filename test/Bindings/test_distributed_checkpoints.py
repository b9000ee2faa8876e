"""Folders of torch.distributed.checkpoint, as PyTorch writes them and after damage."""

import argparse
import io
import json
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.filesystem import SerializationFormat, _StorageInfo
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    TensorProperties,
    TensorStorageMetadata,
)

import ballast

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

SAFETENSORS = {"serialization_format": SerializationFormat.SAFETENSORS}


def save(state, folder, **options):
    writer = dcp.FileSystemWriter(folder, sync_files=False, **options)
    dcp.save(state, storage_writer=writer, no_dist=True)
    return folder


def bits(tensor):
    return tensor.resolve_conj().contiguous().reshape(-1).view(torch.uint8)


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(bits(found[name]), bits(tensor)), name


def serialized(value):
    torch.save(value, stream := io.BytesIO())
    return stream.getvalue()


def write(folder, whole, boxes, values=None, change=lambda metadata: None):
    """Writes the tensor "w" in chunks of any (offsets, sizes), with PyTorch's own classes."""
    data, places = bytearray(), {}

    def append(index, blob):
        places[index] = _StorageInfo("__0_0.distcp", len(data), len(blob))
        data.extend(blob)

    chunks = [ChunkStorageMetadata(torch.Size(at), torch.Size(sizes)) for at, sizes in boxes]
    entries = {"w": TensorStorageMetadata(TensorProperties(whole.dtype), whole.shape, chunks)}
    for name, blob in (values or {}).items():
        entries[name] = BytesStorageMetadata()
        append(MetadataIndex(name), blob)
    for at, sizes in boxes:
        box = tuple(slice(start, start + size) for start, size in zip(at, sizes, strict=True))
        append(MetadataIndex("w", at), serialized(whole[box].clone()))
    change(metadata := Metadata(entries, storage_data=places))
    (folder / "__0_0.distcp").write_bytes(data)
    (folder / ".metadata").write_bytes(pickle.dumps(metadata))
    return folder


WHOLE = torch.arange(24.0).view(4, 6)
HALVES = [((0, 0), (4, 3)), ((0, 3), (4, 3))]


@pytest.fixture(scope="module")
def from_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    job = Path(__file__).parent / "Inputs/distributed_job.py"
    subprocess.run([sys.executable, job, folder], check=True, timeout=300)
    return folder


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["usual", "async", "threads", "file_each", "safetensors"])
def test_what_four_ranks_saved_opens_after_a_move(from_ranks, name, tmp_path):
    checkpoint = ballast.open_checkpoint(shutil.move(from_ranks / name, tmp_path))
    shutil.rmtree(tmp_path / name)
    assert_same(checkpoint.torch(), torch.load(from_ranks / "expected.pt"))
    assert checkpoint.metadata == {"step": "7"}


def test_ranks_that_saved_by_themselves_are_joined(from_ranks):
    expected, folder = torch.load(from_ranks / "expected.pt"), from_ranks / "by_rank"
    targets = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}
    (store := ballast.Store()).adopt(targets)
    with pytest.warns(UserWarning, match="lowest rank's copy .* 'hybrid' and 3 more"):
        store.load(folder)
    assert_same(targets, expected)

    (folder / "__3.metadata").unlink()
    with pytest.raises(ballast.Error, match=r"'columns': no chunk holds its element \[0, 6\]"):
        ballast.open_checkpoint(folder)
    (folder / "__1.metadata").unlink()
    with pytest.raises(ballast.Error, match=r"lacks '__1\.metadata'"):
        ballast.open_checkpoint(folder)


def test_every_type_and_layout(tmp_path):
    names = (
        "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 "
        "complex32 complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz "
        "float8_e8m0fnu float4_e2m1fn_x2"
    )
    noise = torch.randint(256, (3, 32), dtype=torch.uint8)
    state = {name: noise.clone().view(getattr(torch, name)) for name in names.split()}
    state |= {
        "bool": noise > 127,
        "scalar": torch.tensor(2.5),
        "empty": torch.ones(0, 3),
        "transposed": WHOLE.T,
        "stepped": WHOLE[1:, ::2],
        "expanded": torch.arange(3).expand(1000, 3),
        "channels_last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "conjugate": torch.randn(3, dtype=torch.complex64).conj(),
    }
    assert_same(ballast.open_checkpoint(save(state, tmp_path)).torch(), state)


def test_an_optimizer_and_plain_values_open_as_from_a_pt_file(tmp_path):
    model = torch.nn.Linear(3, 2)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    state = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "rng": ("cpu", torch.get_rng_state()),
        "args": argparse.Namespace(name="run", dtype=torch.bfloat16, resume=None),
        "losses": [0.5] * 20,
        "listed": {"weight": torch.ones(2, 1), "key_list": ["a", "b"]},
        "numbered": {"weight": torch.ones(2, 1), "key_list": torch.tensor([7, 3])},
    }
    torch.save(state, tmp_path / "whole.pt")
    expected = ballast.open_checkpoint(tmp_path / "whole.pt")
    found = ballast.open_checkpoint(save(state, tmp_path / "folder"))
    assert_same(found.torch(), expected.torch())
    assert {"rng.1", "optimizer.state.0.exp_avg"} <= set(found.tensors)
    assert found.metadata == expected.metadata
    assert found.metadata["optimizer.param_groups.0.betas.1"] == "0.999"
    assert [found.row_keys(f"{x}.weight") for x in ("listed", "numbered")] == [["a", "b"], [7, 3]]


def cut(at, sizes, generator, depth):
    """Cuts a box in two again and again, each part in its own way."""
    axis = generator.randrange(len(sizes))
    if depth == 0 or sizes[axis] == 1:
        return [(tuple(at), tuple(sizes))]
    first, second, later = list(sizes), list(sizes), list(at)
    first[axis] = generator.randrange(1, sizes[axis])
    second[axis] -= first[axis]
    later[axis] += first[axis]
    return cut(at, first, generator, depth - 1) + cut(later, second, generator, depth - 1)


@pytest.mark.parametrize("shape", [(900_001,), (1201, 997), (7, 300, 401), (3, 5, 211, 307)])
def test_irregular_chunks_load_in_pieces(shape, tmp_path):
    whole = torch.arange(torch.Size(shape).numel(), dtype=torch.int32).view(shape)
    boxes = cut([0] * len(shape), shape, generator := random.Random(len(shape)), depth=5)
    generator.shuffle(boxes)
    by_pytorch, by_ballast = torch.zeros_like(whole), torch.zeros_like(whole)
    dcp.load({"w": by_pytorch}, checkpoint_id=write(tmp_path, whole, boxes), no_dist=True)
    (store := ballast.Store()).adopt({"w": by_ballast})
    store.load(tmp_path)
    assert torch.equal(by_ballast, by_pytorch)
    assert torch.equal(by_ballast, whole)


@pytest.mark.parametrize("state", [lambda s: s[:5], lambda s: {"dtype": s[0]}])
def test_older_releases(state, tmp_path, monkeypatch):
    def age(metadata):
        del metadata.storage_meta, metadata.version
        # Protocol 2 has names as lines, so the class can be moved to its former module.
        pickles.append(pickle.dumps(metadata, protocol=2))

    pickles, current = [], TensorProperties.__getstate__
    monkeypatch.setattr(TensorProperties, "__getstate__", lambda self: state(current(self)))
    write(tmp_path, WHOLE, HALVES, change=age)
    text = pickles[0].replace(
        b"checkpoint.metadata\nTensorProperties",
        b"_shard.sharded_tensor.metadata\nTensorProperties",
    )
    assert b"sharded_tensor" in text
    (tmp_path / ".metadata").write_bytes(text)
    assert_same(ballast.open_checkpoint(tmp_path).torch(), {"w": WHOLE})


def test_megatron(tmp_path):
    def add_notes(metadata):
        metadata.mcore_data = {"w": {"nd_reformulated_orig_global_shape": (2, 12)}}
        plan = dcp.DefaultSavePlanner()
        plan.set_up_planner({"w": WHOLE}, is_coordinator=True)
        metadata.all_local_plans = [plan.create_local_plan()]

    scales = serialized({"scale_fwd": torch.ones(3)})
    values = {
        "fc._extra_state/shard_0_2": serialized([None]),
        "fc._extra_state/shard_1_2": serialized([io.BytesIO(scales)]),
        "rng_state/shard_0.0_1.1": serialized([[{"torch_rng_state": torch.get_rng_state()}]]),
    }
    write(tmp_path, WHOLE, HALVES, values, add_notes)
    torch.save({"args": argparse.Namespace(lr=0.5), "iteration": 9}, tmp_path / "common.pt")
    (tmp_path / "metadata.json").write_text(json.dumps({"sharded_backend": "torch_dist"}))
    with pytest.warns(UserWarning, match="flattened shapes in which Megatron saved 'w'") as caught:
        checkpoint = ballast.open_checkpoint(tmp_path)
    assert len(caught) == 1
    assert checkpoint.metadata == {"args.lr": "0.5", "iteration": "9"}
    expected = {
        "w": WHOLE,
        "fc._extra_state/shard_1_2.0": torch.tensor(list(scales), dtype=torch.uint8),
        "rng_state/shard_0.0_1.1.0.0.torch_rng_state": torch.get_rng_state(),
    }
    assert_same(checkpoint.torch(), expected)

    for name in (".metadata", "__0_0.distcp"):
        (tmp_path / name).unlink()
    with pytest.raises(ballast.Error, match="only its format 'torch_dist' can be read"):
        ballast.open_checkpoint(tmp_path)


def test_bytes_of_another_planner_and_code_in_the_metadata(tmp_path):
    class Call:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    write(tmp_path, WHOLE, HALVES, {"raw": b"abc"}, lambda m: setattr(m, "planner_data", Call()))
    with pytest.warns(UserWarning, match="listed as its bytes|calls: 'pathlib.*touch'") as caught:
        assert ballast.open_checkpoint(tmp_path).torch()["raw"].tolist() == list(b"abc")
    assert len(caught) == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([], r"no chunk holds its element \[0, 0\]"),
        ([((0, 0), (4, 3)), ((0, 3), (3, 3))], r"no chunk holds its element \[3, 3\]"),
        # These have as many elements as the tensor.
        ([((0, 0), (4, 3)), ((0, 2), (4, 3))], r"\[0, 2\] in .* both hold its element \[0, 2\]"),
        ([((0, 0), (4, 3)), ((0, 3), (4, 4))], r"\[4, 4\], is not inside its shape \[4, 6\]"),
        ([((0,), (4,))], "is not inside its shape"),
    ],
)
def test_chunks_have_to_cover_the_tensor_exactly(boxes, cause, tmp_path):
    with pytest.raises(ballast.Error, match=f"'w': .*{cause}"):
        ballast.open_checkpoint(write(tmp_path, WHOLE, boxes))


def moving(**fields):
    return lambda metadata: vars(metadata.storage_data[MetadataIndex("w", (0, 3))]).update(fields)


def retyping(**fields):
    return lambda metadata: vars(metadata.state_dict_metadata["w"].properties).update(fields)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (moving(relative_path="../__0_0.distcp"), "not a file in the checkpoint's folder"),
        (moving(relative_path=__file__), "not a file in the checkpoint's folder"),
        (moving(relative_path="__1_0.distcp"), r"\[0, 3\] in '__1_0.distcp': No such file"),
        (moving(offset=2**62), "it may be truncated"),
        (moving(offset=-1), "place in a file is malformed"),
        (moving(offset=0, length=2500), "places more in that file than"),
        (moving(length=47), "47 bytes, too few for a dense tensor"),
        (moving(transform_descriptors=["stream.zstd/1"]), "extension 'stream.zstd/1'"),
        (retyping(dtype=torch.qint8), "'torch.qint8' is not supported; skip_unknown"),
        (retyping(layout=torch.sparse_coo), "'torch.sparse_coo' is not supported"),
        (lambda m: m.storage_data.popitem(), r"no file is given for its chunk at \[0, 3\]"),
        (lambda m: setattr(m, "storage_data", None), "no table of where the data is"),
        (lambda m: m.state_dict_metadata.update(w=3), "neither as a tensor nor as bytes"),
        (lambda m: vars(m).clear(), "not the metadata of torch.distributed.checkpoint"),
    ],
)
def test_bad_metadata(change, cause, tmp_path):
    with pytest.raises(ballast.Error, match=cause):
        ballast.open_checkpoint(write(tmp_path, WHOLE, HALVES, change=change))


def test_chunks_that_are_cut_in_too_many_places(tmp_path):
    def stagger(metadata, count=3000):
        entry, place = metadata.state_dict_metadata["w"], metadata.storage_data.popitem()[1]
        entry.size, entry.chunks = torch.Size((count + 1, count)), []
        for column in range(count):
            for row, rows in ((0, column + 1), (column + 1, count - column)):
                entry.chunks.append(ChunkStorageMetadata((row, column), (rows, 1)))
                metadata.storage_data[MetadataIndex("w", (row, column))] = place
        place.length = 4 * count

    with pytest.raises(ballast.Error, match="cut in too many different places"):
        ballast.open_checkpoint(write(tmp_path, WHOLE, HALVES, change=stagger))


def test_a_chunk_is_checked_when_it_is_read(tmp_path):
    write(tmp_path, WHOLE, HALVES, change=retyping(dtype=torch.int32))
    checkpoint = ballast.open_checkpoint(tmp_path)
    with pytest.raises(ballast.Error, match=r"it is F32 \[4, 3\], but the metadata says I32"):
        checkpoint.read("w")

    file = write(tmp_path, WHOLE, HALVES) / "__0_0.distcp"
    file.write_bytes(file.read_bytes().replace(bytes(bits(WHOLE[3, 3:])), bytes(12)))
    checkpoint = ballast.open_checkpoint(tmp_path)
    with pytest.raises(ballast.Error, match=r"chunk at \[0, 3\] in '__0_0.distcp': .*CRC"):
        checkpoint.read("w")


def test_safetensors_with_another_chunk_than_the_metadata_says(tmp_path):
    file = save({"w": WHOLE}, tmp_path, **SAFETENSORS) / "__0_0.distcp"
    file.write_bytes(file.read_bytes().replace(b"[0, 0]", b"[4, 0]"))
    with pytest.raises(ballast.Error, match=r"the file has the chunk at \[4, 0\] instead"):
        ballast.open_checkpoint(tmp_path).read("w")
    (tmp_path / ".metadata").unlink()
    with pytest.raises(ballast.Error, match=r"has only its chunk at \[4, 0\]"):
        ballast.open_checkpoint(file.rename(tmp_path / "w.safetensors"))


@pytest.mark.parametrize(
    ("state", "options", "shows_it_anywhere"),
    [
        ({"a": WHOLE, "b": WHOLE}, {}, True),
        ({"a": torch.ones(100_000), "b": torch.ones(100_000)}, {}, True),
        ({"a": WHOLE, "step": 1}, SAFETENSORS, True),
        ({"a": torch.ones(100_000), "step": 1}, SAFETENSORS, True),
        # These two are also valid files by themselves.
        ({"a": WHOLE}, {}, False),
        ({"a": WHOLE}, SAFETENSORS, False),
    ],
)
def test_a_data_file_is_refused_by_itself(state, options, shows_it_anywhere, tmp_path):
    folder = save(state, tmp_path / "folder", **options)
    places = [folder / "__0_0.distcp", folder / "renamed.pt", tmp_path / "moved.distcp"]
    for path in places + [tmp_path / "moved.pt"] * shows_it_anywhere:
        if not path.exists():
            shutil.copy(folder / "__0_0.distcp", path)
        with pytest.raises(ballast.Error, match="part of a distributed checkpoint; open the fold"):
            ballast.open_checkpoint(path)
    torch.save(torch.ones(3000), folder / "own.pt")
    assert list(ballast.open_checkpoint(folder / "own.pt").tensors) == ["tensor"]


def test_the_first_of_several_ranks_safetensors_is_refused(tmp_path):
    file = save({"w": WHOLE}, tmp_path / "saved", **SAFETENSORS) / "__0_0.distcp"
    first = shutil.copy(file, tmp_path / "shard-00001-model-00001-of-00001.safetensors")
    assert_same(ballast.open_checkpoint(first).torch(), {"w": WHOLE})
    shutil.copy(file, tmp_path / "shard-00002-model-00001-of-00001.safetensors")
    with pytest.raises(ballast.Error, match="only the first rank's chunks"):
        ballast.open_checkpoint(first)


def test_a_folder_without_its_metadata_or_with_another_programs(tmp_path):
    (save({"w": WHOLE}, tmp_path) / ".metadata").unlink()
    torch.save({"iteration": 1}, tmp_path / "common.pt")
    with pytest.raises(ballast.Error, match=r"'__0_0\.distcp', but not their '\.metadata'"):
        ballast.open_checkpoint(tmp_path)
    (tmp_path / "__0_0.distcp").unlink()
    (tmp_path / ".metadata").write_text("{}")
    assert ballast.open_checkpoint(tmp_path).metadata == {"iteration": "1"}


def test_a_save_leaves_no_doubt_which_weights_open(tmp_path):
    save({"w": WHOLE}, tmp_path)
    with pytest.raises(ballast.Error, match=r"the old weights in '\.metadata'"):
        ballast.save({"w": -WHOLE}, tmp_path)
    with pytest.raises(ballast.Error, match=r"the old weights in '\.metadata'"):
        ballast.save({"other": WHOLE}, tmp_path / "model.safetensors")
    for name in (".metadata", "__0_0.distcp"):
        with pytest.raises(ballast.Error, match="its name would mislead"):
            ballast.save({"w": -WHOLE}, tmp_path / name)

    ballast.save({"w": -WHOLE}, tmp_path / "other.safetensors")
    assert_same(ballast.open_checkpoint(tmp_path).torch(), {"w": WHOLE})
    (tmp_path / "other.safetensors").rename(tmp_path / "model.safetensors")
    with pytest.raises(ballast.Error, match=r"holds both 'model\.safetensors' and the distributed"):
        ballast.open_checkpoint(tmp_path)
    assert_same(ballast.open_checkpoint(tmp_path / ".metadata").torch(), {"w": WHOLE})
