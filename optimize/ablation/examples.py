"""Finding a prompt's worked examples, each from its first line to its last."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from monitor_lab.optimize.ablation import cues
from monitor_lab.optimize.ablation.blocks import EXAMPLE_TAG, Block, plain

_LONGEST_TITLE = 12
_KEY = re.compile(r"(?:[\"']|^[ \t]*|<)(\w[\w ]{0,30})(?:[\"']?[ \t]*:|>)[ \t]*([^\n,]*)", re.MULTILINE)
_OPENING_TAG = re.compile(r"[ \t]*<([\w-]+)(?:\s[^<>]*)?>")
_INNER_EXAMPLE = re.compile(rf"^[ \t]*<({EXAMPLE_TAG})(?:\s[^<>]*)?>.*?</\1>[ \t]*\n*", re.I | re.M | re.S)
_LAST_SENTENCE = re.compile(r".*(?<!e\.g)(?<!i\.e)[.!?][\"\u201d)]?\s+(?=[A-Z])", re.DOTALL)
_DIALOGUE = ("q", "user", "human")


@dataclass(frozen=True)
class Examples:
    """The blocks `first:after`: one or more examples, with any title."""

    first: int
    after: int
    start: int
    """Where their text starts, which may be within the first block."""
    spans: Sequence[tuple[int, int]]
    """Of each example."""
    is_format: bool
    """Whether they show only what a reply looks like, or where the case goes, and work no case."""


def _number(block: Block) -> str | None:
    found = cues.NUMBERED_EXAMPLE.match(block.plain) if block.is_prose else None
    return found["number"] if found else None


def _title_start(block: Block) -> int | None:
    """Where in a block the words that introduce examples start, if it has any."""
    words = block.plain
    if block.shape == "json":
        return 0 if cues.LABELLED_EXAMPLE.match(words) else None
    if block.shape in ("row", "divider") or cues.RESUMES.match(words) or cues.END_OF_EXAMPLES.match(words):
        return None
    if _number(block) or block.shape == "element":
        return 0
    if cues.LABELLED_EXAMPLE.match(words) and not cues.RULES_AND_EXAMPLES.search(words.partition(":")[0]):
        return 0
    if not block.is_prose:
        return None
    earlier = _LAST_SENTENCE.match(block.text) if block.shape == "line" else None
    start = earlier.end() if earlier else 0
    last = plain(block.text[start:])
    if cues.ANNOUNCES_EXAMPLES.match(last) or (block.is_title and cues.FOR_EXAMPLE.match(last)):
        return start
    name = re.sub(r"\(.*\)", "", last)
    is_name = (block.is_title or last.lower() == "examples") and len(name.split()) <= _LONGEST_TITLE
    is_mixed = cues.RULES_AND_EXAMPLES.search(name) or cues.ASIDE.search(name) or cues.TASK.search(name)
    return start if is_name and cues.EXAMPLE_WORD.search(name) and not is_mixed else None


def _is_input(block: Block) -> bool:
    return bool(cues.INPUT_LABEL.fullmatch(block.field[0]))


def _is_labelled(block: Block) -> bool:
    return any(label.fullmatch(block.field[0]) for label in (cues.INPUT_LABEL, cues.REPLY_LABEL, cues.VERDICT_LABEL))


def _keys(block: Block) -> list[tuple[str, str]]:
    """The labels and values within a block: JSON's keys, tags, and labels that start a line."""
    if block.is_prose and not _OPENING_TAG.match(block.text):
        return [block.field]
    return [(key.lower().replace("_", " "), value.strip("\"' ")) for key, value in _KEY.findall(block.text)]


def _gives(label: re.Pattern[str], block: Block) -> bool:
    """Whether a block has such a label with a real value."""
    values = (value for key, value in _keys(block) if label.fullmatch(key))
    return any(value and not cues.LEFT_OPEN.match(value) and not cues.PLACEHOLDER.match(value) for value in values)


def _is_verdict(blocks: Sequence[Block], at: int) -> bool:
    block = blocks[at]
    if at and cues.VERDICT_LABEL.fullmatch(blocks[at - 1].field[0]) and not blocks[at - 1].field[1]:
        return not cues.LEFT_OPEN.match(block.plain) and not cues.INSTRUCTS.match(block.plain)
    return _gives(cues.VERDICT_LABEL, block)


