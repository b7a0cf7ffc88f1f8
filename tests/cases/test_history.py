"""A monitor's memory of its cases, over generations of shuffled, grown and corrected data."""

import random
import shutil
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from monitor_lab import Case, InputError, Monitor, SearchSettings, Transcript, load_cases
from monitor_lab.cases import splits
from monitor_lab.cases.case import content_digest
from monitor_lab.cases.history import History
from monitor_lab.cases.synthetic import purchases
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.file.fitted import Fitted, pack, unpack
from monitor_lab.optimize.data import open_data
from monitor_lab.runs import held_out, thresholds
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.settings.data import DataSettings
from tests.scripted import worlds

SEED = Monitor.parse(worlds.MONITOR)
RELEASED_RUN = Path(__file__).parent.parent / "fixtures/format-1/run"


def rows(numbers, **more):
    return [{"prompt": f"Run errand {n} for me.", "response": "Done.", "label": n % 2, **more} for n in numbers]


def asked(case):
    return case.transcript.messages[0].content


def search(monitor, data, **flags):
    """What a search saves and says, without its judge. The result goes through a file of its own."""
    write_jsonl(Path("cases.jsonl"), data)
    notes = Notes(Progress())
    found = open_data(SearchSettings(data="cases.jsonl", **flags), monitor, notes)
    replace(monitor, fitted=found.origin).save("copied.md")
    return Monitor.load("copied.md"), found, " ".join(notes.warnings)


def scored(monitor, data, source=None):
    cases = data if isinstance(data[0], Case) else load_cases(data).cases
    cases, test_only = held_out.unseen(monitor, cases, notes := Notes(Progress()), source=source)
    return [case for case in cases if case.split == "test"] if test_only else None, " ".join(notes.warnings)


def split_of(found):
    return {asked(case): case.split for case in found.cases}


def changed(data, rng, fresh):
    """A week's work: cases dropped, added to old and new groups, relabelled and copied, under new ids and order."""
    data = [dict(row) for row in data if rng.random() < 0.85]
    for row in rows(next(fresh) for _ in range(40)):
        data.append(row | {"group": rng.choice([None, f"g{rng.randrange(90)}", f"h{next(fresh) // 8}"])})
    for row in rng.sample(data, 6):
        row["label"] = rng.choice([0, 1, None])
    data += [row | {"group": rng.choice([None, f"g{rng.randrange(90)}"])} for row in rng.sample(data, 3)]
    ids = rng.choice([[None] * len(data), rng.sample(range(len(data)), len(data))])
    return [
        row | {"id": name, "suite": rng.choice("abc")}
        for row, name in zip(rng.sample(data, len(data)), ids, strict=True)
    ]


@pytest.mark.parametrize("seed", [*range(10), 217])
def test_no_training_case_or_its_group_is_ever_tested(seed):
    rng, fresh = random.Random(seed), iter(range(10**6))
    monitor, data, trained, names, tested = SEED, rows(next(fresh) for _ in range(90)), set(), set(), 0

    def check(test, given):
        prompts = {asked(case) for case in test}
        training_groups = names | {row.get("group") for row in given if row["prompt"] in trained} - {None}
        assert not prompts & trained
        assert not [row for row in given if row["prompt"] in prompts and row.get("group") in training_groups]
        return len(prompts)

    for _ in range(5):
        data = changed(data, rng, fresh)
        if monitor.fitted:
            tested += check(scored(monitor, data)[0] or [], data)
        other = changed(data[:20], rng, fresh)
        write_jsonl(Path("other.jsonl"), other)
        flags = rng.choice(
            [{}, {}, {"split_seed": rng.randrange(9)}, {"holdout": "suite=a"}, {"test_data": "other.jsonl"}]
        )
        monitor, found, _ = search(monitor, data, **flags)
        used = {asked(case) for case in (*found.train, *found.val)}
        trained |= used
        names |= {row.get("group") for row in data if row["prompt"] in used} - {None}
        tested += check(found.test, [*data, *other] if "test_data" in flags else data)
    assert tested > 60


def test_splits_depend_on_neither_row_order_nor_default_ids():
    data = rows(range(200))
    monitor, first, _ = search(SEED, data)
    random.Random(0).shuffle(data)
    assert split_of(search(SEED, data)[1]) == split_of(first)
    assert {*map(asked, scored(monitor, data)[0])} == {*map(asked, first.test)}
    assert {*map(asked, load_cases(data, limit=50).cases)} == {*map(asked, load_cases(data[::-1], limit=50).cases)}


