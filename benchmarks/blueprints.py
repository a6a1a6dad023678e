"""Tests under TestDesign's two specifications, beside a shadow test that HiGHS solves for every item."""

import sys
import time
from functools import partial

import numpy as np
from measure import DATA, row, seconds
from scipy.optimize import Bounds, LinearConstraint, milp

import catengine as ce
from catengine.cat.assembly import matrix_of
from catengine.irt.models import parameters, precision_curves

POOLS = {"fatigue_95": 300, "science_1000": 60}  # and how many people the baseline tests
N_PEOPLE = 100_000


def pool(name):
    folder = DATA / "data/pools"
    bank = ce.load_bank(folder / f"itempool_{name}.csv", attributes=folder / f"itemattrib_{name}.csv", first_code=0)
    return bank, ce.load_protocol(folder / f"constraints_{name}.csv")


def exact_shadow_tests(plan, levels):
    """Return each person's SE. The next item is the most informative of the best shadow test, within its order."""
    rows, order, tables = plan.blueprint.rows, plan.blueprint.order, plan.scale.tables
    n_items, items = len(plan.bank), parameters(plan.bank.items)
    limits = LinearConstraint(matrix_of(rows, n_items), [rule.low for rule in rows], [rule.high for rule in rows])
    errors = []
    for answers in levels:
        is_shown, log_posterior, theta = np.zeros(n_items, bool), tables.log_prior.copy(), 0.0
        for _ in range(plan.max_items):
            information = precision_curves(items, np.array([theta])).information[:, 0]
            bounds = Bounds(is_shown, is_shown | (order >= order[is_shown].max(initial=0)))
            solved = milp(-information, integrality=np.ones(n_items), bounds=bounds, constraints=limits)
            planned = np.flatnonzero((solved.x > 0.5) & ~is_shown)
            j = planned[np.lexsort((-information[planned], order[planned]))[0]]
            is_shown[j] = True
            log_posterior += tables.log_p[j, tables.category[j, answers[j]]]
            posterior = np.exp(log_posterior - log_posterior.max())
            theta = np.average(tables.nodes, weights=posterior)
        errors.append(np.sqrt(np.average((tables.nodes - theta) ** 2, weights=posterior)))
    return np.array(errors)


def beside_the_baseline(name, n_compared):
    bank, protocol = pool(name)
    few = ce.simulate(bank, protocol, n=n_compared)
    start = time.perf_counter()
    exact = exact_shadow_tests(few.plan, few.runner.source[slice(0, n_compared)].levels)
    exact_rate = n_compared / (time.perf_counter() - start)
    ours = few.respondents.se.mean()
    row(f"{name}: mean SE of {n_compared} people", f"{ours:.4f}", f"{exact.mean():.4f}", ours / exact.mean())
    start = time.perf_counter()
    many = ce.simulate(bank, protocol, n=N_PEOPLE, threads=1)
    rate = N_PEOPLE / (time.perf_counter() - start)
    row(f"{name}: tests a second on one core", f"{rate:,.0f}", f"{exact_rate:.2g}", rate / exact_rate)
    row(f"{name}: rules broken among {N_PEOPLE:,} people", f"{many.blueprint.broken.sum():.0f}")


def exposure():
    bank, specified = pool("fatigue_95")
    for what, protocol in (("12 items", ce.Protocol(max_items=12)), ("its blueprint", specified)):
        limited = protocol.override(max_exposure=0.25)
        took = seconds(partial(ce.simulate, bank, limited, n=1), repeats=1)
        result = ce.simulate(bank, limited, n=N_PEOPLE, seed=7)
        row(f"fatigue, {what}, `max_exposure = 0.25`: highest rate", f"{result.exposure.share.max():.3f}")
        row(f"fatigue, {what}: finding the items' chances", f"{took:.2f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or POOLS:
        beside_the_baseline(name, POOLS[name])
    exposure()
