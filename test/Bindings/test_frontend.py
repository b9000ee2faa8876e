"""The front end against eager, on modules of the kinds that people write."""

import copy
import functools
import inspect
import itertools
import re
import runpy
import types
from pathlib import Path

import numpy as np
import pytest

import ballast

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
frontend = pytest.importorskip("ballast.frontend")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Holder(nn.Module):
    """A module of a function of itself, and of buffers and submodules."""

    def __init__(self, function, **held):
        super().__init__()
        self.function = function
        for name, value in held.items():
            if type(value) is torch.Tensor:
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *args):
        return self.function(self, *args)


def check(module, calls, **tolerance):
    """Makes the calls compiled and eagerly, and compares results, arguments and state."""
    eager = copy.deepcopy(module)
    compiled = frontend.compile(module, calls[0])
    torch.testing.assert_close(module.state_dict(), eager.state_dict(), rtol=0, atol=0)
    for args in calls:
        theirs = copy.deepcopy(args)
        with torch.no_grad():
            expected = eager(*theirs)
        torch.testing.assert_close(compiled(*args), expected, **tolerance)
        torch.testing.assert_close(args, theirs, **tolerance)
        torch.testing.assert_close(module.state_dict(), eager.state_dict(), **tolerance)
    return compiled


def batches(*shape, count=3):
    return [(torch.randn(shape),) for _ in range(count)]


def test_batch_norm_in_training_mode():
    model = nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(inplace=True))
    address = model[1].running_mean.data_ptr()
    check(model, batches(4, 2, 5, 5))
    assert model[1].num_batches_tracked == 3
    assert model[1].running_mean.data_ptr() == address


def test_instance_norm_writes_through_its_own_copies():
    check(nn.InstanceNorm1d(3, track_running_stats=True), batches(2, 3, 5))


def test_lstm():
    check(nn.LSTM(2, 3), batches(2, 1, 2, count=1))


def test_train_and_eval_each_get_a_program(loads):
    model, eager = nn.BatchNorm1d(3), nn.BatchNorm1d(3)
    compiled = frontend.compile(model, (torch.randn(4, 3),))
    for training in (True, False, True, False):
        x = torch.randn(4, 3)
        model.train(training), eager.train(training)
        torch.testing.assert_close(compiled(x), eager(x))
        torch.testing.assert_close(model.state_dict(), eager.state_dict())
    assert len(loads) == 2


def ema_in_place(self):
    for average, weight in zip(self.average.parameters(), self.live.parameters(), strict=True):
        average.data.mul_(0.999).add_(weight.data, alpha=0.001)


def ema_foreach(self):
    torch._foreach_lerp_(list(self.average.parameters()), list(self.live.parameters()), 0.1)


def ema_by_assignment(self):
    self.average.weight.data = 0.9 * self.average.weight + 0.1 * self.live.weight
    self.average.bias += self.live.bias
    self.steps = self.steps + 1


@pytest.mark.parametrize(
    ("update", "dtype"),
    [
        (ema_in_place, torch.float32),
        (ema_in_place, torch.bfloat16),
        (ema_foreach, torch.float32),
        (ema_by_assignment, torch.float64),
    ],
)
def test_ema(update, dtype):
    layers = {name: nn.Linear(5, 3, dtype=dtype) for name in ("average", "live")}
    check(Holder(update, steps=torch.tensor(0), **layers), [()] * 3)


def attend_up_to_integer(self, x, position):
    self.cache[0, :, position] = x
    self.cache[1, :, position : position + 1] = 2 * x[:, None]
    keys, values = self.cache[:, :, : position + 1]
    return F.scaled_dot_product_attention(x[:, None], keys, values)


def attend_up_to_tensor(self, x, position):
    return attend_up_to_integer(self, x, position.item())


def attend_with_mask(self, x, position):
    keys, values = self.cache
    keys.index_copy_(1, position.view(1), x[:, None])
    values[:, position] = 2 * x
    mask = torch.arange(keys.shape[1]) <= position
    return F.scaled_dot_product_attention(x[:, None], keys, values, mask[None])


def attend_with_counter(self, x, _):
    result = attend_with_mask(self, x, self.length)
    self.length += 1
    return result


