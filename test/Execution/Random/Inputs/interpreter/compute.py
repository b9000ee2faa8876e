"""The meaning of the ops of `arith`, `tensor` and `linalg` that the generator uses."""

import operator
import re

import numpy as np

from .bits import box, fill_in, from_dense, from_integers, sliced_shape, storage, wrap
from .machine import meaning

BINARY = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.xori": operator.xor,
    "arith.remui": operator.mod,
}
PREDICATES = {0: operator.eq, 1: operator.ne, 2: operator.lt, 6: operator.lt}


@meaning("arith.constant")
def constant(frame, op):
    value = op.attributes["value"]
    return from_dense(value) if isinstance(value, dict) else value


@meaning(*BINARY)
def binary(frame, op, left, right):
    if op.types == ["index"]:
        return BINARY[op.name](left, right)
    if isinstance(left, int):
        return wrap(BINARY[op.name](left, right), op.width)
    return wrap(BINARY[op.name](left.ravel(), right.ravel()), op.width).reshape(left.shape)


@meaning("arith.cmpi")
def compare(frame, op, left, right):
    return int(PREDICATES[op.attributes["predicate"]](left, right))


@meaning("arith.select")
def select(frame, op, condition, first, second):
    return first if condition else second


@meaning("arith.trunci", "arith.index_cast")
def truncate(frame, op, number):
    return wrap(number, op.width)


@meaning("arith.bitcast", "tensor.cast")
def same_bits(frame, op, tensor):
    return tensor


@meaning("tensor.empty")
def empty(frame, op, *sizes):
    return np.ones(fill_in(op.shape, iter(sizes)), storage(op.width))


@meaning("tensor.from_elements")
def from_elements(frame, op, *elements):
    return from_integers(elements, op.width)


@meaning("tensor.extract")
def extract(frame, op, tensor, *index):
    return int(tensor[index])


@meaning("tensor.insert")
def insert(frame, op, element, tensor, *index):
    result = tensor.copy()
    result[index] = element
    return result


@meaning("tensor.extract_slice")
def extract_slice(frame, op, tensor, *dynamic):
    subscripts, sizes = box(op, tensor.shape, dynamic)
    return tensor[subscripts].reshape(sliced_shape(op, sizes))


@meaning("tensor.insert_slice")
def insert_slice(frame, op, part, tensor, *dynamic):
    subscripts, sizes = box(op, tensor.shape, dynamic)
    result = tensor.copy()
    result[subscripts] = part.reshape(sizes)
    return result


@meaning("linalg.fill")
def fill(frame, op, element, tensor):
    return np.full_like(tensor, element)


@meaning("linalg.matmul")
def matmul(frame, op, left, right, tensor):
    return tensor + left @ right


@meaning("linalg.generic")
def generic(frame, op, *operands):
    """Every loop is parallel, and each result has the identity map."""
    ins, outs = op.split(operands)
    results = [tensor.copy() for tensor in outs]
    maps = [
        [int(loop) for loop in re.findall(r"d(\d+)", text.partition("->")[2])]
        for text in op.attributes["indexing_maps"]
    ]
    for point in np.ndindex(outs[0].shape):
        pairs = zip(ins + outs, maps, strict=True)
        scalars = [int(tensor[tuple(point[loop] for loop in loops)]) for tensor, loops in pairs]
        for result, element in zip(results, frame.run(op.regions[0], scalars), strict=True):
            result[point] = element
    return results
