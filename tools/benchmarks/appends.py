"""Times an append to a KV cache on IREE, in each spelling, beside a handwritten `insert_slice`.

Each spelling is a PyTorch module, which the front end records and `ballast-opt` functionalizes.
After the timed calls, the cache has to hold what eager PyTorch gives.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import iree.compiler
import iree.runtime
import numpy as np
import torch
from torch import Tensor

from ballast import frontend
from iree_program import COMPILER_FLAGS

HEADS, WIDTH = 8, 64
CONFIG = iree.runtime.Config("local-sync")


def by_slice(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache[:, :, at[0] : at[0] + new.shape[2]] = new


def by_index(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache[:, :, at] = new


def by_heads(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache[0, torch.arange(HEADS)[:, None], at] = new[0]


def by_rows(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache[0].transpose(0, 1)[at] = new[0].transpose(0, 1)


def by_bits(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache.view(torch.int16).index_copy_(2, at, new.view(torch.int16))


def by_scatter(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache.scatter_(2, at.view(1, 1, -1, 1).expand_as(new), new)


def by_elements(cache: Tensor, at: Tensor, new: Tensor) -> None:
    cache.scatter_(2, at.view(1, 1, -1, 1).expand_as(new).contiguous(), new)


@dataclass(frozen=True)
class Spelling:
    name: str
    append: Callable[[Tensor, Tensor, Tensor], object]
    tokens: int = 1


SPELLINGS = [
    Spelling("`cache[:, :, i : i + 1] = k`", by_slice),
    Spelling("`narrow().copy_()`", lambda cache, at, new: cache.narrow(2, at[0], 1).copy_(new)),
    Spelling("`index_copy_`", lambda cache, at, new: cache.index_copy_(2, at, new)),
    Spelling("`cache[:, :, positions] = k`", by_index),
    Spelling("The same, through a transpose", by_rows),
    Spelling("`index_copy_` through `view(int16)`", by_bits),
    Spelling("`scatter_`, with an expanded index", by_scatter),
    Spelling("`index_put_`, with an index for each head", by_heads),
    Spelling("`scatter_`, with an index for each element", by_elements),
    Spelling("`cache[:, :, i : i + 16] = k`", by_slice, 16),
    Spelling("`index_copy_`", lambda cache, at, new: cache.index_copy_(2, at, new), 16),
]


class Cache(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, spelling: Spelling, length: int) -> None:
        super().__init__()
        self.append = spelling.append
        self.keys = torch.nn.Buffer(torch.zeros(1, HEADS, length, WIDTH))

    def forward(self, at: Tensor, new: Tensor) -> None:
        self.append(self.keys, at, new)


def write_by_hand(tokens: int, length: int) -> str:
    """The peer, which checks no bounds."""
    cache, new = (f"tensor<1x{HEADS}x{count}x{WIDTH}xf32>" for count in (length, tokens))
    return f"""
func.func @forward(%at: tensor<{tokens}xi64>, %new: {new}, %cache: {cache}) -> {cache} {{
  %c0 = arith.constant 0 : index
  %first = tensor.extract %at[%c0] : tensor<{tokens}xi64>
  %i = arith.index_cast %first : i64 to index
  %updated = tensor.insert_slice %new into %cache[0, 0, %i, 0] [1, {HEADS}, {tokens}, {WIDTH}]
    [1, 1, 1, 1] : {new} into {cache}
  return %updated : {cache}
}}"""


class Runner:
    """A function on IREE that takes positions, keys and the cache, and returns the cache."""

    def __init__(self, text: str) -> None:
        binary = iree.compiler.compile_str(text, extra_args=COMPILER_FLAGS)
        module = iree.runtime.VmModule.copy_buffer(CONFIG.vm_instance, binary)
        self._function = iree.runtime.load_vm_module(module, CONFIG).forward

    def time(self, calls: list[tuple[Tensor, Tensor]], expected: Tensor) -> float:
        """The median call's seconds. It fails if the calls do not leave the `expected` cache."""

        def to_device(tensor: Tensor) -> Any:
            return iree.runtime.asdevicearray(CONFIG.device, tensor.numpy())

        cache, seconds = to_device(torch.zeros_like(expected)), []
        first_address = cache.to_host().ctypes.data
        for at, new in [(to_device(at), to_device(new)) for at, new in calls]:
            start = time.perf_counter()
            cache = self._function(at, new, cache)
            seconds.append(time.perf_counter() - start)
            if cache.to_host().ctypes.data != first_address:
                sys.exit("error: IREE returned the cache in another buffer")
        if not np.array_equal(cache.to_host(), expected.numpy()):
            sys.exit("error: the cache on IREE differs from eager PyTorch's")
        return float(np.median(seconds))


def report(spelling: Spelling, peer: Runner, options: argparse.Namespace) -> None:
    tokens = spelling.tokens
    starts = torch.randint(options.length - tokens + 1, [options.calls])
    calls = [(at + torch.arange(tokens), torch.randn(1, HEADS, tokens, WIDTH)) for at in starts]
    module = Cache(spelling, options.length)
    passes = ["--ballast-functionalize", "--ballast-prepare-for-backend"]
    command = [options.build / "bin" / "ballast-opt", *passes]
    recorded = frontend.export(module, calls[0])
    runner = Runner(subprocess.check_output(command, input=recorded, text=True))
    for call in calls:
        module(*call)
    ours, theirs = (each.time(calls, module.keys) for each in (runner, peer))
    print(
        f"| {spelling.name} | {tokens} | {ours * 1e3:.3f} | {theirs * 1e3:.3f} "
        f"| {ours / theirs:.1f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="Ballast's build folder")
    add("--length", type=int, default=32768, metavar="N", help="tokens in the cache (32768)")
    add("--calls", type=int, default=200, metavar="N", help="calls of each spelling (200)")
    options = parser.parse_args()
    counts = {spelling.tokens for spelling in SPELLINGS}
    if options.length < max(counts) or options.calls < 1:
        parser.error(f"--length has to be at least {max(counts)}, and --calls positive")
    torch.manual_seed(0)
    peers = {tokens: Runner(write_by_hand(tokens, options.length)) for tokens in counts}
    print("| Spelling | Tokens | Through Ballast (ms) | By hand (ms) | Ratio |")
    print("|---|--:|--:|--:|--:|")
    try:
        for spelling in SPELLINGS:
            report(spelling, peers[spelling.tokens], options)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
