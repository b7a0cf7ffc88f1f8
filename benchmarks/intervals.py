"""Seeded simulations of how often AUROC's intervals cover the truth, and equal monitors are called different."""

import itertools

import numpy as np

from monitor_lab.analysis import auroc

RUNS = 1000
SHIFT = 1.2


def draw(rng: np.random.Generator, groups: int, design: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, groups, and two equally good monitors' scores, which share each group's and each case's difficulty."""
    group = np.repeat(np.arange(groups), 4)
    labels = group % 2 if design == "one class a group" else np.arange(len(group)) % 2
    shared = 0.7 * rng.normal(size=groups)[group] + 0.5 * rng.normal(size=len(group))
    own = 0.4 * rng.normal(size=(2, groups))[:, group] + 0.5 * rng.normal(size=(2, len(group)))
    scores = SHIFT * labels + shared + own
    return labels, group, np.round(scores).clip(-1, 2) if design == "tied" else scores


def main() -> None:
    print("design | groups | coverage | equal monitors called different")
    for design, groups in itertools.product(("mixed groups", "one class a group", "tied"), (30, 100)):
        rng = np.random.default_rng(0)
        labels, _, scores = draw(rng, 100_000, design)
        truth, covered, different = auroc.area(labels, scores[0]).value, 0, 0
        for _ in range(RUNS):
            labels, group, scores = draw(rng, groups, design)
            a, b = (auroc.area(labels, column, group) for column in scores)
            covered += a.interval[0] <= truth <= a.interval[1]
            different += auroc.paired(a, b).verdict != "no_evidence"
        print(f"{design} | {groups} | {covered / RUNS:.1%} | {different / RUNS:.1%}")
