"""The report of a calibration."""

import numpy as np
import pandas as pd

from catengine.calibration.checks.assumptions import Assumptions
from catengine.calibration.checks.bifactor import Bifactor
from catengine.calibration.checks.dimensions import Dimensions
from catengine.calibration.checks.itemfit import q3
from catengine.calibration.fitting.models import FIT_MODELS
from catengine.calibration.fitting.result import Fit
from catengine.calibration.results.calibration import Calibration
from catengine.calibration.results.linking import linking_lines
from catengine.calibration.results.scale import ASSUMPTIONS_STEP, CHANGED_SCALES, SIMULATION_STEP, ScaleAnalysis
from catengine.calibration.results.verdict import MOST_RESIDUAL
from catengine.errors import listed
from catengine.findings import advice
from catengine.report import methods
from catengine.report.bank import parameter_table, show_curves, show_information, show_sum_scores
from catengine.report.calibration_methods import calibration_methods, from_linked_items
from catengine.report.learning import show_calibration_error, show_drift, show_pretest
from catengine.report.page import Page

_LEAST_SHOWN_LOADING = 0.2
_FEWEST_PAIRS, _MOST_PAIRS = 5, 40  # in a table of locally dependent items


def _items_that_matter(page: Page, problems: pd.DataFrame) -> None:
    page.heading("The items that matter")
    if problems.empty:
        page.text("No item has a problem that is large enough to act on.")
        return
    page.text(
        "The worst comes first. An item's slope says how sharply it tells people apart, its factor loading how closely "
        "it follows the trait (0 to 1), and its information how much precision it adds."
    )
    page.table(problems, {"domain": "Domain", "item": "Item", "action": "Action", "reason": "Why", "size": "How large"})


def _criteria(page: Page, scale: ScaleAnalysis) -> None:
    page.heading("The usual criteria")
    page.text(
        "Reviewers expect these checks, so they are listed in full, and the steps below explain them. Good banks often "
        "miss a few. The verdict above rests on the size of each problem."
    )
    words = {True: "✓\N{NBSP}met", False: "✗\N{NBSP}not\N{NBSP}met", None: "unknown"}
    rows = [(check.criterion, words[check.met], check.observed, listed(check.items, 6)) for check in scale.verdict]
    page.table(pd.DataFrame(rows, columns=["Criterion", "Result", "Found", "Items"]))


def _dimensions(page: Page, step: Dimensions, remark: str = "") -> None:
    page.text(
        "A factor is a trait that a group of items shares, and its eigenvalue is the variance that it explains. "
        f"Parallel analysis counts the factors that explain more than they would in shuffled answers. {step.text} "
        f"{remark}"
    )
    page.figure("scree", "Each point above the dashed line is a factor. One large factor supports one dimension.")
    if step.loadings is not None:
        page.text("The factor loadings after an oblique rotation. Those under .20 are left blank.")
        loadings = step.loadings.set_index("item")
        shown = loadings.where(loadings.abs() >= _LEAST_SHOWN_LOADING)
        page.table(shown.reset_index(), None, **dict.fromkeys(shown, ".2f"))


def _suggest_domains(page: Page, scale: ScaleAnalysis) -> None:
    if scale.domain_options:
        page.text(f"{CHANGED_SCALES} To calibrate the factors as domains, each with its own score, add these options:")
        page.code(scale.domain_options)


def _bifactor(page: Page, model: Bifactor) -> None:
    page.heading("Is one total score justified?")
    page.text(
        "A bifactor model gives every item a general factor, and each group of items a specific factor besides. "
        f"{model.meaning} The usual guides are .70 for the explained common variance (ECV), and .80 for omega "
        "hierarchical (ωH)."
    )
    names = {"item": "Item", "group": "Group", "general": "General loading", "specific": "Specific loading"}
    page.table(model.items, names | {"item_ecv": "Item's ECV"}, general=".2f", specific=".2f", item_ecv=".2f")


def _cfa_row(cfa: dict[str, float], test: str, suffix: str) -> dict[str, object]:
    rmsea, lower, upper = (cfa[key + suffix] for key in ("rmsea", "rmsea.ci.lower", "rmsea.ci.upper"))
    return {
        "Test": test,
        "χ²": cfa["chisq" + suffix],
        "df": int(cfa["df"]),
        "CFI": cfa["cfi" + suffix],
        "TLI": cfa["tli" + suffix],
        "RMSEA (90% CI)": f"{rmsea:.3f} ({lower:.3f} to {upper:.3f})",
        "SRMR": cfa["srmr"],
    }


