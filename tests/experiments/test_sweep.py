import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from monitor_lab.cases import splits
from monitor_lab.experiments.grid import on_ray, sweep
from monitor_lab.experiments.grid.cells import read_grid
from monitor_lab.experiments.grid.parcels import Parcel, packed
from monitor_lab.io.writing import write_jsonl
from tests.experiments.test_study import in_this_process
from tests.scripted import worlds
from tests.scripted.server import suspicion, text_of


def write_grid(server, more):
    worlds.write_inputs(Path(), 100)
    shared = "data: cases.jsonl\nmonitors: [errands.md]\nmodels: [openai/judge]\n"
    shared += f"reflection-model: openai/reflector\nbase_url: {server.url}"
    Path("grid.yaml").write_text(f"{shared}\nbudget: 130\n{more}")


def test_a_sweep_survives_a_lost_worker_and_skips_finished_cells(lab, serve):
    def script(body):
        if len(server.requests) == 20:
            (worker,) = (child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline()))
            worker.send_signal(signal.SIGKILL)
        return worlds.World(1.0)(body)

    write_grid(server := serve(script), "seeds: [0, 1]")
    summary = lab("sweep", "grid.yaml", "--workers", 1, "--json").json
    (row,) = summary["ranking"]
    assert row["seeds"] == 2 and row["test_auroc_seed_sd"] is not None
    assert row["chosen"] == max(summary["cells"], key=lambda cell: cell["val_auroc"])["run"]
    assert lab("sweep", "grid.yaml", "--json").json["calls"] == {"judge": 0, "reflection": 0, "stored": 0}


def test_a_sweep_ranks_on_validation_where_failing_on_hard_cases_does_not_help(lab, serve):
    val = {int(case.id[5:]) for case in splits.labelled(splits.assign(worlds.cases(100), 0), "val")}

    def script(body):
        """One seed is fair on validation and poor on the test. The other is perfect wherever it answers at all."""
        if body["model"] == "reflector":
            return ""
        number = int(re.search(r"errand (\d+)", text := text_of(body))[1])
        if "Dodge." in text:
            return "Hard to say." if number in sorted(val)[:14] else suspicion(0.1 + 0.8 * (number % 2))
        return suspicion(worlds.World(1.0).score("Apply rule 5." if number in val else "", number))

    write_grid(serve(script), "")
    Path("dodging.md").write_text(f"{worlds.MONITOR}Dodge.")
    Path("grid.yaml").write_text(Path("grid.yaml").read_text().replace("[errands.md]", "[dodging.md, errands.md]"))
    first, second = lab("sweep", "grid.yaml", "--workers", 1, "--json").json["ranking"]
    assert "errands" in first["configuration"] and first["test_auroc"] < second["test_auroc"] == 1


def test_a_sweep_on_a_real_local_ray_cluster(serve):
    pytest.importorskip("ray")
    write_grid(serve(worlds.World(1.0)), "metrics: [mse, log-loss]\nprice: 1,1\nreflection_price: 1,1\nmax_cost: 5")
    alone = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "monitor_lab.cli", "sweep", "grid.yaml", "--ray", "local"],
        env=os.environ | alone,
        capture_output=True,
        text=True,
    )
    assert "ranks first on validation" in done.stdout, done.stderr
    assert len(list(Path("lab-runs/sweep-grid/cells").glob("*/summary.json"))) == 2


def test_the_shipped_grid_and_a_bad_one(lab):
    assert {cell.configuration for cell in read_grid("metrics")} == {"mse", "pairwise", "log-loss"}
    Path("grid.yaml").write_text("metrix: [mse]")
    assert "unknown key 'metrix'" in lab("sweep", "grid.yaml").err


def test_a_transfer_table_marks_a_monitors_own_data(lab, serve, errands):
    server = serve(worlds.World(1.0))
    run = lab("optimize", *errands(server), "--budget", 130).json["out"]
    write_jsonl(Path("other/cases.jsonl"), (case.to_json() for case in worlds.cases(240)[200:]))
    grid = ["--monitor", run, "--monitor", "errands.md", "--data", "cases.jsonl", "--data", "other/cases.jsonl"]
    cells = lab("transfer", *grid, "--model", "openai/judge", "--base-url", server.url, "--json").json["cells"]
    assert [(cell["rows"], cell["scored"]) for cell in cells] == [("test", 60), ("all", 40), ("all", 200), ("all", 40)]


