"""Loads a GPT-2 with transformers, and decodes with it in eager PyTorch."""

import sys
from typing import Any

import torch
import transformers


class EagerModel:
    def __init__(self, name: str, threads: int) -> None:
        torch.set_num_threads(threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type != "gpt2" or config.scale_attn_by_inverse_layer_idx:
                sys.exit(f"error: {name!r} is not a GPT-2 whose layers all compute the same")
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
            self.module: Any = transformers.GPT2LMHeadModel.from_pretrained(
                name, dtype=torch.float32, use_safetensors=True
            ).eval()
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            sys.exit(f"error: transformers cannot load {name!r}: {cause}")
        self.stop: int = -1 if config.eos_token_id is None else config.eos_token_id
        # A model's own settings may ask for sampling, beams or penalties.
        self.module.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=config.eos_token_id, pad_token_id=config.eos_token_id
        )

    def generate(self, prompt: list[int], count: int) -> list[int]:
        given = torch.tensor([prompt])
        with torch.inference_mode():
            whole = self.module.generate(
                given, attention_mask=torch.ones_like(given), max_new_tokens=count
            )
        return [int(token) for token in whole[0, len(prompt) :]]

    def loop(self, prompt: list[int], count: int) -> list[int]:
        """The same without the bookkeeping of `generate`, and without stopping early."""
        tokens: list[int] = []
        latest, cache = torch.tensor([prompt]), transformers.DynamicCache(config=self.module.config)
        with torch.inference_mode():
            while len(tokens) < count:
                logits = self.module(latest, cache=cache, use_cache=True, logits_to_keep=1).logits
                latest = logits.argmax(-1)
                tokens.append(int(latest))
        return tokens
