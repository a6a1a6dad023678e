"""The look of every plot. Figures are made without pyplot, so they need no screen and no global state."""

import io
import math
import warnings
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

# Okabe and Ito's colours, which people with colour blindness can tell apart
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#6b7280")
BLUE, RED, GREEN, AMBER, PURPLE, SKY, GREY = COLOURS
# The lengths of these three lists share no factor, so their combinations repeat late.
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5)))
_MARKERS = "os^DvPX*"
_LEGEND_CHARACTERS_PER_INCH, _LEGEND_HANDLE_CHARACTERS, _LEGEND_ROW_INCHES = 11, 7, 0.21


class _NotebookFigure(Figure):
    """A notebook shows an ordinary figure only after pyplot has made one."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def plain(text: object) -> str:
    """Escape users' text for a label, since matplotlib reads what is between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def series(index: int) -> dict[str, Any]:
    """Return a series' colour, dashes and marker, which tell it apart in greyscale too."""
    return {
        "color": colour(index),
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
    }


def line(index: int) -> dict[str, Any]:
    """Return the style of `series` for a curve of many points, of which few get a marker."""
    return series(index) | {"markevery": (2 * (index % 7), 14), "markersize": 4}


def clipped(text: object, most: int) -> str:
    """Shorten a long name in its middle, since names often differ only at their ends."""
    name = str(text)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[len(name) - (most - 1) // 2 :]}"


def legend_above(canvas: Figure, panel: Any, **options: Any) -> None:
    """Put a panel's legend above the figure, in as many columns as its labels allow, and make room for it."""
    handles, labels = panel.get_legend_handles_labels()
    characters_across = int(_LEGEND_CHARACTERS_PER_INCH * canvas.get_figwidth())
    widest_entry = max(map(len, labels), default=0) + _LEGEND_HANDLE_CHARACTERS
    columns = max(characters_across // widest_entry, 1)
    extra_rows = math.ceil(len(labels) / columns) - 1
    canvas.set_figheight(canvas.get_figheight() + _LEGEND_ROW_INCHES * extra_rows)
    canvas.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False, fontsize=9, **options)


def figure(
    rows: int = 1, columns: int = 1, *, width: float = 8, height: float = 3.6, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `subplots` returns them."""
    canvas = _NotebookFigure(figsize=(width, height), layout="constrained")
    axes = canvas.subplots(rows, columns, **options)
    for panel in canvas.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
        panel.grid(color="#e5e7eb", linewidth=0.6)
    return canvas, axes


def small_multiples(titles: list[str], x_label: str, y_label: str, legend_rows: int = 1) -> tuple[Figure, list[Any]]:
    """One small panel for each title. The layout is fixed, as solving it takes seconds for many panels."""
    columns = min(5 if len(titles) <= 35 else 7, len(titles))
    rows = math.ceil(len(titles) / columns)
    height = 1.55 * rows + 0.7 + 0.2 * legend_rows
    canvas = _NotebookFigure(figsize=(9, height))
    edges = {"left": 0.08, "right": 0.99, "top": 1 - (0.4 + 0.2 * legend_rows) / height, "bottom": 0.55 / height}
    grid = canvas.add_gridspec(rows, columns, hspace=0.5, wspace=0.28, **edges)
    panels = [canvas.add_subplot(grid[divmod(index, columns)]) for index in range(len(titles))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(plain(clipped(title, 110 // columns)), fontsize=8, y=1.0, pad=3)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=7, length=2)
        panel.locator_params(nbins=4)
    canvas.supxlabel(x_label, fontsize=10, y=0.08 / height)
    canvas.supylabel(y_label, fontsize=10, x=0.005)
    return canvas, panels


def rendered(canvas: Figure, kind: str = "svg") -> bytes:
    """The figure as svg, png or pdf. The same figure gives the same bytes."""
    out = io.BytesIO()
    undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(kind)
    with rc_context({"svg.hashsalt": "catengine", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the browser's fonts draw the text
        canvas.savefig(out, format=kind, dpi=160, metadata=undated)
    return out.getvalue()
