"""Scores from run folders, Inspect logs, Scout scans and anyone's CSV, as one table for `analysis`."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from monitor_lab.cases.case import Case
from monitor_lab.cases.history import TRAINING_SPLITS
from monitor_lab.cases.readers import inspect_logs, rows, watch_oa_tables
from monitor_lab.errors import InputError
from monitor_lab.io.parsing import read_json
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder, held_out, log_scores, scan_scores, score_table, sweeps
from monitor_lab.runs.loaded import Loaded
from monitor_lab.runs.score_files import read_scores, read_table, with_ids_of

Place = str | os.PathLike[str]
"""A path, or a `Run` that wrote a folder."""
_REPEAT_COLUMNS = {"meta.repeat", "meta.epoch", "meta.sample"}


def _refuse_unexplained_repeats(path: Path, scores: pd.DataFrame) -> None:
    """Rows with one monitor and id could be repeats of one judgement, other monitors or other cases."""
    key = ["monitor", "id"]
    repeated = scores[scores.id.notna() & scores.duplicated(key, keep=False)]
    # Only our own files are read with `calibrated`, and in those they are `--repeats`.
    if repeated.empty or _REPEAT_COLUMNS & set(scores.columns) or scores.calibrated.notna().any():
        return
    others = repeated.filter(like="meta.").astype(str)
    telling = [name for name in others if not repeated[key].assign(other=others[name]).duplicated().any()]
    twice = f"{path}: the id {repeated.id.iloc[0]!r} appears more than once for one monitor"
    if telling:
        column = min(telling, key=lambda name: others[name].nunique()).removeprefix("meta.")
        raise InputError(
            f"{twice}, and the column `{column}` tells those rows apart. If it names the monitors, rename it "
            "`monitor`; if it counts repeats of one judgement, rename it `repeat`."
        )
    raise InputError(f"{twice}. Add a column `monitor` that tells monitors apart, or `repeat` for repeats.")


def _read_csv(path: Path) -> Loaded:
    source = Loaded(path.stem, read_table(path), [path])
    _refuse_unexplained_repeats(path, source.scores)
    source.keep_test_rows()
    source.on_training_cases = bool(source.scores.split.isin(TRAINING_SPLITS).any())
    return source


def scores_in(run: Path) -> pd.DataFrame:
    """A run's rows of every split. Under --ablate they end with those of the monitor that it saved."""
    scores, ablation = read_scores(run / "scores.csv"), run / "ablation"
    if "ablation" not in read_json(run / "summary.json") or (scores.monitor == "ablated").any():
        return scores
    return pd.concat([scores, read_scores(ablation / "scores.csv").query("monitor == 'ablated'")], ignore_index=True)


def _about_cases(cases: Sequence[Case], by: Sequence[str]) -> pd.DataFrame:
    columns = score_table.meta_columns(cases, by)
    columns |= {"id": [case.id for case in cases], "transcript": [case.transcript.digest() for case in cases]}
    if any(set(watch_oa_tables.FIELDS) <= case.meta.keys() for case in cases):
        columns |= {f"meta.{name}": [case.meta.get(name) for case in cases] for name in watch_oa_tables.FIELDS}
    return pd.DataFrame(columns)


def read_run(path: Path, by: Sequence[str] = ()) -> Loaded:
    searched = held_out.searched(folder.read_record(path))
    cases = rows.read(path / "cases.jsonl", {}).cases
    extra = _about_cases(cases, by)
    scores = with_ids_of(cases, scores_in(path)).merge(extra, on="id", how="left")
    loaded = Loaded(path.resolve().name, scores.astype(score_table.NUMBERS), run=path, cases=cases)
    loaded.files, loaded.warnings = list(filter(Path.is_file, path.iterdir())), folder.warnings_of(path)
    loaded.keep_test_rows(say=not searched)
    if "fold" in scores:
        # Each case was tested by a monitor that never met it.
        trained = set()
    elif searched:
        trained = {case.id for case in cases if case.split in TRAINING_SPLITS}
        loaded.training_transcripts = set(extra.transcript[extra.id.isin(trained)])
    else:
        trained = held_out.training_ids(Monitor.load(path), cases)
    loaded.on_training_cases = bool(loaded.scores.id.isin(trained).any())
    if (path / "baselines.csv").is_file():
        # The calibrated seed ranks as the seed does.
        baselines = with_ids_of(cases, read_scores(path / "baselines.csv"))
        loaded.baselines = baselines.query("not monitor.str.endswith(', calibrated')")
    loaded.keep_population()
    return loaded


