"""Runs seeded random programs down several paths, and compares each with the reference lowering.

The reference lowering is itself compared with an interpreter. Each fault gets one line, which
ends in a command that shows it, and its program is saved in the scratch folder.
"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from driver import Driver, FaultError
from generator import FEATURES, Program
from interpreter import Interpreter
from paths import CALLS, REFERENCE, Trial, check_same, choose_paths, choose_sharded_path
from sharding import is_rightly_refused, shard


class Comparison:
    def __init__(self, options):
        self.options = options
        self.driver = Driver(options.build / "test" / "ballast-random-driver", options.timeout)

    @contextmanager
    def timed(self, step):
        start = time.process_time()
        yield
        self.driver.seconds[step] += time.process_time() - start

    def find_faults(self, program, paths):
        """Yields each trial that went wrong, and how."""
        reference = Trial(program, REFERENCE, self.options.build, {})
        try:
            module = self.driver.ask(do="export", text=program.text)["module"]
        except FaultError as fault:
            yield reference, fault
            return
        with self.timed("interpreter"):
            interpreter = Interpreter(module, program.inputs)
            initial = interpreter.observe_parameters()
            right = [interpreter.call_main() for _ in range(CALLS)]
        # Agreeing with the interpreter is agreeing with a reference that does, and a fault of
        # the reference is then not blamed on the others.
        for path in paths:
            trial = Trial(program, path, self.options.build, initial)
            try:
                check_same(trial.outcome(self.driver), right)
            except FaultError as fault:
                if not (path.is_sharded and is_rightly_refused(program, fault)):
                    yield trial, fault

    def check(self, seed):
        """The lines that report a seed's faults, and the time that it took."""
        options = self.options
        self.driver.seconds = Counter()
        with self.timed("generator"):
            program = Program(seed, options.without, options.forced)
        paths = [REFERENCE, *choose_paths(program, options.all_paths or bool(options.only))]
        paths = [path for path in paths if not options.only or path.name in options.only]
        paths = [path for path in paths if path.name not in options.skip]
        if options.sharded:
            paths = [choose_sharded_path(program)]
        file = options.scratch / f"{seed}.mlir"
        lines = [
            f"seed {seed}, {trial.path.name}: {fault}; run: {trial.command(file)}"
            for trial, fault in self.find_faults(program, paths)
        ]
        if lines or options.keep:
            options.scratch.mkdir(parents=True, exist_ok=True)
            file.write_text(shard(program)[1] if options.sharded else program.text)
        return lines, self.driver.seconds


def start_worker(options):
    global comparison
    comparison = Comparison(options)


def check(seed):
    try:
        return comparison.check(seed)
    except Exception as error:
        error.add_note(f"while checking seed {seed}")
        raise


def parse_options():
    paths = choose_paths(Program(0, forced=["many tags"]), everything=True)
    names = [path.name for path in (REFERENCE, *paths)]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=int)
    add("--jobs", type=int, default=1)
    add("--all-paths", action="store_true", help="take every path, not the seed's choice")
    add("--only", action="append", choices=names, help="take this path and no other")
    add("--sharded", action="store_true", help="run on several ranks, and take no other path")
    add("--skip", action="append", choices=names, default=[], help="leave out this path")
    add("--without", action="append", choices=FEATURES, default=[], help="leave out this feature")
    add("--with", action="append", choices=FEATURES, default=[], dest="forced", help="turn it on")
    add("--build", type=Path, default=Path("build"))
    add("--scratch", type=Path, default=Path("build/random"))
    add("--keep", action="store_true", help="save the programs that agree too")
    add("--timeout", type=float, default=60, help="seconds until a step counts as hung")
    add("--profile", action="store_true", help="print the CPU time of each step")
    return parser.parse_args()


def print_profile(seconds, count):
    for step, spent in [*seconds.most_common(), ("in all", seconds.total())]:
        print(f"{1000 * spent / count:8.2f} ms a program  {step}")


def main():
    options = parse_options()
    seeds = range(options.first, options.first + options.count)
    agreeing, seconds = 0, Counter()
    with multiprocessing.Pool(options.jobs, start_worker, [options]) as pool:
        for lines, spent in pool.imap(check, seeds):
            agreeing += not lines
            seconds.update(spent)
            for line in lines:
                print(line, flush=True)
    if options.profile:
        print_profile(seconds, options.count)
    print(f"{agreeing} of {options.count} programs agree")
    return agreeing != options.count


if __name__ == "__main__":
    sys.exit(main())
