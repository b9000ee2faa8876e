"""The six views, each of which is in bounds."""

from .values import WIDTHS

MAX_RANK = 4
MAX_COUNT = 48


def view(b, source, kind, op, operands, repeats=False):
    kind = kind.but(distinct=source.distinct and not repeats)
    return b.define(kind, f"ballast.{op} {source.name}{operands} : {source.type} to {kind.type}")


def brackets(*lists):
    return " ".join(f"[{', '.join(items)}]" for items in lists)


def offset(b, first, room):
    """One of the `room` numbers from `first` on."""
    if b.chance(0.6):
        return str(first + b.rng.randrange(room))
    varying = b.below(room)
    return b.emit(f"arith.addi {varying}, {b.constant(first)} : index") if first else varying


def box(b, outer, inner, steps=(1, 1, 1, 2, -1, -2)):
    """Offsets, sizes and strides that put `inner` somewhere in `outer`."""
    offsets, sizes, strides = [], [], []
    for extent, (size, hidden) in zip(outer.shape, inner.dimensions, strict=True):
        stride = b.rng.choice([s for s in steps if (size - 1) * abs(s) < extent])
        reach = max(size - 1, 0) * abs(stride)
        offsets.append(offset(b, reach if stride < 0 else 0, extent - reach + (size == 0)))
        sizes.append(b.size(size, hidden))
        strides.append(b.size(stride, b.hides()))
    return brackets(offsets, sizes, strides)


def part_of(b, value, may_be_empty):
    """The kind of a box in `value`, before and after it loses some unit dimensions."""
    shape = [b.rng.randint(0 if may_be_empty else min(1, n), n) for n in value.shape]
    inner = b.hide(value.but(shape=tuple(shape)))
    return inner, inner.sized([d for d in inner.dimensions if d != (1, False) or b.chance(0.5)])


def row_box(b, value, row):
    """The kind of one row of `value`, and its box."""
    kind = value.sized([(1, False), *value.dimensions[1:]])
    sizes = [b.size(*dimension) for dimension in kind.dimensions]
    return kind, brackets([row] + ["0"] * (kind.rank - 1), sizes, ["1"] * kind.rank)


def reshape_to(b, source, kind):
    sizes = b.dynamic_sizes(kind)
    inferred = len(sizes) == 1 and kind.count and b.chance(0.5)
    return view(b, source, kind, "reshape", f" {brackets(sizes)}" if sizes and not inferred else "")


def rows_to(b, source, kind):
    count, hidden = kind.dimensions[0]
    static = kind.as_tensor().sized([(count, False)])
    if count and b.chance(0.3):
        static = static.but(element="index")
        text = f"tensor.from_elements {', '.join(b.below(source.shape[0]) for _ in range(count))}"
    else:
        static = static.but(element=b.rng.choice(["index", "i32", "i64"]))
        text = f"arith.constant dense<{[b.rng.randrange(source.shape[0]) for _ in range(count)]}>"
    indices, given = b.emit(f"{text} : {static.type}"), static.sized([(count, hidden)])
    if hidden:
        indices = b.emit(f"tensor.cast {indices} : {static.type} to {given.type}")
    return view(b, source, kind, "rows", f"[{indices} : {given.type}]", repeats=True)


def strided_to(b, source, kind):
    room, first, strides = source.count, 0, []
    for size in kind.shape:
        reach = max(size - 1, 0)
        stride = b.rng.choice([s for s in (0, 1, 1, 2, 3, 4, -1, -2, -3) if reach * abs(s) < room])
        room -= reach * abs(stride)
        first += reach * max(-stride, 0)
        strides.append(b.size(stride, b.hides()))
    sizes = [b.size(*dimension) for dimension in kind.dimensions]
    operands = brackets([offset(b, first, room)], sizes, strides)
    return view(b, source, kind, "strided", operands, repeats=True)