def _read_swept(run: sweeps.SweptRun, by: Sequence[str]) -> Loaded:
    loaded = read_run(run.folder, by)
    scores = loaded.scores.assign(configuration=run.configuration, random_seed=run.seed)
    return replace(loaded, name=str(run), scores=scores)


def _is_a_runs_own(path: Path) -> bool:
    """A run's `scores.csv` is read with its run, which knows what the monitor was trained on."""
    beside = ("run.json", "summary.json", "cases.jsonl", "prompt.md")
    return path.name == "scores.csv" and all(path.with_name(name).is_file() for name in beside)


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


def load_sources(paths: Sequence[Place], by: Sequence[str] = ()) -> list[Loaded]:
    sources, logs = [], []
    for path in dict.fromkeys(Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        if swept := sweeps.runs_at(path):
            sources += [_read_swept(run, by) for run in swept]
        elif scan_scores.is_scan(path):
            sources.append(scan_scores.read_scan(path))
        elif not (path / "run.json").exists() and (found := inspect_logs.log_files(path)):
            logs += found
        elif path.is_dir() or _is_a_runs_own(path):
            sources.append(read_run(path if path.is_dir() else path.parent, by))
        else:
            sources.append(_read_csv(path))
    if not (sources := sources + log_scores.read_logs(logs)):
        raise InputError("Name at least one run folder, Inspect log or CSV file.")
    _tell_apart(sources)
    for tested, trained in itertools.permutations(sources, 2):
        if shared := len(trained.training_transcripts.intersection(tested.scores.get("transcript", ()))):
            tested.warnings.append(f"{shared} test cases of {tested.name} are training cases of {trained.name}.")
    return sources


def _old_and_new(change: str, known: Sequence[str]) -> tuple[str, str]:
    """Either name may hold an equals sign, as a sweep's do."""
    old = max((name for name in known if change.startswith(f"{name}=")), key=len, default=change.partition("=")[0])
    return old, change[len(old) + 1 :]


def new_names(known: Sequence[str], changes: Sequence[str]) -> dict[str, str]:
    """Each change is "OLD=NEW"."""
    names = dict(_old_and_new(change, known) for change in changes)
    for old, new in names.items():
        if old not in known or not new.strip():
            raise InputError(f"--name {old}={new}: write OLD=NEW, where OLD is one of {', '.join(known)}.")
    if twice := [name for name, count in Counter(names.get(name, name) for name in known).items() if count > 1]:
        raise InputError(f"--name would give two monitors the name {twice[0]!r}.")
    return names


def renamed(sources: Sequence[Loaded], changes: Sequence[str]) -> list[Loaded]:
    tables = [table for source in sources for table in (source.scores, source.baselines) if table is not None]
    names = new_names(list(dict.fromkeys(name for table in tables for name in table.monitor.unique())), changes)

    def changed(table: pd.DataFrame | None) -> Any:
        return None if table is None else table.assign(monitor=table.monitor.replace(names))

    return [replace(source, scores=changed(source.scores), baselines=changed(source.baselines)) for source in sources]


def load_scores(*paths: Place, by: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each monitor and case: a run's test rows where it has them, else all its rows.

    Each field in `by` becomes a column `meta.FIELD`, and a sweep adds `configuration` and `random_seed`. Of Watch-OA,
    only valid target selections are kept. Warnings are in the table's `attrs["warnings"]`.
    """
    return joined(load_sources(paths, by))


def joined(sources: Sequence[Loaded]) -> pd.DataFrame:
    scores = pd.concat([source.scores for source in sources], ignore_index=True)
    scores.attrs["warnings"] = warnings_of(sources)
    return scores


def warnings_of(sources: Sequence[Loaded]) -> list[str]:
    """Each once, after the names of the sources that it is about, unless it is about all."""
    about: dict[str, list[str]] = {}
    for source in sources:
        flattered = [f"The scores of {source.name} are of training cases, and no test."] * source.on_training_cases
        for warning in dict.fromkeys([*flattered, *source.warnings]):
            about.setdefault(warning, []).append(source.name)
    return [
        text if len(names) == len(sources) or all(name in text for name in names) else f"{', '.join(names)}: {text}"
        for text, names in about.items()
    ]
