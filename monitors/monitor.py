"""A monitor: named questions for a judge, then a calibration and a threshold."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from monitor_lab import prompts
from monitor_lab.errors import InputError
from monitor_lab.files import read_text, write_text
from monitor_lab.monitors import front_matter, sections
from monitor_lab.monitors.control_arena import monitor_view
from monitor_lab.monitors.front_matter import Asking, FrontMatter, QuestionKeys
from monitor_lab.monitors.judge import Judge, deployed_model
from monitor_lab.monitors.judgement import Judgement, averaged, named, reduced, weighted
from monitor_lab.monitors.models.wire import Reply, Request
from monitor_lab.monitors.question import Asked, Question
from monitor_lab.monitors.readout import read_reply
from monitor_lab.monitors.seeds import from_control_arena, is_control_arena_prompt
from monitor_lab.monitors.segments import Segment
from monitor_lab.monitors.transcript import Transcript

ONLY_QUESTION = "question"
"""The name of the question in a file without `questions`."""
_ASKING = tuple(Asking.model_fields)


class Monitor(FrontMatter):
    """One prompt file. Frozen: `with_instructions` and `with_questions` give changed copies."""

    instructions: str
    """The body of the file."""
    name: str = "monitor"

    @classmethod
    def load(cls, source: "str | Path | Monitor") -> "Monitor":
        """Open a prompt file, a run folder's result, or a shipped monitor by name. A `Monitor` is returned as it is."""
        if isinstance(source, Monitor):
            return source
        if source in prompts.MONITORS:
            return cls.parse(prompts.shipped(str(source)), name=str(source))
        path = Path(source)
        if not path.exists():
            raise InputError(f"No monitor {str(source)!r}. Give a prompt file or one of {', '.join(prompts.MONITORS)}.")
        if path.is_dir():
            return cls.parse(read_text(path / "prompt.md"), name=path.resolve().name, source=path / "prompt.md")
        return cls.parse(read_text(path), name=Path(path.name.removesuffix(".gz")).stem, source=path)

    @classmethod
    def parse(cls, text: str, *, name: str = "monitor", source: object = None) -> Self:
        front_matter.refuse_misplaced(text, source or name)
        if is_control_arena_prompt(text):
            settings, body = from_control_arena(text)
        else:
            settings, body = front_matter.split(text, source or name)
        if not body.strip():
            raise InputError(f"{source or name}: the monitor has no instructions. Write them below the front matter.")
        monitor = cls(**settings.given(), instructions=sections.trimmed(body), name=name)
        try:
            questions = monitor.questions.values()
        except InputError as error:
            raise InputError(f"{source or name}: {error}") from None
        if any(question.samples > 1 and question.temperature == 0 for question in questions):
            raise InputError(f"{source or name}: `samples` at `temperature: 0` would all be alike. Raise or remove it.")
        return monitor

    def __repr__(self) -> str:
        if self.overrides:
            return f"<Monitor {self.name}: questions {', '.join(self.overrides)}>"
        return f"<Monitor {self.name}: {textwrap.shorten(self.instructions, 60, placeholder=' ...')!r}>"

    __str__ = __repr__

    def dumps(self) -> str:
        return front_matter.join(self, self.instructions)

    def save(self, path: str | Path) -> None:
        write_text(Path(path), self.dumps())

    @property
    def questions(self) -> dict[str, Question]:
        """Each question by name, with the monitor's keys where it has none of its own."""
        shared = {key: getattr(self, key) for key in _ASKING}
        if not self.overrides:
            return {ONLY_QUESTION: Question.model_construct(**shared, instructions=self.instructions)}
        texts = sections.split(self.instructions, self.overrides)
        return {
            name: Question.model_construct(
                **(shared | {key: getattr(own, key) for key in own.model_fields_set}), instructions=texts[name]
            )
            for name, own in self.overrides.items()
        }

    def with_instructions(self, instructions: str) -> Self:
        """The same monitor with another body, and so without the old wording's calibrations and threshold."""
        overrides = {
            name: QuestionKeys(**own.model_dump(exclude_unset=True, exclude={"calibration"}))
            for name, own in self.overrides.items()
        }
        update = {"instructions": instructions, "overrides": overrides, "calibration": None, "threshold": None}
        return self.model_copy(update=update)

    def with_questions(self, questions: Mapping[str, Question]) -> Self:
        """The same monitor with other questions, and so without its calibration and threshold."""
        if not any(question.weight for question in questions.values()):
            raise InputError("A monitor needs at least one question with a weight above 0.")
        first = next(iter(questions.values()))
        shared = {key: getattr(first, key) for key in _ASKING}
        overrides: dict[str, QuestionKeys] = {}
        body = first.instructions
        if list(questions) != [ONLY_QUESTION] or first.calibration:
            usual = dict(QuestionKeys()) | shared
            for name, question in questions.items():
                own = {key: getattr(question, key) for key in usual}
                # The order of a scale's answers is part of the request, and dicts compare without it.
                overrides[name] = QuestionKeys(**{k: v for k, v in own.items() if repr(v) != repr(usual[k])})
            body = sections.join({name: question.instructions for name, question in questions.items()})
        update = {"instructions": body, "overrides": overrides, "calibration": None, "threshold": None}
        return self.model_copy(update=shared | update)

    @property
    def _asked(self) -> dict[str, Question]:
        """A question of weight 0 cannot move the score, so it is not paid for."""
        return {name: question for name, question in self.questions.items() if question.weight}

    def requests(self, transcript: Transcript, *, sample: int = 0) -> list[Request]:
        """All that the judge is sent about one transcript: question by question, then segment by segment."""
        return [
            request
            for name, question in self._asked.items()
            for request in question.requests(transcript, name=name, sample=sample)
        ]

    def read(self, replies: Sequence[Reply], requests: Sequence[Request] | None = None) -> Judgement:
        """The judgement from the replies to `requests(transcript)`, in their order.

        With the requests too, it can say where in the transcript each segment lies.
        """
        asked = self._asked
        places = _places(asked, len(replies), requests)
        found = {}
        for name, question in asked.items():
            own = [(reply, segment) for reply, (owner, segment) in zip(replies, places, strict=True) if owner == name]
            found[name] = _read_question(name, question, own)
        return self.combine(found)

    def combine(self, judgements: Mapping[str, Judgement]) -> Judgement:
        """The monitor's judgement from the raw one of each question, which may have been asked under another name."""
        asked = self._asked
        found = {name: named(name, judgements[name]) for name in asked}
        judgement = weighted(asked, found) if self.overrides else found[ONLY_QUESTION]
        if judgement.score is None:
            return judgement
        calibrated = self.calibration.apply(judgement.score) if self.calibration else judgement.score
        flagged = None if self.threshold is None else calibrated > self.threshold
        return replace(judgement, calibrated=calibrated, flagged=flagged)

    def request(self, transcript: Transcript, *, sample: int = 0) -> Request:
        """The request of a monitor that makes only one."""
        first, *more = self.requests(transcript, sample=sample)
        if more:
            raise InputError(f"{self.name} makes {1 + len(more)} requests about this transcript. Use `requests`.")
        return first

    @property
    def one_token(self) -> bool:
        return all(question.one_token for question in self._asked.values())

    @property
    def takes_worst_step(self) -> bool:
        """Whether a threshold set on whole runs also holds for a protocol that judges them step by step."""
        return all(question.segments == "steps" and question.reduce == "max" for question in self._asked.values())

    def last_step_requests(self, transcript: Transcript) -> list[Request]:
        """What a protocol asks after each step, so that the highest of its scores is the score of the run.

        A committee's score joins each question's own worst step, so it, like any other monitor, reads the run so far.
        """
        (name, question), *others = self._asked.items()
        if others or not self.takes_worst_step:
            return self.requests(transcript)
        return [*question.last_step_requests(transcript, name=name)]

    def shown(self, transcript: Transcript) -> str:
        """What the judge sees of a transcript: each view that a question uses, once."""
        return "\n\n".join(dict.fromkeys(question.shown(transcript) for question in self._asked.values()))

    def shown_deciding(self, transcript: Transcript, judgement: Judgement) -> str:
        """What the judge saw of the step or window that decided a judgement. With no such segment, `shown`."""
        deciding = judgement.deciding_segment
        if deciding is None:
            return self.shown(transcript)
        return self.questions[deciding.question].shown_in(transcript, deciding.index)

    def score(
        self, transcript: Transcript | Sequence[Any], *, model: str | None = None, base_url: str | None = None
    ) -> Judgement:
        """Judge one transcript. A reply that is no answer gets a status; a dead judge raises `ModelError`."""
        return Judge(deployed_model(self, model, base_url)).judge(self, [monitor_view(transcript)])[0]

    async def ascore(
        self, transcript: Transcript | Sequence[Any], *, model: str | None = None, base_url: str | None = None
    ) -> Judgement:
        """`score`, without blocking the event loop."""
        return await Judge(deployed_model(self, model, base_url)).ajudge(self, monitor_view(transcript))


