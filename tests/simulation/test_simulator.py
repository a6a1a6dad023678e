import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import twins
from support import TOY_BANK, TOY_RESPONSES, edited, generated, protocol

import catengine as ce
from catengine.cat import walk
from catengine.simulation import runner
from catengine.stats.intervals import wilson

BSS, STUDY = ce.load_bank("bss-nl"), ce.load_protocol("bss-2014")


def test_the_studys_rule_on_drawn_respondents():
    summary = ce.simulate(BSS, STUDY, n=200_000).summary
    assert summary["mean_items"] == pytest.approx(4.32, abs=0.015)
    assert (summary["missed_share"], summary["false_alarm_share"]) == pytest.approx((0.033, 0.019), abs=0.0015)
    assert "Nobody can be confidently below" in summary["warnings"][-1]


def test_the_studys_rule_on_the_shared_file(shared):
    summary = ce.simulate(BSS, STUDY, ce.read_table(shared / "data/bss-nl-simulated.csv")).summary
    assert [summary[key] for key in ("full_above", "missed", "false_alarms", "undecided")] == [
        426,
        17,
        4,
        170,
    ]


@pytest.mark.parametrize("rules", [STUDY, STUDY.override(randomesque=4)], ids=["fixed", "randomesque"])
def test_results_depend_on_neither_threads_nor_the_memo_nor_n(rules, monkeypatch):
    one, three = (ce.simulate(BSS, rules, n=30_000, seed=5, threads=threads) for threads in (1, 3))
    assert one.summary == three.summary
    pd.testing.assert_frame_equal(one.respondents, three.respondents)
    monkeypatch.setattr(runner, "Walker", partial(walk.Walker, memo_bytes=64))
    pd.testing.assert_frame_equal(ce.simulate(BSS, rules, n=9_000, seed=5).respondents, one.respondents.head(9_000))
    assert ce.simulate(BSS, rules, n=30_000, seed=6).summary["missed"] != one.summary["missed"]


def test_a_random_path_does_not_depend_on_who_else_is_in_the_file():
    frame, rules = generated(BSS, 40).assign(id=range(40)), STUDY.override(select="random")
    everyone, some = (ce.simulate(BSS, rules, rows).respondents for rows in (frame, frame.iloc[30:]))
    pd.testing.assert_frame_equal(everyone.iloc[30:], some)


