"""The workbench's steps, without a browser."""

import io
import json
import zipfile

import pandas as pd
import pytest
from cards import wording_text
from researching import ANSWERS, WORDS, as_file, designed, word_fields, worded

import catengine as ce


@pytest.mark.parametrize(
    ("content", "buttons"),
    [
        (as_file(ANSWERS.assign(note="é"), "cp1252"), ["Read it as cp1252"]),
        (as_file(ANSWERS, header=False), ["No row names the columns"]),
        (as_file(ANSWERS.mask(ANSWERS.index.to_series() % 40 == 0, 9, axis=0)), ["9 means no answer"]),
        (as_file(ANSWERS.assign(gad8=ANSWERS.gad1 + ANSWERS.gad2)), ["Leave out gad8"]),
    ],
    ids=["encoding", "header", "missing", "total"],
)
def test_what_is_ambiguous_is_a_question_with_buttons(researcher, content, buttons):
    researcher.upload(content)
    page = researcher.send("data", action="check")
    for label in buttons:
        assert "--" not in page and "`" not in page
        page = researcher.press("data", label)
    if not researcher.bench.choices.is_checked:  # the columns were not on show before
        researcher.send("data", action="check")
    assert "fit for use" in researcher.send("bank", action="calibrate")
    assert len(ce.load_bank(researcher.bench.folder / "calibration-1/bank.csv")) == 7


def test_words_take_the_points_that_are_chosen(researcher):
    words = ANSWERS.map(WORDS.__getitem__)
    words.loc[3, "gad2"] = "Rather not say"
    words.loc[0, "gad1"] = words.gad1[0].lower()
    researcher.upload(as_file(words))
    assert "give the points of" in researcher.send("data", action="check")
    fields = word_fields(researcher)
    points = {fields[word]: str(n) for n, word in enumerate(WORDS, 1)} | {fields["Rather not say"]: "none"}
    assert "have the same points" in researcher.send("data", action="check", **points | {fields["Often"]: "2"})
    researcher.send("data", action="check", **points)
    researcher.send("bank", action="calibrate")
    expected = ce.fit(ANSWERS.mask(words == "Rather not say") + 1).bank
    bank = ce.load_bank(researcher.bench.folder / "calibration-1/bank.csv")
    assert (bank.lowest_sum, bank.parameter_digest) == (7, expected.parameter_digest)
    assert researcher.fields("wording")["options"].split() == WORDS


def test_an_item_is_dropped_and_put_back_and_its_wording_stays(researcher):
    researcher.upload(as_file(ANSWERS.assign(gad7=3 - ANSWERS.gad7)))
    researcher.send("data", action="check", reverse=["gad7"])
    researcher.send("bank", action="calibrate")
    researcher.send("wording", action="save", **{"text-0": "First", "text-6": "Last"})
    assert "Put gad7 back" in researcher.send("bank", answer='{"drop": ["gad7"]}')
    assert "Totals run from 0 to 18" in researcher.read("explore") and "You dropped gad7" in researcher.read("explore")
    assert researcher.fields("wording")["text-0"] == ["First"] and "text-6" not in researcher.fields("wording")
    assert "Saved in calibration-1" in researcher.send("bank", restore="gad7")
    assert researcher.fields("wording")["text-6"] == ["Last"]


def test_a_changed_tick_outdates_the_later_steps(researcher):
    researcher.upload(as_file(ANSWERS))
    researcher.send("data", action="check")
    researcher.send("bank", action="calibrate")
    other_tab = researcher.fields("explore")
    researcher.send("data", action="save", critical=["gad1"])
    assert "First check your answers" in researcher.read("explore")
    assert "out of date" in researcher.client.post("explore", data=other_tab | {"action": "design"}).text
    researcher.send("data", action="save", critical=[])
    assert "Totals run from" in researcher.read("explore")


def test_items_that_are_named_by_their_questions(researcher):
    questions = [f'Did you feel "{n}", or = worse [*]?' for n in range(7)]
    researcher.upload(as_file(ANSWERS.assign(gad3=3 - ANSWERS.gad3).set_axis(questions, axis=1)))
    researcher.send("data", action="check", critical=[questions[6]])
    assert "Reverse no item by itself" in researcher.send("bank", action="calibrate")
    ids = [question.replace(" ", "_") for question in questions]
    researcher.send("bank", answer=json.dumps({"reverse": [ids[2]]}))
    researcher.send("bank", answer=json.dumps({"drop": [ids[1]]}))
    bank = ce.load_bank(researcher.bench.folder / "calibration-3/bank.csv")
    assert bank.ids == [ids[0], *ids[2:]] and bank.items[1].reverse and bank.items[-1].critical == 1
    assert researcher.fields("data")["reverse"] == [questions[2]]
    assert researcher.fields("wording")["text-0"] == [questions[0]]
    assert "Cases missed" in researcher.read("figures?max_items=3&se=0.4&cut_sum=8")


