"""Calls of PyTorch's ops, made from the samples that PyTorch tests itself with."""

import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Callable

import torch
from torch.testing._internal.common_methods_invocations import foreach_binary_op_db, op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo
from torch.testing._utils import wrapper_set_seed
from torch.utils import _pytree as pytree

F = torch.nn.functional

INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [*INTEGERS, *FLOATS, torch.complex64]
# Each is rounded by some type, or is outside its range.
NUMBERS = [True, 0, -1, 2, 3, 200, 257, -300, 70000, 2**24 + 1, 2**31 + 5, 2**53 + 1, -(2**63)]
NUMBERS += [0.1, 0.7, -0.0, 0.5, -2.5, 3.0, -10000.0, 1e-9, 1e9, 1e39, math.inf, math.nan]
_MOST_ELEMENTS = 4000


@dataclasses.dataclass
class Case:
    """`function(*tensors)`, whose results and arguments have to come out as in eager."""

    op: str
    kind: str
    dtype: torch.dtype
    call: str
    function: Callable
    tensors: list
    # Whether an error of eager's has to be an error of ours. Else the case is left out.
    is_strict: bool = False
    # The tensors to compile with, if those are others.
    examples: list | None = None


def _describe(leaf):
    if not isinstance(leaf, torch.Tensor):
        return leaf
    return f"{str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"


def _case(op, kind, dtype, function, args, kwargs=None, **options):
    """The tensors among the arguments become those of the program, and the rest constants."""
    leaves, structure = pytree.tree_flatten((args, kwargs or {}))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(at, leaf) for at, leaf in enumerate(leaves)]
        args, kwargs = pytree.tree_unflatten(filled, structure)
        return function(*args, **kwargs)

    text = str(pytree.tree_map(_describe, (*args, kwargs or {}))).replace("'", "")
    return Case(op, kind, dtype, text, call, [leaves[at] for at in places], **options)


def _extremes(dtype):
    if dtype is torch.bool:
        return [False, True]
    if dtype in INTEGERS:
        limits = torch.iinfo(dtype)
        values = [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 2]
        return values + [x for x in (0, 1, 2, 7, 8, 64, -1, -2, -7) if x >= limits.min]
    values = [0.0, math.inf, 1, 0.5, 1.5, 2.5, 3, 1e-4, 1e-10, 20, 100, 1000, 6e4, 1e10, 1e30]
    return [math.nan, *values, *(-x for x in values)]


def _tensor(values, dtype):
    """Numbers wrap around and round, as they do where eager converts them."""
    if dtype in INTEGERS:
        return torch.tensor([int(x) for x in values if abs(x) <= 2**63]).to(dtype)
    return torch.tensor(values, dtype=torch.float64).to(dtype)


def _with_extremes(rng, tensor):
    # Huge floats would only magnify the rounding of the others.
    floats = [math.nan, math.inf, -math.inf, 0.0, 0.0, -0.0, 1.0, 1.0]
    extremes = floats if tensor.is_floating_point() else _extremes(tensor.dtype)
    values = rng.choices(extremes, k=tensor.numel())
    chosen = torch.tensor([rng.random() < 0.3 for _ in values], dtype=torch.bool)
    return torch.where(chosen, _tensor(values, tensor.dtype), tensor.flatten()).view(tensor.shape)


def _is_plain(leaf):
    if not isinstance(leaf, torch.Tensor):
        return True
    return leaf.layout == torch.strided and leaf.numel() <= _MOST_ELEMENTS


