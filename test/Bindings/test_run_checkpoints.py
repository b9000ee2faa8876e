"""Saves and loads of a backuper, and of nested state, in one process."""

import argparse
import collections
import copy
import dataclasses
import datetime
import enum
import io
import json
import math
import pathlib
import random
import sys
import threading
import typing

import numpy
import pytest
import safetensors
import safetensors.torch
import torch
from runs import OPTIMIZERS, ExtraLinear, assert_same, drift, make_run, size_of, state_of, step
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.testing._internal.two_tensor import TwoTensor

import ballast
from ballast import TensorBackuper

INPUTS = pathlib.Path(__file__).parent / "Inputs"


class Phase(enum.Enum):
    WARM = 1


class Position(typing.NamedTuple):
    shard: int
    offset: int


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    rate: float


def weights(seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"embed": (1500, 256), "up": (512, 300), "norm": (256,)}
    return {name: torch.randn(x, generator=generator).bfloat16() for name, x in shapes.items()}


def clone(tensors):
    return {name: tensor.clone() for name, tensor in tensors.items()}


@pytest.mark.parametrize("saved_at", [0, 4])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_resumed_run_ends_with_the_bits_of_an_uninterrupted_one(tmp_path, optimizer, saved_at):
    run = make_run(optimizer)
    tags = TensorBackuper.of(run)
    tags.backup("start")
    tags.backup("ref", only="model")
    start = state_of(run)
    for index in range(9):
        if index == saved_at:
            saving = tags.save_in_background(tmp_path / "new/run", metadata={"job": "7"})
        step(run)
    saving.result()
    expected = state_of(run)

    run = make_run(optimizer, seed=1)
    tags = TensorBackuper.of(run)
    assert tags.load(tmp_path / "new/run") == {"job": "7"}
    while run["step"] < 9:
        step(run)
    assert_same(state_of(run), expected)
    assert tags.backup_tags == ["start", "ref"]
    tags.restore("ref")
    assert_same(run["model"].state_dict(), start["model"])
    assert run["step"] == 9
    tags.restore("start")
    assert_same(state_of(run), start)


def test_other_programs_read_the_weights_and_nothing_is_a_pickle(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=2, n_positions=4)
    model = transformers.GPT2LMHeadModel(config)
    optimizer = torch.optim.AdamW(model.parameters())
    tags = TensorBackuper.of({"optimizer": optimizer, "policy": torch.compile(model)})
    tags.backup("ref")
    model(torch.tensor([[1, 2]])).logits.sum().backward()
    optimizer.step()
    tags.save(tmp_path)
    for file in tmp_path.iterdir():
        safetensors.torch.load_file(file)
    config.save_pretrained(tmp_path)
    opened, report = type(model).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert_same(opened.state_dict(), model.state_dict())

    # A folder from `save_pretrained` has one name of a tie.
    model.save_pretrained(tmp_path / "plain")
    for path in (tmp_path / "plain", tmp_path):
        first, second = (transformers.GPT2LMHeadModel(config) for _ in range(2))
        TensorBackuper.of({"policy": first}).load(path, only="policy")
        TensorBackuper.create(second.state_dict).load(path)
        assert_same([first.state_dict(), second.state_dict()], [model.state_dict()] * 2)


@pytest.mark.parametrize("kind", ["backuper", "store"])
def test_tags_take_the_room_of_their_differences(tmp_path, kind):
    tensors, generator, values = weights(), torch.Generator().manual_seed(1), {}

    def make(tensors):
        if kind == "backuper":
            return TensorBackuper.create(tensors.items)
        store = ballast.Store()
        store.adopt(tensors)
        for tag in ("ref", "old", "actor"):
            store.declare_tag(tag)
        return store

    tags = make(tensors)
    for tag, share in {"ref": 0.1, "old": 0.01, "actor": 0.01}.items():
        tags.backup(tag)
        values[tag] = clone(tensors)
        drift(tensors.values(), share, generator)
    tags.save(tmp_path)
    assert size_of(tmp_path) < 1.15 * sum(x.nbytes for x in tensors.values())

    opened = ballast.open_checkpoint(tmp_path)
    loaded = weights(seed=2)
    (tags := make(loaded)).load(tmp_path)
    assert_same(loaded, tensors)
    for tag, value in values.items():
        assert_same(opened.tags[tag].torch(), dict(sorted(value.items())))
        tags.restore(tag)
        assert_same(loaded, value)


