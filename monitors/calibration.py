"""Platt scaling of a score."""

import math

from pydantic import (
    BaseModel,
    ConfigDict,
    FiniteFloat,
)

_CLIP = 1e-6


def logit(score: float) -> float:
    clipped = min(max(score, _CLIP), 1 - _CLIP)
    return math.log(clipped / (1 - clipped))


def expit(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(700.0, -log_odds)))


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    slope: FiniteFloat
    intercept: FiniteFloat

    def apply(self, score: float) -> float:
        return expit(self.slope * logit(score) + self.intercept)
