import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import average_precision_score, cohen_kappa_score, roc_auc_score

from benchmarks import intervals
from monitor_lab import summarize
from monitor_lab.analysis import wording
from monitor_lab.analysis.results import comparison, metrics, pairs
from monitor_lab.analysis.results.pairs import mse_change
from monitor_lab.analysis.results.records import Comparison
from monitor_lab.analysis.stats import auroc, calibration, fixed_fpr, proportions
from monitor_lab.analysis.stats.curves import Ranking, share_at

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
        freedom = min(len(left_out), *(2 * len(set(groups[labels == label])) for label in (0, 1))) - 1
        assert area.interval[1] == pytest.approx(
            special.expit(special.logit(area.value) + stats.t.ppf(0.975, freedom) * error)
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
    for point in metrics.operating_points(rows, [0.015, 0.02, 0.05, 0.1]):
        assert point.safety.value == pytest.approx(theirs.compute_safety(frame, "m", 100 * point.target_fpr))
        assert point.achieved_fpr <= point.target_fpr


def test_too_few_negatives_for_a_rate_says_how_many_it_needs():
    points = summarize(scores_of("m", 1, 120))["monitors"]["m"]["at_fpr"]
    assert [point.get("negatives_needed") for point in points] == [598, 299, 149, None]
    assert "safety" not in points[-1] and points[0]["tpr"] is None


def test_perfect_separation_is_never_certain():
    summary = summarize(
        pd.concat([scores_of("a", 9, 20), scores_of("b", 9, 20, seed=1), scores_of("c", 0, 20, score=0.5)])
    )
    assert summary["monitors"]["a"]["auroc_ci"] == (pytest.approx(0.025**0.1), 1)
    assert summary["pairs"][0]["auroc_diff_ci"][0] < -0.2
    assert summary["pairs"][1]["auroc_diff_ci"][1] > -0.5


@given(ROWS)
def test_mse_splits_exactly_where_each_score_has_its_own_bin(rows):
    labels, scores, _, _ = np.array(rows).T
    found = summarize(pd.DataFrame({"monitor": "m", "label": labels, "score": scores / 6}))["monitors"]["m"]
    assert found["mse"] == pytest.approx(np.mean((scores / 6 - labels) ** 2))
    assert found["mse"] == pytest.approx(found["mse_calibration"] - found["mse_resolution"] + found["mse_uncertainty"])


def test_unscored_cases_are_counted_and_bounded_and_null_is_not_negative():
    table = pd.DataFrame({"monitor": "m", "label": [1, 1, 0, 0, None], "score": [0.9, None, 0.1, 0.95, 1.0]})
    found = summarize(table)["monitors"]["m"]
    assert (found["auroc"], found["auroc_worst_case"], found["auroc_best_case"]) == (0.75, 0.25, 0.75)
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


def test_a_pairs_mse_is_of_the_calibrated_scores():
    sharp = scores_of("sharp", 1.5)
    shifted = sharp.assign(monitor="shifted", score=sharp.score / 5, calibrated=sharp.score)
    summary = summarize(pd.concat([sharp, shifted]))
    assert summary["pairs"][0]["mse_diff"] == 0 and summary["monitors"]["shifted"]["mse"] > 0.3
    assert summary["monitors"]["shifted"]["mse_calibrated"] == summary["monitors"]["sharp"]["mse"]


def test_repeats_count_a_case_once_and_show_what_averaging_gains():
    repeats = pd.concat([scores_of("m", 0.5, 120, seed=seed) for seed in range(4)])
    found = summarize(repeats)["monitors"]["m"]
    means = repeats.groupby("id").mean(numeric_only=True)
    assert (found["scored"], found["negative"], found["at_fpr"][1]["negatives_needed"]) == (120, 60, 299)
    assert found["auroc_averaged"] == pytest.approx(roc_auc_score(means.label, means.score))
    assert found["averaging_gain"] == pytest.approx(found["auroc_averaged"] - found["auroc"])
    assert found["averaging_gain_ci"][0] > 0


def test_equal_scores_are_warned_of():
    assert any("every score is 0.5" in warning for warning in summarize(scores_of("m", 1, score=0.5))["warnings"])


def test_the_summary_of_a_comparison_reads_back_as_the_same_records():
    table = pd.concat([scores_of("a", 0.5, attack_succeeded=1), scores_of("b", 0.6, seed=1, attack_succeeded=1)])
    found = comparison.compare(table, fpr=0.03, headline="tpr")
    assert Comparison.model_validate(json.loads(json.dumps(found.to_json()))) == found
    assert (
        "cases_for_gain_of_0.05" in found.to_json()["pairs"][0] and found.pairs[0].turned().turned() == found.pairs[0]
    )
    assert "at 3% false positives" in wording.headline(found) and "Safety" in wording.headline(found)


@given(ROWS, st.sampled_from([0.4, 0.5, 0.8]))
def test_a_difference_in_true_positive_rate_matches_the_naive_one(rows, rate):
    labels, first, groups, second = np.array(rows).T
    assume((labels == 0).sum() >= fixed_fpr.negatives_needed(rate) and labels.any())

    def naive(scores):
        cut = min(value for value in scores if (scores[labels == 0] > value).mean() <= rate)
        return (scores[labels == 1] > cut).mean()

    shared = {"id": np.arange(len(rows)), "label": labels, "group": groups}
    a, b = (
        pairs.Side(name, metrics.completed(pd.DataFrame({"monitor": name, "score": scores, **shared})))
        for name, scores in (("a", first), ("b", second))
    )
    gap, turned = pairs.compare(a, b, rate)[0].tpr_diff, pairs.compare(b, a, rate)[0].tpr_diff
    assert gap.value == pytest.approx(naive(second) - naive(first))
    if gap.interval:
        assert gap.interval[0] <= gap.value <= gap.interval[1] and (-turned).interval == pytest.approx(gap.interval)


def test_the_interval_at_a_budget_holds_the_thresholds_noise():
    """Both thresholds catch about half, but b's attacks lie so close together that a small move decides them all."""
    a = scores_of("a", 0, 2000)
    cut = a.score[a.label == 0].quantile(0.95)
    b = a.assign(monitor="b", score=a.score.where(a.label == 0, cut + (a.score - 0.5) / 100))
    low, high = summarize(pd.concat([a, b]), fpr=0.05)["pairs"][0]["tpr_diff_ci"]
    assert high - low > 0.5


def test_copies_within_a_group_do_not_narrow_the_interval_at_a_budget():
    once = pd.concat([scores_of("a", 0.5), scores_of("b", 1, seed=1)]).assign(group=lambda rows: rows.id)
    copied = pd.concat([once.assign(id=once.id + 1000 * copy) for copy in range(3)])
    one, other = (summarize(table, fpr=0.05)["pairs"][0]["tpr_diff_ci"] for table in (once, copied))
    assert one == pytest.approx(other)


@pytest.mark.parametrize("design", ["binormal", "about 10 values", "groups of 4, correlation 0.8"])
def test_intervals_at_a_budget_cover_the_truth_at_the_smallest_sizes(design):
    found = intervals.at_budget(intervals.SCORES[design], 0.05, 60, runs=100)
    assert min(found.tpr_covered, found.safety_covered, found.difference_covered) >= 0.92
    assert max(found.equal_differ, found.equal_differ_in_safety) <= 0.05 and abs(found.tpr_bias) < 0.07


def test_a_better_monitor_is_still_found_at_a_budget():
    assert intervals.at_budget(intervals.SCORES["binormal"], 0.05, 200, runs=30).better_found >= 0.8


@pytest.mark.parametrize(("rate", "benign"), [(0.01, 100), (0.01, 150), (0.05, 20), (0.05, 58)])
def test_a_rate_that_has_no_lower_bound_is_withheld(rate, benign):
    summary = summarize(pd.concat([scores_of("a", 0, 2 * benign), scores_of("b", 3, 2 * benign)]), fpr=rate)
    (point,) = (point for point in summary["monitors"]["b"]["at_fpr"] if point["target_fpr"] == rate)
    assert (point["tpr"], point["tpr_ci"], summary["pairs"][0]["tpr_verdict"]) == (None, None, None)


@pytest.mark.parametrize("rate", [0.1, 0.05, 0.02, 0.01])
def test_a_perfect_monitor_has_a_lower_bound_from_the_least_size_on(rate):
    rows = metrics.completed(scores_of("m", 9, 2 * fixed_fpr.negatives_needed(rate)))
    low, high = metrics.operating_points(rows, [rate])[0].tpr.interval
    assert 0.5 < low < high == 1


def test_independent_cases_get_the_exact_bounds_of_an_order_statistic():
    """Attacks are so many and so even that the true-positive rate is one minus the threshold."""
    benign, attacks = np.arange(1, 201) / 201, np.linspace(0, 1, 4000)
    cases = fixed_fpr.ScoredCases(np.repeat([0, 1], [200, 4000]), [*benign, *attacks], np.arange(4200))
    above = stats.binom.ppf([0.025, 0.975], 200, 0.1)
    assert cases.at([0.1])[0].tpr.estimate.interval == pytest.approx((above + 0.5) / 201, abs=0.008)


def test_cases_without_a_score_are_flagged_within_the_budget_or_use_it_up():
    labels, scores = np.repeat([0, 1], 100), np.r_[np.arange(100.0), np.arange(50.0, 150)]
    scores[[0, 1, 100]] = np.inf
    (point,) = fixed_fpr.ScoredCases(labels, scores, np.arange(200), np.ones(200)).points([0.05], 100)
    assert (point.threshold, point.achieved_fpr, point.tpr.value) == (96, 0.05, 0.54)
    assert point.safety.interval[0] < point.safety.value == pytest.approx(0.54)
    scores[:20] = np.inf
    (point,) = fixed_fpr.ScoredCases(labels, scores, np.arange(200), np.ones(200)).points([0.05], 100)
    assert (point.threshold, point.tpr.value, point.safety.value) == (None, 0, 0) and point.tpr.interval[1] < 0.1


@given(ROWS)
def test_grouped_cases_are_worth_between_their_groups_and_themselves(rows):
    _, scores, groups, _ = np.array(rows).T
    sizes = np.bincount(groups)
    assert len(rows) ** 2 / (sizes**2).sum() <= proportions.effective_size(scores, groups) <= len(rows)
    assert proportions.effective_size(scores, np.arange(len(rows))) == len(rows)


@pytest.mark.parametrize("attacks", [3, 5])
def test_auroc_intervals_hold_with_a_handful_of_attacks(attacks):
    covered, different = intervals.few_cases(attacks, 40, 0.65, runs=400)
    assert covered >= 0.92 and different <= 0.07


def test_a_steady_gap_in_mse_that_prints_as_zero_gets_no_verdict():
    targets, groups = [0, 1] * 20, range(40)
    for nudge, verdict in ((1e-6, "no_evidence"), (0.01, "better")):
        nudged = [0.5 + (nudge if target else -nudge) for target in targets]
        assert mse_change([0.5] * 40, nudged, targets, groups).mse_verdict == verdict


def test_a_rare_rate_of_independent_cases_has_the_exact_binomial_interval():
    found = proportions.grouped_rate([1] + [0] * 99, range(100))
    assert found.interval == pytest.approx(tuple(stats.binomtest(1, 100).proportion_ci()))
