"""All five steps in one call: first for each scale by itself and then, if there are several, for all together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from catengine.calibration.by_domain import answers_by_domain, critical_by_domain
from catengine.calibration.checks.assumptions import check_assumptions
from catengine.calibration.checks.bifactor import Bifactor, fit_bifactor
from catengine.calibration.checks.curve_fit import curve_fit
from catengine.calibration.checks.describe import describe
from catengine.calibration.checks.dif import find_dif, split_bank
from catengine.calibration.checks.dimensions import Dimensions, dimensions
from catengine.calibration.checks.itemfit import answer_means, s_x2
from catengine.calibration.checks.polychoric import polychoric_matrix
from catengine.calibration.choices import FittedModel, LatentShape
from catengine.calibration.fitting.domains import fit_domains
from catengine.calibration.fitting.fit import compare_floor, compare_models, default_shape, fit
from catengine.calibration.fitting.items import categories_of
from catengine.calibration.fitting.models import FIT_MODELS
from catengine.calibration.fitting.result import Fit
from catengine.calibration.pairs import Pairs
from catengine.calibration.results.calibration import ONLY_SCALE, Calibration
from catengine.calibration.results.drift_impact import drift_impact
from catengine.calibration.results.scale import ASSUMPTIONS_STEP, ITEM_FIT_STEP, SIMULATION_STEP, ScaleAnalysis
from catengine.calibration.results.verdict import FLOOR
from catengine.compute.threads import Progress, silent
from catengine.errors import InputError
from catengine.files.protocols import load_protocol
from catengine.findings import Finding, advice, joined, option
from catengine.inputs.answers import Answers, used_categories
from catengine.inputs.read_answers import read_answers
from catengine.inputs.reading import Reading
from catengine.inputs.responses import Responses
from catengine.inputs.rows.sheet import Sheet
from catengine.inputs.table import Table
from catengine.simulation.simulator import simulate
from catengine.spec.about import About
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.named import BankOrName, ProtocolOrName, as_bank, as_protocol
from catengine.spec.protocol import Protocol
from catengine.spec.schema import names_of

StepResult = TypeVar("StepResult")


def _attempt(skipped: dict[str, str], name: str, step: Callable[[], StepResult]) -> StepResult | None:
    """Run a step that the bank can do without. If the answers do not allow it, say why in `skipped`."""
    try:
        return step()
    except InputError as error:
        skipped[name] = error.message
        return None


def _replay(fitted: Fit, bank: Bank, protocol: Protocol, progress: Progress) -> Any:
    """Replay the full forms of a fit through an adaptive test of the items that they hold, each in its group."""
    rows, columns, answers = fitted.answers.full_forms()
    if bank.ids != answers.ids:
        by_id = {item.id: item for item in bank.items}
        groups = {name: tuple(item for item in items if item.id in answers.ids) for name, items in bank.groups.items()}
        about = fitted.original.about if fitted.original else bank.about
        if fitted.answers.anchors and not set(fitted.answers.anchors.ids) <= set(answers.ids):
            about = About(anchors=about.anchors, scale=about.scale, latent=about.latent)  # bands need all items
        bank = bank.model_copy(
            update={"items": tuple(by_id[name] for name in answers.ids), "groups": groups, "about": about}
        )
    bank = bank.model_copy(update={"pretest": ()})
    levels = fitted.levels[rows].take(columns, axis=1)
    responses = Responses(bank, levels, answers.sheet, [], are_full_forms=True)
    group = bank.group_by if bank.groups else None
    return simulate(bank, protocol, responses, group=group, weights=answers.weighted_by or None, progress=progress)


def _analyse_scale(
    fitted: Fit, protocol: Protocol, dif_columns: list[str], split: str | None, progress: Progress
) -> ScaleAnalysis:
    """Do the other four steps for a scale that has been fitted."""
    answers = fitted.answers
    skipped: dict[str, str] = {}
    progress("Checking assumptions", 0, 1)
    assumptions = _attempt(skipped, ASSUMPTIONS_STEP, partial(check_assumptions, answers))
    item_fit = _attempt(skipped, ITEM_FIT_STEP, partial(s_x2, fitted))
    has_other_rows = answers.is_adaptive or any(question.pretest for question in answers.questions)
    item_model: Any = FIT_MODELS[fitted.model].item_model.NAME
    dif = {}
    for by in dif_columns:
        if step := _attempt(
            skipped, f"DIF by {by}", partial(find_dif, answers, by, model=item_model, progress=progress)
        ):
            dif[by] = step
    bank = fitted.bank
    if split in dif:
        bank = _attempt(skipped, f"Splitting the bank by {split}", partial(split_bank, fitted, dif[split])) or bank
    simulation = _attempt(skipped, SIMULATION_STEP, partial(_replay, fitted, bank, protocol, progress))
    progress("Comparing the models", 0, 1)
    description = describe(answers)
    could_have_floor = not (answers.anchors or answers.populations or FIT_MODELS[fitted.model].guesses)
    has_large_floor = fitted.latent == "normal" and description.floor >= FLOOR
    compares_floor = could_have_floor and (has_large_floor or fitted.latent == "floor")
    return ScaleAnalysis(
        estimated=bank,
        description=description,
        assumptions=assumptions,
        fit=fitted,
        item_fit=item_fit,
        curve_fit=curve_fit(fitted) if has_other_rows else None,
        answer_means=answer_means(fitted),
        models=compare_models(fitted),
        floor_models=compare_floor(fitted) if compares_floor else None,
        dif=dif,
        simulation=simulation,
        drift_impact=drift_impact(fitted, protocol),
        skipped=skipped,
    )


def _parallel_analysis(answers: Answers) -> Dimensions:
    pairs = Pairs.of(answers)
    pairs.check()
    categories = used_categories(pairs.levels)
    return dimensions(categories, pairs.ids, polychoric_matrix(categories))


def _combine(scales: dict[str, ScaleAnalysis], protocol: Protocol, progress: Progress) -> Calibration:
    """Fit the scales together, and do the steps for the whole bank. One scale has had them already."""
    if len(scales) == 1:
        return Calibration.of_scale(scales[ONLY_SCALE])
    fitted = fit_domains({name: scale.fit for name, scale in scales.items()}, progress)
    if protocol == load_protocol():  # whose limit is meant for one scale
        protocol = protocol.override(max_items=(protocol.max_items or 0) * len(scales))
    skipped: dict[str, str] = {}
    simulation = _attempt(skipped, "The joint simulation", partial(_replay, fitted, fitted.bank, protocol, progress))
    factors = _attempt(skipped, "Parallel analysis of all items", partial(_parallel_analysis, fitted.answers))
    return Calibration(scales, fitted, factors, simulation, skipped)


def _bifactor(result: Calibration, progress: Progress) -> Bifactor:
    """Fit the bifactor model. Its groups are the domains or, without any, those that parallel analysis suggests."""
    bank = result.fit.bank
    if bank.domains:
        groups = {name: bank.members(name) for name in bank.domains}
        return fit_bifactor(categories_of(bank.items, result.fit.levels), bank.ids, groups, progress)
    if not (result.dimensions and result.dimensions.suggested):
        message = advice("Parallel analysis suggests no groups of items. Name them with {domains}.")
        raise InputError(Finding("no_item_groups", message))
    answers = result.fit.answers.full_forms().answers
    groups = {name: list(map(answers.ids.index, items)) for name, items in result.dimensions.suggested.items()}
    return fit_bifactor(used_categories(answers.levels), answers.ids, groups, progress)


def _check_options_for_domains(
    model: FittedModel | None,
    latent: LatentShape | None,
    latent_by: str | None,
    anchors: Bank | None,
    split: str | None,
) -> None:
    other_models = [name for name, candidate in FIT_MODELS.items() if candidate.one_slope or candidate.guesses]
    if anchors or split or latent_by or latent not in (None, "normal") or model in other_models:
        unusable = [option("anchors"), option("split"), option("latent"), option("latent_by")]
        unusable += [option("model", name) for name in other_models]
        cure = "Calibrate each scale alone, and join the banks."
        raise InputError("A calibration with domains takes none of " + joined(unusable, ", ") + f". {cure}")


@checks_arguments
def calibrate(
    data: pd.DataFrame | Table,
    *,
    protocol: ProtocolOrName | None = None,
    dif: str | Sequence[str] = (),
    split: str | None = None,
    domains: Mapping[str, str | Sequence[str]] | None = None,
    bifactor: bool = False,
    drop: str | Sequence[str] = (),
    model: FittedModel | None = None,
    latent: LatentShape | None = None,
    latent_by: str | None = None,
    weights: str | None = None,
    anchors: BankOrName | None = None,
    fix_anchors: bool = False,
    critical: str | Sequence[str] = (),
    last_code: int | None = None,
    force: bool = False,
    progress: Progress = silent,
    reading: Reading | None = None,
    **options: Any,
) -> Calibration:
    """Calibrate a bank by the five steps of the PROMIS analysis plan.

    The steps describe the items, check the model's assumptions, fit it, test for differential item functioning (DIF),
    and replay the answers through an adaptive test. Where answers chose the items, as in the export of an adaptive
    test, the fit and DIF rest on the likelihood, and the other steps use the rows that are marked as full forms.

    Parameters
    ----------
    data : DataFrame or Table
        One row for each respondent and one column for each item.
    protocol : Protocol, str or Path, optional
        The adaptive test of step 5. The default is ``precision``.
    dif : str or list of str, optional
        Columns whose groups are compared for DIF.
    split : str, optional
        A column whose groups get their own parameters for the items with DIF.
    domains : dict, optional
        Each domain's name with its item columns or patterns, as in ``{"bdi": "bdi*", "bai": "bai*"}``.
    bifactor : bool
        Also fit the graded bifactor model. Its specific factors are the domains, or those of the parallel analysis.
    drop : str or list of str, optional
        Item columns to leave out.
    model : {"grm", "gpcm", "pcm", "3pl"}, optional
        The graded response model, the generalised partial credit model, or the partial credit (Rasch) model. The
        default is the first or, if the anchors' own bank is calibrated again, that bank's.
        ``"3pl"`` is the graded model with guessing, for the items that have two answers.
    latent : {"normal", "floor", "estimated"}, optional
        The distribution of θ, which stays with the bank. ``"floor"`` adds a share of people who always give the lowest
        answer, and ``"estimated"`` is a smooth curve of any shape. The default is normal, or that of the anchors.
    latent_by : str, optional
        A column whose groups each get their own mean and SD of θ, or ``"forms"`` for the overlapping forms that the
        answered items show. Without anchors, the first group in sorted order has mean 0 and SD 1.
    weights : str, optional
        A column of survey weights. They count in the fit and in the simulation. The checks and DIF are unweighted.
    anchors : Bank, str or Path, optional
        A bank on whose metric the other items are fitted. Its items keep their parameters unless they have drifted.
    fix_anchors : bool
        Keep every anchor's parameters, with no test for drift.
    critical : str or list of str, optional
        Items that are always asked, and that flag any answer but the mildest. ``"ITEM=CODE"`` flags from that code.
    last_code : int, optional
        The code of every item's highest answer, where the data may not show it.
    force : bool
        Use anchors that are marked as failed.
    progress : callable, optional
        Called with a task's name, the amount done and the total.
    reading : Reading, optional
        How to read the table.
    **options
        Any field of `Reading`, such as ``missing=[7, 9]`` or ``first_code=1``.

    Returns
    -------
    Calibration
        The bank, each step's result, and a verdict.

    Examples
    --------
    >>> result = ce.calibrate(responses, first_code=0)
    >>> len(result.bank), result.summary["converged"]
    (9, True)
    """
    table = Table.of(data)
    reading = Reading.merged(reading, options)
    protocol = load_protocol() if protocol is None else as_protocol(protocol)
    anchors = None if anchors is None else as_bank(anchors)
    dif_columns = list(dict.fromkeys([*names_of(dif), *([split] if split else [])]))
    wide = Sheet.of(table, reading, anchors.ids if anchors else ()).table
    not_items = [*dif_columns, *filter(None, [latent_by, weights]), *wide.matching(names_of(drop))]
    for column in dif_columns:
        wide.position(column)  # a misspelt column is bad input, not a step that failed

    if fix_anchors and anchors is None:
        raise InputError(advice("{fix_anchors} needs a bank in {anchors}."))
    if weights and domains:
        raise InputError(advice("A calibration with domains takes no {weights}. Calibrate each scale alone."))
    if split and (weights or (latent or default_shape(anchors)) == "floor"):
        raise InputError(advice("{split} fits each group with no weights and no floor. Use {dif} to test for DIF."))
    if domains:
        _check_options_for_domains(model, latent, latent_by, anchors, split)
        by_domain = answers_by_domain(table, domains, reading, not_items, last_code)
        critical_items = critical_by_domain(names_of(critical), by_domain)
        scale_protocol = load_protocol()  # `protocol` is for the test of all domains
    else:
        by_domain = {ONLY_SCALE: read_answers(table, reading, anchors=anchors, last_code=last_code, exclude=not_items)}
        critical_items = {ONLY_SCALE: list(names_of(critical))}
        scale_protocol = protocol

    fit_scale = partial(fit, model=model, latent=latent, anchors=anchors, fix_anchors=fix_anchors, force=force)
    scales = {}
    for name, answers in by_domain.items():
        fitted = fit_scale(
            answers, latent_by=latent_by, weights=weights, critical=critical_items[name], progress=progress
        )
        scales[name] = _analyse_scale(fitted, scale_protocol, dif_columns, split, progress)
    result = _combine(scales, protocol, progress)
    if not bifactor:
        return result
    skipped = dict(result.skipped)
    bifactor_model = _attempt(skipped, "The bifactor model", partial(_bifactor, result, progress))
    return replace(result, bifactor=bifactor_model, skipped=skipped)