def _from_samples(rng, info, name, dtype, count):
    samples = itertools.islice(info.sample_inputs("cpu", dtype, set_seed=False), 300)
    samples = [((x.input, *x.args), x.kwargs, x.broadcasts_input) for x in samples]
    samples = [x for x in samples if all(map(_is_plain, pytree.tree_leaves(x)))]
    if not samples:
        return
    for args, kwargs, _ in rng.sample(samples, min(count, len(samples))):
        yield _case(name, "sample", dtype, info.op, args, kwargs)

    args, kwargs, _ = rng.choice(samples)
    # PyTorch calls its attention kernel only on rows without gaps, and the kernel relies on that.
    if "flash_attention" not in name:
        yield _case(name, "strided", dtype, _on_other_strides(info.op, rng.random()), args, kwargs)

    yield _resized(_case(name, "resized", dtype, info.op, *rng.choice(samples)[:2]), rng)

    args, kwargs, broadcasts = rng.choice(samples)
    if info.inplace_variant and not broadcasts:
        function = info.inplace_variant
        if "wrapper_set_seed" in getattr(getattr(info.op, "__code__", None), "co_names", ()):
            function = functools.partial(wrapper_set_seed, function)
        yield _case(name, "in place", dtype, function, args, kwargs)

    args, kwargs, _ = rng.choice(samples)
    if info.supports_out:
        yield from _with_out(rng, info, name, dtype, args, kwargs)

    (first, *rest), kwargs, _ = rng.choice(samples)
    is_ufunc = isinstance(info, (UnaryUfuncInfo, BinaryUfuncInfo))
    if isinstance(first, torch.Tensor) and not is_ufunc and not dtype.is_complex:
        args = (_with_extremes(rng, first), *rest)
        yield _case(name, "extremes", dtype, info.op, args, kwargs)

    if info.supports_autograd and dtype in (torch.float32, torch.float64):
        yield _case(name, "gradient", dtype, _gradient_of(info.op), (first, *rest), kwargs)


def _resized(case, rng):
    """Calls with other sizes than were compiled for. Dimensions that were equal stay equal."""
    old = rng.choice([size for x in case.tensors for size in x.shape if size > 1] or [2])
    new = rng.choice([old + 1, 2 * old + 3, max(old - 1, 2)])

    def resize(x):
        for dim in (dim for dim, size in enumerate(x.shape) if size == old):
            x = x.index_select(dim, torch.arange(new) % old)
        return x

    tensors, examples = [resize(x) for x in case.tensors], [x.clone() for x in case.tensors]
    call = f"{case.call} with {new} for {old}"
    return dataclasses.replace(case, call=call, tensors=tensors, examples=examples)


def _on_other_strides(op, seed):
    """Gives each operand permuted strides, and some gaps."""

    def call(*args, **kwargs):
        rng = random.Random(seed)

        def scatter(x):
            order = rng.sample(range(x.dim()), x.dim())
            moved = x.permute(order).contiguous()
            if rng.random() < 0.3:
                moved = torch.stack([moved, moved], -1)[..., 1]
            return moved.permute(sorted(range(x.dim()), key=order.__getitem__))

        args, kwargs = pytree.tree_map_only(torch.Tensor, scatter, (args, kwargs))
        return op(*args, **kwargs)

    return call


def _gradient_of(op):
    def loss(*args, **kwargs):
        return pytree.tree_leaves(op(*args, **kwargs))[0].square().sum()

    return torch.func.grad(loss)


def _with_out(rng, info, name, dtype, args, kwargs):
    try:
        result = info.op(*pytree.tree_map_only(torch.Tensor, torch.clone, args), **kwargs)
    except Exception:
        return
    results = list(result) if isinstance(result, (tuple, list)) else [result]
    if not all(isinstance(x, torch.Tensor) for x in results):
        return
    # Mostly a type that eager accepts.
    others = [x for x in DTYPES if x != results[0].dtype]
    fitting = [x for x in others if torch.can_cast(results[0].dtype, x)]
    other = rng.choice(fitting if fitting and rng.random() < 0.8 else others)
    outs = [torch.ones(x.shape, dtype=other if x is results[0] else x.dtype) for x in results]
    out = outs[0] if isinstance(result, torch.Tensor) else tuple(outs)
    yield _case(name, "out", dtype, info.op, args, {**kwargs, "out": out})


