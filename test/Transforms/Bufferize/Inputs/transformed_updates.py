"""Tiles, fuses and vectorizes updates with upstream's transforms, and runs them beside NumPy.

Each has to give NumPy's values with no copy, and to pass under `--in-place`.
"""

import json
import re
import subprocess
import sys

import numpy as np

ROWS, COLUMNS = 12, 8
T, REF = f"tensor<{ROWS}x{COLUMNS}xf32>", f"!ballast.ref<{ROWS}x{COLUMNS}xf32>"
SQUARE = f"tensor<{COLUMNS}x{COLUMNS}xf32>"
OP = "!transform.any_op"

rng = np.random.default_rng(0)
w, g = rng.integers(-9, 9, (2, ROWS, COLUMNS)).astype(np.float32)
x = rng.integers(-3, 3, (COLUMNS, COLUMNS)).astype(np.float32)


def named(op, first, second, destination, mark=""):
    return f"linalg.{op} {mark} ins({first}, {second} : {T}, {T}) outs({destination} : {T}) -> {T}"


PRODUCT = f"linalg.matmul {{last}} ins(%g, %x : {T}, {SQUARE})"
UPDATES = {
    "into the old value": ([named("sub", "%w", "%g", "%w", "{last}")], w - g),
    "into an empty tensor": ([named("sub", "%w", "%g", "%empty", "{last}")], w - g),
    "into the gradient": ([named("sub", "%g", "%w", "%g", "{last}")], g - w),
    "a chain": (
        [named("mul", "%w", "%g", "%empty"), named("sub", "%v0", "%g", "%empty", "{last}")],
        w * g - g,
    ),
    "an accumulated product": ([f"{PRODUCT} outs(%w : {T}) -> {T}"], w + g @ x),
    "a new product": (
        [
            f"linalg.fill ins(%zero : f32) outs(%empty : {T}) -> {T}",
            f"{PRODUCT} outs(%v0 : {T}) -> {T}",
        ],
        g @ x,
    ),
}


def tile(source, target, *sizes):
    loops = sum(size != 0 for size in sizes)
    return (
        f"{target}, {target}_loops:{loops} = transform.structured.tile_using_for {source} "
        f"tile_sizes {list(sizes)} : ({OP}) -> ({', '.join([OP] * (loops + 1))})"
    )


def forall(source, target, how):
    return (
        f"{target}, {target}_loop = transform.structured.tile_using_forall {source} {how} "
        f": ({OP}) -> ({OP}, {OP})"
    )


FUSE = (
    "%a, %loops:2 = transform.structured.fuse %last tile_sizes [4, 4] "
    f": ({OP}) -> ({OP}, {OP}, {OP})"
)
VECTORIZE = (
    f'%function = transform.structured.match ops{{["func.func"]}} in %root : ({OP}) -> {OP}\n'
    f"transform.structured.vectorize_children_and_apply_patterns %function : ({OP}) -> {OP}"
)
FOR = '!transform.op<"scf.for">'
CAST = f"%for = transform.cast %a_loops : {OP} to {FOR}"
UNROLL = f"transform.loop.unroll %for {{factor = 2}} : {FOR}"
PEEL = f"%main, %rest = transform.loop.peel %for : ({FOR}) -> ({OP}, {OP})"
MASK = (
    f'%products = transform.structured.match ops{{["linalg.matmul"]}} in %root : ({OP}) -> {OP}\n'
    f"transform.structured.vectorize %products vector_sizes [16, 16, 8] : {OP}"
)
CLEAN = ["--canonicalize", "--cse"]
FOLD = [*CLEAN, "--fold-tensor-subset-ops", *CLEAN]
SCHEDULES = {
    "for": ([tile("%last", "%a", 4, 0)], []),
    "for, uneven": ([tile("%last", "%a", 5, 3)], CLEAN),
    "for, two levels": ([tile("%last", "%a", 6, 4), tile("%a", "%b", 2, 2)], CLEAN),
    "forall": ([forall("%last", "%a", "tile_sizes [4, 4]")], CLEAN),
    "forall, uneven": ([forall("%last", "%a", "num_threads [5, 0]")], CLEAN),
    "for in forall": ([forall("%last", "%a", "tile_sizes [6, 0]"), tile("%a", "%b", 0, 4)], CLEAN),
    "unrolled": ([tile("%last", "%a", 2, 0), CAST, UNROLL], CLEAN),
    "peeled": ([tile("%last", "%a", 5, 0), CAST, PEEL], CLEAN),
    "masked": ([MASK], []),
    "fused": ([FUSE], CLEAN),
    "vectorized": ([VECTORIZE], CLEAN),
    "fused and vectorized": ([FUSE, VECTORIZE], CLEAN),
    "forall and vectorized": ([forall("%last", "%a", "tile_sizes [4, 4]"), VECTORIZE], CLEAN),
    "two levels, folded": (
        [tile("%last", "%a", 6, 4), tile("%a", "%b", 2, 2), VECTORIZE],
        FOLD,
    ),
}


