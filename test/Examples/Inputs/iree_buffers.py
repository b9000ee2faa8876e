"""Random calls on IREE leave the state that NumPy says, although IREE shares and reuses buffers.

Each seed makes a module of functions, each of a few statements and sometimes a check that fails.
A statement is a pair: its text, and what it does to a dictionary of arrays.
"""

import itertools
import random
import subprocess
import sys

import numpy as np

sys.path.insert(0, sys.argv[1])
from iree_program import IreeProgram

PARAMETERS, TAGS = ["a", "b", "c"], ["t", "u"]
FUNCTIONS, CALLS = 8, 150


class Writer:
    def __init__(self, rng, rows):
        self.rng, self.shape, self.numbers = rng, f"{rows}x2xi32", itertools.count()
        self.tensor = f"tensor<{self.shape}>"

    def fresh(self):
        return f"%v{next(self.numbers)}"

    def value(self):
        """The text that defines a whole value, its name, and how NumPy gets it."""
        name, parameter, tag = self.fresh(), self.rng.choice(PARAMETERS), self.rng.choice(TAGS)
        kind = self.rng.choice(["read", "read", "peek", "input", "zeros", "sum", "patched"])
        if kind == "input":
            return "", "%x", lambda s: s["x"]
        if kind == "read":
            return (
                f"{name} = ballast.read %{parameter} : {self.tensor}\n",
                name,
                lambda s: s[parameter],
            )
        if kind == "peek":
            text = f"{name} = ballast.peek @{tag}, @{parameter} : {self.tensor}\n"
            return text, name, lambda s: s[tag][parameter]
        if kind == "zeros":
            text = (
                f"{name} = linalg.fill ins(%zero : i32) outs(%x : {self.tensor}) -> {self.tensor}\n"
            )
            return text, name, lambda s: s["x"] * 0
        text, source, get = self.value()
        if kind == "sum":
            text += f"{name} = arith.addi {source}, %x : {self.tensor}\n"
            return text, name, lambda s: get(s) + s["x"]
        text += f"{name} = tensor.insert_slice %row into {source}[2, 0] [1, 2] [1, 1]"
        text += f" : tensor<2xi32> into {self.tensor}\n"
        return text, name, lambda s: np.concatenate([get(s)[:2], [s["row"]], get(s)[3:]])

    def write(self):
        targets = self.rng.sample(PARAMETERS, self.rng.randint(1, 2))
        text, name, get = self.value()
        text += "".join(f"ballast.inplace %{each} = {name} : {self.tensor}\n" for each in targets)
        return text, lambda s: s.update(dict.fromkeys(targets, get(s)))

    def write_row(self):
        view, target, row = self.fresh(), self.rng.choice(PARAMETERS), self.rng.randrange(4)
        text = f"{view} = ballast.slice %{target}[{row}, 0] [1, 2] [1, 1]"
        text += f" : !ballast.ref<{self.shape}> to !ballast.ref<2xi32>\n"

        def run(s):
            s[target] = s[target].copy()
            s[target][row] = s["row"]

        return f"{text}ballast.inplace {view} = %row : tensor<2xi32>\n", run

    def write_front(self):
        """Writes as many rows as the loops have trips, or all, but neither is a constant."""
        (text, name, get), target = self.value(), self.rng.choice(PARAMETERS)
        view, front, count = self.fresh(), self.fresh(), self.rng.choice(["trips", "rows"])
        where = f"[0, 0] [%{count}, 2] [1, 1]"
        text += f"{view} = ballast.slice %{target}{where}"
        text += f" : !ballast.ref<{self.shape}> to !ballast.ref<?x2xi32>\n"
        text += f"{front} = tensor.extract_slice {name}{where} : {self.tensor} to tensor<?x2xi32>\n"

        def run(s):
            rows = s.get(count, 4)
            s[target] = np.concatenate([get(s)[:rows], s[target][rows:]])

        return f"{text}ballast.inplace {view} = {front} : tensor<?x2xi32>\n", run

    def swap(self):
        one, other = self.rng.sample(PARAMETERS, 2)
        text = f"ballast.swap %{one}, %{other} : {self.tensor}\n"
        return text, lambda s: s.update({one: s[other], other: s[one]})

    def tag_op(self):
        tag, other = self.rng.sample(TAGS, 2)
        backup = (
            f"ballast.backup @{tag}\n",
            lambda s: s.update({tag: {p: s[p] for p in PARAMETERS}}),
        )
        restore = f"ballast.restore @{tag}\n", lambda s: s.update(s[tag])
        copied = f"ballast.copy @{tag} to @{other}\n", lambda s: s.update({other: s[tag]})
        return self.rng.choice([backup, backup, restore, restore, copied])

    def region(self):
        text, run = self.block([self.write, self.write_row, self.swap, self.tag_op], 2)
        if self.rng.random() < 0.5:
            return f"scf.if %taken {{\n{text}}}\n", lambda s: s["taken"] and run(s)
        header = f"scf.for {self.fresh()} = %c0 to %trips step %c1"
        return f"{header} {{\n{text}}}\n", lambda s: [run(s) for _ in range(s["trips"])]

    def block(self, kinds, most):
        steps = [self.rng.choice(kinds)() for _ in range(self.rng.randint(1, most))]
        return "".join(text for text, _ in steps), lambda s: [run(s) for _, run in steps]

    def function(self, name, body, result, may_fail=True):
        """Its check needs the result, so the work for that is done before the check fails."""
        check = 'cf.assert %passes, "as asked"' if may_fail else ""
        refs = (f"%{p} = ballast.get @{p} : !ballast.ref<{self.shape}>\n" for p in PARAMETERS)
        return f"""
func.func @{name}(%x: {self.tensor}, %row: tensor<2xi32>, %taken: i1, %trips: index, %fails: i1)
    -> {self.tensor} {{
%zero = arith.constant 0 : i32
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%rows = tensor.dim %x, %c0 : {self.tensor}
{"".join(refs)}{body}
%first = tensor.extract {result}[%c0, %c0] : {self.tensor}
%negative = arith.cmpi slt, %first, %zero : i32
%passes = arith.cmpi eq, %negative, %fails : i1
{check}
return {result} : {self.tensor}
}}"""