def view_as(b, source, kind):
    """A view of `source`, which has the element type of `kind` and at least as many elements."""
    if source.count and b.has("strided") and b.chance(0.4):
        return strided_to(b, source, kind)
    if source.rank == kind.rank > 0:
        same_rows = source.dimensions[1:] == kind.dimensions[1:]
        if same_rows and source.shape[0] and b.has("rows") and b.chance(0.5):
            return rows_to(b, source, kind)
        if source.rank == 2 and source.permuted([1, 0]) == kind.kind and b.chance(0.5):
            return view(b, source, kind, "transpose", " [1, 0]")
        if all(have >= need for have, need in zip(source.shape, kind.shape, strict=True)):
            return view(b, source, kind, "slice", box(b, source, kind))
    if source.count != kind.count:
        if source.rank != 1:
            source = reshape_to(b, source, source.sized([(source.count, b.hides())]))
        run = source.sized([(kind.count, b.hides())])
        source = view(b, source, run, "slice", box(b, source, run))
    return source if source.kind == kind.kind else reshape_to(b, source, kind)


# Statements


def slice_(b):
    source = b.pick(b.refs)
    inner, kind = part_of(b, source, may_be_empty=b.has("empty") and b.chance(0.3))
    return view(b, source, kind, "slice", box(b, source, inner))


def reshape(b):
    source = b.pick(b.refs)
    count = source.count
    shapes = [(count,), (1, count), *[()] * (count == 1)]
    shapes += [
        shape for n in (2, 3) if count % n == 0 for shape in ((n, count // n), (count // n, n))
    ]
    return reshape_to(b, source, b.hide(source.but(shape=b.rng.choice(shapes))))


def transpose(b, source=None):
    source = source or b.pick([ref for ref in b.refs if ref.rank > 1] or b.refs)
    order = b.rng.sample(range(source.rank), source.rank)
    if order == sorted(order) and b.chance(0.8):
        order.reverse()
    return view(b, source, source.permuted(order), "transpose", f" {order}")


def bitcast(b):
    source = b.pick(b.refs)
    if source.element == "i1":
        return transpose(b, source)
    if source.rank > 1 and b.chance(0.3):
        source = transpose(b, source)
    have, same, narrower, wider = WIDTHS[source.element], [], [], []
    for element, width in WIDTHS.items():
        kind = source.but(element=element)
        if width == have:
            same.append(kind)
        elif 8 <= width < have and kind.rank < MAX_RANK and kind.count * have <= MAX_COUNT * width:
            narrower.append(kind.sized([*kind.dimensions, (have // width, False)]))
        elif width > have and kind.dimensions[-1:] == [(width // have, False)]:
            wider.append(kind.sized(kind.dimensions[:-1]))
    kinds = b.rng.choice([kinds for kinds in (same, narrower, wider, wider) if kinds])
    return view(b, source, b.rng.choice(kinds), "bitcast", "")


def rows(b):
    source = b.pick(b.refs)
    if not source.rank:
        source = reshape_to(b, source, source.sized([(1, False)]))
    count = b.rng.randint(not b.has("empty"), 4) if source.shape[0] else 0
    return rows_to(b, source, source.sized([(count, b.hides()), *source.dimensions[1:]]))


def strided(b):
    source = b.pick(b.refs)
    kind = b.any_kind().as_ref().but(element=source.element)
    if source.count:
        return strided_to(b, source, kind)
    operands = brackets([str(b.rng.randrange(3))], ["0"], [str(b.rng.randint(-2, 2))])
    return view(b, source, source.sized([(0, False)]), "strided", operands)


def unreachable_slice(b):
    """Far out of bounds and invariant in every loop, for code that never runs."""
    source = b.pick(b.refs)
    # Any row of a dimension that is statically empty would not verify.
    if source.rank and source.dimensions[0] != (0, False):
        far = b.at_entry("%far", f"arith.addi %seed, {b.constant(1 << 40)} : index")
        kind, operands = row_box(b, source, far)
        return view(b, source, kind, "slice", operands)
    return source
