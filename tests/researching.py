"""Generated answers, and the steps that several of the workbench's tests take."""

import re

import numpy as np
from support import generated

import catengine as ce

GAD = ce.load_bank("gad7")
ANSWERS = generated(GAD, 500, theta=np.linspace(-1, 2.3, 500))
WORDS = ["Never", "Seldom", "Often", "Always"]


def as_file(table, encoding="utf-8", **options):
    return table.to_csv(index=False, **options).encode(encoding)


def word_fields(researcher):
    return dict(re.findall(r'<label>([^<]+) <select name="(points-\w+)"', researcher.client.get("data").text))


def designed(researcher):
    researcher.send("bank", shipped="gad7")
    assert "meets its targets" in researcher.send("explore", action="design")


def worded(researcher):
    questions = {f"text-{n}": f"<b>Question {n}</b>" for n in range(7)}
    return researcher.send("wording", action="next", title="Worry", help="Call us", phone="0800 12", **questions)
