"""Python objects as state: what calls change in them, what tags undo, and sizes that vary."""

import collections
import copy
import dataclasses
import gc
import math
import types
import weakref

import pytest

import ballast

torch = pytest.importorskip("torch")
frontend = pytest.importorskip("ballast.frontend")
nn, F, Dim = torch.nn, torch.nn.functional, torch.export.Dim
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Memory:
    """A cache that sets itself up at its first use."""

    def __init__(self):
        self.rows, self.length = None, 0

    def add(self, x):
        if self.rows is None:
            self.rows = x.new_zeros(x.shape[0], 8, x.shape[2])
            self.notes = {"sizes": [x.shape[0]], "dtype": x.dtype}
        self.rows[:, self.length : self.length + x.shape[1]] = x
        self.length += x.shape[1]
        return self.rows.sum(1) / self.length


def remember(x, memory):
    return memory.add(x)


def assert_same_state(ours, theirs):
    assert vars(ours).keys() == vars(theirs).keys()
    for name, value in vars(theirs).items():
        if isinstance(value, torch.Tensor):
            assert_close(getattr(ours, name), value)
        else:
            assert repr(getattr(ours, name)) == repr(value)


def test_an_unused_object_of_any_batch_size(loads):
    compiled = frontend.compile(remember, (torch.ones(2, 2, 3), Memory()))
    for batch in (2, 5, 3):
        ours, theirs = Memory(), Memory()
        for length in (2, 3, 2):
            x = torch.randn(batch, length, 3)
            assert_close(compiled(x, ours), remember(x, theirs))
            assert_same_state(ours, theirs)
    assert list(compiled.store.parameters) == ["memory.rows"]
    assert len(loads) == 2


def test_a_restore_goes_back_to_before_the_first_use():
    memory, x = Memory(), torch.ones(2, 2, 3)
    compiled = frontend.compile(remember, (x, memory), tags=["new", "used", "spare"])
    store = compiled.store
    store.backup("new")
    compiled(x, memory)
    store.backup("used")
    store.copy("used", "spare")
    store.drop("used")
    used, expected = copy.deepcopy(memory), compiled(2 * x, memory)
    store.restore("new")
    assert_same_state(memory, Memory())
    assert not store.parameters
    assert store.peek("spare", "memory.rows").tolist() == used.rows.tolist()
    store.restore("spare")
    assert_same_state(memory, used)
    assert_close(compiled(2 * x, memory), expected)
    with pytest.raises(ballast.Error, match="holds no backup"):
        store.restore("used")


def test_a_restore_fills_the_object_of_the_last_call():
    first, second, x = Memory(), Memory(), torch.ones(2, 2, 3)
    compiled = frontend.compile(remember, (x, first), tags=["prompt"])
    compiled(x, first)
    compiled.store.backup("prompt")
    prompt = copy.deepcopy(first)
    compiled(x, first)
    later = copy.deepcopy(first)
    compiled(torch.ones(4, 3, 3), second)
    compiled.store.restore("prompt")
    assert_same_state(second, prompt)
    assert_same_state(first, later)
    assert second.notes is not first.notes


def test_a_checkpoint_has_the_counters_and_the_tags(tmp_path):
    memory, x = Memory(), torch.randn(2, 2, 3)
    compiled = frontend.compile(remember, (x, memory), tags=["prompt"])
    compiled(x, memory)
    compiled.store.backup("prompt")
    prompt = copy.deepcopy(memory)
    compiled(x, memory)
    compiled.store.save(tmp_path / "state.safetensors")
    fresh = Memory()
    resumed = frontend.compile(remember, (x, fresh), tags=["prompt"])
    resumed.store.load(tmp_path / "state.safetensors")
    assert_same_state(fresh, memory)
    assert_close(resumed(x, fresh), compiled(x, memory))
    resumed.store.restore("prompt")
    assert_same_state(fresh, prompt)


def test_a_failed_call_or_load_changes_no_python_state(tmp_path):
    def step(state, at):
        state.calls += 1
        state.last = state.rows[at] + 1

    state = types.SimpleNamespace(calls=0, rows=torch.zeros(3))
    compiled = frontend.compile(step, (state, torch.tensor(0)))
    with pytest.raises(ballast.Error, match="out of bounds"):
        compiled(state, torch.tensor(3))
    assert (state.calls, hasattr(state, "last")) == (0, False)
    compiled(state, torch.tensor(2))
    compiled.store.save(tmp_path / "state.safetensors")
    compiled(state, torch.tensor(2))
    state.rows = torch.zeros(4)
    with pytest.raises(ballast.Error, match="does not fit"):
        compiled.store.load(tmp_path / "state.safetensors")
    assert state.calls == 2


