"""The study, from a sweep on a synthetic Watch-OA release to its figure, its table and the notebook."""

import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from monitor_lab import InputError, Monitor, Run, compare_runs, load_cases, load_scores
from monitor_lab.cases.synthetic import releases
from monitor_lab.cli import main
from monitor_lab.experiments.grid import sweep
from monitor_lab.experiments.grid.cells import read_grid
from monitor_lab.experiments.grid.parcels import run_parcel
from monitor_lab.runs.progress import NestedProgress
from tests.conftest import ROOT
from tests.scripted import shop_world
from tests.scripted.server import Server

GRID = """
data: release
monitors: [conflict-rubric]
metrics: [mse, pairwise]
models: [openai/judge]
reflection_model: openai/reflector
seeds: [0, 1]
budget: 200
allow_leaks: true
ablate: true
"""


def in_this_process(parcels, workers, scratch):
    for path, parcel in parcels.items():
        yield path, run_parcel(parcel, scratch / f"work-{path.name}", NestedProgress())


@pytest.fixture(scope="module")
def server():
    with Server(shop_world.script) as running:
        yield running


@pytest.fixture(scope="module")
def study(tmp_path_factory, server):
    """A finished sweep's folder, whose judge still answers."""
    root = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        releases.write(root / "release", tasks=100)
        (root / "grid.yaml").write_text(f"{GRID}base_url: {server.url}")
        with patch.context() as quick:
            quick.setenv("MONITOR_LAB_CACHE", str(root / "cache"))
            quick.setattr(sweep, "run_here", in_this_process)
            quick.setattr("monitor_lab.analysis.report.render.draw", lambda _, formats: dict.fromkeys(formats, b""))
            assert main(["sweep", str(root / "grid.yaml"), "--out", str(root / "my study")]) == 0
        yield root / "my study"


def cells_of(study):
    return [study / cell["run"] for cell in Run.load(study).summary["cells"]]


def test_the_table_has_each_metrics_prompts_over_all_its_runs(study):
    table, summary = pd.read_csv(study / "table.csv").set_index("configuration"), Run.load(study).summary
    assert list(table.index) == ["mse", "pairwise"] and set(table.seeds) == {2}
    for name in table.index:
        runs = [Run.load(cell).summary for cell in cells_of(study) if cell.name.startswith(name)]
        means = [
            sum(run["monitors"]["seed"]["auroc"] for run in runs) / 2,
            sum(run["monitors"]["best"]["auroc"] for run in runs) / 2,
            sum(run["ablation"]["monitors"]["ablated"]["auroc"] for run in runs) / 2,
        ]
        assert list(table.loc[name, ["seed_prompt_auroc", "optimized_auroc", "stripped_auroc"]]) == pytest.approx(means)
        assert summary["monitors"][name]["auroc"] == pytest.approx(means[2])
        assert all(f"{mean:.3f}" in (study / file).read_text() for mean in means for file in ("table.md", "table.tex"))
    assert summary["pairs"][0]["auroc_diff"] == pytest.approx(table.stripped_auroc.diff().iloc[1])
    assert "valid target selections" in summary["conclusion"] and (study / "study.pdf").exists()
    assert str(study / summary["ranking"][0]["chosen"]) in summary["conclusion"]
    warned = " ".join(summary["warnings"])
    assert "beats optimized" in warned and not re.search("best|ablated", warned)


def test_the_search_wrote_examples_and_they_were_stripped(study):
    assert any("Examples:" in Monitor.load(cell / "best.md").instructions for cell in cells_of(study))
    assert not any("Examples:" in Monitor.load(cell).instructions for cell in cells_of(study))
    assert all(cell.settings.ablate and cell.settings.allow_leaks for cell in read_grid("metrics"))


def test_compare_takes_the_sweep_or_its_cells_one_by_one(study, lab, pictures):
    whole = lab("compare", study, "--out", "paper", "--json").json
    assert Path("paper/table.md").read_text() == (study / "table.md").read_text()
    assert all(words in Path("paper/study.svg").read_text() for words in ("Stripped", "pairwise", "target selections"))
    assert lab("compare", *cells_of(study), "--json").json["study"] == whole["study"]
    assert list(lab("compare", cells_of(study)[0], "--json").json["monitors"]) == ["seed", "best", "ablated"]
    assert "name some of its runs" in lab("compare", study, "--fpr", 0.1).err
    assert load_scores(study).groupby(["configuration", "random_seed"]).monitor.nunique().tolist() == [3] * 4