def test_a_sheet_is_chosen_with_a_button(researcher):
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as sheets:
        pd.DataFrame({"name": ["gad1"], "about": ["worry"]}).to_excel(sheets, sheet_name="Code book", index=False)
        ANSWERS.to_excel(sheets, sheet_name="Answers", index=False)
    researcher.upload(workbook.getvalue(), "two.xlsx")
    assert "has 500 rows" in researcher.press("data", "Use the sheet Answers")
    researcher.send("data", action="check")
    assert "--sheet Answers" in researcher.send("bank", action="calibrate")


def test_work_on_a_file_outlasts_another_and_carries_over_to_a_corrected_copy(researcher):
    researcher.upload(as_file(ANSWERS))
    researcher.send("data", action="check", critical=["gad2"])
    assert "Go back to your work on data/answers.csv" in researcher.upload(as_file(ANSWERS.add_prefix("x")), "b.csv")
    assert "critical" not in researcher.fields("data")
    researcher.send("data", action="earlier", data="data/answers.csv")
    researcher.upload(as_file(ANSWERS))
    assert researcher.bench.choices.is_checked
    assert "answers-2.csv has 499 rows" in researcher.upload(as_file(ANSWERS[1:]))
    assert researcher.fields("data")["critical"] == ["gad2"] and not researcher.bench.choices.is_checked


def test_the_sliders_give_the_figures_of_simulate(researcher):
    researcher.send("bank", shipped="gad7")
    rules = ce.load_protocol().override(min_items=1, max_items=3, se=0.4, cut_sum=8)
    summary = ce.simulate("gad7", rules).summary
    figures = researcher.read("figures?max_items=3&se=0.4&cut_sum=8")
    assert f"{summary['mean_items']:.1f} of 7" in figures
    assert f"{summary['missed']} of {summary['full_above']:,}" in figures


def test_a_cancelled_command_leaves_nothing_and_the_next_one_runs(researcher):
    researcher.send("bank", shipped="bss-nl")
    assert "under way" in researcher.send("explore", action="design", waits=False)
    researcher.send("explore", action="design", waits=False)  # a second tap
    assert "Wait for it" in researcher.send("explore", action="simulate", waits=False)
    researcher.client.post("cancel", data={"page": "explore"})
    assert [path.name for path in researcher.bench.folder.iterdir()] == ["workbench.json"]
    assert "Saved in simulation-1" in researcher.send("explore", action="simulate")


def test_the_work_goes_on_after_a_restart_and_a_download_follows_its_wording(open_workbench):
    first = open_workbench()
    designed(first)
    assert "still needs the title, the help text, the question gad1" in first.send("wording", action="next")
    worded(first)
    first.send("download", action="paper")
    first.bench.close()
    again = open_workbench()
    assert again.client.get("").url.path == "/secret/wording" and "Download the card" in again.read("download")
    assert "&lt;b&gt;Question" in again.client.get("files/paper-1/card.html").text
    again.send("wording", action="save", title="Another")
    assert "Download the card" not in again.read("download")


def test_the_services_folder_serves_by_itself(researcher, tmp_path):
    researcher.send("bank", shipped="phq9")
    researcher.send("explore", action="design")
    researcher.send("wording", {"file": ("w.toml", wording_text(ce.load_bank("phq9")))}, action="import")
    assert "nobody would be told of a flag" in researcher.send("download", action="service")
    researcher.send("download", action="service", flags_watched="on")
    zipfile.ZipFile(io.BytesIO(researcher.client.get("files/service-2.zip").content)).extractall(tmp_path / "it")
    context = ce.create_app(tmp_path / "it/service-2/site.toml").state.context
    context.close()
    (test,) = context.tests.values()
    assert test.protocol == ce.load_protocol(researcher.bench.folder / "design-1/protocol.toml")
    assert context.settings.is_invited_only(test.name) and not test.wording.preview


def test_questions_are_imported_from_a_redcap_dictionary(researcher):
    designed(researcher)
    worded(researcher)
    researcher.send("download", action="redcap")
    dictionary = researcher.client.get("files/redcap-1/redcap.csv").content
    rows = "".join(f'g{n},f,,radio,Imported {n},"0, A | 1, B | 2, C | 3, D"\n' for n in range(7))
    head = (
        ",".join(dictionary.decode("utf-8-sig").splitlines()[0].split(",")[:5])
        + ',"Choices, Calculations, OR Slider Labels"\n'
    )
    upload = {"file": ("old.csv", head + rows)}
    assert "“Its first questions are my items”" in researcher.send("wording", upload, action="import")
    researcher.send("wording", upload, action="import", in_order="on")
    fields = researcher.fields("wording")
    assert (fields["text-6"], fields["options"], fields["help"]) == (["Imported 6"], "A\nB\nC\nD", "Call us")