def _one_dimension(page: Page, scale: ScaleAnalysis, step: Assumptions) -> None:
    """Show the parallel analysis and the CFA. Large further factors are already at the top of the page."""
    if step.dimensions.factors > 1 and not scale.several_dimensions:
        ratio = step.eigenvalues[0] / step.eigenvalues[1]
        _dimensions(page, step.dimensions, f"The first is {ratio:.1f} times the second, so one score still serves.")
        _suggest_domains(page, scale)
    else:
        _dimensions(page, step.dimensions)
    page.text(
        f"A confirmatory factor analysis (CFA) tests one factor on {step.basis}. It is fitted to polychoric "
        "correlations, which treat the answers as ordered categories. CFI and TLI are good near 1, and RMSEA and SRMR "
        "near 0."
    )
    if "chisq" in step.cfa:
        rows = [_cfa_row(step.cfa, "Plain", ""), _cfa_row(step.cfa, "Scaled (WLSMV)", ".scaled")]
        page.table(pd.DataFrame(rows), None, **{"χ²": ",.1f"})


def _monotonicity(page: Page, step: Assumptions) -> None:
    page.text(
        "Mokken's H says how consistently an item orders people, and should be .30 or more. Monotonicity means that "
        "higher answers become more likely as the other items' sum rises."
    )
    names = {"item": "Item", "loading": "Loading", "mokken_h": "Mokken H", "violations": "Violations of monotonicity"}
    page.table(step.items, names | {"significant_violations": "Significant ones"})
    page.figure(
        "monotonicity",
        "Each line is the share who gave one answer or a higher one. Lines should rise. A panel is marked with ✗ if "
        "one of them falls significantly.",
    )


def _local_dependence(page: Page, fit: Fit, step: Assumptions) -> None:
    page.text(
        "Items are locally dependent if they correlate beyond the trait. These pairs have the largest residual "
        "correlations, which is what the factor leaves unexplained."
    )
    n_large = int((step.residuals.residual.abs() > MOST_RESIDUAL).sum())
    shown = step.residuals.head(min(max(n_large, _FEWEST_PAIRS), _MOST_PAIRS))
    page.table(shown, {"first": "Item", "second": "Other item", "residual": "Residual"})
    page.text(
        "Residual correlations stay small between items with high loadings, even if they repeat each other. Q3 does "
        "not: it is the correlation of two items' answers beyond what θ predicts. The advice to drop an item rests "
        "on Q3."
    )
    correlations = q3(fit)
    ids = correlations.index.to_numpy()
    first, second = np.triu_indices(len(ids), 1)
    pairs = pd.DataFrame({"Item": ids[first], "Other item": ids[second], "Q3": correlations.to_numpy()[first, second]})
    page.table(pairs.nlargest(_FEWEST_PAIRS, "Q3"))


def _model_comparison(page: Page, scale: ScaleAnalysis) -> None:
    fit, models = scale.fit, scale.models
    mean, sd = fit.population
    if fit.answers.populations:
        page.text(f"Each group of {fit.answers.populations.by} has a normal distribution of θ of its own.")
        groups = pd.DataFrame(
            [(name, *group) for name, group in fit.groups.items()], columns=["Group", "n", "Mean", "SD"]
        )
        page.table(groups, Mean=".2f", SD=".2f")
    shape = "a mixture of these" if fit.groups else "normal above the floor" if fit.latent == "floor" else fit.latent
    if len(models) == 1:  # no new item was fitted
        page.text(f"θ is {shape}, with mean {round(mean, 3) + 0:g} and variance {sd**2:.3f}.")
        return
    titles = models.model.map(lambda name: FIT_MODELS[name].title)
    page.text(
        f"The bank uses the {FIT_MODELS[fit.model].title}. θ is {shape}, with mean {round(mean, 3) + 0:g} and "
        f"variance {sd**2:.3f}. AIC and BIC weigh fit against the number of parameters, and lower is better. BIC "
        f"prefers the {titles[models.bic.idxmin()]}."
    )
    names = {"model": "Model", "log_likelihood": "Log-likelihood", "n_parameters": "Parameters"}
    names |= {"aic": "AIC", "bic": "BIC"}
    labels = titles.where(models.converged, titles + " (not converged)")
    page.table(models.assign(model=labels), names, log_likelihood=",.2f", aic=",.1f", bic=",.1f")
    if scale.floor_models is not None:
        page.text(" ".join(scale.floor_sentences))
        shapes = scale.floor_models.latent.map({"normal": "without a floor", "floor": "with a floor"})
        table = scale.floor_models.assign(model=shapes)
        page.table(table, names, log_likelihood=",.2f", aic=",.1f", bic=",.1f")


