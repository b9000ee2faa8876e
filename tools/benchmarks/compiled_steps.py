"""Times programs that `ballast-cuda-pipeline` has compiled, beside PyTorch on the same GPU.

It runs from the bundle, which has the programs compiled. Exits with 1 if a result is wrong.
"""

import argparse
import contextlib
import ctypes
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import optimizer
from store import Store, Tensor

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor

ADAMW_SHAPES = [(256, 768), (768,), (768, 64), (3, 341), (1024, 256)] * 200
LAYERS, CACHE = 32, (8, 4096, 128)
SUMMED = 1 << 24


def write_append(shape: optimizer.Shape = CACHE) -> str:
    heads, _, depth = shape
    cache, row = optimizer.spell(shape), optimizer.spell((heads, depth))
    lines = [f"func.func @main(%at: index, %key: tensor<{row}>) {{"]
    for i in range(LAYERS):
        lines += [
            f'%cache{i} = ballast.capture "cache{i}" : !ballast.ref<{cache}>',
            f"%row{i} = ballast.slice %cache{i}[0, %at, 0] [{heads}, 1, {depth}] [1, 1, 1]"
            f" : !ballast.ref<{cache}> to !ballast.ref<{row}>",
            f"ballast.inplace %row{i} = %key : tensor<{row}>",
        ]
    return "\n".join([*lines, "return", "}", ""])


def write_sum() -> str:
    vector = f"tensor<{SUMMED}xf32>"
    return f"""func.func @main() -> tensor<f32> {{
      %ref = ballast.capture "x" : !ballast.ref<{SUMMED}xf32>
      %x = ballast.read %ref : {vector}
      %zero = arith.constant dense<0.0> : tensor<f32>
      %sum = linalg.reduce {{ arith.addf }} ins(%x : {vector}) outs(%zero : tensor<f32>)
          dimensions = [0]
      return %sum : tensor<f32>
    }}"""


def write_programs(folder: Path) -> None:
    (folder / "adamw.mlir").write_text(optimizer.write_adamw(ADAMW_SHAPES, initialized=False))
    (folder / "append.mlir").write_text(write_append())
    (folder / "sum.mlir").write_text(write_sum())


