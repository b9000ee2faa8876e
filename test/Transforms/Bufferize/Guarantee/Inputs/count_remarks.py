"""Compares the remarks of random programs with the bytes that they copy when they run.

Each line of a program runs a known number of times, so the remarks predict the count exactly. And
a program that passes under `--in-place` may have remarks only for what it spells out.
"""

import json
import random
import re
import subprocess
import sys

T, ROW = "tensor<4x4xi32>", "tensor<4xi32>"
REF, ROW_REF = "!ballast.ref<4x4xi32>", "!ballast.ref<4xi32>"
SPELLED = ("the program puts it there", "the op is one that copies", "a list of rows")
FIRST_ROW = "[0, 0] [1, 4] [1, 1]"
TRIPS = 3


class Program:
    def __init__(self, rng):
        self.rng, self.times = rng, 1
        # Each line, with the number of times that it runs.
        self.lines = [
            (f"ballast.parameter @a : {T} = dense<2>", 0),
            (f"ballast.parameter @b : {T} = dense<3>", 0),
            ("ballast.tag @t", 0),
            (f"func.func @main(%x: {T}, %i: index, %yes: i1, %no: i1) -> {T} {{", 1),
            *((f"%{n} = ballast.get @{n} : {REF}", 1) for n in "ab"),
            *((f"%c{n} = arith.constant {n} : index", 1) for n in (0, 1, TRIPS)),
            ("ballast.backup @t", 1),
        ]
        self.values = ["%x"]
        self.block(rng.randint(3, 14))
        self.lines += [(f"return {self.value()} : {T}", 1), ("}", 1)]

    def line(self, text):
        self.lines.append((text, self.times))

    def emit(self, text):
        name = f"%v{len(self.lines)}"
        self.line(f"{name} = {text}")
        return name

    def value(self):
        return self.rng.choice(self.values[-3:])

    def ref(self):
        return self.rng.choice(["%a", "%b"])

    def block(self, length):
        kinds = [self.compute] * 5 + [self.access] * 5 + [self.row, self.tag_op, self.region]
        for _ in range(length):
            self.rng.choice(kinds)()

    def compute(self):
        a, b, c = self.value(), self.value(), self.value()
        texts = [
            lambda: f"arith.addi {a}, {b} : {T}",
            lambda: f"linalg.matmul ins({a}, {b} : {T}, {T}) outs({c} : {T}) -> {T}",
            lambda: f"linalg.transpose ins({a} : {T}) outs({b} : {T}) permutation = [1, 0]",
            lambda: f"tensor.insert_slice {self.slice(a)} into {b}{FIRST_ROW} : {ROW} into {T}",
        ]
        self.values.append(self.emit(self.rng.choice(texts)()))

    def slice(self, value):
        return self.emit(f"tensor.extract_slice {value}[%i, 0] [1, 4] [1, 1] : {T} to {ROW}")

    def access(self):
        if self.rng.random() < 0.5:
            self.values.append(self.emit(f"ballast.read {self.ref()} : {T}"))
        else:
            self.line(f"ballast.inplace {self.ref()} = {self.value()} : {T}")

    def row(self):
        # A reversed row has no buffer.
        where = self.rng.choice(["[%i, 0] [1, 4] [1, 1]", "[%i, 3] [1, 4] [1, -1]"])
        view = self.emit(f"ballast.slice {self.ref()}{where} : {REF} to {ROW_REF}")
        self.line(f"ballast.inplace {view} = {self.slice(self.value())} : {ROW}")

    def tag_op(self):
        self.line(self.rng.choice(["ballast.backup @t", "ballast.restore @t"]))

    def region(self):
        header, factor = self.rng.choice(
            [
                (f"scf.for %n{len(self.lines)} = %c0 to %c{TRIPS} step %c1 {{", TRIPS),
                ("scf.if %yes {", 1),
                ("scf.if %no {", 0),
            ]
        )
        outer, values = self.times, list(self.values)
        self.line(header)
        self.times *= factor
        self.block(self.rng.randint(1, 4))
        self.times, self.values = outer, values
        self.line("}")


def run(text, *flags):
    inputs = [[[1, 2, 3, 4]] * 4, 2, True, False]
    command = ["ballast-run", "-", *(f"--input={json.dumps(each)}" for each in inputs), *flags]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=False)


first, count = map(int, sys.argv[1:])
copies = refused = 0
for seed in range(first, first + count):
    program = Program(random.Random(seed))
    text = "\n".join(line for line, _ in program.lines)
    done = run(text, "--json", "--count-copies", "--remarks")
    remarks = re.findall(r":(\d+):\d+: remark: .*?'tensor<([\dx]*)i32>'(.*)", done.stderr)
    sizes = {"4x4x": 64, "4x": 16}
    said = sum(program.lines[int(line) - 1][1] * sizes[shape] for line, shape, _ in remarks)
    counted = json.loads(done.stdout)["program"]["copied_bytes"]
    assert said == counted, f"seed {seed}: {said} bytes, not {counted}\n{text}\n{done.stderr}"
    copies += len(remarks)

    if run(text, "--in-place").returncode:
        refused += 1
    else:
        for _, _, rest in remarks:
            assert "aside" not in rest, seed
            assert "out of parameter" not in rest or rest.endswith(SPELLED), seed
assert 0 < refused < count < copies
print(f"the remarks of {count} programs add up")
