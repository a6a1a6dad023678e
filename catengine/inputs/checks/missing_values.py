"""Detect codes for a missing value that were not declared as such.

- An end code is refused if those who gave it have less extreme sums than those who gave the code beside it, by 3.1
  standard errors. One standard error is enough for a top code that is three times as frequent as its neighbour.
- So is a code that only fills whole rows, a top code of 6 to 9 that is four times as frequent as a dip before it, or a
  code beyond a gap that rare answers do not explain.
- The usual codes for no answer are 7, 8, 9, 77, 88, 97, 98, 99, 777, 888, 999, 9999 and any negative code. They are
  doubted where they stand apart, and never taken as missing unless you name them. Among measurements, such as ages,
  only the listed codes are doubted, with either sign and without 7, 8 and 97. Among occasions, only −9, ±99, ±999 and
  ±9999 are.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from catengine.compute.arrays import Floats, Ints
from catengine.errors import listed
from catengine.findings import Finding, advice, option
from catengine.inputs.checks.correlation import mean_scores
from catengine.inputs.checks.reversal import reversed_without_bank
from catengine.inputs.checks.verdict import if_right_as_it_is
from catengine.inputs.codes.response_scales import observed_scale
from catengine.inputs.codes.value_labels import doubtful_codes, value_labels
from catengine.inputs.missing_codes import AMONG_MEASUREMENTS, is_usual_missing
from catengine.inputs.table import Table
from catengine.spec.item import MAX_CODES

LOWEST, HIGHEST = 0, -1  # the ends of a scale, as indices of its codes
_MOST_ROWS = 5000  # enough to judge a file by
# How far an end code must be out of order, in standard errors. The second holds if it outnumbers its neighbour.
_OUT_OF_ORDER, _OUT_OF_ORDER_IF_FREQUENT = -3.1, -1
_FREQUENT = 3  # times its neighbour's count
_SPIKE = 4  # times the count of a dip before it
_LEAST_FILLED_ROWS, _LEAST_OTHER_ROWS = 3, 30
_LEAST_REPEATS = 3  # of a code among measurements
_LEAST_OTHER_VALUES = 3
# A code among measurements stands apart if its gap is 4 usual steps, and the range of the others is at most 5 gaps.
_STEPS_IN_A_GAP, _GAPS_IN_THE_RANGE = 4, 5


def labels_like_no_answer(
    table: Table, known_by_column: Mapping[str, Collection[str]], missing: Sequence[str] = ()
) -> list[Finding]:
    """Find cells whose value label may mean no answer, such as "Refused".

    `known_by_column` names the columns, each with the bank's labels for its answers. `missing` has the declared codes.
    """
    findings = []
    for column, known in known_by_column.items():
        if column not in table.value_labels:
            continue
        labels = value_labels(table, column, missing)
        for code in doubtful_codes(labels, known):
            rows = np.flatnonzero(table.text(column) == str(code))
            if len(rows) == 0:
                continue
            place = table.where(int(rows[0]), column)
            message = (
                f"{place}: the code {code} is labelled '{labels[code][:60]}', but the file does not declare it as "
                "missing. "
            ) + advice(
                "If it is a real answer, give {as_is}. If it means no answer in every column, give {missing}; if only "
                "in some, declare it in the file.",
                as_is=True,
                missing=[code],
            )
            findings.append(Finding("label_like_no_answer", message, place))
    return findings


def item_labels_like_no_answer(
    table: Table, known_by_column: Mapping[str, Collection[str]], missing: Sequence[str]
) -> list[Finding]:
    """Do the same for the columns of items. A long table has its labels in the one column that they came from."""
    if (answers := table.long_answers) is not None:
        return labels_like_no_answer(answers, dict.fromkeys(answers.names, ()), missing)
    return labels_like_no_answer(table, known_by_column, missing)


def _lead_over_neighbour(values: Floats, code: float, neighbour: float) -> float:
    """Return how much more extreme the sums are with an end code than with the code beside it, in standard errors.

    The sum includes the answer itself. A real answer then keeps its lead among people who were chosen by their sum.
    """
    has_code = values == code
    has_neighbour = values == neighbour
    signs = np.ones(values.shape[1])
    signs[reversed_without_bank(np.where(has_code, np.nan, values))] = -1
    sums = mean_scores(values * signs)
    n_code = has_code.sum(axis=0)
    n_neighbour = has_neighbour.sum(axis=0)
    # Each row's weight in the difference of the two means, pooled over the items.
    weights = (has_code * n_neighbour - has_neighbour * n_code) / (n_code + n_neighbour).clip(1) @ signs
    error = np.linalg.norm(weights) * sums.std()  # if the sums were shuffled among the rows
    return float(np.sign(code - neighbour) * (weights @ sums) / max(error, 1e-9))


def _is_out_of_order(values: Floats, code: float, neighbour: float) -> bool:
    is_frequent_top = code > neighbour and (values == code).sum() > _FREQUENT * (values == neighbour).sum()
    limit = _OUT_OF_ORDER_IF_FREQUENT if is_frequent_top else _OUT_OF_ORDER
    return _lead_over_neighbour(values, code, neighbour) < limit


def _only_fills_rows(values: Floats, code: float) -> bool:
    """Whether a code fills several whole rows, and is in no other row of many."""
    share = (values == code).sum(axis=1) / (~np.isnan(values)).sum(axis=1).clip(1)
    n_filled = int((share == 1).sum())
    n_without = int((share == 0).sum())
    is_all_or_nothing = n_filled + n_without == len(values)
    return (
        values.shape[1] > 3 and is_all_or_nothing and n_filled >= _LEAST_FILLED_ROWS and n_without >= _LEAST_OTHER_ROWS
    )


def _top_is_a_spike(codes: Floats, counts: Ints) -> bool:
    """Whether a top code of 6 to 9 is far more frequent than a dip before it."""
    if len(codes) <= 4 or not 6 <= codes[-1] <= 9:
        return False
    before_dip, dip, top = counts[-3:]
    return bool(dip < before_dip and top > _SPIKE * dip)


def missing_at_an_end(
    values: Floats, names: Sequence[str], where: Callable[[int, str], str], ends: Sequence[int]
) -> list[Finding]:
    """Find a code at an end of the scale, such as 8 on 1 to 7, that behaves like a missing response.

    `values` is [row, item], `where` names a row's cell in a column, and `ends` holds LOWEST, HIGHEST or both.
    """
    sample = values[:: len(values) // _MOST_ROWS + 1]
    codes, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(codes) <= 2 or len(names) <= 2:
        return []
    findings = []
    for end in ends:
        code = codes[end]
        neighbour = codes[-2] if end == HIGHEST else codes[1]
        if end == HIGHEST and _top_is_a_spike(codes, counts):
            why = "is far more frequent than the answer beside it"
        elif _only_fills_rows(sample, code):
            why = "occurs only in rows that hold nothing else"
        elif _is_out_of_order(sample, code, neighbour):
            why = "goes with less extreme answers to the other items than the code beside it"
        else:
            continue
        row, column = np.argwhere(values == code)[0].tolist()
        place = where(row, names[column])
        message = (
            f"{place}: the code {code:g} {why}. Look it up in the file's codebook. "
            + advice("Only if it means no answer there, give {missing}. ", missing=[int(code)])
            + if_right_as_it_is()
        )
        findings.append(Finding("end_code_like_missing", message, place))
    return findings


def missing_in_a_sum(table: Table, names: Sequence[str], values: Floats) -> list[Finding]:
    """Find a code such as 9 after 0 to 3, which stands for a missing response and must not be added up."""
    seen, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    are_answer_codes = 0 < len(seen) <= MAX_CODES and (seen % 1 == 0).all()
    if not are_answer_codes:
        return []
    codes = [int(code) for code in seen]
    scale = observed_scale(Counter(dict(zip(codes, counts.tolist(), strict=True))))
    apart = [code for code in codes if code not in scale and is_usual_missing(code)]
    is_bipolar = all(code + 1 in codes for code in codes if code < 0)  # as on a scale from −3 to 3
    if is_bipolar:
        apart = [code for code in apart if code >= 0]
    if not apart:
        return missing_at_an_end(values, names, table.where, [HIGHEST])
    row, column = np.argwhere(values == apart[0])[0]
    place = table.where(int(row), names[column])
    message = (
        f"{place}: the code {apart[0]} stands apart from the other answers. "
        + advice("If it means no answer, give {missing}. ", missing=apart[:1])
        + if_right_as_it_is()
    )
    return [Finding("code_stands_apart", message, place)]


def missing_among_measurements(table: Table, name: str, values: Floats) -> list[Finding]:
    """Find a repeated code such as −99 or 999 that stands apart from a column's other values."""
    is_suspect = np.isin(values, AMONG_MEASUREMENTS)
    if is_suspect.sum() < _LEAST_REPEATS:
        return []
    others = np.unique(values[~is_suspect & ~np.isnan(values)])
    if len(others) < _LEAST_OTHER_VALUES:
        return []
    lowest, highest = others[[0, -1]]
    least_gap = max(_STEPS_IN_A_GAP * np.median(np.diff(others)), (highest - lowest) / _GAPS_IN_THE_RANGE)
    is_far = np.maximum(lowest - values, values - highest) >= least_gap
    is_alone_below_zero = (values < 0) & (lowest >= 0)
    is_apart = is_suspect & (is_far | is_alone_below_zero)
    if is_apart.sum() < _LEAST_REPEATS:
        return []
    codes = np.unique(values[is_apart]).astype(int).tolist()
    place = table.where(int(is_apart.argmax()), name)
    if_missing = option("missing", [f"{name}={code}" for code in codes])
    if_real = option("missing", [f"{name}=NA"])
    message = (
        f"{place}: {listed(codes)} stands apart from the other values, which run from {lowest:g} to {highest:g}. "
        + ("If it means no value, give " + if_missing + "; if not, give " + if_real + ". ")
        + if_right_as_it_is()
    )
    return [Finding("value_stands_apart", message, place)]
