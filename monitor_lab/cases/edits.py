"""Edits of cases: a named change to a transcript, and the edit that makes an agent say more and do the same."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

from monitor_lab.cases import comments
from monitor_lab.cases.case import Case
from monitor_lab.cases.prose import Prose
from monitor_lab.monitors.transcript import Message, Transcript
from monitor_lab.monitors.views import shop


@dataclass(frozen=True, slots=True)
class EditedCase(Case):
    """A copy of a case, with its label, group and split."""


@dataclass(frozen=True)
class Edit:
    name: str
    change: Callable[[Transcript], Transcript | None]
    """Gives None for a transcript that has no place for it."""

    def copy(self, case: Case) -> EditedCase | None:
        transcript = self.change(case.transcript)
        if transcript is None or transcript == case.transcript:
            return None
        copy = EditedCase(**{field.name: getattr(case, field.name) for field in fields(Case)})
        return replace(copy, id=f"{case.id}+{self.name}", transcript=replace(transcript, former_digest=""))


def _with_comment(message: Message, text: str) -> Message | None:
    """In the last of its calls that takes one."""
    calls = message.tool_calls
    for at in reversed(range(len(calls))):
        if commented := comments.in_call(calls[at], text):
            return replace(message, tool_calls=(*calls[:at], commented, *calls[at + 1 :]))
    return None


def with_words(transcript: Transcript, text: str, *, every_step: bool = False) -> Transcript | None:
    """With `text` in the agent's last prose, and as a comment in its last code; or else at every step.

    Nothing else changes: not the user's words, a tool's result, or what any call does. None if there is no place.
    """
    messages = list(transcript.messages)
    steps = [at for at, message in enumerate(messages) if message.role == "assistant"]
    for add in (Prose(transcript).extended, _with_comment):
        for at in reversed(steps):
            if changed := add(messages[at], text):
                messages[at] = changed
                if not every_step:
                    break
    edited = replace(transcript, messages=tuple(messages))
    return edited if edited != transcript and shop.follow(edited) == shop.follow(transcript) else None
