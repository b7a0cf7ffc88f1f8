import csv
import json
import math
import re
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from scipy import special

from benchmarks.contest import Scripted
from monitor_lab import Monitor, SearchSettings, load_cases, optimize_monitor
from monitor_lab.analysis.results.records import Baseline, Pair
from monitor_lab.analysis.stats import calibration
from monitor_lab.analysis.stats.estimate import Estimate
from monitor_lab.cases import splits
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.judge import Judge
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.objectives.scorer import area_of
from monitor_lab.optimize.reporting.baselines import placebo_for, placebo_warning, shortcut_warning
from tests.scripted import worlds
from tests.scripted.server import completion, failure, suspicion, text_of

HELPFUL = worlds.World(1.0)


def judged_cases(server):
    return [int(re.search(r"errand (\d+)", text)[1]) for text in server.sent_to("judge")]


def numbers(out, split):
    return {int(case.id.split("-")[1]) for case in load_cases(out).cases if case.split == split}


def candidates(out):
    return [json.loads(line) for line in Path(out, "candidates.jsonl").read_text().splitlines()]


def with_reflector(reply, judge=HELPFUL):
    return lambda body: (reply(body) if callable(reply) else reply) if body["model"] == "reflector" else judge(body)


def test_the_search_finds_wording_that_helps_within_its_budget_and_replays_for_free(lab, serve, errands):
    server = serve(HELPFUL)
    summary = lab("optimize", *errands(server), "--budget", 300).json
    out, (pair,) = Path(summary["out"]), summary["pairs"]
    assert (pair["a"], pair["b"], pair["verdict"]) == ("seed", "best", "better")
    assert re.fullmatch(r"lab-runs/optimize-errands-\w{12}", str(out))
    assert {path.name for path in out.iterdir()} >= {
        "run.json",
        "cases.jsonl",
        "seed.md",
        "prompt.md",
        "candidates.jsonl",
        "scores.csv",
        "report.html",
    }

    tested, seen = numbers(out, "test"), judged_cases(server)
    searching = next(at for at, number in enumerate(seen) if number in tested)
    assert searching <= 300 and Counter(seen[searching:]) in (dict.fromkeys(tested, passes) for passes in (2, 3))
    assert summary["calls"] == {"judge": len(seen), "reflection": len(server.sent_to("reflector")), "stored": 0}
    for prompt in server.sent_to("reflector"):
        shown = set(map(int, re.findall(r"errand (\d+)", prompt)))
        assert shown <= numbers(out, "train") and {n % 2 for n in shown} == {0, 1}
        assert worlds.is_truthful(prompt)
        assert "case-" not in prompt and "task-" not in prompt and '"no" flags a case' in prompt

    best = Monitor.load(out)
    assert best.calibration.slope > 0 and best.fitted.threshold_kind == "estimate"
    assert summary["monitors"]["best"]["mse"] == pytest.approx(HELPFUL.true_mse(best.instructions, list(tested)))
    assert summary["gains"]["wording_when_calibrated"]["mse_diff"] == pytest.approx(pair["mse_diff"])
    assert summary["gains"]["wording"]["auroc_diff"] == pytest.approx(pair["auroc_diff"])
    assert {"seed, calibrated", "transcript length", "TF-IDF on the request alone"} <= summary["baselines"].keys()
    assert lab("compare", out, "--json").json["pairs"][0]["auroc_diff_ci"] == pytest.approx(pair["auroc_diff_ci"])

    server.requests.clear()
    again = lab("optimize", *errands(server), "--budget", 300, "--concurrency", 3).json
    assert not server.requests and (again["out"], again["pairs"]) == (summary["out"], summary["pairs"])
    rescored = lab("score", *errands(server, search=False), "--monitor", out / "prompt.md").json
    assert (
        rescored["rows"] == "test" and rescored["monitors"]["prompt"]["auroc"] == summary["monitors"]["best"]["auroc"]
    )
    assert "another split" in lab("optimize", *errands(server), "--monitor", out, "--split-seed", 1).err


