"""`TensorBackuper.of`: backups of a whole run. The oracle is a run that never took the bad step."""

import collections
import contextlib
import dataclasses
import math
import random

import numpy
import pytest
import torch
from runs import OPTIMIZERS, ExtraLinear, assert_same, make_run, state_of, step

import ballast
from ballast import TensorBackuper


class Holder:
    def __init__(self, **values):
        self.values = values

    def state_dict(self):
        return self.values

    def load_state_dict(self, state):
        self.values = state


@pytest.mark.parametrize("bad_step", [0, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_goes_on_as_if_the_bad_step_had_never_run(optimizer, dtype, bad_step):
    twin = make_run(optimizer, dtype=dtype)
    for _ in range(9):
        step(twin)
    expected = state_of(twin)

    run = make_run(optimizer, dtype=dtype)
    losses, samples = run["losses"], run["loader"].samples.clone()
    tags = TensorBackuper.of(run)
    for index in range(9):
        tags.backup("good")
        for _ in range(2 * (index == bad_step)):
            step(run, math.nan)
            step(run)
            assert run["model"][0].weight.isnan().all()
            tags.restore("good")
        step(run)
    assert_same(state_of(run), expected)
    assert run["losses"] is losses
    assert torch.equal(run["loader"].samples, samples)


def test_state_goes_away_and_comes_back():
    run = make_run()
    tags = TensorBackuper.of(run)
    states = {}
    for tag in ("before", "after"):
        tags.backup(tag)
        states[tag] = state_of(run)
        step(run)
        run["best"] = torch.tensor(0.5)
    for tag in ("before", "after", "before", "after"):
        tags.restore(tag)
        assert_same(state_of(run), states[tag])
        assert bool(run["optimizer"].state) == ("best" in run) == (tag == "after")


def test_a_restore_keeps_the_memory_of_the_model_and_the_optimizer():
    run = make_run("tensor rate")
    step(run)
    optimizer = run["optimizer"]
    group = optimizer.param_groups[0]

    def addresses():
        moments = [x for each in optimizer.state.values() for x in each.values()]
        return [x.data_ptr() for x in (*run["model"].state_dict().values(), *moments, group["lr"])]

    tags, before = TensorBackuper.of(run), addresses()
    tags.backup("good")
    step(run)
    tags.restore("good")
    assert addresses() == before
    assert optimizer.param_groups[0] is group


def test_a_step_that_is_given_up_half_way_leaves_no_gradient():
    twin = make_run()
    step(twin)
    expected, run = state_of(twin), make_run()
    tags = TensorBackuper.of(run)
    tags.backup("good")
    run["scaler"].scale(run["model"](next(run["loader"])).sum() * math.nan).backward()
    run["scaler"].unscale_(run["optimizer"])
    tags.restore("good")
    step(run)
    assert_same(state_of(run), expected)


def test_accumulated_gradients_survive():
    model = torch.nn.Embedding(5, 2, sparse=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    tags = TensorBackuper.of({"model": model, "optimizer": optimizer})
    model(torch.tensor([1, 1, 3])).sum().backward()
    optimizer.step()
    gradient = model.weight.grad.clone()
    tags.backup("half")
    model(torch.tensor([2])).sum().backward()
    optimizer.step()
    tags.restore("half")
    assert_same(model.weight.grad, gradient)
    assert_same(optimizer.state[model.weight]["momentum_buffer"], gradient)


def test_moments_keep_a_wider_type_than_their_parameter():
    class Wrapped(torch.optim.SGD):
        def load_state_dict(self, state):
            super().load_state_dict(state)

    for kind in (torch.optim.SGD, Wrapped):
        weight = torch.nn.Parameter(torch.ones(2).bfloat16())
        optimizer = kind([weight])
        optimizer.state[weight]["master"] = torch.full((2,), 1.0001)
        tags = TensorBackuper.of({"optimizer": optimizer})
        tags.backup("t")
        optimizer.state.clear()
        tags.restore("t")
        assert_same(optimizer.state[weight]["master"], torch.full((2,), 1.0001))


def test_buffers_come_and_go_and_change_shape():
    model = torch.nn.Module()
    model.register_buffer("cache", None)
    model.register_buffer("queue", torch.ones(2))
    tags = TensorBackuper.of({"model": model})
    tags.backup("first")
    model.cache, model.queue = torch.ones(3), torch.zeros(5)
    model.register_buffer("late", torch.tensor(7))
    tags.backup("second")
    tags.restore("first")
    assert (model.cache, model.queue.tolist(), hasattr(model, "late")) == (None, [1, 1], False)
    tags.restore("second")
    assert (model.cache.tolist(), model.queue.shape, model.late) == ([1, 1, 1], (5,), 7)


def test_extra_state_is_covered():
    layer = ExtraLinear(1, 1)
    tags = TensorBackuper.of({"model": layer})
    histories = [None, {"amax": torch.ones(2), "count": 1}, torch.zeros(3)]
    for tag, layer.extra in enumerate(histories):
        tags.backup(str(tag))
    for tag, history in enumerate(histories):
        tags.restore(str(tag))
        assert_same(layer.extra, history)


def test_ties_are_as_at_the_backup():
    first, second = torch.zeros(2), torch.ones(2)
    holder = Holder(best=first, current=second)
    tags = TensorBackuper.of({"holder": holder})
    tags.backup("apart")
    holder.values["best"] = second
    tags.backup("tied")
    tags.restore("apart")
    assert [x.tolist() for x in holder.values.values()] == [[0, 0], [1, 1]]
    holder.values = {}
    tags.restore("tied")
    assert holder.values["best"] is holder.values["current"]


def test_plain_values_and_arrays_are_restored_where_the_user_holds_them():
    @dataclasses.dataclass
    class Progress:
        step: int
        seen: collections.Counter

    progress, counts, recent = Progress(1, collections.Counter("ab")), numpy.arange(3), {1}
    tags = TensorBackuper.of({"progress": progress, "counts": counts, "recent": recent})
    tags.backup("t")
    progress.step, counts[:] = 2, 9
    progress.seen.update("b")
    recent.add(2)
    tags.restore("t")
    assert (progress, counts.tolist(), recent) == (Progress(1, {"a": 1, "b": 1}), [0, 1, 2], {1})


@pytest.mark.parametrize(
    ("generator", "draw"),
    [
        (torch.Generator(), lambda x: torch.rand(1, generator=x).item()),
        (random.Random(1), lambda x: x.gauss(0, 1)),
        (numpy.random, lambda x: x.normal()),
        (numpy.random.RandomState(1), lambda x: x.normal()),
        (numpy.random.Generator(numpy.random.Philox(1)), lambda x: x.normal()),
    ],
)
def test_generators(generator, draw):
    tags = TensorBackuper.of({"rng": generator})
    draw(generator)
    tags.backup("t")
    expected = [draw(generator) for _ in range(3)]
    tags.restore("t")
    assert [draw(generator) for _ in range(3)] == expected


def test_a_loader_that_draws_its_seed_late_leaves_the_generator_exact():
    class Lazy(Holder):
        has_started = False

        def state_dict(self):
            if not self.has_started:
                self.has_started = bool(torch.rand(1) < 1)
            return {}

        def load_state_dict(self, state):
            self.has_started = False

    loader = Lazy()
    tags = TensorBackuper.of({"rng": torch.default_generator, "loader": loader})
    tags.backup("t")
    expected = torch.rand(2)
    tags.restore("t")
    loader.state_dict()
    assert torch.equal(torch.rand(2), expected)


def test_a_scheduler_inside_a_scheduler_keeps_the_real_optimizer():
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1.0)
    warmup = Holder(after=torch.optim.lr_scheduler.StepLR(optimizer, 1), rule=lambda x: x)
    tags = TensorBackuper.of({"optimizer": optimizer, "warmup": warmup})
    tags.backup("t")
    optimizer.step()
    warmup.values["after"].step()
    tags.restore("t")
    assert warmup.values["after"].last_epoch == 0
    assert warmup.values["after"].optimizer is optimizer


def test_a_tag_of_one_entry_leaves_the_others_alone():
    run = make_run()
    server = make_run()["model"]
    tags = TensorBackuper.of(run)
    tags.backup("ref", only="model")
    step(run)
    tags.backup("actor", only=["model"])
    expected = state_of(run)
    tags.restore("ref")
    assert_same(run["model"].state_dict(), server.state_dict())
    assert run["step"] == 1
    tags.restore("actor")
    assert_same(state_of(run), expected)

    tags.changes(src_tag="ref", dst_tag="actor", only="model").apply(server.state_dict())
    assert_same(server.state_dict(), expected["model"])
    assert_same(tags.get("actor", only="model"), dict(expected["model"]))
    assert list(tags.get("actor")) == [f"model.{name}" for name in expected["model"]]


def test_a_promise_spares_frozen_weights():
    model = torch.nn.Linear(512, 512)
    tags = TensorBackuper.of({"model": model}, frozen=["model.weight"])
    tags.backup("t")
    tags.restore("t")
    before = tags.stats
    model.bias.data += 1
    tags.restore("t")
    assert tags.stats.restore_bytes - before.restore_bytes == model.bias.nbytes
    assert tags.stats.hashed_bytes - before.hashed_bytes <= model.bias.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda run: run["model"][3].double(),
            r"'model.3.weight' is float64\[6, 8\], but tag 't' has",
        ),
        (
            lambda run: run["model"].append(torch.nn.PReLU()),
            "'model.4.weight', which tag 't' lacks",
        ),
        (lambda run: run["model"].pop(3), "'model.3.weight', which the module lacks"),
        (lambda run: run["optimizer"].add_param_group({"params": [torch.ones(1)]}), "other groups"),
        (lambda run: run.update(scheduler=None), "'scheduler', but that object is gone"),
        (lambda run: setattr(run["model"][1], "bias", run["model"][0].bias), "are one tensor"),
        (lambda run: run.update(late=Holder()), "entry 'late' was not there"),
    ],
)
def test_a_tag_that_does_not_fit_changes_nothing(change, message):
    run = make_run()
    tags = TensorBackuper.of(run)
    tags.backup("t")
    step(run)
    change(run)
    before = state_of(run)
    with pytest.raises(ballast.Error, match=message):
        tags.restore("t")
    assert_same(state_of(run), before)


