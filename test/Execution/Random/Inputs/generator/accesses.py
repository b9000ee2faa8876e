"""Making, choosing, reading and writing references, and the ops on tags."""

from .values import Index
from .views import view_as

# The tags that @main fills on its first call, and that nothing drops.
FULL_TAGS = ("all", "other", "first")


def get(b, parameter=None):
    parameter = parameter or b.rng.choice(b.program.parameters)
    kind = parameter.but(is_ref=True, distinct=True)
    return b.define(kind, f"ballast.get @{parameter.name} : {kind.type}")


def var(b, kind=None):
    value = b.tensor_like(kind or b.any_kind())
    kind = value.but(is_ref=True, distinct=True)
    return b.define(kind, f"ballast.var {value.name} : {value.type}")


def read(b, ref=None):
    ref = ref or b.pick(b.refs)
    return b.define(ref.as_tensor(), f"ballast.read {ref.name} : {ref.tensor}")


def write(b, ref=None, value=None):
    ref = ref or b.pick(b.refs)
    value = value or b.tensor_like(ref)
    b.line(f"ballast.inplace {ref.name} = {value.name} : {ref.tensor}")


def ref_like(b, value, unlike=None):
    """A reference that exists, a new view of one, or a new variable."""
    same = [ref for ref in b.refs if ref.kind == value.kind and ref != unlike]
    larger = [ref for ref in b.refs if ref.element == value.element and ref.count >= value.count]
    if same and b.chance(0.6):
        return b.pick(same)
    if larger and b.chance(0.7):
        return view_as(b, b.pick(larger), value.kind)
    return var(b, value)


def like(b, values):
    """An operand for each of `values`, of its type and true shape."""
    chosen = []
    for value in values:
        if isinstance(value, Index):
            chosen.append(Index(b.pick(b.scope.indices)))
        else:
            chosen.append(ref_like(b, value) if value.is_ref else b.tensor_like(value))
    return chosen


def carried(b):
    """The kinds of what a region or a block passes along."""
    kinds = [b.pick(b.scope.values).as_tensor() for _ in range(b.rng.choice([0, 0, 1, 1, 2]))]
    if b.has("carried references") and b.chance(0.8):
        kinds += [b.pick(b.refs).kind] * b.rng.randint(1, 2)
    b.rng.shuffle(kinds)
    return kinds


def swap(b):
    first = b.pick(b.refs)
    pair = [first.name, ref_like(b, first, unlike=first if b.chance(0.9) else None).name]
    b.rng.shuffle(pair)
    text = f"ballast.swap {', '.join(pair)} : {first.tensor}"
    if b.chance(0.7):
        b.line(text)
        return
    with b.op([], f"scf.if {b.condition()} {{"), b.region():
        b.line(text)


def select(b):
    first = b.pick(b.refs)
    operands = f"{b.condition()}, {first.name}, {ref_like(b, first, unlike=first).name}"
    return b.define(first.kind, f"arith.select {operands} : {first.type}")


def use_tag(b, name):
    action = b.rng.choice(["restore", "restore", "restore", "copy", "peek"])
    if action == "restore":
        b.line(f"ballast.restore @{name}")
    elif action == "copy":
        targets = ["first"] if name == "first" else [*FULL_TAGS, "maybe"]
        b.line(f"ballast.copy @{name} to @{b.rng.choice(targets)}")
    else:
        parameter = b.rng.choice(b.program.parameters[: 1 if name == "first" else None])
        b.define(parameter.kind, f"ballast.peek @{name}, @{parameter.name} : {parameter.type}")


def tag(b):
    name = b.rng.choice([*FULL_TAGS, "maybe"])
    if b.chance(0.35):
        b.line(f"ballast.backup @{name}")
    elif name in FULL_TAGS:
        use_tag(b, name)
    elif b.chance(0.3):
        b.line(f"ballast.drop @{name}")
    else:
        with b.op([], f"scf.if {b.emit(f'ballast.has_backup @{name}')} {{"), b.region():
            use_tag(b, name)


def declare_tags(b):
    """Starts @main, and gives the declarations."""
    with b.op([], f"scf.if {b.emit('ballast.has_backup @all')} {{}} else {{"), b.region():
        for name in FULL_TAGS:
            b.line(f"ballast.backup @{name}")
    covers = {"first": f" covers [@{b.program.parameters[0].name}]"}
    return [f"ballast.tag @{name}{covers.get(name, '')}" for name in (*FULL_TAGS, "maybe")]
