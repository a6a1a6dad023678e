"""Items' attributes, blueprints in protocols, and TestDesign's table of constraints."""

import csv
from pathlib import Path

import pytest
from blueprints import pool

import catengine as ce
from catengine.cat.plan import Plan

BANK = """item,a,b1,first_code,Subdomain,n.words,level
q1,1,0,0,Impact,4,3
q2,1,0,0,impact,7,4
q3,1,0,0,Experience,12,
q4,1,0,0,NA,5,"5,0"
"""


@pytest.fixture
def bank(tmp_path):
    (tmp_path / "bank.csv").write_text(BANK)
    return ce.load_bank(tmp_path / "bank.csv")


@pytest.fixture
def constraints(tmp_path):
    def read(*rows):
        with (tmp_path / "rules.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("CONSTRAINT_ID", "TYPE", "WHAT", "CONDITION", "LB", "UB", "ONOFF"), *rows])
        return ce.load_protocol(tmp_path / "rules.csv")

    return read


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('SUBDOMAIN == "Impact"', [1, 2]),
        ("SUBDOMAIN != 'Impact'", [3]),
        ('!(SUBDOMAIN %in% c("Impact"))', [3, 4]),
        ("!is.na(LEVEL) & N.WORDS > 4", [2, 4]),
        ("is.na(LEVEL) | LEVEL == 5", [3, 4]),
        ("LEVEL >= 4 & LEVEL < 5", [2]),
        ("!(LEVEL > 3 | N.WORDS < -1)", [1]),
        ('(LEVEL == 3 | LEVEL == 5) & (ID == "q4" | N.WORDS <= 4)', [1, 4]),
        ('ID %in% c("q1", "Q3")', [1, 3]),
    ],
)
def test_a_condition_picks_the_items_that_it_does_in_r(bank, constraints, condition, expected):
    protocol = constraints(("C1", "Number", "Item", condition, 0, 1, ""))
    assert (Plan(bank, protocol).blueprint.rules[0].row.items + 1).tolist() == expected


def test_every_type_is_read_and_a_rule_that_is_off_is_left_out(constraints):
    protocol = constraints(
        ("C1", "Number", "Item", "", 2, 3, "ON"),
        ("C2", "Sum", "Item", "N.WORDS, LEVEL == 3", 0, 20.5, ""),
        ("C3", "Number", "Stimulus", "", 1, 1, "OFF"),
        ("C4", "AllOrNone", "Item", 'ID %in% c("q1", "q2")', "", "", ""),
        ("C5", "Include", "Item", "LEVEL == 5", "", "", ""),
    )
    assert protocol.max_items == 3
    assert [rule.describe() for rule in protocol.blueprint] == [
        "2 to 3 items",
        "a total N.WORDS of at most 20.5 for items with level = 3",
        "all or none of q1, q2",
        "all items with level = 5",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("Number", "Stimulus", "", 6, 6, ""), "constraint C9 is for 'Stimulus', which is not supported"),
        (("Mutual", "Item", "", "", "", ""), "constraint C9 has the type 'Mutual'"),
        (("Number", "Item", "Per Stimulus", 4, 6, ""), "constraint C9: the condition Per Stimulus is not supported"),
        (("Number", "Item", "LEVEL", 4, 6, ""), "Give each level of a column a row"),
        (("Number", "Item", "__import__('os') == 1", 4, 6, ""), "is not supported"),
        (("Number", "Item", "(" * 5000 + "LEVEL == 1" + ")" * 5000, 4, 6, ""), "is not supported"),
        (("Number", "Item", "LEVEL == 3", 4, "", ""), "needs a number in UB"),
        (("Exclude", "Item", "", "", "", ""), "needs a CONDITION"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(constraints, row, message):
    with pytest.raises(ce.InputError, match=message):
        constraints(("C9", *row))


def test_a_misspelt_column_of_switches_is_not_ignored(write):
    with pytest.raises(ce.InputError, match="Name it ONOFF"):
        ce.load_protocol(write("rules.csv", "TYPE,WHAT,CONDITION,LB,UB,ON_OFF\nNumber,Item,,3,3,OFF\n"))


def test_a_specification_and_its_attributes_survive_saving(shared, tmp_path):
    bank, protocol = pool(shared, "science_1000")
    ce.save_bank(bank, tmp_path / "bank.csv")
    ce.save_protocol(protocol, tmp_path / "rules.toml")
    assert ce.load_protocol(tmp_path / "rules.toml").digest == protocol.digest
    assert ce.load_bank(tmp_path / "bank.csv").items == bank.items


def test_an_attribute_that_is_named_like_a_parameter_is_saved_apart_from_it(bank, tmp_path):
    Path(tmp_path / "more.csv").write_text("ID,B1,Reverse,Content\n" + "".join(f"Q{j},9,yes,x\n" for j in range(1, 5)))
    described = ce.load_bank(tmp_path / "bank.csv", attributes=tmp_path / "more.csv")
    ce.save_bank(described, tmp_path / "saved.csv")
    saved = ce.load_bank(tmp_path / "saved.csv")
    assert saved.digest == bank.digest
    assert [dict(item.attributes) for item in saved.items] == [dict(item.attributes) for item in described.items]


@pytest.mark.parametrize(
    ("text", "message"),
    [("ID,topic\nq1,x\n", "no row for q2, q3, q4"), ("ID,topic\nq1,x\nQ1,y\n", "Q1 appears more than once")],
)
def test_a_table_of_attributes_must_describe_each_item_once(bank, tmp_path, text, message):
    (tmp_path / "more.csv").write_text(text)
    with pytest.raises(ce.InputError, match=message):
        ce.load_bank(tmp_path / "bank.csv", attributes=tmp_path / "more.csv")
