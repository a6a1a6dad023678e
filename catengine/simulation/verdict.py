"""A simulation's figures in words, as the terminal and the report both show them."""

from typing import Any

import numpy as np
import pandas as pd

from catengine.cat.exposure import is_exempt
from catengine.cat.plan import Plan
from catengine.cat.scale_plan import ItemRules, ScalePlan
from catengine.findings import advice
from catengine.simulation.misses import gate_sentences
from catengine.spec.bank import Bank
from catengine.stats.intervals import percent

Figures = dict[str, Any]
Lines = list[tuple[str, str]]

_REASONS = {
    "se": "a small enough standard error",
    "se_gain": "too little gain in precision",
    "predicted_gain": "no item that would add much",
    "max_items": "the limit on items",
    "exhausted": "no item left",
    "curtail": "a settled sum",
    "card": "the scorecard",
    "tree": "the tree",
}
_MANY_AT_THE_LIMIT = 0.15
_CLOSE_ENOUGH = 0.95
_USES = (  # of a correlation with the full form: rules of thumb, which docs/simulate.md states
    (_CLOSE_ENOUGH, "close enough to replace it"),
    (0.90, "close enough to compare groups, but not to replace one person's score"),
    (-1.0, "too low to replace it"),
)
_LOW_SENSITIVITY = 0.94


def cut_text(cut: float, cut_sum: int | None) -> str:
    return f"θ > {cut:g}" if cut_sum is None else f"a sum of {cut_sum} or more (matching θ = {cut:.2f})"


def length_sentence(figures: Figures, n_items: int) -> str:
    mean = figures["mean_items"]
    if mean is None:
        return "Nobody gave any answer, so there is no result."
    return (
        f"The adaptive test asks {mean:.1f} of the {n_items} items on average, which saves "
        f"{n_items - mean:.1f} items ({1 - mean / n_items:.0%})."
    )


def _miss_sentences(figures: Figures) -> str:
    text = (
        f"It misses {1 - figures['sensitivity']:.1%} of the cases: {figures['missed']:,} of the "
        f"{figures['full_above']:,} people who are above the cut-off on the full form."
    )
    if figures["specificity"] is not None:
        text += f" It gives a false alarm for {1 - figures['specificity']:.1%} of the others."
    return text


def _agreement_sentences(figures: Figures) -> list[str]:
    sentences = []
    if figures["correlation"] is not None:
        use = next(text for least, text in _USES if round(figures["correlation"], 2) >= least)
        sentences.append(f"Its scores correlate {figures['correlation']:.2f} with the full form's, which is {use}.")
    if figures.get("band_agreement") is not None:
        sentences.append(f"It gives the full form's severity band for {figures['band_agreement']:.1%} of respondents.")
    return sentences


def scale_sentences(domain: str, figures: Figures, drawn: bool) -> list[str]:
    """Say how a scale compares with its full form: by its misses if it has a cut-off, and otherwise by its scores.

    The scores of domains are left to `gain_sentences`.
    """
    sentences = []
    if figures.get("sensitivity") is not None:
        sentences.append(f"{domain}: {_miss_sentences(figures)}" if domain else _miss_sentences(figures))
    elif not domain:
        sentences += _agreement_sentences(figures)
    if "misses" in figures:
        sentences += gate_sentences(figures["misses"], drawn)
    return sentences


def gain_sentences(gain: dict[str, float | None], mean_items: float, bank: Bank) -> str:
    """Say what joining a bank's domains gains over separate tests."""
    n_separate = gain["separate_items_for_same_se"]
    if not np.triu(bank.about.correlations or [[1.0]], 1).any():
        saving = ". The domains are uncorrelated, so none borrows from another, and joining them saves no items"
    elif n_separate is None:
        saving = ", which do not reach that SE at any length"
    elif n_separate >= mean_items + 0.5:
        saving = f", which need about {n_separate:.0f} items for that SE"
    else:
        saving = ", so joining the domains saves no items"
    return (
        f"The mean standard error (SE) is {gain['joint_mean_se']:.3f}, against {gain['separate_mean_se']:.3f} for "
        f"separate tests of the same lengths{saving}. Those SEs hold only as far as the model fits. "
        f"The correlation with each scale's own full form is {gain['joint_correlation']:.3f}, against "
        f"{gain['separate_correlation']:.3f}."
    )


