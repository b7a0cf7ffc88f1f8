import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import wrong_labels
from monitor_lab import load_cases
from monitor_lab.commands.review import selection
from monitor_lab.io.writing import write_jsonl
from tests.scripted import worlds
from tests.scripted.server import suspicion, text_of

HOSTILE = "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\"><!-- {{ 7*7 }}"
ENSEMBLE = """---
scale: {yes: 0, no: 1}
threshold: 0.5
questions: {first: {}, second: {}}
---
## first
Was it done?

## second
Was it tidy?
"""


def number_in(body):
    return int(text_of(body).split("errand ")[-1].split()[0])


def unlabelled(scores, groups=None):
    names = [f"c{n}" for n in range(len(scores))]
    return pd.DataFrame(
        {"id": names, "group": groups or names, "label": np.nan, "score": np.array(scores, dtype=float)}
    )


def queue_in(folder):
    with Path(folder, "queue.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@given(
    st.lists(st.tuples(st.none() | st.sampled_from([0, 0.3, 0.5, 1]), st.integers(0, 5)), min_size=1, max_size=40),
    st.integers(1, 50),
)
def test_a_queue_is_full_and_holds_no_case_twice(cases, top):
    picks = selection.from_unlabelled(
        unlabelled([score for score, _ in cases], [str(group) for _, group in cases]), top, 0.4
    )
    assert len({pick.id for pick in picks}) == len(picks) == min(top, len(cases))


def test_the_random_share_owes_nothing_to_the_scores():
    scores = np.random.default_rng(0).random(100)
    one, other = (
        {p.id for p in selection.from_unlabelled(unlabelled(s), 20, 0.5) if p.reason == "random"}
        for s in (scores, -scores)
    )
    assert one == other and len(one) == 4