def _item_parameters(page: Page, scale: ScaleAnalysis) -> None:
    """Show the items' parameters, their fit and their curves."""
    page.text(
        "Each item has a slope a, and thresholds b at which its higher answers begin. Standard errors are in brackets."
    )
    page.table(parameter_table(scale.bank))
    page.figure("latent", "The estimated distribution of θ. Where the items give no information, its shape is a guess.")
    if scale.item_fit is not None:
        page.text(
            "S-X² compares each item's answers with the fitted curves, on complete rows. In a large sample even "
            "trivial misfit has a small p, so judge by its RMSEA: under .06 is good."
        )
        names = {"item": "Item", "rmsea": "RMSEA", "s_x2": "S-X²", "s_x2_df": "df", "s_x2_p": "p"}
        page.table(scale.item_fit, names, s_x2=".1f", s_x2_df=".0f", s_x2_p="p")
    if scale.curve_fit is not None:
        page.text(
            "A score test asks whether an item's curves bend otherwise than the model says. It uses every row, and "
            "holds even where answers chose the items. Judge by how far the expected score is off: under .10 is good."
        )
        names = {"item": "Item", "curve_effect": "Expected score off by", "curve_p": "p"}
        page.table(scale.curve_fit.dropna(), names, curve_effect=".2f", curve_p="p")
    show_curves(page, scale.fit.bank)
    page.figure(
        "answers",
        "The mean θ of those who chose each response category, with its 95% interval. A cross marks a category that "
        "overlaps a neighbour although 30 or more chose each, or that is never the most likely.",
    )


def _reliability(page: Page, scale: ScaleAnalysis, information: pd.DataFrame) -> None:
    page.heading("Reliability and information")
    page.text(
        f"The empirical reliability of θ{from_linked_items(scale)} is {scale.reliability:.3f}. It is lower than "
        "Cronbach's α if many people give the lowest answer to everything, because their θ cannot be measured "
        "precisely."
    )
    if scale.fit.answers.is_adaptive:
        page.text("It is that of the full form, from answers that were generated for people like these.")
    if scale.linked:
        page.text("The information below, like α in step 1, is that of the anchors and the linked scale together.")
    show_information(page, information)


def _dif(page: Page, scale: ScaleAnalysis) -> None:
    """Show the tests of DIF by each grouping column."""
    page.text(
        "An item shows differential item functioning (DIF) if groups with the same trait level answer it differently."
    )
    if not scale.dif:
        page.text(advice("It was not tested, because no grouping column was named with {dif}."))
        return
    page.text(
        "An item is flagged if a test of the groups has p under .01. The change in R² is the size of the difference: "
        "under .02 is negligible, and from .035 the item should go or get parameters for each group."
    )
    for n, step in enumerate(scale.dif.values(), 1):
        sizes = ", ".join(f"{name} (n = {size:,})" for name, size in step.groups.items())
        flagged = f"{sizes}. Flagged: {listed(step.flagged, 60) or 'none'}."
        page.facts([(f"By {step.by}", flagged), *(("Note", note) for note in step.notes)])
        if step.flagged:
            names = {"item": "Item", "mcfadden_total": "Change in R²", "p_uniform": "p for a shift"}
            names |= {"p_nonuniform": "p for another slope", "p_total": "p for either", "categories": "Categories"}
            styles = dict.fromkeys(("p_uniform", "p_nonuniform", "p_total"), "p")
            page.table(
                step.table[step.table.flagged == 1].dropna(axis=1, how="all"), names, **styles, mcfadden_total=".4f"
            )
        shift = step.scores["shift"].abs()
        page.figure(
            f"dif-{n}",
            f"DIF by {step.by}. Allowing for it moves θ by {shift.mean():.3f} on average, {shift.max():.3f} at most.",
        )