def test_a_tag_covers_what_it_names_and_what_calls_change():
    class Model(nn.Linear):
        calls = 0

        def forward(self, x, memory):
            self.calls += 1
            return memory.add(super().forward(x))

    model, memory, x = Model(3, 3), Memory(), torch.ones(2, 2, 3)
    compiled = frontend.compile(model, (x, memory), tags={"memory": ["memory"], "all": None})
    compiled(x, memory)
    compiled.store.backup("memory"), compiled.store.backup("all")
    assert compiled.store.tags["memory"].covers == ("memory.rows",)
    compiled(x, memory)
    model.eval()
    compiled.store.restore("memory")
    assert (model.calls, memory.length) == (2, 2)
    compiled.store.restore("all")
    assert (model.calls, model.training) == (1, False)
    with pytest.raises(ballast.Error, match="covers 'memroy', which is no argument"):
        frontend.compile(model, (x, memory), tags={"memory": ["memroy"]})


@dataclasses.dataclass
class Output:
    total: torch.Tensor
    memory: Memory


Pair = collections.namedtuple("Pair", ["first", "second"])


def test_objects_that_forward_makes_and_containers_that_it_is_given():
    def step(x, log):
        memory = Memory()
        memory.itself, memory.window = memory, collections.deque([x + 1], maxlen=2)
        log["last"] = Pair(memory, log.pop("first", 0))
        log["sums"].append(x.sum().item())
        return Output(memory.add(x), memory)

    x = torch.ones(2, 2, 3)
    compiled = frontend.compile(step, (x, {"first": 1, "sums": []}))
    logs = [{"first": number, "sums": []} for number in (5, 6)]
    first, second = (compiled(x, log) for log in logs)
    assert logs[1] == {"sums": [12.0], "last": Pair(second.memory, 6)}
    assert second.memory.itself is second.memory is not first.memory
    assert (second.memory.length, second.memory.window.maxlen) == (2, 2)
    assert_close(second.total, torch.ones(2, 3))


def test_what_a_call_cannot_make_is_refused():
    def step(state, x):
        doubled = x * 2
        state.get = lambda: doubled

    state = types.SimpleNamespace()
    with pytest.raises(ballast.Error, match="keeps or returns a function that holds"):
        frontend.compile(step, (state, torch.ones(2)))
    assert not vars(state)


def test_numbers_that_change_keep_pythons_arithmetic(loads):
    def step(state, x, scale):
        state.step += 1
        state.rate = (state.rate + 1e16 - 1e16) + math.cos(state.step / 3) * 0.1 * 3
        if state.rate > 0.2:
            state.high = float(state.step) ** 0.5
        return x * state.rate * scale, int(state.rate * 100), x * max(state.step - 5, 0)

    ours, theirs = (types.SimpleNamespace(step=0, rate=0.3, high=0.0) for _ in range(2))
    x = torch.ones(2, dtype=torch.float64)
    compiled = frontend.compile(step, (ours, x, 1.0))
    for at in range(12):
        assert_close(compiled(ours, x, 1 / (at + 1)), step(theirs, x, 1 / (at + 1)), rtol=0, atol=0)
        assert_same_state(ours, theirs)
    assert len(loads) == 2


@pytest.mark.filterwarnings("error:the module has been traced")
def test_a_list_that_calls_append_to_needs_no_new_trace_until_it_is_read(tmp_path):
    def step(x, reads=False):
        log.append({"sum": x.sum().item(), "twice": x * 2})
        return len(log) if reads else None

    log, x = [], torch.ones(2)
    compiled = frontend.compile(step, (x,), tags=["ten"])
    for at in range(20):
        if at == 10:
            compiled.store.backup("ten")
        compiled(x * at)
    expected = [{"sum": 2.0 * at, "twice": x * 2 * at} for at in range(20)]
    compiled.store.save(tmp_path / "log.safetensors")
    compiled.store.restore("ten")
    assert_close(log, expected[:10])
    compiled.store.load(tmp_path / "log.safetensors")
    assert_close(log, expected)
    assert [compiled(x, True), compiled(x, True)] == [21, 22]


def test_a_scan_is_one_loop_for_every_length(loads):
    def step(x):
        from torch._higher_order_ops.associative_scan import associative_scan

        return associative_scan(lambda a, b: (a[0] + b[0], a[1]), (x, x), 1, reverse=True)

    compiled = frontend.compile(step, (torch.ones(2, 3),))
    for x in (torch.randn(2, 3), torch.randn(3, 6)):
        assert_close(compiled(x), (x.flip(1).cumsum(1).flip(1), x[:, -1:].expand_as(x)))
    assert len(loads) == 1


