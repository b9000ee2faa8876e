"""Checks random chains of views: usage `view_chains.py FIRST_SEED COUNT`.

Each seed reads and then writes a few elements of a storage through a chain of views, which may
cross a call, a loop or a choice. After resolution, the values have to be NumPy's, and no op may
touch much more than those elements, unless it only slices, reshapes or passes on the storage.

NumPy follows a view as an array with the position of each of its bytes in the storage.
"""

import itertools
import json
import math
import random
import re
import subprocess
import sys

import numpy as np

SHAPES = [(12, 8, 16), (1, 4, 48, 8), (32, 48), (1536,), (2, 6, 4, 1, 32)]
MOST_BYTES = 96
# A write of one byte of each element reads and writes up to eight.
MOST_TOUCHED = 8 * MOST_BYTES
PASSES_STORAGE_ON = re.compile(
    r"\b(scf\.\w+|cf\.assert|func\.func|call|return|bufferization\.alloc_tensor"
    r"|tensor\.(collapse_shape|expand_shape|cast|dim|extract|insert))\b(?!_)"
)


class View:
    def __init__(self, name, places, dynamic):
        self.name, self.places, self.dynamic = name, places, list(dynamic)
        *self.shape, self.width = places.shape
        sizes = ("?" if hidden else size for size, hidden in zip(self.shape, dynamic, strict=True))
        self.spelled = "".join(f"{size}x" for size in sizes) + f"i{8 * self.width}"
        self.ref, self.tensor = f"!ballast.ref<{self.spelled}>", f"tensor<{self.spelled}>"


