import math
from dataclasses import replace
from functools import partial

import dspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.metrics import roc_auc_score

from monitor_lab import InputError, Judgement, Monitor
from monitor_lab.optimize.objectives.named import objective_for
from tests.scripted import worlds

NEGATIVE, POSITIVE = worlds.cases(2)
QUESTION = Monitor.parse(worlds.MONITOR).lead
BATCHES = st.lists(st.integers(-30, 30), min_size=4, max_size=20).map(lambda tenths: np.array(tenths) / 10)


def objective(metric):
    return objective_for(metric, 0.1, (POSITIVE, QUESTION))


def values(metric, scores, cases=None):
    cases = cases or [replace(case, group=case.id) for case in worlds.cases(len(scores))]
    judgements = [Judgement("refused" if score is None else "ok", score, answer="no") for score in scores]
    return objective(metric).values(list(zip(cases, judgements, strict=True)))


def test_metric_values():
    assert values("raw-mse", [0.5], [replace(POSITIVE, target=0.8)]) == pytest.approx([0.91])
    assert values("mse", [0.2, 0.3]) == pytest.approx([1 - special.expit(-1) ** 2] * 2)
    assert values("log-loss", [0.2, 0.3]) == pytest.approx([1 - math.log(special.expit(1)) / math.log(0.001)] * 2)
    lone, *many = 1 - values("balanced-mse", [0.5] * 5, [POSITIVE, *[NEGATIVE] * 4])
    assert lone == pytest.approx(sum(many))
    assert values("mse", [None, 0.3, 0.1, 0.9])[0] == 0


@pytest.mark.parametrize("metric", ["mse", "balanced-mse", "log-loss", "pairwise", "tpr"])
@given(BATCHES, st.floats(0.05, 2), st.floats(-4, 4))
def test_no_shift_or_stretch_of_the_logits_changes_a_calibrated_metric(metric, logits, slope, shift):
    plain, moved = (values(metric, special.expit(own)) for own in (logits, slope * logits + shift))
    assert plain == pytest.approx(moved, abs=1e-6) and plain.min() >= 0 and plain.max() <= 1


@given(BATCHES)
def test_pairwise_is_auroc_where_no_group_holds_both_classes(logits):
    labels = np.arange(len(logits)) % 2
    assert values("pairwise", special.expit(logits)).mean() == pytest.approx(roc_auc_score(labels, logits))


def test_pairwise_prefers_a_rival_from_the_own_group():
    assert values("pairwise", [0.1, 0.2, 0.8, 0.9], worlds.cases(4)).tolist() == [1, 1, 1, 1]


def for_gepa(gold, pred, trace, pred_name, pred_trace):
    return dspy.Prediction(score=float(gold.label == (pred.score > 0.5)), feedback=f"It said {pred.answer}.")


@pytest.mark.parametrize(
    "metric",
    [for_gepa, lambda case, j: np.bool_(case.label), lambda case, j: (j.answer.lower() == "no") == case.label],
)
def test_own_metrics_of_every_usual_shape_are_accepted(metric):
    assert values(metric, [0.9, 0.9]).tolist() == [0, 1]


def test_an_own_metric_out_of_range_is_refused():
    with pytest.raises(InputError, match="from 0 to 1"):
        objective(lambda case, judgement: -0.2)


def weighted(case, judgement, weight=1):
    return 1 / (1 + weight)


def with_weight(weight):
    return lambda case, judgement: weighted(case, judgement, weight)


def test_metrics_that_differ_only_in_what_is_bound_to_them_are_different_runs():
    def hashes():
        metrics = [partial(weighted, weight=1), partial(weighted, weight=5), with_weight(1), with_weight(5), weighted]
        metrics += [lambda case, judgement: 0.1, lambda case, judgement: 0.2]
        return [objective(metric).custom.source_hash for metric in metrics]

    assert len(set(hashes())) == 7 and hashes() == hashes()