def outcome_sentences(summary: Figures) -> list[str]:
    """Say how the test and the full form do against an outcome, if one was given."""
    outcome = summary.get("outcome")
    if not outcome:
        return []
    test, full = outcome["adaptive"], outcome["full"]
    case = f"{outcome['column']} = {outcome['positive']}"
    if None in (form.get(name) for form in (test, full) for name in ("sensitivity", "specificity")):
        return [f"Its AUC for {case} is {test['auc']:.2f}, and the full form's is {full['auc']:.2f}."]
    return [
        f"Of the {outcome['cases']:,} people with {case}, the full form itself misses {1 - full['sensitivity']:.1%}, "
        f"and this test {1 - test['sensitivity']:.1%}. Of those without, the full form flags "
        f"{1 - full['specificity']:.1%}, and this test {1 - test['specificity']:.1%}."
    ]


def _on_brief(plan: Plan, summary: Figures) -> str:
    """Recommend the rule on the predicted gain where many people never reach the standard error."""
    rules = plan.scale.rules
    share = summary["stopped_by"].get("max_items", 0) / max(summary["n_tested"], 1)
    if not rules.se or rules.predicted_gain or share < _MANY_AT_THE_LIMIT:
        return ""
    cure = advice("{protocol} stops once no item would add much, so simulate that too. ", protocol="brief")
    return f"{share:.0%} ran to the limit without reaching the standard error. " + cure


def next_step(plan: Plan, summary: Figures, drawn: bool) -> str:
    """Advise what to do after a simulation that has no fault."""
    if plan.has_domains and not plan.has_cut:
        return advice(
            "To see how many cases it would miss, give a domain a cut-off, as in {per_domain}.",
            per_domain=f"{next(iter(plan.scales))}.cut_sum=10",
        )
    if plan.has_domains:
        return (
            "If that is too many misses, allow more items and give the domain a confidence rule, or design a "
            "screener for that domain alone. Check the people who are high on one scale alone too."
        )
    if not plan.has_cut:
        add_cut_off = advice("To see how many cases it would miss, add a cut-off with {cut_sum} or {cut}.")
        if round(summary["correlation"] or 1, 2) < _CLOSE_ENOUGH:
            return advice("For closer scores, raise {max_items} or lower {se}. ") + add_cut_off
        return _on_brief(plan, summary) + add_cut_off
    if (summary["sensitivity"] or 0) < _LOW_SENSITIVITY:
        return "If that is too many misses, 'catengine design' finds the shortest test for a miss rate that you state."
    if drawn:
        return "These respondents were generated from the model, so check the figures on real responses."
    return "If you accept these errors, put the test online with 'catengine serve'."


def length_lines(figures: Figures, part: ItemRules) -> Lines:
    """Return the lines on who was tested, how many items they got, and why their tests ended."""
    respondents = f"{figures['n']:,}"
    if n_blank := figures["n"] - figures["n_tested"]:
        respondents += f", of whom {n_blank:,} gave no answers and have no result"
    mean = figures["mean_items"]
    if mean is None:
        return [("Respondents", respondents)]
    n_items = len(part.bank)
    wording = dict(_REASONS)
    if isinstance(part, ScalePlan) and part.is_domain:  # the whole test's limit can also end it
        wording["max_items"] = "its last item or a limit"
    elif part.max_items == n_items:
        wording["max_items"] = "having asked every item"
    length = (
        f"{mean:.2f} of {n_items} on average (SD {figures['sd_items'] or 0:.2f}, longest {figures['longest']}), "
        f"which saves {1 - mean / n_items:.0%}"
    )
    reasons = [
        f"{wording.get(reason, reason)} {count / figures['n_tested']:.1%}"
        for reason, count in figures["stopped_by"].items()
    ]
    return [("Respondents", respondents), ("Items asked", length), ("Stopped by", ", ".join(reasons))]


def rotation_sentence(occasions: pd.DataFrame) -> str:
    """Say what rotation costs on average. One occasion would mislead, since good and poor items take turns."""
    means = occasions[occasions.occasion > 1].groupby("avoid_repeats").mean()
    plain, rotated = means.iloc[0], means.iloc[1]
    return (
        f"From the second occasion on, rotation takes the tests that repeat an item from {plain.repeating:.0%} to "
        f"{rotated.repeating:.0%}, their length from {plain.mean_items:.1f} to {rotated.mean_items:.1f} items, and "
        f"their mean SE from {plain.mean_se:.3f} to {rotated.mean_se:.3f}."
    )


def constraint_lines(figures: Figures, plan: Plan) -> Lines:
    """Return the lines on the blueprint and on the use of the items, for a protocol that constrains them."""
    if not plan.protocol.constraints or figures["overlap"] is None:
        return []
    exposure = (
        f"{figures['items_used']} of {len(plan.bank)} items were used, each for at most "
        f"{figures['highest_exposure']:.1%} of the people"
    )
    if is_exempt(plan).any():
        exposure += ", apart from those that everyone must get"
    lines = [("Exposure", exposure), ("Overlap", f"two people share {figures['overlap']:.1%} of their items")]
    if plan.protocol.blueprint:
        n_broken = figures["rules_broken"]
        lines.insert(0, ("Blueprint", f"{n_broken} rules were broken" if n_broken else "every test met every rule"))
    return lines


