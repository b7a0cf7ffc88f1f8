"""What `compare`, `rates` and `sweep` write for a paper: each plot in three formats, and one table in three."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from monitor_lab.analysis.report import render
from monitor_lab.analysis.report.page import Page
from monitor_lab.io.writing import Guard, write_bytes, write_json
from monitor_lab.runs import folder, score_table
from monitor_lab.runs.run import Run
from monitor_lab.runs.settings.base import Settings

FORMATS = ("png", "svg", "pdf")
TABLES = ("table.md", "table.tex", "table.csv")


class ForPaper(Protocol):
    def markdown(self) -> str: ...
    def latex(self) -> str: ...
    def numbers(self) -> list[list[object]]: ...


def files_of(page: Page, table: ForPaper | None) -> dict[str, bytes]:
    """By name, with the report."""
    drawn = {picture[0].__name__: render.draw(picture, FORMATS) for picture in page.pictures}
    texts = {"report.html": render.render(page, {name: files["png"] for name, files in drawn.items()})}
    if table:
        texts |= zip(TABLES, (table.markdown(), table.latex(), score_table.csv_text(table.numbers())), strict=True)
    plots = {f"{name}.{kind}": content for name, files in drawn.items() for kind, content in files.items()}
    return plots | {name: text.encode(errors="backslashreplace") for name, text in texts.items()}


def write(guard: Guard, files: Mapping[str, bytes]) -> None:
    """In place of all that the command wrote there before: an earlier table or plot would pass for this one's."""
    earlier = [path for path in guard.written() if path.name not in files]
    guard.check(*earlier)
    for path in earlier:
        path.unlink(missing_ok=True)
    for name, content in files.items():
        write_bytes(guard.place / name, content)


def write_folder(
    command: str, settings: Settings, run: Run, table: ForPaper | None = None, inputs: Sequence[Path] | None = None
) -> None:
    """The run's files and then its summary, if it has a folder."""
    if run.folder:
        files = files_of(run.page, table)
        with folder.for_collection(command, settings, run.folder, list(files), inputs) as guard:
            write(guard, files)
            write_json(run.folder / "summary.json", run.summary)
