"""Which variables matter, and how many are worth keeping."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from catengine.clinical.rankers import RANKERS, svm
from catengine.compute.arrays import Bools, Floats, Ints
from catengine.compute.threads import Progress, in_order, silent
from catengine.errors import InputError, listed, require, suggest
from catengine.files.analysis import Analysis
from catengine.files.output import Content, as_csv, as_json
from catengine.files.protocols import protocol_toml
from catengine.inputs.outcomes import Columns, check_classes, clusters, measured, prepared
from catengine.inputs.table import Table
from catengine.spec.arguments import checks_arguments
from catengine.spec.protocol import Protocol
from catengine.spec.provenance import provenance
from catengine.spec.schema import name_key, names_of
from catengine.stats.intervals import Z95

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FOLDS, MAX_VARIABLES = 5, 2000
_LEAST_IN_CLASS = 2 * FOLDS  # rows, and clusters if there are any
_Split = tuple[Ints, Ints]  # the training rows and the held-out rows


@dataclass(frozen=True, repr=False)
class Ranking(Analysis):
    """The result of `rank`.

    Attributes
    ----------
    summary : dict
        The figures, as in ``summary.json``.
    notes : list of str
        How the table was read.
    ranks : DataFrame
        Each variable's rank under each method, on all rows.
    accuracy : DataFrame
        Cross-validated balanced accuracy, by method and by the number of variables kept.

    Examples
    --------
    >>> table = responses.assign(case=responses.sum(axis=1) >= 10)
    >>> len(ce.rank(table, "case", ["phq1", "phq2", "phq9"], methods="forward").protocol(keep=2).select.items)
    2
    """

    command = "rank"

    summary: dict[str, Any]
    notes: list[str]
    ranks: pd.DataFrame
    accuracy: pd.DataFrame
    keep: int | None = None

    def __repr__(self) -> str:
        ranks = self.ranks.head(15).to_string(index=False)
        by_method = self.accuracy.pivot(index="kept", columns="method", values="balanced_accuracy")
        accuracy = by_method[self.summary["methods"]].to_string(float_format="{:.3f}".format)
        return (
            f"Places, of the first 15:\n{ranks}\n\nCross-validated balanced accuracy, where chance is 0.5:\n{accuracy}"
        )

    def protocol(self, keep: int, method: str | None = None) -> Protocol:
        """The best `keep` variables as a short form, for a bank that has them as items."""
        method = method or self.summary["methods"][0]
        if method not in self.summary["methods"]:
            raise InputError(f"The method '{method}' was not run. {suggest(method, self.summary['methods'])}")
        items = self.ranks.sort_values(method).variable[:keep].tolist()
        title = f"The {len(items)} best items for {self.summary['outcome']}, by {method}"
        return Protocol.checked({"title": title, "select": {"kind": "fixed", "items": items}}, "The short form")

    def files(self) -> dict[str, Content]:
        files: dict[str, Content] = {
            "ranks.csv": as_csv(self.ranks),
            "accuracy.csv": as_csv(self.accuracy),
            "summary.json": as_json(self.summary),
        }
        if self.keep:
            files["protocol.toml"] = protocol_toml(self.protocol(self.keep))
        return files

    def _figures(self) -> "dict[str, Figure]":
        from catengine.clinical.plots import accuracy_plot

        return {"accuracy": accuracy_plot(self.accuracy)}


def _standardised(x: Floats, training: Ints) -> Floats:
    """Missing values get the median, and each column a mean of 0 and an SD of 1, all from the training rows alone."""
    filled = np.where(np.isnan(x), pd.DataFrame(x[training]).median().fillna(0).to_numpy(), x)
    sd = filled[training].std(axis=0)
    return np.asarray((filled - filled[training].mean(axis=0)) / np.where(sd > 1e-12, sd, np.inf))


def _column(table: Table, name: str, missing: Columns, notes: list[str], as_is: bool) -> Floats:
    """Return a variable as numbers. One with two values, such as "yes" and "no", is coded 0 and 1."""
    _, spellings = table.distinct(name)
    if len(spellings) < 10:  # sorting many values into categories would be slow
        codes, levels = table.groups(name)
        if len(levels) == 2:
            return np.where(codes < 0, np.nan, codes)
    return measured(table, name, missing, notes, as_is=as_is)


def _method_names(methods: Columns) -> list[str]:
    names = list(dict.fromkeys(name.lower() for name in names_of(methods)))
    for name in names:
        if name not in RANKERS:
            raise InputError(f"There is no method '{name}'. {suggest(name, RANKERS)}")
    return names or list(RANKERS)


def _folds(case: Bools, patient: Ints | None, seed: int) -> list[_Split]:
    """Split the rows into stratified folds, which keep each patient's rows together."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    splitter = StratifiedKFold if patient is None else StratifiedGroupKFold
    return list(splitter(FOLDS, shuffle=True, random_state=seed).split(case, case, patient))


