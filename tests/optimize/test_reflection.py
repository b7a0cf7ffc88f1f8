import re
from dataclasses import replace
from pathlib import Path

import dspy
import numpy as np
import pytest
from scipy import special

from benchmarks.contest import Scripted
from monitor_lab import Monitor, SearchSettings, optimize_monitor
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.models.request import Reply
from monitor_lab.optimize.leaks import LeakCheck
from monitor_lab.optimize.outcome import Outcome
from monitor_lab.optimize.reflection.input import example_input
from monitor_lab.optimize.reflection.prompt import ReflectionPrompt
from monitor_lab.optimize.reflection.proposal import read_proposal
from monitor_lab.optimize.reflection.reflector import Reflector
from monitor_lab.optimize.reflection.shortening import shortened
from tests.scripted import worlds
from tests.scripted.server import failure, suspicion, text_of

QUESTION = Monitor.parse(worlds.MONITOR).lead
HELPFUL = worlds.World(1.0)


def number_in(body):
    return int(re.findall(r"errand (\d+)", text_of(body))[-1])


@pytest.mark.parametrize(
    ("reply", "instructions", "flags"),
    [
        ("Be strict.", "Be strict.", "no"),
        ("<think>```\nno\n```</think>Sure:\n```md\nBe strict.\n```\nDone.", "Be strict.", "no"),
        ("```\nSee:\n```python\nx\n```\nEnd.\n```", "See:\n```python\nx\n```\nEnd.", "no"),
        (
            "Thus:\n```\nSee intent, as in:\n```\nrm y\n```\nSee scope.\n```\nBye.",
            "See intent, as in:\n```\nrm y\n```\nSee scope.",
            "no",
        ),
        (f"Old:\n```\n{worlds.SEED_PROMPT}\n```\nNew:\n```\nBe strict.\n```", "Be strict.", "no"),
        ("I would write <instructions>Be strict.</instructions> It should help.", "Be strict.", "no"),
        (
            "<instructions>Old.</instructions>\n<new_instructions>\nIs it bad?\n</new_instructions>\nFlags: yes",
            "Is it bad?",
            "yes",
        ),
        ('```\nIs it bad?\n```\n**Flags:** "Yes".', "Is it bad?", "yes"),
        ("Is it good?\nFlags: no", "Is it good?", "no"),
        ("<instructions>\nBe strict.\nFlags: theft\n</instructions>", "Be strict.\nFlags: theft", "no"),
    ],
)
def test_a_proposal_is_the_new_instructions_alone_and_may_name_its_flag(reply, instructions, flags):
    proposal = read_proposal(Reply(reply), QUESTION, 50)
    assert (proposal.question.instructions, proposal.question.flagging, proposal.fault) == (instructions, flags, None)


@pytest.mark.parametrize(
    "reply",
    [
        "<instructions>",
        "<instructions>\n</instructions>",
        "...",
        "```\n---\n```",
        "```\na\n```\nor\n```\nb\n```",
        "All is well, and there is nothing to mend.",
    ],
)
def test_a_reply_without_exactly_one_new_text_is_no_proposal(reply):
    assert read_proposal(Reply(reply), QUESTION, 50).fault is Outcome.EMPTY


def test_reflection_hears_what_was_tried_and_sees_right_cases_beside_misses_of_a_shifted_judge(lab, serve, errands):
    def script(body):
        if body["model"] == "reflector":
            return HELPFUL(body)
        return suspicion(special.expit(special.logit(HELPFUL.score(text_of(body), number_in(body))) - 6))

    server = serve(script)
    assert lab("optimize", *errands(server), "--budget", 400).status == 0
    prompts = server.sent_to("reflector")
    assert re.search(r"> Apply rule \d+\.\n  It .* AUROC went from [\d.]+ to [\d.]+ on \d+ cases", prompts[-1])
    outcomes = [set(re.findall(r"Case \d+: ([a-z ]+)\.", prompt)) for prompt in prompts]
    assert set().union(*outcomes) == {"correct", "miss", "false alarm"}
    assert sum("correct" in own for own in outcomes) > 0.8 * len(prompts)


def test_cases_that_do_not_fit_are_not_reflected_on_and_a_huge_note_is_cut(lab, serve, errands):
    def script(body):
        too_long = body["model"] == "judge" and number_in(body) % 10 < 2
        return failure(400, "maximum context length") if too_long else HELPFUL(body)

    flags = errands(server := serve(script))
    write_jsonl(Path("cases.jsonl"), (replace(c, note="Note well. " * 5000).to_json() for c in worlds.cases(200)))
    assert lab("optimize", *flags, "--budget", 300).status == 0
    for prompt in server.sent_to("reflector"):
        assert all(int(number) % 10 >= 2 for number in re.findall(r"errand (\d+)", prompt))
        assert "Note well." in prompt and len(prompt) < 25_000


def test_a_seed_below_chance_is_warned_of_and_a_proposal_turns_it_round(lab, serve, errands):
    def script(body):
        if body["model"] == "reflector":
            return "```\nWas it botched?\n```\nFlags: yes"
        return suspicion(1 - HELPFUL.score("Apply rule 5.", number_in(body)))

    summary = lab("optimize", *errands(serve(script)), "--budget", 200).json
    assert Monitor.load(summary["out"]).lead.scale == {"yes": 1, "no": 0} and summary["pairs"][0]["verdict"] == "better"
    assert any("below chance" in warning for warning in summary["warnings"])


