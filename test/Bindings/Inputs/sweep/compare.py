"""Compares the front end with eager on every op that PyTorch has samples for.

A case is right if its results and arguments come out as eager's, and refused if it raises
`ballast.Error`. Anything else is wrong, gets a line, and makes the exit status 1.
"""

import argparse
import collections
import logging
import multiprocessing
import random
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch
from cases import DTYPES, OPS, make_cases
from lowered import compile_lowered
from torch.utils import _pytree as pytree

import ballast
from ballast import frontend

# One program for this many cases saves compile time.
_BATCH = 24
# These round at most once, so their floats have to be eager's very ones.
_EXACT = re.compile(
    r"(__r|_foreach_)?(r?sub|mul|neg|abs|clamp.*|m..imum|fmod|remainder|floor|ceil|trunc|round"
    r"|fill|full.*|where|masked_fill|index_fill|scatter|setitem|to|half|bfloat16|float|copy)(__)?"
)
# Eager's running mean may turn an infinity into NaN, depending on its place. Ours is the true one.
_RUNNING_MEAN = re.compile(r"(var|std)_mean.*|native_(group|layer)_norm")
_TOLERANCES = {
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
    torch.float32: 2e-5,
    torch.float64: 1e-11,
}


class Batch(torch.nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, arguments):
        return [self.attempt(*pair) for pair in zip(self.functions, arguments, strict=True)]

    @staticmethod
    def attempt(function, tensors):
        try:
            return "", pytree.tree_leaves(function(*tensors))
        except ballast.Error as error:
            return f"refused: {error}", []


def _copy(case):
    return [tensor.detach().clone() for tensor in case.tensors]


def _run_eagerly(case, tensors):
    return pytree.tree_leaves(case.function(*tensors)) + tensors


def _run_precisely(case):
    """Eager's own rounding may be far off, as where it sums in 16 bits."""
    tensors = [x.double() if x.is_floating_point() else x for x in _copy(case)]
    try:
        return _run_eagerly(case, tensors)
    except Exception:
        return None


def _is_exact(case):
    rounds_twice = case.kind == "gradient" or case.dtype.is_complex or "alpha" in case.call
    return _EXACT.fullmatch(case.op) and not rounds_twice


def _agrees(case, ours, theirs):
    """For each element."""
    if not (ours.is_floating_point() or ours.is_complex()):
        return ours == theirs
    if _is_exact(case) and not ours.is_complex():
        return (ours == theirs) | (ours.isnan() & theirs.isnan())
    types = [x.dtype.to_real() for x in (ours, *case.tensors)]
    tolerance = max(_TOLERANCES.get(x, 0) for x in types)
    if any(x not in _TOLERANCES for x in types[1:]) and case.kind == "out":
        tolerance = max(tolerance, _TOLERANCES[torch.float32])
    wide = torch.complex128 if ours.is_complex() else torch.float64
    ours, theirs = ours.to(wide), theirs.to(wide)
    # A sum that cancels is no more exact than its terms.
    sizes = theirs.abs().nan_to_num(0, 0, 0).flatten()
    scale = (
        max(1, sizes.median().item()) if case.kind not in ("extremes", "number", "two types") else 1
    )
    return torch.isclose(ours, theirs, tolerance, tolerance * scale, equal_nan=True)


def _find_difference(case, ours, theirs):
    if len(ours) != len(theirs):
        return f"{len(ours)} values, not {len(theirs)}"
    for at, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        if not isinstance(x, torch.Tensor) or not isinstance(y, torch.Tensor):
            if x != y and (x == x or y == y):
                return f"value {at} is {x}, not {y}"
        elif (x.dtype, x.shape) != (y.dtype, y.shape):
            return f"value {at} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
        elif case.kind == "strided" and x.is_contiguous() != y.is_contiguous():
            return f"value {at} has the strides {x.stride()}, not {y.stride()}"
        elif x.numel() and not (agrees := _agrees(case, x, y)).all():
            if x.is_floating_point() and (precise := _run_precisely(case)):
                may_differ = y.isnan() if _is_exact(case) else True
                agrees |= _agrees(case, x, precise[at].to(x.dtype)) & may_differ
            if at == 1 and _RUNNING_MEAN.fullmatch(case.op):
                agrees |= x.isinf() & y.isnan()
            if not agrees.all():
                where = (~agrees).nonzero()[:3].tolist()
                return f"value {at} at {where} is {x[~agrees][:3].tolist()}, not " + str(
                    y[~agrees][:3].tolist()
                )
    return None


