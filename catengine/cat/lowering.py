"""Compile a checked test to the arrays that the step takes."""

import math
from collections.abc import Sequence

import numpy as np

from catengine.cat.ranking import N_STRETCHES, ranking_of
from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.cat.select import COMMON_SELECTORS, MFI, MFI_CUT, MPWI, selector_number
from catengine.cat.state import (
    BEHIND_GATE,
    EAP,
    ESTIMATORS,
    FIRST_ITEM_ROW,
    ONES_ROW,
    OPENS_GATE,
    OUTSIDE_GATE,
    PRIOR_ROW,
    AllBands,
    Bands,
    Domains,
    Ratio,
    ScaleRules,
    Selecting,
    StepArrays,
    Stopping,
    TreeNodes,
)
from catengine.cat.totals import sum_model
from catengine.compute.arrays import Floats, Ints, aligned_zeros, as_records
from catengine.compute.jit import switch
from catengine.irt.models import has_other_models, precision_curves
from catengine.irt.propagation import conditional_sds
from catengine.irt.quadrature import finest_step, grid_between, weights_above
from catengine.irt.tables import Tables, tabulate
from catengine.spec.rules import LikelihoodRatio, TwoStage
from catengine.spec.schema import name_key


def step_arrays(test: ItemRules, scales: Sequence[ScalePlan], most_answers: int) -> StepArrays:
    """Return the arrays of a test, with its items scale by scale. Its grid suits up to `most_answers` answers."""
    bank_position = np.concatenate([scale.members for scale in scales])
    sizes = [len(scale.bank) for scale in scales]
    first_item = np.cumsum([0, *sizes])
    domains = _domains(test, len(scales))
    tables = _tables(test, scales, domains, most_answers)
    select = _selecting(test, scales, tables, np.argsort(bank_position))
    stop = _stopping(test, scales, tables.nodes)
    estimator = ESTIMATORS[test.protocol.estimator]
    bands = _all_bands(scales, tables.nodes)
    needs_uncommon_code = [
        estimator != EAP,
        tables.floor_share,
        has_other_models(tables.items),
        select.kind not in COMMON_SELECTORS,
        select.gate.size or select.shares.size,
        stop.sprt.delta or stop.glr.delta or stop.rules["se_gain"].any() or stop.rules["predicted_gain"].any(),
        test.protocol.constraints,
        domains and bands,  # one form fewer to compile
    ]
    return StepArrays(
        tables=tables,
        factors=_factors(tables),
        bank_position=bank_position,
        step_position=np.argsort(bank_position),
        scale_of=np.repeat(np.arange(len(scales)), sizes),
        first_item=first_item,
        estimator=estimator,
        select=select,
        stop=stop,
        bands=bands,
        domains=domains,
        blueprint=None,
        uncommon=switch(any(needs_uncommon_code)),
    )


def with_tree(arrays: StepArrays, tree: TreeNodes) -> StepArrays:
    """Return the arrays of one scale with a tree added, whose root comes before the opening items."""
    opening = np.array(list(dict.fromkeys([tree.item[0], *arrays.select.opening])))
    return arrays._replace(stop=arrays.stop._replace(tree=tree), select=arrays.select._replace(opening=opening))


def _domains(test: ItemRules, n_scales: int) -> Domains | None:
    if n_scales == 1:
        return None
    protocol = test.protocol
    return Domains(
        mean=np.full(n_scales, float(protocol.prior.mean)),
        covariance=protocol.prior.sd**2 * np.array(test.bank.about.correlations or np.eye(n_scales), float),
        min_items=test.min_items,
        max_items=test.max_items,
        together=protocol.together,
        has_start_theta=protocol.select.start_theta is not None,
    )


def _tables(test: ItemRules, scales: Sequence[ScalePlan], domains: Domains | None, most_answers: int) -> Tables:
    """Tabulate all scales on one grid, which is fine enough for their longest tests and their narrowest priors."""
    prior = test.prior
    # A closed gate counts as answers, and the chance of a band follows θ as closely as the full form does.
    needs_full_form = most_answers >= len(test.bank) or test.gate.size or any(scale.uses_bands for scale in scales)
    if domains is None and needs_full_form:
        return scales[0].tables
    parameters = [scale.tables.items for scale in scales]
    narrowest = [prior.finest_sd] if domains is None else conditional_sds(domains.covariance)
    n_answers = None if needs_full_form else most_answers
    step = min(finest_step(items, sd, n_answers) for items, sd in zip(parameters, narrowest, strict=True))
    if any(scale.rules.probability or (scale.uses_bands and scale.bands.above.size) for scale in scales):
        step /= 2  # to integrate up to a cut-off
    low = min(scale.tables.nodes[0] for scale in scales)
    high = max(scale.tables.nodes[-1] for scale in scales)
    nodes = grid_between(low, high, step, parameters)
    if domains is None and len(nodes) == len(scales[0].tables.nodes):
        return scales[0].tables
    return tabulate([item for scale in scales for item in scale.bank.items], prior, nodes=nodes)


