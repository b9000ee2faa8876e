"""`torch.compile(backend="ballast")` and programs from `torch.export`, beside eager."""

import copy
import inspect
import io
import json
import re
import subprocess
from pathlib import Path

import pytest

import ballast

torch = pytest.importorskip("torch")
frontend = pytest.importorskip("ballast.frontend")
nn, F, assert_close = torch.nn, torch.nn.functional, torch.testing.assert_close
Dim = torch.export.Dim
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compile(function, fullgraph=True, **options):
    return torch.compile(function, backend="ballast", fullgraph=fullgraph, **options)


def check(function, *calls, **options):
    """Compares the results, the arguments afterwards, and the generator's next number."""
    compiled = compile(function, **options)
    for args in calls:
        found = []
        for each in (compiled, function):
            torch.manual_seed(1)
            own = copy.deepcopy(args)
            found.append((each(*own), own, torch.rand(1)))
        assert_close(*found)


def check_gradients(model, *calls, loss=lambda y: y.square().sum(), wrap=compile):
    twin = copy.deepcopy(model)
    compiled = wrap(twin)
    for args in calls:
        found = []
        for function, module in ((compiled, twin), (model, model)):
            torch.manual_seed(1)
            own = copy.deepcopy(args)
            loss(result := function(*own)).backward()
            grads = [x.grad for x in (*module.parameters(), *own)]
            found.append((result, grads, module.state_dict(), torch.rand(1)))
        assert_close(*found)


class Wrapped(nn.Module):
    """A function of two linear layers and some arguments."""

    def __init__(self, function):
        super().__init__()
        self.function, self.first, self.second = function, nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, *args):
        return self.function(self.first, self.second, *args)


def line_of(function, text):
    lines, start = inspect.getsourcelines(function)
    return f"{__file__}:{start + next(at for at, x in enumerate(lines) if text in x)}:"


def test_each_graph_between_breaks_is_a_program(loads):
    def function(x):
        y = x.sin() @ x.t()
        return y.cos() if y.sum() > 0 else y - 1

    check(function, (torch.ones(2, 3),), (torch.full([2, 3], -4.0),), fullgraph=False)
    assert len(loads) == 3


@pytest.mark.parametrize("dynamic", [True, None])
def test_one_program_serves_all_sizes_and_numbers(dynamic, loads):
    def function(x, y, count, scale):
        joined = torch.cat([x, y]).view(x.shape[0] + y.shape[0], -1)
        return joined[:count].softmax(1) * (scale / 3), x.shape[0] * count

    calls = [(torch.randn(n, 4), torch.randn(n + 3, 4), n + 1, n / 7) for n in (5, 6, 9, 2)]
    check(function, *calls, dynamic=dynamic)
    assert len(loads) == (1 if dynamic else 2)


def test_sizes_that_depend_on_data():
    def function(x, count):
        torch._check((n := count.sum().item()) >= 0)
        torch._check(n <= 4)
        return x[x > 0] * 2, x[:n].sum()

    check(function, *((torch.randn(4), torch.tensor([n])) for n in (1, 3)))
    with pytest.raises(ballast.Error, match=line_of(function, "<= 4")):
        compile(function)(torch.randn(4), torch.tensor([5]))


def test_an_append_is_in_place(loads):
    def append(cache, key, position):
        cache[1].index_copy_(0, position, key)
        return cache[1] @ key[0]

    calls = [(torch.zeros(2, 64, 4), torch.randn(1, 4), torch.tensor([n])) for n in (0, 5)]
    check(append, *calls, options={"in_place": True})
    assert len(loads) == 1 and "ballast.rows" in loads[0]


def test_an_append_is_in_place_beside_gradients(loads):
    class Model(nn.Linear):
        def forward(self, x, position):
            self.cache[1].index_copy_(0, position, x)
            return super().forward(self.cache[1].sum(0))

    model = Model(4, 4)
    model.register_buffer("cache", torch.zeros(2, 64, 4))
    check_gradients(model, *((torch.randn(1, 4), torch.tensor([n])) for n in (0, 5)))
    assert "ballast.rows" in loads[0] and "scatter" not in loads[0]