def _description(page: Page, scale: ScaleAnalysis) -> None:
    step = scale.description
    page.text(*scale.fit.answers.notes)
    if scale.fit.answers.has_full_forms:
        page.text(
            f"The counts are over all rows, and the other statistics are from {step.basis}. Cronbach's α, the "
            f"reliability of the sum, is {step.alpha:.3f}. The item-rest r is an item's correlation with the sum of "
            "the others."
        )
    else:
        page.text("Answers chose the items that were asked, so means, correlations and α would mislead.")
    names = {"item": "Item", "gaps": "Missing", "mean": "Mean", "sd": "SD", "item_rest": "Item-rest r"}
    names["alpha_if_dropped"] = "α if dropped"
    table = step.counts.merge(step.items).dropna(axis=1, how="all")
    page.table(table, {name: names.get(name, f"Chose {name}") for name in table}, mean=".2f", sd=".2f")


def _simulation(page: Page, scale: ScaleAnalysis) -> None:
    page.text(scale.skipped.get(SIMULATION_STEP, ""))
    if scale.simulation:
        page.text(
            "The same answers were replayed through an adaptive test. On new respondents it will do a little worse. "
            + methods.rules(scale.simulation.plan)
        )
        page.warnings(scale.simulation.warnings)
        page.facts(scale.simulation.lines())
        page.figure("length", "The bank's information, and the test's mean length, along θ.")
        page.figure("usage", "How often each item was answered.")


def _five_steps(page: Page, part: Calibration) -> None:
    """Show the criteria and the five steps of one scale."""
    scale = part.scale
    _criteria(page, scale)
    page.heading("1. Description")
    _description(page, scale)
    page.heading("2. Dimensionality and other assumptions")
    if scale.assumptions:
        _one_dimension(page, scale, scale.assumptions)
        _monotonicity(page, scale.assumptions)
        _local_dependence(page, scale.fit, scale.assumptions)
    page.text(scale.skipped.get(ASSUMPTIONS_STEP, ""))
    page.heading("3. The model")
    _model_comparison(page, scale)
    _item_parameters(page, scale)
    _reliability(page, scale, part.information)
    show_calibration_error(page, scale)
    page.heading("4. Differential item functioning")
    _dif(page, scale)
    page.heading("5. Simulation")
    _simulation(page, scale)


def _scale_in_full(page: Page, result: Calibration) -> None:
    _five_steps(page, result)
    if result.linked:
        page.heading("Linking")
        page.facts([*linking_lines(result.bank, result.agreement), ("θ is relative to", result.bank.reference)])
    show_sum_scores(page, result.linked or result.bank, result.sum_scores)


def _correlations(page: Page, result: Calibration) -> None:
    page.heading("The domains together")
    page.text(
        "A domain is one scale of the bank, and θ is a person's level on it, in standard deviations from the mean. "
        "These correlations are between the true levels, so they are higher than those between the sums."
    )
    names = {"first": "Domain", "second": "Other domain", "correlation": "Correlation", "se": "SE"}
    page.table(result.correlations, names)
    if result.dimensions:
        _dimensions(page, result.dimensions)


def _domains_in_full(page: Page, result: Calibration) -> None:
    page.heading("The bank's parameters")
    page.text("These come from the fit of all domains together. Standard errors are in brackets.")
    page.table(parameter_table(result.bank))
    if result.simulation:
        page.heading("One adaptive test of all domains")
        page.text("The same answers were replayed. " + methods.rules(result.simulation.plan))
        page.text(*result.simulation.conclusion)
        page.facts(result.simulation.lines())
        page.table(result.simulation.domain_table)
    for name, part in result.parts.items():
        section = Page(f"Domain {name}, by itself", {}, part.figures())
        section.text(*part.conclusion)
        _five_steps(section, part)
        page.include(section, name)


def calibration_page(result: Calibration) -> Page:
    """Return the report: the verdict and what to act on, then the steps in full, then a methods paragraph."""
    page = Page(f"Calibration of {result.bank.about.title}", result.summary, result.figures())
    conclusion = result.conclusion
    page.verdict(conclusion, result.next_step)
    page.warnings(warning for warning in result.warnings if warning not in conclusion)
    if not result.has_domains and result.scale.several_dimensions:
        _suggest_domains(page, result.scale)
    else:
        _items_that_matter(page, result.problems)
    if not result.bank.critical_ids:
        page.text(advice("No item is marked critical, so no answer raises a flag. To mark one, give {critical}."))
    if result.has_domains:
        _correlations(page, result)
    else:
        show_drift(page, result.scale)
    show_pretest(page, result.fit)
    if result.bifactor:
        _bifactor(page, result.bifactor)
    if result.has_domains:
        _domains_in_full(page, result)
    else:
        _scale_in_full(page, result)
    page.methods(*calibration_methods(result))
    return page
