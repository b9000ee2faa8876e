"""Branches and loops of `scf` and `affine`."""

from dataclasses import replace

from .accesses import carried, kind_of, like, observe_some, read, with_repeats, write
from .compute import elementwise, update
from .values import INTEGERS, Flag, Index, declared, typed, types
from .views import brackets, row_box, unreachable_slice, view


def arrow(kinds):
    return f"-> ({types(kinds)}) " if kinds else ""


def bound(arguments, firsts):
    return ", ".join(f"{a.name} = {f.name}" for a, f in zip(arguments, firsts, strict=True))


def body(b, kinds, terminator="scf.yield"):
    b.block(0 if kinds else 1, 3)
    b.line(f"{terminator} {typed(like(b, kinds))}")


def alternatives(b, kinds, header, ends, terminator="scf.yield"):
    with b.op(kinds, f"{header} {{") as results:
        for end in ends:
            with b.region(end=end):
                body(b, kinds, terminator)
    observe_some(b, results)


def two_way(b, condition, terminator):
    kinds = carried(b)
    ends = ["} else {", "}"] if kinds or b.chance(0.5) else ["}"]
    alternatives(b, kinds, f"{condition} {arrow(kinds)}".strip(), ends, terminator)


def scf_if(b):
    two_way(b, f"scf.if {b.condition()}", "scf.yield")


def affine_if(b):
    test = b.rng.choice(["d0 - 1 >= 0", "1 - d0 >= 0", "d0 - 1 == 0", "d0 mod 2 == 0"])
    condition = f"affine.if affine_set<(d0) : ({test})>({b.pick(b.scope.affine)})"
    two_way(b, condition, "affine.yield")


def index_switch(b):
    kinds = carried(b)
    key, cases = b.below(3), b.rng.sample(range(3), b.rng.randint(1, 2))
    if b.has("wide switches"):
        key, cases = b.switch_key(key, len(cases), width=None)
    first, *others = cases
    results = f" -> {types(kinds)}" if kinds else ""
    ends = [*(f"}} case {case} {{" for case in others), "} default {", "}"]
    alternatives(b, kinds, f"scf.index_switch {key}{results} case {first}", ends)


def counted_loop(b, dialect, bounds, trips):
    kinds, counter = carried(b), Index(b.fresh())
    arguments = b.name(kinds)
    signature = f"iter_args({bound(arguments, like(b, kinds))}) {arrow(kinds)}" if kinds else ""
    header = f"{dialect}.for {counter.name} = {bounds} {signature}{{"
    with b.op(kinds, header) as results, b.region([*arguments, counter], trips):
        if dialect == "affine":
            b.scope = replace(b.scope, affine=(*b.scope.affine, counter.name))
        if trips == 0:
            update(b, unreachable_slice(b))
        if len(kinds) > 1 and kinds == kinds[::-1] and b.chance(0.4):
            b.block(1, 3)
            b.line(f"{dialect}.yield {typed(arguments[::-1])}")
        else:
            body(b, kinds, f"{dialect}.yield")
    observe_some(b, results)


def loop_range(b):
    trips, first, step = (b.rng.choice(each) for each in ([0, 1, 2, 2, 3, 3], [0, 0, 1], [1, 1, 3]))
    return trips, first, first + trips * step, step


def scf_for(b):
    trips, first, last, step = loop_range(b)
    bounds = f"{b.constant(first)} to {b.hidden(last)} step {b.constant(step)}"
    counted_loop(b, "scf", bounds, trips)


def affine_for(b):
    trips, first, last, step = loop_range(b)
    counted_loop(b, "affine", f"{first} to {last} step {step}", trips)


def branch_on(b, flag, kinds, counter=None):
    """An `scf.if` whose branches often yield values from above it, or do nothing else.

    With `counter`, one more result comes first, which is the next count if `flag` holds.
    """
    above = [like(b, kinds), like(b, kinds)]
    counts = [Index()] * bool(counter)
    with b.op([*counts, *kinds], f"scf.if {flag} {arrow([*counts, *kinds])}{{") as results:
        for is_then, yielded in zip([True, False], above, strict=True):
            with b.region(end="} else {" if is_then else "}"):
                if b.chance(0.7 if is_then else 0.25):
                    if b.chance(0.5):
                        update(b)
                    b.block(0, 1)
                    yielded = [b.rng.choice(p) for p in zip(yielded, like(b, kinds), strict=True)]
                if counter:
                    other = Index(b.pick(b.scope.indices))
                    yielded = [increment(b, counter) if is_then else other, *yielded]
                b.line(f"scf.yield {typed(yielded)}")
    return results