class Bench:
    """Each comparison checks Ballast's result, and then prints a row of the table."""

    def __init__(self, options: argparse.Namespace) -> None:
        # Writing the programs needs no PyTorch.
        import torch

        self.torch, self.options = torch, options
        self.device = "cpu" if options.double else "cuda"

    @contextlib.contextmanager
    def load(self, name: str, state: dict[str, "TorchTensor"]) -> Iterator[Callable[..., float]]:
        """Yields a function that calls the program, and returns its scalar result if it has one."""
        bundle, folder = self.options.build, "double" if self.options.double else "gpu"
        store = Store(bundle, "cuda", cuda_library=self.options.cuda_library)
        module = ctypes.CDLL(str(bundle.resolve() / folder / f"{name}.so"))
        program, results = ctypes.c_void_p(), ctypes.c_void_p()

        def describe(tensor: "TorchTensor") -> Tensor:
            element = "F32" if tensor.is_floating_point() else "I64"
            return store.describe(element, tensor.shape, tensor.data_ptr())

        def call(*arguments: "TorchTensor") -> float:
            given = (Tensor * len(arguments))(*map(describe, arguments))
            entry = (b"main", module.ballast_entry_main, given, len(given))
            store.call("ballastProgramCall", program, *entry, ctypes.byref(results))
            result = store.library.ballastResultsGet(results, 0).data
            value = ctypes.c_float.from_address(result).value if result else 0.0
            store.library.ballastResultsRelease(results)
            return value

        loaded = (module.ballast_manifest, module.ballast_initial_values, ctypes.byref(program))
        store.call("ballastProgramLoad", store.handle, *loaded)
        try:
            for key, tensor in state.items():
                store.bind(key, describe(tensor))
            self.wait()
            yield call
        finally:
            store.library.ballastProgramRelease(program)
            store.close()

    def wait(self) -> None:
        if not self.options.double:
            self.torch.cuda.synchronize()

    def report(self, label: str, is_right: bool, works: Sequence[Callable[[], Any]]) -> None:
        if not is_right:
            raise SystemExit(f"error: {label} gave a wrong result")
        if self.options.double:
            print(f"| {label} | right | not timed |", flush=True)
            return
        medians = []
        for work in works:
            seconds = []
            for _ in range(1 + self.options.runs):
                self.wait()
                start = time.perf_counter()
                work()
                self.wait()
                seconds.append(time.perf_counter() - start)
            medians.append(f"{statistics.median(seconds[1:]) * 1e3:.3f} ms")
        print(f"| {label} | {' | '.join(medians)} |", flush=True)

    def compare_adamw(self) -> None:
        torch = self.torch
        state = {"step": torch.zeros((), device=self.device)}
        weights = []
        for i, shape in enumerate(ADAMW_SHAPES):
            state |= {f"{name}{i}": torch.rand(shape, device=self.device) for name in "wg"}
            state |= {f"{name}{i}": torch.zeros(shape, device=self.device) for name in "mv"}
            weights.append(state[f"w{i}"].clone().requires_grad_())
            weights[-1].grad = state[f"g{i}"].clone()
        settings = (optimizer.RATE, optimizer.BETAS, optimizer.EPSILON, optimizer.WEIGHT_DECAY)
        fused = torch.optim.AdamW(weights, *settings, fused=True)

        def theirs() -> "TorchTensor":
            norm = torch.nn.utils.clip_grad_norm_(weights, optimizer.MAX_NORM)
            fused.step()
            return norm

        with self.load("adamw", state) as ours:
            is_right = abs(ours() / theirs().item() - 1) < 1e-4 and all(
                torch.allclose(state[f"w{i}"], weight, atol=1e-6)
                for i, weight in enumerate(weights)
            )
            self.report(f"AdamW with a clip, {len(weights)} tensors", is_right, [ours, theirs])

    def compare_append(self) -> None:
        torch, (heads, _, depth) = self.torch, CACHE
        caches = {f"cache{i}": torch.zeros(CACHE, device=self.device) for i in range(LAYERS)}
        # The C interface takes arguments from the host, so PyTorch starts there too.
        at, key = torch.tensor(7), torch.rand(heads, depth)

        def theirs() -> None:
            moved = key.to(self.device)
            for cache in caches.values():
                cache[:, 7].copy_(moved)

        with self.load("append", caches) as call:
            ours = functools.partial(call, at, key)
            ours()
            is_right = all(torch.equal(cache[:, 7].cpu(), key) for cache in caches.values())
            self.report(f"Append to {LAYERS} caches", is_right, [ours, theirs])

    def compare_sum(self) -> None:
        x = self.torch.rand(SUMMED, device=self.device)
        with self.load("sum", {"x": x}) as ours:
            is_right = abs(ours() / x.double().sum().item() - 1) < 1e-6
            self.report(f"Sum of {SUMMED} floats", is_right, [ours, lambda: x.sum().item()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--build", type=Path, help="the bundle's folder")
    action.add_argument("--write", type=Path, help="only write the programs' IR to this folder")
    parser.add_argument("--cuda-library", type=Path, help="the CUDA runtime")
    parser.add_argument("--double", action="store_true", help="only check, on a stand-in for CUDA")
    parser.add_argument("--runs", type=int, default=19, help="the runs to take the median of")
    options = parser.parse_args()
    if options.write:
        write_programs(options.write)
        return
    bench = Bench(options)
    print("| Step | Ballast | PyTorch |\n|---|---|---|")
    bench.compare_adamw()
    bench.compare_append()
    bench.compare_sum()


if __name__ == "__main__":
    main()
