"""Splitting a prompt into nested parts that rejoin to exactly the original."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from monitor_lab.optimize.ablation.leaks import Leak

Kind = Literal["rule", "example", "detail", "format"]
Shape = Literal["section", "item", "fence", "sentence", "aside"]

_HEADING = re.compile(r"(#{1,6})[ \t]+\S")
_ITEM = re.compile(r"([ \t]*)(?:[-*+\u2022]|\d{1,3}[.)])[ \t]+")
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})")
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!\bvs)(?<!\betc)[.!?][\"'\u201d)]*[ \t]+(?=[A-Z\"\u201c(])")
_CUE = r"(?:e\.g\.|for example|for instance|such as|examples?:)"
_ASIDE = re.compile(
    rf"[ \t]?\({_CUE}(?:[^()\n]|\([^()\n]*\))*+\)|(?:,[ \t]?|(?<=\w) ){_CUE}(?:[^.;:!?\n)]|[.:](?=\S))++", re.IGNORECASE
)
_EXAMPLE_TITLE = re.compile(r"\b(examples?|anchors|few-shot|demonstrations?|(sample|known|past|worked) cases)\b", re.I)
_EXAMPLE_START = re.compile(r"\W*(for example|for instance|e\.g\.|examples?( \d+)?\W*[:(]|case \d+\W*:)", re.IGNORECASE)
_FORMAT_TITLE = re.compile(
    r"\b(output|answer|response|reply) format\b|^\W*(format|output)\W*$|\breturn \w+ fields", re.I
)
_FORMAT_START = re.compile(
    r"\W*(answer|reply|respond|return|output|end)"
    r"( only| with| in| using| exactly| [\"'`]?(yes|no|\d)\b| a single| one)",
    re.I,
)


@dataclass(eq=False)
class Part:
    """The span `start:end` of a prompt. Removing a part removes the parts within it."""

    start: int
    end: int
    shape: Shape
    kind: Kind = "rule"
    children: list["Part"] = field(default_factory=list)

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()


class _Splitter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        self.offsets = [0, *itertools.accumulate(map(len, self.lines))]

    def _past_blanks(self, at: int, end: int) -> int:
        return next((n for n in range(at, end) if self.lines[n].strip()), end)

    def _fence_end(self, at: int, end: int) -> int:
        opening = _FENCE.match(self.lines[at])
        if opening is None:
            return at + 1
        return next((n + 1 for n in range(at + 1, end) if self.lines[n].strip().startswith(opening[1])), end)

    def _until(self, at: int, end: int, stops: Callable[[str], object]) -> int:
        while at < end and not stops(self.lines[at]):
            at = self._fence_end(at, end)
        return at

    def _block(self, at: int, end: int, depth: int) -> tuple[list[Part], int]:
        """The parts that begin on line `at`, and the line after them."""
        line, start = self.lines[at], self.offsets[at]
        if _FENCE.match(line):
            return [Part(start, 0, "fence")], self._fence_end(at, end)
        if heading := _HEADING.match(line):
            last = self._until(at + 1, end, lambda row: (h := _HEADING.match(row)) and len(h[1]) <= len(heading[1]))
            return [Part(start, 0, "section", children=self.blocks(at + 1, last, depth + 1))], last
        if (item := _ITEM.match(line)) and depth < 20:
            last = self._until(at + 1, end, lambda row: row.strip() and len(row) - len(row.lstrip()) <= len(item[1]))
            within = [*self._asides(start, start + len(line)), *self.blocks(at + 1, last, depth + 1)]
            return [Part(start, 0, "item", children=within)], last
        sentences = self._sentences(start, start + len(line))
        following = self._past_blanks(at + 1, end)
        if not line.rstrip(" \t\r\n*").endswith(":") or following == end or depth >= 20:
            return sentences, at + 1
        if _ITEM.match(self.lines[following]):
            last = self._until(following, end, lambda row: row[:1].strip() and not _ITEM.match(row))
        else:
            last = self._until(following, end, lambda row: not row.strip() or _HEADING.match(row))
        title = sentences.pop()
        return [*sentences, Part(title.start, 0, "section", children=self.blocks(at + 1, last, depth + 1))], last

    def blocks(self, at: int, end: int, depth: int = 0) -> list[Part]:
        parts: list[Part] = []
        at = self._past_blanks(at, end)
        while at < end:
            found, last = self._block(at, end, depth)
            at = self._past_blanks(last, end)
            found[-1].end = self.offsets[at]
            parts += found
        return parts

    def _sentences(self, start: int, end: int) -> list[Part]:
        asides = self._asides(start, end)
        cuts = [found.end() for found in _SENTENCE_END.finditer(self.text, start, end)]
        cuts = [cut for cut in cuts if not any(aside.start < cut < aside.end for aside in asides)]
        return [
            Part(low, high, "sentence", children=[aside for aside in asides if low <= aside.start < high])
            for low, high in itertools.pairwise([start, *cuts, end])
        ]

    def _asides(self, start: int, end: int) -> list[Part]:
        return [Part(*found.span(), "aside") for found in _ASIDE.finditer(self.text, start, end)]


def _classify(part: Part, text: str, leaks: Sequence[Leak], inherited: Kind) -> None:
    first_line = text[part.start : part.end].strip().split("\n")[0]
    titled = part.shape == "section" or (part.shape == "item" and first_line.endswith(":"))
    if part.shape == "aside" or _EXAMPLE_START.match(first_line):
        part.kind = "example"
    elif inherited != "rule":
        part.kind = inherited
    elif (titled and _FORMAT_TITLE.search(first_line)) or (not titled and _FORMAT_START.match(first_line)):
        part.kind = "format"
    elif part.shape == "fence" or (titled and _EXAMPLE_TITLE.search(first_line)):
        part.kind = "example"
    for child in part.children:
        _classify(child, text, leaks, part.kind)
    own = (leak for leak in leaks if not any(c.start <= leak.start < c.end for c in part.children))
    if part.kind == "rule" and any(part.start <= leak.start < part.end for leak in own):
        part.kind = "detail"


def split(text: str, leaks: Sequence[Leak] = ()) -> list[Part]:
    """The outermost parts, which cover the text. A rule that holds one of `leaks` is a case-specific detail."""
    splitter = _Splitter(text)
    parts = splitter.blocks(0, len(splitter.lines)) or [Part(0, len(text), "sentence")]
    parts[0].start = 0
    for part in parts:
        _classify(part, text, leaks, "rule")
    return parts


def every(parts: Iterable[Part]) -> list[Part]:
    return [inner for part in parts for inner in part.walk()]


def gone(parts: Sequence[Part], removed: Iterable[Part]) -> set[Part]:
    """The removed parts, all within them, and each heading that has nothing left under it."""
    found = set(every(removed))
    for part in reversed(every(parts)):
        if part.shape == "section" and part.children and found.issuperset(part.children):
            found.add(part)
    return found


def without(text: str, parts: Sequence[Part], removed: Iterable[Part]) -> str:
    dropped = gone(parts, removed)
    if not dropped:
        return text
    kept, at = "", 0
    for part in sorted(dropped, key=lambda part: (part.start, -part.end)):
        if part.start >= at:
            kept += text[at : part.start]
            # A part owns the line breaks after it, which its neighbours still need between them.
            breaks = "\n" * text[part.start : part.end][len(text[part.start : part.end].rstrip()) :].count("\n")
            kept = kept if kept.endswith(breaks) else kept.rstrip(" \t\n") + breaks
            at = part.end
    return (kept + text[at:]).strip()
