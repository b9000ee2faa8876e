"""Runs seeded random programs down several paths, and compares each with an interpreter.

Each fault gets one line, which ends in a command that shows it, and its program is saved in the
scratch folder.
"""

import argparse
import multiprocessing
import random
import sys
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from driver import Driver, FaultError
from generator import FEATURES, Program
from interpreter import Interpreter, ProgramError
from paths import (
    CALLS,
    REFERENCE,
    Trial,
    check_same,
    choose_paths,
    choose_sharded_path,
    upstream_part,
)
from sharding import is_rightly_refused, shard


@dataclass
class Report:
    """What one seed showed."""

    faults: list = field(default_factory=list)
    # How many runs were wrong because upstream passes miscompile the program as it was written.
    excused: int = 0
    seconds: Counter = field(default_factory=Counter)


def interpret(program, module):
    """The parameters before any call, and the right outcome."""
    interpreter, right = Interpreter(module, program.inputs), []
    initial = interpreter.observe_parameters()
    try:
        for _ in range(CALLS):
            right.append(interpreter.call_main())
    except ProgramError as error:
        if not program.may_fail:
            raise
        right.append({"error": error})
    return initial, right


class Comparison:
    def __init__(self, options):
        self.options = options
        self.driver = Driver(options.build / "test" / "ballast-random-driver", options.timeout)

    @contextmanager
    def timed(self, step):
        start = time.process_time()
        yield
        self.driver.seconds[step] += time.process_time() - start

    def find_fault(self, trial, right):
        try:
            check_same(trial.outcome(self.driver), right)
        except FaultError as fault:
            # A wrong program may have damaged the process.
            self.driver.stop()
            return fault
        return None

    def find_faults(self, program, paths, report):
        """Yields each trial that went wrong, and how."""
        build = self.options.build
        try:
            module = self.driver.ask(do="export", text=program.text)["module"]
        except FaultError as fault:
            yield Trial(program, REFERENCE, build, {}), fault
            return
        with self.timed("interpreter"):
            initial, right = interpret(program, module)
        for path in paths:
            trial = Trial(program, path, build, initial)
            fault = self.find_fault(trial, right)
            if not fault or (path.is_sharded and is_rightly_refused(program, fault)):
                continue
            upstream = None if self.options.strict else upstream_part(program, path)
            if (
                upstream
                and self.find_fault(Trial(program, upstream, build, initial), right)
                and not self.find_fault(Trial(program, REFERENCE, build, initial), right)
            ):
                report.excused += 1
            else:
                yield trial, fault

    def paths_of(self, program):
        options = self.options
        if options.sharded:
            return [choose_sharded_path(program)]
        compiled, *others = choose_paths(program, options.all_paths or bool(options.only))
        paths = [REFERENCE, compiled, *others]
        if random.Random(f"share {program.seed}").random() >= options.share:
            paths = [compiled]
        paths = [path for path in paths if not options.only or path.name in options.only]
        return [path for path in paths if path.name not in options.skip]

    def check(self, seed, report):
        options = self.options
        self.driver.seconds = report.seconds
        # A rank that fails would leave the others waiting.
        without = [*options.without, *["errors"] * options.sharded]
        with self.timed("generator"):
            program = Program(seed, without, options.forced)
        file = options.scratch / f"{seed}.mlir"
        try:
            for trial, fault in self.find_faults(program, self.paths_of(program), report):
                line = f"seed {seed}, {trial.path.name}: {fault}; run: {trial.command(file)}"
                report.faults.append(line)
        finally:
            if report.faults or options.keep or sys.exception():
                options.scratch.mkdir(parents=True, exist_ok=True)
                file.write_text(shard(program)[1] if options.sharded else program.text)


def start_worker(options):
    global comparison
    comparison = Comparison(options)


def check(seed):
    report = Report()
    try:
        comparison.check(seed, report)
    except Exception as error:
        traceback.print_exc()
        report.faults.append(f"seed {seed}: the test itself raised {error!r}")
        comparison.driver.stop()
    return report


def parse_options():
    paths = choose_paths(Program(0, forced=["many tags"]), everything=True)
    names = [path.name for path in (REFERENCE, *paths)]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=int)
    add("--jobs", type=int, default=1)
    add("--all-paths", action="store_true", help="take every path, not the seed's choice")
    add("--share", type=float, default=1, help="of the seeds that take more paths than `compiled`")
    add("--strict", action="store_true", help="report what upstream passes miscompile alone too")
    add("--only", action="append", choices=names, help="take this path and no other")
    add("--sharded", action="store_true", help="run on several ranks, and take no other path")
    add("--skip", action="append", choices=names, default=[], help="leave out this path")
    add("--without", action="append", choices=FEATURES, default=[], help="leave out this feature")
    add("--with", action="append", choices=FEATURES, default=[], dest="forced", help="turn it on")
    add("--build", type=Path, default=Path("build"))
    add("--scratch", type=Path, default=Path("build/random"))
    add("--keep", action="store_true", help="save the programs that agree too")
    add("--timeout", type=float, default=60, help="seconds until a step counts as hung")
    add("--progress", type=int, metavar="N", help="print a line after every N seeds")
    add("--profile", action="store_true", help="print the CPU time of each step")
    return parser.parse_args()


def print_profile(seconds, count):
    for step, spent in [*seconds.most_common(), ("in all", seconds.total())]:
        print(f"{1000 * spent / count:8.2f} ms a program  {step}")


def main():
    options = parse_options()
    seeds = range(options.first, options.first + options.count)
    agreeing, excused, seconds, start = 0, 0, Counter(), time.monotonic()
    # Seeds go out in batches, to save messages, but few enough at a time to keep all jobs busy.
    batch = min(1 + options.count // 100, 20)
    with multiprocessing.Pool(options.jobs, start_worker, [options]) as pool:
        for done, report in enumerate(pool.imap(check, seeds, batch), 1):
            agreeing += not report.faults
            excused += report.excused
            seconds.update(report.seconds)
            for line in report.faults:
                print(line, flush=True)
            if options.progress and done % options.progress == 0:
                counts = f"{done} of {options.count} done, {done - agreeing} with faults"
                cost = f"{seconds.total() / done:.3f} s of CPU each"
                print(f"{counts}, {time.monotonic() - start:.0f} s so far, {cost}", flush=True)
    if options.profile:
        print_profile(seconds, options.count)
    if excused:
        print(f"{excused} runs are left out, as upstream passes alone miscompile their programs")
    print(f"{agreeing} of {options.count} programs agree")
    return agreeing != options.count


if __name__ == "__main__":
    sys.exit(main())
