"""The Python around the ops: exceptions, numbers, outside state, and who shares memory."""

import contextlib
import contextvars
import copy
import dataclasses
import datetime
import itertools
import logging
import math
import numbers
import operator
import os
import random
import sys
import threading
import time
import types
import uuid
from pathlib import Path

import numpy as np
import pytest

import ballast

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
frontend = pytest.importorskip("ballast.frontend")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def check(function, *calls):
    """Compares the text of the results, which tells 1 from 1.0 and 0.0 from -0.0."""
    compiled = frontend.compile(Calling(function), calls[0])
    for args in calls:
        assert repr(compiled(*args)) == repr(function(*args))
    return compiled


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: x.sort(), "unsupported op aten.sort"),
        (lambda x: x.numpy(), "Tensor.numpy"),
        (lambda x: bool(x[0]), "depends on a tensor's data"),
        (lambda x: 1 if x[0].item() > 0 else 2, "depends on a tensor's data"),
        (lambda x: f"{x[0].item()}", "depends on a tensor's data"),
        (lambda x: pow(x.argmax().item(), 2, 3), "unsupported operand|only at run time"),
        (lambda x: x._version, "Tensor._version"),
    ],
)
def test_a_refusal_that_the_model_catches_is_raised_again(attempt, message):
    def step(x):
        with contextlib.suppress(Exception):
            attempt(x)
        return x.nonzero()

    with pytest.raises(ballast.Error, match=message):
        frontend.export(Calling(step), (torch.ones(2),))


def test_the_model_may_catch_its_own_exceptions():
    def step(x, n):
        try:
            return x * {}["scale"]
        except KeyError:
            return x + getattr(n, "shape", 2)

    check(step, (torch.ones(2), 1))


def test_stand_ins_have_the_types_of_eager():
    def step(x, n):
        number, size = x[0].item(), x[:n].shape[0]
        match size:
            case int():
                matched = True
            case _:
                matched = False
        return [
            *(matched, isinstance(n, int), isinstance(n, float), isinstance(n > 0, bool)),
            *(isinstance(number, numbers.Real), isinstance(x, nn.Parameter)),
            *(type(each).__name__ for each in (n, number, x, x + 1)),
            *(each.__class__.__name__ for each in (n, x)),
            *(isinstance(int, type), f"{n:02}", str(n), {2: "a"}.get(n), n.bit_length()),
        ]

    check(step, (torch.ones(5), 2), (torch.ones(5), 4), (nn.Parameter(torch.ones(5)), 4))
    assert not isinstance(torch.SymInt(None), int)
    assert "type" not in globals()


