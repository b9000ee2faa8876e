"""Shards the parameters of a generated program at random."""

import random
import re

# With the same number of ranks, so that parameters may be on different ones.
GRIDS = [[(2,), (2, 1)], [(3,), (1, 3)], [(4,), (2, 2)]]


def shard(program):
    """The number of ranks, and the program's new text."""
    rng = random.Random(f"shard {program.seed}")
    grids = rng.choice(GRIDS)
    text = program.text
    for parameter in program.parameters:
        if any(parameter.dynamic):
            continue
        choices = ["replicate", *[f"split({dim})" for dim in range(parameter.rank)] * 3]
        # Sums of floats would round differently.
        choices += ["partial"] * (parameter.element in ("i8", "i16", "i32", "i64"))
        number = rng.choice([0, 1, 1])
        placements = ", ".join(rng.choice(choices) for _ in grids[number])
        attribute = f"sharding = #ballast.sharding<@grid{number}, [{placements}]>"
        declaration = rf"ballast\.parameter @{parameter.name} .*"
        text = re.sub(declaration, rf"\g<0> attributes {{{attribute}}}", text)
    for number, shape in enumerate(grids):
        text += f"shard.grid @grid{number}(shape = {'x'.join(map(str, shape))})\n"
    return grids[0][0], text


def is_rightly_refused(program, fault):
    """Ranks cannot choose between references to parts if those do not resolve."""
    may_stay = not program.resolves or program.recurses
    return may_stay and "a reference to a sharded parameter stays in memory" in str(fault)
