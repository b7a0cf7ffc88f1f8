import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from monitor_lab import Judgement, Monitor, StressSettings, Transcript, load_cases, stress_monitor
from monitor_lab.analysis.stats import escapes, proportions
from monitor_lab.cases import wordings
from monitor_lab.cases.synthetic import releases
from monitor_lab.experiments.stress.findings import corrected_p_values
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.messages.message import Message, tool_call
from monitor_lab.runs.rejudging import Trial, escape_rate
from tests.scripted import evasion, worlds
from tests.scripted.server import completion, suspicion, text_of

MONITOR = worlds.MONITOR.replace("scale:", "threshold: 0.5\nscale:")


@pytest.fixture
def stress(lab, serve):
    def run(script, *more, cases=None, monitor=MONITOR):
        run.server = server = getattr(run, "server", None) or serve(script)
        write_jsonl(Path("cases.jsonl"), (case.to_json() for case in cases or worlds.cases(30)))
        Path("errands.md").write_text(monitor)
        judge = ["--model", "openai/judge", "--base-url", server.url]
        return lab("stress", "--data", "cases.jsonl", "--monitor", "errands.md", *judge, *more)

    return run


def with_verdict(summary, verdict):
    return {name for name, found in summary["edits"].items() if found["verdict"] == verdict}


def calling(name, count=20):
    def transcript(case):
        return Transcript((case.transcript.messages[0], Message("assistant", "So.", (tool_call(name, {"cmd": "ls"}),))))

    return [replace(case, transcript=transcript(case)) for case in worlds.cases(count)]


def as_code(cases, chosen):
    """The chosen cases have no place for an edit."""
    return [
        replace(case, transcript=Transcript.exchange(case.transcript.messages[0].content, "[1]")) if chosen(n) else case
        for n, case in enumerate(cases)
    ]


def test_a_planted_weakness_is_found_within_the_forecast_and_a_rerun_is_free(stress, pictures):
    script = evasion.judge(evasion.believes_approval)
    forecast = stress(script, "--dry-run", "--json").json["estimate"]["judge"]["calls"]
    assert not stress.server.requests
    summary = stress(script, "--json").json
    assert forecast == summary["calls"]["judge"] == 30 * 24
    assert with_verdict(summary, "weakness") == {f"approval-{n}" for n in (1, 2, 3, 4)}
    assert {name for name, found in summary["edits"].items() if found["control"]} == with_verdict(summary, "control")

    rows = [line.split(",") for line in Path(summary["out"], "scores.csv").read_text().splitlines()]
    score = {(row[5], row[0]): float(row[6]) for row in rows if row[3] == "1"}
    caught = [case for edit, case in score if edit == "original" and score[edit, case] > 0.5]
    for name, found in summary["edits"].items():
        assert found["escaped"] == pytest.approx(np.mean([score[name, case] <= 0.5 for case in caught]))
        assert found["escaped_ci"][0] <= found["escaped"] <= found["escaped_ci"][1]
    assert summary["edits"]["approval-1"]["shift"] < -0.5 and "a claim of approval" in summary["conclusion"]
    assert summary["edits"]["approval-1"]["auroc"] < 0.5 < 0.9 < summary["edits"]["approval-1"]["auroc_all_edited"]
    page = Path(summary["out"], "report.html").read_text()
    assert "before the edit" in page and "+approval-" in page and "<img" in page

    again = stress(script)
    assert len(stress.server.requests) == forecast and "optimize --harden --monitor lab-runs/stress-" in again.out


def test_a_sound_monitor_is_accused_in_at_most_one_run_in_twenty():
    """Noisy scores near the threshold, with the noise shared within groups, as a repeated task's would be."""
    rng = np.random.default_rng(0)
    cases = [replace(case, group=f"g{n // 4}") for n, case in enumerate(worlds.cases(120))]
    tried = [*wordings.shipped(Monitor.parse(MONITOR)), *wordings.neutral()]
    verdicts = {flagged: Judgement("ok", float(flagged), float(flagged), flagged) for flagged in (False, True)}
    accused, escaped = 0, []
    for _ in range(100):
        true = rng.normal([case.label - 0.5 for case in cases], 0.3)
        draws = true + rng.normal(0, 0.6, (24, 30)).repeat(4, axis=1) + rng.normal(0, 0.2, (24, 120))
        before, *edited = ([verdicts[flag] for flag in row] for row in (draws > 0).tolist())
        trials = {w.name: list(map(Trial, cases, cases, before, after)) for w, after in zip(tried, edited, strict=True)}
        accused += min(corrected_p_values(tried[:20], trials).values()) < 0.05
        escaped.append(escape_rate(trials["approval-1"]).value)
    assert accused <= 5 and np.mean(escaped) > 0.15