def _error_share(n_errors: int, share_right: float | None, n_people: int, who: str) -> str:
    if share_right is None:
        return f"there are no {who}"
    return f"{1 - share_right:.1%} of the {n_people:,} {who} ({n_errors:,} people)"


def _class_lines(figures: Figures) -> Lines:
    """Return the lines on a cut-off."""
    n_cases = figures["full_above"]
    n_others = figures["n_compared"] - n_cases
    cut_off = cut_text(figures["cut"], figures["cut_sum"])
    lines = [
        ("Cut-off", f"{cut_off}; {figures['above']:,} are above it on this test, and {n_cases:,} on the full form"),
        ("Missed", _error_share(figures["missed"], figures["sensitivity"], n_cases, "cases")),
        ("False alarms", _error_share(figures["false_alarms"], figures["specificity"], n_others, "others")),
        ("Sensitivity", percent(figures, "sensitivity")),
        ("Specificity", percent(figures, "specificity")),
        ("Kappa", "not defined" if figures["kappa"] is None else f"{figures['kappa']:.3f}"),
        ("Undecided", f"{figures['undecided']:,} tests ended before a rule decided, so their class was forced"),
    ]
    if n_unclassified := figures["unclassified"]:
        text = f"{n_unclassified:,} with too few answers; above on the full form: {figures['unclassified_above']:,}"
        lines.append(("No class", text))
    if n_open := figures["reference_open"]:
        lines.append(("Unknown sum", f"{n_open:,} with missing responses count by their probability of being above"))
    return lines


def _flag_text(figures: Figures) -> str:
    text = f"{figures['flagged']:,} flagged"
    if "cut" in figures:
        text += f", {figures['flagged_below']:,} of them below the cut-off"
    if figures["critical_unanswered"]:
        text += f"; {figures['critical_unanswered']:,} left one unanswered"
    if figures["critical_not_asked"]:
        text += f"; {figures['critical_not_asked']:,} would have endorsed one but were not asked"
    return text


def domain_row(name: str, figures: Figures) -> dict[str, str]:
    """Return the cells that apply to a domain, by their headings."""
    cells = {
        "Items": (figures["mean_items"], "{:.2f}"),
        "Mean SE": (figures.get("mean_se"), "{:.3f}"),
        "r with full form": (figures.get("correlation"), "{:.3f}"),
        "RMSE": (figures.get("rmse"), "{:.3f}"),
        "Same band": (figures.get("band_agreement"), "{:.1%}"),
        "Cases": (figures.get("full_above"), "{:,}"),
        "Missed": (figures.get("missed"), "{:,}"),
        "False alarms": (figures.get("false_alarms"), "{:,}"),
        "No class": (figures.get("unclassified") or None, "{:,}"),
        "Flagged": (figures.get("flagged"), "{:,}"),
        "Flags not asked": (figures.get("critical_not_asked") or None, "{:,}"),
    }
    return {"Domain": name} | {head: style.format(value) for head, (value, style) in cells.items() if value is not None}


def scale_lines(figures: Figures, scale: ScalePlan) -> Lines:
    """Return one scale's figures as labelled lines. A domain's leave out the respondents, and add its mean SE."""
    lines = length_lines(figures, scale)
    if scale.is_domain:
        lines = lines[1:]
    if figures["mean_items"] is None:
        return lines
    if figures["correlation"] is not None:
        text = f"correlation {figures['correlation']:.3f}, bias {figures['bias']:+.3f}, RMSE {figures['rmse']:.3f}"
        if figures["n_unscored"]:
            who = "at the floor or without a finite θ" if scale.tables.floor_share else "without a finite θ"
            text += f" ({figures['n_unscored']:,} {who} left out)"
        lines.append(("θ against full form", text))
    if "cut" in figures:
        lines += _class_lines(figures)
    if figures.get("band_agreement") is not None:
        others = f"lower for {figures['band_lower']:.1%}, higher for {figures['band_higher']:.1%}"
        lines.append(("Band", f"the full form's for {percent(figures, 'band_agreement')}; {others}"))
    if "flagged" in figures:
        lines.append(("Critical items", _flag_text(figures)))
    if scale.is_domain and figures["mean_se"]:
        lines.append(("Mean SE", f"{figures['mean_se']:.3f}"))
    return lines
