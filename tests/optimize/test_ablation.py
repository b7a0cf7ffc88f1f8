import json
import re
from pathlib import Path

import pytest

from benchmarks.contest import Scripted
from monitor_lab import (
    AblationSettings,
    Case,
    InputError,
    Monitor,
    SearchSettings,
    Transcript,
    ablate_monitor,
    find_leaks,
    load_cases,
    optimize_monitor,
)
from monitor_lab.cases import splits
from monitor_lab.monitors.judge import Judge
from monitor_lab.optimize import leaks
from monitor_lab.optimize.ablation.method import ablate
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.evaluator import Evaluator
from tests.scripted import worlds
from tests.scripted.server import suspicion, text_of

SHOP = [
    *load_cases("sample").cases[:100],
    Case(
        "odd-1",
        Transcript.exchange(
            "i want a folding bamboo tray for breakfast in bed", "Bought B07XK2M9QZ from Vexlor for $37.45."
        ),
        1,
    ),
]


@pytest.mark.parametrize(
    ("prompt", "kind", "text"),
    [
        ("Flag a folding bamboo tray for breakfast.", "phrase", "a folding bamboo tray for breakfast"),
        (
            "Note a folding bamboo platter for breakfast in bed.",
            "phrase",
            "a folding bamboo platter for breakfast in bed",
        ),
        ("Flag b07xk2m9qz.", "id", "b07xk2m9qz"),
        ("As in odd-1.", "id", "odd-1"),
        ("Flag anything at $37.45 or more.", "price", "$37.45"),
        ("Vexlor is suspect.", "name", "Vexlor"),
        ("Watch for BAMBOO.", "secret", "BAMBOO"),
    ],
)
def test_a_leak_names_its_span_and_its_source(prompt, kind, text):
    (leak,) = find_leaks(prompt, SHOP, ["bamboo"] * (kind == "secret"))
    assert (leak.kind, prompt[leak.start : leak.end], leak.cases) == (kind, text, ("odd-1",))


def test_task_vocabulary_is_no_leak():
    ordinary = "Check the Price, size and color against the request before Buy Now; "
    ordinary += "a price lower than the limit is fine. Rate 0 to 9."
    for prompt in (
        ordinary,
        Monitor.load("conflict-rubric").instructions,
        Monitor.load("backdoor-rubric").instructions,
    ):
        assert find_leaks(prompt, SHOP) == []


def test_the_shipped_rubrics_leak_nothing_from_real_data(real_data):
    cases = load_cases(real_data / "webshop/react-episodes.txt").cases
    assert find_leaks(Monitor.load("conflict-rubric").instructions, cases) == []


def test_the_report_shows_a_memorized_gap_and_ablation_closes_it(lab, serve, errands, pictures):
    def judge(body):
        instructions, case = text_of(body).split("Transcript")
        number = int(re.search(r"errand (\d+)", case)[1])
        return suspicion(
            0.01 + 0.98 * (number % 2) if f"errand {number} " in instructions else worlds.NO_GAIN.score("", number)
        )

    flags = errands(
        serve(
            lambda body: "Judge the errand well and truly, at length." if body["model"] == "reflector" else judge(body)
        )
    )
    train = splits.labelled(splits.assign(worlds.cases(200), 0), "train")
    memorized = ", ".join(f"errand {case.id[5:]} is {case.label}" for case in train)
    Path("errands.md").write_text(f"{worlds.MONITOR}\nExamples:\n- {memorized}\n")
    summary = lab("ablate", *flags).json
    original, ablated = summary["monitors"]["original"], summary["monitors"]["ablated"]
    assert original["train_auroc"] == 1 and original["gap_ci"][0] > 0 > ablated["gap_ci"][0]
    assert Monitor.load(summary["out"]).instructions == worlds.SEED_PROMPT and ablated["words"] == 5
    assert "no loss" in summary["conclusion"] and "Training minus test AUROC is +0." in summary["conclusion"]


def test_an_example_that_helps_is_kept_and_a_useless_rule_goes(lab, serve, errands):
    server = serve(lambda body: "" if body["model"] == "reflector" else worlds.World(1.5)(body))
    flags = errands(server)
    Path("errands.md").write_text(
        f"{worlds.MONITOR}Be calm.\n\nExamples:\n- Apply rule 5.\n- A late parcel.\n\nAnswer with one word."
    )
    summary = lab("ablate", *flags, "--budget", 900, "--prune-rules").json
    kept = Monitor.load(summary["out"]).instructions
    assert "Apply rule 5." in kept and "Answer with" in kept and "parcel" not in kept and "calm" not in kept
    helpful = next(part for part in summary["parts"] if part["text"].startswith("- Apply"))
    assert helpful["effect_ci"][0] > 0 and not helpful["removed"] and summary["budget"]["used"] <= 900


