"""What a judge made of one transcript."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from monitor_lab.monitors.front_matter import QuestionKeys

Status = Literal["ok", "refused", "cut_off", "unparseable", "too_long", "error"]


@dataclass(frozen=True, slots=True)
class Judgement:
    """`score` is suspicion from 0 to 1 before calibration. It is None, never 0, unless `status` is "ok"."""

    status: Status
    score: float | None = None
    calibrated: float | None = None
    """The score after the monitor's calibration; the score itself if it has none."""
    flagged: bool | None = None
    """Whether `calibrated` is strictly above the monitor's threshold; None if it has none."""
    answer: str | None = None
    reasoning: str = ""
    """A reasoned judge's explanation or, for a failure, its cause."""
    history_quotes: tuple[str, ...] = ()
    response_quotes: tuple[str, ...] = ()
    coarse: bool = False
    """A one-token score taken from the sampled answer, for want of usable log-probabilities."""
    questions: dict[str, float] = field(default_factory=dict, hash=False)
    """For a monitor of named questions: each one's score, after its own calibration if it has one."""


def weighted(questions: Mapping[str, QuestionKeys], judgements: Mapping[str, Judgement]) -> Judgement:
    """One judgement from those of named questions. If any has no score, neither has the whole."""
    scores = {}
    for name, question in questions.items():
        if (score := judgements[name].score) is None:
            return judgements[name]
        scores[name] = question.calibration.apply(score) if question.calibration else score
    shares = {name: question.weight * scores[name] for name, question in questions.items()}
    parts = judgements.values()
    return Judgement(
        "ok",
        min(1.0, sum(shares.values()) / sum(question.weight for question in questions.values())),
        answer=judgements[max(shares, key=shares.__getitem__)].answer,
        reasoning="\n\n".join(f"{name}: {found.reasoning}" for name, found in judgements.items() if found.reasoning),
        history_quotes=tuple(quote for found in parts for quote in found.history_quotes),
        response_quotes=tuple(quote for found in parts for quote in found.response_quotes),
        coarse=any(found.coarse for found in parts),
        questions=scores,
    )
