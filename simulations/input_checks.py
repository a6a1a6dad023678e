"""Measure how often the statistical checks refuse valid files, and how often they catch faulty ones.

python simulations/input_checks.py DATA_FOLDER [FILES_PER_CONDITION] [SCALE_PATTERN]

A condition is one scale, one way of choosing its people, and one number of rows. docs/benchmarks.md has the results.
"""

import logging
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import catengine as ce
from catengine.findings import Finding
from catengine.inputs.answers import MIN_ROWS
from catengine.inputs.outcomes import prepared
from catengine.inputs.read_answers import read_answers
from catengine.inputs.responses import code_responses

# Each scale's file, the pattern of its columns, and the shipped bank that scores it, if any.
TUNED_ON = {
    "phq9": ("nhanes-phq9", r"phq\d", "phq9"),
    "phq9-students": ("students", r"phq\d", "phq9"),
    "gad7": ("gad-swl-spin", r"gad\d", "gad7"),
    "gad7-students": ("students", r"gad\d", "gad7"),
    "swl": ("gad-swl-spin", r"swl\d", None),
    "promis-anxiety": ("promis-anxiety", r"R\d+", None),
    "cesd": ("cesd-repeated", r"CESD\d+", None),
    "bdi": ("bdi-bai-ais", r"bdi\d+", None),
    "state-anxiety": ("state-anxiety", r"s_.*", None),
    "mcmi": ("mcmi44", r"item\d+", None),
    "pasis": ("pasis", r"pasis\d+", None),
    "bss": ("bss-debeurs", r"bss\d+", "bss-nl"),
}
HELD_BACK = {
    "desc": ("desc2", r"desc\d+", None),
    "dass-depression": ("dass42", r"dass\d+_D", None),
    "promis-depression": ("promis-depression-cesd", r"EDDEP\d+", None),
    "cdi": ("youth-cdi", r"cdi\d+", None),
    "ocd": ("depression-ocd", r"ocd\d+", None),
}
# The quantiles of the sum between which people are chosen. The PHQ-9 and the GAD-7 have their published bands.
QUANTILES = {"low": (0, 0.4), "middle": (0.6, 0.8), "above a cut-off": (0.7, 1), "top": (0.9, 1)}
BANDS = {
    "phq9": {"low": (0, 4), "middle": (10, 14), "above a cut-off": (10, 27), "top": (20, 27)},
    "gad7": {"low": (0, 4), "middle": (10, 14), "above a cut-off": (10, 21), "top": (15, 21)},
}
SIZES = (5, 10, 30, 100, 500)
THOROUGH_FILES = 2  # in each condition, these are also fitted, read in the rarer ways and given faults
MISSING_SHARE = 0.05  # of the cells, where a code stands for no answer
AMBIGUOUS = ("no_code_0", "item_lacks_lowest_answer")  # the findings for files that can rightly be read in two ways


@dataclass
class Scale:
    name: str
    answers: pd.DataFrame
    shipped: str | None

    @cached_property
    def first(self) -> int:
        return int(self.answers.min().min())

    @cached_property
    def last(self) -> int:
        return int(self.answers.max().max())

    @cached_property
    def bank(self) -> ce.Bank:
        if self.shipped:
            return ce.load_bank(self.shipped)
        fitted = ce.fit(self.answers[::2], first_code=self.first, last_code=self.last)
        return ce.Bank(items=fitted.bank.items)

    @cached_property
    def positive_items(self) -> list[str]:
        return self.bank.ids[1::4]

    @cached_property
    def reversing_bank(self) -> ce.Bank:
        """The bank as if every fourth item were worded the other way."""
        items = [dict(item) for item in self.bank.items]
        for item in items[1::4]:
            mirrored = sorted((self.mirrored(code), self.mirrored(to)) for code, to in item["merged"])
            item.update(reverse=True, critical=None, merged=mirrored)
        return ce.Bank(items=items)

    @cached_property
    def shortened_banks(self) -> dict[str, ce.Bank]:
        """Banks as R writes them, without first codes, whose first item lacks its highest or its lowest answer."""
        items = [{"id": item.id, "a": item.a, "b": item.b} for item in self.bank.items if not item.merged]
        thresholds = {"highest": items[0]["b"][:-1], "lowest": items[0]["b"][1:]}
        return {end: ce.Bank(items=[items[0] | {"b": b}, *items[1:]]) for end, b in thresholds.items()}

    def mirrored(self, codes):
        return self.first + self.last - codes

    def turned(self, rows: pd.DataFrame, names) -> pd.DataFrame:
        return rows.assign(**{name: self.mirrored(rows[name]) for name in names})

    def groups(self) -> Iterator[tuple[str, pd.DataFrame]]:
        yield "everyone", self.answers
        sums = self.answers.sum(axis=1)
        bands = BANDS.get(self.shipped) or {name: sums.quantile(ends) for name, ends in QUANTILES.items()}
        for name, (low, high) in bands.items():
            yield name, self.answers[sums.between(low, high)]


def load_scales(folder: Path, pattern: str) -> Iterator[Scale]:
    for name, (file, columns, shipped) in (TUNED_ON | HELD_BACK).items():
        if fnmatch(name, pattern):
            answers = pd.read_csv(folder / f"{file}.csv").filter(regex=f"^{columns}$").dropna().astype(int)
            yield Scale(name, answers.reset_index(drop=True), shipped)