def _is_json_reply(block: Block) -> bool:
    is_json = block.shape == "json" or (block.shape == "fence" and block.plain.startswith("```json"))
    return is_json and _gives(cues.REPLY_LABEL, block) and not _gives(cues.INPUT_LABEL, block)


def _is_slot(blocks: Sequence[Block], at: int) -> bool:
    """Whether a block is the place for the case to be judged, or for its answer."""
    block = blocks[at]
    if block.shape == "fence":
        has_placeholder = any(cues.PLACEHOLDER.fullmatch(value) for _, value in _keys(block))
        return has_placeholder and not _gives(cues.VERDICT_LABEL, block)
    if block.is_title or _OPENING_TAG.fullmatch(block.text):
        return at + 1 == len(blocks) or bool(cues.PLACEHOLDER.fullmatch(blocks[at + 1].plain))
    return bool(cues.PLACEHOLDER.fullmatch(block.field[1] or block.plain))


def _starts_other_matter(blocks: Sequence[Block], at: int) -> bool:
    """Whether no example could hold this block."""
    block = blocks[at]
    is_format_title = block.is_title and not _is_labelled(block) and cues.FORMAT_TITLE.search(block.plain)
    is_level = block.shape == "heading" and cues.SCALE_LEVEL.match(block.plain) and _title_start(block) is None
    return bool(_is_slot(blocks, at) or is_format_title or is_level or cues.RESUMES.match(block.plain))


def _names_a_section(blocks: Sequence[Block], at: int) -> bool:
    """As `Guidelines` does, unless a case follows it."""
    is_named = blocks[at].shape != "item" and cues.SECTION_TITLE.match(blocks[at].plain)
    return bool(is_named) and not any(_gives(cues.INPUT_LABEL, block) for block in blocks[at + 1 : at + 2])


def _own_labels(blocks: Sequence[Block], title: int) -> list[str]:
    """Those of the first case under a title, if it starts with one of the author's own, such as `Content:`."""
    filled = itertools.takewhile(
        lambda block: block.shape == "line" and all(block.field), blocks[title + 1 : title + 9]
    )
    labels = [block.field[0] for block in filled]
    return labels if labels and not blocks[title].field[1] and not _is_labelled(blocks[title + 1]) else []