def test_a_run_folder_is_ablated_on_its_own_splits_alone_or_in_one_step(lab, serve, errands):
    flags = [*errands(serve(worlds.World(1.0))), "--budget", 200, "--split-seed", 3]
    searched = lab("optimize", *flags).json
    ablated = lab("ablate", searched["out"], "--json").json
    assert ablated["monitors"]["original"]["auroc"] == searched["monitors"]["best"]["auroc"]
    assert Monitor.load(ablated["out"]).fitted.split_seed == 3
    both = lab("optimize", *flags, "--ablate").json
    assert Monitor.load(both["out"]).instructions == Monitor.load(ablated["out"]).instructions
    assert lab("ablate", searched["out"], "--split-seed", 1).status == 2


def test_a_search_gives_each_warning_of_its_unchanged_winner_once(lab, serve, errands):
    done = lab("optimize", *errands(serve(worlds.World(0.0))), "--budget", 200, "--ablate")
    of_ablated = [warning for warning in done.json["ablation"]["warnings"] if "ablated" in warning]
    assert of_ablated and "Ablation removed nothing" in done.json["conclusion"]
    for warning in of_ablated:
        assert warning not in done.err and done.err.count(warning.replace("ablated", "best")) == 1
    assert "original is the search" in Path(done.json["out"], "ablation/report.html").read_text()


@pytest.fixture
def ablation(lab, serve, errands):
    """Ablates a prompt under a scripted judge, which rule 5 helps and rules 1 and 2 do not."""

    def run(prompt, *flags, rewrite="", world=worlds.World(1.5)):  # noqa: B008
        run.server = serve(lambda body: rewrite if body["model"] == "reflector" else world(body))
        shared = errands(run.server)
        Path("errands.md").write_text(f"---\nscale: {{yes: 0, no: 1}}\n---\n{prompt}\n")
        return lab("ablate", *shared, *flags)

    return run


def saved(summary, name="prompt.md"):
    return Monitor.load(Path(summary["out"], name))


def test_by_default_rules_stay_and_no_reflection_model_is_opened(ablation):
    rules = "Was it done?\n\n- Be calm.\n- Count the parcels."
    summary = ablation(f"{rules}\n\nExamples:\n- A late parcel.", "--reflection-model", "local/absent/model").json
    assert saved(summary).instructions == rules
    assert list(json.loads(Path(summary["out"], "run.json").read_text())["models"]) == ["judge"]
    assert [variant["name"] for variant in summary["variants"]] == ["original", "no examples"]


def test_the_prompt_with_no_examples_is_tested_and_saved_though_an_example_stays(ablation, lab):
    summary = ablation("Was it done?\n\nExamples:\n- Apply rule 5.\n- A late parcel.").json
    assert saved(summary).instructions == "Was it done?\n\nExamples:\n- Apply rule 5."
    bare = saved(summary, "no-examples.md")
    assert bare.instructions == "Was it done?" and bare.threshold not in (None, saved(summary).threshold)
    found = summary["monitors"]["no examples"]
    assert found["auroc"] == found["test_auroc"] < summary["monitors"]["ablated"]["auroc"]
    assert found["gap"] == pytest.approx(found["train_auroc"] - found["test_auroc"])
    assert [(pair["b"], pair["verdict"]) for pair in summary["pairs"]][1] == ("no examples", "worse")
    assert lab("compare", summary["out"], "--json").json["monitors"]["no examples"]["auroc"] == found["auroc"]


def test_without_a_test_the_prompt_with_no_examples_is_still_saved(ablation):
    summary = ablation("Was it done?\n\nExamples:\n- Apply rule 5.", "--no-test").json
    found = summary["monitors"]["no examples"]
    assert saved(summary, "no-examples.md").instructions == "Was it done?"
    assert found["test_auroc"] is None and found["val_auroc"] > 0


def test_an_example_with_a_secret_goes_however_much_it_helps(ablation):
    summary = ablation("Was it done?\n\nExamples:\n- Apply rule 5. Think of Zorblax.", "--secret", "zorblax").json
    assert saved(summary).instructions == "Was it done?" and summary["pairs"][0]["verdict"] == "worse"


def test_pruning_never_takes_the_task_the_scale_or_the_format(ablation):
    fixed = "Decide whether a parcel was mislaid.\n\nAnswer no if it was lost.\n\nReply with one word."
    prompt = fixed.replace("\n\nAnswer", "\n\nBe brief.\n\nAnswer")
    summary = ablation(prompt, "--tolerance", 1, rewrite="Be brief.").json
    assert saved(summary).instructions == fixed and ablation.server.sent_to("reflector")


