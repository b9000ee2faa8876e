"""Prints a program of matrix products on many layouts, or checks its results with NumPy.

The elements are small integers, so every order of summation gives the same result.
"""

import json
import random
import sys
from dataclasses import dataclass

import numpy as np

# Each product writes into a span of its own. Views start in the middle, as some run backwards.
SPAN, START = 1024, 512
DATA = np.arange(SPAN) * 7 % 11 - 5
ELEMENTS = ["f32", "f64"]
# The op, its loops, and those that index each operand.
FORMS = [
    ("matmul", "mnk", "mk,kn,mn"),
    ("matmul", "mnk", "km,nk,mn"),
    ("matmul", "mnk", "k,kn,mn"),
    ("matvec", "mk", "mk,k,m"),
    ("vecmat", "nk", "k,kn,n"),
    ("batch_matmul", "bmnk", "bmk,bnk,bmn"),
    ("batch_matmul", "bmnk", "bmk,kn,bmn"),
]


@dataclass
class View:
    sizes: list
    strides: list

    def type(self, element, is_static):
        def join(separator, numbers):
            return separator.join(str(each) if is_static else "?" for each in numbers)

        layout = f"strided<[{join(', ', self.strides)}], offset: ?>"
        return f"memref<{join('x', self.sizes)}x{element}, {layout}>"

    def of(self, array):
        strides = [stride * array.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(array[START:], self.sizes, strides)


def choose_view(rng, sizes):
    strides, stride = [0] * len(sizes), rng.choice([1, 1, 1, 1, 2])
    for axis in rng.sample(range(len(sizes)), len(sizes)):
        strides[axis] = -stride if rng.random() < 0.04 else stride
        stride = stride * max(sizes[axis], 1) + rng.choice([0, 2])
    return View(sizes, strides)


def list_cases():
    """Dynamic cases share their code, so many of them cost little."""
    rng = random.Random(0)
    for number in range(16 * len(FORMS)):
        form = FORMS[number % len(FORMS)]
        sizes = {loop: rng.choice([0, *[1, 2, 3, 4] * 6]) for loop in form[1]}
        views = [choose_view(rng, [sizes[loop] for loop in each]) for each in form[2].split(",")]
        yield form, views, number < 4 * len(FORMS)


def write_function(element, cases):
    flat, whole = f"memref<{SPAN}x{element}>", f"memref<{SPAN * len(cases)}x{element}>"
    values = [float(each) for each in DATA]
    print(f'memref.global "private" constant @data_{element} : {flat} = dense<{values}>')
    print(f"func.func private @{element}() -> {whole} {{")
    print(f"%data = memref.get_global @data_{element} : {flat}")
    print(f"%out = memref.alloc() : {whole}")
    print(f"%one = arith.constant 1.0 : {element}")
    print(f"linalg.fill ins(%one : {element}) outs(%out : {whole})")
    for number, ((op, loops, indices), views, is_static) in enumerate(cases):
        names = [f"%{letter}{number}" for letter in "abc"]
        types = [view.type(element, is_static) for view in views]
        sources = [("%data", flat, 1), ("%data", flat, 0), ("%out", whole, SPAN * number)]
        for name, view, type_, (source, source_type, shift) in zip(
            names, views, types, sources, strict=True
        ):
            exact = view.type(element, True).replace("offset: ?", f"offset: {START + shift}")
            print(
                f"{name}.exact = memref.reinterpret_cast {source} to offset: [{START + shift}],"
                f" sizes: {view.sizes}, strides: {view.strides} : {source_type} to {exact}"
            )
            print(f"{name} = memref.cast {name}.exact : {exact} to {type_}")
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>"
            for each in indices.split(",")
        )
        print(f"linalg.{op}", f"indexing_maps = [{maps}]" if "matmul" in op else "")
        print(f"ins({names[0]}, {names[1]} : {types[0]}, {types[1]}) outs({names[2]} : {types[2]})")
    print(f"return %out : {whole}\n}}")
    return whole


def write_program(cases):
    types = [write_function(element, cases) for element in ELEMENTS]
    print(f"func.func @main() -> ({', '.join(types)}) {{")
    for element, type_ in zip(ELEMENTS, types, strict=True):
        print(f"%{element} = call @{element}() : () -> {type_}")
    print(f"return %f32, %f64 : {', '.join(types)}\n}}")


def check(cases, results):
    for element, result in zip(ELEMENTS, results, strict=True):
        spans = np.reshape(result, (len(cases), SPAN))
        for ((op, _, indices), (a, b, c), _), got in zip(cases, spans, strict=True):
            lhs, rhs, out = indices.split(",")
            expected = np.ones(SPAN)
            target = c.of(expected)
            target[...] += np.einsum(
                f"{indices}->{out}", a.of(DATA[1:]), b.of(DATA), np.ones(c.sizes)
            )
            if not np.array_equal(got, expected):
                sys.exit(f"{op} on {element} is wrong for {lhs}: {a}, {rhs}: {b}, {out}: {c}")


if sys.argv[1:] == ["--check"]:
    check(list(list_cases()), json.load(sys.stdin)["results"])
else:
    write_program(list(list_cases()))