@pytest.mark.parametrize(
    ("function", "fits", "overflows"),
    [
        (lambda n: (n + 2**62) // 3, 2**62 - 1, 2**62),
        (lambda n: n * n % 7, 3037000499, 3037000500),
        (lambda n: n**3 % 7, -(2**21), 2**21),
        (lambda n: abs(n) % 7, 1 - 2**63, -(2**63)),
        (lambda n: math.floor(n * 1e18), 9, 10),
    ],
)
def test_an_integer_never_wraps_around(function, fits, overflows):
    compiled = check(lambda x: function(x.item()), (torch.tensor(fits),))
    with pytest.raises(ballast.Error, match="overflows 64 bits"):
        compiled(torch.tensor(overflows))


def test_a_shift_that_always_overflows_is_refused():
    with pytest.raises(ballast.Error, match="overflows 64 bits"):
        frontend.export(Calling(lambda x: x.item() << 64), (torch.tensor(1),))


def test_the_least_integer_divided_by_minus_one():
    check(operator.floordiv, (7, -1), (-(2**63), 1), (-(2**63), -1))
    compiled = check(lambda x, n: x.item() // n, (torch.tensor(7), -1))
    with pytest.raises(ballast.Error, match="overflow"):
        compiled(torch.tensor(-(2**63)), -1)


def test_floats_compute_as_in_python():
    def step(pair):
        a, b = pair.tolist()
        return a // b, a % b, 1 // b, a + 1e16 - 1e16, a - a, a * 0, a / b * b, a * 0.1 * 3

    values = (1.0, -0.1, 0.1, 7.5, -1e300, math.inf, math.nan)
    pairs = itertools.product((0.0, -0.0, *values), values)
    compiled = check(step, *((torch.tensor(x, dtype=torch.float64),) for x in pairs))
    with pytest.raises(ballast.Error, match="float division by zero"):
        compiled(torch.zeros(2, dtype=torch.float64))
    check(lambda n: (n // 0.1, n % 0.1), (1,), (3,))


SCALE = 1.0


class Scaled:
    def __rmul__(self, x):
        return x * SCALE


class Overriding(nn.Conv1d):
    def _conv_forward(self, x, *_):
        return x * SCALE


def test_globals_of_functions_that_nothing_names(monkeypatch):
    x = torch.ones(1)
    models = Calling(lambda x: 1 * Scaled() * x), Overriding(1, 1, 1)
    compiled = [frontend.compile(model, (x,)) for model in models]
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert [each(x) for each in compiled] == [2, 2]


@dataclasses.dataclass
class Settings:
    scale1: float = 1.0


def test_state_that_is_reached_in_other_ways(monkeypatch):
    module, local, variable = (
        types.ModuleType("knobs"),
        threading.local(),
        contextvars.ContextVar(""),
    )
    monkeypatch.setitem(sys.modules, "knobs", module)
    module.gain = local.gain = 1
    named, listed, slope, sized = Settings(), Settings(), nn.LeakyReLU(1.0), torch.ones(1)

    def imported(x):
        from knobs import gain

        return x * gain

    for step, change in [
        (imported, lambda: setattr(module, "gain", 2)),
        (lambda x: x * local.gain, lambda: setattr(local, "gain", 2)),
        (lambda x: x * variable.get(1), lambda: variable.set(2)),
        (lambda x: x * getattr(named, f"scale{len(x)}"), lambda: setattr(named, "scale1", 2)),
        (lambda x: x * sum(vars(listed).values()), lambda: setattr(listed, "scale1", 2)),
        (lambda x: -slope(-x), lambda: setattr(slope, "negative_slope", 2.0)),
        (lambda x: x * len(sized), lambda: sized.resize_(2)),
        (lambda x: x * int(os.getenv("GAIN", "1")), lambda: monkeypatch.setenv("GAIN", "2")),
    ]:
        compiled = frontend.compile(Calling(step), (torch.ones(1),))
        assert compiled(torch.ones(1)) == 1
        change()
        assert compiled(torch.ones(1)) == 2, step


def test_global_hooks_and_attributes_of_the_modules_tensors():
    model = Calling(lambda: model.weight * model.weight.gain)
    model.weight = torch.ones(1)
    model.weight.gain = 1
    compiled = frontend.compile(model)
    model.weight.gain = 2
    assert compiled() == 2
    with nn.modules.module.register_module_forward_hook(lambda module, args, y: y + 1):
        assert compiled() == 3
    assert compiled() == 2


def test_what_an_argument_has_besides_values():
    marked = torch.ones(2)
    marked.gain = 5
    check(
        lambda x: (getattr(x, "gain", 1), x.requires_grad, x[1:].storage_offset()),
        *((x,) for x in (torch.ones(2), marked, torch.ones(2).requires_grad_(), torch.ones(5)[3:])),
    )
    marked.gain = torch.ones(2)
    check(lambda x: x * x.gain, (marked,))
    with pytest.raises(ballast.Error, match="is a Special"):
        frontend.export(
            nn.ReLU(), (torch.ones(2).as_subclass(type("Special", (torch.Tensor,), {})),)
        )


GENERATOR, COUNTER, TABLE = np.random.default_rng(0), itertools.count(), torch.ones(1)
STREAM = (each for each in range(9))


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: random.gauss(0, 1), "draws random numbers"),
        (lambda: random.Random().random(), "draws random numbers"),
        (lambda: uuid.uuid4().int % 2, "draws random numbers"),
        (lambda: np.random.rand(), "draws random numbers"),
        (lambda: np.random.default_rng().random(), "draws random numbers"),
        (lambda: GENERATOR.normal(), "draws random numbers"),
        (lambda: time.perf_counter(), "reads the clock"),
        (lambda: datetime.datetime.now().second, "reads the clock"),
        (lambda: len(Path(__file__).read_text()), "reads a file"),
        (lambda: Path(__file__).exists(), "reads a file"),
        (lambda: next(COUNTER), "changes a count"),
        (lambda: next(STREAM), "advances a generator"),
        (lambda: TABLE.tolist()[0], "neither an argument nor held by the module"),
    ],
)
def test_what_cannot_be_guarded_is_refused(read, message):
    with pytest.raises(ballast.Error, match=message):
        frontend.export(Calling(lambda x: x * read()), (torch.ones(1),))


def test_a_generator_that_forward_makes_from_a_seed_is_a_constant():
    check(lambda: (random.Random(1).random(), np.random.default_rng(1).random()), ())


def test_logging_is_no_input_and_hooks_are_put_back():
    def step(x):
        logging.getLogger(__name__).warning("traced")
        return x + 1

    before = sys.gettrace(), sys.getprofile()
    check(step, (torch.ones(1),))
    assert (sys.gettrace(), sys.getprofile()) == before


@pytest.mark.parametrize("name", ["GPT2", "Llama"])
def test_a_model_of_transformers_is_traced_once(name, monkeypatch):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 16}
    config = getattr(transformers, f"{name}Config")(**sizes, intermediate_size=8, use_cache=False)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    tokens = torch.tensor([[1, 5, 3]])
    expected = model(tokens).logits
    compiled = frontend.compile(model, (tokens,))
    monkeypatch.setattr("ballast.frontend._tracing.attempts.Tracer", None)
    torch.testing.assert_close(compiled(tokens).logits, expected)


