import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from servers import AUTH, result, send
from support import unavailable

from catengine.embed.pages import static_page
from catengine.service.settings import Offer

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)
PHQ = ("phq9", "--protocol", "phq9-short")


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CATENGINE_TEST_BROWSER") or shutil.which("chromium")
    if not path:
        unavailable("no chromium is on the PATH or in CATENGINE_TEST_BROWSER")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def site(tmp_path):
    """Another origin, which serves tmp_path/site."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


def shown(scope):
    return scope.locator("catengine-test fieldset").get_attribute("data-item")


def answer(scope, code):
    item = shown(scope)
    if code is not None:
        scope.locator(f"catengine-test input[value='{code}']").check()
    scope.locator("catengine-test " + ("button.skip" if code is None else "button.next")).click()
    expect(scope.locator(f"[data-item='{item}']")).to_have_count(0)
    return item


def answer_all(scope, code):
    expect(scope.locator("catengine-test fieldset")).to_be_visible()
    while not scope.locator("catengine-test .done").count():
        answer(scope, code)


def only_session(server):
    (session,) = server.client().get("/sessions", headers=AUTH).json()
    return result(server.client(), session)


def test_reload_back_and_double_clicks(serve, page):
    server = serve(*PHQ, "--preview")
    page.goto(f"{server.url}/?participant=p1")
    expect(page.get_by_text("Preview.")).to_be_visible()
    page.get_by_label("Answer 0").check()
    page.get_by_role("button", name="Next").dblclick(delay=120)
    expect(page.get_by_text("Question 2")).to_be_visible()
    second = shown(page)
    page.reload()
    assert shown(page) == second
    page.get_by_role("button", name="Skip").dblclick(delay=120)
    expect(page.get_by_text("Question 3")).to_be_visible()
    for _ in range(2):
        page.get_by_role("button", name="Back").click()
    expect(page.get_by_label("Answer 0")).to_be_checked()
    answer(page, 1)
    assert shown(page) == second
    log = [(event["item"], event["response"]) for event in only_session(server)["log"]]
    assert log == [("phq9", 0), (second, None), ("phq9", 1)]
    answer_all(page, 3)
    page.reload()
    expect(page.get_by_text("You have finished")).to_be_visible()
    assert (only_session(server)["participant"], only_session(server)["classification"]) == ("p1", "above")
    assert "cut-off" not in page.locator(".test").inner_text()


def test_an_answer_outlasts_a_dropped_connection(serve, page):
    server = serve(*PHQ, "--preview")
    page.goto(server.url)
    page.get_by_label("Answer 0").check()
    server.kill()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_contain_text("connection was lost")
    expect(page.get_by_text("Need help now?")).to_be_visible()
    server.start()
    expect(page.get_by_text("Question 2")).to_be_visible()
    assert only_session(server)["answers"] == [{"item": "phq9", "response": 0}]


def test_keyboard_help_markup_and_axe(serve, page, wording, markup, examples):
    server, requests = serve(*PHQ, "--wording", wording), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(server.url)
    page.evaluate((examples / "node_modules/axe-core/axe.min.js").read_text())

    def check():
        assert page.evaluate("axe.run().then((found) => found.violations.map((one) => one.id))") == []
        assert page.evaluate("[window.hacked, document.documentElement.scrollWidth <= innerWidth]") == [None, True]

    expect(page.locator("legend")).to_contain_text(f"Vraag 9 {markup}")
    expect(page.get_by_text("Bel ons.")).to_be_hidden()
    check()
    for key in ("Tab", "Space", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_contain_text("Bel ons.")
    check()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Question 2")).to_be_visible()
    expect(page.locator("legend")).to_be_focused()
    answer_all(page, 2)
    expect(page.get_by_role("link", name=markup)).to_be_visible()
    check()
    assert page.title() == markup and all(url.startswith(server.url) for url in requests)
    page.get_by_role("button", name="Start again").click()
    expect(page.get_by_text("Question 1")).to_be_visible()


@pytest.mark.parametrize("example", ["widget", "iframe", "surveyjs", "jspsych"])
def test_the_examples_work_from_another_origin(serve, page, site, examples, tmp_path, example):
    server = serve(*PHQ, "--preview", "--origin", site)
    (tmp_path / "site/node_modules").symlink_to(examples / "node_modules")
    (tmp_path / "site/index.html").write_text(
        (examples / f"{example}.html").read_text().replace("http://127.0.0.1:8000", server.url)
    )
    page.goto(site)
    if example == "surveyjs":
        page.get_by_role("textbox").fill("p-004")
        page.get_by_role("button", name="Next").click()
    scope = page.frame_locator("iframe") if example == "iframe" else page
    answer(scope, 3)
    expect(page.get_by_role("button", name="Complete")).to_be_hidden()
    if example != "surveyjs":
        page.reload()
        expect(scope.get_by_text("Question 2")).to_be_visible()
    answer_all(scope, 3)
    stored = only_session(server)
    assert stored["finished"] and stored["participant"].startswith("p-00")
    if example == "surveyjs":
        page.get_by_role("button", name="Complete").click()
        assert page.evaluate("[survey.state, survey.data.catengine_session]") == ["completed", stored["id"]]
    elif example == "jspsych":
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("pre")).to_contain_text(stored["id"])
    else:
        expect(page.get_by_text("On to the next part")).to_be_visible()


def test_a_site_that_is_not_named_cannot_frame_the_test(serve, page, site, tmp_path):
    server = serve(*PHQ, "--preview")
    (tmp_path / "site/index.html").write_text(f'<iframe src="{server.url}"></iframe>')
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.goto(site)
    assert server.client().get("/sessions", headers=AUTH).json() == []


RUN_ROWS = """async (rows) => {
  const settings = JSON.parse(document.getElementById("settings").textContent);
  const results = [];
  for (const [n, row] of rows.entries()) {
    const widget = document.createElement("catengine-test");
    Object.assign(widget, { wording: settings.wording, backend: new CatengineTree(settings.tree, `p${n}`) });
    widget.addEventListener("catengine-complete", (event) => results.push(event.detail));
    document.body.replaceChildren(widget);
    while (results.length === n) {
      for (let turn = 0; turn < 20; turn++) await null; // the widget waits on nothing but promises
      const item = widget.shadowRoot.querySelector("fieldset")?.dataset.item;
      if (!item) continue;
      widget.shadowRoot.querySelector(`input[value="${row[item]}"]`)?.click();
      widget.shadowRoot.querySelector(item in row ? ".next" : ".skip").click();
    }
  }
  return results;
}"""


@pytest.fixture(scope="session")
def static_bss(tmp_path_factory):
    path = tmp_path_factory.mktemp("static") / "test.html"
    path.write_text(static_page(Offer(bank="bss-nl", protocol="bss-short", preview=True).load("bss"))[0], "utf-8")
    return path


def test_the_static_export_gives_the_simulators_items_and_classes(page, static_bss, bss_cases):
    page.goto(static_bss.as_uri())
    results = page.evaluate(RUN_ROWS, bss_cases[0])
    asked = [[one["item"] for one in r["answers"] if one["response"] is not None] for r in results]
    assert list(zip(asked, (r["classification"] for r in results), strict=True)) == bss_cases[1]


def test_the_static_export_hands_each_answer_and_flag_to_its_host_at_once(cli, page, site, wording, markup, tmp_path):
    cli("static", *PHQ, "--wording", wording, "--origin", site, "--out", "site")
    listen = "heard = []; onmessage = ({ data }) => data.type === 'height' || heard.push(data)"
    frame = f"{site.replace('localhost', '127.0.0.1')}/test.html"
    (tmp_path / "site/index.html").write_text(f'<script>{listen}</script><iframe src="{frame}" height=700></iframe>')
    page.goto(site)
    scope = page.frame_locator("iframe")
    expect(scope.locator("legend")).to_contain_text(markup)
    answer(scope, 1)
    page.wait_for_function("heard.length === 2")
    assert [(one["type"], one["item"]) for one in page.evaluate("heard")] == [("answer", "phq9"), ("flag", "phq9")]
    answer_all(scope, None)
    last = page.wait_for_function("heard.find((one) => one.type === 'complete')").json_value()
    assert (last["classification"], last["too_many_skips"], last["flags"]) == (None, True, ["phq9"])
    page.goto(frame)
    answer(page, 0)
    page.reload()
    expect(page.get_by_text("Question 2")).to_be_visible()


def test_the_last_choice_counts_when_another_tab_got_in_between(serve, page):
    server = serve(*PHQ, "--preview")
    page.goto(server.url)
    answer(page, 0)
    second = shown(page)
    page.get_by_role("button", name="Back").click()
    send(server.client(), only_session(server), 1, second)
    answer(page, 3)
    assert (only_session(server)["answers"][0]["response"], only_session(server)["flags"]) == (3, ["phq9"])


def test_the_second_half_of_a_double_click_picks_no_answer(serve, page):
    page.goto(serve(*PHQ, "--preview").url)
    answer(page, 0)
    page.get_by_text("Answer 3").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.get_by_label("Answer 3")).not_to_be_checked()


def test_the_next_person_inherits_nothing(serve, page):
    server = serve(*PHQ, "--preview")
    for _ in range(2):
        page.goto(server.url)
        assert answer(page, 2) == "phq9"
        page.goto(f"{server.url}/docs")
    page.goto(f"{server.url}/?participant=a")
    answer(page, 0)
    page.locator("catengine-test").evaluate("(test) => test.setAttribute('participant', 'b')")
    expect(page.get_by_text("Question 1")).to_be_visible()
    answer(page, 1)
    sessions = server.client().get("/sessions", headers=AUTH).json()
    assert [(one["participant"], one["n_items"]) for one in sessions] == [(None, 1), (None, 1), ("a", 1), ("b", 1)]


def test_an_iframe_without_a_participant_resumes_after_a_reload(serve, page, site, tmp_path):
    site = site.replace("localhost", "127.0.0.1")
    server = serve(*PHQ, "--preview", "--origin", site)
    (tmp_path / "site/index.html").write_text(f'<iframe src="{server.url}" height=700></iframe>')
    page.goto(site)
    answer(page.frame_locator("iframe"), 0)
    page.reload()
    scope = page.frame_locator("iframe")
    expect(scope.get_by_text("Question 2")).to_be_visible()
    expect(scope.get_by_text("Start again")).to_be_visible()
    answer_all(scope, 3)
    page.reload()
    expect(scope.get_by_text("Question 1")).to_be_visible()
