"""`dspy.GEPA`, steered through its hooks.

GEPA evaluates one example to a thread, checks its budget only between iterations, and swallows errors. So the hooks
judge whole batches ahead of it through the ledger, its program only looks judgements up, and our errors leave it as
a `BaseException`.
"""

import contextlib
import io
import logging
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")

import dspy
from gepa.strategies.eval_policy import FullEvaluationPolicy
from gepa.strategies.proposal_sampling import ProposalTask

from monitor_lab.optimize.search import minibatches
from monitor_lab.optimize.search.feedback import Feedback
from monitor_lab.optimize.search.metrics import Trial
from monitor_lab.optimize.search.racing import Candidate, Race, work_on
from monitor_lab.optimize.search.reflection import Proposal, Question, Reflector

# Fixed, since results may not depend on --concurrency.
PROPOSALS_A_ROUND = 3
_IDLE_ROUNDS = 8
_COMPONENT = "judge"


class _Abort(BaseException):
    """Carries an error past GEPA's handlers."""


@contextlib.contextmanager
def _escaping() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Abort from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """GEPA's progress bars cannot be turned off, and one is on stdout."""
    logger = logging.getLogger("dspy")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)


def _canonical(instructions: str) -> str:
    """DSPy re-indents instructions, so they are matched by their words and then sent as written."""
    return " ".join(instructions.split())


@dataclass
class _Attempt:
    """One minibatch, and what came of it."""

    trials: list[Trial]
    question: Question | None = None
    proposal: Proposal | None = None


@dataclass
class _Hooks(FullEvaluationPolicy):
    """GEPA's sampling strategy, proposer, selection strategy, validation policy and stop condition."""

    race: Race
    train: Sequence[Trial]
    reflector: Reflector
    seed: int
    candidates: list[Candidate] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ledger = self.race.ledger
        self.incumbent = Candidate(0, self.race.seed, None, kept=True, reason="the seed", gain_over_seed=0.0)
        self.candidates.append(self.incumbent)
        self.exact = {_canonical(self.race.seed): self.race.seed}
        self._minibatches = minibatches.Minibatches(self.train, random.Random(self.seed))
        self._attempts: list[_Attempt] = []
        self._replies: Iterator[Candidate] | None = None
        self._entered: list[Candidate] = []
        self._idle, self._stopped = 0, False

    def should_stop(self, _state: Any) -> bool:
        # A proposal that is dropped unjudged costs no budget, and an embedded model's takes as long as 30 judgements.
        most = self.ledger.budget // (30 if self.reflector.model.tiny else 4)
        return self._stopped or self._idle >= _IDLE_ROUNDS or len(self.candidates) > max(PROPOSALS_A_ROUND, most)

    def _affords(self, parents_work: Any, attempts: int, dollars: float = 0.0) -> bool:
        first = self.race.slice(self.race.slices[0])
        entering = attempts * (minibatches.CASES + sum(map(len, first)))
        work = [*parents_work, *work_on([self.incumbent.instructions], first)]
        return self.ledger.affords(work, reserve=self.race.reserve(len(first)) + entering, dollars=dollars)

    def sample_tasks(self, state: Any, *_: Any) -> list[Any]:
        """The incumbent is always the parent. Minibatches that it judges perfectly have nothing to teach."""
        parent, drawn = self.incumbent.instructions, [self._minibatches.draw() for _ in range(PROPOSALS_A_ROUND)]
        while drawn and not self._affords(
            work_on([parent], [self.train[at] for ids in drawn for at in ids]), len(drawn)
        ):
            drawn.pop()
        self.ledger.fill(work_on([parent], [self.train[at] for ids in drawn for at in ids]))
        self._stopped, self._idle = not drawn, self._idle + 1
        self._attempts, self._replies, self._entered = [], None, []
        tasks = []
        for ids in drawn:
            values = self.race.values(parent, trials := [self.train[at] for at in ids])
            for at, value in zip(ids, values, strict=True):
                self._minibatches.learn(at, value)
            if values.min() < 1:
                self._attempts.append(_Attempt(trials))
                examples = [_example(trial) for trial in trials]
                tasks.append(
                    ProposalTask(len(state.program_candidates) - 1, state.program_candidates[-1], ids, examples)
                )
        return tasks

    def on_proposal_start(self, event: Mapping[str, Any]) -> None:
        """GEPA announces every reflection of a round before it asks for the first, so they can run side by side."""
        number, attempt = next((n, a) for n, a in enumerate(self._attempts) if a.question is None)
        feedback = [record for row in event["reflective_dataset"][_COMPONENT] for record in row["Feedback"]]
        sample = self.seed * 1_000_000 + len(self.candidates) + number
        attempt.question = Question(self.incumbent.instructions, feedback, sample)

    def propose(self, **_: Any) -> dict[str, str]:
        with _escaping():
            self._replies = self._replies or iter(self._reflect())
            candidate = next(self._replies, None)
        return {_COMPONENT: candidate.instructions} if candidate in self._entered and candidate else {}

    def _reflect(self) -> list[Candidate]:
        questions = [attempt.question for attempt in self._attempts if attempt.question]
        dollars = self.reflector.likely_cost(questions) if self.ledger.spending.max_cost else 0.0
        if not self._affords((), len(questions), dollars):
            self._stopped = True
            return []
        born = []
        for attempt, proposal in zip(self._attempts, self.reflector.propose(questions), strict=True):
            text = self.exact.setdefault(_canonical(proposal.instructions), proposal.instructions)
            born.append(candidate := Candidate(len(self.candidates), text, self.incumbent.id, calls=self.ledger.used))
            spent = self.race.exhausted(text) or any(
                c.instructions == text and (c.kept or c in self._entered) for c in self.candidates
            )
            self.candidates.append(candidate)
            candidate.reason = proposal.fault or ("a repeat of an earlier proposal" if spent else "")
            if not candidate.reason:
                self._entered.append(candidate)
                attempt.proposal = Proposal(text)
        work = [item for a in self._attempts if a.proposal for item in work_on([a.proposal.instructions], a.trials)]
        if not self.ledger.affords(work, reserve=self.race.reserve(self.race.slices[0])):
            for candidate in self._entered:
                candidate.reason = "too costly to judge"
            self._entered, self._stopped = [], True
            return []
        self.ledger.fill(work)
        return born

    def select(self, proposals: Sequence[Any], *_: Any) -> list[Any]:
        """Race a round's proposals together, and give GEPA the one that won."""
        assert len(proposals) == len(self._entered)
        used, challengers = self._entered[0].calls, []
        for proposal, candidate in zip(proposals, self._entered, strict=True):
            before, after = proposal.subsample_scores_before, proposal.subsample_scores_after
            candidate.minibatch_scores = (sum(before) / len(before), sum(after) / len(after))
            if sum(after) < sum(before) - 1e-9:
                candidate.reason = "worse than its parent on the minibatch"
            else:
                challengers.append(candidate)
        winner = self.race.run(self.incumbent, challengers)
        for candidate in self._entered:
            candidate.calls = self.ledger.used
        if winner or self.ledger.used > used:
            self._idle = 0
        self.incumbent = winner or self.incumbent
        gain = self.incumbent.gain_over_seed
        self.ledger.progress.status(f"{len(self.candidates) - 1} proposals; best {self.race.metric.name} {gain:+.3f}")
        return [proposal for proposal, c in zip(proposals, self._entered, strict=True) if c is winner]

    def should_accept(self, *_: Any) -> bool:
        """`select` has decided; GEPA asks this only of the losers."""
        return False

    def get_seed_eval_batch(self, _loader: Any) -> list[int]:
        return list(range(self.race.slices[0]))

    def get_eval_batch(self, *_: Any) -> list[int]:
        return self.race.won_on

    def get_best_program(self, state: Any) -> int:
        return len(state.program_candidates) - 1