@pytest.mark.parametrize(
    ("attend", "make_position"),
    [
        (attend_up_to_integer, int),
        (attend_up_to_tensor, torch.tensor),
        (attend_with_mask, torch.tensor),
        (attend_with_counter, int),
    ],
)
def test_kv_cache(attend, make_position, loads):
    model = Holder(attend, cache=torch.zeros(2, 3, 8, 4), length=torch.tensor(0))
    check(model, [(torch.randn(3, 4), make_position(at)) for at in range(8)])
    # PyTorch treats a length of 1, and a slice that is everything, as cases of their own.
    assert len(loads) <= (3 if attend is attend_up_to_integer else 1)


def test_python_branches_on_an_integer_compile_again():
    def step(self, n):
        self.total[n % 3] += n // 2 if n > 2 else 0.5**n
        return n + 1

    check(Holder(step, total=torch.zeros(3)), [(n,) for n in (5, 1, 7, -4, 2)])


def test_cond_writes_on_one_path():
    def step(self, x):
        def keep(x):
            self.history[1:, 0].add_(x[:2])
            return x.sin(), x.sum()

        def halve(x):
            x.mul_(0.5)
            return x.cos(), x.max()

        return torch.cond(x.sum() > 0, keep, halve, (x,))

    calls = [(sign * torch.rand(3),) for sign in (1, -1, 1)]
    assert "scf.if" in check(Holder(step, history=torch.zeros(3, 2)), calls).ir


@pytest.mark.parametrize("make_position", [int, torch.tensor])
def test_a_branch_may_guard_a_position(make_position):
    def step(self, position):
        position = position.item() if isinstance(position, torch.Tensor) else position

        def write():
            self.cache[..., position] = torch.tensor([position, 1])
            self.cache[:, position : position + 1] += 1

        torch.cond(position < 3, write, lambda: None)

    model = Holder(step, cache=torch.zeros(2, 3))
    compiled = frontend.compile(model, (make_position(9),))
    for position in (9, 2, 3, 1):
        compiled(make_position(position))
    assert model.cache.tolist() == [[0, 2, 3], [0, 2, 2]]


def test_while_loop_around_cond():
    def step(self, x, count):
        seen = torch.zeros(3)

        def body(i, x):
            before = seen + 1
            seen.add_(x)
            self.log.index_copy_(0, i.view(1), before[None])
            return i + 1, torch.cond(i % 2 == 0, lambda: x * 2, lambda: x - 1)

        return *torch.while_loop(lambda i, x: i < count, body, (torch.tensor(0), x)), seen

    calls = [(torch.randn(3), torch.tensor(count)) for count in (4, 0, 1)]
    model, log = Holder(step, log=torch.zeros(4, 3)), torch.zeros(4, 3)
    compiled = frontend.compile(model, calls[0])
    for x, count in calls:
        value, seen = x, torch.zeros(3)
        for i in range(count):
            log[i], seen = seen + 1, seen + value
            value = value * 2 if i % 2 == 0 else value - 1
        torch.testing.assert_close((*compiled(x, count), model.log), (count, value, seen, log))


def test_while_loop_with_an_integer_and_a_written_carry():
    def step(self, x):
        def body(i, y):
            y.add_(1)
            self.rows[i] = y
            return i + 1, y * 2

        return torch.while_loop(lambda i, y: i < 3, body, (0, x))

    model, x = Holder(step, rows=torch.zeros(3, 1)), torch.zeros(1)
    count, y = frontend.compile(model, (x,))(x)
    assert (count, y.item(), x.item(), model.rows.flatten().tolist()) == (3, 14, 1, [1, 3, 7])


def test_tied_weights_are_aliases_and_shared_memory_is_views():
    def step(self, tokens):
        self.top.t().mul_(2)
        self.last.add_(1)
        return self.head(self.embed(tokens)), self.flat.sum()

    flat = torch.randn(12)
    model = Holder(
        step,
        embed=nn.Embedding(5, 3),
        head=nn.Linear(3, 5, bias=False),
        top=flat[:6].view(2, 3).t(),
        flat=flat,
        last=torch.randn(1, 2, 2, 2).to(memory_format=torch.channels_last),
    )
    model.head.weight = model.embed.weight
    ir = check(model, [(torch.tensor([1, 4]),)] * 2).ir
    assert '@embed.weight : tensor<5x3xf32> attributes {aliases = ["head.weight"]}' in ir
    assert "ballast.view @top of @flat [0] [3, 2] [1, 3]" in ir


