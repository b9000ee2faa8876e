"""Writes seeds for the fuzzer. DistributedTest.cpp also reads one.

A seed of the target "distributed" is the ".metadata" of a checkpoint, and then its only data file.
"""

import collections
import functools
import io
import pickle
import signal
import tempfile
import zipfile
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex

FOLDER = Path(__file__).parent.parent / "Fuzz/Inputs"


def write(name, state, change=lambda metadata: None, **options):
    with tempfile.TemporaryDirectory() as folder:
        metadata = dcp.save(state, storage_writer=dcp.FileSystemWriter(folder, **options))
        data = Path(folder, "__0_0.distcp").read_bytes()
    # This would record the temporary path.
    metadata.storage_meta = None
    change(metadata)
    (FOLDER / "distributed" / name).write_bytes(pickle.dumps(metadata) + data)


# No straight cut divides these five chunks, which turn around the middle one.
BOXES = [((0, 0), (1, 3)), ((0, 3), (3, 2)), ((3, 1), (1, 4)), ((1, 0), (3, 1)), ((1, 1), (2, 2))]
WHOLE = torch.arange(20, dtype=torch.int16).view(4, 5)


def join(metadata):
    """Makes the tensors that are named by their offsets into the chunks of "w"."""
    entries, places = metadata.state_dict_metadata, metadata.storage_data
    for at, _ in BOXES:
        entries["w"] = entries.pop(str(at))
        places[MetadataIndex("w", at)] = places.pop(MetadataIndex(str(at), (0, 0)))
    entries["w"].size = WHOLE.shape
    entries["w"].chunks = [ChunkStorageMetadata(*map(torch.Size, box)) for box in BOXES]
    metadata.planner_data = None


class Items(dict):
    pass


Pair = collections.namedtuple("Pair", "first second")


def write_objects():
    items = Items(pair=Pair(WHOLE, io.BytesIO(b"ab")), call=functools.partial(max, 1))
    items.owner, items[signal.SIGTERM] = items, collections.UserList([WHOLE, items])
    torch.save(items, stream := io.BytesIO())
    (FOLDER / "pickle/objects").write_bytes(zipfile.ZipFile(stream).read("archive/data.pkl"))


if __name__ == "__main__":
    write_objects()
    # Each chunk is stored by columns.
    chunks = {str((y, x)): WHOLE[y : y + h, x : x + w].T.contiguous().T for (y, x), (h, w) in BOXES}
    write("pinwheel", chunks, join)
    pairs = torch.tensor([[0x21, 0x43]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    write(
        "safetensors",
        {"w": WHOLE, "pairs": pairs, "scalar": torch.tensor(1.0), "other": (3, io.BytesIO(b"ab"))},
        serialization_format=dcp.filesystem.SerializationFormat.SAFETENSORS,
    )
