"""Progress on stderr and results on stdout. No text from a transcript or a model is read as markup."""

import contextlib
import re
import sys
import time
from typing import Self

import rich.progress
import rich.table
from rich.console import Console
from rich.text import Text

from monitor_lab.runs.progress import Progress
from monitor_lab.runs.run import Run

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_EVERY = 20.0


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


class LiveProgress(Progress):
    """A live bar on a terminal, and a line now and then in a log. Whatever else prints goes to stderr meanwhile."""

    def __init__(self) -> None:
        self._console = Console(file=sys.stderr, soft_wrap=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(20),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            speed_estimate_period=300,
            disable=not self._console.is_terminal,
        )
        self._logged_at = time.monotonic()
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def stage(self, name: str, total: int | None = None) -> None:
        if self._bar.task_ids:
            self._bar.remove_task(self._bar.task_ids[0])
        elif self._console.is_terminal:
            self._stack.enter_context(self._bar)
        self._bar.add_task(printable(name), total=total, status="")

    def advance(self, steps: int) -> None:
        for task in self._bar.tasks:
            self._bar.advance(task.id, steps)
            if not self._console.is_terminal and time.monotonic() - self._logged_at > _LOG_EVERY:
                self._logged_at = time.monotonic()
                left = f", about {task.time_remaining:.0f} s left" if task.time_remaining else ""
                self.say(f"{task.description}: {task.completed:.0f}/{task.total or '?'}{left}. {task.fields['status']}")

    def status(self, text: str) -> None:
        for task in self._bar.task_ids:
            self._bar.update(task, status=printable(text))

    def say(self, text: str) -> None:
        self._console.print(_text(text))

    def warn(self, text: str) -> None:
        self._console.print(_text(f"warning: {text}", "yellow"))


def show(run: Run) -> None:
    console, page = Console(width=None if sys.stdout.isatty() else 160), run.page
    for line in page.diff:
        console.print(_text(line, {"+": "green", "-": "red"}.get(line[:1], "")), soft_wrap=True)
    for table in (*page.tables, page.cost):
        if table and table.rows:
            columns = (rich.table.Column(_text(name), overflow="fold") for name in table.header)
            drawn = rich.table.Table(*columns, box=None, pad_edge=False, header_style="dim")
            for row in table.rows:
                drawn.add_row(*map(_text, row))
            console.print(_text(f"\n{table.title}", "bold"), drawn, sep="\n")
    console.print(_text(f"\n{page.verdict}", "bold"), soft_wrap=True)
    if run.folder:
        main_files = [name for name in ("prompt.md", "report.html") if (run.folder / name).exists()]
        console.print(
            _text(f"Files: {run.folder}" + (f" ({', '.join(main_files)})" if main_files else "")), soft_wrap=True
        )