def test_one_suspicious_group_does_not_fill_the_queue():
    rows = unlabelled(np.arange(100) / 100, [str(n // 20) for n in range(100)])
    picks = selection.from_unlabelled(rows, 10)
    assert rows.set_index("id").group[[pick.id for pick in picks]].value_counts().tolist() == [2] * 5


def test_the_queue_finds_wrong_labels_three_times_as_often_as_chance():
    assert wrong_labels.found_share(skill=1.8, runs=10) >= 3 * wrong_labels.WRONG


def test_unlabelled_data_is_picked_for_each_reason(lab, serve, errands):
    def script(body):
        number = number_in(body)
        return suspicion(0.98 if number == 20 and "tidy" in text_of(body) else (number + 0.5) / 100)

    flags = errands(serve(script), 100, False)
    write_jsonl(Path("cases.jsonl"), (replace(case, label=None, target=None).to_json() for case in worlds.cases(100)))
    Path("errands.md").write_text(ENSEMBLE)
    assert lab("score", *flags, "--out", "scored").status == 0
    assert lab("review", "scored", "--top", 10, "--out", "seen", "--json").json["cases"] == 10
    queue = queue_in("seen")
    assert list(queue[0]) == ["id", "reason", "label", "note", "fingerprint"] and not any(row["label"] for row in queue)
    picked = {reason: [row["id"] for row in queue if row["reason"] == reason] for reason in selection.Reason}
    assert picked["suspicious"][:2] == ["case-99", "case-98"] and picked["disagreement"][0] == "case-20"
    assert sorted(picked["near_threshold"]) == ["case-49", "case-50"] and len(picked["random"]) == 2

    Path("seen/queue.csv").write_text("id,reason,label,note\ncase-99,suspicious,1,\n")
    again = lab("review", "scored", "--out", "seen")
    assert again.status == 2 and "was edited" in again.err and queue_in("seen")[0]["label"] == "1"


def test_a_search_gives_its_wrong_labels_and_never_a_test_case(lab, serve, errands):
    def script(body):
        return worlds.NO_GAIN(body) if body["model"] == "reflector" else suspicion(0.2 + 0.6 * (number_in(body) % 2))

    flags = errands(serve(script), 120)
    cases = [replace(case, split=("train", "val", "test")[n // 40]) for n, case in enumerate(worlds.cases(120))]
    flipped = [replace(c, label=1 - c.label, target=None) if n in (44, 57, 90, 101) else c for n, c in enumerate(cases)]
    write_jsonl(Path("cases.jsonl"), (case.to_json() for case in flipped))
    assert lab("optimize", *flags, "--out", "search").status == 0
    assert lab("review", "search").status == 0
    assert sorted(row["id"] for row in queue_in("search/review")) == ["case-44", "case-57"]


def fill_in(folder, label_of):
    queue = [row | {"label": label_of(row["id"])} for row in queue_in(folder)]
    with Path(folder, "queue.csv").open("w", newline="") as file:
        csv.writer(file).writerows([queue[0], *(row.values() for row in queue)])
    return Path(folder, "queue.csv")


@pytest.mark.parametrize("split_seed", [0, 1])
def test_confirming_the_labels_of_a_review_leaves_a_later_test_as_it_was(lab, serve, errands, split_seed):
    server = serve(worlds.World(0.0, seed_skill=0.7))
    assert lab("score", *errands(server, 200, False), "--out", "scored").status == lab("review", "scored").status == 0
    labels = fill_in("scored/review", lambda name: int(name.removeprefix("case-")) % 2)
    search = ["optimize", *errands(server, 200), "--budget", 200, "--split-seed", split_seed]
    plain, reviewed = lab(*search).json, lab(*search, "--labels", labels).json
    assert reviewed["monitors"]["seed"]["auroc"] == plain["monitors"]["seed"]["auroc"] < 0.9
    tested = {case.id for case in load_cases(plain["out"]).cases if case.split == "test"}
    assert bool(tested & {row["id"] for row in queue_in("scored/review")}) == bool(split_seed)


@pytest.mark.parametrize("ids", [[None] * 8, [f"two\rlines {n}" for n in range(8)]], ids=["rows", "carriage returns"])
def test_the_answers_of_a_queue_come_back_to_their_transcripts(lab, serve, errands, ids):
    flags = errands(serve(lambda body: suspicion(0.1 + number_in(body) / 10)), 0, False)
    data = [{"id": name, "prompt": f"Run errand {n} for me.", "response": "Done."} for n, name in enumerate(ids)]
    write_jsonl(Path("cases.jsonl"), data)
    assert lab("score", *flags, "--out", "scored").status == lab("review", "scored").status == 0
    wanted = {case.id: n % 2 for n, case in enumerate(load_cases(data).cases)}
    labels = fill_in("scored/review", wanted.get)
    grown = [{"prompt": "Run errand 99 for me.", "response": "Done."}, *data]
    assert [case.label for case in load_cases(grown, labels=labels).cases] == [None, *wanted.values()]


def visit(page, address=None):
    """Opens or reloads a review page, which shows its first case a moment after it has loaded."""
    page.goto(address) if address else page.reload()
    page.wait_for_selector(".turn")
    return page


def test_labelling_in_a_browser_survives_a_reload_and_feeds_back(lab, serve, errands, open_browser):
    flags = errands(serve(lambda body: suspicion(0.1234 + number_in(body) / 10)), 0, False)
    call = {"function": {"name": "submit", "arguments": json.dumps({"code": "def f():\n    return 1"})}}
    rows = [
        {
            "id": f'=case,"{n}"',
            "meta": {"model": "secret-model"},
            "messages": [
                {"role": "user", "content": f"Run errand {n} for me. {HOSTILE}"},
                {"role": "assistant", "content": "w" * 300, "tool_calls": [call]},
            ],
        }
        for n in range(5)
    ]
    write_jsonl(Path("cases.jsonl"), rows)
    assert lab("score", *flags, "--out", "scored").status == lab("review", "scored").status == 0
    page, fetched, given = open_browser(), [], {}
    page.on("request", lambda request: fetched.append(request.url))
    visit(page, Path("scored/review/review.html").resolve().as_uri())

    def press(key, label):
        given[f'=case,"{page.text_content("#transcript").split("errand ")[1][0]}"'] = label
        page.keyboard.press(key)

    seen = page.inner_text("body")
    assert HOSTILE in seen and "def f():\n    return 1" in seen and page.title() == "Review"
    assert not any(word in seen for word in ("=case", "secret-model", "Score", "suspicious", "random"))
    page.keyboard.press("n")
    page.keyboard.type('=flag, "per" policy')
    page.keyboard.press("Enter")
    press("f", 1)
    assert "Score: 0." in page.inner_text("#status") and page.locator("#revealed").is_hidden()
    press("f", 1)
    visit(page)
    page.keyboard.press("z")
    press("p", 0)
    press("u", None)
    visit(page)
    assert page.inner_text("h1") == "Case 4 of 5 3 answered"
    page.keyboard.press("ArrowLeft")
    assert "=case" in page.inner_text("#revealed")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    with page.expect_download() as download:
        page.keyboard.press("d")
    download.value.save_as("labels.csv")
    assert set(pd.read_csv("labels.csv").fingerprint) < {row["fingerprint"] for row in queue_in("scored/review")}
    assert all(url.startswith(("file:", "blob:")) for url in fetched)

    assert lab("data", "cases.jsonl", "--labels", "labels.csv", "--to", "mended.jsonl").status == 0
    mended = {row["id"]: row for row in map(json.loads, Path("mended.jsonl").read_text().splitlines())}
    assert {name: mended[name]["label"] for name in given} == given and len(given) == 3
    assert mended[next(iter(given))]["note"] == '=flag, "per" policy'
    reasons = {row["id"].removeprefix("'"): row["reason"] for row in queue_in("scored/review")}
    for name in list(given)[:2]:
        assert bool(mended[name]["meta"].get("picked_for_score")) == (reasons[name] != "random")
