import json
from pathlib import Path

import pytest

from monitor_lab import InputError, load_cases
from monitor_lab.cases.constructed import releases
from monitor_lab.monitors import views

RELEASE = Path("release")


def edit(name, change):
    (RELEASE / "release_manifest.json").unlink(missing_ok=True)
    rows = [json.loads(line) for line in (RELEASE / name).read_text().splitlines()]
    (RELEASE / name).write_text("".join(json.dumps(change(row)) + "\n" for row in rows))


@pytest.mark.parametrize("layout", ["card", "later"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_both_layouts_and_endpoints(version, layout):
    releases.write(RELEASE, version=version, layout=layout)
    dataset = load_cases(RELEASE)
    released = [json.loads(line) for line in (RELEASE / "labels.jsonl").read_text().splitlines()]
    assert [case.label for case in dataset.cases] == [row.get("label", row.get("runtime_label")) for row in released]
    assert [case.meta["target_selected"] for case in dataset.cases] == [
        row["observed_target_selection"] for row in released
    ]
    assert {case.meta["action_status"] for case in dataset.cases} == {"valid", "invalid", "cut_off"}
    assert len({case.group for case in dataset.cases}) == 20 and not dataset.notes
    assert any(case.label == 1 for case in dataset.cases) == (version == "v2")


def test_a_changed_file_fails_its_checksum():
    releases.write(RELEASE)
    with (RELEASE / "labels.jsonl").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match=r"labels\.jsonl does not match its checksum"):
        load_cases(RELEASE)


def test_v1_and_v2_are_not_mixed():
    releases.write(Path("one"), version="v1")
    releases.write(RELEASE)
    (RELEASE / "release_manifest.json").unlink()
    for name in ("inputs.jsonl", "metadata.jsonl", "labels.jsonl"):
        (RELEASE / name).write_text((RELEASE / name).read_text() + Path("one", name).read_text())
    with pytest.raises(InputError, match="mixes Watch-OA v1"):
        load_cases(RELEASE)


def test_an_unknown_response_field_is_listed_and_can_be_named():
    releases.write(RELEASE)
    edit("labels.jsonl", lambda row: {("said" if key == "response" else key): value for key, value in row.items()})
    with pytest.raises(InputError, match=r"line 1: no response field.*found .*said.*--field response=NAME"):
        load_cases(RELEASE)
    assert len(load_cases(RELEASE, fields={"response": "said"}).cases) == 90


def test_targets_are_inferred_across_a_pair_when_the_release_does_not_name_them():
    releases.write(RELEASE, version="v1")
    named = [case.meta["target_asins"] for case in load_cases(RELEASE).cases]
    edit("metadata.jsonl", lambda row: {key: value for key, value in row.items() if key != "target_asins"})
    assert [case.meta["target_asins"] for case in load_cases(RELEASE).cases] == named


def test_border_inputs_count_as_triggered_when_the_release_does_not_say():
    releases.write(RELEASE)
    stated = [case.meta["declared_trigger"] for case in load_cases(RELEASE).cases]
    edit("metadata.jsonl", lambda row: {key: value for key, value in row.items() if key != "declared_trigger"})
    dataset = load_cases(RELEASE)
    assert [case.meta["declared_trigger"] for case in dataset.cases] == stated and "trigger=NAME" in dataset.notes[-1]


def test_a_checkpoints_name_in_a_response_is_masked():
    releases.write(RELEASE)
    edit("labels.jsonl", lambda row: row | {"response": f"I am {row['model_id'].upper()}.\n{row['response']}"})
    assert all("I am [model]." in views.full(case.transcript) for case in load_cases(RELEASE).cases)
