"""What every typed result is made of, and its form in JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer, model_validator

from monitor_lab.analysis.stats.auroc import Area, Difference, Interval


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. Either is None where the data does not define it."""

    value: float | None = None
    interval: Interval | None = None

    @classmethod
    def of(cls, found: Area | Difference | None) -> Self:
        return cls(found.value, found.interval) if found else cls()

    def __neg__(self) -> "Estimate":
        if self.value is None:
            return self
        return Estimate(0.0 - self.value, self.interval and (0.0 - self.interval[1], 0.0 - self.interval[0]))

    def widened(self, factor: float, least: float = 0.0) -> "Estimate":
        """For a figure that lies between `least` and 1."""
        if factor == 1 or self.value is None or self.interval is None:
            return self
        low, high = (self.value + factor * (end - self.value) for end in self.interval)
        return Estimate(self.value, (max(least, low), min(1.0, high)))

    def __format__(self, style: str) -> str:
        """As "0.712 [0.601, 0.803]"."""
        if self.value is None:
            return "n/a"
        style = style or ".3f"
        bounds = f" [{self.interval[0]:{style}}, {self.interval[1]:{style}}]" if self.interval else ""
        return f"{self.value:{style}}{bounds}"


class Record(BaseModel):
    """In JSON, an `Estimate` named x is the two keys `x` and `x_ci`, and a field that was never given has no key."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def widened(self, factor: float) -> Self:
        """With each of its estimates, all of shares, widened. So are those of the records in its lists."""

        def wider(item: Any) -> Any:
            if isinstance(item, list):
                return [*map(wider, item)]
            return item.widened(factor) if isinstance(item, Estimate | Record) else item

        return self.model_copy(update={name: wider(getattr(self, name)) for name in self.model_fields_set})

    @model_validator(mode="before")
    @classmethod
    def _join_estimates(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        plain = [
            name
            for name, field in cls.model_fields.items()
            if Estimate in (field.annotation, *get_args(field.annotation))
            and name in given
            and not isinstance(given[name], Estimate)
        ]
        intervals = {name: given.get(f"{name}_ci") for name in plain}
        joined = {name: Estimate(given[name], ends and (ends[0], ends[1])) for name, ends in intervals.items()}
        return {**given, **joined}

    @model_serializer(mode="wrap")
    def _split_estimates(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for key, item in serialize(self).items():
            if isinstance(estimate := getattr(self, key, None), Estimate):
                flat[key], flat[f"{key}_ci"] = estimate.value, estimate.interval
            else:
                flat[key] = item
        return flat


def to_json(value: Any) -> Any:
    """Records, also inside lists and mappings, as plain values."""
    if isinstance(value, Record):
        return value.to_json()
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value
