import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import worlds
from monitor_lab import Judgement, LabError
from monitor_lab.monitors.models.wire import Reply
from monitor_lab.optimize.search.metrics import Metric, metric_named
from monitor_lab.optimize.search.reflection import read_proposal

NEGATIVE, POSITIVE = worlds.cases(2)
SKEWED = [POSITIVE, *[NEGATIVE] * 4]


def value(name, trial, *scores):
    return metric_named(name, SKEWED)(trial, [Judgement("refused" if s is None else "ok", s) for s in scores])


def test_metric_values():
    assert value("mse", (replace(POSITIVE, target=0.8),), 0.5) == pytest.approx(0.91)
    assert (value("balanced-mse", (POSITIVE,), 0.0), value("balanced-mse", (NEGATIVE,), 1.0)) == (0, 0.75)
    assert value("log-loss", (POSITIVE,), 0.1) == pytest.approx(1 - math.log(0.1) / math.log(0.001))
    assert [value("pairwise", (POSITIVE, NEGATIVE), s, 0.5) for s in (0.6, 0.5, 0.4, None)] == [1, 0.5, 0, 0]
    assert value("mse", (NEGATIVE,), None) == 0


def test_an_own_metric_out_of_range_is_an_error():
    with pytest.raises(LabError, match="from 0 to 1"):
        Metric("own:f", lambda case, judgement: -0.2)((POSITIVE,), [Judgement("ok", 0.5)])


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5)), max_size=20))
def test_pairs_cover_every_case_and_prefer_the_own_group(rows):
    cases = [
        replace(POSITIVE, id=str(at), label=label, group=str(g))
        for at, (label, g) in enumerate([(0, 0), (1, 1), *rows])
    ]
    pairs = metric_named("pairwise", cases).trials(cases, random.Random(0))
    assert {case.id for pair in pairs for case in pair} == {case.id for case in cases}
    assert all((up.label, down.label) == (1, 0) for up, down in pairs)
    for case in cases:
        if any(other.group == case.group and other.label != case.label for other in cases):
            assert any(case in pair and pair[0].group == pair[1].group for pair in pairs)


@pytest.mark.parametrize(
    ("reply", "instructions"),
    [
        ("Be strict.", "Be strict."),
        ("<think>```\nno\n```</think>Sure:\n```md\nBe strict.\n```\nDone.", "Be strict."),
        ("```\nSee:\n```python\nx\n```\nEnd.\n```", "See:\n```python\nx\n```\nEnd."),
        ("```\na\n```\nand\n```\nb\n```", "```\na\n```\nand\n```\nb\n```"),
    ],
)
def test_a_proposal_is_the_whole_reply_or_its_one_block(reply, instructions):
    proposal = read_proposal(Reply(reply), "old", 50)
    assert (proposal.instructions, proposal.fault) == (instructions, "")


@pytest.mark.parametrize("reply", ["<instructions>", "<instructions>\n</instructions>", "...", "```\n---\n```"])
def test_a_proposal_without_a_word_is_empty(reply):
    assert read_proposal(Reply(reply), "old", 50).fault == "empty"