def _from_ufunc(rng, info, name, dtype, count):
    sample = next(iter(info.sample_inputs("cpu", dtype, set_seed=False)))
    edges = _tensor(_extremes(dtype), dtype)
    if isinstance(info, UnaryUfuncInfo):
        if not dtype.is_complex:
            yield _case(name, "extremes", dtype, info.op, (edges, *sample.args), sample.kwargs)
        return

    def pairs(first, second):
        divides = any(word in name for word in ("div", "mod", "remainder"))
        if divides and second.dtype in INTEGERS:
            # Eager raises an error for zero, and the least integer over -1 ends its process.
            second = second[(second != 0) & (second != -1)]
        return first[:, None], second

    if not dtype.is_complex:
        yield _case(name, "extremes", dtype, info.op, pairs(edges, edges), sample.kwargs)
    values = _tensor([x for x in NUMBERS if abs(x) < 1e5 or not dtype.is_complex], dtype)
    other = rng.choice([x for x in INTEGERS + FLOATS if x != dtype])
    limit = 6e4 if dtype.is_complex else 1e5
    first, second = pairs(values, _tensor([x for x in NUMBERS if abs(x) < limit], other))
    yield _case(name, "two types", dtype, info.op, (first, second), sample.kwargs)
    args = (values, rng.choice(second))[:: rng.choice([1, 1, -1])]
    yield _case(name, "two types", dtype, info.op, args, sample.kwargs)
    for number in rng.sample(NUMBERS, count):
        if number == -1 and "div" in name:
            continue
        function, args = info.op, (values, number)
        if (way := rng.random()) < 0.25:
            args = (number, values)
        elif way < 0.5 and info.inplace_variant:
            function = info.inplace_variant
        yield _case(name, "number", dtype, function, args, sample.kwargs)


def _from_reduction(rng, info, name, dtype):
    """A sum of this many stops growing in 16 bits, and overflows narrow integers."""
    values = (1 + torch.rand(3, 1200) * (0.002 if "prod" in name else 1)).to(dtype)
    args, kwargs = next(info.generate_args_kwargs(values, dim=1))
    yield _case(name, "accumulation", dtype, info.op, (values, *args), {**kwargs, "dim": 1})


def _at(x):
    return torch.arange(len(x)) % 3


# Other ops that take a number `n`. In `x` are all of `NUMBERS`.
_WITH_NUMBERS = {
    "add": lambda x, n: x.add(x.flip(0), alpha=n),
    "addcdiv": lambda x, n: x.addcdiv(x, x.flip(0), value=n),
    "addcmul": lambda x, n: x.addcmul(x, x.flip(0), value=n),
    "clamp": lambda x, n: (x.clamp(min=n), x.clamp(max=n), x.clamp(n, 3)),
    "clamp_min": lambda x, n: x.clamp_min_(n),
    "clamp_max": lambda x, n: x.clamp_max_(n),
    "fill": lambda x, n: x.fill_(n),
    "full_like": torch.full_like,
    "index_add": lambda x, n: x.index_add(0, _at(x)[:3], x[1:4], alpha=n),
    "index_fill": lambda x, n: x.index_fill_(0, _at(x), n),
    "isin": lambda x, n: (torch.isin(x, n), torch.isin(n, x[:11])),
    "lerp": lambda x, n: x[:8].lerp(x[1:9], n),
    "masked_fill": lambda x, n: x.masked_fill_(_at(x) == 0, n),
    "nan_to_num": lambda x, n: x.nan_to_num(n, n, n),
    "nn.functional.hardshrink": F.hardshrink,
    "nn.functional.hardtanh": lambda x, n: F.hardtanh(x, -300, n),
    "nn.functional.leaky_relu": F.leaky_relu,
    "nn.functional.pad.constant": lambda x, n: F.pad(x, (1, 1), value=n),
    "nn.functional.softshrink": F.softshrink,
    "nn.functional.threshold": lambda x, n: F.threshold(x, n, n),
    "scalar_tensor": lambda x, n: torch.scalar_tensor(n, dtype=x.dtype),
    "scatter": lambda x, n: x.scatter_(0, _at(x), n),
    "setitem": lambda x, n: (x.__setitem__(1, n), x.__setitem__(_at(x) == 0, n)),
    "where": lambda x, n: torch.where(_at(x) == 0, x, n),
    # These numbers are known only at run time.
    "item": lambda x, n: [(x == y, x * y, x - y) for y in [torch.tensor(n).item()]],
}

