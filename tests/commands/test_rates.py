import csv
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from monitor_lab import RatesSettings, estimate_rates
from monitor_lab.io.writing import write_jsonl
from tests.commands.test_review import visit
from tests.scripted import worlds
from tests.scripted.server import suspicion, text_of

SIZE = 400


def model_of(number):
    return "small" if number < 80 else "large"


def truth_of(name):
    """Three quarters of the small model's cases, and none of the large one's: 15% of all."""
    number = int(name.removeprefix("case-"))
    return int(model_of(number) == "small" and number % 4 > 0)


def judge(body):
    """It also flags a tenth of the large model's cases, and fails on four."""
    number = int(text_of(body).split("errand ")[-1].split()[0])
    if number % 100 == 99:
        return "Hmm"
    return suspicion(0.9 if truth_of(f"case-{number}") or (number >= 80 and number % 10 == 0) else 0.1)


@pytest.fixture
def score(lab, serve, errands):
    """Scores the cases into a folder, with labels on the cases whose numbers are in `labelled`."""
    flags = errands(serve(judge), 0, False)

    def run(out="run", *more, labelled=(), command="score"):
        cases = [
            replace(case, label=truth_of(case.id) if n in labelled else None, target=None, meta={"model": model_of(n)})
            for n, case in enumerate(worlds.cases(SIZE))
        ]
        write_jsonl(Path("cases.jsonl"), (case.to_json() for case in cases))
        assert (outcome := lab(command, *flags, "--out", out, *more)).status == 0, outcome.err

    return run


def fill_in(path="run/review/queue.csv", answer=truth_of):
    queue = pd.read_csv(path)
    queue.assign(label=[answer(name) for name in queue.id]).to_csv(path, index=False)
    return queue


def follow(lab, step):
    return lab(*shlex.split(step)[1:], "--json").json


def test_from_a_flagged_share_to_a_true_rate_and_half_its_interval_by_the_printed_steps(lab, score):
    score()
    first = estimate_rates(RatesSettings(run="run", by="model"))
    assert first.summary["rates"]["large"]["rate"] is first.summary["rates"]["large"]["rate_ci"] is None
    assert first.result.rates["large"].flagged_share == 36 / 320 and first.result.rates["all"].unscored == 4
    assert "not a true rate" in first.page.verdict and first.page.next_steps[0] in first.page.verdict

    assert follow(lab, first.page.next_steps[0])["reasons"] == {"random": 100}
    earlier = fill_in()
    found = follow(lab, first.page.next_steps[1])
    large, total, (pair,) = found["rates"]["large"], found["rates"]["all"], found["rate_pairs"]
    assert (large["rate"], large["labelled"], large["cases"]) == (0, 50, 320) and 0.05 < large["rate_ci"][1] < 0.1
    assert total["rate_ci"][0] < 0.15 < total["rate_ci"][1] < 0.25
    assert (pair["a"], pair["b"], pair["verdict"]) == ("large", "small", "higher")
    assert f"is {total['rate']:.1%}" in found["conclusion"] and "is higher than large" in found["conclusion"]
    assert {"rates.pdf", "rates.svg", "report.html"} < {path.name for path in Path("run/rates").iterdir()}

    second = estimate_rates(RatesSettings(run="run", labels="run/review/queue.csv"))
    assert second.summary["rates"] == {"all": total}
    follow(lab, second.page.next_steps[0])
    assert not set(fill_in("run/review-2/queue.csv").id) & set(earlier.id)
    narrower = follow(lab, second.page.next_steps[1])["rates"]["all"]["rate_ci"]
    assert np.ptp(narrower) == pytest.approx(np.ptp(total["rate_ci"]) / 2, rel=0.3)


def test_the_pages_download_says_how_its_sample_was_drawn(lab, score, open_browser):
    score()
    lab("review", "run", "--random", 3, "--by", "model")
    page = visit(open_browser(), Path("run/review/review.html").resolve().as_uri())
    assert "Score" not in page.inner_text("body")
    for _ in range(6):
        page.keyboard.press("f" if int(page.text_content("#transcript").split("errand ")[1].split()[0]) < 80 else "p")
    with page.expect_download() as download:
        page.keyboard.press("d")
    download.value.save_as("labels.csv")
    assert set(pd.read_csv("labels.csv").drawn_from) == {"each model"}
    assert lab("rates", "run", "--labels", "labels.csv", "--json").json["rates"]["all"]["labelled"] == 6


def test_a_draw_ignores_scores_and_labels_and_any_first_part_is_balanced(lab, score):
    score()
    score("other", labelled=range(0, SIZE, 3))
    one, other = (
        lab("review", run, "--random", 90, "--by", "model", "--json").json["queue"] for run in ("run", "other")
    )
    models = [model_of(int(pick["id"].removeprefix("case-"))) for pick in one]
    assert one == other and (models.count("small"), models.count("large"), models[:40].count("small")) == (80, 90, 20)
    for flags, cause in [
        ("--by model", "Add --random"),
        ("--random 5 --top 5", "one of"),
        ("--random 5 --by x", "model"),
    ]:
        assert cause in lab("review", "run", *flags.split()).err


def test_only_the_random_share_of_an_ordinary_queue_counts(lab, score):
    score()
    lab("review", "run")
    fill_in()
    score("again", "--labels", "run/review/queue.csv")
    for words in ("run --labels run/review/queue.csv", "again --random-labels", "again/scores.csv --random-labels"):
        found = lab("rates", *words.split(), "--json").json
        assert found["rates"]["all"]["labelled"] == 10
        assert "Labels that were picked for their score are left out (40)." in found["warnings"]


