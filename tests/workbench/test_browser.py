"""The workbench in a real browser, started by the program in CATENGINE_TEST_BIN."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import openpyxl
import pytest
from browsing import DESKTOP, answer_all, check_looks, expect
from programs import ENVIRONMENT, picture
from support import generated

import catengine as ce

WORDS = ["Never", "Now and then", "Often", "Always"]
LONG = {"timeout": 240_000}  # for the first compilation


@pytest.fixture
def page(tmp_path, browser):
    command = ["catengine", "workbench", "work", "--no-browser"]
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, **options) as process:
        try:
            address = re.search(r"http\S+", process.stdout.readline())[0]
            with browser.new_context(**DESKTOP) as context:
                page, errors, requested = context.new_page(), [], set()
                page.on("pageerror", lambda error: errors.append(error))
                context.on("request", lambda request: requested.add(request.url))
                page.goto(address)
                yield page
            assert errors == []
            assert all(url.startswith((address.partition("?")[0], "data:")) for url in requested)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def messy_workbook(path):
    answers = generated(ce.load_bank("phq9"), 800, theta=np.random.default_rng(1).normal(0.8, 1, 800))
    book = openpyxl.Workbook()
    book.active.append(["Generated mood survey, spring"])
    book.active.append([])
    book.active.append(["Respondent", "Age", *(f"Mood {n}" for n in range(1, 10)), "Total"])
    for n, row in enumerate(answers.to_numpy().tolist()):
        book.active.append([f"R{n}", 18 + n % 60, *(WORDS[code] for code in row), sum(row)])
    book.save(path)
    return path


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def shown_commands(page):
    return page.locator(".command pre").all_text_contents()


def test_from_a_messy_workbook_to_a_redcap_dictionary(page, tmp_path, examples):
    check_looks(page, examples, "workbench-start")
    page.get_by_label("Drop a file here").set_input_files(messy_workbook(tmp_path / "spring survey.xlsx"))
    expect(page.locator("#rows tbody tr").first).to_contain_text("R0")
    expect(page.locator("[name=items]:checked")).to_have_count(9)
    page.get_by_label("Critical: Mood 9").check()
    press(page, "Check the answers and go on")
    expect(page.get_by_role("alert")).to_contain_text("give the points of")
    for points, word in enumerate(WORDS):
        page.get_by_role("combobox", name=word).select_option(str(points))
    check_looks(page, examples, "workbench-data")
    press(page, "Check the answers and go on")

    page.get_by_role("button", name="Calibrate").dblclick()
    expect(page.locator("#verdict")).to_contain_text("is fit for use", **LONG)
    press(page, "Drop Mood_8")
    expect(page.locator("#items tbody tr")).to_have_count(8, **LONG)
    check_looks(page, examples, "workbench-bank")
    commands = shown_commands(page)

    page.get_by_role("link", name="Go on with this bank").click()
    expect(page.locator("#mean-items")).to_be_visible(**LONG)
    page.get_by_label("Cut-off", exact=True).fill("9")
    page.get_by_label("Most questions").fill("2")
    expect(page.locator("#mean-items")).to_have_text("2.0")
    press(page, "Save this simulation with a report")
    expect(page.get_by_role("link", name="Open the full report")).to_be_visible(**LONG)
    page.get_by_label("False alarms it may give").fill("3")
    press(page, "Design the screener")
    expect(page.locator("#verdict")).to_contain_text("meets its targets", **LONG)
    check_looks(page, examples, "workbench-explore")
    commands += shown_commands(page)

    page.get_by_role("link", name="Go on to the wording").click()
    page.get_by_label("Title").fill("Mood check")
    page.get_by_label("Help text").fill("Call us at any hour.")
    paste = """(field, text) => {
      const clipboardData = new DataTransfer();
      clipboardData.setData("text", text);
      field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }"""
    page.locator("[data-question]").first.evaluate(paste, "\n".join(f"Generated question {n}?" for n in range(8)))
    context, address = page.context, page.url
    page.goto("about:blank")  # as when the tab is closed at once
    page.wait_for_timeout(500)
    page.goto(address)
    expect(page.locator("[data-question]").last).to_have_value("Generated question 7?")
    check_looks(page, examples, "workbench-wording")
    second_tab = context.new_page()
    second_tab.goto(address)
    second_tab.get_by_label("Title").fill("Mood check-up")
    expect(page.get_by_label("Title")).to_have_value("Mood check-up")
    second_tab.close()
    press(page, "Take the test yourself")
    expect(page.locator("iframe")).to_be_visible(**LONG)
    answer_all(page.frame_locator("iframe"), 3)
    expect(page.locator("#result")).to_contain_text(re.compile("above the cut-off.*Flags: Mood_9"))
    check_looks(page, examples, "workbench-try")
    commands += shown_commands(page)

    page.get_by_role("link", name="Go on to the downloads").click()
    press(page, "Make the REDCap dictionary")
    with page.expect_download(**LONG) as download:
        page.get_by_role("link", name="Download the REDCap dictionary").click(**LONG)
    check_looks(page, examples, "workbench-download")
    commands += shown_commands(page)
    assert context.cookies() == []

    again = tmp_path / "again"
    for inputs in ("data", "wording-1"):
        shutil.copytree(tmp_path / "work" / inputs, again / inputs)
    assert [shlex.split(command)[1] for command in commands] == ["calibrate", "simulate", "design", "static", "form"]
    subprocess.run(["bash", "-ec", "\n".join(commands)], cwd=again, env=ENVIRONMENT, check=True, capture_output=True)
    for path in again.glob("*/*"):
        assert path.read_bytes() == (tmp_path / "work" / path.relative_to(again)).read_bytes(), path
    dictionary = download.value.path().read_bytes()
    assert dictionary == (again / "redcap-1/redcap.csv").read_bytes() and b"Generated question 7?" in dictionary


def test_the_example_and_another_sites_page(page, tmp_path):
    press(page, "Use generated example data")
    press(page, "Check the answers and go on")
    press(page, "Calibrate")
    page.get_by_role("link", name="Go on with this bank").click(**LONG)
    page.set_viewport_size({"width": 1000, "height": 700})
    page.get_by_label("Cut-off", exact=True).fill("10")
    page.get_by_label("Most questions").fill("4")
    expect(page.locator("#mean-items")).to_have_text("4.0", **LONG)
    page.get_by_label("Most questions").blur()
    picture(page, "workbench", 605)

    data = page.url.replace("explore", "files/example-1/generated.csv")
    other = page.context.browser.new_page()
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as site:  # whose error page is enough
        Thread(target=site.serve_forever, daemon=True).start()
        other.goto(f"http://127.0.0.1:{site.server_port}")
        site.shutdown()
    with other.expect_response(data) as reply:
        other.evaluate("(src) => document.body.append(Object.assign(document.createElement('iframe'), { src }))", data)
    assert reply.value.status == 403 and page.request.get(data).status == 200
    other.close()
