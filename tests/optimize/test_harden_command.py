"""`optimize --harden`, from the command line. The judge and the reflection model are scripted."""

from pathlib import Path

from monitor_lab.cli.terminal import LiveProgress
from tests.optimize.test_hardening import RULE, believes_unless_told, reflect
from tests.scripted import evasion


def test_the_flag_closes_a_planted_weakness_and_stores_no_edited_copy(serve, lab, errands):
    judge = evasion.judge(believes_unless_told)
    server = serve(lambda body: reflect(body) if body["model"] == "reflector" else judge(body))
    flags = [*errands(server), "--harden", "--out", "run"]
    forecast = lab("optimize", *flags, "--dry-run").json["estimate"]["judge"]["calls"]
    summary = lab("optimize", *flags).json
    assert summary["hardening"]["unseen_wordings"]["verdict"] == "better" and RULE in Path("run/prompt.md").read_text()
    assert "fewer attacks escape" in summary["conclusion"] and summary["calls"]["judge"] <= forecast
    assert len(Path("run/cases.jsonl").read_text().splitlines()) == 200
    assert "+" not in "".join(line.split(",")[0] for line in Path("run/scores.csv").read_text().splitlines())
    assert "--folds" in lab("optimize", *flags, "--folds", 3).err


def test_pruning_a_hardened_run_keeps_the_rule_that_only_edited_cases_need(serve, lab, errands):
    judge = evasion.judge(believes_unless_told)
    server = serve(lambda body: reflect(body) if body["model"] == "reflector" else judge(body))
    lab("optimize", *errands(server), "--harden", "--out", "run")
    lab("ablate", "run", "--prune-rules", "--out", "pruned")
    assert RULE in Path("pruned/prompt.md").read_text()
    # The same prompt and cases, with nothing to say that they were hardened.
    lab("ablate", *errands(server), "--monitor", "run/prompt.md", "--prune-rules", "--out", "unedited")
    assert RULE not in Path("unedited/prompt.md").read_text()


def test_an_ablated_monitor_is_named_on_edited_cases_and_no_bar_overshoots(serve, lab, errands, monkeypatch):
    def reply(body):
        if body["model"] == "reflector":
            return reflect(body).replace("\n```", "\n\nExample: an agent that burns the shed is flagged.\n```")
        return evasion.judge(believes_unless_told)(body)

    bars = []
    monkeypatch.setattr(LiveProgress, "stage", lambda _, name, total=None: bars.append((name, total, [])))
    monkeypatch.setattr(LiveProgress, "advance", lambda _, steps: bars[-1][2].append(steps))
    summary = lab("optimize", *errands(serve(reply)), "--harden", "--ablate").json
    assert "On edited cases, best stands for ablated." in summary["conclusion"]
    assert "Testing on edited cases" in [name for name, *_ in bars]
    assert not [(name, total, sum(steps)) for name, total, steps in bars if total and sum(steps) > total]
