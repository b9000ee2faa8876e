"""The meaning of the ops of `arith` that the generator uses."""

import operator

import numpy as np

from .bits import (
    ProgramError,
    check_sizes,
    from_dense,
    parse_type,
    signed,
    storage,
    to_scalar,
    wrap,
)
from .floats import FORMATS, NEAREST_EVEN
from .machine import meaning

# Those from 2 to 5 are signed.
PREDICATES = [operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2]
BINARY = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.xori": operator.xor,
    "arith.shrui": operator.rshift,
}


def divide_toward_zero(left, right):
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def divide_upward(left, right):
    return -(-left // right)


DIVISIONS = {
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.ceildivui": divide_upward,
    "arith.divsi": divide_toward_zero,
    "arith.remsi": lambda left, right: left - right * divide_toward_zero(left, right),
    "arith.ceildivsi": divide_upward,
    "arith.floordivsi": operator.floordiv,
}


def elementwise(*names):
    """Registers a function of the op, the operands' type, and the bits of one element of each."""

    def register(function):
        @meaning(*names)
        def run(frame, op, *operands):
            source = parse_type(op.operand_types[0])
            if isinstance(operands[0], int):
                bits = [wrap(each, source.width) for each in operands]
                return to_scalar(function(op, source, *bits), op.type)
            shape = operands[0].shape
            for each in operands:
                check_sizes(each.shape, shape)
            points = zip(*(each.ravel().tolist() for each in operands), strict=True)
            results = [wrap(function(op, source, *bits), op.width) for bits in points]
            return np.array(results, storage(op.width)).reshape(shape)

        return function

    return register


@meaning("arith.constant")
def constant(frame, op):
    value = op.attributes["value"]
    return from_dense(value) if isinstance(value, dict) else to_scalar(value, op.type)


@meaning("arith.select")
def select(frame, op, condition, first, second):
    return first if condition else second


@elementwise(*BINARY)
def binary(op, source, left, right):
    return BINARY[op.name](left, right)


@elementwise(*DIVISIONS)
def divide(op, source, left, right):
    if right == 0:
        raise ProgramError(f"{op.name} by zero")
    if op.name.endswith("si"):
        left, right = signed(left, source.width), signed(right, source.width)
    return DIVISIONS[op.name](left, right)


@elementwise("arith.cmpi")
def compare(op, source, left, right):
    predicate = op.attributes["predicate"]
    if 2 <= predicate <= 5:
        left, right = signed(left, source.width), signed(right, source.width)
    return int(PREDICATES[predicate](left, right))


@elementwise("arith.bitcast", "arith.trunci", "arith.extui", "arith.index_castui")
def same_bits(op, source, bits):
    return bits


@elementwise("arith.extsi", "arith.index_cast")
def same_number(op, source, bits):
    return signed(bits, source.width)


@elementwise("arith.sitofp", "arith.uitofp")
def to_float(op, source, bits):
    number = signed(bits, source.width) if op.name == "arith.sitofp" else bits
    return FORMATS[op.type.element].encode(number < 0, abs(number))


@elementwise("arith.truncf", "arith.extf")
def convert_float(op, source, bits):
    mode = op.attributes.get("roundingmode", NEAREST_EVEN)
    return FORMATS[op.type.element].encode(*FORMATS[source.element].decode(bits), mode)
