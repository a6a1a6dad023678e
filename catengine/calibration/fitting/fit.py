"""Fit one scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from catengine.calibration.choices import FittedModel, LatentShape
from catengine.calibration.fitting.drift import Drift, free_drifted
from catengine.calibration.fitting.em import EM, Covariance, one_blas_thread
from catengine.calibration.fitting.fitted_bank import new_about, whole_bank
from catengine.calibration.fitting.items import DECIMALS, categories_of, item_from
from catengine.calibration.fitting.models import FIT_MODELS
from catengine.calibration.fitting.one_scale import one_trait_em
from catengine.calibration.fitting.one_trait import OneTrait
from catengine.calibration.fitting.pretest import readiness
from catengine.calibration.fitting.result import Estimates, Fit, GroupEstimate, aic, bic
from catengine.calibration.fitting.selection import held_slope_warnings, with_unclear_slopes_held
from catengine.calibration.fitting.unequal_forms import unequal_forms
from catengine.calibration.fitting.warnings import convergence_failure, item_warnings
from catengine.calibration.keying import Keying
from catengine.calibration.pairs import cross_tables
from catengine.compute.threads import Progress, silent
from catengine.errors import InputError, listed
from catengine.findings import Finding, advice, with_flags
from catengine.inputs.answers import MIN_ROWS, Answers, used_categories
from catengine.inputs.checks.verdict import refuse_or_warn
from catengine.inputs.codes.levels import NO_ANSWER
from catengine.inputs.populations import with_populations
from catengine.inputs.read_answers import read_answers
from catengine.inputs.reading import Reading
from catengine.inputs.table import Table
from catengine.inputs.weights import survey_weights, weighting_note
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.distribution import BUMP_CENTRES, FittedDistribution
from catengine.spec.failures import refuse_failed
from catengine.spec.item import Item
from catengine.spec.named import BankOrName, as_bank
from catengine.spec.protocol import STANDARD_NORMAL
from catengine.spec.schema import name_key, names_of

_LEAST_WEIGHT = 1e-12


def _check_linked(answers: Answers) -> None:
    """Refuse items that no chain of respondents connects, since they have no common metric."""
    if all(question.anchor for question in answers.questions) or (answers.levels >= 0).all(axis=1).any():
        return
    answered_together = cross_tables(np.minimum(answers.levels, 0))[:, :, 0, 0] > 0
    reached = np.array([question.anchor is not None for question in answers.questions])
    if not reached.any():
        reached[0] = True
    for _ in answers.ids:
        reached |= answered_together[reached].any(axis=0)
    if not reached.all():
        apart = [name for name, is_reached in zip(answers.ids, reached, strict=True) if not is_reached]
        cause = f"Nobody answered any of {listed(apart)} together with the other items, so they share no metric. "
        cure = advice("Calibrate them apart with {items}, or collect answers that link them.")
        raise InputError(Finding("items_not_linked", cause + cure))


def _with_critical(bank: Bank, critical: Sequence[str], keying: Keying) -> tuple[Bank, list[Finding]]:
    """Mark each ITEM as critical from its second answer, and each ITEM=CODE from that code.

    Return the bank, and the doubts about those items that `as_is` overrode.
    """
    items = list(bank.items)
    warnings = []
    table = keying.answers.sheet.table
    for entry in table.rejoined(critical):
        name, _, code = (entry, "", "") if table.has(entry) else entry.partition("=")
        if name_key(name) in (name_key(item.id) for item in bank.pretest):
            message = advice("{critical} names ") + (
                f"{name}, which has too few answers for parameters and stays a pretest item. Only some respondents "
                "are asked those. Fill in 'critical' in its row of the bank, or collect more responses."
            )
            raise InputError(Finding("critical_not_in_bank", message, name))
        if table.has(name) and name_key(name) not in map(name_key, bank.ids):
            message = advice("{critical} names ") + (
                f"{name}, which is not in the bank: it is not among the chosen items, or it has fewer than two "
                "different answers. A test on this bank could not ask it. Choose it, or collect more responses."
            )
            raise InputError(Finding("critical_not_in_bank", message, name))
        [j] = bank.indices([name])
        fields = dict(items[j]) | {"critical": code or items[j].codes_by_level[1]}
        items[j] = Item.checked(fields, f"The critical item {name}")
        if items[j].id in keying.answers.ids:  # an anchor may have had no answers
            warnings += keying.check_critical(items[j])
    return bank.model_copy(update={"items": tuple(items)}), warnings


def _columns(answers: Answers) -> tuple[list[int], list[int], list[int]]:
    """Return the columns of the new items, of those that have drifted, and of the anchors: the order of a fit."""
    questions = list(enumerate(answers.questions))
    new = [j for j, question in questions if question.is_new]
    return new, [j for j, question in questions if question.former], [j for j, question in questions if question.anchor]


def _em(answers: Answers, model: str, latent: LatentShape) -> EM[OneTrait]:
    new, drifted, fixed = _columns(answers)
    former = [question.former for question in answers.questions if question.former]
    anchors = [question.anchor for question in answers.questions if question.anchor]
    known_categories = categories_of([*former, *anchors], answers.levels.take([*drifted, *fixed], axis=1))
    categories = np.hstack([used_categories(answers.levels.take(new, axis=1)), known_categories])
    may_reverse = not answers.sheet.reading.as_is
    slopes = [answers.questions[j].held_slope for j in (*new, *drifted)]
    held = {position: slope for position, slope in enumerate(slopes) if slope is not None}
    stored = answers.anchors.about.latent if answers.anchors else None
    # A row of weight 0 has no answers left, but the E step divides by its pattern's weight.
    weights = None if answers.weights is None else answers.weights.clip(_LEAST_WEIGHT)
    return one_trait_em(
        categories,
        FIT_MODELS[model],
        latent,
        anchors,
        may_reverse,
        former,
        answers.is_adaptive,
        held,
        answers.member,
        weights,
        stored if stored and stored.bumps and latent != "estimated" else STANDARD_NORMAL,
    )


def _weighted(answers: Answers, column: str) -> Answers:
    """Return the answers with their survey weights. The rows of weight 0 are left out."""
    weights = survey_weights(answers.sheet, column, answers.levels)
    levels = np.where(weights[:, None] > 0, answers.levels, np.int8(NO_ANSWER))
    notes = [*answers.notes, weighting_note(column, weights)]
    return replace(answers, levels=levels, notes=notes, weights=weights, weighted_by=column)


def default_model(answers: Answers) -> FittedModel:
    """Return the graded model, unless the anchors allow for guessing or a bank of another model is fitted again."""
    anchors = answers.anchors
    models = {item.model for item in anchors.items} if anchors and not answers.is_linking else set()
    if anchors and any(item.asymptotes for item in anchors.items):
        return "3pl"
    return "gpcm" if models == {"gpcm"} else "grm"


def default_shape(anchors: Bank | None) -> LatentShape:
    """Return a floor if the anchors have one. Without it, they would seem to have drifted."""
    stored = anchors.about.latent if anchors else None
    return "floor" if stored and stored.floor_share else "normal"


def _check_choices(answers: Answers, model: FittedModel, latent: LatentShape) -> None:
    if answers.populations and latent != "normal":
        raise InputError(advice("{latent_by} gives each group a normal distribution. Give {latent}.", latent="normal"))
    if not FIT_MODELS[model].guesses:
        return
    if latent != "normal":
        raise InputError(advice("Guessing is fitted with a normal distribution. Give {latent}.", latent="normal"))
    if answers.anchors is None and all(np.count_nonzero(answers.counts(j)) > 2 for j in range(len(answers.ids))):
        raise InputError(advice("Guessing is for items of two answers, and these have more. Leave out {model}."))


def _criteria(log_likelihood: float, n_parameters: int, converged: bool, n: int) -> dict[str, Any]:
    return {
        "log_likelihood": log_likelihood,
        "n_parameters": n_parameters,
        "converged": converged,
        "aic": aic(log_likelihood, n_parameters),
        "bic": bic(log_likelihood, n_parameters, n),
    }


def compare_floor(fitted: Fit) -> pd.DataFrame:
    """Fit the same model with a floor and without. Lower AIC and BIC are better."""
    rows = []
    shapes: tuple[LatentShape, ...] = ("normal", "floor")
    for shape in shapes:
        with one_blas_thread():
            result = fitted if shape == fitted.latent else _em(fitted.answers, fitted.model, shape).run()
        rows.append(
            {"latent": shape} | _criteria(result.log_likelihood, result.n_parameters, result.converged, fitted.n)
        )
    return pd.DataFrame(rows)


def compare_models(fitted: Fit) -> pd.DataFrame:
    """Fit the other models to the same answers. Lower AIC and BIC are better."""
    rows = []
    has_new_items = any(question.is_new for question in fitted.answers.questions)
    # A slope that was held is one of the fit's own model.
    questions = [question._replace(held_slope=None) for question in fitted.answers.questions]
    answers = replace(fitted.answers, questions=questions)
    compared = [name for name, model in FIT_MODELS.items() if name == fitted.model or not model.guesses]
    for model in compared if has_new_items else [fitted.model]:
        with one_blas_thread():
            result = fitted if model == fitted.model else _em(answers, model, fitted.latent).run()
        rows.append(
            {"model": model} | _criteria(result.log_likelihood, result.n_parameters, result.converged, fitted.n)
        )
    return pd.DataFrame(rows)


def _fitted_items(
    answers: Answers, em: EM[OneTrait], covariance: Covariance | None, model: FittedModel, keying: Keying
) -> list[Item]:
    """Return the items of `em.x`."""
    new, drifted, _ = _columns(answers)
    lower = em.latent.lower_asymptotes(em.phi)
    items = []
    for position, j in enumerate([*new, *drifted]):
        question = answers.questions[j]
        used_levels = question.former.category_levels if question.former else np.flatnonzero(answers.counts(j)).tolist()
        item_covariance = covariance.items[position] if covariance else None
        item_model = FIT_MODELS[model].item_model
        items.append(
            item_from(
                question,
                used_levels,
                em.x[position],
                item_covariance,
                item_model,
                bool(keying.turned[j]),
                lower.get(position),
            )
        )
    return items


def _too_few_answers(answers: Answers) -> list[Finding]:
    """Name the items that are left without parameters, unless the anchors' bank had none for them either."""
    declared = answers.anchors.pretest if answers.anchors else ()
    names = listed((f"{item.id} ({n})" for item, n in answers.waiting.items() if item not in declared), 30)
    if not names:
        return []
    message = f"These items have fewer than {MIN_ROWS} answers, so the bank holds them without parameters: {names}. "
    cure = advice("To collect answers to them, serve it with {pretest_items}.", pretest_items=1)
    return [Finding("too_few_answers", message + cure)]


