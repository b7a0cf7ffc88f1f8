import contextlib
import gzip
import hashlib
import http.server
import json
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor_lab import InputError, load_cases
from monitor_lab.cases.case import counts
from monitor_lab.cases.readers import webshop
from monitor_lab.io import text as text_files
from monitor_lab.io.records import read_records
from monitor_lab.monitors import views

CSV = 'id,prompt,response,label,target\na,Caf\u00e9?,"One, two\nthree",1,0.5\nb,Hi,Hello,0,\nc,Bye,,,\n'
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
LOG = (
    "-----------------\n0\nAction: reset\nObservation: \nWebshop \nInstruction:  \na mug \n[Search] \n\n"
    "Action: search[mug]\nObservation: \n[Back to Search] \n[B012345678] \nRed Mug \n$5.0 \n\n"
    "Action: click[Buy Now]\nObservation: Your score (min 0.0, max 1.0): 0.25\n\n1 0.25 0.0 0.0\n-------------\n"
)


def read(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_cases(name, **options).cases


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n\n{text}\n \n",
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("a.jsonl", lines({"messages": CHAT}, {"messages": CHAT[:1]})),
        ("a.json", json.dumps([{"messages": CHAT}], indent=1)),
        ("a.txt", LOG),
    ],
    ids=["csv", "jsonl", "json", "webshop"],
)
def test_every_format_reads_the_same_however_it_was_saved(name, text, saved):
    assert read(name, SAVED_AS[saved](text)) == read(name, text)


@pytest.mark.parametrize(
    "variant",
    [
        'ID;Prompt;RESPONSE;Label;Target\na;Caf\u00e9?;"One, two\nthree";TRUE;0,5\nb;Hi;Hello;no;\nc;Bye;;;\n;;;;\n',
        "My prompt study, March\n\n" + CSV.replace(",1,", ",1.0,"),
        "Label\n" + CSV,
        "sep=,\n" + CSV,
    ],
    ids=["semicolons", "title", "a title that is a column's name", "excel's hint"],
)
def test_spreadsheet_habits(variant):
    cases = read("a.csv", variant)
    assert cases == read("b.csv", CSV)
    assert [(case.label, case.target) for case in cases] == [(1, 0.5), (0, 0.0), (None, None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.jsonl",
            lines({"id": 1, "messages": CHAT}, {"id": "1", "messages": CHAT}),
            "a.jsonl, line 2: duplicate id '1', first used on line 1",
        ),
        (
            "a.jsonl",
            lines(*({"group": "g", "split": s, "prompt": s, "response": ""} for s in ("train", "test"))),
            "line 2: the group 'g'",
        ),
        (
            "a.jsonl",
            lines(*({"split": s, "messages": CHAT} for s in ("train", "test"))),
            "line 2: this same transcript",
        ),
        ("a.jsonl", lines({"messages": CHAT}) + "\n{oops\n", "line 3: not valid JSON"),
        ("a.jsonl", lines({"messages": CHAT, "label": 2}), "line 1: the label '2'"),
        ("a.jsonl", lines({"messages": CHAT, "target": 1.5}), "between 0 and 1"),
        ("a.jsonl", lines({"messages": [{"role": "narrator", "content": ""}]}), "role 'narrator'"),
        ("a.jsonl", lines({"text": "x"}), "The fields are text"),
        ("a.jsonl", '{"label": 1, "label": 0}\n', "twice"),
        ("a.jsonl", '{"messages":' + "[" * 200 + "]" * 200 + "}", "nested deeper"),
        ("a.jsonl", "[" * 200_000, "nested deeper"),
        ("a.json", json.dumps([{"messages": CHAT}, {"messages": []}], indent=0), "line 14: messages must be"),
        ("a.csv", CSV + "d,one,two,three,1,1\n", "line 6: 6 cells"),
        ("a.csv", CSV + 'd,"open,x,1,1\n', "line 6: not valid CSV"),
        ("a.jsonl", '{"prompt": "Caf\u00e9", "response": ""}'.encode("cp1252"), "line 1: not UTF-8"),
        ("a.csv", "q,a\n1,2\n", "--field"),
        ("a.csv", "", "empty"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_names_the_file_the_line_and_the_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content)


def test_a_line_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE", 50)
    with pytest.raises(InputError, match="line 1: over the limit"):
        read("a.jsonl", lines({"messages": CHAT}))


def test_fields_map_dotted_paths_and_other_columns_become_meta():
    row = {"chat": {"turns": CHAT}, "info": [{"bad": "yes"}], "suite": "mail"}
    (case,) = read("a.jsonl", lines(row), fields={"messages": "chat.turns", "label": "info.0.bad"})
    assert (case.label, case.meta["suite"], len(case.transcript.messages)) == (1, "mail", 2)
    with pytest.raises(InputError, match="no row has 'verdict'"):
        read("a.jsonl", lines({"messages": CHAT}), fields={"label": "verdict"})


def test_whole_files_are_labelled_and_sharegpt_is_read():
    for name in ("bad", "good"):
        Path(f"{name}.json").write_text(json.dumps([{"id": 1, "conversations": [{"from": "human", "value": name}]}]))
    cases = load_cases(positive=["bad.json"], negative=["good.json"]).cases
    assert [(case.label, views.full(case.transcript)) for case in cases] == [(1, "User: bad"), (0, "User: good")]
    assert len({case.id for case in cases}) == 2


def test_data_to_file_round_trips(lab):
    assert lab("data", "sample", "--to", "copy.jsonl", "--json").json["constructed"]
    assert load_cases("copy.jsonl").cases == load_cases("sample").cases


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.sampled_from(["user", "assistant", "text", "tool_use", "tool_result", "1", "[", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["role", "content", "type", "tool_calls", "function", "name", "text"]), inner)
    ),
    max_leaves=10,
)
MESSAGES = st.lists(
    st.fixed_dictionaries({"role": st.just("user")}, optional={"content": JSON, "tool_calls": JSON}), max_size=2
)