def _factors(tables: Tables) -> Floats:
    log_p = tables.log_p[:-1].reshape(-1, len(tables.nodes))
    factors = aligned_zeros((FIRST_ITEM_ROW + len(log_p), len(tables.nodes)))
    factors[ONES_ROW] = 1
    factors[PRIOR_ROW] = np.exp(tables.log_prior)
    np.exp(log_p, out=factors[FIRST_ITEM_ROW:])
    return factors


def _selecting(test: ItemRules, scales: Sequence[ScalePlan], tables: Tables, renumbered: Ints) -> Selecting:
    """Return the selector and its constraints, with the items renumbered scale by scale."""
    select, prior = test.protocol.select, test.prior
    gate = np.full(len(renumbered) if test.gate.size else 0, OUTSIDE_GATE)
    gate[renumbered[test.gate]] = OPENS_GATE
    gate[renumbered[test.gated]] = BEHIND_GATE
    places = np.full((len(test.blocks), len(renumbered)), -1)
    for row, block in enumerate(test.blocks):
        first_place = len(test.blocks[0]) if row > 0 else 0
        places[row, renumbered[block]] = first_place + np.arange(len(block))
    largest = max(len(scale.bank) for scale in scales)
    kind = selector_number(select.kind)
    needs_curves = kind == MPWI or len(scales) > 1
    n_stretches = N_STRETCHES if kind in (MFI, MFI_CUT) or test.protocol.blueprint else 0
    area, shares = _content(test, scales)
    return Selecting(
        kind=kind,
        start_theta=float(prior.mean if select.start_theta is None else select.start_theta),
        from_prior=select.start == "prior" and select.start_theta is None,
        width=largest if select.kind == "random" else min(select.randomesque, largest),
        opening=renumbered[[] if test.protocol.card else test.opening],  # a card keeps its own order
        gate=gate,
        places=places,
        routes=np.array(select.cuts if isinstance(select, TwoStage) else (), np.float64),
        area=area,
        shares=shares,
        enemies=renumbered[np.array(test.enemies, np.int64).reshape(-1, 2)],
        barred=renumbered[test.barred],
        is_constrained=bool(gate.size or places.size or shares.size or test.enemies or test.protocol.blueprint),
        ranking=ranking_of([scale.tables.items for scale in scales], prior.mean, prior.sd, n_stretches),
        information=precision_curves(tables.items, tables.nodes if needs_curves else np.empty(0)).information,
    )


def _content(test: ItemRules, scales: Sequence[ScalePlan]) -> tuple[Ints, Floats]:
    """Return each item's content area, and each scale's shares of the areas that it has."""
    weights = {name_key(area): share for area, share in test.protocol.select.content.items()}
    if not weights:
        return np.empty(0, np.int64), np.empty((0, 0))
    weights.setdefault("", 1.0)  # the one area of a domain that has none
    numbers = {area: number for number, area in enumerate(weights)}
    areas = [[numbers[name_key(item.content)] for item in scale.bank.items] for scale in scales]
    has_area = [np.isin(range(len(weights)), scale_areas) for scale_areas in areas]
    shares = np.where(has_area, list(weights.values()), 0.0)
    return np.concatenate(areas), shares / shares.sum(axis=1, keepdims=True)


def _stopping(test: ItemRules, scales: Sequence[ScalePlan], nodes: Floats) -> Stopping:
    ratio_tests = {rule.kind: rule for rule in test.protocol.stop if isinstance(rule, LikelihoodRatio)}
    above = np.zeros((len(scales), len(nodes)))
    for weights, scale in zip(above, scales, strict=True):
        if scale.rules.probability:
            weights[:] = weights_above(nodes, scale.rules.cut)
    return Stopping(
        rules=as_records(ScaleRules, [scale.rules for scale in scales]),
        above=above,
        sprt=_wald_bounds(ratio_tests.get("sprt")),
        glr=_wald_bounds(ratio_tests.get("glr")),
        tree=scales[0].tree,
        card=scales[0].card,
        prior_mean=float(test.prior.mean),
    )


def _wald_bounds(rule: LikelihoodRatio | None) -> Ratio:
    if rule is None:
        return Ratio(0.0, 0.0, 0.0)
    return Ratio(float(rule.delta), math.log(rule.beta / (1 - rule.alpha)), math.log((1 - rule.beta) / rule.alpha))


def _all_bands(scales: Sequence[ScalePlan], nodes: Floats) -> AllBands | None:
    if not any(scale.uses_bands for scale in scales):
        return None
    starts, above = zip(*(scale.bands_on(nodes) for scale in scales), strict=True)
    return AllBands(
        bands=Bands(np.concatenate(starts), np.concatenate(above)),
        first_start=np.cumsum([0, *map(len, starts)]),
        first_above=np.cumsum([0, *map(len, above)]),
        model=scales[0].sums
        if nodes is scales[0].tables.nodes
        else sum_model([scale.bank.items for scale in scales], nodes),
    )
