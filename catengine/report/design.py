"""The reports of a designed screener and of a short form."""

from typing import Any

import pandas as pd

from catengine.cat.plan import Plan
from catengine.designer.evaluation.splits import N_FOLDS
from catengine.designer.result import SEARCHES, Design
from catengine.designer.short_form import ShortForm
from catengine.errors import listed
from catengine.report import methods
from catengine.report.bank import show_information, show_sum_scores
from catengine.report.misses import show_misses
from catengine.report.page import Page
from catengine.spec.rules import Card
from catengine.stats.intervals import percent

_FIGURES = {"mean_items": "Mean items", "sensitivity": "Sensitivity", "specificity": "Specificity"}
CARD_USE = (
    "Ask in this order and add up the points, from 0 for an item's least severe answer. Stop when the total meets a "
    "bound. 'catengine form' writes the card for paper or a survey tool."
)


def card_table(card: Card) -> pd.DataFrame:
    rows = [
        (number, row.item, "" if row.below is None else f"≤ {row.below}", "" if row.above is None else f"≥ {row.above}")
        for number, row in enumerate(card.rows, 1)
    ]
    return pd.DataFrame(rows, columns=["row", "item", "stop below", "stop above"])


def _aim(result: Design) -> str:
    summary, target = result.summary, result.summary["target"]
    shape = "scorecard" if result.protocol.card else "decision tree"
    aims = f"a sensitivity of {100 * target['sensitivity']:g}% and a specificity of {100 * target['specificity']:g}%"
    if "severe" in target:
        aims += f", and a sensitivity of {100 * target['severe_sensitivity']:g}% for sums of {target['severe']} or more"
    if target["assured"]:
        aims += ", as lower bounds of the 95% intervals"
    return (
        f"From {len(result.bank)} items under {methods.model_of(result.bank)}, a {shape} was designed to detect "
        f"{result.target} with the fewest items, aiming at {aims}. The search used {SEARCHES[summary['search']]}."
    )


def _evaluation(summary: dict[str, Any]) -> list[str]:
    """Return the sentences of the methods that say how the rates and their intervals were estimated."""
    if summary["judged_on"] == "model":
        sentences = [f"It was evaluated on {summary['n']:,} further respondents generated from the model."]
    else:
        sentences = [
            f"It was evaluated on {summary['n']:,} rows of {summary['data'] or 'responses'} by {N_FOLDS}-fold "
            "cross-validation. Each rate is the lower of two estimates: that for the chosen setting, and a nested one "
            "in which the choice was repeated without the rows judged (Varma and Simon 2006)."
        ]
    if summary["n_unclassified"]:
        sentences.append(f"The rates leave out {summary['n_unclassified']:,} rows that got no class.")
    rates = ("sensitivity", "specificity")
    widened = [name for name in rates if name in summary["nested_rates"]]
    plain = [name for name in rates if name not in widened]
    if widened:
        sentences.append(
            f"For the {' and the '.join(widened)}, the nested estimate was the lower, and the interval runs from its "
            "lower 95% score bound to the upper one of the chosen setting."
        )
    if plain:
        sentences.append(f"For the {' and the '.join(plain)}, the interval is a score interval (Wilson 1927).")
    return sentences


def _show_expectations(page: Page, result: Design) -> None:
    """Add the figures, and say when they hold."""
    page.heading("What to expect on new respondents")
    page.text(
        "A case is someone whom the test must catch. Sensitivity is the share of cases that it finds, and "
        "specificity the share of the others that it clears. θ is the trait, in standard deviations from the mean, "
        "and CI stands for confidence interval. Cross-validation judges a test on rows that were not used to build "
        "it."
    )
    page.facts(result.lines())
    if result.protocol.card:
        after_skip = (
            "the bounds no longer apply: the card asks on until the total is settled, and gives no class if it never is"
        )
    else:
        after_skip = "the tree is set aside, and the test asks on until the stopping rule holds"
    page.text(
        "The figures hold for people like those judged. A skip never counts as the lowest answer. "
        f"After one, {after_skip}."
    )


def _show_card(page: Page, card: Card) -> None:
    page.heading("The scorecard")
    page.text(CARD_USE)
    table = card_table(card)
    page.table(table, {name: name.capitalize() for name in table})


