"""Programs that are mostly tag ops, in the patterns that planning looks for."""

from .accesses import FULL_TAGS, get, read, tag, write
from .compute import compute, update

# @main fills this one too. It covers every parameter but the first.
OTHERS = "others"
PLACES = ["", "", ' on "host"', ' on "device"', ' on "disk"']


def declare(b, declarations):
    """Adds a tag to the declarations, and gives each a place."""
    with b.op([], f"scf.if {b.emit(f'ballast.has_backup @{OTHERS}')} {{}} else {{"), b.region():
        b.line(f"ballast.backup @{OTHERS}")
    covers = ", ".join(f"@{parameter.name}" for parameter in b.program.parameters[1:])
    declarations = [*declarations, f"ballast.tag @{OTHERS} covers [{covers}]"]
    return [line + b.rng.choice(PLACES) for line in declarations]


def any_tag(b):
    return b.rng.choice([*FULL_TAGS, OTHERS])


def transfer(b, name=None):
    b.line(f"ballast.{b.rng.choice(['backup', 'restore'])} @{name or any_tag(b)}")


def overwrite(b):
    parameters = b.program.parameters
    for parameter in b.rng.sample(parameters, b.rng.randint(1, len(parameters))):
        write(b, get(b, parameter))


def work(b):
    """Some of what may or may not stand between two tag ops."""
    steps = [compute, compute, overwrite, tag, lambda b: update(b, get(b)), read]
    for step in b.rng.sample(steps, b.rng.randint(0, 2)):
        step(b)


def pair(b):
    name = any_tag(b)
    transfer(b, name)
    work(b)
    transfer(b, name)


def loop(b):
    if b.scope.trips > 3:
        return
    trips = b.below(3) if b.chance(0.5) else b.constant(b.rng.randrange(3))
    header = f"scf.for {b.fresh()} = {b.constant(0)} to {trips} step {b.constant(1)} {{"
    with b.op([], header), b.region(trips=2):
        for step in b.rng.sample([work, transfer], 2):
            step(b)


STATEMENTS = {transfer: 10, overwrite: 6, pair: 5, loop: 4, compute: 6}