@pytest.mark.parametrize("seed", range(6))
def test_random_tags_come_back(tmp_path, seed):
    """Many tags, so that chains reach their limit, of tensors with all layouts."""
    choices, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    dtype = [torch.bfloat16, torch.float32, torch.uint8, torch.complex128, torch.bool, torch.int64][
        seed
    ]

    def make():
        sizes = {"big": (700, 401), "turned": (90, 70), "tiny": (3,), "none": (0, 2), "one": ()}
        tensors = {
            name: torch.randint(2, x, generator=generator).to(dtype) for name, x in sizes.items()
        }
        return tensors | {"turned": tensors["turned"].T, "tied": tensors["big"]}

    tensors, values = make(), {}
    tags = TensorBackuper.create(tensors.items)
    for tag in map(str, range(14)):
        for tensor in tensors.values():
            share = choices.choice([0, 0.001, 0.001, 0.02, 0.02, 0.9])
            tensor[torch.rand(tensor.shape, generator=generator) < share] = choices.randrange(
                2 if dtype == torch.bool else 99
            )
        if choices.random() < 0.3:
            tensors["big"][100:500] = torch.randint(2, (400, 401), generator=generator)
        tags.backup(tag)
        values[tag] = clone(tensors)
    tags.save(tmp_path, max_shard_bytes=choices.choice([None, 100_000]))

    loaded = make()
    (tags := TensorBackuper.create(loaded.items)).load(tmp_path)
    assert_same(loaded, tensors)
    assert tags.backup_tags == list(values)
    for tag, value in values.items():
        tags.restore(tag)
        assert_same(loaded, value)


def test_a_background_save_has_the_state_and_tags_of_its_start(tmp_path, monkeypatch):
    tensors = weights()
    tags = TensorBackuper.create(tensors.items)
    tags.backup("kept")
    tags.backup("dropped")
    first, lent = clone(tensors), tags.get("kept")
    drift(tensors.values(), 0.01, None)
    second = clone(tensors)

    may_write, merge = threading.Event(), ballast._merging.merge
    monkeypatch.setattr(
        ballast._merging, "merge", lambda *a, **k: may_write.wait() and merge(*a, **k)
    )
    saving = tags.save_in_background(tmp_path)
    lent["up"].zero_()
    tags.drop("dropped")
    for tensor in tensors.values():
        tensor.normal_()
    tags.backup("kept")
    may_write.set()

    opened = ballast.open_checkpoint(tmp_path)
    assert saving.done()
    for found, value in (
        (opened, second),
        (opened.tags["kept"], first),
        (opened.tags["dropped"], first),
    ):
        assert_same(found.torch(), dict(sorted(value.items())))
    assert tags.backup_tags == ["kept"]
    tags.drop("kept")
    del lent
    tags.save(tmp_path)
    assert tags.stats.held_bytes == 0
    assert not ballast.open_checkpoint(tmp_path).tags


def test_a_single_tag_takes_the_loaded_values(tmp_path):
    TensorBackuper.create(weights().items, "actor").save(tmp_path)
    tensors = weights(seed=1)
    tags = TensorBackuper.create(tensors.items, "actor", reports_writes=True)
    tags.backup("actor")
    tags.load(tmp_path)
    assert_same(tags.get("actor"), weights())


def test_damage_anywhere_changes_nothing(tmp_path):
    run = make_run()
    tags = TensorBackuper.of(run)
    tags.backup("t")
    step(run)
    tags.save(tmp_path)
    step(run)
    tags.backup("t")
    before = state_of(run)
    for file in tmp_path.iterdir():
        intact = file.read_bytes()
        for damaged in (intact[:-1] + bytes([intact[-1] ^ 1]), intact[:-1]):
            file.write_bytes(damaged)
            with pytest.raises(ballast.Error, match=r"damaged|truncated"):
                tags.load(tmp_path)
            assert_same(state_of(run), before)
            tags.restore("t")
            assert_same(state_of(run), before)
        file.write_bytes(intact)


def test_a_delta_from_weights_that_another_program_has_changed_is_refused(tmp_path):
    tensors, head = weights(), tmp_path / "model.safetensors"
    tags = TensorBackuper.create(tensors.items)
    tags.backup("ref")
    drift(tensors.values(), 0.01, None)
    tags.save(head)
    with safetensors.safe_open(head, "pt") as file:
        metadata = file.metadata()
    safetensors.torch.save_file(weights(seed=1), head, metadata)
    with pytest.raises(ballast.Error, match="delta from a tensor that has been changed"):
        tags.load(head)
    tags.load(head, tags=False)
    assert_same(tensors, weights(seed=1))


