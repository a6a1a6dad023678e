"""The check that overlapping forms went to people who are alike, which one distribution of θ assumes.

A file has forms if 80% of its rows keep within 2 to 30 sets of items, none of which lies within another. Sets are an
adaptive test's paths instead if the answers to their shared items tell them apart. `calibrate` refuses forms if a mean
and an SD for each fit better (p < .001), and the means differ by 0.2 SD or the SDs by a quarter. A short form that lies
within a long one is not checked.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from catengine.calibration.fitting.em import EM
from catengine.calibration.fitting.one_trait import OneTrait
from catengine.errors import listed
from catengine.findings import Finding, advice
from catengine.inputs.answers import MIN_ROWS, Answers, Populations
from catengine.inputs.checks.verdict import if_right_as_it_is
from catengine.inputs.populations import BY_FORMS, found_forms

_ALPHA = 0.001
_LEAST_DIFFERENCE, _LEAST_RATIO = 0.2, 1.25  # of the means in SDs, and of the SDs


def _split_by_form(answers: Answers, forms: Populations) -> Populations:
    """Return the groups that are fitted, split by form. A part that is too small joins its group's largest."""
    groups = answers.populations or Populations("", [""], np.zeros(len(forms.member), np.int64))
    has_answers = (answers.levels >= 0).any(axis=1)
    sizes = np.zeros((len(groups.names), len(forms.names)), np.int64)
    np.add.at(sizes, (groups.member[has_answers], forms.member[has_answers]), 1)
    form = np.where(sizes >= MIN_ROWS, np.arange(len(forms.names)), sizes.argmax(axis=1)[:, None])
    member = groups.member * len(forms.names) + form[groups.member, forms.member]
    names = [f"{group} {name}".strip() for group in groups.names for name in forms.names]
    return Populations(forms.by, names, np.where(has_answers, member, -1))


def unequal_forms(answers: Answers, refit: Callable[[Answers], EM[OneTrait]]) -> list[Finding]:
    """Compare the groups as they are given with a mean and an SD for each form, by a likelihood ratio."""
    forms = found_forms(answers)
    if forms is None:
        return []
    split = _split_by_form(answers, forms)
    used = np.unique(split.member[split.member >= 0])
    if len(used) == len(answers.groups_used) or len(used) == 1:
        return []
    same_prior = replace(answers, is_adaptive=False)
    given, by_form = refit(same_prior), refit(replace(same_prior, populations=split))
    p = chdtrc(by_form.n_parameters - given.n_parameters, 2 * max(by_form.log_likelihood - given.log_likelihood, 0))
    means, sds = np.array(by_form.latent.group_moments(by_form.phi)).T
    differ = [
        np.ptp(means[own]) >= _LEAST_DIFFERENCE * sds[own].mean() or sds[own].max() >= _LEAST_RATIO * sds[own].min()
        for own in (used // len(forms.names) == group for group in np.unique(used // len(forms.names)))
    ]
    if not (p < _ALPHA and any(differ)):
        return []
    described = [
        f"{split.names[cell]} {mean:.1f} (SD {sd:.1f})" for cell, mean, sd in zip(used, means, sds, strict=True)
    ]
    cause = (
        f"In {answers.sheet.table.source}, overlapping forms went to groups that differ. Their mean θ is: "
        f"{listed(described, 6)}. One distribution for them all would bias the thresholds. "
    )
    cure = advice("Name the column of the groups with {latent_by}, or give ")
    cure += advice("{latent_by} to take them from the items that were answered. ", latent_by=BY_FORMS)
    return [Finding("forms_unequal", cause + cure + if_right_as_it_is())]
