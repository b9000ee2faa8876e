"""Chains of casts, on tensors and on scalars.

What a chain passes through stays out of scope, as other statements take no `index` or `f64`.
"""

from .compute import bitcast, elementwise
from .values import FLOATS, INTEGERS, Scalar, nested, signed

# The bits of the exponent and of the fraction.
FORMATS = {"f64": (11, 52), "f32": (8, 23), "f16": (5, 10), "bf16": (8, 7)}
ROUNDINGS = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
# A product with it has high bits that depend on every bit of the other factor.
MIXER = 0x9E3779B97F4A7C15


def width(element):
    return 1 + sum(FORMATS[element]) if element in FORMATS else INTEGERS.get(element, 64)


def literal(b, like, draw):
    """A constant with the type of `like`, and bits from `draw`."""

    def number():
        return signed(draw(), width(like.element))

    if isinstance(like, Scalar):
        return like.but(name=b.emit(f"arith.constant {number()} : {like.type}"))
    static = like.as_static()
    name = b.emit(f"arith.constant dense<{nested(like.shape, number)}> : {static.type}")
    if static.type != like.type:
        name = b.emit(f"tensor.cast {name} : {static.type} to {like.type}")
    return like.but(name=name)


def with_number(b, op, value, number):
    other = literal(b, value, lambda: number)
    return value.but(name=b.emit(f"arith.{op} {value.name}, {other.name} : {value.type}"))


def convert(b, op, value, element, rounding=""):
    kind = value.but(element=element)
    operand = f"{value.name} {rounding}".strip()
    return kind.but(name=b.emit(f"arith.{op} {operand} : {value.type} to {kind.type}"))


def resize(b, value, element, extension=None):
    """To another integer type or `index`. `extension` is "si" or "ui", or else either."""
    extension = extension or b.rng.choice(["si", "ui"])
    if value.element == element:
        return value
    if "index" in (value.element, element):
        return convert(b, "index_cast" if extension == "si" else "index_castui", value, element)
    widens = width(element) > width(value.element)
    return convert(b, f"ext{extension}" if widens else "trunci", value, element)


def condense(b, value, element):
    """Resizes `value` so that, mostly, a change to any of its bits shows."""
    if width(value.element) > width(element) and b.chance(0.8):
        mixed = with_number(b, "muli", resize(b, value, "i64"), MIXER)
        value = with_number(b, "shrui", mixed, 64 - width(element))
    return resize(b, value, element)


def spread(b, value):
    """An `i64` that uses all its bits."""
    if b.chance(0.15):
        return literal(b, value.but(element="i64"), lambda: b.rng.getrandbits(64))
    return with_number(b, "muli", resize(b, value, "i64"), b.rng.getrandbits(64) | 1)


def on_integers(chain):
    """An operator, from a function that takes an integer tensor or scalar and gives any other."""

    def operator(b, old):
        if old.element in FLOATS:
            return bitcast(b, operator(b, bitcast(b, old, f"i{FLOATS[old.element]}")), old.element)
        if old.element not in INTEGERS or old.element == "i1" or not old.count:
            return elementwise(b, old)
        first = old if b.chance(0.5) else Scalar(old.element, b.extract(old))
        last = condense(b, chain(b, first), old.element)
        text = f"arith.addi {first.name}, {last.name} : {first.type}"
        if first is not old:
            text = f"tensor.insert {b.emit(text)} into {old.name}[{b.position(old)}] : {old.type}"
        return b.define(old.kind, text)

    return operator


@on_integers
def integer_casts(b, value):
    value, narrow = spread(b, value), ["i1", "i8", "i8", "i16", "i32", "i32"]
    if b.chance(0.5):
        wide, extension = b.rng.choice(["index", "index", "i64"]), b.rng.choice(["si", "ui", None])
        for element in wide, b.rng.choice(narrow), wide:
            value = resize(b, value, element, extension)
        return value
    for _ in range(b.rng.randint(2, 4)):
        value = resize(b, value, b.rng.choice([*narrow, "i64", "index", "index"]))
    return value


def hard_to_round(rng, source, target):
    """The bits of a float near a tie, near the ends of the target's range, or both. Never NaN."""
    (exponent_bits, fraction_bits), (target_bits, kept_bits) = FORMATS[source], FORMATS[target]
    bias, largest = 2 ** (exponent_bits - 1) - 1, 2 ** (target_bits - 1) - 1
    subnormal = -largest - rng.randrange(kept_bits + 3)
    power = rng.choice([0, 0, rng.randint(-9, 9), largest, largest + 1, subnormal, -bias, bias + 1])
    exponent = max(bias + power, 0)
    lost_bits = min(fraction_bits - kept_bits + max(1 - largest - power, 0), fraction_bits)
    half = 1 << (lost_bits - 1)
    lost = rng.choice([0, 1, half - 1, half, half, half + 1, rng.randrange(2 * half)])
    kept = rng.choice([0, -1, rng.getrandbits(64), rng.getrandbits(64)])
    fraction = (kept << lost_bits | lost) % 2**fraction_bits if power <= bias else 0
    return (rng.getrandbits(1) << exponent_bits | exponent) << fraction_bits | fraction


def float_source(b, value, source, target):
    if b.chance(0.2):
        # Small enough for f16, or just past a tie that a first rounding to f32 would land on.
        tie = 2**40 + 2 ** (39 - FORMATS[target][1])
        low = with_number(b, "andi", spread(b, value), b.rng.choice([0xFFFF, 3]))
        number = with_number(b, "addi", low, b.rng.choice([0, tie, -tie]))
        return convert(b, b.rng.choice(["sitofp", "uitofp"]), number, source)
    kind = value.but(element=f"i{width(source)}")
    bits = literal(b, kind, lambda: hard_to_round(b.rng, source, target))
    if b.chance(0.85):
        other = literal(b, kind, lambda: hard_to_round(b.rng, source, target))
        text = f"arith.select {b.condition()}, {bits.name}, {other.name} : {kind.type}"
        bits = kind.but(name=b.emit(text))
    return convert(b, "bitcast", bits, source)


def float_chain(b, value, roundings):
    def other_than(element):
        return b.rng.choice([each for each in FORMATS if width(each) != width(element)])

    source = b.rng.choice(["f64", "f32"])
    target = b.rng.choice([each for each in FORMATS if width(each) < width(source)])
    value = float_source(b, value, source, target)
    for _ in range(b.rng.choice([1, 1, 2, 3])):
        if width(target) > width(value.element):
            value = convert(b, "extf", value, target)
        else:
            value = convert(b, "truncf", value, target, b.rng.choice(roundings))
        target = other_than(target)
    return convert(b, "bitcast", value, f"i{width(value.element)}")


@on_integers
def float_casts(b, value):
    return float_chain(b, value, [""])


@on_integers
def rounded_casts(b, value):
    return float_chain(b, value, ROUNDINGS)