def increment(b, counter):
    return Index(b.emit(f"arith.addi {counter.name}, {b.constant(1)} : index"))


def forward_through_branch(b, flag, forwarded, counter):
    """Puts an `scf.if` on `flag` last in the region, and its results in place of `forwarded`.

    The first of those is the counter, which the branch advances if `counter` is given.
    """
    kinds = [kind_of(each) for each in forwarded[1:] if b.chance(0.6)]
    results = branch_on(b, flag, kinds, counter)

    def replaced(value):
        fitting = [each for each in results if kind_of(each) == kind_of(value)]
        return b.rng.choice(fitting) if fitting and b.chance(0.8) else value

    return [results[0] if counter else forwarded[0], *map(replaced, forwarded[1:])]


def scf_while(b):
    """Its first value is a counter. With `loop conditions`, both regions branch on its test."""
    branches = b.has("loop conditions")
    entering = carried(b)
    leaving = entering if b.chance(0.5) else carried(b)
    if branches:
        more_kinds = b.rng.choices([Index(), b.pick(b.refs).as_tensor()], k=b.rng.randint(0, 2))
        leaving = [*with_repeats(b, leaving + more_kinds), *[Flag()] * b.chance(0.4)]
    before, after = b.name([Index(), *entering]), b.name([Index(), *leaving])
    trips, counts_early = b.rng.randint(0, 2 + branches), branches and b.chance(0.3)
    limit = b.hidden(trips)
    firsts = bound(before, [Index("%zero"), *like(b, entering)])
    header = f"scf.while ({firsts}) : ({types(before)}) -> ({types(after)}) {{"
    with b.op([Index(), *leaving], header) as results:
        with b.region(before, trips + 1, end="} do {"):
            b.block(0, 2 - branches)
            more = b.emit(f"arith.cmpi ult, {before[0].name}, {limit} : index")
            if branches and b.chance(0.3):
                more = b.emit(f"arith.andi {more}, {b.condition()} : i1")
            if branches:
                b.show([Flag(more)])
                b.block(0, 1)
            forwarded = [before[0], *like(b, leaving)]
            if counts_early or (branches and b.chance(0.8)):
                counter = before[0] if counts_early else None
                forwarded = forward_through_branch(b, more, forwarded, counter)
            b.line(f"scf.condition({more}) {typed(forwarded)}")
        with b.region(after, trips):
            b.line(f"^body({declared(after)}):")
            if branches and b.chance(0.5):
                again = b.emit(
                    f"arith.cmpi {b.rng.choice(['ult', 'uge'])}, {after[0].name}, {limit} : index"
                )
                b.show([Flag(again)])
                branch_on(b, b.condition(), entering)
            observe_some(b, after[1:])
            b.block(0, 3 - branches)
            following = after[0] if counts_early else increment(b, after[0])
            b.line(f"scf.yield {typed([following, *like(b, entering)])}")
    observe_some(b, results)


def pick_rows(b, condition=lambda ref: True):
    """A reference with elements in at least one dimension, if there is one."""
    refs = [ref for ref in b.refs if ref.rank and ref.count and condition(ref)]
    return b.pick(refs) if refs else None


def open_ended(b, ref):
    """All of `ref`, with a dynamic count of rows."""
    kind = ref.sized([(ref.shape[0], True), *ref.dimensions[1:]])
    sizes = [b.size(*dimension) for dimension in kind.dimensions]
    return view(b, ref, kind, "slice", brackets(["0"] * ref.rank, sizes, ["1"] * ref.rank))