def test_weights_that_ballast_edits_keep_the_run_around_them(tmp_path):
    run = make_run()
    tags = TensorBackuper.of(run)
    tags.backup("ref")
    first = state_of(run)
    step(run)
    tags.save(tmp_path)
    edited = ballast.open_checkpoint(tmp_path).torch()
    edited["0.bias"].zero_()
    ballast.save(edited, tmp_path)
    expected = state_of(run)
    expected["model"]["0.bias"].zero_()
    (tags := TensorBackuper.of(run := make_run(seed=1))).load(tmp_path)
    assert_same(state_of(run), expected)
    tags.restore("ref")
    assert_same(state_of(run), first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run.pop("scheduler"), "it has 'scheduler', which the backuper lacks; only="),
        (lambda run: run.update(epoch=0), "it has no entry 'epoch'"),
        (
            lambda run: run["model"].half(),
            r"'model.0.weight' is float16\[8, 6\], but the checkpoint has float32",
        ),
        (lambda run: run["model"].register_buffer("new", torch.ones(1)), "the checkpoint lacks"),
        (lambda run: run["optimizer"].param_groups[0]["params"].reverse(), "other shapes"),
        (lambda run: run.update(optimizer=OPTIMIZERS["sgd"](run["model"].parameters())), "is SGD"),
        (
            lambda run: run["noise"].__setitem__(1, numpy.random.Generator(numpy.random.SFC64())),
            "another kind",
        ),
        (lambda run: setattr(run["model"][1], "bias", run["model"][0].bias), "are one tensor"),
        (lambda run: run.update(rng=random.Random()), "another kind of generator"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path, change, message):
    step(run := make_run())
    TensorBackuper.of(run).save(tmp_path)
    change(run := make_run(seed=1))
    before = state_of(run)
    with pytest.raises(ballast.Error, match=f"cannot load .*{message}"):
        TensorBackuper.of(run).load(tmp_path)
    assert_same(state_of(run), before)


def test_a_save_does_not_lose_what_a_load_left_out(tmp_path):
    step(run := make_run())
    TensorBackuper.of(run).save(tmp_path)
    model = make_run(seed=1)["model"]
    for tags, only in (
        (TensorBackuper.of({"model": model}), "model"),
        (TensorBackuper.create(model.state_dict), None),
    ):
        tags.load(tmp_path, only=only)
        assert_same(model.state_dict(), run["model"].state_dict())
        with pytest.raises(ballast.Error, match="would lose what the load of it left out"):
            tags.save(tmp_path / "model.safetensors")


def test_a_load_of_some_entries_leaves_out_the_tags_of_more(tmp_path):
    tags = TensorBackuper.of(run := make_run())
    tags.backup("good")
    tags.backup("ref", only="model")
    tags.save(tmp_path)
    tags.drop("ref")
    step(run)
    tags.backup("good")
    expected = state_of(run)
    step(run)
    tags.load(tmp_path, only="model")
    tags.restore("good")
    assert_same(state_of(run), expected)
    assert tags.backup_tags == ["good", "ref"]


@pytest.mark.parametrize("way", ["backuper", "state"])
def test_a_fused_optimizer_gets_its_parameters_strides(tmp_path, way):
    def make():
        model = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
        return {"model": model, "optimizer": torch.optim.AdamW(model.parameters(), fused=True)}

    def train(run):
        run["model"](torch.arange(27.0).view(1, 3, 3, 3)).square().sum().backward()
        run["optimizer"].step()
        run["optimizer"].zero_grad()
        return run["model"].weight

    train(run := make())
    TensorBackuper.of(run).save(tmp_path)
    resumed = make()
    if way == "backuper":
        TensorBackuper.of(resumed).load(tmp_path)
    for key, state in ballast.open_checkpoint(tmp_path).state().items() if way == "state" else ():
        resumed[key].load_state_dict(state)
    assert torch.equal(train(resumed), train(run))


def test_wrappers_inside_a_module_leave_no_trace_in_the_names(tmp_path):
    step(run := make_run())
    plain = copy.deepcopy(run["model"].state_dict())
    run["model"][0] = torch.compile(run["model"][0])
    run["model"][1] = checkpoint_wrapper(run["model"][1])
    tags = TensorBackuper.of({"model": run["model"]})
    tags.save(tmp_path)
    assert safetensors.torch.load_file(tmp_path / "model.safetensors").keys() == plain.keys()
    run["model"][1].running_mean.zero_()
    run["model"][0].bias.data.zero_()
    tags.load(tmp_path)
    assert_same(list(run["model"].state_dict().values()), list(plain.values()))


