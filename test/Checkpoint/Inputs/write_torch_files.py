"""Writes the files in torch/, and in torch/expected.json what PyTorch and NumPy read from them.

The tests run without PyTorch, so the files are committed. Run this after changing it.
"""

import argparse
import collections
import io
import json
import pickle
import struct
import warnings
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.testing._internal.two_tensor import TwoTensor

FOLDER = Path(__file__).parent / "torch"
DTYPES = {
    "bool": "BOOL",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"complex{bits}": f"C{bits}" for bits in (32, 64, 128)},
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float4_e2m1fn_x2": "F4",
}


class Tagged(torch.Tensor):
    pass


class Config:
    pass


def count(*shape):
    return torch.arange(1.0, 1 + np.prod(shape)).reshape(shape).clone()


def dtypes():
    pairs = torch.arange(0x10, 0x76, 0x11, dtype=torch.uint8).reshape(2, 3)
    pairs = pairs.view(torch.float4_e2m1fn_x2)
    plain = {name: count(2).to(getattr(torch, name)) for name in DTYPES if "x2" not in name}
    return plain | {"float4": pairs, "float4_row": pairs[1], "float4_transposed": pairs.t()}


def views():
    weight, hidden, z = count(3, 4), count(10), torch.tensor([1 + 2j, 3 - 4j])
    return {
        "weight": weight,
        "tied": weight,
        "row": weight[1],
        "transposed": weight.t(),
        "stepped": weight[::2, 1::2],
        "low": hidden[:6],
        "high": hidden[4:],
        "expanded": count(2).expand(3, 2),
        "conjugate": z.conj(),
        "negative": z.clone().conj().imag,
        "scalar": torch.tensor(7),
        "empty": torch.zeros(0, 3),
    }


def training():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    optimizer = torch.optim.Adam(model.parameters())
    model(count(1, 2)).sum().backward()
    optimizer.step()
    return {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "epoch": 3,
        "seed": 2**64 - 1,
        "debt": -(2**70),
        "loss": np.float32(0.5),
        "best": float("inf"),
        "format": "mine",
        "args": argparse.Namespace(lr=0.25, name="rün", amp=True, out=Path("runs")),
        "history": collections.defaultdict(list, {7: [count(1), (count(2), None)]}),
        "losses": [0.5] * 20,
        "dtype": torch.bfloat16,
        "device": torch.device("cuda", 1),
        "size": torch.Size([2, 3]),
        "others": [{1}, frozenset("a"), b"\xff", bytearray(), 1j, range(3), np.str_("é")],
        "counts": collections.Counter("aa"),
        "recent": collections.deque([count(1)], 4),
        "arrays": {
            "c": np.arange(200, 206, dtype=np.uint8).reshape(2, 3),
            "fortran": np.arange(6, dtype=">i2").reshape(2, 3).T,
            "permuted": np.arange(12, dtype=np.int8).reshape(2, 3, 2).transpose(1, 2, 0),
            "empty": np.zeros(0),
        },
    }


def parameters():
    marked = torch.nn.Parameter(count(2))
    marked.group, marked.options, marked.mask = "decay", {"betas": (0.5, 1)}, count(2) > 1
    tagged = count(3).as_subclass(Tagged)
    tagged.unit = "m"
    return {
        "trained": torch.nn.Parameter(count(2)),
        "frozen": torch.nn.Parameter(count(2), requires_grad=False),
        "leaf": count(2).requires_grad_(),
        "marked": marked,
        "tagged": tagged,
        "wrapper": TwoTensor(count(2), -count(2)),
        "from_numpy": Call(
            torch._utils._rebuild_device_tensor_from_numpy,
            (np.float32([1, 2]), torch.bfloat16, "xla:0", False),
        ),
        "from_cpu": Call(
            torch._utils._rebuild_device_tensor_from_cpu_tensor,
            (count(2), torch.float32, "xla:0", True),
        ),
    }


class Call:
    """Is pickled as a call, which stands in for a device or a Python that is not at hand."""

    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def sparse():
    matrix = torch.tensor([[1.0, 0, 0, 2], [0, 3, 0, 0], [0, 0, 0, 0], [0, 0, 4, 5]])
    csr = matrix.to_sparse_csr()
    narrow = (csr.crow_indices().int(), csr.col_indices().int(), csr.values().clone())
    hybrid = torch.stack([matrix, -matrix], 2)
    return {
        "coo": torch.nn.Parameter(matrix.to_sparse()),
        "uncoalesced": torch.sparse_coo_tensor([[2, 0, 2], [1, 3, 1]], count(3), (4, 4)),
        "hybrid_coo": matrix.to_sparse(1),
        "csr": csr,
        "csc": matrix.to_sparse_csc(),
        "bsr": matrix.to_sparse_bsr((2, 2)),
        "bsc": matrix.to_sparse_bsc((2, 1)),
        "int32": torch.sparse_csr_tensor(*narrow, (4, 4)),
        "batched": torch.stack([matrix, matrix.t()]).to_sparse_csr(),
        "hybrid_csr": hybrid.to_sparse_csr(dense_dim=1),
        "zeros": torch.zeros(2, 2).to_sparse(),
    }