def test_tensors_in_plain_objects_and_odd_names():
    class Cache:
        def __init__(self):
            self.layers = [{'k"é\n': torch.zeros(2)}]

    model = Holder(lambda self, x: self.cache.layers[0]['k"é\n'].add_(x), cache=Cache())
    compiled = frontend.compile(model, (torch.ones(2),))
    compiled(torch.ones(2))
    assert list(compiled.store.parameters) == ['cache.layers.0.k"é\n']
    assert model.cache.layers[0]['k"é\n'].tolist() == [1, 1]


def test_state_of_every_kind():
    def step(self):
        self.flag.logical_not_()
        self.byte.add_(100)
        self.nothing.add_(1)
        self.z.real.add_(self.z.imag)
        self.first, self.second = self.second, self.first + 1
        return self.byte, self.flag, self.nothing, self.z

    held = {
        "flag": torch.tensor([True, False]),
        "byte": torch.tensor(100, dtype=torch.uint8),
        "nothing": torch.zeros(0, 2),
        "z": torch.randn(2, dtype=torch.complex64),
        "first": torch.randn(2),
        "second": torch.randn(2),
    }
    check(Holder(step, **held), [()] * 3)


def test_a_kept_store_follows_the_module():
    model = torch.nn.Linear(2, 2)
    compiled = frontend.compile(model, (torch.ones(2),))
    kept = compiled.store
    model.double().float().bias.data.fill_(7)
    assert kept.read("bias").tolist() == [7, 7]
    del compiled
    model.double()
    assert kept.parameters["bias"].dtype == "float64"
    assert kept.read("bias").tolist() == [7, 7]


def test_memory_that_is_not_aligned():
    def make():
        return torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1)

    model, x = Holder(lambda self, x: self.total.add_(x.add_(1)), total=make()), make()
    frontend.compile(model, (x,))(x)
    assert model.total.tolist() == x.tolist() == [1, 1]


def test_attributes_and_modes_at_the_time_of_the_call():
    model, x = Holder(lambda self, x: x @ x * self.scale, scale=2), torch.ones(2, 2)
    compiled = frontend.compile(model, (x,))
    model.scale = 3
    with torch.inference_mode(), torch.autocast("cpu"):
        torch.testing.assert_close(compiled(x.clone()), model(x))
    torch.testing.assert_close(compiled(x), torch.full([2, 2], 6.0))


SCALE, SETTINGS = 1.0, types.SimpleNamespace(shifts={"x": [0]}, unused=0)


@torch.no_grad()
def shifted(x):
    return x + SETTINGS.shifts["x"][0]


def test_python_state_outside_the_module_at_the_time_of_the_call(monkeypatch, loads):
    power = 1

    class Base(nn.Module):
        sign = 1

    class Step(Base):
        def forward(self, x):
            return shifted(x**power * SCALE) * self.sign

    model, x = Step(), torch.tensor(3.0)
    compiled = frontend.compile(model, (x,))
    monkeypatch.setattr(SETTINGS, "unused", 1)
    assert (compiled(x), len(loads)) == (3, 1)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert compiled(x) == 6
    monkeypatch.setitem(SETTINGS.shifts, "x", [1])
    assert compiled(x) == 7
    power = 2
    assert compiled(x) == 19
    Step.sign = -1
    assert compiled(x) == model(x) == -19
    assert len(loads) <= 5


def test_exported_ir_checks_what_python_assumed():
    ir = frontend.export(Holder(lambda self, n: n + 1 if n > 2 else n), (5,))
    program = ballast.Store().load_program(ir)
    assert torch.from_dlpack(program.call("forward", 7)[0]) == 8
    with pytest.raises(ballast.Error, match=r"traced for args.0 > 2"):
        program.call("forward", 2)


def test_nested_and_named_arguments_and_results():
    class Step(nn.Module):
        def forward(self, batch, *, scale=1.0, note=None):
            batch["x"][0].mul_(scale)
            return {"sum": batch["x"][0] + batch["x"][1], "note": note}

    a, b = torch.ones(2), torch.ones(2)
    compiled = frontend.compile(Step(), ({"x": [a, b]},), {"scale": 2.0})
    compiled(batch={"x": [a, b]}, scale=2.0)
    result = compiled({"x": [a, b]}, scale=3.0, note="hi")
    assert (a.tolist(), result["sum"].tolist(), result["note"]) == ([6, 6], [7, 7], "hi")


