"""Chooses a seed's features, and writes its module."""

import itertools
import json
import random

from . import (
    accesses,
    calls,
    compute,
    conversions,
    graphs,
    hazards,
    inits,
    regions,
    tiles,
    transfers,
    views,
)
from .builder import Builder
from .values import INTEGERS, WIDTHS, Value, declared, dense, random_data, typed

SHAPES = [(), (4,), (4,), (6,), (2, 3), (2, 2), (3, 2), (2, 2), (2, 4), (2, 1, 3)]
EMPTY_SHAPES = [(0,), (0, 2), (2, 0)]


def used(make):
    """A statement that makes a reference, and mostly goes on to write through it."""

    def statement(b):
        ref = make(b)
        if b.chance(0.5):
            compute.update(b, ref)

    return statement


# Each maps a feature to a statement and its weight.
ALWAYS = {
    accesses.var: 1,
    accesses.read: 3,
    accesses.write: 2,
    compute.compute: 1,
    compute.update: 4,
    compute.move: 2,
}
VIEWS = {
    "slice": (used(views.slice_), 4),
    "reshape": (used(views.reshape), 2),
    "transpose": (used(views.transpose), 2),
    "bitcast": (used(views.bitcast), 4),
    "rows": (used(views.rows), 3),
    "strided": (used(views.strided), 3),
}
PLAIN = {
    "get": (used(accesses.get), 1),
    "swap": (accesses.swap, 4),
    "select": (used(accesses.select), 4),
    "tags": (accesses.tag, 7),
    "burst": (compute.burst, 1),
    "parallel reads": (regions.parallel_reads, 2),
    "parallel writes": (regions.parallel_writes, 2),
    "guards": (hazards.guarded, 3),
}
NESTING = {
    "scf.if": (regions.scf_if, 5),
    "scf.for": (regions.scf_for, 5),
    "scf.while": (regions.scf_while, 4),
    "scf.index_switch": (regions.index_switch, 4),
    "scf.execute_region": (graphs.execute_region, 4),
    "affine.for": (regions.affine_for, 5),
    "affine.if": (regions.affine_if, 4),
    "shrinking loop": (regions.shrinking_loop, 3),
    "shrinking recursion": (calls.shrinking_recursion, 3),
    "calls": (calls.call, 7),
    "tiles": (tiles.tiled_loop, 7),
}
OPERATORS = {
    "chain": compute.chain,
    "insert": compute.insert,
    "choose": compute.choose,
    "patch": compute.patch,
    "matmul": compute.matmul,
    "generic": compute.generic,
    "inits": inits.into_init,
    "integer casts": conversions.integer_casts,
    "float casts": conversions.float_casts,
    "rounding modes": conversions.rounded_casts,
}
# The odds of the features that change how other statements are written.
MODES = {
    "carried references": 0.45,
    "returned references": 0.5,
    "recursion": 0.35,
    "reads in linalg": 0.4,
    "blocks": 0.2,
    "empty": 0.15,
    "dynamic": 0.4,
    "all elements": 0.4,
    "arguments": 0.3,
    "calls": 0.2,
    "tags": 0.12,
    "slice": 0.4,
    "repeats": 0.3,
    "loop conditions": 0.12,
    "wide switches": 0.1,
    "tiles": 0.1,
    "inits": 0.1,
    "errors": 0.1,
    "many tags": 0.1,
}
# A mode needs one of these features to have any effect.
NEEDS = {
    "loop conditions": ["scf.while"],
    "wide switches": ["scf.index_switch", "scf.execute_region", "blocks"],
}
FEATURES = sorted({*VIEWS, *PLAIN, *NESTING, *OPERATORS, *MODES})


def choose_features(rng):
    features = {name for name, odds in MODES.items() if rng.random() < odds}
    for group, low, high in (VIEWS, 0, 3), (PLAIN, 0, 2), (NESTING, 1, 3), (OPERATORS, 0, 2):
        features.update(rng.sample(list(group), rng.randint(low, high)))
    if "calls" not in features:
        features -= {"returned references", "recursion"}
    return features


