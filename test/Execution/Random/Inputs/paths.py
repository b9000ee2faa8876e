"""The ways to run a program, which all have to give the same.

An outcome has a dictionary for each call, from "result 0", "argument 2" or "parameter p1" to
that tensor's sizes and bytes after the call. A call that fails is the last, and has only "error".
"""

import random
import re
import shlex
from dataclasses import dataclass

from driver import FaultError
from sharding import shard

RESOLVE, FUNCTIONALIZE = "ballast-resolve-inplace", "ballast-functionalize"
PREPARE = "ballast-prepare-for-backend"
PLAN, PACK = "ballast-plan-backups", "ballast-pack-parameters"
# These set the limits so low that small programs are treated as large ones are.
AS_IF_LARGE = [
    "ballast-record-parameters",
    "ballast-structure-control-flow{max-blocks=2}",
    "ballast-roll-repeats{min-run=2}",
]
# Each round of inlining multiplies the size of functions that call each other.
INLINE = "inline{max-iterations=1}"
UPSTREAM = [INLINE, "cse", "canonicalize", "loop-invariant-code-motion", "sccp", "symbol-dce"]
# Stock `canonicalize`, which the inliner runs too, miscompiles some of what these features write.
UPSTREAM_GAPS = {"loop conditions", "tiles", "integer casts", "float casts", "rounding modes"}
PIPELINES = {
    "reference": "ballast-host-pipeline{reference=true}",
    "host": "ballast-host-pipeline",
    "cuda": "ballast-cuda-pipeline{host-compute=true}",
}
CALLS = 2
CUDA_SHARE = 0.1
LARGE_SHARE = 0.1
PREPARED_SHARE = 0.4
CANONICALIZED_SHARE = 0.5
THOROUGH_SHARE = 0.02


@dataclass(frozen=True)
class Path:
    name: str
    lowering: str
    passes: tuple = ()
    # Whether to verify after every pass and to optimize, as ballast-run does.
    thorough: bool = False
    is_sharded: bool = False


REFERENCE = Path("reference", "reference")


def choose_paths(program, everything):
    """The first is `compiled`. `everything` only adds to the seed's own choice."""
    rng = random.Random(f"paths {program.seed}")
    # It puts a constant in place of the shared output of an `scf.forall`, which is invalid.
    unfit = ["sccp"] if "shared_outs" in program.text else []
    # To upstream, most errors are undefined behaviour.
    unfit += UPSTREAM * program.may_fail

    def upstream(odds):
        names = rng.sample(UPSTREAM, rng.randint(1, 4)) if rng.random() < odds else []
        return [name for name in names if name not in unfit]

    def path(name, lowering, *passes):
        return Path(name, lowering, passes, thorough=rng.random() < THOROUGH_SHARE)

    def around(name, *middle):
        lowering = rng.choice(["reference", "host"])
        before, after = upstream(0.2), upstream(0.2)
        if rng.random() < CANONICALIZED_SHARE and "canonicalize" not in unfit:
            after.insert(0, "canonicalize")
        # Even one round explodes on the copies of a recursive function, which call each other.
        after = [name for name in after if name != INLINE or not program.recurses]
        return path(name, lowering, *before, *middle, *after)

    compiled, cuda = path("compiled", "host"), path("cuda", "cuda")
    # It refuses whatever stays in memory. A stream of its own keeps the other choices as they are.
    prepares = program.resolves and not program.recurses
    prepares &= random.Random(f"prepare {program.seed}").random() < PREPARED_SHARE
    resolutions = [
        around("resolved", RESOLVE),
        around("functionalized", FUNCTIONALIZE, *[PREPARE] * prepares),
    ]
    planned = []
    if "many tags" in program.features:
        # The pipelines plan only structured control flow, and run no other pass on the result.
        later = [*upstream(0.3), *[RESOLVE] * (rng.random() < 0.3)]
        planned = [path("planned", rng.choice(["host", "cuda"]), PLAN, PACK, *later)]
    if everything or random.Random(f"large {program.seed}").random() < LARGE_SHARE:
        planned.append(Path("large", "host", tuple(AS_IF_LARGE)))
    if everything:
        return [compiled, *resolutions, cuda, path("upstream", "host", *upstream(1)), *planned]
    return [compiled, rng.choice(resolutions), *[cuda] * (rng.random() < CUDA_SHARE), *planned]


def upstream_part(program, path):
    """A path of only the upstream passes of `path`, if they may miscompile the program as it is."""
    passes = tuple(name for name in path.passes if name in UPSTREAM)
    if UPSTREAM_GAPS & program.features and {"canonicalize", INLINE} & set(passes):
        return Path("upstream", "reference", passes)
    return None


def choose_sharded_path(program):
    lowering = random.Random(f"ranks {program.seed}").choice([*["host"] * 4, "reference", "cuda"])
    return Path("sharded", lowering, is_sharded=True)


def check_resolved(text):
    if left := re.search(
        r"ballast\.(?!name|init|argument|result|in_place|trainable|tag =)\w+|memref", text
    ):
        raise FaultError(f"left '{left[0]}' unresolved")


