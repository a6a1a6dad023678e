"""What the result of every analysis offers: its files, its report and its methods paragraph."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from catengine.display.notebook import Figures
from catengine.files.folder import OutputFolder
from catengine.files.output import Content

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from catengine.report.page import Page

REPORT = "report.html"


class Analysis:
    """The base of the analyses' results. A notebook shows one as its report.

    Examples
    --------
    >>> result = ce.simulate("phq9", "phq9-short", n=1000)
    >>> result.save("out")
    >>> Path("out/report.html").exists(), "catengine" in result.methods
    (True, True)
    """

    command: ClassVar[str]  # that writes the same files

    def files(self) -> dict[str, Content]:
        """Return the tables and other files by name, without the report."""
        raise NotImplementedError

    def _figures(self) -> "dict[str, Figure]":
        return {}

    def figures(self) -> Figures:
        """Return the plots by name. Each is a matplotlib figure, which can be saved alone."""
        return Figures(self._figures())

    def page(self) -> "Page":
        from catengine.report.pages import page_of  # a higher layer, with matplotlib

        return page_of(self)

    @property
    def methods(self) -> str:
        """The report's paragraph for a paper."""
        return self.page().methods_paragraph

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the files and the report, as the command does with ``--out``.

        Parameters
        ----------
        folder : str or Path
            It is made if need be.
        force : bool
            Also replace files that were edited, or that something else wrote.
        """
        OutputFolder(Path(folder), self.command, force=force).write(self.files() | {REPORT: self.page().html()})

    def _repr_html_(self) -> str:
        return self.page().fragment()
