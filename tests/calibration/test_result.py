"""One result serves one scale and several domains."""

from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
from domains import bank_with
from support import bank_of, generated

import catengine as ce
from catengine.calibration.choices import FittedModel
from catengine.calibration.fitting.models import FIT_MODELS
from catengine.findings import Option, with_flags

FRAME = ce.generate(bank_with(2, 0.5), 600)
DOMAINS = {"a": "a*", "b": "b*"}


@pytest.fixture(scope="module")
def alone():
    return ce.calibrate(FRAME, items="a*")


@pytest.fixture(scope="module")
def together():
    return ce.calibrate(FRAME, domains=DOMAINS)


def codes(result):
    return [warning.code for warning in result.warnings]


def test_a_domain_by_itself_is_the_calibration_of_its_items(alone, together):
    assert together.parts["a"].summary == alone.summary


def test_one_scale_is_its_own_only_part(alone):
    assert alone.parts[""] is alone


def test_one_scale_has_no_correlations(alone):
    assert alone.correlations.empty


@pytest.mark.parametrize("table", ["items", "item_fit", "answer_means", "models"])
def test_the_tables_of_domains_are_stacked(alone, together, table):
    stacked = getattr(together, table)
    pd.testing.assert_frame_equal(stacked[stacked.domain == "a"].drop(columns="domain"), getattr(alone, table))


def test_sum_scores_of_domains_use_the_parameters_of_the_bank(together):
    expected = ce.sum_score_table(together.bank.part("b"))
    assert list(together.sum_scores.query("domain == 'b'").theta) == list(expected.theta)


def test_what_only_one_scale_has_points_to_the_parts(together):
    with pytest.raises(AttributeError, match=r"parts\['a'\]"):
        _ = together.reliability


def test_the_lack_of_a_critical_item_is_said_once():
    result = ce.calibrate(FRAME, domains=DOMAINS, questions={"a1": "Thinking of hurting yourself", "b1": "Suicide"})
    assert codes(result).count("no_critical_item") == 1


@pytest.mark.parametrize(
    ("bank", "names", "is_warned"),
    [("gad7", {}, False), ("phq9", {}, True), ("gad7", {"gad7": "self_harm7"}, True), ("bss-nl", {}, True)],
)
def test_only_a_scale_with_a_sign_of_self_harm_is_warned_of_it(bank, names, is_warned):
    table = ce.generate(bank, 500).iloc[:, 1:-2].rename(columns=names)
    result = ce.calibrate(table, items=list(table))
    assert ("no_critical_item" in codes(result)) == is_warned == ("self-harm" in repr(result))
    assert "no answer raises a flag" in repr(result)


def test_a_critical_item_in_one_domain_serves_the_bank():
    assert "no_critical_item" not in codes(
        ce.calibrate(FRAME, domains=DOMAINS, questions={"b1": "Suicide"}, critical="b1")
    )


def test_a_warning_about_a_domain_keeps_its_code_place_and_option():
    with_floor = FRAME.copy()
    with_floor.loc[:149, FRAME.filter(regex=r"^a\d").columns] = 0
    warnings = ce.calibrate(with_floor, domains=DOMAINS).warnings
    [floor] = [warning for warning in warnings if warning.code == "theta_not_normal"]
    assert floor.place == "a"
    assert floor.options == (Option("latent", "floor"),)


def test_the_reason_for_a_skipped_step_keeps_its_option():
    result = ce.calibrate(generated(bank_of(*[(2, (-0.5, 0.5))] * 5), 400), bifactor=True)
    assert with_flags(result.skipped["The bifactor model"]).endswith("Name them with --domain.")


def test_each_domain_gets_its_polychoric_correlations(cli):
    FRAME.to_csv("two.csv", index=False)
    cli("calibrate", "two.csv", "--domain=a=a*", "--domain=b=b*", "--no-report", "--out", "out")
    assert sorted(path.name for path in Path("out").glob("polychoric*")) == ["polychoric-a.csv", "polychoric-b.csv"]


def test_every_model_on_offer_can_be_fitted():
    assert get_args(FittedModel) == tuple(FIT_MODELS)