def transform(updates, steps, flags):
    """One function for each update, and a `main` that starts each from the same value."""
    functions, calls = [], []
    for number, (lines, _) in enumerate(updates.values()):
        body = "\n".join(f"%v{i} = {line}" for i, line in enumerate(lines))
        functions.append(f"""
        ballast.parameter @w{number} : {T} = dense<{w.tolist()}>
        func.func @update{number}(%g: {T}, %x: {SQUARE}) {{
          %zero = arith.constant 0.0 : f32
          %empty = tensor.empty() : {T}
          %r = ballast.get @w{number} : {REF}
          %w = ballast.read %r : {T}
          {body}
          ballast.inplace %r = %v{len(lines) - 1} : {T}
          return
        }}""")
        calls.append(f"""
          call @update{number}(%g, %x) : ({T}, {SQUARE}) -> ()
          %r{number} = ballast.get @w{number} : {REF}
          %w{number} = ballast.read %r{number} : {T}
          %n{number} = arith.negf %w{number} : {T}""")
    types = ", ".join([T] * len(updates))
    schedule = "\n".join(steps)
    text = f"""module attributes {{transform.with_named_sequence}} {{
      {"".join(functions)}
      func.func @main(%g: {T}, %x: {SQUARE}) -> ({types}) {{ {"".join(calls)}
        return {", ".join(f"%n{i}" for i in range(len(updates)))} : {types}
      }}
      transform.named_sequence @__transform_main(%root: {OP}) {{
        %last = transform.structured.match attributes {{last}} in %root : ({OP}) -> {OP}
        {schedule}
        transform.yield
      }}
    }}"""
    text = run(["ballast-opt", "--transform-interpreter", *flags], text)
    return re.sub(r"  transform\.named_sequence.*\n  }\n", "", text, flags=re.S)


def run(command, text):
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{text}\n{done.stderr}")
    return done.stdout


inputs = [f"--input={g.tolist()}", f"--input={x.tolist()}"]
count = 0
for schedule, (steps, flags) in SCHEDULES.items():
    updates = dict(UPDATES)
    # Only a plain nest of loops is known to overwrite all of another tensor.
    if CAST in steps:
        del updates["into the gradient"]
    count += len(updates)
    text = transform(updates, steps, flags)
    assert "scf.for" in text or "vector." in text, schedule
    functions = run(["ballast-opt", "--ballast-bufferize"], text).split("func.func @")[1:-1]
    for update, body in zip(updates, functions, strict=True):
        assert "memref.copy" not in body, (schedule, body)
        # A schedule that tiles only the last op of a chain asks for a whole temporary.
        if update != "a chain" or FUSE in steps:
            assert not re.search(rf"memref\.alloc.*<{ROWS}x{COLUMNS}x", body), (schedule, body)
    command = ["ballast-run", "-", "--json", "--in-place", "--count-copies", *inputs]
    report = json.loads(run(command, text))
    assert report["program"]["copied_bytes"] == 0, schedule
    for (update, (_, right)), got in zip(updates.items(), report["results"], strict=True):
        assert np.array_equal(-np.array(got), right), (schedule, update)
print(count, "updates stay in place")