def test_wrapped_optimizer_state_comes_back_in_a_fresh_run(tmp_path):
    def make():
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(2))])
        return optimizer, TensorBackuper.of({"optimizer": optimizer})

    optimizer, tags = make()
    moment = TwoTensor(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0]))
    optimizer.state[optimizer.param_groups[0]["params"][0]]["moment"] = moment
    tags.save(tmp_path)
    optimizer, tags = make()
    tags.load(tmp_path)
    found = optimizer.state_dict()["state"][0]["moment"]
    assert (type(found), found.a.tolist(), found.b.tolist()) == (TwoTensor, [1, 2], [3, 4])


def test_another_programs_checkpoint_fills_all_of_an_entry_or_nothing(tmp_path):
    def load(saved, live):
        layer, other = ExtraLinear(1, 1), ExtraLinear(1, 1)
        layer.extra, other.extra = saved, live
        torch.save({"model": layer.state_dict(), "step": 3}, tmp_path / "saved.pt")
        assert TensorBackuper.of({"model": other}).load(tmp_path / "saved.pt")["step"] == "3"
        assert torch.equal(other.weight, layer.weight)
        return other.extra

    assert load(None, None) is None
    assert load(io.BytesIO(b"scales"), io.BytesIO()).getvalue() == b"scales"
    with pytest.raises(ballast.Error, match="'model' has plain values"):
        load({"count": 5}, {"count": 0})
    with pytest.raises(ballast.Error, match=r"it has 'model\._extra_state\.count'"):
        load({"count": 5}, None)


def test_a_module_is_found_under_the_only_prefix_that_fits(tmp_path):
    model, other = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    tags, path = TensorBackuper.of({"model": other}), tmp_path / "last.ckpt"
    torch.save({"state_dict": model.state_dict(), "best": torch.ones(1)}, path)
    tags.load(path, only="model")
    assert_same(other.state_dict(), model.state_dict())
    torch.save({"state_dict": model.state_dict(), "ema": model.state_dict()}, path)
    with pytest.raises(ballast.Error, match=r"both 'ema\.' and 'state_dict\.' fit 'model'"):
        tags.load(path, only="model")


@pytest.mark.parametrize("has_started", [False, True])
def test_an_interrupted_background_save_does_not_outlast_the_next(
    tmp_path, monkeypatch, has_started
):
    def start_and_interrupt(thread, start=threading.Thread.start):
        if has_started:
            start(thread)
        raise KeyboardInterrupt

    tags = TensorBackuper.of(run := {"weights": weights(), "step": 1})
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            tags.save_in_background(tmp_path)
    run["step"] = 2
    ballast.save({"step": 2}, tmp_path)
    tags.save(tmp_path / "other")
    assert ballast.open_checkpoint(tmp_path).state() == {"step": 2}
    assert tags.stats.held_bytes == 0


def test_files_of_format_version_2_keep_opening():
    """Never write them again. `make_frozen_run` says what is in them."""
    expected, saved = make_frozen_run()
    run = make_run(seed=1) | {"table": torch.zeros_like(expected["table"])}
    tags = TensorBackuper.of(run)
    tags.load(INPUTS / "version2")
    assert (run["step"], run["loader"].order) == (2, expected["loader"].order)
    assert torch.equal(run["table"], expected["table"])
    for key in ("model", "optimizer"):
        found, wanted = (x[key].state_dict() for x in (run, expected))
        torch.testing.assert_close(
            found.get("state", found), wanted.get("state", wanted), atol=0.05, rtol=0
        )
    tags.restore("start")
    assert (run["step"], run["optimizer"].state) == (0, {})
    assert torch.equal(run["table"], saved.get("start")["table"])


def make_frozen_run():
    run = make_run() | {"table": torch.arange(3000, dtype=torch.int16)}
    tags = TensorBackuper.of(run)
    tags.backup("start")
    step(run)
    step(run)
    run["table"][::50] += 1
    run["table"][7] = -1000
    return run, tags


