"""What a judge made of one transcript."""

from dataclasses import dataclass
from typing import Literal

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
