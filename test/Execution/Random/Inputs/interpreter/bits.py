"""Types, and tensors as arrays of bits."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np


class ProgramError(Exception):
    """The program has to stop here, with an error that holds `words`."""

    def __init__(self, cause, words=""):
        super().__init__(cause)
        self.words = words


class Type(NamedTuple):
    # With None for a dynamic size.
    shape: tuple
    element: str
    width: int


@cache
def parse_type(text):
    pattern = r"(?:tensor<|vector<|!ballast.ref<)?([\d?x]*)(\w+).*"
    sizes, element = re.fullmatch(pattern, text).groups()
    width = 64 if element in ("index", "complex") else int(re.search(r"\d+", element)[0])
    shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
    return Type(shape, element, width)


def storage(width):
    return np.dtype(f"<u{max(width // 8, 1)}")


def wrap(number, width):
    return number & (2**width - 1)


def signed(number, width):
    return wrap(number + 2 ** (width - 1), width) - 2 ** (width - 1)


def to_scalar(number, type_):
    return (signed if type_.element == "index" else wrap)(number, type_.width)


def from_integers(numbers, width):
    return np.array(wrap(np.array(numbers, object), width), storage(width))


def from_dense(attribute):
    shape, _, width = parse_type(attribute["type"])
    return np.resize(np.frombuffer(bytes.fromhex(attribute["bytes"]), storage(width)), shape)


def describe(tensor):
    """As `describeBits` in Driver.cpp."""
    return "".join(f"{size}x" for size in tensor.shape) + tensor.tobytes().hex()


def fill_in(static, dynamic):
    """Puts the numbers of the iterator `dynamic` in the gaps of `static`."""
    return [next(dynamic) if number in (None, -(2**63)) else number for number in static]


def in_bounds(indices, extent):
    indices = np.asarray(indices, np.int64)
    if indices.size and not 0 <= indices.min() <= indices.max() < extent:
        raise ProgramError(f"{indices} is out of bounds for {extent}")
    return indices


def check_sizes(sizes, wanted):
    pairs = zip(sizes, wanted, strict=True)
    if len(sizes) != len(wanted) or any(other not in (None, size) for size, other in pairs):
        raise ProgramError(f"the sizes {sizes} are not {wanted}")


def box(op, shape, dynamic):
    """Subscripts for the elements that a slice op names, and its sizes."""
    numbers = iter(dynamic)
    offsets, sizes, strides = (
        fill_in(op.attributes[f"static_{part}"], numbers)
        for part in ("offsets", "sizes", "strides")
    )
    ranges = [
        in_bounds(offset + stride * np.arange(size), extent)
        for offset, size, stride, extent in zip(offsets, sizes, strides, shape, strict=True)
    ]
    return (*np.ix_(*ranges), ...), sizes


def sliced_shape(op, sizes):
    """Only static dimensions can be dropped, so the dynamic ones keep their order."""
    pairs = zip(sizes, op.attributes["static_sizes"], strict=True)
    return fill_in(op.shape, (size for size, static in pairs if static < 0))