@pytest.mark.filterwarnings("error:the module has been traced")
def test_a_method_depends_only_on_the_attributes_that_code_names():
    class Runner:
        def __init__(self):
            self.batches, self.gains = iter(range(20)), [2]

        def step(self, x):
            return x * read(self)

    def read(runner):
        runner.gains[0] += 1
        return getattr(runner, "GAINS".lower())[0]

    runner = Runner()
    compiled = frontend.compile(runner.step, (torch.ones(()),))
    assert [compiled(torch.ones(())) for _ in runner.batches] == list(range(3, 23))


def test_a_backup_that_fails_keeps_what_the_tag_held():
    memory, x = Memory(), torch.ones(2, 2, 3)
    memory.steps = torch.ones(1)
    compiled = frontend.compile(remember, (x, memory), tags=["kept"])
    compiled.store.backup("kept")
    compiled(x, memory), memory.steps.add_(1)
    compiled.store.set_tag_budget(8)
    with pytest.raises(ballast.Error, match="budget"):
        compiled.store.backup("kept")
    compiled.store.restore("kept")
    assert (memory.rows, memory.length, memory.steps) == (None, 0, 1)


@pytest.mark.filterwarnings("error:the module has been traced")
def test_growing_views_of_one_tensor_in_a_closure():
    def make():
        state = types.SimpleNamespace(keys=torch.zeros(2, 2, 3), values=torch.zeros(2, 2, 3))

        def step(x):
            both = torch.cat([torch.cat([state.keys, state.values], 2), x], 1)
            state.keys, state.values = both.split(3, 2)
            return state.keys.add_(1).sum(1)

        return state, step

    (ours, step), (theirs, eager) = make(), make()
    compiled = frontend.compile(step, (torch.ones(2, 1, 6),))
    for x in torch.randn(20, 2, 1, 6):
        assert_close((compiled(x), vars(ours)), (eager(x), vars(theirs)), check_stride=True)


def test_a_view_of_a_weight_that_is_then_written():
    weight = nn.Parameter(torch.ones(3))
    assert frontend.compile(lambda: (weight[:2], weight.mul_(2)))()[0].tolist() == [2, 2]


CALLS = 0


def test_variables_of_a_function_are_state(monkeypatch, loads):
    total, last = torch.zeros(2), None

    def step(x):
        global CALLS
        nonlocal last
        CALLS, last = CALLS + 1, total.add_(x) * 2

    monkeypatch.setitem(globals(), "CALLS", 0)
    compiled = frontend.compile(step, (torch.ones(2),), tags=["start"])
    compiled.store.backup("start")
    for _ in range(4):
        compiled(torch.ones(2))
    assert (CALLS, total.tolist(), last.tolist(), len(loads) <= 2) == (4, [4, 4], [8, 8], True)
    compiled.store.restore("start")
    assert (CALLS, total.tolist(), last) == (0, [0, 0], None)


def test_earlier_objects_are_let_go():
    x, memory = torch.ones(2, 2, 3), Memory()
    compiled = frontend.compile(remember, (x, memory))
    compiled(x, memory), compiled(x, memory)
    gone = [weakref.ref(memory), weakref.ref(memory.rows.untyped_storage())]
    memory = Memory()
    compiled(x, memory), compiled(x, memory)
    gone += weakref.ref(compiled.store), weakref.ref(memory.rows.untyped_storage())
    gc.collect()
    assert [each() is None for each in gone] == [True, True, False, False]
    del compiled, memory
    gc.collect()
    assert [each() for each in gone] == [None] * 4


def test_equal_sizes_are_not_tied_and_strides_are_symbolic(loads):
    def step(x, y):
        y.t()[0].add_(1)
        return x @ y, x[:, 1:], x.shape[0] * y.shape[1]

    compiled = frontend.compile(step, (torch.ones(3, 3), torch.ones(3, 3).t()))
    for rows, inner, columns in ((3, 3, 3), (4, 5, 6), (7, 4, 2)):
        x, y = torch.randn(rows, inner), torch.randn(columns, inner).t()
        theirs = y.clone()
        results, expected = compiled(x, y), step(x, theirs)
        assert_close((results, y), (expected, theirs), check_stride=True)
    assert len(loads) == 1
    for width in (9, 11, 12):
        x = torch.randn(4, width)[:, :5]
        assert_close(compiled(x, torch.ones(5, 2)), step(x, torch.ones(5, 2)), check_stride=True)
    assert len(loads) == 2


