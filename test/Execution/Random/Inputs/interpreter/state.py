"""The meaning of Ballast's ops."""

import math

import numpy as np

from .bits import box, fill_in, in_bounds, sliced_shape
from .machine import meaning
from .references import Reference


@meaning("ballast.get")
def get(frame, op):
    return frame.interpreter.parameters[op.attributes["parameter"]]


@meaning("ballast.var")
def var(frame, op, tensor):
    return Reference.holding(tensor)


@meaning("ballast.read")
def read(frame, op, ref):
    return ref.read()


@meaning("ballast.inplace")
def inplace(frame, op, ref, tensor):
    ref.write(tensor)


@meaning("ballast.swap")
def swap(frame, op, first, second):
    was_first, was_second = first.read(), second.read()
    first.write(was_second)
    second.write(was_first)


@meaning("ballast.dim")
def dim(frame, op, ref):
    return ref.shape[op.attributes["dimension"]]


@meaning("ballast.slice")
def slice_(frame, op, ref, *dynamic):
    subscripts, sizes = box(op, ref.shape, dynamic)
    return ref.view(ref.addresses[subscripts].reshape(*sliced_shape(op, sizes), ref.itemsize))


@meaning("ballast.reshape")
def reshape(frame, op, ref, *sizes):
    return ref.view(ref.addresses.reshape(*fill_in(op.shape, iter(sizes or [-1])), ref.itemsize))


@meaning("ballast.transpose")
def transpose(frame, op, ref):
    return ref.view(ref.addresses.transpose(*op.attributes["permutation"], len(ref.shape)))


@meaning("ballast.bitcast")
def bitcast(frame, op, ref):
    shape = (*ref.shape, ref.itemsize * 8 // op.width)[: len(op.shape)]
    return ref.view(ref.addresses.reshape(*shape, op.width // 8))


@meaning("ballast.rows")
def rows(frame, op, ref, indices):
    return ref.view(ref.addresses[in_bounds(indices, ref.shape[0])])


@meaning("ballast.strided")
def strided(frame, op, ref, *dynamic):
    numbers = iter(dynamic)
    (offset,), sizes, strides = (
        fill_in(op.attributes[f"static_{part}"], numbers) for part in ("offset", "sizes", "strides")
    )
    elements = [offset + np.dot(index, strides) for index in np.ndindex(*sizes)]
    flat = ref.addresses.reshape(math.prod(ref.shape), ref.itemsize)
    return ref.view(flat[in_bounds(elements, len(flat))].reshape(*sizes, ref.itemsize))


def covered(interpreter, tag):
    return interpreter.symbols[tag].attributes.get("covers", interpreter.parameters)


@meaning("ballast.backup")
def backup(frame, op):
    state, tag = frame.interpreter, op.attributes["tag"]
    state.tags[tag] = {name: state.parameters[name].read() for name in covered(state, tag)}


@meaning("ballast.restore")
def restore(frame, op):
    for name, tensor in frame.interpreter.tags[op.attributes["tag"]].items():
        frame.interpreter.parameters[name].write(tensor)


@meaning("ballast.copy")
def copy(frame, op):
    state, target = frame.interpreter, op.attributes["target"]
    source = state.tags[op.attributes["source"]]
    state.tags[target] = {name: source[name] for name in covered(state, target)}


@meaning("ballast.peek")
def peek(frame, op):
    return frame.interpreter.tags[op.attributes["tag"]][op.attributes["parameter"]]


@meaning("ballast.has_backup")
def has_backup(frame, op):
    return int(op.attributes["tag"] in frame.interpreter.tags)


@meaning("ballast.drop")
def drop(frame, op):
    frame.interpreter.tags.pop(op.attributes["tag"], None)