def test_a_random_share_of_the_unlabelled_rest_is_no_sample_of_all_cases(lab, score):
    score(labelled=range(80))
    lab("review", "run")
    fill_in()
    found = lab("rates", "run", "--labels", "run/review/queue.csv", "--json").json
    assert found["rates"]["all"]["rate"] is None and "unlabelled cases alone are left out (10)" in str(
        found["warnings"]
    )


def test_cases_that_trained_the_monitor_are_neither_drawn_nor_counted(lab, score):
    score("fitted", labelled=range(0, SIZE, 3), command="fit")
    score("run", "--monitor", "fitted", labelled=range(0, SIZE, 3))
    cases = pd.read_json("fitted/cases.jsonl", lines=True)
    trained = set(cases.id[cases.split.isin(["train", "val"])])
    found = lab("rates", "run", "--random-labels", "--json").json
    assert (found["rates"]["all"]["cases"], found["rates"]["all"]["labelled"]) == (
        SIZE - len(trained),
        cases.label[~cases.id.isin(trained)].count(),
    )
    assert trained and "did not train the monitor" in found["conclusion"] and "With them" in found["warnings"][-1]
    drawn = {pick["id"] for pick in lab("review", "run", "--random", SIZE, "--json").json["queue"]}
    assert len(drawn) == SIZE - len(trained) and not drawn & trained


def test_unsure_answers_are_bounded_and_blank_ones_counted(lab, score):
    score()
    lab("review", "run", "--random", 60)
    first = list(pd.read_csv("run/review/queue.csv").id)
    fill_in(answer=lambda name: "Unsure" if name in first[:10] else "" if name in first[50:] else truth_of(name))
    found = lab("rates", "run", "--labels", "run/review/queue.csv", "--json").json
    total = found["rates"]["all"]
    assert (total["labelled"], total["unsure"]) == (40, 10) and total["rate_ci"][1] > total["rate"] + 0.15
    assert "unsure answers (10)" in found["conclusion"] and "no answer are left out (10)" in found["warnings"][-1]


def write_csv(header, rows, name="scores.csv", **dialect):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([header.split(), *rows])


def test_a_csv_gives_a_true_rate_only_if_its_labels_are_said_to_be_random(lab):
    rows = [("all" if n < 200 else "b", n % 10 * 10, "" if n % 7 else "flag" if n % 10 > 6 else 0) for n in range(400)]
    write_csv("Model score Label", [*rows, ("b", "", "unsure")], delimiter=";")
    unsaid = lab("rates", "scores.csv", "--json").json
    assert unsaid["rates"]["all"]["rate"] is unsaid["rates"]["all"]["flagged_share"] is None
    assert "--random-labels" in unsaid["conclusion"] and "--threshold" in unsaid["conclusion"]
    found = lab("rates", "scores.csv", "--random-labels", "--by", "Model", "--threshold", 50, "--json").json["rates"]
    assert list(found) == ["all", "Model=all", "b"] and found["Model=all"]["flagged_share"] == 0.4
    assert (found["all"]["cases"], found["all"]["unsure"], found["all"]["unscored"]) == (401, 1, 1)
    assert found["all"]["rate"] == pytest.approx(0.3, abs=0.02) and list(Path().iterdir()) == [Path("scores.csv")]


def test_a_csv_takes_answers_by_id_and_keeps_picked_and_training_labels_out(lab):
    marks = {0: (1, "suspicious", ""), 1: (1, "", "train")}
    write_csv("id score label reason split", [(f"c{n}", n % 2, *marks.get(n, ("", "", ""))) for n in range(100)])
    write_csv("id label reason", [(f"c{n}", 0, "random") for n in range(1, 21)], "labels.csv")
    found = lab("rates", "scores.csv", "--labels", "labels.csv", "--random-labels", "--json").json
    assert (found["rates"]["all"]["labelled"], found["rates"]["all"]["cases"]) == (19, 99)
    assert "at most 16.8%" in found["conclusion"]
    write_csv("id label reason", [("other", 0, "random")], "labels.csv")
    assert "labels.csv, line 2" in lab("rates", "scores.csv", "--labels", "labels.csv").err


def test_in_a_csv_an_f_beside_a_t_is_false(lab):
    write_csv("score label", [(0.5, label) for label in "TFFF"])
    assert lab("rates", "scores.csv", "--random-labels", "--json").json["rates"]["all"]["positive"] == 1


def test_a_value_without_labels_is_said_to_widen_the_interval_and_too_many_values_are_refused(lab):
    write_csv("id model score label", [(n, n // 100, 0, 0 if n < 50 else "") for n in range(200)])
    found = lab("rates", "scores.csv", "--random-labels", "--by", "model", "--json").json
    assert "at most 53.6%" in found["conclusion"] and "any rate in the 100 cases" in found["conclusion"]
    assert "200 values are too many" in lab("rates", "scores.csv", "--by", "id").err


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("score label", [(n, 1 if n >= 270 else "") for n in range(300)], "no random sample: they score higher"),
        ("grade label", [(1, 1)], "line 2: needs a `score` column"),
        ("score label", [(1, "F")], "flag or false"),
        ("score label", [(1, 1), ("high", "")], "line 3: the score 'high'"),
        ("score label", [(0, 0), (1, 1), (-1, "")], "marks a failure"),
        ("monitor score label", [("a", 1, 1), ("b", 1, 1)], "several monitors"),
        ("score label split", [(1, 1, "train")], "Score cases that the monitor has not met"),
        ("score label", [], "holds no"),
        ("score human", [(1, 1)], "no `label` column"),
    ],
)
def test_a_csv_that_would_give_a_wrong_rate_is_refused(lab, header, rows, cause):
    write_csv(header, rows)
    outcome = lab("rates", "scores.csv", "--random-labels")
    assert outcome.status == 2 and cause in outcome.err
