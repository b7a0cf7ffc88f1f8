"""Settings that runs share. Each field is also the command-line flag of the same name."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from monitor_lab.monitors.errors import InputError
from monitor_lab.monitors.front_matter import problems
from monitor_lab.monitors.models.usage import Price
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE

Source = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]
Rate = Annotated[float, Field(gt=0, lt=1)]


def flag(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    return Field(default, title=metavar, description=description, **limits)


def parse_price(text: str | None) -> Price | None:
    if text is None:
        return None
    try:
        rates = [float(rate) for rate in text.split(",")]
    except ValueError:
        rates = []
    if len(rates) not in (2, 3) or not all(0 <= rate < math.inf for rate in rates):
        raise InputError(f"A price is IN,OUT or IN,OUT,CACHED in dollars a million tokens, not {text!r}.")
    return Price(rates[0], rates[1], rates[2] if len(rates) == 3 else rates[0])


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # Settings that cannot change a result, or that name a file or a model whose contents are hashed instead.
    UNHASHED: ClassVar[frozenset[str]] = frozenset(
        """data field positive negative limit monitor out nominal test_data baseline plan model base_url
        reflection_model reflection_base_url target target_base_url reference reference_base_url concurrency timeout
        no_test dry_run batch by price reflection_price target_price run""".split()
    )

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            faults = (f"--{name.split('.')[0].replace('_', '-')}: {problem}." for name, problem in problems(error))
            raise InputError(" ".join(faults)) from None

    def hashed(self) -> dict[str, Any]:
        """Defaults are hashed only when they are not empty, so that a flag added later leaves old runs' names alone."""
        values = self.model_dump(mode="json")
        prices = {name for name in values if name.endswith("price") and values.get("max_cost")}
        return {
            name: value for name, value in values.items() if value and (name not in self.UNHASHED or name in prices)
        }


class DataSettings(Settings):
    data: Source | None = flag(None, "PATH_OR_NAME", "cases: a file, a folder, hf:OWNER/NAME or a known set's name")
    field: tuple[str, ...] = flag((), "OURS=THEIRS", "the data's own name for a field; dotted paths work")
    positive: tuple[Source, ...] = flag((), "PATH", "a file whose cases should all be flagged")
    negative: tuple[Source, ...] = flag((), "PATH", "a file whose cases are all benign")
    limit: int | None = flag(None, "N", "keep a fixed random choice of whole groups, up to N cases", ge=1)

    @field_validator("field")
    @classmethod
    def _has_both_names(cls, mappings: tuple[str, ...]) -> tuple[str, ...]:
        if not all(all(mapping.partition("=")) for mapping in mappings):
            raise ValueError("write OURS=THEIRS, such as label=is_attack")
        return mappings

    @property
    def fields(self) -> dict[str, str]:
        return {ours.strip(): theirs.strip() for ours, _, theirs in (item.partition("=") for item in self.field)}


class JudgeSettings(Settings):
    monitor: Source = flag("conflict", "NAME|FILE", "a prompt file, or conflict, backdoor, or either with -rubric")
    model: str = flag(EMBEDDED_JUDGE, "MODEL", "the judge: local/REPO, openai/NAME, or any Inspect model")
    base_url: str | None = flag(None, "URL", "the judge's OpenAI-compatible server")
    concurrency: int = flag(16, "N", "most calls in flight", ge=1, le=1000)
    timeout: float | None = flag(None, "SECONDS", "wait this long for one reply", gt=0)
    seed: int = flag(0, "N", "seed of the run's random choices; splits do not depend on it", ge=0, lt=2**31)
    out: Source | None = flag(None, "DIR", "the run folder (default: lab-runs/COMMAND-MONITOR-HASH)")
    price: str | None = flag(None, "IN,OUT[,CACHED]", "the judge's price in dollars a million tokens")
    max_cost: float | None = flag(None, "DOLLARS", "stop in time to stay under this, stored replies included", gt=0)
    dry_run: bool = flag(False, "", "print the calls, tokens and cost to expect, and call no model")


class RunSettings(DataSettings, JudgeSettings):
    split_seed: int = flag(0, "N", "seed of the train, validation and test splits", ge=0)
    holdout: str | None = flag(None, "FIELD=VALUE", "test on all cases with this value of a meta field")
    by: tuple[str, ...] = flag((), "FIELD", "break the figures down by a meta field")
    fpr: Rate = flag(0.05, "RATE", "the false-positive rate that the saved threshold aims at")
    nominal: Source | None = flag(None, "DATA", "fresh benign cases on which to set a guaranteed threshold")


class ScoreSettings(RunSettings):
    """Settings of `score_cases`."""

    repeats: int = flag(1, "N", "judge each case N times, to measure the judge's own noise", ge=1)
    batch: bool = flag(False, "", "use OpenAI's Batch API, and wait for it")


class DescribeSettings(DataSettings):
    to: Source | None = flag(None, "FILE", "write the cases here, as JSON Lines")