def test_strides_decide_whether_reshape_is_a_view():
    def step(self, x):
        x.reshape(-1).add_(1)
        x[0].neg_()

    check(Holder(step), [(torch.randn(2, 3),), (torch.randn(3, 2).t(),)])


def test_new_results_are_their_own_memory():
    compiled = frontend.compile(
        Holder(lambda self: (self.n.clone(), torch.ones(2)), n=torch.ones(2))
    )
    for result in compiled():
        result.add_(10)
    assert [each.tolist() for each in compiled()] == [[1, 1], [1, 1]]


def test_writes_bump_autograd_versions():
    model = Holder(lambda self, x, y: self.a.add_(x.mul_(y * self.b)), a=torch.ones(2))
    model.register_buffer("b", torch.ones(2))
    tensors = model.a, torch.ones(2), torch.ones(2), model.b
    loss = (torch.ones(2, requires_grad=True) * model.a).sum()
    compiled = frontend.compile(model, tensors[1:3])
    assert [x._version for x in tensors] == [0, 0, 0, 0]
    compiled(*tensors[1:3])
    assert [x._version > 0 for x in tensors] == [True, True, False, False]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_tensors_in_one_memory_each_get_a_new_autograd_version():
    flat = torch.zeros(4)
    model = Holder(lambda self, i: self.flat.add_(1)[i], flat=flat, part=flat.data[1:])
    compiled = frontend.compile(model, (torch.tensor(0),), tags=["start"])
    compiled.store.backup("start")
    with pytest.raises(ballast.Error, match="out of bounds"):
        compiled(torch.tensor(4))
    assert (model.flat._version, model.part._version) == (1, 1)
    compiled.store.restore("start")
    assert (model.flat._version, model.part._version) == (2, 2)


def test_reallocated_tensors_are_followed_and_restored(loads):
    model = Holder(lambda self: self.n.add_(1), n=torch.zeros(2))
    compiled = frontend.compile(model, tags=["start"])
    compiled.store.backup("start")
    old, model.n = model.n, torch.full([2], 5.0)
    assert compiled().tolist() == model.n.tolist() == [6, 6]
    model.n.data = torch.full([2], 8.0)
    assert compiled().tolist() == model.n.tolist() == [9, 9]
    model.n = torch.ones(2)
    compiled.store.restore("start")
    assert model.n.tolist() == old.tolist() == [0, 0]
    assert (model.n._version, len(loads)) == (1, 1)
    model.n = torch.ones(3)
    assert compiled().tolist() == [2, 2, 2]
    with pytest.raises(ballast.Error, match=r"holds 'n' as .* \[2\], but .* made it .* \[3\]"):
        compiled.store.restore("start")
    model.n = torch.ones(2)
    compiled.store.restore("start")
    assert model.n.tolist() == [0, 0]


def test_export_locates_ops_and_functionalizes():
    def step(self, x):
        self.cache[1].add_(x)

    ir = frontend.export(Holder(step, cache=torch.zeros(2, 3)), (torch.ones(3),))
    alias = re.search(r"ballast.inplace .* loc\((#\w+)\)", ir)[1]
    innermost = re.search(rf"{alias} = loc\(callsite\((#\w+) at", ir)[1]
    assert f'{innermost} = loc("{__file__}":{inspect.getsourcelines(step)[1] + 1}:0)' in ir
    assert "ballast.slice" in ir
    module = ballast.Module(ir)
    module.run_passes("ballast-functionalize")
    assert "tensor.insert_slice" in module.text()
    assert "!ballast.ref" not in module.text()


