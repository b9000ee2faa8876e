"""Types, numbers, sums and overlaps, where it is easy to differ from eager."""

import copy
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ballast

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
frontend = pytest.importorskip("ballast.frontend")
F = torch.nn.functional

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

NAN, INF = math.nan, math.inf


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def tensor(dtype, *values):
    return torch.tensor(values, dtype=getattr(torch, dtype))


def check(cases):
    """Each case is a function, its arguments, and what both eager and the program have to give."""
    model = Calling(lambda each: [case[0](*args) for case, args in zip(cases, each, strict=True)])
    ours, theirs = ([copy.deepcopy(case[1:-1]) for case in cases] for _ in range(2))
    results = frontend.compile(model, (ours,))(ours)
    for case, result, eager in zip(cases, results, model(theirs), strict=True):
        line = case[0].__code__.co_firstlineno
        for expected in (eager, torch.tensor(case[-1], dtype=eager.dtype)):
            torch.testing.assert_close(
                result, expected, rtol=0, atol=0, equal_nan=True, msg=f"line {line}: {result}"
            )


def test_a_number_is_rounded_as_in_eager(each_way):
    check(
        [
            (lambda x: x == 0.3, tensor("float32", 0.3, 0.5), [True, False]),
            (lambda x: x >= 0.9, tensor("float32", 0.9, 0.8), [True, False]),
            (lambda x: x != -9999, tensor("bfloat16", -9999, 1), [False, True]),
            (lambda x: x > 1e9, tensor("float16", INF), [False]),
            (lambda x: x == 2.0**24, tensor("int64", 2**24 + 1), [True]),
            (lambda x, y: x <= y, tensor("float16", 0.3), tensor("float64", 0.3)[0], [True]),
            (lambda x, y: x == y.item(), tensor("float32", 0.3), tensor("float64", 0.3), [True]),
            (lambda x: x - 0.3, tensor("bfloat16", 0.3), [0]),
            (lambda x: x * 2**20, tensor("float16", 2**-10), [1024]),
            (lambda x: F.hardshrink(x, 0.1), tensor("bfloat16", 0.1), [0]),
            (lambda x: F.pad(x, (1, -1), value=2**24 + 1), tensor("int64", 1, 2), [2**24 + 1, 1]),
        ]
    )


def test_integers_wrap_around_or_saturate_as_in_eager(each_way):
    check(
        [
            (lambda x: x == -1, tensor("uint8", 255, 1), [True, False]),
            (lambda x: x < 300, tensor("int8", 43, 44), [True, False]),
            (lambda x, n: x > n, tensor("int16", 0, 2), 2**16 + 1, [False, True]),
            (lambda x: x.clamp(-300, 257), tensor("int8", -128, 127), [-128, 127]),
            (lambda x: 1 << x, tensor("int32", 31, 32, -1), [-(2**31), 0, 0]),
            (lambda x: x >> 9, tensor("int8", -5, 5), [-1, 0]),
            (
                lambda x, y: x // y,
                tensor("int64", -(2**63), 7),
                tensor("int64", -1, -2),
                [-(2**63), -4],
            ),
            (lambda x, y: x**y, tensor("int32", 0, -1, 3), tensor("int32", -1, -3, 4), [0, -1, 81]),
            (lambda x: x.to(torch.uint8), tensor("float32", 300.5, -1), [44, 255]),
            (lambda x: torch.isin(2**24 + 1, x), tensor("int32", 2**24), False),
            (lambda x: F.threshold(x, 0.5, 7.0), tensor("int32", 0, 2**24 + 1), [7, 2**24 + 1]),
            (lambda x: x.to(torch.complex64), tensor("bool", True), [1]),
        ]
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.fill_(n),
        lambda x, n: x.masked_fill_(x > 0, n),
        lambda x, n: x.add_(x, alpha=n),
        lambda x, n: x.clamp_(min=n),
    ],
)
def test_a_number_that_overflows_in_eager_is_refused(function):
    x = tensor("int8", 1)
    with pytest.raises(RuntimeError):
        function(x, 128)
    with pytest.raises(ballast.Error, match=r"overflow|outside the representable range"):
        frontend.export(Calling(lambda x: function(x, 128)), (x,))
    compiled = frontend.compile(Calling(function), (x, 2))
    assert compiled(x.clone(), 127) == function(x.clone(), 127)
    with pytest.raises(ballast.Error, match="too large for the tensor's type"):
        compiled(x, 128)


def test_out_of_another_type(each_way):
    halves, wide = tensor("float32", 1.5, 1.5), tensor("float64", 0, 0)
    check(
        [
            (lambda x, y: torch.sum(x, 0, out=y[0]), halves, wide.long(), 2),
            (lambda x, y: torch.cumsum(x, 0, out=y), halves, wide.long(), [1, 2]),
            (lambda x, y: torch.sum(x, 0, out=y[0]), tensor("float32", 2**30, 1), wide, 2**30 + 1),
            (lambda x, y: torch.add(x, 2**-30, out=y), halves, wide, [1.5, 1.5]),
            (
                lambda x, y, z: torch.cat([x, y[:1]], out=z),
                *(tensor("int64", 2**24 + 1), halves, wide),
                [2**24 + 1, 1.5],
            ),
        ]
    )


