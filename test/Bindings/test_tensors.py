"""Tensors on their way in and out, and `swap`."""

import gc
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import ballast

DTYPES = [
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz),
    *(torch.float8_e8m0fnu, torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
]


def through_store(value, dtype=None):
    store = ballast.Store(threads=1)
    store.declare("x", dtype or value.dtype, getattr(value, "shape", ()))
    store.write("x", value)
    return store.read("x")


def test_import_needs_no_other_library():
    program = """
import sys, ballast
assert not {"torch", "numpy", "ballast._checkpoint"} & sys.modules.keys()
assert "libLLVM" not in open("/proc/self/maps").read()
store = ballast.Store()
store.declare("x", "bfloat16", [])
store.write("x", 1.5)
print(store.read("x").item())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1.5\n"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_keeps_its_values(dtype):
    original = torch.tensor([[1, 2, 4], [8, 1, 16]]).to(dtype)
    tensor = through_store(original.t())
    assert (tensor.dtype, tensor.shape) == (str(dtype).removeprefix("torch."), (3, 2))
    assert tensor.tolist() == original.t().tolist()
    assert tensor.torch().dtype == dtype
    assert torch.from_dlpack(tensor).tolist() == original.t().tolist()
    assert tensor.numpy().dtype.name == tensor.dtype
    assert through_store(tensor.numpy()[::-1]).tolist() == original.t().tolist()[::-1]


def test_conversions_share_memory_and_keep_it():
    tensor = through_store(torch.zeros(1 << 20, dtype=torch.bfloat16))
    in_torch, in_numpy = tensor.torch(), np.asarray(tensor)
    copied = torch.from_dlpack(tensor, copy=True)
    del tensor
    gc.collect()
    in_torch.fill_(3)
    del in_torch
    assert in_numpy[-1] == 3
    assert copied[-1] == 0


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1)])
def test_scalars_and_empty_tensors(shape):
    tensor = through_store(torch.ones(shape))
    assert tensor.torch().shape == tensor.numpy().shape == shape
    assert tensor.tolist() == torch.ones(shape).tolist()


def test_values_that_dlpack_cannot_describe():
    z = torch.tensor([1 + 2j, 3 - 4j])
    assert through_store(z.conj()).tolist() == [1 - 2j, 3 + 4j]
    assert through_store(z.conj().imag).tolist() == [-2, 4]
    assert through_store(torch.nn.Parameter(torch.ones(1))).tolist() == [1]
    assert through_store(np.array([1, 2], ">i4"), "int32").tolist() == [1, 2]
    assert through_store(np.array([(1, 2), (3, 4)], "i1,f4")["f1"]).tolist() == [2, 4]
    assert through_store(np.broadcast_to(np.float32(7), [2])).tolist() == [7, 7]
    assert through_store(np.int16(5)).item() == 5


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        (128, "int8", "is int8, which cannot hold 128"),
        (-1, "uint64", "is uint64, which cannot hold -1"),
        (2, "bool", "is bool, which cannot hold 2"),
        (1.5, "int32", "is int32, which cannot hold 1.5"),
        (1j, "float32", "is float32, which cannot hold 1j"),
        (torch.empty((), device="meta"), None, "value for 'x': a meta tensor has no data"),
        (torch.ones(2).to_sparse(), None, "it is sparse"),
        (np.array(["a"]), "int8", "no element type 'str32'"),
        (torch.ones(2), "float16", "the element types differ"),
    ],
)
def test_refused_values(value, dtype, message):
    with pytest.raises(ballast.Error, match=message):
        through_store(value, dtype)


def test_a_list_is_not_a_tensor():
    with pytest.raises(TypeError, match="has to be a tensor with DLPack, not list"):
        through_store([1.0], "float32")


def test_cast_gives_the_bits_of_torch():
    values = torch.randn(1000, generator=torch.Generator().manual_seed(0))
    assert torch.equal(through_store(values).cast("bfloat16").torch(), values.bfloat16())


def test_swap_keeps_addresses_and_tells_autograd():
    first, second = torch.nn.Parameter(torch.arange(5000.0)), np.ones(5000, np.float32)
    address, loss = first.data_ptr(), (first * first).sum()
    ballast.swap(first, second)
    assert first.data_ptr() == address
    assert torch.equal(first, torch.ones(5000))
    assert np.array_equal(second, np.arange(5000))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_swap_reads_both_then_writes_each(dtype):
    rng = random.Random(dtype)
    for _ in range(100):
        shape = [rng.randint(0, 3) for _ in range(3)]
        chosen = []
        for _ in range(2):
            steps = [rng.choice([1, 1, 2, -1]) for _ in shape]
            starts = [rng.randint(0, 1) for _ in shape]
            chosen.append((rng.sample(range(3), 3), steps, starts))

        def views(base, shape=shape, chosen=chosen):
            for order, steps, starts in chosen:
                stepped = base.transpose(order)[tuple(slice(None, None, step) for step in steps)]
                yield stepped[tuple(slice(a, a + n) for a, n in zip(starts, shape, strict=True))]

        actual = np.arange(512).astype(dtype).reshape(8, 8, 8)
        expected = actual.copy()
        ballast.swap(*views(actual))
        first, second = views(expected)
        first[...], second[...] = second.copy(), first.copy()
        assert np.array_equal(actual, expected)


def test_swap_of_a_conjugated_view():
    first, second = torch.tensor([1 + 2j]), torch.tensor([3 + 4j])
    ballast.swap(first.conj(), second)
    assert (first.item(), second.item()) == (3 - 4j, 1 - 2j)


def test_refused_swaps_change_nothing():
    first = np.zeros(2)
    with pytest.raises(ballast.Error, match=r"float64 \[2\] and one of float64 \[3\]"):
        ballast.swap(first, np.ones(3))
    with pytest.raises(ballast.Error, match="the second tensor is read-only"):
        ballast.swap(first, np.broadcast_to(1.0, [2]))
    assert not first.any()


def test_comparisons_are_of_values_or_refused():
    three = through_store(torch.tensor(3))
    assert (three == 3, three != 3, three == 4) == (True, False, False)
    with pytest.raises(TypeError, match="compare tensors through"):
        _ = three == torch.tensor(3)
