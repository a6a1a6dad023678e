"""The report of a simulation."""

from typing import Any

from catengine.report import methods
from catengine.report.misses import show_misses
from catengine.report.page import Page
from catengine.simulation.comparison import APART, HIGH, HIGH_ALONE
from catengine.simulation.people import Drawn
from catengine.simulation.plots import MOST_ITEMS_SHOWN, accuracy_name
from catengine.simulation.result import Simulation
from catengine.simulation.verdict import cut_text

_TERMS = (
    "θ is the trait that the questionnaire measures, in standard deviations from the mean. The bias is how far the "
    "adaptive test's θ is off on average, and the root mean square error (RMSE) how far it is typically off. "
    "SE stands for standard error, and CI for confidence interval."
)
_CUT_TERMS = (
    "A case is someone above the cut-off on the full form. Sensitivity is the share of cases that the adaptive test "
    "finds, and specificity the share of the others that it clears. Kappa is their agreement beyond chance. These "
    "figures measure agreement with the questionnaire, not with a diagnosis."
)
_COMPARISON_COLUMNS = {
    "domain": "Domain",
    "test": "Test",
    "n": "People",
    "mean_items": "Items",
    "mean_se": "Mean SE",
    "correlation": "Correlation",
    "bias": "Bias",
    "sum_covered": "Full sum within the predicted 95% interval",
    "band_agreement": "Same band",
    "sensitivity": "Sensitivity",
}
_COMPARISON_STYLES = {
    "mean_items": ".1f",
    "bias": "+.2f",
    "sum_covered": ".1%",
    "band_agreement": ".1%",
    "sensitivity": ".1%",
}
_CONSTRAINT_COLUMNS = {
    "domain": "Domain",
    "test": "Test",
    "avoid_repeats": "Sessions avoided",
    "occasion": "Occasion",
    "mean_items": "Items",
    "mean_se": "Mean SE",
    "rmse": "RMSE against the full form",
    "true_rmse": "RMSE against the true θ",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "highest_exposure": "Highest exposure",
    "overlap": "Overlap",
    "items_used": "Items used",
    "repeating": "Tests that repeat an item",
}
_SHARES = ("sensitivity", "specificity", "highest_exposure", "overlap", "repeating")
_CONSTRAINT_STYLES = dict.fromkeys(_SHARES, ".1%") | {"mean_items": ".1f"}
_RULE_COLUMNS = {
    "rule": "Rule",
    "demands": "Demands",
    "fewest": "Fewest",
    "mean": "Mean",
    "most": "Most",
    "broken": "Tests that broke it",
}
_MOST_RULES_SHOWN = 200


def _constraints(page: Page, result: Simulation) -> None:
    """Add the sections on what the protocol's constraints cost, on the occasions, and on the blueprint."""
    protocol = result.plan.protocol
    if protocol.constraints:
        page.heading("What the constraints cost")
        page.text(
            "The same people took the test again with no blueprint, limit on exposure or rotation. An item's exposure "
            "is the share of people who answered it; items that everyone must get are left out of the highest. The "
            "overlap is the share of one person's items that another person answers too.",
            "These are the figures of the last occasion." if result.runner.n_occasions > 1 else "",
        )
        page.table(result.cost, _CONSTRAINT_COLUMNS, **_CONSTRAINT_STYLES)
    if result.runner.n_occasions > 1:
        page.heading("Over the occasions")
        page.text(
            "A test repeats an item if the occasion before had it too. Items that everyone must get do not count."
        )
        page.table(result.occasions, _CONSTRAINT_COLUMNS, **_CONSTRAINT_STYLES)
    if protocol.blueprint:
        page.heading("How each rule was met")
        page.text("The figures are the items that a test showed, answered or skipped, or their total in a column.")
        if len(protocol.blueprint) > _MOST_RULES_SHOWN:
            page.text(f"These are the first {_MOST_RULES_SHOWN} rules. The file blueprint.csv has all.")
        page.table(result.blueprint.head(_MOST_RULES_SHOWN), _RULE_COLUMNS, fewest="g", mean=".2f", most="g")


def _respondents(result: Simulation) -> str:
    """Say who was tested. A row without answers has no result, so it does not count."""
    n, tested, source = result.summary["n"], result.summary["n_tested"], result.runner.source
    if isinstance(source, Drawn):
        population = f"θ from {source.population.describe()}"
        gated = ", who gave the lowest answers behind a closed gate" if result.plan.protocol.follow_gate else ""
        if (n_occasions := result.runner.n_occasions) > 1:
            gated += f", on the last of {n_occasions} occasions"
        return f"{n:,} respondents generated from the model with {population} (seed {result.seed}){gated}"
    assert result.responses is not None
    left_out = (
        f", after leaving out {n - tested:,} without any answer{' or weight' if result.weights else ''}"
        if tested < n
        else ""
    )
    weighted = f", weighted by {result.weights}" if result.weights else ""
    return f"{tested:,} rows of {result.responses.sheet.table.file_name or 'responses'}{weighted}{left_out}"


def _misses(page: Page, figures: dict[str, Any], drawn: bool) -> None:
    where = "among the generated respondents" if drawn else "in these responses"
    show_misses(page, figures["misses"], figures["cut_sum"] is not None, where)


