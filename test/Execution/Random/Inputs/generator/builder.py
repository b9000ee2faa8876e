"""The text of one function, and what is visible at its end."""

from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .values import INTEGERS, Flag, Index, Value, dense, names, random_data, signed, types

MAX_DEPTH = 3


@dataclass(frozen=True)
class Scope:
    values: tuple = ()
    indices: tuple = ("%seed",)
    # The indices that an affine op accepts.
    affine: tuple = ("%seed",)
    # The conditions of the loops around this point, and those passed along.
    flags: tuple = ()
    depth: int = 0
    # The most times that this point runs in one call of its function.
    trips: int = 1


@dataclass
class Builder:
    program: object
    scope: Scope = field(default_factory=Scope)
    lines: list = field(default_factory=list)
    constants: dict = field(default_factory=dict)

    @property
    def rng(self):
        return self.program.rng

    @property
    def refs(self):
        return [value for value in self.scope.values if value.is_ref]

    @property
    def tensors(self):
        return [value for value in self.scope.values if not value.is_ref]

    def has(self, feature):
        return feature in self.program.features

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, items):
        """Often a recent one, so that chains grow long."""
        return self.rng.choice(items[-3:] if self.chance(0.5) else items)

    # Text

    def fresh(self, prefix="%v"):
        return f"{prefix}{next(self.program.numbers)}"

    def line(self, text):
        self.program.budget -= 1
        self.lines.append("  " * (self.scope.depth + 1) + text.rstrip())

    def emit(self, text):
        name = self.fresh()
        self.line(f"{name} = {text}")
        return name

    def name(self, kinds):
        return [replace(kind, name=self.fresh()) for kind in kinds]

    def show(self, values):
        """Lets later statements use `values`."""
        scope = self.scope
        self.scope = replace(
            scope,
            values=(*scope.values, *(v for v in values if isinstance(v, Value))),
            indices=(*scope.indices, *(v.name for v in values if isinstance(v, Index))),
            flags=(*scope.flags, *(v.name for v in values if isinstance(v, Flag))),
        )

    def define(self, kind, text):
        value = replace(kind, name=self.emit(text))
        self.show([value])
        return value

    @contextmanager
    def op(self, kinds, header):
        """An op with regions, whose results are visible once it is closed."""
        results = self.name(kinds)
        self.line(f"{names(results)} = {header}" if results else header)
        yield results
        self.show(results)

    @contextmanager
    def region(self, arguments=(), trips=1, end="}"):
        outer = self.scope
        self.scope = replace(outer, depth=outer.depth + 1, trips=outer.trips * max(trips, 1))
        self.show(arguments)
        yield
        self.scope = outer
        self.line(end)

    def function(self, header, results):
        entry = [f"  {name} = {text}" for name, text in self.constants.items()]
        return [f"func.func {header} -> ({types(results)}) {{", *entry, *self.lines, "}"]

    # Scalars

    def at_entry(self, name, text):
        self.program.budget -= name not in self.constants
        self.constants[name] = text
        return name

    def constant(self, number):
        return self.at_entry(f"%c{number}", f"arith.constant {number} : index")

    def hidden(self, number):
        """An index that, most of the time, no pass can fold."""
        constant = self.constant(number)
        if self.chance(0.2):
            return constant
        return self.at_entry(f"%h{number}", f"arith.addi %zero, {constant} : index")

    def size(self, number, is_hidden):
        return self.hidden(number) if is_hidden else str(number)

    def below(self, limit):
        """An index under `limit` that may change from one iteration to the next."""
        if limit == 1:
            return "%zero"
        varying = self.pick(self.scope.indices)
        if self.chance(0.3):
            varying = self.emit(f"arith.addi {varying}, {self.constant(1)} : index")
        return self.emit(f"arith.remui {varying}, {self.constant(limit)} : index")

    def position(self, value):
        return ", ".join(
            self.below(n) if self.chance(0.5) else self.constant(self.rng.randrange(n))
            for n in value.shape
        )

    def extract(self, tensor):
        return self.emit(f"tensor.extract {tensor.name}[{self.position(tensor)}] : {tensor.type}")

    def switch_key(self, choice, count, width):
        """`count` cases, and a key that is case number `choice`, or no case from `count` on.

        They share their low bits, and half are negative. A `width` of None stands for `index`.
        """
        type_, width = (f"i{width}", width) if width else ("index", 64)
        low, half = self.rng.randint(-1, 2), 2 ** (width // 2)
        highs = [0, half, -half, half // 2, 3 * half, 2 ** (width - 2), -(2 ** (width - 2)), 1]
        *cases, other = (signed(low + high, width) for high in self.rng.sample(highs, count + 1))
        key = self.emit(f"arith.constant {other} : {type_}")
        for number, case in enumerate(cases):
            is_chosen = self.emit(f"arith.cmpi eq, {choice}, {self.constant(number)} : index")
            value = self.emit(f"arith.constant {case} : {type_}")
            key = self.emit(f"arith.select {is_chosen}, {value}, {key} : {type_}")
        return key, cases

    def condition(self):
        if self.scope.flags and self.chance(0.6):
            return self.pick(self.scope.flags)
        data = [t for t in self.tensors if t.count and t.element in INTEGERS]
        if data and self.chance(0.2):
            tensor = self.pick(data)
            element = self.extract(tensor)
            if tensor.element == "i1":
                return element
            return self.emit(f"arith.trunci {element} : {tensor.element} to i1")
        predicate = self.rng.choice(["eq", "ne"])
        return self.emit(f"arith.cmpi {predicate}, {self.below(2)}, %zero : index")

    # Tensors

    def hides(self):
        return self.chance(self.program.hides)

    def hide(self, kind):
        return kind.but(dynamic=tuple(self.hides() for _ in kind.shape))

    def any_kind(self):
        return self.hide(self.rng.choice(self.program.kinds))

    def dynamic_sizes(self, kind):
        return [self.hidden(n) for n, hidden in kind.dimensions if hidden]

    def cast(self, tensor, kind):
        if tensor.type == kind.type:
            return tensor
        return self.define(kind, f"tensor.cast {tensor.name} : {tensor.type} to {kind.type}")

    def tensor_like(self, value):
        """Touches no reference."""
        kind = value.as_tensor()
        same = [t for t in self.tensors if (t.shape, t.element) == (kind.shape, kind.element)]
        if same and self.chance(0.75):
            return self.cast(self.pick(same), kind)
        static = kind.as_static()
        literal = dense(random_data(self.rng, kind, wide=self.has("bitcast")), kind)
        return self.cast(self.define(static, f"arith.constant {literal} : {static.type}"), kind)

    # Statements

    def block(self, low, high):
        """At least `low` statements, and up to `high` while the program has room."""
        for done in range(self.rng.randint(low, high)):
            has_room = self.program.budget > 0
            if done >= low and not has_room:
                return
            weights = self.program.plain
            if has_room and self.scope.depth < MAX_DEPTH:
                weights = weights | self.program.nesting
            self.rng.choices(list(weights), list(weights.values()))[0](self)
