"""Run an RL trainer's step on every tensor of a checkpoint.

Each step restores the reference policy and uses its weights, restores the old
policy and uses those, restores the actor, makes it the old policy, updates it in
place, and backs it up. The update is a stand-in, so the saved model is for
checking, not for use.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from ballast_tools import Tools, format_bytes, print_traffic
from model_file import find_model_file
from rl_program import Tensor, write_program


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("file", metavar="FILE", help="a checkpoint, or a model on huggingface.co")
    parser.add_argument("--steps", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--save", type=Path, metavar="OUT", help="write the final weights here")
    parser.add_argument("--check", action="store_true", help="compare the result with NumPy's")
    parser.add_argument("--emit", type=Path, metavar="OUT", help="keep the generated IR here")
    Tools.add_options(parser)
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    return options


def list_tensors(listing: dict[str, Any]) -> list[Tensor]:
    tensors = [
        Tensor(entry["name"], entry["dtype"], entry["shape"]) for entry in listing["tensors"]
    ]
    for tensor in tensors:
        if not tensor.name or "\0" in tensor.name:
            sys.exit(f"error: the name {tensor.name!r} is empty or has a zero byte; rename it")
        if layout := listing["details"].get(tensor.name, {}).get("layout"):
            sys.exit(f"error: {tensor.name!r} is {layout}, and this example takes dense tensors")
    return tensors


def print_transfers(report: dict[str, Any]) -> None:
    print_traffic(report["stats"])
    # The first two steps also pay for touching the tags' new pages.
    moved, seconds = report["last_call"]["moved_bytes"], report["last_call"]["transfer_seconds"]
    rate = f" ({moved / seconds / 1e9:.2f} GB/s)" if seconds > 0 else ""
    print(f"The last step moved {format_bytes(moved)} in {seconds * 1e3:.1f} ms{rate}.")


def run_steps(options: argparse.Namespace, scratch: Path) -> None:
    tools = Tools(options)
    model = find_model_file(options.file)
    listing = json.loads(tools.call("ballast-checkpoint", "list", model, "--json", "--no-tags"))
    tensors = list_tensors(listing)
    trained = sum(tensor.trained for tensor in tensors)
    print(
        f"{model.name}: {len(tensors)} tensors "
        f"({trained} trained, {len(tensors) - trained} frozen), {options.steps} steps",
        flush=True,
    )

    program = write_program(tensors)
    source: Path = (options.emit or scratch / "rl_step.mlir").absolute()
    source.write_text(program.text)
    arguments = [f"--entry={program.entry}", f"--params={model}", f"--repeat={options.steps}"]
    # Each run starts its three policies afresh, and saves the weights alone.
    arguments.append("--no-tags")
    saved: Path = options.save or scratch / "saved.safetensors"
    if options.save or options.check:
        arguments.append(f"--save={saved}")
    if options.check:
        # Only a check needs NumPy. The input is mapped now, as --save may replace it.
        import rl_check

        if listing["details"] or model.suffix != ".safetensors" or not model.is_file():
            converted = scratch / "start.safetensors"
            tools.call("ballast-checkpoint", "convert", model, converted, "--no-tags")
            model = converted
        start = rl_check.map_tensors(model)

    print_transfers(tools.run(source, *arguments))
    if options.save:
        print(f"Saved {saved}.")
    if options.check:
        if faults := rl_check.find_differences(start, rl_check.map_tensors(saved), options.steps):
            sys.exit("\n  ".join(["error: the result is not NumPy's:", *faults]))
        print(f"All {len(tensors)} tensors match NumPy bit for bit.")


def main() -> None:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="ballast-") as scratch:
            run_steps(options, Path(scratch))
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
