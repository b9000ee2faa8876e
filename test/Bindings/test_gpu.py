"""Ballast beside a PyTorch program's own work on a GPU, with default settings.

A kernel that spins keeps a stream busy, so a step that fails to wait for that stream gives a wrong
value. Most tests also run on the CPU, which checks the tests themselves and nothing about CUDA.
"""

from contextlib import nullcontext

import pytest
import torch

import ballast

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Place:
    """A device, and the stream that a test's work goes to."""

    def __init__(self, device, has_side_stream=False):
        self.device, self.has_side_stream = device, has_side_stream
        self.is_gpu = device == "cuda"
        self.size = 1 << 22 if self.is_gpu else 1 << 10

    def stream(self):
        return torch.cuda.stream(torch.cuda.Stream()) if self.has_side_stream else nullcontext()

    def delay(self):
        """Holds back the current stream's later work, for some tenths of a second."""
        if self.is_gpu:
            torch.cuda._sleep(400_000_000)

    def finish(self):
        if self.is_gpu:
            torch.cuda.synchronize()


DEVICES = [
    pytest.param(Place("cpu"), id="cpu"),
    pytest.param(Place("cuda"), id="default-stream", marks=needs_gpu),
]
SIDE_STREAM = pytest.param(Place("cuda", has_side_stream=True), id="side-stream", marks=needs_gpu)
on_each_device = pytest.mark.parametrize("place", DEVICES)
on_each_stream = pytest.mark.parametrize("place", [*DEVICES, SIDE_STREAM])


def values(tensor):
    return tensor.unique().tolist()


@pytest.fixture
def weight(place):
    return torch.full([place.size], 2.0, device=place.device)


@pytest.fixture
def store(place, weight, tmp_path):
    """A store whose tag "kept" has `weight` at 2.

    Everything has run once. A first allocation, or the loading of a kernel, waits for the whole
    GPU, which would hide a missing wait.
    """
    store = ballast.Store(place.device)
    store.adopt({"weight": weight})
    store.declare_tag("kept")
    weight.mul_(1)
    store.backup("kept")
    store.restore("kept")
    store.save(tmp_path / "earlier.safetensors")
    place.finish()
    return store


@on_each_stream
def test_a_backup_comes_after_queued_writes(place, store, weight):
    with place.stream():
        place.delay()
        weight.mul_(3)
        store.backup("kept")
    assert values(store.peek("kept", "weight").torch()) == [6]


@on_each_stream
def test_a_restore_comes_after_queued_writes(place, store, weight):
    with place.stream():
        place.delay()
        weight.mul_(3)
        store.restore("kept")
    place.finish()
    assert values(weight) == [2]


@on_each_stream
def test_a_save_comes_after_queued_writes(place, store, weight, tmp_path):
    with place.stream():
        place.delay()
        weight.mul_(3)
        store.save(tmp_path / "later.safetensors")
    saved = ballast.open_checkpoint(tmp_path / "later.safetensors")
    assert values(saved.read("weight").torch()) == [6]


@on_each_stream
@pytest.mark.parametrize("source", [torch.Tensor.clone, torch.Tensor.numpy], ids=["torch", "numpy"])
def test_a_later_batch_spares_one_that_is_still_read(place, source):
    store, peaks = ballast.Store(place.device), []
    with place.stream():
        for step in range(10):
            (moved,) = store.move([source(torch.full([place.size], step))])
            moved = moved if torch.is_tensor(moved) else torch.from_dlpack(moved)
            place.delay()
            peaks.append(moved.max())
            del moved
    place.finish()
    assert [peak.item() for peak in peaks] == list(range(10))


@needs_gpu
@pytest.mark.parametrize("told_by", ["record_stream", "release"])
def test_a_batch_may_be_read_on_another_stream_than_it_was_moved_on(told_by):
    store, reader, peaks = ballast.Store("cuda"), torch.cuda.Stream(), []
    for step in range(10):
        held = store.move([torch.full([1 << 22], step)])
        reader.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(reader):
            Place("cuda").delay()
            peaks.append(held[0].max())
            if told_by == "release":
                held.clear()
        if told_by == "record_stream":
            held.pop().record_stream(reader)
    torch.cuda.synchronize()
    assert [peak.item() for peak in peaks] == list(range(10))


@on_each_device
def test_a_dropped_tag_spares_a_copy_from_it(place, weight):
    backuper = ballast.TensorBackuper.create(lambda: [("weight", weight)], None)
    backuper.backup("sent")
    # The copy starts inside the tag's tensor, so its address does not identify the allocation.
    received = torch.zeros_like(weight[8:])
    place.delay()
    received.copy_(backuper.get("sent")["weight"][8:], non_blocking=True)
    backuper.drop("sent")
    # Either of these could be given the memory that the tag had.
    torch.empty(place.size, pin_memory=place.is_gpu).fill_(5)
    with Place(place.device, has_side_stream=place.is_gpu).stream():
        other = torch.full_like(weight, 7)
        ballast.TensorBackuper.create(lambda: [("weight", other)], None).backup("next")
    place.finish()
    assert values(received) == [2]


@needs_gpu
def test_a_move_gets_memory_that_pytorch_only_caches():
    store, batch = ballast.Store("cuda"), torch.full([1 << 30], 9, dtype=torch.uint8)
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info()
    try:
        # The tensor goes at once, and PyTorch keeps its memory.
        torch.empty(free - batch.nbytes // 4, dtype=torch.uint8, device="cuda")
        assert torch.cuda.mem_get_info()[0] < batch.nbytes
        (moved,) = store.move([batch])
        assert (moved.min().item(), moved.max().item()) == (9, 9)
    finally:
        torch.cuda.empty_cache()


@on_each_device
def test_very_many_small_tensors_come_back(place):
    count = 20_000 if place.is_gpu else 200
    expected = torch.arange(count * 100, device=place.device).view(count, 100)
    rows = [row.clone() for row in expected]
    store = ballast.Store(place.device)
    store.adopt({f"row{index}": row for index, row in enumerate(rows)})
    store.declare_tag("kept")
    store.backup("kept")
    for row in rows:
        row.fill_(-1)
    store.restore("kept")
    assert torch.equal(torch.stack(rows), expected)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("place", DEVICES)
def test_a_run_rolls_back_and_resumes(place, fused, tmp_path):
    def make_run():
        model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout()).to(place.device)
        generator = torch.cuda.default_generators[0] if place.is_gpu else torch.default_generator
        optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
        tags = ballast.TensorBackuper.of({"model": model, "optimizer": optimizer, "rng": generator})

        def step():
            place.delay()
            model(torch.randn(8, 64, device=place.device)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            return model[0].weight.detach().clone()

        return tags, step

    with place.stream():
        tags, step = make_run()
        tags.backup("start")
        first = step()
        tags.save_in_background(tmp_path)
        second = step()
        tags, step = make_run()
        tags.load(tmp_path)
        assert torch.equal(step(), second)
        tags.restore("start")
        assert torch.equal(step(), first)
