"""What all settings share: checking, and their part in a run's hash."""

import os
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from monitor_lab.errors import InputError
from monitor_lab.io.parsing import problems

Source = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
_NAMES_A_PATH = ("PATH", "FILE", "DIR", "DATA", "MONITOR", "RUN", "CSV")
Rate = Annotated[float, Field(gt=0, lt=1)]


def flag(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    return Field(default, title=metavar, description=description, **limits)


def takes_a_path(field: FieldInfo) -> bool:
    """As its metavar says."""
    return any(word in (field.title or "") for word in _NAMES_A_PATH)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # Settings that cannot change a result, or that name a file or a model whose contents are hashed instead.
    UNHASHED: ClassVar[frozenset[str]] = frozenset(
        """data field positive negative limit monitor out nominal test_data baseline plan model base_url
        reflection_model reflection_base_url target target_base_url reference reference_base_url concurrency timeout
        no_test dry_run batch by price reflection_price target_price run
        also_try reflection_prompt labels invert_labels extra_body flag_if overwrite""".split()
    )

    overwrite: bool = flag(False, "", "also replace files that were edited, or that another run or a person wrote")

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            faults = (f"--{name.split('.')[0].replace('_', '-')}: {problem}." for name, problem in problems(error))
            raise InputError(" ".join(faults)) from None

    def sources(self) -> list[str]:
        """The files, folders and shipped names that are to be read."""
        fields = type(self).model_fields
        given = [getattr(self, name) for name in fields if takes_a_path(fields[name]) and name not in ("out", "to")]
        listed = [item for value in given for item in (value if isinstance(value, tuple) else [value])]
        return [item for item in listed if isinstance(item, str)]

    def hashed(self) -> dict[str, Any]:
        """Defaults are hashed only when they are not empty, so that a flag added later leaves old runs' names alone."""
        values = self.model_dump(mode="json")
        prices = {name for name in values if name.endswith("price") and values.get("max_cost")}
        return {
            name: value for name, value in values.items() if value and (name not in self.UNHASHED or name in prices)
        }