def test_a_record_may_hold_objects():
    @dataclasses.dataclass
    class State:
        model: torch.nn.Module
        best: float | None = None

    state = State(model := torch.nn.Linear(1, 1))
    run = {"state": state, "more": [torch.Generator(), "last"]}
    tags, weight = TensorBackuper.of(run), model.weight.item()
    tags.backup("t")
    model.weight.data += 1
    state.best = torch.nn.Linear(1, 1)
    run["more"].pop()
    tags.restore("t")
    assert (state, model.weight.item()) == (State(model), weight)
    assert (list(run), run["more"][1:]) == (["state", "more"], ["last"])


def test_a_restore_spares_memory_that_the_run_only_refers_to(tmp_path):
    data, model = torch.arange(8.0).view(4, 2), torch.nn.Module()
    model.register_buffer("last", data[0])
    shared = []
    run = {"model": model, "batch": None, "train": shared, "test": shared}
    tags = TensorBackuper.of(run)
    run.update(batch=data[0], train=[1], test=[2])
    tags.backup("t")
    tags.save(tmp_path)
    for undo in (lambda: tags.restore("t"), lambda: tags.load(tmp_path)):
        model.last = run["batch"] = data[3]
        run.update(train=shared, test=shared)
        undo()
        assert model.last.tolist() == run["batch"].tolist() == [0, 1]
        assert (data.flatten().tolist(), run["train"], run["test"]) == ([*range(8)], [1], [2])


