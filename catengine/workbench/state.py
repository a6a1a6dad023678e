"""What the workbench keeps in its folder: the user's choices, and what each command has given."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from catengine.files.output import as_json, write_files
from catengine.findings import Finding, Message, Option
from catengine.inputs.formats.text import SMALL, read_json
from catengine.spec.schema import Frozen, digest_of

STATE_FILE = "workbench.json"
_OF_STEP_1 = {
    *("data", "encoding", "header", "sheet", "id", "long", "items", "reverse", "critical", "missing"),
    *("first_code", "last_code", "as_is", "points"),
}


class Said(Frozen):
    """A message or a finding, in a form that can be stored."""

    parts: tuple[str | tuple[str, Any], ...]  # text, and options with their values
    code: str = ""
    place: str = ""

    @classmethod
    def of(cls, message: str) -> Self:
        parts = Message(message).parts
        if isinstance(message, Finding):
            return cls(parts=parts, code=message.code, place=message.place)
        return cls(parts=parts)

    @property
    def message(self) -> Finding:
        pieces = (part if isinstance(part, str) else Option(*part) for part in self.parts)
        return Finding(self.code, Message(*pieces), self.place)


class Outcome(Frozen):
    """What a command said."""

    refusal: Said | None = None
    conclusion: tuple[Said, ...] = ()
    next_step: Said | None = None
    notes: tuple[Said, ...] = ()
    warnings: tuple[Said, ...] = ()


class Run(Frozen):
    key: str  # of its command, and the files that it read
    line: str  # as it is typed in a terminal
    folder: str
    files: tuple[str, ...] = ()
    outcome: Outcome


class Target(Frozen):
    """What a screener is designed for."""

    cut_sum: int
    missed: float = Field(5, ge=0, lt=100)  # in per cent, as is the next
    false_alarms: float = Field(1, ge=0, le=100)
    shape: Literal["scorecard", "tree"] = "scorecard"


class Labels(Frozen):
    """How the answers that are words are read."""

    file: str = ""  # a wording file
    first_code: int | None = None
    missing: tuple[str, ...] = ()


class Exploration(Frozen):
    """The choices of step 3 that hold for one bank only."""

    people: Literal["file", "generated"] | None = None
    max_items: int | None = None
    cut_sum: int | None = None
    target: Target | None = None


class Worded(Frozen):
    """A wording file, and each item's answers as the data named them when it was begun."""

    path: str
    answers_in_data: dict[str, tuple[str, ...]]


class Choices(Exploration):
    """Paths start from the workbench's folder. A name that is also an option's has that option's meaning."""

    data: str = ""
    is_example: bool = False
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    id: str = ""
    long: str = ""
    items: tuple[str, ...] | None = None  # None until the suggestion has been seen
    reverse: tuple[str, ...] = ()
    critical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    first_code: int | None = None
    last_code: int | None = None
    not_asked: tuple[str, ...] = ()
    as_is: bool = False
    points: dict[str, str] = {}  # of the answers that are words (see labels.py)
    labels: Labels = Labels()
    checked_as: str = ""  # the `reading_digest` with which the file could last be read

    shipped: str = ""  # a bank's name, in place of a calibration
    drop: tuple[str, ...] = ()
    latent: Literal["floor", "estimated", "normal"] | None = None

    se: float = 0.3
    explored: dict[str, Exploration] = {}  # for the banks that were left, by their value of `shipped`

    wordings: dict[str, str] = {}  # each bank's file
    worded_lately: tuple[Worded, ...] = ()  # those of the present data's banks, the latest last
    email: str = ""
    flags_watched: bool = False

    @property
    def reading_digest(self) -> str:
        return digest_of(self.model_dump(mode="json", include=_OF_STEP_1))

    @property
    def is_checked(self) -> bool:
        return self.checked_as == self.reading_digest

    def with_bank(self, shipped: str) -> Self:
        """Go to a shipped bank, or with "" to the user's own, and take up its exploration where it was left."""
        present = Exploration(**{name: getattr(self, name) for name in Exploration.model_fields})
        explored = self.explored | {self.shipped: present}
        resumed = explored.pop(shipped, Exploration())
        return self.model_copy(update=dict(resumed) | {"shipped": shipped, "explored": explored})


class State(Frozen):
    format: Literal[1] = 1
    choices: Choices = Choices()
    earlier: tuple[Choices, ...] = ()  # for the other files that were used, the latest last
    runs: tuple[Run, ...] = ()
    folder_names: tuple[str, ...] = ()  # all that were ever given out

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / STATE_FILE
        return cls.checked(read_json(path, SMALL), str(path)) if path.exists() else cls()

    def write(self, folder: Path) -> None:
        write_files(folder, {STATE_FILE: as_json(self.model_dump(exclude_defaults=True))})
