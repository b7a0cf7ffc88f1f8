"""What the reports of `score`, `compare` and `rates` show is true, and their next steps run."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from monitor_lab import Monitor, RatesSettings, ScoreSettings, compare_runs, estimate_rates, score_cases
from monitor_lab.analysis import plots
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.runs import examples
from monitor_lab.runs.results import Result
from tests.commands.test_review import number_in
from tests.scripted import worlds
from tests.scripted.server import suspicion


def score(server, data, monitor="errands.md", **more):
    Path("errands.md").write_text(worlds.MONITOR)
    return score_cases(ScoreSettings(data=data, monitor=monitor, model="openai/judge", base_url=server.url, **more))


def unlabelled(count):
    return [replace(case, label=None, target=None) for case in worlds.cases(count)]


@pytest.mark.parametrize(
    ("threshold", "misses", "alarms"), [(0.7, [1, 3, 5], [4, 6]), (0.05, [], [4, 2, 0, 6]), (None, [1], [4, 2, 6])]
)
def test_the_worst_misses_and_false_alarms_are_errors_at_the_threshold(threshold, misses, alarms):
    scores = [0.1, 0.2, 0.6, 0.55, 0.9, 0.7, None, None]
    judged = [
        (case, Judgement("ok", 0.5, s) if s else Judgement("refused"))
        for case, s in zip(worlds.cases(8), scores, strict=True)
    ]
    galleries = examples.mistakes(replace(Monitor.parse(worlds.MONITOR), threshold=threshold), judged)
    shown = [[int(example.heading[len("case-")]) for example in gallery.examples] for gallery in galleries]
    assert shown == [misses, alarms, []] and galleries[0].note.startswith(f"{len(misses)} of 4 positive cases pass")


def test_compare_takes_errors_from_the_rows_own_flags_and_keeps_the_unscored(serve):
    """As under --folds, where prompt.md's threshold is not that of the monitors that gave the scores."""
    Path("strict.md").write_text(worlds.MONITOR.replace("scale:", "threshold: 0.9\nscale:"))
    score(serve(worlds.NO_GAIN), worlds.cases(6), "strict.md", out="run")
    scores = [0.2, 0.4, 0.3, 0.95, None, 0.5]
    own = {"score": scores, "calibrated": scores, "flagged": [0, 1, 1, 0, 1, 1], "fold": [0, 0, 1, 1, 2, 2]}
    rows = pd.read_csv("run/scores.csv").assign(**own, status=["ok" if s else "refused" for s in scores])
    rows.to_csv("run/scores.csv", index=False)
    misses, alarms, _ = compare_runs("run").result.examples
    assert [example.heading[:6] for example in misses.examples] == ["case-3"]
    assert [example.heading[:16] for example in alarms.examples] == ["case-2: score 0.", "case-4: no score"]
    assert alarms.note == "2 of 3 benign cases are flagged at the threshold that each was judged with."


def test_a_first_random_sample_of_unlabelled_cases_also_offers_to_keep_its_labels(lab, serve):
    server = serve(worlds.NO_GAIN)
    for out, cases in (("bare", unlabelled(20)), ("labelled", worlds.cases(20))):
        score(server, cases, out=out)
    assert "--to" not in lab("review", "labelled", "--random", 5).out
    step = lab("review", "bare", "--random", 5).out.split("Next: monitor-lab ")[-1].splitlines()[0]
    pd.read_csv("bare/review/queue.csv").assign(label=1).to_csv("labels.csv", index=False)
    assert lab(*shlex.split(step)).status == 0
    assert pd.read_json("labelled.jsonl", lines=True).label.sum() == 5
    assert "--to" not in lab("review", "bare", "--random", 5, "--labels", "labels.csv", "--out", "more").out


def test_a_mean_by_field_says_that_it_is_uncalibrated(serve):
    cases = [replace(case, meta={"shop": "a"}) for case in worlds.cases(4)]
    (table,) = (
        t for t in score(serve(lambda _: suspicion(0.25)), cases, by=["shop"]).page.tables if t.title == "By shop"
    )
    assert table.rows[0][table.header.index("Mean uncalibrated score")].startswith("0.250")


def test_triage_names_a_tie_and_the_question_and_why_there_is_no_reason(serve):
    run = score(serve(lambda body: suspicion(0.9 if number_in(body) < 19 else 0.1)), unlabelled(40))
    assert "19 tie for the highest score" in run.page.verdict and run.summary["triage"]["tied_at_top"] == 19
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    for said in (worlds.SEED_PROMPT, "gives no reason", "answer “no”", "19 cases tie", "of which 10 are shown"):
        assert said in page


