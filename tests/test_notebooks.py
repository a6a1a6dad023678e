"""Names in place of objects, results that save and show themselves, and banks as DataFrames."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import generated

import catengine as ce

PHQ = ce.load_bank("phq9")
RESPONSES = generated(PHQ, 400, theta=pd.Series(range(400)).to_numpy() / 100 - 1)
STORED = Path(__file__).parent / "stored"
STUDY = 'banks = ["phq9"]\nprotocols = ["precision", "brief"]\nn = 200\n'
SITE = 'tests.a.bank = "phq9"\ntests.b.bank = "gad7"\nbatteries.both.tests = ["a", "b"]\n'


def resumed(bank, protocol):
    session = ce.Session(bank, protocol)
    session.answer(session.next_item().id, 2)
    return ce.Session.from_json(bank, protocol, session.to_json()).result


@pytest.mark.parametrize(
    "call",
    [
        lambda bank, protocol: ce.score(bank, RESPONSES, protocol).to_csv(),
        lambda bank, protocol: ce.simulate(bank, protocol, n=50).summary,
        lambda bank, protocol: ce.Session.from_log(bank, protocol, [("phq2", 1)], seed=1).result,
        resumed,
        lambda bank, protocol: ce.generate(bank, 5).to_csv(),
        lambda bank, protocol: (ce.sum_score_table(bank).to_csv(), ce.information_table(bank).to_csv()),
        lambda bank, protocol: ce.short_form(bank, 3).protocol,
        lambda bank, protocol: ce.join_banks({"a": bank, "b": "gad7"}),
        lambda bank, protocol: ce.fit(RESPONSES, anchors=bank, fix_anchors=True).bank,
        lambda bank, protocol: ce.calibrate(RESPONSES, anchors=bank, fix_anchors=True, protocol=protocol).bank,
    ],
)
def test_a_name_or_a_path_gives_what_the_object_does(call, tmp_path):
    ce.save_bank("phq9", tmp_path / "phq9.csv")
    ce.save_protocol("phq9-short", tmp_path / "short.toml")
    expected = repr(call(PHQ, ce.load_protocol("phq9-short")))
    assert repr(call("phq9", "phq9-short")) == expected
    assert repr(call(tmp_path / "phq9.csv", str(tmp_path / "short.toml"))) == expected


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(ce.InputError, match=r"phq99 is neither a file nor a shipped bank .*gad7"):
        ce.score("phq99", RESPONSES)


def table():
    return ce.read_table("d.csv")


@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("simulate phq9 d.csv --protocol phq9-bands", lambda: ce.simulate("phq9", "phq9-bands", table())),
        ("simulate both.csv --n 200", lambda: ce.simulate("both.csv", "precision", n=200)),
        ("simulate site.toml --n 200", lambda: ce.simulate_battery("site.toml", n=200)),
        ("calibrate d.csv", lambda: ce.calibrate(table())),
        ("design gad7 --cut-sum 10 --fixed 2", lambda: ce.design("gad7", cut_sum=10, fixed=2)),
        ("short-form phq9 --length 3", lambda: ce.short_form("phq9", 3)),
        ("study study.toml", lambda: ce.run_study("study.toml", "cells")),
        ("validate d.csv --outcome case --score phq2", lambda: ce.validate(table(), "case", "phq2")),
        ("validate --sensitivity 0.9 --specificity 0.8", lambda: ce.base_rates(0.9, 0.8)),
        ("regress d.csv --outcome case --predictors phq2", lambda: ce.regress(table(), "case", "phq2")),
        (
            "rank d.csv --outcome case --items phq1,phq2 --methods forward --keep 1",
            lambda: ce.rank(table(), "case", "phq1,phq2", methods="forward", keep=1),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_result_saves_what_its_command_writes_and_shows_its_report(cli, write, command, call):
    RESPONSES.assign(case=(RESPONSES.sum(axis=1) >= 10).map({True: "yes", False: "no"})).to_csv("d.csv", index=False)
    ce.save_bank(ce.join_banks({"mood": "phq9", "worry": "gad7"}), "both.csv")
    write("study.toml", STUDY)
    write("site.toml", SITE)
    cli(*command.split(), "--out", "command")
    result = call()
    result.save("saved")
    saved, written = (
        {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
        for folder in ("saved", "command")
    )
    assert saved.keys() == written.keys()
    assert [name for name in saved if saved[name] != written[name]] == []
    assert result.methods.endswith(f"The analysis used catengine {ce.__version__}.")
    assert "<h2>Methods</h2>" in result._repr_html_() and "<html" not in result._repr_html_()


def test_saving_replaces_no_edited_file(tmp_path):
    result = ce.short_form("phq9", 3)
    result.save(tmp_path)
    (tmp_path / "protocol.toml").write_text("# mine")
    with pytest.raises(ce.InputError, match="force=True"):
        result.save(tmp_path)
    result.save(tmp_path, force=True)
    assert ce.load_protocol(tmp_path / "protocol.toml") == result.protocol


def test_figures_show_without_pyplot():
    script = """
import sys, catengine as ce
figures = ce.short_form("phq9", 3).figures()
assert figures["error"]._repr_png_().startswith(b"\\x89PNG") and "<img" in figures._repr_html_()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["phq9", "bss-nl", *(STORED / number / "bank.csv" for number in "1245")])
def test_a_bank_returns_whole_from_a_dataframe(name):
    bank = ce.load_bank(name)
    again = ce.load_bank(bank.to_frame())
    assert again.model_dump(exclude={"read_as"}) == bank.model_dump(exclude={"read_as"})


def test_some_of_a_banks_rows_keep_its_metric_and_lose_its_bands(caplog):
    some = ce.load_bank(PHQ.to_frame().head(4))
    assert (some.items, some.metric, some.about.bands) == (PHQ.items[:4], PHQ.metric, ())
    assert "bands" in caplog.text


def test_mirts_coefficients_with_their_row_names():
    frame = pd.DataFrame({"a1": [2.0, 1.0], "d1": [1.0, 0.5], "d2": [-1.0, None]}, index=["sad", "tired"])
    assert [(item.id, item.b) for item in ce.load_bank(frame).items] == [("sad", (-0.5, 0.5)), ("tired", (-0.5,))]


def test_domains_print_as_a_table():
    result = ce.simulate(ce.join_banks({"mood": "phq9", "worry": "gad7"}), "precision", n=200)
    head, mood, worry = (line.split() for line in repr(result).splitlines()[-3:])
    assert (head[:2], mood[0]) == (["Domain", "Items"], "mood")
    assert worry[:2] == ["worry", f"{result.summary['domains']['worry']['mean_items']:.2f}"]


@pytest.mark.parametrize("columns", ["item", ["item", "model"]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_dataframes_index_gives_the_ids(columns, drop):
    assert ce.load_bank(PHQ.to_frame().set_index(columns, drop=drop)).items == PHQ.items


def test_items_that_are_numbered_in_an_index_keep_their_numbers():
    frame = pd.DataFrame({"item": [7, 3], "a": [2.0, 1.0], "b1": [0.0, 1.0]})
    assert ce.load_bank(frame.set_index("item")).ids == ["7", "3"]
