"""Ops that fail on some operands, and the guards that keep those operands from them.

A hazard takes an integer tensor that has rows, and whether its operands have to be good. It emits
the operands, and gives the condition under which they are good and a function that emits the op.
The interpreter finds out whether a program fails.
"""

from .accesses import observe, read
from .compute import affine_map, generic_header, update
from .conversions import literal
from .inits import elementwise_text, ins_and_outs, map_text
from .regions import pick_rows
from .values import INTEGERS, Scalar, Value
from .views import brackets

DIVISIONS = ["divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"]


def result(b, kind, text):
    return kind.but(name=b.emit(text))


def index_near(b, limit, is_good):
    """An index, and whether it is under `limit`."""
    bad = b.rng.choice([limit, limit, -1, 2**32, 2**61, -(2**63)])
    choices = [
        lambda: b.below(limit + 1),
        lambda: b.pick(b.scope.indices),
        lambda: b.emit(f"arith.subi {b.below(limit + 1)}, {b.constant(1)} : index"),
        lambda: b.emit(f"arith.select {b.condition()}, {b.below(limit)}, {b.hidden(bad)} : index"),
        lambda: b.hidden(bad),
    ]
    index = b.below(limit) if is_good else b.rng.choice(choices)()
    return index, b.emit(f"arith.cmpi ult, {index}, {b.constant(limit)} : index")


def division(b, old, is_good):
    """No divisor is -1, by which the least integer has no quotient."""
    count = b.emit(f"arith.addi {b.below(2)}, {b.constant(int(is_good))} : index")
    number = b.emit(f"arith.muli {count}, {b.constant(b.rng.choice([1, 2, -2, 3, -7]))} : index")
    divisor = b.emit(f"arith.index_cast {number} : index to {old.element}")
    zero = literal(b, Scalar(old.element), lambda: 0)
    is_nonzero = b.emit(f"arith.cmpi ne, {divisor}, {zero.name} : {old.element}")
    op, form = f"arith.{b.rng.choice(DIVISIONS)}", b.rng.choice(["scalar", "splat", "one", "body"])
    if form == "splat":
        sizes = b.dynamic_sizes(old)
        divisor = b.emit(f"tensor.splat {divisor}{brackets(sizes) if sizes else ''} : {old.type}")
    elif form == "one":
        others = literal(b, old, lambda: b.rng.choice([1, 2, 5, -3]))
        place = f"{others.name}[{b.position(old)}]"
        divisor = b.emit(f"tensor.insert {divisor} into {place} : {old.type}")

    def emit():
        if form == "scalar":
            quotient = b.emit(f"{op} {b.extract(old)}, {divisor} : {old.element}")
            return alone(b, quotient, old.element)
        if form != "body":
            return result(b, old, f"{op} {old.name}, {divisor} : {old.type}")
        element, quotient = b.fresh(), b.fresh()
        body = f"{quotient} = {op} {element}, {divisor} : {old.element}"
        body += f" linalg.yield {quotient} : {old.element}"
        header = f"linalg.map {ins_and_outs([], old)} ({element}: {old.element})"
        return result(b, old, f"{header} {{ {body} }}")

    return is_nonzero, emit


def alone(b, scalar, element):
    kind = Value(element, (1,), (False,))
    return result(b, kind, f"tensor.from_elements {scalar} : {kind.type}")


def element_access(b, old, is_good):
    axis = b.rng.randrange(old.rank)
    indices = [b.constant(b.rng.randrange(extent)) for extent in old.shape]
    indices[axis], is_inside = index_near(b, old.shape[axis], is_good)
    place = f"{old.name}{brackets(indices)} : {old.type}"

    def emit():
        if b.chance(0.5):
            return alone(b, b.emit(f"tensor.extract {place}"), old.element)
        element = literal(b, Scalar(old.element), lambda: b.rng.randrange(100))
        return result(b, old, f"tensor.insert {element.name} into {place}")

    return is_inside, emit


