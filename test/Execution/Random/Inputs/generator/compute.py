"""Compute, in the shapes that bufferization does in place.

An operator takes a tensor and gives another of the same kind.
"""

from .accesses import read, ref_like, write
from .values import FLOATS, INTEGERS, names, types
from .views import box, part_of


def arithmetic(b, left, right, type_):
    # Upstream folds a - a and a ^ a into a constant, even of dynamic shape.
    cancelling = [] if "?" in type_ else ["subi", "xori"]
    op = b.rng.choice(["addi", "addi", "addi", "muli", *cancelling])
    return f"arith.{op} {', '.join(b.rng.sample([left, right], 2))} : {type_}"


def bitcast(b, tensor, element):
    kind = tensor.but(element=element)
    return b.define(kind, f"arith.bitcast {tensor.name} : {tensor.type} to {kind.type}")


def empty_like(b, value):
    """Stays out of scope, as its elements are unspecified."""
    sizes = ", ".join(b.dynamic_sizes(value))
    return value.but(name=b.emit(f"tensor.empty({sizes}) : {value.type}"))


def elementwise(b, old):
    if old.element in FLOATS:
        bits = elementwise(b, bitcast(b, old, f"i{FLOATS[old.element]}"))
        return bitcast(b, bits, old.element)
    if old.element not in INTEGERS:
        return insert(b, old)
    return b.define(old.kind, arithmetic(b, old.name, b.tensor_like(old).name, old.type))


def chain(b, old):
    for _ in range(b.rng.randint(2, 4)):
        old = elementwise(b, old)
    return old


def insert(b, old):
    if not old.count:
        return old
    element = b.extract(b.tensor_like(old))
    return b.define(
        old.kind, f"tensor.insert {element} into {old.name}[{b.position(old)}] : {old.type}"
    )


def choose(b, old):
    pair = names(b.rng.sample([old, b.tensor_like(old)], 2))
    return b.define(old.kind, f"arith.select {b.condition()}, {pair} : {old.type}")


def patch(b, old):
    """Updates a slice, and puts it back there or elsewhere."""
    if not old.count:
        return old
    inner, kind = part_of(b, old, may_be_empty=False)
    where = box(b, old, inner, steps=(1, 1, 2))
    text = f"tensor.extract_slice {old.name}{where} : {old.type} to {kind.type}"
    part = b.define(kind, text) if b.chance(0.8) else b.tensor_like(kind)
    if b.chance(0.7):
        part = b.rng.choice(b.program.operators)(b, part)
    if b.chance(0.3):
        where = box(b, old, inner, steps=(1, 1, 2))
    text = f"tensor.insert_slice {part.name} into {old.name}{where} : {part.type} into {old.type}"
    return b.define(old.kind, text)


def fill(b, old):
    source = b.tensor_like(old if old.count else old.sized([]))
    element, into = b.extract(source), old if b.chance(0.5) else empty_like(b, old)
    operands = f"ins({element} : {old.element}) outs({into.name} : {old.type})"
    return b.define(old.kind, f"linalg.fill {operands} -> {old.type}")


def matmul(b, old):
    if old.rank != 2 or old.element not in INTEGERS or old.element == "i1":
        return fill(b, old)
    rows, columns = old.dimensions
    depth = b.rng.choice([rows, columns])
    factors = [b.tensor_like(old.sized(sizes)) for sizes in ([rows, depth], [depth, columns])]
    into = fill(b, old) if b.chance(0.5) else old
    operands = f"ins({names(factors)} : {types(factors)}) outs({into.name} : {old.type})"
    return b.define(old.kind, f"linalg.matmul {operands} -> {old.type}")


def affine_map(rank, order):
    loops, results = (", ".join(f"d{i}" for i in each) for each in (range(rank), order))
    return f"affine_map<({loops}) -> ({results})>"


def generic_header(maps, iterators, ins, outs):
    loops = ", ".join(f'"{iterator}"' for iterator in iterators)
    return (
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{loops}]}} "
        f"ins({names(ins)} : {types(ins)}) outs({names(outs)} : {types(outs)}) {{"
    )


def generic_result(b, element, scalars):
    sources = [ref for ref in b.refs if ref.element == element and ref.count]
    left = b.rng.choice(scalars)
    if sources and b.has("reads in linalg") and b.chance(0.7):
        left = b.extract(read(b, b.pick(sources)))
    if element not in INTEGERS:
        return left
    return b.emit(arithmetic(b, left, b.rng.choice(scalars), element))


def generic(b, old):
    """Inputs may be transposed or broadcast, and there may be a second result."""
    same = list(range(old.rank))
    order = b.rng.choice([same, same, same[::-1], same[1:]])
    ins = [(old, same), (b.tensor_like(old.permuted(order)), order)][b.chance(0.3) :]
    outs = [(old if b.chance(0.6) else None, same)]
    if b.chance(0.4):
        outs.append((b.tensor_like(old) if b.chance(0.5) else None, same))
    is_defined = [True] * len(ins) + [value is not None for value, _ in outs]
    outs = [(value or empty_like(b, old), order) for value, order in outs]

    maps = [affine_map(old.rank, order) for _, order in ins + outs]
    ins, outs = [value for value, _ in ins], [value for value, _ in outs]
    header = generic_header(maps, ["parallel"] * old.rank, ins, outs)
    scalars = [b.fresh() for _ in is_defined]
    usable = [name for name, defined in zip(scalars, is_defined, strict=True) if defined]
    with b.op([old.kind] * len(outs), header) as results, b.region(end=f"}} -> ({types(outs)})"):
        b.line(f"^body({', '.join(f'{name}: {old.element}' for name in scalars)}):")
        yielded = [generic_result(b, old.element, usable) for _ in outs]
        b.line(f"linalg.yield {', '.join(yielded)} : {', '.join([old.element] * len(outs))}")
    return b.rng.choice(results)


# Statements


def compute(b):
    b.rng.choice(b.program.operators)(b, b.pick(b.tensors) if b.tensors else read(b))


def update(b, ref=None):
    ref = ref or b.pick(b.refs)
    old = read(b, ref) if b.chance(0.85) else b.tensor_like(ref)
    write(b, ref, b.rng.choice(b.program.operators)(b, old))


def move(b):
    """Writes what it computes from one reference to another."""
    source = b.pick(b.refs)
    target = ref_like(b, source, unlike=source)
    write(b, target, b.rng.choice(b.program.operators)(b, read(b, source)))


def burst(b):
    """A chain long enough for bufferization to break it up."""
    refs = [b.pick(b.refs), b.pick(b.refs)]
    for _ in range(b.rng.randint(6, 12) if b.program.budget > 20 else 1):
        ref = refs[b.chance(0.2)]
        write(b, ref, elementwise(b, read(b, ref)))