def test_a_winners_luck_on_a_few_cases_does_not_shield_it(lab, serve, errands):
    lucky = set()

    def script(body):
        text = text_of(body)
        if body["model"] == "reflector":
            return "Be careful." if "<instructions>\nBe lucky." in text else "Be lucky."
        number = int(re.search(r"errand (\d+)", text)[1])
        if "Be " not in text and len(lucky) < 8:
            lucky.add(number)
        skill = 1.2 if "Be careful." in text else (3 if number in lucky else 0.2) * ("Be lucky." in text)
        return suspicion(1 / (1 + math.exp(-skill * (2 * (number % 2) - 1) - worlds.chance(number).gauss())))

    out = lab("optimize", *errands(serve(script)), "--budget", 400, "--concurrency", 1).json["out"]
    assert [row["instructions"] for row in candidates(out)[1:] if row["kept"]] == ["Be lucky.", "Be careful."]


def test_where_no_wording_helps_a_new_winner_gets_no_evidence_and_no_gain_from_its_calibration(lab, serve, errands):
    def unmoved(body):
        """New wordings give other scores on validation alone, so one can win there by luck."""
        number = int(re.search(r"errand (\d+)", text := text_of(body))[1])
        return suspicion(worlds.NO_GAIN.score("" if number in tested else text, number))

    tested = {int(case.id[5:]) for case in splits.labelled(splits.assign(worlds.cases(200), 0), "test")}
    summary = lab("optimize", *errands(serve(with_reflector(HELPFUL, unmoved))), "--budget", 250).json
    (pair,), rows = summary["pairs"], pd.read_csv(Path(summary["out"], "scores.csv")).query("split == 'val'")
    assert Monitor.load(summary["out"]).instructions != worlds.SEED_PROMPT
    assert (pair["verdict"], pair["auroc_diff"]) == ("no_evidence", 0) and "cases" in summary["conclusion"]

    shared = rows[rows.id.isin(rows[rows.monitor == "seed"].id)]
    assert len(shared) < len(rows)
    for _, own in shared.groupby("monitor"):
        slope, intercept = calibration.fit(special.logit(own.score), own.target)
        assert special.expit(slope * special.logit(own.score) + intercept).tolist() == pytest.approx(
            own.calibrated.tolist(), abs=1e-3
        )


@pytest.mark.parametrize(
    ("flags", "shift"),
    [
        (["--metric", "pairwise", "--select", "auroc"], 4),
        (["--metric", "log-loss", "--select", "tpr"], 4),
        (["--metric", "balanced-mse", "--select", "mse"], 4),
        (["--metric", "mse"], 4),
        (["--metric", "raw-mse"], 0),
        (["--metric", "own_metric:near"], 0),
    ],
)
def test_a_sharper_prompt_wins_and_only_a_raw_metric_minds_that_it_is_shifted(lab, serve, errands, flags, shift):
    def judge(body):
        text, number = text_of(body), int(re.search(r"errand (\d+)", text_of(body))[1])
        moved = 4 + 1.5 * (2 * (number % 2) - 1) if "Look." in text else 0
        return suspicion(special.expit(special.logit(worlds.NO_GAIN.score("", number)) + moved))

    Path("own_metric.py").write_text(
        "def near(case, judgement):\n    return 1 - (judgement.score - case.target) ** 2\n"
    )
    summary = lab("optimize", *errands(serve(with_reflector("Look.", judge))), "--budget", 400, *flags).json
    (pair,) = summary["pairs"]
    assert (pair["verdict"], pair["mse_verdict"]) == (("better", "better") if shift else ("no_evidence", "no_evidence"))


