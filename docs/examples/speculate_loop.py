"""Speculative decoding, in which a tag takes rejected tokens out of a cache again.

A draft guesses the next few tokens, and the target checks them all in one call. Take the text
"a b", with "a" in the cache, and the guesses "c x y":

    the target reads        b c x y
    and would go on with    c d . .     so "c" is accepted, and "d" comes with it

The cache now holds "x y" too, and `restore` returns it to "a". That works for any cache: a sliding
window gets back what has dropped out of it, and counters in Python are rolled back as well.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from transformers import StaticCache

from ballast import frontend


class Reader:
    """A compiled model, its cache, and a tag that holds the cache after `kept` tokens."""

    def __init__(self, module: Any, prompt: list[int], cache_length: int) -> None:
        self.cache = StaticCache(module.config, max_cache_len=cache_length)
        self.compiled = frontend.compile(
            module,
            (torch.tensor([prompt]),),
            {"cache": self.cache, "logits_to_keep": 1},
            tags={"accepted": ["cache"]},
        )
        self.kept = self.calls = 0
        self.keep(prompt)

    def read(self, tokens: list[int], answers: int = 1) -> list[int]:
        """Adds tokens to the cache, and gives the token that follows each of the last `answers`."""
        self.calls += 1
        output = self.compiled(torch.tensor([tokens]), cache=self.cache, logits_to_keep=answers)
        return list(output.logits[0].argmax(-1).tolist())

    def keep(self, text: list[int]) -> None:
        """Reads what is new in an accepted text, and notes in `following` what comes next."""
        (self.following,) = self.read(text[self.kept :])
        self.accept(len(text))

    def accept(self, length: int) -> None:
        self.compiled.store.backup("accepted")
        self.kept = length

    def reject(self) -> None:
        self.compiled.store.restore("accepted")


class Draft(Protocol):
    def guess(self, text: list[int], count: int) -> list[int]:
        """Up to `count` tokens that may follow. Each call's text continues that of the last."""


class LookupDraft:
    """Guesses that the text goes on as it did the last time that it ended in the same way."""

    def guess(self, text: list[int], count: int) -> list[int]:
        for length in (3, 2, 1):
            for end in range(len(text) - 1, length - 1, -1):
                if text[end - length : end] == text[-length:]:
                    return text[end : end + count]
        return []


class ModelDraft:
    """Guesses with a cheaper model, whose own cache forgets the guesses by a tag too."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def guess(self, text: list[int], count: int) -> list[int]:
        self._reader.keep(text)
        guesses = [self._reader.following]
        while len(guesses) < count:
            guesses += self._reader.read(guesses[-1:])
        self._reader.reject()
        return guesses[:count]


@dataclass
class Outcome:
    tokens: list[int]
    guessed: int = 0
    accepted: int = 0
    restores: int = 0


def speculate(
    target: Reader, draft: Draft, prompt: list[int], count: int, lookahead: int
) -> Outcome:
    """Makes the `count` tokens of greedy decoding. The target has read the prompt."""
    outcome = Outcome([target.following])
    while (missing := count - len(outcome.tokens)) > 0:
        text = prompt + outcome.tokens
        # A restore takes the accepted tokens of its call out too, and the next call reads them
        # again. That is cheaper than a call of their own, until they have piled up.
        if len(text) - target.kept > 2 * lookahead + 1:
            target.keep(text[:-1])
        guesses = draft.guess(text, min(lookahead, missing - 1))
        answers = target.read(text[target.kept :] + guesses, len(guesses) + 1)
        right = next((at for at, x in enumerate(guesses) if x != answers[at]), len(guesses))
        if right == len(guesses):
            target.accept(len(text) + right)
        else:
            target.reject()
            outcome.restores += 1
        outcome.tokens += answers[: right + 1]
        outcome.guessed += len(guesses)
        outcome.accepted += right
    return outcome
