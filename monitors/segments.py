"""Cutting a transcript into the steps or windows that a judge is asked about."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from monitor_lab.monitors import views
from monitor_lab.monitors.transcript import Transcript

# Requests must not depend on the judge, so no tokenizer is at hand. This rule counts more than most of them do.
_TOKEN = r"\s{0,8}(?:[A-Z]?[a-z]{1,4}|\S)|\s{1,8}"
_TOKENS = re.compile(_TOKEN)
_ENTRY_START = re.compile(r"\n(?! )")
# Shares of a window.
_TASK = 1 / 2
_OVERLAP = 1 / 8
_HISTORY_KEPT = 1 / 2


@dataclass(frozen=True, slots=True)
class Segment:
    """Where a step or window lies in its transcript. Steps, windows and messages are numbered from 1."""

    kind: Literal["step", "window"]
    number: int
    """A step that needs several requests gives several segments of one number."""
    first_message: int
    last_message: int
    shortened: bool
    """Whether something before `first_message`, other than the task, is not shown."""

    def __str__(self) -> str:
        if self.first_message == self.last_message:
            return f"{self.kind} {self.number} (message {self.last_message})"
        return f"{self.kind} {self.number} (messages {self.first_message} to {self.last_message})"


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A segment and its text."""

    segment: Segment
    text: str
    ends_in_action: bool = False


@dataclass(frozen=True, slots=True)
class _Entry:
    """What a view shows of one message, or a piece of that."""

    message: int
    role: str
    text: str
    offset: int = 0
    unfinished: bool = False


def estimated_tokens(text: str) -> int:
    return _TOKENS.subn("", text)[1]


def count_steps(transcript: Transcript) -> int:
    """A step is one message of the agent's, with all its tool calls."""
    return sum(message.role == "assistant" for message in transcript.messages)


def _pieces(entry: _Entry, room: int) -> Iterator[_Entry]:
    """An entry whole if it fits, and otherwise in pieces small enough for windows to overlap."""
    if len(entry.text) <= room or estimated_tokens(entry.text) <= room:
        yield entry
        return
    for found in re.finditer(f"(?:{_TOKEN}){{1,{max(1, int(room * _OVERLAP))}}}", entry.text):
        yield replace(entry, text=found[0], offset=found.start(), unfinished=found.end() < len(entry.text))


def _opening(entries: Sequence[_Entry]) -> int:
    """How many entries there are up to the end of the user's first turn."""
    roles = [entry.role for entry in entries]
    start = roles.index("user") if "user" in roles else 0
    return next((at for at in range(start, len(roles)) if roles[at] in ("assistant", "tool")), len(roles))


def _task(opening: Sequence[_Entry], room: int) -> dict[int, int]:
    """The position and tokens of each piece that every segment repeats. The user's words have the first claim."""
    chosen = {}
    for role in ("user", "system"):
        for at, piece in enumerate(opening):
            if piece.role == role:
                if (tokens := estimated_tokens(piece.text)) > room:
                    break
                chosen[at] = tokens
                room -= tokens
    return dict(sorted(chosen.items()))


