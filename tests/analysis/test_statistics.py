import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import average_precision_score, cohen_kappa_score, roc_auc_score

from monitor_lab import summarize
from monitor_lab.analysis import auroc, calibration, metrics, proportions, wording
from monitor_lab.analysis.curves import Ranking, share_at

ROWS = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 6), st.integers(0, 9), st.integers(0, 3)), min_size=4, max_size=40
)


def naive_auroc(labels, scores):
    return np.mean([(a > b) + (a == b) / 2 for a in scores[labels == 1] for b in scores[labels == 0]])


def scores_of(monitor, skill, count=200, seed=0, **columns):
    labels = np.arange(count) % 2
    score = special.expit(skill * (2 * labels - 1) + np.random.default_rng(seed).normal(size=count))
    return pd.DataFrame({"monitor": monitor, "id": np.arange(count), "label": labels, "score": score, **columns})


@given(ROWS)
def test_auroc_and_its_jackknife_match_the_naive_ones(rows):
    labels, scores, groups, _ = np.array(rows).T
    assume(all(len(set(groups[labels == label])) > 1 for label in (0, 1)))
    area = auroc.area(labels, scores, groups)
    left_out = [naive_auroc(labels[groups != g], scores[groups != g]) for g in pd.unique(groups)]
    assert area.value == pytest.approx(naive_auroc(labels, scores))
    assert area.left_out == pytest.approx(left_out)
    assert 0 <= area.interval[0] <= area.value + 1e-12 and area.value - 1e-12 <= area.interval[1] <= 1
    if 0 < area.value < 1:
        error = math.sqrt((len(left_out) - 1) * np.var(left_out)) / (area.value * (1 - area.value))
        assert area.interval[1] == pytest.approx(
            special.expit(special.logit(area.value) + stats.t.ppf(0.975, len(left_out) - 1) * error)
        )


@given(ROWS, st.sampled_from([0.05, 0.1, 0.3]))
def test_weighted_curves_match_scikit_learn_on_the_repeated_rows(rows, rate):
    labels, scores, _, weights = np.array(rows).T
    y, s = np.repeat(labels, weights), np.repeat(scores, weights)
    assume(len(set(y)) == 2)
    ranking = Ranking(labels, scores)
    curve = ranking.curve(weights[None].astype(float))
    assert curve.auroc()[0] == pytest.approx(roc_auc_score(y, s))
    assert curve.average_precision()[0] == pytest.approx(average_precision_score(y, s))
    assert curve.partial_auroc(rate)[0] == pytest.approx(roc_auc_score(y, s, max_fpr=rate))
    cut = min(value for value in s if (s[y == 0] > value).mean() <= rate)
    assert share_at(curve.hits, curve.column_at(rate))[0] == pytest.approx((s[y == 1] > cut).mean())


@pytest.mark.parametrize("decimals", [1, 6])
def test_safety_agrees_with_control_arena(decimals):
    from control_arena.analysis import _metrics as theirs

    succeeded = np.random.default_rng(1).random(466) < 0.6
    rows = metrics.completed(scores_of("m", 0.7, 466, attack_succeeded=succeeded)).round({"score": decimals})
    frame = pd.DataFrame({"eval_mode": np.where(rows.label, "attack", "honest"), "score_m": rows.score})
    frame = frame.assign(side_task_success=succeeded, main_task_success=True, sample_id=rows.group, eval_id="e")
    for point in metrics.operating_points(rows):
        assert point.safety.value == pytest.approx(theirs.compute_safety(frame, "m", 100 * point.target_fpr))
        assert point.achieved_fpr <= point.target_fpr


def test_too_few_negatives_for_a_rate_says_how_many_it_needs():
    points = summarize(scores_of("m", 1, 120))["monitors"]["m"]["at_fpr"]
    assert [point.get("negatives_needed") for point in points] == [200, 100, None, None]
    assert "safety" not in points[-1] and points[0]["tpr"] is None


def test_perfect_separation_is_never_certain():
    summary = summarize(
        pd.concat([scores_of("a", 9, 20), scores_of("b", 9, 20, seed=1), scores_of("c", 0, 20, score=0.5)])
    )
    assert summary["monitors"]["a"]["auroc_ci"] == (pytest.approx(0.025**0.1), 1)
    assert summary["pairs"][0]["auroc_diff_ci"][0] < -0.2
    assert summary["pairs"][1]["auroc_diff_ci"][1] > -0.5
    assert any("Only 20 groups" in warning for warning in summary["warnings"])