def make_module(rng, rows):
    writer = Writer(rng, rows)
    text = "".join(f"ballast.parameter @{p} : {writer.tensor}\n" for p in PARAMETERS)
    text += "".join(f"ballast.tag @{tag}\n" for tag in TAGS)
    text += writer.function("start", "ballast.backup @t\nballast.backup @u", "%x")
    for tag, parameter in itertools.product(TAGS, PARAMETERS):
        text += f"""
func.func @{tag}_{parameter}() -> {writer.tensor} {{
%kept = ballast.peek @{tag}, @{parameter} : {writer.tensor}
return %kept : {writer.tensor}
}}"""
    text += "\nfunc.func @recover() {\nballast.restore @t\nreturn\n}"
    kinds = [
        writer.write,
        writer.write_row,
        writer.write_front,
        writer.swap,
        writer.tag_op,
        writer.tag_op,
        writer.region,
    ]
    meanings = []
    for number in range(FUNCTIONS):
        (body, run), (last, result, get) = writer.block(kinds, 4), writer.value()
        text += writer.function(f"f{number}", body + last, result, may_fail=number % 2 == 0)
        meanings.append((run, get))
    return text, meanings


def check(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    text, meanings = make_module(rng, "?" if seed % 2 else "4")
    command = ["ballast-opt", "--ballast-functionalize", "--ballast-prepare-for-backend"]
    # All start from one array, which the driver must not share among them.
    state = dict.fromkeys(PARAMETERS, numbers.integers(100, size=(4, 2), dtype=np.int32))
    program = IreeProgram(subprocess.check_output(command, input=text, text=True), state)
    state |= {tag: dict(state) for tag in TAGS}

    def call(name, fails=False):
        state["x"] = numbers.integers(100, size=(4, 2), dtype=np.int32)
        state["row"] = numbers.integers(100, size=2, dtype=np.int32)
        state["taken"], state["trips"] = rng.random() < 0.5, rng.randrange(3)
        inputs = [*(state[each] for each in ("x", "row", "taken", "trips")), fails]
        return program.call(name, program.convert_inputs(name, inputs))[0]

    call("start")
    for _ in range(CALLS):
        number = rng.randrange(FUNCTIONS)
        where = f"seed {seed}, @f{number} of\n{text}"
        if number % 2 == 0 and rng.random() < 0.4:
            with np.testing.assert_raises_regex(RuntimeError, "as asked"):
                call(f"f{number}", fails=True)
            program.call("recover", [])
            state.update(state["t"])
        else:
            result, (run, get) = call(f"f{number}"), meanings[number]
            run(state)
            assert np.array_equal(result, get(state)), f"the result differs: {where}"
        for name, value in program.parameters().items():
            assert np.array_equal(value, state[name]), f"@{name} differs: {where}"
        for tag, name in itertools.product(TAGS, PARAMETERS):
            (kept,) = program.call(f"{tag}_{name}", [])
            assert np.array_equal(kept, state[tag][name]), f"@{name} in @{tag} differs: {where}"


if __name__ == "__main__":
    for seed in map(int, sys.argv[2:]):
        check(seed)
        print(f"seed {seed} agrees")
