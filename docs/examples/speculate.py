"""Decode speculatively, undo rejected tokens with a tag, and show how little that moves."""

import argparse
import sys

from ballast_tools import format_bytes
from decode_options import check_model, make_parser, positive, require_packages

PROMPT = (
    "The ship left the harbour on Monday with a cargo of tea. "
    "The ship left the harbour on Tuesday with a cargo of salt. The ship"
)


def run(options: argparse.Namespace) -> None:
    # These take seconds to import, which --help and a wrong option need not wait for.
    import torch
    from transformers import StaticCache

    from decode_model import LanguageModel, check_tokens
    from speculate_loop import Draft, LookupDraft, ModelDraft, Reader, speculate

    torch.set_num_threads(options.threads)
    model = LanguageModel(options.model)
    cheaper = LanguageModel(options.draft) if options.draft else None
    prompt = model.encode(options.prompt)
    length = len(prompt) + options.tokens
    for each in filter(None, (model, cheaper)):
        each.require_room(prompt, options.tokens)
    if length > options.cache:
        sys.exit(
            f"error: a prompt of {len(prompt)} tokens and {options.tokens} new ones "
            f"do not fit --cache {options.cache}"
        )
    # Mamba's code starts from an empty state whenever it is given several tokens, in eager too.
    if any(StaticCache(model.config, max_cache_len=1).is_linear):
        sys.exit(
            f"error: {model.name!r} has recurrent layers, which cannot check several tokens in "
            "one call; give a model with only attention"
        )
    if cheaper and (
        cheaper.config.vocab_size != model.config.vocab_size
        or cheaper.encode(options.prompt) != prompt
    ):
        sys.exit(f"error: the draft {cheaper.name!r} has other tokens than {model.name!r}")
    expected = model.generate(prompt, options.tokens)

    print("Compiling, and decoding", file=sys.stderr)
    target = Reader(model.module, prompt, options.cache)
    draft: Draft = ModelDraft(Reader(cheaper.module, prompt, length)) if cheaper else LookupDraft()
    outcome = speculate(target, draft, prompt, len(expected), options.lookahead)
    check_tokens("Ballast", outcome.tokens, expected)
    print(f"{model.spell(options.prompt, outcome.tokens)}\n")
    print(f"All {len(expected)} new tokens equal those of transformers' generate.")
    print(f"They took {target.calls} calls of the model.")
    print(f"It accepted {outcome.accepted} of {outcome.guessed} guesses.")

    stats = target.compiled.store.stats
    size = sum(x.keys.nbytes + x.values.nbytes for x in target.cache.layers if x.is_initialized)
    print(f"\nThe cache takes {format_bytes(size)}.")
    if outcome.restores:
        moved = stats.restore_bytes // outcome.restores
        print(
            f"{outcome.restores} restores undid the rejected guesses. "
            f"Each moved {format_bytes(moved)} on average, {moved / size:.1%} of the cache."
        )
    print(stats)


def main(arguments: list[str]) -> None:
    parser = make_parser(__doc__, PROMPT)
    add = parser.add_argument
    add("--draft", metavar="MODEL", help="guess with this model, not by looking back in the text")
    add("--lookahead", type=positive, default=4, metavar="N", help="guesses a call (default: 4)")
    add("--cache", type=positive, default=4096, metavar="N", help="its positions (default: 4096)")
    options = parser.parse_args(arguments)
    for name in filter(None, (options.model, options.draft)):
        check_model(name)
    if options.dry_run:
        return
    require_packages("speculate")
    import ballast

    try:
        run(options)
    except ballast.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
