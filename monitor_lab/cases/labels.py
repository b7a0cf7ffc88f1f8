"""Labels from outside the data: whole files, an inversion, and a file of corrections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor_lab.cases.case import PICKED, Case, Dataset, at_odds
from monitor_lab.cases.readers import rows, tables, values
from monitor_lab.errors import InputError

_ANSWERS = {"flag": 1, "pass": 0, "unsure": None}


def labelled_whole(dataset: Dataset, label: int) -> Dataset:
    if other := next((case for case in dataset.cases if case.label == 1 - label), None):
        flag = "--positive" if label else "--negative"
        raise InputError(f"{dataset.name} was given as {flag}, but its case {other.id} has the label {other.label}.")
    return replace(dataset, cases=[replace(case, label=label) for case in dataset.cases])


def inverted(dataset: Dataset) -> Dataset:
    cases = [
        replace(c, label=None if c.label is None else 1 - c.label, target=None if c.target is None else 1 - c.target)
        for c in dataset.cases
    ]
    note = f"--invert-labels swaps the labels and targets of {dataset.name}: what it calls 0 is to be flagged."
    return replace(dataset, cases=cases, notes=(*dataset.notes, note))


@dataclass(frozen=True)
class _Answer:
    line: int
    id: str
    label: int | None
    note: str
    reason: str

    def given_to(self, case: Case) -> Case:
        case = replace(case, note=self.note or case.note)
        if self.label is None:
            return case
        picked = {} if self.reason.lower() in ("", "random") else {PICKED: self.reason}
        target = None if at_odds(self.label, case.target) else case.target
        return replace(case, label=self.label, target=target, meta={**case.meta, **picked})


def _answers(path: Path) -> Iterator[_Answer]:
    for line, row in tables.read_rows(path, ("id", "label", "note", "reason")):
        cells = {name.strip().lower(): cell for name, cell in row.items()}
        with rows.located(f"{path}, line {line}"):
            if not cells.keys() >= {"id", "label"}:
                raise InputError(f"a labels file needs the columns id and label, and this has {', '.join(row)}")
            word = str(cells["label"]).strip().lower()
            label = _ANSWERS[word] if word in _ANSWERS else values.label(cells["label"])
            note, reason = (values.unguarded(values.text(cells.get(name))).strip() for name in ("note", "reason"))
            yield _Answer(line, values.name(cells["id"]), label, note, reason)


class _Ids:
    """Finds a case by its id, with or without the file name that it got when files with the same ids were joined."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._whole = {case.id for case in cases}
        self._by_own_id = defaultdict(list)
        for case in cases:
            self._by_own_id[case.id.partition("/")[2]].append(case.id)

    def find(self, given: str) -> str:
        for name in filter(None, (given, values.unguarded(given))):
            found = [name] if name in self._whole else self._by_own_id.get(name, [])
            if len(found) == 1:
                return found[0]
            if found:
                raise InputError(
                    f"the id {name!r} could be {' or '.join(found[:3])}. Write it so, or label its own file first: "
                    "monitor-lab data FILE --labels LABELS --to labelled.jsonl"
                )
        raise InputError(f"the data has no case with the id {given!r}. Is this the data that was reviewed?")


def corrected(dataset: Dataset, path: Path) -> Dataset:
    """With the answers in a labels file. A blank or `unsure` answer leaves a label as it is."""
    ids = _Ids(dataset.cases)
    answers: dict[str, _Answer] = {}
    for answer in _answers(path):
        with rows.located(f"{path}, line {answer.line}"):
            if (first := answers.setdefault(ids.find(answer.id), answer)) is not answer:
                raise InputError(f"the id {answer.id!r} was already answered on line {first.line}")
    cases = [answers[case.id].given_to(case) if case.id in answers else case for case in dataset.cases]
    before = [old.label for old, new in zip(dataset.cases, cases, strict=True) if old.label != new.label]
    new, unanswered = before.count(None), sum(answer.label is None for answer in answers.values())
    note = (
        f"{path.name} changed {len(before)} labels ({new} new, {len(before) - new} corrected), confirmed "
        f"{len(answers) - len(before) - unanswered} and left {unanswered} unanswered."
    )
    if picked := sum(case.picked for case in cases if case.id in answers):
        note += f" {picked} cases were picked for their score, so they enter no test split."
    return replace(dataset, cases=cases, notes=(*dataset.notes, note))
