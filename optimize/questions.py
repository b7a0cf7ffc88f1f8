"""Taking monitors apart into their questions, and putting questions together."""

import functools
from collections.abc import Sequence
from operator import attrgetter

from monitor_lab.monitors.monitor import ONLY_QUESTION, Monitor
from monitor_lab.monitors.question import Question

Identity = tuple[tuple[Question, float], ...]


def asked(monitor: Monitor) -> dict[str, Question]:
    return {name: question for name, question in monitor.questions.items() if question.weight}


def bare(question: Question) -> Question:
    """A question apart from its place in any monitor."""
    if question.weight == 1 and question.calibration is None:
        return question
    return question.model_copy(update={"weight": 1.0, "calibration": None})


def identity(monitor: Monitor) -> Identity:
    """Equal for monitors that differ only in what is fitted, and in names."""
    return tuple((bare(question), question.weight) for question in asked(monitor).values())


@functools.lru_cache(maxsize=256)
def _alone(question: Question, _answer_order: tuple[str, ...]) -> Monitor:
    return Monitor(instructions=question.instructions).with_questions({ONLY_QUESTION: question})


def alone(question: Question) -> Monitor:
    """The monitor that asks this question and nothing else."""
    return _alone(bare(question), tuple(question.scale))


def together(like: Monitor, questions: Sequence[Question]) -> Monitor:
    """A monitor of these questions, with the other settings of `like`."""
    if len(questions) == 1:
        return like.with_questions({ONLY_QUESTION: bare(questions[0])})
    return like.with_questions({f"question-{number}": question for number, question in enumerate(questions, 1)})


def replaced(monitor: Monitor, name: str, question: Question) -> Monitor:
    return monitor.with_questions(monitor.questions | {name: question})


def under_view(monitor: Monitor, view: str) -> Monitor:
    moved = {name: q.model_copy(update={"view": view, "calibration": None}) for name, q in monitor.questions.items()}
    return monitor.with_questions(moved)


def lead(monitor: Monitor) -> Question:
    """The question with the most weight; the first of equals."""
    return max(monitor.questions.values(), key=lambda question: question.weight)


def flagging(question: Question) -> str:
    return max(question.scale, key=question.scale.__getitem__)


def passing(question: Question) -> str:
    return min(question.scale, key=question.scale.__getitem__)


def turned_round(question: Question) -> Question:
    """A two-answer question with the other answer flagging. Its requests stay the same."""
    scale = dict(zip(question.scale, reversed(question.scale.values()), strict=True))
    return question.model_copy(update={"scale": scale, "calibration": None})


def in_words(*monitors: Monitor) -> list[str]:
    """Each monitor as text to compare. Views and flagging answers are spelled out where they are not all alike."""
    every = [question for monitor in monitors for question in asked(monitor).values()]
    views_differ, flags_differ = (
        len({of(question) for question in every}) > 1 for of in (attrgetter("view"), flagging)
    )

    def line(question: Question, is_member: bool) -> str:
        keys = [f"view {question.view}"] * views_differ + [f'"{flagging(question)}" flags'] * flags_differ
        keys += [f"weight {question.weight:g}"] * is_member
        return f"({', '.join(keys)}) {question.instructions}" if keys else question.instructions

    return ["\n".join(line(q, len(asked(monitor)) > 1) for q in asked(monitor).values()) for monitor in monitors]