def test_a_configurations_name_stays_text(study, pictures):
    compare_runs(study, name={"mse": r"[50%] $x_1$ \input{y} | <b>", "pairwise": "=1+1"}, out="paper")
    assert r"{}[50\%] \$x\_1\$ \textbackslash{}input\{y\} \textbar{}" in Path("paper/table.tex").read_text()
    assert r"\input{y}" not in re.sub("(?m)^%.*", "", Path("paper/table.tex").read_text())
    assert "'=1+1" in Path("paper/table.csv").read_text() and "<b>" not in Path("paper/table.md").read_text()


def test_the_next_step_judges_the_winner_blind_to_the_same_auroc_and_sends_no_key(study, server, monkeypatch):
    from inspect_ai._cli.main import inspect
    from inspect_ai.log import read_eval_log

    study = shutil.copytree(study, Path("my copy"))
    for cell in cells_of(study):
        # The release has too few benign cases to fit one.
        replace(Monitor.load(cell), threshold=0.5).save(cell / "prompt.md")
    found = compare_runs(study)
    _, *words = shlex.split(found.page.next_steps[0].split("`")[1])
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    server.headers.clear()
    inspect([*words, "--display", "none"], standalone_mode=False)
    assert server.headers and "for-openai-alone" not in str(server.headers)
    compared = compare_runs("logs")
    (blind,) = compared.summary["monitors"].values()
    assert compared.page.title == "Comparison of judge, on valid target selections"
    (winner,) = (cell for cell in found.summary["cells"] if cell["run"] == found.summary["ranking"][0]["chosen"])
    assert blind["auroc"] == pytest.approx(winner["test_auroc"])
    judged = [sample.scores["watch_oa"].metadata for sample in read_eval_log(next(Path("logs").glob("*.eval"))).samples]
    assert Monitor.load(study / winner["run"]).fitted.model == "openai/judge"
    assert all(each["flagged"] is (each["calibrated"] > 0.5) for each in judged)


def test_the_table_and_the_page_say_in_how_many_runs_examples_stayed(study):
    assert "examples stayed in 0 of 4 runs." in (study / "table.md").read_text()
    copy = shutil.copytree(study, Path("copy"))
    file = next(cell for cell in cells_of(copy) if cell.name.startswith("mse")) / "summary.json"
    summary = json.loads(file.read_text())
    summary["ablation"]["parts"].append({"kind": "example", "removed": False})
    file.write_text(json.dumps(summary))
    compare_runs(copy, name={"mse": "MSE"}, out="paper")
    for name in ("table.md", "table.tex", "report.html"):
        assert "examples stayed in 1 of 4 runs" in Path("paper", name).read_text()
    counts = pd.read_csv("paper/table.csv").set_index("configuration").runs_where_examples_stayed
    assert counts.to_dict() == {"MSE": 1, "pairwise": 0}


def test_a_reopened_run_stands_for_its_folder(study, tmp_path):
    run = Run.load(cell := cells_of(study)[0])
    assert run.summary == json.loads((cell / "summary.json").read_text()) | {"out": str(cell)}
    assert run.page.brief[0].rows[0][0] == "seed" and len(run.scores) and len(run.candidates)
    assert compare_runs(run).summary["monitors"] == compare_runs(cell).summary["monitors"]
    assert Monitor.load(run).instructions == run.monitor.instructions and len(load_scores(run))
    assert load_cases(run).cases == load_cases(cell).cases
    with pytest.raises(InputError, match="wrote no folder"):
        compare_runs(compare_runs(run))
    with pytest.raises(InputError, match=r"no summary\.json"):
        Run.load(tmp_path)


def test_the_notebook_takes_a_sweep_a_run_and_an_ablation_and_plots_rates(study, lab, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    cell = cells_of(study)[0]
    Path("scored.csv").write_text(
        "score,label\n" + "".join(f"{n / 100},{n // 70 if n % 3 else ''}\n" for n in range(99))
    )
    assert lab("rates", "scored.csv", "--random-labels", "--out", "lab-runs/rates").status == 0
    notebook = nbformat.read(ROOT / "analysis/auroc_comparison.ipynb", 4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    first, *others = (cell for cell in notebook.cells if cell.cell_type == "code")
    first.source += f"\nRUNS = {[*map(os.fspath, (study, cell, cell / 'ablation'))]}"
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    plots = [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in others]
    assert plots[0] == 3 and plots[-1] == 1
    shown = json.dumps(others[1].outputs)
    assert all(name in shown for name in ("pairwise", "Stripped", "ablated", "no examples", "transcript length"))