def test_views_stay_views_unless_they_have_moved(tmp_path):
    def make(start):
        flat, model = torch.zeros(6), torch.nn.Module()
        model.register_buffer("mean", flat[:2])
        return {"model": model, "flat": flat, "window": flat[start : start + 2]}

    run = make(4)
    run["flat"] += torch.arange(6)
    TensorBackuper.of(run).save(tmp_path)
    for start in (4, 2):
        TensorBackuper.of(run := make(start)).load(tmp_path)
        assert (run["flat"].tolist(), run["window"].tolist()) == ([*range(6)], [4, 5])
        run["flat"].zero_()
        assert (run["model"].mean.any(), run["window"].any()) == (False, start == 2)


def test_a_tie_comes_back_whichever_name_is_first():
    buffers = [torch.zeros(1), torch.ones(1)]
    holder = Holder(current=buffers[0], buffers=buffers)
    tags = TensorBackuper.of({"holder": holder})
    tags.backup("t")
    holder.values["current"] = buffers[1]
    tags.restore("t")
    assert holder.values["current"] is holder.values["buffers"][0] is buffers[0]
    assert buffers[1].item() == 1


def test_hooks_of_state_dict_change_nothing_but_what_is_kept():
    def halve(module, state, prefix, metadata):
        state["running_mean"] = state["running_mean"].half()
        del state["bias"]

    model, rate = torch.nn.BatchNorm1d(1), torch.tensor(0.1)
    model.register_state_dict_post_hook(halve)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    optimizer.register_state_dict_pre_hook(lambda _: None)
    tags = TensorBackuper.of({"model": model, "optimizer": optimizer})
    tags.backup("t")
    model.running_mean += 1
    tags.restore("t")
    assert_same(model.running_mean, torch.zeros(1))
    assert optimizer.param_groups[0]["lr"] is rate


