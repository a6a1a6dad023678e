"""The worklist, and downloads."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import Response

from catengine.service.keyholder import export_response
from catengine.service.staff.enrolled import overdue
from catengine.service.staff.listings import FLAGS_PAGE, PAGE, Filters, open_alerts, recent_results
from catengine.service.staff.summaries import flag_summary, result_summary
from catengine.service.staff.visitor import Exporter, SignedIn, Staff

_OVERDUE_SHOWN = 10
router = APIRouter()


def _lists(staff: Staff, filters: Filters) -> dict[str, Any]:
    """Return one page of open flags and one of results, each with the query of its next page if it has one."""
    flags = open_alerts(staff.access, filters.flags_before, staff.teams)
    results = recent_results(staff.access, filters, staff.teams)
    query = filters.model_dump(exclude_defaults=True)
    older_flags = older_results = None
    if len(flags) > FLAGS_PAGE:
        last_alert, _ = flags[FLAGS_PAGE - 1]
        older_flags = query | {"flags_before": last_alert.number}
    if len(results) > PAGE:
        last = results[PAGE - 1]
        older_results = query | {"before": last.number, "ended": last.record.ended or ""}
    return {
        "filters": filters,
        "overdue": overdue(staff, _OVERDUE_SHOWN),
        "flags": [flag_summary(staff.store, alert, visit) for alert, visit in flags[:FLAGS_PAGE]],
        "results": [result_summary(staff.store, visit) for visit in results[:PAGE]],
        "older_flags": older_flags,
        "older_results": older_results,
    }


def _kinds_of_result(staff: Staff, filters: Filters) -> list[tuple[str, str]]:
    """The options of "Show". A side of the cut-off is among them if a listed test has one, or if it is in use."""
    listed = [test for name, test in staff.context.tests.items() if filters.test in ("", name)]
    has_cut = any(test.protocol.has_cut or plan.cut is not None for test in listed for plan in test.scales.values())
    sides = [(side, f"{side.title()} the cut-off") for side in ("above", "below") if has_cut or side == filters.show]
    return [("finished", "All finished"), *sides, ("unfinished", "Unfinished")]


@router.get("")
def worklist(staff: SignedIn, filters: Annotated[Filters, Query()]) -> Response:
    lists = _lists(staff, filters)
    # What was typed is not recorded, or a search for an erased patient would bring their id back.
    staff.viewed(
        "the worklist", lists["results"][0]["participant"] if filters.patient.strip() and lists["results"] else None
    )
    tests = staff.context.tests
    kinds = _kinds_of_result(staff, filters)
    bands = dict.fromkeys(band.name for test in tests.values() for band in test.bank.about.bands)
    has_schedules = any(lineup.repeat for lineup in staff.context.lineups.values())
    offered: dict[str, Any] = {"tests": tests, "bands": bands, "kinds": kinds, "has_schedules": has_schedules}
    return staff.page("worklist.html", **offered, **lists)


@router.get("/status")
def status(staff: SignedIn) -> Response:
    """What the top of every page shows."""
    return staff.page("status.html")


@router.post("/export")
def export(staff: Exporter) -> Response:
    staff.did("exported", "every session's result" + ("" if staff.teams is None else f" in {', '.join(staff.teams)}"))
    reply = export_response(staff.store, "sessions.csv", None, short_ids=True, teams=staff.teams)
    reply.headers["Content-Disposition"] = 'attachment; filename="sessions.csv"'
    return reply
