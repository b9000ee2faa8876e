"""Seeded random programs: views, updates, tags and calls, under nested control flow.

Elements are i32, so every result is exact. The generator knows each true shape, and
hides it from the compiler at random, behind the argument %zero.
"""

import copy
import math
import random
from dataclasses import dataclass, field

SHAPES = [(), (4,), (4,), (6,), (2, 3), (2, 2), (3, 2), (2, 2), (2, 1, 3), (0, 2)]


@dataclass(frozen=True)
class Item:
    """A tensor or a reference."""

    name: str
    shape: tuple
    dynamic: tuple

    @property
    def inner(self):
        sizes = [
            "?" if hidden else str(n) for n, hidden in zip(self.shape, self.dynamic, strict=True)
        ]
        return "x".join([*sizes, "i32"])

    @property
    def tensor(self):
        return f"tensor<{self.inner}>"

    @property
    def ref(self):
        return f"!ballast.ref<{self.inner}>"

    def named(self, name):
        return Item(name, self.shape, self.dynamic)

    def is_like(self, other):
        return (self.shape, self.dynamic) == (other.shape, other.dynamic)


@dataclass
class Scope:
    refs: list = field(default_factory=list)
    tensors: list = field(default_factory=list)
    indices: list = field(default_factory=lambda: ["%seed"])
    depth: int = 0

    def nested(self):
        inner = copy.deepcopy(self)
        inner.depth += 1
        return inner


def static(name, shape):
    return Item(name, shape, (False,) * len(shape))


def nest(values, shape):
    if not shape:
        return values[0]
    step = math.prod(shape[1:])
    return [nest(values[i * step : (i + 1) * step], shape[1:]) for i in range(shape[0])]


