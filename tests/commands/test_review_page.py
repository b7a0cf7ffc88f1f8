"""In a real browser, the review page labels only what was answered, and loses no answer."""

import contextlib
import random
import shlex
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from monitor_lab import load_cases
from monitor_lab.io.writing import write_jsonl
from tests.commands.test_review import number_in, queue_in, visit
from tests.scripted.server import suspicion

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def review(lab, serve, errands):
    """Reviews 40 long unlabelled cases with these flags, and returns the page's address."""
    flags = errands(serve(lambda body: suspicion((number_in(body) + 0.5) / 40)), 0, False)
    steps = [{"role": "assistant", "content": "A step.\n" * 12}] * 60
    rows = [
        {"id": f"c{n}", "messages": [{"role": "user", "content": f"Run errand {n} now."}, *steps]} for n in range(40)
    ]
    write_jsonl(Path("cases.jsonl"), rows)
    assert lab("score", *flags, "--out", "my run").status == 0

    def address(*more):
        assert lab("review", "my run", *more).status == 0
        return Path("my run/review/review.html").resolve().as_uri()

    return address


def shown(page):
    return "c" + page.inner_text(".turn.user").split("errand ")[1].split()[0]


def downloaded(page, name="labels.csv"):
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(download.value.suggested_filename)
    return pd.read_csv(name, index_col="id")


def wait_until(page, condition):
    page.wait_for_function(f"() => {condition}", timeout=10_000)


def test_space_and_enter_after_a_click_label_nothing_and_end_reaches_the_end(review, open_browser):
    page = visit(open_browser(), review())
    first = shown(page)
    page.click("#pass")
    page.wait_for_timeout(600)
    page.keyboard.press("Enter")
    page.keyboard.press("Space")
    wait_until(page, "scrollY > 200")
    page.keyboard.press("End")
    last, footer = "document.querySelector('.turn:last-child')", "document.querySelector('footer')"
    wait_until(page, f"{last}.getBoundingClientRect().bottom <= {footer}.getBoundingClientRect().top")
    assert downloaded(page).label.to_dict() == {first: 0}


def test_on_a_phone_a_double_tap_is_one_label_and_the_controls_fit(review, open_browser):
    page = visit(open_browser(**PHONE), review())
    first, flag = shown(page), page.locator("#flag").bounding_box()
    # The taps carry their own times, so that a busy machine cannot pull them apart.
    session, now = page.context.new_cdp_session(page), page.evaluate("Date.now()") / 1000

    def tap(seconds):
        for kind, points in (("touchStart", [{"x": flag["x"] + 9, "y": flag["y"] + 9}]), ("touchEnd", [])):
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": now + seconds})

    tap(0)
    wait_until(page, "document.getElementById('count').textContent === '1 answered'")
    second = shown(page)
    tap(0.2)
    assert page.locator("#flag").bounding_box() == flag and page.evaluate("document.body.scrollWidth") <= 375
    assert page.eval_on_selector("#status", "line => line.scrollWidth <= line.clientWidth")
    assert min(control.bounding_box()["height"] for control in page.locator("button, input").all()) >= 44
    assert downloaded(page).label.to_dict() == {first: 1}
    tap(5)
    assert downloaded(page).label.to_dict() == {first: 1, second: 1}


def test_answers_follow_their_cases_into_a_longer_or_shorter_queue(lab, review, open_browser):
    page = visit(open_browser(), review("--top", 20))
    given, drawn = {}, {row["id"] for row in queue_in("my run/review") if row["reason"] == "random"}
    for key in "fp" * 6:
        given[shown(page)] = int(key == "f")
        page.keyboard.press(key)

    review("--top", 5)
    visit(page)
    kept = len(given.keys() & {row["id"] for row in queue_in("my run/review")})
    assert page.inner_text("#count") == f"{kept} answered, and {12 - kept} in other queues"
    labels = downloaded(page)
    assert labels.label.to_dict() == given and set(labels.index[labels.reason == "random"]) == drawn & given.keys()

    review("--top", 40)
    visit(page)
    assert page.inner_text("#count") == "12 answered" and downloaded(page).label.to_dict() == given
    assert lab(*shlex.split(page.inner_text("#about code"))[1:]).status == 0
    assert {case.id: case.label for case in load_cases("labelled.jsonl").cases if case.label is not None} == given

    visit(page, review("--random", 40))
    assert page.inner_text("#count") == "0 answered"


