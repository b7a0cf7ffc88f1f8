"""What a prompt file remembers of its fitting."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Fitted(BaseModel):
    """Where a monitor's wording, calibration and threshold came from."""

    model_config = ConfigDict(frozen=True, extra="allow")
    model: str | None = None
    data: str | None = None
    split_seed: int | None = None
    holdout: str | None = None
    tested_elsewhere: bool = False
    supervised: bool = False
    false_positive_rate: float | None = Field(default=None, ge=0, le=1)
    threshold_kind: Literal["estimate", "conformal"] | None = None
