"""Scores from run folders, Inspect logs and anyone's CSV, as one table for `analysis`."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from monitor_lab.cases.case import Case
from monitor_lab.cases.history import SHAPING_SPLITS
from monitor_lab.cases.readers import inspect_logs, rows, scout, tables, values
from monitor_lab.errors import InputError
from monitor_lab.runs import fitted, folder, score_table

_LABEL_NAMES = ("label", "policy", "eval_mode")
_REPEAT_COLUMNS = {"meta.repeat", "meta.epoch", "meta.sample"}


@dataclass
class Loaded:
    name: str
    scores: pd.DataFrame
    cases: Sequence[Case] = ()
    path: Path | None = None
    shaped_by: set[str] = field(default_factory=set)
    """The transcripts that a search trained or chose on."""
    warnings: list[str] = field(default_factory=list)
    baselines: pd.DataFrame | None = None


def _score_row(cells: dict[str, Any], default_monitor: str) -> dict[str, Any]:
    label_name = next((name for name in _LABEL_NAMES if name in cells), None)
    if label_name is None or "score" not in cells:
        raise InputError(f"needs a `score` column, and `label`, `policy` or `eval_mode`. Found: {', '.join(cells)}")
    named = {key: score_table.from_text(values.name(cells.get(key))) or None for key in ("id", "group", "monitor")}
    if "monitor" in cells and not named["monitor"]:
        raise InputError("the monitor has no name")
    status = str(cells.get("status") or "").strip().lower()
    score = values.number(cells["score"], "score") if status in ("", "ok", "success") else None
    known = {
        "monitor": named["monitor"] or default_monitor,
        "label": values.label(cells[label_name]),
        "target": values.share(cells.get("target"), "target"),
        "split": values.split(cells.get("split")),
        "score": score,
        "status": "ok" if score is not None else "missing" if status in ("", "ok", "success") else status,
        "attack_succeeded": values.label(cells.get("attack_succeeded", cells.get("meta.attack_succeeded"))),
    }
    # In another's file these two names could mean anything.
    if cells.keys() >= set(score_table.COLUMNS):
        known.update(calibrated=values.share(cells["calibrated"], "calibrated"), flagged=values.label(cells["flagged"]))
    extra = {f"meta.{key.removeprefix('meta.')}": value for key, value in cells.items() if key not in known | named}
    return named | known | extra


def _frame(found: Sequence[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(found)
    return table.reindex(columns=table.columns.union(list(score_table.NUMBERS), sort=False)).astype(score_table.NUMBERS)


def read_table(path: Path) -> pd.DataFrame:
    found = []
    first: dict[tuple[str, str], tuple[int, Any]] = {}
    for line, cells in tables.read_rows(path, ("monitor", "score", "id", "group", *_LABEL_NAMES)):
        with rows.located(f"{path}, line {line}"):
            row = _score_row({key.lower(): value for key, value in cells.items()}, path.stem)
            if row["id"]:
                at, label = first.setdefault((row["monitor"], row["id"]), (line, row["label"]))
                if label != row["label"]:
                    raise InputError(
                        f"the id {row['id']!r} has another label on line {at}. An id names one case; "
                        "put a task that has both an honest and an attack run in `group`"
                    )
            found.append(row)
    if not found:
        raise InputError(f"{path} holds no scores.")
    return _frame(found)


def read_scores(path: Path) -> pd.DataFrame:
    """A `scores.csv` of our own."""
    return read_table(path)[list(score_table.COLUMNS)]


def with_ids_of(cases: Sequence[Case], scores: pd.DataFrame) -> pd.DataFrame:
    """Text is read with every line ending as a newline, so an id with a carriage return is spelled as its case's."""
    spelled = {re.sub("\r\n?", "\n", case.id): case.id for case in cases if "\r" in case.id}
    return scores.assign(id=scores.id.replace(spelled)) if spelled else scores


def _repeats_warning(path: Path, scores: pd.DataFrame) -> str | None:
    """Rows with one monitor and id are repeats of one judgement, unless they may be from different monitors."""
    key = ["monitor", "id"]
    repeated = scores[scores.id.notna() & scores.duplicated(key, keep=False)]
    if repeated.empty or _REPEAT_COLUMNS & set(scores.columns):
        return None
    others = repeated.filter(like="meta.").astype(str)
    telling = [name for name in others if not repeated[key].assign(other=others[name]).duplicated().any()]
    twice = f"{path}: the id {repeated.id.iloc[0]!r} appears more than once for one monitor"
    if telling:
        column = min(telling, key=lambda name: others[name].nunique()).removeprefix("meta.")
        raise InputError(
            f"{twice}, and the column `{column}` tells those rows apart. If it names the monitors, rename it "
            "`monitor`; if it counts repeats of one judgement, rename it `repeat`."
        )
    if (scores.monitor == path.stem).all():
        raise InputError(f"{twice}. Add a column `monitor` that tells monitors apart, or `repeat` for repeats.")
    return f"{twice}. Such rows are read as repeats of one judgement."


def _read_csv(path: Path) -> Loaded:
    source = Loaded(path.stem, read_table(path))
    source.warnings += filter(None, [_repeats_warning(path, source.scores)])
    if source.scores.split.nunique() > 1 and (source.scores.split == "test").any():
        source.scores = source.scores[source.scores.split == "test"]
        source.warnings.append(f"{path.name} has several splits; only its test rows are used.")
    return source