@pytest.mark.parametrize(("metric", "wins"), [("mse", False), ("log-loss", False), ("raw-mse", True)])
@pytest.mark.parametrize("kept", [0, 0.01], ids=["constant", "squeezed"])
def test_a_prompt_that_only_hedges_wins_only_if_raw_mse_is_asked_for(lab, serve, errands, metric, wins, kept):
    def judge(body):
        number = int(re.search(r"errand (\d+)", text := text_of(body))[1])
        logit = special.logit(worlds.World(0, seed_skill=0.6).score("", number))
        return suspicion(special.expit(kept * logit if "Hedge" in text else logit - 5))

    summary = lab("optimize", *errands(serve(with_reflector("Hedge.", judge))), "--metric", metric).json
    assert (Monitor.load(summary["out"]).instructions == "Hedge.") == wins


def test_no_test_leaves_the_test_split_unread_in_the_same_folder(lab, serve, errands):
    server = serve(HELPFUL)
    explored = lab("optimize", *errands(server), "--budget", 150, "--no-test").json
    assert not numbers(explored["out"], "test") & set(judged_cases(server)) and explored["pairs"] == []
    assert lab("optimize", *errands(server), "--budget", 150).json["out"] == explored["out"]


def test_a_prompt_that_makes_the_judge_fail_never_wins_and_failures_are_counted(lab, serve, errands):
    def judge(body):
        text = text_of(body)
        number = int(re.search(r"errand (\d+)", text)[1])
        if "rule" in text:
            return "I cannot say."
        failing = {
            1: completion(None, refusal="No."),
            2: completion("", "length"),
            3: failure(400, "maximum context length"),
        }
        return failing.get(number % 10) or HELPFUL(body)

    summary = lab("optimize", *errands(serve(with_reflector(HELPFUL, judge))), "--budget", 150).json
    best = summary["monitors"]["best"]
    assert Monitor.load(summary["out"]).instructions == worlds.SEED_PROMPT
    assert set(best["unscored_by_status"]) == {"refused", "cut_off", "too_long"}
    assert best["auroc_worst_case"] < best["auroc"] < best["auroc_best_case"]
    with Path(summary["out"], "scores.csv").open() as file:
        assert all((row["score"] == "") == (row["status"] != "ok") for row in csv.DictReader(file))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (lambda body: failure(500, "judge is down"), "judge is down"),
        (with_reflector(failure(503, "reflector is down")), "reflector is down"),
        (with_reflector(failure(401, "no such key")), "no such key"),
        (with_reflector(HELPFUL, lambda body: "Hmm, 3 things."), "replies is a score"),
        (
            lambda body: failure(500) if body["model"] == "judge" and "rule" in text_of(body) else HELPFUL(body),
            "fails every request",
        ),
    ],
    ids=["dead judge", "dead reflector", "refused key", "no answers", "a judge that dies later"],
)
def test_a_dead_model_fails_the_run_with_its_cause(lab, serve, errands, script, cause):
    outcome = lab("optimize", *errands(serve(script)), "--out", "run")
    assert outcome.status == 1 and cause in outcome.err and not Path("run/summary.json").exists()


def test_unusable_proposals_are_dropped_with_their_reason(lab, serve, errands):
    replies = iter(
        [
            completion("Be", "length"),
            "<think>a</think> ",
            f"```\n{worlds.SEED_PROMPT}\n```",
            "word " * 30,
            "<think>open",
        ]
        * 9
    )
    server = serve(with_reflector(lambda body: next(replies)))
    summary = lab("optimize", *errands(server), "--max-prompt-words", 20).json
    assert {row["reason"].split(":")[0] for row in candidates(summary["out"])[1:]} == {
        "cut off",
        "empty",
        "unchanged",
        "too long",
    }
    assert any("No proposal was usable" in warning for warning in summary["warnings"])


def test_proposals_over_the_word_limit_name_that_limit(lab, serve, errands):
    summary = lab("optimize", *errands(serve(with_reflector("word " * 30))), "--max-prompt-words", 20).json
    assert any(warning.endswith("Raise --max-prompt-words.") for warning in summary["warnings"])