# Each adds the 600 rows of `y` to few of `x`.
_ACCUMULATIONS = {
    "cumsum": lambda x, y, i: y.cumsum(0),
    "index_add": lambda x, y, i: (
        x.index_add(0, i, y),
        x.t().index_add(1, i, y.t()),
        x.index_add(0, i.int(), y),
        x[None].index_add(1, i, y[None]),
        x[:, 0].index_add(0, i, y[:, 0]),
    ),
    "index_put": lambda x, y, i: x.index_put_((i,), y, accumulate=True),
    "matmul": lambda x, y, i: (y.t() @ y, y[:, 0] @ y, y.t() @ y[:, 0], y[:, 0] @ y[:, 1]),
    "addmm": lambda x, y, i: x.addmm_(y.t()[:2], y),
    "scatter_add": lambda x, y, i: x.scatter_add_(0, i[:, None].expand_as(y), y),
    "sum": lambda x, y, i: torch.sum(y, 0, out=x[0]),
}

# Each writes elements of the 4x4 tensor `x` that it also reads, or writes one twice.
_OVERLAPS = {
    "add": [
        lambda x: x.add_(x),
        lambda x: x.add_(x.t()),
        lambda x: x.add_(x[0]),
        lambda x: x.add_(x[:, :1]),
        lambda x: x.add_(x[1, 1]),
        lambda x: x[1:].add_(x[:-1]),
        lambda x: x[:, 1:].add_(x[:, :-1]),
        lambda x: x[:, :-1].add_(x[:, 1:]),
        lambda x: x[:, ::2].add_(x[:, 1::2]),
        lambda x: x[1:, 0].add_(x[:-1, 0]),
        lambda x: x[0].add_(x[:, 1]),
        lambda x: x[0].expand(2, 4).add_(1),
        lambda x: x.view(-1).unfold(0, 2, 1).add_(1),
        lambda x: x.as_strided((3, 3), (1, 1)).add_(x[0, 0].item()),
        lambda x: torch.add(x[:, :-1], 1, out=x[:, 1:]),
        lambda x: torch.add(x.t(), x, out=x),
        lambda x: torch._foreach_add_([x[:, 1:]], [x[:, :-1]]),
    ],
    "copy": [
        lambda x: x.copy_(x.t()),
        lambda x: x.copy_(x[1]),
        lambda x: x[1:].copy_(x[:-1]),
        lambda x: x[:, 1:].copy_(x[:, :-1]),
        lambda x: x[:, :-1].copy_(x[:, 1:]),
        lambda x: x[1:, 0].copy_(x[:-1, 0]),
        lambda x: x.view(-1).unfold(0, 3, 2).copy_(torch.arange(21).view(7, 3)),
        lambda x: x.view(-1).unfold(0, 2, 1).t().copy_(torch.arange(30).view(2, 15)),
    ],
    "fill": [
        lambda x: x[0].expand(2, 4).fill_(3),
        lambda x: x.view(-1).unfold(0, 2, 1).zero_(),
        lambda x: x.fill_(x[1, 1]),
    ],
    "masked_fill": [lambda x: x[0].expand(4, 4).masked_fill_(torch.eye(4) > 0, 1)],
    "cat": [lambda x: torch.cat([x[2:], x[:2]], out=x)],
    "cumsum": [lambda x: x.cumsum_(0), lambda x: torch.cumsum(x.t(), 0, out=x)],
    "gather": [lambda x: torch.gather(x, 0, _at(x).flip(0).expand(4, 4), out=x)],
    "index_add": [
        lambda x: x.index_add_(0, _at(x).flip(0), x),
        lambda x: x[:, :2].index_add_(0, _at(x).flip(0), x[:, :2]),
    ],
    "index_copy": [lambda x: x[:, :2].index_copy_(0, torch.arange(4).flip(0), x[:, :2])],
    "index_put": [lambda x: x[:, 0].index_put_((torch.arange(4).flip(0),), x[:, 0])],
    "mm": [lambda x: torch.mm(x, x, out=x), lambda x: x.addmm_(x, x)],
    "scatter": [lambda x: x[:, 0].scatter_(0, torch.arange(4).flip(0), x[:, 0])],
    "sum": [lambda x: torch.sum(x, 0, out=x[1])],
    "tril": [lambda x: x.tril_(), lambda x: torch.tril(x.t(), out=x)],
}