def verdict(read: Callable[..., object], *arguments: object, **options: object) -> str:
    """Return "accepted", the code of the finding that refused, or "other" for a certain fault, as when out of range."""
    try:
        result = read(*arguments, **options)
    except ce.InputError as error:
        return error.message.code if isinstance(error.message, Finding) else "other"
    if read is ce.fit and any(item.reverse for item in result.bank.items):
        return "reversed_by_fit"
    return "accepted"


def add_up(rows: pd.DataFrame) -> object:
    return prepared(rows, [], sum_of=list(rows))


def read_shortened(scale: Scale, rows: pd.DataFrame, lacking: str) -> str:
    bank = scale.shortened_banks[lacking]
    limits = (scale.first + 1, scale.last) if lacking == "lowest" else (scale.first, scale.last - 1)
    rows = rows[bank.ids].assign(**{bank.ids[0]: rows[bank.ids[0]].clip(*limits)})
    return verdict(code_responses, bank, rows, ce.Reading(first_code=scale.first))


def valid_files(scale: Scale, rows: pd.DataFrame, thorough: bool) -> Iterator[tuple[str, str]]:
    """Yield each way of reading the rows with its verdict. The slower and rarer ways are left to `thorough` turns."""
    yield "score", verdict(code_responses, scale.bank, rows)
    if len(rows) >= MIN_ROWS:
        yield "--sum", verdict(add_up, rows)
        yield "calibrate: reading", verdict(read_answers, rows)
    if not thorough:
        return
    as_worded = scale.turned(rows, scale.positive_items)
    yield "score: bank reverses items", verdict(code_responses, scale.reversing_bank, as_worded)
    if scale.last - scale.first > 1:
        yield "score: one item is shorter", read_shortened(scale, rows, "highest")
    if len(rows) >= MIN_ROWS:
        yield "calibrate: fit", verdict(ce.fit, rows, first_code=scale.first, last_code=scale.last)


def faulty_files(scale: Scale, rows: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, str]]:
    """Yield each fault that is put into the rows, with its verdict."""
    one_turned = scale.turned(rows, rng.choice(rows.columns, 1))
    third_turned = scale.turned(rows, rng.choice(rows.columns, max(rows.shape[1] // 3, 2), replace=False))
    stated = ce.Reading(first_code=scale.first)
    yield "score: one item reversed", verdict(code_responses, scale.bank, one_turned, stated)
    yield "score: a third reversed", verdict(code_responses, scale.bank, third_turned, stated)
    yield "score: already reversed", verdict(code_responses, scale.reversing_bank, rows, stated)
    yield "score: other first code", verdict(code_responses, scale.bank, rows + 1 - 2 * scale.first)
    if scale.last - scale.first > 1:
        yield "score: item lacks its lowest", read_shortened(scale, rows, "lowest")
    if len(rows) < MIN_ROWS:
        return
    yield "--sum: one item reversed", verdict(add_up, one_turned)
    yield "--sum: a third reversed", verdict(add_up, third_turned)
    yield "calibrate: one item reversed", verdict(ce.fit, one_turned, first_code=scale.first, last_code=scale.last)
    blanks = rng.random(rows.shape) < MISSING_SHARE
    yield "calibrate: missing code above the top", verdict(read_answers, rows.mask(blanks, scale.last + 1))
    yield "--sum: total among items", verdict(add_up, rows.assign(x99=rows.sum(axis=1)))


def trials(scale: Scale, files: int) -> Iterator[tuple]:
    rng = np.random.default_rng(zlib.crc32(scale.name.encode()))
    for chosen, people in scale.groups():
        for size in (size for size in SIZES if size <= len(people)):
            for turn in range(files):
                rows = people.sample(size, random_state=rng)
                thorough = turn < THOROUGH_FILES
                for way, result in valid_files(scale, rows, thorough):
                    yield scale.name, chosen, size, True, way, result
                if thorough and chosen in ("everyone", "above a cut-off"):
                    for way, result in faulty_files(scale, rows, rng):
                        yield scale.name, chosen, size, False, way, result


def report(results: pd.DataFrame) -> None:
    valid, faulty = results[results.valid], results[~results.valid]
    part = valid.scale.map(lambda name: "held back" if name in HELD_BACK else "tuned on")
    print("Valid files", pd.crosstab([valid.way, valid.verdict], part), sep="\n")
    is_false = ~valid.verdict.isin(["accepted", "other", *AMBIGUOUS])
    by_choice = valid.assign(refused=is_false).pivot_table("refused", "chosen", "rows", ["sum", "size"])
    print("\nFalse refusals, and readings", by_choice, sep="\n")
    by_condition = valid[is_false].groupby(["way", "verdict", "scale", "chosen", "rows"]).size()
    print("\nFalse refusals by condition", by_condition.to_string(), sep="\n")
    caught = faulty.assign(caught=100 * (faulty.verdict != "accepted"))
    print("\nFaulty files caught, %", caught.pivot_table("caught", ["chosen", "way"], "rows").round(), sep="\n")


def main(folder: str, files: str = "10", pattern: str = "*") -> None:
    logging.disable(logging.WARNING)
    pd.set_option("display.width", 200, "display.max_rows", None, "display.max_columns", None)
    rows = [trial for scale in load_scales(Path(folder), pattern) for trial in trials(scale, int(files))]
    report(pd.DataFrame(rows, columns=["scale", "chosen", "rows", "valid", "way", "verdict"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