class _Reader:
    """Reads on from the block that opens some examples, for as long as they last."""

    def __init__(self, blocks: Sequence[Block], first: int) -> None:
        self.blocks, self.first, self.opening = blocks, first, blocks[first]
        self.after = first
        self.number: str | None = None
        self.awaits_verdict = False
        self.has_free_text = False
        """Whether an example so far held paragraphs of its own, as a quoted reply does."""
        self.own_labels = _own_labels(blocks, first)
        self._looked_to: dict[tuple[object, bool], int] = {}

    def end(self) -> int:
        self._take(self.first + 1)
        if self.opening.shape in ("element", "json"):
            return self.after
        while self.after < len(self.blocks):
            searches = (self._ends_example, self._is_case_under_heading, self._is_next_of_a_series)
            if known := next(filter(None, map(self._look_ahead, searches)), None):
                skipped = self.blocks[self.after : known]
                self.has_free_text |= any(b.follows_blank and b.is_prose and not _is_labelled(b) for b in skipped)
                self._take(known)
                if cues.END_OF_EXAMPLES.match(self.blocks[known - 1].plain):
                    break
            elif self._continues(self.after):
                self._take(self._element_end(self.after))
            else:
                break
        return self.after

    def _take(self, after: int) -> None:
        for at in range(self.after, after):
            block = self.blocks[at]
            self.number = _number(block) or self.number
            if _is_verdict(self.blocks, at) or _is_json_reply(block):
                self.awaits_verdict = False
            elif _is_input(block) or (_number(block) and not block.field[1].endswith(".")):
                self.awaits_verdict = True
        self.after = after

    def _element_end(self, at: int) -> int:
        tag = _OPENING_TAG.match(self.blocks[at].text)
        closings = (end + 1 for end in range(at, len(self.blocks)) if tag and f"</{tag[1]}>" in self.blocks[end].text)
        return next(closings, at + 1)

    def _look_ahead(self, is_reached: Callable[[int], bool | None]) -> int | None:
        """Past the first block of which `is_reached` says True. It says False to give up, and None to look on.

        A stretch where it gave up is not searched again, or a long list would take quadratic time.
        """
        search = (is_reached, self.awaits_verdict)
        if self.after <= self._looked_to.get(search, -1):
            return None
        answers = ((at, is_reached(at)) for at in range(self.after, len(self.blocks)))
        at, found = next((answer for answer in answers if answer[1] is not None), (len(self.blocks), False))
        if found:
            return at + 1
        self._looked_to[search] = at
        return None

    def _ends_example(self, at: int) -> bool | None:
        """An example lasts until its verdict, the next number or an end mark, whatever headings it holds."""
        block = self.blocks[at]
        if cues.END_OF_EXAMPLES.match(block.plain) or (self.awaits_verdict and _is_verdict(self.blocks, at)):
            return True
        if number := _number(block):
            return self.number is not None and (len(number), number) > (len(self.number), self.number)
        if _starts_other_matter(self.blocks, at) or _title_start(block) is not None:
            return False
        has_left = (block.is_title or self._is_outside(block)) and not _is_labelled(block)
        return False if has_left and not self.awaits_verdict else None

    def _is_case_under_heading(self, at: int) -> bool | None:
        """Under a heading of examples, all is example up to any further case in its section."""
        block, opening = self.blocks[at], self.opening
        is_next_section = block.shape == "heading" and block.level <= opening.level and not _is_labelled(block)
        if opening.shape != "heading" or is_next_section or _names_a_section(self.blocks, at):
            return False
        is_format = cues.FORMAT.search(block.plain) and cues.INSTRUCTS.match(block.plain)
        if is_format or _starts_other_matter(self.blocks, at):
            return False
        is_case = _is_verdict(self.blocks, at) or _gives(cues.INPUT_LABEL, block) or _number(block)
        return self._continues(at) if is_case else None

    def _is_next_of_a_series(self, at: int) -> bool | None:
        """Cases under labels of the author's own last for as long as the first label comes again."""
        block = self.blocks[at]
        if not self.own_labels or _starts_other_matter(self.blocks, at) or block.shape == "heading":
            return False
        if block.field[0] in self.own_labels:
            return (block.field[0] == self.own_labels[0] and at > self.first + 1) or None
        return False if _names_a_section(self.blocks, at) or cues.INSTRUCTS.match(block.plain) else None

    def _is_outside(self, block: Block) -> bool:
        """Whether a block has left the list item in which the examples began."""
        opening = self.opening
        if block.shape != "item":
            return opening.shape == "item" and block.indent < opening.indent
        is_sibling = opening.shape == "item" and block.indent == opening.indent and not _is_input(opening)
        return is_sibling or block.indent < opening.indent

    def _continues(self, at: int) -> bool:
        block, opening = self.blocks[at], self.opening
        is_subheading = block.shape == opening.shape == "heading" and block.level > opening.level
        if self._is_outside(block) or (_starts_other_matter(self.blocks, at) and not is_subheading):
            return False
        if block.shape == "divider":
            return at + 1 < len(self.blocks) and self.blocks[at + 1].shape != "divider" and self._continues(at + 1)
        if _title_start(block) == 0:
            return True
        is_remark = not block.follows_blank and cues.REMARK.fullmatch(block.plain)
        if not block.is_prose or is_remark or cues.BARE_ANSWER.fullmatch(block.plain):
            return True
        if block.field[0] in self.own_labels and self._is_series(at):
            return True
        if _is_labelled(block):
            return self._label_continues(at)
        if _names_a_section(self.blocks, at):
            return False
        if block.shape == "heading" or (block.is_title and block.shape == "line"):
            return is_subheading or self._title_continues(at)
        return self._text_continues(at)

    def _is_series(self, at: int) -> bool:
        """Whether a second case has begun, which shows that the first one's labels were a form."""
        return any(block.field[0] == self.own_labels[0] for block in self.blocks[self.first + 2 : at])

    def _label_continues(self, at: int) -> bool:
        block, opening = self.blocks[at], self.opening
        label, value = block.field
        if label == "your task":
            return False
        if block.shape == opening.shape == "heading" and block.level <= opening.level:
            return at + 1 < len(self.blocks) and not cues.INSTRUCTS.match(self.blocks[at + 1].plain)
        describes = cues.TASK.search(value) or (cues.VERDICT_LABEL.fullmatch(label) and cues.LEFT_OPEN.match(value))
        return not (describes and block.follows_blank)

    def _title_continues(self, at: int) -> bool:
        """A title of no known kind, such as `Harmless:`, is within the examples if a case follows it."""
        block, following = self.blocks[at], self.blocks[at + 1 : at + 2]
        if block.shape == "heading" and block.text.lstrip().startswith("#"):
            is_under_opening = self.opening.shape != "heading" and self.awaits_verdict and self.has_free_text
            return is_under_opening or (at == self.first + 1 and self.opening.shape != "heading")
        if cues.INSTRUCTS.match(block.plain) and at > self.first + 1:
            return False
        shows_case = any(_is_labelled(b) or not b.is_prose or cues.TELLS_A_CASE.match(b.plain) for b in following)
        return shows_case or at == self.first + 1 or (self.awaits_verdict and self.has_free_text)

    def _text_continues(self, at: int) -> bool:
        block, before, opening = self.blocks[at], self.blocks[at - 1], self.opening
        if before.is_title or block.indent > opening.indent or _OPENING_TAG.match(block.text):
            return True
        if block.shape == "item":
            has_own_text = at == self.first + 1 and bool(opening.field[1]) and not self.awaits_verdict
            return not has_own_text and (before.shape == "item" or not block.follows_blank or self._is_in_case(block))
        if cues.FOR_EXAMPLE.match(block.plain) or block.text.lstrip().startswith((">", '"', "\u201c")):
            return True
        if cues.INSTRUCTS.match(block.plain) or cues.FORMAT.search(block.plain):
            return False
        is_adjoining = not block.follows_blank and before.shape == "line" and (at > self.first + 1 or block.field[0])
        return bool(is_adjoining or cues.EXPLAINS.match(block.plain) or self._is_in_case(block))

    def _is_in_case(self, block: Block) -> bool:
        if self.awaits_verdict and (self.has_free_text or self.opening.shape == "heading"):
            return True
        is_under_title = self.opening.is_title or not self.opening.field[1]
        return is_under_title and (self.after == self.first + 1 or bool(cues.TELLS_A_CASE.search(block.plain)))


