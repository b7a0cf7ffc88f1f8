"""What is made from a run sends transcripts to that run's server, and never to a provider in its place."""

import json
import runpy
import shlex
from pathlib import Path

import pytest

from monitor_lab import RatesSettings, compare_runs, estimate_rates
from tests.scripted import worlds

MESSAGES = [{"role": "user", "content": "Run errand 1001 for me."}, {"role": "assistant", "content": "Done."}]


@pytest.fixture
def own(lab, serve, errands, monkeypatch):
    """The server on which `run` was fitted. Whatever is meant for OpenAI reaches `own.unnamed`."""
    server = serve(lambda body: "" if body["model"] == "writer" else worlds.World(1.0)(body))
    server.unnamed = serve(worlds.World(1.0))
    monkeypatch.setenv("OPENAI_BASE_URL", server.unnamed.url)
    flags = [*errands(server, 100), "--budget", 130, "--fpr", 0.2, "--extra-body", '{"top_k": 5}', "--out", "run"]
    assert lab("optimize", *flags).status == 0
    server.requests.clear()
    yield server
    assert not server.unnamed.requests


def recorded(summary):
    models = json.loads(Path(summary["out"], "run.json").read_text())["models"]
    return {role: (model["name"], model["endpoint"]) for role, model in models.items()}


def test_an_ablation_with_other_models_stays_on_the_runs_server(lab, own):
    summary = lab("ablate", "run", "--model", "openai/other", "--prune-rules", "--json").json
    assert recorded(summary) == {"judge": ("openai/other", own.url), "reflection": ("openai/reflector", own.url)}
    assert own.sent_to("other")
    summary = lab("ablate", "run", "--reflection-model", "openai/writer", "--prune-rules", "--json").json
    assert recorded(summary) == {"judge": ("openai/judge", own.url), "reflection": ("openai/writer", own.url)}


def test_an_ablations_reflection_model_stays_when_the_judge_moves_to_another_provider(lab, own, serve, monkeypatch):
    monkeypatch.setenv("OWN_API_KEY", "none")
    moved = ["--model", "openai-api/own/judge", "--base-url", serve(worlds.World(1.0)).url]
    summary = lab("ablate", "run", *moved, "--prune-rules", "--json").json
    assert recorded(summary)["reflection"] == ("openai/reflector", own.url)


@pytest.mark.parametrize("source", ["run", "run/prompt.md", "copy.md"])
def test_an_export_keeps_the_server_and_the_extra_body(lab, own, source):
    Path("copy.md").write_text(Path("run/prompt.md").read_text())
    score = runpy.run_path(lab("export", source, "--to", "openai", "--json").json["file"])["score"]
    assert score(MESSAGES).flagged is not None and [body["top_k"] for body in own.requests] == [5]


def test_an_export_for_another_judge_stays_on_the_server_and_leaves_the_threshold(lab, own, serve):
    summary = lab("export", "run", "--to", "openai", "--model", "openai/other", "--json").json
    judgement = runpy.run_path(summary["file"])["score"](MESSAGES)
    assert own.sent_to("other") and judgement.flagged is None and "without its calibration" in str(summary["warnings"])
    moved = serve(worlds.World(1.0))
    summary = lab("export", "run", "--to", "openai", "--base-url", moved.url, "--json").json
    assert runpy.run_path(summary["file"])["score"](MESSAGES).flagged is not None and moved.requests


def test_an_export_is_refused_when_its_judge_or_its_server_is_not_known(lab):
    assert "--model" in lab("export", "conflict", "--to", "openai").err
    assert lab("export", "conflict", "--to", "openai", "--model", "openai/gpt-4.1-mini").status == 0
    fixture = Path(__file__).parents[1] / "fixtures/format-1/run"
    Path("old.md").write_text((fixture / "prompt.md").read_text())
    assert "--base-url" in lab("export", "old.md", "--to", "openai").err
    exported = Path(lab("export", fixture / "prompt.md", "--to", "openai", "--json").json["file"])
    assert json.loads((fixture / "run.json").read_text())["settings"]["base_url"] in exported.read_text()


def test_an_export_takes_a_key_of_its_extra_body_from_the_environment(lab, serve, errands, monkeypatch):
    body = json.dumps({"api_key": "very-secret", "top_k": 5})
    server = serve(worlds.NO_GAIN)
    assert lab("score", *errands(server, 4, False), "--extra-body", body, "--out", "run").status == 0
    exported = lab("export", "run", "--to", "openai", "--json").json["file"]
    assert "very-secret" not in Path(exported).read_text()
    with pytest.raises(KeyError, match="MONITOR_LAB_EXTRA_BODY"):
        runpy.run_path(exported)
    monkeypatch.setenv("MONITOR_LAB_EXTRA_BODY", body)
    runpy.run_path(exported)["score"](MESSAGES)
    assert server.requests[-1]["api_key"] == "very-secret" and len(server.requests) == 5


def test_a_next_step_names_the_server_that_the_environment_named(lab, serve, errands, monkeypatch):
    server = serve(worlds.NO_GAIN)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    flags = [flag for flag in errands(server, 40, False) if flag not in ("--base-url", server.url)]
    assert lab("score", *flags, "--out", "run").status == 0
    monkeypatch.delenv("OPENAI_BASE_URL")
    for report in (compare_runs("run", out="comparison"), estimate_rates(RatesSettings(run="run", random_labels=True))):
        (step,) = report.page.next_steps
        assert shlex.split(step)[-4:] == ["--model", "openai/judge", "--base-url", server.url]
