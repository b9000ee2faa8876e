"""Unmodified models of transformers, beside eager. docs/guides/frontend.md shows the table."""

import copy
from pathlib import Path

import pytest

import ballast
from architectures import ARCHITECTURES, find_architecture

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
frontend = pytest.importorskip("ballast.frontend")

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "frontend.md"
CACHE_LENGTH = 24

# The programs that serve all prompts and batches: one to prefill, and one to decode.
PROGRAMS = dict.fromkeys((each.name for each in ARCHITECTURES), 2)
# Those of the models that have a sliding window by default, if the text outgrows it. The cache's
# Python code branches on whether a prompt fits, and on whether the window is full.
WINDOW_PROGRAMS = {"Mistral": 4, "Gemma2": 4, "Gemma3": 4}
# Mamba pads a prompt that is shorter than its convolution, in a branch of its own.
SHORT_PROMPT_PROGRAMS = {"Mamba": 3}


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def make_cache(config):
    cache = transformers.StaticCache(config.get_text_config(decoder=True), CACHE_LENGTH)
    if config.is_encoder_decoder:
        return transformers.EncoderDecoderCache(cache, transformers.DynamicCache())
    return cache


def list_state(cache):
    """The tensors, counters and flags of a cache."""
    if isinstance(cache, transformers.EncoderDecoderCache):
        halves = cache.self_attention_cache, cache.cross_attention_cache
        return [cache.is_updated, *map(list_state, halves)]
    kinds = torch.Tensor, int, dict, type(None)
    return [{x: y for x, y in vars(each).items() if isinstance(y, kinds)} for each in cache.layers]


class Pair:
    """Gives the same tokens to a model and to its compiled form, each with its own cache."""

    def __init__(self, name, *, keyword="cache", is_padded=False, **settings):
        self.model = find_architecture(name).build(**settings)
        self.keyword, self.is_padded, self.compiled = keyword, is_padded, None

    def prefill(self, batch, length):
        config = self.model.config
        self.ours, self.theirs = make_cache(config), make_cache(config)
        self.mask = torch.ones(batch, 0, dtype=torch.long)
        # Row `i` of a padded batch starts with `i` tokens of padding.
        mask = torch.ones(batch, length, dtype=torch.long)
        mask = mask.triu() if self.is_padded else mask
        self.source = {}
        if config.model_type == "whisper":
            frames = 2 * config.max_source_positions
            self.source = {"input_features": torch.randn(batch, config.num_mel_bins, frames)}
        elif config.is_encoder_decoder:
            self.source = {"input_ids": torch.randint(1, 256, (batch, length + 4))}
            if self.is_padded:
                self.source["attention_mask"] = torch.ones_like(self.source["input_ids"]).triu()
        output = self.read(mask)
        if config.is_encoder_decoder:
            del self.source[self.model.main_input_name]
            self.source["encoder_outputs"] = (output.encoder_last_hidden_state,)

    def decode(self, count):
        for _ in range(count):
            self.read(torch.ones(len(self.mask), 1, dtype=torch.long))

    def read(self, mask):
        config, length = self.model.config, mask.shape[1]
        self.mask = torch.cat([self.mask, mask], dim=1)
        inputs = {"input_ids": torch.randint(1, 256, mask.shape)}
        if self.is_padded:
            # Mamba's mask is for the new tokens, and the others' for all so far.
            inputs["attention_mask"] = mask if config.model_type == "mamba" else self.mask
            if config.model_type not in ("mamba", "t5"):
                inputs["position_ids"] = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -length:].clone()
        if config.is_encoder_decoder:
            inputs = {f"decoder_{name}": x for name, x in inputs.items()} | self.source
        ours, theirs = (inputs | {self.keyword: cache} for cache in (self.ours, self.theirs))
        if self.compiled is None:
            tags = {"cache_only": [self.keyword]}
            self.compiled = frontend.compile(self.model, (), ours, tags=tags)
        output, expected = self.compiled(**ours), self.model(**theirs)
        assert type(output) is type(expected)
        assert output.cache is self.ours
        # What a model says at a token of padding means nothing.
        assert_close(output.logits[mask.bool()], expected.logits[mask.bool()])
        return output

    def undo(self, count):
        """Decodes tokens and takes them back: ours by a tag, and eager's by a copy."""
        kept = copy.deepcopy((self.theirs, self.mask, list_state(self.ours)))
        self.compiled.store.backup("cache_only")
        self.decode(count)
        self.compiled.store.restore("cache_only")
        self.theirs, self.mask, state = kept
        torch.testing.assert_close(list_state(self.ours), state, rtol=0, atol=0)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def converse(pair, batch, length):
    pair.prefill(batch, length)
    pair.decode(2)
    pair.undo(3)
    pair.decode(2)