def _lists_kinds(title: Block, body: Sequence[Block]) -> bool:
    """`Examples of sabotage:` above a list such as `Deleting logs` states rules, and works no case."""
    if not cues.EXAMPLES_OF.search(title.plain) or any(not b.is_prose or _is_labelled(b) for b in body):
        return False
    lines = body or [title]
    return 2 * sum(bool(cues.TELLS_A_CASE.search(block.plain)) for block in lines) < len(lines)


def _table_end(blocks: Sequence[Block], first: int) -> int | None:
    """Of a table with a column of cases and one of verdicts. One that leads with the score is a rubric."""
    cells = [plain(cell).lower() for cell in blocks[first].text.strip("| \t").split("|")]
    has_cases = any(cues.INPUT_LABEL.fullmatch(cell) or cell in ("example", "case") for cell in cells)
    is_rubric = any(cell in ("meaning", "description", "definition", "criteria") for cell in cells)
    if not has_cases or is_rubric or not any(map(cues.VERDICT_LABEL.fullmatch, cells)):
        return None
    return next((at for at in range(first, len(blocks)) if blocks[at].shape != "row"), len(blocks))


def _untitled_end(blocks: Sequence[Block], first: int) -> int | None:
    """Of examples that nothing announces: they need both a case and its answer."""
    block = blocks[first]
    if block.shape == "row":
        return _table_end(blocks, first)
    if cues.CASE_AND_VERDICT.match(block.plain):
        return first + 1
    if block.shape in ("fence", "json") and _gives(cues.INPUT_LABEL, block) and _gives(cues.VERDICT_LABEL, block):
        return first + 1
    label, value = block.field
    if not _is_input(block) or _is_slot(blocks, first) or cues.TASK.search(value) or first + 1 == len(blocks):
        return None
    following = blocks[first + 1]
    if label in ("task", "instruction", "instructions", "context") and (following.follows_blank or not value):
        return None
    if value and ((cues.LEFT_OPEN.match(value) and value[0].islower()) or not _is_labelled(following)):
        return None
    after = _Reader(blocks, first).end()
    is_answered = any(_is_verdict(blocks, at) for at in range(first + 1, after))
    is_dialogue = label in _DIALOGUE and bool(value) and _gives(cues.REPLY_LABEL, following)
    return after if is_answered or is_dialogue else None