@pytest.mark.parametrize(("dtype", "stall"), [("bfloat16", 256), ("float16", 2048)])
def test_sums_into_few_elements_round_where_eager_does(dtype, stall, each_way):
    count = 2 * stall
    x = torch.full([2, 2], 0.0, dtype=getattr(torch, dtype))
    args = x, torch.ones(count, dtype=torch.int64), x.new_ones(count, 2)
    once, always = [[0, 0], [count] * 2], [[0, 0], [stall] * 2]
    check(
        [
            (lambda x, i, y: x.clone().index_add_(0, i, y), *args, once),
            (lambda x, i, y: x.index_add(-1, i, y.t()).t(), *args, once),
            (lambda x, i, y: x.scatter_add(0, i[:, None].expand_as(y), y), *args, once),
            (lambda x, i, y: x.index_add(0, i.int(), y), *args, always),
            (lambda x, i, y: x.index_put((i,), y, accumulate=True), *args, always),
        ]
    )


def test_nan_and_infinity(each_way):
    def pool(x):
        return F.max_pool1d(x[None], 2, return_indices=True)[1][0]

    def stretch(x):
        return F.interpolate(x[None, None], 4, mode="linear")[0, 0]

    def sample(x, grid):
        return F.grid_sample(x.view(1, 1, 2, 2), grid.view(1, 1, 2, 2), align_corners=True).ravel()

    check(
        [
            (sample, tensor("float32", INF, 1, 2, 3), tensor("float32", 9, 9, 0, 0), [0, INF]),
            (pool, tensor("float32", -INF, -INF, NAN, NAN, 1, 1), [0, 3, 4]),
            (lambda x: F.adaptive_max_pool1d(x[None], 1)[0], tensor("float32", 1, NAN, 2), [NAN]),
            (stretch, tensor("float32", -INF, 1), [-INF, -INF, -INF, 1]),
            (lambda x: x[:0].var(), tensor("float32", 1), NAN),
            (lambda x: x**0.5, tensor("float32", -INF), [NAN]),
            (lambda x: x.softmax(0), torch.tensor(2.0), 1),
        ]
    )


def grid():
    return torch.arange(1.0, 13).view(3, 4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.unfold(1, 2, 1).mul_(2), "one element twice"),
        (lambda x: x[0].expand(2, 4).masked_fill_(x[1:] > 8, 0), "one element twice"),
        (lambda x: torch.neg(x[:2, :2].clone(), out=x.as_strided((2, 2), (1, 1))), "twice"),
        (lambda x: x[:, 1:].copy_(x[:, :-1]), "reads elements that it also writes"),
        (lambda x: x[:-1].copy_(x[1:]), "reads elements that it also writes"),
        (lambda x: x.sub_(x[:, :1]), "reads elements that it also writes"),
        (lambda x: x[:, :3].add_(x[:, :3].t()), "reads elements that it also writes"),
        (lambda x: torch.sum(x, 0, out=x[0]), "reads elements that it also writes"),
        (lambda x: x[:, 0].index_add_(0, torch.arange(3), x[:, 0]), "reads elements that it"),
    ],
)
def test_an_update_that_would_see_its_own_writes_is_refused(function, message):
    with pytest.raises(ballast.Error, match=message):
        frontend.export(Calling(function), (grid(),))


def test_an_overlap_that_does_not_matter_is_allowed(each_way):
    def step(a, b, c, d, e, f):
        a[:, :-1] = a[:, 1:]
        b /= b[:, -1:]
        c[:, ::2] += c[:, 1::2]
        d.unfold(1, 2, 1).fill_(d[2, 2])
        torch.cumsum(e.mul_(e), 0, out=e)
        f.as_strided((3, 2), (2, 3)).add_(1)

    ours, theirs = ([grid() for _ in range(6)] for _ in range(2))
    frontend.compile(Calling(step), ours)(*ours)
    step(*theirs)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_an_overlap_at_run_time_positions_is_eagers_or_is_refused(each_way):
    def step(x, to, source):
        x[:, to : to + 2] = x[:, source : source + 2]
        x[to] += x[source]

    compiled = frontend.compile(Calling(step), (grid(), torch.tensor(0), torch.tensor(0)))
    for to in range(3):
        for source in range(3):
            ours, theirs = grid(), grid()
            if to == source + 1 and each_way == "lowered":
                with pytest.raises(ballast.Error, match="reads elements that it also writes"):
                    compiled(ours, torch.tensor(to), torch.tensor(source))
            else:
                compiled(ours, torch.tensor(to), torch.tensor(source))
                step(theirs, to, source)
                assert ours.equal(theirs)


def test_tensors_of_the_module_that_overlap():
    model, memory = Calling(lambda: model.right.add_(model.left)), grid().numpy()
    model.whole = torch.from_numpy(memory)
    model.left, model.right = torch.from_numpy(memory[:, :-1]), torch.from_numpy(memory[:, 1:])
    with pytest.raises(ballast.Error, match="reads elements that it also writes"):
        frontend.export(model)


def test_an_argument_whose_storage_has_shrunk_is_refused():
    x = grid().t()
    compiled = frontend.compile(Calling(torch.sum), (x,))
    x.untyped_storage().resize_(44)
    with pytest.raises(ballast.Error, match="is larger than its storage"):
        compiled(x)


@pytest.mark.parametrize("options", [[], ["--lowered"]])
def test_a_slice_of_the_sweep(options):
    pytest.importorskip("expecttest")
    script = Path(__file__).parent / "Inputs/sweep/compare.py"
    command = [sys.executable, script, "--count", "25", "--types", "1", "--seed", "3", *options]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"right: (\d+)", run.stdout)[1]) > 40
