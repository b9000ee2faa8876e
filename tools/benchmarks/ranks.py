"""Passes a checkpoint from 4 ranks to 3 to 1, and measures what each rank holds and moves.

Each run loads what the last one saved, backs it up, negates it, restores it and saves it. Every
saved file has to equal the model bit for bit. Memory and file bytes are the kernel's own counts,
less those of a run of an empty program on as many ranks.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

FLOATS = {"F16": "f16", "BF16": "bf16", "F32": "f32", "F64": "f64"}
# Tensor parallelism splits a layer's first product by columns, and its second by rows.
BY_COLUMNS = ("c_attn.weight", "c_fc.weight")
COUNTS = ("memory", "read", "written")


def choose_placement(name: str, shape: list[int]) -> str:
    long = [dim for dim, size in enumerate(shape) if size > 1]
    if len(long) < 2:
        return "replicate"
    return f"split({long[-1] if name.endswith(BY_COLUMNS) else long[0]})"


def write_program(tensors: list[dict[str, Any]]) -> str:
    declarations, updates = ["shard.grid @line(shape = ?)", "ballast.tag @good"], []
    for index, tensor in enumerate(tensors):
        name, shape = tensor["name"], tensor["shape"]
        if tensor["dtype"] not in FLOATS:
            sys.exit(f"error: {name!r} is {tensor['dtype']}, and this benchmark takes only floats")
        symbol = '@"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'
        inner = "x".join([*map(str, shape), FLOATS[tensor["dtype"]]])
        sharding = f"#ballast.sharding<@line, [{choose_placement(name, shape)}]>"
        declarations.append(
            f"ballast.parameter {symbol} : tensor<{inner}> attributes {{sharding = {sharding}}}"
        )
        updates += [
            f"%ref{index} = ballast.get {symbol} : !ballast.ref<{inner}>",
            f"%old{index} = ballast.read %ref{index} : tensor<{inner}>",
            f"%new{index} = arith.negf %old{index} : tensor<{inner}>",
            f"ballast.inplace %ref{index} = %new{index} : tensor<{inner}>",
        ]
    body = ["ballast.backup @good", *updates, "ballast.restore @good", "return"]
    return "\n".join([*declarations, "func.func @main() {", *body, "}", ""])


def watch(folder: str, command: list[str]) -> int:
    """Runs as each rank, and leaves the counts of its command in `folder`."""
    child = os.posix_spawn(command[0], command, os.environ)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    io = dict(line.split(": ") for line in Path(f"/proc/{child}/io").read_text().splitlines())
    _, status, usage = os.wait4(child, 0)
    counts = [usage.ru_maxrss * 1024, int(io["rchar"]), int(io["wchar"])]
    Path(folder, str(child)).write_text(json.dumps(counts))
    return os.waitstatus_to_exitcode(status)


def call(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}error: {Path(command[0]).name} failed")
    return done.stdout


def run(ranks: int, *command: str | Path) -> tuple[Any, dict[str, list[int]]]:
    """The report, and each of `COUNTS` for every rank."""
    with tempfile.TemporaryDirectory() as folder:
        watched = [sys.executable, __file__, "--watch", folder, *command, "--json"]
        report = json.loads(call("mpirun", "-n", str(ranks), *watched))
        counts = [json.loads(file.read_text()) for file in Path(folder).iterdir()]
    return report, dict(zip(COUNTS, map(list, zip(*counts, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--name", help="what to call the model")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--ranks", type=int, nargs="+", default=[4, 3, 1], metavar="N")
    options = parser.parse_args()
    if not shutil.which("mpirun"):
        sys.exit("error: this needs mpirun")
    runner, checkpoint = (options.build / "bin" / f"ballast-{x}" for x in ("run", "checkpoint"))
    tensors = json.loads(call(checkpoint, "list", options.model, "--json"))["tensors"]

    print(f"{options.name or options.model}: MB for the rank with the most\n")
    print("| Ranks | Parameters | Peak memory | Read | Backed up | Restored | Written ", end="")
    print("| Written by all | Seconds |\n|" + "--:|" * 9)
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        program, empty = Path(folder, "step.mlir"), Path(folder, "empty.mlir")
        program.write_text(write_program(tensors))
        empty.write_text("func.func @main() { return }")
        source, saved = options.model, Path(folder, "saved.safetensors")
        for ranks in options.ranks:
            _, idle = run(ranks, runner, empty)
            start = time.perf_counter()
            flags = ["--params", source, "--strict", "--no-tags", "--save", saved]
            report, busy = run(ranks, runner, program, *flags)
            seconds = time.perf_counter() - start
            call(checkpoint, "diff", options.model, saved)
            source = saved

            memory, read, written = (max(busy[x]) - max(idle[x]) for x in COUNTS)
            held, backed_up, restored = (
                max(rank[f"{x}_bytes"] for rank in report["ranks"])
                for x in ("parameter", "backup", "restore")
            )
            total = sum(busy["written"]) - sum(idle["written"])
            sizes = [held, memory, read, backed_up, restored, written, total]
            cells = " | ".join(f"{size / 1e6:.1f}" for size in sizes)
            print(f"| {ranks} | {cells} | {seconds:.1f} |", flush=True)
    print("\nEach saved file equals the model bit for bit.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--watch"]:
        sys.exit(watch(sys.argv[2], sys.argv[3:]))
    main()
