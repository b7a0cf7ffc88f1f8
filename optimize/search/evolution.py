"""Compiling a monitor with `dspy.GEPA`.

GEPA holds the candidates and their Pareto front over kinds of case, draws parents from it, picks the question to
rewrite, gates on the minibatch and merges questions. The lab gives it a proposer, minibatches of mistakes, a race and a
stop condition, and keeps it from swallowing errors.

Its validation set is a subset of ours: its candidates all need the same cases, and all of validation for each would
take most of the budget. The finalists get the rest afterwards.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import tqdm

from monitor_lab.optimize.outcome import Outcome
from monitor_lab.optimize.program import dspy
from monitor_lab.optimize.search.candidates import Candidate
from monitor_lab.optimize.search.proposer import Proposer
from monitor_lab.optimize.search.racing import Race, Validating
from monitor_lab.optimize.search.sampling import Batch, Evaluations, Sampling
from monitor_lab.optimize.search.state import Search

_IDLE_ROUNDS = 8
_PARENTS = {"pareto": "pareto", "best": "current_best"}


class _Escape(BaseException):
    """Carries an error past the handlers of DSPy and GEPA, which would log it and go on."""


def _escaping(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def guarded(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except Exception as error:
            raise _Escape from error

    return guarded


class _NoBar(tqdm.tqdm):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named | {"disable": True})


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """GEPA's progress bars have no switch, and one is on stdout. What a user's metric prints stays."""
    logger = logging.getLogger("dspy")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with mock.patch("gepa.core.engine.tqdm", _NoBar), mock.patch("dspy.utils.parallelizer.tqdm", tqdm=_NoBar):
            yield
    finally:
        logger.setLevel(level)


class _Stop:
    """When the budget is spent, enough was proposed, rounds bring nothing new to judge, or the subset is too easy."""

    def __init__(
        self, search: Search, evaluations: Evaluations, most: int, *spenders: Sampling | Proposer | Validating
    ) -> None:
        self._search, self._evaluations, self._spenders = search, evaluations, spenders
        self._judged, self._idle, self._most = 0, -1, most

    def __call__(self, state: Any) -> bool:
        search, proposals = self._search, self._search.lineage.proposals
        judged = len({candidate.monitor.instructions for candidate in proposals if candidate.minibatch_scores})
        self._judged, self._idle = judged, 0 if judged > self._judged else self._idle + 1
        search.evaluator.progress.status(f"{len(proposals)} proposals, {len(state.program_candidates)} candidates")
        spent = any(spender.exhausted for spender in self._spenders)
        scores = state.program_full_scores_val_set
        best = self._evaluations.monitor_of(state.program_candidates[scores.index(max(scores))])
        too_easy = search.is_too_easy(search.subset, best)
        return spent or too_easy or self._idle >= _IDLE_ROUNDS or len(proposals) >= self._most


class _Merges:
    """Writes GEPA's merges into the lineage."""

    def __init__(self, search: Search, evaluations: Evaluations) -> None:
        self._search, self._evaluations = search, evaluations
        self._by_index: dict[int, Candidate] = {}

    @_escaping
    def on_valset_evaluated(self, event: Mapping[str, Any]) -> None:
        lineage, monitor = self._search.lineage, self._evaluations.monitor_of(event["candidate"])
        if len(event["parent_ids"]) > 1:
            merged = lineage.add(
                monitor, [self._by_index[at] for at in event["parent_ids"]], "merge", outcome=Outcome.MERGED
            )
            self._search.measured(merged, self._search.subset)
        self._by_index[event["candidate_idx"]] = lineage.of(monitor)


def evolve(search: Search, start: Candidate, most_proposals: int) -> Candidate:
    """GEPA's best candidate. `start` must have been judged on the validation subset.

    No gain can show over a nearly perfect ranking of that subset. So it then doubles, and GEPA goes on from there.
    """
    best = _compile(search, start, most_proposals)
    if not search.is_too_easy(search.subset, best.monitor):
        return best
    wider = search.with_double_subset()
    if not search.evaluator.tries([(best.monitor, wider.subset)]):
        return best
    return evolve(wider, wider.measured(best, wider.subset), most_proposals)


def _compile(search: Search, start: Candidate, most_proposals: int) -> Candidate:
    evaluations = Evaluations(search, start.monitor)
    evaluations.program.judged_by(_escaping(search.evaluator.answer))
    sampling, proposer = Sampling(search, evaluations), Proposer(search, evaluations)
    selection = (Race if search.options.race else Validating)(search, evaluations)

    subset = Batch(search.subset)
    # GEPA draws a parent by the number of objectives that it leads, so this gives the best overall its share.
    overall = [f"overall {n}" for n in range(1 + len(search.kinds) // 3)]

    @_escaping
    def metric(gold: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
        value = evaluations.value(prediction._monitor, gold.batch, gold.place)
        kinds = [kind for kind, mask in search.kinds.items() if gold.batch is subset and mask[gold.place]]
        return dspy.Prediction(
            score=value, feedback=gold.batch, objective_scores=dict.fromkeys([*overall, *kinds], value)
        )

    optimizer = dspy.GEPA(
        metric,
        max_metric_calls=10**9,
        candidate_selection_strategy=_PARENTS[search.options.parents],
        instruction_proposer=_escaping(proposer),
        use_merge=len(start.monitor.asked) > 1,
        num_threads=1,
        seed=search.options.random_seed,
        gepa_kwargs={
            "frontier_type": "objective",
            "acceptance_criterion": "improvement_or_equal" if search.options.race else "strict_improvement",
            "sampling_strategy": sampling,
            "selection_strategy": selection,
            "callbacks": [proposer, _Merges(search, evaluations)],
            "stop_callbacks": [_Stop(search, evaluations, most_proposals, sampling, proposer, selection)],
        },
    )
    trainset, valset = Batch(search.mistakes.train).examples(), subset.examples()
    try:
        with _quiet():
            compiled = optimizer.compile(evaluations.program, trainset=trainset, valset=valset)
    except _Escape as escape:
        raise escape.__cause__ or escape from None
    return search.lineage.of(compiled.monitor)