def slice_access(b, old, is_good):
    axis, stride = b.rng.randrange(old.rank), b.rng.choice([1, 1, 2])
    extent = old.shape[axis]
    size = b.rng.randint(1, (extent - 1) // stride + 1)
    kind = old.sized([*old.dimensions[:axis], (size, b.hides()), *old.dimensions[axis + 1 :]])
    offsets, strides = ["0"] * old.rank, ["1"] * old.rank
    offsets[axis], is_inside = index_near(b, extent - (size - 1) * stride, is_good)
    strides[axis] = b.size(stride, b.hides())
    where = brackets(offsets, [b.size(*dimension) for dimension in kind.dimensions], strides)

    def emit():
        form = b.rng.choice(["extract", "insert", "parallel"])
        if form == "extract":
            text = f"tensor.extract_slice {old.name}{where} : {old.type} to {kind.type}"
            return result(b, kind, text)
        part, rest = b.tensor_like(kind), f"{where} : {kind.type} into {old.type}"
        if form == "insert":
            return result(b, old, f"tensor.insert_slice {part.name} into {old.name}{rest}")
        shared, trips = b.fresh(), b.size(1, b.chance(0.7))
        header = f"scf.forall ({b.fresh()}) in ({trips}) shared_outs({shared} = {old.name})"
        insertion = f"tensor.parallel_insert_slice {part.name} into {shared}{rest}"
        body = f"scf.forall.in_parallel {{ {insertion} }}"
        return result(b, old, f"{header} -> ({old.type}) {{ {body} }}")

    return is_inside, emit


def row_loop(b, old, is_good):
    """Doubles each row in a loop that may run one row too far, as a hoisted check has to see."""
    first = b.rng.choice([0, 0, 1])
    last = b.emit(f"arith.addi {b.below(2)}, {b.constant(old.shape[0] - is_good)} : index")
    is_inside = b.emit(f"arith.cmpi ule, {last}, {b.constant(old.shape[0])} : index")

    def emit():
        counter, whole, row, doubled, updated = (b.fresh() for _ in range(5))
        kind = old.sized([(1, False), *old.dimensions[1:]])
        sizes = [b.size(*dimension) for dimension in kind.dimensions]
        where = brackets([counter] + ["0"] * (old.rank - 1), sizes, ["1"] * old.rank)
        body = f"{row} = tensor.extract_slice {whole}{where} : {old.type} to {kind.type} "
        body += f"{doubled} = arith.addi {row}, {row} : {kind.type}"
        insertion = f"insert_slice {doubled} into {whole}{where} : {kind.type} into {old.type}"
        if b.chance(0.5):
            header = f"scf.forall ({counter}) in ({last}) shared_outs"
            body += f" scf.forall.in_parallel {{ tensor.parallel_{insertion} }}"
        else:
            bounds = f"{b.constant(first)} to {last} step {b.constant(1)}"
            header = f"scf.for {counter} = {bounds} iter_args"
            body += f" {updated} = tensor.{insertion} scf.yield {updated} : {old.type}"
        return result(b, old, f"{header}({whole} = {old.name}) -> ({old.type}) {{ {body} }}")

    return is_inside, emit


def mismatch(b, old, is_good):
    """Meets `old` with a tensor that may have one row more or less."""
    count, rest = old.shape[0], old.dimensions[1:]
    kind = old.sized([(count, True), *rest])
    rows = b.hidden(count)
    if not is_good:
        rows = b.emit(f"arith.addi {b.below(2)}, {b.constant(count - b.chance(0.5))} : index")
    agrees = b.emit(f"arith.cmpi eq, {rows}, {b.constant(count)} : index")

    def box(size):
        sizes = [size, *(b.size(*dimension) for dimension in rest)]
        return brackets(["0"] * old.rank, sizes, ["1"] * old.rank)

    longer = b.tensor_like(old.sized([(count + 1, False), *rest]))
    text = f"tensor.extract_slice {longer.name}{box(rows)} : {longer.type} to {kind.type}"
    other = result(b, kind, text)

    def generic():
        maps, element = [affine_map(old.rank, range(old.rank))] * 2, old.element
        header = generic_header(maps, ["parallel"] * old.rank, [other], [old])
        first, second = b.fresh(), b.fresh()
        body = f"^body({first}: {element}, {second}: {element}): linalg.yield {first} : {element}"
        return result(b, old, f"{header} {body} }} -> {old.type}")

    def add():
        left, right = b.rng.sample([b.cast(old, kind), other], 2)
        return result(b, kind, f"arith.addi {left.name}, {right.name} : {kind.type}")

    def cast():
        static = old.sized([(count, False), *rest])
        return result(b, static, f"tensor.cast {other.name} : {kind.type} to {static.type}")

    def insert():
        where = f"{box(b.hidden(count))} : {kind.type} into {old.type}"
        return result(b, old, f"tensor.insert_slice {other.name} into {old.name}{where}")

    def matmul():
        left = b.tensor_like(old.sized([old.dimensions[0], (count, b.hides())]))
        return result(b, old, f"linalg.matmul {ins_and_outs([left, other], old)} -> {old.type}")

    def map_():
        return result(b, kind, map_text(b, [other], b.cast(old, kind)))

    def elementwise():
        return result(b, old, elementwise_text(b, b.rng.sample([old, other], 2), old))

    forms = [generic, add, add, cast, insert, map_, elementwise, *[matmul] * 2 * (old.rank == 2)]
    return agrees, b.rng.choice(forms)


def prepare(b, hazards, is_good):
    """An update between a read and its use tempts the compiler to move that use up."""
    ref = pick_rows(b, lambda ref: ref.element in INTEGERS and ref.element != "i1")
    old = read(b, ref) if ref else b.tensor_like(Value("i32", (4,), (False,)))
    condition, emit = b.rng.choice(hazards)(b, old, is_good)
    if ref and b.chance(0.6):
        update(b, ref)
    return condition, emit


def check(b, condition):
    b.line(f'cf.assert {condition}, "{b.fresh("guard ")} failed"')


# Statements


def guarded(b):
    """Either the assert holds, or a branch keeps the op from running."""
    asserts = b.chance(0.5)
    hazards = [division, division, element_access, slice_access, row_loop, *[mismatch] * asserts]
    condition, emit = prepare(b, hazards, is_good=asserts)
    if asserts:
        check(b, condition)
        observe(b, emit())
        return
    with b.op([], f"scf.if {condition} {{"), b.region():
        observe(b, emit())


def failing(b):
    """A program has only one, since the order of two errors is unspecified."""
    if b.program.may_fail:
        return
    b.program.may_fail = True
    hazards = [division, division, element_access, slice_access, row_loop, mismatch, mismatch]
    condition, emit = prepare(b, hazards, is_good=False)
    if b.chance(0.3):
        check(b, condition)
    observe(b, emit())
