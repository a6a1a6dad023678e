"""Read and write banks."""

import csv
import io
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from catengine.errors import InputError, listed
from catengine.files.attributes import with_attributes
from catengine.files.bank_layouts import (
    ATTRIBUTE_PREFIX,
    ID_COLUMNS,
    SCALINGS,
    SLOPE_COLUMNS,
    ItemRow,
    Layout,
    column_names,
    id_column,
    is_attribute,
)
from catengine.files.bank_printouts import flexmirt_rows, ltm_printout, refuse_console_output
from catengine.files.output import as_toml, refuse_to_replace, write_files
from catengine.files.shipped import locate
from catengine.findings import advice, option
from catengine.inputs.cells import TOTALS, as_text, guarded, unguarded
from catengine.inputs.formats.text import Row, filled, from_header, read_text, read_toml, split_rows
from catengine.spec.about import About
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import MAX_ITEMS, Bank
from catengine.spec.item import MAX_CODES, Item, Model, PretestItem
from catengine.spec.named import BankOrName, as_bank
from catengine.spec.schema import name_key

if TYPE_CHECKING:
    import pandas as pd

_NOTES_IN_FRAME = "catengine"  # the key in a DataFrame's attrs
_HEADINGS = (*ID_COLUMNS[:-1], *SLOPE_COLUMNS, "b1", "b2", "d1", "cb1", "betaj1", "extrmt1", "model")
_DEFAULT_MODEL = "grm"
_MOST_ROWS = 10 * MAX_ITEMS  # an item has further rows for its groups


def _rows(path: Path) -> tuple[list[Row], str]:
    """Return the header and the rows under it, and the tool's name if its columns do not show that."""
    if path.suffix.lower() == ".xlsx":
        from catengine.inputs.formats.readers import excel_rows

        return from_header(excel_rows(path, _HEADINGS), str(path), _HEADINGS), ""
    text = read_text(path)
    if printed := ltm_printout(text):
        return printed, ""
    refuse_console_output(text, str(path))
    rows, separator = split_rows(text, str(path))
    if ragged := flexmirt_rows(rows, str(path)):
        return ragged, "flexMIRT's "
    return from_header(rows, str(path), _HEADINGS, separator), ""


def _agreed(what: str, in_file: Any, given: Any, entry: ItemRow) -> Any:
    """Return what the file or the option says. Refuse if both do, and they differ."""
    if in_file is not None and given is not None and in_file != given:
        raise InputError(
            f"{entry.place}: the file says {what} {in_file}, but " + option(what) + f" says {given}. Drop the option."
        )
    return given if in_file is None else in_file


def _description(entry: ItemRow) -> dict[str, Any]:
    """Return the fields that an item has with parameters or without."""
    options = entry.text("options")
    return {
        "id": entry.id,
        "first_code": entry.value("first_code"),
        "critical": entry.value("critical"),
        "reverse": entry.text("reverse") or False,
        "label": entry.text("label"),
        "content": entry.text("content"),
        "domain": entry.text("domain"),
        "options": [label.strip() for label in options.split("|")] if options else [],
        "recorded_as": entry.text("recorded_as").split(),
        "attributes": {
            column.removeprefix(ATTRIBUTE_PREFIX): entry.text(column) for column in entry.cells if is_attribute(column)
        },
    }


def _pretest_item(entry: ItemRow) -> PretestItem:
    return PretestItem.checked(_description(entry) | {"categories": entry.value("categories")}, entry.place)


