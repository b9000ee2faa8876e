"""Tiny configurations of the transformers architectures that the front end is tested with."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Architecture:
    name: str
    model_type: str
    # What differs from transformers' defaults. The way to compute attention never does.
    settings: dict[str, Any]
    has_encoder: bool = False

    def configure(self, **settings: Any) -> Any:
        import transformers

        return transformers.AutoConfig.for_model(self.model_type, **self.settings | settings)

    def build(self, **settings: Any) -> Any:
        """A model with random weights, which are the same each time."""
        import torch
        import transformers

        kind = transformers.AutoModelForCausalLM
        if self.model_type == "whisper":
            kind = transformers.AutoModelForSpeechSeq2Seq
        elif self.has_encoder:
            kind = transformers.AutoModelForSeq2SeqLM
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return kind.from_config(self.configure(**settings)).eval()


# A token is a byte, and none ends the text.
_TOKENS = {"vocab_size": 256, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
# With weights as small as the default, the next token would hardly depend on the earlier ones.
_LAYERS = _TOKENS | {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.2}
_ATTENTION = _LAYERS | {"num_attention_heads": 4, "max_position_embeddings": 8192}
_DECODER = _ATTENTION | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
_EXPERTS = _DECODER | {"num_experts_per_tok": 2}
_BOTH_LAYERS = {"layer_types": ["sliding_attention", "full_attention"]}
_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
_WHISPER = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 12, "init_std": 0.2} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 48))
}

ARCHITECTURES = (
    Architecture("Llama", "llama", _DECODER),
    Architecture("Qwen2", "qwen2", _DECODER),
    Architecture("Qwen3", "qwen3", _DECODER),
    Architecture("Mistral", "mistral", _DECODER),
    Architecture("Gemma", "gemma", _DECODER),
    Architecture("Gemma2", "gemma2", _DECODER | _BOTH_LAYERS),
    Architecture("Gemma3", "gemma3_text", _DECODER | _BOTH_LAYERS),
    Architecture("Phi3", "phi3", _DECODER),
    Architecture("GPT-2", "gpt2", _ATTENTION),
    Architecture("GPT-NeoX", "gpt_neox", _ATTENTION | {"intermediate_size": 48}),
    Architecture("Mixtral", "mixtral", _EXPERTS | {"num_local_experts": 4}),
    Architecture(
        "Qwen3-MoE", "qwen3_moe", _EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16}
    ),
    Architecture("Mamba", "mamba", _LAYERS | {"state_size": 4}),
    Architecture("T5", "t5", _TOKENS | _T5, has_encoder=True),
    Architecture(
        "Whisper", "whisper", _TOKENS | _WHISPER | {"decoder_start_token_id": 1}, has_encoder=True
    ),
)


def find_architecture(name: str) -> Architecture | None:
    """Ignores case, hyphens and underscores, so `qwen3_moe` finds Qwen3-MoE."""

    def simplify(text: str) -> str:
        return re.sub("[-_]", "", text.lower())

    for each in ARCHITECTURES:
        if simplify(name) in (simplify(each.name), simplify(each.model_type)):
            return each
    return None


def find_tiny(name: str) -> Architecture | None:
    """A model's directory comes before an architecture of the same name."""
    return None if Path(name, "config.json").exists() else find_architecture(name)