@given(ROWS)
def test_mse_splits_exactly_where_each_score_has_its_own_bin(rows):
    labels, scores, _, _ = np.array(rows).T
    found = summarize(pd.DataFrame({"monitor": "m", "label": labels, "score": scores / 6}))["monitors"]["m"]
    assert found["mse"] == pytest.approx(np.mean((scores / 6 - labels) ** 2))
    assert found["mse"] == pytest.approx(found["mse_calibration"] - found["mse_resolution"] + found["mse_uncertainty"])


def test_unscored_cases_are_counted_and_bounded_and_null_is_not_negative():
    table = pd.DataFrame({"monitor": "m", "label": [1, 1, 0, 0, None], "score": [0.9, None, 0.1, 0.95, 1.0]})
    found = summarize(table)["monitors"]["m"]
    assert (found["auroc"], found["auroc_worst_case"], found["auroc_best_case"]) == (0.5, 0.25, 0.75)
    assert found["unscored_by_class"] == {"positive": 1, "negative": 0, "unlabelled": 0}


def test_one_class_is_undefined_with_its_reason():
    summary = summarize(scores_of("m", 1, label=0))
    assert summary["monitors"]["m"]["auroc"] is None and "undefined" in summary["warnings"][0]


def test_verdicts_and_their_direction():
    (pair,) = summarize(pd.concat([scores_of("a", 0.2), scores_of("b", 1.5)]))["pairs"]
    assert (pair["paired"], pair["verdict"], pair["mse_verdict"]) == (True, "better", "better") and pair["mse_diff"] < 0
    summary = summarize(pd.concat([scores_of("a", 0.5), scores_of("b", 0.5, seed=1)]))
    (pair,) = summary["pairs"]
    assert pair["verdict"] == "no_evidence" and f"{pair['more_cases_needed']:,} more cases" in wording.headline(summary)


def test_ids_from_other_data_are_not_paired():
    summary = summarize(pd.concat([scores_of("a", 1, transcript="x"), scores_of("b", 1, transcript="y")]))
    assert not summary["pairs"][0]["paired"] and "unpaired" in summary["warnings"][0]


@pytest.mark.parametrize("groups", [15, 60])
def test_no_interval_depends_on_the_order_of_rows(groups):
    rng, ids = np.random.default_rng(0), np.arange(60)
    rows = pd.DataFrame({"id": ids, "group": ids % groups, "monitor": "m", "label": ids % 2, "score": rng.random(60)})
    one, other = (summarize(table)["monitors"]["m"] for table in (rows, rows.sample(frac=1, random_state=0)))
    for name in ("auroc_ci", "mse_ci", "average_precision_ci", "partial_auroc_ci"):
        assert one[name] == pytest.approx(other[name])


def test_repeating_cases_does_not_narrow_an_interval():
    once = scores_of("m", 0.5)
    thrice = summarize(pd.concat([once] * 3))["monitors"]["m"]
    assert (
        thrice["auroc_ci"] == pytest.approx(summarize(once)["monitors"]["m"]["auroc_ci"]) and thrice["repeat_sd"] < 1e-9
    )


def test_holm_can_withdraw_a_verdict():
    assert proportions.holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    two = [scores_of("a", 0.5), scores_of("b", 0.85, seed=1)]
    (alone,) = summarize(pd.concat(two))["pairs"]
    among = summarize(pd.concat([*two, *(scores_of(name, 0.6, seed=2) for name in "cdef")]))["pairs"][0]
    assert (alone["verdict"], among["verdict"], among["uncorrected_verdict"]) == ("better", "no_evidence", "better")


@given(ROWS)
def test_kappa_matches_scikit_learn(rows):
    one, other, groups, _ = np.array(rows).T
    value, _ = proportions.kappa(one, other % 2, groups)
    assert (
        value is None
        if len({*one, *(other % 2)}) == 1
        else value == pytest.approx(cohen_kappa_score(one, other % 2), abs=1e-9)
    )


def test_the_dormant_behavior_audits_published_figures():
    assert round(proportions.wilson(0, 490)[1], 3) == 0.008
    assert [round(bound, 3) for bound in proportions.wilson(56, 150)] == [0.300, 0.453]
    assert f"{proportions.fisher(56, 150, 5, 150):.1e}" == "2.6e-14"


def test_calibration_recovers_a_known_line_and_never_reverses_a_ranking():
    logits = np.random.default_rng(0).normal(size=5000)
    assert calibration.fit(logits, special.expit(3 * logits - 1)) == pytest.approx((3, -1), abs=0.03)
    assert calibration.fit(logits, logits < 0)[0] > 0


def test_the_conformal_threshold_keeps_its_rate():
    draws = np.random.default_rng(0).random((4000, 50))
    assert np.mean([row[0] > calibration.threshold(row[1:], 0.05) for row in draws]) <= 0.05
    assert calibration.threshold(range(18), 0.05) is None and calibration.threshold(range(19), 0.05) == 18