def _item(entry: ItemRow, layout: Layout, model: str, scaling: float) -> Item:
    """Return a row's item, on the logistic metric."""
    a, b = layout.parameters(entry, model)
    errors = entry.run(["se_a", *(f"se_b{k}" for k in range(1, len(b) + 1))])
    pairs = entry.text("merged").split()
    if not all(re.fullmatch(r"-?\d{1,4}>-?\d{1,4}", pair) for pair in pairs):
        raise InputError(f"{entry.place}: write 'merged' as code>code, as in 4>3 for 4 scored as 3.")
    asymptotes = layout.asymptotes(entry, model)
    fields = _description(entry) | {
        "a": a * scaling,
        "b": b,
        "model": model,
        **asymptotes,
        "merged": [pair.split(">") for pair in pairs],
        "se": [error * scaling for error in errors[:1]] + errors[1:],
    }
    if a < 0 and not (layout.is_own or entry.text("reverse", "merged")):  # how other tools show a reversed item
        fields |= {"a": -a * scaling, "b": b[::-1], "reverse": True, "se": ()}
        if model in ("3pl", "4pl"):
            lower, upper = 1 - asymptotes.get("upper", 1), 1 - asymptotes.get("lower", 0)
            fields |= {"model": "4pl", "lower": lower, "upper": upper}
    return Item.checked(fields, entry.place)


class _Source(NamedTuple):
    """A bank's table as text, from a file or a DataFrame."""

    place: str  # what messages call it
    name: str
    rows: list[Row]  # the header comes first
    tool: str = ""
    about: About = About()


def _file_source(path: Path) -> _Source:
    rows, tool = _rows(path)
    notes = path.with_suffix(".toml")
    about = About.checked(read_toml(notes), f"{notes} (the bank's notes)") if notes.is_file() else About()
    return _Source(str(path), path.stem, rows, tool, about)


def _frame_source(frame: "pd.DataFrame") -> _Source:
    """An index of names holds the items' ids, as in R. Bands and a gate hold only for the whole of their bank."""
    index = frame.index
    if index.nlevels > 1 or index.name is not None or index.dtype.kind not in "iu":
        levels = {str(name or ""): index.get_level_values(n) for n, name in enumerate(index.names)}
        frame = frame.assign(**{name: values for name, values in levels.items() if name not in frame.columns})
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    rows = [(0, [str(name) for name in frame.columns]), *enumerate(([*map(as_text, row)] for row in cells), 1)]
    kept = frame.attrs.get(_NOTES_IN_FRAME)
    if kept is None:
        return _Source("The DataFrame", "bank", rows)
    about = About.checked(kept["about"], "The DataFrame's attrs")
    if set(frame.get("item", ())) != set(kept["items"]):
        logging.getLogger("catengine").warning(
            f"These are not all the items of {kept['name']}, so its bands, gate and correlations are left behind."
        )
        about = about.for_some_items(about.title, kept["metric"])
    return _Source("The DataFrame", kept["name"], rows, about=about)


def _item_rows(source: _Source) -> tuple[list[ItemRow], Layout]:
    """Return the rows of items, and their layout."""
    path = source.place
    (_, header), *rows = source.rows
    rows = [(line, cells) for line, cells in rows if filled(cells)]
    if not 0 < len(rows) <= _MOST_ROWS:
        raise InputError(f"{path} has {len(rows):,} rows under its header. A bank has 1 to {MAX_ITEMS:,} items.")
    columns = column_names(header)
    named_by = id_column(columns)
    entries = []
    for position, (line, cells) in enumerate(rows, 1):
        values = {column: unguarded(cell.strip()) for column, cell in zip(columns, cells, strict=False)}
        item_id = str(position) if named_by is None else values.get(named_by, "")
        entries.append(ItemRow(item_id, f"{path}, row {line}, item {item_id}", values))
    layout = Layout(columns, entries, path)
    if name_key(entries[-1].id) in TOTALS:
        raise InputError(
            f"{entries[-1].place} looks like a summary of the rows above it. Remove it, or rename the item."
        )
    return entries, layout


class _ReadItem(NamedTuple):
    item: Item
    group_by: str  # empty for an ordinary row, as is `group`
    group: str
    scaling: float
    model_is_assumed: bool


def _read_item(entry: ItemRow, layout: Layout, model: str | None, scaling: float | None) -> _ReadItem:
    stated_model = _agreed("model", layout.model_of(entry), model, entry)
    factor = _agreed("scaling", layout.scaling_of(entry), scaling, entry) or 1
    group_by, _, group = entry.text("group").rpartition("=")
    item = _item(entry, layout, stated_model or _DEFAULT_MODEL, factor)
    return _ReadItem(item, group_by.strip(), group.strip(), factor, model_is_assumed=stated_model is None)


