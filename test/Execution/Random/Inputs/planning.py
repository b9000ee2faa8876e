"""Checks that planning keeps what an error would show, and what a run cannot be sure to expose.

Each random program gets asserts between its statements. It is interpreted before and after
planning, and each assert notes the tags as its failure would leave them. So does each op that may
run out of memory. A skipped parameter is filled with noise, and one that an `async` op is still
moving must not be touched.
"""

import argparse
import random
import re
import sys
from pathlib import Path

import numpy as np
from driver import Driver
from generator import Program
from interpreter import Interpreter
from interpreter.machine import MEANINGS, meaning
from interpreter.state import backup, covered, restore
from paths import CALLS, PLAN

TAG_OPS = ["backup", "restore", "copy", "drop", "peek", "has_backup"]


class Watcher(Interpreter):
    def __init__(self, module, inputs):
        super().__init__(module, inputs)
        self.failures = []
        # The `async` op that is under way.
        self.pending = None

    def check_access(self, ref, writes):
        op = self.pending
        if op and (writes or op.name == "ballast.restore"):
            moving = [self.parameters[name] for name in covered(self, op.attributes["tag"])]
            if any(ref.memory is each.memory for each in moving):
                raise ValueError(f"a parameter is accessed during {op.name}")


def note_tags(frame, where):
    # An `async` op has had its effect already, as an error would complete it.
    tags = {
        (tag, name): tensor.tobytes()
        for tag, values in frame.interpreter.tags.items()
        for name, tensor in values.items()
    }
    frame.interpreter.failures.append((where, tags))


def note_allocations(run):
    def noted(frame, op, *operands):
        if op.name == "ballast.inplace" or any("tensor<" in each for each in op.types):
            note_tags(frame, op.name)
        return run(frame, op, *operands)

    return noted


MEANINGS.update({name: note_allocations(run) for name, run in MEANINGS.items()})


@meaning("cf.assert")
def assert_(frame, op, condition):
    note_tags(frame, op.attributes["msg"])


@meaning("ballast.require")
def require(frame, op, ref):
    frame.interpreter.check_access(ref, writes=False)


@meaning("ballast.await")
def await_(frame, op):
    frame.interpreter.pending = None


@meaning("ballast.backup", "ballast.restore")
def transfer(frame, op):
    (backup if op.name == "ballast.backup" else restore)(frame, op)
    for name in op.attributes.get("skipped", []):
        memory = frame.interpreter.parameters[name].memory
        memory[:] = np.random.default_rng(0).integers(256, size=memory.size)
    frame.interpreter.pending = op if "async" in op.attributes else None


def watch(name, check):
    run = MEANINGS[f"ballast.{name}"]

    @meaning(f"ballast.{name}")
    def watched(frame, op, *operands):
        check(frame.interpreter, *operands)
        return run(frame, op, *operands)


def check_awaited(state):
    if state.pending:
        raise ValueError(f"a tag op runs during {state.pending.name}")


for tag_op in TAG_OPS:
    watch(tag_op, check_awaited)
watch("read", lambda state, ref: state.check_access(ref, writes=False))
watch("inplace", lambda state, ref, value: state.check_access(ref, writes=True))
watch("swap", lambda state, *refs: [state.check_access(ref, writes=True) for ref in refs])


def with_asserts(program):
    rng = random.Random(f"asserts {program.seed}")
    odds = rng.choice([0, 0.1, 0.3])
    lines = []
    for number, line in enumerate(program.text.splitlines()):
        if re.match(r" +ballast\.", line) and rng.random() < odds:
            lines.append(f'%ok{number} = arith.constant true cf.assert %ok{number}, "{number}"')
        lines.append(line)
    return "\n".join(lines)


def interpret(driver, text, inputs):
    state = Watcher(driver.ask(do="export", text=text)["module"], inputs)
    outcome = [state.call_main() for _ in range(CALLS)]
    check_awaited(state)
    return outcome, state.failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    driver = Driver(options.build / "test" / "ballast-random-driver", timeout=60)
    agreeing = 0
    for seed in range(options.first, options.first + options.count):
        program = Program(seed, without=["errors"], forced=["many tags"])
        text = with_asserts(program)
        passes = PLAN + "{overlap-backups}" * (seed % 2)
        planned = driver.ask(do="transform", text=text, passes=passes)["generic"]
        before, after = (interpret(driver, each, program.inputs) for each in (text, planned))
        agreeing += before == after
        if before != after:
            print(f"seed {seed}: planning changes what this program shows\n{text}")
    driver.stop()
    print(f"{agreeing} of {options.count} programs agree")
    return agreeing != options.count


if __name__ == "__main__":
    sys.exit(main())
