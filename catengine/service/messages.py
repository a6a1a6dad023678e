"""The bodies of requests and replies, as the OpenAPI spec shows them."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints, create_model

from catengine.cat.result import DOMAIN_FIELDS, SCALE_FIELDS, ResultField

Label = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Start(_Request):
    test: Label | None = Field(None, description="A test or a battery. Needed where there are several.")
    participant: Label | None = Field(None, description="Your own id for this person.")
    group: Label | None = Field(None, description="For a bank with parameters per group.")
    team: Label | None = Field(None, description="With the key: put the participant in this team.")


class Discard(_Request):
    participant: Label | None = Field(None, description="The participant that the page now names.")


class Answer(_Request):
    item: Label
    response: StrictInt | None = Field(description="One of the item's codes. Null skips it.")


class Change(Answer):
    revision: StrictInt | None = Field(None, description="If given, the change holds only at this revision.")


class Choice(Answer):
    key: Label = Field(max_length=32, description="Unique in the session. A choice that is sent again counts once.")
    age: float = Field(0, ge=0, le=1e9, description="The seconds since it was chosen. It replaces no later choice.")


class Choices(_Request):
    choices: list[Choice] = Field([], max_length=200, description="Every choice not yet acknowledged, in order.")
    finish: bool = Field(False, description="End the review, if no question is left.")
    revision: StrictInt | None = Field(None, description="If given, `finish` holds only at this revision.")


class Option(BaseModel):
    code: int
    label: str


class Question(BaseModel):
    id: str
    text: str
    instructions: str
    options: list[Option]
    help_on: list[int] = Field(description="The answers at which to show the help resources.")
    test: str | None = Field(None, description="In a battery, the test that it belongs to.")


class Earlier(BaseModel):
    item: Question
    response: int | None


class Shown(BaseModel):
    classification: str | None
    score: float | None


class NextVisit(BaseModel):
    opens: str
    day: str | None = Field(description="The clinic's date, for a visit that has no time of day.")


class State(BaseModel):
    id: str
    test: str
    item: Question | None = Field(description="Null when no question is left.")
    revision: int
    history: list[Earlier] = Field(description="For going back. Empty once the session is closed.")
    flags: list[str] = Field(description="Critical items that were endorsed: show the help resources.")
    reviewing: bool = Field(False, description="No question is left, and answers can still be changed.")
    too_many_skips: bool = Field(False, description="During the review: too few answers for a result.")
    result: Shown | None = Field(None, description="With show_result. It never reassures someone who is flagged.")
    results: dict[str, Shown] = Field({}, description="The same for the tests of a battery.")
    not_due: bool = Field(False, description="This is an enrolment's id, and none of its visits is open.")
    next_visit: NextVisit | None = Field(None, description="On a schedule, once no question is left.")


class Problem(BaseModel):
    detail: str


class OpenFlags(Problem):
    alerts: list[str] = Field(description="The ids of the alerts to acknowledge first.")


class Conflict(State, Problem):
    """The session as it now stands."""


def _model_of(name: str, declared: list[ResultField]) -> Any:
    fields: dict[str, Any] = {field.name: (field.annotation, Field(description=field.label)) for field in declared}
    return create_model(name, **fields)


if TYPE_CHECKING:
    Scores = BaseModel
    DomainScores = BaseModel
else:
    Scores = _model_of("Scores", SCALE_FIELDS)
    DomainScores = _model_of("DomainScores", DOMAIN_FIELDS)


class Summary(Scores):
    id: str
    participant: str | None
    test: str
    group: str | None
    started: str
    updated: str
    finished: bool
    shown: list[str]
    unbounded: Literal["low", "high"] | None
    domains: dict[str, DomainScores] = Field(description="Empty unless the bank has domains.")
    skipped: list[str]
    flags: list[str] = Field(description="Critical items that were endorsed at any time.")
    withdrawn_flags: list[str] = Field(description="Those of the flags whose answer was then changed or removed.")
    unanswered_critical: list[str] = Field(description="Critical items that stand skipped.")
    full_form: bool = Field(description="Asked every item whatever the answers, as by the protocol's full_form_share.")
    preview: bool = Field(description="Taken with topic labels, as a trial.")
    version: str
    instrument: str = Field(description="A digest of the bank, protocol and wording that the session began with.")
    vouched: bool = Field(description="Begun by an invitation or with the key. If not, anyone may have given the id.")
    battery: str | None
    sitting: str | None = Field(description="In a battery, the id that its tests share, which is the first one's own.")
    dropped: bool = Field(description="In a battery, a changed answer closed this test after it had begun.")
    worsened: bool = Field(description="It raised an alert that the patient has got worse.")


class Given(BaseModel):
    item: str
    response: int | None


class Event(Given):
    time: str


class Details(Summary):
    answers: list[Given] = Field(description="In the order asked. A skip is null.")
    log: list[Event] = Field(description="Every answer, skip and change.")
    late: list[Event] = Field(description="Choices that arrived too late to count. They still raise flags.")
    bank_digest: str
    protocol_digest: str
    tests: dict[str, Summary] = Field(description="In a battery, the result of each test that was taken.")


class Acknowledgement(_Request):
    note: str = Field("", max_length=2000)


class Note(BaseModel):
    time: str
    who: str
    text: str


class Alert(BaseModel):
    id: str
    type: Literal["flag.raised", "critical.skipped", "score.worsened", "session.finished", "alert.test"]
    created: str
    state: Literal["open", "acknowledged", "notice"] = Field(description="A notice needs no acknowledgement.")
    session: str | None
    participant: str | None
    test: str | None
    item: str | None
    acknowledged: str | None = Field(description="The time of the acknowledgement.")
    acknowledged_by: str | None
    note: str | None = Field(description="What was written with the acknowledgement.")
    later_notes: list[Note] = Field(description="What staff added afterwards, oldest first.")


_PROBLEMS = {
    400: "The body cannot be read.",
    401: "The key is missing or wrong.",
    403: "The session belongs to another participant, or the test takes invited patients only.",
    404: "There is no such session, test or alert.",
    410: "The invitation has expired or was revoked.",
    413: "The body is too large.",
    422: "The request cannot be used.",
    429: "Too many new sessions from this address.",
    503: "The database is not available. Send the request again.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _PROBLEMS[status]} for status in statuses}