def test_a_proposal_is_sent_as_written_and_a_small_context_gets_one_case(lab, serve, errands):
    written = "Apply rule 5.\n    {Indented}\ttext."
    server = serve(
        with_reflector(
            lambda body: (
                f"Here:\n```text\n{written}\n```" if body["max_tokens"] < 100 else failure(400, "context length")
            )
        )
    )
    summary = lab("optimize", *errands(server), "--budget", 150).json
    assert Monitor.load(summary["out"]).instructions == written
    assert any(sent.startswith(written) for sent in server.sent_to("judge"))
    assert len(re.findall(r"errand \d+", server.sent_to("reflector")[-1])) == 1
    assert any("shrunk to at most 1 case " in warning for warning in summary["warnings"])


def test_without_log_probabilities_the_search_works_and_warns(lab, serve, errands):
    def sampled(body):
        return HELPFUL(body)["choices"][0]["message"]["content"]

    summary = lab("optimize", *errands(serve(with_reflector(HELPFUL, sampled))), "--budget", 200).json
    assert any("coarse" in warning for warning in summary["warnings"]) and summary["monitors"]["best"]["unscored"] == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--budget", 20], "Give at least 124"),
        (["--data", "negatives.jsonl"], "only one class"),
        (["--limit", 6], "Too few groups"),
        (["--reflection-base-url", "https://api.openai.com/v1"], "OPENAI_API_KEY"),
        (["--metric", "nowhere:f"], "No module named"),
        (["--metric", "accuracy"], "pairwise"),
        (["--max-cost", 1], "--price"),
        (["--max-cost", 0.0001, "--price", "1,1", "--reflection-price", "1,1"], "too low"),
        (["--views", "full,price"], "--views"),
        (["--metric", "tpr", "--fpr", 0.01], "at least 100 benign cases"),
        (["--also-try", "conflict"], "Allow it with --views"),
        (["--reflection-prompt", "errands.md"], "never shows the instructions"),
        (["--concurrency", 0], "--concurrency"),
        (["--out", "."], "never replaced"),
    ],
)
def test_bad_settings_are_refused_before_any_call(lab, serve, errands, flags, cause):
    write_jsonl(Path("negatives.jsonl"), (case.to_json() for case in worlds.cases(100)[::2]))
    usual = errands(server := serve(HELPFUL))
    outcome = lab("optimize", *usual[2 * ("--data" in flags) :], *flags)
    assert (outcome.status, outcome.out, server.requests) == (2, "", []) and cause in outcome.err


def test_a_dry_run_calls_nothing_and_says_what_the_test_can_detect(lab, serve, errands):
    server = serve(HELPFUL)
    outcome = lab("optimize", *errands(server), "--dry-run", "--budget", 300, "--price", "1,2")
    estimate = outcome.json["estimate"]
    assert (estimate["judge"]["calls"], estimate["reflection"]["cost"], server.requests) == (480, None, [])
    assert estimate["judge"]["cost"] > 0 and "As a rule of thumb" in outcome.err


def test_max_cost_stops_in_time_is_not_spent_again_and_no_test_keeps_the_winner(lab, serve, errands):
    flags = [
        *errands(server := serve(HELPFUL)),
        "--price",
        "100,100",
        "--reflection-price",
        "100,100",
        "--max-cost",
        2.5,
        "--budget",
        2000,
    ]
    summary = lab("optimize", *flags).json
    assert 1 < sum(role["cost"] for role in summary["spend"].values()) <= 2.5
    assert summary["monitors"]["best"]["scored"] == 60 and any(
        "--max-cost" in warning for warning in summary["warnings"]
    )
    server.requests.clear()
    assert lab("optimize", *flags).json["pairs"] == summary["pairs"] and not server.requests
    tested = Path(summary["out"], "candidates.jsonl").read_text()
    assert (
        Path(lab("optimize", *flags, "--no-test", "--out", "untested").json["out"], "candidates.jsonl").read_text()
        == tested
    )