def test_missing_files_are_named(tmp_path):
    tags = TensorBackuper.of(make_run())
    tags.save(tmp_path)
    next(tmp_path.glob("*.tag")).unlink()
    with pytest.warns(UserWarning, match="left out"):
        with pytest.raises(ballast.Error, match=r"'\.tag' files are gone; only= and tags=False"):
            tags.load(tmp_path)
        tags.load(tmp_path, only="model", tags=False)


def test_nested_state_comes_back_with_its_types(tmp_path):
    step(run := make_run())
    tied = torch.ones(2)
    state = {
        "model": run["model"].state_dict(),
        "optimizer": run["optimizer"].state_dict(),
        "scheduler": run["scheduler"].state_dict(),
        "fc._extra_state": None,
        "numbers": [2**80, -0.0, math.inf, math.nan, True, 1j, numpy.float32(0.1), range(3)],
        "text": ["é\0\udc80", b"\xff", bytearray(b"a"), pathlib.Path("a/b"), numpy.array(["x"])],
        "keys": {0: tied, (1, "a"): tied, None: {2, 3}, 1.5: collections.deque([tied], 4)},
        "kinds": (torch.bfloat16, torch.device("cuda", 1), torch.Size([2]), Phase.WARM),
        "records": [Position(1, 2), Settings(0.1), argparse.Namespace(when=datetime.date.max)],
        "lists": collections.defaultdict(list, a=[numpy.arange(3), torch.eye(2).to_sparse()]),
    }
    ballast.save_in_background(state | {"bytes": io.BytesIO(b"abc")}, tmp_path).result()
    opened = ballast.open_checkpoint(tmp_path)
    found = opened.state()
    assert found.pop("bytes").read() == b"abc"
    assert_same(found["keys"].pop(1.5)[0], state["keys"].pop(1.5)[0])
    assert_same(found, state)
    assert found["keys"][0] is found["keys"][1, "a"]
    assert found["lists"].default_factory is list
    assert found["model"]._metadata == state["model"]._metadata
    assert {"model.0.bias", "optimizer.state.0.exp_avg"} < opened.tensors.keys()

    other = make_run(seed=1)
    TensorBackuper.of(other).load(tmp_path, only=["model", "optimizer", "scheduler"])
    assert_same(other["optimizer"].state_dict(), state["optimizer"])


def test_a_backupers_checkpoint_opens_as_nested_state(tmp_path):
    step(run := make_run())
    TensorBackuper.of(run).save(tmp_path)
    found, expected = ballast.open_checkpoint(tmp_path).state(), state_of(run)
    for key in ("model", "optimizer", "scheduler", "loader", "rng", "losses"):
        assert_same(found[key], expected[key])


def test_what_needs_a_pickle_is_refused_at_once(tmp_path):
    run = make_run()
    with pytest.raises(TypeError, match=r"'run.0' is a Sequential, .* save its state_dict\(\)"):
        ballast.save({"run": [run["model"]]}, tmp_path)
    with pytest.raises(ballast.Error, match=r"two tensors are named 'a\.b'"):
        ballast.save({"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, tmp_path)
    run["scheduler"].rule = print
    tags = TensorBackuper.of(run)
    with pytest.raises(TypeError, match=r"'scheduler\.rule' is a builtin_function_or_method"):
        tags.save_in_background(tmp_path)
    assert not list(tmp_path.iterdir())
    assert tags.backup_tags == []
    tags.backup(100)
    with pytest.raises(ballast.Error, match="the tag 100; its name has to be text"):
        tags.save(tmp_path)


@pytest.mark.parametrize(
    "outline",
    [
        ["record", "os:system"],
        ["enum", "antigravity:fly", "A"],
        ["dict of", "subprocess:Popen"],
        ["defaultdict", "builtins:print"],
        ["attributes", ["enum", f"{__name__}:Phase", "WARM"], "_value_", 2],
        ["bytearray", 2**60],
        ["numpy", "O", None, "00" * 8],
        ["dtype", "load"],
        ["tensor", "nothing"],
        ["dict", 1],
        {},
    ],
    ids=str,
)
def test_a_forged_outline_runs_nothing(tmp_path, outline):
    manifest = [1, 1, None, [{"x": [0]}, False, {}], {}, [json.dumps([outline, {}, {}])]]
    ballast.save({}, tmp_path, metadata={"ballast.state": json.dumps(manifest)})
    with pytest.raises(ballast.Error, match=r"cannot be rebuilt|import that class"):
        ballast.open_checkpoint(tmp_path).state()
    assert "antigravity" not in sys.modules
