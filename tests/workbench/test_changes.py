"""What follows when a user goes back, or changes the workbench's folder by hand."""

import shutil

import pytest
from researching import ANSWERS, WORDS, as_file, designed, word_fields, worded
from support import generated

import catengine as ce


def calibrated(researcher, content=None, **ticks):
    researcher.upload(content or as_file(ANSWERS))
    researcher.send("data", action="check", **ticks)
    return researcher.send("bank", action="calibrate")


def give_points(researcher, points):
    fields = word_fields(researcher)
    researcher.send("data", action="check", **{fields[word]: str(n) for word, n in points.items()})
    researcher.send("bank", action="calibrate")


def test_a_removed_folders_name_is_not_given_to_another_design(researcher):
    designed(researcher)
    worded(researcher)
    researcher.send("download", action="paper")
    shutil.rmtree(researcher.bench.folder / "design-1")
    assert "Saved in design-2" in researcher.send("explore", action="design")
    assert "Saved in design-3" in researcher.send("explore", action="design", cut_sum="12")
    assert "Download the card" not in researcher.read("download")


@pytest.mark.parametrize("name", ["bank.csv", "summary.json"])
def test_a_calibration_that_lost_a_file_is_made_again(researcher, name):
    calibrated(researcher)
    (researcher.bench.folder / "calibration-1" / name).unlink()
    assert "calibrate or choose a bank" in researcher.read("explore")
    assert "Saved in calibration-2" in researcher.send("bank", action="calibrate")


def test_data_that_are_edited_in_place_outdate_every_result(researcher):
    calibrated(researcher)
    (researcher.bench.folder / "data/answers.csv").write_bytes(as_file(ANSWERS[:400]))
    assert "has 400 rows" in researcher.read("data")
    assert "calibrate or choose a bank" in researcher.read("explore")


def test_the_sliders_follow_data_that_are_edited_in_place(researcher):
    calibrated(researcher)
    researcher.send("bank", shipped="gad7")
    researcher.send("explore", action="save", people="file")
    for answers in (ANSWERS, ANSWERS[:400]):
        (researcher.bench.folder / "data/answers.csv").write_bytes(as_file(answers))
        cases = (answers.sum(axis=1) >= 8).sum()
        assert f"0 of {cases}" in researcher.read("figures?max_items=7&se=0&cut_sum=8")


def test_the_wordings_answers_follow_the_points_and_keep_their_edits_otherwise(researcher):
    researcher.upload(as_file(ANSWERS.map(WORDS.__getitem__)))
    give_points(researcher, dict(zip(WORDS, (3, 2, 1, 0), strict=True)))
    researcher.send("wording", action="save", **{"text-0": "First"})
    give_points(researcher, dict(zip(WORDS, (0, 1, 2, 3), strict=True)))
    fields = researcher.fields("wording")
    assert (fields["options"].split(), fields["options-0"], fields["text-0"]) == (WORDS, "", ["First"])

    researcher.send("wording", action="save", options="\n".join(WORDS[::-1]))
    assert "the answers of gad1 in the order of their points" in worded(researcher)
    researcher.send("wording", action="save", options="Nooit\nZelden\nVaak\nAltijd")
    researcher.send("bank", answer='{"drop": ["gad7"]}')
    assert researcher.fields("wording")["options"] == "Nooit\nZelden\nVaak\nAltijd"
    researcher.send("wording", action="save", help="Our new number")
    researcher.send("bank", restore="gad7")
    assert researcher.fields("wording")["help"] == "Our new number"


def test_no_patient_reads_the_stand_in_for_an_answer_that_nobody_chose(researcher):
    researcher.upload(as_file(ANSWERS.replace(2, 1).map(WORDS.__getitem__)))
    give_points(researcher, {"Never": 0, "Seldom": 1, "Always": 3})
    researcher.press("data", "The file is right as it is")
    researcher.send("bank", action="calibrate")
    assert "words in place of “2 (nobody chose this answer)”" in worded(researcher)


