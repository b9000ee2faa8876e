"""Tensors and references, their types, and their literals."""

import math
from dataclasses import dataclass, replace

INTEGERS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
FLOATS = {"f8E4M3FN": 8, "f8E5M2": 8, "f16": 16, "bf16": 16, "f32": 32}
WIDTHS = INTEGERS | FLOATS | {"complex<f32>": 64}


@dataclass(frozen=True)
class Value:
    """With no name, it stands for its type and true shape."""

    element: str
    shape: tuple
    dynamic: tuple
    is_ref: bool = False
    name: str = ""
    # Whether a reference is known to name no element twice.
    distinct: bool = False

    @property
    def inner(self):
        sizes = ["?" if hidden else str(n) for n, hidden in self.dimensions]
        return "x".join([*sizes, self.element])

    @property
    def tensor(self):
        return f"tensor<{self.inner}>"

    @property
    def type(self):
        return f"!ballast.ref<{self.inner}>" if self.is_ref else self.tensor

    @property
    def dimensions(self):
        return list(zip(self.shape, self.dynamic, strict=True))

    @property
    def rank(self):
        return len(self.shape)

    @property
    def count(self):
        return math.prod(self.shape)

    @property
    def kind(self):
        return replace(self, name="", distinct=False)

    def but(self, **changes):
        return replace(self.kind, **changes)

    def sized(self, dimensions):
        return self.but(
            shape=tuple(n for n, _ in dimensions), dynamic=tuple(hidden for _, hidden in dimensions)
        )

    def permuted(self, order):
        return self.sized([self.dimensions[i] for i in order])

    def as_static(self):
        return self.but(dynamic=(False,) * self.rank)

    def as_tensor(self):
        return self.but(is_ref=False)

    def as_ref(self):
        return self.but(is_ref=True)


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.type for value in values)


def typed(values):
    """The operands of a terminator."""
    return f"{names(values)} : {types(values)}" if values else ""


def declared(values):
    """The arguments of a block."""
    return ", ".join(f"{value.name}: {value.type}" for value in values)


@dataclass(frozen=True)
class Index:
    name: str = ""
    type = "index"


@dataclass(frozen=True)
class Flag:
    name: str = ""
    type = "i1"


@dataclass(frozen=True)
class Scalar:
    """Stands in for a tensor in elementwise ops."""

    element: str
    name: str = ""

    @property
    def type(self):
        return self.element

    def but(self, **changes):
        return replace(self, **changes)


def signed(number, width):
    """The number that has the same low bits."""
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def nested(shape, element):
    return [nested(shape[1:], element) for _ in range(shape[0])] if shape else element()


def random_data(rng, kind, wide):
    """Nested lists, as `--input` takes them. `wide` integers use all their bytes."""

    def element():
        if kind.element == "i1":
            return rng.random() < 0.5
        if kind.element in INTEGERS:
            limit = 2 ** (INTEGERS[kind.element] - 1) if wide else 10
            return rng.randrange(1 - limit, limit)
        number = float(rng.randint(-8, 8))
        return number if kind.element in FLOATS else (number, float(rng.randint(-8, 8)))

    return nested(kind.shape, element)


def dense(data, kind):
    return f"dense<{str(data).lower() if kind.count else ''}>"