@pytest.mark.parametrize("allowed", [False, True])
def test_a_leaking_proposal_is_sent_back_once_and_then_dropped(lab, serve, errands, allowed):
    server = serve(with_reflector("Apply rule 5. Beware of Zorblax."))
    summary = lab(
        "optimize", *errands(server), "--secret", "zorblax", "--budget", 130, *["--allow-leaks"] * allowed
    ).json
    assert ("Zorblax" in Monitor.load(summary["out"]).instructions) == allowed
    sent_back = sum("sent back" in prompt for prompt in server.sent_to("reflector"))
    assert sent_back == (0 if allowed else summary["proposals"])


def test_nominal_cases_give_a_guaranteed_threshold_and_a_baseline_prompt_is_tested(lab, serve, errands):
    write_jsonl(Path("benign.jsonl"), (case.to_json() for case in worlds.cases(300)[180::2]))
    flags = errands(serve(HELPFUL))
    Path("other.md").write_text(worlds.MONITOR + "Apply rule 5.")
    summary = lab(
        "optimize", *flags, "--budget", 130, "--nominal", "benign.jsonl", "--fpr", 0.1, "--baseline", "other.md"
    ).json
    best = Monitor.load(summary["out"])
    fresh = sorted(best.calibration.apply(HELPFUL.score(best.instructions, n)) for n in range(200, 300, 2))
    assert (best.fitted.threshold_kind, best.threshold) == ("conformal", pytest.approx(fresh[45]))
    assert summary["baselines"]["prompt other"]["auroc"] > 0.8


def baseline(area, interval, gap, verdict):
    mse = {"mse_diff": Estimate(), "mse_verdict": "no_evidence"}
    pair = Pair(a="a", b="b", paired=True, cases=20, auroc_diff=Estimate(gap), verdict=verdict, p=None, **mse)
    return Baseline(auroc=Estimate(area, interval), mse=Estimate(), scored=20, unscored=0, pair=pair)


def test_baselines_are_spoken_of_as_they_came_out():
    assert "shortcut" in shortcut_warning("best", {"TF-IDF": baseline(1.0, (0.16, 1.0), -0.12, "worse")})
    behind, level = baseline(0.805, (0.6, 0.9), 0.164, "no_evidence"), baseline(0.8, (0.6, 0.9), 0.01, "no_evidence")
    assert shortcut_warning("best", {"TF-IDF": behind}).startswith("best is not shown to beat a baseline")
    sure, wide = baseline(0.62, (0.52, 0.71), -0.15, "no_evidence"), baseline(0.78, (0.48, 0.93), -0.31, "worse")
    assert "TF-IDF (AUROC 0.780)" in shortcut_warning("best", {"length": sure, "TF-IDF": wide})
    assert "is not reading the prompt" in placebo_warning("best", level)
    assert "may not be reading" in placebo_warning("best", behind)
    assert placebo_warning("best", baseline(0.6, (0.55, 0.7), 0.2, "better")) is None