def _show_who_is_missed(page: Page, result: Design) -> None:
    page.heading("Who is missed")
    if result.summary["judged_on"] == "model":
        where, caveat = "among the generated respondents", ""
    else:
        where = "in cross-validation"
        caveat = "Each part of the cross-validation has its own test, which can differ from the final one."
    show_misses(page, result.summary["misses"], result.protocol.cut_sum is not None, where, caveat)


def _show_alternatives(page: Page, result: Design) -> None:
    page.heading("Length against errors")
    page.figure(
        "frontier",
        "Lower and further left is better. The line joins the best designs that keep the other kind of error as low as "
        "its target. A hollow mark is an alternative that does not: on the left it raises too many false alarms, and "
        "on the right it misses too many cases.",
    )
    page.text(
        "The interval rule stops once θ is clearly on one side of the cut-off, and curtailment once the sum is "
        "settled. Fixed forms are chosen by forward selection, with a cut-off on their own sum that aims at the "
        "wanted sensitivity. To get the one with N items as a protocol, design with --fixed N."
    )
    styles = {"mean_items": ".2f", "sensitivity": ".1%", "specificity": ".1%"}
    page.table(result.alternatives, {"method": "Method", "setting": "Setting", **_FIGURES}, **styles)


def _show_subgroups(page: Page, subgroups: pd.DataFrame, column: str | None) -> None:
    page.heading(f"By {column}")
    rows = subgroups.astype(object).where(subgroups.notna(), None).to_dict("records")
    rates = {name: [percent(row, name) for row in rows] for name in ("sensitivity", "specificity")}
    labels = {"group": "Group", "n": "People", "n_above": "Above", **_FIGURES}
    page.table(subgroups.assign(**rates), labels, mean_items=".2f")


def design_page(result: Design) -> Page:
    """Return the report of a designed screener."""
    summary, card = result.summary, result.protocol.card
    page = Page(f"A short screener for {result.bank.about.title or result.bank.name}", summary, result.figures())
    page.verdict(result.conclusion, result.next_step)
    page.warnings(summary["warnings"])
    _show_expectations(page, result)
    if card:
        _show_card(page, card)
    _show_who_is_missed(page, result)
    _show_alternatives(page, result)
    if result.subgroups is not None:
        _show_subgroups(page, result.subgroups, result.by)
    if not card:
        page.heading("The first questions")
        page.figure(
            "tree", "From left to right. Branches show answer codes. 'catengine tree' writes out the whole test."
        )
    page.heading("Data and bank")
    page.text(*result.notes)
    page.about(result.bank)
    page.methods(
        _aim(result),
        methods.gate(Plan(result.bank, result.protocol)),
        *_evaluation(summary),
        f"It asked {summary['mean_items']:.2f} items on average, with a sensitivity of "
        f"{percent(summary, 'sensitivity')} and a specificity of {percent(summary, 'specificity')}.",
        "" if summary["met"] else "It did not meet its targets.",
    )
    return page


def short_form_page(result: ShortForm) -> Page:
    """Return the report of a fixed short form."""
    summary, bank = result.summary, result.bank
    page = Page(bank.about.title, summary, result.figures())
    page.verdict(
        result.conclusion,
        "If that is precise enough, give these items, take that sum, and look up θ in the table below. "
        "'catengine form' turns protocol.toml into a form for paper or a survey tool. To decide a cut-off instead, "
        "use 'catengine design'.",
    )
    page.text(
        "θ is the trait, in standard deviations from the mean. Its standard error (SE) is the typical error of one "
        "person's score, and reliability is the share of the scores' variance that is not such error."
    )
    page.figure("error", "The SE along θ. Lower is better.")
    show_information(page, result.information)
    show_sum_scores(page, bank, result.sum_scores)
    among = f", among the sets that include {listed(summary['critical'])}" if summary["critical"] else ""
    search = {
        "exact": "by comparing every possible set",
        "exchange": "by forward selection and exchange",
        "blueprint": "by integer programming under a blueprint",
    }[summary["search"]]
    page.methods(
        f"Of {len(result.full)} items under {methods.model_of(result.full)}, {len(bank)} were chosen to minimise "
        f"the mean posterior variance {summary['aim']}, {search}{among}. The variance was approximated from the "
        "Fisher information. Sums were converted to EAP scores by recursion (Lord and Wingersky 1984)."
    )
    return page