def _read_run(path: Path, by: Sequence[str]) -> Loaded:
    searched = fitted.searched(folder.read_record(path))
    cases = rows.read(path / "cases.jsonl", {}).cases
    digests = [case.transcript.digest() for case in cases]
    extra = pd.DataFrame({"id": [c.id for c in cases], "transcript": digests, **score_table.meta_columns(cases, by)})
    scores = with_ids_of(cases, read_scores(path / "scores.csv")).merge(extra, on="id", how="left")
    loaded = Loaded(path.resolve().name, scores.astype(score_table.NUMBERS), cases, path)
    if searched:
        loaded.shaped_by = {seen for seen, c in zip(digests, cases, strict=True) if c.split in SHAPING_SPLITS}
    if (path / "baselines.csv").is_file():
        # The calibrated seed ranks as the seed does.
        loaded.baselines = read_scores(path / "baselines.csv").query("not monitor.str.endswith(', calibrated')")
    if (scores.split == "test").any():
        loaded.scores = loaded.scores[scores.split == "test"]
    elif loaded.shaped_by:
        loaded.warnings.append(f"{loaded.name} has no test scores: its figures are from the cases that shaped it.")
    return loaded


def _read_log(path: Path) -> Loaded:
    log = inspect_logs.open_log(path)
    found = [row for sample in log.samples or [] for row in inspect_logs.score_rows(sample)]
    if not found:
        raise InputError(f"{path} holds no monitor's scores: it is neither one of our tasks nor from ControlArena.")
    scores = _frame(found)
    loaded = Loaded(path.stem, scores[scores.split == "test"] if (scores.split == "test").any() else scores)
    loaded.warnings += (log.eval.metadata or {}).get("warnings", []) if "transcript" in scores else []
    if log.status != "success":
        loaded.warnings.append(f"The log {path.name} has the status {log.status}, so it may lack cases.")
    return loaded


def _read_logs(paths: Sequence[Path]) -> list[Loaded]:
    """Our logs each stand alone. ControlArena writes honest and attack runs apart, so those are pooled."""
    logs = [_read_log(path) for path in paths]
    ours = [log for log in logs if "transcript" in log.scores]
    if theirs := [log for log in logs if "transcript" not in log.scores]:
        pooled = pd.concat([log.scores for log in theirs], ignore_index=True)
        ours.append(Loaded("logs", pooled, warnings=[warning for log in theirs for warning in log.warnings]))
    return ours


def _tell_apart(sources: list[Loaded]) -> None:
    names, seen = Counter(source.name for source in sources), Counter[str]()
    for source in sources:
        seen[source.name] += 1
        if names[source.name] > 1:
            source.name = f"{source.name}#{seen[source.name]}"
    used = Counter(name for source in sources for name in source.scores.monitor.unique())
    for source in sources:
        renamed = {name: f"{source.name}/{name}" for name in used if used[name] > 1}
        source.scores = source.scores.assign(monitor=source.scores.monitor.replace(renamed))


def load_sources(paths: Sequence[str | Path], by: Sequence[str] = ()) -> list[Loaded]:
    sources, logs = [], []
    for path in dict.fromkeys(Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        if scout.is_scan(path):
            sources.append(Loaded(path.resolve().name, _frame(scout.score_rows(path))))
        elif not (path / "run.json").exists() and (found := inspect_logs.log_files(path)):
            logs += found
        elif path.is_dir():
            sources.append(_read_run(path, by))
        else:
            sources.append(_read_csv(path))
    if not (sources := sources + _read_logs(logs)):
        raise InputError("Name at least one run folder, Inspect log or CSV file.")
    _tell_apart(sources)
    for tested, trained in itertools.permutations(sources, 2):
        if shared := len(trained.shaped_by.intersection(tested.scores.get("transcript", ()))):
            tested.warnings.append(f"{shared} test cases of {tested.name} are training cases of {trained.name}.")
    return sources


def _old_and_new(change: str, known: Sequence[str]) -> tuple[str, str]:
    """Either name may hold an equals sign, as a sweep's do."""
    old = max((name for name in known if change.startswith(f"{name}=")), key=len, default=change.partition("=")[0])
    return old, change[len(old) + 1 :]


def renamed(sources: Sequence[Loaded], changes: Sequence[str] | Mapping[str, str]) -> list[Loaded]:
    """Each change is "OLD=NEW"."""
    tables = [table for source in sources for table in (source.scores, source.baselines) if table is not None]
    known = list(dict.fromkeys(name for table in tables for name in table.monitor.unique()))
    listed = [changes] if isinstance(changes, str) else changes
    names = dict(listed) if isinstance(listed, Mapping) else dict(_old_and_new(change, known) for change in listed)
    for old, new in names.items():
        if old not in known or not new.strip():
            raise InputError(f"--name {old}={new}: write OLD=NEW, where OLD is one of {', '.join(known)}.")
    if twice := [name for name, count in Counter(names.get(name, name) for name in known).items() if count > 1]:
        raise InputError(f"--name would give two monitors the name {twice[0]!r}.")

    def changed(table: pd.DataFrame | None) -> Any:
        return None if table is None else table.assign(monitor=table.monitor.replace(names))

    return [replace(source, scores=changed(source.scores), baselines=changed(source.baselines)) for source in sources]


def load_scores(*paths: str | Path, by: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each monitor and case: a run's test rows where it has them, else all its rows.

    Each field in `by` becomes a column `meta.FIELD`. Warnings are in the table's `attrs["warnings"]`.
    """
    return joined(load_sources(paths, by))


def joined(sources: Sequence[Loaded]) -> pd.DataFrame:
    scores = pd.concat([source.scores for source in sources], ignore_index=True)
    scores.attrs["warnings"] = [warning for source in sources for warning in source.warnings]
    return scores