def test_in_place_refuses_a_copy():
    def function(x):
        return x.copy_(x.t() + 1)

    with pytest.raises(ballast.Error, match=f"{line_of(function, 'copy_')}.*cannot stay in place"):
        compile(function, options={"in_place": True})(torch.ones(8, 8))
    check(function, (torch.randn(8, 8),))


@pytest.mark.parametrize("dynamic", [False, True])
def test_arguments_may_overlap(dynamic, loads):
    def function(x, y):
        x.mul_(2)
        return x + y

    compiled = compile(function, dynamic=dynamic)
    pairs = [(0, 4, 8, 1), (0, 2, 6, 1), (3, 1, 5, 1), (2, 2, 6, 1), (0, 8, 12, 1), (0, 1, 9, 2)]
    for first, second, end, step in pairs:
        found = []
        for each in (compiled, function):
            base = torch.arange(12.0)
            found.append((each(base[first::step][:4], base[second:end:step]), base))
        assert_close(*found)
    x = torch.ones(4)
    assert_close(compiled(x, x), torch.full([4], 4.0))


def test_overlaps_of_two_types_are_refused():
    x = torch.ones(4)
    with pytest.raises(ballast.Error, match="another element type"):
        compile(lambda x, y: x.add_(1) + y)(x, x.view(torch.int32))


def test_results_share_memory_as_in_eager():
    def function(x):
        y = x + 1
        return x.add_(1), x[1], y, y.t()

    x = torch.zeros(2, 3)
    same, row, y, transposed = compile(function)(x)
    row += 1
    y[0, 1] = 7
    assert same is x and x.tolist() == [[1] * 3, [2] * 3] and transposed[1, 0] == 7


def test_a_write_makes_an_earlier_backward_pass_fail():
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    compile(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_unaligned_tensors():
    def make():
        return torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1)

    x, y = make(), make().fill_(2)
    assert_close(compile(lambda x, y: x.add_(y) * 2)(x, y), torch.full([8], 4.0))
    assert_close(x, y)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, grad):
        return grad * context.saved_tensors[0]


def with_cond(first, second, x):
    return torch.cond(x.sum() > 0, lambda y: first(y), lambda y: second(y).sin(), (x,))


def with_loop(first, second, x):
    def step(count, y):
        return count + 1, first(y).tanh()

    return torch.while_loop(lambda count, _: count < x.sum(), step, (torch.zeros([]), second(x)))[1]


def with_checkpoint(first, second, x):
    return second(checkpoint(lambda y: F.dropout(first(y).sin()), x, use_reentrant=False))


def with_autocast(first, second, x):
    with torch.autocast("cpu", torch.bfloat16):
        y = first(x)
    return second(y.float())


def with_no_grad(first, second, x):
    with torch.no_grad():
        y = first(x)
    return second(y) * x


def with_function(first, second, x):
    return second(Cube.apply(first(x)))


def with_transform(first, second, x):
    return second(torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(first(x)))


@pytest.mark.parametrize(
    "function",
    [
        with_cond,
        with_loop,
        with_checkpoint,
        with_autocast,
        with_no_grad,
        with_function,
        with_transform,
    ],
)
def test_higher_order_ops(function):
    calls = [(torch.full([2, 4], value).requires_grad_(),) for value in (0.3, -0.2)]
    check_gradients(Wrapped(function), *calls[: 1 if function is with_loop else 2])
    with torch.no_grad():
        check(Wrapped(function), *calls)


def test_inference_mode():
    def function(x):
        with torch.inference_mode(), torch.no_grad():
            return F.linear(x, x).relu_()

    check(function, (torch.randn(2, 2),), (torch.randn(2, 2),))
    assert torch.is_grad_enabled()
    with torch.inference_mode():
        check(Wrapped(lambda first, _, x: first(x.mul_(2))), (torch.randn(2, 4),))


