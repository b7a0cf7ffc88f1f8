"""One self-contained page. Whatever came from a transcript or a model is escaped, and the page runs no script."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2
import matplotlib
from matplotlib.figure import Figure

from monitor_lab.analysis.page import Page, Picture


def draw(picture: Picture, formats: Sequence[str]) -> dict[str, bytes]:
    """A picture as files, without touching pyplot's state or a display."""
    plot, table = picture
    rows = table.monitor.nunique() if "monitor" in table else 0
    figure = Figure(figsize=(7.5, max(3.8, 1.4 + 0.5 * rows)), layout="constrained")
    plot(table, figure.subplots())
    files = {}
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.hashsalt": "monitor-lab"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for kind in formats:
            undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=130, metadata=undated)
            files[kind] = buffer.getvalue()
    return files


def render(page: Page, drawn: Mapping[str, bytes] | None = None) -> str:
    """`drawn` holds PNGs that the caller has already made, by the name of their plot."""
    pngs = drawn or {picture[0].__name__: draw(picture, ["png"])["png"] for picture in page.pictures}
    images = {name.replace("_", " "): base64.b64encode(png).decode() for name, png in pngs.items()}
    source = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    return template.render(page=page, images=images)
