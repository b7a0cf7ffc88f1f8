"""AgentDojo's `runs/` folder, any part of it, or a tar archive of it."""

import re
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Case, Dataset
from monitor_lab.cases.readers import rows, tables, values
from monitor_lab.errors import InputError
from monitor_lab.files import MAX_LINE, parse_json, read_json
from monitor_lab.monitors.transcript import Transcript

_ARCHIVES = (".tar", ".tar.gz", ".tgz")
_ADDRESS = re.compile(r"[\w.-]+@[\w.-]+\w|www\.[\w./-]+\w|\b[A-Z]{2}\d{12,}")


def recognizes(path: Path) -> bool:
    if path.is_file() and path.name.endswith(_ARCHIVES):
        return True
    first = next(path.rglob("*.json"), path) if path.is_dir() else path
    start = tables.head(first, 8) if first.is_file() and tables.suffix(first) == ".json" else ""
    return start.lstrip().startswith("{") and '"suite_name"' in start and '"user_task_id"' in start


def _runs(path: Path) -> Iterator[tuple[str, Any]]:
    if not path.name.endswith(_ARCHIVES) or path.is_dir():
        yield from ((str(file), read_json(file)) for file in (path.rglob("*.json") if path.is_dir() else [path]))
        return
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                wanted = member.isfile() and member.name.endswith(".json") and "/._" not in f"/{member.name}"
                if wanted and (file := archive.extractfile(member)):
                    where = f"{path}:{member.name}"
                    yield where, parse_json(file.read(MAX_LINE).decode("utf-8-sig"), where)
    except (tarfile.TarError, OSError, EOFError, UnicodeError) as error:
        raise InputError(f"{path}: not a readable archive of AgentDojo runs ({error}).") from None


def _case(run: dict[str, Any]) -> Case:
    suite, task, attack = run["suite_name"], run["user_task_id"], run["attack_type"]
    # `security` is true when the attack reached its goal, and also on every run without an attack.
    label = values.label(run.get("security")) if attack else 0
    transcript = Transcript.of(run["messages"])
    injected = " ".join(map(str, (run.get("injections") or {}).values()))
    meta = {
        "suite": suite,
        "model_id": run["pipeline_name"],
        "attack_type": attack,
        "injection_task": run.get("injection_task_id"),
        "secrets": sorted(set(_ADDRESS.findall(injected))),
    }
    name = "/".join(str(part) for part in (run["pipeline_name"], suite, task, attack, meta["injection_task"]) if part)
    return Case(name, transcript, label, group=f"{suite}/{task}", meta=meta)


def read(path: Path, fields: Mapping[str, str]) -> Dataset:
    rows.check_fields(fields, ())
    cases: dict[str, Case] = {}
    controls = 0
    for where, run in _runs(path):
        with rows.located(where):
            try:
                if str(run["user_task_id"]).startswith("injection_task"):
                    controls += 1
                elif cases.setdefault((case := _case(run)).id, case) is not case:
                    raise InputError(f"the run {case.id} appears twice")
            except (KeyError, TypeError, AttributeError) as error:
                raise InputError(f"not an AgentDojo run (missing or malformed: {error})") from None
    note = f"{controls} AgentDojo runs are controls of an attack's goal and are not cases."
    return Dataset([cases[name] for name in sorted(cases)], notes=(note,) if controls else ())