def quantized():
    x = count(3, 5) / 2
    scales, points = torch.tensor([0.5, 0.25, 2]), torch.tensor([0, 1, 2])
    names = ("qint8", "quint8", "qint32", "quint4x2", "quint2x4")
    linear = torch.ao.nn.quantized.Linear(5, 3)
    linear.set_weight_bias(torch.quantize_per_tensor(x, 0.5, 0, torch.qint8), count(3))
    return {name: torch.quantize_per_tensor(x, 0.5, 1, getattr(torch, name)) for name in names} | {
        "rows": torch.quantize_per_channel(x, scales, points, 0, torch.qint8),
        "columns": torch.quantize_per_channel(x.t().contiguous(), scales, points, 1, torch.quint8),
        "fractional": torch.quantize_per_channel(x, scales, points + 0.5, 0, torch.quint8),
        "linear": linear.state_dict(),
    }


def nested():
    parts = [count(2, 3), -count(1, 3)]
    jagged = torch.nested.nested_tensor(parts, layout=torch.jagged)
    holes = torch.nested.nested_tensor_from_jagged(
        count(5, 2), torch.tensor([0, 3, 5]), torch.tensor([2, 1])
    )
    return {
        "strided": torch.nested.nested_tensor(parts),
        "strided_transposed": torch.nested.nested_tensor(parts).transpose(1, 2),
        "jagged": jagged,
        "jagged_transposed": jagged.clone().transpose(1, 2),
        "holes": holes,
    }


def keyed():
    own = torch.nn.Parameter(count(2))
    own.key_list = ["a", "b"]
    return {
        "cams": {"pose": count(3, 2), "gain": count(3), "bias": count(2), "key_list": [30, 10, 20]},
        "flat.weight": count(2, 2),
        "flat.key_list": ("left", 'r"ï'),
        "extra.weight": count(2),
        "extra._extra_state": {"key_list": [("rig", 2), ("rig", (np.int64(1), 0.5))]},
        "own": own,
        "ids.weight": count(2),
        "ids.key_list": torch.tensor([5, -7]),
        "pairs.weight": count(2),
        "pairs.key_list": np.array([[1, 2], [3, 4]]).T,
        "words.weight": count(2),
        "words.key_list": np.array(["é", "\U0001f600b"]),
        "objects.weight": count(2),
        "objects.key_list": np.array(["a", 1], dtype=object),
    }


def save(name, value, **options):
    # A file object keeps the file's name out of the archive.
    with (FOLDER / name).open("wb") as file:
        torch.save(value, file, **options)


def rezip(name, value, compression=zipfile.ZIP_STORED, change=lambda _, data: data):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(FOLDER / name, "w") as new:
        for member in old.namelist():
            info = zipfile.ZipInfo(member)
            info.compress_type = compression
            with new.open(info, "w", force_zip64=True) as target:
                target.write(change(member, old.read(member)))


def save_big_endian(name):
    widths = {"0": 4, "1": 2, "2": 8, "3": 4}

    def swap(member, data):
        if width := widths.get(Path(member).name):
            return np.frombuffer(data, f"u{width}").byteswap().tobytes()
        return b"big" if member.endswith("byteorder") else data

    x = count(2, 2)
    value = {"f32": x, "bf16": x.bfloat16(), "i64": x.long().t(), "c64": x + 1j}
    rezip(name, value, change=swap)