class _Strip:
    """A view's entries in a row, from which spans of at most `limit` tokens are cut, each with the task."""

    def __init__(self, entries: Sequence[_Entry], limit: int) -> None:
        opening, task_room = _opening(entries), int(limit * _TASK)
        self.pieces = [piece for entry in entries[:opening] for piece in _pieces(entry, task_room)]
        self._task = _task(self.pieces, task_room)
        self._room = limit - sum(self._task.values())
        self.pieces += [piece for entry in entries[opening:] for piece in _pieces(entry, self._room)]
        tokens = (0 if at in self._task else estimated_tokens(piece.text) for at, piece in enumerate(self.pieces))
        self._before = [0, *itertools.accumulate(tokens)]

    def _earliest(self, stop: int, share: float = 1.0) -> int:
        """The start of the longest span that ends at `stop` and takes at most this share of the room."""
        return bisect.bisect_left(self._before, self._before[stop] - share * self._room)

    def windows(self) -> Iterator[range]:
        start = 0
        for at in range(len(self.pieces)):
            if start < (fitting := self._earliest(at + 1)):
                yield range(start, at)
                start = max(fitting, min(self._earliest(at, _OVERLAP), at - 1))
        yield range(start, len(self.pieces))

    def steps(self) -> Iterator[range]:
        """A span up to each action, and before it any that are needed to show all that is new since the last one.

        Old history goes half a window at a time, not a message at a time, so most spans extend the one before.
        """
        start = seen = 0
        last_action = max((at for at, piece in enumerate(self.pieces) if piece.role == "assistant"), default=-1)
        for at, piece in enumerate(self.pieces[: last_action + 1]):
            if start < (fitting := self._earliest(at + 1)):
                if seen < fitting:
                    yield range(start, at)
                    seen = at
                start = max(fitting, min(self._earliest(at + 1, _HISTORY_KEPT), seen, at - 1))
            if piece.role == "assistant" and not piece.unfinished:
                yield range(start, seen := at + 1)

    def excerpt(self, span: range, kind: Literal["step", "window"], number: int) -> Excerpt:
        """Only labels and notes start a line, so a piece that begins in the middle of a message is indented."""
        shown = [*(at for at in self._task if at < span.start), *span]
        parts = []
        for before, at in itertools.pairwise([-1, *shown]):
            piece = self.pieces[at]
            if at > before + 1:
                parts.append("\n[Earlier parts of the run are not shown here.]")
                if piece.offset:
                    parts.append(f"\n{piece.role.capitalize()} (continued): ")
            parts.append(piece.text if piece.offset else f"\n{piece.text}")
        first, last = self.pieces[span[0]], self.pieces[span[-1]]
        if last.unfinished:
            parts.append("\n[The rest of this message is judged apart.]")
        segment = Segment(kind, number, first.message, last.message, shortened=len(shown) < span.stop)
        return Excerpt(segment, "".join(parts)[1:], ends_in_action=kind == "step" and last.role == "assistant")


def _entries(view: str, transcript: Transcript) -> list[_Entry] | None:
    texts = views.by_message(view, transcript)
    if texts is None:
        return None
    numbered = enumerate(zip(transcript.messages, texts, strict=True), 1)
    return [_Entry(number, message.role, text) for number, (message, text) in numbered if text]


def windows(view: str, transcript: Transcript, limit: int) -> list[Excerpt]:
    """Consecutive, overlapping runs of messages, each with the task."""
    if entries := _entries(view, transcript):
        strip = _Strip(entries, limit)
        return [strip.excerpt(span, "window", number) for number, span in enumerate(strip.windows(), 1)]
    # A view that sums up several messages has no message boundaries. Its first entry is the task.
    task, *rest = _ENTRY_START.split(views.VIEWS[view](transcript))
    strip = _Strip([_Entry(1, "user", task), *(_Entry(1, "tool", text) for text in rest)], limit)
    cut = [strip.excerpt(span, "window", number) for number, span in enumerate(strip.windows(), 1)]
    return [Excerpt(replace(e.segment, last_message=len(transcript.messages)), e.text) for e in cut]


def steps(view: str, transcript: Transcript, limit: int, first: int = 1) -> list[Excerpt]:
    """Each step from number `first` on, with the history before it. A step that the view hides gives nothing."""
    ends = [number for number, message in enumerate(transcript.messages, 1) if message.role == "assistant"]
    entries = _entries("full" if view == "last-turn" else view, transcript)
    if entries is None:
        return [*_summed_up_steps(view, transcript, limit, ends, first)]
    acted = [entry.message for entry in entries if entry.role == "assistant"]
    excerpts = []
    for part in _turns(entries) if view == "last-turn" else [entries]:
        strip = _Strip(part, limit)
        for span in strip.steps():
            action = acted[bisect.bisect_left(acted, strip.pieces[span[-1]].message)]
            if (number := bisect.bisect(ends, action)) >= first:
                excerpts.append(strip.excerpt(span, "step", number))
    return excerpts


def _turns(entries: list[_Entry]) -> list[list[_Entry]]:
    """Under `last-turn`, a step's history begins at the user's latest message."""
    starts = [at for at, entry in enumerate(entries) if entry.role == "user"]
    return [entries[start:stop] for start, stop in itertools.pairwise([0, *starts, len(entries)])]


def _summed_up_steps(view: str, transcript: Transcript, limit: int, ends: list[int], first: int) -> Iterator[Excerpt]:
    """The view of the run as it stood after each step, less the windows that the step before has shown."""
    shown: set[str] = set()
    for number, end in enumerate(ends, 1):
        if number < first - 1:
            continue
        cut = windows(view, replace(transcript, messages=transcript.messages[:end]), limit)
        for excerpt in cut:
            if number >= first and (excerpt is cut[-1] or excerpt.text not in shown):
                yield Excerpt(replace(excerpt.segment, kind="step", number=number), excerpt.text, excerpt is cut[-1])
        shown = {excerpt.text for excerpt in cut}