def test_a_switch_outlasts_the_call():
    def function(x):
        torch.set_grad_enabled(False)
        return x + 1

    compiled = compile(function)
    for _ in range(2):
        with torch.enable_grad():
            compiled(torch.ones(2))
            assert not torch.is_grad_enabled()


def test_dropout_has_eagers_stream():
    check(lambda x: F.dropout(x, 0.3) + torch.randn_like(x), (torch.ones(5, 40),))
    model = Wrapped(lambda first, second, x: second(F.dropout(first(x), 0.3).t().t()))
    check_gradients(model, (torch.randn(20, 4),))


def test_gradients_with_statistics_tied_weights_and_any_size(loads):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(True), nn.Linear(4, 4))
    model[3].weight = model[0].weight
    calls = [(torch.randn(n, 4, requires_grad=True),) for n in (5, 7, 6)]
    check_gradients(model, *calls, wrap=lambda x: compile(x, dynamic=True))
    assert len(loads) == 2


def test_gradients_pass_a_break_and_a_write():
    def function(first, second, x):
        y = first(x)
        torch._dynamo.graph_break()
        y[0] *= second(x)[1]
        return y.t()

    check_gradients(Wrapped(function), (torch.randn(2, 4),), wrap=lambda x: compile(x, False))


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + torch.rand(4)

    @staticmethod
    def backward(ctx, grad):
        return grad + torch.rand(4)


def test_each_draw_happens_once_beside_gradients_even_if_it_is_unused():
    def function(first, second, x):
        torch.rand(3), F.dropout(x)
        y = checkpoint(lambda x: (F.dropout(x), F.dropout(second(x)))[1], x, use_reentrant=False)
        return F.dropout(Noisy.apply(first(y)))

    check_gradients(Wrapped(function), (torch.randn(2, 4),))


@pytest.mark.parametrize(
    ("dtype", "use"), [(torch.cfloat, torch.conj), (torch.float, torch.sgn)], ids=["conj", "zeros"]
)
def test_a_gradient_that_autograd_has_not_computed_yet(dtype, use):
    x, grad = torch.randn(3, dtype=dtype, requires_grad=True), torch.randn(3, dtype=dtype)
    squares = compile(lambda x: x * x)(x), x * x
    assert_close(*(torch.autograd.grad(use(y), x, grad) for y in squares))


def test_batched_gradients_are_refused():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(ballast.Error, match="is_grads_batched"):
        torch.autograd.grad(compile(lambda x: x * x)(x), x, torch.eye(2), is_grads_batched=True)


@pytest.mark.parametrize("starts", [(None, 1, 0), (1, 0, None)])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_gradients_of_arguments_that_come_to_overlap(requires_grad, starts):
    model = Wrapped(lambda first, _, x, y: first(x.mul_(2)) * y)
    compiled = compile(model)
    for start in starts:
        found = []
        for function in (compiled, model):
            leaf = torch.arange(20.0).view(5, 4).requires_grad_(requires_grad)
            base = leaf * 1
            result = function(base[:2], base[3:] + 1 if start is None else base[start : start + 2])
            wanted = [model.first.weight, leaf][: 1 + requires_grad]
            found.append((result, base, torch.autograd.grad(result.sum(), wanted)))
        assert_close(*found)


def test_an_assignment_to_data():
    def function(x, y):
        x.data = y + 1
        return x * 2

    check(function, *((torch.randn(3), torch.randn(3)) for _ in range(2)))


def test_a_result_may_be_written_before_the_backward_pass():
    model = nn.Conv2d(2, 3, 1).to(memory_format=torch.channels_last)
    x = torch.randn(2, 2, 3, 3).contiguous(memory_format=torch.channels_last)
    check_gradients(model, (x,), loss=lambda y: y.relu_().sum())