def state_labels(signature):
    """The parameters and reference arguments in one half of a functionalized signature."""
    labels = re.findall(r'ballast\.(name|argument) = "?([\w/]+)', signature)
    return [f"{'parameter' if kind == 'name' else kind} {which}" for kind, which in labels]


def with_state_in_place(seen, returned):
    """Renames the trailing results, which are the state in `returned`."""
    first = sum(label.startswith("result") for label in seen) - len(returned)
    names = {f"result {first + i}": label for i, label in enumerate(returned)}
    state = {names[label]: bits for label, bits in seen.items() if label in names}
    return {label: bits for label, bits in seen.items() if label not in names} | state


class Trial:
    """One program on one path."""

    def __init__(self, program, path, build, initial):
        """`initial` is the outcome, for the parameters, of not calling at all."""
        self.program, self.path, self.build, self.initial = program, path, build, initial
        self.inputs = program.inputs
        self.ranks, self.text = shard(program) if path.is_sharded else (1, program.text)
        self.cuda = str(build / "test" / "libcudart-double.so") if path.lowering == "cuda" else ""

    def run(self, driver, text, carried=()):
        return driver.ask(
            do="run",
            text=text,
            passes=PIPELINES[self.path.lowering],
            inputs=self.inputs,
            calls=CALLS,
            carried=carried,
            thorough=self.path.thorough,
            cuda=self.cuda,
            ranks=self.ranks,
        )["calls"]

    def start_state(self, name):
        """A parameter's first value. A tag starts empty, with zeros in the shapes that it keeps."""
        initial = self.program.initial
        if name in initial:
            return initial[name]
        _, _, parameter = name.partition("/")
        return re.sub(r"[^][,]+", "0", initial[parameter]) if parameter else "false"

    def run_functionalized(self, driver, forms):
        """The state that one call returns goes into the next."""
        program, text = self.program, forms["text"]
        # Recursion can add a new variable to a choice at every depth, which no copies bound.
        unbounded = program.recurses and "a callee would need more than" in forms["remarks"]
        if program.resolves and not unbounded:
            check_resolved(text)
        arguments, _, results = re.search(r"@main\(.*", text)[0].partition(" -> ")
        taken, returned = state_labels(arguments), state_labels(results)
        self.inputs = program.inputs + [self.start_state(label.split()[1]) for label in taken]
        places = {f"argument {index}": index for index in range(len(program.inputs))}
        places |= {label: index for index, label in enumerate(taken, len(program.inputs))}
        outcome = []
        for seen in self.run(driver, forms["generic"], [places[label] for label in returned]):
            if "error" in seen:
                return [*outcome, seen]
            for label in taken:
                seen[label] = seen.pop(f"argument {places[label]}")
            # A parameter that it neither takes nor keeps cannot have changed.
            state = self.initial | with_state_in_place(seen, returned)
            outcome.append({k: v for k, v in state.items() if not self.is_tag_state(k)})
        return outcome

    def is_tag_state(self, label):
        return label.startswith("parameter") and label not in self.initial

    def outcome(self, driver):
        text, passes = self.text, self.path.passes
        if not passes:
            return self.run(driver, text)
        # The generic form goes on, as `cf.switch` cannot parse a default operand like %0#1.
        forms = driver.ask(do="transform", text=text, passes=",".join(passes))
        if FUNCTIONALIZE in passes:
            return self.run_functionalized(driver, forms)
        return self.run(driver, forms["generic"])

    def command(self, file):
        """Does with the tools what `outcome` did, but for carrying state to a second call."""
        calls = 1 if FUNCTIONALIZE in self.path.passes else CALLS
        flags = [f"--input={value}" for value in self.inputs] + [f"--repeat={calls}"]
        flags += ["--reference"] * (self.path.lowering == "reference")
        if self.cuda:
            flags += ["--device=cuda", f"--cuda-library={self.cuda}", "--cuda-host-compute"]
        opt, run = (str(self.build / "bin" / tool) for tool in ("ballast-opt", "ballast-run"))
        if not self.path.passes:
            launcher = ["mpirun", "-n", str(self.ranks)] * (self.ranks > 1)
            return shlex.join([*launcher, run, str(file), *flags])
        passes = ["--" + name.replace("{", "=").rstrip("}") for name in self.path.passes]
        first = shlex.join([opt, str(file), *passes, "--mlir-print-op-generic"])
        return f"{first} | {shlex.join([run, '-', *flags])}"


def check_same(outcome, right):
    for call, seen in enumerate(outcome):
        error, due = seen.get("error"), right[call].get("error")
        if error is not None and not (due and due.words in error):
            instead = f", not with '{due.words}'" if due else ""
            raise FaultError(f"call {call + 1} fails with '{error[:300]}'{instead}")
        if due and error is None:
            raise FaultError(f"call {call + 1} does not fail, though {due}")
        if due:
            return
        for label in sorted(seen.keys() | right[call].keys()):
            got, wanted = seen.get(label), right[call].get(label)
            if got != wanted:
                raise FaultError(f"after call {call + 1}, {label} is {got}, not {wanted}")