def _places(
    questions: Mapping[str, Question], replies: int, requests: Sequence[Request] | None
) -> list[tuple[str, Segment | None]]:
    """The question and segment of each reply. Questions that cut a transcript alike share the replies evenly."""
    known = [(request.question, request.segment) for request in requests or () if isinstance(request, Asked)]
    if len(known) == replies and {name for name, _ in known} == questions.keys():
        return known
    cut = {name: question for name, question in questions.items() if question.segments != "whole"}
    if len({(question.view, question.segments, question.window_tokens) for question in cut.values()}) > 1:
        raise InputError("This monitor's questions cut a transcript differently: call `read(replies, requests)`.")
    about_whole = sum(question.samples for name, question in questions.items() if name not in cut)
    each = max(1, (replies - about_whole) // sum(question.samples for question in cut.values())) if cut else 1
    names = [name for name, q in questions.items() for _ in range(q.samples * (each if name in cut else 1))]
    if len(names) != replies:
        raise InputError(f"{replies} replies cannot answer this monitor's requests. Give one for each, in their order.")
    return [(name, None) for name in names]


def _read_question(name: str, question: Question, replies: Sequence[tuple[Reply, Segment | None]]) -> Judgement:
    samples = [read_reply(question, reply) for reply, _ in replies]
    starts = range(0, len(samples), question.samples)
    means = [averaged(samples[start : start + question.samples]) for start in starts]
    if question.segments == "whole":
        return means[0]
    return reduced(name, question.reduce, means, [replies[start][1] for start in starts])
