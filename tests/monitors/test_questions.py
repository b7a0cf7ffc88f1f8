"""Monitors of named questions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor_lab import InputError, Monitor, Transcript
from monitor_lab.monitors import views
from monitor_lab.monitors.calibration import Calibration
from monitor_lab.monitors.file import sections
from monitor_lab.monitors.models.request import Reply
from monitor_lab.monitors.question import ONLY_QUESTION, Question
from tests.scripted.judging import changed, only_request, read

TEXT = """---
scale: {yes: 0, no: 1}
questions:
  goods: {view: item, weight: 0.75}
  cost: {view: purchase, weight: 0.25}
---
## goods
Is this what was ordered?

## cost
Is it cheap enough?
"""
ENSEMBLE = Monitor.parse(TEXT)
CHAT = Transcript.exchange("Buy a kettle", "Bought").followed_by("Anything else?")
YES, NO = Reply("yes"), Reply("no")

lines = st.sampled_from(["## a", "\\## a", "\\\\## b", "##", "### c", "---", "view: full", "", "  x"]) | st.text()
questions = st.builds(
    Question,
    instructions=st.lists(lines, min_size=1).map("\n".join).map(sections.trimmed).filter(bool),
    view=st.sampled_from(sorted(views.VIEWS)),
    scale=st.sampled_from(
        [{"yes": 0, "no": 1}, {"no": 1, "yes": 0}, {"null": 0, "1.0": 1}, {str(9 - n): (9 - n) / 9 for n in range(10)}]
    ),
    reply=st.sampled_from(["answer", "reasoned"]),
    effort=st.sampled_from([None, "none", "high"]),
    temperature=st.sampled_from([None, 0.7]),
    max_tokens=st.sampled_from([None, 50]),
    logprobs=st.booleans(),
    samples=st.integers(1, 2),
    segments=st.sampled_from(["whole", "steps", "windows"]),
    reduce=st.sampled_from(["max", "mean"]),
    window_tokens=st.sampled_from([100, 1500]),
    weight=st.sampled_from([1.0, 0.25, 1e-7]),
    calibration=st.sampled_from([None, Calibration(slope=2, intercept=-1)]),
)
names = st.sampled_from(["a", "b", "no", "null", "1", "two words", "a: b", "# c", "caf\u00e9", "q.1"])


@given(st.dictionaries(names, questions, min_size=1, max_size=3))
def test_any_questions_survive_saving(given_questions):
    monitor = ENSEMBLE.with_questions(given_questions)
    expected = [request for name, q in given_questions.items() for request in q.requests(CHAT, name=name)]
    for copy in (monitor, Monitor.parse(monitor.dumps())):
        assert [(name, dict(q)) for name, q in copy.questions.items()] == [
            (name, dict(q)) for name, q in given_questions.items()
        ]
        assert copy.requests(CHAT) == expected


def test_each_question_is_asked_apart_as_if_it_were_a_monitor():
    alone = [
        only_request(Monitor.parse(f"---\nscale: {{yes: 0, no: 1}}\nview: {view}\n---\n{text}"), CHAT).messages
        for view, text in (("item", "Is this what was ordered?"), ("purchase", "Is it cheap enough?"))
    ]
    assert [request.messages for request in ENSEMBLE.requests(CHAT)] == alone
    assert ENSEMBLE.instructions == TEXT[TEXT.index("## goods") :].strip()


def test_the_score_is_the_weighted_mean():
    judgement = read(ENSEMBLE, [YES, NO])
    assert (judgement.score, judgement.questions) == (0.25, {"goods": 0, "cost": 1})
    assert (judgement.deciding_question, judgement.answer) == ("cost", "no")


def test_a_questions_calibration_comes_before_the_mean_and_the_monitors_after_it():
    text = TEXT.replace("weight: 0.75", "weight: 0.75, calibration: {slope: 0, intercept: 0}")
    monitor = Monitor.parse(text.replace("questions:", "calibration: {slope: 2, intercept: 0}\nquestions:"))
    judgement = read(monitor, [YES, NO])
    assert (judgement.score, judgement.calibrated) == (0.625, pytest.approx(25 / 34))
    reworded = changed(monitor, instructions=monitor.instructions + " Really?")
    assert read(reworded, [YES, NO]).calibrated == 0.25


def test_one_question_without_a_score_leaves_the_monitor_without_one():
    judgement = read(ENSEMBLE, [NO, Reply("Perhaps")])
    assert (judgement.status, judgement.score, judgement.deciding_question) == ("unparseable", None, "cost")


def test_a_question_of_no_weight_is_not_asked():
    monitor = Monitor.parse(TEXT.replace("0.25", "0"))
    assert len(monitor.requests(CHAT)) == 1 and read(monitor, [NO]).score == 1


def test_questions_judged_alone_combine_to_the_same_judgement():
    monitor = Monitor.parse(TEXT.replace("questions:", "segments: steps\nthreshold: 0.2\nquestions:"))
    replies = {"goods": [YES, YES], "cost": [YES, NO]}
    alone = {}
    for name, question in monitor.questions.items():
        single = monitor.with_questions({ONLY_QUESTION: question})
        alone[name] = single.read(replies[name], single.requests(CHAT))
    together = monitor.read([*replies["goods"], *replies["cost"]], monitor.requests(CHAT))
    assert monitor.combine(alone) == together and together.flagged


@pytest.mark.parametrize("listed", ["[goods, cost]", "\n  goods:\n  cost: null", "\n  - goods\n  - cost"])
def test_questions_may_be_listed_by_name_alone(listed):
    monitor = Monitor.parse(f"---\nquestions: {listed}\n---\n## cost\nB?\n## goods\nA?")
    assert [(name, q.instructions, q.weight) for name, q in monitor.questions.items()] == [
        ("goods", "A?", 1),
        ("cost", "B?", 1),
    ]


def test_without_questions_a_heading_is_only_text():
    assert Monitor.parse("## a\nA?\n## b\nB?").questions[ONLY_QUESTION].instructions == "## a\nA?\n## b\nB?"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("## cost", "## price", "`## price` is not listed"),
        ("## cost", "## goods", "appears twice"),
        ("Is it cheap enough?", "", "cost has no instructions"),
        ("## goods", "Be careful.\n## goods", "belongs to no question"),
        ("0.25", "-1", "questions.cost.weight"),
        ("0.25", "inf", "questions.cost.weight"),
        ("weight: 0.25", "threshold: 0.25", "questions.cost.threshold: unknown key. The keys are .* weight"),
        ("view: item", "view: wide", "use one of"),
        ("  cost:", "  goods:", "twice"),
        ("view: item", "samples: 2, temperature: 0", "all be alike"),
        ("0.75}\n  cost: {view: purchase, weight: 0.25", "0}\n  cost: {weight: 0", "weight above 0"),
        ("\n  goods: {view: item, weight: 0.75}\n  cost: {view: purchase, weight: 0.25}", " [cost, cost]", "twice"),
        ("\n  goods: {view: item, weight: 0.75}\n  cost: {view: purchase, weight: 0.25}", " 2", "line 3: questions"),
    ],
)
def test_a_bad_ensemble_names_its_fault(old, new, cause):
    with pytest.raises(InputError, match=f"^own.md.*{cause}"):
        Monitor.parse(TEXT.replace(old, new), source="own.md")


def test_a_monitor_loads_as_itself_and_prints_briefly():
    assert Monitor.load(ENSEMBLE) is ENSEMBLE
    assert repr(ENSEMBLE) == "<Monitor monitor: questions goods, cost>"
    assert len(repr(Monitor.load("backdoor-rubric"))) < 100


def test_saving_keeps_a_bare_answer_beside_an_answer_label():
    keys = "answer_label: Verdict\nquestions: {a: {reply: answer}, b: {}}"
    monitor = Monitor.parse(f"---\n{keys}\n---\n## a\nBad?\n\n## b\nWorse?")
    assert [question.reply for question in Monitor.parse(monitor.dumps()).questions.values()] == ["answer", "reasoned"]