class Meter(dict):
    pass


def test_nested_containers_are_refilled(tmp_path):
    losses, meter = [1], Meter(sum=1)
    meter.count = 1
    run = {"log": {"losses": losses, "meter": meter}}
    tags = TensorBackuper.of(run)
    tags.backup("t")
    tags.save(tmp_path)
    for undo in (lambda: tags.restore("t"), lambda: tags.load(tmp_path)):
        losses.append(2)
        meter["sum"] = meter.count = 2
        undo()
        assert (losses, meter, meter.count) == ([1], {"sum": 1}, 1)
        assert run["log"]["losses"] is losses


def test_a_list_in_a_modules_state_comes_back():
    class Metric(torch.nn.Module):
        seen = (torch.ones(1),)

        def _save_to_state_dict(self, state, prefix, keep_vars):
            state[f"{prefix}seen"] = self.seen

        def _load_from_state_dict(self, state, prefix, *others):
            self.seen = state[f"{prefix}seen"]

    tags = TensorBackuper.of({"metric": (metric := Metric())})
    tags.backup("t")
    metric.seen = ()
    tags.restore("t")
    assert_same(metric.seen, (torch.ones(1),))


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected a dictionary"):
        TensorBackuper.of(torch.nn.Linear(1, 1))
    with pytest.raises(TypeError, match=r"'loader' is a DataLoader, which .* has no state_dict"):
        TensorBackuper.of({"loader": torch.utils.data.DataLoader([1])})
    with pytest.raises(ballast.Error, match="no entry 'modle'"):
        TensorBackuper.of({"model": torch.nn.Linear(1, 1)}).backup("t", only="modle")
    with pytest.raises(ballast.Error, match="only= names entries"):
        TensorBackuper.create(dict).backup("t", only="model")
    with pytest.raises(TypeError, match=r"'data\.0' is a list_iterator"):
        TensorBackuper.of({"data": [iter([1])]})
    with pytest.raises(ballast.Error, match="call its module once first"):
        TensorBackuper.of({"model": torch.nn.LazyLinear(1)}).backup("t")
    endless = []
    endless.append(endless)
    with pytest.raises(ballast.Error, match="contains itself"):
        TensorBackuper.of({"holder": Holder(endless=endless)}).backup("t")


def test_a_stores_tag_over_everything_covers_what_is_adopted_later():
    store, weight, moment = ballast.Store(), torch.ones(2), torch.ones(2)
    store.adopt({"weight": weight, "fc._extra_state": None})
    for tag in ("empty", "full", "copy"):
        store.declare_tag(tag)
    store.backup("full")
    store.adopt({"moment": moment})
    store.copy("full", "copy")
    for tag in ("full", "copy"):
        with pytest.warns(UserWarning, match="'moment' was added after the backup"):
            store.restore(tag)
    store.backup("empty")
    store.backup("full")
    store.copy("full", "copy")
    for tag in ("empty", "full", "copy"):
        moment.fill_(math.nan)
        store.restore(tag)
        assert moment.tolist() == [1, 1]


@pytest.mark.parametrize("loader_backs_up", [None, "early", "late"])
@pytest.mark.parametrize("saver_backs_up", ["early", "late"])
def test_such_a_tag_covers_what_the_loaded_one_does(tmp_path, saver_backs_up, loader_backs_up):
    def make(backs_up, value):
        store, tensors = ballast.Store(), {name: torch.tensor([value]) for name in "ab"}
        store.adopt({"a": tensors["a"]})
        store.declare_tag("t")
        for moment, added in (("early", {"b": tensors["b"]}), ("late", {})):
            if moment == backs_up:
                store.backup("t")
            store.adopt(added)
        return store, tensors

    make(saver_backs_up, 1)[0].save(tmp_path)
    store, tensors = make(loader_backs_up, 2)
    store.load(tmp_path)
    for tensor in tensors.values():
        tensor.zero_()
    with pytest.warns(UserWarning) if saver_backs_up == "early" else contextlib.nullcontext():
        store.restore("t")
    assert [x.item() for x in tensors.values()] == [1, saver_backs_up == "late"]
    store.save(tmp_path)
