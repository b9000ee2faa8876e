"""Random programs of kernels, variables and views give what the reference lowering gives."""

import random

import pytest
import torch
from torch import from_dlpack

import ballast

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

TENSOR, REF = "tensor<2x2xi64>", "!ballast.ref<2x2xi64>"
SAME, ACROSS = "affine_map<(i, j) -> (i, j)>", "affine_map<(i, j) -> (j, i)>"


def update(x, target):
    return [from_dlpack(target).mul_(3).add_(from_dlpack(x).T) + 1]


KERNELS = {"new": lambda x: [from_dlpack(x).flip(0) * 5 + 1], "update": update}


class Writer:
    """Writes one function."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []

    def name(self):
        return f"%v{len(self.lines)}"

    def define(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def pick(self, values):
        return self.random.choice(values[-3:] if self.random.random() < 0.7 else values)

    def subtract(self, x, y):
        empty = self.define(f"tensor.empty() : {TENSOR}")
        maps = f"[{self.random.choice([SAME, ACROSS])}, {SAME}, {SAME}]"
        return self.define(
            f"linalg.elementwise kind=#linalg.elementwise_kind<sub> indexing_maps = {maps} "
            f"ins({x}, {y} : {TENSOR}, {TENSOR}) outs({empty} : {TENSOR}) -> {TENSOR}"
        )

    def add_step(self, tensors, refs, depth):
        x, y, ref = self.pick(tensors), self.pick(tensors), self.pick(refs)
        match self.random.randrange(13 if depth < 2 else 11):
            case 0 | 1:
                tensors.append(self.define(f'ballast.invoke "new" ins({x} : {TENSOR}) -> {TENSOR}'))
            case 2 | 3:
                refs.append(self.define(f"ballast.var {x} : {TENSOR}"))
            case 4:
                rows = f"rows {ref}[%rows : tensor<2xi64>]"
                view = self.random.choice([f"transpose {ref} [1, 0]", rows])
                refs.append(self.define(f"ballast.{view} : {REF} to {REF}"))
            case 5 | 6:
                tensors.append(self.define(f"ballast.read {ref} : {TENSOR}"))
            case 7:
                self.lines.append(f"ballast.inplace {ref} = {x} : {TENSOR}")
            case 8 | 9:
                tensors.append(self.subtract(x, y))
            case 10:
                old, name = self.define(f"ballast.read {ref} : {TENSOR}"), self.name()
                self.lines += [
                    f'{name}:2 = ballast.invoke "update" ins({x} : {TENSOR}) '
                    f"outs({old} : {TENSOR}) -> {TENSOR}, {TENSOR}",
                    f"ballast.inplace {ref} = {name}#0 : {TENSOR}",
                ]
                tensors += [f"{name}#0", f"{name}#1"]
            case 11:
                carried = self.name() + ".carried"
                bounds = f"{self.name()}.i = %zero to %two step %one"
                name = self.define(f"scf.for {bounds} iter_args({carried} = {x}) -> {TENSOR} {{")
                self.add_block([*tensors, carried], refs, depth, "}")
                tensors.append(name)
            case 12:
                name = self.define(f"scf.if %flag -> {TENSOR} {{")
                self.add_block(tensors, refs, depth, "} else {")
                self.add_block(tensors, refs, depth, "}")
                tensors.append(name)

    def add_block(self, tensors, refs, depth, end):
        tensors, refs = list(tensors), list(refs)
        for _ in range(self.random.randrange(5)):
            self.add_step(tensors, refs, depth + 1)
        self.lines.append(f"scf.yield {self.pick(tensors)} : {TENSOR} {end}")

    def write(self, name):
        tensors, refs = ["%x"], ["%r"]
        for _ in range(14):
            self.add_step(tensors, refs, 0)
        last = self.define(f"ballast.read {self.pick(refs)} : {TENSOR}")
        body = "\n".join(self.lines)
        return f"""
        func.func @{name}(%x: {TENSOR}, %r: {REF}, %rows: tensor<2xi64>, %flag: i1)
            -> ({TENSOR}, {TENSOR}) {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %two = arith.constant 2 : index
          {body}
          return {self.pick(tensors)}, {last} : {TENSOR}, {TENSOR}
        }}"""


def run(program, function, flag):
    x, r = torch.tensor([[1, 2], [3, 4]]), torch.tensor([[50, 60], [70, 80]])
    results = program.call(function, x, r, torch.tensor([1, 0]), flag)
    return [each.tolist() for each in (x, r, *results)]


def test_random_programs(seeds=range(40)):
    functions = {f"f{seed}": Writer(seed).write(f"f{seed}") for seed in seeds}
    optimized, reference = (
        ballast.Store().load_program("\n".join(functions.values()), pipeline=each, kernels=KERNELS)
        for each in ("ballast-host-pipeline", "ballast-host-pipeline{reference}")
    )
    for name, text in functions.items():
        for flag in (False, True):
            assert run(optimized, name, flag) == run(reference, name, flag), text