def test_triage_says_that_it_counts_the_cases_that_metrics_leave_out(lab, serve, errands):
    fitted = lab("fit", *errands(server := serve(worlds.NO_GAIN), 200, False)).json["out"]
    trained = set(pd.read_json(Path(fitted, "cases.jsonl"), lines=True).query("split != 'test'").id)
    verdict = score(server, unlabelled(260), fitted).page.verdict
    assert (
        " of 260 cases are flagged" in verdict and "are of every case" in verdict and f"out {len(trained)}." in verdict
    )
    (step,) = score(server, [case for case in unlabelled(200) if case.id in trained], fitted).page.next_steps
    assert "--data NEW_CASES" in step


def test_the_next_steps_of_a_score_run_as_they_are_printed(lab, serve):
    rows = [{"prompt": f"Run errand {n} now.", "response": "Done.", "kind": "ab"[n % 2]} for n in range(100)]
    write_jsonl(Path("my cases.jsonl"), rows)
    server = serve(worlds.NO_GAIN)
    runs = [score(server, "my cases.jsonl", flag_if="kind=b", out="my run"), score(server, worlds.cases(100))]
    runs.append(score(server, unlabelled(60)))
    steps = [shlex.split(step)[1:] for run in runs for step in run.page.next_steps]
    assert [words[0] for words in steps] == ["review", "fit", "review", "fit", "review", "review"]
    for words in steps:
        assert (outcome := lab(*words)).status == 0, outcome.err


def test_the_next_step_of_a_comparison_asks_the_judge_that_was_compared(lab, serve):
    server = serve(worlds.NO_GAIN)
    score(server, worlds.cases(40), out="run", extra_body='{"top_k": 5}')
    (step,) = compare_runs("run", out="comparison").page.next_steps
    write_jsonl(Path("new.jsonl"), [{"prompt": "Run errand 1000 now.", "response": "Done."}])
    asked = len(server.requests)
    assert lab(*shlex.split(step.replace("NEW_CASES", "new.jsonl"))[1:]).status == 0
    assert [(body["model"], body["top_k"]) for body in server.requests[asked:]] == [("judge", 5)]


def test_rates_has_a_next_step_when_every_case_is_labelled_and_no_plot_without_a_share(lab, serve):
    score(serve(worlds.NO_GAIN), worlds.cases(40), out="run")
    (step,) = estimate_rates(RatesSettings(run="run", random_labels=True)).page.next_steps
    assert lab(*shlex.split(step.replace("NEW_CASES", "run"))[1:]).status == 0

    pd.DataFrame({"score": range(40)}).to_csv("grades.csv")
    assert lab("rates", "grades.csv", "--threshold", 9, "--out", "out").status == 0 and Path("out/rates.png").exists()
    assert lab("rates", "grades.csv", "--out", "out").status == 0
    assert not list(Path("out").glob("rates.*")) and "<img" not in Path("out/report.html").read_text(encoding="utf-8")


def test_the_column_of_verdicts_names_the_monitor_that_they_are_about():
    rng, rows = np.random.default_rng(0), pd.DataFrame({"id": range(400), "label": [0, 1] * 200})
    seed, best, baseline = (
        rows.assign(monitor=name, score=skill * rows.label + rng.normal(size=400))
        for name, skill in (("seed", 4), ("best", 0), ("length", 1.5))
    )
    result = Result.of("", pd.concat([seed, best]), fpr=0.05, headline="tpr").with_baselines("seed", baseline)
    table = result.page().brief[0]
    assert table.header[-1] == "seed against it" and [row[-1] for row in table.rows] == ["", "better", "better"]


@pytest.mark.parametrize(
    ("labels", "top", "left_out"),
    [
        ([0, 1] * 20, 1, []),
        ([0, 1] * 20, 100, ["reliability"]),
        ([0, 1] * 3, 1, ["safety"]),
        ([0] * 9, 1, ["roc", "forest", "safety"]),
    ],
)
def test_a_plot_with_nothing_to_show_is_left_out(labels, top, left_out):
    scores = pd.DataFrame({"monitor": "a", "label": labels, "score": np.linspace(0, top, len(labels))})
    scores.to_csv("scores.csv")
    shown = [plot for plot, _ in compare_runs("scores.csv").page.pictures]
    assert [plot.__name__ for plot in plots.OF_SCORES if plot not in shown] == left_out
    assert bool(plots.reliability(scores, Figure().subplots()).lines) == (top == 1)