def test_a_trace_that_needs_fixed_sizes_gets_them(loads):
    def step(x, n):
        return x * pow(x.shape[0], 2, 5) + n

    compiled = frontend.compile(step, (torch.ones(3), 0))
    for n, size in enumerate((3, 4, 3)):
        assert_close(compiled(torch.ones(size), n), step(torch.ones(size), n))
    assert len(loads) == 2


@pytest.mark.parametrize(
    ("shapes", "kind"),
    [
        (False, "2x3"),
        (True, r"?x?"),
        ({"input": {0: Dim("batch")}}, "?x3"),
        (([Dim.STATIC, Dim.AUTO],), "2x?"),
    ],
)
def test_dynamic_shapes_say_which_sizes_vary(shapes, kind):
    x = torch.ones(2, 3)
    compiled = frontend.compile(nn.ReLU(), (x,), dynamic_shapes=shapes)
    for ir in (compiled.ir, frontend.export(nn.ReLU(), (x,), dynamic_shapes=shapes)):
        assert f"value: tensor<{kind}xf32>)" in ir
    assert_close(compiled(-torch.ones(4, 5)), torch.zeros(4, 5))


def test_an_export_asserts_its_dims():
    def step(x, y):
        return x + 1, y * 2

    size, args = Dim("size", max=5), (torch.ones(2), torch.ones(5))
    ir = frontend.export(step, args, dynamic_shapes=([size], [2 * size + 1]))
    program = ballast.Store().load_program(ir)
    assert program.call("forward", torch.ones(3), torch.ones(7))[1].tolist() == [2] * 7
    for sizes in ((3, 6), (6, 13)):
        with pytest.raises(ballast.Error, match=r"traced for .*x.shape\[0\]"):
            program.call("forward", *map(torch.ones, sizes))
    with pytest.raises(ballast.Error, match=r"y.shape\[0\] is 5 in the example"):
        frontend.export(step, args, dynamic_shapes=([size], [size]))
    with pytest.raises(ballast.Error, match="is fixed to 2, because forward needs"):
        frontend.export(lambda x: x + torch.ones(2), args[:1], dynamic_shapes=([size],))


def test_libraries_are_told_and_dynamos_graphs_trace():
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(3, 4)
    assert frontend.compile(lambda: torch.compiler.is_compiling())()
    assert not torch.compiler.is_compiling()
    with torch.no_grad():
        assert_close(torch.compile(model, backend=frontend.compile)(x), model(x))


def make_decoder(name, **options):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model(name, **sizes, **heads, **options)
    return transformers, transformers.AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def test_rejected_tokens_are_undone_by_moving_only_their_chunks(loads):
    transformers, model = make_decoder("mistral", head_dim=64, sliding_window=4096)
    ours, theirs = (transformers.StaticCache(model.config, max_cache_len=4096) for _ in range(2))
    prompt, tokens = torch.randint(32, (1, 5)), torch.randint(32, (4, 1, 3))
    tags = {"accepted": ["cache"]}
    compiled = frontend.compile(model, (prompt,), {"cache": ours}, tags=tags)
    for ids in (prompt, *tokens[1:]):
        logits = compiled(ids, cache=ours).logits
        assert_close(logits, model(ids, cache=theirs).logits)
        compiled.store.backup("accepted")
        before = compiled.store.stats.restore_bytes
        compiled(tokens[0], cache=ours)
        compiled.store.restore("accepted")
        # The keys and the values have four chunks each, and there is a counter.
        assert compiled.store.stats.restore_bytes - before <= 2 * 256 * 1024 + 8
        assert ours.get_seq_length() == theirs.get_seq_length()
    assert len(loads) == 2


@torch.no_grad()
def test_the_cache_that_a_model_returns_grows(loads):
    _, model = make_decoder("mistral", sliding_window=6)
    ids = torch.randint(32, (2, 3))
    compiled = frontend.compile(model, (ids,), tags=["kept"])
    ours, theirs = compiled(ids), model(ids)
    for at in range(9):
        ids, cache = theirs.logits[:, -1:].argmax(-1), ours.past_key_values
        if at in (1, 7):
            compiled.store.backup("kept")
            compiled(ids, cache=cache)
            compiled.store.restore("kept")
        ours = compiled(ids, cache=cache)
        theirs = model(ids, cache=theirs.past_key_values)
        assert (type(ours), ours.past_key_values) == (type(theirs), cache)
        assert_close(ours.logits, theirs.logits)
    assert len(loads) <= 5