def _model_and_metric(rows: list[_ReadItem]) -> str:
    """Say how the parameters were understood. A bank stores this, so it spells the option for both front ends."""
    models = " and ".join(sorted({row.item.model.upper() for row in rows if not row.group}))
    if any(row.model_is_assumed for row in rows):
        models += ' (the file names no model; for a GPCM give --model gpcm, or model="gpcm" in Python)'
    scaling = max(row.scaling for row in rows)
    metric = "logistic metric (D = 1)" if scaling == 1 else f"normal metric (slopes × {scaling:g})"
    return f"{models}, {metric}"


def _read_bank(source: _Source, model: str | None, scaling: float | None) -> Bank:
    path = source.place
    entries, layout = _item_rows(source)
    rows = [_read_item(entry, layout, model, scaling) for entry in entries if not layout.is_pretest(entry)]
    if not rows:
        raise InputError(f"{path} has pretest items alone. A test needs at least one item with parameters.")
    variables = sorted({row.group_by for row in rows if row.group_by})
    if len(variables) > 1:
        raise InputError(f"{path} has groups of {listed(variables)}. A bank can be split by one only.")
    groups: dict[str, list[Item]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row.item)
    items = groups.pop("", [])
    read_as = f"{_model_and_metric(rows)}, from {source.tool}{layout.name}"
    if layout.slope is None:
        read_as += "; slopes of 1"
    fields = {
        "name": source.name,
        "items": items,
        "pretest": [_pretest_item(entry) for entry in entries if layout.is_pretest(entry)],
        "groups": groups,
        "group_by": variables[0] if variables else "",
        "about": source.about,
        "read_as": read_as,
        "failure": next((entry.text("failure") for entry in entries if entry.text("failure")), ""),
    }
    return Bank.checked(fields, path)


def _with_codes_for_sums(bank: Bank, path: Path) -> Bank:
    """Bands and cut-offs on a sum need the codes that it counts in. The start of the first band can show them."""
    about = bank.about
    notes = path.with_suffix(".toml")
    if about.bands_on_sum and not bank.declares_codes:
        lowest_sum = about.bands[0].from_sum
        if lowest_sum not in (0, len(bank)):
            raise InputError(
                f"{notes} has bands on the sum, but nothing says which codes that sum counts in. Give {path.name} a "
                "'first_code' column, or start the first band at the lowest sum."
            )
        bank = bank.coded_from(0 if lowest_sum == 0 else 1)
    for domain in about.domains:
        if (domain.bands_on_sum or domain.cut_sum is not None) and not bank.part(domain.name).declares_codes:
            raise InputError(
                f"{notes} has bands or a cut-off on the sum of {domain.name}, so give its items a 'first_code'."
            )
    return bank


def _domain_alone(bank: Bank, name: str, path: Path) -> Bank:
    """Return one domain as a bank, with a warning if that leaves its cut-off behind."""
    domain = bank.domains[bank.domain_named(name)]
    for key, value in domain.model_dump(include={"cut", "cut_sum"}, exclude_none=True).items():
        logging.getLogger("catengine").warning(
            f"The cut-off of domain {domain.name} in {path.with_suffix('.toml').name} holds for a test of all domains. "
            f"A test of this domain alone takes its cut-off from its protocol, as in {key} = {value}."
        )
    return bank.part(name)