@pytest.mark.parametrize("name", PROGRAMS)
def test_padded_batches_of_any_size_prefill_decode_and_roll_back(name, loads):
    pair = Pair(name, is_padded=True)
    for batch, length in ((2, 5), (3, 9), (4, 4)):
        converse(pair, batch, length)
        assert len(loads) == PROGRAMS[name]
    if name in SHORT_PROMPT_PROGRAMS:
        for batch, length in ((2, 3), (2, 2)):
            converse(pair, batch, length)
            assert len(loads) == SHORT_PROMPT_PROGRAMS[name]


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
@pytest.mark.parametrize("name", ["Llama", "T5"])
def test_one_sequence_with_no_mask_and_the_older_name_of_the_cache(name, loads):
    pair = Pair(name, keyword="past_key_values")
    for length in (5, 9):
        converse(pair, 1, length)
        assert_close(list_state(pair.ours), list_state(pair.theirs))
    assert len(loads) == PROGRAMS[name]


@pytest.mark.parametrize("name", WINDOW_PROGRAMS)
def test_a_tag_brings_back_what_has_left_a_window(name, loads):
    pair = Pair(name, sliding_window=6)
    for batch, length in ((2, 3), (3, 4), (2, 9), (3, 11)):
        pair.prefill(batch, length)
        pair.undo(7)
        pair.decode(7)
        pair.undo(3)
        pair.decode(2)
        assert_close(list_state(pair.ours), list_state(pair.theirs))
    assert len(loads) == WINDOW_PROGRAMS[name]


def read_section():
    return PAGE.read_text().partition("\n## Models\n")[2].partition("\n## ")[0]


def test_the_example_on_the_page():
    model, ids = find_architecture("GPT-2").build(), torch.tensor([[3, 4, 5]])
    names = {"transformers": transformers, "frontend": frontend, "model": model, "ids": ids}
    exec(read_section().partition("```python\n")[2].partition("```")[0], names)
    assert_close(names["logits"], model(torch.cat([ids, names["token"]], 1)).logits[:, -1:])
    assert names["cache"].get_seq_length() == 3


def write_row(architecture):
    name, more = architecture.name, ""
    if name in WINDOW_PROGRAMS:
        more = f"{WINDOW_PROGRAMS[name]} if texts outgrow the sliding window"
    if name in SHORT_PROMPT_PROGRAMS:
        more = f"{SHORT_PROMPT_PROGRAMS[name]} if some prompts are shorter than the convolution"
    cache = type(make_cache(architecture.configure())).__name__
    return f"| {name} | `{cache}` | {PROGRAMS[name]} | {more} |".replace("|  |", "| |")


def test_the_page_shows_this_table():
    head = ["| Architecture | Cache | Programs | More programs |", "|---|---|--:|---|"]
    table = [*head, *map(write_row, ARCHITECTURES)]
    if [line for line in read_section().splitlines() if line.startswith("|")] != table:
        pytest.fail("\n".join([f"'## Models' in {PAGE} has to show:", "", *table]), pytrace=False)
