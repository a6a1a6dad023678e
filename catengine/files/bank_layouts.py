"""Item parameters as other tools name and order them, turned into a slope and thresholds."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, get_args

from catengine.errors import InputError, listed
from catengine.inputs.cells import is_missing, number
from catengine.spec.item import Model
from catengine.spec.schema import name_key

ID_COLUMNS = ("item_id", "itemid", "item", "id", "name", "")
SLOPE_COLUMNS = ("a", "a1", "alphaj", "dscrmn", "slope", "discrimination", "par1")
OWN_COLUMNS = (
    "model",
    "first_code",
    "reverse",
    "critical",
    "merged",
    "label",
    "content",
    "domain",
    "options",
    "group",
    "recorded_as",
    "failure",
)
ATTRIBUTE_PREFIX = "attribute_"  # marks a column that would otherwise be read as something else
_OTHER_COLUMNS = ("categories", "scaling", "ncat", "item_model", "itemtype", "means", "f1", "lower", "upper")


class _Convention(NamedTuple):
    """How a tool writes the thresholds. The stem of the numbered columns tells the tool, and sometimes the model."""

    stem: str
    name: str
    model: str | None = None
    locations: tuple[str, ...] = ()  # the names for a location's column, if the numbered ones are offsets from it
    sign: int = 0  # of those offsets


_IN_FULL = (
    _Convention("b", "thresholds"),
    _Convention("threshold", "thresholds"),
    _Convention("cb", "PROMIS thresholds"),
    _Convention("betaj", "catR thresholds", "grm"),
    _Convention("deltaj", "catR step difficulties", "gpcm"),
    _Convention("extrmt", "ltm thresholds", "grm"),
    _Convention(
        "catgr.",
        "ltm step difficulties (assumed; with IRT.param = FALSE, ltm prints intercepts under these names)",
        "gpcm",
    ),
    _Convention("dffclt", "ltm difficulties", "grm"),
    _Convention("par", "TestDesign parameters"),
    _Convention("d", "intercepts, d = −a × b"),
)
_AS_OFFSETS = (
    _Convention("d", "a location and steps, b − d", None, ("b", "location", "difficulty"), -1),
    _Convention("c", "catR's MGRM, bj − c", "grm", ("bj", "betaj"), -1),
    _Convention("delta", "catR's RSM, lambdaj + delta", "gpcm", ("lambdaj",), 1),
)
_LOWER_COLUMNS = ("lower", "g", "guessing", "gussng", "c")
_UPPER_COLUMNS = ("upper", "u")
_WITHOUT_SLOPES = ("deltaj", "delta")  # catR's PCM and RSM
_LIKE_A_PARAMETER = re.compile(
    r"([a-dgu]|bj|ak|cb|par|tau|step|cat|kappa|gamma|thr|thresh(old)?|(alpha|beta|delta|lambda)j?|loc(ation)?|slope"
    r"|diff(iculty)?|disc(rim(ination)?)?|intercept|guess(ing)?|asymptote|extrmt|catgr|dffclt|dscrmn|gussng)[._]?\d*"
)
SCALINGS = (None, 1, 1.7, 1.702)
_MODELS: tuple[str, ...] = get_args(Model)
_MODEL_ALIASES = {"gr": "grm", "graded": "grm", "2pl": "grm", "gpc": "gpcm"}
# How far printed numbers may disagree through rounding: a lone b with the thresholds' mean, and b with −d / a.
_ROUNDING_OF_MEAN, _ROUNDING_OF_INTERCEPTS = 0.02, 0.05


@dataclass(frozen=True)
class ItemRow:
    """One item's row."""

    id: str
    place: str
    cells: dict[str, str]

    def text(self, *columns: str) -> str:
        """Return the first of these cells that is not empty."""
        return next((self.cells[name] for name in columns if self.cells.get(name, "") not in ("", "NA")), "")

    def value(self, column: str) -> float | None:
        """Return a cell's number, or None if it is empty or absent."""
        cell = self.cells.get(column, "")
        value = number(cell)
        if value is None and not is_missing(cell):
            raise InputError(f"{self.place}, column {column}: '{cell[:60]}' is not a number. Correct it.")
        return value

    def run(self, columns: list[str]) -> list[float]:
        """Return the numbers in consecutive columns, up to the empty cells at their end."""
        values = [self.value(column) for column in columns]
        given = [value for value in values if value is not None]
        if None in values[: len(given)]:
            raise InputError(
                f"{self.place}: {columns[values.index(None)]} is empty, but a later one is not. Fill it in."
            )
        return given


