"""Run folders (format 1)."""

import contextlib
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from monitor_lab.analysis.report import render
from monitor_lab.analysis.report.page import Page
from monitor_lab.cases.case import Case
from monitor_lab.errors import InputError
from monitor_lab.io.digests import digest
from monitor_lab.io.migrations import adopt_earlier_outputs
from monitor_lab.io.parsing import read_json
from monitor_lab.io.writing import Guard, write_json, write_jsonl, write_text
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.remote.addresses import without_secrets
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import outputs
from monitor_lab.runs.run import F, Run, unfinished
from monitor_lab.runs.settings.base import Settings
from monitor_lab.runs.settings.judge import JudgeSettings
from monitor_lab.runs.spent import Spent

FORMAT = 1
_IN_EVERY_RUN = ("run.json", "seed.md", "prompt.md", "cases.jsonl", "scores.csv", "report.html", "summary.json")
_PACKAGES = ("monitor-lab", "dspy", "gepa", "openai", "inspect-ai", "scikit-learn", "torch", "transformers")


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def read_record(folder: Path, *, finished: bool = True) -> dict[str, Any]:
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run folder: it has no run.json.")
    record = read_json(folder / "run.json")
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{folder / 'run.json'} is not in run format {FORMAT}. A newer monitor-lab may read it.")
    if finished and not (folder / "summary.json").is_file():
        raise unfinished(folder)
    return record


def run_of(monitor: Path) -> Path | None:
    """The run folder that a monitor's path names, or whose result it is."""
    run = monitor.parent if monitor.name in ("prompt.md", "best.md") else monitor
    return run if (run / "run.json").is_file() else None


def warnings_of(folder: Path) -> list[str]:
    """A finished run's, which go wherever its metrics or its monitor go."""
    summary = read_json(folder / "summary.json") if (folder / "summary.json").is_file() else {}
    return [*map(str, summary.get("warnings", ()))]


def describe(
    command: str, settings: JudgeSettings, models: Mapping[str, Model], hashes: Mapping[str, Any]
) -> dict[str, Any]:
    """The contents of `run.json`."""
    identities = {role: {"name": model.name, **model.identity} for role, model in models.items()}
    shown = {
        name: without_secrets(value) if name.endswith("base_url") and value else value
        for name, value in settings.model_dump(mode="json").items()
    }
    decisive = [command, settings.hashed(), {role: model.identity for role, model in models.items()}, hashes]
    return {
        "format": FORMAT,
        "command": command,
        "hash": digest(decisive)[:12],
        "settings": shown,
        "models": identities,
        "hashes": dict(hashes),
        "versions": _versions(),
    }


def _raises_the_cap(earlier: Mapping[str, Any], record: Mapping[str, Any]) -> bool:
    """Whether `record` is the earlier run again, with more money to finish it."""

    def decisive(run: Mapping[str, Any]) -> list[Any]:
        settings = {name: value for name, value in run.get("settings", {}).items() if value and name != "max_cost"}
        kept = {name: value for name, value in settings.items() if name not in Settings.UNHASHED}
        return [kept, *(run.get(key) for key in ("command", "models", "hashes"))]

    before, now = earlier.get("settings", {}).get("max_cost"), record["settings"]["max_cost"]
    return bool(before) and (now is None or now > before) and decisive(earlier) == decisive(record)


def _why_not_resumed(folder: Path, record: Mapping[str, Any]) -> str | None:
    """What the run would replace in the folder, other than its own earlier self."""
    if not (folder / "run.json").exists():
        has_files = any(not path.name.startswith(".") for path in folder.iterdir())
        return "files that are not a run" if has_files else None
    earlier, summary = read_record(folder, finished=False), folder / "summary.json"
    if earlier.get("hash") != record["hash"] and not _raises_the_cap(earlier, record):
        return "another run (other data, prompt, model or settings)"
    if record["settings"].get("no_test") and summary.is_file() and read_json(summary).get("rows") == "test":
        return "this run with its test, which --no-test would drop"
    return None


def _guards(folder: Path, inputs: Sequence[Path] = ()) -> Iterator[Guard]:
    """Of the run in a folder, and of its ablation."""
    for record in [*folder.glob("run.json"), *folder.glob("ablation/run.json")]:
        command = read_record(record.parent, finished=False)["command"]
        yield Guard(command, record.parent, record.parent / outputs.LEDGER, inputs)


def others_files(folder: Path) -> list[Path]:
    """Those that the run in a folder did not write, or that were edited since."""
    own = {path for guard in _guards(folder) for path in guard.written() if guard.is_unedited(path)}
    return [path for path in folder.rglob("[!.]*") if path.is_file() and path not in own]


def _remove_run(folder: Path, inputs: Sequence[Path]) -> None:
    """With the runs inside it, so that none of its results passes for the next run's. People's own files stay."""
    files = []
    for guard in _guards(folder, inputs):
        adopt_earlier_outputs(guard)
        guard.refuse_inputs(*guard.written())
        files += [*guard.written(), guard.ledger]
    for path in files:
        path.unlink(missing_ok=True)


def _check_run(guard: Guard) -> None:
    """Everything that the run will write again, also for its ablation, before anything is paid for."""
    guard.check(*guard.written(), *(guard.place / name for name in _IN_EVERY_RUN))
    if (inner := guard.place / "ablation").joinpath(outputs.LEDGER).is_file():
        _check_run(replace(guard, command="ablate", place=inner, ledger=inner / outputs.LEDGER))


@contextlib.contextmanager
def claimed(record: dict[str, Any], settings: JudgeSettings, monitor: Monitor) -> Iterator[Path]:
    """The run's folder, locked and guarded, and holding no other run."""
    name = re.sub(r"[^\w.-]+", "-", monitor.name)[:60]
    folder = Path(settings.out or f"lab-runs/{record['command']}-{name}-{record['hash']}").expanduser()
    with outputs.in_folder(record["command"], settings, folder, ()) as guard:
        guard.refuse_inputs(*(folder / name for name in _IN_EVERY_RUN))
        if held := _why_not_resumed(folder, record):
            if not settings.overwrite:
                raise InputError(f"{folder} holds {held}. Change --out, or add --overwrite.")
            _remove_run(folder, guard.inputs)
        _check_run(guard)
        write_json(folder / "run.json", record)
        monitor.save(folder / "seed.md")
        yield folder


@contextlib.contextmanager
def for_collection(
    command: str, settings: Settings, folder: Path, names: Sequence[str] = (), inputs: Sequence[Path] | None = None
) -> Iterator[Guard]:
    """The folder of a report on several runs. It is never one run's own, whose summary would then be another's."""
    if (folder / "run.json").exists():
        raise InputError(f"{folder} holds a run, whose report this would replace. Choose another --out.")
    with outputs.in_folder(command, settings, folder, ("report.html", "summary.json", *names), inputs) as guard:
        yield guard


def begin_results(folder: Path, cases: Sequence[Case], result: Monitor) -> None:
    (folder / "summary.json").unlink(missing_ok=True)
    write_jsonl(folder / "cases.jsonl", (case.to_json() for case in cases))
    result.save(folder / "prompt.md")


def finish(out: Path, result: F, page: Page, spent: Spent) -> Run[F]:
    """Write the report, and then the summary, which marks the run as finished."""
    run = Run(result, replace(page, cost=spent.table()), out, spent)
    write_text(out / "report.html", render.render(run.page.in_folder(out)))
    write_json(out / "summary.json", run.summary)
    return run
