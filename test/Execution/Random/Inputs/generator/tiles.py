"""Loops over tiles, with several outputs.

An iteration reads and writes only its own tile of each output, so no order of iterations differs.
It may read any part of an output's first value, as upstream's tiling does.
"""

from dataclasses import dataclass

from .accesses import observe, read, ref_like, write
from .compute import arithmetic
from .inits import elementwise_text, map_text
from .regions import arrow, bound, pick_rows
from .values import INTEGERS, Index, typed
from .views import brackets


@dataclass(frozen=True)
class Axis:
    """A loop along one dimension, whose tiles start at `first`."""

    extent: int
    first: int
    size: int
    trips: int
    # Whether the loop counts tiles from 0, and not elements.
    is_normalized: bool
    counter: Index

    @property
    def is_uneven(self):
        return self.first + self.trips * self.size > self.extent

    @property
    def range(self):
        if self.is_normalized:
            return 0, self.trips, 1
        return self.first, min(self.first + self.trips * self.size, self.extent), self.size


def choose_axis(b, extent):
    first = b.rng.randrange(extent) if b.chance(0.2) else 0
    size = b.rng.choice([1, 1, 2, 2, 3, extent])
    size = min(size, extent - first + b.chance(0.2))
    most = -((first - extent) // size)
    trips = b.rng.choice([*[most] * 6, 1, 1, 0])
    # A static size beyond the extent would not verify, even in a loop that never runs.
    size = size if trips else min(size, extent)
    return Axis(extent, first, size, trips, b.chance(0.5), Index(b.fresh()))


def start_of(b, axis):
    counter = axis.counter.name
    if not axis.is_normalized or (axis.first, axis.size) == (0, 1):
        return counter
    if b.chance(0.3) and not axis.first:
        return b.emit(f"arith.muli {counter}, {b.constant(axis.size)} : index")
    return b.emit(f"affine.apply affine_map<(d0) -> (d0 * {axis.size} + {axis.first})>({counter})")


def tile_box(b, whole, axes):
    """The kind of an iteration's tile, and its box. An uneven tile has no one true shape."""
    offsets, sizes, dimensions = [], [], []
    for axis in axes:
        offsets.append(start_of(b, axis))
        hidden = axis.is_uneven or b.hides()
        if axis.is_uneven:
            rest = f"affine_map<(d0) -> ({axis.extent} - d0, {axis.size})>"
            sizes.append(b.emit(f"affine.min {rest}({offsets[-1]})"))
        else:
            sizes.append(b.size(axis.size, hidden))
        if hidden or axis.size > 1 or b.chance(0.7):
            dimensions.append((axis.size, hidden))
    others = whole.dimensions[len(axes) :]
    offsets += ["0"] * len(others)
    sizes += [b.size(*dimension) for dimension in others]
    return whole.sized(dimensions + others), brackets(offsets, sizes, ["1"] * whole.rank)


def new_tile(b, tiles, is_uneven):
    old, other = b.rng.choice(tiles), b.rng.choice(tiles)
    if not is_uneven and b.chance(0.4):
        return b.rng.choice(b.program.operators)(b, old)
    if old.element not in INTEGERS or old.element == "i1":
        return old
    texts = [
        lambda: arithmetic(b, old.name, other.name, old.type),
        lambda: map_text(b, [other], old),
        lambda: elementwise_text(b, [old, other], b.rng.choice(tiles)),
    ]
    return old.but(name=b.emit(b.rng.choices(texts, [3, 1, 1])[0]()))


def choose_insertions(b, axes, outputs, others):
    """Computes an iteration's tiles. Gives each insertion's output, and its text around that."""
    whole, is_uneven = outputs[0], any(axis.is_uneven for axis in axes)
    kind, where = tile_box(b, whole, axes)
    sources = [each for each in outputs if b.chance(0.75)] + others or outputs
    texts = [f"tensor.extract_slice {s.name}{where} : {s.type} to {kind.type}" for s in sources]
    tiles = [kind.but(name=b.emit(text)) for text in texts]
    if not is_uneven:
        b.show(tiles)
    for _ in range(b.rng.randint(1, len(outputs))):
        tiles.append(new_tile(b, tiles, is_uneven))
    chosen = [(n, b.pick(tiles)) for n in range(len(outputs)) if b.chance(0.95)]
    # Two different tiles in one place would land in an unspecified order.
    chosen += [each for each in chosen if b.chance(0.1)]
    b.rng.shuffle(chosen)
    return [
        (n, f"{tile.name} into", f"{where} : {kind.type} into {whole.type}") for n, tile in chosen
    ]


def forall(b, axes, inits, others):
    outputs = b.name([init.kind for init in inits])
    firsts, lasts, steps = (
        ", ".join(b.size(number, b.chance(odds)) for number in numbers)
        for numbers, odds in zip(
            zip(*(axis.range for axis in axes), strict=True), (0.1, 0.3, 0.1), strict=True
        )
    )
    bounds = f"= ({firsts}) to ({lasts}) step ({steps})"
    counters = [axis.counter for axis in axes]
    shared = f"shared_outs({bound(outputs, inits)}) {arrow(outputs)}"
    header = f"scf.forall ({', '.join(each.name for each in counters)}) {bounds} {shared}{{"
    with b.op([init.kind for init in inits], header) as results, b.region(counters):
        insertions = choose_insertions(b, axes, outputs, others)
        b.line("scf.forall.in_parallel {")
        with b.region():
            for number, tile, where in insertions:
                b.line(f"tensor.parallel_insert_slice {tile} {outputs[number].name}{where}")
    return results


def nested_for(b, axes, inits, others, depth=0):
    axis, outputs = axes[depth], b.name([init.kind for init in inits])
    first, last, step = axis.range
    bounds = f"{b.constant(first)} to {b.rng.choice([b.constant, b.hidden])(last)}"
    signature = f"iter_args({bound(outputs, inits)}) {arrow(outputs)}"
    header = f"scf.for {axis.counter.name} = {bounds} step {b.constant(step)} {signature}{{"
    kinds = [init.kind for init in inits]
    with b.op(kinds, header) as results, b.region([axis.counter], axis.trips):
        if depth + 1 < len(axes):
            outputs = nested_for(b, axes, outputs, others, depth + 1)
        else:
            for number, tile, where in choose_insertions(b, axes, outputs, others):
                name = b.emit(f"tensor.insert_slice {tile} {outputs[number].name}{where}")
                outputs[number] = outputs[number].but(name=name)
        b.line(f"scf.yield {typed(outputs)}")
    return results


def sliding_window(b, ref):
    """A loop that reads rows of a first value near those that it writes, behind them or ahead."""
    init, extent = read(b, ref), ref.shape[0]
    size = b.rng.randint(1, min(extent, 2))
    pitch = b.rng.choice([-2, -1, 1, 1, 2])
    trips = b.rng.randint(1, (extent - size) // abs(pitch) + 1)
    travel = pitch * (trips - 1)
    starts = range(max(0, -travel), extent - size - max(0, travel) + 1)
    kind = init.sized([(size, False), *init.dimensions[1:]])
    counter, (output,) = Index(b.fresh()), b.name([init.kind])

    def window():
        along = f"affine_map<(d0) -> (d0 * {pitch} + {b.rng.choice(starts)})>"
        offsets = [b.emit(f"affine.apply {along}({counter.name})"), *["0"] * (init.rank - 1)]
        return brackets(offsets, [b.size(*each) for each in kind.dimensions], ["1"] * init.rank)

    bounds = f"{b.constant(0)} to {b.constant(trips)} step {b.constant(1)}"
    header = f"scf.for {counter.name} = {bounds} iter_args({bound([output], [init])})"
    with b.op([init.kind], f"{header} {arrow([output])}{{") as results, b.region([counter], trips):
        old = b.emit(f"tensor.extract_slice {init.name}{window()} : {init.type} to {kind.type}")
        new = new_tile(b, [kind.but(name=old)], is_uneven=True)
        where = f"{output.name}{window()} : {kind.type} into {init.type}"
        b.line(f"scf.yield {b.emit(f'tensor.insert_slice {new.name} into {where}')} : {init.type}")
    write(b, ref, results[0])


def tiled_loop(b):
    if not (ref := pick_rows(b)):
        return
    if b.chance(0.25):
        sliding_window(b, ref)
        return
    refs = [ref, *(ref_like(b, ref, unlike=ref) for _ in range(b.rng.choice([0, 1, 1, 1, 2])))]
    inits = [read(b, each) if b.chance(0.75) else b.tensor_like(each) for each in refs]
    # These may be the outputs' first values, which the loop must then leave as they are.
    others = [b.tensor_like(ref) for _ in range(b.rng.randint(0, 1))]
    axes = [choose_axis(b, extent) for extent in ref.shape[: b.rng.randint(1, 2)]]
    others += [init for init in inits if b.chance(0.4)]
    results = b.rng.choice([forall, forall, nested_for])(b, axes, inits, others)
    if b.chance(0.2):
        b.rng.shuffle(refs)
    for each, result in zip(refs, results, strict=True):
        if b.chance(0.75):
            write(b, each, result)
        else:
            observe(b, result)