def shrink(b, rest):
    """Works on `rest`, which has rows but no known count of them, and gives one row less.

    Both stay out of scope, where each true shape has to be known.
    """
    count = b.emit(f"ballast.dim {rest.name}, 0 : {rest.type}")
    fewer = b.emit(f"arith.subi {count}, {b.constant(1)} : index")
    if rest.element in INTEGERS and b.chance(0.5):
        old = b.emit(f"ballast.read {rest.name} : {rest.tensor}")
        new = b.emit(f"arith.addi {old}, {old} : {rest.tensor}")
        b.line(f"ballast.inplace {rest.name} = {new} : {rest.tensor}")
    kind, where = row_box(b, rest, b.rng.choice(["0", fewer]))
    update(b, view(b, rest, kind, "slice", where))
    b.block(0, 2)
    first, step = b.rng.choice([("0", "1"), ("1", "1"), (fewer, "-1")])
    others = rest.rank - 1
    sizes = [fewer, *(b.size(*dimension) for dimension in rest.dimensions[1:])]
    where = brackets([first] + ["0"] * others, sizes, [step] + ["1"] * others)
    tail = b.emit(f"ballast.slice {rest.name}{where} : {rest.type} to {rest.type}")
    return rest.but(name=tail), fewer


def shrinking_loop(b):
    if not (ref := pick_rows(b)):
        return
    whole, trips = open_ended(b, ref), b.rng.randint(1, min(ref.shape[0], 3))
    counter, rest = b.name([Index(), whole.kind])
    bounds = f"%zero to {b.hidden(trips)} step {b.constant(1)}"
    header = f"scf.for {counter.name} = {bounds} iter_args({bound([rest], [whole])})"
    left = whole.but(shape=(ref.shape[0] - trips, *ref.shape[1:]))
    with b.op([left], f"{header} {arrow([left])}{{"), b.region([counter], trips):
        b.line(f"scf.yield {typed([shrink(b, rest)[0]])}")


def parallel_sum(b, ref):
    counter, element = Index(b.fresh()), ref.element
    first, total = b.extract(b.tensor_like(ref)), b.fresh()
    bounds = f"(%zero) to ({b.hidden(3)}) step ({b.constant(1)})"
    b.line(f"{total} = scf.parallel ({counter.name}) = {bounds} init ({first}) -> {element} {{")
    with b.region([counter]):
        b.line(f"scf.reduce({b.extract(read(b, ref))} : {element}) {{")
        with b.region():
            left, right = b.fresh(), b.fresh()
            b.line(f"^sum({left}: {element}, {right}: {element}):")
            both = b.emit(f"arith.addi {left}, {right} : {element}")
            b.line(f"scf.reduce.return {both} : {element}")
    into = b.tensor_like(ref)
    text = f"tensor.insert {total} into {into.name}[{b.position(into)}] : {into.type}"
    return b.define(into.kind, text)


def parallel_copy(b, ref):
    counter, shared = b.name([Index(), ref.as_tensor()])
    outs = f"shared_outs({bound([shared], [b.tensor_like(ref)])}) {arrow([shared])}"
    header = f"scf.forall ({counter.name}) in ({b.size(*ref.dimensions[0])}) {outs}{{"
    with b.op([shared.kind], header) as results, b.region([counter]):
        kind, where = row_box(b, ref, b.below(ref.shape[0]))
        row = elementwise(b, read(b, view(b, ref, kind, "slice", where)))
        into = f"{shared.name}{row_box(b, ref, counter.name)[1]} : {row.type} into {shared.type}"
        b.line(f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {row.name} into {into} }}")
    return results[0]


def parallel_reads(b):
    if ref := pick_rows(b):
        sums = ref.element in INTEGERS and b.chance(0.5)
        write(b, ref, (parallel_sum if sums else parallel_copy)(b, ref))


def parallel_writes(b):
    """Each iteration touches only its own row."""
    if not (ref := pick_rows(b, lambda ref: ref.distinct)):
        return
    b.program.resolves = False
    counter, count = Index(b.fresh()), b.hidden(ref.shape[0])
    if b.chance(0.5):
        header = f"scf.forall ({counter.name}) in ({count})"
    else:
        header = f"scf.parallel ({counter.name}) = (%zero) to ({count}) step ({b.constant(1)})"
    with b.op([], f"{header} {{"), b.region([counter]):
        kind, where = row_box(b, ref, counter.name)
        row = view(b, ref, kind, "slice", where)
        write(b, row, elementwise(b, read(b, row)))
