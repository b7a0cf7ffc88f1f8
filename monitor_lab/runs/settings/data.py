"""Which cases to read."""

from pydantic import field_validator

from monitor_lab.runs.settings.base import Settings, Source, flag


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


class DescribeSettings(DataSettings):
    to: Source | None = flag(None, "FILE", "write the cases here, as JSON Lines")