@checks_arguments
def load_bank(
    name: "str | Path | pd.DataFrame",
    *,
    model: Model | None = None,
    scaling: float | None = None,
    first_code: int | None = None,
    domain: str | None = None,
    attributes: str | Path | None = None,
) -> Bank:
    """Load a shipped bank by its name, or a file or a DataFrame in any known layout.

    Parameters
    ----------
    name : str, Path or DataFrame
        A shipped bank, such as ``"phq9"``, or the path of a file from catengine, mirt, catR, ltm, flexMIRT, IRTPRO,
        PROMIS or TestDesign, or such a table itself.
    model : str, optional
        The item model, such as ``"gpcm"``, where the file does not name it. The default is ``"grm"``, the graded
        response model.
    scaling : float, optional
        The constant D: 1.7 or 1.702 for slopes on the normal metric.
    first_code : int, optional
        The code of the lowest answer, for the items that declare none. Tables are then taken to be coded so.
    domain : str, optional
        Load only this domain of a bank that has several.
    attributes : str or Path, optional
        A table with a row for each item, whose columns a blueprint can name, such as TestDesign's item attributes.
        Further columns in the bank's own file serve as well.

    Returns
    -------
    Bank
        Its `read_as` says which layout, model and metric were read.

    Examples
    --------
    >>> ce.load_bank("phq9")
    <Bank phq9: 9 items (phq1, phq2, phq3, phq4 and 5 more)>
    """
    if scaling not in SCALINGS:
        raise InputError(advice("{scaling} is the constant D: 1, 1.7 or 1.702, not ") + f"{scaling}.")
    if isinstance(name, str | Path) or not hasattr(name, "columns"):
        source = _file_source(locate("bank", name))
    else:
        source = _frame_source(name)
    path = Path(source.place)
    bank = _read_bank(source, model, scaling).coded_from(first_code)
    bank = _with_codes_for_sums(bank, path)
    if attributes is not None:
        bank = with_attributes(bank, Path(attributes))
    if domain is not None:
        bank = _domain_alone(bank, domain, path)
    return bank.model_copy(update={"coding_stated": first_code == min(item.codes[0] for item in bank.items)})


def _as_csv(rows: list[dict[str, Any]], header: list[str], empty: str = "") -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(empty if row.get(name) is None else guarded(str(row[name])) for name in header)
    return text.getvalue()


def _numbered(stem: str, values: Iterable[float], first: int = 1) -> dict[str, float]:
    return {f"{stem}{k}": value for k, value in enumerate(values, first)}


def _parameter_cells(item: Item) -> dict[str, Any]:
    return {
        "a": item.a,
        **_numbered("b", item.b),
        **dict(zip(("lower", "upper"), item.asymptotes, strict=False)),
        "se_a": item.se[0] if item.se else None,
        **_numbered("se_b", item.se[1:]),
        "model": item.model,
        "merged": " ".join(f"{code}>{to}" for code, to in item.merged),
    }


def _bank_row(bank: Bank, group: str, item: Item | PretestItem) -> dict[str, Any]:
    """Return an item's cells in catengine's layout."""
    return {
        "item": item.id,
        "domain": item.domain,
        **(_parameter_cells(item) if isinstance(item, Item) else {"categories": item.categories}),
        "first_code": item.first_code,
        "reverse": "yes" if item.reverse else None,
        "critical": item.critical,
        "label": item.label,
        "content": item.content,
        "options": "|".join(item.options),
        "recorded_as": " ".join(map(str, item.recorded_as)),
        "failure": bank.failure,
        "group": f"{bank.group_by}={group}" if group else "",
        **{name if is_attribute(name) else ATTRIBUTE_PREFIX + name: text for name, text in item.attributes},
    }