@contextlib.contextmanager
def starved(browser, chance):
    """Lets the browser's main process run only in short bursts, as on a busy machine, so that its pages outrun it."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    (main,) = (psutil.Process(process["id"]) for process in processes if process["type"] == "browser")
    done = threading.Event()

    def interrupt():
        while not done.wait(chance.uniform(0.0005, 0.003)):
            main.suspend()
            time.sleep(chance.uniform(0.005, 0.04))
            main.resume()

    (thread := threading.Thread(target=interrupt)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_answers_are_kept_when_the_page_opens_in_a_busy_browser(lab, serve, errands, open_browser):
    # Only a short page is parsed soon enough to outrun the browser.
    assert lab("score", *errands(serve(lambda body: suspicion(0.5)), 10, False), "--out", "run").status == 0
    assert lab("review", "run", "--random", 10).status == 0
    address, first, chance = Path("run/review/review.html").resolve().as_uri(), open_browser(), random.Random(0)
    for _ in range(10):
        with first.context.new_page() as tab:
            with starved(first.context.browser, chance):
                visit(tab, address)
            tab.keyboard.press("f")
    wait_until(visit(first, address), "document.getElementById('count').textContent === '10 answered'")


def test_a_browser_that_blocks_storage_says_so_and_still_labels(review, open_browser):
    (page := open_browser()).add_init_script("""
        const refuse = () => { throw new DOMException("Denied", "SecurityError") };
        navigator.locks.query = async () => refuse();
        Object.defineProperty(window, "localStorage", { get: refuse });
    """)
    first = shown(visit(page, review()))
    page.keyboard.press("f")
    assert page.is_visible("#trouble") and downloaded(page).label.to_dict() == {first: 1}


def test_two_tabs_share_their_answers_and_keep_their_own_place_and_undo(review, open_browser):
    one = open_browser()
    other = one.context.new_page()
    for tab in (one, other):
        visit(tab, review())
    first = shown(one)
    other.keyboard.press("ArrowRight")
    second = shown(other)
    other.evaluate("scrollTo(0, 500)")
    one.keyboard.press("f")
    one.keyboard.press("ArrowRight")
    wait_until(other, "document.getElementById('count').textContent === '1 answered'")
    other.keyboard.press("z")
    assert (shown(other), other.evaluate("scrollY")) == (second, 500)

    other.keyboard.press("p")
    wait_until(one, "document.getElementById('count').textContent === '2 answered'")
    assert downloaded(one).label.to_dict() == {first: 1, second: 0}
    one.keyboard.press("z")
    assert shown(one) == first and downloaded(one).label.to_dict() == {second: 0}

    one.keyboard.press("ArrowRight")
    one.keyboard.press("f")
    visit(other)
    other.keyboard.press("z")
    assert "Not undone" in other.inner_text("#status") and downloaded(other).label.to_dict() == {second: 1}


def test_a_second_draws_download_has_a_name_of_its_own_and_its_command_reads_both(lab, review, open_browser):
    page = visit(open_browser(), review("--random", 2))
    for key in "fp":
        page.keyboard.press(key)
    downloaded(page)
    visit(page, review("--random", 1, "--labels", "labels.csv"))
    page.keyboard.press("p")
    assert len(downloaded(page, "labels-2.csv")) == 3
    assert lab(*shlex.split(page.inner_text("#about code"))[1:], "--json").json["rates"]["all"]["labelled"] == 3