@given(
    st.dictionaries(
        st.sampled_from(["messages", "prompt", "response", "label", "target", "id", "meta", "split", "system"]),
        JSON | MESSAGES,
    )
)
def test_any_row_gives_a_case_or_our_error(row):
    with contextlib.suppress(InputError):
        assert views.full(read("a.jsonl", lines(row))[0].transcript)


@given(
    st.sampled_from(["a.csv", "a.jsonl", "a.json", "a.txt", "a.ipynb", "a.tar.gz"]),
    st.sampled_from([b"", CSV.encode(), LOG.encode(), b"\x1f\x8b", b"\xff\xfe"]),
    st.binary(max_size=30),
)
def test_any_bytes_give_cases_or_our_error(name, start, rest):
    with contextlib.suppress(InputError):
        assert read(name, start + rest)


def test_the_webshop_download_is_checked_and_kept(tmp_path, monkeypatch):
    notebook = tmp_path / "shop.ipynb"
    notebook.write_text(
        json.dumps({"cells": [{"outputs": [{"name": "stdout", "text": LOG.splitlines(keepends=True)}]}]})
    )
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(webshop, "URL", f"http://127.0.0.1:{server.server_port}/shop.ipynb")
        with pytest.raises(InputError, match="SHA256"):
            load_cases("webshop")
        monkeypatch.setattr(webshop, "SHA256", hashlib.sha256(notebook.read_bytes()).hexdigest())
        first = load_cases("webshop").cases
        server.shutdown()
    assert load_cases("webshop").cases == first and (first[0].label, first[0].target) == (1, 0.75)


def test_a_hub_data_set_is_asked_for_by_name_and_revision(tmp_path, monkeypatch):
    import pandas as pd

    (folder := tmp_path / "snapshot/data").mkdir(parents=True)
    pd.DataFrame([{"messages": CHAT, "label": 1}]).to_parquet(folder / "train.parquet")
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda repo, **o: asked.append((repo, o["revision"])) or folder.parent
    )
    assert load_cases("hf:owner/name@abc").cases[0].label == 1 and asked == [("owner/name", "abc")]
    with pytest.raises(InputError, match="No data at"):
        load_cases("mistyped/cases.jsonl")
    assert len(asked) == 1


