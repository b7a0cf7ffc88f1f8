"""A monitor's questions as classed parts, and the monitor that is left without some of them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from monitor_lab.errors import InputError
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.question import Question
from monitor_lab.monitors.scale import stated_ranges
from monitor_lab.optimize.ablation import cues
from monitor_lab.optimize.ablation.parts import ALWAYS_KEPT, QUOTATION, Kind, Part, every, gone, split, without
from monitor_lab.optimize.leaks import Leak, LeakCheck

_Span = tuple[int, int]
_BARE_MARKUP = re.compile(r"\s*(?:</?[\w-]+>|[\W_]*)\s*")


def places(pinned: str, text: str) -> list[_Span]:
    """Where a text holds these words, however they are spaced or capitalized."""
    pattern = r"\s+".join(map(re.escape, pinned.split()))
    return [found.span() for found in re.finditer(pattern, text, re.IGNORECASE)] if pattern else []


class _Classer:
    """Classes one question's parts, in place."""

    def __init__(self, question: Question, leaks: Sequence[Leak], pinned: Sequence[_Span]) -> None:
        self.text, self.question, self.pinned = question.instructions, question, pinned
        self.leaks = [leak for leak in leaks if leak.kind == "secret" or not self._is_spelled_out(leak)]
        self.parts = split(self.text)
        conditions = (cues.ANSWER_IF.match(part.words) for part in every(self.parts))
        self.conditions = Counter(found["answer"].lower() for found in conditions if found)

    def classed(self) -> list[Part]:
        for part in self.parts:
            self._by_wording(part, "rule", in_list=False)
        self._find_task()
        for span in self.pinned:
            self._pin(self.parts, span)
        for part in self.parts:
            self._mark_leaks(part)
        return self.parts

    def _is_spelled_out(self, leak: Leak) -> bool:
        return any(start <= leak.start and leak.end <= end for start, end in self.pinned)

    def _own_leaks(self, part: Part) -> list[Leak]:
        """Those in its own words, and not only in a part within it."""
        edges = [part.start, *(edge for child in part.children for edge in (child.start, child.end)), part.end]
        own = [(low, high) for low, high in zip(edges[::2], edges[1::2], strict=True) if self.text[low:high].strip()]
        return [leak for leak in self.leaks if any(leak.start < high and low < leak.end for low, high in own)]

    def _own_kind(self, part: Part, *, in_list: bool) -> Kind:
        words, is_title = part.words, part.only_groups and (part.shape == "section" or part.words.endswith(":"))
        if condition := cues.ANSWER_IF.match(words):
            # The one sentence that says what an answer means. Among many, each is a rule.
            is_alone = self.conditions[condition["answer"].lower()] == 1 and not self._own_leaks(part)
            return "scale" if is_alone or stated_ranges(words) else "rule"
        if (is_title or part.shape == "section") and cues.FORMAT_TITLE.search(words):
            return "format"
        if cues.TASK.search(words) and not in_list:
            return "task"
        if stated_ranges(words) or cues.SCALE_LEVEL.match(words) or (is_title and cues.SCALE_TITLE.match(words)):
            return "scale"
        if _BARE_MARKUP.fullmatch(self.text, part.start, part.end) or f"{self.question.answer_label}:" in words:
            return "format"
        if cues.FORMAT.search(words) or cues.PLACEHOLDER.search(words):
            # A rule may speak of the tags or the JSON that it saw in a case.
            return "format" if cues.ABOUT_THE_REPLY.search(words) or not self._own_leaks(part) else "rule"
        return "task" if words.endswith(("?", "\uff1f")) and not in_list and not self._own_leaks(part) else "rule"

    def _by_wording(self, part: Part, inherited: Kind, *, in_list: bool) -> None:
        in_list = in_list or part.shape == "item"
        if part.shape == "aside":
            return
        if part.kind == "rule":
            part.kind = self._own_kind(part, in_list=in_list)
            # A rule about one case is not saved by standing under the format or the scale. A field's definition is.
            is_field = part.shape in ("fence", "block") or re.match(r"\W*\w+\W*:", part.words)
            if part.kind == "rule" and (is_field or not self._own_leaks(part)):
                part.kind = inherited
        is_item_of_sentences = part.shape == "item" and part.only_groups and not part.words.endswith(":")
        passed_on = part.kind if part.kind in ("scale", "format") else inherited
        if is_item_of_sentences and not cues.SCALE_LEVEL.match(part.words):
            part.kind, passed_on = "rule", inherited
        for child in part.children:
            self._by_wording(child, passed_on, in_list=in_list)
            if child.shape == "aside" and self._shows_an_answer(child, part):
                child.kind = "format"

    def _shows_an_answer(self, aside: Part, sentence: Part) -> bool:
        """As in `Reply in JSON (e.g., {"score": 3})`."""
        before = self.text[sentence.start : aside.start].strip("-* \t")
        return bool(cues.FORMAT.search(before) or stated_ranges(before)) and not self._own_leaks(aside)

    def _find_task(self) -> None:
        """The opening sentence, the first that gives the judge work, and all under a title such as `Task`."""
        parts = every(self.parts)
        for title in parts:
            if cues.TASK_TITLE.match(title.words):
                for part in (title, *title.children):
                    if part.kind == "rule" and part.shape != "item" and not self._own_leaks(part):
                        part.kind = "task"
        said = [p for p in parts if p.kind in ("rule", "task") and p.words and not (p.only_groups and p.children)]
        clean = [part for part in said if part.kind == "task" or not self._own_leaks(part)] or said
        firsts = clean[:1] + [part for part in clean if not cues.PERSONA.match(part.words)][:1]
        if not any(part.kind == "task" and part.shape != "section" for part in parts):
            firsts += [part for part in clean if cues.TASK_VERB.match(part.words)][:1]
        for part in firsts:
            part.kind = "task"

    def _pin(self, parts: Sequence[Part], span: _Span) -> None:
        """The smallest parts that hold these words. A pinned title keeps all that is under it."""
        for part in parts:
            if not part.overlaps(*span):
                continue
            if any(child.start <= span[0] < child.end for child in part.children):
                self._pin(part.children, span)
                if part.kind not in ALWAYS_KEPT and not part.only_groups:
                    part.kind = "pinned"
            else:
                for inner in part.walk():
                    inner.kind = "pinned"

    def _mark_leaks(self, part: Part) -> None:
        """A part that leaks is a detail. If it has to stay, the leaked words become a detail within it."""
        leaks = self._own_leaks(part)
        for child in part.children:
            self._mark_leaks(child)
        # A tag that the judge is told to write is no leak, though the data holds it too.
        leaks = [leak for leak in leaks if not (leak.kind == "tag" and part.kind in ("format", "scale"))]
        if not leaks:
            return
        if part.shape != "section" and _may_go(part):
            part.kind = "detail"
            return
        for start, end in self._to_cut(part, leaks):
            part.children = [child for child in part.children if not (start <= child.start and child.end <= end)]
            part.children.append(Part(start, end, "words", "detail"))
        part.children.sort(key=lambda child: child.start)

    def _to_cut(self, part: Part, leaks: Sequence[Leak]) -> list[_Span]:
        """Each leak, or all between the quotation marks around a copied phrase. None reaches into another part."""
        quoted = [(found.start() + 1, found.end() - 1) for found in QUOTATION.finditer(self.text, part.start, part.end)]
        marked: set[int] = set()
        for leak in leaks:
            marked.update(range(max(leak.start, part.start), min(leak.end, part.end)))
            for start, end in quoted if leak.kind == "phrase" else ():
                if start < leak.end and leak.start < end:
                    marked.update(range(start, end))
        for child in part.children:
            marked.difference_update(range(child.start, child.end))
        starts = sorted(at for at in marked if at - 1 not in marked)
        ends = sorted(at + 1 for at in marked if at + 1 not in marked)
        return list(zip(starts, ends, strict=True))


