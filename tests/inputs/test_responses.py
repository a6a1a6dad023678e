import contextlib
import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TOY_RESPONSES, TOY_THETAS, edited, generated

import catengine as ce

HEADER, *ROWS = TOY_RESPONSES.splitlines()
FRAME = pd.read_csv(io.StringIO(TOY_RESPONSES), dtype={"id": str})
LONG = FRAME.melt("id", var_name="item", value_name="resp")


def check(bank, path, **reading):
    scores = ce.score(bank, ce.read_table(path, bank.ids), reading=ce.Reading(**reading))
    assert list(scores.id) == ["007", "008", "009", "010", "011"]
    np.testing.assert_allclose(scores.theta, TOY_THETAS, atol=1e-4)


def lines(*rows):
    return "\n".join(rows) + "\n"


def recoded(change):
    return FRAME.set_index("id").map(change, na_action="ignore").reset_index()


@pytest.mark.parametrize(
    "text",
    [
        TOY_RESPONSES.replace(",", ";"),
        TOY_RESPONSES.replace(",", "\t"),
        "\ufeff" + TOY_RESPONSES.replace("\n", "\r\n"),
        TOY_RESPONSES.swapcase(),
        TOY_RESPONSES.replace(",", " , "),
        TOY_RESPONSES.replace("\n", ",,\n"),
        lines("Study, wave 2", "", "sep=,", HEADER, "", ROWS[0], ",,,,,", *ROWS[1:], ",,,,,", " "),
        FRAME.to_csv(index=False, sep=";", decimal=","),
        FRAME.set_index("id").rename_axis(None).to_csv(na_rep="NA"),
        FRAME.rename(columns={"id": "record_id"}).assign(x_complete=2).to_csv(index=False, na_rep="UNK"),
        recoded(lambda code: f"AO0{code + 1:.0f}")
        .assign(token=list("abcde"), lastpage=1, startlanguage="en")
        .to_csv(index=False),
        lines(
            f"StartDate,{HEADER}",
            "Start Date,id,a?,b?,c?,d?,e?",
            '"{""ImportId"":""x""}",,,,,,',
            *(f"2024,{row}" for row in ROWS),
        ),
        LONG.to_csv(index=False),
    ],
)
def test_text_as_people_save_it(toy, write, text):
    check(toy, write("answers.csv", text))