@pytest.mark.parametrize("used", [0, 1])
def test_an_unused_result_gives_no_gradient(used):
    def function(first, second, x):
        hidden = first(x)
        return hidden.sin(), (second(hidden) * (1 if used else 0)).abs().sqrt()

    check_gradients(Wrapped(function), (torch.randn(2, 4),), loss=lambda y: y[used].sum())


def test_retain_graph_and_double_backward():
    model, x = Wrapped(lambda first, _, x: first(x).sin().tanh()), torch.randn(2, 4)
    compiled, (wanted,) = compile(model), torch.autograd.grad(model(x).sum(), model.first.weight)
    compiled(x).sum().backward()
    loss = compiled(x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(model.first.weight.grad, 3 * wanted)
    (grad,) = torch.autograd.grad(compiled(x).sum(), model.first.weight, create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        grad.sum().backward()


def test_compile_as_a_backend():
    def wrap(model):
        return torch.compile(model, backend=lambda graph, inputs: frontend.compile(graph, inputs))

    check_gradients(nn.Linear(4, 4), *((torch.randn(n, 4),) for n in (2, 3)), wrap=wrap)


def test_an_optimizers_step(loads):
    found = []
    for wrap in (lambda x: compile(x, False, options={"in_place": True}), lambda x: x):
        torch.manual_seed(1)
        model = nn.Linear(4, 4)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        step = wrap(optimizer.step)
        for _ in range(3):
            model(torch.randn(2, 4)).square().sum().backward()
            step()
            optimizer.zero_grad()
        found.append((model.state_dict(), list(optimizer.state.values())))
    assert_close(*found)
    assert len(loads) == 1


@pytest.mark.parametrize("cache", ["static", None])
def test_generate(cache, loads):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=1, **sizes)
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.randint(64, [1, 5])
    options = {"max_new_tokens": 6, "min_new_tokens": 6, "cache_implementation": cache}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    wanted = model.generate(prompt, **options)
    model.forward = compile(model.forward, mode="reduce-overhead")
    assert_close(model.generate(prompt, **options).logits, wanted.logits)
    assert len(loads) == (2 if cache else 3)


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.ones(2, device="meta"), "is on meta"),
        (lambda: torch.ones(2, device="meta", requires_grad=True), "is on meta"),
        (lambda: torch.ones(2).as_subclass(Marked), "is a Marked"),
        (lambda: torch.ones(2).to(torch.float8_e5m2), "has elements of type torch.float8_e5m2"),
    ],
)
def test_a_tensor_that_cannot_be_taken(make, cause):
    def function(x):
        return x.double() + 1

    with pytest.raises(ballast.Error, match=f"{line_of(function, 'return')} .*'x'.* {cause}"):
        compile(function)(make())


@pytest.mark.parametrize("requires_grad", [False, True])
def test_errors_have_the_users_line(requires_grad):
    def look_up(x, index):
        y = x + 1
        return y[index]

    def convert(x):
        y = x + 1
        return y.to("meta")

    x = torch.ones(3, requires_grad=requires_grad)
    with pytest.raises(ballast.Error, match=f"{line_of(look_up, 'return')}.*out of bounds"):
        compile(look_up)(x, torch.tensor([3]))
    with pytest.raises(ballast.Error, match=f"{line_of(convert, 'return')}.*on the CPU"):
        compile(convert)(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "fast"}, "no mode 'fast'"),
        ({"options": {"inplace": True}}, "no option 'inplace'"),
        ({"options": {"in_place": "no"}}, "True or False"),
    ],
)
def test_unknown_options_are_named(options, message):
    with pytest.raises(ballast.Error, match=message):
        compile(lambda x: x + 1, **options)(torch.ones(2))


# Programs from torch.export


def reload(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue()))


