"""Runs many small functions as one program, and compares their results with NumPy's, exactly."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

ELEMENTS = {"float32": "f32", "float64": "f64", "int8": "i8", "int16": "i16", "int32": "i32"}
ELEMENTS |= {"int64": "index", "bool": "i1"}
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def integers(*shape):
    return RANDOM.integers(-9, 10, shape, dtype=np.int32)


def type_of(value, kind="tensor"):
    """An array is a `kind` of its shape, and any other number a scalar."""
    element = ELEMENTS[np.asarray(value).dtype.name]
    if not isinstance(value, np.ndarray):
        return element
    return f"{kind}<{''.join(f'{size}x' for size in value.shape)}{element}>"


@dataclass
class Case:
    """`body` computes %r from %a, %b and so on. In it, !a stands for the type of %a.

    With `kind` "vector" the arrays are vectors, and with "dynamic" tensors of dynamic shape.
    """

    name: str
    body: str
    inputs: list
    expected: object
    kind: str = "tensor"

    def function(self):
        values = dict(zip("abcdefg", self.inputs, strict=False)) | {"r": self.expected}
        inner = {name: self.inner_type(value) for name, value in values.items()}
        lines = ["%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index"]
        arguments = []
        for name, value in list(values.items())[:-1]:
            outer = type_of(value)
            arguments.append(f"%{name}{'_' * (outer != inner[name])}: {outer}")
            if inner[name].startswith("vector"):
                lines += [
                    f"%{name}_pad = ub.poison : {ELEMENTS[value.dtype.name]}",
                    f"%{name} = vector.transfer_read %{name}_{origin(value)}, %{name}_pad"
                    f" : {outer}, {inner[name]}",
                ]
            elif outer != inner[name]:
                lines.append(f"%{name} = tensor.cast %{name}_ : {outer} to {inner[name]}")
        lines.append(re.sub(r"!([a-gr])\b", lambda found: inner[found[1]], self.body))
        result = self.result_type()
        if inner["r"].startswith("vector"):
            lines += [
                f"%r_empty = tensor.empty() : {result}",
                f"%r_ = vector.transfer_write %r, %r_empty{origin(self.expected)}"
                f" : {inner['r']}, {result}",
            ]
        lines.append(f"return %r{'_' * (result != inner['r'])} : {result}")
        head = f"func.func private @{self.name}({', '.join(arguments)}) -> {result} {{"
        return "\n".join([head, *lines, "}"])

    def inner_type(self, value):
        if self.kind == "dynamic" and isinstance(value, np.ndarray):
            return re.sub(r"\d+x", "?x", type_of(value))
        return type_of(value, self.kind)

    def result_type(self):
        return self.inner_type(self.expected).replace("vector", "tensor")


def origin(array):
    return f"[{', '.join(['%c0'] * array.ndim)}]"


def run(cases, functions):
    """Calls each of `functions` from one entry, with this script's options for ballast-run."""
    arguments, calls, inputs = [], [], []
    for n, case in enumerate(cases):
        names = [f"%x{n}_{k}" for k in range(len(case.inputs))]
        types = [type_of(value) for value in case.inputs]
        arguments += [f"{name}: {type}" for name, type in zip(names, types, strict=True)]
        calls.append(
            f"%y{n} = call @{case.name}({', '.join(names)})"
            f" : ({', '.join(types)}) -> {case.result_type()}"
        )
        inputs += [f"--input={json.dumps(np.asarray(value).tolist())}" for value in case.inputs]
    results = ", ".join(case.result_type() for case in cases)
    program = [
        functions,
        f"func.func @main({', '.join(arguments)}) -> ({results}) {{",
        *calls,
        f"return {', '.join(f'%y{n}' for n in range(len(cases)))} : {results}\n}}",
    ]
    command = ["ballast-run", "-", "--json", *inputs, *sys.argv[1:]]
    text = "\n".join(program)
    return subprocess.run(command, input=text, text=True, capture_output=True, check=False)


def compare(cases, functions=None):
    done = run(cases, functions or "\n".join(case.function() for case in cases))
    assert done.returncode == 0, done.stdout + done.stderr
    wrong = []
    for case, result in zip(cases, json.loads(done.stdout)["results"], strict=True):
        expected = np.asarray(case.expected)
        if not np.array_equal(np.array(result, expected.dtype), expected):
            wrong.append(f"{case.name}: expected\n{expected}\nbut got\n{np.array(result)}")
    assert not wrong, "\n".join(wrong)