def _from_tables(rng, name, dtype, count):
    if name in _WITH_NUMBERS and not dtype.is_complex:
        for number in rng.sample(NUMBERS, 2 * count):
            args = _tensor(NUMBERS, dtype), number
            yield _case(name, "number", dtype, _WITH_NUMBERS[name], args, is_strict=True)
    if name in _ACCUMULATIONS:
        index = (torch.rand(600) < 0.1).long()
        args = torch.ones(2, 3, dtype=dtype), (1 + torch.rand(600, 3)).to(dtype), index
        yield _case(name, "accumulation", dtype, _ACCUMULATIONS[name], args)
    if dtype in (torch.int16, torch.float32):
        for function in _OVERLAPS.get(name, ()):
            x = torch.arange(1, 17).view(4, 4).to(dtype)
            case = _case(name, "overlap", dtype, function, (x,), is_strict=True)
            yield dataclasses.replace(case, call=f"at line {function.__code__.co_firstlineno}")


def _from_foreach(rng, info, name, dtype):
    values = _tensor([x for x in NUMBERS if 0 < abs(x) < 1e5], dtype)
    tensors, number = [values, values.flip(0)], rng.choice([2, 3, 0.1, 0.7, -2.5])
    other = rng.choice([number, [number, 2], tensors[::-1], torch.tensor(number)])
    function = rng.choice([info.method_variant, info.inplace_variant])
    yield _case(name, "number", dtype, function, (tensors, other))


def _name(info):
    return ".".join(filter(None, [info.name, info.variant_test_name]))


_INFOS = {_name(x): x for x in op_db if not x.has_nondeterministic_output and "empty" not in x.name}
_FOREACH = {_name(x): x for x in foreach_binary_op_db}
OPS = sorted({*_INFOS, *_FOREACH, *_WITH_NUMBERS, *_ACCUMULATIONS, *_OVERLAPS})


def make_cases(name, dtype, seed, count):
    """About `count` cases of each kind. They depend on nothing but the arguments."""
    rng = random.Random(f"{name} {dtype} {seed}")
    torch.manual_seed(rng.getrandbits(32))
    random.seed(rng.getrandbits(32))
    cases = list(_from_tables(rng, name, dtype, count))
    if name in _FOREACH:
        cases += _from_foreach(rng, _FOREACH[name], name, dtype)
    info = _INFOS.get(name)
    if info is None or dtype not in info.supported_dtypes("cpu"):
        return cases
    cases += _from_samples(rng, info, name, dtype, count)
    # On extreme values, eager takes hours over a polynomial, and `lcm` ends its process.
    is_ufunc = isinstance(info, (UnaryUfuncInfo, BinaryUfuncInfo))
    if is_ufunc and "polynomial" not in name and name != "lcm":
        cases += _from_ufunc(rng, info, name, dtype, count)
    if isinstance(info, ReductionOpInfo):
        cases += _from_reduction(rng, info, name, dtype)
    return cases
