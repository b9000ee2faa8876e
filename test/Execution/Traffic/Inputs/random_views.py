"""Writes through random views of a parameter of many chunks, between tag ops.

Each program runs with its skipped transfers checked, and has to agree with the reference.
"""

import json
import random
import subprocess
import sys

SHAPES = [[6, 300, 400], [3, 70000, 2], [700, 1000], [5, 65537]]
TAG_OPS = [["backup @b"], ["restore @a"], ["backup @b", "restore @a", "restore @b"]]
WRITES = 3


class View:
    """A chain of views of @w, whose ops are in `lines`."""

    def __init__(self, rng, shape, prefix):
        self.rng, self.shape, self.element = rng, shape, "i32"
        self.name, self.prefix, self.lines = "%w", prefix, []

    @property
    def body(self):
        return "x".join([*map(str, self.shape), self.element])

    def take(self, op, shape, element=None):
        source = f"!ballast.ref<{self.body}>"
        self.name = f"%{self.prefix}v{len(self.lines)}"
        self.shape, self.element = shape, element or self.element
        self.lines.append(f"{self.name} = ballast.{op} : {source} to !ballast.ref<{self.body}>")

    def slice(self):
        offsets, sizes, strides = [], [], []
        for extent in self.shape:
            stride = self.rng.choice([1, 1, 2, 7, 150, -1])
            most = min(self.rng.choice([2, 50, extent]), (extent - 1) // abs(stride) + 1)
            size = self.rng.randint(1, most)
            reach = (size - 1) * abs(stride)
            offsets.append(self.rng.randint(0, extent - 1 - reach) + reach * (stride < 0))
            sizes.append(size)
            strides.append(stride)
        self.take(f"slice {self.name}{offsets} {sizes} {strides}", sizes)

    def transpose(self):
        order = self.rng.sample(range(len(self.shape)), len(self.shape))
        self.take(f"transpose {self.name} {order}", [self.shape[dim] for dim in order])

    def rows(self):
        name, rows = (
            f"%{self.prefix}i{len(self.lines)}",
            self.rng.choices(range(self.shape[0]), k=2),
        )
        self.lines.append(f"{name} = arith.constant dense<{rows}> : tensor<2xindex>")
        self.take(f"rows {self.name}[{name} : tensor<2xindex>]", [2, *self.shape[1:]])

    def bitcast(self):
        if self.element == "i32":
            self.take(f"bitcast {self.name}", [*self.shape, 2], "i16")


def write_program(rng):
    shape = rng.choice(SHAPES)
    whole = View(rng, shape, "").body
    functions, steps = [], []
    for number in range(WRITES):
        view = View(rng, shape, f"w{number}")
        for _ in range(rng.randint(1, 3)):
            rng.choice([view.slice, view.slice, view.transpose, view.rows, view.bitcast])()
        tensor, ref = f"tensor<{view.body}>", f"!ballast.ref<{view.body}>"
        functions.append(f"""
func.func private @add{number}(%r: {ref}) {{
  %old = ballast.read %r : {tensor}
  %step = arith.constant dense<{number + 3}> : {tensor}
  %new = arith.addi %old, %step : {tensor}
  ballast.inplace %r = %new : {tensor}
  return
}}""")
        steps += [*view.lines, f"call @add{number}({view.name}) : ({ref}) -> ()"]
        steps += [f"ballast.{op}" for op in rng.choice(TAG_OPS)]
        steps.append(f"%sum{number} = call @sum() : () -> i32")
    types = ", ".join(["i32"] * WRITES)
    head = f"""
ballast.parameter @w : tensor<{whole}> = dense<1>
ballast.tag @a
ballast.tag @b on "{rng.choice(["host", "device", "disk"])}"
func.func private @sum() -> i32 {{
  %w = ballast.get @w : !ballast.ref<{whole}>
  %all = ballast.read %w : tensor<{whole}>
  %zero = arith.constant dense<0> : tensor<i32>
  %sum = linalg.reduce {{ arith.addi }} ins(%all : tensor<{whole}>) outs(%zero : tensor<i32>)
      dimensions = {list(range(len(shape)))}
  %scalar = tensor.extract %sum[] : tensor<i32>
  return %scalar : i32
}}
func.func @main() -> ({types}) {{
  %w = ballast.get @w : !ballast.ref<{whole}>
  ballast.backup @a"""
    end = f"return {', '.join(f'%sum{number}' for number in range(WRITES))} : {types}\n}}"
    return "\n".join([head, *steps, end, *functions])


def call(text, *command):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def main():
    count, folder = int(sys.argv[1]), sys.argv[2]
    run = ["ballast-run", "-", "--json", "--repeat=2"]
    for seed in range(count):
        text = write_program(random.Random(seed))
        right = json.loads(call(text, *run, "--reference"))["results"]
        # Inlined, a view is arithmetic on a buffer. In a callee, the runtime gives its strides.
        for form in (text, call(text, "ballast-opt", "--inline")):
            report = json.loads(call(form, *run, "--check-skipped", f"--tag-folder={folder}"))
            if report["results"] != right:
                sys.exit(f"seed {seed}: {report['results']} are not {right}")
    print(f"{count} programs agree")


if __name__ == "__main__":
    main()
