"""Generates programs that grow in one way each, for resolve.py. Each function yields lines."""

from collections.abc import Iterator
from dataclasses import dataclass

TENSOR = "tensor<4xf32>"
REF = "!ballast.ref<4xf32>"
STATES = 8
NESTS = 300


def update(ref: str, name: str) -> str:
    return (
        f"%old{name} = ballast.read {ref} : {TENSOR}\n"
        f"%new{name} = arith.addf %old{name}, %x : {TENSOR}\n"
        f"ballast.inplace {ref} = %new{name} : {TENSOR}"
    )


def begin(parameters: int) -> Iterator[str]:
    for number in range(parameters):
        yield f"ballast.parameter @w{number} : {TENSOR} = dense<0.0>"
    yield f"func.func @main(%x: {TENSOR}, %c: i1, %i: index, %n: index) {{"
    for number in range(parameters):
        yield f"%w{number} = ballast.get @w{number} : {REF}"


END = "return\n}"


def updates(count: int) -> Iterator[str]:
    """`w += x`, again and again."""
    yield from begin(1)
    for step in range(count):
        yield update("%w0", str(step))
    yield END


def views(count: int) -> Iterator[str]:
    """`m[i] += x` with an index known at run time."""
    yield "ballast.parameter @m : tensor<16x4xf32> = dense<0.0>"
    yield from begin(0)
    yield "%m = ballast.get @m : !ballast.ref<16x4xf32>"
    for step in range(count):
        yield f"%v{step} = ballast.slice %m[%i, 0] [1, 4] [1, 1] : !ballast.ref<16x4xf32> to {REF}"
        yield update(f"%v{step}", str(step))
    yield END


def branches(count: int) -> Iterator[str]:
    """An `scf.if` around each update, of one parameter in eight."""
    yield from begin(STATES)
    for step in range(count):
        yield f"scf.if %c {{\n{update(f'%w{step % STATES}', '')}\n}}"
    yield END


def blocks(count: int) -> Iterator[str]:
    """The same with `cf`, and every fourth branch a loop."""
    yield from begin(STATES)
    for step in range(count):
        yield f"cf.cond_br %c, ^then{step}, ^next{step}\n^then{step}:"
        yield update(f"%w{step % STATES}", str(step))
        yield leave(step)
    yield END


def leave(step: int) -> str:
    again = f"cf.cond_br %c, ^then{step}," if step % 4 == 0 else "cf.br"
    return f"{again} ^next{step}\n^next{step}:"


def nesting(depth: int) -> Iterator[str]:
    """Nests of `scf.for` and `scf.if` in turns, with an update at each level."""
    yield from begin(STATES)
    for _ in range(NESTS):
        for level in range(depth):
            yield "scf.if %c {" if level % 2 else f"scf.for %j{level} = %i to %n step %n {{"
            yield update(f"%w{level % STATES}", str(level))
        yield "}" * depth
    yield END


def parameters(count: int) -> Iterator[str]:
    """One conditional update of each parameter."""
    yield from begin(count)
    for number in range(count):
        yield f"scf.if %c {{\n{update(f'%w{number}', '')}\n}}"
    yield END


def call_sites(count: int) -> Iterator[str]:
    """Calls of one function that updates two references, which are sometimes the same."""
    yield f"func.func private @step(%a: {REF}, %b: {REF}, %x: {TENSOR}) {{"
    yield from (update("%a", "a"), update("%b", "b"), END)
    yield from begin(STATES)
    for step in range(count):
        first, second = step % STATES, step % (STATES - 1)
        yield f"func.call @step(%w{first}, %w{second}, %x) : ({REF}, {REF}, {TENSOR}) -> ()"
    yield END


@dataclass(frozen=True)
class Scalars:
    """How a dialect spells a scalar variable."""

    type: str
    start: str
    load: str
    store: str


IN_BALLAST = Scalars(
    "tensor<f32>",
    "{ref} = ballast.var %x : tensor<f32>",
    "ballast.read {ref} : tensor<f32>",
    "ballast.inplace {ref} = {value} : tensor<f32>",
)
IN_MEMREF = Scalars(
    "f32",
    "{ref} = memref.alloca() : memref<f32>\nmemref.store %x, {ref}[] : memref<f32>",
    "memref.load {ref}[] : memref<f32>",
    "memref.store {value}, {ref}[] : memref<f32>",
)


def scalar_graph(count: int, scalars: Scalars) -> Iterator[str]:
    """The graph of `blocks`, over eight local scalars, which it returns."""
    types = ", ".join([scalars.type] * STATES)
    yield f"func.func @main(%x: {scalars.type}, %c: i1) -> ({types}) {{"
    for number in range(STATES):
        yield scalars.start.format(ref=f"%s{number}")
    for step in range(count):
        ref = f"%s{step % STATES}"
        yield f"cf.cond_br %c, ^then{step}, ^next{step}\n^then{step}:"
        yield f"%old{step} = {scalars.load.format(ref=ref)}"
        yield f"%new{step} = arith.addf %old{step}, %x : {scalars.type}"
        yield scalars.store.format(ref=ref, value=f"%new{step}")
        yield leave(step)
    for number in range(STATES):
        yield f"%end{number} = {scalars.load.format(ref=f'%s{number}')}"
    yield f"return {', '.join(f'%end{number}' for number in range(STATES))} : {types}\n}}"