def test_a_broken_wording_file_says_how_to_go_on(researcher):
    designed(researcher)
    worded(researcher)
    path = researcher.bench.folder / "wording-1/wording.toml"
    path.write_text("title = ")
    assert "Correct that file, or delete it" in researcher.read("wording")
    path.unlink()
    assert "Saved in wording-2" in researcher.read("wording")


def test_critical_and_reversed_ticks_outlast_a_change_of_the_ids(researcher):
    researcher.upload(as_file(ANSWERS.assign(person=range(500))))
    researcher.send("data", action="check", id="person", critical=["gad2"], reverse=["gad3"])
    fields = researcher.fields("data")
    assert (fields["critical"], fields["reverse"]) == (["gad2"], ["gad3"])


def test_a_dropped_item_returns_when_it_is_ticked_critical(researcher):
    calibrated(researcher)
    researcher.send("bank", answer='{"drop": ["gad7"]}')
    researcher.send("data", action="check", critical=["gad7"])
    assert "flagged if endorsed: gad7" in researcher.send("bank", action="calibrate")
    assert ce.load_bank(researcher.bench.folder / "calibration-3/bank.csv").items[-1].critical == 1


def test_a_look_at_a_shipped_bank_loses_nothing_and_says_that_the_ticks_do_not_count(researcher):
    calibrated(researcher, critical=["gad2"])
    researcher.send("explore", action="design", cut_sum="12")
    assert "your Critical tick on gad2 does not count" in researcher.send("bank", shipped="gad7")
    assert researcher.fields("explore")["cut_sum"] == ["10"]
    researcher.send("bank", action="calibrate")
    assert "Your screener, for a total of 12 or more" in researcher.read("explore")


@pytest.mark.parametrize("is_worded_first", [True, False])
def test_an_item_that_is_put_back_follows_the_shared_answers(researcher, is_worded_first):
    calibrated(researcher)
    if is_worded_first:
        researcher.send("wording", action="save", options="D\nC\nB\nA")
    researcher.send("bank", answer='{"drop": ["gad2"]}')
    researcher.send("wording", action="save", options="A\nB\nC\nD", **{"options-5": "W\nX\nY\nZ"})
    researcher.send("bank", restore="gad2")
    fields = researcher.fields("wording")
    assert fields["options"] == "A\nB\nC\nD"
    assert [fields[f"options-{n}"] for n in range(7)] == [""] * 6 + ["W\nX\nY\nZ"]


def test_a_translation_outlasts_a_corrected_capital_and_reaches_an_item_that_was_dropped(researcher):
    words = ANSWERS.map(WORDS.__getitem__)
    researcher.upload(as_file(words.replace("Often", "often")))
    give_points(researcher, {"Never": 0, "Seldom": 1, "often": 2, "Always": 3})
    researcher.read("wording")
    researcher.send("bank", answer='{"drop": ["gad1"]}')
    researcher.send("wording", action="save", options="Nooit\nZelden\nVaak\nAltijd")
    calibrated(researcher, as_file(words))
    researcher.send("bank", restore="gad1")
    fields = researcher.fields("wording")
    assert fields["options"] == "Nooit\nZelden\nVaak\nAltijd" and not any(fields[f"options-{n}"] for n in range(7))


def test_ticks_hold_whatever_the_headings_letter_case(researcher):
    answers = generated(ce.load_bank("phq9"), 300)
    researcher.upload(as_file(answers))
    researcher.send("data", action="check", critical=["phq9"])
    (researcher.bench.folder / "data/answers.csv").write_bytes(as_file(answers.rename(columns=str.upper)))
    assert researcher.fields("data")["critical"] == ["PHQ9"]
    researcher.send("data", action="check")
    page = researcher.send("bank", shipped="phq9")
    assert "flagged if endorsed: phq9" in page and "does not count" not in page