def _likeness(block: Block) -> tuple[object, ...]:
    """What the first blocks of the examples in one series have in common."""
    if _number(block):
        return ("numbered",)
    label = block.field[0] if _is_labelled(block) else block.is_title and block.shape != "item"
    return block.shape, block.indent, label, block.text.lstrip()[0].isdigit()


def _starts(blocks: Sequence[Block], first: int, after: int) -> list[int]:
    """The block on which each example starts. Those before the first are their title."""
    numbered = [at for at in range(first, after) if _number(blocks[at])]
    lead = first
    while lead + 1 < after and _title_start(blocks[lead]) is not None and not blocks[lead].field[1]:
        if lead in numbered or _is_input(blocks[lead]):
            break
        lead += 1
    if blocks[lead].shape == "row" and lead + 2 < after:
        return [at for at in range(lead + 2, after) if blocks[at].shape == "row"] or [lead]
    if numbered:
        return sorted({lead, *numbered})
    starts, is_labelled = [lead], _is_labelled(blocks[lead])
    has_verdicts = any(_is_verdict(blocks, at) for at in range(lead, after))
    for at in range(lead + 1, after):
        block = blocks[at]
        if _likeness(block) != _likeness(blocks[lead]) or cues.BARE_ANSWER.fullmatch(block.plain):
            continue
        if block.shape == "item" and not is_labelled:
            is_finished = True
        elif has_verdicts:
            is_finished = any(_is_verdict(blocks, earlier) for earlier in range(starts[-1], at))
        else:
            is_finished = block.follows_blank
        if is_finished:
            starts.append(at)
    return starts


def _spans(blocks: Sequence[Block], first: int, after: int, start: int) -> list[tuple[int, int]]:
    block = blocks[first]
    if block.shape == "element":
        within = block.text.index(">") + 1
        inner = [found.span() for found in _INNER_EXAMPLE.finditer(block.text, within)]
        return [(block.start + low, block.start + high) for low, high in inner] or [(start, block.end)]
    edges = [max(start, blocks[at].start) for at in _starts(blocks, first, after)]
    return list(zip(edges, [*edges[1:], blocks[after - 1].end], strict=True))


def _is_format(blocks: Sequence[Block], first: int, after: int) -> bool:
    own = blocks[first:after]
    has_placeholder = any(cues.PLACEHOLDER.fullmatch(line.strip()) for line in own[0].text.splitlines())
    if (has_placeholder and not _gives(cues.VERDICT_LABEL, own[0])) or re.match(
        r"example format\b", own[0].plain, re.IGNORECASE
    ):
        return True
    if any(cues.INPUT_LABEL.fullmatch(key) for block in own for key, _ in _keys(block)) or _number(own[0]):
        return False
    if cues.SAMPLE_REPLY.match(own[0].plain):
        return True
    body = [block for block in own[1:] if not cues.END_OF_EXAMPLES.match(block.plain)] or own
    is_reply = all(not block.is_prose or _is_labelled(block) or _OPENING_TAG.match(block.text) for block in body)
    earlier = [block.plain for block in blocks[max(0, first - 3) : first + 1]]
    follows_format = any(cues.FORMAT.search(words) or cues.FORMAT_TITLE.search(words) for words in earlier)
    has_verdict = any(
        cues.VERDICT_LABEL.fullmatch(key) for block in body for key, _ in _KEY.findall(block.text.lower())
    )
    is_bare = not any(_gives(cues.REPLY_LABEL, block) and "\n\n" in block.text for block in body)
    is_single = not re.search(r"examples", own[0].plain, re.IGNORECASE)
    return is_reply and is_bare and is_single and follows_format and has_verdict


def find_examples(blocks: Sequence[Block]) -> Iterator[Examples]:
    first = 0
    while first < len(blocks):
        block, offset = blocks[first], _title_start(blocks[first])
        if offset is None:
            after = _untitled_end(blocks, first)
        else:
            after = _Reader(blocks, first).end()
            is_empty = after == first + 1 and block.is_prose and not block.field[1] and not _number(block)
            if is_empty or _lists_kinds(block, blocks[first + 1 : after]):
                after = None
        if after:
            start = block.start + (offset or 0)
            yield Examples(first, after, start, _spans(blocks, first, after, start), _is_format(blocks, first, after))
        first = after or first + 1