def test_eagers_strides_decide_whether_reshape_is_a_view():
    def step(x, n):
        results = [
            *(x.roll(1, 0), x.roll((1, 1), (2, 3)), F.channel_shuffle(x, 2), x.flip(1)),
            *(F.pixel_shuffle(x, 2), F.pad(x, [1] * 4, "reflect"), x.softmax(1), x.cumsum(1)),
            *(x.tril(), x * 2, x[:n].roll(1, 1)),
        ]
        for result in results:
            result.reshape(-1).fill_(7)
        return results

    x = torch.randn(3, 4, 2, 2).to(memory_format=torch.channels_last)
    torch.testing.assert_close(frontend.compile(Calling(step), (x, 2))(x, 2), step(x, 2))


class Sharing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.arange(12.0).view(4, 3))
        self.register_buffer("last", torch.zeros(3))

    def forward(self, x, position):
        old, both = self.last, x * 2
        self.last = x[0] + self.cache[position]
        return [
            *(x, x.t()[1:], x[1].view(torch.int32), self.cache, self.cache[position]),
            *(self.cache[: position + 1, 1], old, self.last, self.last[1:], both, both[1], x + 1),
        ]


def test_results_share_memory_as_in_eager():
    model, eager = Sharing(), Sharing()
    ours = torch.arange(8.0).view(4, 2)[1:].t()
    theirs = copy.deepcopy(ours)
    compiled = frontend.compile(model, (ours, torch.tensor(0)))
    for position in map(torch.tensor, (2, 1)):
        results, expected = compiled(ours, position), eager(theirs, position)
        assert results[0] is ours
        assert results[3] is model.cache
        for result, like in zip(results, expected, strict=True):
            result.add_(1), like.add_(1)
            assert result.stride() == like.stride()
            torch.testing.assert_close(results, expected)
            torch.testing.assert_close((ours, model.state_dict()), (theirs, eager.state_dict()))