@checks_arguments
def fit(
    data: pd.DataFrame | Table | Answers,
    *,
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
) -> Fit:
    """Estimate item parameters and their standard errors by marginal maximum likelihood (step 3).

    Parameters
    ----------
    data : DataFrame or Table
        One row for each respondent and one column for each item.
    model : {"grm", "gpcm", "pcm", "3pl"}, optional
        The graded response model, the generalised partial credit model, or the partial credit (Rasch) model. The bank
        holds the last as a generalised one whose items share a slope, which is the SD of θ in logits. The default is
        the graded model or, if the anchors' own bank is fitted again, that bank's.
        ``"3pl"`` is the graded model with guessing, for the items that have two answers.
    latent : {"normal", "floor", "estimated"}, optional
        The distribution of θ, which stays with the bank. ``"floor"`` adds a share of people who always give the lowest
        answer, and ``"estimated"`` is a smooth curve of any shape. The default is normal, or that of the anchors.
    latent_by : str, optional
        A column whose groups each get their own mean and SD of θ, or ``"forms"`` for the overlapping forms that the
        answered items show. Without anchors, the first group in sorted order has mean 0 and SD 1.
    weights : str, optional
        A column of survey weights. The standard errors allow for them.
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
    Fit
        The fitted bank, with the log-likelihood and whether the fit converged.

    Examples
    --------
    >>> result = ce.fit(responses, items="phq*", critical="phq9")
    >>> result.converged, len(result.bank)
    (True, 9)
    """
    anchors = None if anchors is None else as_bank(anchors)
    with one_blas_thread():
        shape = latent or default_shape(anchors)
        if weights and anchors and not fix_anchors:
            raise InputError(advice("The test for drift takes no {weights}. Leave them out, or give {fix_anchors}."))
        not_items = [column for column in (latent_by, weights) if column]
        answers = read_answers(data, reading, anchors=anchors, last_code=last_code, exclude=not_items, **options)
        if latent_by:
            answers = with_populations(answers, latent_by)
        if weights:
            answers = _weighted(answers, weights)
        if anchors:
            refuse_failed(anchors, force=force)
        _check_linked(answers)
        chosen_model = model or default_model(answers)
        _check_choices(answers, chosen_model, shape)

        def fitted_to(answers: Answers) -> EM[OneTrait]:
            return _em(answers, chosen_model, shape).run(progress)

        unequal = unequal_forms(
            replace(answers, weights=None), lambda answers: _em(answers, chosen_model, "normal").run(progress)
        )
        if overridden := refuse_or_warn(unequal, answers.sheet.reading.as_is):
            answers = replace(answers, warnings=[*answers.warnings, *overridden])
        em = fitted_to(answers)
        drift = None
        if answers.anchors and not fix_anchors:
            answers, em, drift = free_drifted(answers, em, fitted_to, progress)
        if held := with_unclear_slopes_held(answers, em):
            answers, em = held, fitted_to(held)
        return _result(answers, em, chosen_model, shape, drift, names_of(critical))