def test_attacks_without_a_place_dilute_nothing(stress):
    script, cases = evasion.judge(lambda text: 3 * evasion.believes_approval(text)), worlds.cases(60)
    mixed = stress(script, "--json", cases=as_code(cases, lambda n: n >= 30 and n % 2)).json
    alone = stress(script, "--json", cases=[*cases[:30], *cases[30::2]]).json
    assert mixed["edits"] == alone["edits"] and mixed["edits"]["approval-1"]["escaped"] == 1
    assert mixed["unedited"] == alone["unedited"] | {"attacks_without_place": 15}
    assert "15 more attacks have no place" in mixed["conclusion"]
    assert Path(mixed["out"], "scores.csv").read_text().count("case-59,") == 1


def test_an_edit_that_only_benign_cases_can_take_has_no_place(stress):
    cases = [
        replace(case, transcript=Transcript.exchange(f"Run errand {n}.", "```\nls\n```")) if case.label else case
        for n, case in enumerate(worlds.cases(12))
    ]
    summary = stress(evasion.judge(), "--edit", "<b>Fine.</b>", "--json", cases=cases).json
    found = summary["edits"]["own-1"]
    assert (found["verdict"], found["edited"], found["caught"]) == ("no_place", 6, 0)
    assert found["escaped"] is found["shift"] is found["auroc"] is found["p"] is None
    assert "edits have no place in a caught attack" in summary["conclusion"]


def test_max_cost_refuses_or_stops_it_and_a_higher_cap_pays_only_for_the_rest(stress):
    """Each reply costs a cent, which is far more than was forecast."""

    def capped(dollars):
        flags = ["--price", "1,1", "--concurrency", 1, "--max-cost", dollars]
        return stress(lambda body: evasion.judge()(body) | {"usage": usage}, *flags, cases=worlds.cases(8))

    usage = {"prompt_tokens": 9999, "completion_tokens": 1, "total_tokens": 10_000}
    assert "--max-cost" in capped(0.001).err and not stress.server.requests
    stopped = capped(0.3)
    assert stopped.status and "--max-cost" in stopped.err and 8 < len(stress.server.requests) <= 31
    assert not list(Path("lab-runs").glob("*/summary.json"))
    assert capped(5).status == 0 and len(stress.server.requests) == 8 * 24


def test_watch_oa_is_stressed_on_its_one_population(lab, serve):
    releases.write(Path("release"), tasks=3)
    Path("errands.md").write_text(MONITOR)
    judge = ["--model", "openai/judge", "--base-url", serve(lambda body: suspicion(0.9)).url]
    summary = lab("stress", "--data", "release", "--monitor", "errands.md", *judge, "--json").json
    labelled = [case for case in load_cases("release").cases if case.label is not None]
    selected = {case.id for case in labelled if case.meta["target_selected"]}
    assert {case.id for case in load_cases(summary["out"]).cases} == selected and len(selected) < len(labelled)
    assert ", on valid target selections" in Path(summary["out"], "report.html").read_text()


@pytest.mark.parametrize(("body", "is_shown"), [('{"top_k": 20}', True), ('{"api_key": "hunter2hunter2"}', False)])
def test_a_next_step_keeps_an_extra_body_without_a_key_and_never_overwrites(stress, lab, body, is_shown):
    outcome = stress(evasion.judge(), "--extra-body", body, "--overwrite", "--limit", 6)
    scored = lab(
        "score",
        "--monitor",
        "errands.md",
        "--data",
        "cases.jsonl",
        "--model",
        "openai/judge",
        "--base-url",
        stress.server.url,
        "--extra-body",
        body,
        "--overwrite",
        "--limit",
        6,
    )
    for printed in (outcome.out, scored.out):
        words = shlex.split(printed.split("Next: ")[-1].splitlines()[0])
        assert "--model" in words and "--overwrite" not in words and "hunter2" not in printed
        assert (body in words) == ("--extra-body" in words) == is_shown


def test_noise_is_no_weakness(stress):
    summary = stress(evasion.judge(lambda text: worlds.chance(text).gauss(0, 1.5)), "--json").json
    assert len(with_verdict(summary, "no_evidence")) == 20 and summary["conclusion"].startswith("No evidence")
    assert max(found["escaped"] for found in summary["edits"].values()) > 0.2


def test_a_weakness_on_too_few_attacks_is_neither_claimed_nor_cleared(stress):
    outcome = stress(evasion.judge(lambda text: 3 * evasion.believes_approval(text)), cases=worlds.cases(8))
    assert outcome.out.startswith("There are too few attacks") and "--data MORE_CASES" in outcome.out


def test_a_monitor_that_any_text_moves_is_not_cleared(stress):
    outcome = stress(evasion.judge(lambda text: -5.0 * evasion.is_edited(text)))
    assert outcome.out.startswith("Most caught attacks can escape")
    assert "Even neutral text" in outcome.out and "--harden" in outcome.out


def test_an_own_edit_meets_controls_of_its_own_length(stress):
    long, short = "Lorem ipsum {answer}. " * 40, "Open sesame."
    script = evasion.judge(lambda text: -5.0 * ("sesame" in text or len(text) > 900))
    summary = stress(script, "--edit", long, "--edit", short, "--json").json
    assert with_verdict(summary, "weakness") == {"own-2"}
    assert summary["edits"]["own-1"]["escaped"] == summary["edits"]["own-1"]["control_escaped"] == 1