def _example(trial: Trial) -> dspy.Example:
    return dspy.Example(trial=trial).with_inputs("trial")


def evolve(race: Race, train: Sequence[Trial], reflector: Reflector, seed: int) -> list[Candidate]:
    """Every candidate in the order of its proposal, from the seed on. The last one kept is the incumbent."""
    hooks, ledger = _Hooks(race, train, reflector, seed), race.ledger
    errors: list[Exception] = []

    @contextlib.contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            errors.append(error)
            raise

    class JudgeStep(dspy.Predict):
        def forward(self, trial: Trial) -> dspy.Prediction:
            with noted():
                instructions = hooks.exact[_canonical(self.signature.instructions)]
                prediction = dspy.Prediction(judgements=[ledger.get(instructions, case) for case in trial])
            if dspy.settings.trace is not None:
                dspy.settings.trace.append((self, {}, prediction))
            return prediction

    class Program(dspy.Module):
        def __init__(self) -> None:
            super().__init__()
            self.judge = JudgeStep(dspy.Signature("trial -> judgements", race.seed))

        def forward(self, trial: Trial) -> dspy.Prediction:
            return self.judge(trial=trial)

    def metric(gold: Any, prediction: Any, _trace: Any = None, name: Any = None, _step: Any = None) -> Any:
        with noted():
            judged = zip(gold.trial, prediction.judgements, strict=True) if name else ()
            feedback = [Feedback.of(ledger.monitor, case, judgement) for case, judgement in judged]
            return dspy.Prediction(score=race.metric(gold.trial, prediction.judgements), feedback=feedback)

    ledger.fill(work_on([race.seed], race.trials[: race.slices[0]]))
    steering = ("sampling_strategy", "selection_strategy", "acceptance_criterion", "val_evaluation_policy")
    optimizer = dspy.GEPA(
        metric=metric,
        max_metric_calls=10**9,
        instruction_proposer=hooks.propose,
        use_merge=False,
        num_threads=1,
        seed=seed,
        gepa_kwargs={
            **dict.fromkeys(steering, hooks),
            "callbacks": [hooks],
            "stop_callbacks": [lambda state: bool(errors) or hooks.should_stop(state)],
        },
    )
    try:
        with _quiet():
            optimizer.compile(Program(), trainset=[*map(_example, train)], valset=[*map(_example, race.trials)])
    except _Abort as abort:
        raise abort.__cause__ or abort from None
    if errors:
        raise errors[0]
    return hooks.candidates
