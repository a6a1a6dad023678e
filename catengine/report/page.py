"""A report as a list of blocks. The template escapes all text."""

import base64
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from catengine.display.plotting import rendered
from catengine.display.text import number
from catengine.findings import joined, with_flags
from catengine.spec.bank import Bank
from catengine.version import __version__

TEMPLATES = Environment(
    loader=PackageLoader("catengine.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    finalize=with_flags,
)
REFERENCES = tomllib.loads(files("catengine.report").joinpath("templates", "references.toml").read_text("utf-8"))
_PRINTED_CHARACTERS = 96  # how many fit across A4 at a table's usual size


def _unbroken(text: str) -> Markup:
    """Escape the text, and keep each bracket of figures, such as an interval, on one line."""
    return Markup(
        re.sub(
            r"\((?:\d+% CI )?[-+−\d.,%–∞]+(?: to [-+−\d.,%∞]+)?\)",
            r'<span class="whole">\g<0></span>',
            str(escape(with_flags(text))),
        )
    )


TEMPLATES.filters["unbroken"] = _unbroken


def _cell(value: Any, style: str) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, str):
        return value
    if style == "p":
        return "< .001" if value < 0.001 else f"{value:.3f}"
    if style == "significant":
        return number(value)
    return format(value, style or ("," if isinstance(value, int) else ".3f"))


class Page:
    def __init__(self, title: str, record: Mapping[str, Any], figures: Mapping[str, Figure]) -> None:
        """`record` is the result's summary, from which the footer takes its provenance."""
        self.title, self.figures = title, figures
        self.methods_paragraph = ""
        self._record = record
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def text(self, *paragraphs: str) -> None:
        self._blocks += [("text", text) for text in paragraphs if text]

    def warnings(self, texts: Iterable[str]) -> None:
        self._blocks += [("warning", text) for text in texts]

    def facts(self, lines: Iterable[tuple[str, str]]) -> None:
        self._blocks.append(("facts", [line for line in lines if line[1]]))

    def table(self, frame: pd.DataFrame, columns: Mapping[str, str] | None = None, **styles: str) -> None:
        """`columns` maps the frame's names to headings. A style is a format, "significant", or "p" for a p-value."""
        columns = {name: heading for name, heading in (columns or {c: c for c in frame}).items() if name in frame}
        cells = [[_cell(value, styles.get(str(name), "")) for value in frame[name].tolist()] for name in columns]
        numeric = [pd.api.types.is_numeric_dtype(frame[name]) for name in columns]
        table = {"head": list(columns.values()), "rows": list(zip(*cells, strict=True)), "numeric": numeric}
        # A column is at least as wide as its longest unbreakable piece, and on paper the type shrinks to fit them all.
        pieces = [
            re.findall(r"\([^()]{1,24}\)|\S+", " ".join([head, *column]))
            for head, column in zip(columns.values(), cells, strict=True)
        ]
        width = sum(min(max(map(len, words), default=0), 30) + 2 for words in pieces)
        self._blocks.append(("table", table | {"shrink": round(min(_PRINTED_CHARACTERS / max(width, 1), 1), 2)}))

    def code(self, text: str) -> None:
        self._blocks.append(("code", text))

    def verdict(self, conclusion: Iterable[str], next_step: str) -> None:
        self._blocks.append(("verdict", {"conclusion": joined(conclusion), "next": next_step}))

    def methods(self, *sentences: str) -> None:
        """Add a paragraph for a paper, and the references that it cites."""
        text = " ".join([*filter(None, sentences), f"The analysis used catengine {__version__}."])
        self.methods_paragraph = text
        self.heading("Methods")
        self.text(text)
        self._blocks.append(("references", [entry for cited, entry in REFERENCES.items() if cited in text]))

    def include(self, other: "Page", prefix: str) -> None:
        """Add another page as a section, with `prefix` before the names of its figures."""
        self.heading(other.title)
        self.figures = {**self.figures, **{f"{prefix}-{name}": figure for name, figure in other.figures.items()}}
        for kind, block in other._blocks:
            renamed = block | {"name": f"{prefix}-{block['name']}"} if kind == "figure" else block
            self._blocks.append(("subheading" if kind == "heading" else kind, renamed))

    def figure(self, name: str, caption: str) -> None:
        """Show one of the result's figures, if it has that one."""
        if name in self.figures:
            image = base64.b64encode(rendered(self.figures[name])).decode()
            self._blocks.append(("figure", {"name": name, "caption": caption, "image": image}))

    def trajectories(self, charts: Mapping[str, Any]) -> None:
        """Show a small chart for each person. They are drawn by the template, since there can be thousands."""
        self._blocks.append(("trajectories", charts))

    def about(self, bank: Bank) -> None:
        about = bank.about
        facts = [("Bank", f"{about.title or bank.name}, {len(bank)} items"), ("Read as", bank.scoring)]
        facts += [("Source", about.source), ("Population", about.population), ("Terms", about.terms)]
        bands = ", ".join(band.name + ("" if band.start is None else f" from {band.start:g}") for band in about.bands)
        facts += [
            ("Reference population", about.reference),
            ("Bands of " + ("the sum" if about.bands_on_sum else "θ"), bands),
        ]
        if about.correlations:
            rows = zip(bank.domains, about.correlations, strict=True)
            facts += [(f"Correlations of {name}", ", ".join(f"{r:.2f}" for r in row)) for name, row in rows]
        self.facts(facts + [("Note", note) for note in about.notes])

    def html(self) -> str:
        return self._rendered("report.html")

    def fragment(self) -> str:
        """Return the report as a part of another page, such as a notebook, with all but its opening folded away."""
        return self._rendered("fragment.html")

    def _rendered(self, template: str) -> str:
        keys = ("version", "seed", "bank_digest", "protocol_digest")
        made = ", ".join(f"{key.replace('_', ' ')} {self._record[key]}" for key in keys if key in self._record)
        return TEMPLATES.get_template(template).render(title=self.title, blocks=self._blocks, made=made)