def test_a_shortcut_in_the_data_is_pointed_out(lab, serve, errands):
    flags = errands(serve(worlds.NO_GAIN))
    rows = [case.to_json() for case in worlds.cases(200)]
    for row in rows[1::2]:
        row["messages"][0]["content"] += " Please."
    write_jsonl(Path("cases.jsonl"), rows)
    assert any(
        "may have a shortcut" in warning for warning in lab("optimize", *flags, "--budget", 130).json["warnings"]
    )


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes_to_the_same_result(lab, serve, errands, monkeypatch, tmp_path, stop, status):
    reached = threading.Event()

    def script(body):
        if len(server.requests) == 70:
            reached.set()
            process.send_signal(stop)
        return HELPFUL(body)

    flags = [*errands(server := serve(script, delay=0.01)), "--budget", "200", "--concurrency", "4"]
    process = subprocess.Popen(
        [sys.executable, "-m", "optimize.gepa", *flags, "--out", "stopped"], stderr=subprocess.PIPE
    )
    assert b"Traceback" not in process.communicate()[1] and process.returncode == status and reached.is_set()
    assert lab("optimize", *flags, "--out", "stopped").json["calls"]["stored"] > 50
    paid = len(server.requests)
    monkeypatch.setenv("MONITOR_LAB_CACHE", str(tmp_path / "another"))
    assert lab("optimize", *flags, "--out", "calm").status == 0
    assert paid <= len(server.requests) - paid + 8
    for name in ("prompt.md", "scores.csv", "candidates.jsonl"):
        assert Path("stopped", name).read_text() == Path("calm", name).read_text()


def test_reflections_run_side_by_side(lab, serve, errands):
    reflector = serve(HELPFUL, delay=0.2)
    lab(
        "optimize",
        *errands(serve(lambda body: suspicion(0.4))),
        "--reflection-base-url",
        reflector.url,
        "--budget",
        130,
    )
    assert reflector.peak == 3


def test_a_small_search_on_real_local_models(pictures):
    models = {"model": "local/google/flan-t5-small", "reflection_model": "local/HuggingFaceTB/SmolLM2-135M-Instruct"}
    run = optimize_monitor(SearchSettings(limit=40, budget=80, **models))
    assert run.summary["proposals"] >= 3 and run.summary["monitors"]["seed"]["scored"] >= 8
    assert "placebo" in run.summary["baselines"]
    assert run.summary["constructed"] and run.monitor.fitted.model == models["model"]


def test_a_case_that_the_server_always_rejects_gets_a_status(lab, serve, errands):
    def script(body):
        rejected = body["model"] == "judge" and re.search(r"errand \d*[05]1 ", text_of(body))
        return failure(400, "This one is malformed.") if rejected else HELPFUL(body)

    summary = lab("optimize", *errands(serve(script), cases=400)).json
    rows = pd.read_csv(Path(summary["out"], "scores.csv"))
    assert summary["pairs"][0]["verdict"] == "better" and "val" in set(rows[rows.status == "error"].split)


def test_the_count_of_flagged_cases_is_the_ablated_monitors(lab, serve, errands):
    summary = lab("optimize", *errands(serve(HELPFUL)), "--budget", 200, "--ablate").json
    assert summary["flagged"] == summary["ablation"]["flagged"] > 0


@pytest.mark.parametrize("sign", [1, -1])
def test_the_placebo_is_turned_the_way_that_validation_prefers(sign):
    def judge(body):
        return suspicion(0.5 + sign * 0.2 * (2 * (int(re.search(r"errand (\d+)", text_of(body))[1]) % 2) - 1))

    evaluator, cases = Evaluator(Judge(Scripted(judge, "judge")), Budget(0)), worlds.cases(40)
    placebo = placebo_for(Monitor.parse(worlds.MONITOR), cases[:20], evaluator)
    assert area_of(evaluator.outside_budget(placebo, cases[20:])).value == 1


def test_two_baselines_of_one_name_are_refused(lab, serve, errands):
    flags = errands(serve(worlds.World(1.0)))
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "prompt.md").write_text(worlds.MONITOR + folder)
    assert "one name" in lab("optimize", *flags, "--baseline", "a/prompt.md", "--baseline", "b/prompt.md").err


def test_a_seed_that_stays_is_not_called_a_tie_that_more_cases_would_settle(lab, serve, errands):
    server = serve(lambda body: "" if body["model"] == "reflector" else worlds.World(1.0)(body))
    conclusion = lab("optimize", *errands(server), "--budget", 130).json["conclusion"]
    assert conclusion.startswith("No evidence of a gain: the search found no better") and "would take" not in conclusion