class Chain:
    """Writes the ops of views. `%zero` is an argument, so numbers made of it are not constants."""

    def __init__(self, rng):
        self.rng, self.lines, self.names = rng, [], itertools.count()
        self.hides_sizes = rng.random() < 0.25

    def op(self, text):
        self.lines.append(f"%v{next(self.names)} = {text}")
        return self.lines[-1].split()[0]

    def number(self, value, is_dynamic):
        if not is_dynamic:
            return str(value)
        factor = self.rng.choice([each for each in (1, 1, 2, 4, 16) if value % each == 0])
        part = self.op(f"arith.constant {value // factor} : index")
        hidden = self.op(f"arith.addi %zero, {part} : index")
        return self.op(
            f"arith.muli {hidden}, {self.op(f'arith.constant {factor} : index')} : index"
        )

    def numbers(self, values, dynamic):
        return "[" + ", ".join(map(self.number, values, dynamic)) + "]"

    def some(self, values, odds):
        return [self.rng.random() < odds for _ in values]

    def hidden(self, sizes):
        return self.some(sizes, 0.4 * self.hides_sizes)

    def view(self, kind, source, operands, places, dynamic):
        made = View("", places, dynamic)
        made.name = self.op(f"ballast.{kind} {source.name}{operands} : {source.ref} to {made.ref}")
        return made

    def slice(self, source, sizes=None, drops=True):
        rng = self.rng
        sizes = sizes or [rng.choice([n, n, 1, rng.randint(1, n)]) for n in source.shape]
        offsets, steps, places = [], [], source.places
        for dim, (size, extent) in enumerate(zip(sizes, source.shape, strict=True)):
            step = rng.choice(
                [s for s in (1, 1, 1, 1, 1, 2, 3, -1) if abs(s) * (size - 1) < extent]
            )
            reach = step * (size - 1)
            offsets.append(rng.randint(max(0, -reach), extent - 1 - max(0, reach)))
            steps.append(step)
            places = places.take(offsets[-1] + step * np.arange(size), dim)
        dynamic = self.hidden(sizes) if drops else [False] * len(sizes)
        lists = (offsets, self.some(sizes, 0.4)), (sizes, dynamic), (steps, self.some(sizes, 0.05))
        operands = " ".join(self.numbers(*each) for each in lists)
        if drops and rng.random() < 0.5:
            kept = [dim for dim, size in enumerate(sizes) if size != 1 or dynamic[dim]]
            places = places.reshape([*(sizes[dim] for dim in kept), source.width])
            dynamic = [dynamic[dim] for dim in kept]
        return self.view("slice", source, operands, places, dynamic)

    def transpose(self, source):
        order = self.rng.sample(range(len(source.shape)), len(source.shape))
        places = source.places.transpose([*order, len(order)])
        return self.view(
            "transpose", source, f" {order}", places, [source.dynamic[d] for d in order]
        )

    def reshape(self, source, sizes=None):
        dynamic = [False] * len(sizes or [])
        if not sizes:
            sizes, rest = [], math.prod(source.shape)
            for _ in range(self.rng.randrange(4)):
                sizes.append(self.rng.choice([n for n in range(1, rest + 1) if rest % n == 0]))
                rest //= sizes[-1]
            sizes.insert(self.rng.randint(0, len(sizes)), rest)
            dynamic = self.hidden(sizes)
        given = list(itertools.compress(sizes, dynamic))
        operands = " " + self.numbers(given, [True] * len(given)) if given else ""
        places = source.places.reshape([*sizes, source.width])
        return self.view("reshape", source, operands, places, dynamic)

    def rows(self, source):
        # Drawing from three rows makes repeats likely.
        few = [self.rng.randrange(source.shape[0]) for _ in range(3)]
        rows = self.rng.choices(few, k=self.rng.choice([1, 1, 2, 4]))
        kind = f"tensor<{len(rows)}xi64>"
        listed = self.op(f"arith.constant dense<{rows}> : {kind}")
        (is_dynamic,) = self.hidden([rows])
        if is_dynamic:
            listed, kind = (
                self.op(f"tensor.cast {listed} : {kind} to tensor<?xi64>"),
                "tensor<?xi64>",
            )
        dynamic = [is_dynamic, *source.dynamic[1:]]
        return self.view("rows", source, f"[{listed} : {kind}]", source.places[rows], dynamic)

    def strided(self, source):
        rng, flat = self.rng, source.places.reshape(-1, source.width)
        own = [math.prod(source.shape[dim:]) for dim in range(1, len(source.shape) + 1)]
        sizes, strides, reached = [], [], np.zeros((), int)
        for _ in range(rng.randint(1, 3)):
            stride = rng.choice([*own, *own, 0, 2, -1, rng.randint(1, 40)])
            room = (len(flat) - 1 - np.ptp(reached)) // abs(stride) if stride else 3
            sizes.append(rng.randint(1, min(room + 1, 12)))
            strides.append(stride)
            reached = reached[..., None] + stride * np.arange(sizes[-1])
        offset = rng.randint(-reached.min(), len(flat) - 1 - reached.max())
        dynamic = self.hidden(sizes)
        lists = ([offset], self.some([0], 0.5)), (sizes, dynamic), (strides, self.some(sizes, 0.1))
        operands = " ".join(self.numbers(*each) for each in lists)
        return self.view("strided", source, operands, flat[offset + reached], dynamic)

    def bitcast(self, source):
        count = math.prod(source.shape)
        width = self.rng.choice(
            [n for n in (1, 2, 4, 8) if n != source.width and count * source.width % n == 0] or [0]
        )
        if not width:
            return source
        if width < source.width:
            places = source.places.reshape([*source.shape, -1, width])
            return self.view("bitcast", source, "", places, [*source.dynamic, False])
        pieces = width // source.width
        if source.shape[-1] != pieces or source.dynamic[-1]:
            source = self.reshape(source, [count // pieces, pieces])
        places = source.places.reshape([*source.shape[:-1], width])
        return self.view("bitcast", source, "", places, source.dynamic[:-1])

    def extend(self, view, most):
        kinds = [self.slice, self.transpose, self.reshape] * 2
        for _ in range(self.rng.randint(0, most)):
            kind = self.rng.choice([*kinds, self.rows, self.strided, self.bitcast])
            view = kind(view) if view.shape else self.reshape(view)
        return view

    def shrink(self, view):
        sizes = list(view.shape)
        while math.prod(sizes) * view.width > MOST_BYTES:
            dim = self.rng.randrange(len(sizes))
            sizes[dim] = self.rng.choice([1, (sizes[dim] + 1) // 2])
        return view if sizes == view.shape else self.slice(view, sizes)

    def choose(self, first, base):
        """Chooses between `first` and a view of its type with another chain."""
        other = self.extend(base, 3)
        count = math.prod(first.shape)
        if other.width != first.width or any(first.dynamic) or not first.shape:
            return first
        other = self.reshape(other, [math.prod(other.shape)])
        if other.shape[0] < count:
            return first
        other = self.reshape(self.slice(other, [count], drops=False), first.shape)
        taken = self.rng.randrange(2)
        holds = self.op(f"arith.cmpi eq, %zero, {self.number(taken, True)} : index")
        name = self.op(f"arith.select {holds}, {first.name}, {other.name} : {first.ref}")
        return View(name, [first, other][taken].places, first.dynamic)


def spell_constant(name, array, view):
    static = View("", view.places, [False] * len(view.shape)).tensor
    return (
        f"{name}_ = arith.constant dense<{array.tolist()}> : {static}\n"
        f"{name} = tensor.cast {name}_ : {static} to {view.tensor}\n"
    )


class Case:
    def __init__(self, seed):
        rng, numbers = random.Random(seed), np.random.default_rng(seed)
        chain, shape, width = Chain(rng), rng.choice(SHAPES), rng.choice([1, 2, 4, 4, 8])
        places = np.arange(math.prod(shape) * width).reshape([*shape, width])
        base = View("%base", places, chain.hidden(shape))
        crossing = rng.choice(["none", "none", "call", "call", "loop", "choice"])

        passed = chain.extend(base, 3)
        before, chain.lines = chain.lines, []
        inside = View("%passed", passed.places, passed.dynamic)
        view = chain.shrink(chain.extend(inside if crossing in ("call", "loop") else passed, 3))
        view = chain.extend(view, 1)
        view = chain.shrink(view)
        if crossing == "choice":
            view = chain.choose(view, base)
        body = "\n".join(chain.lines) + (
            f"\n%old = ballast.read {view.name} : {view.tensor}"
            f"\nballast.inplace {view.name} = %new : {view.tensor}"
        )

        self.name, self.text, seen = f"@case{seed}", "", "%old"
        if crossing == "call":
            self.text = (
                f"func.func private {self.name}_callee(%passed: {passed.ref}, %new: {view.tensor},"
                f" %zero: index) -> {view.tensor} {{\n{body}\nreturn %old : {view.tensor}\n}}\n"
            )
            body = (
                f"%old = call {self.name}_callee({passed.name}, %new, %zero)"
                f" : ({passed.ref}, {view.tensor}, index) -> {view.tensor}"
            )
        elif crossing == "loop":
            kinds, seen = f"{passed.ref}, {view.tensor}", "%last#1"
            body = (
                "%one = arith.constant 1 : index\n"
                f"%last:2 = scf.for %i = %zero to %one step %one iter_args(%passed = {passed.name},"
                f" %seen = %new) -> ({kinds}) {{\n{body}\nscf.yield %passed, %old : {kinds}\n}}"
            )
        self.types = f"{view.tensor}, {base.tensor}"
        self.text += (
            f"func.func private {self.name}(%new: {view.tensor}, %first: {base.tensor},"
            f" %zero: index) -> ({self.types}) {{\n%base = ballast.var %first : {base.tensor}\n"
            + "\n".join([*before, body])
            + f"\n%now = ballast.read %base : {base.tensor}"
            + f"\nreturn {seen}, %now : {self.types}\n}}\n"
        )

        def as_numbers(data, like):
            return np.ascontiguousarray(data).view(f"<i{like.width}").reshape(like.shape)

        memory = numbers.integers(256, size=places.size, dtype=np.uint8)
        new = numbers.integers(256, size=view.places.shape, dtype=np.uint8)
        self.call = (
            spell_constant(f"%new{seed}", as_numbers(new, view), view)
            + spell_constant(f"%first{seed}", as_numbers(memory, base), base)
            + f"%r{seed}:2 = call {self.name}(%new{seed}, %first{seed}, %zero)"
            f" : ({self.types}, index) -> ({self.types})\n"
        )
        self.results = f"%r{seed}#0, %r{seed}#1"
        old = as_numbers(memory[view.places], view).tolist()
        for place, byte in zip(view.places.flat, new.flat, strict=True):
            memory[place] = byte
        self.expected = [old, as_numbers(memory, base).tolist()]


def find_large_op(function):
    """Sizes that are dynamic count as 1 here. Most cases have none."""
    for line in function.splitlines():
        kinds = re.findall(r"tensor<((?:[\d?]+x)*)(?:i(\d+)|index)>", line)
        if "tensor.extract_slice" in line or "tensor.insert_slice" in line:
            kinds = kinds[1:] if "extract_slice" in line else kinds[:1]
        elif PASSES_STORAGE_ON.search(line) or line.lstrip().startswith("}"):
            continue
        for sizes, bits in kinds:
            count = math.prod(int(size) for size in re.findall(r"\d+", sizes))
            if count * int(bits or 8) > 8 * MOST_TOUCHED:
                return line
    return None


def main():
    first, count = map(int, sys.argv[1:3])
    cases = [Case(seed) for seed in range(first, first + count)]
    types = ", ".join(case.types for case in cases)
    module = "".join(case.text for case in cases) + (
        f"func.func @main(%zero: index) -> ({types}) {{\n{''.join(case.call for case in cases)}"
        f"return {', '.join(case.results for case in cases)} : {types}\n}}\n"
    )
    command = ["ballast-opt", "--ballast-functionalize"]
    resolved = subprocess.check_output(command, input=module, text=True)
    assert "ballast." not in resolved
    command = ["ballast-run", "-", "--reference", "--json", "--input=0"]
    results = json.loads(subprocess.check_output(command, input=resolved, text=True))["results"]

    functions = resolved.split("\n  func.func ")
    for at, case in enumerate(cases):
        own = [each for each in functions if re.match(rf"private {case.name}[(_]", each)]
        assert own
        large = find_large_op("\n".join("func.func " + each for each in own))
        assert not large, f"{large}\ntouches more than the view of\n{case.text}"
        assert results[2 * at : 2 * at + 2] == case.expected, f"wrong values from\n{case.text}"
    print(f"{count} chains agree")


main()