def _one_scale(page: Page, result: Simulation) -> None:
    """Add the sections on a test without domains."""
    page.facts(result.lines())
    if result.plan.has_cut:
        page.heading("Who is missed")
        _misses(page, result.summary, result.drawn)
    if result.plan.scale.band_names:
        page.heading("Severity bands")
        page.text("Each row is a band on the full form. Each column is the adaptive test's most likely band.")
        bands = result.bands.round().astype(int).reset_index()
        page.table(bands, {name: "Full form" if name == "full_band" else name for name in bands})
    if "outcome" in result.summary:
        from catengine.clinical.adaptive import outcome_lines

        page.heading("Against the outcome")
        page.text(
            "Here a case is someone with the outcome. Compare the two tests' sensitivity and specificity. The AUC is "
            "the chance that a case has a higher θ than a non-case. A screener stops once the class is clear, so its "
            "AUC is usually lower than the full form's."
        )
        page.facts(outcome_lines(result.summary["outcome"]))
    page.heading("Length and precision")
    page.figure(
        "length",
        "Information is the precision that the items give. Where there is much, tests can end sooner. Larger dots hold "
        "more people, and levels of θ with under five people are left out.",
    )
    page.figure("accuracy", "The bias and the RMSE of the adaptive test's θ.")


def _domains(page: Page, result: Simulation) -> None:
    """Add the comparison with separate tests, and a section for each domain."""
    page.facts(result.lines())
    page.table(result.domain_table)
    if result.summary["mean_items"]:
        table = result.comparison.dropna(axis=1, how="all")
        page.heading("Beside separate tests")
        page.text(
            "Each person's separate tests are as long as their parts of the joint test. The SE is what the model "
            "promises. The other columns compare with each scale's own full form, so they do not rest on that promise."
        )
        page.table(table[table.group != HIGH_ALONE], _COMPARISON_COLUMNS, **_COMPARISON_STYLES)
        page.heading("People who are high on one scale alone")
        page.text(
            f"These people have a full-form θ above {HIGH:g} on the scale, and at least {APART:g} above the mean of "
            "their other scales. Correlated scales pull the joint θ toward them, which adds to its bias. Their sums, "
            "bands and classes are not pulled, because those use each scale's own answers only."
        )
        page.table(table[table.group == HIGH_ALONE], _COMPARISON_COLUMNS, **_COMPARISON_STYLES)
    for name, scale in result.plan.scales.items():
        title = scale.bank.about.title
        page.heading(f"Domain {name}" if title == name else f"Domain {name}: {title}")
        page.facts(result.scale_lines(name))
        if scale.cut is not None:
            _misses(page, result.scale_summaries[name], result.drawn)
        page.figure(accuracy_name(name), f"The bias and the RMSE of θ for {name}.")


def _analysis(result: Simulation) -> list[str]:
    """Return the methods' sentences on how the test was scored and compared."""
    summary, plan = result.summary, result.plan
    if plan.has_domains:
        return [f"The {len(plan.scales)} domains were scored jointly by expectation propagation (Minka 2001)."]
    sentences = []
    if plan.has_cut:
        cut_off = cut_text(summary["cut"], summary["cut_sum"])
        sentences.append(f"Its classes were compared with the full form's, for {cut_off}.")
        if n_open := summary["reference_open"]:
            sentences.append(f"The {n_open:,} rows with an unknown sum counted by their probability of being above.")
        if summary["unclassified"]:
            sentences.append(f"The rates leave out {summary['unclassified']:,} rows that got no class.")
    if plan.has_cut or plan.scale.band_names:
        sentences.append("Intervals of proportions are score intervals (Wilson 1927).")
    if outcome := summary.get("outcome"):
        sentences.append(
            f"Its AUC for {outcome['column']} = {outcome['positive']} was compared with the full form's by a paired "
            f"test (DeLong and others 1988), in the {outcome['n']:,} rows with an outcome and both scores."
        )
    return sentences


def _closing(page: Page, result: Simulation) -> None:
    """Add the data, the protocol, the bank and the methods."""
    plan = result.plan
    page.heading("Data, protocol and bank")
    page.text(*result.notes)
    facts = [("Protocol", plan.protocol.title), ("Rules", plan.protocol.describe())]
    facts += [("Always asked", ", ".join(result.bank.ids[j] for j in plan.always))]
    page.facts([*facts, ("The protocol's own notes", " ".join(plan.protocol.notes))])
    page.about(result.bank)
    mean = result.summary["mean_items"]
    page.methods(
        f"An adaptive test of {len(result.bank)} items under {methods.model_of(result.bank)} was simulated on "
        f"{_respondents(result)}.",
        methods.estimation(plan.protocol, plan.bank),
        methods.rules(plan),
        *_analysis(result),
        f"It asked {mean:.2f} items on average." if mean else "",
    )


def simulation_page(result: Simulation) -> Page:
    plan, bank = result.plan, result.bank
    title = (
        f"One adaptive test of {len(plan.scales)} scales" if plan.has_domains else "Adaptive test against the full form"
    )
    page = Page(f"{title}: {bank.about.title or bank.name}", result.summary, result.figures())
    page.verdict(result.conclusion, result.next_step)
    page.warnings(text for text in result.warnings if text not in result.faults)
    page.heading("The figures")
    page.text(_TERMS, _CUT_TERMS if plan.has_cut else "")
    if plan.has_domains:
        _domains(page, result)
    else:
        _one_scale(page, result)
    _constraints(page, result)
    page.heading("Items")
    which = f", for the {MOST_ITEMS_SHOWN} most used" if len(bank) > MOST_ITEMS_SHOWN else ""
    page.figure("usage", f"How often each item was answered{which}.")
    page.figure("tree", "The first questions of the test, from left to right. Branches show answer codes.")
    _closing(page, result)
    return page
