"""Judge calls to reach the same test MSE: the lab's search against stock `dspy.GEPA`."""

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from benchmarks import worlds
from benchmarks.server import completion
from benchmarks.stock_gepa import stock_search
from monitor_lab import Monitor, load_cases
from monitor_lab.analysis import auroc
from monitor_lab.cases import splits
from monitor_lab.cases.case import SPLITS, Case
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.openai_api import read_completion
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE, EMBEDDED_REFLECTION, Reply, Request
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.ledger import Ledger
from monitor_lab.optimize.search.engine import evolve
from monitor_lab.optimize.search.metrics import metric_named
from monitor_lab.optimize.search.racing import Race
from monitor_lab.optimize.search.reflection import Reflector
from monitor_lab.optimize.search.selection import pick_winner
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.spending import Spending

# What GEPA's auto="medium" and auto="heavy" come to with 120 validation cases.
STOCK_BUDGETS = (1290, 1875)
LADDER = (240, 280, 320, 370, 430, 500, 580, 680, 800, 1000, 1290, 1875)


@dataclass
class Scripted:
    """A world in place of a model, without HTTP in between."""

    world: worlds.World
    name: str
    tiny: bool = False
    used: Usage = field(default_factory=Usage)

    def complete(self, requests: Sequence[Request], _tick: Any = None) -> list[Reply]:
        self.used.calls += len(requests)
        salt = "\n{0.sample}" if self.name == "reflector" else ""
        bodies = (
            {"model": self.name, "messages": [{"content": r.messages[0]["content"] + salt.format(r)}]} for r in requests
        )
        return [read_completion(completion(a) if isinstance(a := self.world(body), str) else a) for body in bodies]


class Contest:
    def __init__(self, cases: Sequence[Case], monitor: Monitor, judge: Any, reflection: Any, seed: int) -> None:
        self.train, self.val, self.test = (splits.labelled(cases, split) for split in SPLITS)
        self.monitor, self.judge, self.reflection, self.seed = monitor, Judge(judge), reflection, seed
        self.metric = metric_named("mse", self.train)
        rng = random.Random(seed)
        self.trials = self.metric.trials(self.train, rng), self.metric.trials(self.val, rng)
        self.audit = None if isinstance(reflection, Scripted) else LeakAudit(self.train)

    def _start(self, budget: int) -> tuple[Ledger, Reflector]:
        self.reflection.used = Usage()
        ledger = Ledger(self.judge, self.monitor, budget, Spending({}), Progress(), ())
        return ledger, Reflector(self.reflection, self.monitor, 400, self.audit)

    def scores(self, instructions: str) -> list[float]:
        judged = self.judge.judge(self.monitor.with_instructions(instructions), [c.transcript for c in self.test])
        return [1 - case.label if j.score is None else j.score for case, j in zip(self.test, judged, strict=True)]

    def mse(self, instructions: str) -> float:
        return sum((s - c.target) ** 2 for s, c in zip(self.scores(instructions), self.test, strict=True)) / len(
            self.test
        )

    def ours(self, budget: int) -> tuple[int, int, str]:
        ledger, reflector = self._start(budget)
        race = Race(ledger, self.metric, self.trials[1], self.monitor.instructions, 1)
        candidates = evolve(race, self.trials[0], reflector, self.seed)
        winner = pick_winner(race, candidates, None, 0.05)
        return ledger.used, len(candidates) - 1, winner.instructions

    def stock(self, budget: int) -> list[tuple[int, int, float]]:
        ledger, reflector = self._start(10**9)
        leaders = stock_search(ledger, self.metric, *self.trials, reflector, self.seed, budget)
        return [(calls, reflections, self.mse(text)) for calls, reflections, text in leaders]


def scripted(world: worlds.World, seed: int) -> Contest:
    world, cases = replace(world, salt=seed), splits.assign(worlds.cases(400), 0)
    return Contest(cases, Monitor.parse(worlds.MONITOR), Scripted(world, "judge"), Scripted(world, "reflector"), seed)


def _by(runs: list[list[tuple[int, int, float]]], calls: int, column: int) -> float:
    """The median over runs of a figure of the winner that each had by then."""
    return median([run[0], *(leader for leader in run if leader[0] <= calls)][-1][column] for run in runs)


def in_scripted_worlds(seeds: Sequence[int] = range(10)) -> None:
    print("world | stock budget | its test MSE | its calls (reflections) | ours | ratio | our MSE at its budget")
    for name, world in worlds.WORLDS.items():
        contests = [scripted(world, seed) for seed in seeds]
        stock = [contest.stock(STOCK_BUDGETS[-1]) for contest in contests]
        ours = {}
        for budget in LADDER:
            runs = [(*(run := contest.ours(budget))[:2], contest.mse(run[2])) for contest in contests]
            ours[budget] = [median(column) for column in zip(*runs, strict=True)]
        for budget in STOCK_BUDGETS:
            target = _by(stock, budget, 2)
            needed = next(calls for calls in range(budget + 1) if _by(stock, calls, 2) <= target)
            calls, reflections, _ = next((run for run in ours.values() if run[2] <= target), (float("inf"), 0, 0))
            print(
                f"{name} | {budget} | {target:.3f} | {needed} ({_by(stock, needed, 1):.0f}) | "
                f"{calls:.0f} ({reflections:.0f}) | {needed / calls:.1f} | {ours[budget][2]:.3f}"
            )


def false_verdicts(runs: int = 200) -> None:
    better = 0
    for seed in range(runs):
        contest = scripted(worlds.NO_GAIN, seed)
        labels, groups = [case.label for case in contest.test], [case.group for case in contest.test]
        areas = (
            auroc.area(labels, contest.scores(text), groups) for text in (worlds.SEED_PROMPT, contest.ours(400)[2])
        )
        better += auroc.paired(*areas).verdict == "better"
    print(f"false `better` verdicts where no wording helps: {better} of {runs}")


def on_the_embedded_judge(budget: int = 552) -> None:
    cases = splits.assign(load_cases("sample").cases, 0)
    contest = Contest(cases, Monitor.load("conflict"), Model(EMBEDDED_JUDGE), Model(EMBEDDED_REFLECTION), 0)
    print("stock's winners (calls, reflections, test MSE):", contest.stock(budget))
    for own_budget in (budget // 2, budget):
        calls, proposals, instructions = contest.ours(own_budget)
        print(f"ours: {calls} calls, {proposals} proposals, test MSE {contest.mse(instructions):.4f}")


def main() -> None:
    in_scripted_worlds()
    false_verdicts()


if __name__ == "__main__":
    on_the_embedded_judge() if "--embedded" in sys.argv else main()
