"""Graphs of `cf` blocks, with loops that may be irreducible, and several exits."""

from dataclasses import replace

from .accesses import carried, like, observe_some
from .regions import alternatives, arrow
from .values import Index, declared, typed

MAX_BACKWARD_JUMPS = 2


def choose_edges(b):
    """Each block's forward successors, and its backward one or None.

    Blocks are in an order in which each can be reached going forward. Exits come last.
    """
    inner = b.rng.randint(2, 4 if b.program.budget > 30 else 2)
    count = inner + b.rng.choice([1, 1, 2])
    forward = [[] for _ in range(count)]
    for block in range(1, count):
        forward[b.rng.randrange(min(block, inner))].append(block)
    for block in range(inner):
        while not forward[block] or (len(forward[block]) < 3 and b.chance(0.35)):
            forward[block].append(b.rng.randrange(block + 1, count))
        b.rng.shuffle(forward[block])
    loops = b.chance(0.6)
    backward = [
        b.rng.randint(1, block) if loops and 0 < block < inner and b.chance(0.6) else None
        for block in range(count)
    ]
    return forward, backward


def immediate_dominator(block, successors):
    def is_reached_without(removed):
        seen, pending = {removed}, [0]
        while pending:
            if (at := pending.pop()) not in seen:
                seen.add(at)
                pending += successors[at]
        return block in seen

    return max(other for other in range(block) if not is_reached_without(other))


def branch(b, targets, again):
    """Takes the first target if and only if `again`, where that is given."""
    if len(targets) == 1:
        b.line(f"cf.br {targets[0]}")
    elif len(targets) == 2 and b.chance(0.2 if b.has("wide switches") else 0.8):
        b.line(f"cf.cond_br {again or b.condition()}, {', '.join(targets)}")
    else:
        choice = b.below(len(targets) - bool(again))
        if again:
            choice = b.emit(f"arith.select {again}, {b.constant(9)}, {choice} : index")
        if b.has("wide switches"):
            width = b.rng.choice([8, 16, 32, 64, 64, 64])
            key, cases = b.switch_key(choice, len(targets) - 1, width)
        else:
            width, cases = 32, range(len(targets) - 1)
            key = b.emit(f"arith.index_cast {choice} : index to i32")
        listed = "".join(f", {c}: {target}" for c, target in zip(cases, targets[1:], strict=True))
        b.line(f"cf.switch {key} : i{width}, [default: {targets[0]}{listed}]")


def graph(b, leave):
    """Ends the current block, and calls `leave` for the terminator of each exit."""
    forward, backward = choose_edges(b)
    successors = [[*f, back] if back else f for f, back in zip(forward, backward, strict=True)]
    # Where there are loops, each block's first argument counts the backward jumps so far.
    counters = [Index()] * any(backward)
    labels = [b.fresh("^b") for _ in forward]
    kinds = [carried(b) if block and b.chance(0.6) else [] for block in range(len(forward))]
    jumps, ends = [Index("%zero")] * len(counters), []
    b.scope = replace(b.scope, trips=b.scope.trips * (1 + MAX_BACKWARD_JUMPS * any(backward)))

    def target(block, counted):
        operands = typed([*counted, *like(b, kinds[block])])
        return f"{labels[block]}({operands})" if operands else labels[block]

    for block, back in enumerate(backward):
        if block:
            b.scope = ends[immediate_dominator(block, successors)]
            jumps, arguments = b.name(counters), b.name(kinds[block])
            listed = declared([*jumps, *arguments])
            b.line(f"{labels[block]}({listed}):" if listed else f"{labels[block]}:")
            b.show([*jumps, *arguments])
            observe_some(b, arguments)
            b.block(0, 2)
        targets, again = [target(each, jumps) for each in forward[block]], None
        if back:
            limit = b.hidden(b.rng.randint(1, MAX_BACKWARD_JUMPS))
            again = b.emit(f"arith.cmpi ult, {jumps[0].name}, {limit} : index")
            more = Index(b.emit(f"arith.addi {jumps[0].name}, {b.constant(1)} : index"))
            targets.insert(0, target(back, [more]))
        if targets:
            branch(b, targets, again)
        else:
            leave()
        ends.append(b.scope)


def execute_region(b):
    kinds = carried(b)
    header = f"scf.execute_region {arrow(kinds)}".strip()
    if b.chance(0.25):
        alternatives(b, kinds, header, ["}"])
        return
    with b.op(kinds, f"{header} {{"), b.region():
        graph(b, lambda: b.line(f"scf.yield {typed(like(b, kinds))}"))


def finish_function(b, leave):
    if b.has("blocks") and b.chance(0.7):
        graph(b, leave)
    else:
        leave()
