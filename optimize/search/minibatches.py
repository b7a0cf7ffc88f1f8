"""Choosing the training cases that the reflection model sees."""

import random
from collections.abc import Sequence

from monitor_lab.optimize.search.metrics import Trial

CASES = 4


class Minibatches:
    """Both classes in equal numbers, each drawn by how badly it was last judged."""

    def __init__(self, trials: Sequence[Trial], rng: random.Random) -> None:
        self._rng = rng
        self._loss: dict[int, float] = {}
        # A pair holds both classes, and starts with its positive, so pairs form a single pool.
        pools = [[at for at, trial in enumerate(trials) if trial[0].label == label] for label in (1, 0)]
        self._pools = [pool for pool in pools if pool]

    def learn(self, at: int, value: float) -> None:
        self._loss[at] = 1 - value

    def draw(self) -> list[int]:
        unknown = max(0.02, sum(self._loss.values()) / len(self._loss)) if self._loss else 1.0
        drawn = []
        for pool in self._pools:
            keys = {at: self._rng.expovariate(self._loss.get(at, unknown) ** 2 + 1e-6) for at in pool}
            drawn += sorted(pool, key=keys.__getitem__)[: CASES // 2]
        return drawn
