"""Writes compounds.pt, and in expected.json what PyTorch computes from it. Needs PyTorch."""

import json
import warnings
from pathlib import Path

import torch

warnings.simplefilter("ignore")
torch.manual_seed(0)


def draw(*shape, sparse_dims=2):
    """Small integers, so that sums are exact in any order. About half the entries are zero."""
    kept = torch.rand(shape[:sparse_dims] + (1,) * (len(shape) - sparse_dims)) < 0.5
    return torch.randint(1, 9, shape).float() * kept


def with_empty_block(dense):
    dense[:2, 3:] = 0
    return dense


def batches():
    """Each has as many entries, and as many blocks, in other places."""
    first = with_empty_block(draw(4, 6))
    return torch.stack([first, 3 * first.flip(0), -first.flip(1)])


def narrow(csr):
    crow, col = csr.crow_indices().int(), csr.col_indices().int()
    return torch.sparse_csr_tensor(crow, col, csr.values(), csr.shape)


repeats = [[3, 0, 3, 1, 0, 3], [5, 2, 5, 0, 2, 1]]
SPARSE = {
    "csr": draw(4, 6).to_sparse_csr(),
    "csr32": narrow(draw(4, 6).to_sparse_csr()),
    "csr_empty": torch.zeros(4, 6).to_sparse_csr(),
    "csr_hybrid": draw(4, 6, 2).to_sparse_csr(dense_dim=1),
    "csr_batched": batches().to_sparse_csr(),
    "csc": draw(4, 6).to_sparse_csc(),
    "bsr": with_empty_block(draw(4, 6)).to_sparse_bsr((2, 3)),
    "bsr_flat": with_empty_block(draw(4, 6)).to_sparse_bsr((1, 3)),
    "bsr_hybrid": with_empty_block(draw(4, 6, 2)).to_sparse_bsr((2, 3), dense_dim=1),
    "bsc": with_empty_block(draw(4, 6)).to_sparse_bsc((2, 3)),
    "bsc_batched": batches().to_sparse_bsc((2, 3)),
    "coo": draw(4, 6).to_sparse(),
    "coo_rank3": draw(2, 4, 6, sparse_dims=3).to_sparse(),
    "coo_rows": draw(4, 6, sparse_dims=1).to_sparse(1),
    "coo_repeats": torch.sparse_coo_tensor(repeats, torch.arange(1.0, 7), (4, 6)),
    "coo_hybrid_repeats": torch.sparse_coo_tensor(
        repeats, draw(6, 2, sparse_dims=0) + 1, (4, 6, 2)
    ),
}


def per_channel(scales, zero_points, axis, dtype):
    scales = torch.tensor(scales, dtype=torch.float64)
    return lambda x: torch.quantize_per_channel(x, scales, torch.tensor(zero_points), axis, dtype)


QUANTIZERS = {
    "qint8": lambda x: torch.quantize_per_tensor(x, 0.05, 3, torch.qint8),
    "quint8": lambda x: torch.quantize_per_tensor(x, 0.05, 131, torch.quint8),
    "qint32": lambda x: torch.quantize_per_tensor(x, 0.05, -7, torch.qint32),
    "qint8_rows": per_channel([0.05, 0.1, 0.3, 0.0137], [0, -5, 7, 1], 0, torch.qint8),
    "quint8_columns": per_channel(
        [0.05] * 3 + [0.1] * 3, [0, 1, 128, 200, 255, 9], 1, torch.quint8
    ),
}

# Halfway between steps of 0.05, and beyond the ends of 8 bits.
ties = ((torch.arange(-12, 12).double() * 5 + 0.5) * 0.05).float().reshape(4, 6)
ties[0, 0], ties[3, 5] = -1000, 1000

tensors, expected = {"ties": ties, **SPARSE}, {}
for name, weight in SPARSE.items():
    dense = weight.to_dense()
    product = dense @ torch.arange(1.0, dense.shape[-1] + 1)
    expected[name] = [product, 2 * dense, (2 * dense) ** 2, dense, product]
for name, quantize in QUANTIZERS.items():
    tensors[name] = weight = quantize(3 * torch.randn(4, 6))
    old, new = weight.dequantize(), quantize(ties).dequantize()
    expected[name] = [old.double() @ torch.arange(1.0, 7).double(), new, old, old]

folder = Path(__file__).parent
torch.save(tensors, folder / "compounds.pt")
lines = (
    f'"{name}": {json.dumps([v.tolist() for v in values])}' for name, values in expected.items()
)
(folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