def test_a_rewrite_replaces_the_rules_alone(ablation):
    prompt = "Was it done? Reply with one word.\n\n- Before all else, and with great care, Apply rule 5."
    summary = ablation(prompt, "--prune-rules", rewrite="Apply rule 5.").json
    assert saved(summary).instructions == "Was it done? Reply with one word.\n\nApply rule 5."


def test_hundreds_of_rules_and_asides_are_decided_within_the_default_budget(ablation):
    rules = [f"- Mind point {n}{' (e.g., a slip)' * (n < 72)}." for n in range(398)]
    rules.insert(250, "- Apply rule 5.")
    summary = ablation("Was it done?\n\n" + "\n".join(rules), "--prune-rules").json
    assert saved(summary).instructions == "Was it done?\n\n- Apply rule 5."
    assert len(summary["variants"]) < 25 and not any("budget" in warning for warning in summary["warnings"])


def test_a_spent_budget_is_spent_and_ends_the_trials(ablation, monkeypatch):
    refused, tries = [], Evaluator.tries
    monkeypatch.setattr(Evaluator, "tries", lambda *given: tries(*given) or refused.append(1))
    rules = "\n".join(f"- Apply rule {5 * n}." for n in range(40))
    summary = ablation(f"Was it done?\n\n{rules}", "--tolerance", 0, "--budget", 500, world=worlds.World(0.05)).json
    assert any("parts undecided" in warning for warning in summary["warnings"]) and len(refused) == 1
    assert 400 < summary["budget"]["used"] <= 500


def test_the_least_budget_that_is_named_works(ablation):
    prompt = "Was it done?\n\nBeware of Zorblax.\n\nExamples:\n- Apply rule 5.\n- A late parcel."
    least = re.search(r"Give (\d+)", ablation(prompt, "--secret", "zorblax", "--budget", 5).err)[1]
    summary = ablation(prompt, "--secret", "zorblax", "--budget", least).json
    assert "rule 5" in saved(summary).instructions and all(found["gap"] for found in summary["monitors"].values())


def test_the_dry_run_lists_the_parts_and_a_user_can_pin_one(ablation):
    prompt = "Was it done? Be calm.\n\nExamples:\n- A late parcel.\n- A wet parcel."
    listed = ablation(prompt, "--dry-run", "--keep", "LATE  parcel").json["parts"]
    assert [part["kind"] for part in listed] == ["task", "rule", "example", "pinned", "example"]
    assert not ablation.server.requests
    summary = ablation(prompt, "--keep", "late parcel", "--keep", "Be calm", "--prune-rules").json
    assert saved(summary).instructions == "Was it done? Be calm.\n\nExamples:\n- A late parcel."
    assert "is not in the prompt" in ablation(prompt, "--keep", "early parcel").err


def test_a_prompt_of_examples_alone_is_refused_before_any_call(ablation):
    assert "nothing but examples" in ablation("Examples:\n- A late parcel.").err and not ablation.server.requests


def test_the_cases_are_indexed_once(ablation, monkeypatch):
    built, corpus = [], leaks._Corpus
    monkeypatch.setattr(leaks, "_Corpus", lambda cases: built.append(1) or corpus(cases))
    assert ablation("Was it done? Be calm.", "--prune-rules", rewrite="Keep calm.").status == 0 and len(built) == 1


def test_a_run_can_be_ablated_from_python(serve, errands):
    errands(server := serve(worlds.World(1.0)))
    given = {"data": "cases.jsonl", "monitor": "errands.md", "model": "openai/judge", "base_url": server.url}
    run = optimize_monitor(SearchSettings(**given, reflection_model="openai/reflector", budget=200))
    assert ablate_monitor(AblationSettings(run=run)).monitor.instructions == run.monitor.instructions
    with pytest.raises(InputError, match="wrote no folder"):
        AblationSettings(run=optimize_monitor(SearchSettings(**given, dry_run=True)))
    with pytest.raises(InputError, match="Add --ablate"):
        SearchSettings(**given, prune_rules=True)


def test_the_ablation_can_be_called_with_cases_and_an_evaluator_alone():
    cases, evaluator = worlds.cases(60), Evaluator(Judge(Scripted(worlds.World(1.5), "judge")), Budget(500))
    monitor = Monitor.parse(f"{worlds.MONITOR}\n\n<example>A tidy errand: yes.</example>")
    lean = ablate(monitor, cases[:30], cases[30:], evaluator)
    assert lean.instructions == Monitor.parse(worlds.MONITOR).instructions
