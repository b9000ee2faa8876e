"""Calls. A function is written where it is first called, to fit the values in scope there.

Every cycle of calls passes through a call of an unfinished function, which spends %fuel.
"""

from dataclasses import dataclass

from .accesses import get, like, var, with_repeats
from .builder import Builder, Scope
from .graphs import finish_function
from .regions import arrow, open_ended, pick_rows, shrink
from .values import Index, declared, names, typed, types

MAX_FUNCTIONS = 3
MAX_RECURSIVE_CALLS = 2
# Calls inside deeper loops would multiply into long runs.
MAX_TRIPS = 3


@dataclass
class Function:
    name: str
    arguments: list
    results: list
    is_finished: bool = False
    recursive_calls: int = 0


def leading_arguments(b):
    return [Index(name) for name in ["%zero", "%seed", *["%fuel"] * b.has("recursion")]]


def start_function(b, name, kinds):
    """Gives its builder, its arguments and its header."""
    callee, arguments = Builder(b.program, Scope(depth=1)), b.name(kinds)
    for parameter in b.program.parameters:
        if b.chance(0.5):
            get(callee, parameter)
    return callee, arguments, f"private @{name}({declared([*leading_arguments(b), *arguments])})"


def emit_call(b, function, operands, fuel):
    leading = [Index("%zero"), Index(b.pick(b.scope.indices)), Index(fuel)]
    operands = [*leading[: len(leading_arguments(b))], *operands]
    signature = f"({types(operands)}) -> ({types(function.results)})"
    text = f"func.call @{function.name}({names(operands)}) : {signature}"
    with b.op(function.results, text) as results:
        return results


def choose_results(b, arguments):
    kinds = [b.pick(b.scope.values).as_tensor() for _ in range(b.rng.choice([0, 1, 1, 2]))]
    if b.has("returned references"):
        kind = b.rng.choice([*arguments, *b.program.parameters, b.any_kind()]).as_ref()
        if kind.rank and b.chance(0.3):
            kind = kind.sized(kind.dimensions[1:]) if kind.count else kind
        kinds += [kind] * b.rng.randint(1, 2)
    return with_repeats(b, kinds)


def new_function(b):
    kinds = [b.pick(b.refs).kind] * b.rng.choice([0, 1, 1, 2, 2])
    kinds += [b.pick(b.scope.values).kind for _ in range(b.rng.randint(0, 1))]
    kinds = with_repeats(b, kinds)
    function = Function(b.fresh("f"), kinds, choose_results(b, kinds))
    b.program.functions.append(function)
    callee, arguments, header = start_function(b, function.name, kinds)
    callee.show(arguments)
    if not callee.refs:
        var(callee)
    callee.block(1, 3)
    if b.has("recursion"):
        call(callee)
        callee.block(0, 2)
    finish_function(callee, lambda: callee.line(f"return {typed(like(callee, function.results))}"))
    b.program.lines += callee.function(header, function.results)
    function.is_finished = True
    return function


def recursive_call(b, function):
    function.recursive_calls += 1
    kinds = function.results
    may = b.emit("arith.cmpi ne, %fuel, %zero : index")
    with b.op(kinds, f"scf.if {may} {arrow(kinds)}{{"):
        with b.region(end="} else {"):
            less = b.emit(f"arith.subi %fuel, {b.constant(1)} : index")
            results = emit_call(b, function, like(b, function.arguments), less)
            b.line(f"scf.yield {typed(results)}")
        with b.region():
            b.line(f"scf.yield {typed(like(b, kinds))}")


def call(b):
    functions = b.program.functions
    if b.scope.trips > MAX_TRIPS and not all(f.is_finished for f in functions):
        return
    limit = MAX_RECURSIVE_CALLS * b.has("recursion")
    known = [f for f in functions if f.is_finished or f.recursive_calls < limit]
    has_room = len(functions) < MAX_FUNCTIONS and b.program.budget > 0
    if has_room and (not known or b.chance(0.4)):
        known = [new_function(b)]
    if not known:
        return
    function = b.rng.choice(known)
    if not function.is_finished:
        recursive_call(b, function)
        return
    for _ in range(b.rng.choice([1, 1, 2])):
        emit_call(b, function, like(b, function.arguments), "%fuel")


def shrinking_recursion(b):
    """A function that calls itself on all but one row of its argument."""
    if b.scope.trips > 1 or not (ref := pick_rows(b, lambda ref: ref.shape[0] <= 6)):
        return
    whole = open_ended(b, ref)
    function = Function(b.fresh("f"), [whole.kind], [])
    callee, (rest,), header = start_function(b, function.name, function.arguments)
    callee.scope = Scope(callee.scope.values, depth=2, trips=ref.shape[0])
    tail, count = shrink(callee, rest)
    more = callee.emit(f"arith.cmpi ne, {count}, %zero : index")
    with callee.op([], f"scf.if {more} {{"), callee.region():
        emit_call(callee, function, [tail], "%fuel")
    callee.block(0, 1)
    callee.line("return")
    b.program.lines += callee.function(header, [])
    emit_call(b, function, [whole], "%fuel")
