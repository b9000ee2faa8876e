"""The meaning of the ops of `tensor` and `linalg` that the generator uses."""

import re

import numpy as np

from .bits import (
    box,
    check_sizes,
    fill_in,
    from_integers,
    in_bounds,
    sliced_shape,
    storage,
    to_scalar,
)
from .machine import meaning


def position(tensor, index):
    return tuple(in_bounds(*pair) for pair in zip(index, tensor.shape, strict=True))


@meaning("tensor.cast")
def cast(frame, op, tensor):
    check_sizes(tensor.shape, op.shape)
    return tensor


@meaning("tensor.empty")
def empty(frame, op, *sizes):
    return np.ones(fill_in(op.shape, iter(sizes)), storage(op.width))


@meaning("tensor.splat")
def splat(frame, op, element, *sizes):
    return np.full(fill_in(op.shape, iter(sizes)), element, storage(op.width))


@meaning("tensor.from_elements")
def from_elements(frame, op, *elements):
    return from_integers(elements, op.width).reshape(op.shape)


@meaning("tensor.extract")
def extract(frame, op, tensor, *index):
    return to_scalar(int(tensor[position(tensor, index)]), op.type)


@meaning("tensor.insert")
def insert(frame, op, element, tensor, *index):
    result = tensor.copy()
    result[position(tensor, index)] = element
    return result


@meaning("tensor.extract_slice")
def extract_slice(frame, op, tensor, *dynamic):
    subscripts, sizes = box(op, tensor.shape, dynamic)
    return tensor[subscripts].reshape(sliced_shape(op, sizes))


@meaning("tensor.insert_slice")
def insert_slice(frame, op, part, tensor, *dynamic):
    subscripts, sizes = box(op, tensor.shape, dynamic)
    check_sizes([n for n in part.shape if n != 1], [n for n in sizes if n != 1])
    result = tensor.copy()
    result[subscripts] = part.reshape(sizes)
    return result


@meaning("linalg.fill")
def fill(frame, op, element, tensor):
    return np.full_like(tensor, element)


@meaning("linalg.matmul")
def matmul(frame, op, left, right, tensor):
    check_sizes((*left.shape, *right.shape[1:]), (len(tensor), len(right), tensor.shape[1]))
    return tensor + left @ right


def run_loops(frame, op, ins, outs, maps):
    """`maps` has, for each operand, the loop of each of its dimensions."""
    results, extents = [tensor.copy() for tensor in outs], {}
    operands = list(zip([*ins, *results], maps, strict=True))
    for tensor, loops in operands:
        pairs = zip(loops, tensor.shape, strict=True)
        check_sizes(tensor.shape, [extents.setdefault(*pair) for pair in pairs])
    for point in np.ndindex(*(extents[loop] for loop in sorted(extents))):
        places = [(tensor, tuple(point[loop] for loop in loops)) for tensor, loops in operands]
        yielded = frame.run(op.regions[0], [int(tensor[index]) for tensor, index in places])
        for (result, index), element in zip(places[len(ins) :], yielded, strict=True):
            result[index] = element
    return results


@meaning("linalg.generic", "linalg.elementwise")
def generic(frame, op, *operands):
    maps = [
        [int(loop) for loop in re.findall(r"d(\d+)", text.partition("->")[2])]
        for text in op.attributes["indexing_maps"]
    ]
    return run_loops(frame, op, *op.split(operands), maps)


@meaning("linalg.map")
def map_(frame, op, *operands):
    *ins, init = operands
    return run_loops(frame, op, ins, [init], [range(init.ndim)] * len(operands))


@meaning("linalg.reduce")
def reduce(frame, op, tensor, init):
    loops = range(tensor.ndim)
    kept = [loop for loop in loops if loop not in op.attributes["dimensions"]]
    return run_loops(frame, op, [tensor], [init], [loops, kept])