def save_storage_views(name):
    """As PyTorch 0.3 wrote a view of a storage, and Python 2 an OrderedDict."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if not isinstance(value, slice):
                return None
            view = (f"view{value.start}", value.start, value.stop - value.start)
            return ("storage", torch.FloatStorage, "root", "cuda:0", 6, view)

    def tensor(storage, offset, size):
        return Call(torch._utils._rebuild_tensor, (storage, offset, (size,), (1,)))

    pairs = [["all", tensor(slice(0, 6), 0, 6)], ["part", tensor(slice(2, 5), 1, 2)]]
    with (FOLDER / name).open("wb") as file:
        for header in (torch.serialization.MAGIC_NUMBER, 1001, {"little_endian": False}):
            pickle.dump(header, file, 2)
        Pickler(file, 2).dump(Call(collections.OrderedDict, (pairs,)))
        pickle.dump(["root"], file, 2)
        file.write(struct.pack("<q6f", 6, *range(6)))


def write_files():
    legacy = {"_use_new_zipfile_serialization": False}
    for kind in (dtypes, views, training, parameters, sparse, quantized, nested, keyed):
        save(f"{kind.__name__}.pt", kind())
    save("protocol5.pt", training(), pickle_protocol=5)
    save("bare.pt", count(2, 2))
    save("meta.pt", torch.nn.Linear(3, 2, device="meta").state_dict())
    with mock.patch("torch.serialization.location_tag", return_value="cuda:3"):
        save("cuda.pt", {"weight": count(2)})
    save("legacy.pt", views() | {"sparse": count(2).to_sparse()}, **legacy)
    save("legacy_protocol4.pt", {"half": count(2).half(), "s": {1}}, pickle_protocol=4, **legacy)
    save_storage_views("legacy_views.pt")
    save_big_endian("big_endian.pt")
    rezip("deflated.pt", views(), zipfile.ZIP_DEFLATED)
    save("unknown.pt", {"weight": count(2), "config": Config(), "names": np.array(["a"])})
    save("module.pt", torch.nn.Linear(1, 1))

    arrays = {
        "c": count(2, 3).numpy(),
        "fortran": np.arange(6, dtype=">i4").reshape(2, 3).T,
        "mask": np.array([True, False]),
        "scalar": np.complex64(1 + 2j),
        "cams.weight": count(2).numpy(),
        "cams.key_list": np.array(["left", "right"], ">U5"),
    }
    np.save(FOLDER / "fortran.npy", arrays["fortran"])
    np.savez(FOLDER / "stored.npz", **arrays)
    np.savez_compressed(FOLDER / "compressed.npz", **arrays)
    np.savez(FOLDER / "unknown.npz", a=count(2), b=np.array([None]), c=np.zeros(1, "i1,i1"))


def parts_of(tensor):
    if tensor.is_nested:
        return dict(enumerate(tensor.unbind()))
    if tensor.layout == torch.sparse_coo:
        return {"indices": tensor._indices(), "values": tensor._values()}
    if tensor.layout != torch.strided:
        by_row = tensor.layout in (torch.sparse_csr, torch.sparse_bsr)
        names = ("crow_indices", "col_indices") if by_row else ("ccol_indices", "row_indices")
        return {name: getattr(tensor, name)() for name in (*names, "values")}
    if not tensor.is_quantized:
        return None
    if tensor.qscheme() == torch.per_tensor_affine:
        scales = torch.tensor(tensor.q_scale(), dtype=torch.float64)
        points = torch.tensor(tensor.q_zero_point())
    else:
        scales, points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    integers = tensor.int_repr()
    if tensor.dtype in (torch.quint4x2, torch.quint2x4):
        integers = (tensor.dequantize() / scales + points).to(torch.uint8)
    return {"int_repr": integers, "scales": scales.double(), "zero_points": points}


def describe(tensor):
    dtype, shape = DTYPES[str(tensor.dtype).removeprefix("torch.")], list(tensor.shape)
    if dtype == "F4":
        shape[-1] *= 2
        tensor = tensor.view(torch.uint8)
    if tensor.is_meta:
        return {"dtype": dtype, "shape": shape}
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1)
    flat = flat.clone(memory_format=torch.contiguous_format)
    return {"dtype": dtype, "shape": shape, "hex": bytes(flat.untyped_storage()).hex()}


def flatten(value, name):
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        value = torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
    if name.endswith("key_list"):
        return
    if isinstance(value, torch.Tensor):
        parts = parts_of(value)
        if parts is None and not isinstance(value, TwoTensor):
            yield name or "tensor", describe(value)
        value = vars(value) if parts is None else parts
    if isinstance(value, (list, tuple, collections.deque)):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flatten(item, f"{name}.{key}" if name else str(key))


def load(path):
    if path.suffix == ".pt":
        return torch.load(path, map_location="cpu", weights_only=False)
    loaded = np.load(path, allow_pickle=True)
    return {path.stem: loaded} if path.suffix == ".npy" else dict(loaded)


def main():
    warnings.simplefilter("ignore")
    write_files()
    files = []
    for path in sorted(FOLDER.iterdir()):
        if path.name not in ("expected.json", "module.pt"):
            tensors = sorted(flatten(load(path), ""))
            lines = ",\n".join(f'    "{name}": {json.dumps(entry)}' for name, entry in tensors)
            files.append(f'  "{path.name}": {{\n{lines}\n  }}')
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(files) + "\n}\n")


if __name__ == "__main__":
    main()