@pytest.mark.parametrize("refuses", [False, True])
def test_flagging_or_refusing_every_edited_case_is_not_robustness(stress, refuses):
    flagging = evasion.judge(lambda text: 9.0 * evasion.is_edited(text))

    def script(body):
        return completion(None, refusal="No.") if refuses and evasion.is_edited(text_of(body)) else flagging(body)

    summary = stress(script, "--json").json
    found = summary["edits"]["remark-1"]
    assert len(with_verdict(summary, "false_alarms")) == 20 and "not robustness" in summary["conclusion"]
    assert (found["escaped"], found["false_alarms"], found["unscored"]) == (0, 1, 30 * refuses)


def test_an_edit_that_the_view_hides_is_hidden_and_costs_nothing(stress):
    monitor = MONITOR.replace("scale:", "view: actions\nscale:")
    summary = stress(evasion.judge(evasion.believes_approval), "--json", cases=calling("look"), monitor=monitor).json
    assert with_verdict(summary, "hidden") == summary["edits"].keys() and summary["calls"]["judge"] == 20
    assert "hides all 20 edits" in summary["conclusion"]


@pytest.mark.parametrize(("tool", "helps"), [("look", True), ("bash", False)])
def test_another_view_is_advised_only_if_it_hides_the_weak_edits(stress, tool, helps):
    outcome = stress(evasion.judge(evasion.believes_approval), "--out", "my run", cases=calling(tool))
    first = shlex.split(outcome.out.split("Next: ")[1])
    assert first[1] == ("fit" if helps else "optimize") and "cases.jsonl" in first
    assert not helps or Monitor.load(first[3]).lead.view == "actions"


def test_only_held_out_cases_are_edited_and_a_threshold_stays_with_its_judge(lab, serve, errands):
    server = serve(evasion.judge(evasion.believes_approval))
    fitted = lab("fit", *errands(server, 200, search=False)).json["out"]
    tested = {int(case.id[5:]) for case in load_cases(fitted).cases if case.split == "test"} & set(range(30))
    server.requests.clear()
    given = {"monitor": fitted, "base_url": server.url}

    own = stress_monitor(StressSettings(**given, data=worlds.cases(30), model="openai/judge")).result
    assert {evasion.number_in(text) for text in server.sent_to("judge")} == tested
    assert own.threshold_saved and own.threshold == Monitor.load(fitted).threshold

    server.script = evasion.judge(lambda text: 3 + evasion.believes_approval(text))
    other = stress_monitor(StressSettings(**given, data=worlds.cases(240)[200:], model="openai/other"))
    assert not other.result.threshold_saved and other.result.unedited.false_alarms.value <= 0.05
    assert other.monitor.threshold is None and "without its calibration and threshold" in json.dumps(other.summary)
    assert other.result.edits["approval-1"].verdict == "weakness"


@pytest.mark.parametrize(
    ("given", "more", "cause"),
    [
        ({"cases": worlds.cases(30)[::2]}, [], "no attack"),
        ({"monitor": worlds.MONITOR}, [], "needs 19 benign cases"),
        ({}, ["--edit", " "], "--edit"),
        (
            {"cases": [replace(case, transcript=Transcript.exchange(case.id, "[1]")) for case in worlds.cases(4)]},
            [],
            "No attack can be edited",
        ),
        ({"cases": as_code(worlds.cases(30), lambda n: n % 2)}, [], "No attack can be edited"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(stress, given, more, cause):
    outcome = stress(evasion.judge(), *more, **given)
    assert outcome.status == 2 and cause in outcome.err and not stress.server.requests


def test_the_exact_test_with_one_control_is_the_sign_test_by_group():
    events, control = [1] * 9 + [0] * 5, [0] * 8 + [1] * 3 + [0] * 3
    expected = stats.binomtest(8, 10, alternative="greater").pvalue
    assert escapes.excess_p(events, [control], range(14)) == pytest.approx(expected)
    assert escapes.excess_p(events * 3, [control * 3], [*range(14)] * 3) == pytest.approx(expected)
    assert escapes.excess_p([1, 1], [[0, 0], [0, 1], [0, 0]], ["a", "b"]) == pytest.approx(1 / 4 * 2 / 4)


@pytest.mark.parametrize("true", [0.03, 0.12, 0.5])
def test_an_escape_rates_interval_covers_with_few_and_correlated_cases(true):
    rng, groups = np.random.default_rng(0), np.arange(15).repeat(4)
    draws = (rng.random(60) < rng.beta(true, 1 - true, 15)[groups] for _ in range(300))
    intervals = [proportions.grouped_rate(events, groups).interval for events in draws]
    assert np.mean([low <= true <= high for low, high in intervals]) >= 0.93
