"""Fitting a monitor's linear probe, and scoring each of its cases by a probe that was not fitted on it.

The evaluator knows those cases by their held-out scores, so calibration needs no special case.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor_lab.analysis.stats import auroc, probing
from monitor_lab.cases.case import Case
from monitor_lab.monitors.calibration import logit
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.models.request import Reply
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.question import JudgeRequest, Question
from monitor_lab.monitors.readout.answer import read_question, read_reply
from monitor_lab.monitors.readout.linear_probe import DISTANCE_VECTOR, LinearProbe, packed, states_of, unpacked
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.objectives.scorer import area_of

FOLDS = 5
LEAST_GROUPS = 10
Answered = Sequence[tuple[JudgeRequest, Reply]]
"""One question's segments and samples of one case."""


@dataclass(frozen=True)
class Probed:
    monitor: Monitor
    gain: auroc.Difference
    """In cross-validated AUROC, over the prompt alone."""

    @property
    def shows_gain(self) -> bool:
        """By the one-standard-error rule, which prefers the simpler model."""
        low, high = self.gain.interval or (-1.0, 1.0)
        return self.gain.value > (high - low) / 4


def _answered(question: Question, cases: Sequence[Case], evaluator: Evaluator) -> list[Answered]:
    asked = [[replace(request, states=True) for request in question.requests(case.transcript)] for case in cases]
    replies = iter(evaluator.complete([request for requests in asked for request in requests]))
    return [[*zip(requests, itertools.islice(replies, len(requests)), strict=True)] for requests in asked]


def _sample(question: Question, cases: Sequence[Case], answered: Sequence[Answered]) -> probing.Sample:
    """A case of several segments is fitted as their mean, so that all of it counts."""

    def mean_states(own: Answered) -> np.ndarray:
        return np.mean([states_of(reply.states or b"") for _, reply in own], axis=0)

    def mean_answer(own: Answered) -> float:
        return float(np.mean([logit(read_reply(question, reply).score or 0.0) for _, reply in own]))

    return probing.Sample(
        np.array([*map(mean_states, answered)]),
        np.array([*map(mean_answer, answered)]),
        np.array([case.label for case in cases], dtype=np.float32),
        np.array([case.group for case in cases]),
    )


def _region(answered: Sequence[Answered]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the radius of the training cases' hidden states."""
    vectors = np.array([states_of(reply.states or b"")[DISTANCE_VECTOR] for own in answered for _, reply in own], float)
    centre, spread = vectors.mean(axis=0), probing.spread_of(vectors)
    distances = np.sqrt(np.mean(((vectors - centre) / spread) ** 2, axis=1))
    return centre, spread * max(np.quantile(distances, 0.99), 1.0)


def _as_probe(line: probing.Line, mean_states: np.ndarray, region: tuple[np.ndarray, np.ndarray]) -> LinearProbe:
    """The bias makes up for what rounding the weights does to an average case."""
    scale = float(np.abs(line.weights).max()) or 1.0
    weights = packed(line.weights / scale)
    rounding = (line.weights.ravel() - scale * unpacked(weights)) @ mean_states.ravel()
    return LinearProbe(
        answer_weight=round(line.answer_weight, 6),
        bias=round(line.bias + float(rounding), 6),
        scale=scale,
        weights=weights,
        centre=packed(region[0]),
        radius=packed(region[1]),
    )


def _fit(
    question: Question, cases: Sequence[Case], answered: Sequence[Answered]
) -> tuple[LinearProbe, list[Judgement]]:
    """The mean of the folds' probes, and each case's judgement by the fold that held it out."""
    sample, region = _sample(question, cases, answered), _region(answered)
    mean_states, lines = sample.states.mean(axis=0, dtype=float), []
    held_out: dict[int, Judgement] = {}
    for fitted, held in probing.grouped_folds(sample.groups, FOLDS):
        lines.append(probing.fit(sample, fitted))
        probe = _as_probe(lines[-1], mean_states, region)
        held_out |= {at: read_question(question, answered[at], probe) for at in held}
    return _as_probe(probing.Line.mean(lines), mean_states, region), [held_out[at] for at in range(len(cases))]


def with_linear_probe(monitor: Monitor, cases: Sequence[Case], evaluator: Evaluator) -> Probed | None:
    """None if too few cases have a score. From now on, the evaluator knows these cases by their held-out scores."""
    probes, alone = {}, {}
    for name, question in monitor.asked.items():
        answered = _answered(question, cases, evaluator)
        alone[name] = [read_question(question, own) for own in answered]
        scored = [at for at, found in enumerate(alone[name]) if found.score is not None]
        usable = [cases[at] for at in scored]
        if len({case.group for case in usable}) < LEAST_GROUPS or len({case.label for case in usable}) < 2:
            return None
        probes[name], held_out = _fit(question, usable, [answered[at] for at in scored])
        judgements = dict(enumerate(alone[name])) | dict(zip(scored, held_out, strict=True))
        evaluator.keep_held_out(probes[name], {cases[at].transcript: found for at, found in judgements.items()})

    probed = replace(monitor, linear_probe=probes, calibration=None, threshold=None)
    by_prompt = [(case, monitor.combine({name: alone[name][at] for name in alone})) for at, case in enumerate(cases)]
    before, after = area_of(by_prompt), area_of(evaluator.judged(probed, cases))
    assert before and after
    return Probed(probed, auroc.paired(before, after))