def _sizes(n_variables: int, keep: int | None) -> list[int]:
    """Return the numbers of variables to try: 1 to 5, `keep`, and a geometric series up to all of them."""
    geometric = np.geomspace(1, n_variables, 14).round().astype(int).tolist()
    return sorted({*range(1, min(n_variables, 6)), keep or 1, *geometric})


def _rank_and_predict(
    x: Floats, case: Bools, sizes: list[int], seed: int, task: tuple[str, _Split]
) -> tuple[Ints, list[Bools]]:
    """Order the variables on the training rows, best first. Predict held-out rows from the best of each size."""
    method, (training, held_out) = task
    standardised = _standardised(x, training)
    x_training = standardised[training]
    order = np.argsort(-RANKERS[method](x_training, case[training], seed), kind="stable")
    predictions = []
    if len(held_out) > 0:
        for size in sizes:
            best = order[:size]
            classifier = svm().fit(x_training[:, best], case[training])
            predictions.append(classifier.predict(standardised[held_out][:, best]))
    return order, predictions


def _accuracy(correct: Bools, case: Bools) -> dict[str, Floats]:
    """Return the columns of the accuracy table, with a Wald interval. `correct` has shape (n_sizes, n_rows)."""
    sensitivity = correct[:, case].mean(axis=1)
    specificity = correct[:, ~case].mean(axis=1)
    balanced = (sensitivity + specificity) / 2
    variance_of_sum = sensitivity * (1 - sensitivity) / case.sum() + specificity * (1 - specificity) / (~case).sum()
    half_width = Z95 / 2 * np.sqrt(variance_of_sum)
    return {
        "balanced_accuracy": balanced,
        "low": balanced - half_width,
        "high": balanced + half_width,
        "accuracy": correct.mean(axis=1),
        "sensitivity": sensitivity,
        "specificity": specificity,
    }


def _cross_validate(
    x: Floats, case: Bools, folds: list[_Split], methods: list[str], sizes: list[int], seed: int, progress: Progress
) -> tuple[dict[str, Ints], pd.DataFrame]:
    """Return each method's ranks of the variables on all rows, and the table of cross-validated accuracy."""
    all_rows = (np.arange(len(x)), np.empty(0, np.int64))
    results = in_order(partial(_rank_and_predict, x, case, sizes, seed), product(methods, [*folds, all_rows]))
    ranks, accuracy = {}, []
    for method in methods:
        correct = np.empty((len(sizes), len(x)), bool)
        for _, held_out in folds:
            _, predictions = next(results)
            correct[:, held_out] = np.array(predictions) == case[held_out]
        order, _ = next(results)
        ranks[method] = np.argsort(order) + 1
        accuracy.append(pd.DataFrame({"method": method, "kept": sizes} | _accuracy(correct, case)))
        progress("Ranking", len(ranks), len(methods))
    return ranks, pd.concat(accuracy, ignore_index=True)