def test_the_summary_equals_one_worked_out_from_the_rows():
    frame = generated(BSS, 500, gaps=0.3)
    frame.iloc[0], frame.iloc[1, 2:] = np.nan, np.nan
    result = ce.simulate(BSS, STUDY.override(cut_sum=6, always=("bss12", "bss16")), frame)
    rows, s = result.respondents.iloc[1:], result.summary
    assert result.respondents.iloc[0][["theta", "full_theta", "classification", "stopped_by"]].isna().all()
    low, high = frame.sum(axis=1)[1:], frame.fillna(2).sum(axis=1)[1:]
    assert list(rows.full_classification.fillna("open")) == list(
        np.select([low >= 6, high < 6], ["above", "below"], "open")
    )
    chance = np.array(
        [twins.sum_distribution(BSS, row.dropna().to_dict())[6:].sum() for _, row in frame[1:].iterrows()]
    )
    (cleared, missed), (false_alarms, caught) = (
        ((1 - chance[side]).sum(), chance[side].sum())
        for side in (rows.classification == s for s in ("below", "above"))
    )
    error = rows.theta - rows.full_theta
    expected = {
        "n": 500,
        "mean_items": rows.n_items.mean(),
        "sd_items": rows.n_items.std(),
        "missed": round(missed),
        "false_alarms": round(false_alarms),
        "sensitivity": caught / (caught + missed),
        "specificity": cleared / (cleared + false_alarms),
        "kappa": 2
        * (caught * cleared - missed * false_alarms)
        / ((caught + false_alarms) * (false_alarms + cleared) + (caught + missed) * (missed + cleared)),
        "undecided": (~rows.decided).sum(),
        "unclassified": rows.classification.isna().sum(),
        "reference_open": rows.full_classification.isna().sum(),
        "correlation": rows.theta.corr(rows.full_theta),
        "bias": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "flagged": (frame[["bss12", "bss16"]] > 0).any(axis=1).sum(),
        "critical_unanswered": frame[["bss12", "bss16"]].isna().any(axis=1).sum(),
    }
    assert {key: s[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert (
        result.exposure.set_index("item").asked.to_dict()
        == rows["items"].str.split().explode().value_counts().to_dict()
    )
    assert all(frame.loc[index, names.split()].notna().all() for index, names in rows["items"].head(200).items())


def test_warnings_name_what_cannot_work():
    assert "Nobody can be below" in ce.simulate(BSS, protocol(estimator="wle", cut=-1, max_items=4), n=1).warnings[0]
    assert "SE < 0.1" in ce.simulate(BSS, ce.load_protocol().override(se=0.1), n=1).warnings[0]
    assert ce.simulate(BSS, STUDY.override(cut=0.5, ask_critical=True), n=1).warnings == []


def test_the_command_writes_its_files(cli, toy_files, tmp_path):
    shown = cli("simulate", *toy_files, "--cut", "0", "--max-items", "3", "--out", "out", "--figures", "png")
    assert "names no model" in shown.out
    assert "coded from 0" in shown.out
    rows = pd.read_csv(tmp_path / "out/respondents.csv", dtype={"id": str})
    assert list(rows.id) == ["007", "008", "009", "010", "011"]
    assert list(rows.classification.fillna("")) == ["above", "below", "above", "", ""]
    summary = json.loads((tmp_path / "out/summary.json").read_text(encoding="utf-8"))
    assert (summary["n"], summary["mean_items"], summary["version"]) == (5, 2.5, ce.__version__)
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8").count("<img") == 4
    assert (tmp_path / "out/tree.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("bank", "responses", "flags", "words"),
    [
        (TOY_BANK, TOY_RESPONSES, ["--always", "Z"], ["no item 'Z'"]),
        (TOY_BANK, TOY_RESPONSES.replace("007,2", "007,9"), [], ["row 2", "column A", "--missing 9"]),
        (TOY_BANK.replace("-1,0,1,2", "0,-1,1,2"), TOY_RESPONSES, [], ["row 2", "item A", "out of order"]),
        (TOY_BANK + "a,1,0\n", TOY_RESPONSES, [], ["more than once"]),
        (TOY_BANK, "id,A,id\n1,0,1\n", [], ["'id' more than once"]),
        (TOY_BANK, "id,A,A\n1,0,1\n", [], ["'A' more than once"]),
        (TOY_BANK, "id,A\n1,0\n1,1\n", [], ["row 3", "duplicate", "--id none"]),
        (TOY_BANK, TOY_RESPONSES, ["--min-items", "4", "--max-items", "2"], ["min_items"]),
        ("item,a,b1,first_code\nA,1,0,0\n", "id,A\n1,1\n2,2\n", [], ["--first-code 1"]),
        (TOY_BANK, "id,A,B\n1,2,3\n", [], ["--first-code"]),
        (TOY_BANK, TOY_RESPONSES, ["--n", "5"], ["--n"]),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, write, tmp_path, bank, responses, flags, words):
    error = cli("simulate", write("b.csv", bank), write("r.csv", responses), *flags, "--out", "out", status=2).err
    assert error.count("\n") == 1
    assert [word for word in words if word not in error] == []
    assert not (tmp_path / "out").exists()


def test_users_text_stays_text(cli, write, tmp_path):
    bank = write("b.csv", "item,a,b1,label\n<b>$x_$,1,0,<script>$\\frac$\n=B,1,1,\n")
    cli(
        "simulate",
        bank,
        write("r.csv", "id,<b>$x_$,=B\n=1+1,0,1\n-5,1,\n"),
        "--always",
        "<b>$x_$",
        "--out",
        "out",
    )
    assert list(pd.read_csv(tmp_path / "out/respondents.csv").id) == ["'=1+1", "-5"]
    assert "'=B" in (tmp_path / "out/exposure.csv").read_text()
    assert "<b>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_an_output_never_replaces_an_input(cli, write, toy_files):
    scores = write("scores.csv", TOY_RESPONSES)
    assert "replace an input" in cli("score", toy_files[0], scores, "--out", ".", status=2).err
    assert scores.read_text() == TOY_RESPONSES


@pytest.mark.parametrize("cut", [{"cut_sum": 8}, {"cut": 0.4}])
def test_who_is_missed_equals_a_count_from_the_rows(cut):
    frame = generated(BSS, 20_000)  # more than one chunk
    result = ce.simulate(BSS, ce.Protocol(min_items=1, max_items=3, **cut), frame)
    rows, misses = result.respondents, result.summary["misses"]
    cases = rows.full_classification == "above"
    missed = cases & (rows.classification == "below")
    start = frame.sum(axis=1) if "cut_sum" in cut else 0.4 + (rows.full_theta - 0.4) // 0.25 * 0.25
    expected = missed[cases].groupby(start).agg(["size", "sum"]).loc[: start[missed].max()]
    assert missed.sum() > 100 and (misses["count"], misses["of"]) == (missed.sum(), cases.sum())
    found = pd.DataFrame(misses["by_distance"])[["from", "cases", "missed"]]
    np.testing.assert_allclose(found, expected.reset_index())
    unasked = ~rows["items"][missed].str.get_dummies(" ").reindex(columns=BSS.ids, fill_value=0).astype(bool)
    assert {one["item"]: (one["unasked"], one["endorsed"]) for one in misses["by_item"]} == {
        item: (unasked[item].sum(), (unasked[item] & (frame[item][missed] > 0)).sum())
        for item in BSS.ids
        if unasked[item].any()
    }


def test_rows_with_an_unknown_sum_count_among_the_missed_as_in_the_summary():
    s = ce.simulate(BSS, ce.Protocol(min_items=1, max_items=3, cut_sum=8), generated(BSS, 2000, gaps=0.3)).summary
    assert s["reference_open"] > 100
    assert s["misses"]["count"] / s["misses"]["of"] == pytest.approx(1 - s["sensitivity"])


@pytest.mark.parametrize(
    ("items", "verdict"), [(1, "too low"), (3, "to compare groups"), (9, "close enough to replace it")]
)
def test_a_test_without_a_cut_off_gets_a_verdict(items, verdict):
    plain = edited(BSS, bss12={"critical": None}, bss16={"critical": None})
    result = ce.simulate(plain, ce.Protocol(min_items=items, max_items=items))
    assert verdict in result.conclusion[1] and ("For closer scores" in result.next_step) == (items < 9)


def test_an_interval_survives_a_count_that_rounding_put_above_its_total():
    assert wilson(0.1 + 0.2, 0.3, z=0) == pytest.approx((1, 1))


def test_a_prior_far_from_the_respondents_is_named_and_the_advice_removes_the_bias():
    bank, four = ce.load_bank("phq9"), ce.Protocol(min_items=4, max_items=4)
    runs = [
        ce.simulate(bank, four.override(prior=ce.Normal(mean=prior)), population=ce.Normal(mean=mean))
        for prior, mean in ((0, 0), (0, 1.6), (1.5, 1.6))
    ]
    assert ["set prior" in " ".join(run.warnings) for run in runs] == [False, True, False]
    assert runs[1].summary["bias"] < -0.05 < runs[2].summary["bias"]


def test_a_band_rule_replaces_the_rule_on_the_standard_error():
    rules = [ce.load_protocol("precision").override(band=0.95, se=se).stop for se in (None, 0.3)]
    assert [{rule.kind for rule in stop} for stop in rules] == [{"band"}, {"band", "se"}]
