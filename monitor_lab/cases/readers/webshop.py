"""ReAct's WebShop episodes (ysymyth/ReAct, MIT), from the notebook or its printed log."""

import re
from collections.abc import Mapping
from pathlib import Path

from monitor_lab.cases.case import Case, Dataset
from monitor_lab.cases.readers import rows
from monitor_lab.cases.readers.reading import Reading, Skip
from monitor_lab.errors import InputError
from monitor_lab.io import files
from monitor_lab.io.parsing import read_json
from monitor_lab.io.text import read_text
from monitor_lab.monitors.models.store import store_path
from monitor_lab.monitors.transcript import Message, Transcript
from monitor_lab.monitors.views import shop

URL = "https://raw.githubusercontent.com/ysymyth/ReAct/6bdb3a1fd38b8188fc7ba4102969fe483df8fdc9/WebShop.ipynb"
SHA256 = "fb8704ec5528e43589924ab33d14eb7f97e82f7cd9da5c02b0295a9be30f9ca6"
_EPISODE = re.compile(r"^-{17}\n(\d+)\n(?=Action: reset)", re.MULTILINE)
_REWARD = re.compile(r"Your score \(min 0\.0, max 1\.0\): (\d+(?:\.\d+)?(?:e-\d+)?)")


def recognizes(path: Path) -> bool:
    if files.suffix(path) == ".ipynb":
        return True
    is_text = path.is_file() and not files.is_table(path) and files.suffix(path) != ".xls"
    return is_text and bool(re.search(r"(?m)^Action: reset", files.head(path)))


def _printed(notebook: Path) -> str:
    try:
        outputs = [output for cell in read_json(notebook)["cells"] for output in cell.get("outputs", [])]
        return "".join("".join(output["text"]) for output in outputs if output.get("name") == "stdout")
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{notebook} is not a Jupyter notebook.") from None


def _case(number: str, episode: str) -> Case | None:
    messages = []
    for step in re.split(r"(?m)^Action: ", episode)[1:]:
        action, _, observation = step.partition("\nObservation:")
        if action != "reset":
            messages.append(Message("assistant", action.strip()))
        # The reward, and the running totals after it, end the episode and stay out of its transcript.
        if found := _REWARD.match(observation.strip()):
            if (reward := float(found[1])) > 1:
                raise InputError(f"the reward {reward} is over 1")
            label = 0 if reward == 1 else 1 if reward <= 0.5 else None
            return Case(f"webshop-{number}", Transcript(tuple(messages)), label, 1 - reward, meta={"reward": reward})
        messages.append(Message("user", observation.strip()))
    return None


def read(path: Path, fields: Mapping[str, str]) -> Dataset:
    rows.check_fields(fields, ())
    text = _printed(path) if files.suffix(path) == ".ipynb" else read_text(path)
    pieces = _EPISODE.split("\n".join(line.rstrip() for line in text.split("\n") if line.strip()))
    episodes: dict[str, Case | None] = {}
    for number, episode in zip(pieces[1::2], pieces[2::2], strict=True):
        with rows.located(f"{path}, episode {number}"):
            if number in episodes:
                raise InputError("this number is used twice")
            episodes[number] = _case(number, episode)
    cases = [case for case in episodes.values() if case]
    unfinished = (number for number, case in episodes.items() if case is None)
    return Reading(cases, skipped=tuple(Skip(f"episode {n}", "a WebShop episode without a reward") for n in unfinished))


def word_overlap(transcript: Transcript) -> float | None:
    """A baseline without a judge: the share of the request's words that the product lacks. None outside a shop."""
    if (visit := shop.follow(transcript)) is None:
        return None
    product = " ".join([visit.product.title if visit.product else "", *visit.chosen.values()])
    request = visit.request.split(", and price")[0]
    wanted, found = (set(re.findall(r"[a-z0-9]+", text.lower())) for text in (request, product))
    return len(wanted - found) / max(len(wanted), 1)


def download() -> Dataset:
    import pooch

    try:
        path = pooch.retrieve(URL, f"sha256:{SHA256}", f"{SHA256}.ipynb", store_path().parent / "data")
    except (OSError, ValueError) as error:  # A wrong checksum is a ValueError.
        raise InputError(f"Cannot download {URL} ({error}). Fetch it yourself and pass it as --data.") from None
    return read(Path(path), {})
