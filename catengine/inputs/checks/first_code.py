"""Detect codes that start elsewhere than they were read, by how well each coding fits the bank.

Each coding gets its marginal likelihood under the bank, with θ ~ N(μ, 1) and μ ~ N(0, 2²). A code out of range counts
as mistyped, with probability .001. Five or more count as a code for no answer.

- A file is refused if the other coding is 10,000 times as likely, and leaves at most 2% of the answers out of range.
  From 15 rows, a start at 1 with up to 25% zeros for no answer is tried too, on up to 20,000 cells. In a file with
  zeros, a start at 1 must also be 7 times as likely in the average row.
- A file with no 0 is ambiguous, and is read from 0 only if that is 100 times as likely. That is usual for a few severe
  patients: give `--first-code`.
- An item that is shorter than the others, in a bank without first codes, is ambiguous if nobody gave its lowest code.
  It is refused if a start one higher is 5 times as likely.
- Without a bank, zeros are refused if they are under 0.5% of the answers and under 2% of the ones.
"""

import numpy as np

from catengine.findings import Finding, advice
from catengine.inputs.checks.likelihood import DECISIVE, LEAST_MISSING, CodingEvidence
from catengine.inputs.checks.verdict import if_right_as_it_is
from catengine.inputs.codes.bank_columns import Codes, shifted_up
from catengine.inputs.codes.coding import Coding, from_0_or_1
from catengine.inputs.codes.columns import where_cell
from catengine.inputs.codes.levels import MOST_CELLS, sampled, sampled_rows
from catengine.inputs.codes.out_of_range import lacks_lowest_message

# Shares of the answers that a rival coding may leave out of range: as typing errors, and as a 0 for no answer.
_MOST_STRAY, _MOST_MISSING = 0.02, 0.25
_FEW_CELLS = 20_000  # enough where many zeros are at stake, as in most sound files
_LEAST_ROWS = 15  # to show that 0 stands for no answer
# The log Bayes factors at which a rival coding raises a doubt.
_DOUBT_WITHOUT_0 = -np.log(100)  # a file with no 0 is ambiguous unless a coding from 0 is 100 times as likely
_DOUBT_IF_SHORTER = np.log(5)  # for a shorter item with nobody at its lowest code
_DESPITE_0_PER_ROW = 2  # what each row must add, for a coding from 1 in a file that has zeros


def _log_bayes_factor(coding: Coding, rival: Codes, most_cells: int = MOST_CELLS) -> float:
    """Return the evidence for rival codes over those that were read."""
    evidence = CodingEvidence(coding.matched.bank.items)
    rows = sampled_rows(coding.levels, most_cells)
    return evidence.of(coding.matched.levels(rival, rows)) - evidence.of(coding.levels[rows])


def absent_lowest_answers(coding: Coding) -> list[Finding]:
    """Find the bank's shorter items that seem to lack their lowest answer rather than their highest."""
    matched = coding.matched
    codes = coding.codes
    findings = []
    for j in matched.may_lack_lowest(codes):
        if _log_bayes_factor(coding, codes | {j: shifted_up(codes[j])}) > _DOUBT_IF_SHORTER:
            message = f"{lacks_lowest_message(matched, j, codes)} " + if_right_as_it_is()
            findings.append(Finding("item_lacks_lowest_answer", message, matched.bank.ids[j]))
    return findings


def _zero_is_no_answer(coding: Coding) -> Finding:
    message = (
        f"{coding.matched.sheet.table.source} may be coded from 1, with 0 for no answer: the answers fit that far "
        "better. "
        + advice("If so, give {first_code} and {missing}; ", first_code=1, missing=[0])
        + advice("if not, give {first_code}.", first_code=0)
    )
    return Finding("zero_may_be_no_answer", message)


def _coded_otherwise(coding: Coding, rival_first: int, n_strays: int, has_no_0: bool) -> Finding:
    matched = coding.matched
    if misfits := matched.misfits(matched.codes_from(rival_first)):
        j, cell = next(iter(misfits.items()))
        column = matched.columns[j]
        evidence = (
            f"all but {n_strays:,} of the answers fit that, and the first of those is {column.cells[cell]} in "
            f"{where_cell(matched.sheet, column, cell)}"
        )
    else:
        evidence = "nobody gave the code 0" if has_no_0 else "the answers fit that far better"
    message = f"{matched.sheet.table.source} may be coded from {rival_first}: {evidence}. "
    return Finding("no_code_0" if has_no_0 else "other_first_code", message + "Say which with " + from_0_or_1() + ".")


def other_first_code(coding: Coding) -> list[Finding]:
    """Find that the file could as well be coded from 1 as from 0, or the other way round.

    A file is "right as it is" in either case, so only `first_code` settles this.
    """
    matched = coding.matched
    is_stated = matched.sheet.reading.first_code is not None or matched.bank.coding_stated
    if is_stated or coding.is_spaced or coding.first_codes[:1] not in ([0], [1]):
        return []
    first = int(coding.first_codes[0])
    rival = matched.codes_from(1 - first)
    n_answers = n_strays = n_zeros = 0
    for j, column in matched.columns.items():
        if rival[j] == coding.codes[j]:
            continue
        for cell, code in column.codes.items():
            n_rows = column.n_rows[cell]
            n_answers += n_rows
            if code not in rival[j]:
                n_strays += n_rows
            if code == 0:
                n_zeros += n_rows
    if n_answers == 0:
        return []

    def doubt_despite_0(most_cells: int) -> float:
        return float(DECISIVE + _DESPITE_0_PER_ROW * len(sampled(coding.levels, most_cells)))

    if n_strays > _MOST_STRAY * n_answers:
        may_be_missing = LEAST_MISSING <= n_strays <= _MOST_MISSING * n_answers and len(coding.levels) >= _LEAST_ROWS
        if first == 0 and may_be_missing and _log_bayes_factor(coding, rival, _FEW_CELLS) > doubt_despite_0(_FEW_CELLS):
            return [_zero_is_no_answer(coding)]
        return []

    has_no_0 = first == 0 and n_zeros == 0
    if has_no_0:
        doubt = _DOUBT_WITHOUT_0
    elif first == 0:
        doubt = doubt_despite_0(MOST_CELLS)
    else:
        doubt = DECISIVE
    if _log_bayes_factor(coding, rival) < doubt:
        return []
    return [_coded_otherwise(coding, 1 - first, n_strays, has_no_0)]