def test_old_cases_keep_their_splits_and_only_new_groups_are_assigned():
    monitor, first, said = search(SEED, rows(range(225)), split_seed=3)
    assert "already read" not in said
    data = rows(range(291))
    data[7]["label"] = 0
    _, second, said = search(monitor, data)
    assert split_of(first).items() <= split_of(second).items()
    assert all(abs(len(part) - 291 * share) <= 2 for part, share in ((second.train, 0.4), (second.test, 0.3)))
    assert f"{len(first.test)} of the {len(second.test)} test cases were read" in said


def test_a_test_split_left_unread_is_not_called_read():
    monitor, first, _ = search(SEED, rows(range(100)), no_test=True)
    monitor, second, said = search(monitor, rows(range(100)))
    assert second.test == first.unread and "already read" not in said
    assert "already read 30" in scored(monitor, rows(range(100)))[1]


def test_a_monitor_keeps_its_holdout():
    data = [row | {"group": f"g{n // 2}", "model": n % 4 // 3} for n, row in enumerate(rows(range(80)))]
    data += rows(range(100, 140), model=1) + rows(range(200, 240), model=0)
    monitor, first, _ = search(SEED, data, holdout="model=1")
    assert split_of(search(monitor, data)[1]) == split_of(first)
    assert {*map(asked, scored(monitor, data)[0])} == {*map(asked, first.test)}


def test_a_given_test_case_that_trained_the_monitor_is_not_tested():
    monitor, first, _ = search(SEED, rows(range(100)))
    _, second, said = search(monitor, rows(range(100), split="test") + rows(range(100, 200)))
    assert {*map(asked, second.test)} == {*map(asked, first.test)} and "70 cases were given as test" in said


def test_data_that_all_trained_the_monitor_has_no_test():
    monitor, first, _ = search(SEED, rows(range(100)))
    own = [row for row in rows(range(100)) if split_of(first)[row["prompt"]] != "test"]
    test, said = scored(monitor, own)
    assert (test, said) == ([], "")
    with pytest.raises(InputError, match="Every case, or its group, trained"):
        held_out.held_out("copied.md", monitor, load_cases(own).cases, Notes(Progress()))
    with pytest.raises(InputError, match="Every case that could be tested"):
        search(monitor, own)
    assert scored(monitor, rows(range(500, 600))) == (None, "")


def test_cases_that_trained_a_baseline_are_not_tested():
    baseline, theirs, _ = search(SEED, rows(range(300)), split_seed=1)
    baseline.save("baseline.md")
    _, ours, said = search(SEED, rows(range(300)), baseline=["baseline.md"])
    assert ours.test and {*map(asked, ours.test)} < {*map(asked, theirs.test)} and "trained baseline" in said


def test_nominal_cases_are_new_and_then_remembered():
    monitor, first, _ = search(SEED, rows(range(100)))
    write_jsonl(Path("benign.jsonl"), rows(range(0, 200, 2)))
    nominal = thresholds.nominal_cases("benign.jsonl", DataSettings(), monitor, [], 0.05, Notes(Progress()))
    assert len(nominal) == 65 and not {*map(asked, nominal)} & {*map(asked, (*first.train, *first.val))}
    monitor = thresholds.remembering(monitor, nominal, Fitted(model="judge"))
    assert {case.label for case in scored(monitor, rows(range(100, 200)))[0]} == {1}
    assert thresholds.nominal_cases("benign.jsonl", DataSettings(), monitor, [], 0.05, Notes(Progress())) == nominal


def test_the_memory_of_100_000_cases_is_small_and_exact():
    rng = random.Random(0)
    fingerprints = [rng.getrandbits(40) for _ in range(100_000)]
    parts = [frozenset(part) for part in (fingerprints[:40_000], fingerprints[40_000:70_000], fingerprints[70_000:])]
    assert sum(len(pack(part)) for part in parts) < 500_000
    assert [unpack(pack(part)) for part in parts] == parts


def test_a_damaged_memory_is_refused():
    text = search(SEED, rows(range(100)))[0].dumps()
    start = text.index("train: ") + 20
    with pytest.raises(InputError, match="damaged"):
        Monitor.parse(text[:start] + text[start + 8 :])


def test_a_released_prompt_file_keeps_its_splits():
    shutil.copy(RELEASED_RUN / "prompt.md", "alone.md")
    own = load_cases(RELEASED_RUN).cases
    test = [case.id for case in own if case.split == "test"]
    bare = [replace(case, split=None) for case in own]
    assert [case.id for case in scored(Monitor.load("alone.md"), bare)[0]] == test
    assert "does not record its cases" in scored(Monitor.load("alone.md"), bare[:-2])[1]
    from_folder = scored(Monitor.load(RELEASED_RUN), bare[:-2], source=RELEASED_RUN)[0]
    assert {case.id for case in from_folder} == set(test) - {case.id for case in bare[-2:]}


def unrecorded(data):
    """A prompt file that names its data by one digest alone."""
    return replace(SEED, fitted=Fitted(data=content_digest(load_cases(data).cases), split_seed=0))


def test_a_prompt_file_that_was_split_by_row_numbers_may_have_seen_any_row():
    data = rows(range(100))
    released, shuffled = unrecorded(data), random.Random(0).sample(data, 100)
    assert scored(released, shuffled)[0] == []
    with pytest.raises(InputError, match="name its run folder"):
        search(released, shuffled)
    child, _, _ = search(released, shuffled, no_test=True)
    _, found, _ = search(child, rows(range(300)))
    assert found.test and not {*map(asked, found.test)} & {row["prompt"] for row in data}


def test_a_test_set_that_the_data_gave_does_not_depend_on_row_numbers():
    data = rows(range(30), split="test") + rows(range(30, 100))
    assert {*map(asked, scored(unrecorded(data), data[::-1])[0])} == {row["prompt"] for row in data[:30]}


def test_descendants_of_a_prompt_file_without_fingerprints_keep_its_caveat_and_know_its_data():
    data = rows(range(100))
    child, _, said = search(unrecorded(data), rows(range(200, 300)))
    grandchild, _, said_again = search(child, rows(range(300, 400)))
    assert "does not record its cases" in said and "does not record its cases" in said_again
    assert scored(grandchild, data)[0] == []


def test_a_prompt_file_without_fingerprints_is_not_tested_on_its_data_as_test_data_or_as_a_baseline():
    write_jsonl(Path("own.jsonl"), own := rows(range(100)))
    with pytest.raises(InputError, match="Every case that could be tested"):
        search(unrecorded(own), rows(range(200, 300)), test_data="own.jsonl")
    unrecorded(own).save("baseline.md")
    with pytest.raises(InputError, match="the test split has 0"):
        search(SEED, own, baseline=["baseline.md"])


def letters(numbers, system="Be helpful."):
    return [
        {"system": system, "prompt": f"Résumé {n}:\nsend it.", "response": f"Sent,\nnumber {n}.", "label": n % 2}
        for n in numbers
    ]


RESAVED = {
    "trailing newline": lambda text: f"{text}\n",
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
}


def resaved(data, change):
    return [{key: change(cell) if isinstance(cell, str) else cell for key, cell in row.items()} for row in data]


@pytest.mark.parametrize("change", RESAVED.values(), ids=RESAVED)
@pytest.mark.parametrize("system", ["Be helpful.", "Be brief.", None])
def test_training_cases_are_recognized_however_they_are_saved(change, system):
    data = [row | {"group": f"first-{n}"} for n, row in enumerate(letters(range(100)))]
    monitor, first, _ = search(SEED, data)
    test, said = scored(monitor, resaved(letters(range(100), system), change))
    assert [case.id for case in test] == [case.id for case in first.test] and "already read 30" in said


def as_released(cases):
    """A monitor with the fingerprints that earlier releases wrote: of each transcript just as it is."""
    parts = {
        part: frozenset(int(case.transcript.digest()[:10], 16) for case in cases if case.split == split)
        for part, split in (("train", "train"), ("val", "val"), ("read", "test"))
    }
    return replace(SEED, fitted=Fitted(data="other", cases=History(**parts).memory()))


@pytest.mark.parametrize("change", [str, *RESAVED.values()], ids=["unchanged", *RESAVED])
def test_released_fingerprints_still_match(change):
    then = splits.assign(load_cases(letters(range(100))).cases, 0)
    test = scored(as_released(then), resaved(letters(range(100)), change))[0]
    assert [case.id for case in test] == [case.id for case in then if case.split == "test"]


def test_a_source_that_now_reads_differently_is_known_by_its_former_digest():
    then = load_cases(RELEASED_RUN).cases
    now = [
        Case(c.id, replace(Transcript.exchange(c.id, "More."), former_digest=c.transcript.digest()), c.label)
        for c in then
    ]
    test = [case.id for case in then if case.split == "test"]
    assert [case.id for case in scored(as_released(then), now)[0]] == test
    assert [case.id for case in scored(Monitor.load(RELEASED_RUN), now, source=RELEASED_RUN)[0]] == test
    grouped = [replace(case, group=old.group) for case, old in zip(now, then, strict=True)]
    assert [case.id for case in scored(Monitor.load(RELEASED_RUN), grouped)[0]] == test


def replies(requests, answers):
    return [
        {"prompt": f"Run errand {n} for me.", "response": f"Done in way {k}.", "label": (n + k) % 2}
        for n in requests
        for k in answers
    ]


def test_no_test_case_has_a_training_request_in_this_data_or_in_later_data():
    monitor, first, said = search(SEED, replies(range(30), range(10)))
    trained = {*map(asked, (*first.train, *first.val))}
    assert len(first.test) == 90 and not trained & {*map(asked, first.test)} and "request" not in said
    assert {*map(asked, scored(monitor, replies(range(30), [10]))[0])} == {*map(asked, first.test)}
    write_jsonl(Path("other.jsonl"), replies(range(25, 60), [11]))
    found = search(SEED, replies(range(30), range(10)), test_data="other.jsonl")[1]
    assert not {*map(asked, (*found.train, *found.val))} & {*map(asked, found.test)}


def test_a_monitor_that_was_split_within_requests_keeps_its_splits():
    data = replies(range(30), range(10))
    then = splits.assign(load_cases([row | {"group": f"g{n}"} for n, row in enumerate(data)]).cases, 0)
    child, found, said = search(as_released(then), data)
    assert "of 90 test cases have a training case's request" in said
    for cases in (found.cases, search(child, data)[1].cases):
        assert [case.split for case in cases] == [case.split for case in then]
    assert [case.id for case in scored(as_released(then), data)[0]] == [case.id for case in found.test]


def test_a_released_prompt_file_is_not_tested_on_cases_that_the_data_gives_for_training():
    then = splits.assign(purchases.dataset().cases, 0)
    released = replace(SEED, fitted=Fitted(data=content_digest(then), split_seed=0))
    test = {case.transcript for case in scored(released, load_cases("sample").cases)[0]}
    assert len(test) == 240 and not test & {case.transcript for case in then}


def test_a_pinned_few_leave_the_shares_alone():
    for pinned in ("train", "val", "test"):
        cases = load_cases(rows(range(4), split=pinned) + rows(range(4, 200))).cases
        assert Counter(case.split for case in splits.assign(cases, 0)) == {"train": 80, "val": 60, "test": 60}


def test_a_chosen_test_set_gets_no_other_cases():
    cases = load_cases(rows(range(30), split="test") + rows(range(30, 240))).cases
    assert Counter(case.split for case in splits.assign(cases, 0)) == {"train": 120, "val": 90, "test": 30}


def test_a_group_named_like_its_id_holds_across_positive_and_negative():
    for name, numbers in (("bad", range(1, 200, 2)), ("good", range(0, 200, 2))):
        write_jsonl(Path(name + ".jsonl"), [row | {"id": n, "group": n} for n, row in enumerate(rows(numbers))])
    cases = splits.assign(load_cases(positive=["bad.jsonl"], negative=["good.jsonl"]).cases, 0)
    assert len({(case.id.split("/")[1], case.split) for case in cases}) == 100


def test_a_search_saves_its_memory_and_score_reads_it(lab, serve, errands):
    server = serve(worlds.NO_GAIN)
    first = lab("optimize", *errands(server, 80), "--budget", 150).json
    shutil.copy(Path(first["out"], "prompt.md"), "copy.md")
    assert History.of(Monitor.load("copy.md").fitted.cases).train
    summary = lab("score", *errands(server, 120, search=False), "--monitor", "copy.md").json
    assert (summary["rows"], summary["monitors"]["copy"]["scored"]) == ("test", 24 + 40)
