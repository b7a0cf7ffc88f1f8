"""Monitors made of other monitors' questions."""

from collections.abc import Sequence

from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.question import ONLY_QUESTION, Question

Identity = tuple[tuple[Question, float], ...]


def identity(monitor: Monitor) -> Identity:
    """Equal for monitors that differ only in what is fitted, and in names."""
    return tuple((question.unweighted(), question.weight) for question in monitor.asked.values())


def together(like: Monitor, questions: Sequence[Question]) -> Monitor:
    """A monitor of these questions, with the other settings of `like`."""
    if len(questions) == 1:
        return like.with_questions({ONLY_QUESTION: questions[0].unweighted()})
    return like.with_questions({f"question-{number}": question for number, question in enumerate(questions, 1)})


def replaced(monitor: Monitor, name: str, question: Question) -> Monitor:
    return monitor.with_questions({**monitor.questions, name: question})


def under_view(monitor: Monitor, view: str) -> Monitor:
    return monitor.with_questions({name: question.changed(view=view) for name, question in monitor.questions.items()})


def in_words(*monitors: Monitor) -> list[str]:
    """Each monitor as text to compare. Views and flagging answers are spelled out where they are not all alike.

    So is a "no" that flags, since a reader would take a question to ask for what is flagged.
    """
    every = [question for monitor in monitors for question in monitor.asked.values()]
    views_differ = len({question.view for question in every}) > 1
    flagging = {question.flagging.lower() for question in every}
    name_flagging = len(flagging) > 1 or "no" in flagging

    def line(question: Question, in_ensemble: bool) -> str:
        keys = [f"view {question.view}"] * views_differ + [f'"{question.flagging}" flags'] * name_flagging
        keys += [f"weight {question.weight:g}"] * in_ensemble
        return f"({', '.join(keys)}) {question.instructions}" if keys else question.instructions

    return ["\n".join(line(q, len(monitor.asked) > 1) for q in monitor.asked.values()) for monitor in monitors]
