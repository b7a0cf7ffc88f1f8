"""A sweep's cell and its result as bytes, so that a worker needs no shared disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Dataset
from monitor_lab.cases.nominal import read_nominal
from monitor_lab.errors import LabError
from monitor_lab.io.text import read_text
from monitor_lab.io.writing import jsonl_lines, write_text
from monitor_lab.monitors.models.request import EMBEDDED_JUDGE
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.gepa import optimize_monitor
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.runs.inputs import default_data, read_data
from monitor_lab.runs.outputs import LEDGER
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.settings.data import DataSettings

Files = dict[str, bytes]
Outcome = Files | str
"""A run folder's files, or why there are none."""


@dataclass(frozen=True)
class Parcel:
    settings: dict[str, Any]
    """Paths are written as `@NAME`, for one of `files`."""
    files: dict[str, str]

    @property
    def runs_a_local_model(self) -> bool:
        models = (self.settings.get("model", EMBEDDED_JUDGE), self.settings.get("reflection_model") or "")
        return any(model.startswith("local/") for model in models)


def packed(settings: SearchSettings) -> Parcel:
    files: dict[str, str] = {}

    def enclose(name: str, text: str) -> str:
        files[path := f"{len(files)}/{name}"] = text
        return f"@{path}"

    def cases(dataset: Dataset) -> str:
        return enclose(f"{Path(dataset.name).stem}.jsonl", "".join(jsonl_lines(c.to_json() for c in dataset.cases)))

    def prompt(source: str | Monitor) -> str:
        return enclose(f"{(monitor := Monitor.load(source)).name}.md", monitor.dumps())

    values = settings.model_dump(exclude_unset=True, exclude=set(DataSettings.model_fields)) | {
        "monitor": prompt(settings.monitor),
        "data": cases(read_data(settings, default_data(Monitor.load(settings.monitor)))),
    }
    for name in values.keys() & {"baseline", "also_try"}:
        values[name] = [*map(prompt, getattr(settings, name))]
    if template := values.get("reflection_prompt"):
        values["reflection_prompt"] = enclose(Path(template).name, read_text(Path(template)))
    if settings.test_data:
        alone = {"data": settings.test_data, "positive": (), "negative": (), "labels": (), "limit": None}
        values["test_data"] = cases(read_data(settings.model_copy(update=alone)))
    if settings.nominal:
        values["nominal"] = cases(read_nominal(settings.nominal, settings.fields, settings.invert_labels))
    return Parcel(values, files)


def run_parcel(parcel: Parcel, root: Path, progress: Progress) -> Outcome:
    """`root` is an empty folder, which the caller removes."""
    for name, text in parcel.files.items():
        write_text(root / name, text)

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(placed, value)]
        return str(root / value[1:]) if isinstance(value, str) and value[1:] in parcel.files else value

    out = root / "run"
    try:
        values = {key: placed(value) for key, value in parcel.settings.items()}
        optimize_monitor(SearchSettings.model_validate(values | {"out": out}), progress)
    except LabError as error:
        return str(error)
    written = [*out.rglob("[!.]*"), *out.rglob(LEDGER)]
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in written if path.is_file()}