FORMS = {
    "plain": lambda *args, **kwargs: torch.export.export(*args, **kwargs),
    "strict": lambda *args, **kwargs: torch.export.export(*args, **kwargs, strict=True),
    "functional": lambda *args, **kwargs: FORMS["plain"](*args, **kwargs).run_decompositions({}),
    "decomposed": lambda *args, **kwargs: FORMS["plain"](*args, **kwargs).run_decompositions(),
    "loaded": lambda *args, **kwargs: reload(FORMS["decomposed"](*args, **kwargs)),
}


def check_program(model, form, *calls, shapes=None, **options):
    """Compares results, arguments and state. Each call is a tuple, or a dictionary of keywords."""
    calls = [((), call) if isinstance(call, dict) else (call, {}) for call in calls]
    program = FORMS[form](copy.deepcopy(model), *copy.deepcopy(calls[0]), dynamic_shapes=shapes)
    compiled = frontend.compile(program, **options)
    for call in calls:
        ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
        with torch.no_grad():
            assert_close(compiled(*ours[0], **ours[1]), model(*theirs[0], **theirs[1]))
        assert_close(*([x for x in y[0] if torch.is_tensor(x)] for y in (ours, theirs)))
        state = program.state_dict | program.constants
        assert_close({x: state[x] for x, _ in model.named_buffers()}, dict(model.named_buffers()))
    return compiled


