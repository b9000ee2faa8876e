"""Decode greedily with an unmodified transformers model, compiled and in eager PyTorch."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decode_options import check_model, make_parser, positive, require_packages


@dataclass(frozen=True)
class Run:
    tokens: list[int]
    first_seconds: float
    later_seconds: float


def decode(model: Callable[..., Any], cache: Any, prompt: list[int], count: int) -> Run:
    """The same loop runs the module and what Ballast has compiled from it."""
    import torch

    tokens: list[int] = []
    latest, times = torch.tensor([prompt]), [time.perf_counter()]
    with torch.no_grad():
        while len(tokens) < count:
            latest = model(latest, cache=cache, logits_to_keep=1).logits.argmax(-1)
            tokens.append(int(latest))
            times.append(time.perf_counter())
    return Run(tokens, times[1] - times[0], times[-1] - times[1])


def print_speed(who: str, runs: list[Run]) -> None:
    later = len(runs[0].tokens) - 1
    rate = f"{later / min(run.later_seconds for run in runs):.1f}" if later else "-"
    print(f"  {who:32}{rate:>9}{min(run.first_seconds for run in runs) * 1e3:>14.1f} ms")


def compare(options: argparse.Namespace) -> None:
    # These take seconds to import, which --help and a wrong option need not wait for.
    import torch
    from transformers import DynamicCache, StaticCache

    from ballast import frontend
    from decode_model import LanguageModel, check_tokens

    torch.set_num_threads(options.threads)
    model = LanguageModel(options.model)
    prompt = model.encode(options.prompt)
    model.require_room(prompt, options.tokens)
    expected = model.generate(prompt, options.tokens)

    def make_cache() -> Any:
        return StaticCache(model.config, max_cache_len=len(prompt) + len(expected))

    print("Compiling, and running both sides", file=sys.stderr)
    start = time.perf_counter()
    example = {"cache": make_cache(), "logits_to_keep": 1}
    compiled = frontend.compile(model.module, (torch.tensor([prompt]),), example)
    # That was the program for prompts. The one for single tokens is compiled when it is needed.
    tokens = decode(compiled, make_cache(), prompt, len(expected)).tokens
    first_run_seconds = time.perf_counter() - start
    if options.emit:
        options.emit.write_text(compiled.ir)
    check_tokens("Ballast", tokens, expected)
    print(f"{model.spell(options.prompt, tokens)}\n")
    print(f"All {len(tokens)} new tokens equal those of transformers' generate.")

    sides = {
        "Ballast": (compiled, make_cache),
        "PyTorch eager, the same cache": (model.module, make_cache),
        "PyTorch eager, its default cache": (
            model.module,
            lambda: DynamicCache(config=model.config),
        ),
    }
    runs: dict[str, list[Run]] = {who: [] for who in sides}
    for _ in range(options.repeat):
        for who, (function, make) in sides.items():
            runs[who].append(decode(function, make(), prompt, len(expected)))
            check_tokens(who, runs[who][-1].tokens, expected)
    print(f"\nThreads: {options.threads}. Prompt: {len(prompt)} tokens.")
    print(f"  {'':32}{'tokens/s':>9}{'first token':>17}")
    for who in sides:
        print_speed(who, runs[who])
    print(
        f"Not included: Ballast's first run, which took {first_run_seconds:.1f} s with compiling."
    )


def main(arguments: list[str]) -> None:
    parser = make_parser(__doc__, "The history of the compiler begins in")
    add = parser.add_argument
    add("--repeat", type=positive, default=5, metavar="N", help="time the best of N (default: 5)")
    add("--emit", type=Path, metavar="OUT", help="write the IR of the last call here")
    options = parser.parse_args(arguments)
    check_model(options.model)
    if options.dry_run:
        return
    require_packages("decode")
    import ballast

    try:
        compare(options)
    except (OSError, ballast.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
