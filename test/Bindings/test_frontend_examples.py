"""Runs decode.py and speculate.py of docs/examples, on tiny random models."""

import copy
import json

import pytest

import ballast
import decode
import speculate
from architectures import find_architecture

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
speculate_loop = pytest.importorskip("speculate_loop")

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

CHUNK = 256 * 1024


def run(example, *arguments):
    """The examples set PyTorch's threads, which the other tests should not notice."""
    example.main([*map(str, arguments), "--threads", str(torch.get_num_threads())])


def test_decode_takes_an_architecture(tmp_path, capsys):
    run(decode, "qwen3_MoE", "--tokens", 6, "--repeat", 1, "--emit", tmp_path / "step.mlir")
    output = capsys.readouterr().out
    assert "All 6 new tokens equal those of transformers' generate." in output
    assert "PyTorch eager, its default cache" in output
    assert "cache.layers.1.keys" in (tmp_path / "step.mlir").read_text()


def test_decode_takes_a_directory_and_stops_where_generate_does(tmp_path, capsys):
    model = find_architecture("GPT-2").build()
    tokens = model.generate(torch.tensor([[1, 2, 3]]), max_new_tokens=3)[0, 3:].tolist()
    model.generation_config.eos_token_id = tokens[-1]
    model.save_pretrained(tmp_path)
    letters = {chr(ord("a") + at): at for at in range(26)}
    transformers.GPT2Tokenizer(vocab=letters, merges=[]).save_pretrained(tmp_path)
    run(decode, tmp_path, "--prompt", "bcd", "--repeat", 1)
    assert f"All {tokens.index(tokens[-1]) + 1} new tokens equal" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("example", "arguments", "message"),
    [
        (decode, ["./lama"], "'./lama' is no directory, and none of Llama, Qwen2, .*Mamba$"),
        (decode, ["T5"], "'T5' is an encoder-decoder model"),
        (decode, ["./translator"], "is an encoder-decoder model"),
        (decode, ["./empty"], "the config.json of './empty' cannot be read"),
        (decode, ["./weightless"], "transformers cannot load './weightless'"),
        (decode, ["weightless/config.json"], "is a file; give the directory"),
        (decode, ["llama", "--prompt", ""], "finds no token in the prompt"),
        (decode, ["gpt2", "--prompt", "abc", "--tokens", 8191], "do not fit the 8192 positions"),
        (speculate, ["llama", "--cache", 100], "do not fit --cache 100"),
        (speculate, ["llama", "--draft", "whisper"], "is an encoder-decoder model"),
        (speculate, ["mamba"], "has recurrent layers"),
    ],
)
def test_errors(example, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    find_architecture("Llama").configure().save_pretrained("weightless")
    (tmp_path / "translator").mkdir()
    (tmp_path / "translator/config.json").write_text(json.dumps({"is_encoder_decoder": True}))
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run(example, *arguments)


def test_speculate_reports_what_it_moved(capsys):
    run(speculate, "llama", "--prompt", "abcabcab", "--tokens", 32)
    output = capsys.readouterr().out
    assert "All 32 new tokens equal those of transformers' generate." in output
    assert "restores undid the rejected guesses" in output


@torch.no_grad()
def test_rejected_tokens_are_undone_by_moving_only_their_chunks():
    model = find_architecture("Qwen2").build(head_dim=64)
    # A draft that is nearly the target is right at some times, and wrong at others.
    cheaper = copy.deepcopy(model)
    torch.manual_seed(0)
    cheaper.lm_head.weight.add_(torch.randn_like(cheaper.lm_head.weight), alpha=0.06)
    prompt, count = [5, 6, 7, 8], 40
    target = speculate_loop.Reader(model, prompt, 8192)
    draft = speculate_loop.ModelDraft(speculate_loop.Reader(cheaper, prompt, 64))
    outcome = speculate_loop.speculate(target, draft, prompt, count, lookahead=3)

    plain = decode.decode(model, transformers.DynamicCache(), prompt, count)
    assert outcome.tokens == plain.tokens
    assert 0 < outcome.accepted < outcome.guessed
    assert target.calls < count
    # Each of 2 layers has keys and values for 2 heads, which take 8 chunks each, and a counter.
    assert [layer.keys.nbytes for layer in target.cache.layers] == [2 * 8 * CHUNK] * 2
    moved = target.compiled.store.stats.restore_bytes
    assert 0 < moved <= outcome.restores * 2 * (2 * 2 * CHUNK + 8)
    # Nothing is left of the rejected tokens.
    for layer in target.cache.layers:
        assert layer.get_seq_length() == target.kept
        assert not layer.keys[:, :, target.kept :].any()