OUTSIDE = torch.ones(3)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self, x: torch.linalg.eigvalsh(x.diag()), "unsupported op aten._linalg_eigh"),
        (lambda self, x: x.nonzero(), "unsupported op aten.nonzero.default: the shape"),
        (lambda self, x: x[x > 0], "unsupported op aten.index.Tensor: how many"),
        (lambda self, x: F.dropout(x), "unsupported op aten.bernoulli_.float: it draws random"),
        (lambda self, x: x.unsqueeze_(0), "unsupported op aten.unsqueeze_.default: it changes"),
        (lambda self, x: x[:, None].repeat(1, 2)[x.argmax() :].t().ravel().neg_(), "or a copy"),
        (lambda self, x: x.numpy(), "unsupported op Tensor.numpy"),
        (lambda self, x: x if x.sum() > 0 else -x, "use torch.cond"),
        (lambda self, x: x + OUTSIDE, "neither an argument nor held by the module"),
        (lambda self, x: torch.cond(x[0] > 0, lambda: x, lambda: x[1:]), "branches differ"),
    ],
)
def test_what_is_unsupported_is_shown_with_its_line(step, message):
    with pytest.raises(ballast.Error) as raised:
        frontend.export(Holder(step), (torch.ones(3),))
    first, code = str(raised.value).splitlines()
    assert first.startswith(f"{__file__}:{step.__code__.co_firstlineno}: ")
    assert message in first
    assert "lambda self, x" in code


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self: setattr(self, "count", self.count + 1), "changes 'count', which is not a"),
        (lambda self: self.seen.append(self.a + 1), "adds or removes the tensor 'seen.0'"),
        (lambda self: setattr(self, "a", self.a.repeat(2)), "a parameter keeps its type"),
        (
            lambda self: torch.cond(self.b[0] > 0, lambda: setattr(self, "a", self.b), list),
            "'a' is assigned to inside cond",
        ),
        (lambda self: setattr(self, "a", self.b), "which of the module's tensors share memory"),
    ],
)
def test_changes_that_an_export_cannot_make_are_refused_and_undone(step, message):
    a = torch.ones(2)
    model = Holder(step, count=0, seen=[], a=a, b=torch.ones(2))
    with pytest.raises(ballast.Error, match=message):
        frontend.export(model)
    assert (model.count, model.seen, model.a is a) == (0, [], True)


class Counted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


@pytest.mark.parametrize(
    ("make", "change", "read"),
    [
        (list, lambda x: x.append(1), list),
        (set, lambda x: x.add(1), set),
        (lambda: {"a": 1}, lambda x: x.update(b=x.pop("a")), dict),
        (lambda: np.zeros(2), lambda x: x.fill(1), list),
        (Counted, lambda x: setattr(x, "count", 1), lambda x: x.count),
        (lambda: functools.partial(max, []), lambda x: x.args[0].append(1), lambda x: str(x.args)),
        (nn.Identity, lambda x: setattr(x, "calls", 1), lambda x: hasattr(x, "calls")),
    ],
)
def test_python_state_of_any_kind_changes_in_a_call_but_not_in_an_export(make, change, read):
    model = Holder(lambda self: change(self.held), held=make())
    with pytest.raises(ballast.Error, match=r"forward (adds|changes) 'held"):
        frontend.export(model)
    compiled, expected = frontend.compile(model, tags=["start"]), make()
    compiled.store.backup("start")
    assert read(model.held) == read(expected)
    compiled(), change(expected)
    assert read(model.held) == read(expected)
    compiled.store.restore("start")
    assert read(model.held) == read(make())


def test_a_counter_in_c_must_not_change():
    with pytest.raises(ballast.Error, match="forward changes 'steps'"):
        frontend.export(Holder(lambda self: next(self.steps), steps=itertools.count()))


def test_a_change_inside_an_array_compiles_again():
    model = Holder(lambda self, x: x * float(self.scales[0]), scales=np.ones(1))
    compiled = frontend.compile(model, (torch.ones(()),))
    model.scales[0] = 3
    assert compiled(torch.ones(())) == 3


def test_containers_among_the_arguments_must_not_change_in_an_export():
    model = Holder(lambda self, state: state.update(h=state["h"] + 1))
    with pytest.raises(ballast.Error, match=r"changes the entries of argument 'args\.0'"):
        frontend.export(model, ({"h": torch.zeros(2)},))


def test_hooks_must_not_keep_things_outside():
    model, outputs = nn.ReLU(), []
    model.register_forward_hook(lambda module, args, output: outputs.append(output))
    with pytest.raises(ballast.Error, match="hook changes Python state"):
        frontend.export(model, (torch.ones(2),))
    assert not outputs


