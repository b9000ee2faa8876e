"""Making, choosing, reading and writing references, and the ops on tags."""

from .values import Flag, Index, Value
from .views import view_as

# The tags that @main fills on its first call, and that nothing drops.
FULL_TAGS = ("all", "other", "first")
CASTS = {"index": "index_cast", "i1": "extui"}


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


def kind_of(value):
    return value.kind if isinstance(value, Value) else type(value)()


def with_repeats(b, kinds):
    """Adds some of the same again, so that one value can fill several places."""
    if not b.has("repeats") or not kinds:
        return kinds
    kinds = kinds + b.rng.choices(kinds, k=b.rng.choice([0, 1, 1, 2]))
    return b.rng.sample(kinds, len(kinds))


def like(b, values):
    """An operand for each of `values`, of its type and true shape."""
    chosen = []
    for value in values:
        earlier = [each for each in chosen if kind_of(each) == kind_of(value)]
        if earlier and b.has("repeats") and b.chance(0.5):
            chosen.append(b.rng.choice(earlier))
        elif isinstance(value, Index):
            chosen.append(Index(b.pick(b.scope.indices)))
        elif isinstance(value, Flag):
            chosen.append(Flag(b.condition()))
        else:
            chosen.append(ref_like(b, value) if value.is_ref else b.tensor_like(value))
    return chosen


def carried(b):
    """The kinds of what a region or a block passes along."""
    kinds = [b.pick(b.scope.values).as_tensor() for _ in range(b.rng.choice([0, 0, 1, 1, 2]))]
    if b.has("carried references") and b.chance(0.8):
        kinds += [b.pick(b.refs).kind] * b.rng.randint(1, 2)
    if b.has("repeats") and b.chance(0.4):
        kinds.append(b.rng.choice([Index(), Index(), Flag()]))
    b.rng.shuffle(kinds)
    return with_repeats(b, kinds)


def observe(b, value):
    """Writes `value` to a parameter that nothing else writes, so that it cannot be dropped."""
    if not isinstance(value, Value):
        number = b.emit(f"arith.{CASTS[value.type]} {value.name} : {value.type} to i64")
        kind = Value("i64", (1,), (False,))
        value = kind.but(name=b.emit(f"tensor.from_elements {number} : {kind.type}"))
    elif value.is_ref:
        value = read(b, value)
    if value.count:
        name, kind = b.fresh("seen"), value.as_ref()
        b.program.declare_parameter(name, value.kind)
        write(b, kind.but(name=b.emit(f"ballast.get @{name} : {kind.type}")), value)


def observe_some(b, values):
    if b.has("repeats") or b.has("loop conditions"):
        for value in values:
            if b.program.budget > 0 and b.chance(0.5):
                observe(b, value)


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
    # A restore could make the write of a faulty value dead, and its error with it.
    listed = ", ".join(f"@{parameter.name}" for parameter in b.program.parameters)
    default = f" covers [{listed}]" * b.has("errors")
    return [f"ballast.tag @{name}{covers.get(name, default)}" for name in (*FULL_TAGS, "maybe")]
