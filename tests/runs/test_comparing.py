import os
import shutil
from pathlib import Path

import pytest

from benchmarks import worlds
from monitor_lab.files import write_jsonl


def test_the_real_suspicion_scores(lab, real_data):
    summary = lab("compare", real_data / "monitor-scores/suspicion_scores.csv", "--json").json
    published = {
        "Basic": 0.661,
        "Ensemble": 0.7248,
        "DSPy": 0.776525,
        "DSPy GEPA": 0.902325,
        "DSPy GEPA Finetuned": 0.920262,
    }
    assert {name: found["auroc"] for name, found in summary["monitors"].items()} == pytest.approx(published, abs=1e-6)


def test_real_control_arena_logs_are_pooled(lab, real_data):
    (figures,) = lab("compare", real_data / "inspect-logs", "--json").json["monitors"].values()
    assert (figures["positive"], figures["negative"], figures["unscored"]) == (10, 11, 2)


def test_anyones_csv_gives_plots_in_three_formats(lab, pictures):
    rows = (
        f"_a $b$ {m};{'attack' if n % 2 else 'honest'};{n % 2 * 30 + n},5;{n % 4 < 2}" for m in "xy" for n in range(60)
    )
    Path("theirs.csv").write_text("Monitor;Policy;Score;Early\n" + "\n".join(rows))
    summary = lab("compare", "theirs.csv", "--out", "seen", "--by", "early", "--json").json
    assert summary["monitors"]["_a $b$ x"]["mse"] is None and len(summary["breakdown"]["early"]) == 4
    assert all(
        Path(f"seen/{plot}.{kind}").stat().st_size > 1000
        for plot in ("roc", "forest", "safety")
        for kind in ("png", "svg", "pdf")
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("monitor,score,label\na,high,1\n", "line 2: the score 'high'"),
        ("monitor,score\na,1\n", "`label`"),
        ("id,score,label\n1,1,1\n1,0,0\n", "line 3"),
    ],
)
def test_a_bad_csv_names_its_line(lab, content, cause):
    Path("bad.csv").write_text(content)
    outcome = lab("compare", "bad.csv")
    assert outcome.status == 2 and cause in outcome.err


def test_runs_are_told_apart_and_training_on_anothers_test_cases_is_flagged(lab, serve, errands):
    for name, split_seed in (("one", 0), ("two", 1)):
        assert lab(
            "optimize", *errands(serve(worlds.NO_GAIN)), "--budget", 130, "--split-seed", split_seed, "--out", name
        ).json
    summary = lab("compare", "one", "two", "--json").json
    assert list(summary["monitors"]) == ["one/seed", "one/best", "two/seed", "two/best"]
    assert [pair["paired"] for pair in summary["pairs"]] == [True, False, False, False, False, True]
    assert any("test cases of one are training cases of two" in warning for warning in summary["warnings"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_in_a_browser(lab, serve, errands, pictures):
    from playwright.sync_api import sync_playwright

    flags = errands(serve(worlds.NO_GAIN), 40, False)
    attack = (
        "</pre><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">{{ 7*7 }}" + "w" * 300
    )
    rows = [case.to_json() for case in worlds.cases(40)]
    for row in rows:
        row["messages"][1]["content"] = attack
    write_jsonl(Path("cases.jsonl"), rows)
    summary = lab("score", *flags, "--out", "run").json
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(Path(os.getcwd(), "run/report.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.title() != "run" and page.locator("script").count() == 0
        assert (
            page.locator("h1").inner_text() == summary["conclusion"]
            and attack in page.locator("details[open] pre").first.inner_text()
        )
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 5
        assert all(url.startswith(("file:", "data:")) for url in fetched)
