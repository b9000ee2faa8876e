"""Prints a program of nearly equal updates, with all that may keep them from becoming a loop.

Usage: random_repeats.py SEED ROUNDS. Each round applies one random recipe to many parameters.
Some updates share a parameter or differ in a constant, their ops are interleaved at random, and
other ops come between them. `@main` returns every parameter, and what was observed on the way.
"""

import random
import sys

SHAPES = ["4", "2x2", "3"]
PER_SHAPE = 14
rng = random.Random(int(sys.argv[1]))
observed = []
names = (f"%v{number}" for number in range(10**9))


def emit(lines, text):
    name = next(names)
    lines.append(f"{name} = {text}")
    return name


def get(lines, shape, number):
    return emit(lines, f"ballast.get @p{shape}_{number} : !ballast.ref<{shape}xf32>")


def read(lines, ref, shape):
    return emit(lines, f"ballast.read {ref} : tensor<{shape}xf32>")


def broadcast(lines, number, shape):
    tensor, dims = f"tensor<{shape}xf32>", list(range(shape.count("x") + 1))
    empty = emit(lines, f"tensor.empty() : {tensor}")
    operands = f"ins({number} : tensor<f32>) outs({empty} : {tensor})"
    return emit(lines, f"linalg.broadcast {operands} dimensions = {dims}")


def share(lines, value, tensor):
    """Gives `value` as many uses as it would have in a large program."""
    for _ in range(8):
        emit(lines, f"arith.negf {value} : {tensor}")


def write_update(recipe, shape, numbers, shared, scale):
    """Returns the lines of one update, and the number that it gives to a sum, if any."""
    steps, lines, tensor = random.Random(recipe), [], f"tensor<{shape}xf32>"
    refs = [get(lines, shape, number) for number in numbers]
    factor = 0.5 if rng.random() < 0.95 else 0.25
    values = [read(lines, ref, shape) for ref in refs]
    others = [emit(lines, f"arith.constant dense<{factor}> : {tensor}"), shared]
    others.append(broadcast(lines, scale, shape) if steps.random() < 0.3 else shared)
    for _ in range(steps.randint(1, 4)):
        op = steps.choice(["addf", "subf"])
        mixed = emit(lines, f"arith.{op} {values[-1]}, {steps.choice(values + others)} : {tensor}")
        values.append(emit(lines, f"arith.mulf {mixed}, {others[0]} : {tensor}"))
        ref, action = steps.choice(refs), steps.random()
        write = f"ballast.inplace {ref} = {steps.choice([*values, values[-1]])} : {tensor}"
        if action < 0.5:
            lines.append(write)
        elif action < 0.65:
            lines.append(f"scf.if %{steps.choice(['yes', 'no'])} {{ {write} }}")
        elif action < 0.75 and shape == "2x2":
            kind = "!ballast.ref<2x2xf32>"
            view = emit(lines, f"ballast.transpose {ref} [1, 0] : {kind} to {kind}")
            lines.append(write.replace(f"{ref} =", f"{view} ="))
        if steps.random() < 0.3:
            values.append(read(lines, steps.choice(refs), shape))
    if rng.random() < 0.03:
        observed.append((values[-1], tensor))
    if steps.random() < 0.5:
        lines.append(f"ballast.inplace {refs[0]} = {values[-1]} : {tensor}")
        return lines, None
    start = emit(lines, "arith.constant dense<0.0> : tensor<f32>")
    number = emit(
        lines,
        f"linalg.reduce {{ arith.addf }} ins({values[-1]} : {tensor}) outs({start} : tensor<f32>) "
        f"dimensions = {list(range(shape.count('x') + 1))}",
    )
    if steps.random() < 0.5:
        number = emit(lines, f"math.absf {number} : tensor<f32>")
    return lines, number


def write_interruption(lines):
    shape = rng.choice(SHAPES)
    ref, tensor = get(lines, shape, rng.randrange(PER_SHAPE)), f"tensor<{shape}xf32>"
    action = rng.choice(["read", "read", "write", "backup", "restore"])
    if action == "read":
        observed.append((read(lines, ref, shape), tensor))
    elif action == "write":
        value = emit(lines, f"arith.constant dense<{rng.randint(1, 9)}.1> : {tensor}")
        lines.append(f"ballast.inplace {ref} = {value} : {tensor}")
    else:
        lines.append(f"ballast.{action} @t")


def write_round(lines, scale):
    """Returns the sum of the round's numbers, made small, or else `scale`."""
    recipe, width, updates = rng.random(), rng.randint(1, 3), []
    share(lines, scale, "tensor<f32>")
    for shape in rng.sample(SHAPES, rng.randint(1, 3)):
        source = rng.random()
        if source < 0.3:
            shared = read(lines, get(lines, shape, rng.randrange(PER_SHAPE)), shape)
        elif source < 0.6:
            shared = broadcast(lines, scale, shape)
        else:
            shared = emit(lines, f"arith.constant dense<1.3> : tensor<{shape}xf32>")
        share(lines, shared, f"tensor<{shape}xf32>")
        order = rng.sample(range(PER_SHAPE), PER_SHAPE)
        order = [rng.randrange(PER_SHAPE) if rng.random() < 0.05 else each for each in order]
        for first in range(0, PER_SHAPE - width + 1, width):
            updates.append(write_update(recipe, shape, order[first : first + width], shared, scale))
    rng.shuffle(updates)

    total, overlap, noise = scale, rng.choice([1, 1, 3, 99]), rng.choice([0, 0, 0.01])
    while updates:
        position = rng.randrange(min(overlap, len(updates)))
        rest, number = updates[position]
        lines.append(rest.pop(0))
        if rng.random() < noise:
            write_interruption(lines)
        if rest:
            continue
        del updates[position]
        if number:
            op = "addf" if rng.random() < 0.9 else "subf"
            total = emit(lines, f"arith.{op} {total}, {number} : tensor<f32>")
            if rng.random() < 0.01:
                observed.append((total, "tensor<f32>"))
    observed.append((total, "tensor<f32>"))
    small = emit(lines, "arith.constant dense<0.01> : tensor<f32>")
    return emit(lines, f"arith.mulf {total}, {small} : tensor<f32>")


def main():
    print("ballast.tag @t")
    for shape in SHAPES:
        for number in range(PER_SHAPE):
            values = [round(rng.uniform(-9, 9), 3) for _ in range(3 if shape == "3" else 4)]
            nested = [values[:2], values[2:]] if shape == "2x2" else values
            print(f"ballast.parameter @p{shape}_{number} : tensor<{shape}xf32> = dense<{nested}>")
    lines = ["ballast.backup @t"]
    scale = emit(lines, "arith.constant dense<0.7> : tensor<f32>")
    for _ in range(int(sys.argv[2])):
        scale = write_round(lines, scale)
    for shape in SHAPES:
        for number in range(PER_SHAPE):
            observed.append((read(lines, get(lines, shape, number), shape), f"tensor<{shape}xf32>"))
    values, types = (", ".join(column) for column in zip(*observed, strict=True))
    print(f"func.func @main(%yes: i1, %no: i1) -> ({types}) {{", *lines, sep="\n")
    print(f"return {values} : {types}\n}}")


main()
