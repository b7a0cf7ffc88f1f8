"""`monitor-lab export`: a short Python file that holds a monitor and runs as it is."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.adapters.export_settings import ExportSettings
from monitor_lab.analysis.report.page import Page
from monitor_lab.analysis.report.paper import one_line
from monitor_lab.analysis.stats.estimate import Record
from monitor_lab.errors import InputError
from monitor_lab.io.writing import write_text
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.models.remote.addresses import HIDDEN, split_query, without_secrets
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder, outputs
from monitor_lab.runs.judge_choice import for_judge, judge_of_run
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run
from monitor_lab.runs.servers import same_provider

_BODY_VARIABLE = "MONITOR_LAB_EXTRA_BODY"
# For each target: what the file is, its imports, and its code.
TARGETS = {
    "control-arena": (
        "A ControlArena monitor: pass `monitor()` to a protocol. It scores each step, from 0 to 1.",
        "from monitor_lab.adapters.control_arena import control_arena_monitor",
        "def monitor():\n    return control_arena_monitor(MONITOR, **JUDGE)",
    ),
    "scout": (
        "An Inspect Scout scanner: `scout scan THIS_FILE -T LOGS`.",
        "from monitor_lab.adapters.scout import scan_function\nfrom inspect_scout import Scanner, Transcript, scanner",
        '@scanner(messages="all")\ndef monitor() -> Scanner[Transcript]:\n    return scan_function(MONITOR, **JUDGE)',
    ),
    "inspect": (
        "An Inspect scorer: pass `monitor()` to a task, or `inspect score LOG --scorer THIS_FILE@monitor`.",
        "from monitor_lab.adapters.inspect_scorer import METRICS, score_function\nfrom inspect_ai.scorer import scorer",
        "@scorer(metrics=METRICS)\ndef monitor():\n    return score_function(MONITOR, **JUDGE)",
    ),
    "openai": (
        "Scores OpenAI chat messages: call `score(messages)`, or `python THIS_FILE < messages.json`.",
        "import dataclasses\nimport json\nimport sys",
        "def score(messages):\n    return MONITOR.score(messages, **JUDGE)\n\n\n"
        'if __name__ == "__main__":\n'
        "    given = json.loads((sys.stdin.read() if not sys.stdin.isatty() else '').strip() or 'null')\n"
        "    if given:\n"
        '        judgement = score(given["messages"] if isinstance(given, dict) else given)\n'
        "        print(json.dumps(dataclasses.asdict(judgement)))\n"
        "    else:\n        print(__doc__, file=sys.stderr)",
    ),
}


class Exported(Record):
    file: str


def _extra_body(judge: Fitted) -> tuple[str, str]:
    """Its imports and its expression. One that held a key is not written down."""
    if HIDDEN not in (shown := json.dumps(judge.extra_body)):
        return "", repr(judge.extra_body)
    return "import json\nimport os\n", f"json.loads(os.environ[{_BODY_VARIABLE!r}])  # {shown}"


def source(monitor: Monitor, target: str, judge: Fitted, warnings: Sequence[str]) -> str:
    """The prompt is written as Python literals and never formatted, so its braces and quotes survive."""
    about, imports, code = TARGETS[target]
    more_imports, extra_body = _extra_body(judge)
    imports = "\n".join(dict.fromkeys(f"{more_imports}{imports}\nfrom monitor_lab import Monitor".splitlines()))
    comments = "".join(f"# Warning: {one_line(warning)}\n" for warning in warnings)
    prompt = "".join(f"    {line!r}\n" for line in monitor.dumps().splitlines(keepends=True))
    return (
        f'# Written by `monitor-lab export`.\n"""{about}"""\n{comments}\n{imports}\n\n'
        f"MODEL = {judge.model!r}\nBASE_URL = {judge.base_url!r}\nEXTRA_BODY = {extra_body}\n"
        f"JUDGE = dict(model=MODEL, base_url=BASE_URL, extra_body=EXTRA_BODY)\n"
        f"MONITOR = Monitor.parse(\n{prompt})\n\n\n{code}\n"
    )


def _judge(settings: ExportSettings, monitor: Monitor, run: Path | None, notes: Notes) -> Fitted:
    """Another model of the same provider stays on the earlier server, or transcripts would go to that provider."""
    earlier = judge_of_run(run) if run else monitor.fitted or Fitted()
    if (model := settings.model or earlier.model) is None:
        raise InputError(f"{monitor.name} records no judge. Name one with --model, and its server with --base-url.")
    # A prompt file records its server if it records its text.
    server_known = run or earlier.text or earlier.base_url or model.startswith("local/")
    if not (server_known or settings.model or settings.base_url):
        raise InputError(
            f"{monitor.name} does not record where {model} is served. Give --base-url, or --model {model} for the "
            "provider's own server, or export the monitor's run folder."
        )
    server = earlier.base_url if same_provider(model, earlier.model or "") else None
    if settings.base_url:
        server = _without_keys(settings.base_url, notes)
    elif server and "/deployments/" in server:
        notes.add("A run keeps no query, so Azure's `api-version` is missing. Give the whole address as --base-url.")
    return Fitted(model=model, base_url=server, extra_body=earlier.extra_body if model == earlier.model else None)


def _without_keys(base_url: str, notes: Notes) -> str:
    """Azure's `api-version` is the one part of a query that is known to be no key."""
    version = split_query(base_url)[1].get("api-version")
    address = without_secrets(base_url) + (f"?api-version={version}" if version else "")
    if address != base_url.rstrip("/").replace("/?", "?"):
        notes.add(f"The address is written as {address}. Put its key in MONITOR_LAB_JUDGE_API_KEY.")
    return address


def _path(settings: ExportSettings) -> Path:
    name = f"monitor_{settings.to.replace('-', '_')}.py"
    out = Path(settings.out or name).expanduser()
    return out / name if out.is_dir() or not out.suffix else out


def export(settings: ExportSettings, progress: Progress) -> Run[Exported]:
    notes, monitor, run = Notes(progress), Monitor.load(settings.run), folder.run_of(Path(settings.run))
    judge = _judge(settings, monitor, run, notes)
    monitor, path = for_judge(monitor, judge, notes), _path(settings)
    if settings.to == "control-arena" and monitor.threshold is not None and not monitor.takes_worst_step:
        monitor = replace(monitor, threshold=None)
        notes.add(
            "The threshold is left out: it was set on whole transcripts, and a protocol scores every step. Fit the "
            "monitor with `segments: steps` and `reduce: max`, or set the protocol's threshold on its own honest runs."
        )
    notes.add(*(folder.warnings_of(run) if run else ()))
    with outputs.as_file("export", settings, path):
        write_text(path, source(monitor, settings.to, judge, notes.warnings))
    where = f" at {judge.base_url}" if judge.base_url else ""
    verdict = f"Wrote {path}, which asks {judge.model}{where}. {TARGETS[settings.to][0]}"
    if HIDDEN in json.dumps(judge.extra_body):
        verdict += f" Its extra body holds a key, so it reads that body from {_BODY_VARIABLE}."
    return Run(Exported(file=str(path)), Page("Export", verdict, notes.warnings))