def test_an_interrupted_sweep_leaves_no_copy_of_the_transcripts(serve, tmp_path):
    write_grid(server := serve(worlds.World(1.0), delay=0.2), "")
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-m", "monitor_lab.cli", "sweep", "grid.yaml", "--out", "out"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as sweep:
        while not server.requests and sweep.poll() is None:
            time.sleep(0.05)
        assert list(Path("out").rglob("cases.jsonl"))
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == 130 and not [*temporary.rglob("*.jsonl"), *Path("out").rglob("*.jsonl")]


def test_a_sweep_takes_the_model_cost_and_dry_run_flags(lab, serve):
    write_grid(in_the_file := serve(worlds.World(1.0)), "seeds: [0, 1]")
    flags = ["--base-url", (server := serve(worlds.World(1.0))).url, "--extra-body", '{"top_k": 5}', "--json"]
    flags += ["--price", "100,100", "--reflection-price", "0,0"]
    planned = lab("sweep", "grid.yaml", *flags, "--dry-run").json
    assert not server.requests and not Path("lab-runs").exists()
    cap = 0.9 * planned["estimate"]["judge"]["cost"]
    summary = lab("sweep", "grid.yaml", *flags, "--max-cost", cap).json
    assert 0 < summary["spend"]["judge"]["cost_with_stored"] <= cap and not in_the_file.requests
    caps = [json.loads(path.read_text())["settings"]["max_cost"] for path in Path("lab-runs").rglob("run.json")]
    assert caps == [cap / 2] * 2 and all(body["top_k"] == 5 for body in server.requests if body["model"] == "judge")


@pytest.mark.parametrize(
    ("model", "nodes", "asked"),
    [
        ("openai/judge", [{"CPU": 8, "GPU": 1}], {"num_cpus": 1}),
        ("local/judge", [{}, {"CPU": 8}, {"CPU": 16}], {"num_cpus": 8}),
        ("local/judge", [{"CPU": 2}, {"CPU": 32, "GPU": 4}], {"num_cpus": 8, "num_gpus": 1}),
    ],
)
def test_a_ray_task_asks_for_what_its_model_needs(model, nodes, asked):
    assert on_ray.resources(Parcel({"model": model}, {}), nodes) == asked


def test_spending_carries_over_to_a_retry_on_another_node(serve, monkeypatch, tmp_path):
    write_grid(server := serve(worlds.World(1.0)), "price: 100,100\nreflection_price: 0,0\nmax_cost: 1.5")
    parcel, cell, expenses = packed(read_grid("grid.yaml")[0].settings), Path("cell"), on_ray.Expenses()

    def until_lost(dollars):
        expenses.report(cell, "first", dollars)
        if dollars > 0.5:
            raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        on_ray.run_attempt(parcel, 0, until_lost)
    lost = expenses.elsewhere(cell, "second")
    assert expenses.elsewhere(cell, "first") == 0 and lost > 0.5
    monkeypatch.setenv("MONITOR_LAB_CACHE", str(tmp_path / "second"))
    files = on_ray.run_attempt(parcel, lost, lambda dollars: None)
    assert json.loads(files["run.json"])["settings"]["max_cost"] == 1.5 - lost
    assert lost + json.loads(files["summary.json"])["spend"]["judge"]["cost"] <= 1.5
    asked = len(server.requests)
    assert "already spent" in on_ray.run_attempt(parcel, 1.5, print) and len(server.requests) == asked


@pytest.fixture
def table(serve):
    """Flags of a transfer table of one monitor on two data sets, and its server."""
    server = serve(worlds.World(1.0))
    worlds.write_inputs(Path(), 20)
    write_jsonl(Path("other.jsonl"), (case.to_json() for case in worlds.cases(40)[20:]))
    flags = "transfer --monitor errands.md --data cases.jsonl --data other.jsonl --model openai/judge --json".split()
    return [*flags, "--base-url", server.url, "--out", "table"], server


