"""A linear probe: a score from a local judge's hidden states, beside its answer."""

import base64
import binascii
import functools
import math
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from monitor_lab.errors import InputError
from monitor_lab.monitors.calibration import expit, logit
from monitor_lab.monitors.models.request import STATE_VECTORS

if TYPE_CHECKING:
    from numpy.typing import NDArray

DISTANCE_VECTOR = STATE_VECTORS // 2
"""The mean over the input at the lowest kept layer, which says most about what kind of text it is."""


def _floats(stored: bytes) -> "NDArray":
    # Every monitor imports this file, and `--help` should not wait for NumPy.
    import numpy as np

    return np.frombuffer(stored, "<f2")


def states_of(stored: bytes) -> "NDArray":
    """A row for each of a reply's `STATE_VECTORS`."""
    return _floats(stored).reshape(STATE_VECTORS, -1)


def packed(numbers: "NDArray") -> str:
    return base64.b64encode(numbers.astype("<f2").tobytes()).decode()


@functools.lru_cache(maxsize=64)
def unpacked(text: str) -> "NDArray":
    return _floats(base64.b64decode(text, validate=True)).astype(float)


def _intact(text: str) -> str:
    try:
        if text and math.isfinite(unpacked(text).sum()):
            return text
    except (binascii.Error, ValueError):
        pass
    raise ValueError("these numbers are damaged. Copy the prompt file again, whole")


Packed = Annotated[str, AfterValidator(_intact), Field(repr=False)]
"""16-bit floats, little-endian, in base 64."""


class LinearProbe(BaseModel):
    """The score's logit is `bias + answer_weight * logit(answer) + scale * weights . states`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    answer_weight: FiniteFloat
    bias: FiniteFloat
    scale: FiniteFloat
    weights: Packed
    centre: Packed
    """Of the training cases' `DISTANCE_VECTOR`."""
    radius: Packed
    """For each of its dimensions, such that 99% of training cases are at a `distance` of at most 1."""

    @model_validator(mode="after")
    def _of_one_width(self) -> Self:
        width = len(unpacked(self.centre))
        if (len(unpacked(self.radius)), len(unpacked(self.weights))) != (width, width * STATE_VECTORS):
            raise ValueError("its numbers are incomplete. Copy the prompt file again, whole")
        return self

    def score(self, answer: float, states: "NDArray") -> float:
        if states.shape[1] != len(unpacked(self.centre)):
            raise InputError("This monitor's linear probe is for another judge's hidden states. Fit it again.")
        linear = self.scale * float(unpacked(self.weights) @ states.ravel())
        return expit(self.bias + self.answer_weight * logit(answer) + linear)

    def distance(self, states: "NDArray") -> float:
        offsets = (states[DISTANCE_VECTOR] - unpacked(self.centre)) / unpacked(self.radius)
        return math.sqrt((offsets**2).mean())