class Program:
    """`text` defines @main(%zero, %seed). `initial` maps each parameter to its value."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.count = 0
        self.has_tags = rng.random() < 0.6
        self.escapes = rng.random() < 0.3
        self.hides = rng.choice([0, 0.2, 0.5])
        self.parameters = [static(f"p{i}", rng.choice(SHAPES)) for i in range(rng.randint(1, 3))]
        self.initial = {p.name: self.values(p.shape) for p in self.parameters}
        self.tags = {"all": self.parameters, "other": self.parameters, "some": self.parameters[:1]}
        self.callees = []

        self.lines = [
            f"ballast.parameter @{p.name} : {p.tensor} = {self.dense(self.initial[p.name], p)}"
            for p in self.parameters
        ]
        if self.has_tags:
            self.lines += [
                "ballast.tag @all",
                "ballast.tag @other",
                "ballast.tag @some covers [@p0]",
            ]
        for _ in range(rng.randint(0, 2)):
            self.callee()
        self.main()
        self.text = "\n".join(self.lines) + "\n"

    # Building blocks

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def values(self, shape):
        return nest([self.rng.randint(-9, 9) for _ in range(math.prod(shape))], shape)

    def dense(self, values, item):
        return f"dense<{values if math.prod(item.shape) else ''}>"

    def constant(self, number):
        return self.emit(f"arith.constant {number} : index")

    def hidden(self, number):
        constant = self.constant(number)
        if self.rng.random() < 0.2:
            return constant
        return self.emit(f"arith.addi %zero, {constant} : index")

    def below(self, scope, limit):
        """An index under `limit` that may change from one iteration to the next."""
        varying, shift = self.rng.choice(scope.indices), self.constant(self.rng.randrange(7))
        shifted = self.emit(f"arith.addi {varying}, {shift} : index")
        return self.emit(f"arith.remui {shifted}, {self.constant(limit)} : index")

    def condition(self, scope):
        return self.emit(f"arith.cmpi eq, {self.below(scope, 2)}, %zero : index")

    def hide(self, shape):
        return Item("", tuple(shape), tuple(self.rng.random() < self.hides for _ in shape))

    def pick(self, items):
        """Mostly a recent one, so that chains grow long."""
        return self.rng.choice(items[-3:] if self.rng.random() < 0.5 else items)

    def tensor_like(self, scope, item):
        same = [t for t in scope.tensors if t.shape == item.shape]
        if same and self.rng.random() < 0.85:
            source = self.pick(same)
        else:
            source = static("", item.shape)
            literal = self.dense(self.values(item.shape), item)
            source = source.named(self.emit(f"arith.constant {literal} : {source.tensor}"))
        if source.is_like(item):
            return source
        return item.named(
            self.emit(f"tensor.cast {source.name} : {source.tensor} to {item.tensor}")
        )

    def ref_like(self, scope, item):
        return self.rng.choice([r for r in scope.refs if r.is_like(item)])

    # Statements

    def var(self, scope):
        value = self.tensor_like(scope, self.hide(self.rng.choice(SHAPES)))
        scope.refs.append(value.named(self.emit(f"ballast.var {value.name} : {value.tensor}")))

    def read(self, scope, ref=None):
        ref = ref or self.pick(scope.refs)
        scope.tensors.append(ref.named(self.emit(f"ballast.read {ref.name} : {ref.tensor}")))
        return scope.tensors[-1]

    def write(self, scope, ref=None, value=None):
        ref = ref or self.pick(scope.refs)
        value = value or self.tensor_like(scope, ref)
        self.lines.append(f"ballast.inplace {ref.name} = {value.name} : {ref.tensor}")

    def compute(self, scope, left=None):
        left = left or (self.pick(scope.tensors) if scope.tensors else self.read(scope))
        if math.prod(left.shape) and self.rng.random() < 0.25:
            at = ", ".join(self.below(scope, n) for n in left.shape)
            element = self.emit(f"arith.constant {self.rng.randint(10, 99)} : i32")
            text = f"tensor.insert {element} into {left.name}[{at}] : {left.tensor}"
        else:
            operands = [left.name, self.tensor_like(scope, left).name]
            self.rng.shuffle(operands)
            # Upstream canonicalizes (a - b) - a into a constant, even of dynamic shape.
            op = self.rng.choice(["addi", "addi", "addi" if any(left.dynamic) else "subi", "muli"])
            text = f"arith.{op} {', '.join(operands)} : {left.tensor}"
        scope.tensors.append(left.named(self.emit(text)))
        return scope.tensors[-1]

    def update(self, scope):
        ref = self.pick(scope.refs)
        self.write(scope, ref, self.compute(scope, self.read(scope, ref)))

    def burst(self, scope):
        """A chain long enough for bufferization to break it up."""
        refs = [self.pick(scope.refs), self.pick(scope.refs)]
        for _ in range(self.rng.randint(6, 12)):
            ref = refs[self.rng.random() < 0.2]
            self.write(scope, ref, self.compute(scope, self.read(scope, ref)))

    def swap(self, scope):
        first = self.pick(scope.refs)
        second = self.ref_like(scope, first)
        self.lines.append(f"ballast.swap {first.name}, {second.name} : {first.tensor}")

    def slice(self, scope, stray=0):
        source = self.pick(scope.refs)
        offsets, sizes, strides, kept = [], [], [], []
        for extent in source.shape:
            size = self.rng.randint(0 if self.rng.random() < 0.05 else min(1, extent), extent)
            stride = self.rng.choice(
                [s for s in (1, 1, 1, 2, -1, -2) if (size - 1) * abs(s) < extent]
            )
            reach = max(size - 1, 0) * abs(stride)
            first, room = (reach if stride < 0 else 0), extent - reach + (size == 0)
            if stray or self.rng.random() < 0.5:
                shift = self.constant(first + stray)
                offsets.append(self.emit(f"arith.addi {self.below(scope, room)}, {shift} : index"))
            else:
                offsets.append(str(first + self.rng.randrange(room)))
            hidden = self.rng.random() < self.hides
            sizes.append(self.hidden(size) if hidden else str(size))
            strides.append(self.hidden(stride) if self.rng.random() < self.hides else str(stride))
            if hidden or size != 1 or self.rng.random() < 0.5:
                kept.append((size, hidden))
        view = Item("", tuple(n for n, _ in kept), tuple(hidden for _, hidden in kept))
        box = " ".join(f"[{', '.join(part)}]" for part in (offsets, sizes, strides))
        text = f"ballast.slice {source.name}{box} : {source.ref} to {view.ref}"
        scope.refs.append(view.named(self.emit(text)))

    def reshape(self, scope):
        source = self.pick(scope.refs)
        count = math.prod(source.shape)
        shapes = [(count,), (1, count)] + [(n, count // n) for n in (2, 3) if count % n == 0]
        view = self.hide(self.rng.choice(shapes + [()] * (count == 1)))
        sizes = [
            self.hidden(n) for n, hidden in zip(view.shape, view.dynamic, strict=True) if hidden
        ]
        inferred = len(sizes) == 1 and count and self.rng.random() < 0.5
        given = f" [{', '.join(sizes)}]" if sizes and not inferred else ""
        text = f"ballast.reshape {source.name}{given} : {source.ref} to {view.ref}"
        scope.refs.append(view.named(self.emit(text)))

    def transpose(self, scope):
        source = self.pick(scope.refs)
        order = self.rng.sample(range(len(source.shape)), len(source.shape))
        view = Item("", *(tuple(part[i] for i in order) for part in (source.shape, source.dynamic)))
        text = f"ballast.transpose {source.name} {order} : {source.ref} to {view.ref}"
        scope.refs.append(view.named(self.emit(text)))

    def select(self, scope):
        first = self.pick(scope.refs)
        operands = f"{self.condition(scope)}, {first.name}, {self.ref_like(scope, first).name}"
        scope.refs.append(first.named(self.emit(f"arith.select {operands} : {first.ref}")))

    def tag(self, scope):
        tag = self.rng.choice(list(self.tags))
        action = self.rng.choice(
            ["backup", "backup", "restore", "restore", "restore", "copy", "peek"]
        )
        if action == "copy":
            self.lines.append(f"ballast.copy @{self.rng.choice(['all', 'other'])} to @{tag}")
        elif action == "peek":
            p = self.rng.choice(self.tags[tag])
            scope.tensors.append(p.named(self.emit(f"ballast.peek @{tag}, @{p.name} : {p.tensor}")))
        else:
            self.lines.append(f"ballast.{action} @{tag}")

    def call(self, scope):
        name, given, is_ref, result = self.rng.choice(self.callees)
        argument = self.tensor_like(scope, given).name
        if is_ref and any(r.is_like(given) for r in scope.refs):
            argument = self.ref_like(scope, given).name
        elif is_ref:
            argument = self.emit(f"ballast.var {argument} : {given.tensor}")
        types = f"(index, index, {given.ref if is_ref else given.tensor}) -> {result.tensor}"
        text = f"func.call @{name}(%zero, {self.rng.choice(scope.indices)}, {argument}) : {types}"
        scope.tensors.append(result.named(self.emit(text)))

    # Regions

    def carried(self, scope):
        """What a region op passes along, each as (item, whether it is a reference)."""
        items = [(self.pick(scope.tensors), False) for _ in scope.tensors[: self.rng.randint(0, 2)]]
        if self.escapes and self.rng.random() < 0.3:
            items.append((self.pick(scope.refs), True))
        return items

    @staticmethod
    def types(carried):
        return ", ".join(item.ref if is_ref else item.tensor for item, is_ref in carried)

    def bind(self, scope, carried):
        names = [self.fresh() for _ in carried]
        for name, (item, is_ref) in zip(names, carried, strict=True):
            (scope.refs if is_ref else scope.tensors).append(item.named(name))
        return names

    def operands(self, scope, carried):
        return [
            (self.ref_like if is_ref else self.tensor_like)(scope, item).name
            for item, is_ref in carried
        ]

    def finish(self, scope, carried, counter=()):
        self.block(scope, self.rng.randint(1, 5))
        names = [*counter, *self.operands(scope, carried)]
        types = ", ".join(filter(None, ["index" if counter else "", self.types(carried)]))
        self.lines.append(f"scf.yield {', '.join(names)} : {types}" if names else "scf.yield")

    def start(self, scope, carried, header):
        """Opens a region op. Returns the scope that follows it."""
        after = copy.deepcopy(scope)
        names = self.bind(after, carried)
        self.lines.append(f"{', '.join(names)} = {header}" if names else header)
        return after

    def branch(self, scope):
        carried = self.carried(scope)
        results = f"-> ({self.types(carried)})" if carried else ""
        if self.escapes and self.rng.random() < 0.3:
            results = results.replace("(", "").replace(")", "")
            header, between = (
                f"scf.index_switch {self.below(scope, 2)} {results} case 0 {{",
                "} default {",
            )
        else:
            header, between = f"scf.if {self.condition(scope)} {results} {{", "} else {"
        after = self.start(scope, carried, header)
        self.finish(scope.nested(), carried)
        if carried or "default" in between or self.rng.random() < 0.5:
            self.lines.append(between)
            self.finish(scope.nested(), carried)
        self.lines.append("}")
        vars(scope).update(vars(after))

    def for_loop(self, scope):
        carried, inner, counter = self.carried(scope), scope.nested(), self.fresh()
        trips = self.rng.choice([0, 1, 2, 3, 3])
        bounds = f"{self.constant(0)} to {self.hidden(trips)} step {self.constant(1)}"
        pairs = zip(self.bind(inner, carried), self.operands(scope, carried), strict=True)
        arguments = ", ".join(f"{name} = {first}" for name, first in pairs)
        signature = f"iter_args({arguments}) -> ({self.types(carried)})" if carried else ""
        after = self.start(scope, carried, f"scf.for {counter} = {bounds} {signature} {{")
        if trips == 0:
            # Far out of bounds, loop-invariant, and never reached.
            self.slice(inner, stray=1 << 40)
            self.update(inner)
        inner.indices.append(counter)
        self.finish(inner, carried)
        self.lines.append("}")
        vars(scope).update(vars(after))

    def while_loop(self, scope):
        carried, before, body = self.carried(scope), scope.nested(), scope.nested()
        types = ", ".join(filter(None, ["index", self.types(carried)]))
        limit, one = self.hidden(self.rng.randint(0, 2)), self.constant(1)
        counter, firsts = self.fresh(), ["%zero", *self.operands(scope, carried)]
        pairs = zip([counter, *self.bind(before, carried)], firsts, strict=True)
        arguments = ", ".join(f"{name} = {first}" for name, first in pairs)
        results = ", ".join([self.fresh(), *self.bind(scope, carried)])
        self.lines.append(f"{results} = scf.while ({arguments}) : ({types}) -> ({types}) {{")
        before.indices.append(counter)
        self.block(before, self.rng.randint(0, 3))
        more = self.emit(f"arith.cmpi ult, {counter}, {limit} : index")
        passed = ", ".join([counter, *self.operands(before, carried)])
        counter = self.fresh()
        pairs = zip([counter, *self.bind(body, carried)], types.split(", "), strict=True)
        arguments = ", ".join(f"{name}: {kind}" for name, kind in pairs)
        self.lines += [
            f"scf.condition({more}) {passed} : {types}",
            "} do {",
            f"^body({arguments}):",
        ]
        self.finish(body, carried, [self.emit(f"arith.addi {counter}, {one} : index")])
        self.lines.append("}")

    def block(self, scope, length):
        nests = 2 * (scope.depth < 3)
        weights = {
            self.var: 1,
            self.read: 4,
            self.write: 3,
            self.compute: 2,
            self.update: 5,
            self.burst: 1,
            self.swap: 1,
            self.slice: 3,
            self.reshape: 1,
            self.transpose: 1,
            self.select: self.escapes / 2,
            self.tag: 4 * self.has_tags,
            self.call: 2 * bool(self.callees),
            self.branch: nests,
            self.for_loop: nests,
            self.while_loop: nests / 2,
        }
        for statement in self.rng.choices(list(weights), list(weights.values()), k=length):
            statement(scope)

    # Functions

    def function(self, header, scope, length, choose_results):
        at = len(self.lines)
        for p in self.parameters:
            scope.refs.append(p.named(self.emit(f"ballast.get @{p.name} : {p.ref}")))
        self.block(scope, length)
        results = choose_results()
        types = ", ".join(result.tensor for result in results)
        self.lines.insert(at, f"func.func {header} -> ({types}) {{")
        self.lines += [f"return {', '.join(result.name for result in results)} : {types}", "}"]
        return results

    def callee(self):
        name, given = f"f{len(self.callees)}", self.rng.choice(self.parameters).named("%given")
        is_ref = self.escapes and self.rng.random() < 0.5
        scope = Scope(depth=2)
        (scope.refs if is_ref else scope.tensors).append(given)
        kind = given.ref if is_ref else given.tensor
        (result,) = self.function(
            f"private @{name}(%zero: index, %seed: index, %given: {kind})",
            scope,
            self.rng.randint(1, 4),
            lambda: [self.pick(scope.tensors) if scope.tensors else self.read(scope)],
        )
        self.callees.append((name, given, is_ref, result))

    def main(self):
        scope, at = Scope(), len(self.lines) + 1

        def choose_results():
            kept = self.rng.sample(scope.tensors, min(len(scope.tensors), self.rng.randint(0, 5)))
            seen = scope.refs[:1] + [r for r in scope.refs[1:] if self.rng.random() < 0.5]
            return kept + [self.read(scope, ref) for ref in seen]

        header = "@main(%zero: index, %seed: index)"
        self.function(header, scope, self.rng.randint(4, 16), choose_results)
        if self.has_tags:
            fill = [f"ballast.backup @{tag}" for tag in self.tags]
            start = ["%started = ballast.has_backup @all", "scf.if %started {", "} else {"]
            self.lines[at:at] = [*start, *fill, "}"]
