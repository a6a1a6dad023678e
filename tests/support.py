"""What several test files share."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

import catengine as ce
from catengine.irt.draw import Respondents

TOY_BANK = "item,a,b1,b2,b3,b4\nA,2,-1,0,1,2\nB,1,-1.5,-0.5,0.5,1.5\nC,3,0.5,1,1.5,2\nD,1.5,0,,,\nE,2.5,-0.5,1,,\n"
TOY_RESPONSES = "id,A,B,C,D,E\n007,2,3,1,,\n008,0,0,0,0,0\n009,4,4,4,1,2\n010,,,,,\n011,,,0,,\n"
TOY_THETAS = [0.5850, -1.5738, 2.3174, np.nan, -0.4699]


# An earlier edition of phq9-short, with item 9 first, which lets a test reach a critical answer in one step.
_FOLDER = tempfile.TemporaryDirectory()
HARM_FIRST = str(Path(_FOLDER.name, "harm-first.toml"))
_EDITION = Path(__file__).parents[1] / "item_banks/editions/protocol.phq9-short.0697cba8f69716d5.json"
ce.save_protocol(ce.Protocol.model_validate_json(_EDITION.read_bytes()).override(first="none"), HARM_FIRST)


def unavailable(reason):
    """Skip on a user's machine; in CI, everything must run."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def protocol(**fields):
    return ce.Protocol.checked(fields, "protocol")


def bank_of(*parameters, **shared):
    items = [{"id": f"q{j}", "a": a, "b": b, "first_code": 0} | shared for j, (a, b) in enumerate(parameters)]
    return ce.Bank(items=items)


def edited(bank, **changes):
    """The bank with some fields of the named items changed."""
    return ce.Bank(items=[dict(item) | changes.get(item.id, {}) for item in bank.items])


def with_about(bank, **about):
    return ce.Bank(items=bank.items, about=about)


def stated(bank):
    """The bank as if its first codes had been given to `load_bank`."""
    return bank.model_copy(update={"coding_stated": True})


def generated(bank, n, seed=1, gaps=0.0, theta=None):
    """Generated answers in the bank's codes."""
    rng = np.random.default_rng(seed)
    levels = Respondents(bank.items).answers(rng.normal(size=n) if theta is None else theta, rng)
    frame = pd.DataFrame({item.id: np.array(item.codes_by_level)[levels[:, j]] for j, item in enumerate(bank.items)})
    return frame.mask(rng.random(frame.shape) < gaps) if gaps else frame


def take(bank, rules, answers, **options):
    """Run a session to its end, skipping the items that `answers` lacks."""
    session = ce.Session(bank, rules, **options)
    while (item := session.next_item()) is not None:
        if pd.isna(answers.get(item.id)):
            session.skip(item.id)
        else:
            session.answer(item.id, int(answers[item.id]))
    return session


@st.composite
def banks(draw, least=1, most=7):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    items = []
    for j in range(draw(st.integers(least, most))):
        model, steps = draw(st.sampled_from(["grm", "gpcm"])), draw(st.integers(1, 4))
        b = rng.normal(0, 1.2) + np.cumsum(rng.uniform(0.1, 1.2, steps)) - 0.3 * steps
        items.append(
            {
                "id": f"q{j}",
                "a": rng.uniform(0.4, 5),
                "b": b if model == "grm" else rng.permutation(b),
                "model": model,
            }
            | {"first_code": draw(st.integers(0, 1)), "reverse": draw(st.booleans()), "content": "xy"[j % 2]}
        )
    return ce.Bank(items=items)


def as_asked(bank, rules, responses):
    """Keep the answers that the test asks for, with the mark of a full form if the protocol draws some."""
    rows = ce.simulate(bank, rules, responses).respondents
    asked = rows["items"].str.get_dummies(" ").reindex(columns=bank.ids, fill_value=0).to_numpy(bool)
    kept = responses[bank.ids].astype(float).where(asked)
    return kept.assign(full_form=rows.full_form) if "full_form" in rows else kept
