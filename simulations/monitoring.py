"""How often the PHQ-9 raises the alert of worsening: with no true change, and with a true rise of 10 points.

python simulations/monitoring.py

Generated patients take each visit as the service gives it, with their last result passed on, under its rule for change.
"""

import numpy as np

import catengine as ce
from catengine.cat.earlier import Earlier
from catengine.embed.instrument import Instrument
from catengine.irt.draw import Respondents
from catengine.service.courses import Point, compared
from catengine.service.records import Chosen, Record
from catengine.spec.wording import preview_wording

N, VISITS, RISE = 4000, 6, 10
BANK = ce.load_bank("phq9")
GRID = np.linspace(-3, 6, 181)


def true_sums():
    """Return the mean sum at each θ of the grid."""
    rng = np.random.default_rng(0)
    means = [Respondents(BANK.items).answers(np.full(50_000, theta), rng).sum(axis=1).mean() for theta in GRID]
    return np.maximum.accumulate(means)


def visit(instrument, levels, previous):
    earlier = Earlier(mean=previous.figures["theta"], sd=previous.figures["se"]) if previous else None
    record = Record.begin(instrument, "generated", None, True, earlier if instrument.takes_earlier else None)
    while record.pending:
        record = record.after(instrument, [Chosen(record.pending, int(levels[BANK.ids.index(record.pending)]))])
    return Point(instrument, record, "")


def alerts(instrument, thetas):
    """Return whether each visit after the first raises an alert, as [patient, visit], and the mean length."""
    rng = np.random.default_rng(2)
    answers = np.stack([Respondents(BANK.items).answers(theta, rng) for theta in thetas], axis=1)
    raised, lengths = [], []
    for visits in answers:
        points = []
        for levels in visits:
            points.append(visit(instrument, levels, points[-1] if points else None))
        changes = compared(points)[1]
        raised.append((changes["change_verdict"] == "up") | (changes["change_verdict_previous"] == "up"))
        lengths += [point.figures["n_items"] for point in points]
    return np.array(raised)[:, 1:], np.mean(lengths)


def main():
    sums = true_sums()
    start = np.random.default_rng(1).uniform(2, 16, N)  # true totals, from which a rise of 10 stays on the scale
    before, after = (np.interp(total, sums, GRID) for total in (start, start + RISE))
    print("protocol     items  false: 2nd visit  any of 6 | rise of 10: all  from under 10  from 10 or more")
    for name in ("full", "phq9-bands", "phq9-card"):
        instrument = Instrument.of(name, BANK, ce.load_protocol(name), preview_wording(BANK))
        false, length = alerts(instrument, [before] * VISITS)
        found = alerts(instrument, [before, after])[0][:, 0]
        shares = [false[:, 0], false.any(axis=1), found, found[start < 10], found[start >= 10]]
        print(f"{name:12} {length:5.1f}", *(f"{share.mean():14.1%}" for share in shares))


if __name__ == "__main__":
    main()
