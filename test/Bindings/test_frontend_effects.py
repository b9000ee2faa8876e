"""What `forward` does besides computing: each call does it once, and compiling does not."""

import array
import contextvars
import copy
import enum
import functools
import logging
import sys
import threading
import types

import numpy as np
import pytest

import ballast

torch = pytest.importorskip("torch")
frontend = pytest.importorskip("ballast.frontend")
nn = torch.nn

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


class Calling(nn.Module):
    """Its `forward` names none of the function's variables."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def assign_global():
    scope = {"__name__": "script"}
    exec("def step(x):\n global LAST\n LAST = x * 2", scope)
    return scope["step"], lambda: scope.get("LAST")


def count_in_class():
    class Counts:
        calls = 0

    def step(x):
        Counts.calls += 1
        return x * Counts.calls

    return step, lambda: Counts.calls


def count_in_closure():
    total = 0.0

    def step(x):
        nonlocal total
        total += x.sum().item()

    return step, lambda: total


def count_behind_a_library():
    step, read = count_in_closure()
    dispatch = functools.singledispatch(lambda x: None)
    dispatch.register(torch.Tensor, step)
    return dispatch, read


def append_to_nested_list():
    history = {"sums": []}
    return lambda x: history["sums"].append(x.sum()), lambda: history


def set_attribute():
    notes, name = types.SimpleNamespace(), "last"
    return lambda x: setattr(notes, name.upper(), x + 1), lambda: vars(notes)


def count_per_thread():
    local = threading.local()

    def step(x):
        local.count, local.last = getattr(local, "count", 0) + 1, x + 1

    return step, lambda: sorted(vars(local).items())


def write_arrays():
    counts, sizes = np.zeros(1), array.array("i")

    def step(x):
        counts[0] += 1
        sizes.append(2)

    return step, lambda: (counts, sizes)


@pytest.mark.parametrize(
    "make",
    [
        *(assign_global, count_in_class, count_in_closure, count_behind_a_library),
        *(append_to_nested_list, set_attribute, count_per_thread, write_arrays),
    ],
)
def test_what_only_a_submodule_reaches_is_state(make, traces):
    (ours, read), (theirs, expected) = make(), make()
    start = repr(read())
    frontend.export(Calling(ours), (torch.ones(2),))
    compiled = frontend.compile(Calling(ours), (torch.ones(2),), tags=["start"])
    assert repr(read()) == start
    compiled.store.backup("start")
    inputs = [torch.full([2], at + 0.5) for at in range(6)]
    wanted = [repr((theirs(x), expected())) for x in inputs]
    assert [repr((compiled(x), read())) for x in inputs] == wanted
    # An array is a constant of the trace.
    assert len(traces) <= 4 or make is write_arrays
    compiled.store.restore("start")
    assert repr(read()) == start


def test_a_backup_from_before_a_variable_was_known_to_be_state():
    step, read = count_in_closure()
    model, outputs = nn.Sequential(nn.ReLU()), {"old": 1}
    compiled = frontend.compile(model, (torch.ones(2),), tags=["start"])
    compiled.store.backup("start")
    model.register_forward_pre_hook(lambda module, args: step(*args))
    model[0].register_forward_hook(lambda module, args, y: outputs.update(y=y))
    for value in (1.0, 2.0):
        compiled(torch.full([2], value))
        assert outputs["y"].tolist() == [value] * 2
    assert read() == 6
    compiled.store.restore("start")
    assert (read(), outputs) == (0, {"old": 1})


def test_a_backup_from_before_an_attribute_was_known_to_be_state():
    class Trainer:
        def __init__(self):
            self.count_b = 7

        def step(self, kind):
            if kind:
                setattr(self, f"count_{kind}", getattr(self, f"count_{kind}") + 1)

    trainer = Trainer()
    compiled = frontend.compile(trainer.step, ("",), tags=["start"])
    compiled.store.backup("start")
    compiled("b")
    assert trainer.count_b == 8
    compiled.store.restore("start")
    assert trainer.count_b == 7


def test_a_failed_trace_changes_nothing_outside():
    step, read = append_to_nested_list()
    with pytest.raises(ballast.Error, match="tensor's data"):
        frontend.compile(Calling(lambda x: step(x) or bool(x[0])), (torch.ones(2),))
    assert read() == {"sums": []}


@pytest.mark.parametrize("limit", [None, 1])
def test_a_cached_function_keeps_no_stand_in(limit):
    make_ones = functools.lru_cache(limit)(lambda size: torch.ones(size))
    compiled = frontend.compile(lambda x: x + make_ones(2), (torch.ones(2),))
    assert compiled(torch.ones(1)).tolist() == [2, 2]
    assert [make_ones(size).tolist() for size in (2, 1, 2)] == [[1, 1], [1], [1, 1]]


def test_a_cached_function_speaks_once(capsys):
    @functools.cache
    def say_once(text):
        print(text)

    compiled = frontend.compile(lambda x: say_once("slow") or x, (torch.ones(2),))
    for size in (2, 2, 1):
        compiled(torch.ones(size))
    assert capsys.readouterr().out == "slow\n"


def test_a_size_as_a_key():
    def step(x):
        if (size := x.shape[0]) not in memo:
            memo[size] = torch.arange(size)
        return {x.shape: x + memo[size]}

    memo = {}
    compiled = frontend.compile(step, (torch.ones(2),))
    assert not memo
    for size in (2, 3, 2):
        assert compiled(torch.ones(size))[size,].tolist() == list(range(1, size + 1))
    assert [(type(key), key) for key in memo] == [(int, 2), (int, 3)]


def test_each_call_prints_and_logs_its_own_values(capsys, caplog, tmp_path):
    logger = logging.getLogger(__name__)

    def step(x, file):
        print("before", x, x.shape, sep=" | ")
        x += 1
        print(x.sum().item(), file=file)
        print("done", file=sys.stderr)
        logger.info("sum %.1f of %d", x.sum().item(), x.shape[0])

    def run(prepare):
        caplog.clear()
        with (tmp_path / "log").open("w") as file:
            function = prepare(step, (torch.ones(2), file))
            for size, level in ((2, logging.INFO), (3, logging.ERROR), (4, logging.INFO)):
                with caplog.at_level(level):
                    function(torch.ones(size), file)
        own = (record for record in caplog.records if record.name == logger.name)
        records = [(record.getMessage(), record.lineno, record.funcName) for record in own]
        return capsys.readouterr(), records, (tmp_path / "log").read_text()

    assert run(frontend.compile) == run(lambda function, _: function)


def test_effects_that_a_call_cannot_repeat_are_refused(tmp_path):
    with (tmp_path / "log").open("w") as file, pytest.raises(ballast.Error, match="writes a file"):
        frontend.compile(lambda: file.write("step"))
    with pytest.raises(ballast.Error, match="starts a thread"):
        frontend.compile(lambda: threading.Thread(target=int).start())
    depth = contextvars.ContextVar("depth")
    depth.set(0)
    with pytest.raises(ballast.Error, match="ContextVar 'depth'"):
        frontend.compile(lambda: depth.set(1) and None)
    assert depth.get() == 0


def test_tensors_and_modules_that_only_a_submodule_reaches():
    def step(x):
        return linear(x - tables["mean"].add_(1)) * make_scale()

    linear, tables = nn.Linear(2, 2), {"mean": torch.zeros(2)}
    make_scale, x = functools.cache(lambda: torch.tensor(2.0)), torch.randn(2)
    expected = step(x), step(x)
    tables["mean"].zero_()
    compiled = frontend.compile(Calling(step), (x,), tags=["start"])
    compiled.store.backup("start")
    torch.testing.assert_close((compiled(x), compiled(x)), expected)
    compiled.store.restore("start")
    assert not tables["mean"].any()


def test_a_set_whose_order_changes():
    def step(key):
        seen.add(key)

    seen, keys = set(), [3, 11, 3, 19, 2, 27]
    compiled = frontend.compile(step, (3,))
    for count, key in enumerate(keys, 1):
        compiled(key)
        assert seen == set(keys[:count])


def test_an_attribute_a_variable_and_an_argument_of_one_name():
    cache, given = (types.SimpleNamespace(total=torch.tensor(value)) for value in (1, 2))

    def add_to_closure():
        cache.total = cache.total + 1

    class Model(nn.Module):
        def forward(self, cache):
            add_to_closure()
            self.cache.total, cache.total = self.cache.total + 1, cache.total + 1
            self.last = cache

    model = Model()
    model.cache = model.last = types.SimpleNamespace(total=torch.tensor(0))
    compiled = frontend.compile(model, (given,), tags=["start"])
    compiled.store.backup("start")
    compiled(given)
    assert [x.total for x in (model.cache, cache, model.last)] == [1, 2, 3]
    compiled.store.restore("start")
    assert [x.total for x in (model.last, cache, given)] == [0, 1, 2]
    assert model.last is model.cache


def test_another_object_gets_the_numbers_that_go_with_the_tensors(tmp_path):
    def step(ring):
        ring.rows = torch.zeros(ring.size) if ring.rows is None else ring.rows + 1

    rings = [types.SimpleNamespace(size=size, rows=None) for size in (2, 3, 4)]
    compiled = frontend.compile(step, (rings[0],), tags=["first"])
    compiled(rings[0])
    compiled.store.save(tmp_path / "first.safetensors")
    compiled.store.backup("first")
    compiled(rings[1])
    compiled.store.restore("first")
    compiled(rings[2])
    compiled.store.load(tmp_path / "first.safetensors")
    assert [(ring.size, len(ring.rows)) for ring in rings] == [(2, 2)] * 3


def test_a_lazy_module_is_refused_by_name():
    with pytest.raises(ballast.Error, match="'weight' is not initialized"):
        frontend.compile(nn.LazyLinear(2), (torch.ones(2),))


def test_a_function_that_gets_other_code_or_defaults():
    def scale(x, by=2):
        return x * by

    compiled = frontend.compile(Calling(scale), (torch.ones(1),))
    scale.__defaults__ = (3,)
    assert compiled(torch.ones(1)) == 3
    scale.__code__ = (lambda x, by: x + by).__code__
    assert compiled(torch.ones(1)) == 4


class Phase(enum.Enum):
    WARM = 1
    HOT = 2


def test_a_checkpoint_has_values_of_any_constant_type(tmp_path):
    def make(**values):
        held = types.SimpleNamespace(**values)

        def step():
            held.phase, held.count, held.turn = Phase.HOT, held.count + 1, held.turn * 1j
            held.seen = np.append(held.seen, 1.0)

        return held, frontend.compile(step)

    first = {"phase": Phase.WARM, "count": np.int32(3), "turn": 1j, "seen": np.zeros(1)}
    held, compiled = make(**first)
    compiled.store.save(tmp_path / "first.safetensors")
    compiled()
    compiled.store.load(tmp_path / "first.safetensors")
    assert repr(vars(held)) == repr(first)


def test_a_checkpoint_does_not_take_one_function_for_another(tmp_path):
    model = Calling(lambda: setattr(model, "activation", torch.tanh))
    model.activation = torch.relu
    compiled = frontend.compile(model)
    compiled.store.save(tmp_path / "first.safetensors")
    compiled()
    with pytest.raises(ballast.Error, match=r"relu.*which a file cannot hold"):
        compiled.store.load(tmp_path / "first.safetensors")


def test_threads_that_trace_at_once():
    def work(step):
        compiled = frontend.compile(Calling(step), (torch.ones(1),))
        for size in (1, 0, 2):
            compiled(torch.ones(size))

    made = [count_in_closure() for _ in range(3)]
    threads = [threading.Thread(target=work, args=(step,)) for step, _ in made]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [read() for _, read in made] == [3, 3, 3]


def test_a_compiled_is_neither_traced_nor_copied():
    compiled = frontend.compile(nn.ReLU(), (torch.ones(1),))
    with pytest.raises(ballast.Error, match=r"test_frontend_effects.*compiled already"):
        frontend.compile(lambda x: compiled(x) + 1, (torch.ones(1),))
    with pytest.raises(TypeError, match="copy the module"):
        copy.deepcopy(compiled)
