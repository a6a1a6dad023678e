"""The verdict on a bank, and the figures that a paper needs."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import bank_of, generated

import catengine as ce
from catengine.irt.tables import level_probabilities


@pytest.fixture(scope="module")
def anxiety(shared):
    return pd.read_csv(shared / "data/promis-anxiety.csv")


def test_promis_anxiety_is_fit_for_use_and_matches_mirt(anxiety, shared):
    folder, result = shared / "reference/promis-anxiety", ce.calibrate(anxiety, items="R*", dif="age,gender,education")
    expected = json.loads((folder / "extras.json").read_text())
    assert result.usable and result.problems.empty
    assert result.summary["reliability"] == pytest.approx(expected["empirical_reliability"], abs=0.003)
    information = result.information.set_index("theta").information[expected["information_at"]]
    assert information.tolist() == pytest.approx(expected["information"], rel=0.005)
    rasch = ce.fit(anxiety, items="R*", model="pcm")
    for value in (rasch.log_likelihood, result.models.set_index("model").log_likelihood["pcm"]):
        assert value == pytest.approx(expected["pcm_log_likelihood"], abs=0.2)
    assert [item.a for item in rasch.bank.items] == pytest.approx([expected["pcm_theta_sd"]] * 29, abs=0.005)
    lz = ce.score(result.bank, anxiety).person_fit
    assert lz.tolist() == pytest.approx(pd.read_csv(folder / "person-fit.csv").lz.tolist(), abs=0.02)


@pytest.mark.parametrize("item", ["R4", "R12", "R27"])
@pytest.mark.parametrize("kind", ["unrelated", "local dependence", "DIF"])
def test_an_item_made_bad_comes_first_with_the_right_reason(anxiety, kind, item):
    rng, own = np.random.default_rng(0), anxiety[item]
    spoilt = {
        "unrelated": {item: rng.permutation(own)},
        "local dependence": {
            "R30": own.where(rng.random(len(own)) > 0.15, (own + rng.choice([-1, 1], len(own))).clip(1, 5))
        },
        "DIF": {item: (own + (anxiety.gender == 1) * (rng.random(len(own)) < 0.8)).clip(1, 5)},
    }[kind]
    result = ce.calibrate(anxiety.assign(**spoilt), items="R*", dif="gender")
    first = result.problems.iloc[0]
    assert (first["item"], first.kind, first.action) == (*spoilt, kind, "drop") and result.to_drop == [*spoilt]
    assert f"fit for use without {first['item']}" in result.conclusion[0]
    assert not ce.calibrate(anxiety.assign(**spoilt), items="R*", drop=result.to_drop).to_drop


def test_a_large_sample_does_not_fail_every_item(shared):
    result = ce.calibrate(pd.read_csv(shared / "data/gad-swl-spin.csv"), items="gad*")
    assert (result.item_fit.s_x2_p < 0.001).all() and result.usable and "misfit" not in set(result.problems.kind)


def test_steep_slopes_and_rare_categories():
    bank = bank_of(*[(2, (0, 1, 3.6))] * 7, (9, (0, 0.5, 1)), (9, (0.1, 0.6, 1.1)))
    result = ce.calibrate(generated(bank, 900))
    assert "Slopes reach" in " ".join(result.conclusion)
    assert result.answer_means.n.min() < 10 and not result.answer_means.query("n < 30").overlaps.any()


def test_the_rasch_model_ties_reversed_items_too():
    frame = generated(bank_of(*((1.5, (j / 5 - 1, 0.5)) for j in range(6)), model="gpcm"), 4000)
    plain, turned = (ce.fit(one, model="pcm") for one in (frame, frame.assign(q2=2 - frame.q2)))
    assert turned.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3) and turned.bank.items[2].reverse
    slope, error = plain.bank.items[0].a, plain.bank.items[0].se[0]
    assert abs(slope - 1.5) < 3 * error < 0.12 and plain.n_parameters == 13


def test_person_fit_against_its_formula():
    bank = ce.load_bank("phq9")
    frame = generated(bank, 50, gaps=0.2)
    scores = ce.score(bank, frame, first_code=0)
    for row, theta, found in zip(frame.to_numpy(), scores.theta, scores.person_fit, strict=True):
        p = level_probabilities(bank.items, np.array([theta]))[~np.isnan(row), :, 0]
        mean, seen = (p * np.log(p)).sum(axis=1), np.log(p[np.arange(len(p)), row[~np.isnan(row)].astype(int)])
        assert found == pytest.approx((seen - mean).sum() / np.sqrt((p * np.log(p) ** 2).sum() - mean @ mean), abs=2e-3)


@pytest.mark.parametrize("enumerated", [10**6, 0])
def test_the_short_form_is_the_best_set(monkeypatch, enumerated):
    monkeypatch.setattr("catengine.designer.short_form._MAX_ENUMERATED_SETS", enumerated)
    bank = ce.load_bank("bss-nl")
    table = ce.information_table(bank).query("-1 <= theta <= 1")
    best = min(combinations(bank.ids, 3), key=lambda ids: (1 / (1 + table[list(ids)].sum(axis=1))).mean())
    form = ce.short_form(bank, 3, theta_range=(-1, 1), always="none")
    assert form.bank.ids == list(best) and len(form.sum_scores) == 7


def test_a_short_form_says_how_to_add_up_reversed_items():
    items = [{"id": f"q{j}", "a": 2, "b": (0, 1), "first_code": 1, "reverse": j == 1} for j in range(3)]
    assert "from 1, and reverses 1 of them: (4 − q1)." in ce.short_form(ce.Bank(items=items), 3).conclusion[3]


def test_a_short_form_keeps_the_critical_items_and_runs(cli):
    cli("short-form", "bss-nl", "--length", 5, "--mean", 1, "--out", "out")
    asked = set(ce.simulate(ce.load_bank("bss-nl"), ce.load_protocol("out/protocol.toml"), n=50).respondents["items"])
    assert len(asked) == 1 and asked.pop().split()[3:] == ["bss12", "bss16"]
    assert ce.sum_score_table(ce.load_bank("out/short-form.csv")).theta.tolist() == pytest.approx(
        pd.read_csv("out/sum-score-table.csv").theta.tolist()
    )
    cli("form", "bss-nl", "--protocol", "out/protocol.toml", "--preview", "--to", "redcap", "--out", "form")
    assert "since it includes bss12, bss16" in cli("short-form", "bss-nl", "--length", 1, status=2).err


@pytest.mark.parametrize("share", [0.03, 0.2])
def test_a_near_copy_in_a_short_scale_is_found(share):
    frame, rng = generated(ce.load_bank("gad7"), 2000), np.random.default_rng(0)
    frame["gad8"] = frame.gad5.where(rng.random(2000) > share, rng.permutation(frame.gad5))
    first = ce.calibrate(frame).problems.iloc[0]
    assert (first.kind, first.action) == ("local dependence", "drop") and first["item"] in ("gad5", "gad8")


def with_near_copy(frame, item, share=0.1):
    rng = np.random.default_rng(0)
    return frame.assign(twin=frame[item].where(rng.random(len(frame)) > share, rng.permutation(frame[item])))


def test_only_one_of_two_near_copies_is_dropped_although_both_have_dif(anxiety):
    raised = (anxiety.gender == 1) * (np.random.default_rng(0).random(len(anxiety)) < 0.8)
    frame = with_near_copy(anxiety.assign(R4=(anxiety.R4 + raised).clip(1, 5)), "R4")
    result = ce.calibrate(frame, items="R*,twin", dif="gender")
    assert result.to_drop in (["R4"], ["twin"])


def test_the_near_copy_of_a_critical_item_is_the_one_to_drop(anxiety):
    assert ce.calibrate(with_near_copy(anxiety, "R4"), items="R*,twin", critical="twin").to_drop == ["R4"]


@pytest.fixture(scope="module")
def linking(shared):
    anchors = ce.load_bank(shared / "data/promis-depression-bank.csv")
    return ce.calibrate(pd.read_csv(shared / "data/promis-depression-cesd.csv"), items="CESD*", anchors=anchors)


def test_linking_keeps_every_item_as_it_is(linking):
    assert set(linking.problems.action) == {"keep"}
    assert "drop" not in " ".join([*linking.conclusion, linking.next_step, *linking.warnings]).lower()


def test_linking_gives_the_reliability_of_the_linked_scale_alone(linking):
    assert linking.summary["reliability"] == pytest.approx(0.88, abs=0.01)
    assert f"is {linking.reliability:.2f}." in linking.conclusion[1]
    assert linking.bank_reliability == pytest.approx(0.96, abs=0.01)


def test_a_linked_scale_that_is_imprecise_alone_is_marked_but_the_whole_bank_is_not():
    bank = bank_of(*[(2.5, (-1, 0, 1))] * 8, *[(1, (-0.5, 0.5))] * 3)
    result = ce.calibrate(generated(bank, 800), items="q8,q9,q10", anchors=ce.Bank(items=bank.items[:8]))
    assert result.bank.failure == ""
    assert "too imprecise" in result.linked.failure
    assert "The linked scale alone is not" in result.conclusion[0]


def scale(name, slope, seed):
    return generated(bank_of(*[(slope, (-0.5, 0.5))] * 5), 800, seed).add_prefix(name)


@pytest.mark.parametrize(
    ("slopes", "options", "reason", "cure"),
    [
        ((0.9, 3), ("--items", "a*"), "too imprecise", "Add better items"),
        ((3, 3), ("--items", "a*,b*"), "more than one trait", "as domains"),
        ((0.9, 3), ("--domain", "a=a*", "--domain", "b=b*"), "Domain a: Its calibration", "Add better items"),
    ],
)
def test_a_bank_that_is_not_fit_for_use_is_refused_unless_forced(cli, slopes, options, reason, cure):
    scale("a", slopes[0], 1).join(scale("b", slopes[1], 2)).to_csv("data.csv", index=False)
    cli("calibrate", "data.csv", *options, "--out", "out")
    refusal = " ".join(cli("score", "out/bank.csv", "data.csv", status=2).err.split())
    assert reason in refusal
    assert cure in refusal
    cli("score", "out/bank.csv", "data.csv", "--force")
    with pytest.raises(ce.InputError, match=reason):
        ce.Session(ce.load_bank("out/bank.csv"), ce.load_protocol())


def test_scales_that_measure_different_traits_are_not_linked():
    frame = scale("a", 3, 1).join(scale("b", 3, 2))
    result = ce.calibrate(frame, items="b*", anchors=ce.fit(frame, items="a*").bank)
    assert result.linked.failure
    assert "--domain" not in repr(result)
    assert "cannot be linked" in result.next_step