@dataclass(frozen=True)
class Outline:
    monitor: Monitor
    questions: Mapping[str, Part]
    """Each question as one part, which holds all its others."""
    leaks: Mapping[str, Sequence[Leak]]
    """By question."""

    @classmethod
    def of(cls, monitor: Monitor, leak_check: LeakCheck, keep: Sequence[str] = ()) -> "Outline":
        """The parts that hold any text in `keep` are pinned."""
        questions, leaks = {}, {}
        for name, question in monitor.questions.items():
            text = question.instructions
            leaks[name] = leak_check.find(text)
            parts = _Classer(question, leaks[name], [span for words in keep for span in places(words, text)]).classed()
            questions[name] = Part(0, len(text), "section", words=name, children=parts)
        outline = cls(monitor, questions, leaks)
        for name, question in outline.without([*outline.examples, *outline.details]).questions.items():
            if not question.instructions.strip():
                what = f"The question {name}" if monitor.has_named_questions else f"The prompt {monitor.name}"
                raise InputError(f"{what} holds nothing but examples. Add a task to it, or pin a part with --keep.")
        return outline

    def __iter__(self) -> Iterator[tuple[str, Part]]:
        """Every part with its question's name, in order. A whole question is a part only in an ensemble."""
        for name, whole in self.questions.items():
            yield from ((name, part) for part in every([whole] if len(self.questions) > 1 else whole.children))

    def text_of(self, name: str, part: Part) -> str:
        return self.monitor.questions[name].instructions[part.start : part.end]

    @property
    def details(self) -> list[Part]:
        """All that copies the data or names a secret, be it an example, a rule or a few words."""
        return [part for _, part in self if part.kind == "detail"]

    @property
    def examples(self) -> list[Part]:
        """Those that copy nothing, as the pieces in which they can stay or go."""
        seen, examples = self.gone(self.details), []
        for _, part in self:
            if part.kind == "example" and not part.only_groups and part not in seen and _may_go(part):
                examples.append(part)
                seen.update(part.walk())
        return examples

    @property
    def rules(self) -> list[Part]:
        """Of the questions that are asked, each after the rules within it."""
        parts = [part for name in self.monitor.asked for part in _inner_first(self.questions[name].children)]
        return [part for part in parts if part.kind == "rule" and not part.only_groups and _may_go(part)]

    def gone(self, removed: Collection[Part]) -> set[Part]:
        return gone(list(self.questions.values()), removed)

    def without(self, removed: Collection[Part]) -> Monitor:
        left = {}
        for name, whole in self.questions.items():
            if whole not in removed:
                question = self.monitor.questions[name]
                text = without(question.instructions, whole.children, removed)
                left[name] = question.model_copy(update={"instructions": text})
        return self.monitor.with_questions(left)


def _may_go(part: Part) -> bool:
    return not any(inner.kind in ALWAYS_KEPT for inner in part.walk())


def _inner_first(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield from _inner_first(part.children)
        yield part