@checks_arguments
def rank(
    data: pd.DataFrame | Table,
    outcome: str,
    variables: Columns,
    *,
    positive: object = None,
    methods: Columns = tuple(RANKERS),
    keep: int | None = None,
    cluster: str | None = None,
    missing: Columns = (),
    as_is: bool = False,
    seed: int = 1,
    progress: Progress = silent,
) -> Ranking:
    """Rank variables by several methods, and cross-validate a linear SVM on the best 1, 2, 3, … of them.

    Each fold ranks afresh. Ranking once on all rows would make even pure noise look predictive.

    Parameters
    ----------
    data : DataFrame or Table
        One row for each person.
    outcome : str
        The two-valued column.
    variables : str or list of str
        The columns to rank, as names or patterns.
    positive : optional
        The value of `outcome` that marks a case, where that is not 1, "yes" or the like.
    methods : str or list of str
        The ranking methods. The default is all six.
    keep : int, optional
        A number of variables whose accuracy must be among those reported.
    cluster : str, optional
        The column that names the patient, where one patient has several rows.
    missing : list, optional
        Codes or words that mean no value.
    as_is : bool
        Says that the table is right as it is, so that no statistical check refuses it.
    seed : int
        The seed of the random draws.
    progress : callable, optional
        Called with a task's name, the amount done and the total.

    Returns
    -------
    Ranking
        Each variable's rank, and the accuracy for each number kept.

    Examples
    --------
    >>> table = responses.assign(case=responses.sum(axis=1) >= 10)
    >>> len(ce.rank(table, "case", ["phq1", "phq2", "phq9"], methods="forward").ranks)
    3
    """
    require("clinical", "sklearn")
    method_names = _method_names(methods)
    seed %= 2**32  # scikit-learn takes no larger one
    table, notes = prepared(data, [outcome, *names_of(variables)], (), missing, as_is=as_is)
    not_variables = {name_key(outcome), name_key(cluster or "")}
    names = [name for name in table.matching(names_of(variables)) if name_key(name) not in not_variables]
    if not 2 <= len(names) <= MAX_VARIABLES or not (keep is None or 1 <= keep <= len(names)):
        raise InputError(
            f"Rank 2 to {MAX_VARIABLES:,} variables, and keep 1 to all of them; {len(names):,} were named."
        )
    truth, case_value = table.binary(outcome, positive)
    x = np.column_stack([_column(table, name, missing, notes, as_is) for name in names])
    rows = (truth >= 0) & ~np.isnan(x).all(axis=1)
    x = x[rows]
    case = truth[rows] == 1
    patient = clusters(table, cluster)[rows] if cluster else None
    if patient is not None and min(len(np.unique(patient[side])) for side in (case, ~case)) < _LEAST_IN_CLASS:
        raise InputError(
            f"Each class needs at least {_LEAST_IN_CLASS} different values of {cluster}. Collect more rows."
        )
    check_classes(case, f"{outcome} and any variable", _LEAST_IN_CLASS)

    folds = _folds(case, patient, seed)
    ranks, accuracy = _cross_validate(x, case, folds, method_names, _sizes(len(names), keep), seed, progress)
    summary = {
        "outcome": outcome,
        "positive": case_value,
        "n": len(x),
        "left_out": int((~rows).sum()),
        "methods": method_names,
        "imputed": int(np.isnan(x).sum()),
        "cluster": cluster,
    }
    notes = [
        f"{table.source}: {len(table):,} rows.",
        *notes,
        f"A case is {outcome} = {case_value}: {case.sum():,} of {len(case):,} rows; {summary['left_out']:,} without an "
        "outcome or any variable are left out.",
        f"{summary['imputed']:,} missing values get the median of their training fold.",
        f"The variables are {listed(names)}.",
    ]
    rank_table = pd.DataFrame({"variable": names} | ranks).sort_values(method_names[0], ignore_index=True)
    return Ranking(summary | provenance(seed=seed), notes, rank_table, accuracy, keep)