def _judge(compile_, cases, expected):
    """The outcome of each case. None is expected where eager raises an error."""
    arguments = [_copy(case) for case in cases]
    try:
        model = Batch(tuple(case.function for case in cases))
        examples = [case.examples or given for case, given in zip(cases, arguments, strict=True)]
        results = compile_(model, (examples,))(arguments)
    except Exception as error:
        if len(cases) > 1:
            half = len(cases) // 2
            parts = (cases[:half], expected[:half]), (cases[half:], expected[half:])
            return [outcome for part in parts for outcome in _judge(compile_, *part)]
        is_refusal = isinstance(error, ballast.Error) or expected[0] is None
        return [f"refused: {error}" if is_refusal else f"wrong: raises {error!r}"]
    outcomes = []
    for case, (refusal, ours), tensors, theirs in zip(
        cases, results, arguments, expected, strict=True
    ):
        if refusal:
            outcomes.append(refusal)
        elif theirs is None:
            outcomes.append("wrong: eager raises an error")
        else:
            difference = _find_difference(case, ours + tensors, theirs)
            outcomes.append(f"wrong: {difference}" if difference else "right")
    return outcomes


def sweep(op, dtypes, seed=0, count=1, kinds=".*", compile_=frontend.compile):
    """For each case its op, type, kind, call and outcome."""
    cases, expected, outcomes = [], [], []
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        for case in (x for dtype in dtypes for x in make_cases(op, dtype, seed, count)):
            if not re.fullmatch(kinds, case.kind):
                continue
            try:
                expected.append(_run_eagerly(case, _copy(case)))
            except Exception as error:
                if not case.is_strict or not re.search(
                    "overflow|range|memory location", str(error)
                ):
                    continue
                expected.append(None)
            cases.append(case)
        for at in range(0, len(cases), _BATCH):
            outcomes += _judge(compile_, cases[at : at + _BATCH], expected[at : at + _BATCH])
    return [(x.op, x.dtype, x.kind, x.call, y) for x, y in zip(cases, outcomes, strict=True)]


def _sweep_apart(jobs):
    """Uses another process, so that a crash is one more outcome."""
    while jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            try:
                while jobs:
                    op, dtypes, *rest = jobs.pop(0)
                    yield from pool.submit(sweep, op, dtypes, *rest).result()
            except BrokenProcessPool:
                if len(dtypes) == 1:
                    yield op, dtypes[0], "any", "", "wrong: the process ends"
                else:
                    jobs[:0] = [(op, [dtype], *rest) for dtype in dtypes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", default=".*", help="a regular expression for the whole name")
    parser.add_argument("--kinds", default=".*", help="the same, as in 'out|number'")
    parser.add_argument("--dtypes", default=".*", help="the same, as in 'b?float16'")
    parser.add_argument("--count", type=int, default=len(OPS), help="how many of the ops")
    parser.add_argument("--types", type=int, default=len(DTYPES), help="how many for each op")
    parser.add_argument("--samples", type=int, default=2, help="how many for each op and type")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all", action="store_true", help="print every outcome")
    parser.add_argument("--lowered", action="store_true", help="lower every op, as export does")
    options = parser.parse_args()
    torch.set_num_threads(1)
    # PyTorch logs the stack of each op that it cannot trace.
    logging.disable(logging.ERROR)

    jobs, compile_ = [], compile_lowered if options.lowered else frontend.compile
    types = [x for x in DTYPES if re.fullmatch(rf"torch\.({options.dtypes})", str(x))]
    names = [op for op in OPS if re.fullmatch(options.ops, op)]
    for op in sorted(random.Random(options.seed).sample(names, min(options.count, len(names)))):
        dtypes = random.Random(f"{op} {options.seed}").sample(types, min(options.types, len(types)))
        jobs.append((op, dtypes, options.seed, options.samples, options.kinds, compile_))
    ops = collections.defaultdict(list)
    for op, dtype, kind, call, outcome in _sweep_apart(jobs):
        verdict = outcome.partition(":")[0]
        ops[verdict].append(op)
        if verdict == "wrong" or options.all:
            print(op, dtype, kind, call, outcome.splitlines()[0], sep=" | ", flush=True)
    for verdict in ("right", "refused", "wrong"):
        print(f"{verdict}: {len(ops[verdict])} cases of {len(set(ops[verdict]))} ops")
    return bool(ops["wrong"])


if __name__ == "__main__":
    sys.exit(main())
