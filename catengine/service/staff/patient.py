"""A patient's page: flags, one sitting's answers, and every scale over time."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException
from fastapi.responses import Response

from catengine.service.access import UnavailableError
from catengine.service.alerts.events import WORSENED
from catengine.service.alerts.register import MAX_NOTE, acknowledge, add_note, find_alert, later_notes
from catengine.service.courses import History, Point, fullest
from catengine.service.records import SHORT_ID
from catengine.service.staff.enrolled import schedules_of
from catengine.service.staff.listings import (
    MAX_NUMBER,
    Visit,
    alerts_of,
    answers_so_far,
    session_path,
    visit_at,
    visits_of,
    visits_with_ids,
)
from catengine.service.staff.summaries import answer_text, flag_summary, result_summary
from catengine.service.staff.visitor import Administrator, Field, SignedIn, Staff
from catengine.service.store import OpenFlagError

MOST_VISITS = 200  # of each test
router = APIRouter()


def _visit(staff: Staff, number: int, start: str) -> Visit:
    visit = visit_at(staff.access, number, start)
    staff.require_team(visit.team, visit.record.participant)
    return visit


def _view(staff: Staff, visit: Visit) -> list[Visit]:
    """Record the view, and return this session with the others under the same patient's id, oldest first."""
    patient = visit.record.participant
    staff.viewed(f"the patient's page, at session {visit.number}", patient)
    visits = visits_of(staff.access, patient, MOST_VISITS) if patient else []
    # However long the course, change is measured from its first result.
    history = History(staff.store, patient)
    instruments = {staff.store.instrument(other.record.instrument) for other in visits if other.record.vouched}
    firsts = [history.first(metric) for instrument in instruments for metric in instrument.metrics.values()]
    wanted = {point.record.id for point in firsts if point} | {taken.record.id for taken in _sitting(staff, visit)}
    visits += visits_with_ids(staff.access, wanted - {other.record.id for other in visits})
    return sorted(visits, key=lambda other: other.record.ended or other.record.updated)


def _sitting(staff: Staff, visit: Visit) -> list[Visit]:
    """Return the tests that were taken with this one, in their order."""
    sitting = staff.store.sitting(visit.record.id) if visit.record.sitting else None
    if sitting is None:
        return [visit]
    return visits_with_ids(staff.access, [record.id for record in sitting.taken])


def _flags(staff: Staff, shown: Visit, visits: list[Visit]) -> list[dict[str, Any]]:
    """Return the flags of all `visits`, vouched or not, in the order in which they get room on the printout."""
    alerts = alerts_of(staff.access, {visit.record.id for visit in visits})
    notes = later_notes(staff.access, [alert.id for alert, _ in alerts])
    this_sitting = shown.record.sitting_id
    flags = [
        flag_summary(staff.store, alert, visit)
        | {"later_notes": notes[alert.id], "elsewhere": visit.record.sitting_id != this_sitting}
        for alert, visit in alerts
    ]
    return sorted(flags, key=lambda flag: (flag["alert"].state != "open", flag["elsewhere"], not flag["vouched"]))


def _courses(staff: Staff, shown: list[Visit], visits: list[Visit]) -> list[list[tuple[Visit, Point]]]:
    """Return the results on each scale, with the scales of the sitting that is `shown` first.

    Anyone may have given the id of a session that is not vouched, and a preview is no real test.
    """
    if not shown[0].record.vouched:
        return []
    instruments = [staff.store.instrument(visit.record.instrument) for visit in shown]
    visit_of = {visit.record.id: visit for visit in visits}
    courses: dict[tuple[str, bool], dict[str, list[Point]]] = {
        metric: {} for instrument in instruments for metric in instrument.metrics.values()
    }
    previews = {instrument.wording.preview for instrument in instruments}
    for visit in visits:
        instrument = staff.store.instrument(visit.record.instrument)
        has_answers = visit.record.log or visit.record.late
        if visit.record.vouched and has_answers and instrument.wording.preview in previews:
            for scale, metric in instrument.metrics.items():
                of_sitting = courses.setdefault(metric, {}).setdefault(visit.record.sitting_id, [])
                of_sitting.append(Point(instrument, visit.record, scale))
    chosen = [map(fullest, by_sitting.values()) for by_sitting in courses.values() if by_sitting]
    return [[(visit_of[point.record.id], point) for point in points] for points in chosen]


def _trend(staff: Staff, results: list[tuple[Visit, Point]]) -> dict[str, Any]:
    """Return the chart and the table of one scale."""
    from catengine.service.staff.course import over_time  # pandas, which no respondent's route needs

    course = over_time([point for _, point in results])
    rows = []
    for (visit, point), change in zip(results, course.changes, strict=True):
        summary = result_summary(staff.store, visit)
        is_doubtful = bool(point.figures) and not point.is_sound
        rows.append(summary | summary["scales"][point.scale] | change | {"many_skipped": is_doubtful})
    _, latest = results[-1]
    title = latest.instrument.scale_title(latest.scale)
    return {"title": title, "series": rows[::-1], "chart": course.chart, "rule": course.rule}