def _own_layout(bank: Bank) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the bank's rows in catengine's layout, and the columns that they use."""
    rows = [_bank_row(bank, "", item) for item in bank.all_items]
    rows += [_bank_row(bank, group, item) for group, items in bank.groups.items() for item in items]
    numbers = range(1, MAX_CODES)
    order = ["item", "domain", "a", *(f"b{k}" for k in numbers), "lower", "upper"]
    order += ["se_a", *(f"se_b{k}" for k in numbers)]
    order += ["categories", "model", "first_code", "reverse", "merged"]
    order += [name for name in dict.fromkeys(name for row in rows for name in row) if name not in order]
    return rows, [name for name in order if any(row.get(name) not in (None, "") for row in rows)]


def bank_csv(bank: Bank) -> str:
    """Numbers are written in full, so it reads back with the same digest."""
    return _as_csv(*_own_layout(bank))


def bank_frame(bank: Bank) -> "pd.DataFrame":
    import pandas as pd

    rows, columns = _own_layout(bank)
    frame = pd.DataFrame(rows, columns=columns)
    about = bank.about.model_dump(mode="json", exclude_defaults=True)
    ids = [item.id for item in bank.all_items]
    frame.attrs[_NOTES_IN_FRAME] = {"name": bank.name, "items": ids, "metric": bank.metric, "about": about}
    return frame


def _exported_parameters(item: Item, layout: str, has_asymptotes: bool) -> dict[str, float]:
    """Return an item's parameters under the names that mirt or catR gives them. Adding 0 turns −0 into 0."""
    if has_asymptotes and layout == "catr":
        return {"a": item.a, "b": item.b[0], "c": item.lower, "d": item.upper}
    if has_asymptotes:
        return {"a1": item.a, "d": -item.a * item.b[0] + 0.0, "g": item.lower, "u": item.upper}
    if layout == "catr" and item.model == "grm":
        return {"alphaj": item.a, **_numbered("betaj", item.b)}
    if layout == "catr" and item.model == "gpcm":
        return {"alphaj": item.a, **_numbered("deltaj", item.b)}
    if item.model == "grm":
        return {"a1": item.a, **_numbered("d", [-item.a * b + 0.0 for b in item.b])}
    categories = range(len(item.b) + 1)
    intercepts = [-item.a * sum(item.b[:k]) + 0.0 for k in categories]
    return {"a1": item.a, **_numbered("ak", categories, first=0), **_numbered("d", intercepts, first=0)}


def exported_csv(bank: Bank, layout: str) -> str:
    """Return the bank as mirt's `coef(simplify = TRUE)$items`, or as catR's matrix, both with item names first."""
    bank.require_one_domain()
    has_asymptotes = any(item.asymptotes for item in bank.items) and all(len(item.b) == 1 for item in bank.items)
    if len({item.model for item in bank.items}) > 1 and not has_asymptotes:
        raise InputError(f"Bank {bank.name} mixes models, which {layout}'s layout cannot hold.")
    if recoded := [item.id for item in bank.items if item.reverse or item.merged]:
        raise InputError(
            f"{layout}'s layout cannot say that {listed(recoded)} are reversed or merged, so raw answers would score "
            "wrongly. Recode the answers, and clear the bank's 'reverse' and 'merged' columns."
        )
    rows: list[dict[str, Any]] = [
        {"": item.id, **_exported_parameters(item, layout, has_asymptotes)} for item in bank.items
    ]
    widest = max(rows, key=len)
    return _as_csv(rows, list(widest), empty="NA")


def bank_files(bank: Bank, stem: str) -> dict[str, str]:
    """Return the text of a bank's two files, by their names."""
    return {f"{stem}.csv": bank_csv(bank), f"{stem}.toml": as_toml(bank.about)}


@checks_arguments
def save_bank(bank: BankOrName, path: str | Path, *, force: bool = False) -> None:
    """Write a bank's CSV file, and its metadata in a TOML file of the same name.

    Parameters
    ----------
    bank : Bank, str or Path
        The bank, from `fit` or `load_bank`.
    path : str or Path
        The CSV file. An earlier bank of that name is replaced.
    force : bool
        Also replace files of those two names that are not a bank's, such as a protocol.

    Examples
    --------
    >>> ce.save_bank(ce.load_bank("phq9"), "mine.csv")
    >>> ce.load_bank("mine.csv").digest == ce.load_bank("phq9").digest
    True
    """
    bank = as_bank(bank)
    folder = Path(path).parent
    stem = Path(path).stem
    refuse_to_replace(folder / f"{stem}.toml", "a bank's metadata", lambda at: About.checked(read_toml(at), ""), force)
    refuse_to_replace(folder / f"{stem}.csv", "a bank", load_bank, force)
    write_files(folder, bank_files(bank, stem))
