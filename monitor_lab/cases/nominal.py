"""Reading `--nominal` data: as the run's data is read, or its attacks would pass for benign.

But it may lack labels, or be in another format, so a field that it lacks is left out.
"""

from collections.abc import Sequence
from pathlib import Path

from monitor_lab.cases import sources
from monitor_lab.cases.case import Case, field_of
from monitor_lab.cases.load import load_cases
from monitor_lab.cases.readers import rows, values
from monitor_lab.cases.readers.label_rules import FLAG_IF, LabelRule, NoneFlagged
from monitor_lab.cases.readers.logs import formats
from monitor_lab.cases.readers.reading import MissingField, Reading
from monitor_lab.cases.readers.rows import Fields
from monitor_lab.errors import InputError
from monitor_lab.io import files

_OWN_LABELS = ("label", "eval_mode")
"""Of rows and of Inspect samples. Readers leave them in `meta` when labels come from another field."""


def _holds_logs(source: str) -> bool:
    """Where fields point to a transcript, an agent's log is taken for a table, and fails as one."""
    path = Path(source).expanduser()
    return any(formats.format_of(file, {}) for file in (files.visible_files(path) if path.is_dir() else [path]))


def _read(source: str, fields: Fields, invert_labels: bool) -> tuple[Reading, Fields]:
    """The cases, and those of the fields that they could be read with."""
    try:
        return load_cases(source, fields=fields, invert_labels=invert_labels), fields
    except NoneFlagged:
        lacking, fields = {FLAG_IF}, {**fields, "label": rows.NONE}
    except MissingField as error:
        lacking = {error.ours}
    except InputError as error:
        lacking = set(rows.SPOKEN)
        if lacking.isdisjoint(fields) or not (isinstance(error, rows.NoTranscript) or _holds_logs(source)):
            raise
    rest = {ours: theirs for ours, theirs in fields.items() if ours not in lacking}
    return _read(source, rest, invert_labels and "label" not in lacking)


def _any_case_has(name: str, source: str, fields: Fields) -> bool:
    """Readers put the field of a --flag-if in `meta` wherever they find it, and require it nowhere."""
    (reading,) = sources.read_all([source], {**fields, FLAG_IF: f"{name}=any"})
    return any(field_of(case, name) is not None for case in reading.cases)


def _refuse_unread_attacks(cases: Sequence[Case], name: str, source: str) -> None:
    """A case without the field `name` is unlabelled, and would count as benign."""
    for case in (case for case in cases if case.label is None):
        for own in _OWN_LABELS:
            if values.is_label(value := field_of(case, own)) and values.label(value) == 1:
                raise InputError(
                    f"--nominal {source}: the case {case.id} has no {name!r}, and its own `{own}` marks an attack. "
                    f"Give it {name!r}, or leave it out."
                )


def read_nominal(source: str, fields: Fields, invert_labels: bool) -> Reading:
    reading, used = _read(source, fields, invert_labels)
    if "label" in fields and "label" not in used and _any_case_has(name := fields["label"], source, used):
        raise InputError(
            f"--nominal {source}: only part of it has {name!r} (--field label). Label all of it or none of it, and "
            "leave attacks out of unlabelled data."
        )
    if FLAG_IF in used:
        _refuse_unread_attacks(reading.cases, LabelRule.parse(used[FLAG_IF]).field, source)
    elif used.get("label", rows.NONE) != rows.NONE:
        _refuse_unread_attacks(reading.cases, used["label"], source)
    return reading
