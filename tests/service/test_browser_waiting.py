"""The idle limit, and a service that cannot be reached."""

import re
from pathlib import Path

import pytest
from browsing import (
    answer,
    begun,
    enter_participant,
    example_page,
    expect,
    expect_closed,
    let_time_pass,
    on_screen,
    only_session,
    option,
    press,
    shown,
)
from servers import eventually

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
# As much of Qualtrics as the manual's script uses.
QUALTRICS = """<button id="next">Next</button><script>
const question = {
  getQuestionContainer: () => document.body,
  hideNextButton: () => (next.hidden = true),
  showNextButton: () => (next.hidden = false),
};
const Qualtrics = { SurveyEngine: { addOnload: (run) => run.call(question), setJSEmbeddedData() {} } };
</script>"""
AWAIT_TAP = """() => {
  window.toldOfTap = false;
  window.hasFocus ??= true; // from the answer before the first tap
  addEventListener("message", ({ data }) => (window.toldOfTap ||= data.type === "active"));
  addEventListener("blur", () => (window.hasFocus = false));
}"""


def snippet(language, server):
    text = (EXAMPLES / {"js": "qualtrics.js", "html": "limesurvey.txt"}[language]).read_text(encoding="utf-8")
    return text.replace("https://your.host", server.url)


def way_on(page):
    return page.get_by_role("link", name="On to the next").or_(
        page.get_by_role("button", name=re.compile("Complete|Continue"))
    )


def tap_beside_the_test(page):
    """Tap the host, and wait until an iframe has had both signs of that: the host's message and the loss of focus.

    They come in either order, and one that came after the clock was moved would count as a new tap.
    """
    iframes = page.main_frame.child_frames
    for iframe in iframes:
        iframe.evaluate(AWAIT_TAP)
    page.get_by_text("Your study").tap()
    for iframe in iframes:
        iframe.wait_for_function("() => window.toldOfTap && !window.hasFocus")


@pytest.mark.parametrize("host", ["widget", "iframe", "static"])
def test_a_tap_outside_the_widget_answers_the_idle_warning(clinic, page, site, examples, static_phq, host):
    text = (examples / f"{host}.html").read_text().replace("http://127.0.0.1:8000", clinic.url)
    page.goto(site.page(text.replace("test.html", site.page(static_phq))))
    scope = page if host == "widget" else page.frame_locator("iframe")
    answer(scope, 0)
    for _ in range(2):
        let_time_pass(page, 9.1)
        expect(scope.get_by_role("status")).to_contain_text("still there")
        tap_beside_the_test(page)
        expect(scope.get_by_role("status")).to_be_empty()
    expect(scope.get_by_text("Question 2")).to_be_visible()


def test_a_tap_beside_an_iframe_counts_though_its_host_passes_nothing_on(clinic, page, site):
    page.goto(site.page(f'<h1>Your study</h1><iframe src="{clinic.url}" height=700></iframe>'))
    scope = page.frame_locator("iframe")
    answer(scope, 0)
    let_time_pass(page, 9.1)
    expect(scope.get_by_role("status")).to_contain_text("still there")
    page.get_by_text("Your study").click()
    expect(scope.get_by_role("status")).to_be_empty()
    expect(scope.get_by_text("Question 2")).to_be_visible()


def test_taps_do_not_keep_a_hidden_test_open(clinic, page, site, examples):
    page.goto(example_page(site, examples, "widget", clinic))
    answer(page, 3)
    page.evaluate("document.querySelector('catengine-test').style.display = 'none'")
    for _ in range(2):
        let_time_pass(page, 6)
        page.get_by_text("Your study").tap()
    page.evaluate("document.querySelector('catengine-test').style.display = ''")
    expect_closed(page, may_go_on=True)


@pytest.mark.parametrize("then", ["wait", "reload", "go on"])
def test_keep_this_page_open_stays_until_the_answer_is_sent(clinic, page, then):
    page.goto(f"{clinic.url}/#session={begun(clinic, 'a')}")
    shown(page)
    page.route("**/choices", lambda route: route.abort())
    option(page, 3).tap()
    status = page.get_by_role("status")
    expect(status).to_contain_text("Keep this page open")
    let_time_pass(page, 9.1)
    expect(status).to_contain_text("still there")
    expect(status).to_contain_text("Keep this page open")
    let_time_pass(page, 1)
    expect_closed(page, may_go_on=True)
    if then == "reload":
        page.reload()
    elif then == "go on":
        press(page, "same_person")
    expect(status).to_contain_text("Keep this page open")
    assert on_screen(page, status)
    page.unroute("**/choices")
    expect(status).to_be_empty()
    assert only_session(clinic)["flags"] == ["phq9"]


@pytest.mark.parametrize("fault", ["refuses", "hangs"])
@pytest.mark.parametrize("example", ["widget", "iframe", "surveyjs", "jspsych", "static"])
def test_each_example_has_a_way_on_if_the_test_does_not_load(clinic, page, site, examples, example, fault):
    held = []
    page.route(re.compile(f"{clinic.url}/|test.html"), lambda route: held.append(route))
    page.goto(example_page(site, examples, example, clinic), wait_until="domcontentloaded")
    if example == "surveyjs":
        enter_participant(page)
    request = eventually(lambda: page.wait_for_timeout(20) or held)[0]
    if fault == "refuses":
        request.abort()
    expect(page.get_by_text("has not loaded")).to_be_visible()
    way_on(page).click()
    if fault == "hangs":
        request.abort()
    if example == "surveyjs":
        assert page.evaluate("[survey.state, survey.data.catengine_status]") == ["completed", "failed"]
    elif example == "jspsych":
        expect(page.locator("pre")).to_contain_text('"finished": false')


@pytest.mark.parametrize("example", ["widget", "iframe", "surveyjs", "jspsych"])
def test_a_test_that_starts_late_takes_the_way_on_back(clinic, page, site, examples, example):
    page.route("**/sessions", lambda route: route.abort())
    page.goto(example_page(site, examples, example, clinic))
    if example == "surveyjs":
        enter_participant(page)
    scope = page.frame_locator("iframe") if example == "iframe" else page
    expect(scope.get_by_text("connection was lost")).to_be_visible()
    expect(way_on(page)).to_be_visible()
    page.unroute("**/sessions")
    answer(scope, 0)
    expect(way_on(page)).to_be_hidden()
    expect(page.get_by_text("has not loaded")).to_be_hidden()


@pytest.mark.parametrize("tool", ["qualtrics", "limesurvey"])
def test_the_manuals_snippets_let_the_respondent_on_only_until_the_test_starts(clinic, page, site, tool):
    if tool == "qualtrics":
        text, may_go_on = f"{QUALTRICS}<script>{snippet('js', clinic)}</script>", "!next.hidden"
    else:
        text = "<textarea id=answer></textarea>" + snippet("html", clinic).replace("{SGQ}", "")
        may_go_on = "answer.value === 'failed'"
    held = []
    page.route(re.compile(r"/\?participant="), lambda route: held.append(route))
    page.goto(site.page(text), wait_until="domcontentloaded")
    expect(page.get_by_text("has not loaded")).to_be_visible()
    assert page.evaluate(may_go_on)
    eventually(lambda: page.wait_for_timeout(20) or held)[0].continue_()
    answer(page.frame_locator("iframe"), 0)
    assert not page.evaluate(may_go_on)