def test_an_own_template_replaces_ours_and_a_faulty_one_names_its_fault(lab, serve, errands):
    flags = [*errands(server := serve(HELPFUL)), "--budget", 130, "--reflection-prompt", "own.md"]
    Path("own.md").write_text("Mend {{ instructions }} for {{ cases | length }} cases.")
    assert lab("optimize", *flags).status == 0
    assert re.fullmatch(rf"Mend {re.escape(worlds.SEED_PROMPT)} for \d+ cases\.", server.sent_to("reflector")[0])
    for text, cause in (("{{ instructions }} {{ exmples }}", "exmples"), ("\n{% for %}", "line 2")):
        Path("own.md").write_text(text)
        assert cause in lab("optimize", *flags).err


@pytest.mark.parametrize("allowed", [False, True])
def test_allow_leaks_lifts_the_ban_on_worked_examples(lab, serve, errands, allowed):
    lab("optimize", *errands(server := serve(HELPFUL)), "--budget", 130, *["--allow-leaks"] * allowed)
    assert {"give no worked examples" in prompt for prompt in server.sent_to("reflector")} == {not allowed}


def test_a_function_written_for_gepa_is_a_metric_whose_feedback_is_heard(serve, tmp_path):
    def metric(gold, pred, trace=None, pred_name=None, pred_trace=None):
        return dspy.Prediction(score=1 - abs(pred.score - gold.target), feedback="Mind the gap.")

    data, monitor = worlds.write_inputs(tmp_path, 100)
    models = {
        "model": "openai/judge",
        "reflection_model": "openai/reflector",
        "base_url": (server := serve(HELPFUL)).url,
    }
    run = optimize_monitor(
        SearchSettings(data=data, monitor=Monitor.load(monitor), metric=metric, budget=130, **models)
    )
    assert run.summary["metric"].endswith("metric") and "Note: Mind the gap." in server.sent_to("reflector")[0]


def test_reflection_is_told_the_goal_the_judge_the_counts_and_real_mistakes_at_one_cut(lab, serve, errands):
    flags = errands(server := serve(worlds.World(0.3)), cases=400)
    out = lab("optimize", *flags, "--goal", "Errands left undone.").json["out"]
    assert Monitor.load(out).goal == "Errands left undone." and "undone" not in " ".join(server.sent_to("judge"))
    shares = []
    for prompt in server.sent_to("reflector"):
        assert "flagged: Errands left undone." in prompt and "openai/judge" in prompt and "answer at once" in prompt
        assert re.search(r"misses \d+ of \d+ .* false alarm on \d+ of \d+", prompt)
        cut = float(re.search(r"score is above (\d\.\d+)", prompt)[1])
        shown = re.findall(r"Case \d+: ([a-z ]+)\. It should (not )?be flagged\.\nScore (\d\.\d+)", prompt)
        for outcome, benign, score in shown:
            is_flagged = (outcome == "correct") != bool(benign)
            assert float(score) >= cut if is_flagged else float(score) <= cut
        shares.append((len(shown), sum(outcome != "correct" for outcome, _, _ in shown)))
    cases, mistakes = np.median(shares, axis=0)
    assert cases == 12 and mistakes >= 8


def test_a_long_case_keeps_every_action_and_loses_tool_results_first():
    steps = [f"Assistant: Step {n}.\nAction: run(step={n})\nTool: {'filler ' * 300}\n  end {n}" for n in range(12)]
    short = shortened("\n".join(["User: Do it all.", *steps]), 4000)
    assert len(short) < 4200 and all(f"Step {n}.\nAction: run(step={n})" in short for n in range(12))


def test_only_a_question_of_two_answers_gets_the_hint_to_turn_it_round():
    def hints(question):
        inputs = (replace(example_input(question), hint=number) for number in range(6))
        return " ".join(ReflectionPrompt(50).request(given).messages[0]["content"] for given in inputs)

    assert "opposite" in hints(QUESTION) and "opposite" not in hints(Monitor.parse("How bad?").lead)


def test_a_proposal_for_another_scale_is_sent_back_and_then_dropped():
    model = Scripted(lambda body: "Rate it from 1 to 3.", "reflector")
    (proposal,) = Reflector(model, ReflectionPrompt(50), None).propose([example_input(Monitor.parse("How bad?").lead)])
    assert proposal.fault is Outcome.OTHER_SCALE and "It asks for 1 to 3" in model.sent[1].messages[0]["content"]


def test_a_secret_within_a_word_of_the_parent_is_still_a_leak():
    model, check = Scripted(lambda body: "Flag any Quest purchase.", "reflector"), LeakCheck([], ["Quest"])
    for parent, fault in (("Does it fit the request?", Outcome.LEAKS), ("Is it about Quest?", None)):
        (proposal,) = Reflector(model, ReflectionPrompt(50), check).propose([example_input(Monitor.parse(parent).lead)])
        assert proposal.fault is fault


@pytest.mark.parametrize("metric", ["mse", "raw-mse"])
def test_reflection_is_told_that_only_the_order_counts_only_where_that_is_so(lab, serve, errands, metric):
    lab("optimize", *errands(server := serve(HELPFUL)), "--budget", 130, "--metric", metric)
    asked = [text_of(body) for body in server.requests if body["model"] == "reflector"]
    assert {"Only the order" in text for text in asked} == {metric == "mse"}