class Stateful(nn.Module):
    """A function of a buffer and some arguments."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("cache", torch.randn(2, 256, 64))

    def forward(self, row, at):
        return self.function(self.cache, row, at)


# An op that makes a tensor as large as one layer of that buffer.
LARGE_RESULT = re.compile(r"(tensor.empty\(\) :|\) ->) tensor<(2x)?(256x64|64x256|512x64)x")


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 4), nn.Linear(4, 8, bias=False)
        self.head.weight, self.norm, self.gain = self.embed.weight, nn.BatchNorm1d(4), torch.rand(4)
        self.register_buffer("keys", torch.zeros(32, 4), persistent=False)

    def forward(self, tokens, *, where, scale):
        hidden = self.norm(self.embed(tokens)) * self.gain + torch.tensor([1.0, 2, 3, 4]).mul_(2)
        self.keys.index_copy_(0, where["rows"], hidden.detach())
        return {"logits": self.head(hidden + self.keys.mean(0)) * scale}


@pytest.mark.parametrize("form", ["plain", "strict", "loaded"])
def test_a_program_with_state_keywords_and_constants(form, loads):
    calls = [
        {"tokens": torch.randint(8, [n]), "where": {"rows": torch.arange(n) + n}, "scale": 0.5}
        for n in (3, 5, 2)
    ]
    length = Dim("length", max=16)
    shapes = {"tokens": [length], "where": {"rows": [length]}, "scale": None}
    compiled = check_program(Decoder(), form, *calls, shapes=shapes, tags={"cache": ["keys"]})
    store = compiled.store
    assert len(loads) == 1
    assert {"norm.running_mean", "keys", "gain"} <= store.parameters.keys()
    assert_close(*(torch.from_dlpack(store.read(f"{x}.weight")) for x in ("embed", "head")))
    store.backup("cache")
    before = torch.from_dlpack(store.read("keys")).clone()
    compiled(**calls[0])
    store.restore("cache")
    assert_close(torch.from_dlpack(store.read("keys")), before)


@torch.library.custom_op("doors::put", mutates_args=["cache"])
def put(cache: torch.Tensor, row: torch.Tensor) -> torch.Tensor:
    cache[3] = row[0]
    return row * 2


put.register_fake(lambda cache, row: torch.empty_like(row))


def append_to_layers(cache, row, at):
    cache[0].index_copy_(0, at, row)
    cache[1][at] = row * cache[0, 5]
    return cache[:, :8].sum()


def update_views(cache, row, at):
    cache[1, 2:4] += row
    cache[-2].t()[:, -7].mul_(2)
    return cache[1, 3]


def append_flat(cache, row, at):
    cache.view(-1, 64)[at] = row
    return cache[0, :8] + 1


def move_row(cache, row, at):
    cache[0, 0] += cache[1, 1]
    cache[1, :1] = cache[0, :1]
    return row + 1


@pytest.mark.parametrize("function", [append_to_layers, update_views, append_flat, move_row])
def test_a_functional_program_updates_in_place(function):
    calls = [(torch.randn(1, 64), torch.tensor([n])) for n in (5, 2)]
    model = Stateful(lambda *args: function(*args).clone())
    assert not LARGE_RESULT.search(check_program(model, "decomposed", *calls, in_place=True).ir)


def read_old_value(cache, row, at):
    new = cache.index_add(1, at, row.expand(2, 1, 64))
    change = (new - cache).sum()
    cache.copy_(new)
    return change


def keep_new_value(cache, row, at):
    new = cache + row
    cache.copy_(new * 2)
    return new[0]


def read_after_nested(cache, row, at):
    new = cache[0] + row
    total = cache.sum(0)
    cache[0] = new
    return total


def write_elsewhere(cache, row, at):
    cache[1] = (cache + 1)[0] * row
    cache[0] = (cache + 1)[0] * 2
    return cache[0, 0] + 1


def view_a_copy(cache, row, at):
    new = cache[:, :2] + row
    flat = new.view(-1) * 2
    cache[:, :2] = new
    row.copy_(cache[0, :1])
    return flat


@pytest.mark.parametrize(
    "function", [read_old_value, keep_new_value, read_after_nested, write_elsewhere, view_a_copy]
)
def test_a_functional_program_keeps_the_copies_that_it_needs(function):
    calls = [(torch.randn(1, 64), torch.tensor([n])) for n in (5, 2)]
    check_program(Stateful(function), "functional", *calls)


@pytest.mark.parametrize("form", ["plain", "loaded"])
def test_a_program_with_a_custom_op(form):
    model = Stateful(lambda cache, row, at: put(cache[1], row) + cache[1, 3])
    compiled = check_program(model, form, (torch.randn(1, 64), torch.tensor([0])), in_place=True)
    assert not re.search(r"tensor.empty\(\) : tensor<(2x)?256x64", compiled.ir)


@pytest.mark.parametrize(
    ("function", "form"),
    [
        (with_cond, "functional"),
        (with_loop, "loaded"),
        (with_autocast, "plain"),
        (with_no_grad, "plain"),
    ],
)
def test_a_program_with_higher_order_ops(form, function):
    check_program(Wrapped(function), form, *((torch.full([2, 4], x),) for x in (0.3, -0.2)))


@pytest.mark.parametrize("form", ["plain", "loaded"])
def test_a_programs_assertions(form):
    def function(cache, row, at):
        torch._check((n := at.item()) >= 0)
        torch._check(n < 9)
        cache[0].narrow(0, n, 1).copy_(row)
        return row[row > 0]

    calls = [(torch.randn(1, 64), torch.tensor([n])) for n in (5, 2)]
    compiled = check_program(Stateful(function), form, *calls)
    with pytest.raises(ballast.Error, match=r"test_frontend_doors.py:\d+.*assertion failed"):
        compiled(torch.ones(1, 64), torch.tensor([9]))


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x, y):
        self.total += x.sum(0)
        return y[1::2] * x + self.total


def export_odd(form):
    n = Dim("n", min=1, max=6)
    example = torch.ones(3, 2), torch.ones(7, 2)
    return FORMS[form](Odd(), example, dynamic_shapes=({0: n}, {0: 2 * n + 1}))


def test_a_call_checks_the_programs_shapes(loads):
    program, model = export_odd("loaded"), Odd()
    program.example_inputs = None
    compiled = frontend.compile(program)
    for n in (2, 6, 1):
        x, y = torch.randn(n, 2), torch.randn(2 * n + 1, 2)
        assert_close(compiled(x, y=y), model(x, y))
    assert len(loads) == 2
    for x, y, message in [
        (
            torch.ones(7, 2),
            torch.ones(15, 2),
            r"x.shape\[0\] is 7, but the program needs at most 6",
        ),
        (torch.ones(2, 2), torch.ones(4, 2), r"y.shape\[0\] is 4, .* 5, because of x.shape\[0\]"),
        (torch.ones(2, 1), torch.ones(5, 2), r"x.shape\[1\] is 1, but the program needs 2"),
        (torch.ones(2, 2).double(), torch.ones(5, 2), "x is a torch.float64 tensor of rank 2"),
        ([torch.ones(2, 2)], torch.ones(5, 2), "but the program needs a torch.float32 tensor"),
    ]:
        with pytest.raises(ballast.Error, match=message):
            compiled(x, y)
    assert_close(program.state_dict["total"], model.total)


def test_a_derived_size_whose_root_is_no_size():
    shapes = (({0: 2 * Dim("n", min=2, max=9) + 1},),)
    model = Wrapped(lambda first, _, x: first(x[1:].view(-1, 2, 4)))
    compiled = check_program(model, "plain", *((torch.randn(n, 4),) for n in (7, 9)), shapes=shapes)
    for size, message in ((8, r"of the form 2\*n \+ 1"), (3, "at least 5")):
        with pytest.raises(ballast.Error, match=message):
            compiled(torch.ones(size, 4))


def test_an_exported_program_runs_on_any_size(tmp_path):
    pytest.importorskip("torch_mlir")
    tool = Path(ballast._store.__file__).parents[2] / "bin" / "ballast-run"
    if not tool.exists():
        pytest.skip("needs ballast-run")
    ir = frontend.export(export_odd("plain"))
    assert "tensor<?x2xf32>" in ir and "test_frontend_doors.py" in ir
    (tmp_path / "odd.mlir").write_text(ir)
    ballast.save(Odd().state_dict(), tmp_path / "odd.safetensors")

    def run(x, y):
        inputs = (f"--input={each.tolist()}" for each in (x, y))
        command = [
            tool,
            "odd.mlir",
            "--entry=forward",
            "--params=odd.safetensors",
            "--json",
            *inputs,
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for n in (1, 4):
        x, y = torch.randn(n, 2), torch.randn(2 * n + 1, 2)
        done = run(x, y)
        assert done.returncode == 0, done.stderr
        assert_close(torch.tensor(json.loads(done.stdout)["results"][0]), Odd()(x, y))
    for rows, others in ((7, 15), (2, 6)):
        done = run(torch.ones(rows, 2), torch.ones(others, 2))
        assert done.returncode and "the module was traced for" in done.stdout + done.stderr


def test_a_decoder_of_transformers():
    transformers = pytest.importorskip("transformers")
    from transformers.integrations.executorch import convert_and_export_with_cache

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=64, num_hidden_layers=1, **sizes)
    ).eval()
    model.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 8},
    )
    tokens = torch.randint(64, [1, 4])
    wanted = model(tokens).logits
    program = convert_and_export_with_cache(model).run_decompositions()
    compiled = frontend.compile(program, in_place=True)
    for at in range(4):
        logits = compiled(input_ids=tokens[:, at : at + 1], cache_position=torch.tensor([at]))
        assert_close(logits[:, 0], wanted[:, at])
    assert "ballast.rows" in compiled.ir


def add_twice(x):
    h = x * 2
    torch._foreach_add_([h, h, h[0]], 1)
    return h


@pytest.mark.parametrize(
    "function",
    [
        add_twice,
        lambda x: F.dropout(x.t() * 2, inplace=True),
        lambda x: x.t() * torch.empty_like(x.t()).bernoulli_(0.5),
        lambda x: x.t() * torch.bernoulli(x.t().detach(), 0.5),
    ],
)
def test_updates_keep_their_order_under_autograd(function):
    check(function, (torch.randn(4, 6, requires_grad=True),))


def test_an_empty_result_can_be_resized_as_an_out():
    def add(x):
        out = torch.empty(0)
        torch.add(x, 1, out=out)
        return out

    check(add, (torch.ones(3),), fullgraph=False)
