"""Loads a language model with transformers, or makes a tiny random one, and decodes eagerly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from architectures import find_tiny
from decode_options import first_line


@contextmanager
def loading(name: str) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    # Each format of weights and of tokenizers has its own errors, and they share no base.
    except Exception as error:
        sys.exit(f"error: transformers cannot load {name!r}: {first_line(error)}")


def load_module(name: str) -> Any:
    with loading(name):
        if tiny := find_tiny(name):
            return tiny.build()
        return transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False
        ).eval()


class LanguageModel:
    """A model and its tokenizer. A tiny random model has none: its tokens are bytes."""

    def __init__(self, name: str) -> None:
        self.name, self.module = name, load_module(name)
        self.tokenizer: Any = None
        if tiny := find_tiny(name):
            print(f"Using a tiny {tiny.name} with random weights", file=sys.stderr)
        else:
            with loading(name):
                self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                    name, trust_remote_code=False
                )
        self.config: Any = self.module.config.get_text_config(decoder=True)
        # A model's own settings may ask for sampling, beams or penalties.
        stop = self.module.generation_config.eos_token_id
        self.module.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=stop
        )

    def encode(self, text: str) -> list[int]:
        if self.tokenizer is None:
            tokens = list(text.encode(errors="surrogateescape"))
        else:
            tokens = self.tokenizer.encode(text.encode(errors="replace").decode()) if text else []
        if not tokens:
            sys.exit(f"error: {self.name!r} finds no token in the prompt")
        return tokens

    def spell(self, prompt: str, tokens: list[int]) -> str:
        return prompt + (self.tokenizer.decode(tokens) if self.tokenizer else f" {tokens}")

    def require_room(self, prompt: list[int], count: int) -> None:
        positions = getattr(self.config, "max_position_embeddings", None)
        # The last new token is never fed back.
        if positions and len(prompt) + count - 1 > positions:
            sys.exit(
                f"error: a prompt of {len(prompt)} tokens and {count} new ones "
                f"do not fit the {positions} positions of {self.name!r}"
            )

    def generate(self, prompt: list[int], count: int) -> list[int]:
        """The right answer. It is shorter than `count` if the model ends the text."""
        given = torch.tensor([prompt])
        whole = self.module.generate(
            given, attention_mask=torch.ones_like(given), max_new_tokens=count
        )
        return [int(token) for token in whole[0, len(prompt) :]]


def check_tokens(who: str, tokens: list[int], expected: list[int]) -> None:
    if tokens != expected:
        sys.exit(f"error: the tokens differ\n  {who}: {tokens}\n  generate: {expected}")
