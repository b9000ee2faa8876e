"""Runs in-place updates of large parameters, and reports what each copies, allocates and costs.

The same updates run in eager PyTorch, on as many threads. Then a step of AdamW on distilgpt2's
tensors runs beside PyTorch's fused one. docs/reference/performance.md describes the method.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import ballast
import optimizer

WEIGHTS = 4_000_000
WIDTH = 768
APPENDS = 1000
RUNS = 20
ROUNDS = 5

FLAT = f"tensor<{WEIGHTS}xf32>"
CONSTANTS = {"rate": 1e-3, "b1": 0.9, "c1": 0.1, "b2": 0.999, "c2": 1e-3, "eps": 1e-8}

SGD = "step = mulf g rate; w1 = subf w step; w := w1"
ADAM = (
    "ma = mulf b1 m; mb = mulf c1 g; m1 = addf ma mb; m := m1; "
    "gg = mulf g g; va = mulf b2 v; vb = mulf c2 gg; v1 = addf va vb; v := v1; "
    "root = sqrt v1; below = addf root eps; ratio = divf m1 below; "
    "step = mulf rate ratio; w1 = subf w step; w := w1"
)


def write_step(steps: str, around: str = "{}") -> str:
    """Spells out `steps`, in which `a = op b c` computes and `p := a` writes a parameter."""
    head, body = [], []
    for name in "gmvw":
        head.append(f"%ref_{name} = ballast.get @{name} : !ballast.ref<{WEIGHTS}xf32>")
        head.append(f"%{name} = ballast.read %ref_{name} : {FLAT}")
    head += [f"%{name} = arith.constant dense<{x:e}> : {FLAT}" for name, x in CONSTANTS.items()]
    for target, sign, first, *operands in (step.split() for step in steps.split(";") if step):
        dialect = "math" if first == "sqrt" else "arith"
        if sign == ":=":
            body.append(f"ballast.inplace %ref_{target} = %{first} : {FLAT}")
        else:
            body.append(f"%{target} = {dialect}.{first} %{', %'.join(operands)} : {FLAT}")
    declarations = [f"ballast.parameter @{name} : {FLAT} = dense<1.0>" for name in "gmvw"]
    main = ["func.func @main(%c: i1) {", *head, around.replace("{}", "\n".join(body)), "return\n}"]
    return "\n".join(declarations + main)


def write_appends(length: int) -> str:
    cache, row = f"{length}x{WIDTH}xf32", f"{WIDTH}xf32"
    return f"""