@pytest.mark.parametrize("through_data", [False, True])
def test_an_assignment_leaves_the_old_memory_alone(through_data):
    def step(self):
        setattr(*((self.h, "data") if through_data else (self, "h")), self.h + 1)

    model, history = Holder(step, h=torch.zeros(())), []
    compiled = frontend.compile(model)
    for _ in range(3):
        history.append(model.h.detach())
        compiled()
    assert [*history, model.h] == [0, 1, 2, 3]


def test_tensors_that_trade_places_between_calls():
    model = Holder(lambda self: self.a.add_(1), a=torch.zeros(()), b=torch.full([], 10.0))
    compiled = frontend.compile(model)
    model.a, model.b = model.b, model.a
    compiled()
    assert (model.a, model.b) == (11, 0)


def test_one_tensor_as_two_arguments():
    x, y = torch.ones(2), torch.ones(2)
    check(Holder(lambda self, a, b: a * 2 if a is b else a - b), [(x, x), (x, y), (y, y)])


def pass_on(x):
    return torch.cond(x[0] > 0, lambda: x, lambda: x + 1)


@pytest.mark.parametrize(
    "step",
    [
        lambda self, x: pass_on(x).add_(1),
        lambda self, x: (pass_on(x), x.add_(1))[0] * 2,
        lambda self, x: torch.while_loop(lambda y: y[0] < 0, lambda y: (y,), (x,))[0].add_(1),
    ],
)
def test_what_control_flow_passes_on_must_not_be_written(step):
    with pytest.raises(ballast.Error, match=r"return a clone\(\)"):
        frontend.export(Holder(step), (torch.ones(2),))


def test_bad_arguments_change_nothing():
    class Step(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x, y):
            self.total += x.add_(y)

    model, memory = Step(), torch.ones(4)
    compiled = frontend.compile(model, (memory[:2], memory[2:]))
    for args, message in [
        ((memory[:3], torch.ones(2)), r"aten\.add_\.Tensor: .*broadcast"),
        ((torch.ones(2, dtype=torch.int64), memory[2:]), "aten.add_.Tensor: .*type"),
        ((memory[:2], torch.ones(2, device="meta")), "'y' is on meta"),
        ((memory[:2],), "missing a required argument: 'y'"),
        ((memory[:2], memory[1:3]), "'y' overlaps argument 'x'"),
        ((memory[:2], model.total[:]), "'y' overlaps the tensor 'total'"),
    ]:
        with pytest.raises(ballast.Error, match=message):
            compiled(*args)
    with pytest.raises(ballast.Error, match="'x' overlaps itself"):
        compiled(memory[:1].expand(2), memory[2:])
    with pytest.raises(ballast.Error, match="tag 'total' has the name"):
        frontend.export(model, (memory[:2], memory[2:]), tags=["total"])
    assert (memory.tolist(), model.total.tolist()) == ([1] * 4, [0, 0])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self, i: self.rows[i].add_(1), "out of bounds"),
        (lambda self, i: self.rows[i : i + 1].add_(1), "out of bounds"),
        (lambda self, i: self.rows.index_fill_(0, i[None], 1), "out of bounds"),
        (lambda self, i: self.rows[0].add_(6 // (3 - i) // 3), "division by zero"),
        (lambda self, i: self.rows[:, 0].add_(F.one_hot(i, 3) * 2), "out of bounds"),
    ],
)
def test_bad_values_are_errors_at_run_time(step, message):
    model = Holder(step, rows=torch.zeros(3, 2))
    compiled = frontend.compile(model, (torch.tensor(0),), tags=["start"])
    compiled.store.backup("start")
    with pytest.raises(ballast.Error, match=message):
        compiled(torch.tensor(3))
    compiled.store.restore("start")
    compiled(torch.tensor(1))
    assert model.rows.sum() == 2


def test_the_manual_and_the_example(monkeypatch, capsys):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "guides/frontend.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    exec(code, {})
    assert capsys.readouterr().out == "tensor([1., 0., 1., 0.])\ntensor([0., 0., 0., 0.])\n"
    monkeypatch.setattr("sys.argv", ["torch_module.py"])
    runpy.run_path(str(docs / "examples/torch_module.py"), run_name="__main__")
    assert "5 steps gave eager's results" in capsys.readouterr().out