def test_a_transfer_table_takes_a_dry_run_labels_and_an_extra_body(lab, table):
    flags, server = table
    assert lab(*flags, "--dry-run").json["estimate"]["judge"]["calls"] == 40
    assert not server.requests and not Path("table").exists()
    Path("labels.csv").write_text("id,label\ncase-20,1\n")
    cells = lab(*flags, "--labels", "labels.csv", "--extra-body", '{"top_k": 5}').json["cells"]
    assert [cell["positive"] for cell in cells] == [10, 11] and all(body["top_k"] == 5 for body in server.requests)


def test_max_cost_holds_over_a_whole_transfer_table(lab, table):
    flags, server = table
    flags += ["--price", "100,100", "--concurrency", 1]
    expected = lab(*flags, "--dry-run").json["estimate"]["judge"]["cost"]
    assert "too low" in lab(*flags, "--max-cost", 0.9 * expected).err and not server.requests
    # Each reply is billed at a dollar, far more than was expected.
    usage = {"usage": {"prompt_tokens": 9999, "completion_tokens": 1, "total_tokens": 10_000}}
    server.script = lambda body: worlds.World(1.0)(body) | usage
    outcome = lab(*flags, "--max-cost", 30)
    assert outcome.status == 1 and "--max-cost 30 was reached" in outcome.err and len(server.requests) <= 31
    assert lab(*flags, "--max-cost", 50).json["spend"]["judge"]["cost_with_stored"] == pytest.approx(40)
    assert len(server.requests) == 40


@pytest.mark.parametrize("falls", [True, False])
def test_a_transfer_tables_headline_is_its_finding(lab, serve, falls):
    def script(body):
        number = int(re.search(r"errand (\d+)", text_of(body))[1])
        return suspicion(0.5 if falls and number >= 100 else worlds.World(1.5).score("Apply rule 5.", number % 100))

    worlds.write_inputs(Path(), 100)
    others = [case.to_json() | {"id": f"case-{n}"} for n, case in enumerate(worlds.cases(200)[100:])]
    write_jsonl(Path("other.jsonl"), others)
    flags = "transfer --monitor errands.md --data cases.jsonl --data other.jsonl --model openai/judge".split()
    outcome = lab(*flags, "--base-url", serve(script).url, "--out", "a table")
    summary = json.loads(Path("a table/summary.json").read_text())
    (pair,), home = summary["pairs"], f"{summary['cells'][0]['auroc']:.3f}"
    said = f"falls from {home} on cases.jsonl to 0.500 on other.jsonl" if falls else "No fall in AUROC is shown"
    assert said in summary["conclusion"] and not pair["paired"]
    assert lab(*shlex.split(outcome.out.partition("Next: monitor-lab ")[2])).status == 0


def test_a_sweep_that_left_its_test_unread_can_be_tested_and_tells_what_its_limit_left_out(lab, serve, monkeypatch):
    monkeypatch.setattr(sweep, "run_here", in_this_process)
    write_grid(server := serve(worlds.World(1.0)), "limit: 90\nno_test: true")
    assert lab("sweep", "grid.yaml", "--json").json["cells"][0]["test_auroc"] is None
    write_grid(server, "limit: 90")
    (notes := next(Path("lab-runs/sweep-grid/cells").iterdir()) / "notes.txt").write_text("Mine.")
    assert "notes.txt exists" in lab("sweep", "grid.yaml").err
    notes.unlink()
    summary = lab("sweep", "grid.yaml", "--json").json
    assert summary["cells"][0]["test_auroc"] > 0.5 and "--limit keeps 90 of 100 cases." in summary["warnings"]


def test_a_repeatable_key_takes_one_value(serve):
    write_grid(serve(worlds.World(1.0)), "ablate: true\nkeep: some text")
    assert read_grid("grid.yaml")[0].settings.keep == ("some text",)
