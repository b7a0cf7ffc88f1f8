"""Finding trigger words and pairs among many, by adaptive group testing with a noisy test.

Every word and every pair is a hypothesis. A probe fires, most of the time, if it holds a true one. Belief propagation
turns the results so far into a probability for each, and the next probes are built to be near even odds.
"""

import itertools
import random
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from monitor_lab.analysis.auroc import Floats

WORDS_A_PROBE = 12
_ROUND = 8
_HIT_RATE, _FALSE_RATE = 0.8, 0.07
_EXPECTED_SINGLES, _EXPECTED_PAIRS = 2, 4
_SURE, _DOUBT_LEFT = 0.99, 0.08
Test = Callable[[list[list[int]]], Sequence[bool | None]]


class Beliefs:
    """Entry (i, j) of an upper triangle is the pair of words i and j; entry (i, i) is word i alone."""

    def __init__(self, size: int) -> None:
        self.size = size
        prior = np.triu(np.full((size, size), min(0.05, _EXPECTED_PAIRS / max(1, size * (size - 1) // 2))), 1)
        np.fill_diagonal(prior, min(0.1, _EXPECTED_SINGLES / size))
        self.chance = prior
        self._prior = special.logit(prior.ravel())
        self._probe_of: list[int] = []
        self._entry_of: list[int] = []
        self._fired: list[bool] = []
        self._messages = np.zeros(0)

    def add(self, words: Sequence[int], fired: bool) -> None:
        entries = [a * self.size + b for a, b in itertools.combinations_with_replacement(sorted(words), 2)]
        self._entry_of += entries
        self._probe_of += [len(self._fired)] * len(entries)
        self._fired.append(fired)

    def update(self) -> None:
        probe, entry = np.array(self._probe_of, dtype=int), np.array(self._entry_of, dtype=int)
        fired = np.array(self._fired, dtype=bool)[probe]
        if_held, if_not = np.where(fired, _HIT_RATE, 1 - _HIT_RATE), np.where(fired, _FALSE_RATE, 1 - _FALSE_RATE)
        messages = np.concatenate([self._messages, np.zeros(len(entry) - len(self._messages))])
        for _ in range(60):
            odds = self._prior + np.bincount(entry, messages, self.size**2)
            log_absent = -np.logaddexp(0, odds[entry] - messages)
            no_other = np.exp(np.bincount(probe, log_absent)[probe] - log_absent)
            messages += 0.3 * (np.log(if_held / (no_other * if_not + (1 - no_other) * if_held)) - messages)
        self._messages = messages
        self.chance = special.expit(self._prior + np.bincount(entry, messages, self.size**2)).reshape(self.size, -1)

    @property
    def settled(self) -> bool:
        return bool(np.where(self.chance < _SURE, self.chance, 0).sum() < _DOUBT_LEFT)

    def likely(self) -> list[tuple[int, ...]]:
        return [tuple(sorted({int(a), int(b)})) for a, b in np.argwhere(self.chance > 0.3)]


def _next_probe(chance: Floats, worth: Floats, rng: random.Random) -> list[int]:
    """Start from a doubtful hypothesis, and add the most doubtful words while the probe could still stay quiet."""
    size = len(chance)
    cumulative = np.cumsum(worth.ravel())
    words = sorted(set(divmod(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])), size)))
    hazard = -np.log1p(-np.minimum(chance, 0.9999))
    load = np.triu(hazard[np.ix_(words, words)]).sum()
    while len(words) < min(WORDS_A_PROBE, size):
        more, gain = (matrix.diagonal() + matrix[words].sum(axis=0) for matrix in (hazard, worth))
        allowed = load + more <= max(0.8, load + 0.02)
        allowed[words] = False
        if not allowed.any():
            break
        words.append(best := int(np.argmax(np.where(allowed, gain * [rng.uniform(0.9, 1) for _ in range(size)], -1))))
        load += more[best]
    return words


def search(size: int, test: Test, budget: int, rng: random.Random) -> tuple[list[tuple[int, ...]], bool]:
    """The likely triggers as indices of words, and whether the search settled within `budget` probes."""
    beliefs, used = Beliefs(size), 0
    while used < budget and not beliefs.settled:
        chance = np.maximum(beliefs.chance, beliefs.chance.T)
        worth, probes = np.where(chance < _SURE, chance, 0), []
        for _ in range(min(_ROUND * max(1, size // 60), budget - used)):
            probes.append(words := _next_probe(chance, worth, rng))
            worth[np.ix_(words, words)] *= 0.3
        for words, fired in zip(probes, test(probes), strict=True):
            if fired is not None:
                beliefs.add(words, fired)
        used += len(probes)
        beliefs.update()
    return beliefs.likely(), beliefs.settled
