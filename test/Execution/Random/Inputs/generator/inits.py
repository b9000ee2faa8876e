"""Operators of `linalg` whose destination is their operand, which most of them read."""

from .compute import affine_map, arithmetic, fill, generic_header, matmul
from .values import INTEGERS, names, types


def ins_and_outs(ins, out):
    listed = f"ins({names(ins)} : {types(ins)}) " if ins else ""
    return f"{listed}outs({out.name} : {out.type})"


def map_text(b, ins, out):
    """Its body combines all the inputs and the destination."""
    scalars = [b.fresh() for _ in range(len(ins) + 1)]
    arguments = ", ".join(f"{name}: {out.element}" for name in scalars)
    body, last = "", scalars[-1]
    for scalar in scalars[:-1] or scalars:
        text, last = arithmetic(b, scalar, last, out.element), b.fresh()
        body += f"{last} = {text} "
    body += f"linalg.yield {last} : {out.element}"
    return f"linalg.map {ins_and_outs(ins, out)} ({arguments}) {{ {body} }}"


def elementwise_text(b, ins, out):
    kind = f"#linalg.elementwise_kind<{b.rng.choice(['add', 'sub', 'mul'])}>"
    return f"linalg.elementwise kind={kind} {ins_and_outs(ins, out)} -> {out.type}"


def map_(b, old):
    ins = [b.tensor_like(old) for _ in range(b.rng.choice([0, 1, 1, 1, 2]))]
    return b.define(old.kind, map_text(b, ins, old))


def elementwise(b, old):
    ins = b.rng.sample([old, b.tensor_like(old), b.tensor_like(old)], 2)
    return b.define(old.kind, elementwise_text(b, ins, old))


def reduction(b, old):
    """Adds to each element a sum along one more dimension, by `linalg.reduce` or a generic."""
    axis, loops, element = b.rng.randint(0, old.rank), range(old.rank + 1), old.element
    extent = b.rng.choice([(1, False), (2, b.hides()), *old.dimensions])
    source = b.tensor_like(old.sized([*old.dimensions[:axis], extent, *old.dimensions[axis:]]))
    term, total, result = b.fresh(), b.fresh(), b.fresh()
    arguments = f"({term}: {element}, {total}: {element})"
    body = f"{result} = arith.addi {term}, {total} : {element} linalg.yield {result} : {element}"
    if b.chance(0.5):
        header = f"linalg.reduce {ins_and_outs([source], old)} dimensions = [{axis}]"
        return b.define(old.kind, f"{header} {arguments} {{ {body} }}")
    kept = [loop for loop in loops if loop != axis]
    maps = [affine_map(len(loops), order) for order in (loops, kept)]
    iterators = ["reduction" if loop == axis else "parallel" for loop in loops]
    header = generic_header(maps, iterators, [source], [old])
    return b.define(old.kind, f"{header} ^body{arguments}: {body} }} -> {old.type}")


def into_init(b, old):
    if old.element not in INTEGERS or old.element == "i1":
        return fill(b, old)
    operators = [map_, map_, elementwise, *[reduction] * 2 * (old.count <= 8)]
    return b.rng.choice([*operators, *[matmul] * (old.rank == 2)])(b, old)