def _meant_column(name: str) -> str | None:
    """Return the column of ours that this one seems to be a misspelling of."""
    if name in (*OWN_COLUMNS, "context") or name.startswith(("sub", ATTRIBUTE_PREFIX)):  # PROMIS has a context
        return None
    extended = [column for column in ("critical", "reverse") if name.startswith(column)]
    return next(iter(extended or get_close_matches(name, OWN_COLUMNS, n=1, cutoff=0.8)), None)


@lru_cache(1000)
def is_attribute(name: str) -> bool:
    """Return whether a column means nothing to any layout, so that it only describes the items."""
    is_known = name in (*ID_COLUMNS, *OWN_COLUMNS, *_OTHER_COLUMNS) or name.startswith("se_") or name in ("se", "s.e.")
    return not (is_known or _LIKE_A_PARAMETER.fullmatch(name) or _meant_column(name))


def id_column(header: list[str]) -> str | None:
    return next((name for name in ID_COLUMNS if name in header), None)


def column_names(header: list[str]) -> list[str]:
    """Normalise a header. A column "s.e." is the standard error of the one before it, as IRTPRO prints them."""
    names = [name_key(cell).removeprefix("items.") for cell in header]
    return [f"se_{names[n - 1]}" if name in ("s.e.", "se") and n else name for n, name in enumerate(names)]


def _numbered(header: list[str], stem: str, slope: str | None, source: str) -> list[str]:
    """Return the columns that are this stem and a number, in order. A gap among the numbers is refused."""
    matches = [re.fullmatch(rf"{re.escape(stem)}_?(\d{{1,3}})", name) for name in header]
    by_number = {int(match[1]): match[0] for match in matches if match and match[0] not in (slope, "d0")}
    columns = [by_number[n] for n in sorted(by_number)]
    first = 2 if stem == "par" else 1  # TestDesign's par1 is the slope
    if columns and max(by_number) != first + len(columns) - 1:
        raise InputError(f"{source}: a column is missing among {listed(columns)}. Add it.")
    return columns


def _convention(header: list[str], rows: list[ItemRow], slope: str | None, source: str) -> tuple[_Convention, str]:
    """Return how the thresholds are written, and the column of their location if they have one."""
    chosen = None
    location = ""
    for convention in _IN_FULL:
        if any(re.fullmatch(rf"{re.escape(convention.stem)}_?\d*", name) for name in header):
            chosen = convention
            break
    for convention in _AS_OFFSETS:
        column = next((name for name in convention.locations if name in header), "")
        offsets = _numbered(header, convention.stem, slope, source)
        # Dichotomous items can have both b and its intercept, so a location needs at least two offsets.
        if column and len(offsets) > 1 and any(row.text(column) and row.text(offsets[0]) for row in rows):
            chosen, location = convention, column
    if chosen is None or (slope is None and chosen.stem not in _WITHOUT_SLOPES):
        raise InputError(
            f"{source} is no bank in a known layout: its columns are {listed(header)}. A bank needs the columns "
            "item, a, b1, b2, …"
        )
    return chosen, location


def _neutral_values(header: list[str], used: list[str | None]) -> dict[str, int]:
    """Return the value at which each parameter of a richer model changes nothing."""
    neutral = {name: 0 for name in header if re.fullmatch(r"[ac]\d+|d0", name) and name not in used}
    neutral |= {name: int(name[2:]) for name in header if re.fullmatch(r"ak\d{1,2}", name)}
    if "means" in header:  # the whole of mirt's coef()
        neutral |= {"means": 0, "f1": 1}
    return neutral


