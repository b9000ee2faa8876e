"""What frontend.py measures. Each trial is one side of one part, and has a process to itself.

A trial's `warm_up` compiles it. That and each `run` return a `Sample`.
"""

import argparse
import contextlib
import itertools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from architectures import find_tiny
from decode_model import load_module


@dataclass(frozen=True)
class Sample:
    figures: tuple[float, ...]
    # The logits or losses, as a NumPy array, to be compared with eager's.
    result: Any


def import_compiler(side: str) -> None:
    """No side's time includes the import of its compiler."""
    if side == "inductor":
        import torch._inductor.compile_fx  # noqa: F401
    elif side in ("ballast", "backend"):
        import ballast.frontend  # noqa: F401


def prepare(side: str, function: Any, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    if side == "ballast":
        from ballast import frontend

        return frontend.compile(function, args, kwargs)
    if side in ("inductor", "backend"):
        function = torch.compile(function, backend="ballast" if side == "backend" else side)
    return function  # type: ignore[no-any-return]


def make_model(options: argparse.Namespace, layers: int | None) -> Any:
    """The pretrained model, or a random one of its shape with that many layers."""
    dtype = getattr(torch, options.dtype)
    if layers is None:
        return load_module(options.model).to(dtype)
    tiny = find_tiny(options.model)
    config = tiny.configure() if tiny else transformers.AutoConfig.from_pretrained(options.model)
    config.num_hidden_layers = layers
    if kinds := vars(config).get("layer_types"):
        config.layer_types = list(itertools.islice(itertools.cycle(kinds), layers))
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def draw_tokens(model: Any, *shape: int) -> Any:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(model.config.vocab_size, shape, generator=generator)


def make_used_cache(model: Any, length: int) -> Any:
    """An empty cache whose tensors exist, as transformers gives one to `torch.compile`."""
    cache = transformers.StaticCache(model.config, max_cache_len=length)
    with torch.no_grad():
        model(draw_tokens(model, 1, 1), cache=cache)
    cache.reset()
    return cache


class Decoding:
    """Reads a prompt, and then single tokens. They are given, so that every side does the same."""

    def __init__(self, options: argparse.Namespace, side: str, layers: int | None) -> None:
        self._side, self._model = side, make_model(options, layers)
        length = options.prompt_tokens + options.tokens
        tokens = draw_tokens(self._model, 1, length)
        pieces = tokens.split([options.prompt_tokens] + [1] * options.tokens, dim=1)
        self._pieces = [piece.clone(memory_format=torch.contiguous_format) for piece in pieces]
        self._cache = make_used_cache(self._model, length)

    def warm_up(self) -> Sample:
        start = time.perf_counter()
        example = {"cache": self._cache, "logits_to_keep": 1}
        self._function = prepare(self._side, self._model, self._pieces[0], **example)
        result = self.run().result
        return Sample((time.perf_counter() - start,), result)

    def run(self) -> Sample:
        cache = self._cache
        cache.reset()
        if self._side == "eager-growing":
            cache = transformers.DynamicCache(config=self._model.config)
        logits, times = [], [time.perf_counter()]
        with torch.inference_mode() if self._side.startswith("eager") else torch.no_grad():
            for piece in self._pieces:
                logits.append(self._function(piece, cache=cache, logits_to_keep=1).logits)
                times.append(time.perf_counter())
        each = (times[-1] - times[1]) / (len(self._pieces) - 1)
        return Sample((each, times[1] - times[0]), torch.cat(logits).float().numpy())


class Compiling:
    """Goes from a model to the logits of one token."""

    def __init__(self, options: argparse.Namespace, side: str, layers: int | None) -> None:
        self._side, self._model = side, make_model(options, layers)
        self._cache = make_used_cache(self._model, options.prompt_tokens + options.tokens)

    def warm_up(self) -> Sample:
        token, start = draw_tokens(self._model, 1, 1), time.perf_counter()
        with torch.no_grad():
            function = prepare(self._side, self._model, token, cache=self._cache)
            logits = function(token, cache=self._cache).logits
        return Sample((time.perf_counter() - start,), logits.float().numpy())


def read_peak_bytes() -> tuple[int, int]:
    """The peak of resident memory, and that less the mapped files, such as shared libraries."""
    status = Path("/proc/self/status").read_text()
    peak, files = (int(re.findall(rf"{x}:\s*(\d+) kB", status)[0]) for x in ("VmHWM", "RssFile"))
    return peak * 1024, (peak - files) * 1024


class Training:
    """Takes steps of AdamW with a clip, all on one batch, so that the loss falls with each."""

    def __init__(self, options: argparse.Namespace, side: str, layers: int | None) -> None:
        model = make_model(options, layers).train()
        fused = True if side == "eager-fused" else None
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=fused)

        def step(tokens: Any) -> Any:
            loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        self._side, self._step = side, step
        self._tokens = draw_tokens(model, options.batch, options.length)

    def warm_up(self) -> Sample:
        """Takes two steps, since the first one differs: it makes the optimizer's moments."""
        start = time.perf_counter()
        self._function = prepare(self._side, self._step, self._tokens)
        torch.manual_seed(0)
        losses = torch.stack([self._function(self._tokens) for _ in range(2)])
        sample = Sample((time.perf_counter() - start, *read_peak_bytes()), losses.float().numpy())
        # This starts the peak afresh. Where Linux refuses, the later peaks include the warm-up.
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        return sample

    def run(self) -> Sample:
        start = time.perf_counter()
        loss = self._function(self._tokens)
        return Sample((time.perf_counter() - start, *read_peak_bytes()), loss.float().numpy())


TRIALS = {"decode": Decoding, "compile": Compiling, "train": Training}