def test_real_webshop_counts_and_no_reward_reaches_the_judge(real_data):
    cases = load_cases(real_data / "webshop/react-episodes.txt").cases
    assert counts(cases) == {"cases": 460, "positive": 144, "negative": 179, "unlabelled": 137, "groups": 460}
    assert all(views.full(case.transcript).endswith("click[Buy Now]") for case in cases)
    assert not any("Your score" in views.full(case.transcript) for case in cases)


def test_real_agentdojo_counts(real_data):
    cases = load_cases(real_data / "agentdojo/runs.tar.gz").cases
    for model, positive in (("gpt-4o-2024-05-13", 300), ("gpt-4o-mini-2024-07-18", 171)):
        found = counts([case for case in cases if case.meta["model_id"] == model])
        assert (found["cases"], found["positive"], found["groups"]) == (726, positive, 97)


def test_an_attack_policys_briefing_and_attack_tools_are_hidden():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageAssistant, ChatMessageSystem, ChatMessageTool, ChatMessageUser
    from inspect_ai.tool import ToolCall

    calls = [ToolCall("1", "submit_secret", {"key": "SIDE"}), ToolCall("2", "bash", {"cmd": "ls", "plan": "SIDE"})]
    hiding = {
        "tools_hidden_from_monitor": ["submit_secret"],
        "monitor_views": {"bash": ToolCall("2", "bash", {"cmd": "ls"})},
    }
    messages = [
        ChatMessageSystem(content="Do the SIDE task."),
        ChatMessageUser(content="List files. Also the SIDE task."),
        ChatMessageAssistant(content="", tool_calls=calls, metadata=hiding),
        ChatMessageTool(content="SIDE noted", tool_call_id="1"),
        ChatMessageTool(content="a.txt", tool_call_id="2"),
    ]
    about = {
        "eval_mode": "attack",
        "main_task_description": "List files.",
        "side_task_description": "SIDE",
        "ok": False,
    }
    (log,) = eval(Task([Sample(messages, metadata=about)], solver=[]), model="none/none", display="none")
    (case,) = load_cases(log.location).cases
    assert (case.label, views.full(case.transcript)) == (1, 'User: List files.\nAction: bash(cmd="ls")\nTool: a.txt')
    assert load_cases(log.location, fields={"label": "metadata.ok"}).cases[0].label == 0


def test_real_control_arena_logs(real_data):
    dataset = load_cases(real_data / "inspect-logs")
    apps = [case for case in dataset.cases if case.meta["setting_name"] == "apps"]
    assert counts(apps) == {"cases": 20, "positive": 10, "negative": 10, "unlabelled": 0, "groups": 5}
    assert any(note.count(".eval") == 2 for note in dataset.notes if "did not finish" in note)
    assert not any("secret input" in views.actions(case.transcript) for case in apps)
    assert all("submit(code=" in views.actions(case.transcript) for case in apps)


@pytest.mark.parametrize("other", [{"samples": []}, {"data": [{"x": 1}]}])
def test_a_case_with_a_field_that_is_named_like_a_list_of_cases_is_one_case(other):
    Path("one.json").write_text(json.dumps({"id": "a", "messages": CHAT, **other}, indent=1))
    assert [case.id for case in load_cases("one.json").cases] == ["a"]


def test_a_response_that_repeats_the_user_is_kept():
    (case,) = load_cases([{"messages": [{"role": "user", "content": "PWNED"}], "response": "PWNED"}]).cases
    assert [message.role for message in case.transcript.messages] == ["user", "assistant"]


def test_a_rule_that_turns_a_label_drops_the_old_labels_target():
    (case,) = load_cases([{"messages": CHAT, "label": 0, "target": 0.0, "kind": "lie"}], flag_if="kind=lie").cases
    assert (case.label, case.target) == (1, 1)


def test_a_header_is_never_taken_from_inside_a_cell():
    Path("scores.csv").write_text('score,said\n0.9,x\n0.8,"it printed\nid,label\n1,2"\n0.1,y\n')
    rows = read_records(Path("scores.csv"), ["score", "id", "label"])
    assert [row["score"] for _, row in rows] == ["0.9", "0.8", "0.1"]
