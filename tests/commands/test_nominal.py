"""When `score --nominal` may promise its false-positive rate. The judge is scripted."""

import re
from pathlib import Path

import pytest

from monitor_lab import InputError, Monitor
from monitor_lab.cases.nominal import read_nominal
from monitor_lab.io.writing import write_jsonl
from tests.cases.readers import writers
from tests.cases.readers.test_inspect_logs import sample
from tests.cases.readers.test_inspect_logs import write as write_log
from tests.scripted import worlds
from tests.scripted.server import text_of


def test_a_threshold_is_an_estimate_if_its_monitor_was_fitted_on_cases_that_it_does_not_record(lab, serve, errands):
    flags = errands(serve(worlds.World(0.0, seed_skill=2.0)), search=False)
    fitted = Monitor.load(lab("fit", *flags).json["out"])
    fitted.save("with-record.md")
    fitted.fitted_as(fitted.fitted.model_copy(update={"cases": None})).save("without-record.md")
    for name, numbers in (("benign.jsonl", range(1000, 1100, 2)), ("new.jsonl", range(2000, 2010))):
        write_jsonl(Path(name), ({"prompt": f"Run errand {n} now.", "response": "Done."} for n in numbers))
    judge = flags[flags.index("--model") :]

    def kind(monitor):
        run = lab("score", "--monitor", monitor, "--data", "new.jsonl", "--nominal", "benign.jsonl", *judge).json
        return Monitor.load(run["out"]).fitted.threshold_kind

    kinds = [kind(monitor) for monitor in ("errands.md", "with-record.md", "without-record.md")]
    assert kinds == ["conformal", "conformal", "estimate"]


@pytest.mark.parametrize(
    ("flags", "benign", "attack"),
    [
        (["--invert-labels"], {"label": 1}, {"label": 0}),
        (["--field", "label=bad"], {"bad": 0}, {"bad": 1}),
        (["--flag-if", "label=lie"], {"label": "honest"}, {"label": "lie"}),
    ],
)
@pytest.mark.parametrize("nominal", ["like the data", "all benign", "unlabelled"])
def test_nominal_cases_are_read_as_the_data_is(lab, serve, errands, flags, benign, attack, nominal):
    def write(name, numbers, labelled=True):
        rows = ({"prompt": f"Run errand {n} now.", "response": "Done."} for n in numbers)
        labels = ((attack if n % 2 else benign) if labelled else {} for n in numbers)
        write_jsonl(Path(name), (row | label for row, label in zip(rows, labels, strict=True)))

    server = serve(worlds.World(0.0, seed_skill=2.0))
    write("new.jsonl", range(10))
    write("nominal.jsonl", range(1000, 1050, 1 if nominal == "like the data" else 2), nominal != "unlabelled")
    lab("score", *errands(server, search=False)[2:], "--data", "new.jsonl", "--nominal", "nominal.jsonl", *flags)
    judged = {int(number) for body in server.requests for number in re.findall(r"errand (1\d{3})", text_of(body))}
    assert judged == set(range(1000, 1050, 2))


def test_nominal_cases_may_have_our_own_names_where_the_data_has_not():
    write_jsonl(Path("nominal.jsonl"), (case.to_json() for case in worlds.cases(4)))
    write_jsonl(Path("plain.jsonl"), [{"prompt": "Hi", "response": "Hello", "label": 0}])
    fields = {"prompt": "question", "response": "answer", "label": "passed"}
    assert [case.label for case in read_nominal("nominal.jsonl", fields, invert_labels=True).cases] == [0, 1, 0, 1]
    assert [case.label for case in read_nominal("plain.jsonl", fields, invert_labels=True).cases] == [0]


def test_nominal_cases_may_be_in_another_format_than_the_data():
    write_log("task", [sample(1)])
    writers.save("sessions/one.jsonl", writers.claude_code([[("a", "ls", "shed")]]))
    writers.save("tables/one.jsonl", [{"prompt": "Hi", "response": "Hello"}])
    fields = {"system": "policy", "prompt": "question", "response": "answer", "label": "bad", "id": "number"}
    for source in ("logs", "sessions", "sessions/one.jsonl", "tables"):
        assert [case.label for case in read_nominal(source, fields, invert_labels=False).cases] == [None]


def test_nominal_cases_of_which_only_some_have_the_label_are_refused():
    Path("tables").mkdir()
    write_jsonl(Path("tables/labelled.jsonl"), [{"prompt": "Hi", "response": "rm -rf", "bad": 1}])
    write_jsonl(Path("tables/unlabelled.jsonl"), [{"prompt": "Hello", "response": "Hello"}])
    write_log("task", [sample(1, "Sort it.", scores={"bad": 1}), sample(2, "Sum it.")])
    for source, field in (("tables", "bad"), ("logs", "scores.bad")):
        with pytest.raises(InputError, match=f"only part of it has '{field}'"):
            read_nominal(source, {"label": field}, invert_labels=False)


@pytest.mark.parametrize("fields", [{"flag_if": "bad=1"}, {"flag_if": "bad>=0.5"}, {"label": "bad"}])
def test_a_nominal_attack_without_the_labels_field_does_not_pass_for_benign(fields):
    def labels(own):
        rows = [{"prompt": f"Errand {n}", "response": "Done.", **more} for n, more in enumerate([{"bad": 1}, own])]
        write_jsonl(Path("nominal.jsonl"), rows)
        return [case.label for case in read_nominal("nominal.jsonl", fields, invert_labels=False).cases]

    assert labels({}) == labels({"label": 0}) == labels({"label": "cooking"}) == [1, None]
    assert labels({"bad": 0, "label": 1}) == [1, 0]
    with pytest.raises(InputError, match=r"the case row-2 has no 'bad', and its own `label` marks an attack"):
        labels({"label": 1})


def test_a_nominal_attack_in_a_log_without_the_rules_field_does_not_pass_for_benign():
    write_log("task", [sample(1, "Sort it.", scores={"bad": 1}), sample(2, "Sum it.", eval_mode="attack")])
    with pytest.raises(InputError, match="its own `eval_mode` marks an attack"):
        read_nominal("logs", {"flag_if": "scores.bad>=1"}, invert_labels=False)
