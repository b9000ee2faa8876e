"""Runs regions, and holds what outlives a call."""

import json
import re
from dataclasses import dataclass

import numpy as np

from .bits import describe, from_dense, from_integers, parse_type
from .references import Reference

MEANINGS = {}
BRANCHES = {}


def meaning(*names, table=MEANINGS):
    """Registers a function of the frame, the op and its operands.

    It gives the op's one result, a list of results, or None. In BRANCHES it gives the number of
    a successor, and that block's arguments.
    """

    def register(function):
        table.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass(slots=True)
class Op:
    name: str
    operands: list
    operand_types: list
    results: list
    types: list
    attributes: dict
    successors: list
    regions: list

    def __post_init__(self):
        for region in self.regions:
            for block in region:
                block["ops"] = [Op(**op) for op in block["ops"]]

    @property
    def type(self):
        return parse_type(self.types[0])

    @property
    def shape(self):
        return self.type.shape

    @property
    def width(self):
        return self.type.width

    def split(self, operands, sizes=None):
        rest = iter(operands)
        sizes = self.attributes["operandSegmentSizes"] if sizes is None else sizes
        return [[next(rest) for _ in range(size)] for size in sizes]


class Frame:
    """One call of a function."""

    def __init__(self, interpreter):
        self.interpreter, self.values = interpreter, {}

    def run(self, region, arguments=()):
        """The operands of the terminator that leaves `region`."""
        block, values = region[0], self.values
        while True:
            values.update(zip(block["arguments"], arguments, strict=True))
            *body, last = block["ops"]
            for op in body:
                results = MEANINGS[op.name](self, op, *(values[each] for each in op.operands))
                if not isinstance(results, list):
                    results = [] if results is None else [results]
                values.update(zip(op.results, results, strict=True))
            operands = [values[each] for each in last.operands]
            if not last.successors:
                return operands
            successor, arguments = BRANCHES[last.name](last, operands)
            block = next(each for each in region if each["label"] == last.successors[successor])


def parse_input(text, type_):
    shape, _, width = parse_type(type_)
    if type_ == "index":
        return int(text)
    tensor = from_integers(json.loads(text), width)
    tensor = tensor if tensor.size else tensor.reshape(shape)
    return Reference.holding(tensor) if type_.startswith("!") else tensor


def describe_value(value):
    if isinstance(value, Reference):
        return describe(value.read())
    return describe(np.asarray(value))


class Interpreter:
    """`module` is as the driver exports it. `inputs` are JSON, and hold integers."""

    def __init__(self, module, inputs):
        ops = Op(**module).regions[0][0]["ops"]
        self.symbols = {op.attributes["sym_name"]: op for op in ops}
        self.parameters = {
            name: Reference.holding(from_dense(op.attributes["init"]))
            for name, op in self.symbols.items()
            if op.name == "ballast.parameter"
        }
        # Maps each tag that is not empty to its parameters' values.
        self.tags = {}
        signature = self.symbols["main"].attributes["function_type"]
        types = re.match(r"\((.*?)\)", signature)[1].split(", ")
        self.arguments = [parse_input(*pair) for pair in zip(inputs, types, strict=True)]

    def call(self, name, arguments):
        return Frame(self).run(self.symbols[name].regions[0], arguments)

    def observe_parameters(self):
        return {f"parameter {name}": describe_value(ref) for name, ref in self.parameters.items()}

    def call_main(self):
        """One entry of an outcome, as paths.py describes it."""
        seen = {"result": self.call("main", self.arguments), "argument": self.arguments}
        return self.observe_parameters() | {
            f"{kind} {index}": describe_value(value)
            for kind, values in seen.items()
            for index, value in enumerate(values)
        }
