"""The judgements of one search, and the caps on them."""

from collections.abc import Iterable, Sequence

from monitor_lab.cases.case import Case
from monitor_lab.errors import ModelError
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.score_table import Judged
from monitor_lab.runs.spending import Spending, cost, expected

Work = Iterable[tuple[str, Case]]
"""Instructions, and a case to judge with them."""
_HOPELESS_AFTER = 60
_COST_MARGIN = 1.2


def no_failures(judge: Judge, judged: Judged) -> Judged:
    """A fault that outlasted its retries would make the result depend on luck, so it ends the run."""
    for case, judgement in judged:
        if judgement.status == "error":
            raise ModelError(f"{judge.model.name} failed on case {case.id}: {judgement.reasoning} Run again to resume.")
    return judged


class Ledger:
    """Counts each distinct (instructions, case) once, stored or fresh, so that a replay decides as the run did."""

    def __init__(
        self, judge: Judge, monitor: Monitor, budget: int, spending: Spending, progress: Progress, after: Sequence[Case]
    ) -> None:
        """`after` holds a case for each judgement that follows the search, for which money is kept back."""
        self.judge, self.monitor, self.budget = judge, monitor, budget
        self.spending, self.progress = spending, progress
        self.stopped_by_cost = False
        self._after = after
        self._judgements: dict[tuple[str, str], Judgement] = {}
        self._longest = monitor.instructions
        self._estimated_tokens = 0
        self._typical: list[Case] = []

    @property
    def used(self) -> int:
        return len(self._judgements)

    def get(self, instructions: str, case: Case) -> Judgement:
        return self._judgements[instructions, case.id]

    def known(self, instructions: str, cases: Sequence[Case]) -> Judged:
        return [(case, found) for case in cases if (found := self._judgements.get((instructions, case.id)))]

    def missing(self, work: Work) -> list[tuple[str, Case]]:
        return list({(text, c.id): (text, c) for text, c in work if (text, c.id) not in self._judgements}.values())

    def affords(self, work: Work = (), *, reserve: int = 0, dollars: float = 0.0) -> bool:
        """Whether `work` would leave `reserve` judgements, and money for those, for the test and `dollars` more."""
        missing = self.missing(work)
        if self.used + len(missing) + reserve > self.budget:
            return False
        if self.spending.max_cost is None:
            return True
        longest = max([self._longest, *(text for text, _ in missing)], key=len)
        later = self._price(longest, self._typical or self._after, reserve) + self._price(longest, self._after)
        affordable = self.spending.affords(self._price(longest, [case for _, case in missing]) + later + dollars)
        self.stopped_by_cost |= not affordable
        return affordable

    def _price(self, instructions: str, cases: Sequence[Case], calls: int | None = None) -> float:
        """Our estimate of tokens, corrected by how the judge has counted them so far."""
        monitor, seen = self.monitor.with_instructions(instructions), self.judge.model.used
        some = [monitor.request(case.transcript) for case in cases[:: 1 + len(cases) // 200]]
        usage = expected(some, len(cases) if calls is None else calls)
        if seen.input_tokens and self._estimated_tokens:
            usage.input_tokens = round(usage.input_tokens * seen.input_tokens / self._estimated_tokens)
            usage.output_tokens = round(usage.calls * seen.output_tokens / seen.calls)
        return _COST_MARGIN * (cost(self.judge.model, usage) or 0)

    def fill(self, work: Work) -> None:
        """Judge what is missing, all at once."""
        if not (missing := self.missing(work)):
            return
        assert self.used + len(missing) <= self.budget, "callers check the budget first"
        if self.monitor.layout == "case-first":
            missing.sort(key=lambda item: item[1].id)
        monitors = {text: self.monitor.with_instructions(text) for text in {text for text, _ in missing}}
        asked = [(monitors[text], case.transcript) for text, case in missing]
        judgements = self.judge.judge_each(asked, tick=self.progress.advance)
        no_failures(self.judge, [(case, found) for (_, case), found in zip(missing, judgements, strict=True)])
        self._judgements |= {(text, case.id): found for (text, case), found in zip(missing, judgements, strict=True)}
        if self.spending.max_cost is not None:
            self._longest = max([self._longest, *monitors], key=len)
            self._typical += [case for _, case in missing]
            self._estimated_tokens += sum(monitor.request(seen).estimated_tokens() for monitor, seen in asked)
        if self.used >= _HOPELESS_AFTER:
            self.require_some_score()

    def judged(self, instructions: str, cases: Sequence[Case]) -> Judged:
        self.fill((instructions, case) for case in cases)
        return self.known(instructions, cases)

    def require_some_score(self) -> None:
        if self._judgements and all(found.score is None for found in self._judgements.values()):
            example = next(iter(self._judgements.values()))
            raise ModelError(
                f"None of {self.judge.model.name}'s {self.used} replies is a score. One is {example.status}: "
                f"{example.reasoning[:200]!r}. Check that the judge can follow the monitor's `scale` and `reply`, "
                "and that the cases fit its context."
            )