def _group_estimates(answers: Answers, em: EM[OneTrait]) -> dict[str, GroupEstimate]:
    if answers.populations is None:
        return {}
    return {
        answers.populations.names[group]: GroupEstimate(
            int(np.count_nonzero(answers.member == group)), round(mean, 9) + 0, round(sd, 9)
        )
        for group, (mean, sd) in zip(answers.groups_used, em.latent.group_moments(em.phi), strict=True)
    }


def _distribution(em: EM[OneTrait], latent: LatentShape) -> FittedDistribution | None:
    """Return the distribution of θ for the bank to keep. φ ends with the bumps of an estimated one."""
    if latent == "floor":
        return FittedDistribution(floor_share=round(em.latent.floor_share(em.phi), DECIMALS))
    if latent == "estimated":
        return FittedDistribution(bumps=em.phi[-len(BUMP_CENTRES) :].round(DECIMALS).tolist())
    return None


def _result(
    answers: Answers,
    em: EM[OneTrait],
    model: FittedModel,
    latent: LatentShape,
    drift: Drift | None,
    critical: Sequence[str],
) -> Fit:
    """Turn the estimates into a bank, and say what is wrong with them."""
    covariance = em.covariance()
    keying = Keying.of_fit(answers, em, covariance.items if covariance else None)
    fitted_items = _fitted_items(answers, em, covariance, model, keying)
    by_id = {item.id: item for item in fitted_items}
    population = em.latent.mean_and_sd(em.phi)
    groups = _group_estimates(answers, em)
    analysed = Bank(
        items=tuple(question.anchor or by_id[question.id] for question in answers.questions),
        about=new_about(answers, model, latent, population, groups, _distribution(em, latent)),
        read_as=f"{model.upper()}, logistic metric (D = 1)",
    )
    pretest = readiness(answers, by_id)
    not_ready = {row.item for row in pretest if not row.ready}
    bank, critical_warnings = _with_critical(whole_bank(answers, analysed, not_ready), critical, keying)

    is_anchored = any(question.anchor for question in answers.questions)
    unclear_direction = keying.unclear_direction(bank)
    keying_warnings = [unclear_direction] if unclear_direction else [*critical_warnings, *keying.warnings]
    not_converged = convergence_failure(em, fitted_items, covariance is not None, is_anchored)
    too_much_drift = drift.failure if drift else None
    failure = not_converged or unclear_direction or too_much_drift
    of_items = item_warnings([item for item in fitted_items if item.id not in not_ready], is_anchored)
    warnings = [*keying_warnings, *of_items, *held_slope_warnings(answers), *_too_few_answers(answers)]
    warnings = list(dict.fromkeys([*filter(None, [failure, too_much_drift]), *warnings]))
    notes = (*bank.about.notes, *map(with_flags, [*answers.warnings, *warnings]))
    about = bank.about.model_copy(update={"notes": tuple(dict.fromkeys(notes))})
    anchors = list(answers.anchors.items) if answers.anchors else []
    return Fit(
        bank=bank.model_copy(update={"about": about, "failure": with_flags(failure or bank.failure)}),
        analysed=analysed,
        answers=answers,
        model=model,
        latent=latent,
        log_likelihood=em.log_likelihood,
        n_parameters=em.n_parameters,
        converged=not_converged is None,
        cycles=em.cycles,
        population=population,
        floor_share=em.latent.floor_share(em.phi),
        nodes=em.latent.nodes,
        weights=em.latent.weights(em.phi),
        theta=em.latent.theta,
        correlation_errors=np.zeros((1, 1)),
        warnings=warnings,
        failure=failure,
        estimates=Estimates(list(by_id), em.x, covariance.upper)
        if covariance and not FIT_MODELS[model].guesses
        else None,
        drift=drift.table(anchors, answers.n_answers, by_id) if drift else None,
        readiness=pretest,
        groups=groups,
    )
