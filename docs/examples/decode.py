"""Decode greedily with a GPT-2, in Ballast and in eager PyTorch, and compare the two."""

import argparse
import json
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ballast_tools import Tools
from decode_blas import configure_blas
from decode_program import Decoder, write_program
from model_file import find_model_file


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        default="distilbert/distilgpt2",
        metavar="MODEL",
        help="a model's directory, or its name on huggingface.co (default: %(default)s)",
    )
    add("--prompt", default="The history of the compiler begins in", metavar="TEXT")
    add("--tokens", type=int, default=64, metavar="N", help="new tokens (default: 64)")
    add("--repeat", type=int, default=5, metavar="N", help="time the best of N runs (default: 5)")
    cores = len(os.sched_getaffinity(0))
    add("--threads", type=int, default=cores, metavar="N", help="default: all usable cores")
    add("--blas", default="libopenblas.so.0", metavar="LIBRARY", help="default: %(default)s")
    add("--emit", type=Path, metavar="OUT", help="keep the generated IR here")
    Tools.add_options(parser, has_devices=False)
    options = parser.parse_args()
    for name in ("tokens", "repeat", "threads"):
        if getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    if not options.prompt:
        parser.error("--prompt must not be empty")
    if Path(options.model).is_file():
        parser.error("MODEL needs its configuration and tokenizer too; give its directory")
    return options


@dataclass(frozen=True)
class Run:
    tokens: list[int]
    seconds: float


def time_eager(decode: Callable[[], list[int]], repeat: int) -> Run:
    return Run(decode(), min(timeit.repeat(decode, number=1, repeat=repeat)))


def check_tokens(who: str, tokens: list[int], expected: list[int]) -> None:
    if tokens != expected:
        sys.exit(f"error: the tokens differ\n  {who}: {tokens}\n  generate: {expected}")


def check_ties(decoder: Decoder, parameters: list[Any]) -> None:
    """Each weight that both ends of the model use has to be a single parameter."""
    canonical = {name: each["name"] for each in parameters for name in each["aliases"]}
    for first in decoder.embed:
        for last in decoder.choose:
            if first.identity != last.identity:
                continue
            if canonical.get(first.name, first.name) != canonical.get(last.name, last.name):
                sys.exit(f"error: {first.name} and {last.name} were recorded apart")
            print(f"{first.name} and {last.name} are one parameter.")


def print_speed(who: str, first: Run, whole: Run) -> None:
    tokens, seconds = len(whole.tokens) - 1, whole.seconds - first.seconds
    rate = f"{tokens / seconds:.1f}" if tokens and seconds > 0 else "-"
    print(f"  {who:26}{rate:>9}{first.seconds * 1e3:>14.0f} ms")


def compare(options: argparse.Namespace, scratch: Path) -> None:
    tools = Tools(options)
    blas = configure_blas(options.blas, options.threads)
    file = find_model_file(options.model)
    stored = json.loads(tools.call("ballast-checkpoint", "list", file, "--json"))["tensors"]
    # These take seconds to import, which --help and a wrong option need not wait for.
    try:
        from decode_eager import EagerModel
        from decode_export import export_decoder
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error.name} is missing; run 'tools/quickstart decode'")

    eager = EagerModel(options.model, options.threads)
    prompt: list[int] = eager.tokenizer.encode(options.prompt)
    if not prompt:
        sys.exit(f"error: the tokenizer of {options.model!r} finds no token in the prompt")
    # The last new token is never fed back.
    if len(prompt) + options.tokens - 1 > (positions := eager.module.config.n_positions):
        sys.exit(
            f"error: a prompt of {len(prompt)} tokens and {options.tokens} new ones "
            f"do not fit the model's {positions} positions"
        )

    print("Exporting the compute with torch-mlir, and running both sides", file=sys.stderr)
    start = time.perf_counter()
    decoder = export_decoder(eager.module, {tensor["name"] for tensor in stored})
    source: Path = (options.emit or scratch / "decode.mlir").absolute()
    source.write_text(write_program(decoder))
    # A callee takes dense buffers, so a call would copy the filled part of a cache.
    inlined = scratch / "inlined.mlir"
    tools.call("ballast-opt", source, "--ballast-record-parameters", "--inline", "-o", inlined)
    export_seconds = time.perf_counter() - start

    def run_ballast(count: int) -> Any:
        return tools.run(
            inlined,
            f"--params={file}",
            f"--blas={options.blas}",
            f"--copy-threads={options.threads}",
            f"--repeat={options.repeat + 1}",
            "--count-copies",
            *(f"--input={value}" for value in (prompt, count, eager.stop)),
        )

    # Each side runs for one token and for all, and the difference leaves the prompt out.
    expected = eager.generate(prompt, options.tokens)
    reports = [run_ballast(1), run_ballast(options.tokens)]
    ballast = [Run(each["results"][0], each["program"]["fastest_call_seconds"]) for each in reports]
    check_tokens("Ballast", ballast[1].tokens, expected)
    print(f"{options.prompt}{eager.tokenizer.decode(ballast[1].tokens)}\n")
    print(f"All {len(expected)} new tokens equal those of transformers' generate.")
    check_ties(decoder, reports[1]["parameters"])

    print(f"\nThreads: {options.threads}. BLAS: {blas}. Prompt: {len(prompt)} tokens.")
    print(f"  {'':26}{'tokens/s':>9}{'first token':>17}")
    print_speed("Ballast", *ballast)
    for who, decode in (("generate", eager.generate), ("bare loop", eager.loop)):
        first, whole = (
            time_eager(partial(decode, prompt, count), options.repeat)
            for count in (1, len(expected))
        )
        check_tokens(who, whole.tokens, expected)
        print_speed(f"PyTorch eager, {who}", first, whole)
    compile_seconds = reports[1]["program"]["compile_seconds"]
    print(f"Not included: {export_seconds:.1f} s to export, {compile_seconds:.1f} s to compile.")

    if later := len(expected) - 1:
        before, after = (each["program"]["copied_bytes"] for each in reports)
        copied = (after - before) / (options.repeat + 1) / later
        appended = len(decoder.layers) * 2 * decoder.heads * decoder.head_size * 4
        print(
            f"\nBallast copies {copied:,.0f} bytes for each token; "
            f"its new keys and values take {appended:,}."
        )


def main() -> None:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="ballast-") as scratch:
            compare(options, Path(scratch))
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