ballast.parameter @cache : tensor<{cache}> = dense<0.0>
ballast.parameter @key : tensor<{row}> = dense<1.0>
func.func @main(%c: i1) {{
  %cache = ballast.get @cache : !ballast.ref<{cache}>
  %source = ballast.get @key : !ballast.ref<{row}>
  affine.for %at = 0 to {APPENDS} {{
    %key = ballast.read %source : tensor<{row}>
    %new = arith.addf %key, %key : tensor<{row}>
    %slot = ballast.slice %cache[%at, 0] [1, {WIDTH}] [1, 1]
      : !ballast.ref<{cache}> to !ballast.ref<{row}>
    ballast.inplace %slot = %new : tensor<{row}>
  }}
  return
}}"""


@dataclass(frozen=True)
class Update:
    name: str
    program: str
    eager: Callable[[], Any]
    count: int = 1


def list_updates() -> list[Update]:
    g, m, v, w = (torch.ones(WEIGHTS) for _ in range(4))
    key = torch.ones(WIDTH)

    def sgd() -> None:
        w.sub_(g, alpha=CONSTANTS["rate"])

    def adam() -> None:
        m.lerp_(g, CONSTANTS["c1"])
        v.mul_(CONSTANTS["b2"]).addcmul_(g, g, value=CONSTANTS["c2"])
        w.addcdiv_(m, v.sqrt().add_(CONSTANTS["eps"]), value=-CONSTANTS["rate"])

    def appends(length: int) -> Update:
        cache = torch.zeros(length, WIDTH)

        def eager() -> None:
            for at in range(APPENDS):
                torch.add(key, key, out=cache[at])

        return Update(f"Append to a cache of {length:,}", write_appends(length), eager, APPENDS)

    swap = f"scf.if %c {{ ballast.swap %ref_w, %ref_m : {FLAT} }}"
    return [
        Update("SGD", write_step(SGD), sgd),
        Update("Adam", write_step(ADAM), adam),
        Update("Conditional SGD", write_step(SGD, "scf.if %c {\n{}\n}"), sgd),
        Update("Conditional swap", write_step("", swap), lambda: torch.utils.swap_tensors(w, m)),
        appends(APPENDS),
        appends(10 * APPENDS),
    ]


def call(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def report(update: Update, tools: Path, file: Path) -> None:
    file.write_text(update.program)
    run: list[str | Path] = [tools / "ballast-run", file, "--json", "--input=true"]
    run.append(f"--copy-threads={torch.get_num_threads()}")
    copied = json.loads(call(*run, "--count-copies"))["program"]["copied_bytes"]
    ours = json.loads(call(*run, f"--repeat={RUNS}"))["program"]["fastest_call_seconds"]
    theirs = min(timeit.repeat(update.eager, number=1, repeat=RUNS))
    buffers = call(tools / "ballast-opt", file, "--ballast-bufferize")
    shapes = re.findall(r"\.alloc\b.*<([\dx]*)f32>", buffers)
    allocated = sum(4 * math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)
    scale = 1e6 / update.count
    print(
        f"| {update.name} | {copied // update.count:,} | {allocated:,} "
        f"| {ours * scale:,.2f} | {theirs * scale:,.2f} |",
        flush=True,
    )


def list_distilgpt2_shapes() -> list[optimizer.Shape]:
    norm: list[optimizer.Shape] = [(WIDTH,), (WIDTH,)]

    def linear(inputs: int, outputs: int) -> list[optimizer.Shape]:
        return [(inputs * WIDTH, outputs * WIDTH), (outputs * WIDTH,)]

    layer = norm + linear(1, 3) + linear(1, 1) + norm + linear(1, 4) + linear(4, 1)
    return [(50257, WIDTH), (1024, WIDTH), *layer * 6, *norm]


def make_fused_step(state: dict[str, torch.Tensor]) -> Callable[[], None]:
    """Returns PyTorch's form of `optimizer.write_adamw`, which updates `state`."""
    weights = [state[f"w{i}"] for i in range(len(state) // 4)]
    adamw = torch.optim.AdamW(
        weights,
        optimizer.RATE,
        optimizer.BETAS,
        optimizer.EPSILON,
        optimizer.WEIGHT_DECAY,
        fused=True,
    )
    for i, weight in enumerate(weights):
        weight.grad = state[f"g{i}"]
        moments = {"exp_avg": state[f"m{i}"], "exp_avg_sq": state[f"v{i}"]}
        adamw.state[weight] = {"step": torch.zeros(()), **moments}

    def step() -> None:
        torch.nn.utils.clip_grad_norm_(weights, optimizer.MAX_NORM, foreach=True)
        adamw.step()

    return step


def report_adamw(threads: int) -> None:
    """Both sides update tensors from PyTorch's allocator, and take turns."""
    torch.set_num_threads(threads)
    shapes = list_distilgpt2_shapes()
    expected = optimizer.make_state(shapes)
    ours, theirs = ({name: torch.tensor(x) for name, x in expected.items()} for _ in range(2))
    store = ballast.Store(threads=threads)
    store.adopt(ours)
    program = store.load_program(optimizer.write_adamw(shapes, initialized=False))
    steps: list[Callable[[], Any]] = [lambda: program.call("main"), make_fused_step(theirs)]

    optimizer.run_adamw(expected)
    for step, state in zip(steps, (ours, theirs), strict=True):
        step()
        for name in (f"{kind}{i}" for i in range(len(shapes)) for kind in "wmv"):
            if not torch.allclose(state[name], torch.from_numpy(expected[name]), 1e-5, 1e-6):
                side = "Ballast" if state is ours else "PyTorch"
                sys.exit(f"updates.py: after a step, {side}'s '{name}' differs from NumPy's")

    rounds = [
        [min(timeit.repeat(step, number=1, repeat=3)) for step in steps] for _ in range(ROUNDS)
    ]
    compiled, fused = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"| {threads} | {compiled * 1e3:.1f} | {fused * 1e3:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="Ballast's build folder")
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="threads on each side"
    )
    options = parser.parse_args()
    if options.threads < 1:
        parser.error("--threads must be at least 1")
    torch.set_num_threads(options.threads)
    print("| Update | Bytes copied | Bytes allocated | Ballast (us) | PyTorch eager (us) |")
    print("|---|--:|--:|--:|--:|")
    try:
        with tempfile.TemporaryDirectory(prefix="ballast-") as scratch:
            for update in list_updates():
                report(update, options.build / "bin", Path(scratch) / "update.mlir")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"updates.py: {error}")
    print("\n| Threads | AdamW with a clip, Ballast (ms) | PyTorch fused (ms) |")
    print("|--:|--:|--:|")
    for threads in sorted({1, options.threads}):
        report_adamw(threads)


if __name__ == "__main__":
    main()
