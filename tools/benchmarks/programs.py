"""Generates programs that grow in one way each, for resolve.py and compile.py.

Each function yields lines.
"""

from collections.abc import Iterator
from dataclasses import dataclass

TENSOR = "tensor<4xf32>"
REF = "!ballast.ref<4xf32>"
STATES = 8
NESTS = 300
ADAM_SHAPES = ("8x16xf32", "16xf32", "32x8xf32")
# `#` stands for the tensor's number, and `@` for that of its shape.
ADAM = """
    %ma# = arith.mulf %m#, %b1@; %mb# = arith.mulf %g#, %c1@; %mn# = arith.addf %ma#, %mb#;
    %gg# = arith.mulf %g#, %g#; %va# = arith.mulf %v#, %b2@; %vb# = arith.mulf %gg#, %c2@;
    %vn# = arith.addf %va#, %vb#; %root# = math.sqrt %vn#; %low# = arith.addf %root#, %tiny@;
    %way# = arith.divf %mn#, %low#; %by# = arith.mulf %way#, %rate@; %wn# = arith.subf %w#, %by#
"""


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


def nesting(depth: int, nests: int = NESTS) -> Iterator[str]:
    """Nests of `scf.for` and `scf.if` in turns, with an update at each level."""
    yield from begin(STATES)
    for _ in range(nests):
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


def adam(count: int) -> Iterator[str]:
    """A step of Adam on tensors of three shapes in turns, as a tracer writes it."""
    constants = {"b1": 0.9, "c1": 0.1, "b2": 0.999, "c2": 0.001, "rate": 0.001, "tiny": 1e-8}
    yield from begin(0)
    for kind, shape in enumerate(ADAM_SHAPES):
        for name, value in constants.items():
            yield f"%{name}_{kind} = arith.constant dense<{value:.6e}> : tensor<{shape}>"
    for number in range(count):
        kind = number % len(ADAM_SHAPES)
        tensor, ref = f"tensor<{ADAM_SHAPES[kind]}>", f"!ballast.ref<{ADAM_SHAPES[kind]}>"
        for name in (f"{letter}{number}" for letter in "wgmv"):
            yield f'%r{name} = ballast.capture "{name}" {{init = dense<1.0> : {tensor}}} : {ref}'
            yield f"%{name} = ballast.read %r{name} : {tensor}"
        for op in ADAM.replace("#", str(number)).replace("@", f"_{kind}").split(";"):
            yield f"{op.strip()} : {tensor}"
        for letter in "mvw":
            yield f"ballast.inplace %r{letter}{number} = %{letter}n{number} : {tensor}"
    yield END


def layers(count: int) -> Iterator[str]:
    """Layers that each append to their cache, and add a `matvec` to one vector through `outs`."""
    matrix, cache = "tensor<4x4xf32>", "!ballast.ref<16x4xf32>"
    yield f"ballast.parameter @out : {TENSOR} = dense<0.0>"
    for number in range(count):
        yield f"ballast.parameter @m{number} : {matrix} = dense<0.5>"
        yield f"ballast.parameter @cache{number} : tensor<16x4xf32> = dense<0.0>"
    yield from begin(0)
    yield f"%out = ballast.get @out : {REF}\n%h0 = ballast.read %out : {TENSOR}"
    for k in range(count):
        yield f"%cache{k} = ballast.get @cache{k} : {cache}"
        yield f"%row{k} = ballast.slice %cache{k}[%i, 0] [1, 4] [1, 1] : {cache} to {REF}"
        yield f"ballast.inplace %row{k} = %h{k} : {TENSOR}"
        yield f"%ref{k} = ballast.get @m{k} : !ballast.ref<4x4xf32>"
        yield f"%m{k} = ballast.read %ref{k} : {matrix}"
        yield f"%h{k + 1} = linalg.matvec ins(%m{k}, %x : {matrix}, {TENSOR})"
        yield f"  outs(%h{k} : {TENSOR}) -> {TENSOR}"
    yield f"ballast.inplace %out = %h{count} : {TENSOR}\n{END}"


def early_exits(count: int) -> Iterator[str]:
    """Blocks that each update a tensor, and may leave with it for the last block."""
    yield from begin(1)
    yield f"%t0 = ballast.read %w0 : {TENSOR}"
    for k in range(count):
        yield f"%t{k + 1} = arith.addf %t{k}, %x : {TENSOR}\n%k{k} = arith.constant {k} : index"
        yield f"%hit{k} = arith.cmpi eq, %n, %k{k} : index"
        yield f"cf.cond_br %hit{k}, ^out(%t{k + 1} : {TENSOR}), ^next{k}\n^next{k}:"
    yield f"cf.br ^out(%t{count} : {TENSOR})\n^out(%last: {TENSOR}):"
    yield f"ballast.inplace %w0 = %last : {TENSOR}\n{END}"


def branch_chain(count: int) -> Iterator[str]:
    """A loop around conditional updates of one tensor, as resolution leaves them."""
    yield from begin(1)
    yield f"%first = ballast.read %w0 : {TENSOR}\n%one = arith.constant 1 : index"
    yield f"%last = scf.for %j = %i to %n step %one iter_args(%t0 = %first) -> {TENSOR} {{"
    for k in range(count):
        yield f"%k{k} = arith.constant {k} : index\n%due{k} = arith.cmpi ne, %j, %k{k} : index"
        yield f"%t{k + 1} = scf.if %due{k} -> {TENSOR} {{"
        yield f"%new = arith.addf %t{k}, %x : {TENSOR}\nscf.yield %new : {TENSOR}"
        yield f"}} else {{\nscf.yield %t{k} : {TENSOR}\n}}"
    yield f"scf.yield %t{count} : {TENSOR}\n}}"
    yield f"ballast.inplace %w0 = %last : {TENSOR}\n{END}"


def signature(count: int) -> Iterator[str]:
    """A public function that takes and returns every tensor, as a functionalized step does."""

    def listed(form: str) -> str:
        return ",\n".join(form.replace("#", str(number)) for number in range(count))

    types = listed(TENSOR)
    yield f"func.func @step(%x: {TENSOR}, {listed(f'%a#: {TENSOR}')}) -> ({types}) {{"
    for number in range(count):
        yield f"%b{number} = arith.addf %a{number}, %x : {TENSOR}"
    yield f"return {listed('%b#')} : {types}\n}}"
    yield from begin(count)
    for number in range(count):
        yield f"%old{number} = ballast.read %w{number} : {TENSOR}"
    yield f"%new:{count} = func.call @step(\n%x, {listed('%old#')})"
    yield f"  : ({TENSOR}, {types}) -> ({types})"
    for number in range(count):
        yield f"ballast.inplace %w{number} = %new#{number} : {TENSOR}"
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
