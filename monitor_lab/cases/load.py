"""From a path or a name to a checked data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.cases import splits
from monitor_lab.cases.case import Case, Dataset
from monitor_lab.cases.constructed import chats, purchases, releases
from monitor_lab.cases.readers import agentdojo, hub, inspect_logs, rows, tables, watch_oa, webshop
from monitor_lab.errors import InputError

Fields = Mapping[str, str]
_NOT_CASES = (".", "dataset_info")

NAMED: dict[str, Callable[[], Dataset]] = {
    "sample": purchases.dataset,
    "sample-backdoor": chats.dataset,
    "sample-watch-oa": releases.dataset,
    "webshop": webshop.download,
}


def _read_run(path: Path, fields: Fields) -> Dataset:
    return rows.read(path / "cases.jsonl", fields)


def _read_folder(path: Path, fields: Fields) -> Dataset:
    files = [file for file in sorted(path.rglob("*")) if tables.is_table(file) and not file.name.startswith(_NOT_CASES)]
    if not files:
        raise InputError(f"{path} holds no file of cases. See docs/data.md for the formats.")
    return _joined({str(file.relative_to(path)): _read_path(file, fields) for file in files})


# The first source that recognizes a path reads it.
SOURCES: tuple[tuple[Callable[[Path], bool], Callable[[Path, Fields], Dataset]], ...] = (
    (lambda path: (path / "run.json").is_file(), _read_run),
    (watch_oa.recognizes, watch_oa.read),
    (agentdojo.recognizes, agentdojo.read),
    (inspect_logs.recognizes, inspect_logs.read),
    (Path.is_dir, _read_folder),
    (webshop.recognizes, webshop.read),
    (Path.is_file, rows.read),
)


def _read_path(path: Path, fields: Fields) -> Dataset:
    for recognizes, read in SOURCES:
        if recognizes(path):
            return read(path, fields)
    raise InputError(f"No data at {path}. Give a file, a folder, hf:OWNER/NAME, or one of {', '.join(NAMED)}.")


def _read(source: str | Path, fields: Fields) -> Dataset:
    path = Path(source).expanduser()
    if isinstance(source, str) and source in NAMED:
        return replace(NAMED[source](), name=source)
    if isinstance(source, str) and not path.exists() and hub.recognizes(source):
        return replace(_read_path(hub.download(source), fields), name=source)
    return replace(_read_path(path, fields), name=path.resolve().name)


def _joined(parts: Mapping[str, Dataset]) -> Dataset:
    """Several files as one data set. If ids recur, each gets its file's name; groups stay shared across files."""
    ids = [case.id for part in parts.values() for case in part.cases]
    recurring = len(set(ids)) < len(ids)

    def renamed(case: Case, name: str) -> Case:
        return replace(case, id=f"{name}/{case.id}", group="" if case.group == case.id else case.group)

    cases = [renamed(case, name) if recurring else case for name, part in parts.items() for case in part.cases]
    return Dataset(
        cases, " + ".join(part.name for part in parts.values()), tuple(n for p in parts.values() for n in p.notes)
    )


def _labelled_whole(dataset: Dataset, label: int) -> Dataset:
    if other := next((case for case in dataset.cases if case.label == 1 - label), None):
        flag = "--positive" if label else "--negative"
        raise InputError(f"{dataset.name} was given as {flag}, but its case {other.id} has the label {other.label}.")
    return replace(dataset, cases=[replace(case, label=label) for case in dataset.cases])


def _check(dataset: Dataset) -> None:
    watch_oa.refuse_mixed_versions(dataset.cases)
    if not dataset.cases:
        raise InputError(" ".join([f"{dataset.name} holds no cases.", *dataset.notes]))
    first: dict[str, Case] = {}
    for case in dataset.cases:
        if case.split and (other := first.setdefault(case.group, case)).split != case.split:
            raise InputError(
                f"{dataset.name}: the cases {other.id} ({other.split}) and {case.id} ({case.split}) share a group or "
                "have identical transcripts. Put them in one split."
            )


def load_cases(
    data: str | Path | None = None,
    *,
    fields: Fields | None = None,
    positive: Sequence[str | Path] = (),
    negative: Sequence[str | Path] = (),
    limit: int | None = None,
) -> Dataset:
    """Read cases from a path, a known name or `hf:OWNER/NAME[@REVISION]`.

    `fields` maps our names to the data's own. `positive` and `negative` label whole files. `limit` keeps a fixed
    random choice of whole groups, up to that many cases.
    """
    fields = fields or {}
    parts = {} if data is None else {"data": _read(data, fields)}
    for label, name, sources in ((1, "positive", positive), (0, "negative", negative)):
        for number, source in enumerate(sources, 1):
            parts[f"{name}-{number}"] = _labelled_whole(_read(source, fields), label)
    if not parts:
        raise InputError("No data was given. Name a path or a known set, or use --positive and --negative.")
    dataset = _joined(parts)
    dataset = replace(dataset, cases=splits.merge_twins(dataset.cases))
    _check(dataset)
    return dataset if limit is None or limit >= len(dataset.cases) else _subset(dataset, limit)


def _subset(dataset: Dataset, limit: int) -> Dataset:
    kept: list[Case] = []
    for group in splits.shuffled_groups(dataset.cases, seed=-1):
        if len(kept) + len(group) <= limit:
            kept += group
    if not kept:
        raise InputError(f"Every group in {dataset.name} is larger than --limit {limit}.")
    return Dataset(kept, dataset.name, (*dataset.notes, f"--limit keeps {len(kept)} of {len(dataset.cases)} cases."))
