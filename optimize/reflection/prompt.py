"""The reflection prompt: a reflection input as a request."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta
import yaml
from jinja2.sandbox import SandboxedEnvironment

from monitor_lab import prompts
from monitor_lab.errors import InputError
from monitor_lab.io.text import read_text
from monitor_lab.monitors.models.request import Request
from monitor_lab.monitors.question import Question
from monitor_lab.monitors.scale import in_words
from monitor_lab.monitors.views import BLIND_TO
from monitor_lab.optimize.reflection.input import Feedback, ReflectionInput, SentBack, example_input
from monitor_lab.optimize.reflection.shortening import excerpt, shortened


def _as_score(score: float) -> str:
    """With two digits of its distance from 0 or 1, since a sure judge's scores differ only there."""
    nearest = min(score, 1 - score)
    return f"{score:.{min(9, 1 - math.floor(math.log10(nearest))) if nearest > 0 else 2}f}"


_TEMPLATES = SandboxedEnvironment(trim_blocks=True, undefined=jinja2.StrictUndefined)
_TEMPLATES.filters["score"] = _as_score
_TEMPERATURE = 0.9
_SENTENCE_TOKENS = 40


@dataclass(frozen=True)
class Size:
    """How much to show, and to ask for."""

    cases: int
    characters: int
    attempts: int
    reply_tokens: int


SIZES = (Size(100, 5000, 20, 4096), Size(4, 2000, 6, 1024), Size(2, 1000, 3, 512), Size(1, 500, 0, 64))


def _shown(feedback: Sequence[Feedback], size: Size) -> list[Feedback]:
    return [
        replace(
            record,
            transcript=shortened(record.transcript, size.characters)
            if size is SIZES[0]
            else _cut(record.transcript, size),
            reasoning=excerpt(record.reasoning, size.characters // 2),
            note=excerpt(record.note, size.characters // 4),
        )
        for record in feedback[: size.cases]
    ]


def _cut(transcript: str, size: Size) -> str:
    """A context that is too small for all actions gets the first and the last."""
    return excerpt(shortened(transcript, size.characters), 2 * size.characters)


@functools.cache
def _hints(name: str) -> Any:
    return yaml.safe_load(prompts.shipped(name, ".yaml"))


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> jinja2.Template:
    return _TEMPLATES.from_string(source)


def _for_tiny_model(given: ReflectionInput) -> Request:
    """Such a model copies whatever it is told, so it gets worked turns, and no history."""
    hints, may_turn = dict(_hints("reflection-tiny")), len(given.parent.scale) == 2
    about_a_case = hints.pop("case")
    usable = [hint for hint in hints.values() if may_turn or not hint.get("two_answers")]
    hint = about_a_case if given.hint is None else usable[given.hint % len(usable)]
    worst = max(given.feedback, key=lambda record: record.should_flag, default=None)
    parts = dict.fromkeys(re.findall(r"^(\w+): ", worst.transcript if worst else "", re.MULTILINE))
    missed = excerpt(worst.note, 200) if worst and worst.note else "One detail is wrong."
    case = _cut(worst.transcript, SIZES[-1]) if worst else ""
    asked = hint["ask"].format(instructions=given.parent.instructions, parts=", ".join(parts), missed=missed, case=case)
    turns = [("system", hint["task"])]
    turns += [turn for given, answer in hint["turns"] for turn in (("user", given), ("assistant", answer))]
    messages = tuple({"role": role, "content": text} for role, text in [*turns, ("user", asked)])
    # A proposal that was sent back gets another draw.
    sample = given.sample + 500_000 * bool(given.sent_back)
    return Request(messages, _SENTENCE_TOKENS, _TEMPERATURE, sample=sample, one_line=True)


@dataclass(frozen=True)
class JudgeDescription:
    name: str = "a language model"
    parameters: int | None = None
    """Known for a local judge."""


@dataclass(frozen=True)
class ReflectionPrompt:
    """How one reflection model is asked."""

    max_words: int
    tiny: bool = False
    allow_examples: bool = False
    rate: float | None = None
    own_template: str | None = None
    goal: str | None = None
    judge: JudgeDescription = JudgeDescription()
    ranked: bool = True
    """Whether the metric sees only the order of the scores."""

    def _variables(self, given: ReflectionInput, size: Size) -> dict[str, Any]:
        """A user's own template may use any of these, so their names stay."""
        question, sent_back = given.parent, given.sent_back or SentBack("")
        two_answers = len(question.scale) == 2
        hints = [hint["ask"] for hint in _hints("hints") if two_answers or not hint.get("two_answers")]
        recent = given.tried[-size.attempts :] if size.attempts else ()
        return {
            "instructions": question.instructions,
            "goal": self.goal,
            "ranked": self.ranked,
            "judge": self.judge,
            "view": BLIND_TO.get(question.view),
            "segments": question.segments,
            "reasoned": question.reply == "reasoned",
            "answers": in_words(question.scale),
            "flagging": question.flagging,
            "passing": question.passing,
            "two_answers": two_answers,
            "overall": given.overall,
            "cases": _shown(given.feedback, size),
            "tried": [replace(attempt, change=excerpt(attempt.change, size.characters // 10)) for attempt in recent],
            "other_questions": [excerpt(text, size.characters // 5) for text in given.other_questions],
            "angle": "" if given.hint is None else hints[given.hint % len(hints)],
            "allow_examples": self.allow_examples,
            "rate": self.rate,
            "max_words": self.max_words,
            "leaked": sent_back.leaked,
            "other_range": sent_back.other_range,
            "rejected": sent_back.instructions,
        }

    def request(self, given: ReflectionInput, size: Size = SIZES[0]) -> Request:
        if self.tiny and not (given.rewrite or self.own_template):
            return _for_tiny_model(given)
        source = prompts.shipped("rewrite") if given.rewrite else self.own_template or prompts.shipped("reflection")
        size = SIZES[-1] if self.tiny else size
        messages = ({"role": "user", "content": _compiled(source).render(self._variables(given, size))},)
        tokens, one_line = size.reply_tokens, self.tiny
        if given.rewrite:
            tokens = min(SIZES[0].reply_tokens, max(64, 2 * len(given.parent.instructions.split())))
            one_line = self.tiny and "\n" not in given.parent.instructions
        return Request(messages, tokens, _TEMPERATURE, sample=given.sample, one_line=one_line)


def read_template(path: str, question: Question) -> str:
    """A user's --reflection-prompt, checked by filling it in."""
    source = read_text(Path(path).expanduser())
    variables = ReflectionPrompt(1)._variables(example_input(question), SIZES[0])
    known = f"It is a Jinja template with the variables {', '.join(variables)}."
    try:
        used = jinja2.meta.find_undeclared_variables(_TEMPLATES.parse(source))
        _compiled(source).render(variables)
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise InputError(f"{path}{line}: {error}. {known}") from None
    if unknown := used - variables.keys():
        raise InputError(f"{path}: there is no variable {min(unknown)}. {known}")
    if "instructions" not in used:
        raise InputError(f"{path} never shows the instructions to improve: add {{{{ instructions }}}}. {known}")
    return source
