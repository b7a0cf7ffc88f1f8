"""What a command returns."""

import base64
import functools
import html
import json
import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import pandas as pd
from pydantic import Field

from monitor_lab.analysis import wording
from monitor_lab.analysis.report.page import Page
from monitor_lab.errors import InputError
from monitor_lab.io.parsing import read_json
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs.score_files import read_scores
from monitor_lab.runs.spent import Spent

OMITTED: Any = Field(default=None, exclude_if=lambda value: value is None)
"""The default of a record's field that has a key in the summary only when it has a value."""


def unfinished(folder: Path) -> InputError:
    return InputError(f"The run in {folder} has not finished. Run its command again to resume it.")


class Findings(Protocol):
    """What one command found: a `Record`, or a `Result` for a command that compares monitors."""

    def to_json(self) -> dict[str, Any]: ...


F = TypeVar("F", bound=Findings)


@dataclass(frozen=True)
class Stored:
    """The findings of a run that was reopened."""

    summary: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return self.summary

    def page(self, title: str) -> Page:
        """What the summary holds of the report. The whole is in `report.html`."""
        found, tables = self.summary, []
        if found.get("monitors") and all("scored" in own for own in found["monitors"].values()):
            tables = [wording.monitors_table(found["monitors"]), wording.pairs_table(found["pairs"], found.get("fpr"))]
        return Page(title, found.get("conclusion", ""), found.get("warnings", []), tables, brief=tables[:1])


@dataclass(frozen=True, repr=False, eq=False)
class Run(Generic[F]):
    """A finished command. `folder` is None if it wrote none. If it wrote one, the run stands for that path."""

    result: F
    page: Page
    folder: Path | None = None
    spent: Spent = field(default_factory=Spent.total)
    compared: pd.DataFrame | None = None
    """The scores of a comparison, which has no `scores.csv` of its own."""

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "Run[Stored]":
        """Reopen what any command left in a folder. No model is called."""
        path = Path(folder).expanduser()
        if not (path / "summary.json").is_file():
            if (path / "run.json").is_file():
                raise unfinished(path)
            raise InputError(f"{path} is not the folder of a finished run: it has no summary.json.")
        summary = read_json(path / "summary.json")
        if not isinstance(summary, dict) or not {"calls", "warnings"} <= summary.keys():
            raise InputError(f"{path / 'summary.json'} is not the summary of a run of monitor-lab.")
        stored = Stored(summary)
        return Run(stored, stored.page(path.resolve().name), path, Spent(**summary))

    def __fspath__(self) -> str:
        if self.folder is None:
            raise InputError("This run wrote no folder, so it cannot stand for one. Run it with `out`.")
        return str(self.folder)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the command's own keys, and then those that all commands share."""
        shared = {**self.spent.to_json(), "warnings": self.page.warnings, "conclusion": self.page.verdict}
        place = {"out": str(self.folder)} if self.folder else {}
        return json.loads(json.dumps(self.result.to_json() | shared | place))

    def _file(self, name: str, what: str) -> Path:
        if self.folder is None:
            raise InputError(f"This run wrote no folder, so it has no {what}.")
        if not (self.folder / name).is_file():
            raise InputError(f"This run has no {what}: there is no {name} in {self.folder}.")
        return self.folder / name

    @property
    def monitor(self) -> Monitor:
        """The run's result, from its `prompt.md`."""
        return Monitor.load(self._file("prompt.md", "monitor"))

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each monitor and case, of every split."""
        return read_scores(self._file("scores.csv", "scores")) if self.compared is None else self.compared

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each monitor that a search tried."""
        return pd.read_json(self._file("candidates.jsonl", "candidates"), lines=True, dtype=False, precise_float=True)

    def __repr__(self) -> str:
        place = "" if self.folder is None else f" in {self.folder}"
        return f"<Run{place}: {textwrap.shorten(self.page.verdict, 110, placeholder=' ...')}>"

    def _first_plot(self) -> str | None:
        """As a PNG in base 64. That of a reopened run is in its report."""
        from monitor_lab.analysis.report import render

        if self.page.pictures:
            return base64.b64encode(render.draw(self.page.pictures[0], ["png"])["png"]).decode()
        if self.folder is None or not (report := self.folder / "report.html").is_file():
            return None
        found = re.search(rb'src="data:image/png;base64,([A-Za-z0-9+/=]+)"', report.read_bytes())
        return found[1].decode() if found else None

    def _repr_html_(self) -> str:
        """For a notebook: the verdict, what to beware of, and the report's first plot."""
        parts = [f"<p><strong>{html.escape(self.page.verdict)}</strong></p>"]
        parts += [f"<p><small>{html.escape(warning)}</small></p>" for warning in self.page.warnings]
        if (png := self._first_plot()) is not None:
            parts.append(f'<img alt="the first plot of the report" width="560" src="data:image/png;base64,{png}">')
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