def _test(staff: Staff, visit: Visit) -> dict[str, Any]:
    """Return a session's result, with each question that was asked, its answer, and whether that raises a flag."""
    instrument, responses = staff.store.instrument(visit.record.instrument), visit.record.responses
    answers = [
        (instrument.questions[item]["text"], answer_text(instrument, item, code), instrument.raises_flag(item, code))
        for item, code in responses.items()
    ]
    n_items = len(instrument.bank) + sum(item.id in responses for item in instrument.bank.pretest)
    return result_summary(staff.store, visit) | {"wording": instrument.wording, "answers": answers, "n_items": n_items}


def _not_asked(staff: Staff, visit: Visit) -> list[tuple[str, bool]]:
    """Return the title of each test of the sitting that has not begun, and whether it may still come."""
    sitting = staff.store.sitting(visit.record.id) if visit.record.sitting else None
    if sitting is None:
        return []
    begun = {record.test for record in sitting.taken}
    left = [instrument for test, instrument in sitting.lineup.tests.items() if test not in begun]
    return [(instrument.wording.title, not sitting.has_results) for instrument in left]


def _page(
    staff: Staff, number: int, start: str, status: int = 200, problem: str = "", unsaved: dict[str, str] | None = None
) -> Response:
    """Return the patient's page at one session. `unsaved` has the notes to put back in their forms, by alert."""
    # Counted before the reading, so that no later answer goes unnoticed.
    answers_seen = answers_so_far(staff.access, min(number, MAX_NUMBER))
    visit = _visit(staff, number, start)
    visits = _view(staff, visit)
    shown = _sitting(staff, visit)
    courses = _courses(staff, shown, visits)
    in_view = {other.number for other in shown} | {other.number for course in courses for other, _ in course}
    patient = visit.record.participant
    return staff.page(
        "patient.html",
        status,
        watched=f"{visit.path}/news?answers={answers_seen}",
        this=result_summary(staff.store, visit),
        tests=[_test(staff, taken) for taken in shown],
        not_asked=_not_asked(staff, visit),
        schedules=schedules_of(staff, patient) if patient else [],
        flags=_flags(staff, visit, visits),
        trends=[_trend(staff, course) for course in courses],
        others=[result_summary(staff.store, other) for other in reversed(visits) if other.number not in in_view],
        problem=problem,
        unsaved=unsaved or {},
    )


@router.get("/sessions/{number:int}-{start}")
def patient_page(staff: SignedIn, number: int, start: str) -> Response:
    return _page(staff, number, start)


@router.get("/sessions/{number:int}-{start}/news")
def news(staff: SignedIn, number: int, start: str, answers: int = 0) -> Response:
    """The parts of an open page that update themselves. It gives the number of `answers` that it has seen."""
    try:
        visit = _visit(staff, number, start)
    except HTTPException as refusal:
        if refusal.status_code == 403 and "refresh" not in staff.request.query_params:
            raise
        return staff.page("status.html", deleted=refusal.status_code == 404, moved=refusal.status_code == 403)
    flags = _flags(staff, visit, _view(staff, visit))
    return staff.page("news.html", flags=flags, outdated=answers_so_far(staff.access, number) > answers)


@router.post("/alerts/{id}")
def acknowledge_flag(
    staff: SignedIn, id: str, repeats: Annotated[int, Form(ge=0, le=10**6)], note: Field = ""
) -> Response:
    """Acknowledge a flag with a note, or add the note if it is acknowledged. `repeats` is what the page showed."""
    alert = find_alert(staff.access, id)
    note = note.replace("\r\n", "\n").strip()
    if alert.item is None:
        raise HTTPException(422, "That alert needs no acknowledgement.")
    staff.require_team(alert.team, alert.participant)

    def refuse(status: int, problem: str) -> Response:
        start = alert.session[:SHORT_ID]
        return _page(staff, alert.session_number, start, status, problem=problem, unsaved={id: note})

    if not 0 < len(note) <= MAX_NOTE:
        return refuse(422, f"Write a note of what was done, in at most {MAX_NOTE:,} characters.")
    try:
        if not acknowledge(staff.access, alert, staff.actor, note, repeats):
            if find_alert(staff.access, id).state == "open":
                if alert.type == WORSENED:
                    return refuse(409, "Another scale has got worse since. Read that too, and then acknowledge.")
                return refuse(
                    409, "The patient has answered this question again. Read the new answer, and then acknowledge."
                )
            if not add_note(staff.access, alert, staff.actor, note):
                return refuse(422, "This flag has no room for more notes.")
    except UnavailableError:
        return refuse(503, "Nothing was saved, because the database cannot be written. Your note is kept below.")
    return staff.go(session_path(alert.session_number, alert.session))


@router.post("/sessions/{number:int}-{start}")
def delete_result(staff: Administrator, number: int, start: str) -> Response:
    visit = visit_at(staff.access, number, start)
    try:
        staff.context.delete(visit.record.id, staff.actor)
    except OpenFlagError as refusal:
        return _page(staff, number, start, 409, problem=str(refusal))
    return staff.go()
