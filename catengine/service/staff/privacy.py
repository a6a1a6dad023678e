"""The routes with which an administrator puts patients in teams, and exports or erases one patient."""

import json
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import Response

from catengine.errors import InputError
from catengine.inputs.identity import canonical_id
from catengine.service import erasure, teams
from catengine.service.invitations import known_ids
from catengine.service.staff.listings import PLAIN
from catengine.service.staff.visitor import Administrator, Field, Staff, status_of
from catengine.service.store import OpenFlagError

_MOST_AT_ONCE = 1000
Patient = Annotated[str, Form(pattern=PLAIN, min_length=1)]
router = APIRouter()


def _page(staff: Staff, typed: str = "", status: int = 200, problem: str = "", listed: str = "") -> Response:
    held = erasure.holdings(staff.access, typed) if typed else []
    if held:
        staff.did("viewed", "what is held about a patient", *(holding.patient for holding in held))
    offered = list(staff.context.settings.teams)
    return staff.page("patients.html", status, typed=typed, held=held, teams=offered, problem=problem, listed=listed)


def _require_held(staff: Staff, patient: str) -> None:
    if patient not in erasure.spellings_of(staff.access, patient):
        raise HTTPException(404, "Nothing is held under that id. It may have been erased already.")


@router.get("/patients")
def patients_page(staff: Administrator, patient: Annotated[str, Query(max_length=400)] = "") -> Response:
    return _page(staff, patient.strip())


@router.post("/patients/team")
def move(staff: Administrator, patients: Field = "", team: Field = "", as_stored: Field = "") -> Response:
    """Put the patients on the lines in a team. Typed ids, unlike one that is `as_stored`, must be spelt as before."""
    typed = {canonical_id(line) for line in patients.splitlines() if line.strip()}
    try:
        if not 0 < len(typed) <= _MOST_AT_ONCE or not all(len(text) <= 200 and text.isprintable() for text in typed):
            raise InputError(f"Give one patient's id on each line, and at most {_MOST_AT_ONCE:,}.")
        chosen = staff.context.settings.team_named(team) if team else None
        known = {} if as_stored else staff.access.read(lambda connection: known_ids(connection, typed))
        ids = [patients] if as_stored else [known.get(text, text) for text in typed]
        n_moved = staff.access.atomically(
            lambda connection: teams.assign(connection, ids, chosen, staff.actor), exclusive=True
        )
    except InputError as error:
        return _page(staff, "", status_of(error), error.message, patients)
    return staff.go(f"/patients?moved={n_moved}&new={0 if as_stored else len(typed) - len(known)}")


@router.post("/patients/export")
def export(staff: Administrator, patient: Patient) -> Response:
    _require_held(staff, patient)
    staff.did("exported", "all that is held about a patient", patient)
    text = json.dumps(erasure.everything_about(staff.store, staff.context.audit, patient), indent=1, ensure_ascii=False)
    saved = {"Content-Disposition": 'attachment; filename="patient.json"'}
    return Response(text, headers=saved, media_type="application/json")


@router.post("/patients/erasure")
def erase(staff: Administrator, patient: Patient, again: Field = "") -> Response:
    _require_held(staff, patient)
    if canonical_id(again) != canonical_id(patient):
        return _page(staff, patient, 422, "Nothing was erased. To confirm, type the patient's id exactly.")
    try:
        staff.context.backlog.flush()  # entries that wait for the audit log may hold the id
        when = erasure.erase(staff.store, staff.context.audit, patient, staff.actor)
    except OpenFlagError:
        return _page(
            staff, patient, 409, "Nothing was erased. This patient has an open flag, so acknowledge that first."
        )
    n_others = len(erasure.spellings_of(staff.access, patient))
    return staff.go(f"/patients?erased={when}&others={n_others}")
