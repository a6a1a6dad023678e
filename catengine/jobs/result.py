"""What a job gives to the front end that called it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from catengine.compute.threads import Progress, silent
from catengine.files.analysis import Analysis
from catengine.files.output import Content

if TYPE_CHECKING:
    from catengine.report.page import Page


class Listener(NamedTuple):
    """How a job speaks while it runs."""

    progress: Progress = silent
    announce: Callable[[Sequence[str], Sequence[str]], None] = lambda notes, warnings: None
    """Called with the notes and the warnings on the input, so that they can be read before long work."""
    finish: "Callable[[JobResult], None]" = lambda result: None
    """Called with the result, before its files are written."""


QUIET = Listener()


@dataclass(frozen=True)
class JobResult:
    """A finished job. Its files and its report are made only if they are wanted."""

    blocks: Sequence[str]  # the summary: paragraphs and tables as text, with messages kept whole
    files: Callable[[], Mapping[str, Content]] = field(default=dict)
    page: "Callable[[], Page] | None" = None
    private: bool = False  # whether the files are for their owner's eyes only
    analysis: Analysis | None = None

    @classmethod
    def of(cls, analysis: Analysis, blocks: Sequence[str], **file_options: Any) -> "JobResult":
        return cls(blocks, partial(analysis.files, **file_options), analysis.page, analysis=analysis)