def test_excel_spss_stata_and_sas(toy, tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    pyreadstat.write_sav(FRAME.fillna(99), tmp_path / "a.sav", missing_ranges={name: [99] for name in toy.ids})
    pyreadstat.write_dta(FRAME, tmp_path / "a.dta", variable_value_labels={"A": {0: "never"}})
    pyreadstat.write_xport(FRAME, tmp_path / "a.xpt")
    for path in tmp_path.glob("a.*"):
        check(toy, path)
        path.write_bytes(b"not such a file")
        with pytest.raises(ce.InputError, match="cannot be read"):
            ce.read_table(path)


def test_labels_missing_codes_other_codes_and_other_names(toy, write):
    words = ["None", "A little", "Some", "Much", "Always"]
    labelled = edited(toy, **{item.id: {"options": words[: len(item.codes)]} for item in toy.items})
    check(labelled, write("a.csv", recoded(lambda code: words[int(code)].upper()).to_csv(index=False)))
    check(
        toy,
        write("a.csv", FRAME.fillna({"A": -9}).to_csv(index=False, na_rep="refused")),
        missing=[-9, "Refused"],
    )
    check(toy, write("a.csv", recoded(lambda code: code + 1).to_csv(index=False)), first_code=1)
    renamed = write("a.csv", lines("who,x1,x2,x3,x4,x5", *ROWS))
    check(toy, renamed, id=["who"], items=["x*"])
    check(toy, renamed, id=["who"], rename={f"x{n}": name for n, name in enumerate("ABCDE", 1)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,A,B\n1,2,0\n2,3\n", "row 3 has 2 of"),
        ("id,A,B\n1,2,0,1\n", "row 2 has 4 cells"),
        ('id,A,B\n1,"2,0\n2,3,1\n', "quotation"),
        ("id,A,B\n1,2.5,0\n", "not a whole number"),
        ("id,A,B\n1,often,0\n", "`labels`"),
        ("id,item,resp\n1,A,0\n1,A,1\n", "duplicate answer"),
        ("id,x,y\n1,0,0\n", "rename="),
        ("id,A,B\n", "no rows"),
    ],
)
def test_what_is_ambiguous_is_refused(toy, write, text, message):
    with pytest.raises(ce.InputError, match=message):
        ce.score(toy, ce.read_table(write("a.csv", text), toy.ids))


def test_a_mistyped_header_or_a_shifted_coding_is_not_scored_silently():
    bank = ce.load_bank("bss-nl")
    frame = generated(bank, 50)
    with pytest.raises(ce.InputError, match=r"rename={.bss1.: .bss01.}"):
        ce.score(bank, frame.rename(columns={"bss01": "bss1"}))
    with pytest.raises(ce.InputError, match="may be coded from 1"):
        ce.score(bank, frame.clip(upper=1) + 1)


def test_text_that_is_not_utf8_is_named(tmp_path):
    (tmp_path / "a.csv").write_bytes("id,A\né,1\n".encode("cp1252"))
    with pytest.raises(ce.InputError, match="UTF-8"):
        ce.read_table(tmp_path / "a.csv")


def test_columns_that_were_not_asked_for_reach_no_output(cli, toy_files, write, tmp_path):
    path = write("a.csv", FRAME.assign(IPAddress="192.0.2.7").to_csv(index=False))
    shown = [cli(command, toy_files[0], path, "--out", "out").out for command in ("score", "simulate")]
    assert not any(
        "192.0.2.7" in text for text in [*shown, *(file.read_text() for file in (tmp_path / "out").iterdir())]
    )


@settings(max_examples=500)
@given(
    st.sampled_from([TOY_RESPONSES, LONG.to_csv(index=False), ""]),
    st.lists(
        st.tuples(
            st.integers(0, 90),
            st.integers(0, 6),
            st.sampled_from([*',,;\t\n\n"A1 9-.\0é', "id", "1e999", "AO00", "NA"]),
        ),
        max_size=6,
    ),
)
def test_fuzzed_responses_give_scores_or_a_message(toy, write, text, edits):
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    with contextlib.suppress(ce.InputError):
        scores = ce.score(toy, ce.read_table(write("a.csv", text), toy.ids))
        assert list(scores.theta.notna()) == list(scores.n_items > 0)


def test_every_shared_bank_with_every_shared_response_file(shared):
    expected = pd.read_csv(shared / "layouts/expected-scores.csv")
    banks = [path for path in (shared / "layouts/banks").iterdir() if path.name != "ltm-abc.csv"]
    assert len(banks) == 11
    assert (
        ce.load_bank(shared / "layouts/banks/ltm-abc.csv").items
        == ce.load_bank(shared / "layouts/banks/clean.csv").items[:3]
    )
    for bank in map(ce.load_bank, banks):
        for path in (shared / "layouts/responses").iterdir():
            scores = ce.score(bank, ce.read_table(path, bank.ids), id="token" * (path.stem == "limesurvey"))
            assert list(scores.id) == list(expected.id), (bank, path)
            np.testing.assert_allclose(
                scores[["theta", "se"]], expected[["theta", "se"]], atol=1e-6, err_msg=f"{bank} {path}"
            )


def test_nhanes_scores_alike_from_sas_and_spss(shared):
    bank, reading = ce.load_bank("phq9"), ce.Reading(items=["DPQ0*"], missing=[7, 9])
    tables = [ce.read_table(shared / f"data/nhanes-2017-dpq.{kind}") for kind in ("xpt", "sav")]
    from_sas, from_spss = (ce.score(bank, table, reading=reading) for table in tables)
    pd.testing.assert_frame_equal(from_sas, from_spss)
    assert (from_sas.id[0], from_sas.theta.isna().sum() >= 439) == ("93705", True)
    with pytest.raises(ce.InputError, match="missing="):
        ce.score(bank, tables[0], reading=ce.Reading(items=["DPQ0*"]))


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_rs_write_table_with_row_names(toy, write, separator):
    text = '"A" "B" "C"\n"007" 2 3 1\n"011" NA NA 0\n'.replace(" ", separator)
    scores = ce.score(toy, ce.read_table(write("r.txt", text), toy.ids))
    assert scores.id.tolist() == ["007", "011"] and scores.theta.tolist() == pytest.approx([0.5850, -0.4699], abs=1e-4)


def test_python_says_what_the_command_would(caplog):
    bank = ce.load_bank("phq9")
    frame = pd.DataFrame([[0, 1] * 4], pd.Index([31131], name="id"), bank.ids[:8])
    assert ce.score(bank, frame, not_asked="phq9").id.tolist() == [31131] and "phq9 can raise no flag" in caplog.text
    with pytest.raises(ce.InputError, match=r"rename={.phq9_harm.: .phq9.}"):
        ce.score(bank, frame.assign(phq9_harm=1))
    with pytest.raises(ce.InputError, match="load_bank"):
        ce.score(frame, frame)