class Program:
    """`text` defines @main, which takes `inputs`. `initial` has each parameter's first value.

    Both are JSON. `resolves` tells whether functionalizing has to remove every Ballast op, and
    `may_fail` whether the program has an op that may get bad operands.
    """

    def __init__(self, seed, without=(), forced=()):
        self.seed = seed
        self.rng = rng = random.Random(seed)
        self.features = choose_features(rng) | set(forced)
        self.features |= {rng.choice(NEEDS[mode]) for mode in NEEDS if mode in self.features}
        self.features -= {*without, *["many tags"] * ("tags" in without)}
        has_many_tags = "many tags" in self.features
        if has_many_tags:
            self.features.add("tags")
        self.resolves, self.may_fail = True, False
        self.recurses = "recursion" in self.features
        self.plain = ALWAYS | dict(self.enabled(VIEWS | PLAIN))
        if has_many_tags:
            self.plain |= transfers.STATEMENTS
        if "errors" in self.features:
            self.plain[hazards.failing] = 8
        self.nesting = dict(self.enabled(NESTING))
        self.operators = [compute.elementwise, *self.enabled(OPERATORS) * 2]
        self.hides = rng.choice([0.2, 0.5]) if "dynamic" in self.features else 0
        self.kinds = self.choose_kinds()
        # How many more lines may follow before statements stop nesting.
        self.budget = rng.randint(20, 70)
        self.numbers = itertools.count()
        self.lines, self.functions, self.parameters, self.initial = [], [], [], {}
        self.inputs = ["0", str(rng.randrange(6))]
        if "recursion" in self.features:
            self.inputs.append(str(rng.randint(1, 2)))

        b = Builder(self)
        for number in range(rng.randint(1, 3) + has_many_tags):
            self.parameters.append(self.boundary_kind(b).but(name=f"p{number}"))
            self.declare_parameter(f"p{number}", self.parameters[-1])
        if "tags" in self.features:
            tags = accesses.declare_tags(b)
            self.lines += transfers.declare(b, tags) if has_many_tags else tags
        self.write_main(b)
        self.text = "\n".join([f"// {', '.join(sorted(self.features))}", *self.lines, ""])

    def enabled(self, group):
        return [entry for feature, entry in group.items() if feature in self.features]

    def choose_kinds(self):
        """Few, so that values often fit each other."""
        rng = self.rng
        elements = rng.sample(list(WIDTHS), rng.randint(1, 2))
        if "all elements" not in self.features:
            elements = ["i32"]
        shapes = rng.sample(SHAPES, 2)
        shapes += [rng.choice(EMPTY_SHAPES)] * ("empty" in self.features)
        shapes += [(2, 2)] * ("matmul" in self.features)
        return [Value(e, shape, (False,) * len(shape)) for e in elements for shape in shapes]

    def boundary_kind(self, b):
        """JSON cannot give all the sizes of an empty tensor, so its type does."""
        kind = b.any_kind()
        return kind if kind.count else kind.as_static()

    def declare_parameter(self, name, kind):
        data = random_data(self.rng, kind, wide="bitcast" in self.features)
        own_type = f" : {kind.as_static().type}" if any(kind.dynamic) else ""
        self.lines.append(
            f"ballast.parameter @{name} : {kind.type} = {dense(data, kind)}{own_type}"
        )
        self.initial[name] = json.dumps(data, separators=(",", ":"))

    def choose_arguments(self, b):
        arguments = []
        for _ in range(self.rng.randint(1, 2) if b.has("arguments") else 0):
            kind = self.boundary_kind(b).but(is_ref=b.chance(0.6), distinct=True)
            if kind.element in INTEGERS:
                arguments += b.name([kind])
                data = random_data(self.rng, kind, wide=False)
                self.inputs.append(json.dumps(data, separators=(",", ":")))
        return arguments

    def write_main(self, b):
        for parameter in self.parameters:
            accesses.get(b, parameter)
        roots, arguments = b.refs, self.choose_arguments(b)
        b.show(arguments)
        b.block(3, 6 if b.has("blocks") else 16)
        # Parameters and arguments are compared after the call, whatever it returns.
        others = [ref for ref in b.refs if ref not in roots + arguments]
        seen = self.rng.sample(others, min(len(others), 4)) or roots[:1]
        kept = self.rng.sample(b.tensors, min(len(b.tensors), self.rng.randint(0, 3)))
        kept = accesses.with_repeats(b, kept)

        def leave():
            tensors = [t if b.chance(0.6) else b.tensor_like(t) for t in kept]
            b.line(f"return {typed(tensors + [accesses.read(b, ref) for ref in seen])}")

        graphs.finish_function(b, leave)
        header = f"@main({declared([*calls.leading_arguments(b), *arguments])})"
        self.lines += b.function(header, kept + [ref.as_tensor() for ref in seen])