class Layout:
    """What a bank's header says about its numbers."""

    def __init__(self, header: list[str], rows: list[ItemRow], source: str) -> None:
        """Recognise the layout. Refuse an unknown one, and any column that would be ignored but may matter."""
        twice = [name for name in header if name and header.count(name) > 1]
        if twice:
            raise InputError(f"{source} has the column '{twice[0]}' more than once. Remove the duplicate.")
        self.slope = next((name for name in SLOPE_COLUMNS if name in header), None)
        self._convention, self._location = _convention(header, rows, self.slope, source)
        stem = self._convention.stem
        self.is_own = stem == "b" and id_column(header) == "item"
        self._thresholds = _numbered(header, stem, self.slope, source)
        self._has_intercepts = stem == "d" and not self._location
        self._has_mirt_scoring = self._has_intercepts and ("ak1" in header or "d0" in header)
        self._neutral = _neutral_values(header, [self.slope, *self._thresholds])
        self._redundant_intercepts = _numbered(header, "d", self.slope, source) if stem == "b" else []
        self._lower = next((name for name in _LOWER_COLUMNS if name in header), "")
        self._upper = next((name for name in _UPPER_COLUMNS if name in header), "")
        self._is_catr_table = {"a", "b", "c", "d"} <= set(header) and not self._upper
        self._refuse_unused(header, rows, source)

    @property
    def name(self) -> str:
        """The layout in words."""
        return "mirt's intercepts, summed in partial credit items" if self._has_mirt_scoring else self._convention.name

    def _refuse_unused(self, header: list[str], rows: list[ItemRow], source: str) -> None:
        parameters = [name for name in (self.slope, self._location, *self._thresholds) if name]
        used = {*parameters, self._convention.stem, "d", *self._neutral, *self._redundant_intercepts}
        used |= {self._lower, self._upper}
        for name in header:
            if meant := _meant_column(name):
                raise InputError(
                    f"{source}: unknown column '{name}'. Rename it to '{meant}', or remove it. If it is for a "
                    f"blueprint, name it '{ATTRIBUTE_PREFIX}{name}'."
                )
            is_named_like_one = name not in used and _LIKE_A_PARAMETER.fullmatch(name)
            if is_named_like_one and any(number(row.text(name)) is not None for row in rows):
                raise InputError(
                    f"{source}: column '{name}' looks like an item parameter, but has no place beside "
                    f"{listed(parameters)}. Write the bank with the columns item, a, b1, b2, …, or remove that column "
                    f"if it changes no probability. If it is for a blueprint, name it '{ATTRIBUTE_PREFIX}{name}'."
                )

    def is_pretest(self, entry: ItemRow) -> bool:
        """Return whether a row has a number of categories, and no parameters."""
        columns = [name for name in (self.slope, self._location, self._convention.stem, *self._thresholds) if name]
        return bool(entry.text("categories")) and all(entry.value(name) is None for name in columns)

    def model_of(self, entry: ItemRow) -> str | None:
        """Return the model that the row names or the layout implies, if either does."""
        if named := entry.text("model", "item_model", "itemtype").lower():
            model = _MODEL_ALIASES.get(named, named)
            if model not in _MODELS:
                raise InputError(f"{entry.place}: the model '{named}' is not supported. Use {listed(_MODELS)}.")
            return model
        if asymptotes := self.asymptotes(entry, ""):
            return "4pl" if "upper" in asymptotes else "3pl"
        if self._has_mirt_scoring:  # one table can mix the two models
            return "grm" if entry.value("ak1") is None and entry.value("d0") is None else "gpcm"
        return self._convention.model

    def _catr_upper(self, entry: ItemRow) -> float | None:
        """In catR's four-parameter table d is an asymptote. Elsewhere it can be the constant D, which is 1 or more."""
        d = entry.value("d") if self._is_catr_table else None
        return d if d is not None and d < 1 else None

    def _has_testdesign_asymptotes(self, model: str) -> bool:
        return self._convention.stem == "par" and model in ("3pl", "4pl")

    def asymptotes(self, entry: ItemRow, model: str) -> dict[str, float]:
        """Return `lower` and `upper`, where they are not 0 and 1."""
        lower = entry.value(self._lower) if self._lower else None
        upper = entry.value(self._upper) if self._upper else self._catr_upper(entry)
        if self._has_testdesign_asymptotes(model):
            lower, upper = entry.value("par3"), entry.value("par4")
        if model in ("3pl", "4pl") and lower is None and not self._lower:
            raise InputError(f"{entry.place} is a {model} item, but has no lower asymptote. Add a column 'lower'.")
        return ({"lower": lower} if lower else {}) | ({} if upper is None or upper == 1 else {"upper": upper})

    def scaling_of(self, entry: ItemRow) -> float | None:
        """Return the constant D."""
        has_own_d = self._has_intercepts or self._catr_upper(entry) is not None
        scaling = entry.value("scaling") or (None if has_own_d else entry.value("d"))
        if scaling not in SCALINGS:
            raise InputError(
                f"{entry.place}: D is {scaling:g}. A scaling constant is 1, 1.7 or 1.702. If this is an upper "
                "asymptote, name its column 'upper'."
            )
        return scaling

    def _thresholds_or_intercepts(self, entry: ItemRow) -> list[float]:
        """Return the numbers in the numbered columns, with any location added, or else the one in a lone column."""
        values = entry.run(self._thresholds)
        if self._location:
            location = entry.value(self._location)
            if location is None:
                return []
            return [location + self._convention.sign * offset for offset in values] or [location]
        stem = self._convention.stem
        lone = entry.value(stem)
        if lone is None:
            return values
        if not values:
            return [lone]
        # Beside thresholds, a lone b may be their mean, which changes nothing.
        if self._has_intercepts or abs(lone - sum(values) / len(values)) > _ROUNDING_OF_MEAN:
            raise InputError(
                f"{entry.place} has both {stem} and {listed(self._thresholds[: len(values)])}. If the first is a "
                "location, write each threshold or step difficulty in full as b1, b2, …; if not, remove it."
            )
        return values

    def parameters(self, entry: ItemRow, model: str) -> tuple[float, list[float]]:
        """Return an item's slope and thresholds. Refuse a richer model, and numbers that contradict each other."""
        a = entry.value(self.slope) if self.slope else 1.0
        values = self._thresholds_or_intercepts(entry)
        if self._has_testdesign_asymptotes(model):
            values = values[:1]
        if not a or not values:
            raise InputError(
                f"{entry.place} needs a slope other than 0 and at least one threshold. Fill them in. For a pretest "
                "item, leave them all empty, and give its number of answers in a column 'categories'."
            )
        for column, neutral in self._neutral.items():
            if entry.value(column) not in (None, neutral):
                raise InputError(
                    f"{entry.place}: {column} = {entry.cells[column]}. Second dimensions, and nominal or "
                    "rating-scale items, are not supported; refit the item as graded."
                )
        if entry.value("ncat") not in (None, len(values) + 1):
            raise InputError(f"{entry.place}: NCAT does not fit its {len(values)} thresholds. Correct one of them.")
        if self._has_intercepts:
            return a, _from_intercepts(a, values, model)
        implied = _from_intercepts(a, entry.run(self._redundant_intercepts), model)
        if any(abs(b - implied_b) > _ROUNDING_OF_INTERCEPTS for b, implied_b in zip(values, implied, strict=False)):
            raise InputError(
                f"{entry.place} has both thresholds and {listed(self._redundant_intercepts)}, which disagree. Keep "
                "one set."
            )
        return a, values


def _from_intercepts(a: float, intercepts: list[float], model: str) -> list[float]:
    """Return b = −d / a. A partial credit item's intercepts are cumulative, as mirt writes them."""
    if model == "gpcm":
        intercepts = [later - earlier for earlier, later in pairwise([0.0, *intercepts])]
    return [-d / a + 0.0 for d in intercepts]  # adding 0 turns −0 into 0
